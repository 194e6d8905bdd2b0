"""Behaviour cloning (Nair et al.), from a scripted controller, a stored policy or a rosbag."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from pydantic import Field, field_validator

from ddpg_control.errors import InputError
from ddpg_control.learning.core.actor_critic import ActorCritic
from ddpg_control.learning.core.arrays import (
    Array,
    concatenate_columns,
    sample_uniform_index,
    tanh,
    tanh_backward,
)
from ddpg_control.learning.core.learner import Learner
from ddpg_control.learning.core.stages import ActorLoss
from ddpg_control.learning.methods.method import Method
from ddpg_control.policy.exploration import Experience
from ddpg_control.policy.policy import Policy
from ddpg_control.sim.collector import LocalCollector
from ddpg_control.sim.task import Task

SCRIPTED = "scripted"


class Cloning(Method):
    source: str = Field(SCRIPTED, min_length=1, description="scripted, a policy file or a rosbag")
    episodes: int = Field(10, ge=1, le=10_000, description="To simulate; a rosbag is read in full")
    noise: float = Field(0.0, ge=0, description="Std of the noise on the simulated actions")
    weight: float = Field(1.0, ge=0, description="Weight of the cloning loss")
    q_filter: bool = Field(True, description="Clone only actions that the critic values higher")

    @field_validator("source")
    @classmethod
    def _make_absolute(cls, source: str) -> str:
        """An absolute path lets the run be resumed from any working directory."""
        return source if source == SCRIPTED else str(Path(source).expanduser().absolute())

    def install(self, learner: Learner) -> None:
        learner.losses.append(CloningLoss(self, learner))


class CloningLoss(ActorLoss):
    """weight · |μ(s) - a|² on demonstration rows where Q(s, a) > Q(s, μ(s)).

    The filter lets the actor outperform the demonstrator. The rows are not relabelled, since a
    demonstrated action is valid only for its original goal.
    """

    draw_count = 1

    def __init__(self, options: Cloning, learner: Learner) -> None:
        actuation = learner.task.actuation
        self._options, self._action_size = options, len(actuation.scale)
        self._batch_size, self._replay = learner.config.batch, learner.replay
        tables = []
        for episodes in learner.demonstrations:
            observations = np.vstack([episode.observations[:-1] for episode in episodes])
            actions = np.vstack([episode.actions for episode in episodes])
            unit_actions = actuation.normalize_action(observations, actions).clip(-1, 1)
            tables.append(np.hstack([observations, unit_actions]))
        max_length = max(map(len, tables))
        padded = [np.pad(table, ((0, max_length - len(table)), (0, 0))) for table in tables]
        self._rows = learner.backend.array(padded)
        self._row_counts = learner.backend.array([[len(table)] for table in tables])

    def sample_rows(self, networks: ActorCritic, draws: Array) -> Array:
        index = sample_uniform_index(draws[..., 0], self._row_counts)
        rows = self._replay.take_rows(self._rows, index)
        features = networks.encoder(rows[..., : -self._action_size])
        return concatenate_columns(features, rows[..., -self._action_size :])

    def compute_weight_gradient(self, networks: ActorCritic, rows: Array) -> Array:
        rows = rows[:, : self._batch_size]
        features, demonstrated = rows[..., : -self._action_size], rows[..., -self._action_size :]
        logit, tape = networks.actor.forward(features)
        action = tanh(logit)
        gradient = (action - demonstrated) * (2 * self._options.weight / rows.shape[1])
        if self._options.q_filter:
            gradient *= networks.compute_value(rows) > networks.compute_value(
                concatenate_columns(features, action)
            )
        return networks.actor.backward(tape, tanh_backward(gradient, action))


def collect_demonstrations(
    options: Cloning, task: Task, rngs: Sequence[np.random.Generator]
) -> list[list[Experience]]:
    """Return episodes for each of `rngs`. Raises InputError if the source does not fit `task`."""
    path, name = Path(options.source), task.spec.task
    if options.source == SCRIPTED:
        if task.scripted_controller is None:
            raise InputError(
                f"task '{name}' has no scripted controller; set cloning.source to a policy file"
            )
        return [
            _simulate_episodes(options, task, rng, task.scripted_controller, lambda: None)
            for rng in rngs
        ]
    if not path.exists():
        raise InputError(
            f"cloning.source: {path} does not exist; give {SCRIPTED}, a policy file or a rosbag"
        )
    if path.suffix == ".safetensors":
        policy = Policy.load(path)
        policy.check_compatibility(name, task.spec.robot, path)
        return [_simulate_episodes(options, task, rng, policy.act, policy.reset) for rng in rngs]
    return [_read_rosbag(path, task)] * len(rngs)


def _simulate_episodes(
    options: Cloning,
    task: Task,
    rng: np.random.Generator,
    act: Callable[[np.ndarray], np.ndarray],
    reset: Callable[[], None],
) -> list[Experience]:
    actuation = task.actuation

    def act_with_noise(observation: np.ndarray) -> np.ndarray:
        draws = rng.standard_normal(len(actuation.scale), np.float32)
        noise = options.noise * actuation.scale * draws
        return (act(observation) + noise).clip(actuation.low, actuation.high)

    collector, episodes = LocalCollector(task.make_env(), task.spec.keys), []
    for seed in rng.integers(2**63, size=options.episodes):
        reset()
        collector.reset(int(seed))
        episodes.append(collector.run_steps(act_with_noise, task.episode_steps))
    return episodes


def _read_rosbag(path: Path, task: Task) -> list[Experience]:
    from ddpg_control.recordings.goal_episodes import read_episodes

    if not (task.goals and task.reward_function):
        raise InputError(f"{path}: only the arm's tasks learn from a rosbag; give a policy file")
    expected_sizes, episodes = task.actuation.carry.shape, []
    for observations, actions in read_episodes(path, task.spec.task):
        if (sizes := (observations.shape[1], actions.shape[1])) != expected_sizes:
            raise InputError(
                f"{path}: recorded on another task: its observations and actions have sizes "
                f"{sizes}, and those of '{task.spec.task}' have {expected_sizes}"
            )
        rewards = task.reward_function(observations[:-1], observations[1:], np)[0]
        episodes.append(Experience(observations, actions, rewards, False, True))
    if not episodes:
        raise InputError(f"{path}: holds no episode of the arm to learn from")
    return episodes
