"""Runs an arm's policy in its own process, so that `servo_controller` can take over from it."""

from ddpg_control.nodes.servo_controller import ServoController
from ddpg_control.ros.node import run_node


class ServoPolicy(ServoController):
    name = "servo_policy"


if __name__ == "__main__":
    run_node(ServoPolicy)
