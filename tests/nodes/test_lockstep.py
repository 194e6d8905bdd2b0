"""A lockstep simulation over topics gives the same results as a single process."""

import json
import os
import shutil
import signal
import sys

import numpy as np
import pytest

pytest.importorskip("rclpy")

from rosbags.highlevel import AnyReader

from ddpg_control.analysis.analyze import analyze_bag
from ddpg_control.analysis.scoring import score
from ddpg_control.control.excitation import create_excitation
from ddpg_control.control.gains import select_default_gains
from ddpg_control.control.robot import Robot
from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.runs.run import train
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.heading.trials import create_step_trials
from ddpg_control.policy.observation import PolicyController
from ddpg_control.policy.policy import SHIPPED_POLICY_DIRECTORY, Policy
from ddpg_control.sim.axis_environment import run_trial
from ddpg_control.sim.ground_robot import create_plant
from tests.support.graphs import build_launch_command

ROBOT = Robot.load()


def read_commands(bag):
    with AnyReader([bag]) as reader:
        connections = [
            connection for connection in reader.connections if connection.topic.endswith("cmd_vel")
        ]
        messages = [
            reader.deserialize(raw, connection.msgtype)
            for connection, _, raw in reader.messages(connections)
        ]
    return np.array([getattr(message, "twist", message).angular.z for message in messages])


@pytest.mark.parametrize(
    ("name", "arguments"), [("ddpg", {}), ("pid", {"heading_source": "odom", "stamped": "false"})]
)
@pytest.mark.long
def test_step_test_matches_in_process_commands_and_metrics(launch_graph, tmp_path, name, arguments):
    graph = launch_graph("control", policy=name, bag="bag", **arguments)
    policy = PolicyController(Policy.load(SHIPPED_POLICY_DIRECTORY / "heading.safetensors"))
    controller = (
        find_loop(robot=ROBOT).create_baselines(select_default_gains(ROBOT)) | {"ddpg": policy}
    )[name]
    plant = create_plant(ROBOT)
    expected = np.array(
        [run_trial(controller, plant, ROBOT, trial).command for trial in create_step_trials(ROBOT)]
    )
    assert graph.wait() == 0, graph.output
    assert "takeover" not in graph.output

    commands = read_commands(tmp_path / "bag")[: expected.size + len(expected)]
    np.testing.assert_allclose(commands.reshape(len(expected), -1)[:, :-1], expected, atol=1e-6)
    recorded = analyze_bag(tmp_path / "bag").summary.to_json()
    for key, value in score(controller, ROBOT).to_json().items():
        assert recorded[key] == pytest.approx(value, abs=1e-5), key


@pytest.mark.long
def test_interrupted_training_matches_in_process_policy(launch_graph, tmp_path):
    fast_settings = {"warmup_rounds": 2, "updates": 5}
    (tmp_path / "quick.yaml").write_text(
        json.dumps({"trainer": {"ros__parameters": fast_settings}})
    )
    graph = launch_graph("train", seed=3, steps=1200, out="run", params_file="quick.yaml")
    graph.wait_for_output("[sim.guard] ddpg")
    graph.signal(signal.SIGINT)
    graph.wait()
    assert "resume:=true" in graph.output

    graph = launch_graph("train", out="run", resume="true")
    in_process = train(
        resolve_config("heading", overrides=fast_settings | {"steps": 1200}),
        3,
        tmp_path / "in_process",
    )
    assert graph.wait() == 0, graph.output
    assert (tmp_path / "run/policy.safetensors").read_bytes() == in_process.policy.read_bytes()


@pytest.mark.long
def test_pid_finishes_step_test_after_policy_is_killed(launch_graph, tmp_path):
    (tmp_path / "timeout.yaml").write_text("guard: {ros__parameters: {lockstep_patience_s: 0.5}}")
    graph = launch_graph("control", bag="bag", params_file="timeout.yaml")
    policy = graph.get_pid("policy")
    graph.wait_for_output("[sim.guard] ddpg")
    os.kill(policy, signal.SIGKILL)
    graph.wait()
    run = analyze_bag(tmp_path / "bag")
    assert len(run.steps) == len(create_step_trials(ROBOT))
    assert any("takeover" in finding for finding in run.findings)


def test_every_excitation_command_reaches_robot(launch_graph, tmp_path):
    graph = launch_graph("control", scenario="excite", bag="bag")
    assert graph.wait() == 0, graph.output
    expected = create_excitation(ROBOT, 0)
    np.testing.assert_allclose(read_commands(tmp_path / "bag")[: len(expected)], expected)


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="xvfb is not installed")
def test_the_viewer_opens_and_closes(start_process):
    arguments = {"scenario": "excite", "viewer": "true", "realtime": "false"}
    graph = start_process("xvfb-run", "-a", *build_launch_command("control", **arguments))
    assert graph.wait() == 0, graph.output


@pytest.mark.parametrize(
    ("node", "parameter", "message"),
    [("pid", "kpp:=2", "did you mean 'kp'"), ("car_sim", "viewer:=true", "cannot open a window")],
)
def test_standalone_node_reports_invalid_input_in_one_line(
    start_process, monkeypatch, node, parameter, message
):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    module = f"ddpg_control.nodes.{node}"
    process = start_process(sys.executable, "-m", module, "--ros-args", "-p", parameter)
    assert process.wait() == 2
    assert message in process.output
    assert len(process.output.splitlines()) == 1


def test_policy_node_loads_no_large_library(start_process):
    process = start_process(sys.executable, "-m", "ddpg_control.nodes.policy")
    process.wait_for_output("running")
    (node,) = process.processes()
    libraries = " ".join(region.path for region in node.memory_maps())
    assert not any(f"/{library}/" in libraries for library in ("torch", "mujoco", "scipy"))
    assert node.memory_info().rss < 120e6
