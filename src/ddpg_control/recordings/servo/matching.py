"""Assigns a recording's commands and positions to joints."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ddpg_control.errors import InputError, create_unknown_name_error
from ddpg_control.recordings.csv_file import MAX_JOINTS, normalize_name
from ddpg_control.recordings.servo.channels import Channel, format_names, get_joint_key
from ddpg_control.recordings.servo.sources import Source
from ddpg_control.recordings.servo.units import measure_distances
from ddpg_control.recordings.signals import SignalOptions

OPTION_NAMES = {"position": "--value", "command": "--command", "reference": "--setpoint"}
INDEX_ORDER_PREFERENCE = 1e-3
"""The fraction of the mean distance that is added per index, so that ties retain their order."""


class AmbiguousJointError(InputError):
    """A recording of several joints has more than one candidate for a signal."""


class JointChannels(NamedTuple):
    name: str
    position: Channel
    command: Channel
    reference: Channel | None


class Selection(NamedTuple):
    channels: list[Channel]
    is_ordered: bool
    """Whether the user listed single channels, which are then in the order of the joints."""


def _resolve_name(source: Source, name: str, role: str) -> list[Channel]:
    """The channel `name`, or the channels of the topic, list column or file `name`."""
    forms = [(each, each.name) for each in source.channels]
    forms += [(each, text.partition(":")[2]) for each, text in forms]
    group = rf"/?{re.escape(name.strip('/'))}[\[.:/]"
    matches = (
        [each for each, text in forms if text == name]
        or [each for each, text in forms if re.match(group, text)]
        or [each for each, text in forms if text and normalize_name(text) == normalize_name(name)]
    )
    if not matches:
        error = create_unknown_name_error("signal", name, (each.name for each in source.channels))
        raise InputError(f"{source.description}: {OPTION_NAMES[role]}: {str(error)[:2000]}")
    roles = [role, "reference"] if role == "command" else [role]
    by_role = ([each for each in matches if each.role == candidate] for candidate in roles)
    return next(filter(None, by_role), [each for each in matches if each.role] or matches)


def _select_channels(source: Source, role: str, option: str | None) -> Selection:
    """The channels that `option` names or, without one, the best of `role` for each joint."""
    if option:
        is_one_name = any(channel.name == option for channel in source.channels)
        names = [option] if is_one_name else [name.strip() for name in option.split(",")]
        groups = [_resolve_name(source, name, role) for name in names]
        channels = [channel for group in groups for channel in group]
        if len(channels) == len(groups):
            return Selection(channels, is_ordered=True)
    else:
        channels = [channel for channel in source.channels if channel.role == role]
    best_ranks: dict[str, int] = {}
    for channel in channels:
        best_ranks[channel.key] = min(channel.rank, best_ranks.get(channel.key, channel.rank))
    return Selection([each for each in channels if each.rank == best_ranks[each.key]], False)


def _match_by_name(
    source: Source, positions: Sequence[Channel], others: Sequence[Channel]
) -> dict[Channel, Channel]:
    """For each of `others`, the position with the same joint name, or in a list of equal length."""
    indices = [sorted(c.key for c in each if c.is_anonymous) for each in (positions, others)]
    matches = {}
    for other in others:
        if other.is_anonymous and (indices[0] != indices[1] or indices[0].count(other.key) > 1):
            continue
        candidates = [position for position in positions if position.key == other.key]
        duplicates = [each for each in others if each.key == other.key]
        if candidates and len(ambiguous := max(candidates, duplicates, key=len)) > 1:
            role = ambiguous[0].role or "position"
            is_arm = len({each.key for each in others}) > 1
            raise (AmbiguousJointError if is_arm else InputError)(
                f"{source.description}: several signals could be the {role} of joint "
                f"'{other.joint}'; choose with {OPTION_NAMES[role]} from: "
                + format_names(channel.name for channel in ambiguous)
            )
        if candidates:
            matches[other] = candidates[0]
    return matches


def _match_by_motion(
    source: Source, positions: Sequence[Channel], commands: Sequence[Channel]
) -> dict[Channel, Channel]:
    """For each command, the position that follows it. A JointState's order is not the array's."""
    from scipy.optimize import linear_sum_assignment

    distances = measure_distances(
        [source.read_signal(channel.name) for channel in commands],
        [source.read_signal(channel.name) for channel in positions],
    )
    index_distances = np.subtract(*np.indices(distances.shape)) ** 2 / distances.size
    rows, columns = linear_sum_assignment(
        distances + INDEX_ORDER_PREFERENCE * (distances.mean() or 1.0) * index_distances
    )
    matches = {commands[row]: positions[column] for row, column in zip(rows, columns, strict=True)}
    if len(positions) > 1:
        pairs = (f"{each.name} is {match.joint or match.name}" for each, match in matches.items())
        source.findings.append(
            f"Commands without a joint name were matched by their motion: {format_names(pairs)}."
        )
    return matches


def _match_positions(
    source: Source, positions: Selection, others: Selection, joint_names: Sequence[str]
) -> dict[Channel, Channel]:
    """For each position, its channel among `others`, in the order of `others`."""
    if others.is_ordered:
        by_key = {channel.key: channel for channel in positions.channels}
        named = [by_key[key] for key in map(get_joint_key, joint_names) if key in by_key]
        ordered = positions.channels if positions.is_ordered else named
        if len(ordered) == len(others.channels):
            return dict(zip(ordered, others.channels, strict=True))
    matches = _match_by_name(source, positions.channels, others.channels)
    unmatched = [
        each
        for each in positions.channels
        if each not in matches.values()
        and (each.rank < 2 or "." in each.name or positions.is_ordered)
    ]
    is_any_allowed = others.is_ordered or (not matches and all(c.is_anonymous for c in unmatched))
    remaining = [
        each
        for each in others.channels
        if each not in matches and (each.is_anonymous or is_any_allowed)
    ]
    if unmatched and remaining and max(len(unmatched), len(remaining)) <= MAX_JOINTS:
        matches |= _match_by_motion(source, unmatched, remaining)
    return {matches[other]: other for other in others.channels if other in matches}


def _apply_joint_names(
    source: Source, joints: list[JointChannels], joint_names: Sequence[str], is_explicit: bool
) -> list[JointChannels]:
    """Select the joints `joint_names`: by name or, if the names cannot match, by order."""
    by_key = {get_joint_key(joint.name): joint for joint in joints}
    missing = [name for name in joint_names if get_joint_key(name) not in by_key]
    is_anonymous = all(joint.position.is_anonymous for joint in joints)
    if not missing:
        joints = [by_key[get_joint_key(name)] for name in joint_names]
    elif len(joints) != len(joint_names) or not (is_explicit or is_anonymous):
        raise InputError(
            f"{source.description}: lacks the command or position of {format_names(missing)}. "
            f"Its joints are {format_names(joint.name for joint in joints)}. Use those names, or "
            "list the signals in the order of `joints`, as in --value "
            f"'{','.join(joint.position.name for joint in joints[: len(joint_names)])}'"
        )
    elif len(joints) > 1 and not is_explicit:
        source.findings.append("The recording names no joints; they are in the order of `joints`.")
    return [joint._replace(name=name) for joint, name in zip(joints, joint_names, strict=True)]


def match_joints(
    source: Source, options: SignalOptions, joint_names: Sequence[str] = ()
) -> list[JointChannels]:
    """The channels of the joints `joint_names`, or else of every joint that has commands.

    Raises:
        InputError: No joint has both a command and a position, one has several, or one of
            `joint_names` or a signal in `options` is missing.
    """
    commands = _select_channels(source, "command", options.command)
    references = _select_channels(source, "reference", options.setpoint)
    positions = _select_channels(source, "position", options.value)
    requested = commands.channels * bool(options.command) + references.channels * bool(
        options.setpoint
    )
    positions = positions._replace(channels=[c for c in positions.channels if c not in requested])
    references.channels[:] = [
        c for c in references.channels if c not in commands.channels + positions.channels
    ]
    for role, selection in (
        ("position", positions),
        ("command", commands),
        ("reference", references),
    ):
        expected_count = len(joint_names) or positions.is_ordered * len(positions.channels)
        if selection.is_ordered and expected_count not in (0, len(selection.channels)):
            raise InputError(
                f"{OPTION_NAMES[role]} lists {len(selection.channels)} signal(s) for "
                f"{expected_count} joint(s); give one for each joint, separated by commas"
            )
    command_of = _match_positions(source, positions, commands, joint_names)
    reference_of = _match_positions(source, positions, references, joint_names)
    matches = command_of if options.command else reference_of | command_of
    order = (
        [each for each in positions.channels if each in matches]
        if positions.is_ordered
        else matches
    )
    joints = [
        JointChannels(
            _name_joint(position, matches[position], index),
            position,
            matches[position],
            reference_of.get(position) if position in command_of else None,
        )
        for index, position in enumerate(order)
    ]
    if not joints or len(joints) > MAX_JOINTS:
        raise InputError(
            f"{source.description}: {len(joints)} joints have both a position command and a "
            f"position; expected 1 to {MAX_JOINTS}. Name the columns NAME_command and "
            "NAME_position, give both files if they are separate, or list the signals with "
            f"--command and --value, from: {format_names(each.name for each in source.channels)}"
        )
    unused = [each.name for each in commands.channels if each not in matches.values()]
    if unused and not (joint_names or options.value):
        source.findings.append(f"No position was found for {format_names(unused)}; left out.")
    if positions.is_ordered and len(joints) == len(joint_names):
        return [joint._replace(name=name) for joint, name in zip(joints, joint_names, strict=True)]
    if len({joint.name for joint in joints}) < len(joints):
        joints = [joint._replace(name=joint.position.name) for joint in joints]
    return (
        _apply_joint_names(source, joints, joint_names, bool(options.value))
        if joint_names
        else joints
    )


def _name_joint(position: Channel, command: Channel, index: int) -> str:
    named = [channel.joint for channel in (position, command) if not channel.is_anonymous]
    if named:
        return named[0]
    is_joint_state = re.search(r"\.positions?\[", position.name)  # Its names may be numbers.
    return position.joint if is_joint_state else f"joint_{position.joint or index + 1}"
