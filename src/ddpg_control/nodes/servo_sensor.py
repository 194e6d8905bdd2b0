"""Publishes an arm's positions and its reference once per period."""

import json
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from rclpy.qos import QoSProfile
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray, String
from trajectory_msgs.msg import JointTrajectory

from ddpg_control.control.servo.reference import ReferenceGenerator, select_rest_pose
from ddpg_control.control.servo.sensing import ArmTracker
from ddpg_control.errors import InputError
from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import ServoSensorSettings
from ddpg_control.recordings.cdr import read_stamp
from ddpg_control.ros import introspection
from ddpg_control.ros.guarded.sensor import SensorNode
from ddpg_control.ros.joint.messages import decode_joint_state
from ddpg_control.ros.messages import SECOND, MessageInfo, get_age
from ddpg_control.ros.node import JOINT_STATE_QOS, LATCHED_QOS, LATEST_QOS, OK, WARN, run_node
from ddpg_control.ros.servo.messages import (
    JointStateEncoder,
    decode_trajectory,
    order_joints,
    pack_rows,
)
from ddpg_control.safety.status import NO_BASE, Status

WARNING_DURATION_S = 3.0
"""How long a warning about an input stays on `/diagnostics`, and suppresses the next one."""
MAX_INPUT_AGE_S = 0.5
"""An input that has waited longer in the queue of a stalled node is dropped."""


