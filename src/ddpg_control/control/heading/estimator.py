"""A ground robot's state, Jacobian and noise model for `control.estimator`.

Besides the heading error and the yaw rate, it estimates the drift, the gyro's bias and the turning
model's parameters, so that it follows a robot which differs from its fit.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ddpg_control.control.controller import Measurement
from ddpg_control.control.estimator import (
    DEAD_BAND_MARGIN,
    NOISE_WINDOW,
    OUTLIER_SIGMAS,
    Record,
    absorb_outlier,
    apply_measurement,
    define_fields,
    predict_across_delay,
    record_command,
    select_channel,
    simulate_last_period,
    start_estimate,
)
from ddpg_control.control.kalman import compute_variance, propagate_covariance
from ddpg_control.control.robot import Misfit, TurningModel
from ddpg_control.models.model import UNLIMITED
from ddpg_control.models.turning import Turning, compute_steady_rate, convert_to_dynamics

ERROR, RATE, DRIFT, BIAS, GAIN, LAG, DELAY, RATE_LIMIT, ACCEL_LIMIT, DEAD_BAND = range(SIZE := 10)
"""The state's indices. From GAIN on, it holds the values of a `Turning`."""
FIELDS = [*define_fields(SIZE), ("previous_sigmas", float, 2), ("reference_rate", float)]

MIN_RELATIVE_STD, MIN_TIME_STD_S = 0.03, 0.002
"""The minimum uncertainty of a parameter: as a fraction of it, and for a time, in seconds."""
INITIAL_DRIFT_STD, INITIAL_BIAS_STD = 0.012, 0.002
"""rad/s."""
ERROR_WALK, DRIFT_WALK, BIAS_WALK = 1e-4, 1e-3, 3e-4
"""Random walks of the error, the drift and the bias: the std after 1 s, in rad or rad/s."""
TURN_NOISE, RATE_CHANGE_NOISE = 0.003, 0.02
"""Process noise for any model, as fractions of each period's turn and of its change of rate."""
STAMP_JITTER_S = 0.0005
MAX_DRIFT, MAX_BIAS = 0.3, 0.05
"""Bounds on the estimates, rad/s. Without them, the filter would explain a blocked robot, or a
slowly moving setpoint, as drift or bias."""
MAX_NOISE_FACTOR = 5.0
"""Bounds the estimated noise std, as a multiple of the model's. With `SETPOINT_JUMP_SIGMAS`, it
bounds the distance between the estimate and the measurement."""
FORGETTING_TIME_S = 120.0
"""The parameters decay to their fitted values over this time, since payload and floor change."""
SETPOINT_JUMP_SIGMAS = 5.0
"""A larger innovation in the error is a new setpoint."""
TREND_WINDOW = 10
"""Periods over which a change of the drift is detected."""


class Prior(NamedTuple):
    """The estimator's configuration, in SI units."""

    turning: Turning
    std: Turning
    """Of each parameter."""
    period: float
    heading_noise: float
    rate_noise: float
    rate_misfit: float
    change_misfit: float
    """`Misfit.rate` and `Misfit.change`, which add to the yaw rate's process noise."""
    history_length: int

    @classmethod
    def from_model(
        cls, model: TurningModel, period: float, max_speed: float, latency_s: float = 0.0
    ) -> Self:
        """The turning that slip and wheel saturation cost at `max_speed` (m/s) is uncertainty.

        So is a further delay of 0 to `latency_s`.
        """
        turning, stated, misfit = (
            model.get_turning(),
            model.uncertainty,
            model.misfit or Misfit(),
        )
        wheel_rate_limit, saturation_loss = UNLIMITED, 0.0
        if model.wheel_speed_limit and model.track:
            wheel_rate_limit = model.gain * 2 * model.wheel_speed_limit / model.track
            saturation_loss = model.gain * max_speed / model.track
        turning = turning._replace(
            rate_limit=min(turning.rate_limit, wheel_rate_limit),
            delay_s=turning.delay_s + latency_s / 2,
        )
        slip_loss = model.gain * -math.expm1(-model.slip * max_speed)

        def combine_stds(value: float, *stds: float) -> float:
            return math.hypot(MIN_RELATIVE_STD * value, *stds) if value < UNLIMITED else 0.0

        std = Turning(
            combine_stds(turning.gain, stated.gain, slip_loss),
            combine_stds(turning.lag_s, stated.lag_s, MIN_TIME_STD_S),
            combine_stds(turning.delay_s, stated.delay_s, MIN_TIME_STD_S, latency_s / 2),
            combine_stds(turning.rate_limit, saturation_loss),
            combine_stds(turning.accel_limit, stated.accel_limit),
            stated.dead_band,
        )
        max_delay_s = 1.6 * model.delay_s + 2 * stated.delay_s + latency_s
        return cls(
            Turning(*map(float, turning)),
            Turning(*map(float, std)),
            float(period),
            max(model.heading_noise, 1e-4),
            max(model.rate_noise, 1e-3),
            float(misfit.rate),
            float(misfit.change),
            math.ceil(max_delay_s / period) + 4,
        )


