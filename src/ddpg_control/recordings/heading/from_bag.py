"""Finds the candidate heading, command and setpoint topics of a bag by their type and name."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ddpg_control.errors import InputError
from ddpg_control.recordings.cdr import FLOAT, IMU, ODOMETRY, POSES, TWISTS, VECTOR
from ddpg_control.recordings.clock import Clock
from ddpg_control.recordings.heading.candidates import Candidates, attach_rate, attach_speed
from ddpg_control.recordings.heading.units import unwrap_heading
from ddpg_control.recordings.rosbag.fields import split_field
from ddpg_control.recordings.rosbag.messages import STRING, TF, Columns
from ddpg_control.recordings.rosbag.reader import Bag, TopicFilter, is_same_topic
from ddpg_control.recordings.rosbag.topic import Topic
from ddpg_control.recordings.signals import (
    EMPTY_SIGNAL,
    Signal,
    SignalOptions,
    create_clock,
    get_field_columns,
    get_field_topic,
)
from ddpg_control.text import escape_controls

TRUTH, MEASURED = "heading/truth", "heading/error"
BASE_FRAME = "base_?(link|footprint)$"
MAX_FRAMES = 8


class Role(NamedTuple):
    """A signal's function in the control loop, and the topics that can supply it."""

    name: str
    column: str
    sources: tuple[tuple[str, str], ...]
    """Pairs of a message type and a pattern for the topic's name, in order of preference."""

    def get_rank(self, name: str, msgtype: str) -> int | None:
        matches = (
            msgtype == source and re.search(pattern, name) for source, pattern in self.sources
        )
        return next((index for index, is_match in enumerate(matches) if is_match), None)

    def accepts_topic(self, name: str, msgtype: str, requested: str | None) -> bool:
        if requested is None:
            return self.get_rank(name, msgtype) is not None
        return is_same_topic(name, split_field(requested)[0]) and msgtype in dict(self.sources)


_FALLBACKS = (*((pose, "^(?!.*(goal|initial))") for pose in POSES), (TF, "(?<!static)$"))
DEFAULT_HEADING = Role(
    "heading",
    "heading",
    ((VECTOR, f"{TRUTH}$"), (VECTOR, f"{MEASURED}$"), (ODOMETRY, ""), (IMU, ""), *_FALLBACKS),
)
SENSED_HEADING = Role(
    "heading", "heading", ((VECTOR, f"{MEASURED}$"), (IMU, ""), (ODOMETRY, ""), *_FALLBACKS)
)
"""The measured heading. An IMU precedes odometry, which cannot detect wheel slip."""
GYRO = Role("yaw rate", "rate", ((IMU, ""), (ODOMETRY, "")))
COMMAND = Role(
    "command",
    "command",
    tuple((twist, pattern) for pattern in ("cmd_vel$", "cmd|command", "") for twist in TWISTS),
)
SETPOINT = Role(
    "setpoint",
    "value",
    (
        (FLOAT, "heading/setpoint$"),
        (FLOAT, "^/?setpoint$|(?=.*(heading|yaw)(?!.?rate)).*(setpoint|target|goal|desired|ref)"),
        (FLOAT, ""),
    ),
)
GUARD = Role("guard", "text", ((STRING, "guard/active$"),))


class Publisher(NamedTuple):
    """The messages of one publisher on a topic, or one field of them."""

    name: str
    topic: Topic
    columns: Columns
    column: str
    """The key of its values in `columns`."""

    @property
    def is_usable(self) -> np.ndarray:
        values = self.columns[self.column]
        if self.column == GUARD.column:
            return np.ones(len(values), bool)
        return (np.abs(values) < 1e9) | (np.isnan(values) & (self.column == SETPOINT.column))


def list_requested_fields(options: SignalOptions) -> list[str]:
    """The requested names that refer to a field and not to a topic."""
    return [
        name for role, name in options.requested_names.items() if "." in name or role == "speed"
    ]


def _pair_roles(options: SignalOptions, heading: Role) -> list[tuple[Role, str | None]]:
    return [
        (heading, options.value),
        (GYRO, options.rate or options.value),
        (COMMAND, options.command),
        (SETPOINT, options.setpoint),
        (GUARD, None),
    ]


