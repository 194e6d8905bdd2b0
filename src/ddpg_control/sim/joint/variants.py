"""Draws the plant of one trial from a joint's variants."""

from collections.abc import Sequence

import numpy as np

from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.control.joint.variant import PlantVariant
from ddpg_control.models.compliant import Drivetrain
from ddpg_control.sim.plant import Condition

PERTURBATIONS = {
    "resonance_hz": (0.85, 1.2),
    "motor_fraction": (0.8, 1.05),
    "damping_ratio": (0.5, 1.1),
    "backlash": (0.7, 1.4),
    "link_friction_fraction": (0.5, 1.2),
    "stiction": (0.6, 1.8),
    "stribeck_velocity": (0.5, 2.0),
    "drive_lag_s": (0.8, 1.25),
}
"""The range of the log-uniform factor on each value. It covers the error of the fit."""


def draw_plant(
    setup: JointSetup, variants: Sequence[PlantVariant], condition: Condition
) -> tuple[JointSetup, Drivetrain]:
    """Return `setup` with the model of the trial's plant, and that plant's drivetrain.

    A `condition.plant_seed` of 0 selects the first variant as it is. Other seeds select each
    variant in turn, and perturb it.
    """
    model, drivetrain = setup.model, Drivetrain()
    if variants:
        variant = variants[condition.plant_seed % len(variants)]
        model, drivetrain = variant.correct_model(model), variant.drivetrain
    if variants and condition.plant_seed:
        draws = np.random.default_rng(condition.plant_seed).random(len(PERTURBATIONS)).tolist()
        values = {
            name: getattr(drivetrain, name) * low * (high / low) ** draw
            for (name, (low, high)), draw in zip(PERTURBATIONS.items(), draws, strict=True)
        }
        values["motor_fraction"] = min(values["motor_fraction"], 0.99)
        values["link_friction_fraction"] = min(values["link_friction_fraction"], 1.0)
        drivetrain = drivetrain._replace(**values)
    model = model._replace(
        inertia=model.inertia / condition.loop_gain,
        viscous=model.viscous / (1.0 if setup.controls_velocity else condition.loop_gain),
        delay_s=model.delay_s + condition.latency_s,
    )
    return setup._replace(model=model), drivetrain
