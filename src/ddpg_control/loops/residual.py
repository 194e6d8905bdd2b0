"""The inputs and the reward of an actor whose observation ends with a `Plan`, in any loop."""

from types import ModuleType
from typing import Any

import numpy as np

from ddpg_control.control.planner import Plan
from ddpg_control.policy.policy import PLAN_SIZE
from ddpg_control.sim.task import Array, Features

ERROR, RATE = (Plan._fields.index(name) - PLAN_SIZE for name in ("error", "rate"))
DIVERGENCE_WEIGHT, OFFSET_WEIGHT = 4.0, 0.1


def compute_residual_reward(
    weight: float, observations: Array, next_observations: Array, xp: ModuleType
) -> tuple[Array, Array]:
    """Return the reward on the predicted error, and no termination.

    It penalises time outside the band, a growing error near or beyond its edge and, slightly, any
    offset from its centre. `weight` is the period as a fraction of the horizon.
    """
    abs_error = xp.abs(next_observations[..., ERROR])
    outside = (1 + xp.tanh(5 * (abs_error - 1))) / 2
    is_diverging = next_observations[..., ERROR] * next_observations[..., RATE] < 0
    cost = (
        outside
        + DIVERGENCE_WEIGHT * is_diverging * (abs_error - 0.6).clip(0, 1)
        + OFFSET_WEIGHT * abs_error.clip(0, 1) ** 2
    )
    return -weight * cost, cost < 0


def create_plan_features(observation_size: int, time_s: float, hold_scale: float) -> Features:
    """The plan's error and rate at several scales, and its other stopping information.

    `time_s` scales the rate, and `hold_scale` scales `Plan.holding_input`.
    """
    plan: Any = Plan(*np.eye(observation_size)[-PLAN_SIZE:])
    columns = [
        *(plan.error / bands for bands in (0.7, 3, 12, 40)),
        *(plan.rate * time_s / bands for bands in (1, 4, 16)),
        *(plan.braking_margin / bands for bands in (1, 6)),
        plan.prediction_std,
        plan.log_step_size / 5,
        plan.holding_input * hold_scale,
    ]
    return Features(np.array(columns).T, np.ones(len(columns)))
