"""What `train` and `evaluate` print, on an environment in the user's working directory."""

import json
import shlex
import sys

import gymnasium
import pytest

from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.runs.evaluation import MAX_TEST_EPISODES, Evaluator, Score
from ddpg_control.learning.runs.suggestions import suggest_next_steps
from ddpg_control.learning.runs.training import Training

ENVIRONMENT_MODULE = """
import gymnasium
import numpy as np


class Lottery(gymnasium.Env):
    # One step, whose reward is `mean + std * N(0, 1)` whatever the action. Small seeds get a bonus.
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, mean=0.0, std=0.0, small_seed_bonus=0.0):
        self.mean, self.std, self.small_seed_bonus = mean, std, small_seed_bonus

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.bonus = self.small_seed_bonus if seed < 10**6 else 0.0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        reward = self.np_random.normal(self.mean, self.std) + self.bonus
        return np.zeros(1, np.float32), reward, True, False, {}


gymnasium.register("LotteryConstant-v0", Lottery, kwargs={"mean": 1.0})
gymnasium.register("LotteryNoisy-v0", Lottery, kwargs={"std": 1.0})
gymnasium.register("LotteryOverfit-v0", Lottery, kwargs={"mean": 1.0, "small_seed_bonus": -2.0})
"""
SETTINGS = {"hidden": [4], "batch": 4, "warmup_rounds": 1, "updates": 2, "eval_every": 1}


@pytest.fixture
def train_lottery(quick_cli, tmp_path, monkeypatch):
    """Run `train` for 3 rounds in the module's directory, which is not on `sys.path`."""
    (tmp_path / "lottery_env.py").write_text(ENVIRONMENT_MODULE)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])

    def run_train(kind, *arguments, out="run", status=0, **settings):
        assignments = [f"--set={name}={value}" for name, value in (SETTINGS | settings).items()]
        task = f"--task=lottery_env:Lottery{kind}-v0"
        command = "train", task, "--steps=30", f"--out={out}", *assignments, *arguments
        return quick_cli(*command, status=status)

    yield run_train
    sys.modules.pop("lottery_env", None)
    for env_id in [env_id for env_id in gymnasium.registry if env_id.startswith("Lottery")]:
        del gymnasium.registry[env_id]


def test_a_module_in_the_working_directory_is_imported(train_lottery, quick_cli):
    train_lottery("Constant")
    assert "mean return is 1" in quick_cli("evaluate", "run/policy.safetensors").stdout


def test_a_misspelt_id_lists_the_modules_ids(train_lottery):
    assert "did you mean 'LotteryNoisy-v0'" in train_lottery("Nosy", status=2).stderr


def test_each_evaluation_is_printed_without_a_terminal(train_lottery):
    process = train_lottery("Constant", "--json")
    expected = [f"Step {steps}/30: mean return is 1 over 10 episodes" for steps in (10, 20, 30)]
    assert process.stderr.splitlines() == expected
    assert json.loads(process.stdout)["steps"] == 30


def test_train_and_evaluate_agree_on_a_noisy_task_at_the_threshold(train_lottery, quick_cli):
    for seed, solved_at in enumerate([-1, -0.2, 0, 0.2, 1]):
        process = train_lottery("Noisy", "--json", f"--seed={seed}", out=seed, solved_at=solved_at)
        trained = json.loads(process.stdout)
        evaluated = json.loads(quick_cli("evaluate", trained["policy"], "--json").stdout)
        assert (trained["solved"], trained["score"]) == (evaluated["solved"], evaluated["value"])
        assert trained["solved"] == (trained["score"] >= solved_at)


@pytest.mark.parametrize(("kind", "expected"), [("Constant", (10, True)), ("Overfit", (30, False))])
def test_until_solved_stops_only_if_new_episodes_confirm_it(train_lottery, kind, expected):
    result = json.loads(train_lottery(kind, "--until-solved", "--json", solved_at=0).stdout)
    assert (result["steps"], result["solved"]) == expected


def test_resuming_until_solved_confirms_an_earlier_evaluation(train_lottery, quick_cli):
    train_lottery("Overfit", solved_at=0)
    process = quick_cli("train", "--resume", "--out=run", "--steps=50", "--until-solved")
    assert "Not solved after 50 steps" in process.stdout


def test_the_test_adds_episodes_only_while_it_is_inconclusive():
    def create_config(**settings):
        return resolve_config("Pendulum-v1", "ddpg", None, {"eval_episodes": 4} | settings)

    policy = Training(create_config(), [0]).export_policy()
    score = Evaluator(create_config()).test_policy(policy)
    assert (score.episodes, score.solved) == (4, False)
    evaluator = Evaluator(create_config(solved_at=score.value + 50))
    assert 4 < evaluator.test_policy(policy).episodes <= MAX_TEST_EPISODES
    assert evaluator.score_policy(policy, 0).episodes == 4
    assert evaluator.test_policy(policy, stop_early=True).episodes <= 4


def test_an_unsolved_run_suggests_a_command_that_continues_it(train_lottery, quick_cli):
    assert "To try next" not in train_lottery("Constant", solved_at=0).stdout
    lines = train_lottery("Constant", out="my run", solved_at=2).stdout.splitlines()
    (options,) = [line.partition(": ")[2] for line in lines if "Train for longer" in line]
    assert "Not solved after 60 steps" in quick_cli("train", *shlex.split(options)).stdout


@pytest.mark.parametrize(
    ("task", "round_count", "scores", "expected"),
    [
        ("Pendulum-v1", 10, [1], "--set warmup_rounds=5"),
        ("fetch_reach", 400, [1], "--method ddpg+her"),
        ("Pendulum-v1", 400, [0, 0, 0, 0], "--set noise.sigma=0.5"),
        ("Pendulum-v1", 400, [1, 4, 3, 2], "peaked at step 2000"),
        ("Pendulum-v1", 400, [1, 2, 3, 4], "--steps 8000"),
    ],
)
def test_the_first_suggestion_follows_from_the_run(tmp_path, task, round_count, scores, expected):
    training = Training(resolve_config(task, "ddpg"), [0])
    training.round_count, history = round_count, training.histories[0]
    for value in scores:
        history.steps += 1000
        history.record_score(Score("mean return", value, False, cost=-value))
    assert expected in suggest_next_steps(training, tmp_path)[0]
