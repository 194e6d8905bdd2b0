"""`analyze` on a joint's recordings: field selection, wrapping, failed reads and short holds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.signal import lfilter

from ddpg_control.analysis.analyze import analyze_bag
from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.errors import InputError
from ddpg_control.recordings.encoder import correct_position
from ddpg_control.recordings.joint_signals import read_joint
from ddpg_control.recordings.signals import Signal, SignalOptions
from tests.support.synthetic import create_message, load_typestore, write_mcap

LIMITS = {"name": "elbow", "max_command": 9, "max_velocity": 10}
TURRET = JointRobot.parse({"joint": LIMITS}, "test")
ELBOW = JointRobot.parse({"joint": LIMITS | {"range": [-1.6, 1.6]}}, "test")
STEP_SIZES = [0.4, -0.9, 1.1, -1.0]
TIME = np.arange(320) / 100
SETPOINT = np.cumsum(STEP_SIZES).repeat(80)
POSITION = lfilter([0, 0.2], [1, -0.8], SETPOINT)
SETTLING_S = 0.01 * np.log(0.02) / np.log(0.8)


def write_csv(directory, **columns):
    path, table = directory / "log.csv", np.column_stack([TIME, *columns.values()])
    np.savetxt(path, table, delimiter=",", header=",".join(["time", *columns]), comments="")
    return path


def assert_true_steps(run):
    assert [step.size for step in run.steps] == pytest.approx(STEP_SIZES, abs=1e-3)
    assert run.summary.settling_s == pytest.approx(SETTLING_S, abs=0.002)
    assert run.summary.overshoot_pct < 0.01
    assert run.summary.steady_error < 1e-4  # The holds are 0.8 s.


@pytest.mark.parametrize("robot", [TURRET, None])
@pytest.mark.parametrize("offset", [0, np.pi])
def test_wrapped_position_gives_the_true_steps(tmp_path, robot, offset):
    setpoint, position = ((each + 2 * offset + 1e-6) % (2 * np.pi) for each in (SETPOINT, POSITION))
    path = write_csv(tmp_path, setpoint=setpoint - offset, position=position - offset)
    assert_true_steps(run := analyze_bag(path, robot=robot))
    assert "wraps around" in run.findings[0]


def test_wrapped_setpoints_of_a_multi_turn_position(tmp_path):
    path = write_csv(tmp_path, setpoint=SETPOINT % (2 * np.pi), position=POSITION + 4 * np.pi)
    assert_true_steps(analyze_bag(path, robot=TURRET))


@pytest.mark.parametrize("robot", [TURRET, None])
def test_steps_over_half_a_turn_keep_their_size(tmp_path, robot):
    run = analyze_bag(
        write_csv(tmp_path, setpoint=5 * SETPOINT, position=5 * POSITION), robot=robot
    )
    assert [step.size / 5 for step in run.steps] == pytest.approx(STEP_SIZES, abs=1e-3)


def test_columns_in_degrees_are_converted(tmp_path):
    path = write_csv(tmp_path, target_deg=np.degrees(SETPOINT), angle_deg=np.degrees(POSITION))
    assert_true_steps(analyze_bag(path, robot=ELBOW))


@pytest.mark.parametrize(
    ("column", "robot"), [("position", ELBOW), ("position", None), ("yaw", None)]
)
@pytest.mark.parametrize("failed_value", [0, -1.5])
def test_failed_reads_do_not_count_as_overshoot(tmp_path, column, robot, failed_value):
    position = POSITION.copy()
    position[[50, 130, 131, 132, 220, 222]] = failed_value
    run = analyze_bag(write_csv(tmp_path, setpoint=SETPOINT, **{column: position}), robot=robot)
    assert_true_steps(run)
    assert f"6 sample(s) of {column} are failed reads" in " ".join(run.findings)


@given(st.integers(0, 10**6), st.floats(0.05, 1), st.floats(0.02, 1.5), st.integers(1, 12))
def test_a_valid_position_is_never_corrected(seed, damping, frequency, repeat_count):
    """`frequency` is in rad per sample. The sensor updates every `repeat_count` samples."""
    random = np.random.default_rng(seed)
    pole = np.exp(frequency * (-damping + 1j * np.sqrt(1 - damping**2)))
    denominator = np.poly([pole, pole.conjugate()]).real
    values = lfilter([denominator.sum()], denominator, random.uniform(-1, 1, 8).repeat(100))
    values += random.choice([0, 1e-4, 1e-2]) * random.normal(size=len(values))
    count = random.choice([1e-12, 1e-3, 2e-2])
    values = (np.round(values / count) * count)[::repeat_count].repeat(repeat_count)
    position, findings = Signal("position", np.arange(len(values)) / 100, values, {}), []
    assert np.array_equal(correct_position(position, findings).values, values)
    assert not findings


def test_table_with_one_row_per_joint_and_split_stamps(tmp_path):
    lines = ["header.stamp.nanosec,header.stamp.sec,name,goal,position,effort"] + [
        f"{index % 100 * 10**7},{1700000000 + index // 100},{name},"
        f"{sign * goal},{sign * position},1"
        for index, (goal, position) in enumerate(zip(SETPOINT, POSITION, strict=True))
        for name, sign in (("elbow", 1), ("wrist", -1))
    ]
    (path := tmp_path / "log.csv").write_text("\n".join(lines))
    assert_true_steps(analyze_bag(path, robot=ELBOW))
    assert [
        each.name for each in read_joint(path, SignalOptions(), ELBOW.joint).other_positions
    ] == ["position[wrist]"]


def write_trajectory_controller_bag(path, setpoint_field, value_field):
    types, msgtype = get_typestore(Stores.EMPTY), "control_msgs/msg/JointTrajectoryControllerState"
    point = "control_msgs/msg/Point"
    types.register(get_types_from_msg("float64[] positions\nfloat64[] effort", point))
    fields = "".join(f"Point {name}\n" for name in (setpoint_field, value_field, "error", "output"))
    types.register(get_types_from_msg(f"string[] joint_names\n{fields}", msgtype))
    with rosbag2.Writer(path, version=8) as writer:
        connection = writer.add_connection("/arm/controller_state", msgtype, typestore=types)
        for time, setpoint, position in zip(TIME, SETPOINT, POSITION, strict=True):
            points = [
                types.types[point](np.array([-value, value]), np.full(2, np.nan))
                for value in (setpoint, position, setpoint - position, setpoint)
            ]
            state = types.types[msgtype](["wrist", "elbow"], *points)
            writer.write(connection, round(time * 1e9), types.serialize_cdr(state, msgtype))
    return path


@pytest.mark.parametrize("fields", [("reference", "feedback"), ("desired", "actual")])
def test_joint_of_a_trajectory_controller_is_found_by_name(tmp_path, fields):
    path = write_trajectory_controller_bag(tmp_path / "bag", *fields)
    assert_true_steps(run := analyze_bag(path, robot=ELBOW))
    signals = read_joint(path, SignalOptions(), ELBOW.joint)
    assert run.json_fields["value"] == signals.position.name
    assert signals.position.name.endswith(f"{fields[1]}.positions[elbow]")
    assert signals.commands[0].name.endswith(f"{fields[0]}.positions[elbow]")
    assert signals.other_positions[0].values == pytest.approx(-POSITION)
    with pytest.raises(InputError, match=r"contains the joint\(s\) wrist, elbow.*--robot"):
        analyze_bag(path)
    with pytest.raises(InputError, match=r"set joint\.name to one of wrist, elbow"):
        analyze_bag(path, robot=JointRobot.parse({"joint": LIMITS | {"name": "knee"}}, "test"))


def test_setpoint_is_selected_from_an_array_of_position_commands(tmp_path):
    types, rows, empty = load_typestore().types, [], np.zeros(0)
    layout = types["std_msgs/msg/MultiArrayLayout"]([], 0)
    for time, setpoint, position in zip(TIME, SETPOINT, POSITION, strict=True):
        array = types["std_msgs/msg/Float64MultiArray"](layout, np.array([-setpoint, setpoint]))
        header = create_message("std_msgs/msg/Header")
        state = types["sensor_msgs/msg/JointState"](
            header, ["elbow"], np.array([position]), empty, empty
        )
        rows += [("/position_controller/commands", time, array), ("/joint_states", time, state)]
    assert_true_steps(run := analyze_bag(write_mcap(tmp_path / "a.mcap", rows), robot=ELBOW))
    assert run.json_fields["setpoint_topic"] == "/position_controller/commands.data[1]"


def test_steady_error_of_a_real_servo(outside_data):
    run = analyze_bag(outside_data / "arms/elrobot/M7_every_4th.csv")
    assert len(run.steps) == 16
    assert all(1 <= step.steady_error <= 3.01 for step in run.steps)


def test_unreadable_optional_column_and_missing_time_are_reported(tmp_path):
    path = write_csv(tmp_path, setpoint=SETPOINT, position=POSITION, cmd=np.full(len(TIME), 7))
    text = path.read_text().replace("7.000000000000000000e+00", "(7)")
    path.write_text(text + ",0,0,0\n")
    assert_true_steps(run := analyze_bag(path, robot=ELBOW))
    assert run.findings[0] == "1 row(s) have no time in time; left out."
    assert run.findings[1].startswith("Column cmd was not read: 320 cell(s)")
