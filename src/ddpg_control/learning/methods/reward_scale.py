"""Reward normalisation, so that one recipe suits tasks with rewards of any scale."""

from pydantic import Field

from ddpg_control.learning.core.batch import Batch
from ddpg_control.learning.core.learner import Learner
from ddpg_control.learning.core.stages import RewardTerm
from ddpg_control.learning.core.state import StateItems
from ddpg_control.learning.methods.method import Method

EPSILON = 1e-30


class RewardScale(Method):
    """Has no effect if `value_range` is set, since that is in the task's units."""

    size: float = Field(0.3, gt=0, description="Root mean square of the rewards after scaling")

    def install(self, learner: Learner) -> None:
        if not learner.value_range:
            learner.reward_terms.append(ScaledReward(learner, self.size))


class ScaledReward(RewardTerm):
    """r ← target_rms · r / √mean(r²), where the mean is over all rows sampled so far."""

    def __init__(self, learner: Learner, target_rms: float) -> None:
        self._target_rms, shape = target_rms, (len(learner.rngs), 1, 1)
        self._row_count, self._mean_square = (learner.backend.zeros(*shape) for _ in range(2))

    def iterate_state(self) -> StateItems:
        yield "ScaledReward.rows", self._row_count
        yield "ScaledReward.mean_square", self._mean_square

    def __call__(self, batch: Batch) -> None:
        self._row_count += batch.reward.shape[1]
        deviation = (batch.reward**2 - self._mean_square).sum(1, keepdims=True)
        self._mean_square += deviation / self._row_count
        batch.reward = batch.reward * (self._target_rms / (self._mean_square + EPSILON) ** 0.5)
