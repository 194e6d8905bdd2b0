"""The fixed parts of a policy with full authority: its features, and the command it starts from."""

import math
from typing import NamedTuple

import numpy as np

from ddpg_control.models.history import COMMAND, HISTORY_SIZE, STAGE_COUNT, VELOCITY
from ddpg_control.policy.history import AxisScales, HistorySpec

DEAD_ZONE_BANDS = 0.2
"""The policy ignores this error, so that it does not hunt against friction or noise."""
MEMORY_DELAYS, MIN_MEMORY_S = 4.0, 0.08
MAX_FEATURE_GAIN = 4.0
"""A unit weight gives a feature at most this multiple of a stable controller's gain."""


class PolicyDesign(NamedTuple):
    """command = observation @ carry + scale · tanh(mlp(gains · tanh(observation @ features)))"""

    spec: HistorySpec
    features: np.ndarray
    gains: np.ndarray
    carry: np.ndarray
    scale: float


def design_policy(
    axis: AxisScales, period: float, band: float, max_step: float, controls_velocity: bool
) -> PolicyDesign:
    """Scale the features to an axis, its settling `band` and the size of its largest step.

    With zero output, the command is the model's feedforward plus a disturbance observer's
    estimate, which gives integral action. Under a slew limit it is the previous command, and the
    action is its change: a command that is clipped by that limit would have no gradient.
    """
    model, max_command = axis.model, axis.max_command
    spec = HistorySpec(
        dead_zone=DEAD_ZONE_BANDS * band,
        max_time_constant=max(MEMORY_DELAYS * axis.delay_s, MIN_MEMORY_S, period) / period,
        gravity=model.gravity,
        down=model.down,
        offset=model.offset,
    )
    unit, blends = np.eye(HISTORY_SIZE), spec.blends
    (error, rate, load), velocity, command = unit[:3], unit[VELOCITY:COMMAND], unit[COMMAND:]
    accel = blends[-1] / period * (velocity[-2] - velocity[-1])
    carry = load + command[-1] - model.inertia * accel - model.viscous * velocity[-1]
    columns = [error / scale for scale in np.geomspace(band, max_step / 1.5, 5)]
    if controls_velocity:
        carry = carry + model.viscous * (velocity[0] + error) + model.inertia * rate
        columns.append(rate / axis.max_accel)
    else:
        carry = carry + model.viscous * rate + 0.3 * axis.damping * (rate - velocity[0])
        speed = min(axis.max_velocity, math.sqrt(axis.max_accel * max_step))
        stages = (0, 0.04), (0, 0.2), (0, 0.8), (3, 0.1), (-1, 0.05), (-1, 1.0)
        columns += [(rate - velocity[i]) / (fraction * speed) for i, fraction in stages]
        columns += [rate / (0.03 * speed), rate / speed]
    for i in range(STAGE_COUNT):
        change = min(0.5 * axis.max_accel * period / blends[i], 0.3 * axis.max_velocity)
        columns.append((velocity[i] - velocity[i + 1]) / change)
        change = min(0.4 * max_command, axis.max_change / blends[i])
        columns.append((command[i] - command[i + 1]) / change)
    scale = min(max_command, axis.max_change)
    if axis.max_change < max_command:
        previous = load + command[0]
        columns += [(carry - previous) / each for each in (scale, max_command / 2)]
        columns += [command[0] / (fraction * max_command) for fraction in (0.1, 0.6)]
        carry = previous
    features = np.transpose(columns)
    return PolicyDesign(
        spec, features, _limit_gains(axis, features, controls_velocity) / scale, carry, scale
    )


def _limit_gains(axis: AxisScales, features: np.ndarray, controls_velocity: bool) -> np.ndarray:
    """Return the command that a unit weight on each feature may cause.

    Without this, one update of a sensitive feature's weights can make the loop unstable.
    """
    model = axis.model
    kd = axis.damping + model.viscous
    kp = kd if controls_velocity else kd * min(kd / model.inertia, 1 / (3 * axis.delay_s))
    stable_gains = np.r_[kp, kd, 1.0, [kd] * (1 + STAGE_COUNT), [1.0] * (1 + STAGE_COUNT)]
    commands = MAX_FEATURE_GAIN / (abs(features) / stable_gains[:, None]).max(axis=0)
    breakaway = 2 * (model.coulomb + model.dead_band)
    return np.maximum(commands, breakaway).clip(max=min(axis.max_command, axis.max_change))
