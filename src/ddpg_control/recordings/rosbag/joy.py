"""sensor_msgs/Joy, the standard stamped vector, which carries observations and actions."""

import struct

import numpy as np

from ddpg_control.recordings.cdr import read_stamp, skip_header
from ddpg_control.recordings.rosbag.messages import Columns

JOY = "sensor_msgs/msg/Joy"


def _parse_message(cdr: bytes) -> tuple[int, np.ndarray, np.ndarray] | None:
    try:
        (byte_order, offset), arrays = skip_header(cdr, frame_count=1, alignment=4), []
        for dtype in ("f4", "i4"):
            (count,) = struct.unpack_from(byte_order + "I", cdr, offset)
            arrays.append(np.frombuffer(cdr, byte_order + dtype, count, offset + 4))
            offset += 4 + 4 * count
    except (IndexError, ValueError, struct.error):
        return None
    return read_stamp(cdr), arrays[0], arrays[1]


def decode_joy(messages: list[bytes]) -> Columns:
    """`stamp` in ns, and `axes` and `buttons` with an array for each message."""
    parsed = [_parse_message(message) for message in messages]
    rows = [row or (0, None, None) for row in parsed]
    dtypes = {"stamp": np.int64, "axes": object, "buttons": object}
    columns = {
        name: np.fromiter((row[index] for row in rows), dtype, len(rows))
        for index, (name, dtype) in enumerate(dtypes.items())
    }
    return columns | {"is_valid": np.array([row is not None for row in parsed], bool)}
