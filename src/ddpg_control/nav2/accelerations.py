"""Chooses each yaw acceleration limit by simulating it, so that turns start and stops stay short.

Most of these limits act on the difference between the command and the measured rate. A value
that matches the robot's real acceleration can then keep every command inside the dead band, and
slow every stop.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ddpg_control.errors import InputError
from ddpg_control.models.turning import Turning
from ddpg_control.nav2.base_limits import Bound, create_lower_bound
from ddpg_control.nav2.document import ValueNode
from ddpg_control.nav2.editor import NumericValue, ParameterEditor
from ddpg_control.nav2.simulation import OPEN_LOOP, Limiter, simulate_limiter

CANDIDATES = tuple(
    float(f"{digits}e{power}") for power in range(-3, 3) for digits in range(10, 100)
)
"""Every value of two significant digits from 0.01 to 9,900 rad/s²."""
MIN_USEFUL_RATE = 0.3
"""A rotation in place must reach this, if the base and the maximum command allow it, rad/s."""
MAX_LIMIT_COUNT = 2000


class Effect(Enum):
    """What an acceleration limit acts on."""

    START = auto()
    STOP = auto()
    START_AND_STOP = auto()
    ROTATION = auto()
    """The start of a turn that brakes along √(2·a·remaining angle). A lower limit brakes earlier,
    so this one is raised only as far as a start needs."""


class Failure(Enum):
    """Why a value is rejected. Each completes the sentence "With a lower value, ..."."""

    NO_START = "no command leaves the dead band, so the robot cannot start a turn"
    SLOW_TURN = "the commands stay too near the measured rate, and the robot turns too slowly"
    NO_STOP = "the robot takes too long to stop turning"
    LONGER_STOP = "the robot would stop later than before"
    SCALED_SPEED = (
        "scale_velocities would lengthen the forward stops, now that a controller may request "
        "larger changes of yaw rate"
    )


class Stage(Enum):
    """Where on the command path a limit acts."""

    BEFORE_SMOOTHER = auto()
    SMOOTHER = auto()
    SCALING_SMOOTHER = auto()
    """With `scale_velocities`, the most constrained axis limits the change of every axis."""
    AFTER_SMOOTHER = auto()


@dataclass(frozen=True)
class AccelerationLimit:
    """A parameter whose value `correct_accelerations` chooses.

    Attributes:
        editor: The node or plugin that has the parameter.
        name: Its name there.
        default: Upstream's default, rad/s².
        limiter: The law in which it acts.
        effect: What it limits.
        target: The preferred value, if the file's is higher or is zero.
        sign: The sign that the value must have.
        stage: Its position relative to the velocity smoother.
        closed_loop_switch: A parameter to set to false if that avoids exceeding `target`.
    """

    editor: ParameterEditor
    name: str
    default: NumericValue
    limiter: Limiter
    effect: Effect
    target: Bound
    sign: int = 1
    stage: Stage = Stage.BEFORE_SMOOTHER
    closed_loop_switch: str | None = None


class Solution(NamedTuple):
    """The lowest acceptable magnitude of a limit.

    Attributes:
        original: The file's value, rad/s².
        value: rad/s². The original value if no candidate is acceptable.
        failure: Why the next lower candidate is rejected; None if `value` is the lowest tried.
        turn_rate: The yaw rate that a turn from rest reaches with `value`, rad/s.
        is_slow: Whether that is too slow to be useful.
    """

    original: float
    value: float
    failure: Failure | None
    turn_rate: float
    is_slow: bool


def correct_accelerations(limits: Sequence[AccelerationLimit]) -> None:
    """Set each limit as near to its target as the simulation allows, and note the exceptions.

    Raises:
        InputError: There are more than `MAX_LIMIT_COUNT` limits, or one is a quoted number.
    """
    if len(limits) > MAX_LIMIT_COUNT:
        raise InputError(f"more than the limit of {MAX_LIMIT_COUNT} acceleration parameters")
    # Several controllers can read one value, which must then satisfy all of them.
    groups: dict[ValueNode | str, list[tuple[AccelerationLimit, Solution]]] = {}
    for limit in limits:
        editor = limit.editor
        values = editor.find_values(limit.name)
        original = editor.get_magnitude(limit.name, limit.default)
        if original is not None and (values or editor.adds_missing):
            key = values[-1] if values else editor.get_full_name(limit.name)
            groups.setdefault(key, []).append((limit, _solve_limit(limit, original)))
    solved = [max(group, key=lambda pair: pair[1].value) for group in groups.values()]
    for limit, solution in solved:
        if limit.stage is Stage.SCALING_SMOOTHER:
            solution = _match_controllers(limit, solution, solved)
        _apply_solution(limit, solution)


def _match_controllers(
    limit: AccelerationLimit, solution: Solution, solved: list[tuple[AccelerationLimit, Solution]]
) -> Solution:
    """Raise a scaling smoother's yaw limit by the factor by which a controller's was raised."""
    factors = [
        other.value / other.original
        for source, other in solved
        if source.stage is Stage.BEFORE_SMOOTHER
        and other.value > other.original > 0
        and (limit.effect is Effect.START or source.effect is Effect.START_AND_STOP)
    ]
    value = create_lower_bound(solution.original * max(factors, default=0.0), "").value
    if value <= solution.value:
        return solution
    return solution._replace(value=value, failure=Failure.SCALED_SPEED)


def _solve_limit(limit: AccelerationLimit, original: float) -> Solution:
    base, switch = limit.editor.base, limit.closed_loop_switch
    # A scaling smoother limits its forward deceleration in proportion to its yaw limits.
    is_fixed = limit.effect is Effect.STOP or limit.stage is Stage.SCALING_SMOOTHER
    target = original if is_fixed and original else limit.target.value
    model = base.model.get_turning()
    solution = _search_candidates(
        limit.limiter, limit.effect, model, base.min_command.value, original, target
    )
    if switch and (solution.failure or solution.is_slow):
        reason = (
            "In closed loop each command is the measured rate plus one period of acceleration. "
            "That is too little for this robot's dead band or gain, so its turns would stall."
        )
        limit.editor.set_value(switch, True, False, reason)
        limiter = limit.limiter._replace(feedback_window_s=OPEN_LOOP)
        return _solve_limit(replace(limit, limiter=limiter, closed_loop_switch=None), original)
    return solution


@lru_cache(maxsize=256)
def _search_candidates(
    limiter: Limiter,
    effect: Effect,
    base: Turning,
    min_command: float,
    original: float,
    target: float,
) -> Solution:
    """The lowest candidate, from the lesser of `original` and `target` up, that passes."""
    lowest = min(original or target, target)
    values = np.array(sorted(each for each in {*CANDIDATES, original, target} if each >= lowest))
    response = simulate_limiter(limiter, base, min_command, values)
    original_index, is_lower = int(np.searchsorted(values, original)), values < original
    is_slow = response.turn_rate < min(MIN_USEFUL_RATE, 0.9 * response.turn_rate[-1])

    failures = {}
    if effect is not Effect.STOP:
        failures[Failure.NO_START] = response.turn_rate <= 0
        failures[Failure.SLOW_TURN] = is_slow & (is_lower | (effect is not Effect.ROTATION))
    if effect in (Effect.STOP, Effect.START_AND_STOP):
        excess = response.stop_angles - response.stop_angles[:, [original_index]]
        # An open-loop ramp is always longer, even if by less than the simulation's time step.
        is_longer = np.any(excess > 1e-9, axis=0) | (limiter.feedback_window_s == OPEN_LOOP)
        failures[Failure.LONGER_STOP] = is_lower & is_longer
        failures[Failure.NO_STOP] = ~response.is_stopped

    passing = np.flatnonzero(~np.any(list(failures.values()), axis=0))
    index = int(passing[0]) if passing.size else original_index
    failure = next((each for each, fails in failures.items() if index and fails[index - 1]), None)
    turn_rate = float(response.turn_rate[index])
    is_too_slow = bool(is_slow[index]) or not turn_rate
    return Solution(original, float(values[index]), failure, turn_rate, is_too_slow)


def _apply_solution(limit: AccelerationLimit, solution: Solution) -> None:
    editor, name, target = limit.editor, limit.name, limit.target
    original = solution.original
    explanation = f"With a lower value, {solution.failure.value}." if solution.failure else ""
    reasons = [
        "A limit of 0 never lets the yaw rate change." if not original else "",
        target.reason if solution.value < original or not solution.failure else "",
        explanation,
    ]
    bound = Bound(solution.value, " ".join(filter(None, reasons)))
    editor.clamp_magnitude(name, limit.default, [bound], bound, sign=limit.sign)
    if not editor.adds_missing or limit.effect is Effect.STOP:
        return
    if solution.is_slow:
        editor.add_note(
            name,
            f"lets a turn in place reach only {solution.turn_rate:.2g} rad/s. Nav2 commands the "
            "measured rate plus one period of this acceleration, and the robot achieves too little "
            "of that. Correct its gain, or raise this value and check the overshoot.",
        )
    if original >= solution.value > target.value:
        editor.add_note(
            name,
            f"stays above the {target.value:g} rad/s² that the robot can follow. "
            + (explanation or "With a lower value, the robot's forward stops would be longer."),
        )
