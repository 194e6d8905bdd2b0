"""The reward terms of the recipe for Gymnasium tasks, and its evaluation schedule."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.core.learner import Learner
from ddpg_control.learning.runs import run
from ddpg_control.learning.runs.evaluation import Evaluator
from ddpg_control.learning.runs.training import Training
from ddpg_control.policy.exploration import Experience


def create_learner(method, **settings) -> Learner:
    return Training(
        resolve_config("Pendulum-v1", method, None, {"hidden": [8]} | settings), [0]
    ).learner


def add_rewards(learner: Learner, rewards, terminated=False, truncated=False):
    """Each observation holds its transition's index."""
    start, count = learner.replay.added_count.item(), len(rewards)
    observations = np.float32([[start + i] * 3 for i in range(count + 1)])
    learner.add_experience(
        0,
        Experience(
            observations, 0 * observations[1:, :1], np.float32(rewards), terminated, truncated
        ),
    )


def apply_reward_terms(learner: Learner):
    batch = learner.replay.gather_rows(np.arange(learner.replay.size.item())[None])
    for term in learner.reward_terms:
        term(batch)
    return batch


@given(
    episodes=st.lists(
        st.tuples(st.lists(st.integers(-9, 9), min_size=1, max_size=7), st.booleans()),
        min_size=1,
        max_size=4,
    ),
    steps=st.integers(1, 5),
    buffer=st.integers(1, 30),
)
def test_a_multi_step_return_stays_within_its_episode(episodes, steps, buffer):
    learner = create_learner("multi_step", multi_step={"steps": steps}, gamma=0.5, buffer=buffer)
    expected = []
    for rewards, terminated in episodes:
        for reward in rewards[:-1]:
            add_rewards(learner, [reward])
        add_rewards(learner, rewards[-1:], terminated, not terminated)
        for start in range(len(rewards)):
            window = rewards[start : start + steps]
            is_terminal = terminated and start + len(window) == len(rewards)
            total = sum(reward * 0.5**i for i, reward in enumerate(window))
            expected.append(
                [total, 0 if is_terminal else 0.5 ** len(window), len(expected) + len(window)]
            )
    batch = apply_reward_terms(learner)
    actual = np.dstack([batch.reward, batch.discount, batch.next_observation[..., :1]])[0]
    assert actual[batch.observation[0, :, 0].argsort()].tolist() == expected[-buffer:]


def test_multi_step_returns_can_start_at_the_first_termination():
    learner = create_learner("multi_step", multi_step={"if_terminating": True}, gamma=0.5)
    add_rewards(learner, [4, 4], truncated=True)
    assert apply_reward_terms(learner).reward.flatten().tolist() == [4, 4]
    add_rewards(learner, [1], terminated=True)
    assert apply_reward_terms(learner).reward.flatten().tolist() == [6, 4, 1]


@given(st.floats(1e-6, 1e6))
def test_scaled_rewards_are_independent_of_their_unit(unit):
    learner = create_learner("reward_scale", reward_scale={"size": 2})
    add_rewards(learner, np.array([1, -7]) * unit)
    for _ in range(2):
        assert apply_reward_terms(learner).reward.flatten() == pytest.approx([0.4, -2.8], rel=1e-5)


def test_zero_rewards_stay_zero():
    add_rewards(learner := create_learner("reward_scale"), [0, 0])
    assert not apply_reward_terms(learner).reward.any()


def test_value_range_disables_reward_scaling():
    add_rewards(learner := create_learner("reward_scale", value_range=[-100, 0]), [-1, -7])
    assert apply_reward_terms(learner).reward.flatten().tolist() == [-1, -7]


def test_eval_growth_schedules_evaluations_without_affecting_training(tmp_path):
    settings = {"steps": 200, "warmup_rounds": 2, "eval_growth": 1, "keep_best": False}
    config = resolve_config(
        "Pendulum-v1", None, None, settings | {"solved_at": 1, "eval_episodes": 1}
    )
    policies = []
    for until_solved, expected in (True, [30, 60, 120, 200]), (False, [200]):
        directory = tmp_path / str(until_solved)
        policies.append(
            run.train(config, 0, directory, until_solved=until_solved).policy.read_bytes()
        )
        evaluations = json.loads((directory / "progress.json").read_text())["evaluations"]
        assert [record["steps"] for record in evaluations] == expected
    assert policies[0] == policies[1]


def test_without_best_score_an_evaluation_stops_early_only_if_unsolvable():
    def compute_score(episodes=5, give_up=True, **settings):
        config = resolve_config("Reacher-v5", None, None, settings | {"eval_episodes": episodes})
        return Evaluator(config).score_policy(policy, 0, give_up)

    policy = Training(resolve_config("Reacher-v5"), [0]).export_policy()
    full_score = compute_score(give_up=False).value
    assert (
        compute_score(solved_at=1000).value == compute_score(2, give_up=False).value != full_score
    )
    assert compute_score(solved_at=full_score - 0.01).solved
    assert compute_score(solved_at=1000).cost > compute_score(2, give_up=False).cost, (
        "a complete one ranks higher"
    )
