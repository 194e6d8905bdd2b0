"""The control law of `feedforward` and `ddpg`, for a batch. Arrays are [joint, rollout].

    command = setpoint + feedforward(coming motion, pose) + PI(error) + actor(history, context)

`feedforward` has no actor. Training, the comparison and the robot all run this code.
"""

from typing import NamedTuple

import numpy as np

from ddpg_control.control.servo.limits import ArmLimits
from ddpg_control.control.servo.preview import (
    ACCELERATION,
    DISPLACEMENT,
    ComingMotion,
    ReferenceEstimator,
)
from ddpg_control.models.servo.arm import ArmModel
from ddpg_control.models.servo.dynamics import clip_magnitude, expand_fields
from ddpg_control.models.servo.network import MotionScales, Network, create_history, update_history

BASIS = (
    *("lead", "velocity", "acceleration", "jerk", "load", "bias"),
    *("sign", "soft_sign", "load_sign", "braking_distance"),
)
"""The terms of the feedforward. Each is normalised by the recording's scales."""
SATURATION_SCALE, FEEDBACK_SCALE, ACTOR_SCALE, MAX_INTEGRAL_SCALE = 0.5, 0.2, 0.4, 2.0
"""As fractions of the error's scale: the error at which the PI saturates, the unit of the actor's
inputs, its largest output, and the largest integral."""
FADE_FRACTION = 0.25
"""The terms that depend on the pose vanish this fraction of the logged range outside it."""


class TrackingGains(NamedTuple):
    """Each array is [joint, 1], unless stated."""

    feedforward: np.ndarray
    """[joint, term of `BASIS`], in units of the error's scale."""
    kp: np.ndarray
    ki: np.ndarray
    """Per period."""
    motion_threshold: np.ndarray
    breakaway: np.ndarray
    """The integral changes by at most `breakaway` until the joint moves by `motion_threshold`."""
    authority: np.ndarray
    """1, or 0 for a joint without a usable model, which is sent the reference itself."""


class ReferenceFeatures(NamedTuple):
    """What the law derives from the reference alone."""

    setpoint: np.ndarray
    basis: np.ndarray
    context: np.ndarray
    confidence: np.ndarray
    """1 within the logged poses. It falls to 0 outside them."""


def _stack_columns(*arrays: np.ndarray) -> np.ndarray:
    """`np.stack` on the last axis, without its overhead on small arrays."""
    return np.array(arrays).transpose(*range(1, arrays[0].ndim + 1), 0)


def _create_projection(scales: MotionScales, delay: np.ndarray, stride: float) -> np.ndarray:
    """Return the matrices [joint, field, column] from `ComingMotion` to what is linear in it.

    The first four columns are terms of `BASIS`. The others pass through tanh.
    """
    motion = ComingMotion(*np.eye(len(ComingMotion._fields)))
    velocity = motion.velocity / scales.velocity
    curvature = motion.later_velocity + motion.earlier_velocity - 2 * motion.velocity
    rates = (
        velocity,
        motion.acceleration / scales.acceleration,
        curvature / (stride * scales.acceleration),
    )
    return _stack_columns(
        (motion.displacement - delay * motion.velocity) / scales.error,
        *rates,
        *(0.4 * each for each in rates),
        *(8 * each / scales.velocity for each in (*motion[3:], motion.velocity)),
        50 * velocity,
        5 * velocity,
    ).copy()


class ReferenceEncoder:
    def __init__(self, model: ArmModel, scales: MotionScales, limits: ArmLimits) -> None:
        self._load, self._scales, delay = model.static_load, scales, model.parameters.delay
        self.estimator = ReferenceEstimator(model.period, delay[:, 0])
        self._projection = _create_projection(scales, delay, self.estimator.stride)
        self._max_change = limits.max_change[:, None, None]
        self._uncertainties = 2 * self.estimator.uncertainties[..., None]
        has_term = (self._load.sines != 0) | (self._load.cosines != 0)
        depends_on = (has_term @ (self._load.frequencies != 0)) | np.eye(len(has_term), dtype=bool)
        self._fade_rates = (depends_on / (FADE_FRACTION * (scales.upper - scales.lower).T))[
            ..., None
        ]

    def encode_reference(
        self, setpoint: np.ndarray, increments: np.ndarray, known_count: int
    ) -> ReferenceFeatures:
        """`setpoint` is [..., joint, rollout]. The rest is as in `ReferenceEstimator`."""
        scales, increments = self._scales, clip_magnitude(increments, self._max_change)
        motion = self.estimator.estimate_motion(increments, known_count)
        linear, pose = motion @ self._projection, setpoint + motion[..., DISPLACEMENT]
        excess = np.maximum(scales.lower - pose, pose - scales.upper)
        fade = (self._fade_rates * excess[..., None, :, :]).max(axis=-2, initial=0.0)
        confidence = np.maximum(1 - fade, 0.0)
        load = confidence * self._load.compute_load(pose) / scales.error
        velocity, bounded = linear[..., 1], np.tanh(linear[..., 4:])
        sign, soft_sign = bounded[..., -2], bounded[..., -1]
        load_sign, braking_distance = sign * abs(np.tanh(load)), 0.1 * velocity * abs(velocity)
        terms = _stack_columns(load, confidence, sign, soft_sign, load_sign, braking_distance)
        context = [
            bounded[..., :3],
            np.tanh(0.4 * terms[..., :1]),
            bounded[..., 3:-1],
            np.full(pose.shape, self._uncertainties[known_count])[..., None],
            scales.describe_arm(pose, motion[..., ACCELERATION]),
        ]
        basis = np.concatenate([linear[..., :4], terms], axis=-1)
        return ReferenceFeatures(
            setpoint, basis, np.concatenate(context, axis=-1, dtype=np.float32), confidence
        )


