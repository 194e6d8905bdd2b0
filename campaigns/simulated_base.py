"""A simulated base as hardware, with a replaceable filter on its IMU messages.

It shares only the plant and the limits with the graph under test.
"""

import math

from geometry_msgs.msg import Vector3Stamped
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Imu
from std_msgs.msg import Float64

from ddpg_control.control.axis import wrap_angle
from ddpg_control.sim.ground_robot import create_plant
from ddpg_control.sim.plant import Condition
from tests.support.hardware import Hardware


def pass_through(imu):
    return [imu]


class SimulatedBase(Hardware):
    def __init__(self, node, robot, seed, true_robot=None):
        """`true_robot` is the simulated plant, if that differs from the file's `robot`."""
        self.robot = robot
        self.message_filter = pass_through
        """Maps each IMU message to the list of messages to publish."""
        self.travel, self.resting_s, self.masked = 0.0, 0.0, False
        self.applied_commands = [0.0]
        """The applied yaw rate of each period, which is zero while `masked`."""
        self.should_drop_imu = lambda: False
        """Called once per period. It may also publish a setpoint."""
        self.last_imu = self.error = None
        """The newest messages on `imu` and `heading/error`."""
        self._plant = create_plant(true_robot or robot)
        self.heading = self._plant.reset(Condition(), seed).true_position
        self._imu_publisher = node.create_publisher(Imu, "imu", qos_profile_sensor_data)
        self.out = {
            topic: node.create_publisher(message_type, topic, 10)
            for message_type, topics in (
                (Float64, ("heading/setpoint", "speed")),
                (Vector3Stamped, ("heading/error", "pid/command", "policy/command")),
            )
            for topic in topics
        }
        node.create_subscription(Vector3Stamped, "heading/error", self._on_error, 1)
        super().__init__(node, 1 / robot.period)

    def _on_error(self, message):
        self.error = message

    def publish_sensors(self):
        _, yaw_rate, speed, _ = (0, 0.0, 0.0, 0) if self.masked else self.commands[-1]
        self.applied_commands.append(yaw_rate)
        self.resting_s = 0.0 if yaw_rate else self.resting_s + self.robot.period
        reading = self._plant.step(
            *((yaw_rate, speed) if math.isfinite(yaw_rate + speed) else (0, 0))
        )
        self.travel += abs(wrap_angle(reading.true_position - self.heading))
        self.heading = reading.true_position
        imu = Imu()
        imu.header.stamp = self.node.get_clock().now().to_msg()
        imu.orientation.z = math.sin(reading.position / 2)
        imu.orientation.w = math.cos(reading.position / 2)
        imu.angular_velocity.z = float(reading.velocity)
        self.last_imu = imu
        for message in [] if self.should_drop_imu() else self.message_filter(imu):
            self._imu_publisher.publish(message)
