"""An arm's messages in their serialised form (CDR)."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from builtin_interfaces.msg import Duration
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from ddpg_control.control.servo.trajectory import Waypoints
from ddpg_control.errors import InputError
from ddpg_control.ros.joint.messages import CdrReader
from ddpg_control.ros.messages import SECOND

MAX_POINT_COUNT = 20_000
"""Decoding more points of a trajectory would delay the measurements."""
_ROWS_HEADER = struct.Struct("<4s8xI4x3d")
"""A Float64MultiArray with no layout, and its first three elements."""


class Measurement(NamedTuple):
    stamp: int
    position: np.ndarray
    """NaN under a sensor fault."""
    applied: np.ndarray
    """The guard's last command; NaN if it is unknown."""
    window: np.ndarray
    """The reference now and in the following periods. It has no rows if there is none."""


def order_joints(arm_names: Sequence[str], controller_names: Sequence[str]) -> tuple[str, ...]:
    """Return the order of the vectors between the nodes: the arm's joints, then the others."""
    return (*arm_names, *(name for name in controller_names if name not in arm_names))


def pack_rows(stamp: int, rows: np.ndarray) -> bytes:
    """A Float64MultiArray of the stamp's seconds and nanoseconds, the row length, and `rows`."""
    header = _ROWS_HEADER.pack(b"\0\1\0\0", rows.size + 3, *divmod(stamp, SECOND), rows.shape[1])
    return header + rows.astype("<f8").tobytes()


def unpack_rows(raw: bytes) -> tuple[int, np.ndarray]:
    """Invert `pack_rows`. Any other array gives stamp 0 and one NaN."""
    try:
        _, size, seconds, nanoseconds, length = _ROWS_HEADER.unpack_from(raw)
        values = np.frombuffer(raw, "<f8", max(size - 3, 1), _ROWS_HEADER.size)
        return int(seconds) * SECOND + int(nanoseconds), values.reshape(-1, int(length))
    except (struct.error, ValueError, OverflowError):
        return 0, np.full((1, 1), np.nan)


def unpack_measurement(raw: bytes, joint_count: int) -> Measurement:
    """Return the first `joint_count` joints of a measurement; NaNs if it is not one."""
    stamp, rows = unpack_rows(raw)
    if len(rows) < 2 or rows.shape[1] < joint_count:
        rows = np.full((2, joint_count), np.nan)
    rows = rows[:, :joint_count]
    return Measurement(stamp, rows[0], rows[1], rows[2:])


class JointStateEncoder:
    """Serialises a JointState with only a stamp and the positions of `names`."""

    def __init__(self, names: Sequence[str]) -> None:
        fields = struct.pack("<I4xI", 1, len(names))
        for name in map(str.encode, names):
            fields += struct.pack("<I", len(name) + 1) + name + bytes(4 - len(name) % 4)
        fields += struct.pack("<I", len(names))
        self._fields = fields + bytes(len(fields) % 8)

    def encode_message(self, stamp: int, positions: np.ndarray) -> bytes:
        header = struct.pack("<4siI", b"\0\1\0\0", *divmod(stamp, SECOND))
        return header + self._fields + positions.astype("<f8").tobytes() + bytes(8)


def decode_trajectory(raw: bytes) -> tuple[tuple[str, ...], Waypoints | None]:
    """Return a JointTrajectory's joint names, and its points if it has any.

    Velocities and accelerations are used if every point has them.

    Raises:
        InputError: There are too many points, or a point's length differs from the names'.
    """
    reader = CdrReader(raw)
    names, point_count = reader.read_strings(), reader.read_integer()
    if point_count > MAX_POINT_COUNT:
        raise InputError(f"it has {point_count} points, and the maximum is {MAX_POINT_COUNT}")
    times, points, order_count = [], [], 3
    for index in range(point_count):
        points.append([reader.read_doubles() for _ in ("position", "velocity", "acceleration")])
        reader.read_doubles()  # The efforts.
        times.append(reader.read_integer() + reader.read_integer() / SECOND)
        lengths = list(map(len, points[-1]))
        if lengths[0] != len(names) or not {0, len(names)}.issuperset(lengths) or not names:
            raise InputError(
                f"point {index} has {lengths[0]} positions, {lengths[1]} velocities and "
                f"{lengths[2]} accelerations for {len(names)} joint names"
            )
        order_count = min(order_count, [*lengths, 0].index(0))
    derivatives = np.array([point[:order_count] for point in points])
    return names, Waypoints(np.array(times), derivatives) if points else None


def create_trajectory(names: Sequence[str], waypoints: Waypoints) -> JointTrajectory:
    """Return a message with a zero stamp, from waypoints with positions and velocities."""
    points = []
    for time, (positions, velocities) in zip(*(part.tolist() for part in waypoints), strict=True):
        seconds, nanoseconds = divmod(round(time * SECOND), SECOND)
        duration = Duration(sec=seconds, nanosec=nanoseconds)
        points.append(
            JointTrajectoryPoint(
                positions=positions, velocities=velocities, time_from_start=duration
            )
        )
    return JointTrajectory(joint_names=list(names), points=points)
