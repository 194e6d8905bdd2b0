"""The Fetch arm's loops. Reaching has a PID baseline; the object tasks have none."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ddpg_control.control.arm import PERIOD, REACH, CartesianGains, CartesianPid
from ddpg_control.control.controller import Controller
from ddpg_control.control.response import StepResponse
from ddpg_control.loops.gymnasium_loop import GymnasiumLoop
from ddpg_control.loops.loop import GainSpace
from ddpg_control.loops.reach.axes import GRIPPER_AXIS, OBJECT_AXIS
from ddpg_control.sim.plant import Trial

if TYPE_CHECKING:
    from ddpg_control.sim.fetch_env import FetchEnv
    from ddpg_control.sim.goal_task import GoalRules
    from ddpg_control.sim.task import Task

FETCH_IDS = {
    "FetchReach-v4": REACH,
    "FetchPush-v4": "fetch_push",
    "FetchPickAndPlace-v4": "fetch_pick_and_place",
    "FetchSlide-v4": "fetch_slide",
}
PID_RANGES = {"kp": (10.0, 80.0), "ki": (1.0, 100.0), "kd": (0.5, 2.0), "filter_s": (1e-3, 0.1)}
TUNING_HOLD_S = 16 * PERIOD
"""Long enough to confirm settling. The step test covers later behaviour."""


class FetchLoop(GymnasiumLoop):
    has_step_test = True
    classical_node, gains_schema = "arm_pid", CartesianGains

    def __init__(self, name: str, env_id: str) -> None:
        super().__init__(name, env_id)
        self.axis = GRIPPER_AXIS if name == REACH else OBJECT_AXIS
        self.baseline_names = ("pid",) if name == REACH else ()

    @cached_property
    def env(self) -> "FetchEnv":
        from ddpg_control.sim.fetch_env import FetchEnv

        return FetchEnv(self.name)

    def create_task(self, rules: "GoalRules") -> "Task":
        from ddpg_control.sim.fetch_task import create_fetch_task

        return create_fetch_task(self.name, rules.relative, rules.point_object)

    def list_trials(self, seed: int = 0) -> Sequence[Trial]:
        from ddpg_control.loops.reach.goals import create_trials

        return create_trials(self.env, seed)

    def list_tuning_trials(self, seed: int, repeats: int = 1) -> Sequence[Trial]:
        return [trial._replace(hold_s=TUNING_HOLD_S) for trial in self.list_trials(2**32 + seed)]

    def simulate_responses(
        self, controller: Controller, trials: Sequence[Trial]
    ) -> list[StepResponse]:
        from ddpg_control.loops.reach.responses import to_step_response
        from ddpg_control.recordings.goal_episodes import GoalEpisode
        from ddpg_control.sim.collector import LocalCollector
        from ddpg_control.sim.gym_task import GOAL_KEYS

        collector, episodes = LocalCollector(self.env, GOAL_KEYS), []
        for trial in trials:
            controller.reset()
            collector.reset(trial.seed)
            self.env.goal = np.array(trial.step or self.env.goal)
            collector.set_observation(self.env.get_observation())
            experience = collector.run_steps(controller.command, round(trial.hold_s / PERIOD))
            episodes.append(GoalEpisode(experience.observations, experience.actions))
        return list(filter(None, map(to_step_response, episodes)))

    def create_gain_spaces(self) -> dict[str, GainSpace]:
        return {"pid": GainSpace(CartesianPid, CartesianGains, PID_RANGES)}
