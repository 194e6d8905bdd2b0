"""Evaluates the cost of each candidate in the tuner's population of gains.

cost = mean settling · (1 + PENALTY_WEIGHT · Σ log(metric / tolerance)), over violated tolerances
"""

import math
from collections.abc import Sequence
from enum import Enum, auto
from typing import Literal, NamedTuple

import numpy as np

from ddpg_control.analysis.run import Run
from ddpg_control.control.controller import Controller
from ddpg_control.control.response import Responses
from ddpg_control.control.values import Values
from ddpg_control.loops.loop import GainSpace, Loop
from ddpg_control.sim.plant import Trial
from ddpg_control.tuning.surrogate import Surrogate, compute_overshoots

PENALTY_WEIGHT = 2.0
NOISE_SIGMAS = 2.0
"""Each trial's mean over repeats must lie this many standard deviations inside its tolerance."""
JITTER_MARGIN, COARSE_MARGIN = 0.95, 0.95
PLANT_MARGIN = 0.7
"""With no repeats, a tuning may use this fraction of each tolerance, so that it generalises."""
SAMPLE_STRIDE = 7
"""Between the trials of `Fidelity.SAMPLE`. It is coprime to the number of steps, so each occurs."""
BATCH_SAMPLES = 2**22
"""Bounds the memory of a large search, or of a slow robot's."""


class Objective(NamedTuple):
    """Minimise the mean of a metric, with at most this overshoot in per cent and in SI units."""

    metric: Literal["settling_s", "rise_s"] = "settling_s"
    overshoot_pct: float | None = None
    """None: the axis's own tolerance."""
    overshoot: float = math.inf


class Fidelity(Enum):
    """The trials on which a search evaluates its candidates."""

    SAMPLE = auto()
    """A third of the step test's trials."""
    COARSE = auto()
    """Each trial once, with a fixed margin in place of its repeats."""
    FULL = auto()


class Stage(NamedTuple):
    """One run of differential evolution, around the best gains so far."""

    radius: float
    """The search radius, as a fraction of each gain's range."""
    candidates_per_gain: int
    """The population size per gain."""
    generations: int
    fidelity: Fidelity = Fidelity.FULL


def apply_penalty(time: Values, fractions: Sequence[Values]) -> np.ndarray:
    """`fractions` holds each metric as a fraction of its tolerance."""
    return time * (1 + PENALTY_WEIGHT * np.log(np.maximum(fractions, 1)).sum(axis=0))


