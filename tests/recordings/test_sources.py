"""Selection of the heading and command sources from their data."""

import numpy as np
import pytest

from ddpg_control.analysis.analyze import analyze_bag
from ddpg_control.control.axis import wrap_angle
from ddpg_control.recordings.signals import SignalOptions
from ddpg_control.tuning.identify.procedure import identify_recording
from tests.support.synthetic import (
    EPOCH,
    create_imu,
    create_message,
    create_odometry,
    create_scalar,
    create_twist,
    load_typestore,
    to_quaternion,
    write_mcap,
)
from tests.tuning.test_identify import (
    COMMANDS,
    TIME,
    assert_recovers_base_model,
    build_robot,
    simulate_robot,
)

HEADING, RATE = simulate_robot(build_robot())


def create_odometry_rows(topic="/odom", heading=HEADING, rate=RATE, **options):
    samples = zip(TIME, heading, rate, strict=True)
    return [
        (topic, t, create_odometry(EPOCH + t, yaw, rate, **options)) for t, yaw, rate in samples
    ]


def create_imu_rows(heading=HEADING, rate=RATE, scale=1):
    samples = zip(TIME, heading, rate, strict=True)
    return [
        ("/imu", t, create_imu(EPOCH + t, scale * to_quaternion(yaw), (0, 0, w)))
        for t, yaw, w in samples
    ]


def create_command_rows(topic="/cmd_vel", values=COMMANDS, lead_s=0.0):
    return [(topic, t - lead_s, create_twist(each)) for t, each in zip(TIME, values, strict=True)]


def generate_tf_rows():
    def create_transform(t, parent, child, quaternion):
        stamped = create_message("geometry_msgs/msg/TransformStamped", EPOCH + t, parent)
        stamped.child_frame_id, rotation = child, stamped.transform.rotation
        rotation.x, rotation.y, rotation.z, rotation.w = quaternion
        return stamped

    for t, yaw in zip(TIME, HEADING, strict=True):
        wheel = create_transform(t, "base_link", "wheel", to_quaternion(0, pitch=t))
        base = create_transform(t, "odom", "base_footprint", to_quaternion(yaw))
        yield "/tf", t, load_typestore().types["tf2_msgs/msg/TFMessage"]([wheel, base])


@pytest.fixture
def write_bag(tmp_path):
    return lambda rows: write_mcap(tmp_path / "a.mcap", sorted(rows, key=lambda row: row[1]))


def create_discontinuous_heading():
    return HEADING + np.repeat(np.random.default_rng(0).normal(0, 0.3, 30), 40)


def create_two_publisher_rows():
    return (
        create_odometry_rows(heading=HEADING + 0.2 * np.sin(TIME), child="laser")
        + create_odometry_rows()
    )


def create_sideways_imu_rows():
    rows = create_imu_rows(scale=0)
    for _, _, imu_message in rows:
        gyro = imu_message.angular_velocity
        gyro.y, gyro.z, imu_message.linear_acceleration.y = gyro.z, 0.0, 9.8
    return rows


@pytest.mark.parametrize(
    ("create_rows", "source", "expected_finding"),
    [
        (lambda: create_imu_rows(0 * HEADING) + create_odometry_rows(), "/odom", "/odom"),
        (lambda: create_imu_rows(0 * HEADING, 0 * RATE) + create_odometry_rows(), "/odom", "/odom"),
        (
            lambda: (
                create_odometry_rows("/ekf", create_discontinuous_heading())
                + create_odometry_rows()
            ),
            "/odom",
            "taken from /odom, since /ekf",
        ),
        (
            lambda: create_odometry_rows(heading=1.6 * HEADING) + create_imu_rows(),
            "/imu",
            "/odom reads 1.60 times",
        ),
        (create_two_publisher_rows, "/odom[base_link]", "/odom mixes 2 publishers"),
        (lambda: list(generate_tf_rows()), "/tf[base_footprint]", ""),
        (lambda: create_imu_rows(scale=0), "/imu", "integral of the yaw rate on /imu"),
        (lambda: create_imu_rows(0 * HEADING), "/imu", "integral of the yaw rate on /imu"),
        (create_sideways_imu_rows, "/imu", "integral of the yaw rate on /imu"),
        (
            lambda: create_imu_rows(rate=np.degrees(RATE)),
            "/imu",
            "heading: it is in degrees a second",
        ),
        (lambda: create_imu_rows(rate=np.degrees(RATE), scale=0), "/imu", "in degrees a second"),
    ],
)
def test_valid_heading_source_is_selected(write_bag, create_rows, source, expected_finding):
    assert_recovers_base_model(
        result := identify_recording(
            file := write_bag(create_rows() + create_command_rows()), SignalOptions(), "robot"
        )
    )
    assert result.facts["Signals"] == f"/cmd_vel to {source}"
    assert result.robot.model.heading_noise < 0.002
    assert result.robot.model.rate_noise < 0.04
    run = analyze_bag(file)
    assert run.facts["Heading"].startswith(f"{source},")
    assert run.json_fields["net_turn_deg"] == pytest.approx(np.degrees(HEADING[-1]), abs=1.5)
    assert expected_finding in " ".join(result.findings)
    assert expected_finding in " ".join(run.findings)
    assert "spike" not in " ".join(run.findings)


