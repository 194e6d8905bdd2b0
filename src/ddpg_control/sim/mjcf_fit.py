"""Measures how an MJCF robot turns, by driving it in MuJoCo. Results are cached for the process."""

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares, nnls

from ddpg_control.control.robot import Misfit, Robot
from ddpg_control.errors import InputError
from ddpg_control.models.model import Model, Simulator
from ddpg_control.models.turning import Turning, Wheels, create_turning_model
from ddpg_control.sim.mjcf_plant import MjcfPlant
from ddpg_control.sim.plant import Condition

COMMAND_FRACTIONS = (1.0, 0.5, 0.25, 0.1)
"""The commands that are held, as fractions of `max_yaw_rate`."""
SETTLING_S, MAX_RISE_S = 0.5, 16.0
DEAD_BAND_RATE_FRACTION = 0.1
"""A robot that turns at less than this fraction of what its gain predicts is in its dead band."""
MIN_GAIN = 0.04
"""A lower gain is only creep, which MuJoCo's soft friction always allows."""


class MjcfFit(NamedTuple):
    turning: Turning
    misfit: Misfit


@lru_cache(maxsize=1)
def _get_plant(robot: Robot) -> MjcfPlant:
    assert robot.mjcf
    return MjcfPlant(robot.mjcf, robot.period)


def list_idle_wheels(robot: Robot) -> list[str]:
    """The joints of motorised wheels that the robot file does not name. They act as brakes."""
    return _get_plant(robot).idle_wheels


@cache
def measure_speed(robot: Robot, requested_speed: float) -> float:
    """The forward speed after 3 s of commanding `requested_speed`, m/s."""
    plant = _get_plant(robot)
    plant.reset(Condition(), 0)
    for _ in range(round(3 / robot.period)):
        plant.step(0.0, requested_speed)
    return plant.get_odometry().speed


def _create_pulse(robot: Robot, level: float, period_count: int, total_count: int) -> np.ndarray:
    """`total_count` commands: `level` for `period_count`, then zero, within the limits."""
    commands = [0.0]
    for k in range(total_count):
        commands.append(robot.limit_command(level * (k < period_count), commands[-1]))
    return np.array(commands[1:])


def _measure_rates(robot: Robot, condition: Condition, commands: np.ndarray) -> np.ndarray:
    """The true mean yaw rate in each period of `commands`, rad/s."""
    plant = _get_plant(robot)
    readings = [plant.reset(condition, 0)]
    readings += [plant.step(command, condition.speed) for command in commands.tolist()]
    return np.diff(np.unwrap([reading.true_position for reading in readings])) / robot.period


def _simulate_rates(model: Model, commands: np.ndarray, drift: float) -> np.ndarray:
    """The model's mean yaw rate in each period of `commands`, rad/s."""
    simulator = Simulator(model, model.start_at_rest())
    headings = [simulator.step((command, 0.0, drift))[0] for command in commands.tolist()]
    return np.diff(headings, prepend=0.0) / model.period


