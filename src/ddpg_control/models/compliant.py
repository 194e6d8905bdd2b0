"""The motion of a joint with a `Drivetrain`. The fit and the tuner compile these functions.

    motor·q̈m = effort − viscous·q̇m − friction(q̇m) − shaft
    link·q̈l  = shaft − link friction·sign(q̇l) − load(q)

`shaft` is a damped spring on the twist qm − ql outside the backlash, and `effort` lags the command.
The load depends on the encoder's position q, as in the rigid model, whose fit includes any sag.
"""

import math
from typing import NamedTuple

from ddpg_control.models.model import UNLIMITED, Model, Parameter, Vector
from ddpg_control.models.rigid import Dynamics, advance_axis, clip_magnitude, compute_load

MAX_STEP_S, MAX_STEP_PHASE = 0.004, 0.7
"""Limits of one leapfrog step: in seconds, and in radians of the resonance."""
DRIVETRAIN_INDEX = len(Dynamics._fields)
"""The model's parameters are those of `Dynamics`, then those of `Drivetrain`."""


class Drivetrain(NamedTuple):
    """What a joint has besides its rigid `Dynamics`. `PlantVariant` describes each value."""

    resonance_hz: float = 0.0
    motor_fraction: float = 0.5
    damping_ratio: float = 0.05
    backlash: float = 0.0
    link_friction_fraction: float = 0.0
    link_encoder: float = 0.0
    stiction: float = 0.0
    stribeck_velocity: float = 0.01
    drive_lag_s: float = 0.0
    velocity_lag_s: float = 0.0


class CompliantState(NamedTuple):
    position: float
    velocity: float
    """These two are at the encoder."""
    far_position: float
    far_velocity: float
    """These two are of the mass at the other end of the spring."""
    effort: float
    reported_velocity: float


def is_rigid(drivetrain: Drivetrain) -> bool:
    """Whether `Dynamics` alone describes the joint."""
    lag_s = drivetrain.drive_lag_s + drivetrain.velocity_lag_s
    return drivetrain.resonance_hz + drivetrain.stiction + lag_s == 0


def _compute_stiffness(model: Dynamics, drivetrain: Drivetrain) -> float:
    reduced_inertia = model.inertia * drivetrain.motor_fraction * (1 - drivetrain.motor_fraction)
    return reduced_inertia * (math.tau * drivetrain.resonance_hz) ** 2


def _compute_blend(dt: float, time_constant: float) -> float:
    """1 − exp(−dt/time_constant), by the bilinear approximation."""
    return min(dt / (time_constant + dt / 2), 1.0)


def find_equilibrium(
    model: Dynamics, drivetrain: Drivetrain, position: float, velocity: float, command: float
) -> CompliantState:
    """Return the state in which the spring bears the load, with the encoder at `position`."""
    far_position = position
    if drivetrain.resonance_hz:
        friction = model.coulomb * drivetrain.link_friction_fraction
        shaft = compute_load(model, position) + (
            math.copysign(friction, velocity) if velocity else 0.0
        )
        twist = shaft / _compute_stiffness(model, drivetrain)
        twist += math.copysign(drivetrain.backlash / 2, shaft) if shaft else 0.0
        far_position += twist if drivetrain.link_encoder else -twist
    return CompliantState(position, velocity, far_position, velocity, command, velocity)


