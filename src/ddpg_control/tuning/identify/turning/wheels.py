"""Separates the wheel speed limit from the track, if the log identifies both.

At one forward speed v, saturation leaves a yaw rate of about 2·(limit - v)/track. A wide robot
with fast wheels is then equivalent to a narrow one with slow wheels.
"""

import numpy as np

from ddpg_control.tuning.identify.robust import EQUIVALENT_COST, RobustFit
from ddpg_control.tuning.identify.turning.log import TRACK, WHEEL_SPEED

TRACKS = (0.15, 0.3, 0.6, 1.2)
"""Track widths from the smallest to the largest ground robots, m."""
MIN_TRACK_RATIO = 1.4
"""Tracks that differ by a smaller factor count as the same."""


def select_narrowest_track(
    problem: RobustFit, model: np.ndarray, free: list[int], speeds: np.ndarray
) -> np.ndarray | None:
    """Return the fit with the lowest wheel speed limit among those as good as `model`.

    Return None if no distinctly different track fits as well, so that the track is identified.

    Args:
        speeds: The forward speeds that were commanded, m/s.
    """
    limit, fitted_track = model[[WHEEL_SPEED, TRACK]]
    speed = min(float(np.percentile(np.abs(speeds), 75)), limit)
    other_indices = [index for index in free if index != TRACK]
    for track in TRACKS:
        if 1 / MIN_TRACK_RATIO < track / fitted_track < MIN_TRACK_RATIO:
            continue
        start = model.copy()
        start[[WHEEL_SPEED, TRACK]] = speed + (limit - speed) * track / fitted_track, track
        alternative = problem.refine_parameters(start, other_indices, max_nfev=8)
        if np.diff(problem.compute_costs([model, alternative]))[0] < EQUIVALENT_COST:
            return alternative if track < fitted_track else model
        if track > fitted_track:
            break
    return None
