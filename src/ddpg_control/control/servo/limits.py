"""The limits on an arm's position commands."""

from typing import NamedTuple

import numpy as np

from ddpg_control.control.values import clip


class ArmLimits(NamedTuple):
    """Each array has one value for each joint, in rad or m."""

    lower: np.ndarray
    upper: np.ndarray
    max_offset: np.ndarray
    """Between a command and its reference."""
    max_change: np.ndarray
    """Between two successive commands: `max_velocity` times the period."""

    def limit_command(
        self, requested: np.ndarray, reference: np.ndarray, previous: np.ndarray
    ) -> np.ndarray:
        """Return the command nearest to `requested` that keeps the limits.

        All three limits hold if the reference keeps the range and `max_change`. If it jumps
        further than `max_offset`, the command exceeds `max_change`, by less than the reference.
        """
        command = clip(requested, previous - self.max_change, previous + self.max_change)
        command = clip(command, reference - self.max_offset, reference + self.max_offset)
        return clip(command, self.lower, self.upper)
