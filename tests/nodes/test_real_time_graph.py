"""The real-time graph as real processes. Its latency is tested in tests/safety."""

import math
import os
import signal
import sys

import numpy as np
import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import Twist, Vector3Stamped

from ddpg_control.analysis.analyze import analyze_bag
from ddpg_control.control.robot import CAR_FILE, Robot
from ddpg_control.policy.policy import SHIPPED_POLICY_DIRECTORY, Policy
from ddpg_control.safety.status import NO_BASE
from tests.support.hardware import find_limit_violations
from tests.support.rover import LIMITS

pytestmark = pytest.mark.real_time

FAST_PARAMS = "trainer: {ros__parameters: {warmup_rounds: 1, updates: 2}}"


def assert_exits_with_zero_command(rover, graph, status):
    assert graph.wait() == status, graph.output
    rover.wait_for_silence()
    assert rover.still
    assert "Traceback" not in graph.output


def test_a_fast_ned_imu_setpoints_speed_and_sensing_faults(create_rover, launch_on_robot):
    rover = create_rover(hertz=400, ned=True)
    graph = launch_on_robot(params="heading_sensor: {ros__parameters: {frame: ned}}")
    graph.wait_for_output("heading is good")
    rover.wait_for("idle")
    assert not any(command.yaw_rate for command in rover.commands)

    rover.turn_to(math.radians(390))
    intervals = np.diff([command.sent for command in rover.commands])
    assert np.median(intervals) == pytest.approx(0.05, rel=0.3)

    rover.wait(lambda: rover.publish_speed(9.0) or rover.speed == 0.5, "a clamped forward speed")
    rover.wait(lambda: rover.speed == 0, "the speed to expire")

    faults = {"silent": "stale", "zero": "no heading", "absent": "no heading", "nan": "no heading"}
    for fault, expected in (faults | {"frozen": "frozen", "same stamp": "do not advance"}).items():
        rover.start_turning()
        rover.diagnostics.clear()
        rover.fault = fault
        rover.wait_for_diagnostic(expected)
        rover.wait_for("stopped")
        rover.wait(lambda: rover.rate == 0, "a zero command")
        rover.fault = None
        rover.wait_for("pid")

    rover.aim(math.nan)
    rover.wait_for("idle")
    rover.wait_for_silence()
    rover.start_turning()
    graph.signal(signal.SIGTERM)
    assert_exits_with_zero_command(rover, graph, 0)
    assert not find_limit_violations(rover.commands, LIMITS)


def test_slow_odometry_dynamic_gains_conflicting_publisher_and_estop(create_rover, launch_on_robot):
    rover = create_rover(hertz=10, odom=True, twist=Twist)
    rover.heading = 3.0
    gains = "pid: {ros__parameters: {kp: 2, kd: 1e-1, ki: 0}}"
    graph = launch_on_robot(heading_source="odom", stamped="false", params=gains)
    graph.wait_for_output("heading is good")
    rates = []
    rover.node.create_subscription(
        Vector3Stamped, "heading/error", lambda message: rates.append(message.vector.y), 1000
    )
    rover.wait(lambda: rates, "a measurement")
    rover.turn_to(-2.8)
    assert np.nanmax(np.abs(rates)) < 50, "the spike at the wrap reached the controllers"
    assert rover.spikes, "the turn should have crossed the wrap"
    assert np.median(np.diff([command.sent for command in rover.commands])) < 0.075

    assert "greater than 0" in rover.set_parameter("pid", "kp", -1.0).reason
    assert not rover.set_parameter("guard", "stale_s", 1.0).successful
    assert rover.set_parameter("pid", "kd", 0).successful
    assert rover.set_parameter("pid", "kp", "1e-3").successful
    rover.aim(rover.heading + 1)
    rover.wait(lambda: rover.rate == pytest.approx(0.001, rel=0.1), "the new gain")
    assert rover.set_parameter("pid", "kp", 2).successful

    rover.node.create_publisher(Twist, "cmd_vel", 1)
    rover.wait_for_diagnostic("rival publisher on /cmd_vel: /test")
    assert "no policy node" in rover.call("guard/use_policy", True).message

    rover.start_turning()
    assert rover.call("guard/estop", True).success
    rover.wait_for("stopped: latched: emergency stop")
    rover.aim(1.0)
    rover.wait_for_zeros()
    count = len(rover.commands)
    assert rover.call("guard/estop", False).success
    rover.wait_for("idle")
    assert not any(command.yaw_rate for command in rover.commands[count:])
    rover.start_turning()
    graph.signal(signal.SIGINT)
    assert_exits_with_zero_command(rover, graph, 0)


