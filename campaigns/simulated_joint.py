"""A simulated joint as hardware, in real time, whose `joint_states` can be filtered."""

import math
import time
from collections import deque

from geometry_msgs.msg import Vector3Stamped
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64, Float64MultiArray

from campaigns.simulated_base import pass_through
from ddpg_control.loops.joint.loop import JointLoop
from ddpg_control.sim.plant import Condition
from tests.support.hardware import Hardware

STEP_S = 0.005


class SimulatedJoint(Hardware):
    """The second joint of three on `joint_states`, and the last of its controller's array.

    It advances by the wall clock, however late this process is, and each command acts from when
    it was sent.
    """

    def __init__(self, node, robot, seed=0, load=0.0, hertz=1 / STEP_S):
        self.robot, self.load, self.message_filter = robot, load, pass_through
        self._plant = JointLoop(robot.model_copy(update={"period": STEP_S})).plant
        self.reading = self._plant.reset(Condition(load), seed)
        self._time, self._effort, self._in_flight = time.time(), 0.0, deque()
        self.arrays = [(self._time, [0.0])]
        """Every command, with when it was sent."""
        self.max_position = self.max_speed = 0.0
        self.moved_at = self._time
        """When it was last faster than a twentieth of its limit."""
        self.last_state = self.error = None
        self._states = node.create_publisher(JointState, "joint_states", qos_profile_sensor_data)
        self.out = {
            topic: node.create_publisher(kind, topic, 10)
            for kind, topics in (
                (Float64, ("joint/setpoint",)),
                (Vector3Stamped, ("joint/error", "pid/command", "policy/command")),
            )
            for topic in topics
        }
        node.create_subscription(Vector3Stamped, "joint/error", self._on_error, 1, raw=True)
        super().__init__(node, hertz)

    @property
    def position(self):
        return self.reading.true_position

    @property
    def velocity(self):
        return self.reading.true_velocity

    @property
    def effort(self):
        return self.arrays[-1][1][-1]

    @property
    def still(self):
        return self._time - self.moved_at > 0.15

    def subscribe_commands(self):
        self._command_sub = self.node.create_subscription(
            Float64MultiArray, "commands", self._on_command, 1000
        )

    def publish_sensors(self):
        # The executor hands over one command for each tick, so a late process would fall behind.
        now = time.time()
        while message := self._command_sub.handle.take_message(Float64MultiArray, False):
            self._on_command(*message)
        while self._time + STEP_S <= now:
            self._time += STEP_S
            while self._in_flight and self._in_flight[0][0] <= self._time:
                self._effort = self._in_flight.popleft()[1]
            self.reading = self._plant.step(self._effort)
            self.max_position = max(self.max_position, abs(self.position))
            self.max_speed = max(self.max_speed, abs(self.velocity))
            if abs(self.velocity) > self.robot.joint.max_velocity / 20:
                self.moved_at = self._time
        state = JointState(name=["shoulder", self.robot.joint.name, "wrist"])
        state.header.stamp.sec, state.header.stamp.nanosec = divmod(int(self._time * 1e9), 10**9)
        state.position = [0.3, self.reading.position, -0.2]
        state.velocity = [0.0, self.reading.velocity, 0.0]
        self.last_state = state
        for message in self.message_filter(state):
            self._states.publish(message)

    def _on_error(self, raw):
        self.error = raw

    def _on_command(self, message, info):
        sent, values = info["source_timestamp"] / 1e9, list(message.data)
        self.arrays.append((sent, values))
        if math.isfinite(values[-1]):
            self._in_flight.append((sent, values[-1]))
