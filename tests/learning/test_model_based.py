"""The methods that use a robot's model, and the selection of a run's policy."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest

import ddpg_control
from ddpg_control.control.robot import Robot, TurningModel
from ddpg_control.control.tolerances import ToleranceSettings
from ddpg_control.errors import InputError
from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.runs.run import train
from ddpg_control.loops.heading.loop import HeadingLoop
from ddpg_control.policy.onnx_export import to_onnx
from ddpg_control.policy.policy import PLAN_SIZE, SHIPPED_POLICY_DIRECTORY, Policy
from ddpg_control.sim.axis_environment import run_trial

RELEASED_POLICY_FILE = Path(__file__).parents[1] / "samples/heading_v1.safetensors"
MODEL = TurningModel(gain=0.8, lag_s=0.2, delay_s=0.15, dead_band=0.1)
ROBOT = Robot(max_yaw_rate=2, max_yaw_accel=4, period=0.1, model=MODEL)


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    result = train(resolve_config(robot=ROBOT), 0, tmp_path_factory.mktemp("run"))
    assert result.solved
    return Policy.load(result.policy)


def test_the_policy_file_lists_its_methods(policy):
    assert policy.spec.methods == ("residual", "rehearsal", "search")


def test_the_compiled_policy_matches_the_python_controller(policy):
    loop, trials = HeadingLoop(ROBOT), HeadingLoop(ROBOT).list_trials()[::7]
    controller = loop.create_policy_controller(policy)
    for trial, compiled in zip(trials, loop.simulate_responses(controller, trials), strict=True):
        expected = run_trial(controller, loop.plant, ROBOT, trial)
        assert compiled.command[:20] == pytest.approx(expected.command[:20], abs=1e-3)


def test_model_rollouts_contain_the_policys_observations_and_actions(policy):
    loop = HeadingLoop(ROBOT)
    kernel, exploration = (
        loop.create_kernel(loop.create_policy_controller(policy)),
        np.full((36, 30), 0.3),
    )
    level = policy.levels[0]
    for episode in loop.extract_experiences(
        loop.create_batch(loop.list_trials()).run([kernel], 30, None, exploration)
    )[::5]:
        observations, actions = episode.observations[:-1], episode.actions
        assert episode.observations[1:, 2] == pytest.approx(actions[:, 0])
        assert episode.observations[1:, 3] == pytest.approx(observations[:, 2])
        for row, unit, action in zip(
            observations,
            level.actuation.normalize_action(observations, actions),
            actions,
            strict=True,
        ):
            requested = level.actuation.denormalize_action(
                row, (level.compute_normalized_action(row) + 0.3).clip(-1, 1)
            ).item()
            assert ROBOT.limit_command(requested, row[2]) == pytest.approx(action.item(), abs=1e-4)
            assert abs(unit) <= 1


def test_onnx_matches_the_policy_across_the_dead_band(policy):
    env = gymnasium.make(ddpg_control.CAR_TASK, robot=ROBOT, braking=policy.spec.braking)
    session, (observation, _) = onnxruntime.InferenceSession(to_onnx(policy)), env.reset(seed=1)
    for _ in range(30):
        action = policy.act(observation)
        assert session.run(None, {"observation": observation[None]})[0][0] == pytest.approx(
            action, abs=1e-4
        )
        observation = env.step(action)[0]


@pytest.mark.parametrize(
    "file",
    [RELEASED_POLICY_FILE, SHIPPED_POLICY_DIRECTORY / "heading.safetensors"],
    ids=["v1", "shipped"],
)
def test_a_policy_accepts_the_observation_with_or_without_a_plan(file):
    with_plan, without_plan = Policy.load(file), Policy.load(file)
    env = gymnasium.make(ddpg_control.CAR_TASK)
    observation, _ = env.reset(seed=2)
    for _ in range(30):
        action = with_plan.act(observation)
        assert without_plan.act(observation[:-PLAN_SIZE]) == pytest.approx(action, abs=1e-3)
        observation = env.step(action)[0]
    assert abs(observation[0]) < 0.02


def test_the_default_recipe_falls_back_to_model_free():
    limits_only = Robot(max_yaw_rate=2, max_yaw_accel=4)
    for config in (
        resolve_config(robot=limits_only),
        resolve_config(init=Policy.load(RELEASED_POLICY_FILE)),
    ):
        assert list(config.methods) == ["setpoints", "stillness", "mirror"]
    with pytest.raises(InputError, match="needs a robot file with a model"):
        resolve_config(None, "residual", limits_only)


def test_fine_tuning_on_a_robot_disables_the_model_based_methods(policy):
    config = resolve_config(robot=ROBOT, init=policy, on_robot=True)
    assert (list(config.methods), config.keep_best) == (["residual"], False)


def test_the_discount_scales_with_the_robots_lag():
    slow = ROBOT.model_copy(update={"model": MODEL.model_copy(update={"lag_s": 3})})
    assert (
        resolve_config(robot=ROBOT).gamma
        < resolve_config().gamma
        < 0.99
        < resolve_config(robot=slow).gamma
    )


def test_an_unsolved_run_saves_its_best_policy_and_lists_the_violated_tolerances(tmp_path):
    strict = ROBOT.model_copy(update={"tolerances": ToleranceSettings(steady_error=1e-6)})
    settings = {"steps": 150, "eval_every": 1, "search": None, "actor_rate": 0.05}
    config = resolve_config(robot=strict, overrides=settings)
    result = train(config, 0, tmp_path / "run")
    evaluations = json.loads((tmp_path / "run/progress.json").read_text())["evaluations"]
    best = min(evaluations, key=lambda record: record["cost"])
    assert (result.solved, result.score) == (False, best["score"])
    assert any("steady error of" in fault for fault in result.faults)
