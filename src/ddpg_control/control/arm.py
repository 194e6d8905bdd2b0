"""The Fetch arm's constants and Cartesian PID. Positions are in metres, in the world frame."""

import numpy as np
from pydantic import Field

from ddpg_control.control.controller import Measurement
from ddpg_control.control.pid import Pid, PidGains

REACH = "fetch_reach"
PERIOD = 0.04
MAX_DISPLACEMENT = 0.05
"""The offset of the target from the gripper for an action of 1, m."""
TOLERANCE = 0.05
"""A goal is reached within this distance, m."""
FULL_SPEED = MAX_DISPLACEMENT / PERIOD
"""The commanded speed for an action of 1, m/s."""
HOLD_PERIODS = 50
"""The number of periods for which the step test holds each goal."""
GRIPPER, ACHIEVED, DESIRED = slice(0, 3), slice(-6, -3), slice(-3, None)
"""Positions in a flat observation. The achieved goal is the object's, or else the gripper's."""
REACH_VELOCITY = slice(5, 8)
"""The gripper's velocity in a flat `fetch_reach` observation, m per period."""


class CartesianGains(PidGains):
    kd: float = Field(0.0, gt=-1, description="Derivative gain, on the gripper's velocity")
    i_limit: float = Field(0.1, ge=0, description="Limit of the integral term, m/s")


class CartesianPid:
    """A `Pid` on each of x, y and z, from position error (m) to velocity (m/s)."""

    period, max_command = PERIOD, FULL_SPEED

    def __init__(self, gains: PidGains) -> None:
        self._pid = Pid(gains, self)
        self.reset()

    @property
    def gains(self) -> PidGains:
        return self._pid.gains

    @gains.setter
    def gains(self, gains: PidGains) -> None:
        self._pid.gains = gains

    def reset(self) -> None:
        self._velocity = np.zeros(3)
        self._pid.reset()

    def command(self, observation: np.ndarray) -> np.ndarray:
        """The action for a flat observation of `fetch_reach`."""
        error = (observation[DESIRED] - observation[GRIPPER]).astype(float)
        rate = (observation[REACH_VELOCITY] / PERIOD).astype(float)
        self._velocity = self._pid.command(Measurement(error, rate, self._velocity))
        return np.array([*self._velocity, 0], np.float32) / np.float32(FULL_SPEED)