class Prediction(NamedTuple):
    """The robot's state at the time when the next command takes effect."""

    error: float
    """rad."""
    rate: float
    """The yaw rate minus the reference's, rad/s."""
    holding_rate: float
    """The steady rate that keeps the error constant: the reference's rate minus the drift."""
    resting_std: float
    """Of the heading at which the robot will come to rest, rad."""
    turning: Turning
    """The adapted model."""


def estimate_heading(prior: Prior, record: Record, measurement: Measurement) -> Prediction:
    """Update `record`, which has the `FIELDS`, with one period's `measurement`."""
    if record["started"]:
        rate_change = _propagate_estimate(prior, record, measurement)
        _measure_rate(prior, record, measurement.rate, rate_change)
        _measure_error(prior, record, measurement.error)
        _constrain_estimate(prior, record["mean"], record["covariance"])
    else:
        _initialize_estimate(prior, record, measurement)
    record["reference_rate"] = measurement.reference_rate
    return _predict_state(prior, record)


def compute_dead_band_margin(prior: Prior, dead_band: float) -> float:
    """Return the uncertainty of the edge of the estimated `dead_band`, rad/s."""
    return DEAD_BAND_MARGIN * max(dead_band, prior.turning.dead_band) + prior.std.dead_band


def _initialize_estimate(prior: Prior, record: Record, measurement: Measurement) -> None:
    means = (measurement.error, measurement.rate, 0.0, 0.0, *prior.turning[:6])
    noise = prior.heading_noise, prior.rate_noise
    stds = (*noise, INITIAL_DRIFT_STD, INITIAL_BIAS_STD, *prior.std[:5], 0.0)
    start_estimate(record, stds, measurement.applied, prior.history_length)
    for i in range(SIZE):
        record["mean"][i] = means[i]
    record["previous_sigmas"][ERROR] = record["previous_sigmas"][RATE] = 0.0
    record["step_size"] = abs(measurement.error)


def _get_turning(mean: np.ndarray) -> Turning:
    limits = mean[RATE_LIMIT], mean[ACCEL_LIMIT], mean[DEAD_BAND]
    return Turning(mean[GAIN], mean[LAG], mean[DELAY], *limits)


def _simulate_turn(prior: Prior, record: Record) -> tuple[float, float]:
    """Return the model's turn in the period that has just ended, and its yaw rate after it."""
    mean = record["mean"]
    dynamics = convert_to_dynamics(_get_turning(mean), mean[DRIFT])
    return simulate_last_period(dynamics, 0.0, mean[RATE], record, prior.period)


