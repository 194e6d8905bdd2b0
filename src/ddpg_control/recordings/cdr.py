"""Field offsets of a few standard messages in their serialised form (CDR).

Nodes and the bag reader read these types directly from the bytes, since deserialisation would
dominate their CPU time. Each type is an optional stamp, some frame names and then only float64s, so
a field's offset follows from the lengths of the names.
"""

import struct
from typing import NamedTuple

IMU, ODOMETRY = "sensor_msgs/msg/Imu", "nav_msgs/msg/Odometry"
POSES = ("geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")
TWISTS = ("geometry_msgs/msg/TwistStamped", "geometry_msgs/msg/Twist")
VECTOR, FLOAT = "geometry_msgs/msg/Vector3Stamped", "std_msgs/msg/Float64"


class Layout(NamedTuple):
    frame_count: int
    """The number of frame names after the stamp. If it is 0, there is no stamp either."""
    float_count: int
    offsets: dict[str, int]
    """Each field's index among the float64s. A `_flag` of -1 marks its field as absent."""


LAYOUTS = {
    IMU: Layout(
        1, 37, {"orientation": 0, "orientation_flag": 4, "gyro": 13, "gyro_flag": 16, "accel": 25}
    ),
    ODOMETRY: Layout(2, 85, {"orientation": 3, "gyro": 46}),
    POSES[0]: Layout(1, 7, {"orientation": 3}),
    POSES[1]: Layout(1, 43, {"orientation": 3}),
    TWISTS[0]: Layout(1, 6, {"speed": 0, "command": 5}),
    TWISTS[1]: Layout(0, 6, {"speed": 0, "command": 5}),
    VECTOR: Layout(1, 3, {"rate": 1, "heading": 2}),
    FLOAT: Layout(0, 1, {"value": 0}),
}


def skip_header(raw: bytes, frame_count: int, alignment: int) -> tuple[str, int]:
    """The `struct` byte order character, and the offset of the field after the frame names."""
    # `offset` excludes the 4-byte encapsulation header.
    byte_order, offset = "><"[raw[1] & 1], 8 if frame_count else 0
    for _ in range(frame_count):
        offset += -offset % 4
        offset += 4 + struct.unpack_from(byte_order + "I", raw, 4 + offset)[0]
    return byte_order, 4 + offset + -offset % alignment


def read_stamp(raw: bytes) -> int:
    """The header stamp, ns."""
    seconds, nanoseconds = struct.unpack_from("><"[raw[1] & 1] + "iI", raw, 4)
    return seconds * 10**9 + nanoseconds


def read_doubles(raw: bytes, count: int, frame_count: int = 1) -> tuple[float, ...]:
    """The first `count` float64s after the stamp and frame names, or of an unstamped message."""
    byte_order, offset = skip_header(raw, frame_count, 8)
    return struct.unpack_from(f"{byte_order}{count}d", raw, offset)


def read_attitude(raw: bytes, msgtype: str) -> list[tuple[float, ...] | None]:
    """An Imu's or Odometry's quaternion (x, y, z, w) and angular velocity; None where absent."""
    frame_count, _, offsets = LAYOUTS[msgtype]
    values = read_doubles(raw, offsets["gyro"] + 4, frame_count)
    return [
        None
        if f"{field}_flag" in offsets and values[offsets[f"{field}_flag"]] == -1
        else values[offsets[field] : offsets[field] + size]
        for field, size in (("orientation", 4), ("gyro", 3))
    ]
