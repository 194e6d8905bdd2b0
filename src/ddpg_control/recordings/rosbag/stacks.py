"""Decodes many messages of one type at once.

On most topics every message has the same strings and array lengths, so each number has the
same offset in all of them. Such messages are decoded as one *stack*: a message of their type in
which each number is an array, with one entry for each of them.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from rosbags.typesys.store import Typestore

type Message = Any
"""A message, a stack or one of their fields. `rosbags` generates their classes at run time."""
LITTLE_ENDIAN_CDR, BODY_OFFSET = b"\x00\x01", 4
"""The encapsulation identifier of a supported message, and the offset of its first field."""
NUMPY_NAMES = {"byte": "int8", "char": "uint8"}
MIN_STACK_SIZE = 8
MAX_STACKS_PER_SIZE = 16
"""Bounds the decoding time of a topic whose strings change in every message."""


class _StackReader:
    """Reads the rows of a byte matrix as CDR, assuming that all have the first row's layout."""

    def __init__(self, rows: np.ndarray, store: "Typestore") -> None:
        self._rows, self._store, self._offset = rows, store, BODY_OFFSET
        self.layout = list(range(len(LITTLE_ENDIAN_CDR)))
        """The offsets of lengths and strings, at which every row must equal the first."""

    def read_message(self, msgtype: str) -> Message:
        values = [self._read_field(*spec) for _, spec in self._store.fielddefs[msgtype][1]]
        return self._store.types[msgtype](*values)

    def _read_field(self, node: Any, detail: Any) -> Message:
        if node.name == "NAME":
            return self.read_message(detail)
        if node.name == "BASE":
            return self._read_text() if detail[0] == "string" else self._read_array(detail[0], 1)[0]
        (inner, item), count = detail
        count = self._read_length() if node.name == "SEQUENCE" else count
        if inner.name == "BASE" and item[0] != "string":
            return self._read_array(item[0], count)
        return [self._read_field(inner, item) for _ in range(count)]

    def _read_array(self, name: str, count: int) -> np.ndarray:
        """Returns an array of shape (count, rows)."""
        dtype = np.dtype(NUMPY_NAMES.get(name, name)).newbyteorder("<")
        start = self._offset + ((BODY_OFFSET - self._offset) % dtype.itemsize if count else 0)
        self._offset = start + count * dtype.itemsize
        return self._rows[:, start : self._offset].view(dtype).T

    def _read_length(self) -> int:
        length = int(self._read_array("uint32", 1)[0, 0])
        self.layout += range(self._offset - 4, self._offset)
        return length

    def _read_text(self) -> str:
        text = self._read_array("uint8", self._read_length())[:, 0].tobytes()
        self.layout += range(self._offset - len(text), self._offset)
        return text[:-1].decode()


def decode_stacks(
    messages: list[bytes], msgtype: str, store: "Typestore", decode: Callable[[bytes], Message]
) -> Iterator[tuple[np.ndarray, Message]]:
    """Yield the indices and the stack of each group with one layout. Some messages are in none.

    Args:
        store: A `rosbags` type store that defines `msgtype`.
        decode: Returns None for a malformed message. If one of a stack is well formed, all are.
    """
    sizes = np.fromiter(map(len, messages), int, len(messages))
    unique_sizes, counts = np.unique(sizes, return_counts=True)
    for size in unique_sizes[counts >= MIN_STACK_SIZE]:
        pending = np.flatnonzero(sizes == size)
        joined = b"".join([messages[index] for index in pending.tolist()])
        rows = np.frombuffer(joined, np.uint8).reshape(len(pending), size)
        for _ in range(MAX_STACKS_PER_SIZE):
            if len(pending) < MIN_STACK_SIZE:
                break
            first, matches = messages[pending[0]], np.arange(len(pending)) == 0
            if first.startswith(LITTLE_ENDIAN_CDR) and decode(first) is not None:
                (reader := _StackReader(rows[:1], store)).read_message(msgtype)
                matches = (rows[:, reader.layout] == rows[0, reader.layout]).all(axis=1)
                yield pending[matches], _StackReader(rows[matches], store).read_message(msgtype)
            pending, rows = pending[~matches], rows[~matches]
