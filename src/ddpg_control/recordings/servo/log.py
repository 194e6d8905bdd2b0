"""An arm's commands and positions as arrays on one uniform clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ddpg_control.errors import InputError
from ddpg_control.recordings.signals import Signal

MIN_PERIOD_S, MAX_PERIOD_S = 0.01, 0.1
"""The range of the default period. Commands that are sent less often are held."""
MIN_GAP_S, MIN_GAP_INTERVALS = 0.15, 5
"""A gap in the positions exceeds both this time and this many sample intervals."""
MIN_SEGMENT_SAMPLES, MAX_SAMPLES = 10, 2_000_000
PERIOD_TOLERANCE = 0.03
"""A command interval within this fraction of the period counts as that period."""
STAMP_TOLERANCE_S = 1e-6


@dataclass(frozen=True, eq=False)
class ServoLog:
    """Arrays have shape [sample, joint]. Row i is measured just before command i is sent."""

    joint_names: tuple[str, ...]
    units: tuple[str, ...]
    """For each joint: rad or m, or else the recording's own `ticks` or `units`, unconverted."""
    period: float
    time: np.ndarray
    """Seconds since the start of the first recording, with the recordings concatenated."""
    commands: np.ndarray
    positions: np.ndarray
    references: np.ndarray
    """The requested positions. They are the commands, unless the recording has both."""
    segments: tuple[slice, ...]
    """The rows of each continuous run. A new recording, an episode or a gap starts one."""
    facts: dict[str, str]
    findings: list[str]

    @property
    def duration_s(self) -> float:
        return len(self.time) * self.period


class ServoSignals(NamedTuple):
    """One joint's signals as they were recorded."""

    name: str
    position: Signal
    command: Signal
    reference: Signal | None = None
    unit: str = ""
    """Empty until the unit is known."""


class Segment(NamedTuple):
    """One continuous run of a `ServoLog`."""

    time: np.ndarray
    commands: np.ndarray
    positions: np.ndarray
    references: np.ndarray


def _measure_interval(time: np.ndarray) -> float:
    """The mean interval without gaps. The median would be biased by rounded or jittered times."""
    intervals = np.diff(time)
    if not len(intervals):
        return np.inf
    return float(intervals[intervals <= 1.6 * np.percentile(intervals, 75)].mean())


def estimate_period(joints: Sequence[ServoSignals]) -> float:
    """The interval of streamed commands or, if longer, of the positions, as a whole rate in Hz."""
    command_interval = min(_measure_interval(joint.command.time) for joint in joints)
    interval = max(_measure_interval(joint.position.time) for joint in joints)
    if command_interval <= MAX_PERIOD_S * (1 + PERIOD_TOLERANCE):
        interval = max(interval, command_interval)
    rate = 1 / max(interval, MIN_PERIOD_S)
    round_rate = 5 * round(rate / 5)
    return 1 / (round_rate if abs(round_rate / rate - 1) < 0.01 else max(round(rate), 1))


def _find_breaks(position: Signal) -> np.ndarray:
    """The start and end time of each gap and each discontinuity, in shape [break, 2]."""
    intervals, steps = np.diff(position.time), np.abs(np.diff(position.values))
    is_break = intervals > max(MIN_GAP_S, MIN_GAP_INTERVALS * _measure_interval(position.time))
    if steps.any():
        padded = np.pad(steps, 1)
        typical_step = np.maximum(padded[:-2] + padded[2:], np.percentile(steps[steps > 0], 95))
        is_break |= (steps > 20 * typical_step) & (steps > 0.1 * np.ptp(position.values))
    return np.column_stack([position.time[:-1], position.time[1:]])[is_break]


