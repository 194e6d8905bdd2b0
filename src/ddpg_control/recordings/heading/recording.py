"""Reads a bag or a CSV file as one heading, one command and one setpoint on a common clock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ddpg_control.control.robot import MAX_PLAUSIBLE_YAW_RATE
from ddpg_control.recordings.csv_file import CsvFile
from ddpg_control.recordings.heading import evidence, faults
from ddpg_control.recordings.heading.candidates import Candidates, attach_column, integrate_gyro
from ddpg_control.recordings.heading.from_bag import (
    DEFAULT_HEADING,
    MEASURED,
    TRUTH,
    Role,
    create_no_data_error,
    create_topic_filter,
    find_bag_candidates,
    list_requested_fields,
)
from ddpg_control.recordings.heading.from_csv import find_csv_candidates
from ddpg_control.recordings.joint_signals import check_for_joints
from ddpg_control.recordings.rosbag.messages import TF
from ddpg_control.recordings.rosbag.reader import Bag, TopicFilter
from ddpg_control.recordings.signals import (
    EMPTY_SIGNAL,
    Signal,
    SignalOptions,
    check_time_range,
    is_csv,
    read_timed_bag,
)


@dataclass(frozen=True)
class Recording:
    source: str
    """The path, with control characters escaped."""
    record_count: int
    """The number of messages or rows."""
    listing: str
    clock: str
    findings: list[str]
    """The selected signals, the reasons for selecting them, and their faults."""
    heading: Signal
    """Unwrapped, with at least two samples. It includes discontinuities; see `faults.py`."""
    command: Signal
    """The yaw rate, with a `speed` column."""
    setpoint: Signal
    guard: Signal
    implausible_command_times: np.ndarray
    """The times of commands above the maximum plausible yaw rate. `command` excludes them."""


def _describe_choice(
    role: str, selected: Signal, reason: str, signals: Sequence[Signal]
) -> list[str]:
    others = dict.fromkeys(signal.name for signal in signals if signal.name != selected.name)
    if not others or selected.name.endswith((TRUTH, MEASURED, "heading/setpoint")):
        return []
    clause = f", since {reason}" if reason else ""
    option = "--value" if role == "heading" else f"--{role}"
    return [
        f"The {role} is taken from {selected.name or 'no topic'}{clause}. "
        f"Other candidates, for {option}: {', '.join(others)}."
    ]


def _remove_outliers(command: Signal, notes: list[str]) -> Signal:
    """`command` without the samples above the maximum plausible yaw rate."""
    if (is_outlier := np.abs(command.values) > MAX_PLAUSIBLE_YAW_RATE).any():
        notes.append(
            f"{is_outlier.sum()} implausible command(s) on {command.name}, of up to "
            f"{np.abs(command.values).max():.3g} rad/s, at "
            f"{faults.format_times(command.time[is_outlier])}; left out."
        )
    return command.select_samples(~is_outlier)


def _convert_degrees(
    signals: Sequence[Signal], candidates: Candidates, *, are_rates: bool
) -> list[Signal]:
    """The `signals` with at least two samples, converted to radians if evidently in degrees."""
    peak_command = max(
        (np.abs(command.values).max(initial=0) for command in candidates.commands), default=0
    )
    quantity, unit = ("gyro", "degrees a second") if are_rates else ("heading", "degrees")
    converted = []
    for signal in [each for each in signals if len(each.time) > 1][: evidence.MAX_CANDIDATES]:
        heading = (
            signal._replace(values=signal.integrate_held(signal.time)) if are_rates else signal
        )
        if faults.is_in_degrees(heading, peak_command):
            signal = signal._replace(values=np.radians(signal.values))
            candidates.notes[signal.name].append(
                f"The {quantity} on {signal.name} is in {unit}; converted."
            )
        converted.append(signal)
    return converted


def _preprocess_candidates(uncropped: Candidates, options: SignalOptions) -> Candidates:
    """The candidates cropped to --from and --to, in radians, without implausible commands."""
    longest = max(
        uncropped.headings + uncropped.gyros, key=lambda each: len(each.crop_window(options).time)
    )
    check_time_range(uncropped.source, longest, options)
    commands = (each.crop_window(options, is_held=True) for each in uncropped.commands)
    candidates = replace(
        uncropped,
        commands=[_remove_outliers(each, uncropped.notes[each.name]) for each in commands],
        setpoints=[each.crop_window(options, is_held=True) for each in uncropped.setpoints],
        guard=uncropped.guard.crop_window(options, is_held=True),
    )
    candidates.headings = _convert_degrees(
        [each.crop_window(options) for each in uncropped.headings], candidates, are_rates=False
    )
    # The gyro of a valid heading is not a separate source. It is checked against that heading.
    varying = {heading.name for heading in candidates.headings if np.ptp(heading.values) > 1e-9}
    gyros = [gyro.crop_window(options) for gyro in uncropped.gyros if gyro.name not in varying]
    candidates.gyros = _convert_degrees(gyros, candidates, are_rates=True)
    return candidates


def _select_signals(uncropped: Candidates, options: SignalOptions) -> Recording:
    candidates = _preprocess_candidates(uncropped, options)
    candidates.setpoints = [setpoint for setpoint in candidates.setpoints if len(setpoint.time)]
    setpoint = evidence.select_setpoint(candidates)
    sources = [*candidates.headings, *map(integrate_gyro, candidates.gyros)]
    index, reasons = evidence.select_heading(candidates, sources, setpoint)
    heading, is_gyro = sources[index], index >= len(candidates.headings)
    command, command_reason = evidence.select_command(candidates, heading)
    rationale = " and ".join(
        f"{sources[rank].name} {reason}" for rank, reason in reasons.items() if rank < index
    )
    findings = [*candidates.findings, *_describe_choice("heading", heading, rationale, sources)]
    if is_gyro:
        findings.append(
            f"The heading is the integral of the yaw rate on {heading.name}, so it drifts."
        )
    others = [source for source in candidates.headings if source.name != heading.name]
    findings += evidence.describe_disagreements(heading, others, setpoint)
    findings += _describe_choice("command", command, command_reason, candidates.commands)
    findings += _describe_choice("setpoint", setpoint, "", candidates.setpoints)
    if scale := faults.estimate_gyro_scale(heading):
        findings.append(faults.describe_gyro_scale(heading.name, scale))
        heading = attach_column(heading, "rate", heading.columns["rate"] / abs(scale))
    for name in dict.fromkeys(signal.name for signal in (heading, command, setpoint)):
        findings += candidates.notes[name]
    raw_command = next(
        (each for each in uncropped.commands if each.name == command.name), EMPTY_SIGNAL
    ).crop_window(options)
    return Recording(
        candidates.source,
        candidates.record_count,
        candidates.listing,
        candidates.clock,
        [*findings, *faults.diagnose_sensor(heading, command)],
        heading,
        command,
        setpoint,
        candidates.guard,
        raw_command.time[np.abs(raw_command.values) > MAX_PLAUSIBLE_YAW_RATE],
    )


def read_heading_bag(
    path: Path,
    options: SignalOptions,
    role: Role = DEFAULT_HEADING,
    extra_filter: TopicFilter = lambda name, msgtype: False,
    *,
    include_tf: bool = False,
) -> Bag:
    """Read the topics that `extract_recording` needs, and those that `extra_filter` selects."""
    topic_filter = create_topic_filter(options, role, include_tf=include_tf)
    fields = list_requested_fields(options)
    return read_timed_bag(
        path, lambda *topic: topic_filter(*topic) or extra_filter(*topic), fields, options
    )


def extract_recording(
    path: Path, bag: Bag, options: SignalOptions, role: Role = DEFAULT_HEADING
) -> Recording:
    """`bag` must be the result of `read_heading_bag` for the same arguments."""
    candidates = find_bag_candidates(bag, options, role)
    has_motion = any(
        np.ptp(heading.values) > evidence.MIN_ROTATION for heading in candidates.headings
    )
    if (
        not has_motion
        and not options.value
        and any(t.msgtype == TF and t.message_count for t in bag.topics)
    ):
        bag = read_heading_bag(path, options, role, include_tf=True)
        candidates = find_bag_candidates(bag, options, role)
    if not (sources := candidates.headings + candidates.gyros):
        if not options.value:
            check_for_joints(path, bag)
        raise create_no_data_error(bag, role, options.value)
    recording = _select_signals(candidates, options)
    if recording.heading.name == sources[0].name:
        return recording
    return _select_signals(find_bag_candidates(bag, options, role, recording.heading.name), options)


def read_recording(path: Path, options: SignalOptions, role: Role = DEFAULT_HEADING) -> Recording:
    """Read a bag or a CSV file. Signals that `options` omits are selected from the data.

    Raises:
        InputError: if it cannot be read, has no heading, or lacks a requested signal.
    """
    if is_csv(path):
        return _select_signals(find_csv_candidates(CsvFile(path, options.time), options), options)
    return extract_recording(path, read_heading_bag(path, options, role), options, role)
