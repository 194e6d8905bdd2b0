"""Cross-track error of a pure-pursuit follower: direct, divided by the gain, and through `follow`.

    python -m benchmarks.follow ROBOT.yaml...

Each robot file is a fit. The follower drives plants that differ from it, and each variant
gets the lookahead that is best for it on that plant.
"""

import math
import sys
from pathlib import Path

import numpy as np

from ddpg_control.control.controller import Measurement
from ddpg_control.control.follow import VelocityFollower
from ddpg_control.control.robot import Robot
from ddpg_control.sim.fitted_plant import FittedPlant
from ddpg_control.sim.plant import Condition

VARIANTS = ("direct", "divided", "follow")
LOOKAHEADS_S = np.geomspace(0.25, 3, 14)
MISMATCHES = ((0.85, 1.2), (1.15, 1.2), (0.85, 0.8), (1.15, 0.8))
"""The plant's gain, and its lag and delay, as multiples of the fit's."""
DRIFT = 0.015
SPACING_S = 0.01


def create_path(speed, turn_rate):
    """Return complex points on lines and arcs that need up to `turn_rate` at `speed`."""
    segments = [(2, 0), (2, 1), (2, 0), (2, -1), (4, 0.7), (3, 0), (4, -0.5), (2.5, 1), (9, 0)]
    rates = np.concatenate([np.full(round(s / SPACING_S), fraction) for s, fraction in segments])
    return np.cumsum(np.exp(1j * np.cumsum(rates * turn_rate * SPACING_S))) * speed * SPACING_S


def measure_cross_track_error(robot, plant_model, variant, lookahead_s):
    """Return the RMS distance from the path, m."""
    speed = min(0.6 * robot.max_speed, 1.0)
    points = create_path(speed, min(0.45 * robot.achievable_rate, 0.7))
    plant, follower = FittedPlant(plant_model, robot.period), VelocityFollower(robot)
    reading, nearest, applied, errors = plant.reset(Condition(0, speed, DRIFT), 1), 0, 0.0, []
    for _ in range(int((len(points) * SPACING_S - 5) / robot.period)):
        heading, rate, true_position, _ = reading
        position = complex(*plant.get_odometry()[:2])
        nearest = min(
            nearest + abs(points[nearest : nearest + 300] - position).argmin(), len(points) - 2
        )
        tangent = points[nearest + 1] - points[nearest]
        errors.append(((position - points[nearest]) / tangent * abs(tangent)).imag)
        goal = points[min(nearest + round(lookahead_s / SPACING_S), len(points) - 1)]
        goal_offset = (goal - position) * np.exp(-1j * true_position)
        requested = float(2 * speed * goal_offset.imag / abs(goal_offset) ** 2)
        if variant == "divided":
            requested /= robot.model.gain
        elif variant == "follow":
            requested = follower.command(Measurement(0, rate, applied, requested, heading))
        applied = robot.limit_command(requested, applied)
        reading = plant.step(applied, speed)
    return math.sqrt(np.mean(np.square(errors)))


def measure_min_errors(robot, gain, time_factor, lookaheads_s=LOOKAHEADS_S):
    """Return each variant's error at its best lookahead, on a plant that differs from the fit."""
    fit = robot.model
    changes = {
        "gain": gain * fit.gain,
        "lag_s": time_factor * fit.lag_s,
        "delay_s": time_factor * fit.delay_s,
    }
    plant = fit.model_copy(update=changes)
    return [
        min(measure_cross_track_error(robot, plant, variant, each) for each in lookaheads_s)
        for variant in VARIANTS
    ]


def main(files):
    print("| Robot | Direct | Divided by the gain | `follow` | Times lower than direct | Least |")
    print("|---|---|---|---|---|---|")
    for file in files:
        robot = Robot.load(Path(file))
        errors = 1000 * np.array([measure_min_errors(robot, *mismatch) for mismatch in MISMATCHES])
        means, min_ratio = errors.mean(axis=0), (errors[:, 0] / errors[:, 2]).min()
        cells = " | ".join(f"{mean:.1f} mm" for mean in means)
        print(
            f"| {robot.name} | {cells} | {means[0] / means[2]:.1f} | {min_ratio:.1f} |", flush=True
        )


if __name__ == "__main__":
    main(sys.argv[1:])
