"""The heading loop's limits and monitors."""

import math

from ddpg_control.control.robot import Robot
from ddpg_control.safety.divergence import DIVERGENCE_MONITORS, DivergenceSettings
from ddpg_control.safety.monitor import Command, Envelope
from ddpg_control.safety.response import ResponseMonitor

STOP = Command(0.0, 0.0)


class HeadingEnvelope(Envelope):
    """The `Envelope` of a ground robot that is commanded by yaw rate.

    Args:
        lockstep: The robot is a simulator that accepts every command, so none is restricted.
    """

    sensor = "heading_sensor"

    def __init__(self, settings: DivergenceSettings, robot: Robot, lockstep: bool = False) -> None:
        self._robot, self.period = robot, robot.period
        self.monitors = [
            ResponseMonitor(robot, settings.stuck_s, restricts=not lockstep),
            *(monitor_class(settings, robot) for monitor_class in DIVERGENCE_MONITORS),
        ]

    def limit_command(self, requested: Command, applied: Command, seconds: float) -> Command:
        robot, max_change = self._robot, self._robot.max_yaw_accel * seconds
        rate = min(max(requested.value, applied.value - max_change), applied.value + max_change)
        max_speed = robot.max_speed
        speed = requested.speed
        speed = min(max(speed, -max_speed), max_speed) if math.isfinite(speed) else 0.0
        return Command(robot.limit_command(rate, applied.value), speed)

    def get_safe_command(self, time: float) -> Command:
        return STOP
