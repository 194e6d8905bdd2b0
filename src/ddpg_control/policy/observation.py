"""The heading task's observation, built in one place for the simulator and the nodes."""

import math

import numpy as np

from ddpg_control.control.controller import Measurement
from ddpg_control.control.planner import Planner
from ddpg_control.control.robot import Robot
from ddpg_control.policy.policy import PLAN_SIZE, Actor

ERROR, RATE, COMMANDS = 0, 1, 2
"""Columns: heading error, yaw rate, then the applied commands, newest first.

For a policy that corrects the braking curve, that curve's `Plan` follows them.
"""


def compute_observation_size(robot: Robot) -> int:
    """Return the size without a plan: it holds every command within the delay, and one more."""
    delay = robot.model.delay_s + robot.model.uncertainty.delay_s if robot.model else robot.period
    return COMMANDS + max(math.ceil(delay / robot.period - 1e-6), 2) + 1


class Observer:
    """Converts each period's measurement into the observation."""

    def __init__(self, size: int, planner: Planner | None = None) -> None:
        """`size` does not count the plan, which is added if there is a `planner`."""
        self._last_observation, self._planner = np.zeros(size, np.float32), planner

    def reset(self) -> None:
        self._last_observation = np.zeros_like(self._last_observation)
        if self._planner:
            self._planner.reset()

    def __call__(self, measurement: Measurement) -> np.ndarray:
        # Rounding to 1 µrad removes the round-off of converting a heading to and from a quaternion.
        rounded = measurement._replace(error=round(measurement.error, 6))
        history = self._last_observation[COMMANDS:-1]
        self._last_observation = np.array((*rounded[:3], *history), np.float32)
        plan = self._planner(rounded) if self._planner else ()
        return np.array((*self._last_observation, *plan), np.float32)


class PolicyController:
    """An actor that observes the `Observer`'s output, as a `Controller`.

    A plan accounts for a moving reference. An actor without a plan observes the rate and the
    commands relative to the reference, and the reference's rate is added as a feed-forward term.
    """

    def __init__(self, policy: Actor) -> None:
        self.policy, self.planner, robot = policy, policy.spec.planner(), policy.spec.robot
        size = policy.observation_size - PLAN_SIZE * bool(self.planner)
        self._observer = Observer(size, self.planner)
        self._gain = robot.model.gain if isinstance(robot, Robot) and robot.model else 1.0

    def reset(self) -> None:
        self._observer.reset()

    def command(self, measurement: Measurement) -> float:
        observation, feedforward = self._observer(measurement), 0.0
        if measurement.reference_rate and not self.planner:
            feedforward = measurement.reference_rate / self._gain
            observation[RATE] -= measurement.reference_rate
            observation[COMMANDS:] -= feedforward
        return float(self.policy.act(observation)[0]) + feedforward
