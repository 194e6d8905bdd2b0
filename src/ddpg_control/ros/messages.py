"""Stamps as integer nanoseconds, and the loop's messages in their serialised form (CDR)."""

import struct
import time

from geometry_msgs.msg import Twist, TwistStamped
from rclpy.publisher import Publisher
from std_msgs.msg import Header

from ddpg_control.recordings.cdr import read_doubles, read_stamp

type MessageInfo = dict[str, int]
"""rclpy's metadata of a received message: its timestamps (ns) and sequence numbers."""

SECOND = 10**9
_VECTOR_STRUCT = struct.Struct("<4siII4x3d")
"""Vector3Stamped: the little-endian CDR header, the stamp, an empty `frame_id`, and x, y, z."""


def to_nanoseconds(header: Header) -> int:
    return header.stamp.sec * SECOND + header.stamp.nanosec


def set_stamp(header: Header, stamp: int) -> None:
    header.stamp.sec, header.stamp.nanosec = divmod(stamp, SECOND)


def get_age(info: MessageInfo) -> float:
    """The time since a message arrived, s. Zero if the middleware does not report it."""
    arrival = info["received_timestamp"]
    return max(time.time_ns() - arrival, 0) / SECOND if arrival else 0.0


def get_twist_type(stamped: bool) -> type:
    return TwistStamped if stamped else Twist


def decode_z(raw: bytes) -> tuple[int, float]:
    """Decode the stamp and z of a serialised Vector3Stamped."""
    return read_stamp(raw), read_doubles(raw, 3)[2]


def send_vector(publisher: Publisher, stamp: int, *, x: float = 0, y: float = 0, z: float) -> None:
    publisher.publish(_VECTOR_STRUCT.pack(b"\0\1\0\0", *divmod(stamp, SECOND), 1, x, y, z))
