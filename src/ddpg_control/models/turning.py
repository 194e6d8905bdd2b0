"""A ground robot's turning: a rigid axis under velocity commands, behind an input map.

The axis has inertia = lag / gain and viscous = 1 / gain. The map is wheel saturation and slip.
"""

import math
from typing import NamedTuple

from ddpg_control.models.model import UNLIMITED, Model, Parameter, Vector
from ddpg_control.models.rigid import Dynamics, advance_axis

MIN_LAG_S = 1e-6
"""Added to the lag, so that the inertia is positive."""


class Turning(NamedTuple):
    """The fitted values that shape the motion, as the robot file's `TurningModel` names them."""

    gain: float
    lag_s: float
    delay_s: float
    rate_limit: float = UNLIMITED
    accel_limit: float = UNLIMITED
    dead_band: float = 0.0


class Wheels(NamedTuple):
    """The fitted values that reduce turning at a forward speed."""

    wheel_speed_limit: float = UNLIMITED
    track: float = 1.0
    slip: float = 0.0


def apply_input_map(wheels: Wheels, command: float, speed: float) -> float:
    """Return the yaw-rate `command` (rad/s) that remains at a forward `speed` (m/s).

    Each wheel is commanded to speed ± command·track/2 and saturates at `wheel_speed_limit`. Slip
    then multiplies the command by exp(-slip·|speed|).
    """
    limit, track, slip = wheels
    if limit < UNLIMITED:
        right = min(max(speed + command * track / 2, -limit), limit)
        left = min(max(speed - command * track / 2, -limit), limit)
        command = (right - left) / track
    return command * math.exp(-slip * abs(speed)) if slip else command


def compute_steady_rate(turning: Turning, command: float) -> float:
    """Return the yaw rate (rad/s) under a constant `command` that has passed the input map."""
    rate = turning.gain * command if abs(command) >= turning.dead_band else 0.0
    return min(max(rate, -turning.rate_limit), turning.rate_limit)


def convert_to_dynamics(turning: Turning, drift: float) -> Dynamics:
    """Return the equivalent rigid axis. `drift` (rad/s) adds to its steady yaw rate."""
    gain, lag_s, delay_s, rate_limit, accel_limit, dead_band = turning
    viscous = 1 / gain
    inertia, offset = (lag_s + MIN_LAG_S) * viscous, -drift * viscous
    return Dynamics(
        inertia, viscous, 0.0, 0.0, 0.0, offset, 0.0, delay_s, dead_band, rate_limit, accel_limit
    )


def step_turning(parameters: Vector, state: Vector, command: Vector, dt: float) -> Vector:
    """`command` holds the yaw rate (rad/s), the forward speed (m/s) and the drift (rad/s)."""
    dynamics = convert_to_dynamics(Turning(*parameters[:6]), command[2])
    yaw_rate = apply_input_map(Wheels(*parameters[6:]), command[0], command[1])
    return advance_axis(dynamics, state[0], state[1], yaw_rate, dt)


def create_turning_model(turning: Turning, wheels: Wheels, period: float) -> Model:
    parameters = map(Parameter, Turning._fields + Wheels._fields, (*turning, *wheels))
    return Model(step_turning, tuple(parameters), period, input_count=2, disturbance_index=2)
