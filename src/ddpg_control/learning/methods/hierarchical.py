"""Hierarchical DDPG (Levy et al.): two ordinary learners, each with a separate task.

The upper level's action is a subgoal, as an offset from the current position. The lower level
observes the remaining offset instead of the goal.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import Field

from ddpg_control.learning.core.arrays import get_namespace
from ddpg_control.learning.core.batch import Batch
from ddpg_control.learning.core.settings import DdpgSettings
from ddpg_control.learning.core.stages import RewardTerm
from ddpg_control.learning.methods.her import Hindsight
from ddpg_control.learning.methods.method import GoalMethod
from ddpg_control.policy.exploration import Experience
from ddpg_control.policy.policy import Actuation
from ddpg_control.sim.goal_task import GoalRules, compute_sparse_reward, make_goal_relative
from ddpg_control.sim.task import UNBOUNDED, Goals, Task


class Hierarchy(GoalMethod):
    steps: int = Field(5, ge=1, description="Environment steps per subgoal")
    reach: float = Field(0.1, gt=0, description="Maximum subgoal offset along each axis")
    tolerance: float | None = Field(None, gt=0, description="Of a subgoal; null: the goal's")
    tests: float = Field(0.3, ge=0, le=1, description="Fraction of subgoals tested without noise")
    gamma: float = Field(0.8, gt=0, lt=1, description="Discount factor per step of each level")
    hindsight_goals: bool = Field(True, description="Each level relabels goals, as in Levy et al.")

    def get_level_overrides(self, config: DdpgSettings, her: Hindsight | None) -> dict[str, object]:
        """Return the settings in which both levels differ from `config`."""
        reward_range = -1, max(config.goal.success_reward, 0)
        return {
            "gamma": self.gamma,
            "value_range": tuple(reward / (1 - self.gamma) for reward in reward_range),
            "steps": 2 * config.steps,  # A failed subgoal test adds a row to the upper level.
            "her": her or (Hindsight() if self.hindsight_goals else None),
        }


class HierarchyTasks:
    """The tasks of the two levels, and the conversion of experience to each."""

    def __init__(self, task: Task, goals: Goals, options: Hierarchy) -> None:
        self.options = options
        self.subgoals = goals._replace(tolerance=options.tolerance or goals.tolerance)
        outcome = partial(compute_sparse_reward, self.subgoals, GoalRules())
        features = make_goal_relative(task.features, goals)
        self.lower = replace(task, goals=self.subgoals, reward_function=outcome, features=features)
        selector = np.eye(len(task.actuation.carry), dtype=np.float32)[:, goals.achieved]
        ones, goal = np.ones(selector.shape[1], np.float32), goals.desired
        bounds = -UNBOUNDED * ones, UNBOUNDED * ones
        self.upper = replace(
            task,
            actuation=Actuation(selector, 0 * ones, options.reach * ones, *bounds),
            mirror=task.mirror and task.mirror._replace(action_sign=task.mirror.sign[goal]),
            rotations=tuple(t._replace(action_matrix=t.matrix[goal, goal]) for t in task.rotations),
        )

    def split_experience(self, experience: Experience) -> tuple[list[Experience], list[Experience]]:
        """Return the upper and the lower level's episodes. Reward terms compute their rewards.

        A missed subgoal is replaced by the achieved position, as if the lower level were optimal.
        That is valid from any step, so the episode is subsampled at every phase. A subgoal that
        failed its test is also stored unchanged, for `SubgoalPenalty`. A demonstration has no
        subgoals, so its achieved positions are used.
        """
        goals, length, period = self.subgoals, len(experience.actions), self.options.steps
        phases = [[*range(start, length, period), length] for start in range(min(period, length))]
        observations, notes = experience.observations, experience.subgoal_records
        upper = [
            _create_episode(observations[i], observations[i[1:], goals.achieved]) for i in phases
        ]
        upper_observations, upper_actions = upper[0].observations, upper[0].actions
        lower = []
        for i, start in enumerate(phases[0][:-1]):
            annotation = np.append(upper_actions[i], 0) if notes is None else notes[start]
            subgoal, is_test = annotation[:-1], annotation[-1]
            segment = observations[start : start + period + 1].copy()
            segment[:, goals.desired] = subgoal
            lower.append(_create_episode(segment, experience.actions[start : start + period]))
            if goals.is_reached(segment[-1]):
                upper_actions[i] = subgoal
            elif is_test and start + period <= length:
                upper.append(_create_episode(upper_observations[i : i + 2], subgoal[None]))
        return upper, lower


def _create_episode(observations: np.ndarray, actions: np.ndarray) -> Experience:
    return Experience(observations, actions, np.zeros(len(actions), np.float32), False, True)


class SubgoalPenalty(RewardTerm):
    """A subgoal that failed its test is terminal, with the reward -1 / (1 - γ).

    That is the value of never reaching the goal. A smaller penalty would make failure optimal.
    """

    def __init__(self, levels: HierarchyTasks) -> None:
        self._goals, self._options = levels.subgoals, levels.options

    def __call__(self, batch: Batch) -> None:
        achieved, options = self._goals.achieved, self._options
        displacement = batch.next_observation[..., achieved] - batch.observation[..., achieved]
        error = ((options.reach * batch.action - displacement) ** 2).sum(2, keepdims=True) ** 0.5
        is_missed = error > self._goals.tolerance
        batch.reward = get_namespace(error).where(is_missed, -1 / (1 - options.gamma), batch.reward)
        batch.discount = batch.discount * ~is_missed
