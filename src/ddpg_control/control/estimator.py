"""The extended Kalman filter of one axis, with parameter augmentation and delay compensation.

Its state starts with two moving values, a position and a velocity, and continues with corrections
to the model. Each loop supplies those corrections, their Jacobian and the noise model. The
functions work in place on a record, and can be compiled.
"""

import numpy as np

from ddpg_control.control.kalman import update_estimate
from ddpg_control.models.delay import advance_period, split_delay
from ddpg_control.models.rigid import Dynamics, advance_axis, step_axis

HISTORY_CAPACITY = 1024
"""Commands that the record can hold: over twice the longest delay at the shortest period."""
OUTLIER_SIGMAS = 4.0
"""A larger innovation (measured minus predicted) is a disturbance, and is not learned from."""
NOISE_WINDOW = 40
"""Periods over which the sensor's noise is estimated."""
INITIAL_NOISE_RATIO = 0.7
DEAD_BAND_MARGIN = 0.05
"""The uncertainty of a dead band's edge, as a fraction of it, besides the stated one."""

type Record = np.void
type Field = tuple[str, type] | tuple[str, type, int | tuple[int, ...]]


def define_fields(size: int) -> list[Field]:
    """Return the fields of the record for a state of `size` values."""
    return [
        ("mean", float, size),
        ("covariance", float, (size, size)),
        ("jacobian", float, (2, size)),  # The first row also serves as a measurement's vector h.
        ("scratch", float, (2, size)),
        ("commands", float, HISTORY_CAPACITY),  # Newest first.
        ("noise_ratio", float, 2),  # Estimated variance ÷ stated variance, for each channel.
        ("trend", float, 2),  # The running mean of its innovations, in standard deviations.
        ("step_size", float),  # Of the setpoint's latest jump.
        ("started", bool),  # Clearing it resets the estimator.
    ]


def start_estimate(
    record: Record, stds: tuple[float, ...], applied: float, history_length: int
) -> None:
    """Start with independent errors `stds`, and with `applied` in force. The caller sets `mean`."""
    for i in range(len(stds)):
        for j in range(len(stds)):
            record["covariance"][i, j] = stds[i] ** 2 if i == j else 0.0
    for age in range(history_length):
        record["commands"][age] = applied
    for channel in range(2):
        record["noise_ratio"][channel], record["trend"][channel] = INITIAL_NOISE_RATIO, 0.0
    record["started"] = True


def record_command(record: Record, applied: float, history_length: int) -> None:
    commands = record["commands"]
    for age in range(history_length - 1, 0, -1):
        commands[age] = commands[age - 1]
    commands[0] = applied


def simulate_last_period(
    dynamics: Dynamics, position: float, velocity: float, record: Record, period: float
) -> tuple[float, float]:
    """Return the position and velocity after the period that has just ended."""
    (age, fraction), commands = split_delay(dynamics.delay_s, period), record["commands"]
    older, newer = commands[age + 1], commands[age]
    return advance_period(step_axis, dynamics, (position, velocity), older, newer, fraction, period)


def predict_across_delay(
    dynamics: Dynamics, position: float, velocity: float, record: Record, period: float
) -> tuple[float, float]:
    """Return the position and velocity at the time when a command sent now takes effect."""
    (oldest, fraction), commands = split_delay(dynamics.delay_s, period), record["commands"]
    position, velocity = advance_axis(
        dynamics, position, velocity, commands[oldest], fraction * period
    )
    for age in range(oldest - 1, -1, -1):
        position, velocity = advance_axis(dynamics, position, velocity, commands[age], period)
    return position, velocity


def select_channel(record: Record, channel: int) -> None:
    """Set the vector h for a measurement of the state's value `channel`."""
    h = record["jacobian"][0]
    for i in range(len(h)):
        h[i] = 1.0 if i == channel else 0.0


def absorb_outlier(record: Record, channel: int, innovation: float, variance: float) -> None:
    """Inflate the variance of `channel` until `innovation` is within `OUTLIER_SIGMAS`."""
    excess = (innovation / OUTLIER_SIGMAS) ** 2 - variance
    record["covariance"][channel, channel] += max(excess, 0.0)


def apply_measurement(record: Record, innovation: float, noise_variance: float) -> None:
    """Update the estimate with a measurement of h·x."""
    h, scratch = record["jacobian"][0], record["scratch"][0]
    update_estimate(record["mean"], record["covariance"], h, innovation, noise_variance, scratch)
