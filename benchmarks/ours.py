"""This package's side of the benchmarks that do not time a whole command."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.worker import time_call
from ddpg_control import load_policy
from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.runs import checkpoint
from ddpg_control.learning.runs.training import Training
from ddpg_control.policy.exploration import Experience


def _create_training(task: str, seeds: int = 1, **settings: Any) -> Training:
    """Plain DDPG, just after its first updates."""
    defaults = {"round_steps": 1000, "warmup_rounds": 1}
    training = Training(resolve_config(task, "ddpg", None, defaults | settings), range(seeds))
    training.run_round()
    return training


def measure_update_rate(
    task: str,
    hidden: list[int],
    batch: int,
    seeds: int,
    update_count: int,
    window_s: float,
    **settings: Any,
) -> float:
    """Updates per second, summed over `seeds`. A round also steps each environment ten times."""
    settings |= {"hidden": hidden, "batch": batch}
    training = _create_training(
        task, seeds, updates=update_count, round_steps=10, steps=10**6, **settings
    )
    return seeds * update_count / time_call(training.run_round, window_s)


def measure_action_time(task: str, hidden: list[int], window_s: float) -> float:
    _create_training(task, hidden=hidden).export_policy().save(Path("policy.safetensors"))
    policy = load_policy("policy.safetensors")
    observation = np.ones(policy.observation_size, np.float32)
    return time_call(lambda: policy.act(observation), window_s)


def fill_buffer(task: str, row_count: int) -> None:
    """Store `row_count` transitions, train, and save a checkpoint, as a long run does."""
    training = _create_training(task, buffer=row_count, steps=2 * row_count)
    sizes = training.export_policy().observation_size, len(training.task.actuation.scale)
    experience = Experience(
        np.ones((1001, sizes[0])), np.ones((1000, sizes[1])), np.ones(1000), False, True
    )
    for _ in range(row_count // 1000):
        training.learner.add_experience(0, experience)
    training.run_round()
    checkpoint.save(training, Path("checkpoint.safetensors"))
