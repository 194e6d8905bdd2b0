"""Corrections for a position sensor: failed reads, and values that wrap around."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ddpg_control.recordings.signals import Signal

TREND_WINDOW, NOISE_WINDOW = 7, 31
"""Samples in the rolling medians of the increments, and of the size of their changes."""
OUTLIER_RATIO = 10
"""A discontinuity is this many times the local noise."""
ISOLATION_RATIO = 4
"""A failed read is this many times any other residual near it, unlike a peak of fast ringing."""
MAX_DROPOUT_SAMPLES, MAX_DROPOUT_S = 3, 0.1
"""A dropout may last for the longer of these."""
MAX_ALIGNMENT_ERROR = 0.3
"""In rad: the median error below which a position tracks its setpoints modulo one turn."""


def _wrap(values: np.ndarray, period: float) -> np.ndarray:
    return values - period * np.round(values / period) if period else values


def _estimate_resolution(values: np.ndarray) -> float:
    """One encoder count, but at least 0.01% of the range, since rounding errors can hide it."""
    sizes = np.abs(np.diff(values))
    count = sizes[sizes > 0].min() if sizes.any() else 0.0
    return float(max(count, 1e-4 * np.ptp(np.percentile(values, [5, 95]))))


def _get_windows(values: np.ndarray, width: int, stride: int = 1) -> np.ndarray:
    """A view of the `width` samples around each one, without the import time of scipy.ndimage."""
    radius = width // 2 * stride
    return sliding_window_view(np.pad(values, radius, "reflect"), 2 * radius + 1)[:, ::stride]


def _find_jumps(
    values: np.ndarray, increments: np.ndarray, max_lag: int
) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the discontinuous `increments`, and each increment's residual from the trend.

    Noise is the median size of the second differences, at the interval at which the sensor updates.
    """
    trend = np.sort(_get_windows(increments, TREND_WINDOW))[:, TREND_WINDOW // 2]
    residuals = increments - trend
    update_intervals = np.diff(np.flatnonzero(increments))
    lag = min(int(np.percentile(update_intervals, 10)), max_lag) if len(update_intervals) else 1
    sizes = np.abs(np.convolve(increments, np.repeat([1.0, -1.0], lag), "same"))
    max_noise = (np.abs(residuals) - np.abs(trend)) / OUTLIER_RATIO
    indices = np.flatnonzero(
        max_noise > max(_estimate_resolution(values), np.percentile(sizes, 10))
    )
    noise = np.median(_get_windows(sizes, NOISE_WINDOW, lag)[indices], axis=1)
    return indices[noise < max_noise[indices]], residuals


def find_wrap_period(position: Signal) -> float:
    """2π or 360 if `position` wraps around with that period, and otherwise 0."""
    increments = np.diff(position.values)
    for period in (math.tau, 360.0):
        indices = np.flatnonzero(np.abs(increments) > 0.75 * period)
        if len(indices) and np.ptp(position.values) < 1.01 * period:
            sizes = np.pad(np.abs(_wrap(increments, period)), 1)
            neighbours = np.maximum(sizes[indices], sizes[indices + 2])
            if (sizes[indices + 1] <= 3 * neighbours + period / 1000).any():  # It is continuous.
                return period
    return 0.0


def remove_dropouts(signal: Signal, findings: list[str], period: float = 0.0) -> Signal:
    """`signal` without its failed reads, which are reported in `findings`.

    A failed read is a discontinuity that an opposite one of the same size cancels a few samples
    later, whatever value was read. `period` is that of a signal that wraps around.
    """
    increments = _wrap(np.diff(signal.values), period)
    if len(increments) < NOISE_WINDOW:
        return signal
    max_length = max(MAX_DROPOUT_SAMPLES, round(MAX_DROPOUT_S / np.median(np.diff(signal.time))))
    max_length = min(max_length, len(increments))
    max_lag = min(max_length, len(increments) // NOISE_WINDOW)
    jumps, residuals = _find_jumps(signal.values, increments, max_lag)
    is_valid = np.ones(len(signal.time), bool)
    other_sizes = np.abs(residuals)
    other_sizes[jumps] = 0
    neighbourhoods = _get_windows(other_sizes, 2 * max_length + 1)
    for cluster in np.split(jumps, np.flatnonzero(np.diff(jumps) > max_length) + 1):
        starts, ends = cluster[::2], cluster[1::2]
        if len(starts) == len(ends) and np.allclose(residuals[starts], -residuals[ends], 0.25, 0):
            for start, end in zip(starts, ends, strict=True):
                min_size = ISOLATION_RATIO * neighbourhoods[[start, end]].max()
                is_valid[start + 1 : end + 1] = abs(residuals[start]) < min_size
    if is_valid.all():
        return signal
    failed = signal.select_samples(~is_valid)
    findings.append(
        f"{len(failed.time)} sample(s) of {signal.name} are failed reads, such as "
        f"{failed.values[0]:.6g} at {failed.time[0]:.2f} s; left out."
    )
    return signal.select_samples(is_valid)


def correct_position(
    position: Signal, findings: list[str], *, is_continuous: bool = False
) -> Signal:
    """`position` without failed reads, and unwrapped. Both are reported in `findings`.

    Args:
        is_endless: Whether it is the angle in rad of a joint with no range. Values that stay
            within one turn are then known to wrap; otherwise the data must show it.
    """
    period = find_wrap_period(position)
    if (
        is_continuous
        and not period
        and len(position.time)
        and np.ptp(position.values) < 1.01 * math.tau
    ):
        period = math.tau
    position = remove_dropouts(position, findings, period)
    if not period or not (np.abs(np.diff(position.values)) > period / 2).any():
        return position
    findings.append(f"{position.name} wraps around every {period:.4g}; unwrapped.")
    periods = {"period": np.full(len(position.time), period)}
    return position._replace(values=np.unwrap(position.values, period=period), columns=periods)


def align_setpoint(setpoint: Signal, position: Signal, *, is_continuous: bool = False) -> Signal:
    """Each setpoint shifted by whole turns, to the turn on which `position` ends its hold.

    `position` comes from `correct_position`. If that did not unwrap it, only the setpoints of a
    continuous joint are shifted, and only if the joint tracks them modulo one turn.
    """
    was_unwrapped = "period" in position.columns
    if not (len(setpoint.time) and (was_unwrapped or is_continuous)):
        return setpoint
    period = position.columns["period"][0] if was_unwrapped else math.tau
    is_change = np.diff(setpoint.values, prepend=np.nan) != 0
    hold_ends = np.append(setpoint.time[is_change][1:], np.inf)
    errors = np.interp(hold_ends, position.time, position.values) - setpoint.values[is_change]
    shifts = np.nan_to_num(period * np.round(errors / period))
    residuals = np.abs(errors - shifts)[shifts != 0]
    if not len(residuals) or not (was_unwrapped or np.median(residuals) < MAX_ALIGNMENT_ERROR):
        return setpoint
    return setpoint._replace(values=setpoint.values + shifts[np.cumsum(is_change) - 1])
