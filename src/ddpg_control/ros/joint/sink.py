"""Publishes the guard's and the watchdog's commands to a joint's controller, as arrays."""

import math
import time

from geometry_msgs.msg import Vector3Stamped
from std_msgs.msg import Float64MultiArray

from ddpg_control.control.joint.sensing import compute_joint_timeout
from ddpg_control.launcher import parent_monitor, topics
from ddpg_control.launcher.arguments import AUTO_LAYOUT, OWN_SLOT
from ddpg_control.launcher.settings import GuardNodeSettings, WatchdogSettings
from ddpg_control.ros.executor import TICK_S
from ddpg_control.ros.guarded.link import decode_sample
from ddpg_control.ros.guarded.sink import COMMAND_QOS, CommandSink, Failsafe
from ddpg_control.ros.joint.layout import LayoutVerifier, find_layout_fault
from ddpg_control.ros.joint.messages import CommandArray, pack_array
from ddpg_control.ros.messages import MessageInfo, get_age
from ddpg_control.ros.node import ERROR, LATEST_QOS, OK, Node
from ddpg_control.safety.joint.envelope import JointEnvelope
from ddpg_control.safety.joint.hold import Hold
from ddpg_control.safety.joint.supervisor import Supervisor
from ddpg_control.safety.monitor import Command
from ddpg_control.sim.joint.environment import adapt_to_step_test

INHERIT_TIMEOUT_S = 1.0
"""How long a restarted guard waits for the command with which the watchdog holds the joint."""


def get_heartbeat_timeout_s(stale_s: float, period: float) -> float:
    return compute_joint_timeout(stale_s, period) + TICK_S


class ForwardControllerSink(CommandSink):
    """Commands a `forward_command_controller`, once its subclass's `_layout` is verified."""

    topic_argument = "commands_topic"
    _layout: LayoutVerifier

    def is_subscribed(self) -> bool:
        """Whether a controller subscribes, and is known to take the array's layout."""
        has_subscriber, layout = super().is_subscribed(), self._layout
        if has_subscriber and not layout.is_verified:
            layout.poll()
            self._node.set_status(ERROR if layout.fault else OK, layout.fault, "layout")
        return has_subscriber and layout.is_verified

    def report_faults(self, has_subscriber: bool) -> None:
        super().report_faults(has_subscriber or super().is_subscribed())


class ArraySink(ForwardControllerSink):
    """Its heartbeat is the serialised `Hold`, which the watchdog restores."""

    envelope: JointEnvelope

    def __init__(self, node: Node[GuardNodeSettings]) -> None:
        super().__init__(node, Float64MultiArray, topics.COMMANDS)
        settings, setup = node.settings, node.loop.setup
        setup = adapt_to_step_test(setup) if settings.lockstep else setup
        self.envelope = JointEnvelope(settings, node.robot, setup, settings.lockstep)
        self.heartbeat_timeout_s = get_heartbeat_timeout_s(settings.stale_s, setup.period)
        self._array = CommandArray(settings.command_array)
        layout, joint = settings.command_array, node.robot.joint.name
        remedy = f"if it takes this joint alone, set command_array:={OWN_SLOT}"
        self._layout = LayoutVerifier(
            node.ros,
            self._pub.topic_name,
            lambda joints, _: find_layout_fault(layout, joint, joints),
            remedy if layout == AUTO_LAYOUT else "",
        )
        self._layout.is_verified = settings.lockstep
        self._inherit_sub = None
        if not settings.lockstep:
            self._heartbeat_pub = node.create_publisher(
                Float64MultiArray, topics.HEARTBEAT, LATEST_QOS
            )
            self._inherit_sub = node.subscribe(
                Float64MultiArray, topics.COMMANDS, self._on_previous_command, LATEST_QOS
            )
        self._inherit_deadline = (
            time.monotonic() + INHERIT_TIMEOUT_S * parent_monitor.is_restarted()
        )

    def is_ready(self) -> bool:
        """While False, the guard drops measurements, and so sends neither command nor heartbeat."""
        if not self._layout.is_verified:
            return False
        if self._inherit_sub and time.monotonic() >= self._inherit_deadline:
            self._inherit_sub.wakeup, self._inherit_sub = False, None
        return self._inherit_sub is None

    def publish_command(self, command: Command, measurement_stamp: int) -> None:
        self._pub.publish(self._array.encode_message(command.value))

    def publish_heartbeat(self) -> bool:
        hold = self.envelope.hold
        if is_known := hold.has_state and bool(hold.commands):
            self._heartbeat_pub.publish(pack_array(hold.serialize(self._node.now())))
        return is_known

    def _on_previous_command(self, message: Float64MultiArray) -> None:
        if self._inherit_sub:
            self.envelope.inherit_command(self._array.get_command(message.data))
            self._inherit_deadline = -math.inf


class ArrayFailsafe(Failsafe):
    """Holds the joint as the guard would have, on the sensor node's measurements."""

    def __init__(self, node: Node[WatchdogSettings]) -> None:
        self._node, self.period, stale_s = node, node.robot.period, node.settings.stale_s
        self.timeout_s = get_heartbeat_timeout_s(stale_s, self.period)
        timeout_s = compute_joint_timeout(stale_s, self.period)
        self._hold = Hold(node.robot, node.loop.setup, timeout_s)
        self._supervisor = Supervisor(node.robot, node.loop.setup, self._hold, timeout_s)
        self._array = CommandArray(node.settings.command_array)
        self.publisher = node.create_publisher(Float64MultiArray, topics.COMMANDS, COMMAND_QOS)
        self._sub = node.subscribe(
            Vector3Stamped, node.topics.error, self._on_sample, LATEST_QOS, wakeup=False, raw=True
        )
        self._is_finished = self._is_holding = False

    def on_heartbeat(self, heartbeat: Float64MultiArray, age_s: float) -> None:
        self._hold.restore(self._node.now() - age_s, heartbeat.data)
        self._is_holding = False
        self._is_finished = False

    def publish_stop(self, is_shutting_down: bool) -> bool:
        if not self._is_holding:
            self._is_holding = True
            self._supervisor.resume_hold()
        self._sub.take_message()
        hold, now = self._hold, self._node.now()
        self._is_finished |= is_shutting_down and hold.is_at_rest(now)
        command = hold.get_final_command() if self._is_finished else hold.compute_command(now)
        hold.commands.add(now, command)
        self.publisher.publish(self._array.encode_message(command))
        return self._is_finished

    def _on_sample(self, raw: bytes, info: MessageInfo) -> None:
        if self._is_holding and not self._is_finished:
            sample, time_s = decode_sample(raw, wraps=False), self._node.now() - get_age(info)
            self._supervisor.record_measurement(time_s, sample.position, sample.rate)
