"""Opens each recording of an arm: a bag, one or two CSV files, or a LeRobot dataset."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ddpg_control.errors import InputError
from ddpg_control.files import MAX_YAML_BYTES, read_bytes
from ddpg_control.recordings.csv_file import CsvFile, normalize_name
from ddpg_control.recordings.rosbag.fields import split_field
from ddpg_control.recordings.rosbag.reader import is_same_topic
from ddpg_control.recordings.rosbag.storage import is_storage
from ddpg_control.recordings.servo.channels import (
    Channel,
    classify_columns,
    classify_fields,
    format_names,
    infer_role,
)
from ddpg_control.recordings.servo.lerobot import find_dataset_root, read_dataset
from ddpg_control.recordings.signals import (
    Signal,
    SignalOptions,
    create_signal,
    is_csv,
    list_fields,
    read_signals,
)
from ddpg_control.text import escape_controls

JOINT_LIST_FILE = "joint_list.txt"
"""Beside a CSV file or one directory above it: the names of the entries of its list cells."""
EPISODE_COLUMN = r"episode( index| id)?"


class Source(NamedTuple):
    """One recording, with all of its signals on one clock."""

    description: str
    channels: list[Channel]
    read_signal: Callable[[str], Signal]
    """Takes the name of a channel."""
    restart_times: np.ndarray
    clock: str
    findings: list[str]


class _Table(NamedTuple):
    path: Path
    file: CsvFile
    channels: list[Channel]


def _read_joint_list(path: Path) -> list[str]:
    for directory in path.absolute().parents[:2]:
        if (directory / JOINT_LIST_FILE).is_file():
            text = read_bytes(directory / JOINT_LIST_FILE, MAX_YAML_BYTES)
            return text.decode("utf-8-sig", "replace").replace(",", " ").split()
    return []


def _open_table(path: Path, options: SignalOptions) -> _Table:
    file = CsvFile(path, options.time, infer_time_unit=True, entry_names=_read_joint_list(path))
    names = [name for name in file.names if not file.is_text(name)]
    channels = classify_columns(names)
    has_commands = any(channel.role in ("command", "reference") for channel in channels)
    if not has_commands and (role := infer_role(path.stem)) in ("command", "reference"):
        channels = classify_columns(names, role)
    return _Table(path, file, channels)


def _get_contents(table: _Table) -> set[str]:
    """Which of `command` and `position` the table has. A reference counts as a command."""
    is_named = any(channel.role in ("command", "reference") for channel in table.channels)
    command_keys = {each.key for each in table.channels if each.role in ("command", "reference")}
    has_positions = any(
        channel.role == "position"
        and (not is_named or channel.rank < 2 or channel.key in command_keys)
        for channel in table.channels
    )
    return {role for role, has in (("command", is_named), ("position", has_positions)) if has}


def _find_restart_times(file: CsvFile) -> np.ndarray:
    times = [file.restart_times]
    for name in file.names:
        if re.fullmatch(EPISODE_COLUMN, normalize_name(name)) and not file.is_text(name):
            episodes = create_signal(name, file.time, file.read_column(name))
            times.append(episodes.time[1:][np.diff(episodes.values) != 0])
    return np.concatenate(times)


def _merge_tables(tables: Sequence[_Table]) -> Source:
    """One table, or two on the same clock. The names of two are prefixed, as in `state:q1`."""
    origin_s = min(table.file.origin_s for table in tables)
    columns: dict[str, tuple[CsvFile, str]] = {}
    channels = []
    for table in tables:
        for channel in table.channels:
            prefix = escape_controls(f"{table.path.stem}:") * (len(tables) > 1)
            columns[prefix + channel.name] = table.file, channel.name
            channels.append(channel._replace(name=prefix + channel.name))
    description = " and ".join(table.file.source for table in tables)
    if any(
        np.nanmax(each.file.time) + each.file.origin_s < table.file.origin_s
        for each in tables
        for table in tables
    ):
        starts = " and ".join(f"{table.file.origin_s:.1f}" for table in tables)
        raise InputError(
            f"{description}: their times start at {starts} s, and do not overlap. Commands and "
            "positions must be stamped with the same clock"
        )
    findings = tables[0].file.findings
    for table in tables[1:]:
        findings += table.file.findings
        table.file.findings = findings

    def read_signal(name: str) -> Signal:
        file, column = columns[name]
        return create_signal(name, file.time + (file.origin_s - origin_s), file.read_column(column))

    restarts = [_find_restart_times(t.file) + (t.file.origin_s - origin_s) for t in tables]
    clock = f"column {tables[0].file.time_name}"
    return Source(description, channels, read_signal, np.concatenate(restarts), clock, findings)


def _open_directory(paths: Sequence[Path], options: SignalOptions) -> list[_Table]:
    """The tables among a directory's CSV files that have joint signals, unlike a list of events."""
    tables, findings = [], []
    for path in paths:
        try:
            table = _open_table(path, options)
        except InputError as error:
            if infer_role(path.stem) or len(paths) == 1:
                raise
            findings.append(f"Skipped {error}")
            continue
        if any(each.role and (each.rank < 2 or infer_role(path.stem)) for each in table.channels):
            tables.append(table)
    if not tables:
        return [_open_table(paths[0], options)]
    tables[0].file.findings += findings
    return tables


