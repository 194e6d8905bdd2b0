import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("rclpy")

from geometry_msgs.msg import Twist, Vector3Stamped
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message, serialize_message

from ddpg_control.recordings.cdr import read_doubles, read_stamp
from ddpg_control.ros.messages import send_vector, set_stamp, to_nanoseconds

names = st.text("ab/é", max_size=20)
stamps = st.integers(0, 2 * 10**18)
numbers = st.floats(allow_nan=False)


@given(stamps, names, names, numbers, numbers)
def test_raw_decoding_matches_ros_serialisation(stamp, frame, child, x, rate):
    odom = Odometry(child_frame_id=child)
    set_stamp(odom.header, stamp)
    odom.header.frame_id, odom.pose.pose.position.x, odom.twist.twist.angular.z = frame, x, rate
    raw = serialize_message(odom)
    values = read_doubles(raw, 49, frame_count=2)
    assert (read_stamp(raw), values[0], values[6], values[48]) == (stamp, x, 1, rate)
    assert read_doubles(serialize_message(Twist(angular=odom.twist.twist.angular)), 6, 0)[5] == rate


@given(stamps, numbers, numbers, numbers)
def test_ros_deserialises_raw_vector(stamp, x, y, z):
    class RecordingPublisher(list):
        publish = list.append

    send_vector(publisher := RecordingPublisher(), stamp, x=x, y=y, z=z)
    message = deserialize_message(publisher[0], Vector3Stamped)
    vector = message.vector
    assert (to_nanoseconds(message.header), vector.x, vector.y, vector.z) == (stamp, x, y, z)
