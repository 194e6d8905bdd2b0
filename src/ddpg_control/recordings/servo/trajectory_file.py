"""Reads and writes a planned trajectory: a JointTrajectory as YAML or JSON, or a CSV file."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from ddpg_control.control.servo.trajectory import Waypoints
from ddpg_control.errors import InputError
from ddpg_control.files import parse_yaml, read_bytes
from ddpg_control.recordings.csv_file import CsvFile
from ddpg_control.recordings.joint_fields import matches_name
from ddpg_control.recordings.joint_signals import UNIT_SCALES
from ddpg_control.recordings.servo.channels import classify_columns, format_names
from ddpg_control.text import escape_controls

MAX_MESSAGE_BYTES = 2**22
WRAPPER_KEYS = ("trajectory", "joint_trajectory")
"""The fields that contain a JointTrajectory in a FollowJointTrajectory goal and MoveIt's types."""
SUFFIXES = (".yaml", ".yml", ".json", ".csv")


class Duration(BaseModel):
    sec: int = Field(0, ge=0, lt=2**31, validation_alias=AliasChoices("sec", "secs"))
    nanosec: int = Field(0, ge=0, lt=2**32, validation_alias=AliasChoices("nanosec", "nsecs"))


class Point(BaseModel):
    positions: list[FiniteFloat]
    velocities: list[FiniteFloat] = []
    accelerations: list[FiniteFloat] = []
    time_from_start: Duration | FiniteFloat

    @property
    def time_s(self) -> float:
        time = self.time_from_start
        return time.sec + time.nanosec / 1e9 if isinstance(time, Duration) else time


class JointTrajectory(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    joint_names: list[str] = Field(min_length=1)
    points: list[Point] = Field(min_length=1)


class Plan(NamedTuple):
    joint_names: list[str]
    waypoints: Waypoints
    wrapper_key: str = ""
    """The key that the JointTrajectory was under, if any."""


def _read_message(path: Path) -> Plan:
    # `ros2 topic echo` ends each message with a document separator.
    text = read_bytes(path, MAX_MESSAGE_BYTES).rstrip().removesuffix(b"---")
    values: object = parse_yaml(text, path, MAX_MESSAGE_BYTES)
    keys = []
    while isinstance(values, dict) and (key := next((k for k in WRAPPER_KEYS if k in values), "")):
        values = values[key]
        if isinstance(values, list) and len(values) == 1:  # MoveIt's DisplayTrajectory.
            values = values[0]
        keys.append(key)
    try:
        message = JointTrajectory.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        hint = ". Echo it with --full-length" * (first["input"] == "...")
        location = ".".join(map(str, [*keys, *first["loc"]]))
        raise InputError(
            f"{path}: not one JointTrajectory: {location}: {first['msg']}{hint}"
        ) from error
    rows = [(point.positions, point.velocities, point.accelerations) for point in message.points]
    order_count = 1 + all(row[1] for row in rows) + all(row[1] and row[2] for row in rows)
    for index, row in enumerate(rows):
        if any(len(values) != len(message.joint_names) for values in row[:order_count]):
            raise InputError(f"{path}: points.{index} lacks one value for each of joint_names")
    times = np.array([point.time_s for point in message.points])
    derivatives = np.array([row[:order_count] for row in rows])
    return Plan(
        message.joint_names, Waypoints(times, derivatives), keys[0] if len(keys) == 1 else ""
    )


def _read_table(path: Path) -> Plan:
    table = CsvFile(path)
    channels = [each for each in classify_columns(table.names) if each.role and each.joint]
    channels = [channel for channel in channels if not table.is_text(channel.name)]
    if not channels:
        raise InputError(f"{path}: no column is named after a joint. {table.listing}")
    scales = {pattern: scale for each in UNIT_SCALES.values() for pattern, scale in each.items()}
    columns = [
        table.read_column(name) * next((scales[p] for p in scales if matches_name(p, name)), 1.0)
        for name in (channel.name for channel in channels)
    ]
    rows = np.column_stack([table.time, *columns])
    is_filled = np.isfinite(rows).any(axis=1)
    if len(invalid := np.flatnonzero(is_filled & ~np.isfinite(rows).all(axis=1))):
        raise InputError(f"{path}: row {invalid[0] + 1} lacks a time or a position")
    if len(table.restart_times):
        raise InputError(f"{path}: the time jumps after {table.restart_times[0]:.3f} s")
    waypoints = Waypoints(rows[is_filled, 0], rows[is_filled, None, 1:])
    return Plan([channel.joint for channel in channels], waypoints)


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a trajectory's file name must end in {', '.join(SUFFIXES)}")


def read_plan(path: Path) -> Plan:
    """Read a trajectory. Its times start at zero.

    Raises:
        InputError: The file is invalid, names a joint twice, or its times do not increase.
    """
    plan = _read_table(path) if path.suffix.lower() == ".csv" else _read_message(path)
    times, names = plan.waypoints.times, plan.joint_names
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise InputError(escape_controls(f"{path}: lists {format_names(duplicates)} twice"))
    if len(times) < 2:
        raise InputError(f"{path}: has one point; add the starting pose as the first")
    if len(indices := np.flatnonzero(np.diff(times) <= 0)):
        raise InputError(
            f"{path}: the time of point {indices[0] + 1} does not exceed the one before"
        )
    return plan._replace(waypoints=plan.waypoints._replace(times=times - times[0]))


def format_message(plan: Plan) -> str:
    """The positions as JSON, which is also YAML. It has no 1e-05, which YAML 1.1 reads as text."""
    lines = []
    for time, (positions, *_) in zip(*plan.waypoints, strict=True):
        sec, nanosec = divmod(round(time * 1e9), 10**9)
        values = ", ".join(f"{position:z.6f}" for position in positions)
        stamp = json.dumps({"sec": sec, "nanosec": nanosec})
        lines.append(f'  {{"positions": [{values}], "time_from_start": {stamp}}}')
    names, points = json.dumps(plan.joint_names), ",\n".join(lines)
    text = f'{{"joint_names": {names}, "points": [\n{points}\n]}}'
    return f'{{"{plan.wrapper_key}": {text}}}\n' if plan.wrapper_key else f"{text}\n"
