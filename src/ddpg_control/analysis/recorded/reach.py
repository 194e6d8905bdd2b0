"""Measures a bag of the Fetch arm's episodes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ddpg_control.analysis.recorded.run import BagRun
from ddpg_control.analysis.run import Curve, decimate_curve
from ddpg_control.control.arm import FULL_SPEED, PERIOD, TOLERANCE
from ddpg_control.loops.reach.responses import compute_goal_distances, to_step_response
from ddpg_control.recordings.goal_episodes import GoalEpisode, extract_goal_recording
from ddpg_control.recordings.rosbag.reader import Bag


def _build_curves(episodes: Sequence[GoalEpisode]) -> Iterator[Curve]:
    distance = np.concatenate([compute_goal_distances(episode)[:-1] for episode in episodes])
    speed = np.concatenate([np.linalg.norm(episode.actions[:, :3], axis=1) for episode in episodes])
    time = PERIOD * np.arange(len(distance))
    yield Curve(*decimate_curve(time, 1000 * distance), "Distance to the goal (mm)")
    yield Curve(*decimate_curve(time, FULL_SPEED * speed), "Commanded speed (m/s)")


def analyze_reach(bag: Bag, path: Path, name: str) -> BagRun:
    task, controller, episodes = extract_goal_recording(bag)
    steps = list(filter(None, map(to_step_response, episodes)))
    reached = sum(
        step.distance is not None and bool(step.distance[-1] < TOLERANCE) for step in steps
    )
    duration = PERIOD * sum(len(episode.actions) for episode in episodes)
    return BagRun(
        name=name,
        responses=steps,
        controller=controller,
        controllers=[controller] * len(steps),
        findings=bag.findings,
        facts={
            "Bag": f"{bag.source}, {bag.message_count} messages",
            "Task": f"{task or 'an arm task'}, {duration:.1f} s",
            "Goals": f"{reached} of {len(steps)} end within the task's {1000 * TOLERANCE:g} mm",
        },
        overview=list(_build_curves(episodes)),
        json_fields={
            "bag": str(path),
            "task": task or None,
            "messages": bag.message_count,
            "duration_s": duration,
            "net_turn_deg": None,
            "reached": reached,
        },
    )
