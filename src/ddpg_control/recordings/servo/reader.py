"""Reads any recordings of an arm under position control as one `ServoLog`."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from ddpg_control.errors import InputError
from ddpg_control.recordings.encoder import correct_position
from ddpg_control.recordings.joint_fields import JOINT_TYPES
from ddpg_control.recordings.joint_run import is_joint_topic
from ddpg_control.recordings.rosbag.reader import read_bag
from ddpg_control.recordings.servo.channels import format_names, has_base_coordinate
from ddpg_control.recordings.servo.lerobot import find_dataset_root
from ddpg_control.recordings.servo.log import (
    Segment,
    ServoLog,
    ServoSignals,
    estimate_period,
    list_segment_slices,
    resample_joints,
)
from ddpg_control.recordings.servo.matching import AmbiguousJointError, JointChannels, match_joints
from ddpg_control.recordings.servo.sources import (
    Source,
    list_tables,
    open_sources,
)
from ddpg_control.recordings.servo.units import (
    Ranges,
    check_ranges,
    convert_units,
    find_following_faults,
)
from ddpg_control.recordings.signals import Signal, SignalOptions, check_time_range, is_csv

BASE_COMMAND_TYPES = ("/Twist", "/TwistStamped")


def _align_turns(command: Signal, position: Signal) -> Signal:
    """`command` on the same turn as a position that was unwrapped."""
    if "period" not in position.columns:
        return command
    errors = np.interp(command.time, position.time, position.values) - command.values
    period = position.columns["period"][0]
    values = np.unwrap(command.values, period=period)
    shift = period * np.round(np.median(errors + command.values - values) / period)
    return command._replace(values=values + shift)


def _read_joint(source: Source, channels: JointChannels, options: SignalOptions) -> ServoSignals:
    position = source.read_signal(channels.position.name)
    check_time_range(source.description, position, options)
    position = correct_position(position.crop_window(options), source.findings)
    held = []
    for channel in filter(None, (channels.command, channels.reference)):
        signal = source.read_signal(channel.name).crop_window(options, is_held=True)
        if not len(signal.time):
            raise InputError(f"{source.description}: {channel.name} has no sample before --to")
        held.append(_align_turns(signal, position))
    return ServoSignals(channels.name, position, held[0], held[1] if len(held) > 1 else None)


def _read_joints(
    source: Source, options: SignalOptions, joint_names: Sequence[str]
) -> list[ServoSignals]:
    """Without `joint_names`, a joint that does not follow its command is left out."""
    matches = match_joints(source, options, joint_names)
    joints = [_read_joint(source, channels, options) for channels in matches]
    joints = convert_units(joints, source.findings)
    checked = find_following_faults(joints)
    faults = {name: fault for name, fault in checked.items() if fault}
    if faults and (joint_names or len(faults) == len(checked)):
        raise InputError(
            f"{source.description}: {'; '.join(list(faults.values())[:3])}. Record position "
            "commands in the unit of the positions, or list the signals with --command and --value"
        )
    source.findings.extend(f"Joint {name} is left out: {fault}." for name, fault in faults.items())
    return [joint for joint in joints if joint.name not in faults]


def _describe_signals(signals: Iterable[Signal]) -> str:
    """The signals' names, with the entries of one array joined, as in `position[hip, knee]`."""
    names = [signal.name for signal in signals]
    arrays, _, entries = zip(*(name.rpartition("[") for name in names or [""]), strict=True)
    if arrays[0] and len(set(arrays)) == 1:
        return f"{arrays[0]}[{format_names(entry.removesuffix(']') for entry in entries)}]"
    return format_names(names)


