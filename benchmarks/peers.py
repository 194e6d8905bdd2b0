"""DDPG in Stable-Baselines3 (SB3) and SBX. Runs in the peers' virtual environment."""

import math
import sys
import time
from importlib import import_module
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from benchmarks.worker import time_call
from ddpg_control.learning.config import create_task, resolve_config
from ddpg_control.learning.runs.evaluation import Evaluator
from ddpg_control.learning.runs.training import Stream, derive_seed
from ddpg_control.policy.policy import PolicySpec
from ddpg_control.sim.gym_task import CARTPOLE, GOAL_KEYS, make_env
from ddpg_control.sim.task import Task

MODULES = {"SB3": "stable_baselines3", "SBX": "sbx"}
JAX_OPTIONS = {
    # Dispatching each call to another thread only adds overhead.
    "jax_cpu_enable_async_dispatch": False,
    # Compiled steps are cached between runs, as ours are.
    "jax_compilation_cache_dir": f"{sys.prefix}/jax-cache",
    "jax_persistent_cache_min_compile_time_secs": 0,
}

# One update per step, in batches of ten, which removes most of SBX's Python overhead.
SHARED_SETTINGS = {
    "hidden": [64, 64],
    "batch_size": 128,
    "train_freq": 10,
    "gradient_steps": 10,
    "learning_starts": 100,
    "learning_rate": 0.003,
    "gamma": 0.98,
    "tau": 0.05,
    "sigma": 0.1,
    "normalize": False,
    "layer_norm": True,  # In the critic. Only SBX has it.
    "eval_steps": 250,
}
PLAIN_SETTINGS = {
    "layer_norm": False,
    "learning_rate": 0.001,
    "qf_learning_rate": 0.005,
    "tau": 0.1,
}
TUNED_SETTINGS: dict[str, dict[str, Any]] = {
    "fetch_reach": {
        "replay_buffer_class": HerReplayBuffer,
        "replay_buffer_kwargs": {"goal_selection_strategy": "future", "n_sampled_goal": 4},
        "gamma": 0.8,
        "sigma": 0.6,
        "learning_starts": 200,
        "normalize": True,
        "eval_steps": 100,
    },
    "cartpole": PLAIN_SETTINGS,
    "heading": {"gamma": 0.9, "tau": 0.02, "learning_rate": 0.001, "eval_steps": 5000},
}
GENERIC_SETTINGS = {
    "normalize": True,
    "gradient_steps": 20,
    "learning_starts": 250,
    "learning_rate": 0.001,
    "qf_learning_rate": 0.003,
    "gamma": 0.95,
    "tau": 0.08,
    "eval_steps": 2000,
}
"""Shared by every Gymnasium id, like our default settings."""
STOCK_ENV_IDS = {"fetch_reach": "FetchReach-v4", "cartpole": CARTPOLE}


class FeatureWrapper(gymnasium.Wrapper):
    """The car with the same features and relative action as our networks."""

    def __init__(self, task: Task) -> None:
        super().__init__(task.make_env())
        self._features, self.physical = task.features, task.actuation.denormalize_action
        self.observation_space = gymnasium.spaces.Box(-10, 10, task.features.saturation.shape)
        self.action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def compute_features(self, observation: np.ndarray) -> np.ndarray:
        matrix, saturation = self._features
        return np.float32(saturation * np.tanh(observation @ matrix / saturation))

    def reset(self, **options: Any) -> Any:
        self._observation, info = self.env.reset(**options)
        return self.compute_features(self._observation), info

    def step(self, action: np.ndarray) -> Any:
        self._observation, *rest = self.env.step(self.physical(self._observation, action))
        return self.compute_features(self._observation), *rest


class PolicyAdapter:
    """Adapts a peer's model to the policy interface of `Evaluator`."""

    spec, planner = PolicySpec(task="peer"), None

    def __init__(self, model: OffPolicyAlgorithm, env: gymnasium.Env) -> None:
        self._model, self._normalizer = model, model.get_vec_normalize_env()
        self._wrapper = env if isinstance(env, FeatureWrapper) else None
        space = env.unwrapped.observation_space
        if isinstance(space, gymnasium.spaces.Dict):
            # The evaluator flattens the keys in this order, and the peer needs them unflattened.
            space = gymnasium.spaces.Dict([(key, space[key]) for key in GOAL_KEYS])
        self._space, self.observation_size = space, gymnasium.spaces.flatdim(space)

    def reset(self) -> None:
        pass

    def act(self, flat_observation: np.ndarray) -> np.ndarray:
        if self._wrapper:
            observation = self._wrapper.compute_features(flat_observation)
        else:
            observation = gymnasium.spaces.unflatten(self._space, flat_observation)
        if self._normalizer:
            observation = self._normalizer.normalize_obs(observation)
        action = self._model.predict(observation, deterministic=True)[0]
        return self._wrapper.physical(flat_observation, action) if self._wrapper else action


