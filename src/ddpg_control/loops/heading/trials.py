"""The step test: the same steps under the same conditions for every controller."""

import math
from itertools import product

import numpy as np

from ddpg_control.control.axis import HEADING, Axis
from ddpg_control.control.robot import Robot
from ddpg_control.errors import InputError
from ddpg_control.sim.ground_robot import get_measured_robot, list_conditions
from ddpg_control.sim.plant import Trial

SIZES_DEG = (10, 20, 45, 90, 135, 170)
STEPS = tuple(math.radians(sign * size) for size in SIZES_DEG for sign in (1, -1))
MIN_HOLD_S, MAX_HOLD_S = 4, 120
REPEAT_COUNTS = (10, 6, 3, 3, 2, 2)
"""How often the tuner repeats each size of step. Noise matters most to the small ones."""


def create_heading_axis(robot: Robot) -> Axis:
    """The heading, with the tolerances of this robot's step test.

    They are the defaults, widened to what its sensor and dead band permit, then overridden by
    its file. Raises `InputError` for a band that is as wide as the smallest step.
    """
    tolerances, model = HEADING.tolerances, robot.model
    if model:
        dead_band = model.dead_band + model.uncertainty.dead_band
        min_displacement = model.gain * dead_band * robot.period
        tolerances = tolerances.widen_for_noise(*robot.noise, dead_band, min_displacement)
    if robot.tolerances and (robot.tolerances.band or 0) >= STEPS[0]:
        raise InputError(
            f"robot '{robot.name}': tolerances.band is {robot.tolerances.band:g} rad, which is "
            f"more than the smallest step of {SIZES_DEG[0]}°; give it in rad, not in degrees"
        )
    return HEADING._replace(tolerances=tolerances.apply_settings(robot.tolerances))


def compute_hold_s(robot: Robot) -> float:
    """The hold, in whole periods: the largest turn, its settling, and 1 s at steady state."""
    robot = get_measured_robot(robot)
    turn_s = max(STEPS) / robot.achievable_rate + robot.achievable_rate / robot.achievable_accel
    required_s = max(math.ceil(1.25 * turn_s + 8 * robot.response_s + 1), MIN_HOLD_S)
    if required_s > MAX_HOLD_S:
        raise InputError(
            f"robot '{robot.name}' is too slow for the step test: a step would last {required_s} "
            f"s, and the limit is {MAX_HOLD_S} s; check that its limits are in rad/s and rad/s²"
        )
    return round(required_s / robot.period) * robot.period


def create_step_trials(robot: Robot, seed: int = 0) -> list[Trial]:
    """Every step under every condition, one condition after another."""
    cases = list(product(list_conditions(robot), STEPS))
    seeds = np.random.SeedSequence(seed).generate_state(len(cases)) // 2
    return [
        Trial(step, condition, int(noise_seed), compute_hold_s(robot))
        for (condition, step), noise_seed in zip(cases, seeds, strict=True)
    ]


def create_tuning_trials(robot: Robot, seed: int, repeats: int = 1) -> list[Trial]:
    """Repeats of the step test, on noise that no report uses."""
    first_seed = 2**32 + repeats * max(REPEAT_COUNTS) * seed
    return [
        trial
        for repeat in range(repeats * max(REPEAT_COUNTS))
        for trial in create_step_trials(robot, first_seed + repeat)
        if repeat < repeats * REPEAT_COUNTS[STEPS.index(trial.step) // 2]
    ]