def _pair_tables(tables: list[_Table]) -> Iterator[Source]:
    """Pair each file of commands with the first file of positions, preferably in its directory."""
    while tables:
        table = tables.pop(0)
        contents = _get_contents(table)
        partners = [
            each for each in tables if _get_contents(each) == {"command", "position"} - contents
        ]
        partners.sort(key=lambda each: each.path.parent != table.path.parent)
        pair = partners[:1] if len(contents) == 1 else []
        tables = [each for each in tables if not any(each is partner for partner in pair)]
        yield _merge_tables([table, *pair])


def _open_bag(path: Path, options: SignalOptions) -> Source:
    fields = list_fields(path, options)
    channels, description = classify_fields(fields), escape_controls(str(path))
    requested = ",".join(options.requested_names.values()).split(",")
    topics = [split_field(name.strip())[0] for name in requested]
    selected = [
        channel
        for channel in channels
        if channel.role or any(is_same_topic(split_field(channel.name)[0], t) for t in topics)
    ]
    selected.sort(key=lambda channel: (channel.role != "position", channel.rank))
    if not selected:
        raise InputError(
            f"{description}: has no joint positions. Record a JointState topic with the position "
            "controller's commands, or joint_trajectory_controller's controller_state. Its topics "
            f"are: {format_names(split_field(field)[0] for field in fields)}"
        )
    names = {channel.name: channel.name for channel in selected}
    signals = read_signals(path, names, SignalOptions(time=options.time), optional=names)
    findings = signals.findings
    if any(re.search(r"\.output\.(effort|velocities)\[", field) for field in fields) and not any(
        ".output.positions[" in field for field in fields
    ):
        findings.append(
            "The trajectory controller outputs effort or velocity, so its own loop is treated as "
            "the servo. To tune that loop's gains, pass --robot with one `joint`."
        )
    channels = [channel for channel in channels if channel.name in signals.by_role]
    return Source(description, channels, signals.__getitem__, np.zeros(0), signals.clock, findings)


def _open_dataset(root: Path) -> Source:
    dataset = read_dataset(root)
    return Source(
        escape_controls(str(root)),
        classify_columns(list(dataset.columns)),
        lambda name: create_signal(name, dataset.time, dataset.columns[name]),
        dataset.restart_times,
        "the frame rate in meta/info.json",
        [],
    )


def list_tables(path: Path) -> list[Path]:
    """The CSV files in a directory that is not a bag."""
    files = sorted(path.glob("*"))
    return [] if any(map(is_storage, files)) else [f for f in files if f.suffix.lower() == ".csv"]


def open_sources(paths: Sequence[Path], options: SignalOptions) -> Iterator[Source]:
    """Open the recordings at `paths`. Raises `InputError` if one cannot be read."""
    tables: list[_Table] = []
    for path in paths:
        if root := find_dataset_root(path):
            yield _open_dataset(root)
        elif is_csv(path):
            tables.append(_open_table(path, options))
        elif table_paths := list_tables(path):
            tables += _open_directory(table_paths, options)
        else:
            yield _open_bag(path, options)
    yield from _pair_tables(tables)
