"""Runs the controller that `load_controller` returns for an arm."""

from std_msgs.msg import Float64MultiArray, String

from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import ServoControllerSettings
from ddpg_control.loops.servo_files import load_arm_controller
from ddpg_control.ros.guarded.link import get_loop_qos
from ddpg_control.ros.messages import SECOND
from ddpg_control.ros.node import LATCHED_QOS, OK, Node, run_node
from ddpg_control.ros.servo.messages import pack_rows, unpack_measurement
from ddpg_control.safety.monitor import is_finite
from ddpg_control.safety.status import Status

MAX_GAP_PERIODS = 3.5
"""After a longer gap between measurements, the controller's history is invalid."""


class ServoController(Node[ServoControllerSettings]):
    name = "servo_controller"

    def __init__(self) -> None:
        super().__init__()
        name, directory = self.settings.controller, self.settings.directory
        self._controller = load_arm_controller(self.robot, directory, name)
        self.set_status(OK, f"running {name}")
        self._count, self._last_stamp = len(self.robot.joints), 0
        self._is_standby = False
        self._pub = self.create_publisher(Float64MultiArray, topics.get_command_topic(self.name))
        self.subscribe(String, topics.ACTIVE, self._on_guard_status, LATCHED_QOS)
        qos = get_loop_qos(self)
        self.subscribe(
            Float64MultiArray, topics.SERVO_MEASUREMENT, self._on_measurement, qos, raw=True
        )

    def _on_guard_status(self, message: String) -> None:
        """On a takeover, discard what the integrator accumulated on standby."""
        active_name = Status.parse(message.data).controller
        if self._is_standby and active_name == self.settings.controller:
            self._last_stamp = 0
        self._is_standby = active_name not in ("", self.settings.controller)

    def _on_measurement(self, raw: bytes) -> None:
        stamp, position, applied, window = unpack_measurement(raw, self._count)
        if not (len(window) and is_finite(position) and is_finite(window.ravel())):
            self._last_stamp = 0
            return
        if not 0 < stamp - self._last_stamp < MAX_GAP_PERIODS * self.robot.period * SECOND:
            self._controller.reset(applied if is_finite(applied) else None)
        elif is_finite(applied):
            self._controller.set_applied_command(applied)
        self._last_stamp, command = stamp, self._controller.compute_command(window, position)
        self._pub.publish(pack_rows(stamp, command[None]))


if __name__ == "__main__":
    run_node(ServoController)
