import json

import numpy as np
import pytest
import yaml
from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.control.robot_file import load_robot
from ddpg_control.errors import InputError
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.recordings.signals import SignalOptions
from ddpg_control.tuning.identify.procedure import identify_recording
from tests.support.joints import (
    ARM,
    KINDS,
    SLIDE,
    create_joint,
    record_moves,
    sample_joint,
    simulate_slide_log,
    skip_variant_fit,
    write_csv,
)
from tests.support.synthetic import create_message, load_typestore, write_mcap

LIMITS = create_joint(ARM | {"model": None})
ELBOW = {"inertia": 0.3002, "viscous": 0.4, "coulomb": 0.6, "gravity": 5.5}
"""The parameters of sim_models/elbow.xml."""


@pytest.fixture(scope="module")
def columns():
    return record_moves(find_loop("joint"), 20)


@pytest.fixture
def fit_columns(tmp_path, monkeypatch):
    skip_variant_fit(monkeypatch)

    def fit_columns(columns, limits=LIMITS, **choices):
        return identify_recording(
            write_csv(tmp_path / "log.csv", columns), SignalOptions(**choices), "j", limits
        )

    return fit_columns


def is_close(result, expected, tolerance=0.02):
    return {name: result.values[name] for name in expected} == pytest.approx(
        expected, rel=tolerance
    )


def build_limits(**section):
    section = {"name": "motor", "max_command": 1, "max_velocity": 20} | section
    return JointRobot.parse({"joint": section}, "test")


def test_the_cli_recovers_a_mujoco_joint_from_a_closed_loop_log(cli, tmp_path, columns):
    (tmp_path / "limits.yaml").write_text(yaml.safe_dump(ARM | {"model": None}))
    log = write_csv(tmp_path / "log.csv", columns)
    result = json.loads(cli("identify", log, "--robot", "limits.yaml", "--json").stdout)
    assert {name: result[name] for name in ELBOW} == pytest.approx(ELBOW, rel=0.02)
    assert (result["offset"], result["poor_fit"]) == (0, False)
    assert result["delay_s"] == pytest.approx(0.01, abs=0.001) and result["holdout_share"] < 0.01
    assert all(result["uncertainty"][name] > 9e-4 * result[name] for name in ELBOW)
    robot = load_robot(tmp_path / "robot.yaml")
    assert robot.joint == LIMITS.joint and robot.model.inertia == result["inertia"]


def test_a_stiffly_controlled_slide_at_1_khz_is_recovered_without_velocity(fit_columns):
    result = fit_columns(
        simulate_slide_log(12), build_limits(unit="m", range=[0, 0.3], max_command=350)
    )
    assert is_close(
        result, SLIDE | {"offset": -2.7}, 0.04
    )  # Asymmetric friction biases the offset.
    assert not result.fit_warnings and result.values["gravity"] == 0


@pytest.mark.parametrize("seed", range(1, len(KINDS)))
def test_each_kind_of_joint_is_recovered(fit_columns, seed):
    robot = sample_joint(seed)
    result = fit_columns(record_moves(find_loop(robot=robot), 15), robot)
    expected = robot.model.model_dump(exclude={"uncertainty", "accel_limit"}, exclude_defaults=True)
    assert is_close(result, expected, 0.07) and not result.fit_warnings


def test_a_coarse_encoder_with_an_offset_and_gaps_is_fitted(fit_columns, columns):
    is_recorded = (columns["time"] % 7 < 6.5) & (np.arange(len(columns["time"])) % 11 > 0)
    counts = np.round((columns["position"] + 1.2) / 0.0015) * 0.0015
    renamed = {"t": columns["time"], "Elbow angle": counts, "torque": columns["command"]}
    result = fit_columns(
        {name: x[is_recorded] for name, x in renamed.items()}, create_joint(range=[-0.4, 2.8])
    )
    assert is_close(result, ELBOW | {"down": 1.2}, 0.05) and result.values["position_noise"] > 4e-4


def test_a_stalled_segment_is_excluded(fit_columns, columns):
    position, stalled = columns["position"].copy(), slice(600, 800)
    position[stalled] = position[600]
    result = fit_columns(columns | {"position": position})
    assert is_close(result, ELBOW) and any(
        start < 7.5 < end for start, end, _ in result.trace.outliers
    )


