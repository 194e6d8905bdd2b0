"""What the parametric model implies for `feedforward`: its inverse, and the PI's stable gains."""

import numpy as np

from ddpg_control.control.servo.tracking import BASIS
from ddpg_control.models.servo.arm import ArmModel
from ddpg_control.models.servo.dynamics import ServoParameters
from ddpg_control.models.servo.network import MotionScales

DELAY_MARGIN_S = 0.06
INERTIA_FACTORS = 0.5, 1.0, 2.0
"""The PI's loop must be stable with that much more latency, at each of these multiples of the
fitted inertia. That is a mean over the poses, and a payload adds to it."""
RIDGE = 1e-4


def fit_inverse(parameters: ServoParameters, scales: MotionScales, basis: np.ndarray) -> np.ndarray:
    """Return the weights [joint, term] of `basis` [joint, sample, term] that invert the model."""
    terms = dict(zip(BASIS, np.moveaxis(basis, -1, 0), strict=True))
    velocity, sign = terms["velocity"] * scales.velocity, terms["sign"]
    force = parameters.inertia * terms["acceleration"] * scales.acceleration
    force += parameters.lag * velocity + parameters.dead_band * sign - terms["load"] * scales.error
    torque = force / (1 - parameters.load_friction * sign * np.sign(force))
    braking = parameters.braking_fraction * parameters.max_acceleration
    profile_lag = velocity * np.maximum(abs(velocity) / braking - 1, 0) / 2
    offset = torque + profile_lag + parameters.delay * velocity + parameters.backlash / 2 * sign
    targets = offset / scales.error + terms["lead"]
    gram = basis.swapaxes(1, 2) @ basis / basis.shape[1] + RIDGE * np.eye(len(BASIS))
    return np.linalg.solve(gram, (basis * targets[..., None]).mean(axis=1)[..., None])[..., 0]


def compute_excess_gain(model: ArmModel, kp: np.ndarray, ki: np.ndarray) -> np.ndarray:
    """Return the factor, at least 1, by which each joint's gains exceed those that are stable."""
    lag, delay, inertia, *_ = model.parameters
    inertia = inertia * np.reshape(INERTIA_FACTORS, (-1, 1, 1, 1))
    # Load friction weakens a servo that drives its load, and strengthens one that brakes it.
    stiffness = 1 + model.parameters.load_friction * np.reshape([-1, 1], (-1, 1, 1))
    angles = np.geomspace(1e-3, np.pi, 128)
    z = np.exp(1j * angles)
    servo = stiffness / (stiffness + (z - 1) * (np.maximum(inertia + lag, 1) - inertia / z))
    loop = (kp + ki / (1 - 1 / z)) * servo
    phase = np.unwrap(np.angle(loop)) - angles * (delay + DELAY_MARGIN_S / model.period)
    return (abs(loop) * (phase < -0.95 * np.pi)).max(axis=(0, 1, 3)).clip(min=1)[:, None]
