"""A joint's state, Jacobian and noise model for `control.estimator`.

Besides the position and the velocity, it estimates the payload, a disturbance and the errors of the
model's parameters, so that it follows a joint which differs from its fit.
"""

import math
from typing import NamedTuple

import numpy as np

from ddpg_control.control.controller import Measurement
from ddpg_control.control.estimator import (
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
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.control.kalman import compute_variance, propagate_covariance
from ddpg_control.models.rigid import Dynamics, apply_uncertainty, compute_steady_command

POSITION, VELOCITY, BIAS, LOAD, INERTIA, VISCOUS, COULOMB, DELAY = range(SIZE := 8)
"""The state's indices. LOAD multiplies the setup's uncertainty; the others after VELOCITY add to
the model's offset and parameters."""
FIELDS = [
    *define_fields(SIZE),
    ("initial_std", float, SIZE),
    ("peak_velocity_change", float),  # In one period; it decays.
    ("setpoint", float),
    ("latency_s", float),  # These four are set from `PlannerGains`, and may be 0.
    ("max_latency_s", float),
    ("force_noise", float),
    ("load_drift", float),
    ("is_waiting", bool),  # For the response to a step, which began `waiting_s` ago.
    ("waiting_s", float),
    ("steady_velocity", float),  # Before that step.
    ("frozen", float),  # From 0 to 1: how far the adaptation of the model is suspended.
]

LOAD_STD = 0.8
INERTIA_STD, FRICTION_STD, DELAY_STD = 0.07, 0.15, 0.4
"""As fractions of the parameter or, for the delay, of the period."""
BIAS_STD, BIAS_WALK = 0.01, 0.01
"""As fractions of `max_command`: the initial std, and that of the random walk after 1 s."""
VELOCITY_CHANGE_NOISE = 0.02
"""Process noise for model error, as a fraction of each period's change of velocity."""
STAMP_JITTER_S, SENSOR_LAG_S = 0.0002, 0.012
"""Drives filter the velocity that they report, so its variance is raised after a change."""
FORGETTING_TIME_S = 5.0
"""The variances of the load and the parameters return to their initial values over this time."""
TREND_WINDOW = 8
"""Periods over which a change of the load is detected."""
RESPONSE_FRACTION, RESPONSE_SIGMAS = 0.1, 2.5
"""There is no response while the velocity changes by under this fraction of the prediction, plus
this much noise. With three times that noise, the response has begun."""
RESPONSE_PHASE = 0.25
"""A response that is overdue is expected at this fraction of the next period."""


class JointPrediction(NamedTuple):
    """The joint's state at the time when the next command takes effect."""

    position: float
    velocity: float
    model: Dynamics
    """The adapted model."""


def estimate_joint(setup: JointSetup, record: Record, measurement: Measurement) -> JointPrediction:
    """Update `record`, which has the `FIELDS`, with one period's `measurement`."""
    if record["started"]:
        _propagate_estimate(setup, record, measurement)
        lag_s = STAMP_JITTER_S if setup.controls_velocity else SENSOR_LAG_S
        lag_std = lag_s * record["peak_velocity_change"] / setup.period
        _measure_channel(setup, record, VELOCITY, measurement.rate, lag_std)
        jitter_std = STAMP_JITTER_S * measurement.rate
        _measure_channel(setup, record, POSITION, measurement.position, jitter_std)
        _constrain_estimate(setup, record)
    else:
        _initialize_estimate(setup, record, measurement)
    mean, model = record["mean"], _adapt_model(setup, record)
    q, v = predict_across_delay(model, mean[POSITION], mean[VELOCITY], record, setup.period)
    return JointPrediction(q, v, model)


def start_latency_detection(record: Record) -> None:
    """Time the response to the next command, which starts a step. The motion must be steady."""
    max_change = OUTLIER_SIGMAS * record["initial_std"][VELOCITY]
    if record["max_latency_s"] and record["peak_velocity_change"] < max_change:
        record["is_waiting"], record["waiting_s"] = True, 0.0
        record["steady_velocity"] = record["mean"][VELOCITY]
        _restart_delay(record, record["latency_s"] / 2)


def compute_period_response(model: Dynamics, period: float) -> tuple[float, float, float]:
    """Return the joint's linear response over one `period`.

    Returns:
        The fraction of the velocity that remains, and the velocity and the displacement that a unit
        of force adds.
    """
    x = max(model.viscous * period / model.inertia, 1e-4)
    decayed, steady_velocity = -math.expm1(-x), period / (model.inertia * x)
    return 1 - decayed, steady_velocity * decayed, steady_velocity * period * (1 - decayed / x)


def compute_force_std(
    setup: JointSetup, record: Record, prediction: JointPrediction, accel: float
) -> float:
    """Return the standard deviation of the command that would give the acceleration `accel`."""
    h, (q, v, _) = record["jacobian"][0], prediction
    _fill_force_gradient(setup, h, q, v, accel, math.copysign(1.0, v), 0.0)
    return math.sqrt(max(compute_variance(record["covariance"], h, record["scratch"][0]), 0.0))


def _count_history(setup: JointSetup, record: Record) -> int:
    """The number of commands that are kept. It covers the longest delay that can be estimated."""
    delay_s = 1.5 * (setup.model.delay_s + setup.uncertainty.delay_s) + 2 * record["latency_s"]
    return int((delay_s + record["max_latency_s"]) / setup.period) + 4


def _compute_noise_stds(setup: JointSetup) -> tuple[float, float]:
    """Of the position and the velocity, with a minimum that represents model error."""
    velocity_std = max(setup.velocity_noise, setup.max_velocity / 2000)
    if setup.controls_velocity:  # Its position may only be an integral of the velocity.
        return max(setup.position_noise, 3 * velocity_std * setup.period), velocity_std
    return max(setup.position_noise, setup.band / 50), velocity_std


def _adapt_model(setup: JointSetup, record: Record) -> Dynamics:
    mean, max_delay_s = record["mean"], (_count_history(setup, record) - 2) * setup.period
    model = apply_uncertainty(setup.model, setup.uncertainty, mean[LOAD])
    return Dynamics(
        max(model.inertia + mean[INERTIA], model.inertia / 3),
        max(model.viscous + mean[VISCOUS], model.viscous / 3),
        max(model.coulomb + mean[COULOMB], model.coulomb / 4),
        model.gravity,
        model.down,
        model.offset + mean[BIAS],
        model.stiffness,
        min(max(model.delay_s + mean[DELAY], 0.0), max_delay_s),
        setup.model.dead_band,
        model.rate_limit,
        model.accel_limit,
    )


def _fill_force_gradient(
    setup: JointSetup,
    out: np.ndarray,
    q: float,
    v: float,
    accel: float,
    direction: float,
    command_rate: float,
) -> None:
    """Fill `out` with ∂(the command that this motion needs) / ∂(each value of the state).

    `direction` is the sign of the friction, and `command_rate` that of the arriving command.
    """
    uncertainty = setup.uncertainty
    out[POSITION] = out[VELOCITY] = 0.0
    out[BIAS], out[INERTIA], out[VISCOUS] = 1.0, accel, v
    out[COULOMB], out[DELAY] = direction, command_rate
    out[LOAD] = (
        uncertainty.gravity * math.sin(q - setup.model.down)
        + uncertainty.offset
        + uncertainty.coulomb * direction
    )
    out[LOAD] += (
        uncertainty.inertia * accel + uncertainty.viscous * v + uncertainty.delay_s * command_rate
    )


def _initialize_estimate(setup: JointSetup, record: Record, measurement: Measurement) -> None:
    mean, model, bias_std = record["mean"], setup.model, BIAS_STD * setup.max_command
    stds = (
        *_compute_noise_stds(setup),
        bias_std,
        LOAD_STD,
        INERTIA_STD * model.inertia,
        min(FRICTION_STD * model.viscous, 5 * bias_std / setup.max_velocity),
        FRICTION_STD * model.coulomb,
        DELAY_STD * setup.period + record["latency_s"] / 2,
    )
    start_estimate(record, stds, measurement.applied, _count_history(setup, record))
    for i in range(SIZE):
        mean[i], record["initial_std"][i] = 0.0, stds[i]
    mean[POSITION], mean[VELOCITY] = measurement.position, measurement.rate
    mean[DELAY], record["peak_velocity_change"] = record["latency_s"] / 2, 0.0
    record["is_waiting"] = False

    # If the applied command is consistent with a steady state, it is a measurement of the load.
    h, is_moving = record["jacobian"][0], abs(measurement.rate) > OUTLIER_SIGMAS * stds[VELOCITY]
    velocity = measurement.rate if is_moving else 0.0
    direction = math.copysign(1.0, velocity) * is_moving
    _fill_force_gradient(setup, h, measurement.position, velocity, 0.0, direction, 0.0)
    innovation = measurement.applied - compute_steady_command(model, measurement.position, velocity)
    noise = (0.0 if is_moving else 3 * model.coulomb + model.dead_band) ** 2 + bias_std**2
    variance = compute_variance(record["covariance"], h, record["scratch"][0]) + noise
    if innovation**2 < 4 * variance:
        apply_measurement(record, innovation, noise)


def _restart_delay(record: Record, delay_change_s: float) -> None:
    """Set the delay's correction, with its initial variance and no correlations."""
    covariance = record["covariance"]
    for i in range(SIZE):
        covariance[DELAY, i] = covariance[i, DELAY] = 0.0
    record["mean"][DELAY] = delay_change_s
    covariance[DELAY, DELAY] = record["initial_std"][DELAY] ** 2


def _detect_latency(setup: JointSetup, record: Record, measured_velocity: float) -> None:
    """Lengthen the delay for as long as the joint has not responded to a step's first command.

    The filter's linear update cannot correct an error of over a period. It would attribute the
    missing response to the load.
    """
    mean, model, period = record["mean"], _adapt_model(setup, record), setup.period
    record["waiting_s"] += period
    if model.delay_s >= record["waiting_s"]:
        return
    predicted = simulate_last_period(model, mean[POSITION], mean[VELOCITY], record, period)[1]
    expected = predicted - record["steady_velocity"]
    response = math.copysign(1.0, expected) * (measured_velocity - record["steady_velocity"])
    noise = RESPONSE_SIGMAS * record["initial_std"][VELOCITY]
    response -= RESPONSE_FRACTION * abs(expected)
    if response > 3 * noise:
        record["is_waiting"] = False
    elif record["waiting_s"] > setup.model.delay_s + record["max_latency_s"]:
        record["is_waiting"] = False  # Friction holds the joint.
        _restart_delay(record, record["latency_s"] / 2)
    elif response < noise and abs(expected) > 1.5 * noise:
        delay_s = record["waiting_s"] + RESPONSE_PHASE * period
        _restart_delay(record, mean[DELAY] + delay_s - model.delay_s)


def _propagate_estimate(setup: JointSetup, record: Record, measurement: Measurement) -> None:
    """Advance the estimate by one period."""
    mean, covariance, jacobian = record["mean"], record["covariance"], record["jacobian"]
    period, (position_std, velocity_std) = setup.period, _compute_noise_stds(setup)
    record_command(record, measurement.applied, _count_history(setup, record))
    if record["is_waiting"]:
        _detect_latency(setup, record, measurement.rate)
    model, q, v = _adapt_model(setup, record), mean[POSITION], mean[VELOCITY]
    mean[POSITION], mean[VELOCITY] = simulate_last_period(model, q, v, record, period)

    # Each value acts as a force. While static friction holds the joint, none is observable.
    change, mean_velocity = mean[VELOCITY] - v, (mean[POSITION] - q) / period
    decayed_peak = record["peak_velocity_change"] * math.exp(-period / (2 * SENSOR_LAG_S))
    peak = record["peak_velocity_change"] = max(abs(change), decayed_peak)
    is_moving = (
        abs(measurement.rate) > OUTLIER_SIGMAS * velocity_std + peak * SENSOR_LAG_S / period
        or abs(measurement.position - q) > 1.5 * OUTLIER_SIGMAS * position_std
    )
    retention, velocity_gain, position_gain = compute_period_response(model, period)
    force_noise = record["force_noise"] * setup.max_command * velocity_gain
    if mean[VELOCITY] == 0 and not is_moving and model.coulomb > 0:
        retention = velocity_gain = position_gain = 0.0
    elif abs(change) > 0.98 * model.accel_limit * period:
        retention, velocity_gain, position_gain = 1.0, 0.0, 0.0
    direction = math.copysign(1.0, mean_velocity if mean_velocity else measurement.rate)
    commands, age, gradient = record["commands"], int(model.delay_s / period), record["scratch"][0]
    command_rate = (commands[age] - commands[age + 1]) / period
    _fill_force_gradient(
        setup, gradient, q, mean_velocity, change / period, direction, command_rate
    )
    for i in range(SIZE):
        force = (1 - record["frozen"]) * gradient[i]
        jacobian[POSITION, i], jacobian[VELOCITY, i] = (
            -position_gain * force,
            -velocity_gain * force,
        )
    jacobian[POSITION, POSITION], jacobian[VELOCITY, VELOCITY] = 1.0, retention
    jacobian[POSITION, VELOCITY] = (
        velocity_gain * model.inertia if velocity_gain else retention * period
    )
    propagate_covariance(covariance, jacobian, record["scratch"])

    noise = (VELOCITY_CHANGE_NOISE * change) ** 2 + (0.03 * velocity_std) ** 2 + force_noise**2
    if mean[VELOCITY] * v <= 0 and change != 0:  # Friction is most uncertain at a stop.
        noise += (FRICTION_STD * model.coulomb * velocity_gain) ** 2
    covariance[VELOCITY, VELOCITY] += noise
    covariance[POSITION, POSITION] += noise * period**2 / 3 + (0.03 * position_std) ** 2
    if covariance[BIAS, BIAS] < (5 * BIAS_STD * setup.max_command) ** 2:
        drift = (BIAS_WALK + record["load_drift"]) * setup.max_command
        covariance[BIAS, BIAS] += drift**2 * period


def _measure_channel(
    setup: JointSetup, record: Record, channel: int, measured: float, timing_std: float
) -> None:
    """Update with the position or the velocity. `timing_std` is the error from its timing."""
    covariance, noise_ratio, trend = record["covariance"], record["noise_ratio"], record["trend"]
    ratio, innovation = max(noise_ratio[channel], 1.0), measured - record["mean"][channel]
    noise = record["initial_std"][channel] ** 2 * ratio + timing_std**2
    variance = covariance[channel, channel] + noise
    sigmas = min(max(innovation / math.sqrt(variance), -OUTLIER_SIGMAS), OUTLIER_SIGMAS)
    noise_ratio[channel] += (min(sigmas**2, 4.0) * ratio - noise_ratio[channel]) / NOISE_WINDOW
    absorb_outlier(record, channel, innovation, variance)
    if channel == (VELOCITY if setup.controls_velocity else POSITION):
        # Innovations that keep their sign mean that the load has changed.
        trend[channel] += (sigmas - trend[channel]) / TREND_WINDOW
        velocity_error = innovation if setup.controls_velocity else innovation / (4 * setup.period)
        force = (setup.model.inertia / setup.period + setup.model.viscous) * velocity_error
        covariance[BIAS, BIAS] += max(abs(trend[channel]) - 1, 0.0) * force**2 / 4
    select_channel(record, channel)
    apply_measurement(record, innovation, noise)


def _constrain_estimate(setup: JointSetup, record: Record) -> None:
    """Bound the corrections, and let their variances recover."""
    mean, covariance, initial_std = record["mean"], record["covariance"], record["initial_std"]
    mean[BIAS] = min(max(mean[BIAS], -setup.max_command), setup.max_command)
    for i in range(LOAD, SIZE):
        high = 4 * initial_std[i] + record["max_latency_s"] * (i == DELAY)
        mean[i] = min(max(mean[i], -4 * initial_std[i]), high)
        deficit = max(initial_std[i] ** 2 - covariance[i, i], 0.0)
        covariance[i, i] += setup.period / FORGETTING_TIME_S * deficit
