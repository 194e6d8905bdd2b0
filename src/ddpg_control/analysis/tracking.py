"""The error and lag of a value that follows a moving setpoint."""

from typing import NamedTuple

import numpy as np

from ddpg_control.control.axis import HEADING, Axis

CANDIDATE_LAGS_S = np.arange(-50, 251) * 0.02
"""Includes negative lags, since a controller with feed-forward can lead."""
MAX_SAMPLE_COUNT = 4000


class Tracking(NamedTuple):
    """In the axis's SI unit."""

    rms_error: float
    lag_s: float
    """The delay of the setpoint that best matches the value."""
    peak_error: float
    rms_error_after_lag: float
    """The residual after removing the lag: amplitude error, offset, ringing and noise."""
    rms_rate: float
    """The setpoint's, per second. Errors are comparable only between paths of equal speed."""
    duration_s: float
    axis: Axis = HEADING

    @property
    def text(self) -> str:
        """A verb phrase with the controller as subject."""
        lag_text = f"{abs(self.lag_s):.2f} s {'behind' if self.lag_s > -0.005 else 'ahead'}"
        return (
            f"follows the moving setpoint {lag_text}, with an RMS error of "
            f"{self.axis.format_value(self.rms_error)} "
            f"({self.axis.format_value(self.peak_error)} at worst)"
        )

    def to_json(self) -> dict[str, object]:
        return {name: value for name, value in self._asdict().items() if name != "axis"}


def _compute_rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def measure_tracking(
    time: np.ndarray,
    setpoint: np.ndarray,
    value: np.ndarray,
    axis: Axis = HEADING,
    scored: np.ndarray | None = None,
) -> Tracking:
    """Measure e(t) = setpoint(t) - value(t), and the τ minimising setpoint(t - τ) - value(t).

    Args:
        time: Increasing, in seconds, with at least two samples.
        setpoint, value: At each time. Angles may be wrapped or not.
        scored: A mask of the samples to score; by default all.
    """
    path = np.unwrap(setpoint) if axis.wraps else setpoint
    indices = np.arange(len(time)) if scored is None else np.flatnonzero(scored)
    errors = np.asarray(axis.compute_difference(path[indices], value[indices]))
    subsample = indices[:: len(indices) // MAX_SAMPLE_COUNT + 1]

    def compute_cost(shift: float) -> float:
        delayed = np.interp(time[subsample] - shift, time, path)
        return _compute_rms(np.asarray(axis.compute_difference(delayed, value[subsample])))

    # A periodic path matches again one period later, so take the good local minimum nearest to 0.
    costs = np.array([compute_cost(shift) for shift in CANDIDATE_LAGS_S])
    is_minimum = costs <= np.minimum(np.append(costs[1:], np.inf), np.append(np.inf, costs[:-1]))
    candidates = CANDIDATE_LAGS_S[is_minimum & (costs <= costs.min() + 0.2 * np.ptp(costs))]
    lag = min(
        candidates[np.abs(candidates).argmin()] + np.linspace(-0.02, 0.02, 41), key=compute_cost
    )
    intervals = np.diff(time, prepend=time[0])[indices]
    increments = np.diff(path, prepend=path[0])[indices]
    rates = increments[1:] / np.maximum(intervals[1:], 1e-3)
    peak, duration = float(np.abs(errors).max()), float(intervals[1:].sum())
    return Tracking(
        _compute_rms(errors),
        float(lag),
        peak,
        compute_cost(lag),
        _compute_rms(rates),
        duration,
        axis,
    )
