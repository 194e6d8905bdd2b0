"""A rigid axis. The simulator, the fit, the tuner and the estimator all call `advance_axis`.

The functions take floats and allocate nothing, so that searches can compile them.
"""

import math
from typing import NamedTuple

from ddpg_control.models.model import UNLIMITED, Model, Parameter, Vector

MAX_STEP_S = 0.0101
"""The load is taken as constant for this long."""


class Dynamics(NamedTuple):
    """command = inertia·q̈ + viscous·q̇ + coulomb·sign(q̇) + `compute_load`(q), after `delay_s`.

    At rest, friction holds the joint until the command differs from the load by `coulomb`.
    A velocity-driven joint has the same form, with viscous = 1/gain and inertia = lag/gain.
    """

    inertia: float
    viscous: float = 0.0
    coulomb: float = 0.0
    gravity: float = 0.0
    down: float = 0.0
    offset: float = 0.0
    stiffness: float = 0.0
    delay_s: float = 0.0
    dead_band: float = 0.0
    rate_limit: float = UNLIMITED
    accel_limit: float = UNLIMITED


def clip_magnitude(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


def compute_load(model: Dynamics, position: float) -> float:
    """The command that balances the joint: gravity·sin(q − down) + offset + stiffness·q."""
    weight = model.gravity * math.sin(position - model.down) if model.gravity else 0.0
    return weight + model.offset + model.stiffness * position


def compute_steady_command(model: Dynamics, position: float, velocity: float) -> float:
    """The command that maintains `velocity`."""
    friction = math.copysign(model.coulomb, velocity) if velocity else 0.0
    return compute_load(model, position) + model.viscous * velocity + friction


def _integrate_viscous(
    model: Dynamics, velocity: float, force: float, dt: float
) -> tuple[float, float]:
    """The displacement and final velocity under a constant force and viscous friction, exactly."""
    decay, accel = model.viscous / model.inertia, (force - model.viscous * velocity) / model.inertia
    displacement = 0.0
    if abs(accel) > model.accel_limit and model.accel_limit < UNLIMITED:
        ramp_s = min((abs(accel) / model.accel_limit - 1) / max(decay, 1e-9), dt)
        accel = math.copysign(model.accel_limit, accel)
        displacement = (velocity + accel * ramp_s / 2) * ramp_s
        velocity, dt = velocity + accel * ramp_s, dt - ramp_s
    x = decay * dt
    if x < 0.03:
        second = 1 / 2 - x * (1 / 6 - x * (1 / 24 - x / 120))
    else:
        second = (x + math.expm1(-x)) / (x * x)
    return displacement + (velocity + accel * dt * second) * dt, velocity + accel * dt * (
        1 - x * second
    )


def _integrate_coulomb(
    model: Dynamics, velocity: float, force: float, dt: float
) -> tuple[float, float]:
    """`_integrate_viscous` with Coulomb friction, which may stop the joint and hold it."""
    if not model.coulomb:
        return _integrate_viscous(model, velocity, force, dt)
    displacement = 0.0
    if velocity:
        net = force - math.copysign(model.coulomb, velocity)
        displacement, final_velocity = _integrate_viscous(model, velocity, net, dt)
        if final_velocity * velocity >= 0:
            return displacement, final_velocity
        drag = -model.viscous * velocity / net
        stop_s = -model.inertia * velocity / net * (math.log1p(drag) / drag if drag > 0 else 1.0)
        stop_s = min(stop_s, dt)
        displacement, dt = _integrate_viscous(model, velocity, net, stop_s)[0], dt - stop_s
    if abs(force) <= model.coulomb:
        return displacement, 0.0
    remaining_displacement, final_velocity = _integrate_viscous(
        model, 0.0, force - math.copysign(model.coulomb, force), dt
    )
    return displacement + remaining_displacement, final_velocity


def advance_axis(
    model: Dynamics, position: float, velocity: float, command: float, dt: float
) -> tuple[float, float]:
    """The position and velocity after `dt` seconds of a command that has reached the drive."""
    if abs(command) < model.dead_band:
        command = 0.0
    if model.rate_limit < UNLIMITED:
        max_command = model.viscous * model.rate_limit
        command = min(max(command, -max_command), max_command)
    step_count = 1 + int(dt / MAX_STEP_S) if model.gravity or model.stiffness else 1
    dt /= step_count
    for _ in range(step_count):
        force = command - compute_load(model, position + velocity * dt / 2)
        displacement, velocity = _integrate_coulomb(model, velocity, force, dt)
        position += displacement
    return position, velocity


def apply_uncertainty(model: Dynamics, uncertainty: Dynamics, factor: float) -> Dynamics:
    """`model` plus `factor` times `uncertainty`. At +1 its load and its delay are highest."""
    return Dynamics(
        max(model.inertia + factor * uncertainty.inertia, model.inertia / 4),
        max(model.viscous + factor * uncertainty.viscous, model.viscous / 4),
        max(model.coulomb + factor * uncertainty.coulomb, 0.0),
        model.gravity + factor * uncertainty.gravity,
        model.down,
        model.offset + factor * uncertainty.offset,
        model.stiffness,
        max(model.delay_s + factor * uncertainty.delay_s, 0.0),
        max(model.dead_band + factor * uncertainty.dead_band, 0.0),
        model.rate_limit,
        max(model.accel_limit - factor * uncertainty.accel_limit, model.accel_limit / 4),
    )


def step_axis(
    model: Dynamics, state: tuple[float, float], command: float, dt: float
) -> tuple[float, float]:
    """`advance_axis`, with the arguments that `advance_period` passes."""
    return advance_axis(model, state[0], state[1], command, dt)


def step_rigid_axis(parameters: Vector, state: Vector, command: Vector, dt: float) -> Vector:
    return advance_axis(Dynamics(*parameters), state[0], state[1], command[0], dt)


def create_rigid_model(dynamics: Dynamics, period: float) -> Model:
    return Model(step_rigid_axis, tuple(map(Parameter, Dynamics._fields, dynamics)), period)
