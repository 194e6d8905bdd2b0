"""Random references within the logged poses and speeds, and random variations of the model."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ddpg_control.control.servo.limits import ArmLimits
from ddpg_control.control.servo.tracking import ReferenceEncoder, ReferenceFeatures
from ddpg_control.models.servo.arm import ArmModel
from ddpg_control.models.servo.dynamics import ServoParameters
from ddpg_control.models.servo.network import MotionScales

PEAK_VELOCITY, PEAK_ACCELERATION = 4.5, 6.0
"""A reference's limits, as multiples of the recording's RMS."""
MAX_SPEED_FRACTION = 0.7
"""Of `max_velocity`. The rest lets a command lead its reference."""
MOVE_DURATIONS_S, SINE_PERIODS_S = (0.3, 2.5), (0.8, 8.0)
SINE_FRACTION, SHORT_MOVE_FRACTION, REST_FRACTION = 0.3, 0.25, 0.3


class Scenario(NamedTuple):
    """What the episodes of one arm are drawn from."""

    model: ArmModel
    scales: MotionScales
    limits: ArmLimits
    noise: np.ndarray
    """[joint, 1]: the sensor's standard deviation."""
    model_errors: np.ndarray
    """[joint, sample]: the logged positions minus their held-out predictions, in time order."""

    def sample_references(
        self, rng: np.random.Generator, step_count: int, rollout_count: int
    ) -> np.ndarray:
        """Return minimum-jerk moves and sums of sines, from rest, as [step, joint, rollout]."""
        scales, period = self.scales, self.model.period
        time = period * np.arange(step_count)
        references = np.empty((step_count, self.model.axis_count, rollout_count))
        for joint, (_, velocity, acceleration, *logged) in enumerate(np.hstack(scales)):
            low, high = np.clip(logged, self.limits.lower[joint], self.limits.upper[joint])
            limit = MAX_SPEED_FRACTION * self.limits.max_change[joint]
            max_speed = min(PEAK_VELOCITY * velocity, limit) / period
            bounds = low, high, max_speed, PEAK_ACCELERATION * acceleration / period**2
            for rollout in range(rollout_count):
                sample = _sample_sines if rng.random() < SINE_FRACTION else _sample_moves
                references[:, joint, rollout] = sample(rng, time, *bounds)
        return references

    def vary_parameters(self, rng: np.random.Generator, severity: np.ndarray) -> ServoParameters:
        """Return a random plant for each rollout. A `severity` of 1 is a good fit's error."""
        nominal = self.model.parameters
        lag, delay, inertia, friction, backlash = severity * rng.uniform(
            -1, 1, (5, self.model.axis_count, len(severity))
        )
        return nominal._replace(
            lag=nominal.lag * np.exp(0.03 * lag),
            delay=(nominal.delay + 0.25 * delay).clip(min=0),
            inertia=nominal.inertia * np.exp(0.2 * inertia),
            dead_band=nominal.dead_band * np.exp(0.2 * friction),
            backlash=nominal.backlash * np.exp(0.2 * backlash),
            load_friction=nominal.load_friction ** np.exp(-0.05 * friction),
        )

    def sample_model_errors(self, rng: np.random.Generator, references: np.ndarray) -> np.ndarray:
        """Return what to add to the model's positions along `references` [step, joint, rollout].

        Each rollout replays `model_errors` from a random time. That pauses while a joint's
        reference rests, since friction then holds the joint.
        """
        speeds = abs(np.diff(references, axis=0, prepend=references[:1])) / self.scales.velocity
        length = self.model_errors.shape[1]
        clock = rng.uniform(0, length, references.shape[1:]) + np.tanh(10 * speeds).cumsum(axis=0)
        rows = zip(clock.swapaxes(0, 1) % (2 * length), self.model_errors, strict=True)
        indices = np.arange(length)
        return np.stack([np.interp(abs(length - x), indices, errors) for x, errors in rows], axis=1)


def _blend_minimum_jerk(fraction: np.ndarray) -> np.ndarray:
    return fraction**3 * (10 - 15 * fraction + 6 * fraction**2)


def _draw_log_uniform(rng: np.random.Generator, bounds: tuple[float, float]) -> float:
    return bounds[0] * (bounds[1] / bounds[0]) ** rng.random()


def _sample_moves(
    rng: np.random.Generator,
    time: np.ndarray,
    low: float,
    high: float,
    max_speed: float,
    max_acceleration: float,
) -> np.ndarray:
    times, knots = [0.0, rng.uniform(0.05, 0.3)], [rng.uniform(low, high)] * 2
    while times[-1] <= time[-1]:
        distance = rng.uniform(low, high) - knots[-1]
        distance *= 0.1 if rng.random() < SHORT_MOVE_FRACTION else 1
        min_s = max(
            1.875 * abs(distance) / max_speed, (5.77 * abs(distance) / max_acceleration) ** 0.5
        )
        times.append(times[-1] + max(_draw_log_uniform(rng, MOVE_DURATIONS_S), min_s))
        knots.append(knots[-1] + distance)
        if rng.random() < REST_FRACTION:
            times.append(times[-1] + rng.uniform(0.1, 1.2))
            knots.append(knots[-1])
    index, fraction = np.divmod(np.interp(time, times, np.arange(len(times))), 1)
    return np.interp(index + _blend_minimum_jerk(fraction), np.arange(len(knots)), knots)


def _sample_sines(
    rng: np.random.Generator,
    time: np.ndarray,
    low: float,
    high: float,
    max_speed: float,
    max_acceleration: float,
) -> np.ndarray:
    rates = np.array([math.tau / _draw_log_uniform(rng, SINE_PERIODS_S) for _ in range(3)])
    limits = np.minimum(max_speed / rates, max_acceleration / rates**2).clip(max=(high - low) / 2)
    amplitudes = limits * rng.uniform(0, 1 / 3, 3)
    centre = low + amplitudes.sum() + rng.random() * (high - low - 2 * amplitudes.sum())
    waves = np.sin(np.outer(time, rates) + rng.uniform(0, math.tau, 3)) @ amplitudes
    return centre + _blend_minimum_jerk(time.clip(max=1.0)) * waves


def encode_references(
    encoder: ReferenceEncoder, references: np.ndarray, known_counts: np.ndarray
) -> ReferenceFeatures:
    """Encode every step of `references`. Each rollout has its own number of preview steps.

    The last `future_count` steps serve only as preview.
    """
    past, future = encoder.estimator.past_count, encoder.estimator.future_count
    increments = np.pad(np.diff(references, axis=0), ((past, 0), (0, 0), (0, 0)))
    windows = sliding_window_view(increments, past + future, axis=0)
    groups = {int(n): np.flatnonzero(known_counts == n) for n in np.unique(known_counts)}
    parts = [
        encoder.encode_reference(references[:-future, :, rows], windows[:, :, rows], count)
        for count, rows in groups.items()
    ]
    order = np.argsort(np.concatenate(list(groups.values())))
    fields = (np.concatenate(each, axis=2).take(order, axis=2) for each in zip(*parts, strict=True))
    return ReferenceFeatures(*fields)
