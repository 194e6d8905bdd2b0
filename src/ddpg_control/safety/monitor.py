"""The guard's interface to a loop: its limits, its safe command and its monitors."""

import math
from typing import NamedTuple

import numpy as np

from ddpg_control.control.values import Values

MAX_VALID_RATE = 100.0
"""The upper bound on a valid yaw rate, rad/s."""
MAX_VALID_MAGNITUDE = 1e13
"""The upper bound on a valid value in any unit."""


def is_finite(values: Values) -> bool:
    """Whether a number, or every element of a vector, is finite."""
    return math.isfinite(sum(values.tolist()) if isinstance(values, np.ndarray) else values)


class Sample(NamedTuple):
    """One period's measurement. With no setpoint the error is NaN, and with faulty sensing all
    three values are. An arm's error and position are arrays."""

    stamp: int
    error: Values
    rate: float
    position: Values
    """The heading, or the joint's position."""

    def sanitize_values(self, wraps: bool = True) -> "Sample":
        """Return this sample, or NaNs if a value is out of range. `wraps` marks a heading."""
        bound, max_rate = (math.tau, MAX_VALID_RATE) if wraps else (MAX_VALID_MAGNITUDE,) * 2
        if (
            abs(self.position) <= bound
            and not abs(self.error) > bound
            and abs(self.rate) < max_rate
        ):
            return self
        return Sample(self.stamp, math.nan, math.nan, math.nan)


class Command(NamedTuple):
    value: Values
    """The loop's command, such as a yaw rate or an arm's positions."""
    speed: float = 0.0
    """A forward speed that is passed through, m/s."""


class Monitor:
    """Detects one kind of fault. Times are seconds on the loop's clock."""

    checks_controller = True
    """True for a monitor of the controller. It runs only while a controller follows a setpoint,
    is reset for each new controller, and lets the fallback take over. False for a monitor of the
    robot or its sensor. That always runs, is reset only by a release, and latches a stop."""
    warning = ""
    """A message for the user about a condition that does not stop the robot."""

    @property
    def is_overriding(self) -> bool:
        """Whether it restricts the commands so much that the controller cannot be evaluated."""
        return False

    def reset(self) -> None:
        """Clear the accumulated state."""

    def detect_fault(self, time: float, sample: Sample) -> str:
        """Process a valid measurement, and return the fault's description or an empty string."""
        raise NotImplementedError

    def restrict_command(self, requested: float) -> float | None:
        """Return the command to use, before the limits apply; None selects the safe command."""
        return requested

    def record_command(self, time: float, command: Command) -> None:
        """Record a command sent to the robot, including a stop."""


class Envelope:
    """One loop's limits, monitors and stop behaviour."""

    period: float
    monitors: list[Monitor]
    sensor: str
    """The sensor node's name."""
    stale_periods = 1.2
    """The minimum timeout, in periods."""
    min_takeover_s = 0.0
    """The minimum time for which the guard waits for the policy's command."""
    allows_idle = False
    """Whether a policy in training may request a stop, with NaN, between rollouts."""
    requires_hold = False
    """Whether the guard must keep sending commands during a stop, as for a joint under gravity."""

    @property
    def warning(self) -> str:
        """A message for the user about a condition that does not stop the robot."""
        return ""

    def get_stop_transient(self, command: float) -> float:
        """Return the part of the last `command` that brakes the robot, and does not carry its load.

        A controller that starts after a stop subtracts it, or it would take it for a load.
        """
        return 0.0

    def reset(self) -> None:
        """Called when the user releases a stop, or a simulation restarts."""

    def record_sample(self, time: float, sample: Sample) -> None:
        """Record every measurement, valid or not, before the monitors process it."""

    def record_command(self, time: float, command: Command) -> None:
        """Record a command sent to the robot, including a stop."""

    def limit_command(self, requested: Command, applied: Command, seconds: float) -> Command:
        """Limit `requested`, `seconds` (at most one period) after `applied` was sent."""
        raise NotImplementedError

    def get_safe_command(self, time: float) -> Command | None:
        """Return the command that stops the robot now, or None if it is not yet known."""
        raise NotImplementedError

    def is_at_rest(self, time: float) -> bool:
        """Return whether the robot is at rest, so that the shutdown command can be sent."""
        return True

    def get_shutdown_command(self, time: float) -> Command | None:
        """Return the last command to send at shutdown."""
        return self.get_safe_command(time)