def _propagate_estimate(prior: Prior, record: Record, measurement: Measurement) -> float:
    """Advance the estimate by one period, and return the change of the yaw rate in it."""
    mean, covariance, jacobian = record["mean"], record["covariance"], record["jacobian"]
    period = prior.period
    record_command(record, measurement.applied, prior.history_length)

    turn, rate = _simulate_turn(prior, record)
    for i in range(SIZE):  # Finite differences, with steps that are wide enough to reach a limit.
        jacobian[ERROR, i], jacobian[RATE, i] = 1.0 * (i == ERROR), 0.0
        value, delta = mean[i], 0.3 * math.sqrt(max(covariance[i, i], 0.0))
        if i == DEAD_BAND and value > 0:  # Step across the arriving command, if that is near.
            excess = abs(record["commands"][int(mean[DELAY] / period)]) - value
            width = 2 * compute_dead_band_margin(prior, value)
            delta = math.copysign(width, excess) if abs(excess) < width else 0.0
        if i != ERROR and i != BIAS and delta != 0:
            mean[i] += delta
            perturbed_turn, perturbed_rate = _simulate_turn(prior, record)
            jacobian[ERROR, i] = (turn - perturbed_turn) / delta
            jacobian[RATE, i] = (perturbed_rate - rate) / delta
            mean[i] = value
    propagate_covariance(covariance, jacobian, record["scratch"])

    rate_change = rate - mean[RATE]
    reference_turn = (measurement.reference_rate + record["reference_rate"]) / 2 * period
    reference_turn_std = (measurement.reference_rate - record["reference_rate"]) / 2 * period
    covariance[ERROR, ERROR] += (
        (TURN_NOISE * turn) ** 2 + (RATE_CHANGE_NOISE * reference_turn) ** 2 + reference_turn_std**2
    )
    covariance[ERROR, ERROR] += ERROR_WALK**2 * period
    covariance[RATE, RATE] += (RATE_CHANGE_NOISE * rate_change) ** 2
    # Without this term, motion that the model cannot describe would be learned as drift and bias.
    max_rate = max(abs(rate), abs(mean[RATE]))
    misfit = (prior.rate_misfit * max_rate) ** 2 + (prior.change_misfit * rate_change) ** 2
    covariance[RATE, RATE] += misfit
    covariance[ERROR, ERROR] += misfit * period**2
    covariance[DRIFT, DRIFT] += DRIFT_WALK**2 * period
    covariance[BIAS, BIAS] += BIAS_WALK**2 * period
    mean[ERROR] += reference_turn - turn
    mean[RATE] = rate
    return rate_change


def _compute_noise_variance(record: Record, channel: int, stated_std: float, slope: float) -> float:
    """The stated or the higher estimated variance, plus that of stamp jitter at `slope` per s."""
    return stated_std**2 * max(record["noise_ratio"][channel], 1.0) + (STAMP_JITTER_S * slope) ** 2


def _track_innovation(record: Record, channel: int, sigmas: float) -> float:
    """Update the noise estimate with an innovation of `sigmas` standard deviations.

    Noise is estimated from the differences between successive innovations, since a wrong model
    gives innovations that are large but steady.

    Returns:
        How far the mean of the recent innovations exceeds what noise explains, or 0.
    """
    ratio, trend, previous = record["noise_ratio"], record["trend"], record["previous_sigmas"]
    sigmas = min(max(sigmas, -OUTLIER_SIGMAS), OUTLIER_SIGMAS)
    sample_ratio = (sigmas - previous[channel]) ** 2 / 2 * max(ratio[channel], 1.0)
    ratio[channel] += (sample_ratio - ratio[channel]) / NOISE_WINDOW
    ratio[channel] = min(ratio[channel], MAX_NOISE_FACTOR**2)
    trend[channel] += (sigmas - trend[channel]) / TREND_WINDOW
    previous[channel] = sigmas
    return max(abs(trend[channel]) - 0.8, 0.0)


def _measure_rate(prior: Prior, record: Record, measured: float, rate_change: float) -> None:
    mean, covariance, h = record["mean"], record["covariance"], record["jacobian"][0]
    select_channel(record, RATE)
    h[BIAS] = 1.0
    noise = _compute_noise_variance(record, RATE, prior.rate_noise, rate_change / prior.period)
    innovation = measured - mean[RATE] - mean[BIAS]
    variance = compute_variance(covariance, h, record["scratch"][0]) + noise
    absorb_outlier(record, RATE, innovation, variance)
    # A trend means that the drift has changed or, for a command near its edge, the dead band.
    inflation = _track_innovation(record, RATE, innovation / math.sqrt(variance)) * prior.period
    covariance[DRIFT, DRIFT] += inflation * variance
    if record["jacobian"][RATE, DEAD_BAND] != 0:
        covariance[DEAD_BAND, DEAD_BAND] += inflation * (0.2 * prior.turning.dead_band) ** 2
    apply_measurement(record, innovation, noise)


