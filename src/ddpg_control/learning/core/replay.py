"""The replay buffer: one ring buffer of transitions for each seed."""

from collections.abc import Sequence

import numpy as np

from ddpg_control.learning.core.arrays import Array, cast, get_namespace, split_columns
from ddpg_control.learning.core.backend import Backend
from ddpg_control.learning.core.batch import Batch
from ddpg_control.learning.core.state import Stateful, StateItems


class ReplayBuffer(Stateful):
    """Each row holds the fields of `Batch` after `index`, in that order."""

    def __init__(
        self,
        backend: Backend,
        seed_count: int,
        capacity: int,
        observation_size: int,
        action_size: int,
    ) -> None:
        self.backend, self.seed_count, self.capacity = backend, seed_count, capacity
        self._widths = [observation_size, action_size, 1, observation_size, 1, 1, 1]
        self._rows = backend.empty(seed_count, capacity, sum(self._widths))
        self.seed_indices = backend.array(np.arange(seed_count)[:, None])
        self.added_count = backend.array(np.zeros((seed_count, 1), int))
        self._current_episode_length = np.zeros(seed_count, np.int64)

    @property
    def size(self) -> Array:
        """Number of stored rows, [seed, 1]."""
        return self.added_count.clip(max=self.capacity)

    @property
    def capacity_bytes(self) -> int:
        return self._rows.nbytes

    def iterate_state(self) -> StateItems:
        """On restore, `added` is assigned before the view `rows` is sized from it."""
        yield "added", self.added_count
        yield "open", self._current_episode_length
        yield "rows", self._rows[:, : int(self.size.max())]

    def add_transitions(
        self, seed_index: int, columns: Sequence[np.ndarray], ends_episode: bool
    ) -> Array:
        """Store consecutive transitions of one episode, and return their indices.

        `columns` holds the observations, actions, rewards, next observations and discounts.
        """
        count, preceding = len(columns[0]), int(self._current_episode_length[seed_index])
        offsets, end = np.arange(count), int(self.added_count[seed_index, 0]) + count
        rows = self.backend.array(np.column_stack([*columns, preceding + offsets, offsets[::-1]]))
        stored_length = min(preceding + count, self.capacity)
        episode_index = self.backend.array(np.arange(end - stored_length, end) % self.capacity)
        self._rows[seed_index, episode_index[:-count], -1] += count
        self._rows[seed_index, episode_index[-count:]] = rows[-stored_length:]
        self.added_count[seed_index] += count
        self._current_episode_length[seed_index] = 0 if ends_episode else preceding + count
        return episode_index[-count:]

    def take_rows(self, table: Array, index: Array) -> Array:
        """Index `table`, [seed, row, ...], by each seed's `index`, [seed, row]."""
        return table[self.seed_indices, index]

    def gather_rows(self, index: Array) -> Batch:
        return Batch(index, *split_columns(self.take_rows(self._rows, index), self._widths))

    def gather_offset_rows(self, batch: Batch, offset: Array) -> Batch:
        return self.gather_rows((batch.index + offset) % self.capacity)

    def get_episode_span(self, batch: Batch) -> tuple[Array, Array]:
        """Return the offsets from each row to the first and last stored row of its episode."""
        older_count = (batch.index - self.added_count + self.size) % self.capacity
        preceding = cast(batch.preceding_count[..., 0], "int64")
        following = cast(batch.following_count[..., 0], "int64")
        return -get_namespace(older_count).minimum(preceding, older_count), following
