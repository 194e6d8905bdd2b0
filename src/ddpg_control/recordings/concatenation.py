"""Joins several recordings of one robot into one, with a gap between them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ddpg_control.recordings.heading.recording import Recording
from ddpg_control.recordings.joint_signals import JointSignals
from ddpg_control.recordings.signals import EMPTY_SIGNAL, Signal

GAP_S = 20.0
"""Long enough for a fit to start anew, and for a simulated robot to come to rest."""


def _compute_shifts(recordings: Sequence[Sequence[Signal]]) -> np.ndarray:
    """Return the offset of each recording's times, given its signals."""
    times = [np.concatenate([signal.time for signal in each]) for each in recordings]
    starts, ends = np.array([(each.min(), each.max()) for each in times]).T
    return np.cumsum(np.append(0.0, ends[:-1] + GAP_S - starts[1:]))


def _join_signals(signals: Sequence[Signal], shifts: np.ndarray) -> Signal:
    """The result is empty unless every recording has the signal. It keeps the common columns."""
    if not all(each.name for each in signals):
        return EMPTY_SIGNAL
    names = [name for name in signals[0].columns if all(name in each.columns for each in signals)]
    return Signal(
        signals[0].name,
        np.concatenate([each.time + shift for each, shift in zip(signals, shifts, strict=True)]),
        np.concatenate([each.values for each in signals]),
        {name: np.concatenate([each.columns[name] for each in signals]) for name in names},
    )


def _append_stop(recording: Recording) -> Signal:
    command = recording.command
    if not len(command.time):
        return command
    end = max(command.time[-1], recording.heading.time[-1]) + 1e-3
    columns = {name: np.append(values, 0.0) for name, values in command.columns.items()}
    return Signal(command.name, np.append(command.time, end), np.append(command.values, 0), columns)


def join_heading_recordings(recordings: Sequence[Recording]) -> Recording:
    if len(recordings) == 1:
        return recordings[0]
    shifts = _compute_shifts([(each.heading, each.command) for each in recordings])
    ends = np.array([each.heading.values[[0, -1]] for each in recordings])
    offsets = np.cumsum(np.append(0.0, ends[:-1, 1] - ends[1:, 0]))
    headings = [
        each.heading._replace(values=each.heading.values + offset)
        for each, offset in zip(recordings, offsets, strict=True)
    ]
    pairs = zip(recordings, shifts, strict=True)
    return replace(
        recordings[0],
        source=", ".join(each.source for each in recordings),
        record_count=sum(each.record_count for each in recordings),
        findings=[f"{each.source}: {text}" for each in recordings for text in each.findings],
        heading=_join_signals(headings, shifts),
        command=_join_signals(list(map(_append_stop, recordings)), shifts),
        implausible_command_times=np.concatenate(
            [each.implausible_command_times + shift for each, shift in pairs]
        ),
    )


def join_joint_recordings(recordings: Sequence[JointSignals]) -> JointSignals:
    """Candidate commands are paired in order. A recording with fewer repeats its last one."""
    if len(recordings) == 1:
        return recordings[0]
    shifts = _compute_shifts([(x.position, x.velocity, *x.commands) for x in recordings])

    def join_candidates(lists: list[list[Signal]]) -> list[Signal]:
        count = max(map(len, lists)) if all(lists) else 0
        rows = ([each[min(index, len(each) - 1)] for each in lists] for index in range(count))
        return [_join_signals(row, shifts) for row in rows]

    sources = [each.recording for each in recordings]
    return JointSignals(
        replace(
            sources[0],
            source=", ".join(each.source for each in sources),
            findings=[f"{each.source}: {text}" for each in sources for text in each.findings],
        ),
        _join_signals([each.position for each in recordings], shifts),
        _join_signals([each.velocity for each in recordings], shifts),
        join_candidates([each.commands for each in recordings]),
        np.concatenate([each.latencies_s for each in recordings]),
        join_candidates([each.other_positions for each in recordings]),
    )
