"""The training loop: rounds of data collection and updates, for one seed or a batch of seeds."""

import math
from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from ddpg_control.errors import InputError, RunError
from ddpg_control.learning.config import create_task, resolve_residual_gains
from ddpg_control.learning.core.arrays import to_numpy
from ddpg_control.learning.core.engine import UpdateRunner, resolve_compute
from ddpg_control.learning.core.state import StateItems, iterate_children
from ddpg_control.learning.methods.cloning import collect_demonstrations
from ddpg_control.learning.methods.curriculum import CurriculumProgress
from ddpg_control.learning.methods.hierarchical import HierarchyTasks
from ddpg_control.learning.methods.rehearsal import simulate_trials
from ddpg_control.learning.methods.sparse_noise import detect_sparse_reward
from ddpg_control.learning.runs.evaluation import Evaluator, Score
from ddpg_control.learning.runs.history import History
from ddpg_control.learning.runs.learner_factory import create_learner, create_level_learners
from ddpg_control.learning.settings import RunConfig
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.policy.exploration import Collector, Experience, Noise, RolloutRequest
from ddpg_control.policy.policy import Policy
from ddpg_control.sim.collector import LocalCollector
from ddpg_control.tuning.search import Refiner

CRITIC_WARMUP_FRACTION = 0.3
"""Fraction of a fine-tuning run with the actor frozen, since an untrained critic degrades it."""


class Stream(IntEnum):
    """The independent streams of random numbers."""

    WEIGHTS, EPISODE, NOISE, UPDATE, EVALUATION, DEMONSTRATION, REHEARSAL, SEARCH = range(8)


def derive_seed(seed: int, stream: Stream, counter: int = 0) -> int:
    """Return a 63-bit seed. It is stateless, so a checkpoint needs to store only the counters."""
    return int(np.random.SeedSequence([seed, stream, counter]).generate_state(1, np.uint64)[0]) >> 1


