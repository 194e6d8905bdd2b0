"""The input and output of every closed loop: forming a `Measurement`, and limiting the command.

The simulators and `load_controller` share these functions, which can be compiled.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from ddpg_control.control.axis import wrap_angle
from ddpg_control.control.controller import Measurement

type LimitFunction[Limits] = Callable[[Limits, float, Measurement], float]
"""(limits, requested command, measurement) -> the command that the guard would apply."""


class Sensing(NamedTuple):
    """How the control error of an axis follows from its sensors."""

    wraps: bool = False
    """Whether the error is an angle, wrapped to [-π, π)."""
    controls_velocity: bool = False
    """Whether the setpoint is a velocity."""


class Feedback[Limits](NamedTuple):
    """The period, sensing and command limits between a plant and a controller."""

    period: float
    sensing: Sensing
    limit_command: LimitFunction[Limits]
    limits: Limits


class SlewLimits(NamedTuple):
    max_command: float
    max_change: float
    """From one period's command to the next."""


def limit_slew_rate(limits: SlewLimits, command: float, measurement: Measurement) -> float:
    """The `LimitFunction` of a drive that is safe at zero. A non-finite `command` becomes zero."""
    if not math.isfinite(command):
        return 0.0
    previous = measurement.applied
    command = min(max(command, previous - limits.max_change), previous + limits.max_change)
    return min(max(command, -limits.max_command), limits.max_command)


def select_controlled_value(sensing: Sensing, position: float, velocity: float) -> float:
    return velocity if sensing.controls_velocity else position


def build_measurement(
    sensing: Sensing,
    setpoint: float,
    reference_rate: float,
    position: float,
    velocity: float,
    applied: float,
) -> Measurement:
    """Return a controller's input. `applied` is the previous period's limited command."""
    error = setpoint - select_controlled_value(sensing, position, velocity)
    if sensing.wraps and abs(error) > math.pi:
        error = wrap_angle(error)
    return Measurement(error, velocity, applied, reference_rate, position)
