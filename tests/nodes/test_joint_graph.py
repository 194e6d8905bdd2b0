"""A joint through the launch files: what is refused, and what runs in lockstep."""

import math
import signal

import numpy as np
import pytest

from ddpg_control.analysis.analyze import analyze_bag
from ddpg_control.control.robot_file import load_robot
from ddpg_control.errors import InputError
from ddpg_control.files import write_yaml
from ddpg_control.launcher.arguments import ControlArguments
from ddpg_control.launcher.graph import build_node_specs
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.joint.trials import chain_tracking_trials
from ddpg_control.recordings.joint_run import extract_joint_run, is_joint_topic
from ddpg_control.recordings.rosbag.reader import read_bag
from ddpg_control.recordings.signals import SignalOptions
from tests.support.joints import ARM, create_joint

FAST_JOINT = {
    "period": 0.02,
    "joint": ARM["joint"] | {"max_velocity": 12},
    "model": ARM["model"] | {"inertia": 0.05, "gravity": 3.0},
}
HOLDING_ARM = ARM | {"joint": ARM["joint"] | {"on_sensor_loss": "hold"}}
UNIDENTIFIED = ARM | {"model": ARM["model"] | {"gravity": 0, "unidentified": ["gravity"]}}


@pytest.fixture
def write_robot_file(tmp_path):
    def write(values=ARM, **changes):
        write_yaml(path := tmp_path / "joint.yaml", values | {"joint": values["joint"] | changes})
        return str(path)

    return write


def build_nodes(**arguments):
    return {
        spec.name: spec
        for spec in build_node_specs(ControlArguments.parse_text({"policy": "pid"} | arguments))
    }


def test_a_joint_runs_on_the_same_nodes_as_a_heading(write_robot_file):
    file = write_robot_file(on_sensor_loss="hold")
    array = {"command_array": "0, u", "allow_zero_effort": "true"}
    graph = build_nodes(robot=file, sim="false", commands_topic="/arm/commands", **array)
    assert set(graph) == {"joint_sensor", "guard", "watchdog", "pid", "recorder"}
    assert graph["guard"].remappings == {"commands": "/arm/commands"}
    assert graph["watchdog"].parameters["command_array"] == "0,u"
    assert graph["watchdog"].parameters["stale_s"] == graph["guard"].parameters["stale_s"] == 0.05
    assert graph["pid"].parameters["gravity_ff"] == 1
    assert "joint_sim" in build_nodes(task="joint")


@pytest.mark.parametrize(
    ("values", "arguments", "message"),
    [
        (ARM, {"sim": "false"}, "needs joint.on_sensor_loss"),
        (ARM | {"model": None}, {"sim": "false"}, "needs joint.on_sensor_loss"),
        (ARM | {"model": None}, {}, "has only limits"),
        (ARM, {"policy": "ddpg"}, "no policy ships"),
        (ARM, {"imu_topic": "imu/data"}, "imu_topic:= is for task:=heading"),
        (ARM, {"commands_topic": "/arm/commands"}, "a simulation could reach a robot"),
        (UNIDENTIFIED, {"sim": "false"}, "needs joint.on_sensor_loss"),
        (HOLDING_ARM, {"sim": "false", "command_array": "0,u,0"}, "add allow_zero_effort:=true"),
        (HOLDING_ARM, {"sim": "false", "command_array": "u,1,-0.0"}, "add allow_zero_effort:=true"),
        (ARM, {"command_array": "0,0"}, "this joint's index"),
        (ARM, {"command_array": "u,nan"}, "this joint's index"),
    ],
)
def test_invalid_arguments_are_rejected(write_robot_file, values, arguments, message):
    with pytest.raises(InputError, match=message):
        build_nodes(robot=write_robot_file(values), **arguments)


def test_unloaded_joint_needs_no_on_sensor_loss(write_robot_file):
    horizontal = ARM | {"model": ARM["model"] | {"gravity": 0}}
    assert "guard" in build_nodes(robot=write_robot_file(horizontal), sim="false")
    with pytest.raises(InputError, match="commands_topic:= is for task:=joint"):
        build_nodes(commands_topic="elsewhere")


@pytest.mark.parametrize("velocity", [[], [0.5, -2.0, 7.0]])
@pytest.mark.parametrize("frame", ["", "a", "base_link"])
def test_a_joint_is_found_by_name_in_the_serialised_message(frame, velocity):
    pytest.importorskip("rclpy")
    from rclpy.serialization import deserialize_message, serialize_message
    from sensor_msgs.msg import JointState
    from std_msgs.msg import Float64MultiArray, Header

    from ddpg_control.ros.joint.messages import CommandArray, JointStateReader

    reader = JointStateReader("elbow")
    for names in (["a", "elbow", "wrist_1"], ["shoulder", "elbow", "ü"], ["x", "y", "z"]):
        state = JointState(header=Header(frame_id=frame), name=names, velocity=velocity)
        state.position = [1.0, 2.0, 3.0]
        expected = (2.0, -2.0 if velocity else math.nan) if "elbow" in names else None
        np.testing.assert_equal(reader(serialize_message(state)), expected)
    commands = deserialize_message(CommandArray("0,u,1.5").encode_message(-3.0), Float64MultiArray)
    assert list(commands.data) == [0, -3, 1.5]


