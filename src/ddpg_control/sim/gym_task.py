"""Any Gymnasium task with a Box action space."""

import contextlib
import io
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, flatdim

from ddpg_control.errors import InputError, create_unknown_name_error
from ddpg_control.policy.policy import Actuation, PolicySpec
from ddpg_control.sim.checked_env import CheckedEnv
from ddpg_control.sim.task import Features, Goals, Mirror, Task

GOAL_KEYS = ("observation", "achieved_goal", "desired_goal")
CARTPOLE = "InvertedPendulum-v5"
DEFAULT_EPISODE_STEPS = 1000
"""The episode length of a task that has no time limit."""


def make_env(name: str, **options: object) -> gymnasium.Env:
    """Create the environment `name`, with a time limit and the checks of `CheckedEnv`.

    A `name` of the form `module:id` imports the module, which may be in the working directory.
    Raises: InputError if the module cannot be imported or the id is not registered.
    """
    module, _, env_id = name.rpartition(":")
    if module and (directory := str(Path.cwd())) not in sys.path:
        sys.path.append(directory)  # Last, so that no file here shadows an installed package.
    if name not in gymnasium.registry:
        with contextlib.redirect_stderr(io.StringIO()):  # It prints news of unrelated tasks.
            import gymnasium_robotics  # noqa: F401
    try:
        env = gymnasium.make(name, disable_env_checker=True, **options)  # type: ignore[arg-type]
    except gymnasium.error.UnregisteredEnv as error:
        similar = [key for key in gymnasium.registry if key[:3].lower() == env_id[:3].lower()]
        choices = similar[:12] or ["any id with Box actions"]
        raise create_unknown_name_error("Gymnasium task", env_id, choices) from error
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"task '{name}' cannot be created: {error}") from error
    time_limit = env.spec and env.spec.max_episode_steps
    return CheckedEnv(
        env if time_limit else gymnasium.wrappers.TimeLimit(env, DEFAULT_EPISODE_STEPS), name
    )


def create_gym_task(name: str, env_id: str) -> Task:
    """Return the task `name`, described by the spaces of the environment `env_id`."""
    with contextlib.closing(make_env(env_id)) as env:
        steps = (env.spec and env.spec.max_episode_steps) or DEFAULT_EPISODE_STEPS
        return describe_env(name, env, partial(make_env, env_id), steps)


def describe_env(
    name: str, env: gymnasium.Env, make: Callable[[], gymnasium.Env], steps: int
) -> Task:
    """Return the task that the spaces of `env` define."""
    action_space, observation_space = env.action_space, env.observation_space
    assert isinstance(action_space, Box)
    subspaces = (
        observation_space.spaces if isinstance(observation_space, Dict) else {"": observation_space}
    )
    size, keys, goals = flatdim(observation_space), tuple(filter(None, subspaces)), None
    if set(keys) == set(GOAL_KEYS):
        width = flatdim(subspaces["desired_goal"])
        keys, goals = GOAL_KEYS, Goals(slice(-2 * width, -width), slice(-width, None))
    low, high = action_space.low.astype(np.float32), action_space.high.astype(np.float32)
    no_feedthrough = np.zeros((size, len(low)), np.float32)
    return Task(
        spec=PolicySpec(task=name, keys=keys),
        make_env=make,
        features=Features.from_matrix(np.eye(size)),
        actuation=Actuation(no_feedthrough, (high + low) / 2, (high - low) / 2, low, high),
        episode_steps=steps,
        goals=goals,
    )


def create_cartpole_task() -> Task:
    return replace(
        create_gym_task("cartpole", CARTPOLE), mirror=Mirror(-np.ones(4), np.zeros(4), -np.ones(1))
    )
