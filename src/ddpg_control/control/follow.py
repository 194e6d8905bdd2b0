"""Yaw-rate tracking that compensates a base's gain, lag and dead band."""

import math

import numpy as np

from ddpg_control.control.axis import wrap_angle
from ddpg_control.control.controller import Measurement
from ddpg_control.control.heading import estimator
from ddpg_control.control.robot import Robot, TurningModel, Uncertainty
from ddpg_control.control.values import clip
from ddpg_control.models.turning import Turning, Wheels, apply_input_map

MIN_TIME_CONSTANT_S = 0.08
"""Of the closed loop. A shorter one would mostly amplify the gyro's noise."""
HEADING_GAIN = 2.0
"""The proportional gain on the heading deficit, 1/s."""
MAX_HEADING_DEFICIT = 0.02
"""The largest heading deficit that is corrected, rad. Any excess is discarded."""
MAX_DRIFT = 0.1
"""Bounds the drift estimate when driving straight (unequal wheels, a slope), rad/s."""
DEFAULT_MODEL = TurningModel(
    gain=1.0, lag_s=0.1, delay_s=0.1, uncertainty=Uncertainty(gain=0.3, lag_s=0.1, delay_s=0.05)
)
"""The estimator's prior for a robot with no model."""


def compute_velocity_scale(robot: Robot, speed: float, yaw_rate: float) -> float:
    """The largest factor, up to 1, at which the robot achieves both components of a velocity.

    Scaling both by one factor keeps the turning radius. The limits are `max_speed`,
    `achievable_rate`, and the yaw rate that the model's slip and wheel speed limit leave at that
    forward speed.

    Args:
        robot: The limits and the model.
        speed: The requested forward speed, m/s. Must be finite.
        yaw_rate: The requested yaw rate, rad/s. Must be finite.
    """
    speed, yaw_rate, model = abs(speed), abs(yaw_rate), robot.model
    limits = (speed, robot.max_speed), (yaw_rate, robot.achievable_rate)
    max_scale = min((limit / value for value, limit in limits if value > limit), default=1.0)

    def is_achievable(scale: float) -> bool:
        if model is None:
            return True
        command = (
            scale * yaw_rate / apply_input_map(Wheels(slip=model.slip), model.gain, scale * speed)
        )
        wheel_speed = scale * speed + command * (model.track or 0.0) / 2
        within_wheel_limit = wheel_speed <= (model.wheel_speed_limit or math.inf)
        return bool(within_wheel_limit and command <= robot.max_yaw_rate * (1 + 1e-9))

    if is_achievable(max_scale):
        return max_scale
    low, high = 0.0, max_scale
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if is_achievable(middle) else (low, middle)
    return low


class VelocityFollower:
    """A `Controller` whose `reference_rate` is the requested yaw rate.

    It has no setpoint, and takes the heading from `position`. With ω the yaw rate that the
    estimator predicts for when the command takes effect, its target dynamics are

        dω/dt = (requested_rate + HEADING_GAIN · deficit − ω) / τ

    for which it inverts the model's lag, drift, gain and dead band. `deficit` is the heading of an
    ideal robot with the time constant τ minus the predicted one. The delay is not compensated.
    """

    def __init__(self, robot: Robot, model: TurningModel | None = None) -> None:
        """`model` is used if `robot` has none."""
        self._robot = robot
        self._prior = estimator.Prior.from_model(
            robot.model or model or DEFAULT_MODEL, robot.period, robot.max_speed
        )
        self._record = np.zeros(1, estimator.FIELDS)[0]
        self._error = 0.0
        """The unwrapped error from a heading of zero, which is what the estimator takes."""
        self._ideal_heading = self._ideal_rate = 0.0
        """The heading, on the error's scale, and the yaw rate of the ideal robot."""
        self._pulse_accumulator = 0.0
        """The sum of the small commands that the dead band has suppressed."""

    def reset(self) -> None:
        self._record["started"] = False

    def command(self, measurement: Measurement) -> float:
        error, rate, applied = -measurement.position, measurement.rate, measurement.applied
        max_rate, max_command = self._robot.achievable_rate, self._robot.max_command
        requested_rate = clip(measurement.reference_rate, -max_rate, max_rate)
        if is_first_period := not self._record["started"]:
            self._error, self._ideal_rate, self._pulse_accumulator = error, rate, 0.0
        self._error += wrap_angle(error - self._error)
        # A blocked robot would be estimated as a large drift, and would overshoot on release.
        state, max_drift = self._record["mean"], MAX_DRIFT + abs(requested_rate) / 4
        state[estimator.DRIFT] = min(max(state[estimator.DRIFT], -max_drift), max_drift)
        prediction = estimator.estimate_heading(
            self._prior, self._record, Measurement(self._error, rate, applied)
        )
        turning, period = prediction.turning, self._robot.period
        deficit = 0.0 if is_first_period else self._ideal_heading + prediction.error
        deficit = clip(deficit, -MAX_HEADING_DEFICIT, MAX_HEADING_DEFICIT)

        time_constant_s = max(MIN_TIME_CONSTANT_S, 1.5 * period, turning.delay_s / 3)
        step_fraction = -math.expm1(-period / (min(turning.lag_s, time_constant_s) + 1e-6))
        ideal_change = step_fraction * (requested_rate - self._ideal_rate)
        ideal_turn = (self._ideal_rate + ideal_change / 2) * period
        self._ideal_heading = deficit - prediction.error + ideal_turn
        self._ideal_rate += ideal_change

        rate_error = requested_rate + HEADING_GAIN * deficit - prediction.rate
        lead = step_fraction / -math.expm1(-period / (turning.lag_s + 1e-6)) * abs(rate_error)
        # The rate must not overshoot the request while the guard's slew limit ramps the lead down.
        slew_rate = turning.gain * self._robot.max_change / period
        lead = min(lead, abs(rate_error) + math.sqrt(slew_rate * turning.lag_s * abs(rate_error)))
        target_rate = prediction.rate + math.copysign(lead, rate_error) + prediction.holding_rate
        command = self._compensate_dead_band(turning, target_rate / turning.gain, applied)
        return float(clip(command, -max_command, max_command))

    def _compensate_dead_band(self, turning: Turning, command: float, applied: float) -> float:
        """A command inside the dead band becomes pulses at its edge, with the same mean."""
        margin = 0.05 * turning.dead_band + self._prior.std.dead_band
        outer_edge, inner_edge = turning.dead_band + margin, max(turning.dead_band - margin, 0.0)
        if abs(command) >= outer_edge:
            self._pulse_accumulator = 0.0
            return command
        effective_command = applied * (abs(applied) >= turning.dead_band)
        accumulated = self._pulse_accumulator + command - effective_command
        self._pulse_accumulator = clip(accumulated, -outer_edge, outer_edge)
        if abs(self._pulse_accumulator) >= outer_edge / 2:
            return math.copysign(outer_edge, self._pulse_accumulator)
        return min(max(applied, -inner_edge), inner_edge)
