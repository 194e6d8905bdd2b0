"""The features, action scale and reward of a heading policy."""

from itertools import pairwise
from types import ModuleType

import numpy as np

from ddpg_control.control.robot import Robot, Uncertainty
from ddpg_control.policy.observation import ERROR, RATE, compute_observation_size
from ddpg_control.sim.task import Array, Features

BANDS = (0.003, 0.45), (0.01, 0.6), (0.045, 1.6)
"""Width in rad, and the cost of being outside it: the steady error limit and the settling bands."""
MIN_ERROR_SCALE = 0.003
"""rad. An overshoot of this size is about the limit on the smallest step."""
DIVERGENCE_WEIGHT, OVERSPEED_WEIGHT = 0.8, 0.7
FITTED_MARGIN = 2.0
"""Multiplies the cost of moving away from the setpoint, as a margin when the model is a fit."""


def compute_max_action(robot: Robot) -> float:
    """The action is the change of the command, up to this, rad/s.

    Full acceleration is then one end of the action's range, and a constant command its middle.
    """
    return min(robot.max_change, robot.max_yaw_rate / 2)


def compute_horizon_s(robot: Robot) -> float:
    """About how long a command affects the outcome: part of a stop, plus the delay and the lag."""
    return 0.55 * robot.achievable_rate / robot.achievable_accel + 2 * robot.response_s


def _estimate_stopping_angle(robot: Robot, rate: Array) -> Array:
    """The approximate stopping angle from `rate`, in the worst case of the uncertainty, rad."""
    uncertainty = robot.model.uncertainty if robot.model else Uncertainty()
    coasting_s = 0.6 * robot.response_s + 2 * (uncertainty.lag_s + uncertainty.delay_s)
    accel = max(robot.achievable_accel - uncertainty.accel_limit, robot.achievable_accel / 2)
    return rate * (rate / (2 * accel)).clip(min=coasting_s)


def compute_heading_reward(
    robot: Robot, observations: Array, next_observations: Array, xp: ModuleType
) -> tuple[Array, Array]:
    """The reward, which is 0 at rest on the setpoint, and no termination.

    It penalises time outside each band, a growing error, and a rate whose stopping angle exceeds
    the error. The last two terms limit overshoot.
    """
    error = xp.abs(next_observations[..., ERROR])
    closing_rate = next_observations[..., RATE] * xp.sign(next_observations[..., ERROR])
    scale = max(MIN_ERROR_SCALE, 3 * robot.noise[0])  # A scale below the noise causes jitter.
    cost = error + sum(
        weight * error**2 / (error**2 + max(band, scale) ** 2) for band, weight in BANDS
    )
    error_growth = (-closing_rate * robot.period).clip(min=0)
    weight = DIVERGENCE_WEIGHT * (FITTED_MARGIN if robot.model else 1)
    cost = cost + weight * xp.log1p(error_growth / scale) * error / (error + scale)
    overshoot = (_estimate_stopping_angle(robot, closing_rate.clip(min=0)) - error).clip(min=0)
    cost = cost + OVERSPEED_WEIGHT * xp.log1p(overshoot / scale)
    return -0.1 * cost, cost < 0


def create_heading_features(robot: Robot) -> Features:
    """The error at many scales, so that one small network serves 170° and 0.1° alike."""
    error, rate, *commands = np.eye(compute_observation_size(robot))
    max_action = compute_max_action(robot)
    predicted_error = error - robot.response_s * (commands[0] + commands[1] + rate) / 3
    columns = [
        (predicted_error, 10),
        *((predicted_error * scale, 1) for scale in (3, 9, 27, 81)),
        *((error * scale, 1) for scale in (64, 256)),
        (commands[0] * 2 / robot.max_yaw_rate, 10),
        (commands[0] / max_action, 1),
        # The difference between the rate and the commands indicates the load and the drift.
        ((rate - commands[-2]) / max_action, 2),
        ((rate - (commands[-2] + commands[-1]) / 2) * 10, 1),
        *(((newer - older) / max_action, 3) for newer, older in pairwise(commands)),
    ]
    matrix, saturation = (np.array(part, float).T for part in zip(*columns, strict=True))
    return Features(matrix, saturation)
