"""Named signals from CSV files, and from any field of a bag."""

import shutil

import numpy as np
import pytest
from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ddpg_control.analysis.analyze import analyze_bag
from ddpg_control.errors import InputError
from ddpg_control.recordings.signals import SignalOptions, list_fields, read_signals
from tests.support.synthetic import (
    EPOCH,
    create_message,
    create_scalar,
    create_step_rows,
    load_typestore,
    write_mcap,
    write_rosbag,
)

VALID_CSV = "time,command,angle\n10.0,1.5,0.25\n10.5,-2.5,0.75\n11.0,0.5,1.25\n"
NAMES = {"value": "angle", "command": "command"}


@pytest.fixture
def read_csv(tmp_path):
    def read_csv(text, names=NAMES, **options):
        (tmp_path / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_signals(tmp_path / "a.csv", names, SignalOptions(**options))

    return read_csv


def format_csv(name, *times):
    rows = (f"{time},{row[5:]}" for time, row in zip(times, VALID_CSV.split()[1:], strict=True))
    return "\n".join([f"{name},command,angle", *rows])


@pytest.mark.parametrize(
    "text",
    [
        VALID_CSV,
        "\ufeff" + VALID_CSV.replace("\n", "\r\n"),
        VALID_CSV.replace(",", ";").replace(".", ","),
        VALID_CSV.replace(",", "\t"),
        VALID_CSV.replace(",", " "),
        VALID_CSV.replace(",", ", ").upper(),
        VALID_CSV.replace("\n", ",\n\n"),
        VALID_CSV.replace("-", "−"),
        "sep=;\r\n" + VALID_CSV.replace(",", ";"),
        "# Logged by us\n# " + VALID_CSV,
        "Drive 3, in the lab\n" + VALID_CSV,
        "Logged at the time of the second test\r\n\r\n" + VALID_CSV.replace("\n", "\r\n"),
        'Model,MSO54,\nStart time,2025-01-02 10:00,\nTime base,0.5,s\n"a quote\n,,\n' + VALID_CSV,
        "Sample time;0,5\n" + VALID_CSV.replace(",", ";").replace(".", ","),
        VALID_CSV.replace("\n", "\nseconds,volts,rad\n", 1),
        VALID_CSV + VALID_CSV.split()[-1],
        VALID_CSV + "11.5",
        format_csv("Time (ms)", 0, 500, 1000),
        format_csv("%time", *(EPOCH * 10**9 + k * 5 * 10**8 for k in range(3))),
        format_csv(
            "stamp", "2025-01-02 23:59:59.5", "2025-01-03 00:00:00", "2025-01-03 00:00:00.5"
        ),
        format_csv("t", 50, 50.5, 0),
    ],
)
def test_csv_dialects_give_the_same_signals(read_csv, text):
    signals = read_csv(text)
    assert signals["value"].time == pytest.approx([0, 0.5, 1], abs=1e-6)
    assert signals["value"].values.tolist() == [0.25, 0.75, 1.25]
    assert signals["command"].values.tolist() == [1.5, -2.5, 0.5]


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("", "not a table"),
        (VALID_CSV.encode("utf-16"), "not UTF-8"),
        (VALID_CSV.split()[0], "under two rows"),
        (VALID_CSV.partition("\n")[2], "above the numbers must name the columns"),
        (VALID_CSV.replace("angle", "angel"), "did you mean 'angel'"),
        (format_csv("time", 0, 20, 40), "unit is not clear"),
        (format_csv("time", 1, 1, 1), "not an increasing time"),
        ("time;command;angle\n0;1;1,234\n0.5;1;2,345\n", "'1,234' in row 1"),
    ],
)
def test_invalid_csv_is_rejected_with_the_cause(read_csv, text, expected_error):
    with pytest.raises(InputError, match=expected_error):
        read_csv(text)


def test_header_below_a_title_is_detected_by_the_time_option(read_csv):
    signals = read_csv("Scope 1\n" + VALID_CSV.replace("time", "X"), time="x")
    assert signals["value"].values.tolist() == [0.25, 0.75, 1.25]


def test_text_at_the_end_of_a_long_column_is_dropped(read_csv):
    rows = [f"{k / 100},{k},{k / 8}" for k in range(300_000)]
    signals = read_csv("\n".join(["time,command,angle", *rows, "3000,0,lost"]))
    assert (signals["value"].values == np.arange(300_000) / 8).all()
    assert "'lost' in row 300001" in signals.findings[0]


def test_empty_cells_are_skipped_and_text_is_reported(read_csv):
    signals = read_csv(VALID_CSV.replace("-2.5", "").replace("1.25", "#DIV/0!"))
    assert (signals["command"].time.tolist(), signals["value"].time.tolist()) == ([0, 1], [0, 0.5])
    assert "'#DIV/0!' in row 3" in signals.findings[0]


def test_cropping_retains_the_held_command(read_csv):
    signals = read_csv(VALID_CSV, start_s=0.2)
    assert (signals["value"].time[0], signals["command"].sample_held(np.array([0.2]))[0]) == (
        0.5,
        1.5,
    )
    with pytest.raises(InputError, match=r"runs from 0\.0 to 1\.0 s"):
        read_csv(VALID_CSV, start_s=10)