class ServoSensor(SensorNode[ServoSensorSettings]):
    """A stop of the guard discards the motion, and input is rejected until the stop ends."""

    name = "servo_sensor"
    source_arguments = "joint_states_topic"
    quantity_name = "the arm's pose"
    setpoint_type, needs_reliable_setpoints = Float64MultiArray, False

    def __init__(self) -> None:
        super().__init__()
        settings = self.settings
        self._tracker = ArmTracker(self.robot, settings.stale_s)
        self._set_layout(settings.controller_joints or self.robot.names)
        self._guard_status, self._warning_end = NO_BASE, 0.0
        self._episode_trajectory = b""
        self._measurement_pub = self.create_publisher(Float64MultiArray, topics.SERVO_MEASUREMENT)
        self._reference_pub = self.create_publisher(JointState, self.topics.reference)
        if settings.lockstep:
            self.subscribe(
                JointTrajectory, topics.TRAJECTORY, self._on_episode_trajectory, raw=True
            )
        else:
            self._guard_subs = [
                self.subscribe(String, topics.SERVO_JOINTS, self._on_layout, LATCHED_QOS),
                self.subscribe(String, topics.ACTIVE, self._on_guard_status, LATCHED_QOS),
            ]
            self._applied_sub = self.subscribe(
                JointState, topics.APPLIED, self._on_applied, LATEST_QOS, wakeup=False, raw=True
            )
            on_trajectory = partial(self._on_input, self._follow_trajectory)
            on_array = partial(self._on_input, self._follow_array)
            on_named = partial(self._on_input, self._follow_named_setpoint)
            self.subscribe(
                JointTrajectory, topics.TRAJECTORY, on_trajectory, QoSProfile(depth=10), raw=True
            )
            self.subscribe(Float64MultiArray, self.topics.setpoint, on_array, LATEST_QOS)
            self.subscribe(JointState, topics.NAMED_SETPOINT, on_named, JOINT_STATE_QOS, raw=True)
        self.subscribe_to_source(JointState, topics.JOINT_STATES, JOINT_STATE_QOS)

    def run_diagnostics(self) -> None:
        super().run_diagnostics()
        fault = introspection.diagnose_publishers(self.ros, topics.TRAJECTORY, JointTrajectory)
        self.set_status(WARN if fault else OK, fault, "trajectory")
        if time.monotonic() > self._warning_end:
            self.set_status(OK, "", "input")

    def close(self) -> None:
        """The guard needs measurements until a blocked joint has retreated."""
        self.wait_for_peer_exit("guard")

    def _set_layout(self, controller_names: Sequence[str]) -> None:
        self._controller_names = tuple(controller_names)
        names = order_joints(self.robot.names, controller_names)
        self._generator = ReferenceGenerator(self.robot, names, self.settings.preview_steps)
        self._applied = np.full(len(names), np.nan)
        self._encoder = JointStateEncoder(names)

    def _on_layout(self, message: String) -> None:
        if (names := tuple(json.loads(message.data))) != self._controller_names:
            self._set_layout(names)

    def _on_guard_status(self, message: String) -> None:
        self._guard_status = Status.parse(message.data)
        if self._guard_status.is_stopped:
            self._generator.clear()

    def _on_applied(self, raw: bytes) -> None:
        names, positions, _ = decode_joint_state(raw)
        if names == self._generator.names:
            self._applied = np.array(positions)

    def _on_input[Message](
        self, follow: Callable[[float, Message], None], message: Message, info: MessageInfo
    ) -> None:
        for subscription in self._guard_subs:
            subscription.drain_messages()
        try:
            if self._guard_status.is_stopped:
                raise InputError(f"the guard is {self._guard_status}")
            if get_age(info) > MAX_INPUT_AGE_S:
                raise InputError(f"it was queued for more than {MAX_INPUT_AGE_S:g} s")
            self._update_rest_pose(now := self.now())
            follow(now, message)
        except InputError as error:
            self._warn(f"rejected a trajectory or setpoint: {error}")

    def _update_rest_pose(self, now: float) -> None:
        generator = self._generator
        position, _ = self._tracker.estimate_state(now, generator.names)
        compensated_count = 0 if self.settings.is_direct else len(self.robot.joints)
        generator.rest_pose = select_rest_pose(position, self._applied, compensated_count)

    def _warn(self, message: str) -> None:
        if time.monotonic() > self._warning_end:
            self._warning_end = time.monotonic() + WARNING_DURATION_S
            self.set_status(WARN, message, "input")

    def _follow_trajectory(self, now: float, raw: bytes) -> None:
        """As for `joint_trajectory_controller`, an empty one is a stop, and stamp 0 is now."""
        names, waypoints = decode_trajectory(raw)
        if waypoints is None:
            self._generator.clear()
            return
        if stamp := read_stamp(raw):
            waypoints.times[:] += (stamp - self.get_stamp()) / SECOND
        if delay_s := self._generator.follow_trajectory(now, names, waypoints):
            self._warn(f"delayed a trajectory by {delay_s:.2f} s, to reach its first point")

    def _follow_array(self, now: float, message: Float64MultiArray) -> None:
        """An empty array is a stop."""
        if message.data:
            self._generator.follow_setpoint(now, self._controller_names, np.array(message.data))
        else:
            self._generator.clear()

    def _follow_named_setpoint(self, now: float, raw: bytes) -> None:
        names, positions, _ = decode_joint_state(raw)
        self._generator.follow_setpoint(now, names, np.array(positions))

    def _on_episode_trajectory(self, raw: bytes) -> None:
        self._episode_trajectory = raw
        self._queue.flush()

    def _is_ready(self, is_first: bool) -> bool:
        """An episode of one measurement only reports the initial pose, and has no trajectory."""
        episode = self._queue.episode
        return episode.start == episode.end or bool(self._episode_trajectory)

    def _apply_episode(self, stamp: int, is_first: bool) -> None:
        if is_first and stamp < self._queue.episode.end:
            self._update_rest_pose(now := stamp / SECOND)
            self._generator.compute_window(now - self.robot.period)
            self._follow_trajectory(now, self._episode_trajectory)

    def _update_tracker(self, now: float, stamp: float, raw: bytes) -> bool:
        names, positions, _ = decode_joint_state(raw)
        arrival_time = now if self.settings.lockstep else now - self._age_s
        return self._tracker.update(arrival_time, stamp, names, positions)

    def _publish_measurement(self, now: float, stamp: int, fault: str = "") -> None:
        position, sensor_fault = self._tracker.estimate_state(now, self._generator.names)
        if fault := fault or sensor_fault:
            position[:] = np.nan
            self._generator.clear()
        if not self.settings.lockstep:  # In lockstep the guard applies every command unchanged.
            self._applied_sub.take_message()
        window = self._generator.compute_window(now)
        rows = np.concatenate([(position, self._applied), window])
        self._measurement_pub.publish(pack_rows(stamp, rows))
        if len(window):
            self._reference_pub.publish(self._encoder.encode_message(stamp, window[0]))
        self._report_fault(fault)


if __name__ == "__main__":
    run_node(ServoSensor)
