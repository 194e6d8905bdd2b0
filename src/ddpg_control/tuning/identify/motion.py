"""The motion to which a model was fitted, resampled at the control period."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ddpg_control.recordings.signals import Signal
from ddpg_control.tuning.identify.outliers import OutlierSegment, mask_segments

MAX_SAMPLE_COUNT = 30_000
"""Of a longer recording, the end is used."""


class SampledMotion(NamedTuple):
    """Position i is measured just before command i is sent."""

    time: np.ndarray
    position: np.ndarray
    commands: np.ndarray
    """[sample, 2]: the command, and a ground robot's forward speed."""
    is_valid: np.ndarray


class RecordedMotion(NamedTuple):
    time: np.ndarray
    position: np.ndarray
    is_restart: np.ndarray
    """Marks the samples that follow a gap or a discontinuity."""
    command: Signal

    def resample_segments(self, period: float, outliers: Sequence[OutlierSegment]) -> SampledMotion:
        """Each continuous segment has a grid of its own, in phase with its first command."""
        grids = []
        for time in np.split(self.time, np.flatnonzero(self.is_restart[1:]) + 1):
            index = min(np.searchsorted(self.command.time, time[0]), len(self.command.time) - 1)
            start = time[0] + (self.command.time[index] - time[0] + 1e-9) % period - 1e-9
            grids.append(np.arange(start, time[-1], period))
        is_first = np.concatenate([np.arange(len(grid)) == 0 for grid in grids])
        time = np.concatenate(grids)[-MAX_SAMPLE_COUNT:]
        command = self.command
        mean = (command.integrate_held(time + period) - command.integrate_held(time)) / period
        speed = command._replace(values=command.columns.get("speed", 0 * command.values))
        return SampledMotion(
            time,
            np.interp(time, self.time, self.position),
            np.column_stack([mean, speed.sample_held(time + period / 2)]),
            ~(is_first[-MAX_SAMPLE_COUNT:] | mask_segments(outliers, time)),
        )
