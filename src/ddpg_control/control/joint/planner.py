"""The controller that a joint's policy corrects: a braking curve on the estimator's prediction.

In a position loop, it solves

    error after this period = stopping distance + lead_s·velocity

for the velocity at the end of the period, and inverts the adapted model to get the command. In a
velocity loop, the setpoint is that velocity. Near the setpoint its gains fall and it leaves
friction alone, so that the command is quiet and the joint can stick.
"""

import math

import numpy as np
from pydantic import Field

from ddpg_control.control.controller import Measurement
from ddpg_control.control.estimator import DEAD_BAND_MARGIN, Record
from ddpg_control.control.joint.envelope import apply_bounds
from ddpg_control.control.joint.estimator import (
    FIELDS,
    JointPrediction,
    compute_force_std,
    compute_period_response,
    estimate_joint,
    start_latency_detection,
)
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.control.planner import Plan, Planner
from ddpg_control.models.rigid import compute_load, compute_steady_command
from ddpg_control.schema import Schema


class PlannerGains(Schema):
    brake: float = Field(0.85, gt=0, description="The fraction of the deceleration that it uses")
    lead_s: float = Field(gt=0, description="The time constant of the last approach")
    aim: float = Field(0.5, ge=0, description="How far past the setpoint it aims, in bands")
    caution: float = Field(1.5, ge=0, description="Its effort margin, in standard deviations")
    follow: float = Field(0.8, gt=0, description="The fraction of a velocity error corrected")
    zone: float = Field(0.3, gt=0, description="The width of the quiet zone, in narrowest bands")
    calm: float = Field(0.3, gt=0, le=1, description="The factor on the gains in that zone")
    latency_s: float = Field(0.0, ge=0, le=0.1, description="The further delay that it expects")
    max_latency_s: float = Field(
        0.0, ge=0, le=0.1, description="The further delay that it can detect from a late response"
    )
    force_noise: float = Field(
        0.0, ge=0, description="Unmodelled effort in each period, as a fraction of max_command"
    )
    load_drift: float = Field(
        0.0, ge=0, description="Further drift of the load in 1 s, as a fraction of max_command"
    )


GAIN_NAMES = tuple(PlannerGains.model_fields)
GAIN_COUNT = len(GAIN_NAMES)
BRAKE, LEAD, AIM, CAUTION, FOLLOW, ZONE, CALM = range(7)
LATENCY, MAX_LATENCY, FORCE_NOISE, LOAD_DRIFT = range(7, GAIN_COUNT)


def _estimate_deceleration(
    setup: JointSetup,
    gains: np.ndarray,
    prediction: JointPrediction,
    error: float,
    force_std: float,
) -> float:
    """The mean deceleration that is available between the prediction and the setpoint."""
    model, direction = prediction.model, math.copysign(1.0, error)
    assistance = direction * compute_load(model, prediction.position + 0.6 * error) + model.coulomb
    force = setup.max_command + assistance + 0.55 * model.viscous * abs(prediction.velocity)
    force = max(force - gains[CAUTION] * force_std, setup.max_command / 50)
    return gains[BRAKE] * min(force / model.inertia, model.accel_limit)


def _solve_velocity(distance: float, lead_s: float, accel: float, aim: float) -> float:
    """Return the velocity v for which `distance` = lead_s·v + the stopping distance from v.

    The stopping distance counts as shorter by `aim`, but at most by half.
    """
    size = abs(distance)
    with_aim = 2 * (size + aim) / (lead_s + math.sqrt(lead_s**2 + 2 * (size + aim) / accel))
    with_half = 2 * size / (lead_s + math.sqrt(lead_s**2 + size / accel))
    return math.copysign(min(with_aim, with_half), distance)


