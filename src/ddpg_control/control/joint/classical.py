"""A joint's classical controllers: the PID with feed-forward, and the cascade.

Each is a control kernel, `kernel(setup, gains, state, measurement, exploration)`, which the tuner
compiles. `gains` is an array in the order of its gain names, and `exploration` is unused.

Both start by bumpless transfer from the applied command. They use conditional integration: the
integral is frozen while another command is applied, at a limit or on stand-by.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ddpg_control.control.controller import Measurement
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.control.pid import APPLIED_TOLERANCE
from ddpg_control.models.rigid import clip_magnitude, compute_load
from ddpg_control.schema import Schema

STATE_TYPE = np.dtype(
    [
        ("integral", float),
        ("filtered", float),
        ("last", float),
        ("requested", float),
        ("log", float, (1,)),
        ("started", bool),
    ],
    align=True,
)
PID_GAINS = ("kp", "ki", "kd", "filter_s", "i_limit", "gravity_ff", "friction_ff", "kf")
CASCADE_GAINS = ("k", "accel", "lead_s", "kp", "ki", "i_limit", "gravity_ff", "friction_ff")


def _compute_friction(setup: JointSetup, velocity: float, fade_velocity: float) -> float:
    """The effort lost to friction and a dead band, ramped to 0 below `fade_velocity`."""
    model = setup.model
    difference = max(model.dead_band - model.viscous * abs(velocity), 0.0)
    return (model.coulomb + difference) * clip_magnitude(velocity / fade_velocity, 1.0)


def _add_integral(
    setup: JointSetup,
    state: Any,
    measurement: Measurement,
    steady_effort: float,
    feedback: float,
    integral_rate: float,
    i_limit: float,
) -> float:
    """Return `steady_effort` + `feedback` + the integral of `integral_rate`, within limits.

    While the command is overridden, the integral is frozen. But it may unwind against one of the
    guard's bounds, or an overshoot could leave the joint at the end of its range indefinitely.
    """
    override = measurement.applied - state["requested"]
    tolerance = APPLIED_TOLERANCE * setup.max_command
    is_bounded = abs(measurement.applied) < setup.max_command - tolerance
    is_unwinding = override * integral_rate > 0 > state["integral"] * integral_rate
    if not state["started"]:
        state["integral"], state["started"] = measurement.applied - steady_effort, True
    elif abs(override) <= tolerance or (is_bounded and is_unwinding):
        state["integral"] += integral_rate * setup.period
    state["integral"] = clip_magnitude(state["integral"], i_limit)
    state["requested"] = steady_effort + feedback + state["integral"]
    return clip_magnitude(state["requested"], setup.max_command)


def compute_pid_command(
    setup: JointSetup, gains: np.ndarray, state: Any, measurement: Measurement, _: float
) -> float:
    """u = kp·e + ∫ki·e dt − kd·lowpass(ẏ) + load(q) + kf·v + coulomb·sign(v)

    v is the target velocity. In a position loop, friction follows the error's sign.
    """
    kp, ki, kd, filter_s, i_limit = gains[0], gains[1], gains[2], gains[3], gains[4]
    period, load_effort = setup.period, gains[5] * compute_load(setup.model, measurement.position)
    if setup.controls_velocity:
        slope = (measurement.rate - state["last"]) / period if state["started"] else 0.0
        target_velocity, state["last"] = measurement.rate + measurement.error, measurement.rate
        friction = _compute_friction(setup, target_velocity, setup.band)
        feedforward = gains[7] * target_velocity + gains[6] * friction
        friction = _compute_friction(setup, measurement.rate, setup.band)
        steady_effort = gains[7] * measurement.rate + gains[6] * friction
    else:
        slope, steady_effort = measurement.rate, 0.0
        approach_rate = 1e-3 / period  # 1/s. It converts the error to a velocity, for its sign.
        friction = _compute_friction(
            setup,
            measurement.reference_rate + approach_rate * measurement.error,
            approach_rate * setup.band,
        )
        feedforward = gains[7] * measurement.reference_rate + gains[6] * friction
    slope -= measurement.reference_rate
    previous = state["filtered"] if state["started"] else slope
    state["filtered"] = previous + period / (period + filter_s) * (slope - previous)
    feedback = kp * measurement.error - kd * state["filtered"] + feedforward - steady_effort
    return _add_integral(
        setup,
        state,
        measurement,
        load_effort + steady_effort,
        feedback,
        ki * measurement.error,
        i_limit,
    )


def compute_cascade_command(
    setup: JointSetup, gains: np.ndarray, state: Any, measurement: Measurement, _: float
) -> float:
    """A velocity PI with feed-forward, under a target velocity v.

    In a position loop, v = sign(p)·min(k·|p|, √(2·accel·|p|)), where p = e − lead·q̇. In a velocity
    loop, v goes to the setpoint at k times its distance, up to `accel`; that acceleration is fed
    forward, and the PI follows v as it was `lead_s` earlier.
    """
    k, accel, lead_s, kp, ki, i_limit = gains[0], gains[1], gains[2], gains[3], gains[4], gains[5]
    model = setup.model
    period = setup.period
    steady_effort = gains[6] * compute_load(setup.model, measurement.position)
    if setup.controls_velocity:
        if (
            not state["started"]
            or abs(measurement.applied - state["requested"]) > setup.max_command / 2
        ):
            state["last"] = state["filtered"] = measurement.rate
        difference = measurement.rate + measurement.error - state["last"]
        change = clip_magnitude(min(k, 1 / period) * difference + measurement.reference_rate, accel)
        state["filtered"] += period / (period + lead_s) * (state["last"] - state["filtered"])
        friction = gains[7] * _compute_friction(setup, measurement.rate, setup.band)
        steady_effort += model.viscous * state["last"] + friction
        state["last"] += change * period
        friction = gains[7] * _compute_friction(setup, state["last"], setup.band) - friction
        velocity_error = state["filtered"] - measurement.rate
        feedforward = (model.inertia + model.viscous * period / 2) * change + friction
    else:
        relative_velocity = measurement.rate - measurement.reference_rate
        predicted_error = measurement.error - lead_s * relative_velocity
        braking_speed = math.sqrt(2 * accel * abs(predicted_error))
        target = measurement.reference_rate + clip_magnitude(k * predicted_error, braking_speed)
        target = clip_magnitude(target, setup.max_velocity)
        velocity_error = target - measurement.rate
        friction = _compute_friction(setup, target, k * setup.band)
        feedforward = model.viscous * target + gains[7] * friction
    feedback = kp * velocity_error + feedforward
    return _add_integral(
        setup, state, measurement, steady_effort, feedback, ki * velocity_error, i_limit
    )


class JointController:
    """A control kernel and its state as a `Controller`. `gains` may be set while it runs."""

    def __init__(
        self, gains: Schema, setup: JointSetup, kernel: Callable, names: tuple[str, ...]
    ) -> None:
        self.setup, self.kernel, self._names = setup, kernel, names
        self.gains = gains
        self.reset()

    @property
    def gains(self) -> Schema:
        return self._gains

    @gains.setter
    def gains(self, gains: Schema) -> None:
        self._gains, self.values = gains, [float(getattr(gains, name)) for name in self._names]

    def reset(self) -> None:
        # In Python, a dict is faster than a NumPy record.
        self._state = dict.fromkeys(STATE_TYPE.names or (), 0.0)

    def command(self, measurement: Measurement) -> float:
        return self.kernel(self.setup, self.values, self._state, measurement, 0.0)