def _find_continuous_spans(
    joints: Sequence[ServoSignals], restart_times: np.ndarray
) -> list[tuple[float, float]]:
    """The time spans in which every joint has a command and uninterrupted positions."""
    signals = [each for joint in joints for each in (joint.position, joint.command)]
    signals += [joint.reference for joint in joints if joint.reference]
    start = max(signal.time[0] for signal in signals)
    end = min(joint.position.time[-1] for joint in joints)
    time = joints[0].position.time
    restarts = np.searchsorted(time, restart_times - STAMP_TOLERANCE_S).clip(1, len(time) - 1)
    breaks = np.vstack(
        [time[np.column_stack([restarts - 1, restarts])]]
        + [_find_breaks(joint.position) for joint in joints]
    )
    spans = []
    for break_start, break_end in [*sorted(breaks.tolist()), (end, end)]:
        if min(break_start, end) > start:
            spans.append((start, min(break_start, end)))
        start = max(start, break_end)
    return spans


def _select_sample_times(command: Signal, start: float, end: float, period: float) -> np.ndarray:
    """The commands' own times if they are sent once a period, so that each is used exactly once."""
    first, last = np.searchsorted(
        command.time, [start - STAMP_TOLERANCE_S, end + STAMP_TOLERANCE_S]
    )
    time = command.time[first:last]
    if len(time) >= max(0.8 * (end - start) / period, 2):
        ratios = np.diff(time) / period
        is_regular = np.mean(np.abs(ratios - 1) < 0.4) > 0.95
        if is_regular and abs(_measure_interval(time) / period - 1) < PERIOD_TOLERANCE:
            indices = np.append(0, np.cumsum(np.maximum(np.round(ratios), 1)))
            return np.interp(np.arange(indices[-1] + 1), indices, time)
    return start + period * np.arange(int((end - start + STAMP_TOLERANCE_S) / period) + 1)


def _average_command(command: Signal, time: np.ndarray, period: float) -> np.ndarray:
    """The mean of the held command from each `time` to the next, which retains its timing."""
    edges = np.append(time, time[-1] + min(period, STAMP_TOLERANCE_S * 10))
    means = np.diff(command.integrate_held(edges)) / np.diff(edges)
    first = np.searchsorted(command.time, edges[:-1] + STAMP_TOLERANCE_S, "right") - 1
    last = np.searchsorted(command.time, edges[1:] - STAMP_TOLERANCE_S) - 1
    change_counts = np.cumsum(np.diff(command.values, prepend=np.nan) != 0)
    # The mean of a constant would have a rounding error, which looks like motion.
    return np.where(change_counts[first] == change_counts[last], command.values[first], means)


def resample_joints(
    joints: Sequence[ServoSignals], restart_times: np.ndarray, period: float, source: str
) -> list[Segment]:
    """Put the signals of one recording on a clock of `period` seconds.

    Args:
        restart_times: The times at which a new episode or run begins.

    Raises:
        InputError: No span has both commands and positions, or there are over `MAX_SAMPLES`.
    """
    spans = _find_continuous_spans(joints, restart_times)
    if sum(end - start for start, end in spans) > MAX_SAMPLES * period:
        raise InputError(
            f"{source}: exceeds the limit of {MAX_SAMPLES} samples at a period of {period:g} s; "
            "select a part with --from and --to"
        )
    segments = []
    for start, end in spans:
        time = _select_sample_times(joints[0].command, start, end, period)
        if len(time) < MIN_SEGMENT_SAMPLES:
            continue
        commands = [_average_command(joint.command, time, period) for joint in joints]
        positions = [np.interp(time, each.position.time, each.position.values) for each in joints]
        references = [
            _average_command(joint.reference, time, period) if joint.reference else command
            for joint, command in zip(joints, commands, strict=True)
        ]
        segments.append(Segment(time, *map(np.column_stack, (commands, positions, references))))
    if not segments:
        position, command = joints[0].position, joints[0].command
        raise InputError(
            f"{source}: has no {MIN_SEGMENT_SAMPLES} consecutive periods of {period:g} s with both "
            f"commands and positions. {command.name} starts at {command.time[0]:.1f} s, and "
            f"{position.name} runs from {position.time[0]:.1f} to {position.time[-1]:.1f} s"
        )
    return segments


def list_segment_slices(segments: Sequence[Segment]) -> tuple[slice, ...]:
    edges = np.cumsum([0, *(len(segment.time) for segment in segments)]).tolist()
    return tuple(slice(*pair) for pair in pairwise(edges))
