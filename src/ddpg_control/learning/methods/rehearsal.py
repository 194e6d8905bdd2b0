"""Rollouts of the robot's model as additional experience, as in Sutton's Dyna."""

import math
from typing import TYPE_CHECKING

import numpy as np

from ddpg_control.learning.methods.method import Method
from ddpg_control.policy.exploration import Experience, Noise
from ddpg_control.policy.policy import Policy

if TYPE_CHECKING:
    from ddpg_control.tuning.search import Refiner


class Rehearsal(Method):
    """Each round stores the step test's trials, simulated on the model with exploration noise."""


def simulate_trials(
    refiner: "Refiner", policy: Policy, noise: Noise, periods: int, rng: np.random.Generator
) -> list[Experience]:
    """Return one episode of `periods` control periods for each of the step test's trials."""
    surrogate = refiner.surrogate
    kernel = surrogate.loop.create_kernel(surrogate.loop.create_policy_controller(policy))
    assert kernel
    trial_count = len(surrogate.trials)
    draws = rng.normal(0, noise.sigma, (trial_count, math.ceil(periods / noise.hold)))
    draws *= np.where(rng.random((trial_count, 1)) < noise.calm, 0.2, 1.0)
    exploration = draws.repeat(noise.hold, axis=1)[:, :periods]
    run = surrogate.batch.run([kernel], periods, rng.integers(2**63, size=1).tolist(), exploration)
    return surrogate.loop.extract_experiences(run)
