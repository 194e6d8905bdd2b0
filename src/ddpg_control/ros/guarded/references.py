"""A time-varying reference: its velocity source, and its subscriber in the other nodes."""

import math
import time
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import Vector3Stamped
from rclpy.qos import QoSProfile

from ddpg_control.control.follow import compute_velocity_scale
from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import SensorSettings
from ddpg_control.recordings.cdr import read_doubles, read_stamp
from ddpg_control.ros import introspection
from ddpg_control.ros.messages import SECOND, MessageInfo, get_twist_type
from ddpg_control.ros.node import ERROR, LATEST_QOS, OK, WARN, Node

SCALING_WARNING_DURATION_S = 2.0
"""How long the warning stays on `/diagnostics` after the last scaled command."""


class ReferenceListener:
    """Reads the reference that the sensor node sends just before each measurement."""

    def __init__(self, node: Node[Any]) -> None:
        self._max_age_ns = 2.5 * node.robot.period * SECOND
        self._stamp, self._values = 0, (0.0, 0.0)
        qos = QoSProfile(depth=1)
        self._sub = node.subscribe(
            Vector3Stamped, node.topics.reference, self._on_message, qos, wakeup=False, raw=True
        )

    def get_values(self, stamp: int) -> tuple[float, float]:
        """The forward speed and the rate for the measurement at `stamp`; zeros if unknown."""
        self._sub.take_message()
        return self._values if abs(stamp - self._stamp) < self._max_age_ns else (0.0, 0.0)

    def _on_message(self, raw: bytes) -> None:
        speed, rate, _ = read_doubles(raw, 3)
        if math.isfinite(speed + rate):
            self._stamp, self._values = read_stamp(raw), (speed, rate)


class VelocitySource:
    """Subscribes to the `follow:=` topic, and calls `on_command(was_moving)` for each message."""

    def __init__(self, node: Node[SensorSettings], on_command: Callable[[bool], None]) -> None:
        self._node, self._on_command = node, on_command
        self._type = get_twist_type(node.settings.stamped)
        self.speed = self.yaw_rate = 0.0
        self.expiry_time = math.inf
        """When the last command expires, on the loop's clock; infinite if it was a stop."""
        self.is_enabled = False
        """While false, every command counts as a stop."""
        self._scaled_time = -math.inf
        node.subscribe(self._type, topics.FOLLOW, self._on_message, LATEST_QOS)

    @property
    def is_moving(self) -> bool:
        return self.expiry_time < math.inf

    def stop(self) -> None:
        self.speed, self.yaw_rate, self.expiry_time = 0.0, 0.0, math.inf

    def run_diagnostics(self) -> None:
        fault = introspection.diagnose_publishers(
            self._node.ros, topics.FOLLOW, self._type, reliable=False
        )
        self._node.set_status(ERROR if fault else OK, fault and f"{fault}; see stamped:=", "follow")
        if time.monotonic() - self._scaled_time > SCALING_WARNING_DURATION_S:
            self._node.set_status(OK, "", "limits")

    def _on_message(self, message: Any, info: MessageInfo) -> None:
        """A command that is zero, not finite, or older than `follow_timeout_s`, is a stop."""
        twist, node, was_moving = getattr(message, "twist", message), self._node, self.is_moving
        speed, yaw_rate, timeout_s = (
            twist.linear.x,
            twist.angular.z,
            node.settings.follow_timeout_s,
        )
        age_s = (time.time_ns() - info["received_timestamp"]) / SECOND
        is_valid = math.isfinite(speed + yaw_rate) and age_s < timeout_s and self.is_enabled
        scale = compute_velocity_scale(node.robot, speed, yaw_rate) if is_valid else 0.0
        if scale and (speed or yaw_rate):
            self.speed, self.yaw_rate = scale * speed, scale * yaw_rate
            self.expiry_time = node.now() + timeout_s
        else:
            self.stop()
        self._on_command(was_moving)
        if is_valid and scale < 1:
            self._scaled_time = time.monotonic()
            node.set_status(
                WARN,
                f"the source exceeds the robot's limits ({node.robot.max_speed:g} m/s, "
                f"{node.robot.achievable_rate:.3g} rad/s, or its wheel speed); speed and yaw "
                "rate are scaled together to keep the turning radius",
                "limits",
            )
        if twist.linear.y:
            node.set_status(
                WARN, "the source asks for sideways speed, which is not passed on", "sideways"
            )