def test_frame_or_field_can_be_requested(write_bag):
    file = write_bag(create_two_publisher_rows() + create_command_rows() + create_imu_rows())
    assert (
        analyze_bag(file, SignalOptions("/odom[laser]")).facts["Heading"].startswith("/odom[laser]")
    )
    options = SignalOptions(
        "/odom[base_link]", "/cmd_vel.angular.z", rate="/imu.angular_velocity.z"
    )
    assert_recovers_base_model(identify_recording(file, options, "robot"))


@pytest.mark.parametrize("is_smoothed", [False, True])
def test_the_command_is_the_last_in_the_chain(write_bag, is_smoothed):
    requested = np.roll(COMMANDS, -4).round() if is_smoothed else COMMANDS
    upstream_rows = create_command_rows("/cmd_vel_nav", requested, lead_s=0.095)
    result = identify_recording(
        write_bag(
            create_odometry_rows() + upstream_rows + create_command_rows("/cmd_vel_smoothed")
        ),
        SignalOptions(),
        "robot",
    )
    assert_recovers_base_model(result)
    assert "taken from /cmd_vel_smoothed, since the robot follows it" in result.findings[0]


@pytest.mark.parametrize("feedback_topic", ["/imu", "/odom"])
@pytest.mark.parametrize(
    ("scale", "offset", "expected_finding"), [(1.6, 0, "times the turn"), (1, 0.7, "40° from")]
)
def test_steps_are_measured_on_the_feedback_source(
    write_bag, feedback_topic, scale, offset, expected_finding
):
    step_times, sizes = np.arange(2, 58, 7), np.radians([30, -60, 45, -20] * 2)
    true_heading = sizes @ -np.expm1(-np.maximum(TIME - step_times[:, None], 0) / 0.3)
    headings = (true_heading, scale * true_heading + offset)[
        :: 1 if feedback_topic == "/imu" else -1
    ]
    rows = create_imu_rows(headings[0], 0 * true_heading) + create_odometry_rows(
        "/odom", headings[1], 0 * true_heading
    )
    rows += [
        ("/setpoint", t, create_scalar(setpoint))
        for t, setpoint in zip(step_times, sizes.cumsum(), strict=True)
    ]
    run = analyze_bag(write_bag(rows))
    assert (run.json_fields["heading_topic"], run.summary.unsettled) == (feedback_topic, 0)
    assert expected_finding in " ".join(run.findings)


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("t,cmd_yaw_rate,gyro_z,gyro_x", [COMMANDS, RATE, TIME]),
        ("t,cmd_w,gyro_z", [COMMANDS, np.degrees(RATE)]),
        ("t,command,Yaw (deg)", [COMMANDS, np.degrees(wrap_angle(HEADING + 3))]),
        ("t,command,heading", [COMMANDS, np.degrees(HEADING) % 360]),
        ("t,command,heading", [COMMANDS, np.degrees(HEADING)]),
        ("t,command,theta", [COMMANDS, (HEADING + 6) % (2 * np.pi)]),
        (
            "t,cmdAngular,cmdLinear,qz,qw",
            [COMMANDS, 0 * TIME, *np.array([np.sin(HEADING / 2), np.cos(HEADING / 2)])],
        ),
        (
            "__time,/cmd_vel/angular/x,/cmd_vel/angular/z,/odom/pose/orientation/yaw",
            [0 * TIME, COMMANDS, HEADING],
        ),
    ],
)
def test_csv_columns_are_found_by_name_in_any_unit(tmp_path, header, columns):
    np.savetxt(tmp_path / "a.csv", np.transpose([TIME, *columns]), "%f", ",", header=header)
    assert_recovers_base_model(identify_recording(tmp_path / "a.csv", SignalOptions(), "robot"))
