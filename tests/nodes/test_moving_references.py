"""Streamed setpoints and `follow:=`, through the real-time graph."""

import math
import time

import numpy as np
import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import Twist

from ddpg_control.analysis.analyze import analyze_bag
from ddpg_control.control.axis import wrap_angle
from ddpg_control.errors import InputError
from ddpg_control.launcher.arguments import ControlArguments
from ddpg_control.launcher.graph import build_node_specs
from tests.support.hardware import find_limit_violations
from tests.support.rover import LIMITS


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"follow": "cmd_vel"}, "commanded on"),
        ({"follow": "/lab/base", "cmd_vel_topic": "base", "namespace": "lab"}, "commanded on"),
        ({"follow": "nav", "scenario": "steps"}, "real time"),
        ({"follow": "nav", "realtime": "false"}, "real time"),
        ({"follow": "nav", "task": "fetch_reach"}, "task:=heading"),
    ],
)
def test_invalid_follow_arguments_are_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        build_node_specs(ControlArguments.parse_text(arguments))


@pytest.mark.real_time
def test_following_velocity_commands(create_rover, launch_on_robot, ros_node):
    rover, publisher = create_rover(twist=Twist), ros_node.create_publisher(Twist, "nav", 10)
    graph = launch_on_robot(follow="nav", stamped="false", policy="", bag="bag")

    def publish_until(speed, yaw_rate, condition, description):
        def publish_and_check():
            command = Twist()
            command.linear.x, command.angular.z = speed, yaw_rate
            publisher.publish(command)
            time.sleep(0.03)
            return condition()

        rover.wait(publish_and_check, description)

    def is_steady(speed, yaw_rate):
        recent = rover.commands[-10:]
        return all(
            command.speed == speed and abs(command.yaw_rate - yaw_rate) < 0.1 for command in recent
        )

    graph.wait_for_output("heading is good")
    publish_until(
        1.0, 1.2, lambda: is_steady(0.5, 0.6), "a turn of the same radius at the maximum speed"
    )
    rover.wait_for_diagnostic("scaled together")
    publish_until(1.0, 1.2, lambda: rover.heading > 2, "a long turn")
    assert "follow" in rover.states
    publish_until(0.2, 0.0, lambda: is_steady(0.2, 0.0), "driving straight")

    for stop in ((0.0, 0.0), (0.2, math.nan)):
        publish_until(0.2, -0.8, lambda: rover.rate < -0.6, "a turn")
        publish_until(*stop, lambda: rover.still, "a stop")
        rover.wait_for_silence()
    publish_until(0.2, 0.8, lambda: rover.rate > 0.6, "a turn")
    rover.wait(lambda: rover.still, "a stop for the silent source")

    publish_until(0.2, 0.8, lambda: rover.rate > 0.6, "a turn")
    rover.call("guard/estop", data=True)
    count = len(rover.commands)
    publish_until(0.2, 0.8, lambda: len(rover.commands) > count + 30, "zeros")
    assert rover.still
    rover.call("guard/estop", data=False)
    publish_until(0.2, 0.8, lambda: rover.rate > 0.6, "a turn after the release")
    assert not find_limit_violations(rover.commands, LIMITS)


@pytest.mark.real_time
def test_following_removes_a_gyro_bias(create_rover, launch_on_robot, ros_node):
    """The source publishes from the start, and the rover's heading integrates the biased gyro."""
    rover, publisher = create_rover(twist=Twist), ros_node.create_publisher(Twist, "nav", 10)
    rover.gyro_bias, command = 0.04, Twist()
    command.linear.x = 0.3
    ros_node.create_timer(0.05, lambda: publisher.publish(command))
    launch_on_robot(follow="nav", stamped="false", policy="")
    rover.wait_for_diagnostic("removing a gyro bias of 0.0")
    rover.wait(lambda: sum(sent.speed > 0 for sent in rover.commands) > 70, "a straight drive")
    assert abs(np.mean([sent.yaw_rate for sent in rover.commands[-40:]])) < 0.01


@pytest.mark.real_time
def test_streamed_setpoint_is_tracked_without_lag(create_rover, launch_on_robot):
    """With no feed-forward, these gains would lag the ramp by 0.4 rad."""
    rover, errors = create_rover(), []
    graph = launch_on_robot(params="pid: {ros__parameters: {kp: 1.0, ki: 0.0}}")
    graph.wait_for_output("heading is good")
    start_time = time.monotonic()

    def is_tracking():
        rover.aim(setpoint := wrap_angle(0.4 * (time.monotonic() - start_time)))
        errors.append(abs(wrap_angle(setpoint - rover.heading)))
        time.sleep(0.03)
        return len(errors) > 60 and np.median(errors[-20:]) < 0.05

    rover.wait(is_tracking, "tracking")


def test_the_tracking_scenario_is_recorded_and_analysed(launch_graph, tmp_path):
    graph = launch_graph("control", policy="pid", scenario="track", bag="bag")
    assert graph.wait() == 0, graph.output
    run = analyze_bag(tmp_path / "bag")
    assert not run.steps
    assert run.tracking.rms_error < math.radians(3)
