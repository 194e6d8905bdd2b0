"""The DDPG update, batched over seeds: sample, relabel, reward, loss, optimiser step."""

import operator
from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np

from ddpg_control.learning.core import stages
from ddpg_control.learning.core.actor_critic import ActorCritic
from ddpg_control.learning.core.arrays import (
    Array,
    concatenate_columns,
    split_columns,
    tanh,
    to_contiguous,
)
from ddpg_control.learning.core.backend import Backend
from ddpg_control.learning.core.batch import Batch, EncodedBatch
from ddpg_control.learning.core.replay import ReplayBuffer
from ddpg_control.learning.core.settings import DdpgSettings
from ddpg_control.learning.core.state import StateItems, iterate_children
from ddpg_control.policy.exploration import Experience
from ddpg_control.sim.task import Task

type Demonstrations = Sequence[Sequence[Experience]]
"""A list of episodes for each seed."""


def _split_by_update(rows: Array, update_count: int) -> Array:
    """Reshape [seed, row, ...] to [update, seed, row, ...]."""
    return to_contiguous(rows.reshape(len(rows), update_count, -1, *rows.shape[2:]).swapaxes(0, 1))


class Learner(ActorCritic):
    """Plain DDPG. A method replaces one of its stages, or appends to its lists of stages."""

    def __init__(
        self,
        config: DdpgSettings,
        task: Task,
        rngs: Sequence[np.random.Generator],
        backend: Backend,
        demonstrations: Demonstrations = (),
    ) -> None:
        """The replay buffer reserves capacity for `demonstrations`; the caller adds them."""
        super().__init__(config, task, rngs, backend)
        self.demonstrations = demonstrations
        row_counts = [sum(len(episode.actions) for episode in seed) for seed in demonstrations]
        max_rows = config.max_transitions + task.episode_steps + max(row_counts, default=0)
        capacity = min(config.buffer, max_rows)
        self.replay = ReplayBuffer(backend, len(rngs), capacity, *task.actuation.carry.shape)
        self.sampler = stages.Sampler(self.replay, config.batch)
        self.target_noise = stages.TargetNoise()
        self.policy_delay = 1
        """Updates of the critics per update of the actor and the target networks."""
        self.relabelers: list[stages.Relabeler] = []
        self.reward_terms: list[stages.RewardTerm] = []
        self.losses: list[stages.ActorLoss] = [stages.PolicyGradient()]
        if task.reward_function:
            self.reward_terms.append(stages.TaskReward(task.reward_function, config.gamma))
        if config.effort:
            self.losses.append(stages.EffortLoss(config.effort))

    @property
    def _stages(self) -> list[stages.UpdateStage]:
        return [self.sampler, *self.relabelers, *self.reward_terms, self.target_noise, *self.losses]

    @property
    def _row_stages(self) -> list[stages.TargetNoise | stages.ActorLoss]:
        return [self.target_noise, *self.losses]

    def iterate_state(self) -> StateItems:
        yield from super().iterate_state()
        yield from iterate_children({"replay": self.replay})
        for stage in self._stages:
            yield from stage.iterate_state()

    @property
    def is_sequential(self) -> bool:
        """Whether each batch depends on the result of the previous update."""
        return any(stage.is_sequential for stage in self._stages)

    @cached_property
    def _draw_counts(self) -> list[int]:
        relabel_count = sum(relabeler.draw_count for relabeler in self.relabelers)
        row_counts = [stage.draw_count for stage in self._row_stages]
        return [self.sampler.draw_count, relabel_count, *row_counts]

    @property
    def draw_shape(self) -> tuple[int, int]:
        """Shape of the uniform random numbers that one seed consumes in one update."""
        return self.sampler.candidate_count, sum(self._draw_counts)

    def add_experience(self, seed_index: int, experience: Experience) -> None:
        """Store one seed's experience in the replay buffer."""
        observations, next_observations = experience.observations[:-1], experience.observations[1:]
        discounts = np.full(len(observations), self.config.gamma)
        discounts[-1] *= not experience.terminated
        actions = self.task.actuation.normalize_action(observations, experience.actions)
        columns = observations, actions, experience.rewards, next_observations, discounts
        ends_episode = experience.terminated or experience.truncated
        index = self.replay.add_transitions(seed_index, columns, ends_episode)
        self.sampler.register_rows(seed_index, index)
        self.encoder.update_statistics(seed_index, experience.observations)

    def update(self, draws: Array, phase: int = 0) -> None:
        """Run a block of updates from uniform `draws`, [seed, update, *draw_shape].

        All batches of the block are prepared together, which amortises the call overhead.
        `phase` is the number of updates since the actor's last one.
        """
        seed_count, count, _, width = draws.shape
        sampler_draws, relabel_draws, *stage_draws = split_columns(
            draws.reshape(seed_count, -1, width), self._draw_counts
        )
        block = self.prepare_batch(
            self.replay, self.sampler.sample_index(sampler_draws), relabel_draws
        )
        pairs = zip(self._row_stages, stage_draws, strict=True)
        sampled = [stage.sample_rows(self, uniforms) for stage, uniforms in pairs]
        sampled = [None if rows is None else _split_by_update(rows, count) for rows in sampled]
        columns = (_split_by_update(rows, count) for rows in (sampler_draws, *block))
        for i, (step_draws, *batch) in enumerate(zip(*columns, strict=True)):
            stage_rows = [None if rows is None else rows[i] for rows in sampled]
            with_actor = (phase + i + 1) % self.policy_delay == 0
            self.step(with_actor, EncodedBatch(*batch), step_draws, stage_rows)

    def relabel_rows(self, replay: ReplayBuffer, index: Array, draws: Array) -> Batch:
        batch, start = replay.gather_rows(index), 0
        for relabeler in self.relabelers:
            relabeler(batch, replay, draws[..., start : (start := start + relabeler.draw_count)])
        return batch

    def prepare_batch(self, replay: ReplayBuffer, index: Array, draws: Array) -> EncodedBatch:
        """Gather the rows at `index`, then apply the relabelers, reward terms and encoder."""
        batch = self.relabel_rows(replay, index, draws)
        for term in self.reward_terms:
            term(batch)
        features, next_features = map(self.encoder, (batch.observation, batch.next_observation))
        inputs = concatenate_columns(features, batch.action)
        return EncodedBatch(index, features, inputs, batch.reward, next_features, batch.discount)

    def step(
        self,
        with_actor: bool,
        batch: EncodedBatch,
        draws: Array,
        stage_rows: Sequence[Array | None],
    ) -> None:
        """Fit the critics to the TD target. If `with_actor`, update the actor and the targets too.

        `stage_rows` holds this update's target noise, then the rows of each actor loss.
        """
        noise, *loss_rows = stage_rows
        selected = self.sampler.select_rows(
            batch, self.compute_target(batch, noise), self.compute_value, draws
        )
        row_weight = 1 / self.sampler.batch_size
        for i, (critic, _, optimizer) in enumerate(self.critics):
            value, tape = critic.forward(selected.features_action)
            td_error = value - selected.target
            if i == 0:
                self.sampler.record_errors(batch.index, td_error)
            weighted_error = td_error if selected.weight is None else td_error * selected.weight
            optimizer.step(critic.backward(tape, weighted_error * (2 * row_weight)))
            optimizer.decay_weights(self.config.weight_decay)
        if not with_actor:
            return

        logit, tape = self.actor.forward(selected.actor_features)
        output = stages.ActorOutput(selected.actor_features, logit, tanh(logit))
        terms = [loss.compute_logit_gradient(self, output) for loss in self.losses]
        logit_gradient = reduce(operator.add, [term for term in terms if term is not None])
        gradient = self.actor.backward(tape, logit_gradient * row_weight)
        for loss, rows in zip(self.losses, loss_rows, strict=True):
            if rows is not None:
                gradient += loss.compute_weight_gradient(self, rows)
        self.actor_optimizer.step(gradient)
        self.actor_optimizer.decay_weights(self.config.weight_decay)

        for critic, target_critic, _ in self.critics:
            target_critic.soft_update(critic, self.config.tau)
        self.target_actor.soft_update(self.actor, self.config.tau)
