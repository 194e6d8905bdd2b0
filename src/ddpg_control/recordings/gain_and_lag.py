"""A fast, robust estimate of the gain and lag from a rate command to a position."""

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ddpg_control.recordings.signals import Signal

WINDOW_S, GRID_S, MAX_DURATION_S = 0.25, 0.02, 600.0
LAGS_S = np.array([0, 0.05, 0.1, 0.15, 0.22, 0.32, 0.45, 0.7, 1, 1.5, 2.2])
DELAYS_S = np.array([*np.arange(0, 0.3, 0.03), *np.arange(0.3, 1.01, 0.1)])
WARM_UP_S = 10.0


class GainAndLag(NamedTuple):
    """rate = gain · command, delayed by `delay_s` and smoothed by a first-order `lag_s`."""

    gain: float = 0.0
    lag_s: float = 0.0
    delay_s: float = 0.0
    unexplained: float = 1.0
    """The mean absolute error, as a fraction of the mean absolute displacement."""

    unexplained_in_motion: float = 1.0
    """The same, excluding the errors while the position is stationary."""

    @property
    def total_lag_s(self) -> float:
        return self.lag_s + self.delay_s


def downsample_indices(period_s: float, time: np.ndarray) -> np.ndarray:
    """The index of the last sample in each period."""
    return np.flatnonzero(np.diff(np.floor(time / period_s + 1e-3), append=np.inf))


def _select_most_active_segment(position: Signal) -> Signal:
    """The `MAX_DURATION_S` with the most motion, downsampled to one sample per `WINDOW_S`."""
    # A repeated reading gets the time of its first sample.
    is_changed = np.diff(position.values, prepend=np.nan) != 0
    age = position.time - np.maximum.accumulate(np.where(is_changed, position.time, -np.inf))
    position = position.select_samples(is_changed | (age > WINDOW_S))
    position = position.select_samples(downsample_indices(WINDOW_S, position.time))
    path_length = np.append(0, np.cumsum(np.abs(np.diff(position.values))))
    ends = np.searchsorted(position.time, position.time + MAX_DURATION_S, "right")
    start = (path_length[ends - 1] - path_length).argmax()
    return position.select_samples(slice(start, ends[start]))


def fit_scales(predicted: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """For each row of `predicted`, the scale that approximately minimises the absolute error."""
    weighted, floor = predicted, 0.02 * np.abs(measured).mean() + 1e-12
    for _ in range(4):  # Iteratively reweighted least squares.
        scales = weighted @ measured / (np.einsum("ij,ij->i", weighted, predicted) + 1e-30)
        weighted = predicted / (np.abs(measured - scales[:, None] * predicted) + floor)
    return scales


def fit_gain_and_lag(command: Signal, position: Signal) -> GainAndLag:
    """Fit by a grid search of lags and delays. The absolute error limits the effect of outliers.

    Args:
        command: A rate, held between its samples.
        position: Continuous; an angle must be unwrapped.
    """
    position = _select_most_active_segment(position)
    time, intervals = position.time, np.diff(position.time)
    if len(time) < 4 or not len(command.time):
        return GainAndLag()
    is_contiguous = intervals <= 4 * np.median(intervals)
    measured = np.diff(position.values)[is_contiguous]
    # A stall carries no information: fit the gain on moving samples, and the lag near them.
    is_moving = np.abs(measured) > 0.1 * np.percentile(np.abs(measured), 98)
    if not is_moving.any():
        return GainAndLag()
    is_near_motion = np.convolve(is_moving, np.ones(7))[3:-3] > 0
    grid = np.arange(time[0] - WARM_UP_S, time[-1] + GRID_S, GRID_S)
    fft_size = 2 ** int(np.ceil(np.log2(len(grid) + 2 * WARM_UP_S / GRID_S)))
    spectrum = np.fft.rfft(
        np.diff(command.integrate_held(grid), prepend=command.integrate_held(grid[:1])), fft_size
    )
    frequencies = 2j * np.pi * np.fft.rfftfreq(fft_size, GRID_S)

    def fit_delay(lag: float, delays: np.ndarray) -> GainAndLag:
        displacement = np.fft.irfft(spectrum / (1 + lag * frequencies))[: len(grid)].cumsum()
        predicted = np.diff(np.interp(time - delays[:, None], grid, displacement))[:, is_contiguous]
        gains = fit_scales(predicted[:, is_moving], measured[is_moving])
        errors = np.abs(measured - gains[:, None] * predicted) / np.abs(measured).sum()
        row = (errors @ is_near_motion).argmin()
        values = gains[row], lag, delays[row], errors[row].sum(), errors[row] @ is_near_motion
        return GainAndLag(*map(float, values))

    get_residual = attrgetter("unexplained_in_motion")
    coarse = min((fit_delay(lag, DELAYS_S) for lag in LAGS_S), key=get_residual)
    lags = (coarse.lag_s + np.linspace(-0.2, 0.2, 5) * max(coarse.lag_s, 0.15)).clip(0)
    refined = (
        fit_delay(lag, (coarse.total_lag_s - lag + np.linspace(-0.05, 0.05, 21)).clip(0, 1))
        for lag in lags
    )
    return min(coarse, *refined, key=get_residual)
