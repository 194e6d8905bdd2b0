"""The example arm as hardware, in real time, whose `joint_states` can be altered."""

import time

import numpy as np
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from campaigns.simulated_base import pass_through
from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.control.servo.trajectory import Waypoints
from ddpg_control.ros.messages import set_stamp
from ddpg_control.ros.servo.messages import create_trajectory
from ddpg_control.sim.servo.plant import MujocoArm
from tests.support.hardware import Hardware


class ServoWitness(Hardware):
    """Its controller lists a gripper, and then the arm's joints in reverse order.

    Attributes:
        arrays: Each command's time, values in the robot file's order, and sequence number.
        change_time: When the command last changed.
    """

    def __init__(self, node):
        self.robot, self.message_filter = ArmRobot.load(), pass_through
        self.plant = MujocoArm(self.robot)
        self.joint_names = ["gripper", *self.robot.names[::-1]]
        node.declare_parameters("", [("joints", self.joint_names), ("interface_name", "position")])
        self.gripper_command, self.arrays = 0.25, []
        self._time = self.change_time = time.time()
        self._state_pub = node.create_publisher(JointState, "joint_states", qos_profile_sensor_data)
        self.trajectory_pub = node.create_publisher(JointTrajectory, "joint_trajectory", 10)
        self.array_pub = node.create_publisher(Float64MultiArray, "servo/setpoint", 10)
        self.named_pub = node.create_publisher(JointState, "servo/named_setpoint", 10)
        super().__init__(node, 1 / self.robot.period)

    @property
    def command(self):
        return self.arrays[-1][1] if self.arrays else self.plant.home

    @property
    def still(self):
        return self._time - self.change_time > 0.15

    def send_trajectory(self, times, positions, names=None):
        derivatives = np.stack([positions, np.zeros_like(positions)], axis=1)
        waypoints = Waypoints(np.array(times, float), derivatives)
        self.trajectory_pub.publish(create_trajectory(names or self.robot.names, waypoints))

    def subscribe_commands(self):
        self._command_sub = self.node.create_subscription(
            Float64MultiArray, "commands", self._on_command, 1000
        )

    def publish_sensors(self):
        # The executor delivers one command for each tick, so a late process would fall behind.
        while taken := self._command_sub.handle.take_message(Float64MultiArray, False):
            self._on_command(*taken)
        while self._time + self.robot.period <= time.time():
            self._time += self.robot.period
            self.plant.step(self.command)
        positions = [*self.plant.measure_position().tolist(), self.gripper_command]
        state = JointState(name=[*self.robot.names, "gripper"], position=positions)
        set_stamp(state.header, time.time_ns())
        for message in self.message_filter(state):
            self._state_pub.publish(message)

    def _on_command(self, message, info):
        self.gripper_command, command = message.data[0], np.array(message.data[:0:-1])
        publication_time = info["source_timestamp"] / 1e9
        if not np.array_equal(command, self.command):
            self.change_time = publication_time
        self.arrays.append((publication_time, command, info["publication_sequence_number"]))
