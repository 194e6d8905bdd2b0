"""Measures a gyro's bias while the robot is at rest, and removes it from the heading and rate."""

import math
from collections import deque
from statistics import fmean, linear_regression, median, stdev
from typing import NamedTuple

from ddpg_control.control.axis import wrap_angle
from ddpg_control.control.robot import Robot

BLOCK_DURATION_S, MIN_BLOCK_SAMPLES = 1.0, 8
"""One measurement takes at least this time and this many samples."""
MAX_BLOCK_COUNT, MAX_BLOCK_AGE_S = 30, 300.0
"""The estimate is the median of the latest blocks, since the bias changes with temperature."""
MAX_BIAS = 0.1
"""A larger mean rate is motion, rad/s."""
SIGNIFICANCE = 3.0
"""An estimate within this many standard errors of zero is noise, and is not applied."""


class Estimate(NamedTuple):
    """A rate and its standard error, rad/s."""

    value: float
    standard_error: float


class RestBlock(NamedTuple):
    """The mean gyro reading and the slope of the heading over one block of samples at rest."""

    end_time: float
    rate: Estimate
    drift: Estimate


class GyroBiasEstimator:
    """Estimates the bias of the yaw rate, and the drift that it causes in the heading.

    The two are measured separately: a heading that integrates the gyro drifts at the bias, and
    one with an absolute reference does not drift. All times are in seconds on the loop's clock.

    Attributes:
        rate_bias: Subtracted from the yaw rate, rad/s.
        heading_drift: Its integral is subtracted from the heading, rad/s.
        is_initialized: Whether one block's duration has passed since the first sample.
    """

    def __init__(self, robot: Robot) -> None:
        self.rate_bias = self.heading_drift = 0.0
        self.is_initialized = False
        self._settling_s = 1 + 6 * robot.response_s + robot.achievable_rate / robot.achievable_accel
        self._samples: list[tuple[float, float, float]] = []
        self._blocks: deque[RestBlock] = deque(maxlen=MAX_BLOCK_COUNT)
        self._rest_start_time = -math.inf
        self._previous_time = math.inf
        self._heading_offset = 0.0

    def report_motion(self, now: float) -> None:
        """Discard the current block, and measure nothing until the robot has coasted to rest."""
        self._samples.clear()
        self._rest_start_time, self.is_initialized = now + self._settling_s, True

    def remove_bias(self, now: float, heading: float, rate: float) -> tuple[float, float]:
        """Add a sample, and return its corrected heading (rad) and yaw rate (rad/s).

        A sample that is NaN is not used, and is returned as NaN.
        """
        if now < self._previous_time < math.inf:  # A simulator's clock was reset.
            self._samples.clear()
            self._rest_start_time = min(self._rest_start_time, now + self._settling_s)
        self._heading_offset += self.heading_drift * max(now - self._previous_time, 0.0)
        self._previous_time = now
        if now >= self._rest_start_time and math.isfinite(heading + rate):
            self._add_sample(now, heading, rate)
        return wrap_angle(heading - self._heading_offset), rate - self.rate_bias

    def _add_sample(self, now: float, heading: float, rate: float) -> None:
        samples = self._samples
        unwrapped = samples[-1][1] + wrap_angle(heading - samples[-1][1]) if samples else heading
        samples.append((now, unwrapped, rate))
        if now - samples[0][0] < BLOCK_DURATION_S or len(samples) < MIN_BLOCK_SAMPLES:
            return
        block, self._samples, self.is_initialized = _measure_block(samples), [], True
        if max(abs(block.rate.value), abs(block.drift.value)) > MAX_BIAS:
            self.report_motion(now)
            return
        self._blocks.append(block)
        recent = [each for each in self._blocks if now - each.end_time < MAX_BLOCK_AGE_S]
        self.rate_bias = _combine_estimates([each.rate for each in recent])
        drift = _combine_estimates([each.drift for each in recent])
        # A drift that the gyro does not show is the transient of an orientation filter.
        self.heading_drift = drift if abs(drift - self.rate_bias) < abs(drift) else 0.0


def _measure_block(samples: list[tuple[float, float, float]]) -> RestBlock:
    """Fit samples of (time, unwrapped heading, yaw rate)."""
    times, headings, rates = zip(*samples, strict=True)
    slope = linear_regression(times, headings).slope
    residuals = [heading - slope * (time - times[0]) for time, heading, _ in samples]
    rate_error = stdev(rates) / math.sqrt(len(samples))
    slope_error = stdev(residuals) / stdev(times) / math.sqrt(len(samples))
    # The residuals understate the error of a heading that integrates the gyro's noise.
    drift = Estimate(slope, max(slope_error, rate_error))
    return RestBlock(times[-1], Estimate(fmean(rates), rate_error), drift)


def _combine_estimates(estimates: list[Estimate]) -> float:
    """The median, which ignores a block in which the robot was pushed; 0 if not significant."""
    value = median(each.value for each in estimates)
    standard_error = median(each.standard_error for each in estimates) / math.sqrt(len(estimates))
    return value if abs(value) > SIGNIFICANCE * standard_error else 0.0