def _build_log(
    recordings: Sequence[tuple[Source, list[ServoSignals]]], period: float | None
) -> ServoLog:
    sources, first = [source for source, _ in recordings], recordings[0][1]
    period = period or max(estimate_period(joints) for _, joints in recordings)
    units = tuple(joint.unit for joint in first)
    segments: list[Segment] = []
    findings = []
    for source, joints in recordings:
        if any(
            {a, b.unit} & {"ticks", "units"} and a != b.unit
            for a, b in zip(units, joints, strict=True)
        ):
            raise InputError(
                f"{source.description} is in {format_names(joint.unit for joint in joints)}, and "
                f"{sources[0].description} in {format_names(units)}; convert them to one unit"
            )
        parts = resample_joints(joints, source.restart_times, period, source.description)
        if (interval := estimate_period(joints)) > 1.5 * period:
            source.findings.append(
                f"It was recorded every {interval:.3g} s, and is resampled to {period:.3g} s."
            )
        offset_s = segments[-1].time[-1] + period - parts[0].time[0] if segments else 0.0
        segments += [part._replace(time=part.time + offset_s) for part in parts]
        prefix = f"{source.description}: " * (len(sources) > 1)
        findings += [prefix + finding for finding in dict.fromkeys(source.findings)]
    time, commands, positions, references = map(np.concatenate, zip(*segments, strict=True))
    facts = {
        "Recording": format_names((source.description for source in sources), 8),
        "Samples": f"{len(time) * period:.1f} s at {1 / period:.4g} Hz, {len(segments)} segment(s)",
        "Positions": _describe_signals(joint.position for joint in first),
        "Commands": _describe_signals(joint.command for joint in first),
        "References": _describe_signals(joint.reference for joint in first if joint.reference),
        "Clock": sources[0].clock,
    }
    return ServoLog(
        tuple(joint.name for joint in first),
        units,
        period,
        time,
        commands,
        positions,
        references,
        list_segment_slices(segments),
        {name: fact for name, fact in facts.items() if fact},
        findings,
    )


def _read_sources(
    sources: Iterable[Source],
    options: SignalOptions,
    joint_names: Sequence[str] | None = None,
    period: float | None = None,
    ranges: Ranges | None = None,
) -> ServoLog:
    recordings = []
    for source in sources:
        joints = _read_joints(source, options, joint_names or ())
        check_ranges(joints, ranges or {}, source.description)
        joint_names = [joint.name for joint in joints]
        recordings.append((source, joints))
    return _build_log(recordings, period)


def read_servo_log(
    paths: Sequence[Path],
    options: SignalOptions,
    joint_names: Sequence[str] | None = None,
    period: float | None = None,
    ranges: Ranges | None = None,
) -> ServoLog:
    """Read the recordings of one arm.

    Args:
        paths: Bags, CSV files, directories of CSV files, or LeRobot datasets. A CSV file of
            commands is merged with one of positions.
        options: `value`, `command` and `setpoint` are comma-separated lists in the order of the
            joints, or topics. The time range applies to each recording.
        joint_names: The joints to read. By default, those of the first recording.
        period: In s. By default, that of the commands, and at least 0.01 s.
        ranges: The joints' limits, against which the unit of the positions is checked.

    Raises:
        InputError: A recording is unreadable, lacks a joint, or has inconsistent units.
    """
    return _read_sources(open_sources(paths, options), options, joint_names, period, ranges)


def _may_be_arm_bag(path: Path) -> bool:
    """Whether a bag has joint states, and is not a ground robot's or a run of one joint."""
    topics = [t for t in read_bag(path, lambda name, msgtype: False).topics if t.message_count]
    has_odometry = any(topic.msgtype.endswith("/Odometry") for topic in topics)
    return any(topic.msgtype.endswith(JOINT_TYPES) for topic in topics) and not any(
        (has_odometry and topic.msgtype.endswith(BASE_COMMAND_TYPES))
        or (topic.name.endswith("joint/description") and is_joint_topic(topic.name, topic.msgtype))
        for topic in topics
    )


def find_servo_log(paths: Sequence[Path], options: SignalOptions) -> ServoLog | None:
    """`read_servo_log` for recordings without a robot file, or None if they are not an arm's.

    Raises:
        InputError: They can only be an arm's, and cannot be read as such.
    """
    path, has_list = paths[0], any("," in name for name in options.requested_names.values())
    if find_dataset_root(path) or list_tables(path):
        return read_servo_log(paths, options)
    if options.rate or options.speed or not (is_csv(path) or has_list or _may_be_arm_bag(path)):
        return None
    is_arm = False
    try:
        sources = open_sources(paths, options)
        source = next(sources)
        names = [channel.name for channel in source.channels]
        if is_csv(path) and not has_list and has_base_coordinate(source.channels):
            return None
        has_list_cells = is_csv(path) and not options.value and any("[" in name for name in names)
        is_arm = has_list_cells or any(
            "," in name and name not in names for name in options.requested_names.values()
        )
        is_arm |= len(match_joints(source, options)) > 1
        log = _read_sources(chain([source], sources), options)
    except InputError as error:
        if is_arm or isinstance(error, AmbiguousJointError):
            raise
        return None
    return log if is_arm or np.ptp(log.commands) else None
