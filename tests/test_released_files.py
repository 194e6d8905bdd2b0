"""Files that releases wrote still open, and their controllers return the same commands."""

import csv
import json
import shutil
from collections import defaultdict
from pathlib import Path

import pytest

from ddpg_control import load_policy
from ddpg_control.control.controller import Measurement
from ddpg_control.control.robot_file import load_robot
from ddpg_control.files import read_yaml
from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.runs import checkpoint
from ddpg_control.learning.runs.run_directory import RunRecord
from ddpg_control.learning.runs.training import Training
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.policy import archive

SAMPLES = Path(__file__).parent / "samples"
RELEASE_0_2 = SAMPLES / "release_0_2"
MEASUREMENT_COLUMNS = ("error", "rate", "applied", "reference_rate", "position")


def read_recorded_commands():
    rows_by_controller = defaultdict(list)
    with (SAMPLES / "commands.csv").open() as file:
        for row in csv.DictReader(file):
            rows_by_controller[row["robot"], row["file"], row["controller"]].append(row)
    return rows_by_controller


RECORDED_COMMANDS = read_recorded_commands()


@pytest.mark.parametrize(("robot_file", "file", "name"), RECORDED_COMMANDS)
def test_a_stored_controller_returns_the_recorded_commands(robot_file, file, name):
    loop = find_loop(robot=load_robot(SAMPLES / robot_file if robot_file else None))
    if name == "ddpg":
        loop.check_policy(policy := load_policy(SAMPLES / file), file)
        controller = loop.create_policy_controller(policy)
    else:
        controller = loop.create_baselines(loop.load_gains(SAMPLES / file))[name]
    controller.reset()
    rows = RECORDED_COMMANDS[robot_file, file, name]
    measurements = (Measurement(*(float(row[key]) for key in MEASUREMENT_COLUMNS)) for row in rows)
    commands = [controller.command(measurement) for measurement in measurements]
    assert commands == pytest.approx([float(row["command"]) for row in rows], abs=1e-4)


def assert_contains(actual, expected):
    for key, value in expected.items():
        if isinstance(value, dict):
            assert_contains(actual[key], value)
        else:
            assert actual[key] == value, key


@pytest.mark.parametrize(
    "file",
    ["joint/robot.yaml", "joint/limits.yaml", "heading/robot.yaml", "heading/fitted_robot.yaml"],
)
def test_a_robot_file_keeps_every_value(file):
    stored = read_yaml(RELEASE_0_2 / file)
    stored.pop("format", None)
    assert_contains(load_robot(RELEASE_0_2 / file).model_dump(mode="json"), stored)


def test_a_joints_mjcf_file_opens():
    loop = find_loop(robot=load_robot(RELEASE_0_2 / "joint/elbow.yaml"))
    assert loop.setup.model.inertia == pytest.approx(0.3, rel=0.01)


@pytest.mark.parametrize("loop_name", ["joint", "heading"])
def test_a_residual_checkpoint_is_restored_whole_and_trains_on(loop_name, tmp_path):
    directory = shutil.copytree(RELEASE_0_2 / loop_name / "run", tmp_path / "run")
    record, path = RunRecord.load(directory), directory / "checkpoint.safetensors"
    training = Training(
        resolve_config(overrides={"steps": 330}, resumed_config=record.settings), [record.seed]
    )
    checkpoint.restore(training, path)
    _, stored = archive.unpack_archive(path.read_bytes(), "checkpoint", checkpoint.FORMAT, path)
    _, restored = training.get_state()
    assert stored.keys() == restored.keys()
    assert all((stored[key] == restored[key]).all() for key in stored)
    training.run_round()
    assert training.histories[0].steps > 300


def test_a_joints_bag_is_analysed(quick_cli):
    bag, robot_file = RELEASE_0_2 / "joint/bag", RELEASE_0_2 / "joint/robot.yaml"
    result = json.loads(quick_cli("analyze", bag, "--robot", robot_file, "--json").stdout)
    (run,) = result["runs"]
    assert (run["controller"], run["messages"]) == ("pid", 15524)
    assert run["tracking"]["rms_error"] == pytest.approx(0.01058, rel=0.01)