def create_topic_filter(options: SignalOptions, heading: Role, *, include_tf: bool) -> TopicFilter:
    """Select the topics to decode. Transforms are slow to decode, so they need `include_tf`."""
    return lambda name, msgtype: any(
        role.accepts_topic(name, msgtype, requested)
        and (msgtype != TF or include_tf or bool(requested))
        for role, requested in _pair_roles(options, heading)
    )


def _split_publishers(topic: Topic, column: str) -> Iterator[Publisher]:
    """A publisher for each pair of frames on `topic`, with the robot's base frame first."""
    columns = topic.columns
    counts = np.bincount(columns.get("frames", np.zeros(0, int)))
    if topic.msgtype != TF and (len(counts) < 2 or column == COMMAND.column):
        yield Publisher(topic.name, topic, columns, column)
        return
    frames = topic.frames
    order = sorted(
        np.flatnonzero(counts),
        key=lambda k: (
            not re.search(BASE_FRAME, frames[k][-1]),
            "odom" not in frames[k][0],
            -counts[k],
        ),
    )
    if topic.msgtype == TF:  # Wheels and sensors have transforms too.
        order = [k for k in order if re.search(BASE_FRAME, frames[k][-1])] or order
    children = [frames[k][-1] for k in order]
    for k in order[:MAX_FRAMES]:
        label = frames[k][-1] if children.count(frames[k][-1]) == 1 else ">".join(frames[k])
        subset = {name: values[columns["frames"] == k] for name, values in columns.items()}
        yield Publisher(f"{topic.name}[{escape_controls(label[:100])}]", topic, subset, column)


def _find_publishers(
    bag: Bag, role: Role, requested: str | None, reference: str = ""
) -> list[Publisher]:
    """The publishers with data for `role`, best first, preferring the namespace of `reference`."""
    if requested and "." in requested:
        topic, columns = get_field_topic(bag, requested), get_field_columns(bag, requested)
        return [Publisher(escape_controls(requested), topic, columns, requested)]

    def get_sort_key(topic: Topic) -> tuple[object, ...]:
        namespace, reference_namespace = topic.name.split("/")[:-1], reference.split("/")[:-1]
        is_foreign = bool(reference) and namespace[1:2] != reference_namespace[1:2]
        rank = role.get_rank(topic.name, topic.msgtype) or 0
        return is_foreign, rank, len(namespace), len(topic.name), topic.name

    topics = [
        t
        for t in bag.topics
        if t.is_selected and t.message_count and role.accepts_topic(t.name, t.msgtype, requested)
    ]
    frame = split_field(requested or "")[1]
    return [
        publisher
        for topic in sorted(topics, key=get_sort_key)
        for publisher in _split_publishers(topic, role.column)
        if publisher.name.endswith(frame)
        and publisher.is_usable.sum() >= 1 + (role.column in ("heading", "rate"))
        and (role is not GYRO or np.nan_to_num(publisher.columns["rate"]).any())
    ]


def create_no_data_error(bag: Bag, role: Role, requested: str | None) -> InputError:
    reason = f"no {role.name} data" + (f" on {escape_controls(requested)!r}" if requested else "")
    invalid = [
        t.name
        for t in bag.topics
        if t.message_count > 1 and role.accepts_topic(t.name, t.msgtype, requested)
    ]
    if invalid:
        content = "orientation or yaw rate" if role.column == "heading" else "value"
        reason += f": {', '.join(invalid)} has no valid {content}"
    type_names = sorted(
        {msgtype.split("/")[-1] for msgtype, _ in role.sources} - {"Vector3Stamped"}
    )
    return InputError(
        f"{bag.source}: {reason}. Supported types: {', '.join(type_names)}; or name a field, as "
        f"in /topic.data. {bag.listing}"
    )


