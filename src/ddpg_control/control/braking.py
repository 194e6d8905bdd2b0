"""The braking-curve controller: the highest yaw rate that still stops at the setpoint."""

import math

import numpy as np
from pydantic import Field

from ddpg_control.control.controller import Measurement
from ddpg_control.control.heading.estimator import FIELDS, Prior
from ddpg_control.control.heading.planner import GAIN_NAMES, PlannerSetup, plan_turn
from ddpg_control.control.planner import DELAY_MARGIN_S, Planner
from ddpg_control.control.robot import Robot, TurningModel
from ddpg_control.control.tolerances import Tolerances
from ddpg_control.control.values import clip
from ddpg_control.errors import InputError
from ddpg_control.schema import Schema


class BrakingGains(Schema):
    k: float = Field(gt=0, description="Gain near the setpoint, 1/s")
    accel: float = Field(gt=0, description="Planned deceleration, rad/s²")
    lead_s: float = Field(0.0, ge=0, description="Prediction horizon on the rate, s")
    predict: bool = Field(False, description="Act on the estimator. The gains below need this")
    aim: float = Field(0.0, ge=0, description="Target offset past the setpoint, in bands")
    caution: float = Field(1.5, ge=0, description="Target undershoot, in standard deviations")
    blend: float = Field(1.0, ge=0, description="Weight of the curve against k and lead_s")
    pulse: float = Field(0.5, ge=0, le=1, description="Pulse threshold ÷ dead band")
    latency_s: float = Field(0.0, ge=0, le=0.1, description="The further delay that it expects, s")
    band: float = Field(math.radians(0.5), gt=0, description="The narrowest settling band, rad")
    band_pct: float = Field(2.0, ge=0, description="The settling band as a percentage of the step")
    model: TurningModel | None = Field(None, description="For a robot file that has none")


def compute_initial_gains(
    robot: Robot, model: TurningModel, tolerances: Tolerances
) -> BrakingGains:
    """Return near-optimal predictive gains from `model` alone. Tuning starts from them."""
    bandwidth = min(10.0, 0.8 / robot.period)
    k = min(max(bandwidth**2 * (model.lag_s + robot.period), 1.5 * bandwidth), 60.0)
    if model.misfit:  # A robot whose gain may exceed its model's needs more gain margin.
        k /= math.sqrt(1 + model.misfit.change)
    return BrakingGains(
        k=k,
        accel=robot.max_change / robot.period,
        lead_s=max((1.1 * math.sqrt(k * model.lag_s) - 1) / k, 0.015),
        predict=True,
        aim=0.6,
        caution=1.7,
        blend=2.0,
        pulse=0.4,
        latency_s=DELAY_MARGIN_S if robot.model else 0.0,
        band=tolerances.band,
        band_pct=tolerances.band_pct,
        model=None if robot.model else model,
    )


def create_heading_planner(gains: BrakingGains, robot: Robot) -> Planner:
    """Raises `InputError` if neither `robot` nor `gains` has a model."""
    if (model := robot.model or gains.model) is None:
        raise InputError(
            f"braking.predict needs a model, and robot '{robot.name}' has none; use the robot "
            "file that these gains were tuned for"
        )
    prior = Prior.from_model(model, robot.period, robot.max_speed, gains.latency_s)
    limits = robot.max_command, robot.max_change, gains.band, gains.band_pct / 100
    setup = PlannerSetup(prior, *map(float, limits))
    return Planner(plan_turn, setup, [getattr(gains, name) for name in GAIN_NAMES], FIELDS)


class Braking:
    """With `predict`, it is `control.heading.planner`. Without it, a curve that needs no model:

    u = r / gain + sign(p)·min(k·|p|, √(2·accel·|p|)), where p = e − lead_s·(ω − r)

    clipped to ±max_command. Here e is the error, ω the measured rate and r the reference's.
    """

    def __init__(self, gains: BrakingGains, robot: Robot) -> None:
        self._robot = robot
        self.gains = gains

    @property
    def gains(self) -> BrakingGains:
        return self._gains

    @gains.setter
    def gains(self, gains: BrakingGains) -> None:
        self.planner = create_heading_planner(gains, self._robot) if gains.predict else None
        self._gains = gains

    def reset(self) -> None:
        if self.planner:
            self.planner.reset()

    def command(self, measurement: Measurement) -> float:
        gains, robot, max_command = self._gains, self._robot, self._robot.max_command
        if self.planner:
            return float(clip(self.planner.command(measurement), -max_command, max_command))
        reference_rate = measurement.reference_rate
        predicted_error = measurement.error - gains.lead_s * (measurement.rate - reference_rate)
        max_stopping_rate = np.sqrt(2 * gains.accel * abs(predicted_error))
        feedforward = reference_rate / (robot.model.gain if robot.model else 1.0)
        feedback = clip(gains.k * predicted_error, -max_stopping_rate, max_stopping_rate)
        return clip(feedforward + feedback, -max_command, max_command)
