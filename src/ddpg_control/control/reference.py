"""Time-varying setpoints. A controller is given their rate, and feeds it forward."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from ddpg_control.control.axis import Axis
from ddpg_control.schema import Schema

MAX_STREAM_INTERVAL_S = 0.26
"""Setpoints that change less often than this are steps, not a stream."""
WINDOW_S = 0.4
"""The length of history from which a stream's rate is estimated."""
SIGNIFICANCE = 2.0
"""A rate within this many standard errors of zero is noise, and is reported as zero."""


class Target(NamedTuple):
    """A setpoint at one moment. Its value is NaN if there is none."""

    value: float
    rate: float = 0.0


class Reference(Schema):
    """amplitude · sin(2π · hertz · t) + slope · t, as an offset from a constant setpoint."""

    amplitude: float = 0.0
    hertz: float = 0.0
    slope: float = 0.0

    def compute_target(self, time: float) -> Target:
        angular_frequency = math.tau * self.hertz
        return Target(
            self.amplitude * math.sin(angular_frequency * time) + self.slope * time,
            self.amplitude * angular_frequency * math.cos(angular_frequency * time) + self.slope,
        )

    def describe_path(self, axis: Axis) -> str:
        if self.amplitude:
            return f"±{axis.format_value(self.amplitude)} sine at {self.hertz:g} Hz"
        return f"ramp of {axis.format_value(self.slope)}/s"


class StreamedSetpoint:
    """Distinguishes a stream of setpoints from steps, and estimates the stream's rate.

    A stream is three or more changes within `MAX_STREAM_INTERVAL_S` of each other. Its rate is the
    slope of a polynomial fitted to its recent values, and extrapolates the setpoint between
    messages. A step has no rate, even if it is sent repeatedly.
    """

    def __init__(self, axis: Axis, max_rate: float) -> None:
        self._axis, self._max_rate = axis, max_rate
        self._changes: deque[tuple[float, float]] = deque(maxlen=200)
        """(time, unwrapped value) of each change."""
        self._value, self._rate, self._expiry_time = math.nan, 0.0, -math.inf

    def update(self, now: float, value: float) -> None:
        """Add a setpoint that arrived at `now` (s). A non-finite `value` clears the setpoint."""
        change, changes = self._axis.compute_difference(value, self._value), self._changes
        if abs(change) < 1e-12:
            return
        interval = now - changes[-1][0] if changes else math.inf
        is_recent = interval <= MAX_STREAM_INTERVAL_S
        if is_recent and abs(change) <= 2 * self._max_rate * max(interval, self._mean_interval):
            changes.append((now, changes[-1][1] + change))
        else:
            changes.clear()
            changes.append((now, 0.0))
        while len(changes) > 5 and now - changes[0][0] > WINDOW_S:
            changes.popleft()
        self._value = value if math.isfinite(value) else math.nan
        self._rate = self._fit_rate() if len(changes) > 2 and self._mean_interval > 0 else 0.0
        self._expiry_time = now + 1.5 * self._mean_interval + 0.03

    def compute_target(self, now: float) -> Target:
        if not self._rate or now > self._expiry_time:
            return Target(self._value)
        return Target(self._value + self._rate * (now - self._changes[-1][0]), self._rate)

    @property
    def _mean_interval(self) -> float:
        """The mean time between changes, which is robust to a burst of messages."""
        changes = self._changes
        return (changes[-1][0] - changes[0][0]) / max(len(changes) - 1, 1)

    def _fit_rate(self) -> float:
        """The current slope of a parabola, or of a line while there are few values."""
        times, values = np.transpose(self._changes)
        powers = np.vander(times - times[-1], 3 if len(times) > 4 else 2, increasing=True)
        pseudoinverse = np.linalg.pinv(powers)
        coefficients = pseudoinverse @ values
        residuals = powers @ coefficients - values
        residual_variance = np.sum(residuals**2) / (len(times) - len(coefficients))
        rate, rate_weights = float(coefficients[1]), pseudoinverse[1]
        squared_threshold = SIGNIFICANCE**2 * residual_variance * (rate_weights @ rate_weights)
        rate = rate - squared_threshold / rate if rate**2 > squared_threshold else 0.0
        return min(max(rate, -self._max_rate), self._max_rate)
