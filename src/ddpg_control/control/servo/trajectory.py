"""Interpolates an arm's waypoints by the rules of `joint_trajectory_controller`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_POWERS = np.arange(6)
_CHECK_PHASES = np.linspace(0, 1, 9)[:, None]
"""The fractions of each segment at which its extreme values are evaluated."""
_HERMITE_BASES = {
    1: np.array([[1, 0], [-1, 1]]),
    2: np.array([[1, 0, 0, 0], [0, 0, 1, 0], [-3, 3, -2, -1], [2, -2, 1, 1]]),
    3: np.array(
        [
            [1, 0, 0, 0, 0, 0],
            [0, 0, 1, 0, 0, 0],
            [0, 0, 0, 0, 0.5, 0],
            [-10, 10, -6, -4, -1.5, 0.5],
            [15, -15, 8, 7, 1.5, -1],
            [-6, 6, -3, -3, -0.5, 0.5],
        ]
    ),
}
"""By the number of derivatives: the map from (p0, p1, v0, v1, a0, a1) to a polynomial on [0, 1]."""


class Waypoints(NamedTuple):
    times: np.ndarray
    """[point], increasing, s."""
    derivatives: np.ndarray
    """[point, order, joint]: positions, then optionally velocities, then accelerations."""


class Trajectory:
    """A linear, cubic or quintic spline, as its waypoints have 1, 2 or 3 derivatives.

    It is constant before the first waypoint and after the last.

    Attributes:
        coefficients: [segment, power, joint], of the fraction of each segment that has elapsed.
    """

    def __init__(self, waypoints: Waypoints) -> None:
        self.times, derivatives = waypoints
        point_count, order_count, joint_count = derivatives.shape
        self._durations = np.append(np.diff(self.times), np.inf)
        scales = self._durations[:-1, None, None] ** _POWERS[:order_count, None]
        ends = np.stack([derivatives[:-1] * scales, derivatives[1:] * scales], axis=2)
        boundary_values = ends.reshape(point_count - 1, 2 * order_count, joint_count)
        self.coefficients = np.zeros((point_count, len(_POWERS), joint_count))
        self.coefficients[:-1, : 2 * order_count] = _HERMITE_BASES[order_count] @ boundary_values
        self.coefficients[-1, 0] = derivatives[-1, 0]

    def sample_positions(self, times: ArrayLike) -> np.ndarray:
        """Return the positions at `times` (s), as [time, joint]."""
        clamped = np.maximum(times, self.times[0])
        indices = np.searchsorted(self.times, clamped, "right") - 1
        phases = (clamped - self.times[indices]) / self._durations[indices]
        return (phases[:, None, None] ** _POWERS @ self.coefficients[indices])[:, 0]

    def compute_bounds(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the minimum position, maximum position and maximum speed, as [segment, joint]."""
        positions = _CHECK_PHASES**_POWERS @ self.coefficients
        slopes = _POWERS[1:] * _CHECK_PHASES ** _POWERS[:-1] @ self.coefficients[:, 1:]
        speeds = np.abs(slopes).max(axis=1) / self._durations[:, None]
        return positions.min(axis=1), positions.max(axis=1), speeds
