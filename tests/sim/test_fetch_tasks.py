"""The Fetch tasks: their physics, rules, symmetries and scripts."""

from ctypes.util import find_library

import imageio.v3 as imageio
import numpy as np
import pytest

from ddpg_control import load_policy
from ddpg_control.errors import InputError
from ddpg_control.learning.config import create_task, resolve_config
from ddpg_control.learning.runs.evaluation import run_episode
from ddpg_control.learning.runs.video import record_video
from ddpg_control.loops.reach.loop import FETCH_IDS
from ddpg_control.policy.policy import SHIPPED_POLICY_DIRECTORY, flatten_observation
from ddpg_control.sim.collector import LocalCollector
from ddpg_control.sim.fetch_env import PERIOD, FetchEnv
from ddpg_control.sim.fetch_script import SCRIPTED_CONTROLLERS, compute_push_action
from ddpg_control.sim.fetch_task import create_fetch_task
from ddpg_control.sim.gym_task import GOAL_KEYS, make_env

REACH_POLICY_FILE = SHIPPED_POLICY_DIRECTORY / "fetch_reach.safetensors"


def collect_episode(task, act, seed):
    collector = LocalCollector(task.make_env(), GOAL_KEYS)
    collector.reset(seed)
    return collector.run_steps(act, 1000)


@pytest.mark.parametrize(("upstream_id", "name"), FETCH_IDS.items())
def test_episodes_match_the_upstream_environment(upstream_id, name):
    env, upstream, script = (
        FetchEnv(name),
        make_env(upstream_id),
        SCRIPTED_CONTROLLERS.get(name, compute_push_action),
    )
    assert env.observation_space == upstream.observation_space
    assert env.action_space == upstream.action_space
    for seed in 0, 1:
        rng = np.random.default_rng(seed)
        actual, expected = env.reset(seed=seed), upstream.reset(seed=seed)
        for _ in range(50):
            noise = rng.uniform(-1.5, 1.5, 4) * (1 if seed else 0.2)
            action = np.float32(script(flatten_observation(actual[0], GOAL_KEYS)) + noise)
            actual, expected = env.step(action), upstream.step(action)
            for key in GOAL_KEYS:
                np.testing.assert_allclose(actual[0][key], expected[0][key], rtol=0, atol=1e-12)
            assert actual[1:] == expected[1:]


def test_the_gripper_starts_at_the_upstream_position():
    observation, _ = FetchEnv().reset(seed=0)
    assert observation["achieved_goal"] == pytest.approx([1.3418, 0.7491, 0.5347], abs=1e-4)


@pytest.mark.parametrize("name", ["fetch_reach", "fetch_push"])
def test_difficulty_scales_the_goal_distance(name):
    env = FetchEnv(name)
    full, easy = (env.reset(seed=3, options=o)[0] for o in (None, {"difficulty": 0.25}))
    offsets = [
        observation["desired_goal"] - observation["achieved_goal"] for observation in (full, easy)
    ]
    assert offsets[1] == pytest.approx(offsets[0] / 4)


def test_the_goal_can_change_during_an_episode():
    env = FetchEnv()
    env.reset(seed=0)
    env.goal = env.home + 0.1
    for _ in range(12):
        env.step(
            SCRIPTED_CONTROLLERS["fetch_reach"](
                flatten_observation(env.get_observation(), GOAL_KEYS)
            )
        )
    assert env.get_observation()["achieved_goal"] == pytest.approx(env.home + 0.1, abs=2e-3)


@pytest.mark.parametrize("name", SCRIPTED_CONTROLLERS)
def test_the_script_solves_its_task_and_outcome_reproduces_the_rewards(name):
    task = create_task(resolve_config(name, "ddpg"))
    for seed in range(3):
        episode = collect_episode(task, task.scripted_controller, seed)
        rewards, terminated = task.reward_function(
            episode.observations[:-1], episode.observations[1:], np
        )
        assert (len(rewards), rewards[-1], terminated.any()) == (50, 0, False)
        assert rewards.tolist() == episode.rewards.tolist()


