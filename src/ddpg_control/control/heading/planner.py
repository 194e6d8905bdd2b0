"""A ground robot's braking curve: the largest command that still stops at the setpoint.

Each period it solves

    error after this period = stopping angle + lead_s·rate + target / k

for the target yaw rate, on the adapted model and relative to the reference. The stopping angle
makes it nearly time-optimal. The other two terms make it a linear controller near the setpoint.
"""

import math
from typing import NamedTuple

import numpy as np

from ddpg_control.control.controller import Measurement
from ddpg_control.control.estimator import Record
from ddpg_control.control.heading.estimator import (
    Prediction,
    Prior,
    compute_dead_band_margin,
    estimate_heading,
)
from ddpg_control.control.heading.stopping import compute_stopping_angle
from ddpg_control.control.planner import Plan
from ddpg_control.models.model import UNLIMITED
from ddpg_control.models.rigid import advance_axis
from ddpg_control.models.turning import Turning, convert_to_dynamics

GAIN_NAMES = ("k", "accel", "lead_s", "aim", "caution", "blend", "pulse")
K, ACCEL, LEAD, AIM, CAUTION, BLEND, PULSE = range(GAIN_COUNT := len(GAIN_NAMES))
"""The order of the gains in an array. `BrakingGains` describes them."""
IDLE_DECAY_S = 10.0
"""The time constant with which a command inside the dead band decays to zero."""


class PlannerSetup(NamedTuple):
    prior: Prior
    max_command: float
    max_change: float
    band: float
    """The narrowest settling band, rad."""
    band_fraction: float
    """The settling band as a fraction of the step, where that is wider."""


def plan_turn(
    setup: PlannerSetup, gains: np.ndarray, record: Record, measurement: Measurement
) -> Plan:
    """Update the estimator's `record`, and solve the braking curve for one period."""
    prediction = estimate_heading(setup.prior, record, measurement)
    error, rate, holding_rate, resting_std, turning = prediction
    band, applied = max(setup.band, setup.band_fraction * record["step_size"]), measurement.applied
    soft_sign = math.tanh(error / band)

    # A target past the setpoint enters the band sooner. Uncertainty moves the target back.
    aim = gains[AIM] * band - gains[CAUTION] * resting_std
    undershoot = math.copysign(min(max(-aim, 0.0), 0.97 * abs(error)), error)
    prediction = Prediction(error - undershoot, rate, holding_rate, resting_std, turning)

    low, high = _compute_target_bounds(setup, prediction, applied)
    previous = min(max(turning.gain * applied - holding_rate, low), high)
    margin = _compute_margin(setup, gains, prediction, aim, previous)
    bound = high if margin > 0 else low
    target, residual = _solve_target(setup, gains, prediction, aim, previous, margin, bound)
    delta = math.copysign(1e-3, previous - target)
    slope = (residual - _compute_margin(setup, gains, prediction, aim, target + delta)) / delta
    sensitivity = max(band - abs(residual) / 2, 0.0) / max(slope, setup.prior.period / 2)

    edge_margin = compute_dead_band_margin(setup.prior, turning.dead_band)
    outer_edge = turning.dead_band + edge_margin
    inner_edge = max(min(turning.dead_band, setup.prior.turning.dead_band) - edge_margin, 0.0)
    return Plan(
        error / band,
        rate / band,
        margin / band,
        soft_sign * resting_std / band,
        soft_sign * math.log(max(record["step_size"] / setup.band, 1.0)),
        (holding_rate - measurement.reference_rate) / band,
        (target + holding_rate) / turning.gain,
        sensitivity / turning.gain,
        min(gains[PULSE], 1.0) * outer_edge,
        outer_edge,
        min(max(applied * (1 - setup.prior.period / IDLE_DECAY_S), -inner_edge), inner_edge),
    )


def _compute_target_bounds(
    setup: PlannerSetup, prediction: Prediction, applied: float
) -> tuple[float, float]:
    """The lowest and highest target rate that the limits allow and the robot can respond to."""
    turning, holding_rate = prediction.turning, prediction.holding_rate
    low, high = applied - setup.max_change, applied + setup.max_change
    if turning.dead_band > 0 and abs(applied) < turning.dead_band + setup.max_change:
        low, high = min(low, -2 * turning.dead_band), max(high, 2 * turning.dead_band)
    # Slightly beyond each estimated limit, or the estimator could never find that limit higher.
    max_rate = min(turning.gain * setup.max_command, 1.05 * turning.rate_limit)
    low, high = max(turning.gain * low, -max_rate), min(turning.gain * high, max_rate)
    low, high = min(low, max_rate) - holding_rate, max(high, -max_rate) - holding_rate
    accel = max(turning.accel_limit, setup.prior.turning.accel_limit)
    max_lead = 1.25 * accel * (turning.lag_s + setup.prior.period)
    max_lead += 2 * turning.gain * turning.dead_band
    # Zero is always allowed, or a wrong estimate could keep the robot turning indefinitely.
    lowest, highest = min(prediction.rate - max_lead, 0.0), max(prediction.rate + max_lead, 0.0)
    return min(max(lowest, low), high), min(max(highest, low), high)


def _compute_margin(
    setup: PlannerSetup, gains: np.ndarray, prediction: Prediction, aim: float, target: float
) -> float:
    """The left side of the equation minus its right side, rad. It decreases with `target`."""
    turning, period = prediction.turning, setup.prior.period
    rate_loop = Turning(1.0, turning.lag_s, 0.0, UNLIMITED, turning.accel_limit, 0.0)
    turn, rate = advance_axis(
        convert_to_dynamics(rate_loop, 0.0), 0.0, prediction.rate, target, period
    )
    fraction = gains[ACCEL] * period / setup.max_change
    slew_rate = fraction * turning.gain * min(setup.max_change, 2 * setup.max_command) / period
    max_rate = min(turning.gain * setup.max_command, turning.rate_limit)
    max_rate = fraction * max(max_rate - abs(prediction.holding_rate), max_rate / 4)
    accel, lag_s = fraction * turning.accel_limit, turning.lag_s + 1e-3
    stopping = compute_stopping_angle(rate, target, lag_s, slew_rate, max_rate, accel, period)
    stopping -= math.copysign(min(max(aim, 0.0), abs(stopping) / 2), stopping)
    linear = gains[LEAD] * rate + target / gains[K]
    linear *= abs(linear) / (abs(linear) + gains[BLEND] * abs(stopping) + 1e-12)
    return prediction.error - turn - stopping - linear


def _solve_target(
    setup: PlannerSetup,
    gains: np.ndarray,
    prediction: Prediction,
    aim: float,
    a: float,
    margin_a: float,
    b: float,
) -> tuple[float, float]:
    """Return the root of `_compute_margin` between `a` and `b`, or else `b`; and its margin.

    This is the Anderson-Björck form of false position.
    """
    margin_b = _compute_margin(setup, gains, prediction, aim, b)
    if margin_a * margin_b > 0 or margin_a == margin_b:
        return b, margin_b
    for _ in range(6):
        c = (a * margin_b - b * margin_a) / (margin_b - margin_a)
        margin_c = _compute_margin(setup, gains, prediction, aim, c)
        if abs(margin_c) < 2e-3 * setup.band:
            return c, margin_c
        if margin_c * margin_b < 0:
            a, margin_a = b, margin_b
        else:
            margin_a *= max(1 - margin_c / margin_b, 0.1)
        b, margin_b = c, margin_c
    return b, margin_b
