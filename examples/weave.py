"""Stands in for Nav2: asks the simulated robot to weave left and right for 20 s, at 0.3 m/s."""

import math
import time

import rclpy
from geometry_msgs.msg import TwistStamped

rclpy.init()
publisher = rclpy.create_node("weave").create_publisher(TwistStamped, "/sim/cmd_vel_nav", 10)
for step in range(400):
    command = TwistStamped()
    command.twist.linear.x = 0.3
    command.twist.angular.z = 0.5 * math.sin(step / 20)
    publisher.publish(command)
    time.sleep(0.05)
