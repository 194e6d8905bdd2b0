"""Named signals on one clock, from any recording: columns of a CSV file, or fields of a bag."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from ddpg_control.errors import InputError, create_unknown_name_error
from ddpg_control.recordings.clock import Clock, find_stamp_fault
from ddpg_control.recordings.csv_file import CsvFile
from ddpg_control.recordings.rosbag.fields import split_field
from ddpg_control.recordings.rosbag.messages import Columns
from ddpg_control.recordings.rosbag.reader import (
    METADATA_FILE,
    Bag,
    TopicFilter,
    is_same_topic,
    read_bag,
)
from ddpg_control.recordings.rosbag.storage import ZSTD_MAGIC, is_storage
from ddpg_control.recordings.rosbag.topic import Topic
from ddpg_control.text import escape_controls

HELD_ROLES = ("command", "setpoint", "speed", "guard")
"""Roles with a zero-order hold. Cropping retains their last sample before the time range."""


class SignalOptions(NamedTuple):
    """The user's options: a CSV column, topic or bag field for each role, and the time range."""

    value: str | None = None
    command: str | None = None
    setpoint: str | None = None
    rate: str | None = None
    speed: str | None = None
    """The commanded forward speed of a ground robot."""
    time: str | None = None
    start_s: float | None = None
    """Relative to the start of the recording, as is `end_s`."""
    end_s: float | None = None

    @property
    def requested_names(self) -> dict[str, str]:
        """The names of the requested signals, by role."""
        roles = ("value", "rate", "command", "setpoint", "speed")
        return {role: name for role in roles if (name := getattr(self, role))}


class Signal(NamedTuple):
    """Samples in order of time. A signal that was not recorded has no name, and is empty."""

    name: str
    time: np.ndarray
    """Seconds since the start of the recording."""
    values: np.ndarray
    columns: Columns
    """Other values from the same messages."""

    def sample_held(self, time: np.ndarray, initial_value: float = 0.0) -> np.ndarray:
        """The zero-order-hold value at each `time`, or `initial_value` before the first sample."""
        return np.append(initial_value, self.values)[np.searchsorted(self.time, time, "right")]

    def integrate_held(self, time: np.ndarray) -> np.ndarray:
        """The integral of the zero-order-hold signal up to each `time`."""
        times = np.append(self.time, max(time.max(), self.time.max(initial=-np.inf)))
        return np.interp(time, times, np.append(0, np.cumsum(self.values * np.diff(times))))

    def select_samples(self, index: slice | np.ndarray) -> Self:
        columns = {name: values[index] for name, values in self.columns.items()}
        return self._replace(time=self.time[index], values=self.values[index], columns=columns)

    def crop_window(self, options: SignalOptions, *, is_held: bool = False) -> Self:
        """The samples between --from and --to and, if `is_held`, the last one before them."""
        start = -math.inf if options.start_s is None else options.start_s
        start_index = np.searchsorted(self.time, start)
        end_index = np.searchsorted(self.time, math.inf if options.end_s is None else options.end_s)
        return self.select_samples(slice(max(start_index - is_held, 0), end_index))


EMPTY_SIGNAL = Signal("", np.zeros(0), np.zeros(0), {})


@dataclass(frozen=True)
class Signals:
    source: str
    """The path, with control characters escaped."""
    record_count: int
    """The number of messages or rows in the recording."""
    clock: str
    """A description of the time base."""
    findings: list[str]
    by_role: dict[str, Signal]

    def __getitem__(self, role: str) -> Signal:
        return self.by_role.get(role, EMPTY_SIGNAL)


def create_signal(name: str, time: np.ndarray, values: np.ndarray) -> Signal:
    """The finite samples, sorted by time. Of samples with equal times, the last is retained."""
    indices = np.flatnonzero(np.isfinite(time) & np.isfinite(values))
    indices = indices[np.argsort(time[indices], kind="stable")]
    indices = indices[np.diff(time[indices], append=np.inf) > 0]
    return Signal(name, time[indices], values[indices], {})


