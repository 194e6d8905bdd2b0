"""`autotune`, from a CSV file to an output directory and a launch command."""

import json
import shlex

import numpy as np
import pytest

from ddpg_control import load_policy
from ddpg_control.control.robot import Robot
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.models.turning import Turning
from tests.support.turning import simulate_turning

TRUE_MODEL = Turning(gain=0.7, lag_s=0.25, delay_s=0.15)


def write_drive(path, gain=1.0):
    rng = np.random.default_rng(0)
    levels = rng.uniform(-2, 2, 40).repeat(30)
    commands = np.convolve(levels, np.ones(8) / 8)[: len(levels)]
    heading, rate = gain * simulate_turning(TRUE_MODEL, 0.05, commands)[:, :-1]
    heading, rate = heading + rng.normal(0, 0.001, 1200), rate + rng.normal(0, 0.01, 1200)
    columns = np.column_stack([0.05 * np.arange(1200), commands, heading, rate])
    np.savetxt(path, columns, delimiter=",", header="time,cmd_yaw_rate,yaw,gyro_z", comments="")


@pytest.mark.long
def test_autotune_reuses_directory_after_failed_fit(cli, quick_cli, tmp_path):
    write_drive(tmp_path / "still.csv", gain=0.0)
    assert "robot.fit.html" in cli("autotune", "still.csv", "--out", "my robot", status=2).stderr

    write_drive(tmp_path / "drive.csv")
    completed = cli("autotune", "drive.csv", "--out", "my robot", "--json")
    result, directory = json.loads(completed.stdout), tmp_path / "my robot"
    assert "[3/4]" in completed.stderr
    assert [page.name for page in directory.glob("*.html")] == ["report.html"]

    robot = Robot.load(directory / "robot.yaml")
    assert robot.model.gain == pytest.approx(TRUE_MODEL.gain, rel=0.03)
    policy = load_policy(directory / "policy.safetensors")
    policy.check_compatibility("heading", robot, "the policy")
    assert policy.spec.braking == find_loop(robot=robot).load_gains(directory / "pid.yaml").braking
    assert result["within_tolerances"]["ddpg"]
    assert result["ddpg"]["settling_s"] < 1.1 * result["limit"]["settling_s"]
    assert result["ddpg"]["settling_s"] < result["pid"]["settling_s"]

    launch_arguments = shlex.split(result["launch"])
    assert {f"robot:={directory / 'robot.yaml'}", "sim:=false"} <= set(launch_arguments)
    page = (directory / "report.html").read_text()
    assert all(text in page for text in ("launch control sim:=false", "Good fit", "DDPG policy"))
    offsets = [page.index(text) for text in ("are simulated", "supervised check", "<pre>")]
    assert offsets == sorted(offsets) and "scenario:=steps" in page.split("<pre>")[1]
    record, analyze = map(shlex.split, result["check"])
    assert record == [*launch_arguments, "scenario:=steps", f"bag:={analyze[2]}"]
    assert "not empty" in quick_cli("autotune", "drive.csv", "--out", "my robot", status=2).stderr