def test_switching_loading_and_takeover(create_rover, launch_on_robot, tmp_path):
    rover = create_rover()
    shipped = Policy.load(SHIPPED_POLICY_DIRECTORY / "heading.safetensors")
    shipped.save(tmp_path / "good")
    (tmp_path / "cut").write_bytes(shipped.to_bytes()[:-9])
    Policy(shipped.spec.model_copy(update={"task": "cartpole"}), shipped.levels).save(
        tmp_path / "other"
    )
    shipped.levels[0].layers[-1][1][:] = math.nan
    shipped.save(tmp_path / "nan")
    graph = launch_on_robot(robot=CAR_FILE, policy_file="good", bag="bag")
    graph.wait_for_output("heading is good")
    rover.start_turning()

    def load_policy(name):
        return rover.set_parameter("policy", "policy_file", str(tmp_path / name))

    def switch_to_policy():
        """A busy machine can starve the policy into a takeover, so retry."""
        rover.wait(
            lambda: rover.call("guard/use_policy", True) and rover.states[-1] == "ddpg", "policy"
        )

    switch_to_policy()
    assert rover.call("guard/use_policy", False).success
    rover.wait_for("pid")
    assert "truncated" in load_policy("cut").reason
    assert "trained for task 'cartpole'" in load_policy("other").reason
    assert rover.call("policy/reload").message.endswith("good")

    assert load_policy("nan").successful
    rover.wait(
        lambda: rover.call("guard/use_policy", True) and "not finite" in "".join(rover.states),
        "a takeover for NaN",
    )
    assert load_policy("good").successful
    for signal_number in (signal.SIGSTOP, signal.SIGKILL):
        os.kill(graph.get_pid("policy"), signal.SIGCONT)
        switch_to_policy()
        os.kill(graph.get_pid("policy"), signal_number)
        rover.wait_for("pid: takeover: the policy failed: it does not answer")
    rover.wait_for_diagnostic("/guard: pid: takeover")
    rover.turn_to(rover.heading + 0.5)
    assert not find_limit_violations(rover.commands, Robot.load())
    graph.signal(signal.SIGINT)
    graph.wait()
    assert any("takeover" in finding for finding in analyze_bag(tmp_path / "bag").findings)


@pytest.mark.parametrize("node", ["heading_sensor", "pid"])
def test_paused_or_killed_node_stops_robot(create_rover, launch_on_robot, node):
    rover, graph = create_rover(), launch_on_robot()
    rover.start_turning()
    os.kill(graph.get_pid(node), signal.SIGSTOP)
    rover.wait(lambda: node in rover.states[-1] and rover.rate == 0, "a stop")
    os.kill(graph.get_pid(node), signal.SIGCONT)
    rover.start_turning()
    os.kill(graph.get_pid(node), signal.SIGKILL)
    assert_exits_with_zero_command(rover, graph, 1)


def test_control_continues_without_recorder_and_guard_restarts_latched(
    create_rover, launch_on_robot
):
    rover, graph = create_rover(), launch_on_robot()
    rover.start_turning()
    os.kill(graph.get_pid("recorder"), signal.SIGKILL)
    graph.wait_for_output("control goes on")
    rover.start_turning()
    os.kill(graph.get_pid("guard"), signal.SIGKILL)
    rover.wait_for("stopped: latched: the guard was restarted")
    rover.wait(lambda: rover.rate == 0, "a zero command")
    rover.wait_for_zeros()
    assert "rival" not in graph.output


