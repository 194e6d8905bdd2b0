"""The time-optimal limit: the best bang-bang command for each trial of the step test.

The command changes as fast as the guard allows: up (to `max_yaw_rate` at most), down through zero
into a reverse pulse that brakes against the lag, up into a pulse that stops the rebound, and down
to the value that cancels the drift. Unlike a controller, it knows the load and has no noise.
"""

from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy.optimize.elementwise import find_root

from ddpg_control.control.response import Responses
from ddpg_control.control.robot import Robot
from ddpg_control.control.tolerances import ToleranceSettings
from ddpg_control.control.values import Values
from ddpg_control.loops.heading.loop import HeadingLoop
from ddpg_control.loops.heading.trials import SIZES_DEG, create_heading_axis, create_step_trials
from ddpg_control.loops.loop import Loop
from ddpg_control.sim.ground_robot import get_measured_robot
from ddpg_control.sim.plant import Plant, Trial
from ddpg_control.tuning.surrogate import Surrogate

OVERSHOOT_TARGETS = (0.99, 0.99, 0.99, 0.98, 0.9, 0.6)
"""Fractions of the allowed overshoot, tried in order until no trial exceeds the allowed one."""
GRID_REFINEMENTS = 4
MAX_REPLANS, MIN_CALIBRATIONS = 2, 4
"""An MJCF's surrogate is calibrated after each target, at least `MIN_CALIBRATIONS` times.

After `MAX_REPLANS` targets, the pulses are fixed and only the braking time changes.
"""
PULSE_COST = 0.01
"""Breaks ties in settling time in favor of the shortest pulses."""


class SwitchTimes(NamedTuple):
    """Seconds, as arrays of shape (..., trial)."""

    zero: Values
    """When the falling command passes through zero."""
    reverse: np.ndarray
    """How long it continues to fall."""
    rebound: np.ndarray
    """How long it rises after passing zero again."""


class Optimum(NamedTuple):
    settling_s: np.ndarray
    """One for each of `trials(robot)`."""
    commands: np.ndarray | None
    """None if no bang-bang command settles; the times are then from `compute_unbraked_times`."""

    @property
    def settling_by_step_s(self) -> dict[str, float]:
        """The mean for each size of step, keyed by degrees."""
        means = self.settling_s.reshape(-1, len(SIZES_DEG), 2).mean(axis=(0, 2))
        return dict(zip(map(str, SIZES_DEG), means.tolist(), strict=True))


def get_ground_robot(owner: Loop | Surrogate) -> Robot:
    """This search serves the heading alone. The other loops compute their limit directly."""
    assert isinstance(owner.robot, Robot)
    return owner.robot


def run_open_loop(plant: Plant, trial: Trial, commands: np.ndarray) -> np.ndarray:
    """Return the plant's displacement under `commands`."""
    start = plant.reset(trial.condition, trial.seed)
    readings = [plant.step(command) for command in commands.tolist()]
    return np.unwrap([each.true_position - start.true_position for each in (start, *readings)])


def apply_command_limits(robot: Robot, requested: np.ndarray) -> np.ndarray:
    """Return the commands that the guard applies for the sequence `requested`."""
    applied = accumulate(
        requested, lambda previous, new: robot.limit_command(new, previous), initial=0.0
    )
    return np.array(list(applied)[1:])


def compute_drift_compensation(surrogate: Surrogate) -> np.ndarray:
    """Return each trial's command for zero yaw rate, rad/s."""
    model, conditions = (
        get_ground_robot(surrogate).model,
        [trial.condition for trial in surrogate.trials],
    )
    return np.array(
        [
            -each.mismatch / (model.get_turning(each.load).gain if model else 1)
            for each in conditions
        ]
    )


