"""A minute of moves that excites every parameter that `identify` fits to a joint.

A joint under gravity cannot be driven in open loop, so the moves use feedback. They alternate
over the middle of the range at several speeds, with a dither on the command. They need no model.
They start slowly, and get faster as `OnlineFit` identifies the joint.
"""

import math

import numpy as np

from ddpg_control.control.excitation import DURATION_S, REST_S
from ddpg_control.control.joint.online_fit import CommandLog, OnlineFit, compute_rest_speed
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.models.model import UNLIMITED
from ddpg_control.models.rigid import clip_magnitude, compute_load, compute_steady_command

SPEEDS = (0.08, 0.2, 0.4, 0.7, 1.0)
"""As fractions of the fastest move's."""
RANGE_FRACTION = 0.7
"""The fraction of the range that the moves cover."""
DITHER_AMPLITUDE = 0.12
"""As a fraction of the largest command."""
WARM_UP_S, RETURN_S = 8.0, 4.0
"""The durations of the ramp up to the full speeds, and of the return to the initial position."""


class JointExcitation:
    """Call `command` once a period, `period_count` times."""

    def __init__(self, setup: JointSetup, fit: OnlineFit, seed: int) -> None:
        self._setup, self._fit, self._random = setup, fit, np.random.default_rng(seed)
        self.period_count = round(DURATION_S / setup.period)
        self._has_range = setup.max_position < UNLIMITED
        span = setup.max_position - setup.min_position if self._has_range else math.inf
        self._middle, self._amplitude = (
            (setup.min_position + setup.max_position) / 2,
            RANGE_FRACTION * span / 2,
        )
        self._max_speed = min(0.7 * setup.max_steady_speed, 1.2 * span)
        self._log, self._step_index = CommandLog(), 0
        self._initial_position = self._goal = math.nan
        self._speeds: list[float] = []
        self._speed = self._reference_velocity = self._integral = self._move_end_s = 0.0
        self._dither = self._dither_end_s = 0.0
        self._direction = 1.0

    def command(self, position: float, velocity: float, applied: float) -> float:
        """`applied` is the command of the previous period."""
        setup, time = self._setup, self._step_index * self._setup.period
        if not self._step_index:
            self._initial_position = self._goal = position
            self._fit.set_load(position, applied)
        self._step_index += 1
        self._log.add(time - setup.period, applied)
        self._fit.update(time, position, velocity, self._log)
        if time < REST_S or time > DURATION_S - REST_S:
            self._dither = self._speed = 0.0
        elif time > DURATION_S - REST_S - RETURN_S:
            self._goal, self._dither = self._initial_position, 0.0
            self._speed = self._max_speed / 2 * self._has_range
        else:
            self._update_goal(time, position)
        return self._compute_command(position, velocity)

    def _update_goal(self, time: float, position: float) -> None:
        random, setup = self._random, self._setup
        has_arrived = self._direction * (self._goal - position) < self._amplitude / 10
        if time >= self._move_end_s or (self._has_range and has_arrived):
            self._speeds = self._speeds or random.permutation(SPEEDS).tolist()
            ramp = min(0.25 + time / WARM_UP_S, 1.0)
            self._speed = self._speeds.pop() * self._max_speed * ramp
            if not self._has_range:
                self._direction = -self._direction
            elif has_arrived or self._direction * (position - self._middle) > 0.7 * self._amplitude:
                self._direction = math.copysign(1.0, self._middle - position)
            self._goal = self._middle + self._direction * self._amplitude * random.uniform(0.7, 1.0)
            self._move_end_s = time + random.uniform(1.2, 2.0)
        if time >= self._dither_end_s:
            amplitude = DITHER_AMPLITUDE * setup.max_command * random.uniform(0.3, 1.0)
            self._dither = math.copysign(amplitude, -self._dither)
            self._dither_end_s = time + setup.total_delay_s * random.uniform(1.5, 6.0)

    def _compute_command(self, position: float, velocity: float) -> float:
        """A velocity PI with the fitted model fed forward, under a braking curve."""
        setup, model, period = self._setup, self._fit.model, self._setup.period
        max_command, delay_s = setup.max_command, setup.total_delay_s
        margin = max(
            max_command - abs(compute_load(model, position)) - model.coulomb, max_command / 5
        )
        accel = min(0.4 * margin / model.inertia, model.accel_limit / 2)
        distance = self._goal - position
        braking_speed = min(math.sqrt(accel * abs(distance)), abs(distance) / (8 * delay_s))
        target = math.copysign(min(self._speed, braking_speed), distance)
        change = clip_magnitude((target - self._reference_velocity) / period, accel)
        self._reference_velocity += change * period
        gain = min(model.inertia / (4 * delay_s), max_command / (10 * compute_rest_speed(setup)))
        gain = min(gain, self._fit.max_damping)
        error = self._reference_velocity - velocity
        integral_rate = (gain + model.viscous) * error / (20 * delay_s)
        self._integral = clip_magnitude(self._integral + integral_rate * period, max_command)
        feedforward = (
            compute_steady_command(model, position, self._reference_velocity)
            + model.inertia * change
        )
        return clip_magnitude(
            feedforward + gain * error + self._integral + self._dither, max_command
        )
