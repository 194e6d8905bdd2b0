"""Reads any numeric field of a message by a path such as `position[elbow]` or `twist.angular.z`.

Messages are decoded by `rosbags`, from the definitions that the bag stores. Bags from before
ROS 2 Iron may store none, and then only the standard types are known.
"""

import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass

import numpy as np

from ddpg_control.errors import InputError
from ddpg_control.recordings.rosbag.messages import AttitudeConverter, Columns, FrameIds
from ddpg_control.recordings.rosbag.stacks import Message, decode_stacks

NAME_FIELDS = ("name", "joint_names", "dof_names", "interface_names", "names")
"""Fields that name the entries of the sibling or nested arrays."""
MAX_LISTED_ENTRIES = 64
"""A longer array is a scan or an image, and its entries are not listed."""
NS_PER_SECOND = np.int64(10**9)
PATH_STEP = re.compile(r"([^.\[\]]+)|\[['\"]?([^\]'\"]*)['\"]?\]")
"""One step of a path: an attribute or an index."""
NUMBER_TYPES = (int, float, np.number, np.bool_)


def split_field(field: str) -> tuple[str, str]:
    """`/joint_states.position[elbow]` as its topic and its path. Topic names have no dots."""
    topic = re.split(r"[.\[]", field, maxsplit=1)[0]
    return topic, field[len(topic) :].removeprefix(".")


def _get_entry_names(entries: Message, owners: Sequence[Message]) -> list[str]:
    """The names of an array's entries, from their `name` field or from an enclosing message."""
    if len(entries) and isinstance(getattr(entries[0], "name", None), str):
        return [entry.name for entry in entries]
    lists = (getattr(owner, name, None) for owner in reversed(owners) for name in NAME_FIELDS)
    return next((names for names in lists if isinstance(names, list)), [])


def _get_number(message: Message, steps: Sequence[tuple[str, str]], is_stack: bool) -> Message:
    """The number at the end of `steps`, each an attribute or an index; NaN if there is none.

    For a stack of messages, the result is an array.
    """
    value, owners = message, []
    try:
        for attribute, index in steps:
            if attribute:
                owners.append(value)
                value = getattr(value, attribute)
            else:
                by_name = not index.isdecimal()
                value = value[
                    _get_entry_names(value, owners).index(index) if by_name else int(index)
                ]
    except (AttributeError, LookupError, TypeError, ValueError):
        return np.nan
    if hasattr(value, "nanosec"):
        return value.sec + value.nanosec / 1e9
    value = getattr(value, "data", value) if is_dataclass(value) else value
    if isinstance(value, np.ndarray) and value.ndim > is_stack and len(value) == 1:
        value = value[0]
    if is_stack:
        return value if isinstance(value, np.ndarray) and value.ndim == 1 else np.nan
    return value if isinstance(value, NUMBER_TYPES) else np.nan


def iter_field_paths(
    value: Message, path: str = "", owners: Sequence[Message] = ()
) -> Iterator[str]:
    """The path of each number in a message, each beginning with a dot."""
    if isinstance(value, NUMBER_TYPES):
        yield path
    elif is_dataclass(value):
        for field in fields(value):
            if field.name.islower() and not re.search("^(_|header|layout)|covariance", field.name):
                part = getattr(value, field.name)
                yield from iter_field_paths(part, f"{path}.{field.name}", [*owners, value])
    elif isinstance(value, list | np.ndarray) and len(value) <= MAX_LISTED_ENTRIES:
        names = _get_entry_names(value, owners)
        for index, entry in enumerate(value):
            name = names[index] if len(names) == len(value) else index
            yield from iter_field_paths(entry, f"{path}[{name}]", owners)


