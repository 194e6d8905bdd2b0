"""Plant variants: joints that differ from the rigid model, and their frequency response."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import Field, model_serializer

from ddpg_control.models.compliant import Drivetrain
from ddpg_control.models.model import UNLIMITED
from ddpg_control.models.rigid import Dynamics
from ddpg_control.schema import Schema

MAX_RESONANCE_HZ = 200.0
CONTACT_HZ, CONTACT_DAMPING_RATIO = 60.0, 0.3
"""Of the contact at each end of a backlash, where nothing else is known of it."""
NODE_LATENCY_S = 0.01
"""The latency that our nodes can add to the fitted delay. Every tolerance must hold under it."""
DAMPING_GAIN_MARGIN = 2.0
MIN_DAMPING_RATE = 2.0
"""The lower limit of `compute_max_damping` divided by the inertia, 1/s."""
CORRECTED_FIELDS = ("inertia", "viscous", "coulomb", "gravity", "offset", "delay_s")


class PlantVariant(Schema):
    """A motor and a link, joined by a spring with backlash. The defaults give the rigid model."""

    resonance_hz: float = Field(0.0, ge=0, le=MAX_RESONANCE_HZ, description="0 if it is rigid")
    motor_fraction: float = Field(0.5, ge=0.01, le=0.99, description="Of the inertia")
    damping_ratio: float = Field(0.05, gt=0, le=1, description="Of the resonance")
    backlash: float = Field(0.0, ge=0, description="The whole free play")
    link_friction_fraction: float = Field(0.0, ge=0, le=1, description="Of the Coulomb friction")
    link_encoder: bool = Field(False, description="Whether the encoder is past the spring")
    stiction: float = Field(0.0, ge=0, description="Breakaway effort minus Coulomb friction")
    stribeck_velocity: float = Field(0.01, gt=0, description="At which stiction has halved")
    drive_lag_s: float = Field(0.0, ge=0, le=1, description="Time constant of the effort")
    velocity_lag_s: float = Field(0.0, ge=0, le=1, description="Of the reported velocity")
    inertia_change: float = 0.0
    viscous_change: float = 0.0
    coulomb_change: float = 0.0
    gravity_change: float = 0.0
    offset_change: float = 0.0
    delay_s_change: float = Field(0.0, ge=-1, le=1)

    @model_serializer
    def _omit_defaults(self) -> dict[str, float]:
        fields = type(self).model_fields
        return {name: value for name, value in self if value != fields[name].default}

    @property
    def drivetrain(self) -> Drivetrain:
        """Backlash with no `resonance_hz` gets a stiff contact."""
        values = Drivetrain(*(float(getattr(self, name)) for name in Drivetrain._fields))
        if self.backlash and not self.resonance_hz:
            return values._replace(resonance_hz=CONTACT_HZ, damping_ratio=CONTACT_DAMPING_RATIO)
        return values

    def correct_model(self, model: Dynamics) -> Dynamics:
        """Return `model` plus this variant's `*_change` values, within their physical limits."""
        return model._replace(
            inertia=max(model.inertia + self.inertia_change, model.inertia / 20),
            viscous=max(model.viscous + self.viscous_change, model.viscous / 20),
            coulomb=max(model.coulomb + self.coulomb_change, 0.0),
            gravity=model.gravity + self.gravity_change,
            offset=model.offset + self.offset_change,
            delay_s=max(model.delay_s + self.delay_s_change, 0.0),
        )


def compute_frequency_response(
    model: Dynamics, drivetrain: Drivetrain, frequency_hz: np.ndarray
) -> np.ndarray:
    """Return the complex ratio of reported velocity to command at each `frequency_hz` > 0.

    The backlash is taken as closed, and Coulomb friction as absent.
    """
    s = 1j * math.tau * frequency_hz
    response = 1 / (model.inertia * s + model.viscous)
    if drivetrain.resonance_hz:
        motor, omega = model.inertia * drivetrain.motor_fraction, math.tau * drivetrain.resonance_hz
        link = model.inertia - motor
        spring = motor * link / model.inertia * omega * (omega / s + 2 * drivetrain.damping_ratio)
        link_ratio = spring / (spring + link * s)
        response = 1 / (motor * s + model.viscous + link * s * link_ratio)
        response *= link_ratio if drivetrain.link_encoder else 1
    lags = (1 + drivetrain.drive_lag_s * s) * (1 + drivetrain.velocity_lag_s * s)
    return np.asarray(response * np.exp(-s * model.delay_s) / lags)


def compute_max_damping(model: Dynamics, variants: Sequence[PlantVariant], period: float) -> float:
    """Return the highest velocity gain that keeps `DAMPING_GAIN_MARGIN` on every variant.

    The gain is in command per unit of velocity, and `UNLIMITED` if there are no variants. The phase
    at a resonance is uncertain, so every frequency within 60° of -180° counts as a phase crossover.
    The margin holds with any further latency up to `NODE_LATENCY_S`.
    """
    frequency_hz, max_damping = np.geomspace(0.1, MAX_RESONANCE_HZ, 1500), UNLIMITED
    hold = np.sinc(frequency_hz * period) * np.exp(-1j * math.pi * frequency_hz * period)
    hold = hold * np.exp(-1j * math.tau * np.outer(np.linspace(0, NODE_LATENCY_S, 5), frequency_hz))
    for variant in variants:
        corrected, drivetrain = variant.correct_model(model), variant.drivetrain
        responses = [hold * compute_frequency_response(corrected, drivetrain, frequency_hz)]
        if drivetrain.backlash and not drivetrain.link_encoder:  # Inside it, the motor is alone.
            motor = corrected._replace(inertia=corrected.inertia * drivetrain.motor_fraction)
            rigid = drivetrain._replace(resonance_hz=0.0)
            responses.append(hold * compute_frequency_response(motor, rigid, frequency_hz))
        response = np.concatenate(responses)
        peak = (-response.real)[response.real < -abs(response) / 2].max(initial=1 / UNLIMITED)
        max_damping = min(max_damping, float(1 / (DAMPING_GAIN_MARGIN * peak)))
    return max(max_damping, MIN_DAMPING_RATE * model.inertia)
