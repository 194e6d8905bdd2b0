"""A tuned arm controller in a LeRobot-style loop: python examples/lerobot_loop.py TUNED

TUNED is the directory that `autotune` wrote for sim_models/servo_arm.yaml. `run_episode` uses only
the methods of a LeRobot robot and teleoperator, so pass yours in place of the simulated ones.
"""

import sys
import time

import numpy as np

import ddpg_control


def run_episode(robot, teleoperator, controller, step_count, sleep=time.sleep):
    """Make `robot` follow `teleoperator`. Return the errors, in shape [step, joint]."""
    keys = [f"{name}.pos" for name in controller.joint_names]
    errors, deadline = [], time.perf_counter()
    controller.reset()
    for _ in range(step_count):
        observation, action = robot.get_observation(), teleoperator.get_action()
        position = np.array([observation[key] for key in keys])
        # With a policy's action chunk, pass all of its remaining rows, in shape [steps, joints].
        reference = np.array([action[key] for key in keys])
        command = controller.compute_command(reference, position)
        sent = robot.send_action(action | dict(zip(keys, command.tolist(), strict=True)))
        controller.set_applied_command([sent[key] for key in keys])  # The robot may clip it.
        errors.append(reference - position)
        deadline += controller.period
        sleep(max(deadline - time.perf_counter(), 0))
    return np.array(errors)


class SimulatedRobot:
    """The example arm in MuJoCo. Each action advances it by one period."""

    def __init__(self):
        from ddpg_control.control.servo.robot import ArmRobot
        from ddpg_control.sim.servo.plant import MujocoArm

        robot = ArmRobot.load()
        self.arm, self.keys = MujocoArm(robot), [f"{name}.pos" for name in robot.names]

    def get_observation(self):
        return dict(zip(self.keys, self.arm.measure_position(), strict=True))

    def send_action(self, action):
        self.arm.step([action[key] for key in self.keys])
        return action


class SimulatedLeader:
    """Moves every joint along a sine about the robot's starting pose."""

    def __init__(self, robot):
        self.robot, self.time = robot, 0.0

    def get_action(self):
        arm, keys = self.robot.arm, self.robot.keys
        pose = arm.home + 0.3 * np.sin(np.linspace(1.0, 2.0, len(keys)) * self.time)
        self.time += arm.period
        return dict(zip(keys, pose, strict=True))


if __name__ == "__main__":
    for name in "direct", None:
        controller, robot = ddpg_control.load_controller(sys.argv[1], name), SimulatedRobot()
        errors = run_episode(robot, SimulatedLeader(robot), controller, 500, sleep=lambda _: None)
        print(f"{controller.name}: RMS error {1000 * np.sqrt(np.mean(errors**2)):.1f} mrad")
