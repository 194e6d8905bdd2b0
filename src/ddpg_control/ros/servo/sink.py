"""Publishes the guard's and the watchdog's commands to an arm's forward position controller."""

import json
from collections.abc import Sequence
from functools import partial

import numpy as np
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray, String

from ddpg_control.launcher import parent_monitor, topics
from ddpg_control.launcher.settings import GuardNodeSettings, WatchdogSettings
from ddpg_control.ros.guarded.sink import COMMAND_QOS, Failsafe
from ddpg_control.ros.joint.layout import LayoutVerifier
from ddpg_control.ros.joint.messages import pack_array
from ddpg_control.ros.joint.sink import ForwardControllerSink, get_heartbeat_timeout_s
from ddpg_control.ros.node import LATCHED_QOS, LATEST_QOS, Node
from ddpg_control.ros.servo.messages import (
    JointStateEncoder,
    order_joints,
    unpack_measurement,
    unpack_rows,
)
from ddpg_control.safety.monitor import Command, Sample, is_finite
from ddpg_control.safety.servo.envelope import ServoEnvelope, create_sample


def find_controller_fault(
    arm_names: Sequence[str], expected: Sequence[str], joints: Sequence[str], interface: str
) -> str:
    """Why a controller of `joints` cannot drive the arm. `expected` is the user's order, if any."""
    if interface not in ("", "position"):
        return f"commands the interface '{interface}', and not 'position'; set commands_topic"
    if missing := [name for name in arm_names if name not in joints]:
        return f"controls {', '.join(joints)}, and not '{missing[0]}'; set commands_topic"
    if expected and list(expected) != list(joints):
        return f"controls {', '.join(joints)}; leave out controller_joints"
    return ""


class ServoSink(ForwardControllerSink):
    """Its heartbeat is the array that was last sent."""

    envelope: ServoEnvelope
    loop_type, applied_type = Float64MultiArray, JointState
    measurement_topic, quantity_name = topics.SERVO_MEASUREMENT, "pose"
    classical_node, policy_node = "servo_controller", "servo_policy"
    retains_setpoint = False

    def __init__(self, node: Node[GuardNodeSettings]) -> None:
        super().__init__(node, Float64MultiArray, topics.COMMANDS)
        settings, robot = node.settings, node.robot
        self.envelope = ServoEnvelope(robot, settings.blocked_travel, settings.lockstep)
        self.heartbeat_timeout_s = get_heartbeat_timeout_s(settings.stale_s, robot.period)
        self._arm_names, self._given_names = robot.names, settings.controller_joints or ()
        remedy = f"give its order, as in controller_joints:={','.join(robot.names)}"
        self._layout = LayoutVerifier(
            node.ros,
            self._pub.topic_name,
            partial(find_controller_fault, robot.names, self._given_names),
            "" if self._given_names else remedy,
        )
        self._layout.is_verified = settings.lockstep
        self._indices: list[int] = []
        """For each element of the controller's array, its index in the nodes' vectors."""
        self._needs_heartbeat = True
        self._joints_pub = node.create_publisher(String, topics.SERVO_JOINTS, LATCHED_QOS)
        self._heartbeat_pub = node.create_publisher(Float64MultiArray, topics.HEARTBEAT, LATEST_QOS)
        if parent_monitor.is_restarted():
            node.subscribe(
                Float64MultiArray, topics.COMMANDS, self._inherit_command, LATEST_QOS, wakeup=False
            )

    def is_subscribed(self) -> bool:
        return super().is_subscribed() and self.is_ready()

    def is_ready(self) -> bool:
        """Whether the order of the controller's joints is known. It is then published once."""
        if self._layout.is_verified and not self._indices:
            controller_names = self._layout.joints or self._given_names or self._arm_names
            names = order_joints(self._arm_names, controller_names)
            self._indices = [names.index(name) for name in controller_names]
            self._encoder = JointStateEncoder(names)
            self._joints_pub.publish(String(data=json.dumps(controller_names)))
        return bool(self._indices)

    def decode_sample(self, raw: bytes) -> Sample:
        stamp, position, _, window = unpack_measurement(raw, len(self._indices))
        return create_sample(stamp, position, window)

    def decode_command(self, raw: bytes) -> tuple[int, np.ndarray]:
        stamp, rows = unpack_rows(raw)
        return stamp, rows[0] if rows.shape[1] == len(self._arm_names) else np.array([np.nan])

    def publish_applied(self, command: Command, measurement_stamp: int) -> None:
        self._applied_pub.publish(self._encoder.encode_message(measurement_stamp, command.value))

    def publish_command(self, command: Command, measurement_stamp: int) -> None:
        """The heartbeat follows at once, so that the watchdog never repeats an older command."""
        self._pub.publish(array := pack_array(command.value[self._indices]))
        if not self._node.settings.lockstep:
            self._heartbeat_pub.publish(array)
        self._needs_heartbeat = False

    def publish_heartbeat(self) -> bool:
        if (command := self.envelope.command) is not None and self._needs_heartbeat:
            self._heartbeat_pub.publish(pack_array(command[self._indices]))
        self._needs_heartbeat = True
        return command is not None

    def _inherit_command(self, message: Float64MultiArray) -> None:
        """After a restart, adopt the command that the watchdog repeats."""
        values = np.array(message.data)
        is_valid = 0 < len(values) == len(self._indices) and is_finite(values)
        if self.envelope.command is None and is_valid:
            self.envelope.command = values[np.argsort(self._indices)]


class ServoFailsafe(Failsafe):
    """Repeats the guard's last command, for a driver with a timeout and for a restarted guard."""

    def __init__(self, node: Node[WatchdogSettings]) -> None:
        self.period = node.robot.period
        self.timeout_s = get_heartbeat_timeout_s(node.settings.stale_s, self.period)
        self.publisher = node.create_publisher(Float64MultiArray, topics.COMMANDS, COMMAND_QOS)

    def on_heartbeat(self, heartbeat: Float64MultiArray, age_s: float) -> None:
        self._command = heartbeat

    def publish_stop(self, is_shutting_down: bool) -> bool:
        self.publisher.publish(self._command)
        return True
