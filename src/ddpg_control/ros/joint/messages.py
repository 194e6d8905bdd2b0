"""A joint's messages in their serialised form (CDR), which is fast enough for 1 kHz."""

import math
import struct
from collections.abc import Collection, Sequence

from ddpg_control.launcher.arguments import AUTO_LAYOUT, OWN_SLOT
from ddpg_control.recordings.cdr import skip_header

MAX_NAME_COUNT = 1000

type Doubles = tuple[float, ...]


class CdrReader:
    """Reads the fields that follow the header of a serialised message."""

    def __init__(self, raw: bytes) -> None:
        self._raw = raw
        self._byte_order, self._offset = skip_header(raw, 1, 4)

    def read_integer(self) -> int:
        self._offset += 4
        return struct.unpack_from(self._byte_order + "i", self._raw, self._offset - 4)[0]

    def read_strings(self) -> tuple[str, ...]:
        strings = []
        for _ in range(self.read_integer()):
            length, start = self.read_integer(), self._offset
            strings.append(self._raw[start : start + length - 1].decode(errors="replace"))
            self._offset += length + -length % 4
        return tuple(strings)

    def read_doubles(self) -> Doubles:
        if not (count := self.read_integer()):
            return ()
        start = self._offset + (4 - self._offset) % 8  # Aligned from the 4-byte header's end.
        self._offset = start + 8 * count
        return struct.unpack_from(f"{self._byte_order}{count}d", self._raw, start)


def decode_joint_state(raw: bytes) -> tuple[tuple[str, ...], Doubles, Doubles]:
    """Return a JointState's names, positions and velocities."""
    reader = CdrReader(raw)
    return reader.read_strings(), reader.read_doubles(), reader.read_doubles()


class JointStateReader:
    """Decodes one joint's state."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.names: set[str] = set()
        """The names of all joints received so far."""

    def __call__(self, raw: bytes) -> tuple[float, float] | None:
        """The position and the velocity, NaN where absent. None if the joint is not listed."""
        names, positions, velocities = decode_joint_state(raw)
        if len(self.names) > MAX_NAME_COUNT:
            self.names.clear()
        self.names.update(names)
        if self._name not in names:
            return None
        index = names.index(self._name)
        return (*positions[index:], math.nan)[0], (*velocities[index:], math.nan)[0]


class CommandArray:
    """The Float64MultiArray of a controller, in the layout of the `command_array` argument."""

    def __init__(self, layout: str) -> None:
        items = [OWN_SLOT] if layout == AUTO_LAYOUT else layout.split(",")
        self.index, self.length = items.index(OWN_SLOT), len(items)
        self._values = [0.0 if item == OWN_SLOT else float(item) for item in items]

    def encode_message(self, command: float) -> bytes:
        self._values[self.index] = command
        return pack_array(self._values)

    def get_command(self, values: Sequence[float]) -> float:
        """This joint's element of `values`; NaN if they are not of this layout's length."""
        return values[self.index] if len(values) == self.length else math.nan


def pack_array(values: Collection[float]) -> bytes:
    """A Float64MultiArray with no layout."""
    return struct.pack(f"<4s8xI4x{len(values)}d", b"\0\1\0\0", len(values), *values)
