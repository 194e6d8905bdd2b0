"""`sparse_noise` changes exploration only on tasks whose warm-up gives no learning signal."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.methods.sparse_noise import detect_sparse_reward
from ddpg_control.learning.runs.training import Training
from ddpg_control.policy.exploration import Experience

MOUNTAIN_CAR = "MountainCarContinuous-v0"


def train_rounds(task, round_count, seeds=(0,), **overrides):
    overrides = {"warmup_rounds": 4, "updates": 1} | overrides
    training = Training(resolve_config(task, None, None, overrides), seeds)
    for _ in range(round_count):
        training.run_round()
    return training


@settings(max_examples=15)
@given(
    constant=st.floats(-10, 10),
    action_cost=st.floats(0, 10),
    has_bonus=st.booleans(),
    terminated=st.booleans(),
)
def test_a_bonus_or_a_termination_is_a_signal(constant, action_cost, has_bonus, terminated):
    rng = np.random.default_rng(0)
    actions = rng.uniform(-1, 1, (50, 1))
    rewards = round(constant, 3) - round(action_cost, 3) * actions[:, 0] ** 2
    rewards[20] += has_bonus
    learner = train_rounds(MOUNTAIN_CAR, 0).learner
    learner.add_experience(0, Experience(rng.random((51, 2)), actions, rewards, terminated, False))
    assert detect_sparse_reward(learner, 0) == (not has_bonus and not terminated)


def test_a_short_warmup_is_not_evidence_of_a_sparse_reward():
    training = train_rounds("Pendulum-v1", 2, warmup_rounds=1, round_steps=3)
    assert not training.histories[0].has_sparse_reward


@pytest.mark.parametrize("task", ["Pendulum-v1", "InvertedPendulum-v5", "fetch_reach"])
def test_other_tasks_train_the_same_weights(task):
    enabled, disabled = (train_rounds(task, 6, sparse_noise=value) for value in ({}, None))
    np.testing.assert_array_equal(enabled.learner.actor.flat, disabled.learner.actor.flat)


def test_a_resumed_run_keeps_its_noise():
    original, resumed = train_rounds(MOUNTAIN_CAR, 5, (0, 1)), train_rounds(MOUNTAIN_CAR, 0, (0, 1))
    resumed.restore_state(*original.get_state())
    for training in original, resumed:
        training.run_round()
    assert all(history.has_sparse_reward for history in resumed.histories)
    assert resumed.histories == original.histories


def test_the_default_recipe_reaches_the_mountain_top():
    training = Training(resolve_config(MOUNTAIN_CAR, None, None, {"updates": 0}), [1])
    history = training.histories[0]
    while history.steps < 10_000 and max(history.returns, default=0) <= 0:
        training.run_round()
    assert max(history.returns) > 0
