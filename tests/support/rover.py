"""A simulated base on ROS topics, with no lag and with injectable sensor faults."""

import math
import random
import time

from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Imu
from std_msgs.msg import Float64

from ddpg_control.control.axis import wrap_angle
from ddpg_control.control.robot import Robot
from tests.support.graphs import wait_until
from tests.support.hardware import Hardware

LIMITS = Robot(max_yaw_rate=2, max_yaw_accel=4)


class Rover(Hardware):
    """`fault` is None, "silent", "zero", "absent", "nan", "frozen" or "same stamp".

    `clock` returns its stamps, s, and `pace` is its real-time factor.
    """

    def __init__(
        self,
        node,
        hertz=50,
        odom=False,
        ned=False,
        sign=1,
        gyro_scale=1,
        clock=time.time,
        pace=1,
        **options,
    ):
        self.fault, self.heading, self.diagnostics = None, 0.0, set()
        self.spikes, self.publishes_clock = 0, False
        self.gyro_bias = 0.0
        """Added to the gyro's reading, and integrated into the orientation, rad/s."""
        self._gyro_scale, self._clock, self._pace = gyro_scale, clock, pace
        self._clock_publisher = node.create_publisher(Clock, "/clock", 1)
        self._ned, self._sign, self._update_time = ned, sign, time.monotonic()
        self._message = Odometry() if odom else Imu()
        self._message.header.frame_id = "rover/sensor"
        topic = "odom" if odom else "imu"
        self._sensor_publisher = node.create_publisher(
            type(self._message), topic, qos_profile_sensor_data
        )
        self._setpoint_publisher = node.create_publisher(Float64, "heading/setpoint", 10)
        self._speed_publisher = node.create_publisher(Float64, "speed", 10)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 100)
        super().__init__(node, hertz, **options)

    def wait(self, condition, description):
        return wait_until(condition, lambda: f"{description}; guard: {self.states[-8:]}")

    def wait_for(self, state):
        self.wait(lambda: self.states[-1].startswith(state), state)

    def wait_for_diagnostic(self, text):
        self.wait(lambda: any(text in line for line in self.diagnostics.copy()), text)

    def wait_for_silence(self):
        self.quiet_s = 0.0
        self.wait(lambda: self.quiet_s > 0.5, "silence")

    def wait_for_zeros(self):
        """Wait for more consecutive zero commands than a normal stop sends."""
        count = len(self.commands) + 20

        def has_only_zeros():
            return len(self.commands) > count and not any(c.yaw_rate for c in self.commands[-20:])

        self.wait(has_only_zeros, "continuous zero commands")

    def aim(self, setpoint):
        self.wait(self._setpoint_publisher.get_subscription_count, "a subscriber of the setpoint")
        self._setpoint_publisher.publish(Float64(data=float(setpoint)))

    def turn_to(self, setpoint):
        self.aim(setpoint)
        self.wait(lambda: abs(wrap_angle(self.heading - setpoint)) < 0.05, f"heading of {setpoint}")

    def start_turning(self):
        """Republish a setpoint 2 rad ahead until the base turns."""

        def is_turning():
            self.aim(self.heading + 2)
            return abs(self.rate) > 0.3

        self.wait(is_turning, "turn")

    def publish_speed(self, speed):
        self._speed_publisher.publish(Float64(data=speed))

    def set_parameter(self, node, name, value):
        request = SetParameters.Request(
            parameters=[Parameter(name, value=value).to_parameter_msg()]
        )
        return self.call_service(SetParameters, f"{node}/set_parameters", request).results[0]

    def _on_diagnostics(self, message):
        self.diagnostics.update(f"{status.name}: {status.message}" for status in message.status)

    def publish_sensors(self):
        previous, now = self.heading, time.monotonic()
        self.heading = wrap_angle(
            previous + self.rate * self._pace * min(now - self._update_time, 0.15)
        )
        self._update_time, message = now, self._message
        yaw = self._sign * self.heading + random.gauss(0, 1e-4)
        rate = self._sign * self.rate + random.gauss(0, 1e-3)
        yaw, rate = yaw + self.gyro_bias * now, rate + self.gyro_bias
        if self._ned:
            yaw, rate = math.pi / 2 - yaw, -rate
        if isinstance(message, Imu):
            orientation, gyro = message.orientation, message.angular_velocity
            message.orientation_covariance[0] = -1 if self.fault == "absent" else 0
        else:
            orientation, gyro = message.pose.pose.orientation, message.twist.twist.angular
            if abs(self.heading - previous) > math.pi:
                rate, self.spikes = 123.0, self.spikes + 1
        stamp = Time(seconds=self._clock()).to_msg()
        if self.publishes_clock:
            self._clock_publisher.publish(Clock(clock=stamp))
        if self.fault != "same stamp":
            message.header.stamp = stamp
        gyro.z = rate + 0.5 if self.fault == "frozen" else rate * self._gyro_scale
        if self.fault in ("zero", "nan"):
            orientation.z = orientation.w = 0.0 if self.fault == "zero" else math.nan
        elif self.fault != "frozen":
            orientation.z, orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
        if self.fault != "silent":
            self._sensor_publisher.publish(message)