def _to_signal(publisher: Publisher, clock: Clock, candidates: Candidates) -> Signal:
    name, is_usable, time = publisher.name, publisher.is_usable, clock(publisher.columns)
    selector: slice | np.ndarray = slice(None)  # Valid, sorted columns need no copy.
    if not is_usable.all() or (time[1:] < time[:-1]).any():
        selector = np.flatnonzero(is_usable)[np.argsort(time[is_usable], kind="stable")]
    notes = []
    if publisher.topic.malformed_count and publisher.column != name:
        notes.append(
            f"{publisher.topic.malformed_count} messages on {name} are malformed; left out."
        )
    # The sensor node publishes NaN until it discovers the robot's sensor, which is not a fault.
    startup_count = int(is_usable.argmax()) if name.endswith(MEASURED) else 0
    if invalid_count := int((~is_usable).sum()) - startup_count:
        content = "orientation" if publisher.column == "heading" else "value"
        notes.append(f"{invalid_count} messages on {name} have no valid {content}; left out.")
    if name.endswith("]") and publisher.topic.msgtype != TF and publisher.column != name:
        notes.append(
            f"{publisher.topic.name} mixes {len(publisher.topic.frames)} publishers with different "
            f"frames; only {name} is used."
        )
    candidates.notes.setdefault(name, notes)
    extras = {
        key: publisher.columns[key][selector]
        for key in {"rate", "tilt_cosine", "speed"} & {*publisher.columns}
    }
    return Signal(name, time[selector], publisher.columns[publisher.column][selector], extras)


def find_bag_candidates(
    bag: Bag, options: SignalOptions, heading: Role, clock_source: str = ""
) -> Candidates:
    """The bag's candidates, on the clock of the source `clock_source`, or else of the first.

    `bag` must be read with `create_topic_filter` and `list_requested_fields`. If it has no heading,
    all lists are empty.

    Raises:
        InputError: if a requested signal is missing.
    """
    candidates = Candidates(bag.source, bag.message_count, bag.listing, bag.findings)
    headings = _find_publishers(bag, heading, options.value)
    rate_name = options.rate or options.value
    gyros = (
        []
        if "." in (options.value or "") and not options.rate
        else _find_publishers(bag, GYRO, rate_name)
    )
    if not (sources := [*headings, *gyros]):
        return candidates
    first = next((publisher for publisher in sources if publisher.name == clock_source), sources[0])
    clock = create_clock(bag, options, first.name, first.columns)
    candidates.clock = clock.description

    def read_role(role: Role, requested: str | None) -> list[Signal]:
        publishers = _find_publishers(bag, role, requested, split_field(first.name)[0])
        if requested and not publishers:
            raise create_no_data_error(bag, role, requested)
        ambiguous_rank = len(role.sources) - (2 if role is COMMAND else 1)
        ranks = {
            each.name: role.get_rank(each.topic.name, each.topic.msgtype) or 0
            for each in publishers
        }
        if not requested and role in (COMMAND, SETPOINT):
            candidates.ambiguous |= {name for name, rank in ranks.items() if rank >= ambiguous_rank}
        return [_to_signal(publisher, clock, candidates) for publisher in publishers]

    candidates.headings = [
        unwrap_heading(_to_signal(publisher, clock, candidates)) for publisher in headings
    ]
    candidates.inertial = {
        publisher.name for publisher in sources if publisher.topic.msgtype == IMU
    }
    if options.rate:
        candidates.gyros = read_role(GYRO, options.rate)[:1]
        candidates.headings = [
            attach_rate(each, candidates.gyros[0]) for each in candidates.headings
        ]
    else:
        candidates.gyros = [_to_signal(publisher, clock, candidates) for publisher in gyros]
    candidates.commands = read_role(COMMAND, options.command)
    speed = EMPTY_SIGNAL
    if options.speed:
        columns = get_field_columns(bag, options.speed)
        order = np.argsort(time := clock(columns), kind="stable")
        speed = Signal(options.speed, time[order], columns[options.speed][order], {})
    candidates.commands = [
        attach_speed(command, speed) if speed.name or "speed" not in command.columns else command
        for command in candidates.commands
    ]
    candidates.setpoints = read_role(SETPOINT, options.setpoint)
    candidates.guard = next(iter(read_role(GUARD, None)), EMPTY_SIGNAL)
    return candidates
