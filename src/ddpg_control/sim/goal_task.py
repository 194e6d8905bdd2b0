"""Sparse rewards for any task that observes an achieved and a desired goal."""

from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from pydantic import Field

from ddpg_control.errors import InputError
from ddpg_control.schema import Schema
from ddpg_control.sim.task import Array, Features, Goals, Task

FINE_SATURATION = 2.0
"""The bound of a `fine_scale` feature, comparable with the range of a normalised one."""


class GoalRules(Schema):
    tolerance: float | None = Field(None, gt=0, description="Distance at which a goal is rewarded")
    relative: bool = Field(False, description="Observe the goal as an offset from the achieved one")
    point_object: bool = Field(False, description="Fetch: omit the object's orientation and spin")
    fine_scale: float | None = Field(
        None, gt=0, description="Also observe tanh(offset / this), to the goal and the gripper"
    )
    success_reward: float = Field(0.0, gt=-1, description="Reward at the goal; elsewhere -1")
    ends_on_success: bool = False
    episode_steps: int | None = Field(None, ge=1, description="Shortens the task's episodes")


def compute_sparse_reward(
    goals: Goals, rules: GoalRules, observations: Array, next_observations: Array, xp: ModuleType
) -> tuple[Array, Array]:
    """The rewards and terminations of transitions from `observations` to `next_observations`."""
    reached = goals.is_reached(next_observations)
    return reached * (rules.success_reward + 1.0) - 1.0, reached & rules.ends_on_success


def make_goal_relative(features: Features, goals: Goals) -> Features:
    """Replace the desired goal in `features` with its offset from the achieved goal."""
    matrix = np.copy(features.matrix)
    columns = matrix[goals.desired].any(0)
    matrix[goals.achieved, columns] = -matrix[goals.desired, columns]
    return features._replace(matrix=matrix)


def add_fine_features(task: Task, goals: Goals, scale: float) -> Features:
    """Append tanh(offset / `scale`) from the achieved goal to the desired one, and to the gripper.

    Normalised offsets vary over the whole workspace, so a contact spans few of their values.
    """
    matrix, saturation = task.features.matrix, task.features.saturation
    identity = np.eye(len(matrix))
    points = [goals.desired, *([task.gripper_slice] if task.gripper_slice else [])]
    offsets = np.hstack([identity[:, point] - identity[:, goals.achieved] for point in points])
    count = offsets.shape[1]
    matrix = np.hstack([matrix, offsets * (FINE_SATURATION / scale)])
    return Features(matrix, np.append(saturation, [FINE_SATURATION] * count), count)


class _RulesWrapper(gymnasium.Wrapper):
    """Applies the rules' reward and termination when the environment reports success."""

    def __init__(self, task: Task, rules: GoalRules, steps: int) -> None:
        super().__init__(gymnasium.wrappers.TimeLimit(task.make_env(), steps))
        self._rules = rules

    def step(self, action: np.ndarray) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if info.get("is_success"):
            reward = self._rules.success_reward
            terminated = terminated or self._rules.ends_on_success
        return observation, reward, terminated, truncated, info


def apply_goal_rules(task: Task, rules: GoalRules) -> Task:
    """Apply `rules` to `task`. Given a tolerance, rewards can be computed for any goal.

    Raises:
        InputError: `rules` are not the defaults, and `task` has no goal.
    """
    goals = task.goals
    if goals is None:
        if rules != GoalRules():
            raise InputError(f"task '{task.spec.task}' has no goal point for the goal settings")
        return task
    if rules.success_reward or rules.ends_on_success or rules.episode_steps:
        steps = min(rules.episode_steps or task.episode_steps, task.episode_steps)
        task = replace(
            task, make_env=partial(_RulesWrapper, task, rules, steps), episode_steps=steps
        )
    if rules.relative:
        task = replace(task, features=make_goal_relative(task.features, goals))
    if rules.fine_scale:
        task = replace(task, features=add_fine_features(task, goals, rules.fine_scale))
    if tolerance := rules.tolerance or goals.tolerance:
        goals = goals._replace(tolerance=tolerance)
        task = replace(
            task, goals=goals, reward_function=partial(compute_sparse_reward, goals, rules)
        )
    return task
