"""The tracking test: two sines and a ramp, each scaled to the robot's limits."""

import math

from ddpg_control.control.reference import Reference
from ddpg_control.control.robot import Robot
from ddpg_control.sim.plant import Condition, Trial

SINES = ((math.radians(30), 0.2), (math.radians(10), 0.5))
"""Amplitudes in rad, and frequencies in Hz."""
SLOPE = math.radians(20)
HOLD_S = 10.0
"""Whole cycles of both sines."""
LIMIT_FRACTION = 0.6
"""A trajectory may need this fraction of the robot's achievable rate and acceleration."""


def create_tracking_trials(robot: Robot, seed: int = 0) -> list[Trial]:
    lag_s = robot.model.lag_s if robot.model else 0.0
    references = []
    for amplitude, hertz in SINES:
        omega = math.tau * hertz
        # The lag attenuates the command, so its amplitude must exceed the yaw rate's.
        max_rate = LIMIT_FRACTION * min(robot.achievable_rate, robot.achievable_accel / omega)
        max_rate /= math.hypot(1, omega * lag_s)
        references.append(Reference(amplitude=min(amplitude, max_rate / omega), hertz=hertz))
    references.append(Reference(slope=min(SLOPE, LIMIT_FRACTION * robot.achievable_rate)))
    hold_s = round(HOLD_S / robot.period) * robot.period
    return [
        Trial(0.0, Condition(speed=robot.nominal_speed), seed + i, hold_s, reference)
        for i, reference in enumerate(references)
    ]
