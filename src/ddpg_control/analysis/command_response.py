"""The gain and lag from command to motion in any recording, and curves that show them."""

from collections.abc import Mapping

import numpy as np

from ddpg_control.analysis.run import Curve, decimate_curve
from ddpg_control.recordings.gain_and_lag import downsample_indices, fit_gain_and_lag
from ddpg_control.recordings.signals import Signal

POOR_FIT_FRACTION, NO_FIT_FRACTION = 0.3, 0.7
"""Thresholds on the fraction of the motion that a gain and a lag do not explain."""


def fit_command_response(
    command: Signal, motions: Mapping[str, Signal], min_range: float
) -> tuple[dict[str, float] | None, str]:
    """Return the gain and lag as JSON fields (None if there is no fit), and as a verb phrase.

    Args:
        motions: Positions whose rate the command may set, keyed by the phrase's verb. The
            best-fitting one is used.
        min_range: A position whose range is at most this is stationary.
    """
    if not command.values.any():
        return None, ""
    moving = {verb: motion for verb, motion in motions.items() if np.ptp(motion.values) > min_range}
    if not moving:
        return None, "does not move, though it is commanded to"
    fits = {verb: fit_gain_and_lag(command, motion) for verb, motion in moving.items()}
    verb = min(fits, key=lambda verb: fits[verb].unexplained_in_motion)
    fit = fits[verb]
    if fit.unexplained_in_motion > NO_FIT_FRACTION:
        return None, f"does not follow {command.name} by any gain and lag"
    description = f"{verb} {fit.gain:.3g} times its command, {fit.total_lag_s:.2f} s late"
    if fit.unexplained_in_motion > POOR_FIT_FRACTION:
        description += (
            f", but only loosely: {fit.unexplained_in_motion:.0%} of the motion is unexplained"
        )
    elif fit.unexplained > POOR_FIT_FRACTION:
        description += ", but at times stands still against its commands"
    return {"gain": fit.gain, "lag_s": fit.total_lag_s, "unexplained": fit.unexplained}, description


def compute_rate_curve(position: Signal) -> tuple[np.ndarray, np.ndarray]:
    """Return times, and the mean rate over each 0.1 s interval."""
    _, time, values, _ = position.select_samples(
        np.union1d(0, downsample_indices(0.1, position.time))
    )
    return decimate_curve(
        (time[1:] + time[:-1]) / 2, np.diff(values) / np.maximum(np.diff(time), 1e-3)
    )


def build_staircase(signal: Signal, measured: Signal, label: str) -> Curve | None:
    """Return `signal` under a zero-order hold until the end of `measured`; None if it is empty."""
    if not len(signal.time):
        return None
    time = np.append(signal.time, max(signal.time[-1], measured.time[-1])).clip(measured.time[0])
    return Curve(*decimate_curve(np.repeat(time, 2)[1:-1], np.repeat(signal.values, 2)), label)
