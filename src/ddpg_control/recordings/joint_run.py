"""Reads a joint's signals from a bag that this project's recorder wrote."""

from pathlib import Path

import numpy as np
from pydantic import ValidationError

from ddpg_control.control.axis import Axis
from ddpg_control.errors import InputError
from ddpg_control.recordings.cdr import FLOAT, VECTOR
from ddpg_control.recordings.clock import CLOCK_TOLERANCE_S, Clock
from ddpg_control.recordings.rosbag.messages import STRING
from ddpg_control.recordings.rosbag.reader import Bag, matches_topic, read_bag
from ddpg_control.recordings.rosbag.topic import Topic
from ddpg_control.recordings.signals import (
    HELD_ROLES,
    Signal,
    SignalOptions,
    Signals,
    check_time_range,
    create_signal,
)
from ddpg_control.schema import Schema

DESCRIPTION, TRUTH, MEASURED = "joint/description", "joint/truth", "joint/error"
SETPOINT, APPLIED, GUARD = "joint/setpoint", "guard/applied", "guard/active"
TOPIC_TYPES = {DESCRIPTION: STRING, GUARD: STRING, SETPOINT: FLOAT}
TOPIC_TYPES |= dict.fromkeys((TRUTH, MEASURED, APPLIED), VECTOR)
Y, Z = "rate", "heading"
"""The columns in which the bag reader gives a vector's y and z."""


class JointDescription(Schema):
    """The text on `joint/description`, as JSON. With it a bag needs no robot file."""

    axis: Axis
    controls_velocity: bool


def is_joint_topic(name: str, msgtype: str) -> bool:
    return matches_topic(TOPIC_TYPES, name, msgtype)


def _find_topic(bag: Bag, suffix: str) -> Topic | None:
    return next((t for t in bag.find_topics(suffix, TOPIC_TYPES[suffix]) if t.message_count), None)


def is_joint_run(bag: Bag) -> bool:
    return bool(_find_topic(bag, DESCRIPTION) and _find_topic(bag, MEASURED))


def extract_joint_run(bag: Bag, options: SignalOptions) -> tuple[Axis, Signals]:
    """The axis, and the value, setpoint, command and guard. In simulation, value is ground truth.

    `bag` must satisfy `is_joint_run`, and have been read with `is_joint_topic`.
    """
    metadata = _find_topic(bag, DESCRIPTION)
    source = _find_topic(bag, TRUTH) or _find_topic(bag, MEASURED)
    assert metadata and source
    try:
        description = JointDescription.model_validate_json(metadata.columns["text"][0])
    except ValidationError:
        raise InputError(f"{bag.source}: {metadata.name} is invalid; pass --value") from None
    clock = Clock(source.name, source.columns)
    column = Y if description.controls_velocity and source.name.endswith(MEASURED) else Z
    signals = {"value": create_signal(source.name, clock(source.columns), source.columns[column])}
    check_time_range(bag.source, signals["value"], options)
    for role, suffix, column in (
        ("command", APPLIED, Z),
        ("setpoint", SETPOINT, "value"),
        ("guard", GUARD, "text"),
    ):
        if topic := _find_topic(bag, suffix):
            order = np.argsort(time := clock(topic.columns), kind="stable")
            signals[role] = Signal(topic.name, time[order], topic.columns[column][order], {})
    cropped = {
        role: signal.crop_window(options, is_held=role in HELD_ROLES)
        for role, signal in signals.items()
    }
    return description.axis, Signals(
        bag.source, bag.message_count, clock.description, bag.findings, cropped
    )


def read_latencies(path: Path) -> np.ndarray:
    """The latency from each measurement to its command, s.

    The array is empty if the stamps are not on the recorder's clock.
    """
    applied = _find_topic(read_bag(path, lambda name, msgtype: name.endswith(APPLIED)), APPLIED)
    if applied is None:
        return np.zeros(0)
    stamps, first_indices = np.unique(applied.columns["stamp"], return_index=True)
    latencies_s = (applied.columns["log_time"][first_indices] - stamps) / 1e9
    return latencies_s if 0 <= np.median(latencies_s) < CLOCK_TOLERANCE_S else np.zeros(0)
