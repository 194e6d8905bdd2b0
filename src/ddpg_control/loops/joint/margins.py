"""A joint's margin trials: its step test on the plants that a real joint may turn out to be."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.control.joint.variant import NODE_LATENCY_S, PlantVariant
from ddpg_control.control.planner import DELAY_MARGIN_S
from ddpg_control.loops.joint.trials import create_trial, list_step_trials
from ddpg_control.models.model import InitialCondition
from ddpg_control.sim.joint.plant import start_joint
from ddpg_control.sim.plant import Trial, draw_latency_fraction

GAIN_MARGIN = 1.5
STABILITY_SCALE = 4.0
"""Multiplies the tolerances of a trial that has `DELAY_MARGIN_S` or `GAIN_MARGIN`."""
SEARCH_EXCESS = 0.15
LOAD_FACTOR, FRICTION_ERROR, DELAY_ERROR = 1.2, 0.1, 0.25
"""A search's plants vary more than the step test's: in load, by this factor; in friction, by up to
this fraction; and in delay, by up to this fraction of a period."""


def list_margin_trials(setup: JointSetup, seed: int, shift: float = 0.0) -> list[Trial]:
    """Return the step test's trials, each on a perturbed plant variant.

    Under the light and the heavy load, one direction of each step has `NODE_LATENCY_S`. Under the
    nominal load, one direction has `DELAY_MARGIN_S` and the other `GAIN_MARGIN`. `seed` and `shift`
    are those of `trials`; `seed` also selects the directions and the plants.
    """
    rng = np.random.default_rng([seed, 2])
    nominal = list_step_trials(setup, seed, shift)
    result = []
    plant_seeds = (rng.integers(1, 2**31) + rng.permutation(len(nominal))).tolist()
    for index, (trial, plant_seed) in enumerate(zip(nominal, plant_seeds, strict=True)):
        condition = replace(trial.condition, plant_seed=plant_seed)
        is_delayed = (index + index // 2 + seed + (seed >> 48)) % 2 == 0
        if condition.load:
            condition = replace(condition, latency_s=NODE_LATENCY_S * is_delayed)
        elif is_delayed:
            condition = replace(
                condition, latency_s=DELAY_MARGIN_S, tolerance_scale=STABILITY_SCALE
            )
        else:
            condition = replace(condition, loop_gain=GAIN_MARGIN, tolerance_scale=STABILITY_SCALE)
        result.append(trial._replace(condition=condition))
    return result


def list_tuning_trials(setup: JointSetup, seed: int, repeats: int = 1) -> list[Trial]:
    """Three margin tests for each repeat, from other starts and on noise that no report uses.

    Every strict trial has `NODE_LATENCY_S`, which `redraw_trial` lowers or removes in most.
    """
    count = 3 * repeats
    first = 2**32 + count * seed
    tests = (list_margin_trials(setup, first + n, (n + 0.5) / count) for n in range(count))
    return [trial.with_strict_latency(NODE_LATENCY_S) for test in tests for trial in test]


def redraw_trial(setup: JointSetup, trial: Trial, rng: np.random.Generator) -> Trial:
    """Return a margin trial with another start, another plant and another latency.

    Its margins are up to `SEARCH_EXCESS` wider, so that a search does not end at their very edge.
    """
    fraction, condition = min(max(rng.uniform(-0.1, 1.1), 0.0), 1.0), trial.condition
    start = create_trial(setup, trial.step, fraction, condition.load, trial.seed).condition.start
    condition = replace(condition, start=start, plant_seed=int(rng.integers(1, 2**31)))
    factor = draw_latency_fraction(rng)
    if condition.tolerance_scale > 1:
        factor = 1 + SEARCH_EXCESS * rng.random()
    condition = replace(
        condition, latency_s=factor * condition.latency_s, loop_gain=condition.loop_gain**factor
    )
    return trial._replace(condition=condition)


def draw_search_plants(
    setup: JointSetup,
    variants: Sequence[PlantVariant],
    trials: Sequence[Trial],
    rng: np.random.Generator,
) -> list[InitialCondition]:
    """Return new starts and model errors for `trials`, so that a search cannot overfit them."""
    conditions = [redraw_trial(setup, trial, rng).condition for trial in trials]
    errors = rng.uniform(-1, 1, (2, len(trials))).T * (FRICTION_ERROR, DELAY_ERROR * setup.period)
    return [
        start_joint(setup, variants, replace(condition, load=LOAD_FACTOR * condition.load), *error)
        for condition, error in zip(conditions, errors.tolist(), strict=True)
    ]
