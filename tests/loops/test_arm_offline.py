"""The arm's PID, launch arguments and bags, without a graph."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rosbags.highlevel import AnyReader

from ddpg_control.analysis.analyze import analyze_bag, split_by_controller
from ddpg_control.analysis.metrics import compute_step_metrics
from ddpg_control.analysis.run import Run
from ddpg_control.cli.classical import Task, tune_pid
from ddpg_control.control.arm import CartesianPid
from ddpg_control.control.robot import Robot
from ddpg_control.errors import InputError
from ddpg_control.launcher import settings
from ddpg_control.launcher.arguments import ARGUMENTS
from ddpg_control.launcher.graph import build_node_specs
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.reach import goals as arm_goals
from ddpg_control.loops.reach.goals import STEP_SIZES, Workspace, create_trials
from ddpg_control.loops.reach.responses import to_step_response
from ddpg_control.policy.policy import flatten_observation
from ddpg_control.recordings.bag_writer import BagWriter
from ddpg_control.recordings.goal_episodes import GoalEpisode, read_episodes
from ddpg_control.recordings.rosbag.joy import decode_joy
from ddpg_control.sim.fetch_env import SCENES, FetchEnv
from ddpg_control.sim.gym_task import GOAL_KEYS
from ddpg_control.sim.plant import Condition, Trial

SAMPLES = Path(__file__).parents[1] / "samples"
BAG = SAMPLES / "arm_bag_v1"
REACH = find_loop("fetch_reach")
GAINS = settings.resolve_settings("arm_pid", {}, Robot.load(), "")


def build_node_parameters(launch="control", task="fetch_reach", **arguments):
    parsed = ARGUMENTS[launch].parse_text({"task": task, **arguments})
    return {spec.name: spec.parameters for spec in build_node_specs(parsed)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sim": "false"}, "simulation only"),
        ({"sim": "false", "launch": "train"}, "simulation only"),
        ({"robot": str(SAMPLES / "robot_v1.yaml")}, "is for task 'heading', not for"),
        ({"stamped": "false"}, "stamped:= is for task:=heading"),
        ({"policy": "braking"}, "ddpg or pid"),
        ({"scenario": "excite"}, "steps or none"),
        ({"policy": "pid", "policy_file": "x"}, "one controller"),
        ({"task": "fetch_push"}, "policy_file:="),
        ({"task": "fetch_raech"}, "did you mean 'fetch_reach'"),
        ({"task": "cartpole"}, "ddpg-control evaluate"),
        ({"task": "CartPole-v1", "launch": "train"}, "Box"),
        ({"task": "Pendulum-v1", "launch": "train", "viewer": "true"}, "MuJoCo tasks"),
    ],
)
def test_invalid_launch_arguments_are_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        build_node_parameters(**arguments)


def test_only_interactive_run_is_real_time():
    assert not build_node_parameters(policy="pid")["arm_sim"]["realtime"]
    assert build_node_parameters(policy="pid", scenario="none")["arm_sim"]["realtime"]


def test_step_test_goals_have_expected_sizes_inside_workspace():
    env = FetchEnv()
    goals = np.array([trial.step for trial in create_trials(env)])
    assert all(map(Workspace.from_env(env).contains, goals))
    np.testing.assert_allclose(np.linalg.norm(goals - env.home, axis=1), np.repeat(STEP_SIZES, 6))


@pytest.mark.parametrize("task", list(SCENES)[1:])
def test_object_workspace_matches_sampled_goals(task):
    env = FetchEnv(task)
    goals = np.array([env.reset(seed=seed)[0]["desired_goal"] for seed in range(200)])
    np.testing.assert_allclose(
        [goals.min(axis=0), goals.max(axis=0)], Workspace.from_env(env), atol=0.03
    )


def test_the_pid_reaches_every_corner_of_the_workspace():
    env = FetchEnv()
    corners = np.reshape(np.meshgrid(*np.transpose(Workspace.from_env(env))), (3, -1)).T
    steps = [Trial(tuple(goal), Condition(), 0, 2.0) for goal in corners]
    run = Run("pid", REACH.simulate_responses(CartesianPid(GAINS), steps))
    assert not run.summary.unsettled


def test_default_gains_meet_limits_and_are_locally_optimal():
    steps = [trial._replace(hold_s=1.4) for trial in REACH.list_trials(7)]

    def compute_summary(**changes):
        pid = CartesianPid(GAINS.model_copy(update=changes))
        return Run("pid", REACH.simulate_responses(pid, steps)).summary

    default = compute_summary()
    assert not default.faults
    for perturbed in (compute_summary(kp=0.8 * GAINS.kp), compute_summary(kp=1.2 * GAINS.kp)):
        assert perturbed.faults or perturbed.settling_s > default.settling_s


def test_tuning_writes_a_parameter_file_for_the_node(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(arm_goals, "STEP_SIZES", (0.1,))
    monkeypatch.setattr(arm_goals, "DIRECTION_COUNT", 1)
    tune_pid(tmp_path / "gains.yaml", Task.fetch_reach, as_json=True)
    result = json.loads(capsys.readouterr().out)
    assert result["pid"]["settling_s"] < 0.2
    node = build_node_parameters(policy="pid", params_file=str(tmp_path / "gains.yaml"))["arm_pid"]
    assert node.items() >= result["gains"].items()


def test_lateral_error_never_settles():
    observations = np.zeros((51, 16))
    observations[:, -3] = 0.1
    observations[1:, :3] = observations[1:, -6:-3] = 0.1, 0.02, 0
    step = compute_step_metrics(to_step_response(GoalEpisode(observations, np.zeros((50, 4)))))
    assert (step.settling_s, step.overshoot_pct) == (None, 0)
    assert step.steady_error == pytest.approx(0.02)


def test_sample_bag_transitions_match_simulator():
    episodes, env = read_episodes(BAG), FetchEnv()
    assert [len(actions) for _, actions in episodes] == [50, 50]
    for observations, actions in episodes:
        env.reset(seed=0)
        env.goal = observations[0, -3:]
        replayed = [flatten_observation(env.step(action)[0], GOAL_KEYS) for action in actions]
        # The bag is from MuJoCo 3.11. Version 4 differs by 4e-5, and one action moves up to 0.05.
        np.testing.assert_allclose(replayed, observations[1:], atol=1e-4)


def test_analyze_reports_the_sample_bag(quick_cli, tmp_path):
    (run,) = json.loads(quick_cli("analyze", BAG, "--json", "--out", "report").stdout)["runs"]
    assert (run["task"], run["controller"], run["reached"]) == ("fetch_reach", "pid", 2)
    assert [round(step["size_mm"]) for step in run["steps"]] == [50, 50]
    assert "50 mm step" in (tmp_path / "report/report.html").read_text()


def test_bags_of_different_tasks_are_rejected():
    with pytest.raises(InputError, match="different tasks"):
        split_by_controller([analyze_bag(BAG), analyze_bag(SAMPLES / "bag_v1")])
    with pytest.raises(InputError, match="not a recording of one arm"):
        read_episodes(SAMPLES / "bag_v1")
    with pytest.raises(InputError, match="recorded on task 'fetch_reach'"):
        read_episodes(BAG, "fetch_push")


@pytest.mark.parametrize("topic", ["/sim/action", "/sim/observation"])
def test_no_transition_spans_a_lost_message(tmp_path, topic):
    with AnyReader([BAG]) as reader:
        bag = BagWriter(tmp_path / "bag", {each.topic: each.msgtype for each in reader.connections})
        for connection, log_time, cdr in reader.messages():
            if (connection.topic, log_time) != (topic, 1_400_000_000):
                bag.add_message(connection.topic, log_time, log_time, cdr)
    bag.close()
    lengths = [len(actions) for _, actions in read_episodes(tmp_path / "bag")]
    assert lengths == [10 if topic == "/sim/action" else 9, 39, 50]
    run = analyze_bag(tmp_path / "bag")
    assert len(run.steps) == 2
    assert "missing in 1 gap" in run.findings[0]


@given(st.lists(st.binary(max_size=60), max_size=5))
def test_arbitrary_bytes_decode_or_are_marked_invalid(messages):
    columns = decode_joy(messages)
    assert [axes is not None for axes in columns["axes"]] == list(columns["is_valid"])
