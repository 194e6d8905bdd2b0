"""Computes an arm's commands for a planned trajectory ahead of time, on its fitted model."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ddpg_control import load_controller, load_model
from ddpg_control.analysis.tables import format_csv
from ddpg_control.control.servo.controller import ArmController
from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.control.servo.trajectory import Trajectory, Waypoints
from ddpg_control.errors import InputError
from ddpg_control.files import write_atomic
from ddpg_control.loops.deployment import ROBOT_FILE
from ddpg_control.models.servo.arm import ArmModel
from ddpg_control.recordings.servo.channels import format_names, get_joint_key
from ddpg_control.recordings.servo.trajectory_file import Plan, format_message
from ddpg_control.text import escape_controls

SETTLING_S = 0.5
"""The time for which the plan's first and last pose are held, at least."""
MAX_POINT_COUNT = 100_000
LIMIT_TOLERANCE = 0.01
"""The fraction of a limit by which a plan may exceed it, as one planned at that limit does."""


class RewrittenPlan(NamedTuple):
    plan: Plan
    """The commands, with one waypoint for each period."""
    robot: ArmRobot
    controller_name: str
    lead_in_s: float
    """The time at which the planned motion starts."""
    direct_errors: np.ndarray
    """For each joint of `robot`: the model's RMS error if the plan is sent unchanged."""
    errors: np.ndarray
    max_offsets: np.ndarray

    def to_json(self) -> dict[str, object]:
        rows = zip(
            self.robot.joints, self.direct_errors, self.errors, self.max_offsets, strict=True
        )
        return {
            "controller": self.controller_name,
            "points": len(self.plan.waypoints.times),
            "lead_in_s": self.lead_in_s,
            "duration_s": float(self.plan.waypoints.times[-1]),
            "joints": [
                {
                    "name": joint.name,
                    "unit": joint.unit,
                    "predicted_direct_rms_error": direct_error,
                    "predicted_rms_error": error,
                    "max_offset": max_offset,
                }
                for joint, direct_error, error, max_offset in rows
            ],
        }

    def save(self, path: Path) -> None:
        """Write a CSV file or a JointTrajectory, by the suffix of `path`."""
        if path.suffix.lower() != ".csv":
            write_atomic(path, format_message(self.plan))
            return
        names = ["time", *(f"{name}_command" for name in self.plan.joint_names)]
        times, derivatives = self.plan.waypoints
        rows = np.column_stack([times, derivatives[:, 0]]).round(6).tolist()
        write_atomic(path, format_csv([dict(zip(names, row, strict=True)) for row in rows]))


def _find_joint_indices(plan: Plan, robot: ArmRobot) -> list[int]:
    keys = [get_joint_key(name) for name in plan.joint_names]
    if missing := [name for name in robot.names if get_joint_key(name) not in keys]:
        raise InputError(
            escape_controls(
                f"the trajectory lacks {format_names(missing)}, and has "
                f"{format_names(plan.joint_names)}. The model needs the whole pose: add the "
                "missing joints, or run autotune with a robot file that lists only the planned ones"
            )
        )
    return [keys.index(get_joint_key(name)) for name in robot.names]


def _check_limits(references: np.ndarray, robot: ArmRobot, times: np.ndarray) -> None:
    """Raise `InputError` if a controller would have to clip the planned motion."""
    for joint, positions in zip(robot.joints, references.T, strict=True):
        low, high = joint.range or (-math.inf, math.inf)
        excess = np.maximum(low - positions, positions - high)
        speeds = np.abs(np.diff(positions)) / robot.period
        if excess.max() > LIMIT_TOLERANCE * joint.offset_limit:
            index = int(excess.argmax())
            problem = f"is at {positions[index]:.4g}, outside its range of {low:g} to {high:g}"
        elif speeds.max() > (1 + LIMIT_TOLERANCE) * joint.max_velocity:
            index = int(speeds.argmax())
            problem = (
                f"moves at {speeds[index]:.4g}, above its max_velocity of {joint.max_velocity:g}"
            )
        else:
            continue
        message = (
            f"at {max(times[index], 0):.2f} s of the trajectory, joint '{joint.name}' {problem}"
        )
        raise InputError(
            escape_controls(f"{message}. Plan within the robot file's limits and unit")
        )


def rewrite_plan(plan: Plan, directory: Path, controller_name: str | None = None) -> RewrittenPlan:
    """Run a tuned controller on the fitted model along `plan`, and record its commands.

    The first command is the one that holds the plan's first pose against its sag, and so is in
    force if the arm rests there. Joints that the robot file omits are unchanged.

    Args:
        directory: The output of `autotune` for an arm.
        controller_name: By default, the recommended one.

    Raises:
        InputError: `directory` is not an arm's, or the plan lacks a joint or exceeds a limit.
    """
    controller = load_controller(directory, controller_name)
    if not isinstance(controller, ArmController):
        raise InputError(f"{directory} is not of an arm: its {ROBOT_FILE} has no `joints` list")
    robot, period = controller.robot, controller.period
    indices = _find_joint_indices(plan, robot)
    hold_count = max(math.ceil(SETTLING_S / period), controller.preview_steps)
    if (planned_steps := plan.waypoints.times[-1] / period) > MAX_POINT_COUNT:
        raise InputError(f"the trajectory exceeds the limit of {MAX_POINT_COUNT * period:g} s")
    times = period * np.arange(math.ceil(planned_steps) + 2 * hold_count + 1)
    lead_in_s = hold_count * period
    commands = Trajectory(plan.waypoints).sample_positions(times - lead_in_s)
    references = commands[:, indices]
    _check_limits(references, robot, times - lead_in_s)

    model = load_model(directory / ROBOT_FILE)
    assert isinstance(model, ArmModel)
    simulator = model.create_simulator(references[0])
    positions = np.tile(references[0], (len(times), 1))
    holding = references[0] - model.static_load.compute_load(references[0, :, None])[:, 0]
    commands[0, indices] = robot.limits.limit_command(holding, references[0], holding)
    controller.reset(commands[0, indices])
    for step in range(1, len(times)):
        positions[step] = simulator.step(commands[step - 1, indices])
        window = references[step : step + controller.preview_steps]
        commands[step, indices] = controller.compute_command(window, positions[step])
    direct_errors, errors = (
        np.sqrt(np.mean((references - each)[hold_count:] ** 2, axis=0))
        for each in (model.simulate(references, references[0]), positions)
    )
    return RewrittenPlan(
        plan._replace(waypoints=Waypoints(times, commands[:, None])),
        robot,
        controller.name,
        lead_in_s,
        direct_errors,
        errors,
        np.abs(commands[:, indices] - references).max(axis=0),
    )
