"""An arm's limits, and its stop, which repeats the last command."""

import numpy as np

from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.control.values import clip
from ddpg_control.safety.monitor import Command, Envelope, Sample, is_finite
from ddpg_control.safety.servo.monitors import (
    DivergenceMonitor,
    FollowingMonitor,
    compute_tolerances,
)

RETREAT_SPEED_FRACTION = 0.25
"""Of `max_velocity`: the speed at which a blocked joint's command retreats."""


def create_sample(stamp: int, position: np.ndarray, window: np.ndarray) -> Sample:
    """Return the guard's view of a measurement. `window` is the reference, and may have no rows."""
    return Sample(stamp, (window[0] if len(window) else np.nan) - position, 0.0, position)


class ServoEnvelope(Envelope):
    """Every vector holds the robot file's joints, followed by the joints that are passed through.

    A stop repeats the last command. That includes the offset which bears the load, so the arm
    neither jumps nor sags, and it needs no encoder. Before the first command nothing is sent.

    Args:
        blocked_travel: How far a command may move while its joint does not, rad.
        lockstep: The simulator waits for a command, so a stop sends one even before the first.

    Attributes:
        command: The command in force; None while it is unknown.
    """

    sensor = "servo_sensor"
    requires_hold = True
    min_takeover_s = 0.1

    def __init__(self, robot: ArmRobot, blocked_travel: float, lockstep: bool = False) -> None:
        self.period, self._limits, self._lockstep = robot.period, robot.limits, lockstep
        self._count = len(robot.joints)
        tolerances = compute_tolerances(robot, blocked_travel)
        self._following = FollowingMonitor(robot, tolerances)
        self.monitors = [self._following, DivergenceMonitor(robot, tolerances)]
        self.command: np.ndarray | None = None
        self._sample = Sample(0, np.nan, np.nan, np.nan)

    def record_sample(self, time: float, sample: Sample) -> None:
        self._sample = sample

    def record_command(self, time: float, command: Command) -> None:
        self.command = command.value

    def limit_command(self, requested: Command, applied: Command, seconds: float) -> Command:
        """`requested` has the robot file's joints only. The speed limit has priority."""
        limits, sample, count = self._limits, self._sample, self._count
        command = sample.position + sample.error
        previous = (sample.position if self.command is None else self.command)[:count]
        max_change = limits.max_change * seconds / self.period
        offset = clip(requested.value - command[:count], -limits.max_offset, limits.max_offset)
        target = clip(command[:count] + offset, limits.lower, limits.upper)
        command[:count] = clip(target, previous - max_change, previous + max_change)
        return Command(command)

    def get_safe_command(self, time: float) -> Command | None:
        if self.command is None:
            position = self._sample.position
            return Command(position) if self._lockstep and is_finite(position) else None
        command, max_change = self.command.copy(), RETREAT_SPEED_FRACTION * self._limits.max_change
        command[: self._count] += clip(self._compute_retreat(), -max_change, max_change)
        return Command(command)

    def is_at_rest(self, time: float) -> bool:
        return bool(np.abs(self._compute_retreat()).max() < 1e-9)

    def _compute_retreat(self) -> np.ndarray:
        """Return the distance that each joint's command has yet to retreat."""
        if self.command is None:
            return np.zeros(self._count)
        distance = self._following.retreat_commands - self.command[: self._count]
        return np.where(np.isnan(distance), 0.0, distance)
