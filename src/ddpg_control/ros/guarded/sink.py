"""The interfaces through which the guard and the watchdog command a loop's hardware."""

import time
from typing import Any

from geometry_msgs.msg import Vector3Stamped
from rclpy.duration import Duration
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile

from ddpg_control.control.values import Values
from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import GuardNodeSettings
from ddpg_control.ros import introspection
from ddpg_control.ros.guarded.link import decode_sample
from ddpg_control.ros.messages import decode_z, send_vector
from ddpg_control.ros.node import DISCOVERY_S, ERROR, LOSSLESS_QOS, OK, WARN, Node
from ddpg_control.safety.monitor import Command, Envelope, Sample

COMMAND_QOS = QoSProfile(depth=10)
"""A short queue, so that a base behind a slow link is not sent stale commands."""


class CommandSink:
    """Publishes the guard's commands, and a heartbeat that specifies how to stop the robot.

    It also decodes the guard's inputs. The defaults are those of a loop with one axis.
    """

    envelope: Envelope
    heartbeat_timeout_s: float
    topic_argument: str
    """The launch argument that names the topic of the commands."""
    loop_type: type = Vector3Stamped
    """The message type of the measurements and of the controllers' commands."""
    applied_type: type = Vector3Stamped
    classical_node, policy_node = "pid", "policy"
    retains_setpoint = True
    """Whether the sensor node keeps its setpoint through a stop."""

    def __init__(self, node: Node[GuardNodeSettings], msg_type: type, topic: str) -> None:
        self._node, settings = node, node.settings
        qos = LOSSLESS_QOS if settings.lockstep else COMMAND_QOS
        self._pub = node.create_publisher(msg_type, topic, qos)
        self._applied_pub = node.create_publisher(self.applied_type, topics.APPLIED)
        has_recorder = "recorder" in settings.peers
        self._has_subscriber = introspection.SubscriberDetector(node.ros, self._pub, has_recorder)
        name = node.ros.get_fully_qualified_name()
        self._find_conflicts = introspection.ConflictDetector(name, "watchdog" in settings.peers)
        self._grace_end = time.monotonic() + DISCOVERY_S

    @property
    def measurement_topic(self) -> str:
        return self._node.topics.error

    @property
    def quantity_name(self) -> str:
        return self._node.loop.axis.name

    def decode_sample(self, raw: bytes) -> Sample:
        return decode_sample(raw, self._node.loop.axis.wraps)

    def decode_command(self, raw: bytes) -> tuple[int, Values]:
        """Return a controller's command, after the stamp of its measurement."""
        return decode_z(raw)

    def publish_applied(self, command: Command, measurement_stamp: int) -> None:
        transient = self.envelope.get_stop_transient(command.value)
        send_vector(self._applied_pub, measurement_stamp, x=transient, z=command.value)

    @property
    def subscriber_count(self) -> int:
        return self._pub.get_subscription_count()

    def is_subscribed(self) -> bool:
        """Whether the hardware subscribes to the commands."""
        return self._has_subscriber()

    def is_ready(self) -> bool:
        """Whether the guard may start to process measurements."""
        return True

    def publish_command(self, command: Command, measurement_stamp: int) -> None:
        """`measurement_stamp` (ns) is that of the measurement that `command` was computed from."""
        raise NotImplementedError

    def publish_heartbeat(self) -> bool:
        """Returns False, and publishes nothing, while it is unknown how to stop the robot."""
        raise NotImplementedError

    def flush(self) -> None:
        self._pub.wait_for_all_acked(Duration(seconds=0.3))

    def report_faults(self, has_subscriber: bool) -> None:
        """Report a wrong message type, a missing subscriber, or conflicting publishers."""
        node, fault = self._node, self._diagnose_msg_type()
        if not (fault or has_subscriber) and time.monotonic() > self._grace_end:
            fault = introspection.diagnose_no_subscriber(node.ros, self._pub, self.topic_argument)
        node.set_status(ERROR if fault else OK, fault, "base")
        topic = self._pub.topic_name
        publishers = introspection.list_node_names(node.ros.get_publishers_info_by_topic(topic))
        conflicts = self._find_conflicts(publishers)
        fault = f"rival publisher on {topic}: {', '.join(conflicts)}" if conflicts else ""
        node.set_status(WARN if conflicts else OK, fault, "rivals")

    def _diagnose_msg_type(self) -> str:
        return ""


class Failsafe:
    """Stops the robot for the watchdog, as the last heartbeat specified."""

    publisher: Publisher
    timeout_s: float
    """The heartbeat timeout, after which it takes over."""
    period: float
    """The interval between its commands, s."""

    def on_heartbeat(self, heartbeat: Any, age_s: float) -> None:
        raise NotImplementedError

    def publish_stop(self, is_shutting_down: bool) -> bool:
        """Publish one command, and return whether it is a valid final command."""
        raise NotImplementedError