def advance_compliant(
    model: Dynamics, drivetrain: Drivetrain, state: CompliantState, command: float, dt: float
) -> CompliantState:
    """Return the state after `dt` seconds of a `command` that has reached the drive."""
    if dt < 1e-7:
        return state
    if abs(command) < model.dead_band:
        command = 0.0
    if model.rate_limit < UNLIMITED:
        command = clip_magnitude(command, model.viscous * model.rate_limit)
    omega, on_link = math.tau * drivetrain.resonance_hz, drivetrain.link_encoder > 0
    step_count = 1 + int(dt * max(1 / MAX_STEP_S, omega / MAX_STEP_PHASE))
    motor_q, motor_v, link_q, link_v, effort, reported = state
    if on_link:
        motor_q, motor_v, link_q, link_v = link_q, link_v, motor_q, motor_v
    weight, h = compute_load(model, state.position + state.velocity * dt / 2), dt / step_count

    motor, link_friction = model.inertia, 0.0
    stiffness = damping = link_gain = 0.0
    if omega:
        motor *= drivetrain.motor_fraction
        stiffness, link_gain = _compute_stiffness(model, drivetrain), h / (model.inertia - motor)
        damping = 2 * drivetrain.damping_ratio * stiffness / omega
        link_friction = model.coulomb * drivetrain.link_friction_fraction
    motor_gain = h / max(motor + model.viscous * h / 2, model.viscous * h)
    drive_blend = _compute_blend(h, drivetrain.drive_lag_s)
    report_blend = _compute_blend(h, drivetrain.velocity_lag_s)
    drive_weight = min(drivetrain.drive_lag_s / h, 0.5)
    report_weight = min(drivetrain.velocity_lag_s / h, 0.5)
    gap, stribeck = drivetrain.backlash / 2, drivetrain.stribeck_velocity**2
    for _ in range(step_count):
        motor_q, link_q = motor_q + motor_v * h / 2, link_q + link_v * h / 2
        previous_v, change = link_v if on_link else motor_v, drive_blend * (command - effort)
        effort += change
        shaft, twist = weight, motor_q - link_q
        if omega:
            shaft = stiffness * (twist - clip_magnitude(twist, gap))
            shaft += damping * (motor_v - link_v) if abs(twist) >= gap else 0.0
            link_v += link_gain * (shaft - weight)
            link_v -= clip_magnitude(link_v, link_gain * link_friction)
        friction = model.coulomb - link_friction
        friction += drivetrain.stiction * stribeck / (stribeck + motor_v**2)
        force = effort - drive_weight * change - shaft - model.viscous * motor_v
        unbraked = motor_v + clip_magnitude(motor_gain * force, model.accel_limit * h)
        motor_v = unbraked - clip_magnitude(unbraked, motor_gain * friction)
        link_v = link_v if omega else motor_v
        motor_q, link_q = motor_q + motor_v * h / 2, link_q + link_v * h / 2
        velocity = link_v if on_link else motor_v
        reported += report_blend * (velocity + report_weight * (previous_v - velocity) - reported)
    if on_link:
        return CompliantState(link_q, link_v, motor_q, motor_v, effort, reported)
    return CompliantState(motor_q, motor_v, link_q, link_v, effort, reported)


def _split_parameters(parameters: Vector) -> tuple[Dynamics, Drivetrain]:
    return Dynamics(*parameters[:DRIVETRAIN_INDEX]), Drivetrain(*parameters[DRIVETRAIN_INDEX:])


def step_joint(parameters: Vector, state: Vector, command: Vector, dt: float) -> Vector:
    """`state` holds the values of a `CompliantState`."""
    model, drivetrain = _split_parameters(parameters)
    if is_rigid(drivetrain):
        position, velocity = advance_axis(model, state[0], state[1], command[0], dt)
        return position, velocity, position, velocity, command[0], velocity
    return advance_compliant(model, drivetrain, CompliantState(*state), command[0], dt)[:]


def initialize_joint(parameters: Vector, motion: Vector, command: Vector) -> Vector:
    model, drivetrain = _split_parameters(parameters)
    return find_equilibrium(model, drivetrain, motion[0], motion[1], command[0])[:]


def correct_joint(
    parameters: Vector,
    state: Vector,
    position_index: int,
    velocity_index: int,
    position_change: float,
    velocity_change: float,
) -> Vector:
    """The far mass is corrected with the encoder, unless it is inside the backlash."""
    drivetrain, (q, v, far_q, far_v, effort, reported) = _split_parameters(parameters)[1], state
    if abs(q - far_q) >= drivetrain.backlash / 2 or not drivetrain.resonance_hz:
        far_q, far_v = far_q + position_change, far_v + velocity_change
    q, v, reported = q + position_change, v + velocity_change, reported + velocity_change
    return q, v, far_q, far_v, effort, reported


def create_joint_model(dynamics: Dynamics, drivetrain: Drivetrain, period: float) -> Model:
    parameters = map(Parameter, Dynamics._fields + Drivetrain._fields, (*dynamics, *drivetrain))
    return Model(
        step_joint,
        tuple(parameters),
        period,
        initialize=initialize_joint,
        correct=correct_joint,
        sensed_velocity_index=CompliantState._fields.index("reported_velocity"),
    )
