import os
import struct
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import NonSeekingReader, SeekingReader
from rosbags.highlevel import AnyReader

from ddpg_control.errors import InputError
from ddpg_control.recordings.bag_writer import BagWriter
from ddpg_control.recordings.rosbag.storage import Storage
from ddpg_control.recordings.rosbag.topic import Topic

TYPES = {"/a": "std_msgs/msg/Float64", "/b": "std_msgs/msg/Float64", "/idle": "std_msgs/msg/Bool"}
MS = 10**6


def encode_float(value):
    return struct.pack("<4sd", b"\0\1\0\0", value)


def record_bag(directory, times):
    """Write a bag with several flushes for each sync, as the recorder does."""
    bag = BagWriter(directory, TYPES)
    for index, time in enumerate(times):
        bag.add_message(("/a", "/b")[index % 2], time, time, encode_float(index))
        bag.sync() if index % 5 == 4 else bag.flush()
    return bag


def read_messages(path):
    """The messages that `Storage` reads, and the number of unread bytes in an unclosed file."""
    storage = Storage(path, lambda declaration: Topic(declaration, is_selected=True))
    return [data for _, _, data in storage], storage.unread_bytes


@given(st.lists(st.integers(0, 2000 * MS), max_size=30))
def test_mcap_library_reads_the_bag_by_index_and_sequentially(tmp_path_factory, times):
    (bag := record_bag(tmp_path_factory.mktemp("bag"), times)).close()
    with bag.path.open("rb") as file:
        reader = SeekingReader(file, validate_crcs=True)
        indexed = [message for *_, message in reader.iter_messages()]
        chunks = reader.get_summary().chunk_indexes
        assert all(chunk.message_index_offsets for chunk in chunks) or not times
        assert [each.name for each in reader.iter_metadata()] == ["ddpg_control", "rosbag2"]
        file.seek(0)
        streamed = NonSeekingReader(file, validate_crcs=True).iter_messages(log_time_order=False)
        assert indexed == [message for *_, message in streamed]
    assert [message.data for message in indexed] == list(map(encode_float, range(len(times))))
    log_times = [message.log_time for message in indexed]
    assert log_times == sorted(log_times)


def test_clock_reset_preserves_intervals(tmp_path):
    record_bag(tmp_path, [time * MS for time in (9000, 9050, 9049, 9100, 10, 60, 110)]).close()
    with AnyReader([tmp_path]) as reader:
        log_times = [time // MS for _, time, _ in reader.messages()]
    assert log_times == [9000, 9050, 9050, 9100, 9100, 9150, 9200]


@pytest.mark.starts_process
@pytest.mark.parametrize("destination", ["copy", "copy.bag"])
def test_rosbags_converts_the_bag(tmp_path, destination):
    record_bag(tmp_path / "bag", range(MS, 24 * MS, MS)).close()
    command = [sys.executable, "-m", "rosbags.convert", "--src", "bag", "--dst", destination]
    subprocess.run(command, cwd=tmp_path, check=True)
    with AnyReader([tmp_path / destination]) as reader:
        messages_read = [
            reader.deserialize(data, connection.msgtype).data
            for connection, _, data in reader.messages()
        ]
    assert messages_read == list(range(23))


def test_bit_flip_in_any_byte_is_detected(tmp_path):
    (bag := record_bag(tmp_path, range(7))).close()
    content = bag.path.read_bytes()
    assert read_messages(bag.path) == (list(map(encode_float, range(7))), None)
    with bag.path.open("r+b", buffering=0) as file:
        for offset, byte in enumerate(content):
            os.pwrite(file.fileno(), bytes([byte ^ 1 << offset % 8]), offset)
            with pytest.raises(InputError):
                read_messages(bag.path)
            os.pwrite(file.fileno(), bytes([byte]), offset)


def test_unclosed_bag_checksums_every_flush(tmp_path):
    bag = record_bag(tmp_path, range(13))
    messages, content = list(map(encode_float, range(13))), bag.path.read_bytes()
    assert read_messages(bag.path) == (messages, 0)
    for message in messages:
        offset = content.rindex(message) + len(message) - 1
        bag.path.write_bytes(
            content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]
        )
        with suppress(InputError):
            messages_read, unread_bytes = read_messages(bag.path)
            assert messages_read == messages[:10] and unread_bytes


def test_kill_between_the_two_writes_of_a_flush_loses_no_message(tmp_path):
    bag = record_bag(tmp_path, range(7))
    previous_content = bag.path.read_bytes()
    bag.add_message("/a", 7, 7, encode_float(7))
    bag.flush()
    bag.path.write_bytes(previous_content + bag.path.read_bytes()[len(previous_content) :])
    assert read_messages(bag.path) == (list(map(encode_float, range(8))), 0)


@pytest.mark.parametrize("zero_count", [0, 4096])
def test_power_failure_loses_only_unsynced_messages(tmp_path, zero_count):
    bag = record_bag(tmp_path, range(13))
    bag.path.write_bytes(bag.path.read_bytes()[:-20] + bytes(zero_count))
    assert read_messages(bag.path)[0] == list(map(encode_float, range(10)))
