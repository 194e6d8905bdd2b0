"""Training on environments with the irregular and invalid outputs of user-written ones."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

from ddpg_control.errors import InputError
from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.runs.run import train
from ddpg_control.learning.runs.training import Training

SMALL_SETTINGS = {"steps": 120, "hidden": [8], "batch": 8, "warmup_rounds": 2, "eval_episodes": 2}


class Slider(gymnasium.Env):
    """Move a point to zero. From step 3 on, `transform` maps the observation and the reward."""

    def __init__(self, transform=None, reuse_arrays=False, dict_observation=False, actions=None):
        self.action_space = actions or Box(-1, 1, (1,))
        self.observation_space = Dict(x=Box(-9, 9, (1,))) if dict_observation else Box(-9, 9, (1,))
        self.transform, self.reuse_arrays, self.dict_observation = (
            transform,
            reuse_arrays,
            dict_observation,
        )
        self.x = np.zeros(1, np.float32)

    def get_observation(self):
        x = self.x if self.reuse_arrays else self.x.copy()
        return {"x": x} if self.dict_observation else x

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x[:], self.steps = self.np_random.uniform(-1, 1), 0
        return self.get_observation(), {}

    def step(self, action):
        self.steps += 1
        self.x += 0.1 * action
        if self.reuse_arrays:
            action *= 0
        observation, reward = self.get_observation(), -abs(float(self.x[0]))
        if self.transform and self.steps >= 3:
            observation, reward = self.transform(observation, reward)
        return observation, reward, False, False, {}


@pytest.fixture
def train_slider(tmp_path_factory):
    """Train briefly on a `Slider` with the given options, and return the policy's bytes."""

    def train_with_options(**options):
        gymnasium.register("Slider-v0", lambda: Slider(**options), max_episode_steps=20)
        try:
            config = resolve_config("Slider-v0", None, None, SMALL_SETTINGS)
            return train(config, 0, tmp_path_factory.mktemp("run")).policy.read_bytes()
        finally:
            del gymnasium.registry["Slider-v0"]

    return train_with_options


@pytest.mark.parametrize("dict_observation", [False, True])
def test_reused_arrays_give_the_same_policy_as_copies(train_slider, dict_observation):
    assert train_slider(reuse_arrays=True, dict_observation=dict_observation) == train_slider(
        dict_observation=dict_observation
    )


def test_an_array_reward_gives_the_same_policy_as_a_scalar(train_slider):
    assert (
        train_slider(transform=lambda observation, reward: (observation, np.array([reward])))
        == train_slider()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transform": lambda x, r: (x * np.nan, r)}, "an observation that is NaN.*at step 3"),
        (
            {"transform": lambda x, r: ({"x": [1e99]}, r), "dict_observation": True},
            "observation 'x' that is NaN",
        ),
        ({"transform": lambda x, r: (np.tile(x, 2), r)}, "observation of 2 numbers in place of 1"),
        ({"transform": lambda x, r: (x, np.nan)}, "a reward that is NaN or infinite"),
        ({"transform": lambda x, r: (x, -np.inf)}, "a reward that is NaN or infinite"),
        ({"transform": lambda x, r: (x, None)}, "a reward that is not numeric"),
        ({"transform": lambda x, r: (x, [r, r])}, "a reward of 2 numbers"),
        ({"actions": Box(-2, 2, (1,), np.int64)}, "integer actions"),
        ({"actions": Box(np.float32([0, 1]), np.float32([1, 1]))}, "bounds are equal"),
    ],
)
def test_an_invalid_environment_output_is_reported(train_slider, options, message):
    with pytest.raises(InputError, match=f"task 'Slider-v0'.*{message}"):
        train_slider(**options)


def test_a_maze_is_scored_by_its_success_rate():
    score = Training(
        resolve_config("PointMaze_Open-v3", None, None, SMALL_SETTINGS), [0]
    ).evaluate_policy()
    assert score.measure == "success rate"
    assert score.value in (0, 0.5, 1)