class TrackingStep(NamedTuple):
    """One period of `TrackingLaw`: its unlimited command, and what its gradient needs."""

    requested: np.ndarray
    error: np.ndarray
    feedback: np.ndarray
    """The proportional term plus the actor's."""
    is_integrating: np.ndarray
    action: np.ndarray


class TrackingLaw:
    """It starts at `position`. If a `command` is in force, the integral takes over its offset."""

    def __init__(
        self,
        gains: TrackingGains,
        scales: MotionScales,
        actor: Network | None,
        position: np.ndarray,
        command: np.ndarray | None = None,
    ) -> None:
        self._initial_command, self._actor = command, actor
        scales = expand_fields(scales, position.shape)
        self._scale, self._velocity_scale = scales.error, scales.velocity
        self._width, self._unit = SATURATION_SCALE * scales.error, FEEDBACK_SCALE * scales.error
        self._max_action = ACTOR_SCALE * scales.error
        self._max_integral = MAX_INTEGRAL_SCALE * scales.error
        self._max_shortfall = 1e-4 * scales.error
        self._position = self._stall_position = position
        self._integral = self._stall_integral = self._feedback = np.zeros_like(position)
        self._requested: np.ndarray | None = None
        self._history = create_history(position.shape)
        self.set_gains(gains)

    def set_gains(self, gains: TrackingGains) -> None:
        self._weights = (self._scale[:, :1] * gains.feedforward)[..., None]
        self.gains = expand_fields(gains, self._scale.shape)
        self._max_proportional = self.gains.kp * self._width

    def request_command(
        self, reference: ReferenceFeatures, position: np.ndarray, applied: np.ndarray
    ) -> TrackingStep:
        """`applied` is the command that the arm was sent in the previous period."""
        gains, error = self.gains, reference.setpoint - position
        shortfall = 0 * error if self._requested is None else self._requested - applied
        ratio = error / self._width
        is_integrating = self._update_integral(error / (1 + ratio * ratio), position, shortfall)
        feedback, action = self._max_proportional * np.tanh(ratio), error
        if self._actor:
            signals = (
                error / self._unit,
                (position - self._position) / self._velocity_scale,
                (self._feedback - shortfall) / self._unit,
            )
            self._history = update_history(self._history, signals)
            action = np.tanh(self._actor(self._history, reference.context)[..., 0], dtype=float)
            feedback += self._max_action * reference.confidence * action
        feedforward = (reference.basis @ self._weights)[..., 0]
        if self._initial_command is not None:
            is_on_target = np.abs(error) <= gains.motion_threshold
            load = self._initial_command - position - feedforward - is_on_target * feedback
            self._integral = self._stall_integral = clip_magnitude(load, self._max_integral)
            self._initial_command = None
        offset = gains.authority * (feedforward + self._integral + feedback)
        self._position, self._feedback = position, feedback
        self._requested = reference.setpoint + offset
        return TrackingStep(self._requested, error, feedback, is_integrating, action)

    def _update_integral(
        self, integrand: np.ndarray, position: np.ndarray, shortfall: np.ndarray
    ) -> np.ndarray:
        """Integrate, except towards a limit or against an obstacle. Return where it integrated.

        `integrand` falls again at large errors, which are transients and not loads.
        """
        gains = self.gains
        has_moved = np.abs(position - self._stall_position) > gains.motion_threshold
        self._stall_position = np.where(has_moved, position, self._stall_position)
        self._stall_integral = np.where(has_moved, self._integral, self._stall_integral)
        is_free = shortfall * np.sign(integrand) <= self._max_shortfall
        change = self._integral + is_free * gains.ki * integrand - self._stall_integral
        integral = self._stall_integral + clip_magnitude(change, gains.breakaway)
        self._integral = clip_magnitude(integral, self._max_integral)
        return is_free & (np.abs(change) < gains.breakaway) & (self._integral == integral)
