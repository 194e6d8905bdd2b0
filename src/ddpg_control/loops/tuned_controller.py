"""The controller of one axis, as a user's program, the nodes and `compare` run it."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from ddpg_control.control.axis import Axis
from ddpg_control.control.controller import Controller, Measurement
from ddpg_control.control.feedback import Feedback, build_measurement
from ddpg_control.control.reference import StreamedSetpoint, Target
from ddpg_control.errors import InputError


class ControlledAxis(Protocol):
    """The attributes of an `AxisLoop` that a `TunedController` needs."""

    period: float
    axis: Axis
    feedback: Feedback
    setpoint_range: tuple[float, float]
    max_reference_rate: float


class TunedController:
    """A loop's `Controller`, between the measurement and the command limits of the nodes.

    `load_controller` returns it, and the nodes and `compare` run it. Those two call `command`,
    since their sensor and their guard are separate. `compute_command` adds the measurement and the
    limits, but not the guard's monitors, so nothing detects a failed sensor or a blocked joint.

    Attributes:
        name: `pid`, `braking` or `ddpg`.
        period: The time between two calls of `compute_command`, s.
        unwrapped: The control law.
    """

    def __init__(self, loop: ControlledAxis, controller: Controller, name: str) -> None:
        self._loop, self.unwrapped, self.name, self.period = loop, controller, name, loop.period
        self.reset()

    def reset(self, command: float | None = None) -> None:
        """Clear the controller's state. Call this after any pause in control.

        Args:
            command: The command in force. By default it is the one that holds the model at rest.

        Raises:
            InputError: `command` is not one finite number.
        """
        self._applied = math.nan if command is None else _read_number(command, "command")
        self._stream = StreamedSetpoint(self._loop.axis, self._loop.max_reference_rate)
        self._time, self._position = 0.0, math.nan
        self.unwrapped.reset()

    def command(self, measurement: Measurement) -> float:
        """Return the command that the control law requests, before the limits."""
        return self.unwrapped.command(measurement)

    def compute_command(
        self, reference: ArrayLike, position: ArrayLike, velocity: ArrayLike | None = None
    ) -> float:
        """Return this period's command, within the robot file's limits. Call it once a period.

        Args:
            reference: The setpoint now and in the following periods, as far as they are known, in
                rad or m. For a velocity loop it is in rad/s or m/s.
            position: The measured heading or joint position, rad or m.
            velocity: Its measured rate. By default it is the difference of successive positions.

        Raises:
            InputError: A value is not finite or has the wrong shape, or the setpoint is outside
                the robot file's limits. The controller's state is then unchanged.
        """
        position, feedback = _read_number(position, "position"), self._loop.feedback
        if velocity is None:
            change = self._loop.axis.compute_difference(position, self._position)
            velocity = 0.0 if math.isnan(change) else change / self.period
        velocity = _read_number(velocity, "velocity")
        setpoint, rate = self._read_reference(reference)
        self._time, self._position = self._time + self.period, position

        measurement = build_measurement(
            feedback.sensing, setpoint, rate, position, velocity, self._applied
        )
        if math.isnan(self._applied):  # The limits replace NaN with the command for a standstill.
            holding = feedback.limit_command(feedback.limits, math.nan, measurement)
            measurement = measurement._replace(applied=holding)
        requested = self.command(measurement)
        self._applied = float(feedback.limit_command(feedback.limits, requested, measurement))
        return self._applied

    def _read_reference(self, reference: ArrayLike) -> Target:
        """The rate comes from the following setpoints or, with none, from the preceding ones."""
        window, axis = np.atleast_1d(np.asarray(reference, float)), self._loop.axis
        if not (0 < window.size == len(window) and np.isfinite(window).all()):
            raise InputError(f"reference must be finite, of shape [steps], and is {reference!r}")
        setpoint, *following = window.ravel()[:3].tolist()
        low, high = self._loop.setpoint_range
        if not low <= setpoint <= high:
            raise InputError(f"reference is {setpoint:g}, outside {low:g} to {high:g}{axis.symbol}")
        self._stream.update(self._time, setpoint)
        if len(following) < 2:
            return self._stream.compute_target(self._time)
        # The minmod of two slopes is zero at a step, and the lesser slope on a smooth path.
        first = axis.compute_difference(following[0], setpoint)
        second = axis.compute_difference(following[1], following[0])
        rate = min(first, second, key=abs) / self.period if first * second > 0 else 0.0
        max_rate = self._loop.max_reference_rate
        return Target(setpoint, min(max(rate, -max_rate), max_rate))


def unwrap_controller(controller: Controller) -> Controller:
    """Return the control law of a `TunedController`. Any other controller is its own."""
    return getattr(controller, "unwrapped", controller)


def _read_number(value: ArrayLike, name: str) -> float:
    array = np.asarray(value, float)
    if array.size != 1 or not math.isfinite(number := array.item()):
        raise InputError(f"{name} must be one finite number, and is {value!r}")
    return number
