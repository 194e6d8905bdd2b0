"""Separates continuous setpoint paths from steps, and measures the tracking on them."""

import numpy as np

from ddpg_control.analysis.tracking import Tracking, measure_tracking
from ddpg_control.control.axis import Axis
from ddpg_control.control.response import MIN_STEP_DURATION_S
from ddpg_control.recordings.signals import Signal, find_true_runs

MAX_POINT_INTERVAL_S = 1.05
MIN_POINT_COUNT = 5
EPSILON = 1e-6


def find_setpoint_changes(setpoint: Signal, axis: Axis) -> Signal:
    """Return the setpoints that differ from the previous one, and each NaN, which clears it."""
    deltas = axis.compute_difference(setpoint.values, np.append(np.nan, setpoint.values[:-1]))
    return setpoint.select_samples(~(np.abs(deltas) < EPSILON))


def find_paths(changes: Signal, value: Signal, axis: Axis) -> list[slice]:
    """Return the slices of `changes` that are points of a path instead of steps.

    A path point changes within `MIN_STEP_DURATION_S`, or within `MAX_POINT_INTERVAL_S` and before
    the value has reached it. The latter kind must also mostly keep one direction, unlike steps of a
    test with short holds.
    """
    if len(changes.time) < MIN_POINT_COUNT:
        return []
    ends = np.append(changes.time[1:], np.inf)
    holds = ends - changes.time
    deltas = np.append(0, axis.compute_difference(changes.values[1:], changes.values[:-1]))
    remaining = np.abs(
        axis.compute_difference(changes.values, np.interp(ends, value.time, value.values))
    )
    in_transit = (remaining > 0.1 * np.abs(deltas)) | ~(np.abs(deltas) > 2 * axis.resolution)
    in_transit[1:-1] |= in_transit[:-2] & in_transit[2:]  # The value crosses a reversal point.
    points = (holds < MIN_STEP_DURATION_S) | ((holds <= MAX_POINT_INTERVAL_S) & in_transit)
    paths = []
    for run in find_true_runs(points & np.isfinite(changes.values)):
        path_deltas = deltas[run][1:]
        if len(path_deltas) < MIN_POINT_COUNT - 1:
            continue
        if (
            np.median(holds[run]) >= MIN_STEP_DURATION_S
            and np.mean(path_deltas[1:] * path_deltas[:-1] > 0) < 0.6
        ):
            continue
        # The final, held point belongs to the path unless it is a discontinuity.
        has_end_point = (
            run.stop < len(deltas) and abs(deltas[run.stop]) <= 3 * np.abs(path_deltas).max()
        )
        paths.append(slice(run.start, run.stop + has_end_point))
    return paths


def measure_recorded_tracking(
    setpoint: Signal, value: Signal, axis: Axis, mask: np.ndarray | bool = True
) -> Tracking | None:
    """Measure tracking over all paths, interpolated linearly; None if there is no path.

    Args:
        mask: Selects the samples of `value` that may be scored; by default all.
    """
    if not setpoint.name:
        return None
    changes = find_setpoint_changes(setpoint, axis)
    reference, scored = changes.sample_held(value.time, np.nan), np.zeros(len(value.time), bool)
    for path in find_paths(changes, value, axis):
        time, points = changes.time[path], changes.values[path]
        if np.ptp(points) < 2 * axis.resolution:
            continue
        span = slice(*np.searchsorted(value.time, time[[0, -1]] + EPSILON))
        points = np.unwrap(points) if axis.wraps else points
        reference[span], scored[span] = np.interp(value.time[span], time, points), True
    scored &= mask
    if scored.sum() < MIN_POINT_COUNT:
        return None
    is_valid = np.isfinite(reference)
    return measure_tracking(
        value.time[is_valid], reference[is_valid], value.values[is_valid], axis, scored[is_valid]
    )
