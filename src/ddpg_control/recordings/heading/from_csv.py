"""Finds the candidate heading, command and setpoint columns of a CSV file by their names."""

import re

import numpy as np

from ddpg_control.errors import InputError
from ddpg_control.recordings.csv_file import CsvFile, normalize_name
from ddpg_control.recordings.heading.candidates import Candidates, attach_rate, attach_speed
from ddpg_control.recordings.heading.units import convert_to_radians
from ddpg_control.recordings.rosbag.messages import AttitudeConverter
from ddpg_control.recordings.signals import (
    EMPTY_SIGNAL,
    Signal,
    SignalOptions,
    create_signal,
    read_column_signal,
)

COMMAND_PATTERN = r"\b(cmd\w*|command\w*|input|u)\b|^(v|w|omega) [cd]$"
SETPOINT_PATTERN = r"\b(set ?point|sp|target|goal|desired|des|ideal|ref|reference)\b"
YAW_RATE = (
    r"\b(yaw ?(rate|vel\w*|speed)|(turn|heading) rate|omega|w|wz|gz|vth\w*|vyaw|gyroz|angvel)\b"
    r"|\b(gyr\w*|ang|angular|rot|(yaw|heading|th|theta|psi) ?(dot|rate)|cmd (vel )?z)\b"
)
ANGLE = r"\b(yaw|heading|hdg|th|theta|psi|angle|bearing)\b"
SPEED = r"\b(speed|lin|linear|v|vx|vel|velocity|forward|cmd x)\b"
OTHER_QUANTITY = r"\b(x|y|roll|pitch|left|right|wheel|steer\w*|err|error|acc\w*|cov\w*)\b"
UNRELATED = r"\b(header|\w*stamp|seq|age|dist\w*|vy)\b"
"""Message or goal fields that are unrelated to rotation."""
UNAMBIGUOUS_SETPOINT = rf"\b(set ?point|sp)\b|^\w+( deg\w*| rad)?$|^(?!.*goal).*{ANGLE}"
"""Any other setpoint, such as the yaw of a distant goal, is used only if the heading tracks it."""
QUATERNION = r"\b(orientation|ori|rotation|quat\w*|q) ?([xyzw])$"


def infer_column_role(name: str) -> str:
    """The role that a column's name suggests, or ""."""

    def matches(pattern: str) -> bool:
        return bool(re.search(pattern, normalize_name(name)))

    if matches(UNRELATED):
        return ""
    if matches(QUATERNION):
        return "quaternion"
    if matches(COMMAND_PATTERN) or matches(SETPOINT_PATTERN):
        if matches(SPEED) and not matches(YAW_RATE):
            return "" if matches(r"\b(y|z|left|right)\b") else "speed"
        if matches(OTHER_QUANTITY):
            return ""
        if matches(YAW_RATE) or not (matches(SETPOINT_PATTERN) or matches(r"\bheading\b")):
            return "command"
        return "setpoint"
    if matches(OTHER_QUANTITY):
        return ""
    return "rate" if matches(YAW_RATE) else "value" if matches(ANGLE) else ""


def _read_quaternion_heading(table: CsvFile) -> list[Signal]:
    matches = (
        (name, re.search(QUATERNION, normalize_name(name))) for name in reversed(table.names)
    )
    components = {match[2]: name for name, match in matches if match}
    if not {"z", "w"} <= set(components):
        return []
    rows = [
        table.read_column(components[axis]) if axis in components else 0 * table.time
        for axis in "xyzw"
    ]
    return [
        create_signal(components["z"], table.time, AttitudeConverter()(np.array(rows))["heading"])
    ]


def find_csv_candidates(table: CsvFile, options: SignalOptions) -> Candidates:
    """All angles are converted to radians.

    Raises:
        InputError: if no column is the heading or the yaw rate, or their unit is ambiguous.
    """
    requested = {role: table.find_column(name) for role, name in options.requested_names.items()}
    if infer_column_role(requested.get("value", "")) == "rate" and "rate" not in requested:
        requested["rate"] = requested.pop("value")

    def read_role(role: str) -> list[Signal]:
        matching = [
            name
            for name in table.names
            if infer_column_role(name) == role
            and name not in requested.values()
            and not table.is_text(name)
        ]
        loaded = (
            read_column_signal(table, name)
            for name in ([requested[role]] if role in requested else matching)
        )
        return [signal for signal in loaded if len(signal.time) >= 1 + (role in ("value", "rate"))]

    candidates = Candidates(
        table.source, table.row_count, table.listing, table.findings, f"column {table.time_name}"
    )
    headings, candidates.gyros = read_role("value"), read_role("rate")
    yaws = (
        [] if headings else [each for each in _read_quaternion_heading(table) if len(each.time) > 1]
    )
    candidates.headings = headings or yaws
    if not candidates.headings and not candidates.gyros:
        raise InputError(
            f"{table.source}: no column contains a heading or a yaw rate, by its name. Choose one "
            f"with --value or --rate, or give a joint's robot file with --robot. {table.listing}"
        )
    candidates.commands, candidates.setpoints = read_role("command"), read_role("setpoint")
    convert_to_radians(candidates, radian_names={yaw.name for yaw in yaws})
    if candidates.gyros:
        candidates.headings = [
            attach_rate(heading, candidates.gyros[0]) for heading in candidates.headings
        ]
    speed = next(iter(read_role("speed")), EMPTY_SIGNAL)
    candidates.commands = [attach_speed(command, speed) for command in candidates.commands]
    candidates.ambiguous = {
        signal.name
        for signal in candidates.setpoints
        if "setpoint" not in requested
        and not re.search(UNAMBIGUOUS_SETPOINT, normalize_name(signal.name))
    }
    return candidates
