"""Every form of an arm's recording gives the same arrays, or an error that names the cause."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddpg_control.errors import InputError
from ddpg_control.recordings.servo.log import ServoSignals, resample_joints
from ddpg_control.recordings.servo.reader import find_servo_log, read_servo_log
from ddpg_control.recordings.signals import Signal, SignalOptions
from tests.recordings.test_joint_recordings import (
    POSITION,
    SETPOINT,
    write_trajectory_controller_bag,
)
from tests.support.servo_logs import (
    COMMANDS,
    NAMES,
    PERIOD,
    POSITIONS,
    TIME,
    name_columns,
    write_arm_table,
    write_table,
)
from tests.support.synthetic import create_message, load_typestore, write_mcap

NO_OPTIONS = SignalOptions()


def assert_true_arrays(log, order=(0, 1, 2)):
    assert log.period == PERIOD
    assert log.segments == (slice(0, len(TIME)),)
    np.testing.assert_allclose(log.commands, COMMANDS[:, order], atol=1e-5)
    np.testing.assert_allclose(log.positions, POSITIONS[:, order], atol=1e-5)


@pytest.mark.parametrize(
    ("command", "position"),
    [
        ("{name}_command", "{name}_position"),
        ("cmd_{name}", "pos_{name}"),
        ("{name}_goal_position", "{name}_present_position"),
        ("action.{name}.pos", "observation.state.{name}.pos"),
        ("{name} target [rad]", "{name} [rad]"),
        ("/joint_commands/{name}/position", "/joint_states/{name}/position"),
        ("/position_controller/commands/data[{index}]", "/joint_states/{name}/position"),
    ],
)
def test_columns_are_paired_by_joint(tmp_path, command, position):
    columns = {"time": TIME, **name_columns(command, COMMANDS), "temperature": TIME + 30}
    columns |= name_columns("{name}_velocity", np.gradient(POSITIONS, axis=0))
    columns |= dict(reversed(name_columns(position, POSITIONS).items()))
    log = find_servo_log([write_table(tmp_path / "log.csv", columns)], NO_OPTIONS)
    assert log.joint_names == NAMES
    assert log.units == ("rad",) * 3
    assert_true_arrays(log)


def test_numbered_columns_take_the_names_of_the_robot_file(tmp_path):
    columns = name_columns("target_q_{index}", COMMANDS) | name_columns(
        "actual_q_{index}", POSITIONS
    )
    path = write_table(tmp_path / "log.csv", {"timestamp": TIME, **columns})
    assert find_servo_log([path], NO_OPTIONS).joint_names == ("joint_0", "joint_1", "joint_2")
    assert_true_arrays(log := read_servo_log([path], NO_OPTIONS, NAMES))
    assert log.joint_names == NAMES


def test_joints_are_selected_by_name_and_a_missing_one_is_reported(tmp_path):
    path = write_arm_table(tmp_path / "log.csv")
    assert_true_arrays(read_servo_log([path], NO_OPTIONS, ["Wrist1", "elbow_joint"]), (2, 1))
    with pytest.raises(
        InputError, match=r"of a, b, c. Its joints are shoulder_pan, elbow, wrist_1"
    ):
        read_servo_log([path], NO_OPTIONS, ["a", "b", "c"])


def test_command_without_a_position_is_reported(tmp_path):
    columns = name_columns("{name}_command", COMMANDS)
    columns |= name_columns("{name}_position", POSITIONS, NAMES[:2])
    log = find_servo_log([write_table(tmp_path / "log.csv", {"t": TIME, **columns})], NO_OPTIONS)
    assert log.findings == ["No position was found for wrist_1_command; left out."]


def test_option_lists_are_in_the_order_of_the_joints(tmp_path):
    columns = name_columns("a{index}", COMMANDS) | name_columns("b{index}", POSITIONS)
    path = write_table(tmp_path / "log.csv", {"time": TIME, **columns})
    options = SignalOptions(value="b2, b0", command="a2,a0")
    assert_true_arrays(read_servo_log([path], options, ["wrist", "pan"]), (2, 0))
    assert_true_arrays(find_servo_log([path], options), (2, 0))
    with pytest.raises(InputError, match=r"--command lists 1 signal\(s\) for 2 joint"):
        find_servo_log([path], options._replace(command="a2"))
    with pytest.raises(InputError, match="--value: unknown signal 'b7'"):
        find_servo_log([path], options._replace(value="b7,b0"))


@pytest.mark.parametrize("units_per_second", [1, 1e3, 1e6, 1e9])
def test_lists_in_separate_files_that_start_at_different_times(tmp_path, units_per_second):
    (tmp_path / "joint_list.txt").write_text("\n".join(NAMES))
    time = (TIME + 500) * units_per_second
    early = {"timestamp": np.append(time[0] - time[1] + time[0], time)}
    early["positions"] = early["torques"] = np.vstack([POSITIONS[:1], POSITIONS])
    paths = [
        write_table(tmp_path / "run/state.csv", early),
        write_table(tmp_path / "run/control.csv", {"timestamp": time, "positions": COMMANDS}),
    ]
    write_table(tmp_path / "run/event.csv", {"time": [0, 0.5], "event": ["START", "END"]})
    (tmp_path / "run/notes.csv").write_text("Recorded with no payload")
    for each in paths, [tmp_path / "run"]:
        assert_true_arrays(log := find_servo_log(each, NO_OPTIONS))
        assert log.joint_names == NAMES
    options = SignalOptions(value="state:positions")
    assert_true_arrays(read_servo_log(paths, options, ["a", "b", "c"]))
    with pytest.raises(InputError, match="give both files"):
        find_servo_log(paths[:1], NO_OPTIONS)


def test_separate_files_on_different_clocks_are_refused(tmp_path):
    write_table(tmp_path / "states.csv", {"time": TIME, "position": POSITIONS})
    write_table(tmp_path / "commands.csv", {"time": TIME + 1.7e9, "position": COMMANDS})
    with pytest.raises(InputError, match="same clock"):
        find_servo_log([tmp_path], NO_OPTIONS)


def test_list_of_names_may_change_its_order_between_rows(tmp_path):
    order = np.random.default_rng(0).permuted(np.tile([0, 1, 2], (len(TIME), 1)), axis=1)
    columns = {"time": TIME, "name": np.array(NAMES)[order]}
    columns["position"] = np.take_along_axis(POSITIONS, order, 1)
    path = write_table(tmp_path / "log.csv", columns | name_columns("{name}_cmd", COMMANDS))
    assert_true_arrays(read_servo_log([path], NO_OPTIONS, NAMES))


@pytest.mark.parametrize(
    ("command", "position", "is_position_in_degrees"),
    [
        ("{name}_command_deg", "{name}_position_deg", True),
        ("{name}_command", "{name}_position (°)", True),
        ("{name}_command", "{name}_position", False),
    ],
)
def test_degrees_are_converted(tmp_path, command, position, is_position_in_degrees):
    columns = {"time": TIME, **name_columns(command, np.degrees(COMMANDS))}
    columns |= name_columns(
        position, np.degrees(POSITIONS) if is_position_in_degrees else POSITIONS
    )
    assert_true_arrays(
        log := find_servo_log([write_table(tmp_path / "a.csv", columns)], NO_OPTIONS)
    )
    assert "for SI units" in log.findings[0]


def test_inconsistent_units_are_refused(tmp_path):
    radians = write_arm_table(tmp_path / "rad.csv")
    ticks = write_arm_table(tmp_path / "ticks.csv", *np.round([652 * COMMANDS, 652 * POSITIONS]))
    assert find_servo_log([ticks], NO_OPTIONS).units == ("ticks",) * 3
    with pytest.raises(InputError, match="far outside the range of joint 'elbow'"):
        read_servo_log([ticks], NO_OPTIONS, NAMES, ranges={"elbow": (-2, 2)})
    with pytest.raises(InputError, match="convert them to one unit"):
        read_servo_log([radians, ticks], NO_OPTIONS)
    for scale in 652, -1:
        path = write_arm_table(tmp_path / "mixed.csv", positions=scale * POSITIONS)
        with pytest.raises(InputError, match="unit or sign differs"):
            find_servo_log([path], NO_OPTIONS)


def test_gripper_in_another_unit_is_left_out_unless_it_is_requested(tmp_path):
    path = write_arm_table(tmp_path / "log.csv", positions=POSITIONS * [1, 1, 0.04])
    log = find_servo_log([path], NO_OPTIONS)
    assert log.joint_names == NAMES[:2]
    assert "Joint wrist_1 is left out" in log.findings[0]
    with pytest.raises(InputError, match=r"wrist_1_position moves 0.0"):
        read_servo_log([path], NO_OPTIONS, NAMES)


def test_gaps_restarts_and_files_start_segments(tmp_path):
    time = np.concatenate([TIME[:100], TIME[100:250] + 3, TIME[:150]])
    columns = name_columns("{name}_command", COMMANDS) | name_columns("{name}_position", POSITIONS)
    paths = [
        write_table(tmp_path / "a.csv", {"t": time, **columns}),
        write_arm_table(tmp_path / "b.csv"),
    ]
    log = read_servo_log(paths, NO_OPTIONS)
    assert [(each.start, each.stop) for each in log.segments] == [
        (0, 100),
        (100, 250),
        (250, 400),
        (400, 800),
    ]
    np.testing.assert_allclose(log.commands, np.vstack([COMMANDS] * 2))
    assert (np.diff(log.time) > 0).all()
    cropped = read_servo_log(paths[1:], SignalOptions(start_s=0.99, end_s=2.99))
    np.testing.assert_allclose(cropped.positions, POSITIONS[50:150])


@given(st.floats(0.98, 1.02), st.floats(0, 0.15), st.integers(0, 99))
def test_every_row_of_a_jittery_loop_is_used_once(rate_error, jitter, seed):
    time = TIME * rate_error + PERIOD * np.random.default_rng(seed).uniform(
        -jitter, jitter, len(TIME)
    )
    position, command = (Signal("", time, values[:, 0], {}) for values in (POSITIONS, COMMANDS))
    (segment,) = resample_joints([ServoSignals("a", position, command)], np.zeros(0), PERIOD, "")
    assert (segment.commands == COMMANDS[:, :1]).all()
    assert (segment.positions == POSITIONS[:, :1]).all()


@given(st.floats(0.002, 0.015) | st.floats(0.03, 0.2))
def test_resampling_retains_the_integral_of_the_command(period):
    position, command = (Signal("", TIME, values[:, 0], {}) for values in (POSITIONS, COMMANDS))
    (segment,) = resample_joints([ServoSignals("a", position, command)], np.zeros(0), period, "")
    integral = period * np.cumsum(segment.commands[:-1, 0])
    np.testing.assert_allclose(integral, command.integrate_held(segment.time[1:]), atol=1e-5)


def create_joint_state(time, names, positions):
    header, empty = create_message("std_msgs/msg/Header"), np.zeros(0)
    header.stamp.sec, header.stamp.nanosec = divmod(round((time + 9) * 1e9), 10**9)
    message_type = load_typestore().types["sensor_msgs/msg/JointState"]
    return message_type(header, list(names), np.array(positions), empty, empty)


def test_command_array_is_matched_to_a_joint_state_in_another_order(tmp_path):
    types, rows = load_typestore().types, []
    layout = types["std_msgs/msg/MultiArrayLayout"]([], 0)
    for time, command, position in zip(TIME, COMMANDS, POSITIONS, strict=True):
        state = create_joint_state(time, ["passive", *NAMES[::-1]], [0.3, *position[::-1]])
        array = types["std_msgs/msg/Float64MultiArray"](layout, command)
        rows += [("/joint_states", time, state), ("/arm_controller/commands", time, array)]
    assert_true_arrays(log := find_servo_log([write_mcap(tmp_path / "a.mcap", rows)], NO_OPTIONS))
    assert log.joint_names == NAMES
    assert "/arm_controller/commands.data[0] is shoulder_pan" in log.findings[0]


def test_two_arms_with_equal_joint_names_need_a_topic(tmp_path):
    topics = {"/left/joint_states": POSITIONS, "/right/joint_states": -POSITIONS}
    topics |= {"/left/guard/applied": COMMANDS, "/left/servo/reference": POSITIONS + 0.01}
    rows = [
        (topic, time, create_joint_state(time, NAMES, values[index]))
        for index, time in enumerate(TIME)
        for topic, values in topics.items()
    ]
    paths = [write_mcap(tmp_path / "a.mcap", rows)]
    with pytest.raises(InputError, match=r"several signals could be the position.*--value"):
        find_servo_log(paths, NO_OPTIONS)
    assert_true_arrays(log := find_servo_log(paths, SignalOptions(value="/left/joint_states")))
    np.testing.assert_allclose(log.references, POSITIONS + 0.01)


@pytest.mark.parametrize("fields", [("reference", "feedback"), ("desired", "actual")])
def test_trajectory_controller_state(tmp_path, fields):
    log = find_servo_log([write_trajectory_controller_bag(tmp_path / "bag", *fields)], NO_OPTIONS)
    assert (log.joint_names, log.period) == (("wrist", "elbow"), 0.01)
    np.testing.assert_allclose(log.commands[:, 1], SETPOINT)
    np.testing.assert_allclose(log.positions[:, 0], -POSITION)


def write_dataset(root, names):
    from arro3.core import Array, Table, fixed_size_list_array
    from arro3.io import write_parquet

    features = {"action": COMMANDS, "observation.state": POSITIONS}
    (root / "meta").mkdir(parents=True)
    (root / "data/chunk-000").mkdir(parents=True)
    info = {name: {"dtype": "float32", "shape": [3], "names": names} for name in features}
    info["observation.images.top"] = {"dtype": "video", "names": ["height", "width", "channels"]}
    (root / "meta/info.json").write_text(json.dumps({"fps": 50, "features": info}))
    for episode, rows in enumerate([slice(0, 150), slice(150, 400)]):
        frames = np.arange(rows.stop - rows.start)
        columns = {"frame_index": Array(frames), "episode_index": Array(0 * frames + episode)}
        for name, values in features.items():
            columns[name] = fixed_size_list_array(Array(50 * values[rows].astype("f4").ravel()), 3)
        write_parquet(Table.from_pydict(columns), root / f"data/chunk-000/file-00{episode}.parquet")
    return root


@pytest.mark.parametrize("names", [[f"{name}.pos" for name in NAMES], {"motors": NAMES}, None])
def test_lerobot_dataset(tmp_path, names):
    log = find_servo_log([root := write_dataset(tmp_path / "dataset", names)], NO_OPTIONS)
    assert log.joint_names == (NAMES if names else ("joint_0", "joint_1", "joint_2"))
    assert (log.units[0], log.period) == ("units", PERIOD)
    assert log.segments == (slice(0, 150), slice(150, 400))
    np.testing.assert_allclose(log.commands, 50 * COMMANDS, atol=1e-4)
    np.testing.assert_allclose(log.positions, 50 * POSITIONS, atol=1e-4)
    for content, message in (
        ("version https://git-lfs", "git lfs pull"),
        ("PAR1" * 9, "cannot be read"),
    ):
        (root / "data/chunk-000/file-001.parquet").write_text(content)
        with pytest.raises(InputError, match=message):
            find_servo_log([root], NO_OPTIONS)


@pytest.mark.parametrize(
    "columns",
    [
        {"yaw": POSITIONS[:, 0], "x": POSITIONS[:, 1], "goal_x": COMMANDS[:, 1]},
        {"position": POSITIONS[:, 0], "command": np.gradient(POSITIONS[:, 0], TIME)},
        {"position": POSITIONS[:, 0], "effort_command": COMMANDS[:, 0]},
    ],
)
def test_other_recordings_are_not_taken_for_an_arm(tmp_path, columns):
    path = write_table(tmp_path / "log.csv", {"time": TIME, **columns})
    assert find_servo_log([path], NO_OPTIONS) is None


def test_real_so101(outside_data):
    log = find_servo_log([outside_data / "arms/so101/coupled_joints"], NO_OPTIONS)
    assert log.joint_names == ("Rotation", "Pitch", "Elbow", "Wrist_Pitch", "Wrist_Roll", "Jaw")
    assert (log.period, log.commands.shape) == (0.02, (6000, 6))
    assert log.commands[1, 0] == 0.004712
