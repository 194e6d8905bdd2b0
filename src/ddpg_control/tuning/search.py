"""Refines a controller that is already good, by a population search on the step test's own cost.

Each generation draws new noise, so the result cannot fit one draw of it. The cost is

    mean settling · (1 + Σ weight · mean(log(1 + softplus(figure / tolerance − margin))))

over overshoot, steady error and jitter. It starts to rise inside each tolerance, where a trial that
is safe under this noise would not be safe under other noise.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ddpg_control.control.controller import Controller
from ddpg_control.control.response import Responses, StepResponse
from ddpg_control.control.tolerances import Tolerances
from ddpg_control.loops.loop import Loop
from ddpg_control.sim.plant import Trial
from ddpg_control.tuning.surrogate import Surrogate, compute_overshoots, measure_responses

PENALTIES = (15.0, 0.88, 0.05), (15.0, 0.85, 0.05), (1.0, 0.85, 0.03)
"""Weight, margin and softness, for overshoot, steady error and jitter."""
REGULARIZATION = 2e-4
"""The cost of a distance of one `initial_std` from the start. It fixes insensitive gains."""
CALIBRATION_INTERVAL = 8
"""Generations between two runs on an MJCF itself."""
HELD_OUT_REPEATS = 3
"""Repeats of the whole step test that choose between finished controllers."""
CostFunction = Callable[[Surrogate, Responses], np.ndarray]


def compute_step_costs(
    time: np.ndarray, batch: Responses, steps: np.ndarray, tolerances: Tolerances, scale: np.ndarray
) -> np.ndarray:
    """The cost of each candidate of `batch`, whose arrays are [member, trial, time].

    `scale` holds each trial's `Condition.tolerance_scale`.
    """
    time, scores = (
        time[: batch.displacement.shape[-1]],
        measure_responses(time, batch, steps, tolerances),
    )
    fractions = (
        compute_overshoots(batch, steps) * (scale == 1) / tolerances.compute_max_overshoot(steps),
        scores.steady_error / scale / tolerances.steady_error,
        (scores.jitter / scale).mean(axis=1, keepdims=True) / tolerances.jitter,
    )
    penalty = sum(
        weight * np.log1p(softness * np.logaddexp(0, (fraction - margin) / softness)).mean(axis=1)
        for fraction, (weight, margin, softness) in zip(fractions, PENALTIES, strict=True)
    )
    return np.nan_to_num(scores.settling_s, nan=time[-1])[:, scale == 1].mean(axis=1) * (
        1 + penalty
    )


def compute_response_cost(responses: Sequence[StepResponse]) -> float:
    """The cost of one controller's simulated responses, which are equally long."""
    displacement, command = (
        np.array([[getattr(r, name) for r in responses]]) for name in ("displacement", "command")
    )
    first, steps = responses[0], np.array([response.size for response in responses])
    batch, scale = Responses(displacement, command), np.ones(len(steps))
    return compute_step_costs(first.time, batch, steps, first.axis.tolerances, scale).item()


class Refiner:
    """Searches and chooses on a loop's compiled model, under noise that no report uses."""

    def __init__(
        self, loop: Loop, seed: int, cost: CostFunction | None = None, trials: Sequence[Trial] = ()
    ) -> None:
        """`cost` replaces `compute_step_costs`, and `trials` the loop's tuning trials."""
        trials = (trials or loop.list_tuning_trials(seed))[: len(loop.list_trials())]
        self.surrogate, self._seed = Surrogate(loop, trials), seed
        self._cost = cost

    def _compute_costs(self, batch: Responses) -> np.ndarray:
        surrogate, scale = self.surrogate, self.surrogate.tolerance_scale
        if self._cost:
            return self._cost(surrogate, batch)
        costs = compute_step_costs(
            surrogate.time, batch, surrogate.steps, surrogate.axis.tolerances, scale
        )
        return costs * surrogate.compute_tail_penalty(batch)

    def compute_held_out_costs(
        self, controllers: Sequence[Controller], repeats: int = HELD_OUT_REPEATS
    ) -> np.ndarray:
        """Each controller's cost over the whole hold, under noise that no search has used."""
        surrogate, costs = self.surrogate, []
        for group in (
            [[each] for each in controllers]
            if surrogate.loop.is_model_approximate
            else [controllers]
        ):
            surrogate.fit_residuals(group[0])
            runs = (surrogate.run(group, None, (self._seed, 1, n)) for n in range(repeats))
            costs.append(np.mean([self._compute_costs(each) for each in runs], axis=0))
        return np.concatenate(costs)

    def count_required_periods(self, controller: Controller) -> int:
        """Enough for the controller's slow steps, and for a quiet end. A hold is often longer."""
        surrogate = self.surrogate
        settling_s = surrogate.compute_metrics(surrogate.run([controller])).settling_s
        slow_s = np.quantile(np.nan_to_num(settling_s, nan=surrogate.time[-1]), 0.9)
        return min(round((1.2 * slow_s + 1.5) / surrogate.loop.period), len(surrogate.time) - 1)

    def refine_gains(
        self,
        build: Callable[[np.ndarray], Controller],
        start: np.ndarray,
        initial_std: np.ndarray | float,
        generations: int,
        population_size: int,
        bounds: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> list[np.ndarray]:
        """CMA-ES from `start`, with first steps of about `initial_std`.

        `build` makes a controller of a vector of values. The result is a few points on the
        population's path, for `compute_held_out_costs` to choose from.
        """
        from cmaes import CMA

        def decode_values(steps: np.ndarray) -> np.ndarray:
            return np.clip(start + initial_std * steps, *(bounds or (-np.inf, np.inf)))

        surrogate, means = self.surrogate, []
        strategy = CMA(
            np.zeros(len(start)), 1.0, population_size=population_size, seed=self._seed % 2**32
        )
        periods = self.count_required_periods(build(start))
        for generation in range(generations):
            if generation % CALIBRATION_INTERVAL == 0:
                surrogate.fit_residuals(build(decode_values(strategy.mean)))
            samples = np.array([strategy.ask() for _ in range(population_size)])
            controllers = [build(decode_values(steps)) for steps in samples]
            batch = surrogate.run(controllers, periods, (self._seed, 0, generation))
            costs = self._compute_costs(batch) * (1 + REGULARIZATION * (samples**2).sum(axis=1))
            strategy.tell(list(zip(samples, costs, strict=True)))
            means.append(decode_values(strategy.mean))
        end = np.mean(means[-3:], axis=0)
        return [
            means[len(means) // 2],
            end,
            np.mean(means[len(means) // 2 :], axis=0),
            (start + 2 * end) / 3,
        ]
