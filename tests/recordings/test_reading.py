import re
import shutil
import sqlite3
import struct
import tracemalloc
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.writer import CompressionType
from rosbags.rosbag2 import CompressionMode, StoragePlugin

from ddpg_control.analysis.analyze import analyze_bag
from ddpg_control.control.axis import wrap_angle
from ddpg_control.control.sensing import Mounting, SensingSettings
from ddpg_control.errors import InputError
from ddpg_control.recordings.cdr import LAYOUTS
from ddpg_control.recordings.rosbag.messages import AttitudeConverter, decode_layout
from tests.support.synthetic import (
    IMU,
    ODOMETRY,
    create_imu,
    create_odometry,
    create_step_rows,
    load_typestore,
    to_quaternion,
    write_mcap,
    write_rosbag,
)

ROWS = create_step_rows([90, -45])
SETTLING_S = 0.3 * np.log(50)


def round_trip_message(message, ros1=False, **options):
    msgtype = message.__msgtype__
    serialise = load_typestore(ros1).serialize_ros1 if ros1 else load_typestore().serialize_cdr
    columns = decode_layout(
        [bytes(serialise(message, msgtype, **options))],
        ros1,
        LAYOUTS[msgtype],
        AttitudeConverter(),
        {},
    )
    return {name: values[0] for name, values in columns.items()}


def assert_complete(run):
    assert run.json_fields["messages"] == len(ROWS)
    assert [step.settling_s for step in run.steps] == pytest.approx([SETTLING_S] * 2, abs=0.002)


@given(st.text(max_size=20), st.text(max_size=20), st.floats(-3.1, 3.1), st.sampled_from("<>1"))
def test_fields_are_decoded_after_any_frame_names(frame, child, yaw, encoding):
    ros1 = encoding == "1"
    options = {} if ros1 else {"little_endian": encoding == "<"}
    fields = round_trip_message(
        create_odometry(12.5, yaw, 0.25, child, frame=frame, ros1=ros1), ros1, **options
    )
    assert (fields["is_valid"], fields["stamp"]) == (True, 12_500_000_000)
    assert (fields["heading"], fields["rate"]) == pytest.approx((yaw, 0.25))


@given(st.floats(-3, 3), st.floats(-3, 3), st.floats(-1, 1), st.sampled_from([1, -1, 2, 0]))
def test_headings_agree_with_the_sensor_node(yaw, roll, pitch, scale):
    angles = dict.fromkeys(("mount_roll", "mount_pitch", "mount_yaw"), 0.0)
    node = Mounting(SensingSettings.model_construct(frame="enu", **angles))
    quaternion = scale * to_quaternion(yaw, roll, pitch)
    heading = round_trip_message(create_imu(1, quaternion))["heading"]
    assert heading == pytest.approx(node.compute_heading(quaternion), abs=1e-9, nan_ok=True)


def test_rotation_is_about_the_vertical_for_any_mounting():
    assert round_trip_message(create_imu(1, to_quaternion(0.3, roll=np.pi), (0, 0, -0.5)))[
        "rate"
    ] == pytest.approx(0.5)
    headings = [
        round_trip_message(create_imu(1, to_quaternion(yaw, 0.2, np.pi / 2)))["heading"]
        for yaw in (0.3, 1.3)
    ]
    assert wrap_angle(headings[1] - headings[0]) == pytest.approx(1)


@pytest.mark.parametrize("storage", StoragePlugin)
@pytest.mark.parametrize("compression", [None, CompressionMode.FILE, CompressionMode.MESSAGE])
def test_rosbag2_with_and_without_metadata(tmp_path, storage, compression):
    bag = write_rosbag(tmp_path / "bag", ROWS, compression=compression, storage_plugin=storage)
    bag = bag.rename(tmp_path / "bag #1?")
    assert_complete(run := analyze_bag(bag))
    assert not run.findings
    (bag / "metadata.yaml").unlink()
    assert_complete(run := analyze_bag(bag))
    assert "metadata.yaml is missing" in run.findings[0]
    assert_complete(analyze_bag(next(bag.iterdir()).rename(tmp_path / "renamed")))


@pytest.mark.parametrize("compression", CompressionType)
def test_mcap_chunks(tmp_path, compression):
    options = {"compression": compression, "chunk_size": 9000, "little_endian": False}
    assert_complete(analyze_bag(write_mcap(tmp_path / "a.mcap", ROWS, **options)))


def test_ros1(tmp_path):
    rows = [("/odom", k, create_odometry(1 + k, 0.5 * k, ros1=True)) for k in range(11)]
    run = analyze_bag(write_rosbag(tmp_path / "a.bag", rows, ros1=True))
    assert run.json_fields["net_turn_deg"] == pytest.approx(np.degrees(5))


@pytest.mark.parametrize(
    "format_name", [lambda k: f"bag_{k}.mcap", lambda k: f"{chr(122 - k)}.mcap"]
)
def test_splits_are_read_in_order(tmp_path, format_name):
    for k in range(12):
        write_mcap(tmp_path / format_name(k), ROWS[16 * k : 16 * k + 16])
    assert_complete(analyze_bag(tmp_path))


def test_split_missing_from_stale_metadata_is_read(tmp_path):
    bag = write_rosbag(tmp_path / "bag", ROWS[:100])
    write_mcap(bag / "bag_1.mcap", ROWS[100:])
    assert_complete(run := analyze_bag(bag))
    assert f"counts 100 messages; there are {len(ROWS)}" in run.findings[0]


