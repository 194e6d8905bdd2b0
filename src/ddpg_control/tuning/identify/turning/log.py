"""The samples and commands that are fitted, and their simulation by a turning model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ddpg_control.models.turning import Turning, Wheels, create_turning_model
from ddpg_control.recordings.gain_and_lag import WARM_UP_S, downsample_indices
from ddpg_control.recordings.heading.faults import (
    find_discontinuities,
    find_gaps,
    remove_discontinuities,
)
from ddpg_control.recordings.heading.recording import Recording
from ddpg_control.recordings.signals import Signal
from ddpg_control.sim.predictor import ObserverLog, predict_motion
from ddpg_control.tuning.identify.outliers import OutlierSegment, mask_segments

GAIN, LAG, DELAY, RATE_LIMIT, ACCEL_LIMIT, DEAD_BAND, WHEEL_SPEED, TRACK, SLIP = range(9)
"""Indices into a model's vector: the values of `Turning`, then those of `Wheels`."""
MAX_DURATION_S, BLOCK_S = 1500.0, 30.0
MAX_SAMPLE_COUNT, HEADING_HZ, COMMAND_HZ = 6000, 25.0, 40.0
"""Denser signals are decimated: they add run time and little information."""
TURNING_MODEL = create_turning_model(Turning(1.0, 0.0, 0.0), Wheels(), period=0.0)


def create_linear_model(gain: float, lag_s: float, delay_s: float) -> np.ndarray:
    return np.array([*Turning(gain, lag_s, delay_s), *Wheels()])


@dataclass(frozen=True)
class TurningLog:
    time: np.ndarray
    heading: np.ndarray
    """Unwrapped, with odometry resets removed."""
    segment_ids: np.ndarray
    """Increases at each gap, discontinuity and excluded sample. No forecast spans two ids."""
    recorded_command: Signal
    """The yaw-rate commands as recorded, with a `speed` column."""
    timeout_s: float = np.inf
    """The base stops if it receives no command for this long."""

    @classmethod
    def from_recording(cls, recording: Recording) -> Self:
        """Of a longer recording, use the `MAX_DURATION_S` with the most commanded rotation."""
        heading, command = recording.heading, recording.command
        segment_ids = np.searchsorted(
            np.union1d(find_gaps(heading), find_discontinuities(heading)), range(len(heading.time))
        )
        heading = remove_discontinuities(heading)
        _, block = np.unique(heading.time // BLOCK_S, return_inverse=True)
        rotations = np.abs(np.diff([heading.values, command.integrate_held(heading.time)])).min(
            axis=0
        )
        ranked_blocks = np.argsort(-np.bincount(block[1:], rotations, block[-1] + 1), kind="stable")
        selected = np.flatnonzero(np.isin(block, ranked_blocks[: round(MAX_DURATION_S / BLOCK_S)]))
        segment_ids = segment_ids[selected] + np.cumsum(np.diff(selected, prepend=selected[0]) > 1)
        period = max(1 / HEADING_HZ, min(np.ptp(heading.time), MAX_DURATION_S) / MAX_SAMPLE_COUNT)
        decimated = downsample_indices(period, heading.time[selected])
        speed = np.nan_to_num(command.columns["speed"]).clip(-100, 100)
        recorded_command = command._replace(columns={"speed": speed})
        return cls(
            heading.time[selected[decimated]],
            heading.values[selected[decimated]],
            segment_ids[decimated],
            recorded_command,
        )

    def exclude_segments(self, segments: Sequence[OutlierSegment]) -> Self:
        return replace(
            self, segment_ids=self.segment_ids + np.cumsum(mask_segments(segments, self.time))
        )

    @cached_property
    def command(self) -> Signal:
        """Each change of the active command, from `WARM_UP_S` before the first sample."""
        time = self.recorded_command.time
        channels = np.array([self.recorded_command.values, self.recorded_command.columns["speed"]])
        timed_out = np.flatnonzero(np.diff(time, append=np.inf) > self.timeout_s)
        time = np.insert(time, timed_out + 1, time[timed_out] + self.timeout_s)
        yaw, speed = (
            Signal("", time, row, {}) for row in np.insert(channels, timed_out + 1, 0, axis=1)
        )
        next_sample_time = self.time[np.searchsorted(self.time, time).clip(max=len(self.time) - 1)]
        is_needed = (time < next_sample_time) & (
            np.append(time[1:], np.inf) > next_sample_time - WARM_UP_S
        )
        start_s = self.time[0] - WARM_UP_S
        time = np.append(start_s, time[(is_needed | (time == next_sample_time)) & (time > start_s)])
        channels = np.array([yaw.sample_held(time), speed.sample_held(time)])
        # Dense commands are averaged in short bins, which preserves their timing and integral.
        bin_starts = np.append(0, downsample_indices(1 / COMMAND_HZ, time)[:-1] + 1)
        if len(bin_starts) < len(time):
            durations = np.diff(time, append=max(self.time[-1], time[-1])) + 1e-9
            bin_starts = np.union1d(bin_starts, np.flatnonzero(durations > 1 / COMMAND_HZ))
            channels = np.add.reduceat(channels * durations, bin_starts, axis=1) / np.add.reduceat(
                durations, bin_starts
            )
            time, channels = time[bin_starts], channels.round(9)
        is_changed = np.diff(channels, prepend=np.inf).any(axis=0)
        return Signal(
            self.recorded_command.name,
            time[is_changed],
            channels[0, is_changed],
            {"speed": channels[1, is_changed]},
        )

    def simulate(self, models: np.ndarray, time: np.ndarray | None = None) -> np.ndarray:
        """Return the open-loop heading and rate (2, P, T) of P models."""
        command, time = self.command, self.time if time is None else time
        commands = [command.values, command.columns["speed"], np.zeros(len(command.time))]
        time = np.append(command.time[0], time)
        no_feedback = np.zeros((len(time), 1)), np.zeros((len(time), 2))
        log = ObserverLog(time, *no_feedback, command.time, np.column_stack(commands))
        return predict_motion(TURNING_MODEL, np.atleast_2d(models), log)[:, :, 1:, 0]

    def compute_misfit(self, models: np.ndarray) -> np.ndarray:
        """Return the measured minus the simulated heading (P, T)."""
        return self.heading - self.simulate(models)[0]
