"""The base class of the simulators that emulate ros2_control's forward_command_controller.

Like it, they hold their last command forever, list their joints in the parameter `joints`, drop an
array that is not finite, and are deactivated by one of the wrong length.
"""

import math
from collections.abc import Sequence

from rcl_interfaces.msg import ParameterDescriptor
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray

from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import SimulatorSettings
from ddpg_control.ros.guarded.simulator import SimulatorNode
from ddpg_control.ros.node import ERROR, WARN

MAX_CATCH_UP_S = 1.0


class ForwardControllerNode[Settings: SimulatorSettings](SimulatorNode[Settings]):
    """A subclass calls `start_controller` before `start_simulation`."""

    def start_controller(self, joints: Sequence[str]) -> None:
        self.ros.declare_parameter("joints", list(joints), ParameterDescriptor(read_only=True))
        self._joint_count, self._is_active = len(joints), True
        self._state_pub = self.create_publisher(JointState, topics.JOINT_STATES)
        self.subscribe(Float64MultiArray, topics.COMMANDS, self._on_command)

    def close(self) -> None:
        self.wait_for_peer_exit("guard", "watchdog")
        super().close()

    def _apply_command(self, values: Sequence[float]) -> None:
        raise NotImplementedError

    def _on_command(self, message: Float64MultiArray) -> None:
        values, length = message.data, self._joint_count
        if not all(map(math.isfinite, values)):
            self.set_status(WARN, "dropped a command that is not finite", "command")
        elif len(values) == length and self._is_active:
            self._apply_command(values)
        elif values and self._is_active:
            self._is_active = False
            self.set_status(
                ERROR, f"deactivated by a command of length {len(values)}, not {length}"
            )
        self.advance_lockstep()

    def _schedule_next_step(self, now: float) -> None:
        """A real joint keeps moving while its computer stalls, so missed periods are simulated."""
        self._next_step_time = max(self._next_step_time, now - MAX_CATCH_UP_S) + self.robot.period
        while self._next_step_time <= now:
            self._step(now)
            self._next_step_time += self.robot.period

    def _get_state_stamp(self) -> int:
        return self.get_stamp(ago_s=self.now() - self._next_step_time + self.robot.period)
