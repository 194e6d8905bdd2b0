"""Tunes a loop's classical controllers for its step test."""

import math
from collections.abc import Mapping
from functools import cache, partial
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import Bounds, differential_evolution

from ddpg_control.analysis.run import Run
from ddpg_control.control.axis import HEADING
from ddpg_control.control.robot_file import AnyRobot
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.loop import GainSpace, Loop
from ddpg_control.tuning.evaluators import (
    Fidelity,
    Objective,
    PlantEvaluator,
    SurrogateEvaluator,
    compute_costs,
)
from ddpg_control.tuning.margins import (
    Margins,
    UnstableControllerError,
    measure_margins,
    require_stability,
)
from ddpg_control.tuning.search import Refiner

DIGITS = 4
GENERATIONS, POPULATION_SIZE, INITIAL_STD = 20, 10, 0.1
"""Of the search that refines known gains. `INITIAL_STD` is a fraction of each range."""
MARGIN_GENERATIONS, MARGIN_POPULATION_SIZE = 40, 16
"""Of the search that refines a global search's gains on newly drawn plant variants."""
DERATING = 0.65
"""After a result that chatters, this fraction of each feedback gain becomes its upper limit."""
DETUNING_STEPS = (0, 1, 2, 3, 5, 8, 12)
MAX_SLOWDOWN = 1.1
SETTLING_CRITERIA = 4
"""The number of leading items of `Candidate.rank` that concern stability and settling."""
CHECK_REPEATS = 5
"""A result is detuned if it breaks a tolerance in any of this many runs of the step test.

Every second run has the gain space's `latency_s`."""
GOALS = {
    "best": Objective(),
    "fast": Objective("rise_s", overshoot_pct=20.0),
    "calm": Objective(overshoot=math.radians(0.2)),
}
"""An overshoot is given for a heading, and scales with another axis's resolution."""


type BaselineResult = dict[str, Any] | UnstableControllerError


class Candidate(NamedTuple):
    gains: dict[str, Any]
    margins: Margins
    rank: tuple[int, ...] = ()
    """Its failures, the most serious first. The lowest tuple is the best."""


def search_globally(
    space: GainSpace, evaluator: PlantEvaluator, goal: Objective, seed: int, effort: int
) -> np.ndarray:
    """The logarithms of the best gains: a global search, then narrower ones around the best."""
    low, high = np.log(list(space.ranges.values())).T
    rng, best, min_cost = np.random.default_rng(seed), (low + high) / 2, np.inf
    evaluate = partial(evaluator.evaluate_population, space, goal=goal)
    for stage in evaluator.stages:
        radius = stage.radius * (high - low)
        box = np.maximum(best - radius, low), np.minimum(best + radius, high)
        result = differential_evolution(
            partial(evaluate, fidelity=stage.fidelity if effort == 1 else Fidelity.FULL),
            Bounds(*box),
            x0=best.clip(box[0] + 1e-9, box[1] - 1e-9),
            popsize=stage.candidates_per_gain * effort,
            maxiter=stage.generations * min(effort, 3),
            strategy="randtobest1bin",
            recombination=0.9,
            tol=0.002 / effort,
            polish=False,
            vectorized=True,
            updating="deferred",
            rng=rng,
        )
        evaluator.calibrate_surrogate(space.create_controller(result.x))
        if (cost := evaluate(result.x[:, None], fidelity=Fidelity.FULL).item()) < min_cost:
            best, min_cost = result.x, cost
    return best


def refine_gains(
    space: GainSpace, refiner: Refiner, starts: np.ndarray, generations: int, population_size: int
) -> np.ndarray:
    """The logarithms of the best gains near the best row of `starts`."""
    low, high = np.log(list(space.ranges.values())).T
    starts = starts.clip(low, high)
    start, initial_std = starts[0], INITIAL_STD * (high - low)
    if len(starts) > 1:
        start = starts[
            refiner.compute_held_out_costs(list(map(space.create_controller, starts)), 1).argmin()
        ]
    path = [
        start,
        *refiner.refine_gains(
            space.create_controller, start, initial_std, generations, population_size, (low, high)
        ),
    ]
    return path[refiner.compute_held_out_costs(list(map(space.create_controller, path))).argmin()]


def tune_baseline(
    loop: Loop, name: str, seed: int = 0, effort: int = 1, style: str = "best", repeats: int = 1
) -> dict[str, Any]:
    """The gains of the baseline `name`. The other arguments are those of `tune_gains`.

    Raises:
        UnstableControllerError: The best gains fail the loop's margin test.
    """
    style, space = style if name == "pid" else "best", loop.create_gain_spaces()[name]
    gains, margins, _ = tune_space(loop, space, seed, effort, style, repeats)
    require_stability(margins, f"the '{name}' controller")
    return gains


def attempt_tuning(loop: Loop, name: str, *options: Any) -> BaselineResult:
    """Call `tune_baseline`, and return its refusal in place of raising it."""
    try:
        return tune_baseline(loop, name, *options)
    except UnstableControllerError as refusal:
        return refusal


def join_results(loop: Loop, results: Mapping[str, BaselineResult]) -> Any:
    """Return the loop's gains. Raises the first refusal if every baseline was refused."""
    refusals = [each for each in results.values() if isinstance(each, UnstableControllerError)]
    if len(refusals) == len(results):
        raise refusals[0]
    return loop.join_gains({name: each for name, each in results.items() if isinstance(each, dict)})


