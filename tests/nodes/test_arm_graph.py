"""The arm's graph, as real processes, gives the same results as a single process."""

import json
import math
import shutil
import signal

import numpy as np
import pytest

pytest.importorskip("rclpy")

import rclpy
from geometry_msgs.msg import Point, PointStamped
from std_msgs.msg import Header

from ddpg_control.analysis.analyze import analyze_bag, to_json
from ddpg_control.analysis.scoring import run_step_test
from ddpg_control.control.arm import CartesianPid
from ddpg_control.control.robot import Robot
from ddpg_control.launcher import settings
from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.runs.run import train
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.policy.policy import SHIPPED_POLICY_DIRECTORY, Policy
from ddpg_control.recordings.goal_episodes import read_episodes
from tests.support.graphs import build_launch_command, wait_until

FAST_SETTINGS = {
    "warmup_rounds": 1,
    "updates": 3,
    "eval_episodes": 1,
    "eval_every": 1000,
    "hidden": [16],
}


def are_runs_equal(first, second):
    names = ("policy.safetensors", "checkpoint.safetensors")
    return all((first / name).read_bytes() == (second / name).read_bytes() for name in names)


@pytest.mark.parametrize(
    ("task", "method"),
    [("fetch_pick_and_place", "hierarchical+curriculum"), ("cartpole", "default")],
)
def test_graph_training_matches_in_process_training(launch_graph, tmp_path, task, method):
    (tmp_path / "quick.yaml").write_text(
        json.dumps({"trainer": {"ros__parameters": FAST_SETTINGS}})
    )
    graph = launch_graph(
        "train", task=task, method=method, seed=3, steps=200, out="run", params_file="quick.yaml"
    )
    train(
        resolve_config(task, method, overrides=FAST_SETTINGS | {"steps": 200}),
        3,
        tmp_path / "in_process",
    )
    assert graph.wait() == 0, graph.output
    assert are_runs_equal(tmp_path / "run", tmp_path / "in_process")


def test_mid_episode_resume_with_viewer_matches_in_process_training(start_process, tmp_path):
    def create_config(steps):
        return resolve_config(
            "fetch_reach", "her", overrides=FAST_SETTINGS | {"round_steps": 35, "steps": steps}
        )

    train(create_config(70), 1, tmp_path / "in_process")
    shutil.copytree(tmp_path / "in_process", tmp_path / "run")
    display = ["xvfb-run", "-a"] if shutil.which("xvfb-run") else []
    command = build_launch_command(
        "train", out="run", resume="true", steps=210, viewer=bool(display)
    )
    graph = start_process(*display, *command)
    train(create_config(210), 1, tmp_path / "in_process", resume=True)
    assert graph.wait() == 0, graph.output
    assert are_runs_equal(tmp_path / "run", tmp_path / "in_process")


def test_recorded_step_tests_match_in_process_metrics(launch_graph, tmp_path):
    graphs = [
        launch_graph("control", task="fetch_reach", policy="pid", bag="pid"),
        launch_graph("control", task="FetchReach-v4", bag="ddpg"),
    ]
    loop = find_loop("fetch_reach")
    controllers = {
        "pid": CartesianPid(settings.resolve_settings("arm_pid", {}, Robot.load(), "")),
        "ddpg": loop.create_policy_controller(
            Policy.load(SHIPPED_POLICY_DIRECTORY / "fetch_reach.safetensors")
        ),
    }
    runs = []
    for graph, (name, controller) in zip(graphs, controllers.items(), strict=True):
        expected = run_step_test(loop, controller)
        assert graph.wait() == 0, graph.output
        runs.append(run := analyze_bag(tmp_path / name))
        assert (run.controller, run.findings, run.json_fields["reached"]) == (name, [], 24)
        assert run.steps == expected.steps
    assert to_json(runs)["comparisons"][0]["pairs"] == 24


def test_user_goal_is_reached_and_invalid_goals_are_ignored(launch_graph, ros_node, tmp_path):
    arguments = {"task": "fetch_reach", "policy": "pid", "scenario": "none", "namespace": "lab"}
    graph = launch_graph("control", bag="bag", **arguments)
    goal_publisher, messages = ros_node.create_publisher(PointStamped, "/lab/arm/goal", 10), []
    ros_node.create_subscription(PointStamped, "/lab/arm/gripper", messages.append, 1)

    def spin():
        rclpy.spin_once(ros_node, timeout_sec=0.02)

    def send_goal(x, y, z, frame=""):
        goal_publisher.publish(
            PointStamped(header=Header(frame_id=frame), point=Point(x=x, y=y, z=z))
        )

    wait_until(lambda: messages and goal_publisher.get_subscription_count(), "arm", pause=spin)
    send_goal(1.25, 0.85, 0.45, "world")
    send_goal(3.0, 0.75, 0.5)
    send_goal(math.nan, 0.75, 0.5)
    send_goal(1.3, 0.75, 0.5, "base_link")
    for text in ("outside the workspace: x 1.19 to 1.49", "not a finite", "frame is 'base_link'"):
        graph.wait_for_output(text)
    graph.wait_for_output("goal (1.25, 0.85, 0.45) reached")
    messages.clear()
    position = wait_until(lambda: messages, "gripper", pause=spin)[0].point
    assert [position.x, position.y, position.z] == pytest.approx([1.25, 0.85, 0.45], abs=0.002)
    graph.signal(signal.SIGINT)
    assert graph.wait() == 0, graph.output

    (step,) = analyze_bag(tmp_path / "bag").steps
    assert step.size == pytest.approx(0.161, abs=0.002)
    assert step.settling_s < 0.3
    for observations, _ in read_episodes(tmp_path / "bag"):
        assert not np.ptp(observations[:, -3:], axis=0).any()
