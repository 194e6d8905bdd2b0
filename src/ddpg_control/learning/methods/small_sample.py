"""Small-sample prioritized replay (Zhang and Xiong)."""

from pydantic import Field

from ddpg_control.learning.core.arrays import Array, sample_weighted_index
from ddpg_control.learning.core.batch import EncodedBatch
from ddpg_control.learning.core.learner import Learner
from ddpg_control.learning.core.replay import ReplayBuffer
from ddpg_control.learning.core.stages import MIN_PRIORITY, Sampler, SelectedRows, ValueFunction
from ddpg_control.learning.core.state import StateItems
from ddpg_control.learning.methods.method import Method


class SmallSample(Method):
    k: int = Field(4, ge=1, le=64, description="Candidate rows per selected row")
    alpha: float = Field(0.6, ge=0, le=2, description="Final exponent of the TD error")
    ramp_updates: int = Field(1000, ge=1, description="Updates over which alpha rises from 0")
    floor: float = Field(0.01, ge=0, le=1, description="Uniform probability mass: k·N·b")
    importance_weights: bool = Field(False, description="Correct the bias in the critic's loss")
    uniform_actor: bool = Field(False, description="Train the actor on unprioritized rows")

    def install(self, learner: Learner) -> None:
        learner.sampler = SmallSampleSampler(learner.replay, learner.config.batch, self)


class SmallSampleSampler(Sampler):
    """Computes the TD errors of k·N uniformly sampled rows, and samples N of them.

    P(i) = a·p_i^α / Σp^α + b, with p = |TD error|. No priority is stored.
    """

    draw_count = 2

    def __init__(self, replay: ReplayBuffer, batch_size: int, options: SmallSample) -> None:
        super().__init__(replay, batch_size)
        self.candidate_count, self._options = options.k * batch_size, options
        self._update_count = replay.backend.zeros(replay.seed_count, 1)

    def iterate_state(self) -> StateItems:
        yield "sampler.updates", self._update_count

    def compute_probabilities(self, td_error: Array) -> Array:
        options = self._options
        alpha = options.alpha * (self._update_count / options.ramp_updates).clip(max=1)
        priority = (abs(td_error) + MIN_PRIORITY) ** alpha
        normalized = priority / priority.sum(1, keepdims=True)
        return (1 - options.floor) * normalized + options.floor / self.candidate_count

    def select_rows(
        self, batch: EncodedBatch, target: Array, compute_value: ValueFunction, draws: Array
    ) -> SelectedRows:
        self._update_count += 1
        td_error, take_rows = compute_value(batch.features_action) - target, self._replay.take_rows
        probability = self.compute_probabilities(td_error[..., 0])
        index = sample_weighted_index(draws[:, : self.batch_size, 1], probability)
        index = index.clip(max=self.candidate_count - 1)  # In range even if the critic diverged.
        rows, weight = take_rows(batch.features_action, index), None
        if self._options.importance_weights:
            weight = 1 / (self.candidate_count * take_rows(probability, index)[..., None])
        features = rows[..., : batch.features.shape[2]]
        if self._options.uniform_actor:
            features = batch.features[:, : self.batch_size]
        return SelectedRows(rows, take_rows(target, index), weight, features)
