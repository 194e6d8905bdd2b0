"""Splits an arm's bag into episodes, for `analyze` and `cloning`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ddpg_control.control.arm import DESIRED, PERIOD
from ddpg_control.errors import InputError
from ddpg_control.recordings.rosbag.joy import JOY
from ddpg_control.recordings.rosbag.messages import STRING
from ddpg_control.recordings.rosbag.reader import Bag, matches_topic, read_bag
from ddpg_control.text import escape_controls

OBSERVATION, ACTION, ACTIVE = "/observation", "/action", "/arm/active"
TOPIC_TYPES = {OBSERVATION: JOY, ACTION: JOY, ACTIVE: STRING}
MIN_VECTOR_SIZES = {OBSERVATION: 17, ACTION: 4}


class GoalEpisode(NamedTuple):
    """n ≥ 1 periods towards one goal."""

    observations: np.ndarray
    """[n + 1, size], flat."""
    actions: np.ndarray
    """[n, 4], in [-1, 1]."""
    is_complete: bool = True
    """False for the remainder of an episode after lost messages."""


class ArmRecording(NamedTuple):
    task: str
    controller: str
    episodes: list[GoalEpisode]


def is_goal_topic(name: str, msgtype: str) -> bool:
    return matches_topic(TOPIC_TYPES, name, msgtype)


def is_goal_bag(bag: Bag) -> bool:
    return bool(bag.find_topics(OBSERVATION, JOY))


def _read_vectors(bag: Bag, suffix: str) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """The axes and buttons of a topic's valid messages, by stamp."""
    topics = bag.find_topics(suffix, JOY)
    if len(topics) != 1:
        raise InputError(
            f"{bag.source}: not a recording of one arm, which has one {JOY} topic named "
            f"'{suffix[1:]}'; make one with control.launch.py task:=fetch_reach. {bag.listing}"
        )
    columns = topics[0].columns
    sizes = Counter(len(axes) for axes in columns["axes"] if len(axes) >= MIN_VECTOR_SIZES[suffix])
    modal_size = max(sizes, key=sizes.__getitem__, default=-1)
    rows = zip(columns["stamp"].tolist(), columns["axes"], columns["buttons"], strict=True)
    valid = {
        stamp: (axes, buttons)
        for stamp, axes, buttons in rows
        if len(axes) == modal_size and (np.abs(axes) < 1e3).all()
    }
    if invalid_count := topics[0].message_count - len(valid):
        bag.findings.append(f"{invalid_count} messages on {topics[0].name} are unusable; left out.")
    return valid


def _split_episodes(bag: Bag) -> Iterator[GoalEpisode]:
    """Observations and actions are joined by stamp. No transition spans a reset or a gap."""
    observation_vectors = _read_vectors(bag, OBSERVATION)
    action_vectors = _read_vectors(bag, ACTION)
    period_ns, is_complete = round(PERIOD * 1e9), True
    observations: list[np.ndarray] = []
    actions: list[np.ndarray] = []
    for stamp, (axes, buttons) in sorted(observation_vectors.items()):
        observation, previous = axes[:-1], stamp - period_ns  # The last axis is the reward.
        is_start = buttons[:1].any() or (
            observations and (observation[DESIRED] != observations[-1][DESIRED]).any()
        )
        if is_start or previous not in observation_vectors or previous not in action_vectors:
            if actions:
                yield _create_episode(observations, actions, is_complete)
            observations, actions, is_complete = [], [], bool(is_start)
        else:
            actions.append(action_vectors[previous][0][:4])
        observations.append(observation)
    if actions:
        yield _create_episode(observations, actions, is_complete)


def _create_episode(
    observations: list[np.ndarray], actions: list[np.ndarray], is_complete: bool
) -> GoalEpisode:
    applied = np.array(actions, np.float32).clip(-1, 1)
    return GoalEpisode(np.array(observations, np.float32), applied, is_complete)


def extract_goal_recording(bag: Bag) -> ArmRecording:
    """Extract the episodes of a `bag` that was read with `is_goal_topic`, and add to its findings.

    Raises:
        InputError: if the bag contains no episode, or not exactly one arm.
    """
    episodes = list(_split_episodes(bag))
    if not episodes:
        raise InputError(f"{bag.source}: contains no episode with a constant goal. {bag.listing}")
    if gap_count := sum(not episode.is_complete for episode in episodes):
        bag.findings.append(f"Messages are missing in {gap_count} gap(s); steps end there.")
    descriptions = [
        text for topic in bag.find_topics(ACTIVE, STRING) for text in topic.columns["text"]
    ]
    controller, _, task = escape_controls(descriptions[0][:100] if descriptions else "").partition(
        ": "
    )
    return ArmRecording(task, controller, episodes)


def read_episodes(path: Path, task: str = "") -> list[tuple[np.ndarray, np.ndarray]]:
    """Each episode's observations and actions. Raises `InputError` for a bag of another `task`."""
    bag = read_bag(path, is_goal_topic)
    recording = extract_goal_recording(bag)
    if task and recording.task not in ("", task):
        raise InputError(f"{bag.source}: recorded on task '{recording.task}', not '{task}'")
    return [(episode.observations, episode.actions) for episode in recording.episodes]