def generate_joint_rows():
    for k in range(10):
        header = create_message("std_msgs/msg/Header")
        header.stamp.sec = 5 + k
        order = slice(None, None, (-1) ** k)  # Publishers need not keep their order.
        names, values = ["wrist", "elbow"][order], np.array([0.0, k])[order].copy()
        message_class = load_typestore().types["sensor_msgs/msg/JointState"]
        yield "/joint_states", k, message_class(header, names, values, values[:0], values[:0])
        layout = load_typestore().types["std_msgs/msg/MultiArrayLayout"]([], 0)
        message_class = load_typestore().types["std_msgs/msg/Float64MultiArray"]
        yield "/cmd", k + 0.5, message_class(layout, np.array([-1.0 * k]))


@pytest.mark.parametrize("write", [write_mcap, write_rosbag])
@pytest.mark.parametrize("command", ["/cmd.data[0]", "cmd"])
def test_fields_of_a_bag_share_a_clock(tmp_path, write, command):
    bag = write(tmp_path / "bag", generate_joint_rows())
    signals = read_signals(
        bag, {"value": "/joint_states.position[elbow]", "command": command}, SignalOptions()
    )
    assert signals["value"].values.tolist() == signals["value"].time.tolist() == list(range(10))
    assert signals["command"].time == pytest.approx(0.5 - signals["command"].values)
    assert list_fields(bag, SignalOptions())["/cmd.data[0]"] == "std_msgs/msg/Float64MultiArray"
    with pytest.raises(InputError, match=r"did you mean '/joint_states.position\[elbow\]'"):
        read_signals(bag, {"value": "/joint_states.position[elbo]"}, SignalOptions())


@pytest.mark.parametrize("storage", rosbag2.StoragePlugin)
def test_custom_type_is_decoded_with_the_stored_definition(tmp_path, storage):
    types = get_typestore(Stores.ROS2_JAZZY)
    entry_type, array_type = (
        "control_msgs/msg/SingleDOFState",
        "control_msgs/msg/MultiDOFStateStamped",
    )
    types.register(get_types_from_msg("string name\nfloat64 feedback", entry_type))
    types.register(
        get_types_from_msg("std_msgs/Header header\nSingleDOFState[] dof_states", array_type)
    )
    with rosbag2.Writer(tmp_path / "bag", version=8, storage_plugin=storage) as writer:
        connection = writer.add_connection("/state", array_type, typestore=types)
        for k in range(3):
            state = types.types[array_type](
                create_message("std_msgs/msg/Header"), [types.types[entry_type]("hip", k)]
            )
            writer.write(connection, k * 10**9, types.serialize_cdr(state, array_type))
    (field,) = list_fields(tmp_path / "bag", SignalOptions())
    assert field == "/state.dof_states[hip].feedback"
    signals = read_signals(tmp_path / "bag", {"value": field}, SignalOptions())
    assert signals["value"].values.tolist() == [0, 1, 2]


def test_type_without_definition_raises_input_error(tmp_path):
    bag = write_mcap(tmp_path / "a.mcap", [("/state", 0, ("own/msg/State", bytes(8)))])
    with pytest.raises(InputError, match="/state: the bag holds no usable definition"):
        read_signals(bag, {"value": "/state.x"}, SignalOptions())


def test_file_not_listed_in_metadata_is_skipped(tmp_path):
    bag = write_rosbag(tmp_path / "b", rows := create_step_rows([90]))
    (bag / "b.db3").rename(bag / "b_0.db3")
    metadata = bag / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("b.db3", "b_0.db3"))
    shutil.copy(bag / "b_0.db3", bag / "b.db3")
    run = analyze_bag(bag)
    assert run.json_fields["messages"] == len(rows)
    assert run.findings == ["b.db3 is not of this recording; name it to read it."]


@pytest.mark.parametrize("unit", [1, 1e-3, 1e-9])
def test_field_as_time_source(tmp_path, unit):
    layout = load_typestore().types["std_msgs/msg/MultiArrayLayout"]([], 0)
    message_class = load_typestore().types["std_msgs/msg/Float64MultiArray"]
    rows = [  # The messages arrive in pairs, as from a serial line.
        ("/state", k // 2 * 0.04, message_class(layout, np.array([(7 + 0.02 * k) / unit, k])))
        for k in range(50)
    ]
    bag, names = write_mcap(tmp_path / "a.mcap", rows), {"value": "/state.data[1]"}
    signals = read_signals(bag, names, SignalOptions(time="/state.data[0]"))
    assert signals["value"].time == pytest.approx(0.02 * np.arange(50), abs=1e-6)
    assert "values of /state.data[0]" in signals.clock
    with pytest.raises(InputError, match="not an increasing time"):
        read_signals(bag, names, SignalOptions(time="/state.layout.data_offset"))


def test_header_stamp_as_time_source(tmp_path):
    bag = write_mcap(tmp_path / "a.mcap", create_step_rows([30, -60]))
    with_time, without_time = (
        analyze_bag(bag, SignalOptions(time=time)) for time in ("/odom.header.stamp", None)
    )
    assert with_time.summary.settling_s == pytest.approx(without_time.summary.settling_s, abs=1e-4)


@pytest.mark.parametrize("options", [{}, {"chunk_size": 900}, {"use_chunking": False}])
def test_log_time_resets_are_concatenated(tmp_path, options):
    rows = [
        (topic, k % 700 / 100, create_scalar(float(k)))
        for k in range(2100)
        for topic in ("/a", "/b")
    ]
    bag = write_mcap(tmp_path / "a.mcap", rows, **options)
    signals = read_signals(bag, {"value": "/a.data", "command": "/b.data"}, SignalOptions())
    assert signals.findings == ["Log time jumps back 2 time(s); the parts were concatenated."]
    for signal in signals.by_role.values():
        assert signal.values.tolist() == list(range(2100))
        assert signal.time == pytest.approx(signal.values / 100, abs=0.02)
