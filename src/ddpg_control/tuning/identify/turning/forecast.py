"""Short-horizon heading forecasts, whose errors are fitted and validated."""

import numpy as np
from scipy.sparse import csr_array

from ddpg_control.tuning.identify.turning.log import TurningLog

HISTORY_S = np.array([0.1, 0.25, 0.5, 1, 2, 4, 8])[:, None]
STANDSTILL_SPEED = 1e-3
"""m/s."""


class Forecast:
    """The heading change over the next `horizon_s`, from every sample of a log.

    Real robots drift, because the wheels and the floor are not uniform, and a controller observes
    that drift. So a forecast is the model's heading change plus a weighted sum of its errors over
    the last `HISTORY_S`. Drift depends on forward speed, so that sum is reduced on deceleration.
    """

    def __init__(self, log: TurningLog, horizon_s: float) -> None:
        time, segment_ids, command = log.time, log.segment_ids, log.command
        tolerance_s = np.median(np.diff(time)) / 2
        end_indices = np.searchsorted(time, time + horizon_s - tolerance_s)
        last_indices = np.maximum(end_indices, np.arange(1, len(time) + 1))
        first_indices = np.flatnonzero(np.append(segment_ids, -1)[last_indices] == segment_ids)
        self.first_indices, self.last_indices = first_indices, last_indices = (
            first_indices,
            last_indices[first_indices],
        )
        self.start_times, self.end_times = time[first_indices], time[last_indices]
        segment_starts = np.searchsorted(segment_ids, segment_ids[first_indices])
        self._history_indices = np.maximum(
            np.searchsorted(time, time[first_indices] - HISTORY_S - tolerance_s), segment_starts
        )
        distance = command._replace(values=np.abs(command.columns["speed"])).integrate_held(time)
        speed = (distance[last_indices] - distance[first_indices]) / horizon_s
        past_speed = (distance[first_indices] - distance[self._history_indices]) / HISTORY_S
        self._scale = (
            np.minimum((speed + STANDSTILL_SPEED) / (past_speed + STANDSTILL_SPEED), 1) / HISTORY_S
        )
        self._sample_count = len(time)

    def compute_change(self, values: np.ndarray) -> np.ndarray:
        """Return the change of `values` (..., T) over each window."""
        return values[..., self.last_indices] - values[..., self.first_indices]

    def fit_drift_weights(self, misfit: np.ndarray, training: slice = slice(None)) -> np.ndarray:
        """Return the weights of past errors that best forecast one model's `misfit` (T)."""
        past_errors = (misfit[self.first_indices] - misfit[self._history_indices]) * self._scale
        return np.linalg.lstsq(
            past_errors.T[training], self.compute_change(misfit)[training], rcond=1e-5
        )[0]

    def build_operator(self, weights: np.ndarray | None = None) -> csr_array:
        """Return the matrix (N, T) from a misfit to window errors. No `weights` means no drift."""
        history_factors = self._scale * (0 if weights is None else weights[:, None])
        ones = np.ones(len(self.first_indices))
        factors = np.vstack([ones, -ones - history_factors.sum(axis=0), history_factors]).T
        columns = np.vstack([self.last_indices, self.first_indices, self._history_indices]).T
        row_offsets = factors.shape[1] * np.arange(len(ones) + 1)
        return csr_array(
            (factors.ravel(), columns.ravel(), row_offsets), (len(ones), self._sample_count)
        )

    def compute_errors(self, misfit: np.ndarray, training: slice = slice(None)) -> np.ndarray:
        """Return each window's error, with drift weights fitted to the `training` windows."""
        return self.build_operator(self.fit_drift_weights(misfit, training)) @ misfit
