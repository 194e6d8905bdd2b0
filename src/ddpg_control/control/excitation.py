"""One minute of turns that excites the amplitudes and frequencies that a controller will use."""

import math

import numpy as np

from ddpg_control.control.robot import Robot

DURATION_S = 60.0
REST_S = 1.0
"""The rest at the start and at the end, from which the sensor noise is estimated."""
SLOW_RATE_FRACTIONS = (0.005, 0.015, 0.04, 0.1)
"""Of `max_yaw_rate`. Slow turns reveal the dead band and the response to small errors."""
NOISE_RATE_FRACTIONS = (0.04, 0.12, 0.3)
"""Of `max_yaw_rate`. Random levels of these amplitudes resemble a controller's corrections."""
NOISE_S, MAX_LEVEL_S = 1.5, 0.5
"""The duration of one segment of random levels, and of its longest level."""
LONG_TURN, MAX_TURN_S = 2.2, 4.0
"""Full rate is held for about this angle, rad, so that a slow robot approaches its steady rate."""
PAUSE_S = 0.4


def _sample_noise(robot: Robot, rng: np.random.Generator) -> np.ndarray:
    """Levels in [-1, 1] of alternating sign, held for log-uniform times from one period."""
    count = round(NOISE_S / robot.period)
    levels = rng.uniform(0.2, 1, count) * (-1) ** np.arange(count)
    hold_counts = np.rint((MAX_LEVEL_S / robot.period) ** rng.random(count)).astype(int)
    return np.repeat(levels, hold_counts)[:count]


def _sample_cycle(robot: Robot, rng: np.random.Generator) -> list[np.ndarray]:
    """Return shuffled segments of requested rates: slow turns, pulses, reversals, noise, a sine."""
    max_rate, uniform = robot.max_yaw_rate, rng.uniform
    ramp_s = max_rate / robot.max_yaw_accel

    def hold_rate(fraction: float, duration_s: float) -> np.ndarray:
        return np.full(max(round(duration_s / robot.period), 1), fraction * max_rate)

    segments = [hold_rate(fraction * uniform(0.7, 1.4), 0.5) for fraction in SLOW_RATE_FRACTIONS]
    segments += [hold_rate(1, max(ramp_s * uniform(low, 2 * low), 0.1)) for low in (0.1, 0.2, 0.4)]
    long_s = min(max(LONG_TURN / max_rate - ramp_s, 0.8), MAX_TURN_S)
    for fraction, hold_s in (uniform(0.3, 0.7), 0.6 * long_s), (1, long_s):
        # A longer reversal makes the guard stop a robot whose lag is not in its file.
        reversal = hold_rate(-fraction, fraction * ramp_s * uniform(1.2, 1.45))
        segments.append(np.concatenate([hold_rate(fraction, ramp_s + hold_s), reversal]))
    segments += [each * max_rate * _sample_noise(robot, rng) for each in NOISE_RATE_FRACTIONS]
    amplitudes = hold_rate(uniform(0.1, 0.4), uniform(1.5, 3))
    segments.append(amplitudes * np.sin(np.linspace(0, math.tau, len(amplitudes))))
    return [segments[index] for index in rng.permutation(len(segments))]


def create_excitation(robot: Robot, seed: int) -> np.ndarray:
    """One yaw-rate command per period, in rad/s, within the robot's limits and ending at rest.

    Each segment turns towards the initial heading, so that a tether is not wound up. Every cycle
    has all kinds of segment, so the fitted data and the held-out data have the same distribution.
    """
    rng = np.random.default_rng(seed)
    sample_count, rest_count = round(DURATION_S / robot.period), round(REST_S / robot.period)
    commands = [0.0] * rest_count

    def append_commands(rates: np.ndarray) -> None:
        for rate in rates.tolist():
            stopping_periods = abs(commands[-1]) / robot.max_change + 3
            is_ending = len(commands) + stopping_periods >= sample_count - rest_count
            commands.append(robot.limit_command(0.0 if is_ending else rate, commands[-1]))

    while len(commands) < sample_count:
        for segment in _sample_cycle(robot, rng):
            append_commands(-segment if sum(commands) * segment.sum() > 0 else segment)
            pause_count = round(abs(commands[-1]) / robot.max_change + PAUSE_S / robot.period)
            append_commands(np.zeros(pause_count))
    return np.array(commands[:sample_count])
