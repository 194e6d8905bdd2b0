"""`load_controller` and `load_model`, on the autotune directories of release 0.2.0."""

import math
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ddpg_control import load_controller, load_model, load_policy
from ddpg_control.analysis.scoring import score
from ddpg_control.analysis.summary import summarise_steps
from ddpg_control.control.robot_file import load_robot
from ddpg_control.errors import InputError
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.deployment import save_verdict
from ddpg_control.sim.axis_environment import record_response
from ddpg_control.sim.plant import Condition
from ddpg_control.tuning.comparison import evaluate_baseline, evaluate_policy

SAMPLES = Path(__file__).parents[1] / "samples/release_0_2"
JOINT = SAMPLES / "joint"


def load_loop(directory):
    return find_loop(robot=load_robot(directory / "robot.yaml"))


@pytest.mark.parametrize("name", ["pid", "braking", "ddpg"])
@pytest.mark.parametrize("directory", [SAMPLES / "heading", JOINT], ids=["heading", "joint"])
def test_it_returns_the_commands_of_the_step_test(directory, name):
    loop, controller = load_loop(directory), load_controller(directory, name)
    trial = loop.list_trials()[4]._replace(hold_s=50 * loop.period)
    controllers = loop.create_baselines(loop.load_gains(directory / "pid.yaml"))
    controllers["ddpg"] = loop.create_policy_controller(
        load_policy(directory / "policy.safetensors")
    )
    expected = record_response(controllers[name], loop.create_environment(trial), loop.axis).command

    environment = loop.create_environment(trial)
    controller.reset(command=environment.current.applied)
    for command in expected:
        measurement = environment.current.observation
        actual = controller.compute_command(
            [environment.setpoint], measurement.position, measurement.rate
        )
        assert actual == pytest.approx(command, abs=1e-9)
        environment.step(actual)


@pytest.mark.parametrize("name", ["pid", "braking", "ddpg"])
def test_it_scores_as_in_compare(name):
    robot, gains = load_loop(JOINT).robot, load_loop(JOINT).load_gains(JOINT / "pid.yaml")
    if name == "ddpg":
        run = evaluate_policy(robot, JOINT / "policy.safetensors", seed=0)
    else:
        run = evaluate_baseline(robot, name, gains, "stored", seed=0)
    summary = score(load_controller(JOINT, name), robot)
    assert summary.settling_s == summarise_steps(run.steps[: summary.steps], 1).settling_s


def track_reference(reference, window_length):
    """Return the errors of the stored joint policy, which is given no velocity."""
    controller, plant = load_controller(JOINT, "ddpg"), load_loop(JOINT).plant
    reading, errors = plant.reset(Condition(start=reference[0]), 0), []
    for index in range(len(reference) - window_length):
        errors.append(reference[index] - reading.true_position)
        window = reference[index : index + window_length]
        reading = plant.step(controller.compute_command(window, reading.position))
    return np.abs(errors)


@pytest.mark.parametrize("window_length", [1, 10])
def test_a_moving_reference_is_tracked_with_or_without_preview(window_length):
    errors = track_reference(0.5 + 0.4 * np.sin(np.arange(250) / 40), window_length)
    assert errors[50:].max() < 0.01


def test_a_load_is_held_until_a_previewed_step_is_due():
    errors = track_reference(np.repeat([1.0, 0.9], [40, 90]), 10)
    assert max(errors[:40].max(), errors[-20:].max()) < 0.005


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (([0.1], math.nan), "position"),
        (([0.1], 0, [1, 2]), "velocity"),
        (([], 0), "reference"),
        ((np.zeros((3, 2)), 0), "reference"),
        (([45], 0), "outside -1.6 to 1.6 rad"),
    ],
)
def test_invalid_input_is_refused_by_name(arguments, name):
    with pytest.raises(InputError, match=name):
        load_controller(JOINT, "pid").compute_command(*arguments)


def test_the_default_is_the_recommended_controller(tmp_path):
    directory = shutil.copytree(SAMPLES / "heading", tmp_path / "tuned")
    with pytest.raises(InputError, match="name one of pid, braking, ddpg"):
        load_controller(directory)
    save_verdict(directory, "braking")
    assert load_controller(str(directory)).name == "braking"
    save_verdict(directory, None)
    with pytest.raises(InputError, match="recommends no controller"):
        load_controller(directory)
    with pytest.raises(InputError, match="no controller 'feedforward'"):
        load_controller(directory, "feedforward")


def test_a_poor_fit_is_refused(tmp_path):
    (tmp_path / "robot.yaml").write_text(
        "# Poor fit: too short.\nmax_yaw_rate: 1\nmax_yaw_accel: 1"
    )
    with pytest.raises(InputError, match="poor fit"):
        load_controller(tmp_path, "pid")


def test_the_model_accelerates_by_its_equation():
    positions = load_model(JOINT / "robot.yaml").simulate(np.full(6, 3.6), 0.0)
    accel, moving_s = (3.6 - 0.6) / 0.3, 0.05 - 0.0097
    assert positions[0] == 0
    assert positions[-1] == pytest.approx(accel * moving_s**2 / 2, rel=0.03)


def test_a_file_of_limits_has_no_model():
    with pytest.raises(InputError, match="only limits"):
        load_model(JOINT / "limits.yaml")


@pytest.mark.starts_process
def test_neither_imports_ros_or_a_compiler():
    script = f"""
import sys, ddpg_control
ddpg_control.load_controller("{JOINT}", "ddpg").compute_command([0.1], 0.0)
ddpg_control.load_model("{JOINT}/robot.yaml").simulate([1.0])
assert not {{"rclpy", "numba", "scipy", "torch", "mujoco"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