def build_commands(
    surrogate: Surrogate,
    switches: SwitchTimes,
    rows: slice | np.ndarray = slice(None),
    sample_count: int | None = None,
) -> np.ndarray:
    """Return the commands (..., trial, time), within the guard's limits by construction.

    `rows` selects the trial of each plan, and `sample_count` truncates the time axis.
    """
    robot, time = get_ground_robot(surrogate), surrogate.time[1:sample_count]
    sign = np.sign(surrogate.steps)[rows, None]
    zero, reverse, rebound = (value[..., None] for value in switches)
    # The command cannot change by more than its full range in one period.
    slope = min(robot.max_yaw_accel, 2 * robot.max_yaw_rate / robot.period)
    final_offset_s = sign * compute_drift_compensation(surrogate)[rows, None] / slope
    falling = zero - time
    stopping = np.minimum(
        -falling - 2 * reverse, np.maximum(falling + 2 * (reverse + rebound), final_offset_s)
    )
    ramps = slope * np.minimum(time, np.maximum(falling, stopping))
    return sign * ramps.clip(-robot.max_yaw_rate, robot.max_yaw_rate)


def compute_rest_index(surrogate: Surrogate, switches: SwitchTimes) -> np.ndarray:
    """Return the index of the sample by which the robot is at rest."""
    robot = get_measured_robot(get_ground_robot(surrogate))
    braking_s = robot.achievable_rate / robot.achievable_accel + 6 * robot.response_s
    rest_s = switches.zero + 2 * (switches.reverse + switches.rebound) + braking_s
    return (rest_s // robot.period).astype(int)


def hold_after_rest(
    surrogate: Surrogate, switches: SwitchTimes, displacement: np.ndarray
) -> np.ndarray:
    """Return `displacement`, constant once the robot is at rest, as under any feedback."""
    indices = np.minimum(
        np.arange(displacement.shape[-1]), compute_rest_index(surrogate, switches)[..., None]
    )
    return np.take_along_axis(displacement, indices, axis=-1)


def compute_max_overshoot(surrogate: Surrogate) -> np.ndarray:
    """Return a fraction of each step. It is within the band, since leaving that costs time."""
    tolerances, steps = surrogate.axis.tolerances, surrogate.steps
    return np.minimum(
        tolerances.compute_max_overshoot(steps), tolerances.compute_band(steps)
    ) / abs(steps)


def measure_settling(surrogate: Surrogate, batch: Responses) -> np.ndarray:
    """Return the settling times: infinite for excessive overshoot or an unsettled response."""
    scores = surrogate.compute_metrics(batch)
    is_valid = (scores.overshoot_pct <= 100 * compute_max_overshoot(surrogate)) & np.isfinite(
        scores.settling_s
    )
    return np.where(is_valid, scores.settling_s, np.inf)


def solve_braking_time(
    surrogate: Surrogate, target: float, pulses: SwitchTimes
) -> tuple[SwitchTimes, np.ndarray]:
    """Return the switch times for `pulses` and `target`, and the settling times."""
    batch, steps = surrogate.batch, surrogate.steps
    peaks = abs(steps) * (1 + target * compute_max_overshoot(surrogate))

    def compute_peak_error(
        zero: np.ndarray, reverse: np.ndarray, rebound: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        switches, rows = SwitchTimes(zero.ravel(), reverse.ravel(), rebound.ravel()), rows.ravel()
        rest_index = compute_rest_index(surrogate, switches)[:, None]
        displacement = batch.replay_commands(
            build_commands(surrogate, switches, rows, rest_index.max() + 2), rows
        )[0]
        displacement = (
            displacement + batch.position_residual[rows, : displacement.shape[1]]
        ) * np.sign(steps)[rows, None]
        peak = displacement.max(
            axis=1, where=np.arange(displacement.shape[1]) <= rest_index, initial=0
        )
        return ((peak - peaks[rows]) / abs(steps)[rows]).reshape(zero.shape)

    robot = get_measured_robot(get_ground_robot(surrogate))
    latest_s = 2 * (
        abs(steps) / robot.achievable_rate
        + robot.achievable_rate / robot.achievable_accel
        + robot.response_s
    )
    bracket, args = (0.0, latest_s + 3 * pulses.reverse), (*pulses[1:], np.arange(len(steps)))
    zero = np.nan_to_num(
        find_root(compute_peak_error, bracket, args=args, tolerances={"fatol": 1e-4}).x
    )
    commands = build_commands(surrogate, switches := pulses._replace(zero=zero))
    displacement = hold_after_rest(
        surrogate, switches, batch.replay_commands(commands)[0] + batch.position_residual
    )
    return switches, measure_settling(surrogate, Responses(displacement, commands))


def plan_switch_times(surrogate: Surrogate, target: float) -> SwitchTimes:
    """Return the best switch times, from refined grids of the reverse pulse for each rebound."""
    fractions = np.linspace(0, 0.8, 5)[:, None]
    width = get_measured_robot(get_ground_robot(surrogate)).response_s
    centre = np.full((1, len(fractions), len(surrogate.steps)), width)
    for _ in range(GRID_REFINEMENTS):
        reverse = np.maximum(centre + width * np.linspace(-1, 1, 7)[:, None, None], 0)
        switches, times = solve_braking_time(
            surrogate, target, SwitchTimes(0, reverse, fractions * reverse)
        )
        times += PULSE_COST * (switches.reverse + switches.rebound)
        centre, width = np.take_along_axis(reverse, times.argmin(axis=0)[None], axis=0), width / 3
    count = len(surrogate.steps)
    best = times.reshape(-1, count).argmin(axis=0), np.arange(count)
    return SwitchTimes(*(values.reshape(-1, count)[best] for values in switches))


def remove_dead_band(robot: Robot) -> Robot:
    """A controller can compensate for a dead band, so the limit is computed without it."""
    if robot.model is None:
        return robot
    uncertainty = robot.model.uncertainty.model_copy(update={"dead_band": 0.0})
    model = robot.model.model_copy(update={"dead_band": 0.0, "uncertainty": uncertainty})
    tolerances = ToleranceSettings(**create_heading_axis(robot).tolerances._asdict())
    return robot.model_copy(update={"model": model, "tolerances": tolerances})


def compute_unbraked_times(surrogate: Surrogate, plant: Plant) -> np.ndarray:
    """Return when a turn without braking first reaches the band: a looser bound for any robot."""
    times = []
    for trial in surrogate.trials:
        size, sign = abs(trial.step), np.sign(trial.step)
        requested = np.full(
            len(surrogate.time) - 1, sign * get_ground_robot(surrogate).max_yaw_rate
        )
        max_displacement = np.maximum.accumulate(
            sign
            * run_open_loop(
                plant, trial, apply_command_limits(get_ground_robot(surrogate), requested)
            )
        )
        times.append(
            np.interp(
                size - surrogate.axis.tolerances.compute_band(size),
                max_displacement,
                surrogate.time,
            )
        )
    return np.array(times)


def compute_optimum(robot: Robot) -> Optimum:
    """Plan on the surrogate, and return for each trial the plan that is best on the plant."""
    robot = remove_dead_band(robot)
    loop = HeadingLoop(robot)
    surrogate, plant = Surrogate(loop, create_step_trials(robot)), loop.plant
    if robot.learned_model:  # The search knows only the parametric model, so it gives no bound.
        return Optimum(compute_unbraked_times(surrogate, plant), None)
    min_times = np.full(len(surrogate.trials), np.inf)
    best_commands = np.zeros((len(surrogate.trials), len(surrogate.time) - 1))
    for attempt, target in enumerate(OVERSHOOT_TARGETS, 1):
        if attempt <= MAX_REPLANS:
            switches = plan_switch_times(surrogate, target)
        else:
            switches, _ = solve_braking_time(surrogate, target, switches)
        commands = build_commands(surrogate, switches)
        displacement = modelled = surrogate.batch.replay_commands(commands)[0]
        if robot.mjcf:
            runs = zip(surrogate.trials, commands, strict=True)
            displacement = np.array([run_open_loop(plant, *run) for run in runs])
        times = measure_settling(
            surrogate, Responses(hold_after_rest(surrogate, switches, displacement), commands)
        )
        is_better = times < min_times
        min_times[is_better], best_commands[is_better] = times[is_better], commands[is_better]
        if np.isfinite(min_times).all() and (robot.model or attempt >= MIN_CALIBRATIONS):
            return Optimum(min_times, best_commands)
        surrogate.batch.position_residual = displacement - modelled
    return Optimum(compute_unbraked_times(surrogate, plant), None)


def compute_optimal_times(robot: Robot) -> dict[str, float]:
    """Return the minimum mean settling time for each step size, s, keyed by degrees."""
    return compute_optimum(robot).settling_by_step_s