class PlantEvaluator:
    """Runs each candidate on the loop's simulator. It supports any loop, but is slow."""

    stages: Sequence[Stage] = (Stage(1, 4, 14),)

    def __init__(self, loop: Loop, trials: Sequence[Trial]) -> None:
        self._loop, self._trials = loop, trials

    def evaluate_population(
        self, space: GainSpace, log_gains: np.ndarray, goal: Objective, fidelity: Fidelity
    ) -> np.ndarray:
        """Return the cost of each column of `log_gains`, which holds one candidate's gains."""
        return np.array(
            [self._compute_cost(space.create_controller(candidate)) for candidate in log_gains.T]
        )

    def calibrate_surrogate(self, controller: Controller) -> None:
        """Calibrate to a stage's best controller. The plant itself needs no calibration."""

    def _compute_cost(self, controller: Controller) -> np.ndarray:
        """The trials may be short, so steady error and jitter are taken at their very end."""
        run = Run("", self._loop.simulate_responses(controller, self._trials))
        summary, tolerances = run.summary, run.summary.axis.tolerances
        jitters = [step.command[-len(step.command) // 4 :].std() for step in run.responses]
        fractions = [
            max(step.overshoot_ratio for step in run.steps),
            max(abs(step.error[-1]) for step in run.responses) / tolerances.steady_error,
            np.mean(jitters) / tolerances.jitter,
        ]
        return apply_penalty(
            summary.settling_s, [fraction / PLANT_MARGIN for fraction in fractions]
        )


class SurrogateEvaluator(PlantEvaluator):
    """Runs the whole population at once, on the robot's model or on one fitted to its MJCF."""

    def __init__(self, loop: Loop, trials: Sequence[Trial]) -> None:
        super().__init__(loop, trials)
        (sample, coarse, full), count = Fidelity, len(loop.list_trials())
        self._surrogates = {full: Surrogate(loop, trials), coarse: Surrogate(loop, trials[:count])}
        self.stages = [Stage(1, 8, 40, coarse), Stage(0.1, 6, 20, coarse), Stage(0.03, 4, 15)]
        if loop.is_model_approximate:
            self.stages = [Stage(1, 6, 15, coarse), *self.stages, Stage(0.015, 4, 10)]
        elif loop.variants:  # Later stages would overfit these trials' random plants.
            self.stages = [Stage(1, 5, 10, coarse)]
        elif loop.list_margin_trials():  # A joint's period is short, so its trials are costly.
            sampled = [trials[SAMPLE_STRIDE * index % count] for index in range(count // 3)]
            self._surrogates[sample] = Surrogate(loop, sampled)
            self.stages = [Stage(1, 8, 30, sample), Stage(0.12, 5, 18, coarse), Stage(0.03, 3, 8)]

    def evaluate_population(
        self, space: GainSpace, log_gains: np.ndarray, goal: Objective, fidelity: Fidelity
    ) -> np.ndarray:
        surrogate = self._surrogates[fidelity]
        candidates = list(map(space.create_controller, log_gains.T))
        chunk_size = max(BATCH_SAMPLES // (len(surrogate.trials) * len(surrogate.time)), 1)
        chunks = (
            candidates[start : start + chunk_size]
            for start in range(0, len(candidates), chunk_size)
        )
        return np.concatenate(
            [compute_costs(surrogate, surrogate.run(chunk), goal) for chunk in chunks]
        )

    def calibrate_surrogate(self, controller: Controller) -> None:
        self._surrogates[Fidelity.FULL].fit_residuals(controller)
        self._surrogates[Fidelity.COARSE].copy_residuals(self._surrogates[Fidelity.FULL])


def compute_costs(surrogate: Surrogate, batch: Responses, goal: Objective) -> np.ndarray:
    """Return each candidate's cost, with each metric at its upper bound under noise."""
    scores, hold_s = surrogate.compute_metrics(batch), surrogate.time[-1]
    tolerances = surrogate.axis.tolerances
    if goal.overshoot_pct:
        tolerances = tolerances._replace(overshoot_pct=goal.overshoot_pct)
    case_mask = np.equal.outer(surrogate.case_indices, range(surrogate.case_count))
    repeats = case_mask.sum(axis=0)
    case_weights = case_mask / repeats

    def compute_upper_bound(errors: np.ndarray) -> np.ndarray:
        """Return each case's bound. With few repeats, its variance is shrunk to the median."""
        if repeats.max() == 1:
            return errors / COARSE_MARGIN
        mean = errors @ case_weights
        squares = (errors - mean[:, surrogate.case_indices]) ** 2 @ case_mask
        median_variance = np.median(squares / (repeats - 1), axis=1, keepdims=True)
        return mean + NOISE_SIGMAS * np.sqrt((squares + 2 * median_variance) / (repeats + 1))

    scale = surrogate.tolerance_scale
    sizes, overshoots = (
        abs(surrogate.steps),
        compute_overshoots(batch, surrogate.steps) * (scale == 1),
    )
    max_overshoot = np.minimum(
        tolerances.compute_max_overshoot(sizes[: surrogate.case_count]), goal.overshoot
    )
    fractions = [
        (compute_upper_bound(overshoots) / max_overshoot).max(axis=1),
        compute_upper_bound(scores.steady_error / scale).max(axis=1) / tolerances.steady_error,
        (scores.jitter / scale @ case_weights).mean(axis=1) / JITTER_MARGIN / tolerances.jitter,
    ]
    times = np.where(np.isnan(scores.settling_s), hold_s, getattr(scores, goal.metric))
    times = (np.nan_to_num(times, nan=hold_s) @ case_weights)[:, scale[: surrogate.case_count] == 1]
    return apply_penalty(times.mean(axis=1), fractions) * surrogate.compute_tail_penalty(batch)