@pytest.mark.parametrize(
    ("layout", "joints", "expected"),
    [
        ("auto", ["elbow"], ""),
        ("1,u", ["shoulder", "elbow"], ""),
        ("auto", ["shoulder", "elbow"], "command_array:=0,u "),
        ("u,1", ["shoulder", "elbow"], "command_array:=0,u "),
        ("u", ["wrist"], "and not 'elbow'"),
    ],
)
def test_the_layout_is_compared_with_the_controllers_joints(layout, joints, expected):
    pytest.importorskip("rclpy")
    from ddpg_control.ros.joint.layout import find_layout_fault

    fault = find_layout_fault(layout, "elbow", joints)
    assert expected in fault if expected else not fault


@pytest.mark.long
def test_lockstep_matches_in_process_responses(write_robot_file, launch_graph, tmp_path):
    pytest.importorskip("rclpy")

    file = write_robot_file(FAST_JOINT)
    graph = launch_graph("control", robot=file, policy="braking", bag="bag", command_array="0,u")
    assert graph.wait() == 0, graph.output
    loop = find_loop(robot=load_robot(tmp_path / file))
    expected = loop.simulate_responses(
        loop.create_baselines(loop.get_default_gains())["braking"], loop.list_trials()
    )
    run = analyze_bag(tmp_path / "bag")
    assert (run.controller, len(run.responses)) == ("braking", len(expected))
    for recorded, simulated in zip(run.responses, expected, strict=True):
        assert recorded.axis == loop.axis
        count = len(simulated.command)
        np.testing.assert_array_equal(recorded.command[:count], simulated.command)
        np.testing.assert_array_equal(recorded.displacement[:count], simulated.displacement[:count])


def test_tracking_scenario_matches_in_process_commands(write_robot_file, launch_graph, tmp_path):
    pytest.importorskip("rclpy")
    file = write_robot_file(FAST_JOINT)
    graph = launch_graph("control", robot=file, policy="braking", scenario="track", bag="bag")
    loop = find_loop(robot=load_robot(tmp_path / file))
    expected = loop.simulate_responses(
        loop.create_baselines(loop.get_default_gains())["braking"], loop.list_tracking_trials()
    )
    assert graph.wait() == 0, graph.output
    _, signals = extract_joint_run(read_bag(tmp_path / "bag", is_joint_topic), SignalOptions())
    commands = signals["command"].values
    for response in expected:
        np.testing.assert_allclose(commands[: len(response.command)], response.command, atol=1e-6)
        commands = commands[len(response.command) + 1 :]


@pytest.mark.real_time
def test_in_real_time_the_joint_follows_a_streamed_path(write_robot_file, launch_graph, tmp_path):
    pytest.importorskip("rclpy")
    arguments = {"policy": "braking", "scenario": "track", "realtime": "true", "bag": "bag"}
    graph = launch_graph("control", robot=write_robot_file(FAST_JOINT), **arguments)
    graph.wait_for_output("step 3 of")
    graph.signal(signal.SIGINT)
    graph.wait()
    stationary_error = 0.32 / math.sqrt(2)  # The error of a joint that did not move.
    assert analyze_bag(tmp_path / "bag").tracking.rms_error < stationary_error / 2


def test_paths_are_chained_from_home_and_back():
    loop = find_loop(robot=create_joint())
    home = position = -0.4
    chain = chain_tracking_trials(loop.setup, loop.list_tracking_trials(), home)
    assert [trial for trial in chain if trial.reference] == loop.list_tracking_trials()
    for trial in chain:
        assert trial.condition.start == pytest.approx(position)
        position += (
            trial.reference.compute_target(trial.hold_s).value if trial.reference else trial.step
        )
    assert position == pytest.approx(home)


def test_training_matches_in_process_policy(write_robot_file, launch_graph, tmp_path):
    pytest.importorskip("rclpy")
    from ddpg_control.learning.config import resolve_config
    from ddpg_control.learning.runs.run import train

    fast_settings = {"round_steps": None, "updates": 5, "search": None, "keep_best": False}
    fast_settings["residual"] = {"gains": {"lead_s": 0.02}}
    write_yaml(tmp_path / "quick.yaml", {"trainer": {"ros__parameters": fast_settings}})
    file = write_robot_file(FAST_JOINT)
    graph = launch_graph(
        "train", robot=file, seed=3, steps=200, out="run", params_file="quick.yaml"
    )
    config = resolve_config(
        robot=load_robot(tmp_path / file), overrides=fast_settings | {"steps": 200}
    )
    in_process = train(config, 3, tmp_path / "in_process")
    assert graph.wait() == 0, graph.output
    assert (tmp_path / "run/policy.safetensors").read_bytes() == in_process.policy.read_bytes()
