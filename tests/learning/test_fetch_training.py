"""The sparse-reward methods in complete runs: learning, combinations, resuming and input errors."""

from pathlib import Path

import numpy as np
import pytest

from ddpg_control import load_policy
from ddpg_control.errors import InputError
from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.runs import checkpoint
from ddpg_control.learning.runs.evaluation import run_episode
from ddpg_control.learning.runs.run import train
from ddpg_control.learning.runs.training import Training
from ddpg_control.policy.onnx_export import to_onnx
from ddpg_control.policy.policy import SHIPPED_POLICY_DIRECTORY
from ddpg_control.recordings.goal_episodes import read_episodes

METHODS = ["her", "shaping", "cloning", "curriculum", "curiosity", "hierarchical"]
ALL_METHODS = "+".join(METHODS)
SMALL_SETTINGS = {
    "goal.episode_steps": 15,
    "round_steps": 10,
    "warmup_rounds": 1,
    "updates": 3,
    "batch": 16,
    "hidden": [8],
    "steps": 60,
    "eval_episodes": 1,
}


def create_config(method, task="fetch_reach"):
    method_settings = {"cloning.episodes": 1, "curriculum.episodes": 1}
    overrides = {
        name: value for name, value in method_settings.items() if name.split(".")[0] in method
    }
    return resolve_config(task, method, None, SMALL_SETTINGS | overrides)


def run_rounds(training: Training, rounds) -> Training:
    for _ in range(rounds):
        training.run_round()
    return training


def test_the_default_solves_reach_within_300_steps(tmp_path):
    result = train(resolve_config("fetch_reach"), 0, tmp_path, until_solved=True)
    assert result.solved
    assert result.steps <= 300


@pytest.mark.parametrize("method", METHODS)
def test_each_method_learns_to_reach(method):
    """Short episodes and relative goals shorten the run. An untrained actor scores about 2%."""
    settings = {"goal": {"relative": True, "episode_steps": 15}, "updates": 15, "batch": 64}
    config = resolve_config(
        "fetch_reach", method, None, settings | {"eval_episodes": 10, "solved_at": 0.8}
    )
    training = Training(config, [0])
    while not run_rounds(training, 20).evaluate_policy(stop_early=True).solved:
        assert training.histories[0].steps < 6000


@pytest.mark.parametrize(
    "method", [*METHODS, f"{ALL_METHODS}+per+td3", f"default+{ALL_METHODS}+small_sample"]
)
def test_a_run_resumed_mid_episode_matches_an_uninterrupted_one(tmp_path, method):
    uninterrupted = run_rounds(Training(create_config(method), [5]), 4)
    assert uninterrupted.histories[0].current_actions
    checkpoint.save(uninterrupted, tmp_path / "saved")
    checkpoint.restore(resumed := Training(create_config(method), [5]), tmp_path / "saved")
    np.testing.assert_equal(
        run_rounds(resumed, 2).get_state(), run_rounds(uninterrupted, 2).get_state()
    )


def test_seeds_stay_independent_under_every_method():
    batched = run_rounds(Training(create_config(ALL_METHODS), [1, 2]), 3)
    batched.select_seeds([1])
    expected = run_rounds(Training(create_config(ALL_METHODS), [2]), 5).get_state()[1]
    for name, array in run_rounds(batched, 2).get_state()[1].items():
        np.testing.assert_allclose(array, expected[name], atol=2e-3, err_msg=name)


@pytest.mark.parametrize("task", ["fetch_push", "fetch_pick_and_place", "fetch_slide"])
def test_the_object_tasks_train_and_export(tmp_path, task):
    policy = load_policy(train(create_config("default+hierarchical", task), 0, tmp_path).policy)
    assert (policy.spec.task, len(policy.levels)) == (task, 2)
    assert to_onnx(policy)


