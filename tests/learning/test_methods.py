"""The equations of each sparse-reward method."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.methods.curriculum import Curriculum, CurriculumProgress
from ddpg_control.learning.runs.training import Training
from ddpg_control.policy.exploration import Experience


def create_training(method, **settings) -> Training:
    return Training(resolve_config("fetch_reach", method, None, {"steps": 200} | settings), [0])


def create_episode(positions, goal=9.0, notes=None):
    """Return an episode in which the gripper visits `positions` along the x axis."""
    observations = np.zeros((len(positions), 16), np.float32)
    observations[:, 0] = observations[:, 10] = positions
    observations[:, 13] = goal
    steps = len(positions) - 1
    return Experience(
        observations, np.zeros((steps, 4), np.float32), -np.ones(steps), False, True, notes
    )


def prepare_rows(learner, rows, draw=0.0):
    """Apply the relabelers and reward terms to `rows`. `draw` is each row's first draw."""
    draws = np.zeros((1, len(rows), 2), np.float32)
    draws[..., 0] = draw
    batch = learner.relabel_rows(learner.replay, np.array([list(rows)]), draws)
    for term in learner.reward_terms:
        term(batch)
    return batch


def test_the_final_goal_is_the_last_state_and_the_last_transition_succeeds():
    learner = create_training("her", her={"strategy": "final"}).learner
    learner.add_experience(0, create_episode([0, 1, 2, 3]))
    batch = prepare_rows(learner, range(3))
    assert batch.observation[0, :, 13].tolist() == [3, 3, 3]
    assert batch.next_observation[0, :, 13].tolist() == [3, 3, 3]
    assert batch.reward.flatten().tolist() == [-1, -1, 0]


@pytest.mark.parametrize(("strategy", "goals"), [("future", {3, 4}), ("episode", {1, 2, 3, 4})])
def test_each_strategy_samples_from_its_range_of_states(strategy, goals):
    learner = create_training("her", her={"strategy": strategy}).learner
    learner.add_experience(0, create_episode([0, 1, 2, 3, 4]))
    batch = prepare_rows(learner, [2] * 20, np.arange(20) / 20)
    assert set(batch.observation[0, :, 13].tolist()) == goals


def test_k_is_the_ratio_of_relabelled_to_unchanged_rows():
    learner = create_training("her", her={"k": 3}).learner
    learner.add_experience(0, create_episode([0, 1]))
    draws = (np.arange(100) / 100).repeat(2).reshape(1, 100, 2)
    batch = learner.relabel_rows(learner.replay, np.zeros((1, 100), int), draws)
    assert (batch.observation[..., 13] == 9).sum() == 25


def relabel_first_row(learner, count=1000):
    shape = 1, count, learner.relabelers[0].draw_count
    draws = np.random.default_rng(0).random(shape, np.float32)
    return learner.relabel_rows(learner.replay, np.zeros((1, count), int), draws)


def test_goal_noise_fills_its_box_and_the_reward_follows_the_goal():
    learner = create_training("her", her={"k": 1e9, "noise": [0.2, 0.1, 0]}).learner
    learner.add_experience(0, create_episode([0, 1]))
    learner.reward_terms[0](batch := relabel_first_row(learner))
    offsets = batch.next_observation[0, :, 13:] - [1, 0, 0]
    assert (abs(offsets) <= [0.2, 0.1, 0]).all()
    assert offsets.max(0) == pytest.approx([0.2, 0.1, 0], rel=0.1)
    assert offsets.min(0) == pytest.approx([-0.2, -0.1, 0], rel=0.1)
    assert ((batch.reward[0, :, 0] == 0) == (np.linalg.norm(offsets, axis=1) < 0.05)).all()


def test_resampling_gives_the_other_rows_any_stored_goal():
    learner = create_training("her", her={"k": 1, "resample": True}).learner
    for goal in 7, 8, 9:
        learner.add_experience(0, create_episode([0, 1], goal))
    goals, counts = np.unique(relabel_first_row(learner).observation[..., 13], return_counts=True)
    assert goals.tolist() == [1, 7, 8, 9]
    assert counts / 1000 == pytest.approx([1 / 2, 1 / 6, 1 / 6, 1 / 6], abs=0.05)