class Training:
    """Trains independent seeds, batched along the first axis, which `seed_index` indexes."""

    def __init__(
        self, config: RunConfig, seeds: Sequence[int], collector: Collector | None = None
    ) -> None:
        """`collector` replaces the local simulator of a single seed.

        Raises: InputError if a method does not support the task.
        """
        config = resolve_residual_gains(config)
        self.task, self._loop = create_task(config), find_loop(config.task, config.robot)
        for name, method in config.methods.items():
            method.check_task(name, self.task)
        compute = resolve_compute(config.compute, config)
        self.config = config.model_copy(update={"compute": compute})
        """With the residual gains and the `compute` defaults resolved."""
        self.histories = [History(seed=seed) for seed in seeds]
        self.round_count, self._is_fine_tuning = 0, False
        self._collectors = [
            collector or LocalCollector(self.task.make_env(), self.task.spec.keys) for _ in seeds
        ]
        self.evaluator = Evaluator(config)
        self._curricula = [CurriculumProgress() for _ in seeds]
        goals, hierarchy = self.task.goals, config.hierarchical
        self._levels = HierarchyTasks(self.task, goals, hierarchy) if goals and hierarchy else None
        self._demonstrations: list[list[Experience]] = []
        if config.cloning:
            rngs = self._create_rngs(Stream.DEMONSTRATION, 0)
            self._demonstrations = collect_demonstrations(config.cloning, self.task, rngs)
        self._create_learners()

    def _create_learners(self) -> None:
        config, levels, rngs = self.config, self._levels, self._create_rngs(Stream.WEIGHTS, 0)
        if levels:
            self.learners = create_level_learners(config, levels, rngs, self._demonstrations)
        else:
            self.learners = [create_learner(config, self.task, rngs, self._demonstrations)]
        self._engines = [UpdateRunner(learner) for learner in self.learners]
        self.learner = self.learners[-1]
        """The learner that acts on the task: the only one, or the lower level."""
        metadata = {
            "activation": self.learner.actor.spec.activation,
            "methods": tuple(config.methods),
            "subgoal_steps": levels.options.steps if levels else 0,
        }
        self._policy_spec = self.task.spec.model_copy(update=metadata)

    def _create_rngs(self, stream: Stream, counter: int) -> list[np.random.Generator]:
        return [np.random.default_rng([h.seed, stream, counter]) for h in self.histories]

    def export_policy(self, seed_index: int = 0) -> Policy:
        """Return a copy of one seed's current policy."""
        levels = [learner.export_actor(seed_index) for learner in self.learners]
        return Policy(self._policy_spec, levels)

    def initialize_from(self, policy: Policy) -> None:
        """Start fine-tuning `policy`. Raises InputError if its architecture differs."""
        if policy.spec.history:
            raise InputError(
                "a policy with full authority is improved through its model: record it running, "
                "and give autotune that recording together with the first"
            )
        if len(policy.levels) != len(self.learners):
            raise InputError(
                "the starting policy and the run must both be hierarchical, or neither"
            )
        for learner, level in zip(self.learners, policy.levels, strict=True):
            learner.import_actor(level)
        self._is_fine_tuning = True

    def has_diverged(self, seed_index: int) -> bool:
        output_layers = (learner.actor.layers[-1][0][seed_index] for learner in self.learners)
        return not all(np.isfinite(to_numpy(weights)).all() for weights in output_layers)

    def is_finished(self, seed_index: int = 0) -> bool:
        return self.histories[seed_index].steps >= self.config.steps

    @property
    def is_evaluation_due(self) -> bool:
        return self.round_count % self.config.eval_every == 0

    def has_reached_eval_growth(self) -> bool:
        """Whether, after the warm-up, the steps grew by `eval_growth` since the last evaluation."""
        config, history = self.config, self.histories[0]
        evaluated_steps = history.evaluations[-1]["steps"] if history.evaluations else 0
        if not config.eval_growth or self.round_count <= config.warmup_rounds:
            return False
        return history.steps >= (1 + config.eval_growth) * evaluated_steps

    def run_round(self) -> None:
        """Collect experience for each seed, then update. Raises RunError if a seed diverged."""
        config, seed_indices = self.config, range(len(self.histories))
        for seed_index, history in enumerate(self.histories):
            if config.sparse_noise and self.round_count == max(config.warmup_rounds, 1):
                history.has_sparse_reward = detect_sparse_reward(self.learner, seed_index)
            self._collect_experience(seed_index, self._select_noise(history))
            if config.rehearsal:
                self._add_model_rollouts(seed_index)
        self.round_count += 1
        if self.round_count >= config.warmup_rounds:
            self._run_updates()
        for i in filter(self.is_finished, seed_indices):
            if config.search:
                seed = derive_seed(self.histories[i].seed, Stream.SEARCH) % 2**32
                refiner = self._create_refiner(seed)
                weights = config.search.optimize_output_weights(refiner, self.export_policy(i))
                self.learner.actor.layers[-1][0][i] = self.learner.backend.array(weights)

    def _select_noise(self, history: History) -> Noise:
        config, noise = self.config, self.config.noise
        if self.round_count < config.warmup_rounds and not self._is_fine_tuning:
            return noise.model_copy(update={"uniform": 1.0, "subgoal_tests": 0.0})
        if config.hierarchical:
            noise = noise.model_copy(update={"subgoal_tests": config.hierarchical.tests})
        if config.sparse_noise and history.has_sparse_reward:
            noise = config.sparse_noise.adjust_noise(noise)
        return noise

    def _create_refiner(self, seed: int) -> Refiner:
        """Its trials have the latency for which the policy's planner was tuned."""
        space, trials = (
            self._loop.create_gain_spaces()["braking"],
            self._loop.list_tuning_trials(seed),
        )
        return Refiner(self._loop, seed, trials=space.apply_latency(trials))

    @cached_property
    def _rollout_model(self) -> tuple[Refiner, int]:
        """The model for `rehearsal`, and the rollout length in periods. All seeds share them."""
        residual = self.config.residual
        assert residual and residual.gains
        space, refiner = self._loop.create_gain_spaces()["braking"], self._create_refiner(0)
        return refiner, refiner.count_required_periods(
            space.controller(space.schema(**residual.gains))
        )

    def _add_model_rollouts(self, seed_index: int) -> None:
        (refiner, periods), policy = self._rollout_model, self.export_policy(seed_index)
        rng = self._create_rngs(Stream.REHEARSAL, self.round_count)[seed_index]
        for episode in simulate_trials(refiner, policy, self.config.noise, periods, rng):
            self.learner.add_experience(seed_index, episode)

    @property
    def _round_steps(self) -> int:
        episode_steps = self.task.episode_steps
        return self.config.round_steps or min(
            self.config.reset_steps or episode_steps, episode_steps
        )

    def _run_updates(self) -> None:
        config = self.config
        total_rounds = config.steps / self._round_steps
        progress = min(self.round_count / total_rounds, 1.0)
        decay = config.final_rate + (1 - config.final_rate) * (1 + math.cos(math.pi * progress)) / 2
        is_actor_frozen = self._is_fine_tuning and progress < CRITIC_WARMUP_FRACTION
        actor_rate = 0.0 if is_actor_frozen else config.actor_rate * decay
        rngs = self._create_rngs(Stream.UPDATE, self.round_count)
        for learner, engine in zip(self.learners, self._engines, strict=True):
            learner.actor_optimizer.set_learning_rate(actor_rate)
            for critic in learner.critics:
                critic.optimizer.set_learning_rate(config.critic_rate * decay)
            engine.run_updates(config.updates, rngs, self.round_count * config.updates)

    def _collect_experience(self, seed_index: int, noise: Noise) -> None:
        config, history, policy = (
            self.config,
            self.histories[seed_index],
            self.export_policy(seed_index),
        )
        if self.has_diverged(seed_index):
            raise RunError(f"seed {history.seed} diverged; lower actor_rate and critic_rate")
        end_step = min(history.steps + self._round_steps, config.steps)
        while history.steps < end_step:
            episode_seed, difficulty = self._get_episode_setup(seed_index)
            noise_seed = derive_seed(history.seed, Stream.NOISE, history.steps)
            reset_seed = None if history.current_actions else episode_seed
            steps_to_reset = max((config.reset_steps or math.inf) - len(history.current_actions), 1)
            step_count = int(min(end_step - history.steps, steps_to_reset))
            request = RolloutRequest(policy, noise, noise_seed, step_count, reset_seed, difficulty)
            experience = self._collectors[seed_index].collect(request)
            if len(experience.actions) == steps_to_reset:
                experience = replace(experience, truncated=True)
            self._store_experience(seed_index, experience)
            if not config.round_steps:
                break

    def _get_episode_setup(self, seed_index: int) -> tuple[int, float]:
        """Return the reset seed and the difficulty of the current episode."""
        history = self.histories[seed_index]
        difficulty = self._curricula[seed_index].get_difficulty(self.config.curriculum)
        return derive_seed(history.seed, Stream.EPISODE, history.episodes), difficulty

    def _store_experience(self, seed_index: int, experience: Experience) -> None:
        by_level = self._levels.split_experience(experience) if self._levels else ([experience],)
        for learner, segments in zip(self.learners, by_level, strict=True):
            for segment in segments:
                learner.add_experience(seed_index, segment)
        self.histories[seed_index].record_experience(experience)
        curriculum, goals = self.config.curriculum, self.task.goals
        if curriculum and goals and (experience.terminated or experience.truncated):
            success = bool(goals.is_reached(experience.observations[-1]))
            self._curricula[seed_index].record_episode(curriculum, success)

    def evaluate_policy(
        self, seed_index: int = 0, stop_early: bool = False, confirm: bool = False
    ) -> Score | None:
        """Record `Evaluator.score_policy` of one seed's policy. Training does not use its episodes.

        With `confirm`, a score that solves the task is replaced by `Evaluator.test_policy`.
        """
        history, policy = self.histories[seed_index], self.export_policy(seed_index)
        # A step test reuses its noise, so that sampling noise does not select the best policy.
        counter = 0 if self.config.robot else history.steps
        seed = derive_seed(history.seed, Stream.EVALUATION, counter)
        score = self.evaluator.score_policy(policy, seed, stop_early)
        if score and score.solved and confirm:
            score = self.evaluator.test_policy(policy, stop_early=True)
        if score:
            history.record_score(score)
        return score

    def get_state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return a checkpoint's JSON header and its arrays, which on a CPU are views."""
        header = {
            "rounds": self.round_count,
            "fine_tuning": self._is_fine_tuning,
            "histories": [history.model_dump(by_alias=True) for history in self.histories],
            "courses": [progress.model_dump(by_alias=True) for progress in self._curricula],
        }
        return header, {key: to_numpy(array) for key, array in self._iterate_state()}

    def _iterate_state(self) -> StateItems:
        if self._levels:
            yield from iterate_children({"upper": self.learners[0]})
        yield from self.learner.iterate_state()

    def restore_state(self, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.round_count, self._is_fine_tuning = header["rounds"], header["fine_tuning"]
        self.histories = [History.model_validate(record) for record in header["histories"]]
        self._curricula = [CurriculumProgress.model_validate(c) for c in header["courses"]]
        self._load_arrays(arrays)
        for learner in self.learners:
            learner.encoder.is_frozen |= self._is_fine_tuning
        for seed_index, collector in enumerate(self._collectors):
            actions = self.histories[seed_index].current_actions
            if actions and (restore := getattr(collector, "restore", None)):
                episode_seed, difficulty = self._get_episode_setup(seed_index)
                restore(episode_seed, np.array(actions, np.float32), difficulty)

    def _load_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        to_device = self.learner.backend.array
        for key, array in self._iterate_state():
            stored = arrays[key][:, : array.shape[1]] if key.endswith("rows") else arrays[key]
            array[:] = stored if isinstance(array, np.ndarray) else to_device(stored)

    def select_seeds(self, seed_indices: Sequence[int]) -> None:
        """Discard all seeds except those at `seed_indices`."""
        arrays = {key: array[list(seed_indices)] for key, array in self.get_state()[1].items()}
        self.histories = [self.histories[i] for i in seed_indices]
        self._collectors = [self._collectors[i] for i in seed_indices]
        self._curricula = [self._curricula[i] for i in seed_indices]
        if self._demonstrations:
            self._demonstrations = [self._demonstrations[i] for i in seed_indices]
        self._create_learners()
        self._load_arrays(arrays)
