"""A rewritten trajectory is followed more closely by the true arm, within the limits."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import ddpg_control
from ddpg_control.control.servo.trajectory import Trajectory, Waypoints
from ddpg_control.errors import InputError
from ddpg_control.recordings.servo.trajectory_file import Plan, format_message, read_plan
from ddpg_control.sim.servo.plant import MujocoArm
from ddpg_control.workflows.rewrite_trajectory import rewrite_plan

ECHOED_PLAN = """\
header:
  stamp: {sec: 17, nanosec: 0}
joint_names: [elbow, gripper, shoulder_lift]
points:
- positions: [0.9, 0.0, 0.3]
  velocities: [0.0, 0.0, 0.0]
  accelerations: []
  time_from_start: {sec: 0, nanosec: 0}
- positions: [0.5, 0.02, 0.6]
  velocities: [0.0, 0.0, 0.0]
  time_from_start: {sec: 1, nanosec: 0}
- positions: [1.1, 1e-2, 0.1]
  velocities: [0.0, 0.0, 0.0]
  time_from_start: {sec: 2, nanosec: 500000000}
---
"""


def write_plan(directory, text=ECHOED_PLAN, name="plan.yaml"):
    (directory / name).write_text(text)
    return directory / name


def test_true_arm_follows_the_rewritten_plan(tmp_path, quick_cli, tuned_arm, two_joint_arm):
    path = write_plan(tmp_path)
    process = quick_cli("rewrite-trajectory", path, tuned_arm[0], "--out", "new.yaml", "--json")
    assert "Wrote" in quick_cli("rewrite-trajectory", path, tuned_arm[0], "--out", "new.csv").stdout
    plan, rewritten, table = map(read_plan, (path, tmp_path / "new.yaml", tmp_path / "new.csv"))
    assert rewritten.joint_names == table.joint_names == plan.joint_names
    times, commands = rewritten.waypoints.times, rewritten.waypoints.derivatives[:, 0]
    np.testing.assert_allclose(table.waypoints.derivatives[:, 0], commands, atol=2e-6)
    lead_in_s = json.loads(process.stdout)["lead_in_s"]
    planned = Trajectory(plan.waypoints).sample_positions(times - lead_in_s)
    np.testing.assert_allclose(commands[:, 1], planned[:, 1], atol=1e-6)

    commands, planned, limits = commands[:, [2, 0]], planned[:, [2, 0]], two_joint_arm.limits
    assert (np.abs(commands - planned) <= limits.max_offset + 2e-6).all()
    assert (np.abs(np.diff(commands, axis=0)) <= limits.max_change + 2e-6).all()
    plant, errors = MujocoArm(two_joint_arm), []
    for sent in planned, commands:
        positions = [plant.reset(sent[0]), *map(plant.step, sent[:-1])]
        errors.append(np.sqrt(np.mean((planned - positions)[times >= lead_in_s] ** 2, axis=0)))
    assert (errors[1] < errors[0] / 3).all()
    assert np.abs(positions[0] - planned[0]).max() < np.abs(commands[0] - planned[0]).max() / 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("shoulder_lift", "lift", "lacks shoulder_lift, and has elbow, gripper, lift"),
        ("[0.5, 0.02", "[2.5, 0.02", "joint 'elbow' is at 2.5, outside its range"),
        ("{sec: 1, nanosec: 0}", "{sec: 0, nanosec: 50000000}", "above its max_velocity"),
        ("{sec: 1,", "{sec: 3,", "the time of point 2 does not exceed"),
        ("{sec: 2,", "{sec: 2000000,", "exceeds the limit of 2000 s"),
        ("0.02, 0.6]", "0.02]", "points.1 lacks one value"),
        ("0.02, 0.6]", "0.02, .nan]", "points.1.positions.2: Input should be a finite"),
        ("---", "- '...'", "--full-length"),
        ("gripper", "elbow", "lists elbow twice"),
    ],
)
def test_invalid_plan_is_refused(tmp_path, tuned_arm, old, new, message):
    with pytest.raises(InputError, match=message):
        rewrite_plan(read_plan(write_plan(tmp_path, ECHOED_PLAN.replace(old, new))), tuned_arm[0])


@given(
    arrays(float, (4, 1, 2), elements=st.floats(-7, 7)),
    st.sampled_from(["", "trajectory", "joint_trajectory"]),
)
def test_written_message_is_read_back(tmp_path_factory, positions, wrapper_key):
    plan = Plan(["1", 'a: "b"'], Waypoints(np.arange(4) * 0.7, positions), wrapper_key)
    result = read_plan(write_plan(tmp_path_factory.getbasetemp(), text := format_message(plan)))
    assert (result.joint_names, result.wrapper_key) == (plan.joint_names, wrapper_key)
    np.testing.assert_allclose(result.waypoints.derivatives, positions, atol=1e-6)
    np.testing.assert_allclose(result.waypoints.times, plan.waypoints.times)
    assert json.loads(text)


def test_lerobot_example_lowers_the_error(tuned_arm):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/lerobot_loop.py"))
    errors = []
    for name in "direct", "feedforward":
        robot, controller = (
            example["SimulatedRobot"](),
            ddpg_control.load_controller(tuned_arm[0], name),
        )
        leader = example["SimulatedLeader"](robot)
        errors.append(example["run_episode"](robot, leader, controller, 150, lambda _: None))
    assert np.linalg.norm(errors[1]) < np.linalg.norm(errors[0]) / 2
