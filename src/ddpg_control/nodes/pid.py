"""The classical controller: the PID, the braking curve, or the follower of velocity commands."""

from typing import Any

from std_msgs.msg import String

from ddpg_control.control.follow import VelocityFollower
from ddpg_control.errors import InputError
from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import PidSettings
from ddpg_control.loops.loop import get_baseline_gains
from ddpg_control.loops.tuned_controller import unwrap_controller
from ddpg_control.ros.adapter import get_adapter
from ddpg_control.ros.node import LATCHED_QOS, OK, Node, run_node
from ddpg_control.safety.status import FOLLOW, POLICY, Status


class PidNode(Node[PidSettings]):
    name = "pid"

    @classmethod
    def is_dynamic(cls, name: str) -> bool:
        """Only the gains can be changed while running."""
        return name not in PidSettings.model_fields

    def __init__(self) -> None:
        super().__init__()
        law = self.settings.law
        gains: Any = self.settings
        if law == FOLLOW:
            self._controller: Any = VelocityFollower(self.robot, gains.braking.model)
            self.set_status(OK, "following velocity commands by the robot's model, with no gains")
        else:
            self._controller = self.loop.deploy_baseline(law, gains)
        self._link = get_adapter(self.loop).link(self, self._controller)
        if self.settings.lockstep:
            self.subscribe(String, topics.ACTIVE, self._on_guard_status, LATCHED_QOS)

    def _on_guard_status(self, message: String) -> None:
        """On standby in lockstep no node waits for it, so it handles its messages in batches."""
        self._link.subscription.wakeup = Status.parse(message.data).controller != POLICY

    def apply_settings(self, settings: Any) -> None:
        if settings.law == FOLLOW:
            raise InputError("following velocity commands takes no gains, only the robot's model")
        control_law: Any = unwrap_controller(self._controller)
        control_law.gains = get_baseline_gains(settings.law, settings)


if __name__ == "__main__":
    run_node(PidNode)
