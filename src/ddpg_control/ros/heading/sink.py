"""Publishes the guard's and the watchdog's commands to a ground robot's base, as Twist messages."""

from functools import partial
from typing import Any

from nav_msgs.msg import Odometry
from sensor_msgs.msg import Imu

from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import GuardNodeSettings, WatchdogSettings
from ddpg_control.recordings.cdr import read_stamp
from ddpg_control.ros import introspection
from ddpg_control.ros.clock import SkewEstimator, compute_command_stamp
from ddpg_control.ros.executor import TICK_S
from ddpg_control.ros.guarded.sink import COMMAND_QOS, CommandSink, Failsafe
from ddpg_control.ros.messages import (
    SECOND,
    MessageInfo,
    get_age,
    get_twist_type,
    set_stamp,
    to_nanoseconds,
)
from ddpg_control.ros.node import LATEST_QOS, OK, WARN, Node
from ddpg_control.safety.guard import HEARTBEAT_TIMEOUT_S
from ddpg_control.safety.heading import STOP, HeadingEnvelope
from ddpg_control.safety.monitor import Command


class TwistSink(CommandSink):
    """Its heartbeat is the stop command itself."""

    heartbeat_timeout_s, topic_argument = HEARTBEAT_TIMEOUT_S, "cmd_vel_topic"

    def __init__(self, node: Node[GuardNodeSettings]) -> None:
        settings = node.settings
        twist_type = get_twist_type(settings.stamped)
        super().__init__(node, twist_type, topics.CMD_VEL)
        self.envelope = HeadingEnvelope(settings.divergence, node.robot, settings.lockstep)
        self._message = twist_type()
        self._odom_skew, self._imu_skew = SkewEstimator(), SkewEstimator()
        if not settings.lockstep:
            self._heartbeat_pub = node.create_publisher(twist_type, topics.HEARTBEAT, LATEST_QOS)
        if settings.stamped:
            self._message.header.frame_id = "base_link"
        if settings.stamped and not settings.lockstep:
            for msg_type, topic, estimator in (
                (Odometry, topics.ODOM, self._odom_skew),
                (Imu, topics.IMU, self._imu_skew),
            ):
                callback = partial(self._on_stamped_message, estimator)
                node.subscribe(msg_type, topic, callback, LATEST_QOS, wakeup=False, raw=True)

    def publish_command(self, command: Command, measurement_stamp: int) -> None:
        """In lockstep a command has the stamp of the measurement that it was computed from."""
        stamp = measurement_stamp if self._node.settings.lockstep else self._compute_stamp()
        self._pub.publish(self._fill_message(command, stamp))

    def publish_heartbeat(self) -> bool:
        self._heartbeat_pub.publish(self._fill_message(STOP, self._compute_stamp()))
        return True

    def report_faults(self, has_subscriber: bool) -> None:
        super().report_faults(has_subscriber)
        warning = ""
        if abs(self._odom_skew.skew_s) > 0:
            warning = "the odometry's clock differs from ours, so commands are stamped by that one"
        elif compute_command_stamp(1, self._odom_skew.skew_s, self._imu_skew.skew_s) == 0:
            warning = "the IMU's clock differs from ours, so commands go out with a zero stamp"
        self._node.set_status(WARN if warning else OK, warning, "clock")

    def _diagnose_msg_type(self) -> str:
        return introspection.diagnose_twist_type(
            self._node.ros, self._pub, self._node.settings.stamped
        )

    def _on_stamped_message(self, estimator: SkewEstimator, raw: bytes, info: MessageInfo) -> None:
        estimator.update(read_stamp(raw), self._node.get_stamp(get_age(info)))

    def _compute_stamp(self) -> int:
        return compute_command_stamp(
            self._node.get_stamp(), self._odom_skew.skew_s, self._imu_skew.skew_s
        )

    def _fill_message(self, command: Command, stamp: int) -> Any:
        twist = self._message
        if self._node.settings.stamped:
            set_stamp(twist.header, stamp)
            twist = twist.twist
        twist.angular.z, twist.linear.x = float(command.value), float(command.speed)
        return self._message


class TwistFailsafe(Failsafe):
    """Republishes the last heartbeat to the base, with its stamp advanced."""

    timeout_s, period = HEARTBEAT_TIMEOUT_S, TICK_S

    def __init__(self, node: Node[WatchdogSettings]) -> None:
        self._node = node
        self.publisher = node.create_publisher(
            get_twist_type(node.settings.stamped), topics.CMD_VEL, COMMAND_QOS
        )

    def on_heartbeat(self, heartbeat: Any, age_s: float) -> None:
        self._stop_message, self._stamp_time = heartbeat, self._node.now()

    def publish_stop(self, is_shutting_down: bool) -> bool:
        message, now = self._stop_message, self._node.now()
        if hasattr(message, "header") and (stamp := to_nanoseconds(message.header)):
            set_stamp(message.header, stamp + round((now - self._stamp_time) * SECOND))
        self._stamp_time = now
        self.publisher.publish(message)
        return True