class MessageDecoder:
    """Decodes the messages of one type.

    Raises:
        InputError: if the bag does not define the type, and it is not a standard one.
    """

    def __init__(self, msgtype: str, definition: str, is_ros1: bool) -> None:
        from rosbags import typesys

        self._msgtype = msgtype
        try:
            if definition.strip():
                store = typesys.get_typestore(typesys.Stores.EMPTY)
                if "\nIDL: " in definition:
                    for part in re.split(r"={80}\nIDL: .*\n", definition)[1:]:
                        store.register(typesys.get_types_from_idl(part))
                else:
                    store.register(typesys.get_types_from_msg(definition, msgtype))
            else:
                store = typesys.get_typestore(typesys.Stores.ROS2_JAZZY)
            store.get_msgdef(msgtype)
        except (typesys.TypesysError, KeyError, RecursionError) as error:
            raise InputError(
                f"the bag holds no usable definition of {msgtype}; record with "
                "`ros2 bag record -s mcap`, which stores it"
            ) from error
        self._store, self._is_ros1 = store, is_ros1
        self._deserialize = store.deserialize_ros1 if is_ros1 else store.deserialize_cdr

    def decode_message(self, data: bytes) -> Message:
        """The message, or None if it is malformed."""
        from rosbags.serde import SerdeError

        with suppress(SerdeError, AssertionError, LookupError, ValueError, struct.error):
            return self._deserialize(data, self._msgtype)
        return None

    def _decode_valid(self, messages: list[bytes]) -> Iterator[tuple[Message, Message]]:
        """The well-formed messages: stacks with their indices, then the others with their index."""
        is_unstacked = np.ones(len(messages), bool)
        if not self._is_ros1:
            for indices, stack in decode_stacks(
                messages, self._msgtype, self._store, self.decode_message
            ):
                is_unstacked[indices] = False
                yield indices, stack
        for index in np.flatnonzero(is_unstacked).tolist():
            if (message := self.decode_message(messages[index])) is not None:
                yield index, message

    def decode_columns(self, messages: list[bytes], paths: dict[str, str]) -> Columns:
        """A column for each of `paths`, `stamp` in ns (0 with no header), and `is_valid`."""
        count = len(messages)
        steps = {name: PATH_STEP.findall(path) for name, path in paths.items()}
        columns = {"is_valid": np.zeros(count, bool), "stamp": np.zeros(count, np.int64)}
        columns |= {name: np.full(count, np.nan) for name in paths}
        with np.errstate(invalid="ignore"):  # Widening some float32 NaNs warns.
            for indices, message in self._decode_valid(messages):
                columns["is_valid"][indices], columns["stamp"][indices] = True, get_stamp(message)
                for name, field_steps in steps.items():
                    columns[name][indices] = _get_number(
                        message, field_steps, not isinstance(indices, int)
                    )
        return columns

    def decode_transforms(self, messages: list[bytes], frames: FrameIds) -> Columns:
        """A row for each transform of TFMessages, with the index of its `message`."""
        int_rows, quaternions = [np.zeros((3, 0), np.int64)], [np.zeros((4, 0))]
        for indices, message in sorted(
            self._decode_valid(messages), key=lambda item: np.min(item[0])
        ):
            for each in getattr(message, "transforms", ()):
                names = each.header.frame_id.encode(), each.child_frame_id.encode()
                q, frame_id = each.transform.rotation, frames.setdefault(names, len(frames))
                int_rows.append(
                    np.vstack([indices, get_stamp(each), np.full_like(indices, frame_id)])
                )
                quaternions.append(np.vstack([q.x, q.y, q.z, q.w]))
        index, stamps, frame_ids = np.hstack(int_rows)
        order = np.argsort(index, kind="stable")
        with np.errstate(all="ignore"):
            columns = AttitudeConverter(is_x_vertical=False)(np.hstack(quaternions)[:, order])
        return columns | {
            "message": index[order],
            "stamp": stamps[order],
            "frames": frame_ids[order].astype(np.int32),
            "is_valid": np.ones(len(order), bool),
        }


def get_stamp(message: Message) -> Message:
    """The header stamp in ns of a message or a stack, or 0 if it has none."""
    stamp = getattr(getattr(message, "header", None), "stamp", None)
    return getattr(stamp, "sec", 0) * NS_PER_SECOND + getattr(stamp, "nanosec", 0)