def find_true_runs(mask: np.ndarray) -> list[slice]:
    """The slice of each run of true values in `mask`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [slice(*pair) for pair in edges.reshape(-1, 2).tolist()]


def is_csv(path: Path) -> bool:
    """Whether to read `path` as a table. A bag is detected by its content or suffix."""
    with suppress(OSError):
        return path.is_file() and path.name != METADATA_FILE and not is_storage(path, ZSTD_MAGIC)
    return False


def read_column_signal(table: CsvFile, name: str) -> Signal:
    name = table.find_column(name)
    return create_signal(name, table.time, table.read_column(name))


def get_field_topic(bag: Bag, field: str) -> Topic:
    name = split_field(field)[0]
    for topic in bag.topics:
        if is_same_topic(topic.name, name) and topic.message_count:
            return topic
    raise InputError(f"{bag.source}: no data on {escape_controls(name)!r}. {bag.listing}")


def get_field_columns(bag: Bag, field: str) -> Columns:
    """The times and values of `field`, which must be among the `fields` given to `read_bag`."""
    topic = get_field_topic(bag, field)
    columns = topic.columns
    if not (has_value := np.isfinite(columns[field])).any():
        raise InputError(
            escape_controls(
                f"{bag.source}: {create_unknown_name_error('field', field, topic.list_fields())}"
            )
        )
    if topic.malformed_count:
        finding = f"{topic.malformed_count} messages on {topic.name} are malformed; left out."
        bag.findings += [finding] * (finding not in bag.findings)
    return {key: columns[key][has_value] for key in ("log_time", "stamp", field)}


def read_field_signal(bag: Bag, field: str, clock: Clock) -> Signal:
    columns = get_field_columns(bag, field)
    return create_signal(escape_controls(field), clock(columns), columns[field])


def check_time_range(source: str, signal: Signal, options: SignalOptions) -> None:
    """Raise `InputError` if the time range contains fewer than two samples of `signal`."""
    if len(signal.crop_window(options).time) < 2:
        span = (
            f"runs from {signal.time[0]:.1f} to {signal.time[-1]:.1f} s" if len(signal.time) else ""
        )
        raise InputError(
            f"{source}: under two samples of {signal.name} are left, which {span or 'is empty'}. "
            "--from and --to count seconds from the start of the recording"
        )


def read_timed_bag(
    path: Path, topic_filter: TopicFilter, fields: Sequence[str], options: SignalOptions
) -> Bag:
    """`read_bag`, with the field that --time names in place of its topic's header stamps.

    The field's unit is inferred as s, ms, µs or ns from its rate relative to the log times.
    """
    if not (field := options.time):
        return read_bag(path, topic_filter, fields)
    bag = read_bag(path, topic_filter, [*fields, field])
    time_columns = get_field_columns(bag, field)
    steps = np.diff(time_columns[field])
    if not (steps > 0).any() or not np.ptp(time_columns["log_time"]):
        raise InputError(
            escape_controls(f"{bag.source}: {field} is not an increasing time; choose --time")
        )
    ns_per_unit = np.ptp(time_columns["log_time"]) / steps[steps > 0].sum()
    unit_ns = 1000.0 ** np.clip(np.round(np.log10(ns_per_unit) / 3), 0, 3)
    columns = get_field_topic(bag, field).columns
    columns["stamp"] = np.nan_to_num(columns[field] * unit_ns).clip(-4e18, 4e18).astype(int)
    if fault := find_stamp_fault(get_field_columns(bag, field)):
        fault = fault.replace("header stamps", "its values")
        raise InputError(
            escape_controls(f"{bag.source}: {field} is not a usable time, since {fault}")
        )
    return bag


def create_clock(bag: Bag, options: SignalOptions, name: str, measured: Columns) -> Clock:
    """The clock of the --time field, or else of the measured topic `name`."""
    if options.time:
        return Clock(escape_controls(options.time), get_field_columns(bag, options.time), "values")
    return Clock(name, measured)


def list_fields(path: Path, options: SignalOptions) -> dict[str, str]:
    """The names that `read_signals` accepts, each with its message type ("" for a CSV column)."""
    if is_csv(path):
        return dict.fromkeys(CsvFile(path, options.time).names, "")
    fields: dict[str, str] = {}
    for topic in read_bag(path, lambda name, msgtype: True).topics:
        with suppress(InputError):  # A type without a definition has no fields.
            fields |= dict.fromkeys(topic.list_fields(), topic.msgtype)
    return fields


def read_signals(
    path: Path, names: Mapping[str, str], options: SignalOptions, optional: Collection[str] = ()
) -> Signals:
    """Read signals from a bag or a CSV file.

    Args:
        names: By role, a column or a field such as `/joint_states.position[elbow]`. The first is
            the measured one, whose stamps are a bag's clock.
        options: Supplies the time column and the time range.
        optional: The roles that are omitted, and not an error, if they contain no numbers.

    Raises:
        InputError: if the recording cannot be read, or lacks one of the signals.
    """
    recording: CsvFile | Bag
    if is_csv(path):
        recording = CsvFile(path, options.time)
        record_count, clock_description = recording.row_count, f"column {recording.time_name}"
        read_signal = partial(read_column_signal, recording)
    else:
        fields = list(names.values())
        recording = read_timed_bag(path, lambda name, msgtype: False, fields, options)
        topic = escape_controls(split_field(fields[0])[0])
        clock = create_clock(recording, options, topic, get_field_columns(recording, fields[0]))
        record_count, clock_description = recording.message_count, clock.description
        read_signal = partial(read_field_signal, recording, clock=clock)
    uncropped = {}
    for role, name in names.items():
        try:
            uncropped[role] = read_signal(name)
        except InputError as error:
            if role not in optional:
                raise
            if isinstance(recording, CsvFile):  # In a bag, a field of NaNs is an unused interface.
                reason = str(error).removeprefix(f"{recording.source}: ")
                recording.findings.append(f"Column {name} was not read: {reason}.")
    check_time_range(recording.source, next(iter(uncropped.values())), options)
    cropped = {
        role: each.crop_window(options, is_held=role.startswith(HELD_ROLES))
        for role, each in uncropped.items()
    }
    return Signals(recording.source, record_count, clock_description, recording.findings, cropped)
