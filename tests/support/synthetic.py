"""Bags of known signals, written by third-party libraries."""

from dataclasses import fields
from functools import cache

import numpy as np
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_typestore
from transforms3d.euler import euler2quat

EPOCH = 1_700_000_000
IMU, ODOMETRY = "sensor_msgs/msg/Imu", "nav_msgs/msg/Odometry"


@cache
def load_typestore(ros1=False):
    return get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)


def create_empty_message(message_type, ros1=False):
    values = []
    for _, (node, detail) in load_typestore(ros1).fielddefs[message_type][1]:
        if node == Nodetype.NAME:
            values.append(create_empty_message(detail, ros1))
        elif node == Nodetype.ARRAY:
            values.append(np.zeros(detail[1]))
        else:
            values.append("" if detail[0] == "string" else 0)
    return load_typestore(ros1).types[message_type](*values)


def create_message(message_type, stamp=0.0, frame="base", ros1=False):
    ros_message = create_empty_message(message_type, ros1)
    if any(field.name == "header" for field in fields(ros_message)):
        ros_message.header.stamp.sec, ros_message.header.stamp.nanosec = divmod(
            to_nanoseconds(stamp), 10**9
        )
        ros_message.header.frame_id = frame
    return ros_message


def to_nanoseconds(seconds):
    return round(seconds * 1e6) * 1000


def to_quaternion(yaw, roll=0.0, pitch=0.0):
    return np.roll(euler2quat(roll, pitch, yaw), -1)


def create_imu(stamp, quaternion, gyro=(0, 0, 0), **options):
    ros_message = create_message(IMU, stamp, **options)
    q, w = ros_message.orientation, ros_message.angular_velocity
    (q.x, q.y, q.z, q.w), (w.x, w.y, w.z) = quaternion, gyro
    return ros_message


def create_odometry(stamp, yaw, rate=0.0, child="base_link", **options):
    ros_message = create_message(ODOMETRY, stamp, **options)
    q = ros_message.pose.pose.orientation
    q.x, q.y, q.z, q.w = to_quaternion(yaw)
    ros_message.child_frame_id, ros_message.twist.twist.angular.z = child, rate
    return ros_message


def create_twist(rate, stamp=None):
    ros_message = create_message(
        "geometry_msgs/msg/Twist" + "Stamped" * (stamp is not None), stamp or 0
    )
    getattr(ros_message, "twist", ros_message).angular.z = rate
    return ros_message


def create_scalar(data):
    message_type = "String" if isinstance(data, str) else "Float64"
    return load_typestore().types[f"std_msgs/msg/{message_type}"](data)


def create_rows(time, heading, setpoints=(), commands=(), guard=(), rate=None, stamps=None):
    """(topic, log time, message) rows. The lists hold (time, value) pairs."""
    rate = np.gradient(np.unwrap(heading), time) if rate is None else rate
    stamps = EPOCH + time if stamps is None else stamps
    rows = [
        ("/odom", log_time_s, create_odometry(*sample))
        for log_time_s, *sample in zip(time, stamps, heading, rate, strict=True)
    ]
    rows += [
        ("/heading/setpoint", log_time_s, create_scalar(float(setpoint)))
        for log_time_s, setpoint in setpoints
    ]
    rows += [("/cmd_vel", log_time_s, create_twist(command)) for log_time_s, command in commands]
    rows += [("/guard/active", log_time_s, create_scalar(text)) for log_time_s, text in guard]
    return sorted(rows, key=lambda row: row[1])


def create_step_rows(sizes_deg, lag=0.3, hold=4.0, **options):
    """First-order responses to one setpoint after another."""
    time = np.arange(0, 1 + hold * len(sizes_deg), 0.05)
    start_times, sizes = 1 + hold * np.arange(len(sizes_deg)), np.radians(sizes_deg)
    heading = sizes @ -np.expm1(
        -np.maximum(time - start_times[:, None], 0) / np.reshape(lag, (-1, 1))
    )
    return create_rows(time, heading, zip(start_times, sizes.cumsum(), strict=True), **options)


def write_mcap(path, rows, finish=True, little_endian=True, version=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        writer, channels = McapWriter(file, **options), {}
        writer.start("ros2")
        if version:
            writer.add_metadata("ddpg_control", {"format": str(version)})
        for topic, log_time_s, ros_message in rows:
            message_type, data = (
                ros_message if isinstance(ros_message, tuple) else (ros_message.__msgtype__, None)
            )
            if data is None:
                data = bytes(
                    load_typestore().serialize_cdr(
                        ros_message, message_type, little_endian=little_endian
                    )
                )
            if topic not in channels:
                schema = writer.register_schema(message_type, "ros2msg", b"")
                channels[topic] = writer.register_channel(topic, "cdr", schema)
            log_time_ns = EPOCH * 10**9 + to_nanoseconds(log_time_s)
            writer.add_message(channels[topic], log_time_ns, data, log_time_ns)
        if finish:
            writer.finish()
    return path


def write_rosbag(path, rows, ros1=False, compression=None, **options):
    """Write a rosbag2 directory with metadata, or a ROS 1 file."""
    writer = rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=8, **options)
    if compression:
        writer.set_compression(compression, rosbag2.CompressionFormat.ZSTD)
    types, connections = load_typestore(ros1), {}
    serialize = types.serialize_ros1 if ros1 else types.serialize_cdr
    with writer:
        for topic, log_time_s, ros_message in rows:
            if topic not in connections:
                connections[topic] = writer.add_connection(
                    topic, ros_message.__msgtype__, typestore=types
                )
            log_time_ns = EPOCH * 10**9 + to_nanoseconds(log_time_s)
            writer.write(
                connections[topic], log_time_ns, serialize(ros_message, ros_message.__msgtype__)
            )
    return path
