"""Random smooth motion of all joints around an initial pose, for `identify` and for tests."""

import numpy as np

from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.control.servo.trajectory import Trajectory, Waypoints

WAYPOINT_INTERVAL_S = 0.05
REST_S, RAMP_S = 1.0, 4.0
"""The rest at the start and at the end, and the time over which the excursions grow."""
MAX_SPEED_FRACTION = 0.6
"""Of `max_velocity`. Less than 1, so that a controller can lead the reference."""
MOVE_DURATIONS_S = 0.35, 2.5
PEAK_SPEED_RATIO = 1.875
"""The peak speed of a minimum-jerk move, over its mean speed."""


def create_excitation(
    robot: ArmRobot, pose: np.ndarray, max_excursion: np.ndarray, duration_s: float, seed: int
) -> Waypoints:
    """Return a trajectory that starts and ends at rest at `pose`, clipped to the range.

    Each joint makes its own minimum-jerk moves: long and short, fast and slow, some with a rest.

    Args:
        max_excursion: Each joint's largest distance from `pose`, rad or m.
    """
    rng, limits = np.random.default_rng(seed), robot.limits
    pose = np.clip(pose, limits.lower, limits.upper)
    lows = 0.98 * np.maximum(limits.lower - pose, -max_excursion)
    highs = 0.98 * np.minimum(limits.upper - pose, max_excursion)
    times = WAYPOINT_INTERVAL_S * np.arange(round(duration_s / WAYPOINT_INTERVAL_S) + 1)
    offsets = [
        _sample_moves(rng, low, high, MAX_SPEED_FRACTION * joint.max_velocity, times)
        for joint, low, high in zip(robot.joints, lows, highs, strict=True)
    ]
    positions = pose + np.hstack(offsets)
    velocities = np.gradient(positions, WAYPOINT_INTERVAL_S, axis=0)
    return Waypoints(times, np.stack([positions, velocities], axis=1))


def _sample_moves(
    rng: np.random.Generator, low: float, high: float, max_speed: float, times: np.ndarray
) -> np.ndarray:
    """Return one joint's offsets at `times`, between `low` and `high`, as [time, 1]."""

    def compute_min_duration(distance: float) -> float:
        return max(PEAK_SPEED_RATIO * abs(distance) / max_speed, MOVE_DURATIONS_S[0])

    knots, end_time = [(0.0, 0.0), (REST_S, 0.0)], times[-1] - REST_S
    while True:
        time, offset = knots[-1]
        target = rng.uniform(low, high) * min(time / RAMP_S, 1)
        move_s = np.exp(rng.uniform(*np.log(MOVE_DURATIONS_S)))
        if rng.random() < 0.3:  # Short moves reveal the dead band and the backlash.
            target, move_s = offset + 0.1 * (target - offset), move_s / 2
        time += max(move_s, compute_min_duration(target - offset))
        rest_s = rng.uniform(0.1, 0.5) if rng.random() < 0.3 else 0.0
        if time + rest_s + compute_min_duration(target) > end_time:
            break
        knots += [(time, target), (time + rest_s, target)] if rest_s else [(time, target)]
    knot_times, offsets = np.transpose([*knots, (end_time, 0.0)])
    derivatives = np.zeros((len(offsets), 3, 1))
    derivatives[:, 0, 0] = offsets
    return Trajectory(Waypoints(knot_times, derivatives)).sample_positions(times)
