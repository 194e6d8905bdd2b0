"""Potential-based reward shaping (Ng et al.)."""

from pydantic import Field

from ddpg_control.learning.core.arrays import Array
from ddpg_control.learning.core.batch import Batch
from ddpg_control.learning.core.learner import Learner
from ddpg_control.learning.core.stages import RewardTerm
from ddpg_control.learning.methods.method import GoalMethod
from ddpg_control.sim.task import Goals


class Shaping(GoalMethod):
    weight: float = Field(30.0, ge=0, description="Potential per unit of distance to the goal")
    approach: float = Field(30.0, ge=0, description="The same, from gripper to object")

    def install(self, learner: Learner) -> None:
        assert learner.task.goals
        learner.reward_terms.append(
            ShapingReward(learner.task.goals, learner.task.gripper_slice, self)
        )
        learner.value_range = None  # Shaping moves values outside the task's range.


class ShapingReward(RewardTerm):
    """r += γ·Φ(s′) - Φ(s), which preserves the optimal policy.

    Φ = -weight · |goal - achieved| - approach · |object - gripper|, and 0 at termination.
    """

    def __init__(self, goals: Goals, gripper: slice | None, options: Shaping) -> None:
        self._goals, self._gripper, self._options = goals, gripper, options

    def compute_potential(self, observation: Array) -> Array:
        cost = self._options.weight * self._goals.compute_distance(observation)
        if self._gripper:
            offset = observation[..., self._goals.achieved] - observation[..., self._gripper]
            cost = cost + self._options.approach * (offset * offset).sum(-1) ** 0.5
        return -cost[..., None]

    def __call__(self, batch: Batch) -> None:
        next_potential = batch.discount * self.compute_potential(batch.next_observation)
        batch.reward = batch.reward + next_potential - self.compute_potential(batch.observation)