def test_a_write_ahead_log_is_replayed(tmp_path):
    file = next(write_rosbag(tmp_path / "bag", ROWS).glob("*.db3"))
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.executescript(
            "CREATE TEMP TABLE late AS SELECT * FROM messages WHERE id > 9;"
            "DELETE FROM messages WHERE id > 9; PRAGMA journal_mode = WAL;"
            "INSERT INTO messages SELECT * FROM late"
        )
        shutil.copytree(file.parent, tmp_path / "killed")
    assert_complete(analyze_bag(tmp_path / "killed"))


@pytest.mark.parametrize(
    ("truncated_bytes", "tail"), [(0, b""), (1, b""), (400, b""), (0, bytes(4096))]
)
def test_unclosed_file_is_read_to_its_last_record(tmp_path, truncated_bytes, tail):
    file = write_mcap(tmp_path / "bag_0.mcap", ROWS, finish=False, use_chunking=False)
    content = file.read_bytes()
    file.write_bytes(content[: len(content) - truncated_bytes] + tail)
    run = analyze_bag(tmp_path)
    assert run.json_fields["messages"] == len(ROWS) - bool(truncated_bytes)
    assert "bag_0.mcap was never closed" in run.findings[0]


def invert_middle_bytes(content):
    middle = len(content) // 2
    return (
        content[:middle]
        + bytes(byte ^ 255 for byte in content[middle:][:64])
        + content[middle + 64 :]
    )


@pytest.mark.parametrize("storage", StoragePlugin)
@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: b"text",
        lambda data: data[:5] + b"1" + data[6:],
    ],
)
def test_corrupt_file_error_names_the_file(tmp_path, storage, corrupt):
    bag = write_rosbag(tmp_path / "bag", ROWS, storage_plugin=storage)
    file = next(bag.glob("bag*"))
    file.write_bytes(corrupt(file.read_bytes()))
    with pytest.raises(InputError, match=re.escape(file.name)):
        analyze_bag(bag)


@pytest.mark.parametrize(
    "options",
    [{}, {"compression": CompressionType.NONE}, {"use_chunking": False, "enable_data_crcs": True}],
)
def test_checksums_detect_corruption(tmp_path, options):
    file = write_mcap(tmp_path / "a.mcap", ROWS, **options)
    assert_complete(analyze_bag(file))
    file.write_bytes(invert_middle_bytes(file.read_bytes()))
    with pytest.raises(InputError, match=r"a\.mcap: not a readable rosbag"):
        analyze_bag(file)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", ["mcap", "db3", "bag"])
def test_random_corruption_gives_a_result_or_an_input_error(tmp_path, suffix):
    rows = [
        ("/odom", k / 20, create_odometry(1 + k / 20, 0.01 * k, ros1=suffix == "bag"))
        for k in range(6)
    ]
    if suffix == "mcap":
        file = write_mcap(tmp_path / "a.mcap", rows, use_chunking=False)
    else:
        write_rosbag(tmp_path / "a.bag", rows, ros1=suffix == "bag")
        file = next(path for path in tmp_path.rglob(f"*.{suffix}") if path.is_file())
    content, random, rejected_count = np.fromfile(file, np.uint8), np.random.default_rng(0), 0
    for byte_count in random.integers(1, 9, 150):  # Most of a small db3 is its SQL schema.
        changed = content.copy()
        indices = random.choice(np.flatnonzero(content), byte_count)
        changed[indices] = random.integers(256, size=byte_count)
        changed.tofile(file)
        try:
            assert np.isfinite(analyze_bag(file).json_fields["net_turn_deg"])
        except InputError as error:
            assert file.name in str(error)
            rejected_count += 1
    assert 0 < rejected_count < 150


def test_oversized_chunk_is_rejected_before_decompression(tmp_path):
    chunk = struct.pack("<QQQII4sQ", 0, 0, 2**40, 0, 4, b"zstd", 0)
    (file := tmp_path / "a.mcap").write_bytes(
        b"\x89MCAP0\r\n" + struct.pack("<BQ", 6, len(chunk)) + chunk
    )
    with pytest.raises(InputError, match="limit of 256 MiB"):
        analyze_bag(file)


def test_newer_format_version_is_rejected(tmp_path):
    assert_complete(analyze_bag(write_mcap(tmp_path / "a.mcap", ROWS, version=1)))
    with pytest.raises(InputError, match=r"a\.mcap: format 2 is newer"):
        analyze_bag(write_mcap(tmp_path / "a.mcap", ROWS, version=2))


def test_malformed_messages_are_counted(tmp_path):
    rows = [*ROWS, ("/odom", 9.0, (ODOMETRY, b"\0\1\0\0short")), ("/imu", 9.0, (IMU, b""))]
    run = analyze_bag(write_mcap(tmp_path / "a.mcap", rows))
    assert run.findings == ["1 messages on /odom are malformed; left out."]


def test_memory_is_independent_of_unselected_topics(tmp_path):
    images = [("/camera", 9.0, ("sensor_msgs/msg/Image", bytes(2**22)))] * 8
    file = write_mcap(tmp_path / "a.mcap", ROWS + images, use_chunking=False)
    tracemalloc.start()
    run = analyze_bag(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert run.json_fields["messages"] == len(ROWS) + 8
    assert peak < 2**21


def test_invalid_path_error_suggests_a_bag(tmp_path):
    write_mcap(tmp_path / "pid" / "a.mcap", ROWS)
    with pytest.raises(InputError, match="name one of the bags in it: pid"):
        analyze_bag(tmp_path)
    with pytest.raises(InputError, match="no such bag"):
        analyze_bag(tmp_path / "nothing")


def test_stored_format_1_sample_opens():
    run = analyze_bag(Path(__file__).parents[1] / "samples" / "bag_v1")
    (step,) = run.steps
    assert (run.controller, run.findings) == ("pid", [])
    assert (np.degrees(step.size), step.settling_s) == pytest.approx((10, 1.023), abs=1e-3)