def test_fine_features_are_not_normalised():
    learner = create_training("ddpg", goal={"fine_scale": 0.05}).learner
    learner.add_experience(0, episode := create_episode([8.0, 8.9, 8.98, 9.03]))
    features = learner.encoder(episode.observations)[0]
    assert features[:, -3] == pytest.approx(2 * np.tanh([20, 2, 0.4, -0.6]), abs=1e-4)
    assert features[:, 0].std() == pytest.approx(1, abs=0.1)


@given(
    st.integers(2, 12),
    st.lists(st.integers(1, 9), min_size=1, max_size=6),
    st.sampled_from(["future", "final", "episode"]),
)
def test_no_goal_comes_from_another_episode_when_the_buffer_wraps(buffer, lengths, strategy):
    learner = create_training("her", her={"strategy": strategy}, buffer=buffer).learner
    for episode_id, length in enumerate(lengths):
        learner.add_experience(0, create_episode(100 * episode_id + np.arange(length + 1)))
    for draw in 0, 0.5, 0.9999:
        observations = prepare_rows(learner, range(min(buffer, sum(lengths))), draw).observation
        assert (observations[..., 13] // 100 == observations[..., 0] // 100).all()


@given(st.lists(st.integers(-100, 100).map(lambda cm: cm / 100), min_size=2, max_size=8))
def test_shaping_changes_a_return_only_by_the_potentials_at_its_ends(positions):
    learner = create_training("shaping", shaping={"weight": 2}, gamma=0.9).learner
    learner.add_experience(0, create_episode(positions))
    steps = len(positions) - 1
    bonus = prepare_rows(learner, range(steps)).reward.flatten() + 1
    initial_potential, final_potential = -2 * (9 - positions[0]), -2 * (9 - positions[-1])
    assert bonus @ 0.9 ** np.arange(steps) == pytest.approx(
        0.9**steps * final_potential - initial_potential, abs=1e-4
    )


def test_the_potential_is_zero_at_termination():
    learner = create_training("paper+shaping", shaping={"weight": 2}).learner
    learner.add_experience(0, create_episode([8.0, 8.99]))
    assert prepare_rows(learner, [0]).reward.item() == pytest.approx(1 + 0 - -2)


@pytest.mark.parametrize("q_filter", [False, True])
def test_the_cloning_gradient_matches_autograd(q_filter):
    options = {"episodes": 1, "weight": 3, "q_filter": q_filter, "noise": 0.5}
    learner = create_training("cloning", cloning=options).learner
    loss = learner.losses[-1]
    rows = loss.sample_rows(learner, (np.arange(50) / 50).reshape(1, 50, 1))
    features, demonstrated = torch.tensor(rows[..., :-4]), torch.tensor(rows[..., -4:])
    layers = [
        [torch.tensor(parameter, requires_grad=True) for parameter in layer]
        for layer in learner.actor.layers
    ]
    x = features
    for i, (weight, bias) in enumerate(layers):
        x = (x.relu() if i else x) @ weight + bias
    action = x.tanh()
    q_mask = torch.tensor(
        learner.compute_value(rows)
        > learner.compute_value(torch.cat([features, action.detach()], 2))
    )
    assert 0 < q_mask.sum() < 50
    (3 * (action - demonstrated).square() * (q_mask if q_filter else 1)).sum(2).mean().backward()
    expected = torch.cat([parameter.grad.flatten(1) for layer in layers for parameter in layer], 1)
    torch.testing.assert_close(torch.tensor(loss.compute_weight_gradient(learner, rows)), expected)


def test_curiosity_rewards_novel_transitions():
    options = {"weight": 1, "goal_weight": 0, "rate": 0.01}
    learner = create_training("curiosity", curiosity=options, normalize=False, batch=8).learner
    learner.add_experience(0, create_episode([0.0, 1.0]))
    learner.add_experience(0, create_episode([0.0, -1.0]))

    def compute_bonus():
        return (prepare_rows(learner, [0, 1] * 4).reward.flatten() + 1)[:2].tolist()

    assert compute_bonus() == pytest.approx([1, 1], abs=0.05)
    prepare_rows(learner, [0] * 8 * 100)
    familiar, novel = compute_bonus()
    assert familiar < 0.05 < 1.9 < novel


def test_curiosity_rewards_a_mispredicted_goal():
    options = {"weight": 0, "goal_weight": 1, "rate": 0.01}
    learner = create_training("curiosity", curiosity=options, normalize=False, batch=3).learner
    for positions in [0.0, 0.0], [0.1, 0.1], [1.0, 1.0]:
        learner.add_experience(0, create_episode(positions, goal=0.0))

    def compute_bonus():
        return (prepare_rows(learner, range(3)).reward.flatten() + np.array([0, 1, 1])).tolist()

    prior = 1 / (1 + np.exp(3))
    errors = np.array([1 - prior, prior, prior]) ** 0.25
    assert compute_bonus() == pytest.approx(errors / errors.mean(), abs=0.01)
    prepare_rows(learner, [0, 0, 2] * 50)
    at_goal, near, far = compute_bonus()
    assert near > 2 * max(at_goal, far)


def test_a_curriculum_rises_linearly_to_full_difficulty():
    options, progress, difficulties = (
        Curriculum(start=0.5, stages=3, episodes=2),
        CurriculumProgress(),
        [],
    )
    for _ in range(8):
        difficulties.append(progress.get_difficulty(options))
        progress.record_episode(options, False)
    assert difficulties == [0.5, 0.5, 0.75, 0.75, 1, 1, 1, 1]


def test_a_curriculum_advances_at_its_success_rate():
    options, progress, stages = Curriculum(episodes=4, success=0.75), CurriculumProgress(), []
    for success in [0, 0, 1, 0, 1, 1, 1]:
        progress.record_episode(options, bool(success))
        stages.append(progress.stage)
    assert stages == [0, 0, 0, 0, 0, 1, 1]


def test_the_curriculum_affects_only_training_and_evaluation_is_not_stored():
    with_curriculum, baseline = (
        create_training(method, eval_episodes=5) for method in ("curriculum", "ddpg")
    )
    distances = []
    for training in with_curriculum, baseline:
        training.run_round()
        distances.append(
            training.task.goals.compute_distance(
                prepare_rows(training.learner, [0]).observation
            ).item()
        )
    assert distances[0] == pytest.approx(0.1 * distances[1], rel=1e-3)
    # The first stage's goals are within tolerance of the start, and would score 1.
    assert with_curriculum.evaluate_policy().value < 0.5
    assert with_curriculum.learner.replay.added_count.item() == 50


def test_the_hierarchy_uses_hindsight_actions_and_penalises_failed_tests():
    options = {"steps": 2, "reach": 2, "hindsight_goals": False}
    training = create_training("hierarchical", hierarchical=options)
    reached, missed, failed = [2.01, 0, 0, 1], [2.5, 0, 0, 0], [5, 0, 0, 1]
    training._store_experience(
        0, create_episode(range(7), 6, np.float32([reached, missed, failed]).repeat(2, 0))
    )
    upper, lower = training.learners
    upper_rows = prepare_rows(upper, range(upper.replay.added_count.item()))
    subgoals = upper_rows.observation[0, :, 0] + 2 * upper_rows.action[0, :, 0]
    assert subgoals.tolist() == pytest.approx([2.01, 4, 6, 3, 5, 6, 5])
    assert upper_rows.reward.flatten().tolist() == pytest.approx([-1, -1, 0, -1, -1, 0, -5])
    assert upper_rows.discount.flatten().tolist() == pytest.approx([0.8] * 6 + [0])
    lower_rows = prepare_rows(lower, range(6))
    assert lower_rows.observation[0, :, 13].tolist() == pytest.approx([2.01, 2.01, 2.5, 2.5, 5, 5])
    assert lower_rows.reward.flatten().tolist() == [-1, 0, -1, -1, 0, -1]
