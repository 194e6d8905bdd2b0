"""Reads one joint's signals from any recording, in the joint's unit."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ddpg_control.control.joint.robot import Joint
from ddpg_control.errors import InputError
from ddpg_control.recordings.csv_file import DEGREES
from ddpg_control.recordings.encoder import align_setpoint, correct_position, remove_dropouts
from ddpg_control.recordings.joint_fields import (
    JOINT_TYPES,
    MAX_LISTED_FIELDS,
    create_selection_error,
    find_joint_fields,
    list_joint_names,
    matches_name,
)
from ddpg_control.recordings.joint_run import APPLIED, read_latencies
from ddpg_control.recordings.rosbag.reader import Bag
from ddpg_control.recordings.signals import (
    EMPTY_SIGNAL,
    Signal,
    SignalOptions,
    Signals,
    is_csv,
    list_fields,
    read_signals,
)

MAX_CANDIDATES = 16
"""A role with more candidates than this must be chosen by the user."""
UNIT_SCALES = {
    "rad": {DEGREES: math.radians(1), r"\brpm\b": math.tau / 60},
    "m": {r"\bmm\b": 1e-3, r"\bcm\b": 1e-2},
}
"""By the joint's unit: the factor that converts a CSV column whose name matches the pattern."""


class JointSignals(NamedTuple):
    """One of `position` and `velocity` may be empty."""

    recording: Signals
    position: Signal
    """Unwrapped, and without failed reads."""
    velocity: Signal
    commands: list[Signal]
    """The candidates. In a recording without commands, they are the setpoints."""
    latencies_s: np.ndarray
    """The latency from each measurement to its command, if this project's nodes recorded it."""
    other_positions: list[Signal]
    """The positions of the recording's other joints."""


def _is_continuous(joint: Joint) -> bool:
    return joint.unit == "rad" and not joint.range


def _read_candidates(
    path: Path,
    options: SignalOptions,
    joint: Joint,
    candidates: dict[str, list[str]],
    required: set[str],
) -> tuple[Signals, dict[str, list[Signal]]]:
    """The signals of each role. Those of roles not in `required` are omitted if they have no data.

    In the returned `Signals`, a role's first candidate is `role`, and the others are `role 1`, etc.
    """
    names = {
        f"{role} {index}" if index else role: name
        for role, role_names in candidates.items()
        for index, name in enumerate(role_names)
    }
    signals = read_signals(path, names, options, optional=names.keys() - required)
    by_role: dict[str, list[Signal]] = {role: [] for role in candidates}
    for key, signal in signals.by_role.items():
        role = key.partition(" ")[0]
        for pattern, scale in UNIT_SCALES[joint.unit].items() if is_csv(path) else ():
            is_effort = role == "command" and joint.command == "effort"
            if matches_name(pattern, signal.name) and not is_effort:
                signal = signals.by_role[key] = signal._replace(values=scale * signal.values)
                signals.findings.append(
                    f"{signal.name} was multiplied by {scale:.4g}, for SI units."
                )
        by_role[role].append(signal)
    return signals, by_role


def read_joint(path: Path, options: SignalOptions, joint: Joint) -> JointSignals:
    """Read what `identify` fits: the motion and the commands.

    Raises:
        InputError: if a signal is missing or ambiguous. The message names the option to pass.
    """
    fields = list_fields(path, options)
    candidates = find_joint_fields(fields, options, joint)
    names = {role: candidates[role] for role in ("position", "velocity")}
    names = {role: role_names for role, role_names in names.items() if len(role_names) == 1}
    if not names or (len(candidates[joint.controls]) > 1 and not options.value):
        raise create_selection_error(
            path, joint, joint.controls, candidates[joint.controls], fields
        )
    if len(candidates["command"]) > MAX_CANDIDATES:
        raise create_selection_error(path, joint, "command", candidates["command"], fields)
    # A driver that does not measure velocity reports NaN or zero.
    is_velocity_required = "position" not in names or bool(options.rate)
    required = {"position", *options.requested_names} | (
        {"velocity"} if is_velocity_required else set()
    )
    names |= {role: candidates[role][:MAX_CANDIDATES] for role in ("command", "setpoint", "others")}
    signals, by_role = _read_candidates(path, options, joint, names, required)
    if not (commands := by_role["command"] or by_role["setpoint"]):
        raise create_selection_error(path, joint, "command", [], fields)
    position = correct_position(
        signals["position"], signals.findings, is_continuous=_is_continuous(joint)
    )
    velocity = signals["velocity"]
    if not (is_velocity_required or velocity.values.any()):
        velocity = EMPTY_SIGNAL
    is_own_bag = any(name.endswith(f"{APPLIED}.vector.z") for name in fields)
    latencies = read_latencies(path) if is_own_bag else np.zeros(0)
    return JointSignals(signals, position, velocity, commands, latencies, by_role["others"])


