"""Estimates a reference's coming motion from its past, and from as much preview as there is.

The velocity is a Gaussian process with a Matérn 5/2 kernel, and the setpoints have white noise.
With a full preview, the posterior mean smooths the reference. With less, it also extrapolates.
"""

import math
from typing import NamedTuple

import numpy as np

from ddpg_control.models.servo.dynamics import compute_interpolation_weights

CORRELATION_TIME_S = 0.3
NOISE_S = 4e-4
"""A setpoint's standard deviation, divided by that of the velocity."""
PAST_S, STRIDE_S = 0.2, 0.05


class ComingMotion(NamedTuple):
    """Per period, at the time when this period's command takes effect: after the servo's delay."""

    displacement: np.ndarray
    """From the present setpoint."""
    velocity: np.ndarray
    acceleration: np.ndarray
    earlier_velocity: np.ndarray
    later_velocity: np.ndarray
    last_velocity: np.ndarray
    """One stride earlier, one stride later and two strides later."""
    present_velocity: np.ndarray


DISPLACEMENT, ACCELERATION = map(ComingMotion._fields.index, ("displacement", "acceleration"))


class ReferenceEstimator:
    """An increment is the difference between two successive setpoints.

    Attributes:
        past_count, future_count: The increments that are used, before and after the present.
        stride: `STRIDE_S` in periods, and at least 1.
        uncertainties: [known future increments, joint]: the standard deviation of the estimate of
            `later_velocity`, as a fraction of the prior's.
    """

    def __init__(self, period: float, delay: np.ndarray) -> None:
        """`delay` is each joint's, in periods."""
        self.stride = stride = max(STRIDE_S / period, 1.0)
        self.past_count = past = max(round(PAST_S / period), 4)
        self.future_count = math.ceil(delay.max() + 2 * stride) + 2
        size = past + self.future_count
        distance = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
        scaled = math.sqrt(5) * distance * period / CORRELATION_TIME_S
        prior = (1 + scaled + scaled**2 / 3) * np.exp(-scaled)
        noisy = prior + (NOISE_S / period) ** 2 * (2.0 * (distance == 0) - (distance == 1))

        def sample(shift: float) -> np.ndarray:
            return compute_interpolation_weights(past + delay + shift, size)

        indices = np.arange(size) - past
        outputs = ComingMotion(
            (delay[:, None] - indices).clip(0, 1) * (indices >= 0),
            sample(0),
            (sample(0.5) - sample(-1.5)) / 2,
            sample(-stride),
            sample(stride),
            sample(2 * stride),
            np.tile(indices == -1, (len(delay), 1)),
        )
        readout = np.stack(outputs, axis=-1)
        self._weights = np.zeros((self.future_count + 1, *readout.shape))
        self.uncertainties = np.empty((self.future_count + 1, len(delay)))
        for count in range(self.future_count + 1):
            known = past + count
            gain = np.linalg.solve(noisy[:known, :known], prior[:known])
            self._weights[count, :, :known] = gain @ readout
            variances = 1 - (gain * prior[:known]).sum(axis=0)
            self.uncertainties[count] = np.sqrt(outputs.later_velocity @ variances.clip(min=0))

    def estimate_motion(self, increments: np.ndarray, known_count: int) -> np.ndarray:
        """Return [..., joint, rollout, field of `ComingMotion`].

        `increments` is [..., joint, rollout, past and future]; unknown ones are ignored.
        """
        return increments @ self._weights[known_count]
