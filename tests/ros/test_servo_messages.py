import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("rclpy")

from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from ddpg_control.control.servo.trajectory import Waypoints
from ddpg_control.errors import InputError
from ddpg_control.ros.joint.messages import decode_joint_state
from ddpg_control.ros.messages import to_nanoseconds
from ddpg_control.ros.servo import messages
from ddpg_control.ros.servo.sink import find_controller_fault

texts = st.text("ab_é", max_size=9)
name_lists = st.lists(texts, min_size=1, max_size=8)
stamps = st.integers(0, 2 * 10**18)


@given(stamps, name_lists, texts)
def test_joint_state_matches_ros_serialisation(stamp, names, frame):
    positions = np.linspace(-1, 2, len(names))
    message = deserialize_message(
        messages.JointStateEncoder(names).encode_message(stamp, positions), JointState
    )
    assert (to_nanoseconds(message.header), list(message.name)) == (stamp, names)
    message.header.frame_id, message.velocity = frame, [3.0]
    assert decode_joint_state(serialize_message(message)) == (tuple(names), tuple(positions), (3,))


@given(name_lists, texts, st.integers(1, 4))
def test_trajectory_matches_ros_serialisation(names, frame, count):
    expected = Waypoints(
        1.25 * np.arange(count), np.random.default_rng(0).normal(size=(count, 2, len(names)))
    )
    message = messages.create_trajectory(names, expected)
    message.header.frame_id, message.points[0].effort = frame, [1.0]
    decoded_names, waypoints = messages.decode_trajectory(serialize_message(message))
    assert decoded_names == tuple(names)
    np.testing.assert_equal(tuple(waypoints), tuple(expected))


def test_point_of_the_wrong_length_is_rejected():
    message = JointTrajectory(
        joint_names=["a", "b"], points=[JointTrajectoryPoint(positions=[1.0])]
    )
    with pytest.raises(InputError, match="point 0 has 1 positions"):
        messages.decode_trajectory(serialize_message(message))


@given(stamps, st.lists(st.floats(), max_size=12))
def test_rows_are_a_valid_array_and_any_array_is_decoded(stamp, values):
    rows = np.arange(6.0).reshape(3, 2)
    message = deserialize_message(messages.pack_rows(stamp, rows), Float64MultiArray)
    np.testing.assert_equal(messages.unpack_rows(serialize_message(message)), (stamp, rows))
    raw = serialize_message(Float64MultiArray(data=values))
    assert messages.unpack_measurement(raw, 2).position.shape == (2,)


@pytest.mark.parametrize(
    ("expected_order", "joints", "interface", "fault"),
    [
        ("", "gba", "position", ""),
        ("", "ab", "velocity", "not 'position'"),
        ("", "ag", "", "and not 'b'"),
        ("ab", "ba", "", "leave out controller_joints"),
    ],
)
def test_controller_must_take_the_arms_positions(expected_order, joints, interface, fault):
    actual = find_controller_fault("ab", expected_order, joints, interface)
    assert fault in actual
    assert bool(actual) == bool(fault)
