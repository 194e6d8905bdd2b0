"""Any Gymnasium task. It supports training and evaluation, but has no step test or baseline."""

from typing import TYPE_CHECKING

import numpy as np

from ddpg_control.control.arm import PERIOD
from ddpg_control.control.controller import Controller
from ddpg_control.loops.loop import Loop
from ddpg_control.policy.policy import Actor

if TYPE_CHECKING:
    from ddpg_control.sim.goal_task import GoalRules
    from ddpg_control.sim.task import Task


class ActorController:
    """Adapts an actor to a `Controller` whose measurement is the task's observation."""

    def __init__(self, actor: Actor) -> None:
        self._actor = actor

    def reset(self) -> None:
        self._actor.reset()

    def command(self, observation: np.ndarray) -> np.ndarray:
        return self._actor.act(observation)


class GymnasiumLoop(Loop):
    has_step_test = False
    period = PERIOD
    """The nominal duration of a step in message stamps, s."""

    def __init__(self, name: str, env_id: str) -> None:
        self.name, self._env_id = name, env_id

    def create_task(self, rules: "GoalRules") -> "Task":
        from ddpg_control.sim.gym_task import create_gym_task

        return create_gym_task(self.name, self._env_id)

    def create_policy_controller(self, actor: Actor) -> Controller:
        return ActorController(actor)

    def get_video_env_id(self) -> str:
        return self._env_id


class CartPoleLoop(GymnasiumLoop):
    def create_task(self, rules: "GoalRules") -> "Task":
        from ddpg_control.sim.gym_task import create_cartpole_task

        return create_cartpole_task()
