"""The whole graph on an arm of position servos."""

import time

import numpy as np
import pytest

pytest.importorskip("rclpy")

from rosbags.highlevel import AnyReader
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray

from campaigns.servo_witness import ServoWitness
from ddpg_control.control.servo.robot import EXAMPLE_ARM_FILE, ArmRobot
from ddpg_control.files import read_yaml, write_yaml
from ddpg_control.recordings.servo.reader import read_servo_log
from ddpg_control.recordings.signals import SignalOptions
from ddpg_control.sim.servo.plant import MujocoArm
from tests.support.graphs import wait_until


def read_positions(bag, topic):
    with AnyReader([bag]) as reader:
        messages = reader.messages([x for x in reader.connections if x.topic.endswith(topic)])
        return [reader.deserialize(raw, each.msgtype).position for each, _, raw in messages]


def test_simulated_excitation_records_the_plants_exact_response(launch_graph, tmp_path):
    values = read_yaml(EXAMPLE_ARM_FILE) | {"period": 0.2}
    values["mjcf"]["file"] = str(EXAMPLE_ARM_FILE.with_suffix(".xml"))
    write_yaml(tmp_path / "arm.yaml", values)
    graph = launch_graph(
        "control", robot="arm.yaml", scenario="excite", max_excursion=0.3, bag="bag"
    )
    assert graph.wait() == 0, graph.output
    robot = ArmRobot.load(tmp_path / "arm.yaml")
    log = read_servo_log([tmp_path / "bag"], SignalOptions(), robot.names, robot.period)
    assert len(log.time) == pytest.approx(300, abs=2)
    excursions = np.abs(log.commands - log.commands[0]).max(axis=0)
    assert ((excursions > 0.2) & (excursions <= 0.3)).all()

    # The reader trims the first rows, and an exact replay needs them: friction has hysteresis.
    commands, positions = (
        read_positions(tmp_path / "bag", topic) for topic in ("guard/applied", "joint_states")
    )
    plant = MujocoArm(robot)
    for _ in range(3):  # As the simulator does: at its start, and for each of two episodes.
        plant.reset()
    # The guard repeats its last command at shutdown, so there are more commands than positions.
    replayed = [plant.step(command) for command in commands[1 : len(positions) - 1]]
    np.testing.assert_allclose(positions[2:], replayed, atol=1e-9)


@pytest.mark.real_time
def test_arm_follows_each_input_and_is_held_through_a_restart(ros_node, launch_graph):
    graph = launch_graph("control", sim="false", robot=EXAMPLE_ARM_FILE)
    witness = ServoWitness(ros_node)
    goal = witness.plant.home + np.linspace(0.1, 0.3, 6)

    def send_until(send, condition):
        wait_until(condition, lambda: graph.output, 30, lambda: (send(), time.sleep(0.6)))

    try:
        graph.wait_for_output("the arm's pose is good")
        wait_until(lambda: witness.states[-1] == "idle", "idle guard")
        assert witness.arrays == []

        send_until(
            lambda: witness.send_trajectory([0.4], [goal]), lambda: (witness.command == goal).all()
        )
        assert witness.gripper_command == 0.25
        gripper = JointState(name=["gripper"], position=[42.0])
        send_until(
            lambda: witness.named_pub.publish(gripper), lambda: witness.gripper_command == 42
        )
        array = Float64MultiArray(data=[0.5, *(goal - 0.1)[::-1]])
        send_until(lambda: witness.array_pub.publish(array), lambda: witness.gripper_command == 0.5)
        np.testing.assert_allclose(witness.command, goal - 0.1, atol=1e-12)

        index = len(witness.arrays)
        graph.nodes()["guard"].kill()
        graph.wait_for_output("latched: the guard was restarted")
        send_until(
            lambda: witness.send_trajectory([0.4], [goal]), lambda: "rejected a" in graph.output
        )
        graph.process.terminate()
        assert graph.wait() == 0, graph.output
        held = [command for _, command, _ in witness.arrays[index - 1 :]]
        assert len(held) > 10
        assert np.ptp(held, axis=0).max() == 0
    finally:
        witness.close()
