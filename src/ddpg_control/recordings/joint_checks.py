"""Checks of a joint's recorded signals against each other. They need no model of the joint."""

import math
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.signal import lfilter

from ddpg_control.recordings.gain_and_lag import fit_scales
from ddpg_control.recordings.signals import Signal

WINDOW_S = 0.1
"""Displacements are compared over this time."""
MIN_SAMPLE_COUNT, MAX_WINDOW_COUNT = 20, 2000
VELOCITY_LAGS_S = (*np.arange(-0.05, 0.05, 0.005), *np.arange(0.05, 0.5, 0.01))
MAX_SCALE_ERROR = 1.15
MAX_VELOCITY_LAG_S = 0.016
"""A velocity may lag by this or by one sample, as a difference of positions does."""
MAX_VELOCITY_RESIDUAL, MAX_FOLLOWING_RESIDUAL = 0.5, 0.25
"""Mean absolute residuals, as fractions of the signal, above which two signals are unrelated."""
MAX_GRID_SIZE = 30_000


class Relation(NamedTuple):
    """output(t) = scale · input(t − lag_s), up to a `residual` fraction of the output."""

    scale: float
    lag_s: float
    residual: float


def _find_gaps(time: np.ndarray) -> np.ndarray:
    """A mask of the sample intervals that are gaps in the recording."""
    intervals = np.diff(time)
    return intervals > max(8 * np.median(intervals), 0.1)


def find_position_jumps(position: Signal, max_velocity: float) -> np.ndarray:
    """The index of the sample before each discontinuity. Gaps in the recording are excluded.

    A step must be impossible at `max_velocity` and also far larger than the typical step, so that
    a position in the wrong unit has no discontinuities.
    """
    steps, intervals = abs(np.diff(position.values)), np.diff(position.time)
    if not steps.any():
        return np.zeros(0, int)
    typical_step = np.percentile(steps[steps > 0], 90)
    max_step = 5 * max_velocity * np.maximum(intervals, np.median(intervals))
    is_jump = (steps > max_step) & (steps > 20 * typical_step)
    return np.flatnonzero(is_jump & ~_find_gaps(position.time))


def describe_position_jumps(position: Signal, indices: np.ndarray) -> str:
    """Describe the jumps at `indices`, with a cause only if all of their sizes indicate it."""
    steps = abs(np.diff(position.values))
    size, resolution = float(np.median(steps[indices])), steps[steps > 0].min()
    clause = (
        f"{position.name} jumps {len(indices)} time(s) by about {size:.4g} between two samples, "
        f"first at {position.time[indices[0]]:.2f} s"
    )
    bit = math.log2(size) - math.log2(resolution)
    if np.ptp(steps[indices]) < 0.02 * size and abs(bit - round(bit)) < 0.02 and 7.5 < bit < 32.5:
        clause += (
            f". That is 2^{round(bit)} encoder counts, so a sign bit or an overflow is misread"
        )
    return clause


def _select_moving_windows(position: Signal, max_velocity: float) -> tuple[np.ndarray, np.ndarray]:
    """The first and last index of windows with no gap or jump, whose motion exceeds the noise."""
    time, values = position.time, position.values
    stride = max(round(WINDOW_S / np.median(np.diff(time))), 1)
    is_break = _find_gaps(time)
    is_break[find_position_jumps(position, max_velocity)] = True
    segment = np.append(0, np.cumsum(is_break))
    starts = np.arange(0, len(time) - stride, max(stride // 2, 1))
    starts = starts[segment[starts] == segment[starts + stride]]
    if len(starts):
        distance = abs(values[starts + stride] - values[starts])
        noise = np.median(abs(np.diff(values, 3))) / 3  # A standard deviation.
        starts = starts[distance > max(0.1 * np.percentile(distance, 95), 10 * noise)]
    starts = starts[:: len(starts) // MAX_WINDOW_COUNT + 1]
    return starts, starts + stride


def relate_velocity(position: Signal, velocity: Signal, max_velocity: float) -> Relation | None:
    """How the reported velocity follows the position's derivative, by a delay or a low-pass filter.

    Returns None if there is too little motion to compare them, or if the position is too noisy.
    """
    if len(velocity.time) < MIN_SAMPLE_COUNT:
        return None
    position = position.select_samples(
        slice(*np.searchsorted(position.time, velocity.time[[0, -1]]))
    )
    if len(position.time) < MIN_SAMPLE_COUNT:
        return None
    starts, ends = _select_moving_windows(position, max_velocity)
    if len(starts) < MIN_SAMPLE_COUNT:
        return None
    integral = cumulative_trapezoid(velocity.values, velocity.time, initial=0)

    def compute_change(values: np.ndarray, delay_s: float) -> np.ndarray:
        times = position.time[[starts, ends]] + delay_s
        return np.diff(np.interp(times, velocity.time, values), axis=0)[0]

    # Adding τ·v to the integral of v undoes a first-order filter of time constant τ.
    lags_s = [
        (lag * (1 - fraction), lag * fraction)
        for lag in VELOCITY_LAGS_S
        for fraction in (0, 0.5, 1)
    ]
    reported = np.array(
        [
            compute_change(integral, delay_s) + filter_s * compute_change(velocity.values, delay_s)
            for delay_s, filter_s in lags_s
        ]
    )
    displacement = position.values[ends] - position.values[starts]
    predicted, measured = (each / (abs(each).mean() or 1.0) for each in (reported, displacement))
    residuals = abs(measured - fit_scales(predicted, measured)[:, None] * predicted).mean(axis=1)
    # A constant velocity fits every lag alike, so the shortest lag that fits as well is taken.
    total_lags_s = np.sum(lags_s, axis=1)
    best = np.where(residuals <= 1.1 * residuals.min() + 0.002, abs(total_lags_s), np.inf).argmin()
    scale = np.median(reported[best] / displacement)
    return Relation(float(scale), float(total_lags_s[best]), float(residuals[best]))


def relate_position_command(command: Signal, position: Signal) -> Relation | None:
    """How the position follows the command as a servo's does, up to a constant offset.

    Returns None if no delay, first-order lag and scale reproduce the position from the command.
    """
    time = position.time[position.time >= command.time[0]]
    stride = len(time) // MAX_GRID_SIZE + 1
    time, values = time[::stride], position.values[len(position.time) - len(time) :][::stride]
    if len(time) < MIN_SAMPLE_COUNT or not np.ptp(values):
        return None
    step_s, values = float(np.median(np.diff(time))), values - values.mean()
    relations = []
    for delay_s in (0.0, 0.03, 0.06, 0.1, 0.2, 0.3):
        held = command.sample_held(time - delay_s, command.values[0])
        for lag_s in (0.0, 0.05, 0.1, 0.2, 0.4):
            pole = math.exp(-step_s / lag_s) if lag_s else 0.0
            filtered = lfilter([1 - pole], [1, -pole], held - held[0])
            filtered -= filtered.mean()
            if power := filtered @ filtered:
                scale = filtered @ values / power
                errors = values - scale * filtered
                residual = abs(errors - np.median(errors)).mean() / abs(values).mean()
                relations.append(Relation(float(scale), delay_s + lag_s, float(residual)))
    best = min(relations, key=lambda relation: relation.residual, default=None)
    return best if best and best.residual < MAX_FOLLOWING_RESIDUAL else None
