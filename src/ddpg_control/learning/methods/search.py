"""A population search that refines the trained actor on the step test's cost.

That cost depends on the maximum overshoot and the last exit from the settling band, which DDPG's
reward only approximates. With a model, it is cheap to evaluate directly.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from ddpg_control.control.controller import Controller
from ddpg_control.learning.methods.method import Method
from ddpg_control.policy.policy import Policy

if TYPE_CHECKING:
    from ddpg_control.tuning.search import Refiner

INITIAL_SCALES = (1.0, 0.5, 0.2)
"""Factors on DDPG's output weights. The search starts from the one of minimum cost."""
ZERO_WEIGHTS_MARGIN = 0.005
"""Zero output weights are selected only if their cost is lower by this fraction."""


class Search(Method):
    """After the last update, CMA-ES optimises the actor's output layer. The others are fixed."""

    generations: int = Field(20, ge=1, le=10_000)
    members: int = Field(12, ge=4, le=1000, description="Population size")
    spread: float = Field(0.06, gt=0, description="Initial std of the weights")

    def optimize_output_weights(self, refiner: "Refiner", policy: Policy) -> np.ndarray:
        """Return the best stable weights on held-out noise: refined, DDPG's, or zero."""
        from ddpg_control.tuning.margins import measure_margins

        level, loop = policy.levels[0], refiner.surrogate.loop
        *hidden_layers, (trained, bias) = level.layers

        def to_controller(weights: np.ndarray) -> Controller:
            layers = [*hidden_layers, (weights.reshape(trained.shape).astype(np.float32), bias)]
            return loop.create_policy_controller(
                Policy(policy.spec, [replace(level, layers=layers)])
            )

        candidates = [scale * trained.ravel() for scale in (*INITIAL_SCALES, 0.0)]
        costs = refiner.compute_held_out_costs(list(map(to_controller, candidates)))
        costs[-1] *= 1 + ZERO_WEIGHTS_MARGIN
        start = candidates[costs[:-1].argmin()]
        refined = refiner.refine_gains(
            to_controller, start, self.spread, self.generations, self.members
        )
        costs = np.append(costs, refiner.compute_held_out_costs(list(map(to_controller, refined))))
        ranked = ([*candidates, *refined][index] for index in costs.argsort(kind="stable"))
        stable = (w for w in ranked if not measure_margins(loop, to_controller(w)).instability)
        return next(stable, candidates[-1]).reshape(trained.shape)
