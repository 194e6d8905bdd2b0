"""Infers a signal's role and joint from the name of its column or field."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ddpg_control.recordings.csv_file import normalize_name
from ddpg_control.recordings.joint_fields import NUMBER_TYPES, matches_name
from ddpg_control.recordings.joint_run import APPLIED
from ddpg_control.recordings.rosbag.fields import split_field

COMMAND = r"\b(cmds?|commands?|commanded|actions?|ctrl|control|output|sent)\b"
REFERENCE = r"\b(ref|reference|setpoints?|sp|des|desired|targets?|goals?|leader)\b"
POSITION = r"\b(q?pos|positions?|angles?|q)\b"
STATE = r"\b(states?|observation|obs|actual|feedback|meas|measured|present|current|follower)\b"
UNIT = r"\b(rad|radians?|deg|degrees?|mm|cm|m|ticks|counts)\b|°"
OTHER_QUANTITY = (
    r"\b(q?vel|velocity|velocities|speeds?|rate|qdd?|dd?q|dot|accel\w*|efforts?|torques?|tau|force"
    r"|pwm|duty|volt\w*|error|err)\b"
)
BASE_COORDINATE = (
    r"(\w+ )?(heading|hdg|bearing)|((odom|imu|base) )?(yaw( rate)?|theta|psi)|gyro.*|q[zw]"
)
"""Matches the whole name of a ground robot's heading or yaw rate."""
AFFIX = "|".join((COMMAND, REFERENCE, POSITION, STATE, UNIT, r"\b(data|field)\b"))
"""The words around a joint's name in a column's name."""
WORD = re.compile(r"\d+|°|[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])")
FIELD_ROLES = (
    ("position", r"(?:feedback|actual)\.positions\[(.+)\]"),
    ("command", r"output\.positions\[(.+)\]"),
    ("reference", r"(?:reference|desired)\.positions\[(.+)\]"),
)
"""The fields of `joint_trajectory_controller`'s state, in its new and old form."""


class Channel(NamedTuple):
    name: str
    """The column or field."""
    role: str
    """`position`, `command` or `reference`, or empty if the name gives none."""
    joint: str
    """The joint's name. It is an index or empty if the recording does not name the joint."""
    rank: int = 0
    """Among the candidates for one role of one joint, the lowest is preferred."""

    @property
    def key(self) -> str:
        return get_joint_key(self.joint)

    @property
    def is_anonymous(self) -> bool:
        return not self.joint or self.joint.isdecimal()


def get_joint_key(joint_name: str) -> str:
    """The form in which names are compared: `Wrist_1` equals `wrist1` and `wrist_1_joint`."""
    return re.sub(r"(?<=.) joint$| ", "", normalize_name(joint_name))


def _split_words(name: str) -> str:
    return " ".join(WORD.findall(name)).lower()


def _strip_affixes(name: str) -> str:
    """`name` without its leading and trailing role and unit words."""
    words = [word for word in WORD.finditer(name) if not re.fullmatch(AFFIX, word[0].lower())]
    return name[words[0].start() : words[-1].end()] if words else ""


def infer_role(name: str) -> str:
    words = _split_words(name)
    roles = {"command": COMMAND, "reference": REFERENCE, "position": f"{POSITION}|{STATE}"}
    return next((role for role, pattern in roles.items() if re.search(pattern, words)), "")


def _classify_column(name: str, default_role: str) -> Channel:
    index = re.search(r"\[([^\]]+)\]$", name)
    if index and not re.fullmatch(UNIT, index[1].lower()):
        joint, role_text = index[1].removesuffix(".pos"), name[: index.start()]
    else:
        # In `/joint_states/elbow/position` and `rad/s`, only one part can be the joint.
        parts = filter(None, map(_strip_affixes, reversed(name.split("/"))))
        joint = next(parts, "")
        role_text = " ".join(name.rsplit(joint, 1)) if joint else name
    words, role = _split_words(name), infer_role(role_text)
    is_position = bool(re.search(POSITION, words))
    if (
        re.search(OTHER_QUANTITY, words)
        or re.fullmatch(BASE_COORDINATE, _split_words(joint))
        or (re.search(r"\bcurrents?\b", words) and not is_position)
    ):
        return Channel(name, "", joint)
    if role in ("", "position") and default_role:
        role = default_role
    return Channel(name, role or "position", joint, rank=(not role) + (not is_position))


def classify_columns(names: Sequence[str], default_role: str = "") -> list[Channel]:
    """A channel for each column of a table.

    Args:
        default_role: The role of the positions in a file that is named like commands.
    """
    channels = {name: _classify_column(name, default_role) for name in names}
    for name in names:  # In the documented form, a joint's name may contain any word.
        joint = name.removesuffix("_position")
        if joint != name and f"{joint}_command" in channels:
            for role in ("position", "command", "reference"):
                if (column := f"{joint}_{role}") in channels:
                    channels[column] = Channel(column, role, joint, rank=-1)
    return list(channels.values())


def _classify_field(field: str, msgtype: str) -> Channel:
    topic, path = split_field(field)
    topic_role = infer_role(re.sub(r"ros2?_control", "", topic))
    for role, pattern in FIELD_ROLES:
        if match := re.fullmatch(pattern, path):
            return Channel(field, role, match[1])
    if match := re.fullmatch(r"position\[(.+)\]", path):
        if topic.endswith(APPLIED):  # What this project's guard sent, with the measurement's stamp.
            return Channel(field, "command", match[1], rank=-1)
        return Channel(field, topic_role or "position", match[1], 1 + (topic != "/joint_states"))
    index = re.search(r"\[([^\]]+)\]$", path)
    joint = index[1] if index else ""
    is_number = msgtype.endswith(NUMBER_TYPES) or re.fullmatch(r"cmd\[\d+\]", path)
    if is_number and topic_role != "position" and not matches_name(OTHER_QUANTITY, topic):
        return Channel(field, topic_role, joint, rank=3)
    return Channel(field, "", joint)


def classify_fields(fields: Mapping[str, str]) -> list[Channel]:
    """A channel for each field of a bag. `fields` maps each to its message type."""
    return [_classify_field(field, msgtype) for field, msgtype in fields.items()]


def has_base_coordinate(channels: Sequence[Channel]) -> bool:
    """Whether a table has a ground robot's heading, and no `NAME_command` with `NAME_position`."""
    joints = [_split_words(channel.joint) for channel in channels]
    has_heading = any(re.fullmatch(BASE_COORDINATE, joint) for joint in joints)
    return has_heading and all(channel.rank >= 0 for channel in channels)


def format_names(names: Iterable[str], max_count: int = 40) -> str:
    unique = list(dict.fromkeys(names))
    return ", ".join(unique[:max_count]) + ", ..." * (len(unique) > max_count)