@pytest.mark.parametrize("round_steps", [None, 5])
def test_reset_steps_truncates_only_training_episodes(round_steps):
    settings = {"reset_steps": 7, "round_steps": round_steps, "steps": 35}
    training = Training(resolve_config("fetch_reach", "ddpg", None, settings), [0])
    while not training.is_finished():
        training.run_round()
    rows = training.learner.replay.gather_rows(np.arange(35)[None])
    assert rows.preceding_count.flatten().tolist() == [*range(7)] * 5
    assert rows.discount.all()
    assert run_episode(None, training.evaluator._simulator, 0)[0] < -40


def test_a_stored_policy_provides_demonstrations():
    source = {
        "cloning": {
            "source": str(SHIPPED_POLICY_DIRECTORY / "fetch_reach.safetensors"),
            "episodes": 2,
        }
    }
    replay = Training(resolve_config("fetch_reach", "cloning", None, source), [0]).learner.replay
    rows = replay.gather_rows(np.array([[0, 49, 50, 99]]))
    assert (replay.added_count.item(), rows.reward.flatten().tolist()) == (100, [-1, 0, -1, 0])


def test_another_goal_task_supports_hindsight_given_a_tolerance():
    config = resolve_config(
        "PointMaze_Open-v3", "her", None, {"goal.tolerance": 0.45, "warmup_rounds": 1}
    )
    assert run_rounds(Training(config, [0]), 2).learner.actor_optimizer.step_count.item() > 0


def test_a_recipe_applies_first_in_any_position():
    assert resolve_config("fetch_reach", "random+paper").is_random_baseline


@pytest.mark.parametrize(
    ("task", "method", "settings", "message"),
    [
        ("cartpole", "her", {}, "her needs a goal point"),
        ("heading", "shaping", {}, "shaping needs a goal point"),
        ("cartpole", "hierarchical", {}, "hierarchical needs a goal point"),
        ("cartpole", "ddpg", {"goal.relative": True}, "no goal point"),
        ("PointMaze_Open-v3", "her", {}, "set goal.tolerance"),
        ("PointMaze_Open-v3", "curriculum", {}, "curriculum moves the goal"),
        ("fetch_slide", "cloning", {}, "no scripted controller"),
        ("fetch_slide", "ddpg", {"turns": True}, "turns needs a symmetry"),
        ("fetch_reach", "her", {"her.noise": [0.1]}, "the goal has 3 axes"),
        ("heading", "ddpg", {"reset_steps": 5}, "does not apply to a robot"),
        ("fetch_reach", "random+her", {}, "random makes no updates"),
        ("fetch_reach", "default+paper", {}, "use one of them"),
        ("fetch_reach", "hierarchical", {"round_steps": 7}, "middle of a subgoal"),
        ("fetch_reach", "cloning", {"cloning.source": "scriptd"}, "does not exist"),
        (
            "fetch_push",
            "cloning",
            {"cloning.source": str(SHIPPED_POLICY_DIRECTORY / "fetch_reach.safetensors")},
            "trained for task 'fetch_reach'",
        ),
    ],
)
def test_an_invalid_combination_is_rejected_before_a_directory_is_created(
    tmp_path, task, method, settings, message
):
    with pytest.raises(InputError, match=message):
        train(resolve_config(task, method, None, settings), 0, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_cloning_from_a_bag_reproduces_its_actions():
    """The policy imitates the recorded PID, unless the cloning loss has weight 0."""
    bag = Path(__file__).parents[1] / "samples" / "arm_bag_v1"
    episodes = read_episodes(bag)
    bag_observations = np.vstack([observations[:-1] for observations, _ in episodes])
    bag_actions = np.vstack([actions for _, actions in episodes])

    def compute_relative_error(weight):
        cloning = {"source": str(bag), "weight": weight, "q_filter": False}
        settings = {"cloning": cloning, "warmup_rounds": 0, "updates": 200}
        training = Training(resolve_config("fetch_reach", "cloning", None, settings), [0])
        policy = run_rounds(training, 2).export_policy()
        residuals = [policy.act(observation) for observation in bag_observations] - bag_actions
        return np.square(residuals).mean() / np.square(bag_actions).mean()

    assert compute_relative_error(10) < 0.1 < 0.5 < compute_relative_error(0)
