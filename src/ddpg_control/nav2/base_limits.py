"""The limits of a fitted base, as bounds on the values in a parameter file.

A command u produces the yaw rate gain·u. Nearly all of Nav2's values apply to commands, so a
physical limit of ω becomes a bound of ω / gain.
"""

import copy
import math
from collections.abc import Callable
from typing import NamedTuple, Self

from ddpg_control.control.robot import Robot, TurningModel
from ddpg_control.errors import InputError

DEAD_BAND_MARGIN = 1.1
"""The factor by which a command must exceed a dead band."""
MIN_PHASE_MARGIN = math.radians(30)
"""Below this, pure pursuit oscillates about the path. A base with no delay or lag has 65°."""


class Bound(NamedTuple):
    """An upper or lower bound on a parameter's magnitude, and the reason to report for it."""

    value: float
    reason: str


def create_upper_bound(value: float, reason: str) -> Bound:
    """A bound that is rounded down to three significant digits."""
    return Bound(_round_significant(value, math.floor), reason)


def create_lower_bound(value: float, reason: str) -> Bound:
    """A bound that is rounded up to three significant digits."""
    return Bound(_round_significant(value, math.ceil), reason)


def _round_significant(value: float, round_to_integer: Callable[[float], int]) -> float:
    if not 0 < value < math.inf:
        return value
    decimals = 2 - math.floor(math.log10(value))
    return round(round_to_integer(round(value * 10**decimals, 6)) / 10**decimals, decimals)


def create_followed_robot(robot: Robot) -> Robot:
    """The robot as Nav2 sees it through `follow`: a gain of 1, no dead band, and lower limits."""
    model = robot.model and robot.model.model_copy(update={"gain": 1.0, "dead_band": 0.0})
    limits = {"max_yaw_rate": robot.achievable_rate, "max_yaw_accel": robot.achievable_accel}
    return robot.model_copy(update={"model": model, **limits})


