"""The parametric model of position servos. Arrays are [joint, rollout], and time is in periods.

    inertia·q̈ + lag·q̇ + friction·sign(q̇) = clip(target − q + load(pose), ±max_drive)
    friction = dead_band + load_friction·|target − q|

`target` follows the delayed command through the motion profile and the backlash. Each term is a
torque divided by the servo's stiffness, so it is in the unit of the position. The functions can be
compiled for scalars.
"""

from typing import NamedTuple

import numpy as np


class ServoParameters(NamedTuple):
    lag: np.ndarray
    delay: np.ndarray
    inertia: np.ndarray
    dead_band: np.ndarray
    backlash: np.ndarray
    max_drive: np.ndarray
    load_friction: np.ndarray
    max_acceleration: np.ndarray
    braking_fraction: np.ndarray
    """The last two are `advance_profile`'s. Without a profile, the acceleration is infinite."""

    def select_joints(self, indices: np.ndarray) -> "ServoParameters":
        return ServoParameters(*(values[indices] for values in self))


class ServoState(NamedTuple):
    position: np.ndarray
    velocity: np.ndarray
    target: np.ndarray


class ProfileState(NamedTuple):
    """The servo's own setpoint."""

    position: np.ndarray
    velocity: np.ndarray


class StaticLoad(NamedTuple):
    """The steady error at a pose.

    Gravity's torque on a chain of hinges is a sum of sinusoids of signed sums of their angles.
    """

    offset: np.ndarray
    slope: np.ndarray
    """[joint, 1]: per unit of the joint's own position."""
    frequencies: np.ndarray
    """[term, joint]: a term's angle in rad is this row times the pose."""
    sines: np.ndarray
    cosines: np.ndarray
    """[joint, term]: the amplitudes."""

    def compute_load(self, pose: np.ndarray) -> np.ndarray:
        """`pose` is [..., joint, rollout], and so is the result."""
        angles = self.frequencies @ pose
        sag = self.sines @ np.sin(angles) + self.cosines @ np.cos(angles)
        return self.offset + self.slope * pose + sag


def expand_fields[T: tuple](values: T, shape: tuple[int, ...]) -> T:
    """Repeat each field of one column to `shape`. Broadcasting triples an operation's overhead."""
    return type(values)(*(np.full(shape, x) if x.shape[-1] == 1 else x for x in values))


def clip_magnitude(values: np.ndarray, limit: np.ndarray | float) -> np.ndarray:
    return np.minimum(np.maximum(values, -limit), limit)


def compute_impedance(parameters: ServoParameters) -> np.ndarray:
    """Return the force per change of velocity. The lower bound keeps the integration stable."""
    return np.maximum(parameters.inertia + parameters.lag, 1.0)


def compute_approach_gain(parameters: ServoParameters, distance: np.ndarray) -> np.ndarray:
    """Return the speed from which the planned braking stops within `distance`, divided by it."""
    braking = parameters.braking_fraction * parameters.max_acceleration
    return 4 / np.maximum(1 + np.sqrt(1 + 8 * np.abs(distance) / braking), 4.0)


def advance_profile(
    parameters: ServoParameters, state: ProfileState, command: np.ndarray
) -> ProfileState:
    """Return `state` one period later. It follows `command` within `max_acceleration`."""
    distance = command - state.position
    change = compute_approach_gain(parameters, distance) * distance - state.velocity
    velocity = state.velocity + clip_magnitude(change, parameters.max_acceleration)
    return ProfileState(state.position + velocity, velocity)


def advance_servos(
    parameters: ServoParameters,
    state: ServoState,
    command: np.ndarray,
    load: np.ndarray,
    force_change: np.ndarray | float = 0.0,
    friction_change: np.ndarray | float = 0.0,
) -> ServoState:
    """Return `state` one period later, under the profile's `command`. Friction is implicit."""
    target = command + clip_magnitude(state.target - command, parameters.backlash / 2)
    torque = target - state.position
    drive = clip_magnitude(torque + load, parameters.max_drive)
    force = drive + parameters.inertia * state.velocity + force_change
    friction = parameters.dead_band + parameters.load_friction * np.abs(torque) + friction_change
    friction = np.maximum(friction, 0.0)
    velocity = (force - clip_magnitude(force, friction)) / compute_impedance(parameters)
    return ServoState(state.position + velocity, velocity, target)


def compute_interpolation_weights(index: np.ndarray, length: int) -> np.ndarray:
    """Return the weights [..., length] that interpolate a sequence at a fractional `index`."""
    return np.maximum(1 - np.abs(np.arange(length) - index[..., None]), 0.0)


class DelayLine:
    """Delays commands by a fractional number of periods, by blending two of them."""

    def __init__(self, delay: np.ndarray, command: np.ndarray) -> None:
        """`command` has been in force until now."""
        self.weights = compute_interpolation_weights(delay, int(delay.max()) + 2)
        self._commands = np.repeat(command[..., None], self.weights.shape[-1], axis=-1)

    def delay_command(self, command: np.ndarray) -> np.ndarray:
        self._commands = np.concatenate([command[..., None], self._commands[..., :-1]], axis=-1)
        return np.einsum("...a,...a->...", self._commands, self.weights)