def _measure_error(prior: Prior, record: Record, measured: float) -> None:
    mean, covariance = record["mean"], record["covariance"]
    noise = _compute_noise_variance(record, ERROR, prior.heading_noise, mean[RATE])
    innovation = measured - mean[ERROR]
    sigmas = innovation / math.sqrt(covariance[ERROR, ERROR] + noise)
    # A trend means that the gyro's bias has changed, or that the setpoint moves at no stated rate.
    inflation = _track_innovation(record, ERROR, sigmas)
    covariance[BIAS, BIAS] += inflation * prior.period * INITIAL_BIAS_STD**2
    covariance[ERROR, ERROR] += inflation * noise / TREND_WINDOW
    if abs(sigmas) > SETPOINT_JUMP_SIGMAS:
        mean[ERROR], record["step_size"] = measured, abs(measured)
        for i in range(SIZE):
            covariance[ERROR, i] = covariance[i, ERROR] = noise if i == ERROR else 0.0
    else:
        select_channel(record, ERROR)
        apply_measurement(record, innovation, noise)


def _constrain_estimate(prior: Prior, mean: np.ndarray, covariance: np.ndarray) -> None:
    """Decay the parameters towards their fitted values, and bound their distance from them."""
    mean[DRIFT] = min(max(mean[DRIFT], -MAX_DRIFT), MAX_DRIFT)
    mean[BIAS] = min(max(mean[BIAS], -MAX_BIAS), MAX_BIAS)
    decay = prior.period / FORGETTING_TIME_S
    for i in range(GAIN, SIZE):
        fitted, std = prior.turning[i - GAIN], prior.std[i - GAIN]
        max_deviation = fitted * (1.0 if i == DEAD_BAND else 0.5) + 2 * std
        mean[i] += decay * (fitted - mean[i])
        mean[i] = min(max(mean[i], fitted - max_deviation, fitted / 5), fitted + max_deviation)
        covariance[i, i] += decay * max(std**2 - covariance[i, i], 0.0) * (i != DEAD_BAND)
    mean[DELAY] = min(mean[DELAY], (prior.history_length - 3) * prior.period)


def _predict_state(prior: Prior, record: Record) -> Prediction:
    mean, reference_rate, period = record["mean"], record["reference_rate"], prior.period
    turning = _get_turning(mean)
    dynamics = convert_to_dynamics(turning, mean[DRIFT])
    turn, rate = predict_across_delay(dynamics, 0.0, mean[RATE], record, period)

    # The sensitivity of the resting heading to each value, if the commands are to cover the error.
    arriving_command = record["commands"][int(turning.delay_s / period)]
    arriving_rate = compute_steady_rate(turning, arriving_command) + mean[DRIFT]
    h, relative_rate = record["jacobian"][0], mean[RATE] - reference_rate
    h[ERROR], h[RATE], h[DRIFT], h[BIAS] = -1.0, turning.lag_s, turning.delay_s, 0.0
    h[GAIN] = (mean[ERROR] - turning.lag_s * relative_rate) / turning.gain
    h[LAG], h[DELAY] = relative_rate, arriving_rate - reference_rate
    h[RATE_LIMIT] = h[DEAD_BAND] = 0.0
    h[ACCEL_LIMIT] = -relative_rate * abs(relative_rate) / (2 * turning.accel_limit**2)
    std = math.sqrt(max(compute_variance(record["covariance"], h, record["scratch"][0]), 0.0))
    error = mean[ERROR] + reference_rate * turning.delay_s - turn
    return Prediction(error, rate - reference_rate, reference_rate - mean[DRIFT], std, turning)