def test_scenario_turns_in_place_and_its_exit_stops_robot(create_rover, launch_on_robot):
    rover, graph = create_rover(), launch_on_robot(scenario="steps")
    rover.heading = 1.0
    rover.wait(lambda: abs(rover.heading - 1 - math.radians(10)) < 0.03, "the first step")
    assert rover.speed == 0
    os.kill(graph.get_pid("scenario"), signal.SIGKILL)
    assert_exits_with_zero_command(rover, graph, 1)


def test_a_sensor_of_the_wrong_sign_stops_the_robot(create_rover, launch_on_robot):
    rover, graph = create_rover(sign=-1), launch_on_robot()
    graph.wait_for_output("heading is good")
    rover.aim(0.3)
    rover.wait_for("stopped: latched")
    rover.wait_for_zeros()


def test_misconfigured_topics_are_reported(create_rover, launch_on_robot):
    create_rover(twist=Twist)
    graph = launch_on_robot(imu_topic="/imu/data")
    graph.wait_for_output("[INFO] [heading_sensor] /imu/data: no message yet")
    graph.wait_for_output("[INFO] [guard] stopped: waiting for the base")
    graph.wait_for_output("[ERROR] [heading_sensor] /imu/data: no message yet")
    graph.wait_for_output(
        "takes geometry_msgs/msg/Twist, and the guard sends geometry_msgs/msg/TwistStamped; "
        "launch with stamped:=false"
    )
    graph.wait_for_output("nothing publishes /imu/data; topics with sensor_msgs/msg/Imu: /imu.")


def test_late_subscriber_receives_full_ramp_and_scenario(create_rover, launch_on_robot):
    rover, graph = create_rover(listening=False), launch_on_robot(scenario="steps")
    rover.node.create_subscription(Twist, "base/cmd_vel", print, 1)
    graph.wait_for_output("heading is good")
    graph.wait_for_output("nothing subscribes to /cmd_vel; topics that take a Twist: /base/cmd_vel")
    rover.subscribe_commands()
    rover.wait(lambda: abs(rover.heading - math.radians(10)) < 0.03, "the first step")
    assert rover.states[1] == str(NO_BASE)
    assert rover.commands[1].number == 1, "commands were sent before it subscribed"
    assert not find_limit_violations(rover.commands, LIMITS)


def test_training_on_a_robot_waits_for_its_start(create_rover, launch_on_robot, tmp_path):
    rover, graph = create_rover(), launch_on_robot("train", FAST_PARAMS, steps=60, out="run")
    graph.wait_for_output("trainer/start")
    assert not any(command.yaw_rate for command in rover.commands)
    assert rover.call("trainer/start").success
    assert_exits_with_zero_command(rover, graph, 0)
    assert sum(command.yaw_rate != 0 for command in rover.commands) >= 45
    assert not find_limit_violations(rover.commands, LIMITS)
    assert not any("latched" in state for state in rover.states)
    assert Policy.load(tmp_path / "run/policy.safetensors").spec.robot.max_yaw_rate == 2


def test_an_emergency_stop_ends_fine_tuning_with_a_checkpoint(
    create_rover, launch_on_robot, tmp_path
):
    rover, init = create_rover(), SHIPPED_POLICY_DIRECTORY / "heading.safetensors"
    graph = launch_on_robot("train", FAST_PARAMS, robot=CAR_FILE, init=init, out="run")
    graph.wait_for_output("trainer/start")
    rover.call("trainer/start")
    rover.wait(lambda: rover.rate != 0, "a turn")
    rover.call("guard/estop", True)
    assert_exits_with_zero_command(rover, graph, 1)
    assert "emergency stop; the run is saved" in graph.output
    assert (tmp_path / "run/checkpoint.safetensors").exists()


def test_standalone_simulator_emulates_robot(start_process, launch_on_robot, tmp_path):
    start_process(sys.executable, "-m", "ddpg_control.nodes.car_sim")
    graph = launch_on_robot(scenario="steps", robot=CAR_FILE, bag="bag")
    graph.wait_for_output("step 2 of 12")
    graph.signal(signal.SIGINT)
    graph.wait()
    assert math.degrees(analyze_bag(tmp_path / "bag").steps[0].size) == pytest.approx(10, abs=0.5)
