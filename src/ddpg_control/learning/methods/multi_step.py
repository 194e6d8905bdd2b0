"""Multi-step returns, which propagate a reward over several steps in one update."""

from pydantic import Field

from ddpg_control.learning.core.arrays import cast, get_namespace
from ddpg_control.learning.core.batch import Batch
from ddpg_control.learning.core.learner import Learner
from ddpg_control.learning.core.replay import ReplayBuffer
from ddpg_control.learning.core.stages import RewardTerm
from ddpg_control.learning.core.state import StateItems
from ddpg_control.learning.methods.method import Method


class MultiStep(Method):
    """Has no effect on a task whose rewards are recomputed after relabelling."""

    steps: int = Field(3, ge=1, le=100, description="Rewards in each TD target")
    if_terminating: bool = Field(False, description="Enable only after an episode has terminated")

    def install(self, learner: Learner) -> None:
        if not learner.task.reward_function:
            learner.reward_terms.append(MultiStepReturn(learner.replay, self))


class MultiStepReturn(RewardTerm):
    """y = r₀ + γ·r₁ + … + γⁿ·Q′(sₙ), with n truncated at the end of the stored episode."""

    def __init__(self, replay: ReplayBuffer, options: MultiStep) -> None:
        self._replay, self._options = replay, options
        self._sampled_terminations = replay.backend.zeros(replay.seed_count, 1, 1)

    def iterate_state(self) -> StateItems:
        yield "MultiStepReturn.terminations", self._sampled_terminations

    def __call__(self, batch: Batch) -> None:
        self._sampled_terminations += (batch.discount == 0).sum(1, keepdims=True)
        horizon = batch.following_count
        if self._options.if_terminating:
            horizon = horizon * (self._sampled_terminations > 0)
        xp, max_offset = get_namespace(batch.reward), cast(horizon[..., 0], "int64")
        for offset in range(1, self._options.steps):
            successor = self._replay.gather_offset_rows(batch, max_offset.clip(max=offset))
            is_valid = horizon >= offset
            batch.reward = batch.reward + is_valid * batch.discount * successor.reward
            batch.discount = xp.where(is_valid, batch.discount * successor.discount, batch.discount)
            batch.next_observation = successor.next_observation
