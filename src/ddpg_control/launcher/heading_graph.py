"""The part of a launch that is specific to a ground robot."""

from pathlib import PurePosixPath
from typing import Any

from ddpg_control.errors import InputError
from ddpg_control.launcher import topics
from ddpg_control.launcher.arguments import AnyArguments, ControlArguments
from ddpg_control.loops.loop import Loop

ARGUMENTS = (
    "imu_topic",
    "odom_topic",
    "cmd_vel_topic",
    "speed_topic",
    "heading_source",
    "stamped",
    "follow",
)
"""The launch arguments that apply only to this loop."""


def build_nodes(arguments: AnyArguments, loop: Loop) -> dict[str, dict[str, Any]]:
    """The nodes that interface with the robot, with their parameters."""
    stamped = {"stamped": arguments.stamped}
    sensor: dict[str, Any] = {"heading_source": arguments.heading_source}
    if isinstance(arguments, ControlArguments) and arguments.follow:
        _check_follow_topic(arguments)
        sensor |= {"follow": True, **stamped}
    simulator = {"car_sim": {"viewer": arguments.viewer, **stamped}} if arguments.sim else {}
    return simulator | {"heading_sensor": sensor, "guard": {**stamped}, "watchdog": stamped}


def get_recorded_types(arguments: ControlArguments) -> dict[str, str]:
    """The type of each recorded topic that is specific to a ground robot."""
    twist = topics.get_twist_type_name(arguments.stamped)
    return {
        topics.IMU: "sensor_msgs/msg/Imu",
        topics.ODOM: "nav_msgs/msg/Odometry",
        topics.CMD_VEL: twist,
    } | ({topics.FOLLOW: twist} if arguments.follow else {})


def _check_follow_topic(arguments: ControlArguments) -> None:
    """Reject following the guard's own output, which would be an endless feedback loop."""
    namespace = PurePosixPath("/", arguments.namespace or "")
    if namespace / (arguments.follow or "") == namespace / arguments.cmd_vel_topic:
        raise InputError(
            f"follow:={arguments.follow} is the topic that the robot is commanded on; have the "
            "source publish on another one, or give the base's own as cmd_vel_topic:="
        )
