"""Detects the outlier segments of a log: stalls, collisions, pushes and concatenation points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ddpg_control.recordings.signals import find_true_runs

BLOCKED = "no motion under a nonzero command (held, or blocked)"
PUSHED = "far more motion than was commanded (pushed, or carried)"
DISTURBED = "motion inconsistent with the rest (a bump, slip, or concatenated recordings)"
MARGIN_S = 0.3


class OutlierSegment(NamedTuple):
    begin_s: float
    end_s: float
    reason: str


def mask_segments(segments: Sequence[OutlierSegment], time: np.ndarray) -> np.ndarray:
    """Return which values of the increasing `time` lie in any of `segments`."""
    mask = np.zeros(len(time), bool)
    for start, end, _ in segments:
        mask[np.searchsorted(time, start) : np.searchsorted(time, end, "right")] = True
    return mask


def find_outlier_segments(
    start_times: np.ndarray,
    end_times: np.ndarray,
    measured: np.ndarray,
    predicted: np.ndarray,
    *,
    recovery_s: float,
    jitter_s: float = 0.0,
    is_conservative: bool = False,
) -> list[OutlierSegment]:
    """Return the segments in which the measured motion differs grossly from the predicted.

    An error must be large relative to the typical error, the typical motion and the current motion.
    So the errors of a slightly wrong model, in steady state or in transients, are not excluded.

    Args:
        start_times, end_times: The bounds of short, overlapping windows, s.
        measured, predicted: The displacement in each window.
        recovery_s: How long a disturbance affects the motion.
        jitter_s: A timing error up to this is no outlier.
        is_conservative: Detect only what no model explains: no motion under a command, or motion
            without one. Use it with a coarse initial model.
    """
    error, magnitude = np.abs(measured - predicted), np.maximum(np.abs(measured), np.abs(predicted))
    min_magnitude = np.minimum(np.abs(measured), np.abs(predicted))
    if not (is_moving := min_magnitude > 0.1 * np.percentile(min_magnitude, 99)).any():
        return []
    # A third of normal errors are within 0.43 σ. This is robust even if half of a log is outliers.
    typical_motion = np.median(magnitude[is_moving])
    sigma = np.percentile(error[is_moving], 33) / 0.43
    jitter_samples = (
        round(jitter_s / max(float(np.median(np.diff(start_times))), 1e-3)) if jitter_s else 0
    )
    neighbors = sliding_window_view(
        np.pad(predicted, jitter_samples, "edge"), 2 * jitter_samples + 1
    )
    residual_error = np.abs(measured - measured.clip(neighbors.min(axis=1), neighbors.max(axis=1)))
    is_gross = error > np.maximum(max(5 * sigma, 0.25 * typical_motion), 0.35 * magnitude)
    is_tolerated = ~is_gross | (residual_error < error / 4)
    is_suspect = is_gross | (error > max(2.5 * sigma, 0.03 * typical_motion))
    if is_conservative:
        is_gross = is_suspect = (magnitude > 0.4 * typical_motion) & (
            min_magnitude < 0.08 * magnitude
        )
        is_tolerated = ~is_gross
    segments: list[OutlierSegment] = []
    for run in find_true_runs(is_suspect):
        is_core = is_gross[run]
        if is_tolerated[run].all() or (is_conservative and np.ptp(start_times[run]) < 2 * MARGIN_S):
            continue
        ratio = np.median(
            np.abs(measured[run][is_core]) / (np.abs(predicted[run][is_core]) + 1e-12)
        )
        reason = BLOCKED if ratio < 0.25 else PUSHED if ratio > 4 else DISTURBED
        # Errors that are only suspect are included within 1 s of a gross error.
        start = max(start_times[run][0], start_times[run][is_core][0] - 1) - MARGIN_S
        end = min(end_times[run][-1], end_times[run][is_core][-1] + 1) + recovery_s
        if segments and start <= segments[-1].end_s + MARGIN_S:
            start, _, reason = segments.pop()
        segments.append(
            OutlierSegment(
                float(max(start, start_times[0])), float(min(end, end_times[-1])), reason
            )
        )
    return segments