def test_the_papers_episodes_end_on_success_or_after_twenty_steps():
    task = create_task(resolve_config("FetchReach-v4", "paper"))
    success, failure = (
        collect_episode(task, act, 0) for act in (task.scripted_controller, lambda _: np.zeros(4))
    )
    assert (success.rewards[-2:].tolist(), success.terminated) == ([-1, 1], True)
    assert (failure.rewards.tolist(), failure.terminated, failure.truncated) == (
        [-1] * 20,
        False,
        True,
    )
    rewards, terminated = task.reward_function(
        success.observations[:-1], success.observations[1:], np
    )
    assert rewards.tolist() == success.rewards.tolist()
    assert terminated.tolist() == (success.rewards == 1).tolist()


def test_symmetries_approximately_commute_with_the_simulator():
    task, env = create_task(resolve_config("fetch_push", "default")), FetchEnv("fetch_push")
    sign, offset, action_sign = task.mirror

    def simulate_push(matrix, offset, action_matrix):
        env.reset(seed=0)
        start = flatten_observation(env.get_observation(), GOAL_KEYS)
        start[3:5] = env.home[:2] + np.array([0.07, 0.005])
        env.data.joint("object0:joint").qpos[:2] = (start @ matrix + offset)[3:5]
        for _ in range(8):
            observation = env.step(np.array([0.4, 0.05, 0, 0]) @ action_matrix)[0]
        return flatten_observation(observation, GOAL_KEYS)

    untransformed = simulate_push(np.eye(31), 0, np.eye(4))
    assert untransformed[3] > env.home[0] + 0.1
    for transform in [*task.rotations, (np.diag(sign), offset, np.diag(action_sign))]:
        assert simulate_push(*transform)[:9] == pytest.approx(
            (untransformed @ transform[0] + transform[1])[:9], abs=0.015
        )


def test_a_point_object_has_its_world_velocity_and_no_rotation_in_the_features():
    task, env = create_fetch_task("fetch_slide", point_object=True), FetchEnv("fetch_slide")
    env.reset(seed=0)
    env.data.joint("object0:joint").qvel[0] = 0.5
    observation = flatten_observation(env.step(np.array([0, 0, 1, 0]))[0], GOAL_KEYS)
    expected = env.data.joint("object0:joint").qvel[:3] * PERIOD
    assert (observation @ task.features.matrix)[-3:] == pytest.approx(expected, abs=1e-3)
    assert not task.features.matrix[[11, 12, 13, 17, 18, 19]].any()


def test_the_shipped_policy_solves_the_upstream_task():
    policy, upstream = (
        load_policy(REACH_POLICY_FILE),
        LocalCollector(make_env("FetchReach-v4"), GOAL_KEYS),
    )
    assert all(run_episode(policy, upstream, seed)[1] for seed in range(10))


@pytest.mark.skipif(not find_library("OSMesa"), reason="needs libosmesa6")
def test_evaluate_records_a_video_of_the_arm(cli, tmp_path):
    process = cli("evaluate", REACH_POLICY_FILE, "--episodes", 1, "--video", "arm.gif")
    assert "success rate is 1" in process.stdout
    frames = imageio.imread(tmp_path / "arm.gif")
    assert frames[0].std() > 20
    assert (frames[0] != frames[-1]).mean() > 0.005


def test_an_invalid_video_request_is_rejected(tmp_path):
    (tmp_path / "old.gif").touch()
    for task, name, message in [
        ("fetch_reach", "old.gif", "already exists"),
        ("fetch_reach", "arm.avi", "must end in"),
        ("heading", "car.gif", "has no video"),
    ]:
        with pytest.raises(InputError, match=message):
            record_video(
                load_policy(SHIPPED_POLICY_DIRECTORY / f"{task}.safetensors"), tmp_path / name, 0
            )
