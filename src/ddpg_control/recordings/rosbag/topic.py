"""One topic of a bag: its message count and, if it is selected, arrays of its fields."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ddpg_control.errors import InputError
from ddpg_control.recordings.cdr import LAYOUTS
from ddpg_control.recordings.rosbag.fields import MessageDecoder, iter_field_paths, split_field
from ddpg_control.recordings.rosbag.joy import JOY, decode_joy
from ddpg_control.recordings.rosbag.messages import (
    STRING,
    TF,
    AttitudeConverter,
    Columns,
    FrameIds,
    decode_layout,
    decode_text,
)
from ddpg_control.text import escape_controls

BATCH_BYTES = 2**20
SAMPLE_COUNT = 20
MAX_MESSAGE_BYTES = 2**16
"""A larger message counts as malformed. The decoded types are far smaller."""


class CorruptionError(Exception):
    """A storage file is corrupt. The caller adds the file's name to the message."""


class Declaration(NamedTuple):
    """A topic's metadata in a storage file."""

    name: str
    msgtype: str
    is_ros1: bool = False
    """Whether its messages are in ROS 1's encoding."""
    definition: str = ""


class Topic:
    """Decodes the standard fields of its type if `is_selected`, and the requested `fields`."""

    def __init__(
        self, declaration: Declaration, is_selected: bool, fields: Sequence[str] = ()
    ) -> None:
        self.name, self.msgtype, self._is_ros1, self._definition = declaration
        self.is_selected = is_selected or bool(fields)
        self._paths = {field: split_field(field)[1] for field in fields}
        self._samples: list[bytes] = []
        self.message_count = 0
        self.malformed_count = 0
        self.last_log_time = -(2**63)
        self._layout = LAYOUTS.get(self.msgtype)
        self._attitude = AttitudeConverter()
        self._frames: FrameIds = {}
        self._log_times: list[np.ndarray] = []
        self._messages: list[bytes] = []
        self._buffered_bytes = 0
        self._columns: Columns = {}
        """Each column has `_row_count` values, followed by unused capacity."""
        self._row_count = 0

    def add_messages(self, log_times: np.ndarray, messages: list[bytes]) -> None:
        self.last_log_time = int(log_times[-1])
        self._log_times.append(log_times)
        self._messages += messages
        self._buffered_bytes += sum(map(len, messages)) + 64 * len(messages)
        if self._buffered_bytes > BATCH_BYTES:
            self._decode_buffer()

    @cached_property
    def _decoder(self) -> MessageDecoder:
        try:
            return MessageDecoder(self.msgtype, self._definition, self._is_ros1)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error

    def list_fields(self) -> list[str]:
        """The numeric fields of its first messages, such as `/joint_states.position[elbow]`."""
        samples = map(self._decoder.decode_message, (self._samples + self._messages)[:SAMPLE_COUNT])
        paths = (path for message in samples for path in iter_field_paths(message))
        return [escape_controls(self.name + path) for path in dict.fromkeys(paths)]

    def _decode_buffer(self) -> None:
        self._samples = (self._samples + self._messages)[:SAMPLE_COUNT]
        if self._layout:
            columns = decode_layout(
                self._messages, self._is_ros1, self._layout, self._attitude, self._frames
            )
        elif self.msgtype == TF and not self._paths:
            columns = self._decoder.decode_transforms(self._messages, self._frames)
        elif self.msgtype == JOY:
            columns = decode_joy(self._messages)
        elif self.msgtype == STRING:
            columns = decode_text(self._messages, self._is_ros1)
        else:
            columns = {"is_valid": np.ones(len(self._messages), bool)}
        if self._paths:
            field_values = self._decoder.decode_columns(self._messages, self._paths)
            columns |= field_values | {"is_valid": field_values["is_valid"] & columns["is_valid"]}
        log_times = np.concatenate([np.zeros(0, np.int64), *self._log_times])
        columns["log_time"] = log_times[columns.pop("message", slice(None))]
        is_valid = columns.pop("is_valid")
        self.malformed_count += int((~is_valid).sum())
        self._append({name: values[is_valid] for name, values in columns.items()})
        self._log_times, self._messages, self._buffered_bytes = [], [], 0

    def _append(self, columns: Columns) -> None:
        """Grow the columns in place, since a final concatenation would double their peak memory."""
        start, self._row_count = self._row_count, self._row_count + len(columns["log_time"])
        for name, values in columns.items():
            column = self._columns.setdefault(name, values[:0])
            if len(column) < self._row_count:
                self._columns[name] = np.empty(2 * self._row_count, values.dtype)
                self._columns[name][:start] = column[:start]
            self._columns[name][start : self._row_count] = values

    @cached_property
    def columns(self) -> Columns:
        """The fields of each well-formed message, and its `log_time` in ns, in stored order."""
        self._decode_buffer()
        return {name: values[: self._row_count] for name, values in self._columns.items()}

    @property
    def frames(self) -> list[tuple[str, ...]]:
        """The frame names for each id in the `frames` column."""
        return [
            tuple(name.rstrip(b"\0").decode(errors="replace") for name in names)
            for names in self._frames
        ]


class Batch(NamedTuple):
    """Messages in stored order, as three arrays of one length. Log times are in ns."""

    topics: np.ndarray
    log_times: np.ndarray
    messages: np.ndarray

    @classmethod
    def from_rows(
        cls, topics: Iterable[Topic], log_times: ArrayLike, messages: Iterable[bytes]
    ) -> Self:
        return cls(
            np.fromiter(topics, "O"), np.array(log_times, np.int64), np.fromiter(messages, "O")
        )


TopicFactory = Callable[[Declaration], Topic]
Messages = Iterator[tuple[Topic, int, bytes] | Batch]
"""The selected topics' log times and bytes, singly or in batches. A storage reader also counts the
messages of unselected topics.
"""