def test_unfittable_logs_and_poor_fits_report_their_cause(fit_columns, columns):
    noise = np.random.default_rng(0).normal(size=len(columns["time"]))
    for changes, pattern in [
        ({"command": -columns["command"]}, "moves against command"),
        ({"command": 0 * noise}, "never changes"),
        ({"position": 1e-4 * noise}, "does not explain|too little"),
        ({"command": noise}, "not this joint's command"),
        ({"angle": noise}, "several could be the position.*--value"),
    ]:
        with pytest.raises(InputError, match=pattern):
            fit_columns(columns | changes)
    in_degrees = columns | {"position": np.degrees(columns["position"])}
    assert ["position is in degrees" in each for each in fit_columns(in_degrees).fit_warnings] == [
        True
    ]
    del in_degrees["velocity"]
    assert ["different units" in each for each in fit_columns(in_degrees).fit_warnings] == [True]
    assert "s of motion" in fit_columns(columns, end_s=4).headline


def test_a_bag_of_joint_states_and_a_command_array_is_fitted(tmp_path, columns, monkeypatch):
    skip_variant_fit(monkeypatch)
    rows, types = [], load_typestore().types
    for time, position, velocity, command in zip(*columns.values(), strict=True):
        header = create_message("sensor_msgs/msg/Imu", time).header
        values = np.array([0.1, position]), np.array([0, velocity]), np.zeros(0)
        state = types["sensor_msgs/msg/JointState"](header, ["wrist", "elbow"], *values)
        layout = types["std_msgs/msg/MultiArrayLayout"]([], 0)
        command_message = types["std_msgs/msg/Float64MultiArray"](
            layout, np.array([np.sin(time), command])
        )
        rows += [
            ("/joint_states", time, state),
            ("/effort_controller/commands", time, command_message),
        ]
    bag = write_mcap(tmp_path / "a.mcap", rows)
    for choices in (SignalOptions(), SignalOptions("/joint_states", "/effort_controller/commands")):
        result = identify_recording(bag, choices, "j", LIMITS)
        assert is_close(result, ELBOW) and "commands.data[1] to" in result.facts["Signals"]
    with pytest.raises(InputError, match=r"position of joint 'knee'.*position\[elbow\]"):
        identify_recording(bag, SignalOptions(), "j", create_joint(name="knee"))


def test_a_bag_of_pid_controller_states_is_fitted(tmp_path, columns):
    types = get_typestore(Stores.ROS2_JAZZY)
    state_type = "control_msgs/msg/SingleDOFState"
    stamped_type = "control_msgs/msg/MultiDOFStateStamped"
    definition = "\nfloat64 ".join(
        ["string name", "reference", "feedback", "feedback_dot", "output"]
    )
    types.register(get_types_from_msg(definition, state_type))
    types.register(
        get_types_from_msg("std_msgs/Header header\nSingleDOFState[] dof_states", stamped_type)
    )
    with rosbag2.Writer(tmp_path / "bag", version=8) as writer:
        connection = writer.add_connection("/pid/controller_state", stamped_type, typestore=types)
        for time, position, _, command in zip(*columns.values(), strict=True):
            state = types.types[state_type]("elbow", 0.0, position, np.nan, command)
            stamped = types.types[stamped_type](
                create_message("sensor_msgs/msg/Imu", time).header, [state]
            )
            writer.write(connection, round(time * 1e9), types.serialize_cdr(stamped, stamped_type))
    assert is_close(identify_recording(tmp_path / "bag", SignalOptions(), "j", LIMITS), ELBOW)


def test_public_motor_and_wheel_logs_are_fitted(outside_data):
    def fit_public_log(name, limits, **choices):
        return identify_recording(
            outside_data / "logs" / name, SignalOptions(**choices), "j", limits
        )

    wheel = build_limits(name="left", controls="velocity", command="velocity", max_command=17)
    for result in (
        fit_public_log("dc_motor/rotation2.csv", build_limits(), value="absolute"),
        fit_public_log("dc_motor/rotation2.csv", build_limits(), value="quadrature"),
        fit_public_log("warthog.csv", wheel),
    ):
        assert not result.fit_warnings and result.errors["holdout_share"] < 0.3
    assert fit_public_log("pendulum/data_measured.csv", build_limits(max_command=18)).fit_warnings