class BaseLimits:
    """The bounds that a robot file implies. A file with no model is treated as an ideal base.

    Attributes:
        model: The fitted model, or the ideal one.
        is_fitted: Whether the robot file has a model.
        response_time_s: The delay plus the lag.
        response_description: The start of a sentence that states the response time.
        max_command: The largest yaw command that still increases the yaw rate, rad/s.
        min_command: The smallest yaw command that is certain to turn the base, rad/s.
        max_acceleration: The fastest change of command that the base tracks, rad/s².
        dead_band: The fitted dead band, rad/s.

    Raises:
        InputError: The dead band is not below `max_command`.
    """

    def __init__(self, robot: Robot) -> None:
        self.model = model = robot.model or TurningModel(gain=1.0, lag_s=0.0, delay_s=0.0)
        self.is_fitted = robot.model is not None
        self.response_time_s = model.delay_s + model.lag_s
        self.response_description = f"The robot's response time is {self.response_time_s:.3g} s"
        self.max_command = self._compute_command_bound(
            "max_yaw_rate", robot.max_yaw_rate, model.rate_limit, "rad/s"
        )
        self.max_acceleration = self._compute_command_bound(
            "max_yaw_accel", robot.max_yaw_accel, model.accel_limit, "rad/s²"
        )
        if model.dead_band >= self.max_command.value:
            raise InputError(
                f"the robot's dead_band of {model.dead_band:g} rad/s is not below its maximum "
                f"command of {self.max_command.value:g} rad/s, so it cannot turn; check the "
                "robot file"
            )
        reason = f"The robot's dead band is {model.dead_band:.3g} rad/s"
        with_margin = DEAD_BAND_MARGIN * (model.dead_band + model.uncertainty.dead_band)
        self.dead_band = create_lower_bound(model.dead_band, f"{reason}.")
        self.min_command = create_lower_bound(
            min(with_margin, self.max_command.value) if model.dead_band else 0.0,
            f"{reason}, so a smaller command does not turn it.",
        )

    def _compute_command_bound(
        self, key: str, configured_limit: float, physical_limit: float | None, unit: str
    ) -> Bound:
        """The lower of the robot file's limit `key` and the command that saturates the base."""
        gain = self.model.gain
        if physical_limit is None or configured_limit <= physical_limit / gain:
            reason = f"The robot file's {key} is {configured_limit:g} {unit}."
            return create_upper_bound(configured_limit, reason)
        reason = f"The robot saturates at {physical_limit:.3g} {unit}"
        if gain != 1:
            reason += f", which at its gain of {gain:.3g} takes a command of this magnitude"
        return create_upper_bound(physical_limit / gain, f"{reason}.")

    def apply_smoother_deadband(self, deadband: float) -> Self:
        """The limits behind a velocity smoother that zeroes commands under `deadband` rad/s."""
        if deadband <= self.dead_band.value:
            return self
        min_command = min(DEAD_BAND_MARGIN * deadband, self.max_command.value)
        reason = f"The velocity smoother discards commands under {deadband:g} rad/s."
        limits = copy.copy(self)
        limits.min_command = max(self.min_command, create_lower_bound(min_command, reason))
        return limits

    @property
    def lag_limited_acceleration(self) -> Bound:
        """The initial slope ω/τ of a first-order lag τ that steps to the maximum rate, rad/s²."""
        max_rate, lag_s = self.max_command.value * min(self.model.gain, 1), self.model.lag_s
        reason = f"With its lag of {lag_s:.3g} s the robot cannot accelerate faster than this."
        return create_upper_bound(max_rate / lag_s if lag_s else math.inf, reason)

    @property
    def achieved_acceleration(self) -> Bound:
        """The base's own acceleration, for a controller that predicts motion with it, rad/s²."""
        value = self.model.gain * self.max_acceleration.value
        reason = f"Trajectories are predicted with it, and the robot achieves {value:.3g} rad/s²."
        return create_upper_bound(value, reason)

    def compute_coast_angle(self, command: float) -> float:
        """The angle turned after `command` (rad/s) drops to zero: gain·u·(delay + lag), rad."""
        return self.model.gain * command * self.response_time_s

    def compute_coast_bound(self, max_angle: float, target_description: str) -> Bound:
        """The largest command from which the base coasts at most `max_angle` rad.

        Args:
            max_angle: The permitted angle, rad.
            target_description: What a faster turn would overshoot, for the reason.
        """
        reason = f"{self.response_description}, so a faster turn overshoots {target_description}."
        command = max_angle / self.compute_coast_angle(1.0) if self.response_time_s else math.inf
        return create_upper_bound(command, reason)

    def compute_min_lookahead_time(self, frequency: float) -> float:
        """The smallest T = lookahead distance / speed that gives `MIN_PHASE_MARGIN`, s.

        Near a straight path, pure pursuit's loop transfer function is
        2·gain·(T·s + 1)·exp(−delay·s) / (T²·s²·(lag·s + 1)).

        Args:
            frequency: The controller's, Hz. Its zero-order hold adds half a period of delay.
        """
        gain, lag_s = self.model.gain, self.model.lag_s
        delay_s = self.model.delay_s + 0.5 / frequency

        def has_phase_margin(lookahead_s: float) -> bool:
            def is_above_crossover(omega: float) -> bool:
                lead, lag = math.hypot(1, lookahead_s * omega), math.hypot(1, lag_s * omega)
                return 2 * gain * lead / lag < (lookahead_s * omega) ** 2

            crossover = _bisect_threshold(is_above_crossover)
            phase = math.atan(lookahead_s * crossover) - math.atan(lag_s * crossover)
            return phase - delay_s * crossover >= MIN_PHASE_MARGIN

        return _bisect_threshold(has_phase_margin)


def _bisect_threshold(predicate: Callable[[float], bool]) -> float:
    """The smallest number from 0.001 to 1000 for which the monotonic `predicate` is true."""
    low, high = 1e-3, 1e3
    for _ in range(30):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if predicate(middle) else (middle, high)
    return high
