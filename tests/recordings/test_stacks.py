"""Batch decoding gives the same values as decoding each message separately."""

import numpy as np
import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ddpg_control.recordings.rosbag.fields import MessageDecoder, iter_field_paths
from ddpg_control.recordings.rosbag.stacks import decode_stacks

STATE_TYPE, PART_TYPE = "ours/msg/State", "ours/msg/Part"
STORE = get_typestore(Stores.ROS2_JAZZY)
STORE.register(get_types_from_msg("string name\nbool on\nfloat32[] gains\nint16 code", PART_TYPE))
STORE.register(
    get_types_from_msg(
        "std_msgs/Header header\nbyte mode\nstring[] name\nfloat64[] position\nfloat64[] effort\n"
        "Part[] parts\nuint8[3] colour\nbuiltin_interfaces/Duration age\nstd_msgs/Float64 level",
        STATE_TYPE,
    )
)
DECODER = MessageDecoder(
    STATE_TYPE, STORE.generate_msgdef(STATE_TYPE, ros_version=2)[0], is_ros1=False
)


def create_random_message(rng):
    """A message with its names in either order, and arrays of varying length."""
    types, draw_integer = STORE.types, lambda: int(rng.integers(-100, 100))
    stamp = types["builtin_interfaces/msg/Time"](
        1_700_000_000 + draw_integer(), 100 + draw_integer()
    )
    names = ["wrist", "elbow"][:: rng.choice([1, -1])]
    gains = rng.normal(size=rng.integers(2)).astype(np.float32)
    return types[STATE_TYPE](
        types["std_msgs/msg/Header"](stamp, str(rng.choice(["", "base"]))),
        draw_integer(),
        names,
        rng.normal(size=2),
        rng.normal(size=rng.choice([0, 2])),
        [types[PART_TYPE](name, draw_integer() > 0, gains, draw_integer()) for name in names],
        rng.integers(256, size=3, dtype=np.uint8),
        types["builtin_interfaces/msg/Duration"](draw_integer(), 10**6 * abs(draw_integer())),
        types["std_msgs/msg/Float64"](rng.normal()),
    )


@pytest.mark.parametrize("corrupt_fraction", [0, 0.3])
def test_batch_decoding_matches_single_message_decoding(corrupt_fraction):
    rng, messages = np.random.default_rng(0), []
    originals = [create_random_message(rng) for _ in range(400)]
    for each in originals:
        data = bytearray(STORE.serialize_cdr(each, STATE_TYPE, little_endian=rng.random() < 0.9))
        if rng.random() < corrupt_fraction:
            data[rng.integers(len(data))] = rng.integers(256)
        messages.append(bytes(data))
    paths = {path for each in originals for path in iter_field_paths(each)}
    paths |= {"age", "level", "position", "position[1]", "mode[0]", "parts[0].gains", "name[0]"}
    column_paths = {path: path for path in paths}

    expected = [DECODER.decode_columns([data], column_paths) for data in messages]
    for name, column in DECODER.decode_columns(messages, column_paths).items():
        np.testing.assert_array_equal(column, [each[name][0] for each in expected], name)
    stacked_count = sum(
        len(indices)
        for indices, _ in decode_stacks(messages, STATE_TYPE, STORE, DECODER.decode_message)
    )
    assert stacked_count > len(messages) / 2
