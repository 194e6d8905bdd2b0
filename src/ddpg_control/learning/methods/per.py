"""Prioritized experience replay (Schaul et al.)."""

from itertools import accumulate, pairwise

from pydantic import Field

from ddpg_control.learning.core.arrays import Array, cast, get_namespace, sample_weighted_index
from ddpg_control.learning.core.batch import EncodedBatch
from ddpg_control.learning.core.learner import Learner
from ddpg_control.learning.core.replay import ReplayBuffer
from ddpg_control.learning.core.stages import MIN_PRIORITY, Sampler, SelectedRows, ValueFunction
from ddpg_control.learning.core.state import StateItems
from ddpg_control.learning.methods.method import Method

FANOUT = 32
"""Children per node of the sum tree. A shallow tree needs few array operations."""


class Prioritized(Method):
    alpha: float = Field(0.6, ge=0, le=2, description="Exponent of the TD error")
    beta: float = Field(0.4, ge=0, le=1, description="Initial exponent of the importance weights")
    ramp_updates: int = Field(20_000, ge=1, description="Updates over which beta rises to 1")

    def install(self, learner: Learner) -> None:
        # The sum tree's shape depends on the capacity, which must not change if a run is extended.
        config, sizes = learner.config, learner.task.actuation.carry.shape
        learner.replay = ReplayBuffer(learner.backend, len(learner.rngs), config.buffer, *sizes)
        learner.sampler = PrioritizedSampler(learner.replay, config.batch, self)


class PrioritizedSampler(Sampler):
    """P(i) ∝ p_i^α over the entire replay buffer, from priorities stored in a sum tree."""

    is_sequential = True

    def __init__(self, replay: ReplayBuffer, batch_size: int, options: Prioritized) -> None:
        super().__init__(replay, batch_size)
        node_counts = [-(-replay.capacity // FANOUT)]
        while node_counts[-1] > 1:
            node_counts.append(-(-node_counts[-1] // FANOUT))
        self._options, self.draw_count = options, len(node_counts)
        self._tree = replay.backend.zeros(replay.seed_count, sum(node_counts), FANOUT)
        self._levels = [self._tree[:, a:b] for a, b in pairwise([0, *accumulate(node_counts)])]
        """Views of `_tree`, [seed, node, child], from the leaves to the root."""
        self._max_priority = replay.backend.zeros(replay.seed_count, 1) + 1
        self._update_count = replay.backend.zeros(replay.seed_count, 1)

    def iterate_state(self) -> StateItems:
        yield "sampler.tree", self._tree
        yield "sampler.highest", self._max_priority
        yield "sampler.updates", self._update_count

    def _set_priority(self, seed_indices: Array, index: Array, priority: Array) -> None:
        for level in self._levels:
            index, child = index // FANOUT, index % FANOUT
            level[seed_indices, index, child] = priority
            priority = level[seed_indices, index].sum(2)

    def register_rows(self, seed_index: int, index: Array) -> None:
        seed_indices = self._replay.seed_indices[seed_index]
        self._set_priority(seed_indices, index[None], self._max_priority[seed_index])

    def sample_index(self, draws: Array) -> Array:
        index = cast(0 * draws[..., 0], "int64")
        for depth, level in enumerate(reversed(self._levels)):
            priorities = self._replay.take_rows(level, index)
            child = sample_weighted_index(draws[..., depth, None], priorities)
            index = index * FANOUT + child[..., 0]
        return index

    def select_rows(
        self, batch: EncodedBatch, target: Array, compute_value: ValueFunction, draws: Array
    ) -> SelectedRows:
        self._update_count += 1
        ramp = (self._update_count / self._options.ramp_updates).clip(max=1)
        beta = self._options.beta + (1 - self._options.beta) * ramp
        leaf = self._replay.seed_indices, batch.index // FANOUT, batch.index % FANOUT
        weight = self._levels[0][leaf] ** -beta
        weight = weight / get_namespace(weight).amax(weight, 1, keepdims=True)
        return SelectedRows(batch.features_action, target, weight[..., None], batch.features)

    def record_errors(self, index: Array, td_error: Array) -> None:
        xp = get_namespace(td_error)
        magnitude = xp.nan_to_num(abs(td_error[..., 0]), nan=1.0, posinf=1.0)
        priority = (magnitude + MIN_PRIORITY) ** self._options.alpha
        self._max_priority[:] = xp.maximum(self._max_priority, xp.amax(priority, 1, keepdims=True))
        self._set_priority(self._replay.seed_indices, index, priority)
