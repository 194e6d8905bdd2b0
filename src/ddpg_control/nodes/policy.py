"""Runs a trained policy, or executes the trainer's rollout requests. Needs no torch."""

from pathlib import Path
from typing import Any

import numpy as np
from std_msgs.msg import UInt8MultiArray
from std_srvs.srv import Trigger

from ddpg_control.control.controller import Controller
from ddpg_control.errors import InputError
from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import PolicySettings
from ddpg_control.policy.exploration import Explorer, RolloutRequest
from ddpg_control.ros.adapter import get_adapter
from ddpg_control.ros.node import OK, WARN, Node, run_node


class PolicyNode(Node[PolicySettings]):
    """Implements `Controller` by delegation, so that the policy can be replaced while running."""

    name = "policy"
    dynamic_parameters = ("policy_file",)

    def __init__(self) -> None:
        super().__init__()
        self._controller: Controller | None = None
        self._request: RolloutRequest | None = None
        self._explorer: Explorer | None = None
        self._steps_left = 0
        self._link = get_adapter(self.loop).link(self, self, self._can_start)
        if self.settings.explore:
            self.subscribe(UInt8MultiArray, topics.WEIGHTS, self._on_request)
        else:
            self._load_policy(self.settings.policy_file)
            self.create_service(
                Trigger, topics.RELOAD, lambda _: self._load_policy(self.settings.policy_file)
            )

    def reset(self) -> None:
        """Called when an episode starts, or when control resumes after an interruption."""
        self._steps_left = 0
        if self._controller:
            self._controller.reset()

    def command(self, measurement: Any) -> Any:
        """None between rollouts. In hierarchical training the subgoal record follows the action."""
        if request := self._request:
            self._explorer, self._steps_left, self._request = Explorer(request), request.steps, None
            self._controller = self.loop.create_policy_controller(self._explorer)
        if self._controller is None or (self._explorer and not self._steps_left):
            return None
        self._steps_left -= 1
        command = self._controller.command(measurement)
        subgoal_records = self._explorer.subgoal_records if self._explorer else []
        return np.append(command, subgoal_records[-1]) if subgoal_records else command

    def _can_start(self) -> bool:
        return self._request is not None or not self.settings.explore

    def apply_settings(self, settings: PolicySettings) -> None:
        if self.settings.explore:
            raise InputError("while training, the policy comes from the trainer")
        self._load_policy(settings.policy_file)

    def _load_policy(self, path: Path | None) -> str:
        """The previous policy stays active unless the new one is valid and matches the loop."""
        path = path or self.loop.shipped_policy_file
        self._controller = self.loop.deploy_policy(self.loop.load_policy(path))
        self.set_status(OK, message := f"running {path}")
        return message

    def _on_request(self, message: UInt8MultiArray) -> None:
        try:
            request = RolloutRequest.from_bytes(message.data.tobytes())
            self.loop.check_policy(request.policy, topics.WEIGHTS)
        except InputError as error:
            self.set_status(WARN, f"ignored: {error}")
            return
        self._request = request
        self._link.queue.flush()


if __name__ == "__main__":
    run_node(PolicyNode)