def _compute_steady_rate(rates: np.ndarray) -> float:
    return float(rates[-max(len(rates) // 4, 1) :].mean())


def _measure_max_rate(robot: Robot, condition: Condition) -> tuple[float, int]:
    """The steady yaw rate under the largest command, and its rise time in periods."""
    duration_s = 2 * min(robot.max_yaw_rate / robot.max_yaw_accel + SETTLING_S, MAX_RISE_S)
    while True:
        count = math.ceil(duration_s / robot.period)
        commands = _create_pulse(robot, robot.max_yaw_rate, count, count)
        rates = _measure_rates(robot, condition, commands)
        rates -= condition.mismatch
        max_rate = _compute_steady_rate(rates)
        is_steady = max_rate < 1.05 * _compute_steady_rate(rates[: count * 3 // 4])
        if is_steady or duration_s > MAX_RISE_S:
            return max_rate, int(np.argmax(rates >= 0.95 * max_rate)) + 1
        duration_s *= 2


def _measure_dead_band(robot: Robot, condition: Condition, gain: float, period_count: int) -> float:
    """The smallest command that turns the robot, rad/s: 0 if even 2% of the limit does."""

    def is_turning(command: float) -> bool:
        commands = _create_pulse(robot, command, period_count, period_count)
        rates = _measure_rates(robot, condition, commands)
        return _compute_steady_rate(rates) > DEAD_BAND_RATE_FRACTION * gain * command

    condition = Condition(condition.load, condition.speed)
    low, high = 0.02 * robot.max_yaw_rate, robot.max_yaw_rate
    if is_turning(low):
        return 0.0
    for _ in range(7):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if is_turning(middle) else (middle, high)
    return high


def measure_misfit(measured: np.ndarray, modelled: np.ndarray, decay: float) -> Misfit:
    """From the yaw rates [drive, period] of a robot and of its model, under the same commands.

    `decay` is the fraction of an error that the model's lag carries into the next period. The rest
    is the innovation, whose square is regressed on the squares of the yaw rate and of its change.
    """
    errors = measured - modelled
    innovations = errors[:, 1:] - decay * errors[:, :-1]
    max_rates = np.maximum(abs(modelled[:, 1:]), abs(modelled[:, :-1]))
    regressors = np.column_stack([max_rates.ravel(), np.diff(modelled).ravel()])
    rate, change = np.sqrt(nnls(regressors**2, innovations.ravel() ** 2)[0]).tolist()
    return Misfit(rate=rate, change=change)


@cache
def fit_turning(robot: Robot, condition: Condition) -> MjcfFit:
    """The turning model that best follows the MJCF under `condition`, and its misfit.

    It is fitted by least squares to the yaw rate under held commands of several sizes, and under
    short pulses. The delay is the simulator's: one period.

    Raises:
        InputError: The MJCF cannot be loaded, or its gain is below `MIN_GAIN`.
    """
    max_rate, rise_periods = _measure_max_rate(robot, condition)
    gain, period = max_rate / robot.max_yaw_rate, robot.period
    if gain < MIN_GAIN:
        remedy = (
            "check the signs and sizes in 'actuators', and set 'cruise_speed' if it cannot turn "
            "in place"
            if robot.mjcf and robot.mjcf.actuators
            else "name all its driven wheels, and check its actuators and the friction of its "
            "wheels and casters"
        )
        raise InputError(
            f"robot '{robot.name}' turns at {max_rate:.2g} rad/s in MuJoCo when commanded "
            f"{robot.max_yaw_rate:g} rad/s at {condition.speed:.2g} m/s; {remedy}"
        )
    hold_periods = rise_periods + math.ceil(SETTLING_S / period)
    pulses = [(level, hold_periods) for level in COMMAND_FRACTIONS]
    pulses += [(1.0, rise_periods // 4 + 1), (1.0, rise_periods // 2 + 1)]
    max_command, total_count = robot.max_yaw_rate, 2 * hold_periods
    commands = np.array([_create_pulse(robot, a * max_command, n, total_count) for a, n in pulses])
    rates = np.array([_measure_rates(robot, condition, row) for row in commands])
    dead_band = _measure_dead_band(robot, condition, gain, hold_periods)

    def decode_turning(log_values: np.ndarray) -> Turning:
        gain, lag_s, rate_limit, accel_limit = np.exp(log_values).tolist()
        return Turning(gain, lag_s, period, rate_limit, accel_limit, dead_band)

    def simulate_candidate(log_values: np.ndarray) -> np.ndarray:
        candidate = create_turning_model(decode_turning(log_values), Wheels(), period)
        return np.array([_simulate_rates(candidate, row, condition.mismatch) for row in commands])

    def compute_residuals(log_values: np.ndarray) -> np.ndarray:
        return (simulate_candidate(log_values) - rates).ravel()

    # Each limit starts where it binds, or the fit would have a zero gradient for it.
    slope = max(_compute_steady_rate(rates[1, :hold_periods]) / commands[1].max(), gain)
    accel = min(0.95 * max_rate / (rise_periods * period), 0.9 * gain * robot.max_yaw_accel)
    initial = np.log([slope, 0.025, 0.98 * max_rate, accel])
    half_range = np.array([1.0, 5.0, 1.0, 3.0])
    bounds = initial - half_range, initial + half_range
    fit = least_squares(compute_residuals, initial, bounds=bounds, max_nfev=20, ftol=1e-3)
    turning = Turning(*map(float, decode_turning(fit.x)))
    decay = math.exp(-period / turning.lag_s)
    return MjcfFit(turning, measure_misfit(rates, simulate_candidate(fit.x), decay))