def tune_space(
    loop: Loop, space: GainSpace, seed: int, effort: int, style: str, repeats: int
) -> Candidate:
    """Return the best gains within `space`, rounded, with their margins for the caller to check.

    A search can miss a rare plant, so its result is detuned if that improves its margin test. If
    a trial still does not settle, the search is repeated on other plants, and under lower limits
    if the result chatters.
    """
    log_gains = _search_gains(loop, space, seed, effort, style, repeats)
    if not space.detuning:
        gains = _round_gains(space, log_gains)
        return Candidate(gains, measure_margins(loop, space.controller(space.schema(**gains))))
    best = _detune_gains(loop, space, log_gains, seed)
    if any(best.rank[:SETTLING_CRITERIA]):
        for name in space.feedback_gains if best.margins.chatters else ():
            high = DERATING * best.gains[name]
            limits = min(space.ranges[name][0], high / 2), high
            space = space._replace(ranges=space.ranges | {name: limits})
        log_gains = _search_gains(loop, space, seed + (1 << 24), effort, style, repeats, log_gains)
        best = min(best, _detune_gains(loop, space, log_gains, seed), key=attrgetter("rank"))
    return best


def _round_gains(space: GainSpace, log_gains: np.ndarray) -> dict[str, Any]:
    gains = space.decode_gains(log_gains)
    rounded = {name: float(f"{gains[name]:.{DIGITS}g}") for name in space.ranges}
    return space.schema(**gains | rounded).model_dump()


def _detune_gains(loop: Loop, space: GainSpace, log_gains: np.ndarray, seed: int) -> Candidate:
    """Return the least detuned of the best-ranked candidates along `space.detuning`.

    A candidate that takes over `MAX_SLOWDOWN` times as long to settle is preferred only for
    settling more trials, and not for keeping the other tolerances.
    """
    log_factors = np.log([space.detuning.get(name, 1.0) for name in space.ranges])
    tests = [loop.list_trials(seed + ((n + 1) << 40)) for n in range(CHECK_REPEATS)]
    trials = [*chain(*tests[::2]), *space.apply_latency([*chain(*tests[1::2])])]
    candidates, max_settling_s = list[Candidate](), math.inf
    for step_count in DETUNING_STEPS:
        gains = _round_gains(space, log_gains + step_count * log_factors)
        controller = space.controller(space.schema(**gains))
        margins = measure_margins(loop, controller)
        summary = Run("", loop.simulate_responses(controller, trials)).summary
        max_settling_s = max_settling_s if step_count else MAX_SLOWDOWN * summary.settling_s
        is_slow = summary.settling_s > max_settling_s
        failures = margins.chatters, bool(margins.instability), margins.unsettled_count
        rank = *failures, summary.unsettled, is_slow, bool(summary.faults), bool(margins.faults)
        candidates.append(Candidate(gains, margins, rank))
        best = min(candidates, key=attrgetter("rank"))
        if not any(rank) or (is_slow and not margins.chatters and best.rank < rank):
            break
    return best


def _search_gains(
    loop: Loop,
    space: GainSpace,
    seed: int,
    effort: int,
    style: str,
    repeats: int,
    failed: np.ndarray | None = None,
) -> np.ndarray:
    """Return the logarithms of the gains. `failed` is an earlier result that did not settle."""
    trials = space.apply_latency(loop.list_tuning_trials(seed, 1 if space.start else repeats))
    if space.start:
        factor = space.budget_factor * max(effort, repeats)
        starts = space.start, *space.alternative_starts
        rows = np.log([[start[name] for name in space.ranges] for start in starts])
        budget = round(GENERATIONS * min(factor, 3)), round(POPULATION_SIZE * factor)
        return refine_gains(space, Refiner(loop, seed, trials=trials), rows, *budget)

    goal = GOALS[style]
    goal = goal._replace(overshoot=goal.overshoot * (loop.axis.resolution / HEADING.resolution))
    create_evaluator = SurrogateEvaluator if loop.create_batch(trials[:1]) else PlantEvaluator
    start = failed
    if loop.variants or start is None:
        start = search_globally(space, create_evaluator(loop, trials), goal, seed, effort)
    if not loop.variants and failed is None:
        return start
    refiner = Refiner(loop, seed, partial(compute_costs, goal=goal), trials)
    effort = max(effort, repeats)
    budget = MARGIN_GENERATIONS * min(effort, 3), MARGIN_POPULATION_SIZE * effort
    return refine_gains(space, refiner, start[None], *budget)


def tune_gains(
    loop: Loop, seed: int = 0, effort: int = 1, style: str = "best", repeats: int = 1
) -> Any:
    """The loop's gains. `effort` multiplies the search, and `repeats` its trials.

    `style` is a key of `GOALS`, and applies to the PID alone.

    Raises:
        UnstableControllerError: Every baseline fails the loop's margin test.
    """
    options = seed, effort, style, repeats
    return join_results(
        loop, {name: attempt_tuning(loop, name, *options) for name in loop.baseline_names}
    )


@cache
def tune_default_braking(robot: AnyRobot) -> dict[str, Any]:
    """The gains that a residual policy corrects, as `compare` takes them when it is given none."""
    loop = find_loop(robot=robot)
    if robot.is_car and not robot.tolerances:
        return loop.get_default_gains().braking.model_dump()
    return tune_baseline(loop, "braking")