def _select_setpoint(setpoints: list[Signal], value: Signal, findings: list[str]) -> Signal:
    """The candidate with the smallest median error."""
    if len(setpoints) < 2:
        return next(iter(setpoints), EMPTY_SIGNAL)
    best = min(
        setpoints, key=lambda each: np.median(np.abs(each.sample_held(value.time) - value.values))
    )
    other_names = ", ".join(each.name for each in setpoints if each is not best)
    findings.append(
        f"The setpoint is taken from {best.name}, which is nearest to {value.name}. Other "
        f"candidates, for --setpoint: {other_names}."
    )
    return best


def read_joint_response(path: Path, options: SignalOptions, joint: Joint) -> Signals:
    """Read what `analyze` measures: the roles `value`, `setpoint` and `command`.

    Raises:
        InputError: if the value is missing or ambiguous, or a signal in `options` is missing.
    """
    fields = list_fields(path, options)
    candidates = find_joint_fields(fields, options, joint)
    values = candidates[joint.controls]
    if options.value and not options.rate:  # `find_joint_fields` may have assigned the other role.
        role = "position" if candidates["position"] else "velocity"
        values = candidates[role]
    if len(values) != 1:
        raise create_selection_error(path, joint, joint.controls, values, fields)
    setpoints = candidates["setpoint"][:MAX_CANDIDATES]
    commands = [name for name in candidates["command"] if options.command or name not in setpoints]
    if len(commands) > 1 and options.command:
        raise create_selection_error(path, joint, "command", commands, fields)
    names = {"value": values, "setpoint": setpoints, "command": commands * (len(commands) == 1)}
    signals, by_role = _read_candidates(
        path, options, joint, names, {"value", *options.requested_names}
    )
    findings = signals.findings
    if len(commands) > 1:
        listing = ", ".join(commands[:MAX_LISTED_FIELDS])
        findings.append(f"No command was read; choose one with --command from: {listing}.")
    is_continuous = _is_continuous(joint) and joint.controls == "position"
    if joint.controls == "position":
        value = correct_position(signals["value"], findings, is_continuous=is_continuous)
    else:
        value = remove_dropouts(signals["value"], findings)
    setpoint = _select_setpoint(by_role["setpoint"], value, findings)
    setpoint = align_setpoint(setpoint, value, is_continuous=is_continuous)
    selected = {"value": value, "setpoint": setpoint, "command": signals["command"]}
    return replace(signals, by_role=selected)


def check_for_joints(path: Path, bag: Bag) -> None:
    """Raise an `InputError` that names the joints of a `bag` without a heading, if it has any."""
    if not any(topic.message_count and topic.msgtype.endswith(JOINT_TYPES) for topic in bag.topics):
        return
    if names := list_joint_names(list_fields(path, SignalOptions())):
        raise InputError(
            f"{bag.source}: contains the joint(s) {', '.join(names[:MAX_LISTED_FIELDS])}, and no "
            "heading data. Pass --robot FILE, with one joint's name and limits in it, as in:\n"
            f"  joint: {{name: {names[0]}, max_command: 9, max_velocity: 3, range: [-1.5, 1.5]}}\n"
            "An arm under position control needs no robot file, but its bag must also have the "
            "position commands, or joint_trajectory_controller's controller_state.\n"
            f"{bag.listing}"
        )
