"""Third-party recordings."""

import pytest

from ddpg_control.analysis.analyze import analyze_bag
from ddpg_control.errors import InputError
from ddpg_control.recordings.signals import SignalOptions
from ddpg_control.tuning.identify.procedure import identify_recording

MESSAGE_COUNTS_WITHOUT_HEADING = {
    "neato_empty_odom": 11241,
    "rosbag2_v1_sqlite": 7,
    "rosbag2_v4_empty": 0,
    "rosbag2_v4_mcap_talker": 20,
    "rosbag2_v4_sqlite_talker": 20,
    "rosbag2_v5_sqlite": 150,
    "rosbag2_v7_mcap": 7,
    "rosbag2_v8_mcap_services": 10,
    "rosbag2_split_sqlite": 6074,
    "rosbag2_split_mcap": 6074,
    "rosbag2_split_no_metadata": 3177,
    "rosbag2_zstd_file": 775,
    "rosbag2_zstd_message": 1127,
}


@pytest.mark.parametrize(
    ("name", "topic", "turn_deg", "expected_text"),
    [
        ("tb3_real_teleop", None, 188.3, "5 yaw-rate spike(s)"),
        ("neato_sim_square", None, 360.4, "/cmd_vel, 16 commands of"),
        ("renamed_db3", None, -1373.2, "3878 messages"),
        ("abitobot_mcap_v9", None, 3.8, "/imu/data"),
        ("husky_ros1", None, -198.4, "--value: /imu/data"),
        ("husky_ros1", "/imu/data", -183.5, "tilted by"),
    ],
)
def test_net_rotation(outside_data, name, topic, turn_deg, expected_text):
    run = analyze_bag(outside_data / "bags" / name, SignalOptions(topic))
    assert run.json_fields["net_turn_deg"] == pytest.approx(turn_deg, abs=0.05)
    assert expected_text in " ".join([*run.findings, *run.facts.values()])


@pytest.mark.parametrize(("name", "message_count"), MESSAGE_COUNTS_WITHOUT_HEADING.items())
def test_bag_without_heading_is_rejected_with_its_message_counts(outside_data, name, message_count):
    with pytest.raises(
        InputError, match=f"no heading data.*holds {message_count} messages"
    ) as error:
        analyze_bag(outside_data / "bags" / name)
    assert sum(int(line.split()[-1]) for line in str(error.value).splitlines()[1:]) == message_count


def test_real_turtlebot_is_predicted_on_held_out_data(outside_data):
    result = identify_recording(outside_data / "bags" / "tb3_real_teleop", SignalOptions(), "tb3")
    model = result.robot.model
    assert result.trace.holdout_start_s == pytest.approx(0.6 * 114.9, abs=1)
    assert not result.fit_warnings
    assert result.errors["holdout_error_deg"] <= 0.85
    assert (model.gain, model.lag_s + model.delay_s) == pytest.approx((0.9, 0.15), abs=0.03)
    assert result.robot.max_yaw_rate <= 0.7
    assert {"rate_limit", "accel_limit", "dead_band"} <= set(result.undetermined)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "gain"),
    [
        ("bags/neato_sim_square", 1.0),
        ("nav2/tb3_dwb/rec_11.db3", 1.0),
        ("nav2/tb3_dwb/rec_21.db3", 1.0),
        ("nav2/tb3_dwb/rec_5.db3", 1.0),
        ("logs/warthog.csv", 0.52),
    ],
)
def test_fit_tolerates_collisions_discontinuities_and_held_commands(outside_data, name, gain):
    result = identify_recording(outside_data / name, SignalOptions(), "robot")
    assert (result.robot.model.gain, result.fit_warnings) == (pytest.approx(gain, rel=0.05), [])


@pytest.mark.long
def test_fit_of_a_robot_with_mostly_saturated_commands(outside_data):
    result = identify_recording(outside_data / "logs" / "husky.csv", SignalOptions(), "husky")
    assert result.robot.achievable_rate < 1
    assert result.errors["holdout_error_deg"] < result.errors["obedient_error_deg"] / 10
