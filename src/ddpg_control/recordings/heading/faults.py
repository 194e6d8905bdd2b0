"""Detects and describes gaps, discontinuities and other faults of a recorded heading."""

from collections.abc import Iterator

import numpy as np

from ddpg_control.control.robot import MAX_PLAUSIBLE_YAW_RATE
from ddpg_control.control.sensing import compute_unexplained_turn
from ddpg_control.recordings.signals import Signal

SPIKE_THRESHOLD = 5.0
"""A rate that differs from both adjacent samples by this, in rad/s, is physically impossible."""
MIN_JUMP_ANGLE, MIN_JUMP_ACCEL = np.radians(4), 10.0
"""A discontinuity deviates from the trend by this angle (rad), and would require more than this
acceleration (rad/s²).
"""
DEGREES_PER_RADIAN = np.degrees(1)
ROTATION_TOLERANCE = 0.1
"""The maximum integral of the gyro while the orientation is constant, rad."""
MIN_GAP_S = 0.25
"""A shorter interval may be the period of a slow sensor."""


def format_times(times: np.ndarray) -> str:
    return ", ".join(f"{time:.1f}" for time in times[:5]) + (" s" if len(times) <= 5 else " s, ...")


def find_gaps(signal: Signal) -> np.ndarray:
    """The index of the sample before each gap."""
    intervals = np.diff(signal.time)
    return np.flatnonzero(intervals > max(4 * np.median(intervals), MIN_GAP_S))