def _create_model(peer: str, env: gymnasium.Env, **settings: Any) -> OffPolicyAlgorithm:
    torch.set_num_threads(1)
    settings = SHARED_SETTINGS | settings
    del settings["eval_steps"]
    envs: Any = DummyVecEnv([lambda: env])
    if settings.pop("normalize"):
        envs = VecNormalize(envs, norm_reward=False)
    networks, layer_norm = {"net_arch": settings.pop("hidden")}, settings.pop("layer_norm")
    if peer == "SBX":
        for name, value in JAX_OPTIONS.items():
            import_module("jax").config.update(name, value)
        settings.setdefault("qf_learning_rate", settings["learning_rate"])
        networks["layer_norm"] = layer_norm
    zero = np.zeros(envs.action_space.shape)
    library = import_module(MODULES[peer])
    policy_name = "MultiInputPolicy" if "replay_buffer_class" in settings else "MlpPolicy"
    model = library.DDPG(
        library.TD3.policy_aliases[policy_name],  # SBX's DDPG has no alias for MultiInputPolicy.
        envs,
        action_noise=NormalActionNoise(zero, zero + settings.pop("sigma")),
        policy_kwargs=networks,
        **{"device": "cpu", "seed": 0} | settings,
    )
    model.set_logger(Logger(None, []))
    return model


def solve(
    peer: str, task: str, seed: int, goal: dict[str, float], timeout_s: float, **overrides: Any
) -> dict[str, Any]:
    """Train until `Evaluator` confirms a solved task, or for `timeout_s` seconds of CPU time."""
    config = resolve_config(task, "model_free" if task == "heading" else None, None, goal)
    env = (
        FeatureWrapper(create_task(config))
        if config.robot
        else make_env(STOCK_ENV_IDS.get(task, task))
    )
    settings = SHARED_SETTINGS | TUNED_SETTINGS.get(task, GENERIC_SETTINGS) | overrides
    model, evaluator = _create_model(peer, env, seed=seed, **settings), Evaluator(config)
    policy: Any = PolicyAdapter(model, env)
    while True:
        step_count = settings["eval_steps"]
        if config.eval_growth:  # Evaluate on the same schedule as ours.
            remaining_warm_up = settings["learning_starts"] - model.num_timesteps
            step_count = min(
                step_count,
                max(math.ceil(config.eval_growth * model.num_timesteps), remaining_warm_up + 1),
            )
        model.learn(step_count, reset_num_timesteps=False)
        steps = model.num_timesteps
        score = evaluator.score_policy(
            policy, derive_seed(seed, Stream.EVALUATION, steps), stop_early=True
        )
        if score and score.solved:  # The confirmation of `train --until-solved`.
            score = evaluator.score_policy(policy, 0, stop_early=True, sequential=True)
        if score and (score.solved or time.process_time() > timeout_s):
            return {"steps": steps, "solved": score.solved, "score": score.value}


def _create_warm_model(peer: str, task: str, **settings: Any) -> OffPolicyAlgorithm:
    """A model with the same plain layers as ours, 500 transitions, and no updates yet."""
    model = _create_model(peer, make_env(task), learning_starts=1000, layer_norm=False, **settings)
    return model.learn(500)


def measure_update_rate(
    peer: str, task: str, hidden: list[int], batch: int, update_count: int, window_s: float
) -> float:
    model = _create_warm_model(peer, task, hidden=hidden)
    return update_count / time_call(lambda: model.train(update_count, batch), window_s)


def measure_action_time(peer: str, task: str, hidden: list[int], window_s: float) -> float:
    model = _create_warm_model(peer, task, hidden=hidden)
    observation = np.ones(model.observation_space.shape, np.float32)
    return time_call(lambda: model.predict(observation, deterministic=True), window_s)


def fill_buffer(peer: str, task: str, row_count: int) -> None:
    """Fill the buffer with `row_count` transitions, and train. Unlike ours, it is not saved."""
    model = _create_warm_model(peer, task, buffer_size=row_count)
    for array in vars(model.replay_buffer).values():
        if isinstance(array, np.ndarray):
            array.fill(1)
    model.replay_buffer.full = True
    model.train(10, SHARED_SETTINGS["batch_size"])