def plan_move(
    setup: JointSetup, gains: np.ndarray, record: Record, measurement: Measurement
) -> Plan:
    """Update the estimator's `record`, and solve the braking curve for one period."""
    period, reference_rate = setup.period, measurement.reference_rate
    value = measurement.rate if setup.controls_velocity else measurement.position
    setpoint = value + measurement.error
    setpoint_jump = abs(setpoint - record["setpoint"] - reference_rate * period)
    is_step = not record["started"] or setpoint_jump > setup.band
    if is_step:
        record["step_size"] = abs(measurement.error)
    record["setpoint"] = setpoint
    record["latency_s"], record["max_latency_s"] = gains[LATENCY], gains[MAX_LATENCY]
    record["force_noise"], record["load_drift"] = gains[FORCE_NOISE], gains[LOAD_DRIFT]
    prediction = estimate_joint(setup, record, measurement)
    if is_step and not record["is_waiting"]:
        start_latency_detection(record)
    position, velocity, model = prediction
    band = max(setup.band, setup.band_fraction * record["step_size"])
    zone = gains[ZONE] * setup.band
    setpoint += reference_rate * model.delay_s
    _, velocity_gain, position_gain = compute_period_response(model, period)

    # `change` is the velocity change to make in this period, and `change_per_band` its sensitivity.
    if setup.controls_velocity:
        error, open_loop_s = setpoint - velocity, 2 * model.delay_s + period
        net_force = measurement.applied - compute_steady_command(model, position, velocity)
        rate = net_force * velocity_gain / period
        force_std = compute_force_std(setup, record, prediction, error / open_loop_s)
        error_std = force_std * open_loop_s * velocity_gain / period
        squared_distance = (error / zone) ** 2
        change = error - math.copysign(min(gains[CAUTION] * error_std, 0.7 * abs(error)), error)
        change *= period / (period + gains[LEAD])
        margin, change_per_band, feedforward = change, band / 2, reference_rate * period
    else:
        error, rate = setpoint - position, velocity - reference_rate
        braking_accel = -math.copysign(setup.max_command / model.inertia, error)
        force_std = compute_force_std(setup, record, prediction, braking_accel)
        accel = _estimate_deceleration(setup, gains, prediction, error, force_std)
        response_s = position_gain / velocity_gain
        distance, lead_s = error - rate * (period - response_s), response_s + gains[LEAD]
        change = _solve_velocity(distance, lead_s, accel, gains[AIM] * band) - rate
        error_std = force_std / setup.max_command * rate**2 / (2 * accel)
        squared_distance = (error**2 + (2 * period * rate) ** 2) / zone**2
        margin = error - rate * (period + gains[LEAD] + abs(rate) / (2 * accel))
        change_per_band, feedforward = band / (lead_s + abs(rate) / accel), 0.0

    activity = squared_distance**2 / (1 + squared_distance**2)  # 0 in the quiet zone, 1 outside.
    # Unmodelled effort at the setpoint would make the load's estimate drift, and the joint hunt.
    record["frozen"] = (1 - activity) * (gains[FORCE_NOISE] > 0)
    gain_scale = gains[CALM] + (1 - gains[CALM]) * activity
    if not setup.controls_velocity:  # The outer gain falls as the inner one does.
        change = gain_scale * (change + rate) - rate
    change = feedforward + gains[FOLLOW] * gain_scale * change
    next_velocity = velocity + change
    is_sliding = abs(setpoint if setup.controls_velocity else reference_rate) > setup.velocity_noise
    direction = (velocity + next_velocity) / (abs(velocity) + abs(next_velocity) + 1e-300)
    direction *= 1.0 if is_sliding else activity
    command = compute_load(model, position + velocity * period / 2) + model.coulomb * direction
    command += model.viscous * velocity + change / velocity_gain

    limited = apply_bounds(setup, command, measurement.position, measurement.rate)
    sensitivity = activity * gains[FOLLOW] * change_per_band / velocity_gain
    soft_sign = math.tanh(error / band)
    edge = (1 + DEAD_BAND_MARGIN) * model.dead_band + setup.uncertainty.dead_band
    return Plan(
        error / band,
        rate / band,
        margin / band,
        soft_sign * error_std / band,
        soft_sign * math.log(max(record["step_size"] / setup.band, 1.0)),
        (compute_load(model, position) + model.viscous * velocity) / setup.max_command,
        limited,
        min(max(sensitivity - abs(command - limited) / 2, 0.0), setup.max_command),
        edge / 2,
        edge,
        0.0,
    )


def create_joint_planner(gains: PlannerGains, setup: JointSetup) -> Planner:
    return Planner(plan_move, setup, [getattr(gains, name) for name in GAIN_NAMES], FIELDS)
