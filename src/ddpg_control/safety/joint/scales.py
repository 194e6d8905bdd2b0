"""The thresholds that the joint guard derives from a robot file."""

import math
from typing import NamedTuple, Self

from ddpg_control.control.joint.online_fit import compute_rest_speed
from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.control.joint.setup import JointSetup

LATENCY_S = 0.02
"""The allowance for message latency between busy processes, beyond the model's delay."""
MIN_RESOLUTION = 6e-4
"""The smallest displacement that counts as motion, as a fraction of the span."""


class JointState(NamedTuple):
    """A measured or predicted state, at `time` (s) on the loop's clock."""

    time: float
    position: float
    velocity: float


NO_STATE = JointState(-math.inf, math.nan, math.nan)


class Scales(NamedTuple):
    """Lengths are in the joint's unit. They are computed once, since each period needs them."""

    span: float
    """The range. Without one: a turn or, in a velocity loop, at least 1 s at `max_steady_speed`."""
    max_steady_speed: float
    rest_speed: float
    resolution: float
    """A smaller displacement may be sensor noise."""
    max_delay_s: float
    """The longest plausible delay from a command to its effect."""
    max_load_slope: float
    """A bound on the change of the load per unit of position."""
    has_model: bool
    is_effort: bool

    @classmethod
    def from_robot(cls, robot: JointRobot, setup: JointSetup) -> Self:
        joint, max_steady_speed = robot.joint, setup.max_steady_speed
        is_wheel = setup.controls_velocity and not joint.range
        span = max(joint.span, max_steady_speed) if is_wheel else joint.span
        return cls(
            span=span,
            max_steady_speed=max_steady_speed,
            rest_speed=compute_rest_speed(setup),
            resolution=max(MIN_RESOLUTION * span, 8 * setup.position_noise),
            max_delay_s=1.5 * setup.model.delay_s + setup.uncertainty.delay_s + LATENCY_S,
            max_load_slope=setup.max_command * (joint.unit == "rad"),
            has_model=bool(robot.model or robot.mjcf),
            is_effort=joint.command == "effort",
        )