def remove_spikes(rate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`rate` with isolated outliers replaced by the three-sample median, and their indices."""
    rate = np.nan_to_num(rate, nan=0.0, posinf=1e6, neginf=-1e6)
    previous, following = np.append(rate[1], rate[:-1]), np.append(rate[1:], rate[-2])
    median = np.clip(rate, np.minimum(previous, following), np.maximum(previous, following))
    median[[0, -1]] = rate[[0, -1]]
    for end, inner in ((0, 1), (-1, -2)):
        if abs(rate[end]) > abs(median[inner]):
            median[end] = median[inner]
    is_spike = np.abs(rate - median) > SPIKE_THRESHOLD
    return np.where(is_spike, median, rate), np.flatnonzero(is_spike)


def _measure_jumps(heading: Signal) -> np.ndarray:
    """The size of the discontinuity after each sample, rad; zero where there is none."""
    steps, intervals = np.diff(heading.values), np.diff(heading.time)
    jump_sizes = np.zeros(len(steps))
    if not (np.abs(steps) > MIN_JUMP_ANGLE).any():
        return jump_sizes
    # A source may repeat each value, so the trend is computed from the changes only.
    changes = np.flatnonzero(steps)
    period = np.median(np.diff(heading.time[changes])) if len(changes) > 4 else np.median(intervals)
    step, interval = steps[changes], np.maximum(intervals[changes], max(period, 1e-3))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(step / interval, 2, "reflect"), 5)
    # Only large steps can be discontinuities. A subsample of the others gives the noise level.
    is_tested = (np.abs(step) > MIN_JUMP_ANGLE) | (
        np.arange(len(step)) % (len(step) // 10**4 + 1) == 0
    )
    has_trend = len(changes) > 4
    changes, step, interval = changes[is_tested], step[is_tested], interval[is_tested]
    expected = np.sort(windows[is_tested], axis=1)[:, 2] * interval * has_trend
    residuals = step - expected
    thresholds = np.maximum(MIN_JUMP_ANGLE + np.abs(expected), MIN_JUMP_ACCEL * interval**2)
    is_jump = np.abs(residuals) > np.maximum(
        thresholds, 12 * np.median(np.abs(residuals)) * has_trend
    )
    jump_sizes[changes[is_jump]] = residuals[is_jump]
    return jump_sizes


def find_discontinuities(heading: Signal) -> np.ndarray:
    """The index of the sample before each discontinuity, such as an odometry reset."""
    return np.flatnonzero(_measure_jumps(heading))


def remove_discontinuities(heading: Signal) -> Signal:
    """`heading` with its discontinuities subtracted."""
    if not (jump_sizes := _measure_jumps(heading)).any():
        return heading
    return heading._replace(values=heading.values - np.append(0, np.cumsum(jump_sizes)))


def _sample_increments(*headings: Signal) -> list[np.ndarray]:
    """Each heading's increments over intervals of about 1 s, in their common time range."""
    start, end = max(h.time[0] for h in headings), min(h.time[-1] for h in headings)
    grid = np.linspace(start, max(start, end), int(np.clip(end - start, 0, 10**5)) + 2)
    return [np.diff(np.interp(grid, heading.time, heading.values)) for heading in headings]


def estimate_scale(heading: Signal, reference: Signal) -> float | None:
    """The ratio of the increments of `heading` to those of `reference`; None if inconsistent."""
    increments, expected = _sample_increments(heading, reference)
    is_moving = np.abs(expected) > max(
        np.percentile(np.abs(expected), 95) / 3, ROTATION_TOLERANCE / 4
    )
    if is_moving.sum() < 3:
        return None
    low, median, high = np.percentile(increments[is_moving] / expected[is_moving], [25, 50, 75])
    return float(median) if high - low < abs(median) / 2 else None


def estimate_gyro_scale(heading: Signal) -> float | None:
    """The ratio of the gyro's rate to the heading's derivative; None if unknown or near ±1."""
    if "rate" not in heading.columns:
        return None
    rate = heading._replace(values=np.nan_to_num(heading.columns["rate"]).clip(-1e6, 1e6))
    scale = estimate_scale(
        rate._replace(values=rate.integrate_held(rate.time)), remove_discontinuities(heading)
    )
    return scale if scale and not 0.75 < abs(scale) < 1.33 else None


def describe_gyro_scale(name: str, scale: float) -> str:
    cause = (
        "it is in degrees a second, not rad/s"
        if 0.8 < abs(scale) / DEGREES_PER_RADIAN < 1.25
        else "check its scale"
    )
    return f"The gyro on {name} reads {abs(scale):.3g} times the rate of its heading: {cause}."


def compute_peak_rate(heading: Signal) -> float:
    """The third highest rate over one second, which ignores two resets; 0 if under 3 s long."""
    (increments,) = _sample_increments(heading)
    if len(increments) < 4:
        return 0.0
    return float(np.sort(np.abs(increments))[-3] * len(increments) / max(np.ptp(heading.time), 1))


def is_in_degrees(heading: Signal, max_command: float) -> bool:
    """Whether its peak rate, read as rad/s, is impossible or far exceeds `max_command`."""
    peak_rate = compute_peak_rate(heading)
    return bool(peak_rate > MAX_PLAUSIBLE_YAW_RATE or peak_rate > max(20 * max_command, 3) > 3)


def find_frozen_times(heading: Signal, rate: np.ndarray) -> np.ndarray:
    """The start times of intervals in which `heading` is constant while `rate` shows rotation."""
    is_constant = np.diff(heading.values) == 0
    starts = np.flatnonzero(is_constant & ~np.append(False, is_constant[:-1]))
    if not len(starts):
        return starts
    intervals = is_constant * np.diff(heading.time)
    durations_s = np.add.reduceat(intervals, starts)
    unobserved = compute_unexplained_turn(
        np.add.reduceat(intervals * rate[1:], starts), durations_s
    )
    return heading.time[
        starts[(durations_s > MIN_GAP_S) & (np.abs(unobserved) > ROTATION_TOLERANCE)]
    ]


def has_opposite_sign(heading: Signal, rate: Signal) -> bool:
    """Whether the 1 s increments of `heading` correlate negatively with those from `rate`."""
    measured, expected = _sample_increments(
        heading, heading._replace(values=rate.integrate_held(heading.time))
    )
    norm_product = np.linalg.norm(measured) * np.linalg.norm(expected)
    return bool(norm_product > ROTATION_TOLERANCE**2 and measured @ expected < -0.5 * norm_product)


def diagnose_sensor(heading: Signal, command: Signal) -> Iterator[str]:
    name, time = heading.name, heading.time
    if len(gap_indices := find_gaps(heading)):
        max_gap_s = np.diff(time)[gap_indices].max()
        time_list = format_times(time[gap_indices])
        yield f"{len(gap_indices)} gap(s) on {name} of up to {max_gap_s:.2f} s, at {time_list}."
    if len(jump_indices := find_discontinuities(heading)):
        max_deg = np.degrees(np.abs(_measure_jumps(heading)).max())
        yield (
            f"The heading on {name} jumps {len(jump_indices)} time(s), by up to {max_deg:.0f}°, at "
            f"{format_times(time[jump_indices])}, as in a reset. Jumps are not counted as turning."
        )
    if (
        "tilt_cosine" in heading.columns
        and (cosine := np.median(heading.columns["tilt_cosine"])) < 0.7
    ):
        tilt = np.degrees(np.arccos(max(cosine, -1)))
        yield f"The sensor of {name} is tilted by {tilt:.0f}°; turns are taken about the vertical."
    if "rate" in heading.columns:
        rate, spikes = remove_spikes(heading.columns["rate"])
        if len(spikes):
            time_list = format_times(time[spikes])
            yield f"{len(spikes)} yaw-rate spike(s) on {name}, at {time_list}; ignored."
        if len(frozen_times := find_frozen_times(heading, rate)):
            time_list = format_times(frozen_times)
            yield f"The orientation on {name} is frozen while its gyro turns, from {time_list}."
        if has_opposite_sign(heading, heading._replace(values=rate)):
            yield f"The yaw rate on {name} has the opposite sign to its heading."
    if len(command.time) and has_opposite_sign(heading, command):
        yield (
            f"The heading on {name} turns against the commands on {command.name}: the sensor "
            "may be NED or upside down, or the wheels swapped."
        )
    if len(command.time) > 20 and np.median(np.diff(command.time)) < 0.2:
        gap_indices = find_gaps(command)
        if len(gap_indices := gap_indices[command.values[gap_indices] != 0]):
            time_list = format_times(command.time[gap_indices])
            yield f"{len(gap_indices)} gap(s) on {command.name} in mid-turn, at {time_list}."
