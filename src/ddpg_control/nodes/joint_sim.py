"""The simulated joint. Run alone, it emulates hardware in real time."""

from collections.abc import Sequence

from sensor_msgs.msg import JointState

from ddpg_control.launcher.settings import JointSimSettings
from ddpg_control.loops.joint.trials import find_workspace
from ddpg_control.ros.joint.messages import CommandArray
from ddpg_control.ros.joint.simulator import ForwardControllerNode
from ddpg_control.ros.lockstep import EpisodeRequest
from ddpg_control.ros.messages import set_stamp
from ddpg_control.ros.node import run_node
from ddpg_control.sim.joint.plant import compute_start_state
from ddpg_control.sim.plant import Condition


class JointSim(ForwardControllerNode[JointSimSettings]):
    name = "joint_sim"

    def __init__(self) -> None:
        super().__init__()
        self._plant, self._setup = self.loop.plant, self.loop.setup
        self._array = CommandArray(self.settings.command_array)
        joints = [f"joint_{index}" for index in range(self._array.length)]
        joints[self._array.index] = self.robot.joint.name
        self._reset(EpisodeRequest())
        self._state = JointState(name=[self.robot.joint.name], position=[0.0], velocity=[0.0])
        self.start_controller(joints)
        self.start_simulation(self._plant)

    def _reset(self, episode: EpisodeRequest) -> None:
        """By default it starts at rest, at the workspace position nearest to hanging down."""
        setup, start = self._setup, episode.initial
        if start is None:
            low, high = (0.0, 0.0) if setup.controls_velocity else find_workspace(setup)
            start = min(max(setup.model.down, low), high)
        condition = Condition(episode.load, start=start)
        self._reading = self._plant.reset(condition, episode.seed)
        self._command = compute_start_state(setup, condition).command

    def _apply_command(self, values: Sequence[float]) -> None:
        max_command = self._setup.max_command
        self._command = min(max(values[self._array.index], -max_command), max_command)

    def _step(self, now: float) -> None:
        self._reading = self._plant.step(self._command)

    def _publish_sensors(self, stamp: int) -> float:
        state = self._state
        state.position[0], state.velocity[0], true_position, true_velocity = self._reading
        set_stamp(state.header, stamp)
        self._state_pub.publish(state)
        return true_velocity if self._setup.controls_velocity else true_position


if __name__ == "__main__":
    run_node(JointSim)
