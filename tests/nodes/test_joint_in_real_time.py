"""The whole graph on a joint that holds its last command indefinitely."""

import sys
import time

import pytest

pytest.importorskip("rclpy")

import rclpy
from std_msgs.msg import Float64MultiArray

from campaigns.campaign import run_trial
from campaigns.joint_campaign import JointTrial, measure_sag
from campaigns.joint_faults import RECOVERABLE_FAULTS, TERMINAL_FAULTS
from ddpg_control.launcher import isolation
from ddpg_control.loops.joint.loop import EXAMPLE
from tests.support.graphs import Graph, wait_until

FAULT_NAMES = ("silent joint_states", "invalid joint/setpoint", "emergency stop", "kill guard")
MAX_SAG = 0.05


@pytest.fixture
def ros_context(ros_domain):
    rclpy.init(args=[], signal_handler_options=rclpy.SignalHandlerOptions.NO)
    yield
    rclpy.shutdown()


class RaisedJointTrial(JointTrial):
    """It ends with the arm raised, since friction alone holds it near its hanging position."""

    def _start_moving(self):
        super()._start_moving()
        if self._current_step == "SIGINT to launcher":
            self.target = 1.2
            wait_until(
                lambda: self.hardware.position > 0.9, "raised arm", pause=self._resume_control
            )


@pytest.mark.real_time
def test_the_arm_is_held_through_faults_and_after_ctrl_c(ros_context, tmp_path):
    faults_by_name = {
        fault.name: fault for fault in RECOVERABLE_FAULTS + TERMINAL_FAULTS["control"]
    }
    faults, ending = (
        [faults_by_name[name] for name in FAULT_NAMES],
        faults_by_name["SIGINT to launcher"],
    )
    trial = run_trial("control", faults, ending, tmp_path / "launch", 0, 5, RaisedJointTrial)
    assert trial.failures == []
    assert len(trial.outcomes) == len(FAULT_NAMES) + 1
    hardware = trial.hardware
    assert hardware.position > 0.7
    assert measure_sag(hardware, hardware.effort) < MAX_SAG, "the last command bears the load"
    assert measure_sag(hardware, 0.0) > 10 * MAX_SAG, "zero effort must fail that check"


@pytest.mark.real_time
def test_an_array_of_the_wrong_length_is_never_sent(ros_context, launch_graph, tmp_path):
    command = [sys.executable, "-m", "ddpg_control.nodes.joint_sim", "--ros-args"]
    with isolation.restrict_to_loopback():
        node = rclpy.create_node("user")
    publisher = node.create_publisher(Float64MultiArray, "commands", 10)
    controller = Graph([*command, "-p", "command_array:='0,u'"], tmp_path)
    try:
        graph = launch_graph("control", sim="false", robot=EXAMPLE, policy="pid")
        graph.wait_for_output("command_array:=0,u ")
        graph.wait_for_output("joint 'elbow' is good")
        time.sleep(0.3)
        assert "deactivated" not in controller.output
        wait_until(
            lambda: "deactivated by a command of length 1, not 2" in controller.output,
            "deactivation",
            pause=lambda: (publisher.publish(Float64MultiArray(data=[0.0])), time.sleep(0.1)),
        )
    finally:
        controller.kill()
        node.destroy_node()
