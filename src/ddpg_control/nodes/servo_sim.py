"""The simulated arm. Run alone, it emulates hardware in real time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ddpg_control.launcher.settings import ServoSimSettings
from ddpg_control.loops.servo_files import build_arm_model
from ddpg_control.ros.joint.simulator import ForwardControllerNode
from ddpg_control.ros.lockstep import EpisodeRequest
from ddpg_control.ros.node import run_node
from ddpg_control.ros.servo.messages import JointStateEncoder, order_joints


class ServoSim(ForwardControllerNode[ServoSimSettings]):
    """It runs the robot file's MJCF, or else its fitted model. Other joints are ideal servos."""

    name = "servo_sim"

    def __init__(self) -> None:
        super().__init__()
        robot = self.robot
        controller_names = self.settings.controller_joints or robot.names
        names = order_joints(robot.names, controller_names)
        self._indices = [controller_names.index(name) for name in names]
        self._encoder, self._arm_count = JointStateEncoder(names), len(robot.joints)
        self._reset(EpisodeRequest())
        self.start_controller(controller_names)
        self.start_simulation(self._plant)

    def _reset(self, episode: EpisodeRequest) -> None:
        """A fitted model starts at the centre of the poses that it was fitted to."""
        self._plant: Any
        if self.robot.mjcf:
            from ddpg_control.sim.servo.plant import MujocoArm

            self._plant = getattr(self, "_plant", None) or MujocoArm(self.robot)
            pose, position = self._plant.home, self._plant.reset()
        else:
            ranges = [joint.fitted_range or (0, 0) for joint in self.robot.model]
            pose = position = np.mean(ranges, axis=1)
            self._plant = build_arm_model(self.robot).create_simulator(position)
        others = np.zeros(len(self._indices) - self._arm_count)
        self._command, self._position = np.append(pose, others), np.append(position, others)

    def _apply_command(self, values: Sequence[float]) -> None:
        self._command = np.array(values)[self._indices]

    def _step(self, now: float) -> None:
        arm_command, other_commands = np.split(self._command, [self._arm_count])
        self._position = np.append(self._plant.step(arm_command), other_commands)

    def _publish_sensors(self, stamp: int) -> None:
        self._state_pub.publish(self._encoder.encode_message(stamp, self._position))


if __name__ == "__main__":
    run_node(ServoSim)
