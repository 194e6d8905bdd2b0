"""A smooth form of the step test's requirements, as a cost for each period."""

from typing import NamedTuple

import numpy as np

from ddpg_control.control.tolerances import Tolerances

BAND_FRACTION, OVERSHOOT_FRACTION = 0.6, 0.3
"""Of the settling band: the middle of the soft indicator, and the overshoot that is free."""
DISTANCE_WEIGHT, STEADY_WEIGHT, OVERSHOOT_WEIGHT, JITTER_WEIGHT = 0.15, 0.3, 3.0, 0.1


class Cost(NamedTuple):
    value: np.ndarray
    error_gradient: np.ndarray
    change_gradient: np.ndarray


def compute_cost(
    tolerances: Tolerances,
    error: np.ndarray,
    change: np.ndarray,
    size: np.ndarray,
    direction: np.ndarray,
    tolerance_scale: np.ndarray | float,
) -> Cost:
    """Return the soft time outside the band, plus penalties on overshoot and jitter.

    Args:
        error: The setpoint minus the true value.
        change: Of the command, since the previous period.
        size: Of the step, which sets the band.
        direction: The sign of the step, or 0 where overshoot has no meaning.
        tolerance_scale: Over 1 for a plant that need only be stable.
    """
    weight = tolerance_scale**-0.5
    band = tolerances.compute_band(size) / weight
    width, steady = BAND_FRACTION * band, tolerances.steady_error * tolerance_scale
    limit = np.minimum(band, tolerances.compute_max_overshoot(size) / weight + 1e-12)
    x, y, jitter = error / width, error / steady, change / tolerances.jitter
    z = np.maximum(-direction * error / limit - OVERSHOOT_FRACTION, 0)
    x2, y2, z2, jitter2 = 1 + x * x, 1 + y * y, 1 + z * z, 1 + jitter * jitter
    value = 1 - 1 / x2 + DISTANCE_WEIGHT * np.log(x2) + STEADY_WEIGHT * (1 - 1 / y2)
    value += OVERSHOOT_WEIGHT * np.log(z2) + JITTER_WEIGHT * np.log(jitter2)
    gradient = 2 * x / x2 * (1 / x2 + DISTANCE_WEIGHT) / width
    gradient += 2 * STEADY_WEIGHT * y / y2**2 / steady
    gradient -= 2 * OVERSHOOT_WEIGHT * z / z2 * direction / limit
    change_gradient = 2 * JITTER_WEIGHT * jitter / jitter2 / tolerances.jitter
    return Cost(weight * value, weight * gradient, weight * change_gradient)
