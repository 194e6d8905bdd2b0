"""Vectorised decoding of the fields in `recordings.cdr` from a batch of messages."""

import numpy as np

from ddpg_control.recordings.cdr import Layout

Columns = dict[str, np.ndarray]
STRING, TF = "std_msgs/msg/String", "tf2_msgs/msg/TFMessage"
FrameIds = dict[tuple[bytes, ...], int]
"""An id for each tuple of frame names on a topic, which distinguishes its publishers."""


class AttitudeConverter:
    """Computes the heading and yaw rate about the vertical, for any mounting of the sensor.

    Heading is the bearing of the sensor's x axis, or of its y axis if x is initially near vertical.
    Without an orientation, the heading is NaN and the accelerometer gives the vertical.
    """

    def __init__(self, is_x_vertical: bool | None = None) -> None:
        self._is_x_vertical = is_x_vertical

    def __call__(
        self,
        quaternion: np.ndarray,
        gyro: np.ndarray | None = None,
        accel: np.ndarray | None = None,
    ) -> Columns:
        """From quaternions (4, N), and angular velocities and accelerations (3, N)."""
        norm = np.linalg.norm(quaternion, axis=0)
        x, y, z, w = quaternion / np.where((norm > 1e-6) & (norm < 1e6), norm, np.nan)
        up = np.array([2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)])
        if self._is_x_vertical is None and len(valid := up[0, np.isfinite(up[0])]):
            self._is_x_vertical = abs(valid[0]) > 0.9
        if self._is_x_vertical:
            heading = np.arctan2(2 * (w * z - x * y), 1 - 2 * (x * x + z * z))
        else:
            heading = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
        columns = {"heading": heading, "tilt_cosine": up[2].astype(np.float32)}
        if gyro is not None:
            up = np.where(np.isfinite(w) & (np.abs(w) != 1), up, _estimate_up_vector(accel))
            columns["rate"] = (up * gyro).sum(axis=0).astype(np.float32)
        return columns


def _estimate_up_vector(accel: np.ndarray | None) -> np.ndarray:
    """The unit up vector (3, 1) in the sensor's frame; z, unless `accel` indicates a tilt."""
    median_accel = np.median(accel, axis=1) if accel is not None and accel.size else np.zeros(3)
    norm = np.linalg.norm(median_accel)
    is_gravity = 8 < norm < 12 and median_accel[2] < 0.95 * norm
    return (median_accel / norm if is_gravity else np.array([0, 0, 1.0]))[:, None]


class _MessageBuffer:
    """Messages in CDR of either byte order, or in ROS 1's packed little-endian form."""

    def __init__(self, messages: list[bytes], is_ros1: bool) -> None:
        sizes = np.fromiter(map(len, messages), np.int64, len(messages))
        self._bytes = b"".join([*messages, bytes(8)])
        self.end = np.cumsum(sizes)
        self._is_packed, self._is_swapped = is_ros1, np.zeros(len(messages), bool)
        self.origin = self.end - sizes
        self.is_supported = np.ones(len(messages), bool)
        if not is_ros1:
            encoding = self.read(self.origin, ">u2")
            self._is_swapped, self.is_supported = encoding == 0, encoding <= 1
            self.origin += 4

    def read(self, offsets: np.ndarray, dtype: str) -> np.ndarray:
        unaligned = np.ndarray(len(self._bytes) - 7, dtype, self._bytes, strides=1)
        values = unaligned[np.minimum(offsets, len(unaligned) - 1)]
        return (
            np.where(self._is_swapped, values.byteswap(), values)
            if self._is_swapped.any()
            else values
        )

    def assign_frame_ids(
        self, names: list[tuple[np.ndarray, np.ndarray]], is_valid: np.ndarray, frames: FrameIds
    ) -> np.ndarray:
        """Each valid message's id in `frames`, from the offsets and sizes of its frame names."""
        rows, frame_ids = np.flatnonzero(is_valid), np.zeros(len(is_valid), np.int32)
        names = [(offsets[rows], sizes[rows]) for offsets, sizes in names]
        raw = np.frombuffer(self._bytes, np.uint8)
        is_uniform = len(rows) and all(
            (sizes == sizes[0]).all()
            and ((text := raw[offsets[:, None] + np.arange(sizes[0])]) == text[0]).all()
            for offsets, sizes in names
        )
        keys = (  # Most topics have one publisher, and then the first message gives every id.
            tuple(self._bytes[offsets[k] : offsets[k] + sizes[k]] for offsets, sizes in names)
            for k in range(1 if is_uniform else len(rows))
        )
        frame_ids[rows] = [frames.setdefault(key, len(frames)) for key in keys]
        return frame_ids

    def align(self, offsets: np.ndarray, size: int) -> np.ndarray:
        return offsets if self._is_packed else offsets + (self.origin - offsets) % size


def decode_layout(
    messages: list[bytes],
    is_ros1: bool,
    layout: Layout,
    attitude: AttitudeConverter,
    frames: FrameIds,
) -> Columns:
    """The layout's fields, `stamp` in ns if there is a header, and the mask `is_valid`."""
    buffer = _MessageBuffer(messages, is_ros1)
    offset, columns, names = buffer.origin, {}, []
    if layout.frame_count:
        offset = offset + 4 * is_ros1  # ROS 1's sequence number.
        seconds = buffer.read(offset, "<i4").astype(np.int64)
        columns["stamp"] = seconds * 10**9 + buffer.read(offset + 4, "<u4")
        offset = offset + 8
    for _ in range(layout.frame_count):
        offset = buffer.align(offset, 4)
        sizes = buffer.read(offset, "<u4")
        names.append((offset + 4, sizes))
        offset = offset + 4 + sizes
    offset = buffer.align(offset, 8)
    padding = buffer.end - offset - 8 * layout.float_count
    is_valid = buffer.is_supported & (padding >= 0) & (padding < 8)

    def read_field(field: str, count: int) -> np.ndarray:
        first = layout.offsets[field]
        values = np.array([buffer.read(offset + 8 * (first + k), "<f8") for k in range(count)])
        if (flag := layout.offsets.get(f"{field}_flag")) is not None:
            values[:, buffer.read(offset + 8 * flag, "<f8") == -1] = np.nan
        return values

    with np.errstate(all="ignore"):
        if "orientation" in layout.offsets:
            vectors = (
                read_field(field, 3) for field in ("gyro", "accel") if field in layout.offsets
            )
            columns |= attitude(read_field("orientation", 4), *vectors)
            columns["frames"] = buffer.assign_frame_ids(names, is_valid, frames)
        else:
            columns |= {field: read_field(field, 1)[0] for field in layout.offsets}
    return columns | {"is_valid": is_valid}


def decode_text(messages: list[bytes], is_ros1: bool) -> Columns:
    """The `text` of std_msgs/String messages."""
    texts = [
        data[4 if is_ros1 else 8 :].rstrip(b"\0").decode(errors="replace") for data in messages
    ]
    return {"text": np.array(texts, object), "is_valid": np.ones(len(texts), bool)}
