"""Linear least squares on the smoothed equation of motion.

It gives the fit its initial values, and the diagnosis a quick test of each hypothesis.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ddpg_control.recordings.signals import Signal
from ddpg_control.tuning.identify.joint.log import JointLog

DELAYS_S = (0.0, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.22, 0.3, 0.45)
SMOOTHING_S = (0.015, 0.04, 0.1)
"""Standard deviations of the Gaussian filters that are tried."""
MIN_SMOOTHING_STEPS = 0.8
MAX_ANHARMONIC_FRACTION = 0.35
"""Motion has a single frequency if less of its acceleration is independent of the position."""


class Regression(NamedTuple):
    """One row for each target."""

    coefficients: np.ndarray
    residuals: np.ndarray
    """At the moving samples."""
    unexplained: np.ndarray
    """The standard deviation of the residuals divided by that of the target."""


class SmoothedMotion:
    """A log on a uniform grid with its gaps removed, through a Gaussian filter.

    Args:
        smoothing_s: The filter's standard deviation.
        used: Which of the log's samples may enter a regression. By default, all.
    """

    def __init__(self, log: JointLog, smoothing_s: float, used: np.ndarray | None = None) -> None:
        starts = np.flatnonzero(log.is_restart)
        spans = np.column_stack([log.time[starts], log.time[np.roll(starts, -1) - 1]])
        self.step_s = max(log.spacing, np.ptp(spans, axis=1).sum() / (4 * len(log.time)))
        self._width = max(smoothing_s / self.step_s, MIN_SMOOTHING_STEPS)
        grids = [np.arange(start, end + self.step_s / 4, self.step_s) for start, end in spans]
        self.time = np.concatenate(grids)
        self.raw_position = np.interp(self.time, log.time, log.position)
        self.position = self.smooth_signal(self.raw_position)
        self.velocity = self.differentiate_signal(self.position)
        self.acceleration = self.differentiate_signal(self.velocity)

        edge_distances = [np.minimum(grid - grid[0], grid[-1] - grid) for grid in grids]
        is_valid = np.concatenate(edge_distances) > (4 * self._width + 2) * self.step_s
        if used is not None:
            is_valid &= np.interp(self.time, log.time, used) > 0.99
        speed = abs(self.velocity)
        min_speed = 0.1 * np.percentile(speed[is_valid], 95) if is_valid.any() else 0.0
        self.is_moving = is_valid & (speed >= min_speed)

    def smooth_signal(self, values: np.ndarray) -> np.ndarray:
        return gaussian_filter1d(values, self._width, mode="nearest")

    def differentiate_signal(self, values: np.ndarray) -> np.ndarray:
        return np.gradient(values, self.step_s)

    def resample_command(self, command: Signal, delays_s: Sequence[float] = DELAYS_S) -> np.ndarray:
        """The held command's mean over each step, unsmoothed. One row for each delay."""
        centers = self.time - np.array(delays_s)[:, None]
        before, after = (
            command.integrate_held(centers + side * self.step_s / 2) for side in (-1, 1)
        )
        return (after - before) / self.step_s

    def build_regressors(self, has_gravity: bool) -> list[np.ndarray]:
        """The factors of inertia, viscous, coulomb, sin q, cos q and offset."""
        angles = has_gravity * np.sin(self.position), has_gravity * np.cos(self.position)
        constant = np.ones_like(self.time)
        return [self.acceleration, self.velocity, np.sign(self.velocity), *angles, constant]

    def fit_regression(self, regressors: Sequence[np.ndarray], targets: np.ndarray) -> Regression:
        """Fit each row of `targets` at the moving samples. With too few, nothing is explained."""
        matrix, targets = np.array(regressors).T[self.is_moving], targets[:, self.is_moving]
        if len(matrix) <= 2 * len(regressors):
            count = len(targets)
            return Regression(np.zeros((count, len(regressors))), targets, np.ones(count))
        scales = abs(matrix).max(axis=0) + 1e-300
        coefficients = np.linalg.lstsq(matrix / scales, targets.T, 1e-3)[0].T / scales
        residuals = targets - coefficients @ matrix.T
        target_std = targets.std(axis=1)
        unexplained = np.divide(
            residuals.std(axis=1), target_std, out=np.ones_like(target_std), where=target_std > 0
        )
        return Regression(coefficients, residuals, unexplained)

    def regress_harmonic(self) -> Regression:
        """Fit acceleration = −ω²·(position − center)."""
        regressors = [self.position.mean() - self.position, np.ones_like(self.time)]
        return self.fit_regression(regressors, self.acceleration[None])

    def find_single_frequency(self) -> float:
        """The angular frequency, rad/s, if the motion is nearly one sine; otherwise 0."""
        harmonic = self.regress_harmonic()
        is_sine = harmonic.unexplained[0] < MAX_ANHARMONIC_FRACTION
        return float(np.sqrt(max(harmonic.coefficients[0, 0], 0.0))) if is_sine else 0.0


def regress_rigid_model(
    log: JointLog,
    has_gravity: bool,
    used: np.ndarray | None = None,
    delays_s: Sequence[float] = DELAYS_S,
) -> tuple[np.ndarray, np.ndarray]:
    """Regress the command on the motion, for each of `SMOOTHING_S` and `delays_s`.

    Returns:
        Rows of inertia, viscous, coulomb, the factors of sin q and cos q, offset and delay, with
        the best first; and the fraction of the command's variation that each leaves unexplained.
    """
    rows, fractions = [], []
    for smoothing_s in np.unique(np.maximum(SMOOTHING_S, MIN_SMOOTHING_STEPS * log.spacing)):
        motion = SmoothedMotion(log, smoothing_s, used)
        commands = motion.smooth_signal(motion.resample_command(log.command, delays_s))
        regression = motion.fit_regression(motion.build_regressors(has_gravity), commands)
        rows.append(np.column_stack([regression.coefficients, delays_s]))
        fractions.append(regression.unexplained)
    order = np.concatenate(fractions).argsort()
    return np.vstack(rows)[order], np.concatenate(fractions)[order]
