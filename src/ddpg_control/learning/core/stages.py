"""The extension points of an update, and plain DDPG's implementation of each."""

from collections.abc import Callable
from typing import NamedTuple

from ddpg_control.learning.core.actor_critic import ActorCritic
from ddpg_control.learning.core.arrays import (
    Array,
    cast,
    concatenate_columns,
    get_namespace,
    sample_uniform_index,
    tanh_backward,
)
from ddpg_control.learning.core.batch import Batch, EncodedBatch
from ddpg_control.learning.core.replay import ReplayBuffer
from ddpg_control.learning.core.state import Stateful
from ddpg_control.sim.task import RewardFunction

MIN_PRIORITY = 1e-6
type ValueFunction = Callable[[Array], Array]


class UpdateStage(Stateful):
    """A replaceable step of the update. The keys of its state include their own prefix."""

    draw_count = 0
    """Uniform random numbers in [0, 1) that it consumes per row: the last axis of `draws`."""
    is_sequential = False
    """Whether each batch depends on the result of the previous update."""


class SelectedRows(NamedTuple):
    """The training data of the critic and the actor in one update."""

    features_action: Array
    target: Array
    weight: Array | None
    """Importance weights of the critic's loss."""
    actor_features: Array


class Sampler(UpdateStage):
    """Uniform replay. An update samples `candidate_count` rows, and selects `batch_size`."""

    draw_count = 1

    def __init__(self, replay: ReplayBuffer, batch_size: int) -> None:
        self._replay = replay
        self.batch_size = self.candidate_count = batch_size

    def register_rows(self, seed_index: int, index: Array) -> None:
        """Called with the replay indices of one seed's new transitions."""

    def sample_index(self, draws: Array) -> Array:
        """Return replay indices, [seed, row]."""
        return sample_uniform_index(draws[..., 0], self._replay.size)

    def select_rows(
        self, batch: EncodedBatch, target: Array, compute_value: ValueFunction, draws: Array
    ) -> SelectedRows:
        """Select and weight the candidates in `batch`, given their TD `target` and the critic."""
        return SelectedRows(batch.features_action, target, None, batch.features)

    def record_errors(self, index: Array, td_error: Array) -> None:
        """Called with the replay indices and TD errors of each batch."""


class Relabeler(UpdateStage):
    """Transforms transitions into others that are valid under the same dynamics."""

    def __call__(self, batch: Batch, replay: ReplayBuffer, draws: Array) -> None:
        """Modify `batch` in place. `draws` is [seed, row, draw_count]."""
        raise NotImplementedError


class RewardTerm(UpdateStage):
    """Modifies the rewards of relabelled transitions."""

    def __call__(self, batch: Batch) -> None:
        """Set `batch.reward`, and optionally `batch.discount`."""
        raise NotImplementedError


class TaskReward(RewardTerm):
    """The task's reward and termination, recomputed for the relabelled goal."""

    def __init__(self, outcome: RewardFunction, gamma: float) -> None:
        self._outcome, self._gamma = outcome, gamma

    def __call__(self, batch: Batch) -> None:
        xp = get_namespace(batch.reward)
        reward, terminated = self._outcome(batch.observation, batch.next_observation, xp)
        batch.reward = cast(reward[..., None], "float32")
        batch.discount = self._gamma * cast(~terminated[..., None], "float32")


class TargetNoise(UpdateStage):
    """Noise on the target actor's action in the TD target. Plain DDPG has none."""

    def sample_rows(self, networks: ActorCritic, draws: Array) -> Array | None:
        """Return the noise, [seed, row, action], on actions scaled to [-1, 1]."""
        return None


class ActorOutput(NamedTuple):
    features: Array
    logit: Array
    action: Array
    """tanh(logit)"""


class ActorLoss(UpdateStage):
    """A term of the actor's loss: a mean over the batch, or over rows that the term samples.

    Each term computes its gradient, and the learner sums them.
    """

    def sample_rows(self, networks: ActorCritic, draws: Array) -> Array | None:
        """Return rows for `compute_weight_gradient`, [seed, row, size], equally many per update."""
        return None

    def compute_logit_gradient(self, networks: ActorCritic, output: ActorOutput) -> Array | None:
        """Return d(sum of the rows' losses)/d(logit) on the batch."""
        return None

    def compute_weight_gradient(self, networks: ActorCritic, rows: Array) -> Array:
        """Return d(loss)/d(networks.actor.flat) on one update's slice of `sample_rows`."""
        raise NotImplementedError


class PolicyGradient(ActorLoss):
    """-Q(s, μ(s))"""

    def compute_logit_gradient(self, networks: ActorCritic, output: ActorOutput) -> Array:
        value, tape = networks.critic.forward(concatenate_columns(output.features, output.action))
        value[...] = -1  # Reused as d(loss)/d(value).
        action_gradient = networks.critic.backward_to_input(tape, value, output.features.shape[2])
        return tanh_backward(action_gradient, output.action)


class EffortLoss(ActorLoss):
    """weight · |logit|², which keeps tanh from saturating where its gradient would vanish."""

    def __init__(self, weight: float) -> None:
        self._weight = weight

    def compute_logit_gradient(self, networks: ActorCritic, output: ActorOutput) -> Array:
        return output.logit * (2 * self._weight)
