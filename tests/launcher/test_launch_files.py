"""Both launch files, under ROS's own `launch` and `launch_pytest`."""

import os
import signal
import sys
from pathlib import Path

import pytest

from tests.support.graphs import wait_until
from tests.support.joints import ARM

# In the repository root, `import launch` finds the directory of launch files.
pytest.importorskip("launch.actions", reason="ROS's launch package is not installed")

import launch_pytest
from launch.actions import IncludeLaunchDescription, RegisterEventHandler
from launch.event_handlers import OnProcessExit

from ddpg_control import load_policy
from ddpg_control.analysis.analyze import analyze_bag
from ddpg_control.control.robot import CAR_FILE
from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.files import write_yaml
from launch import LaunchDescription

LAUNCH_DIRECTORY = Path(__file__).parents[2] / "launch"
ARM_JOINTS = ",".join(ArmRobot.load().names)
ROS2_LAUNCH = (sys.executable, "-c", "from ros2cli.cli import main; exit(main())", "launch")


@pytest.fixture
def exit_codes():
    return {}


def include_launch_file(file_name, exit_codes, **arguments):
    def record_exit(event, _):
        exit_codes[event.action.node_name] = event.returncode

    return LaunchDescription(
        [
            RegisterEventHandler(OnProcessExit(on_exit=record_exit)),
            IncludeLaunchDescription(
                str(LAUNCH_DIRECTORY / file_name), launch_arguments=arguments.items()
            ),
        ]
    )


@launch_pytest.fixture(auto_shutdown=False)
def control_description(ros_domain, tmp_path, exit_codes):
    return include_launch_file(
        "control.launch.py", exit_codes, policy="ddpg", bag=str(tmp_path / "bag")
    )


@launch_pytest.fixture(auto_shutdown=False)
def train_description(ros_domain, tmp_path, exit_codes):
    return include_launch_file(
        "train.launch.py", exit_codes, steps="200", out=str(tmp_path / "run")
    )


@pytest.mark.launch(fixture=control_description)
def test_control_records_the_step_test(exit_codes, tmp_path):
    yield
    assert {"/sim/policy", "/sim/guard", "/sim/scenario", "/sim/recorder"} <= exit_codes.keys()
    assert set(exit_codes.values()) == {0}
    run = analyze_bag(tmp_path / "bag")
    assert (run.controller, len(run.steps)) == ("ddpg", 36)


@pytest.mark.launch(fixture=train_description)
def test_train_writes_a_policy(exit_codes, tmp_path):
    yield
    assert {"/sim/policy", "/sim/guard", "/sim/trainer"} <= exit_codes.keys()
    assert set(exit_codes.values()) == {0}
    assert load_policy(tmp_path / "run/policy.safetensors").spec.task == "heading"


@pytest.mark.parametrize(
    ("argument", "expected"), [("polcy:=pid", "mean 'policy'"), ("sim:=2", "sim")]
)
def test_invalid_argument_fails_launch(start_process, argument, expected):
    graph = start_process(*ROS2_LAUNCH, LAUNCH_DIRECTORY / "control.launch.py", argument)
    assert graph.wait() == 1
    assert expected in graph.output
    assert "process started" not in graph.output


@pytest.fixture
def running_graph(start_process):
    graph = start_process(*ROS2_LAUNCH, LAUNCH_DIRECTORY / "control.launch.py", "scenario:=none")
    graph.wait_for_output("heading is good")
    return graph


def test_guard_restarts_latched_and_sensor_exit_fails_launch(running_graph):
    os.kill(running_graph.get_pid("guard"), signal.SIGKILL)
    running_graph.wait_for_output("latched: the guard was restarted")
    os.kill(running_graph.get_pid("heading_sensor"), signal.SIGKILL)
    assert running_graph.wait() == 1
    assert running_graph.processes() == []


def test_ctrl_c_leaves_no_process_and_waits_for_a_restarting_guard(running_graph):
    os.kill(running_graph.get_pid("guard"), signal.SIGKILL)
    running_graph.wait_for_output("[guard-8]: process started")
    running_graph.signal(signal.SIGINT)
    assert running_graph.wait() == 0, running_graph.output
    assert running_graph.output.count("exit code -9") == 1
    assert "[guard-8]: process has finished cleanly" in running_graph.output
    assert running_graph.processes() == []


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_nodes_exit_when_launcher_is_killed(running_graph, tmp_path, signal_number):
    running_graph.process.send_signal(signal_number)
    wait_until(lambda: not running_graph.processes(), "end of the nodes")
    assert list(tmp_path.glob("runs/*/metadata.yaml"))


PARENT_LAUNCH_FILE = """
from launch import LaunchDescription
from launch.actions import GroupAction, IncludeLaunchDescription
from launch_ros.actions import PushRosNamespace

def generate_launch_description():
    included = IncludeLaunchDescription("{}")
    return LaunchDescription([GroupAction([PushRosNamespace("robot1"), included])])
"""


@pytest.mark.parametrize(
    ("arguments", "namespace"),
    [
        ("sim:=false", "/robot1"),
        ("sim:=false namespace:=robot1", "/robot1"),
        ("sim:=false namespace:=base", "/robot1/base"),
        ("sim:=false namespace:=/base", "/base"),
        ("scenario:=none", "/robot1/sim"),
    ],
)
def test_a_pushed_namespace_is_kept(ros_node, start_process, tmp_path, arguments, namespace):
    (parent := tmp_path / "parent.launch.py").write_text(
        PARENT_LAUNCH_FILE.format(LAUNCH_DIRECTORY / "control.launch.py")
    )
    graph = start_process(
        *ROS2_LAUNCH, parent, f"robot:={CAR_FILE}", "policy:=pid", *arguments.split()
    )
    wait_until(lambda: ros_node.count_publishers(f"{namespace}/cmd_vel"), lambda: graph.output)
    assert not ros_node.count_publishers("/cmd_vel")


def test_an_arm_tracks_a_trajectory(start_process):
    arguments = "task:=servo", "max_excursion:=0.2", f"controller_joints:=gripper,{ARM_JOINTS}"
    graph = start_process(*ROS2_LAUNCH, LAUNCH_DIRECTORY / "control.launch.py", *arguments)
    assert graph.wait() == 0, graph.output
    assert "RMS tracking error: shoulder_pan" in graph.output


def test_a_joint_is_trained_and_then_run(start_process, tmp_path):
    write_yaml(tmp_path / "joint.yaml", ARM | {"period": 0.04})
    arguments = "robot:=joint.yaml", "steps:=60", "out:=run"
    graph = start_process(*ROS2_LAUNCH, LAUNCH_DIRECTORY / "train.launch.py", *arguments)
    assert graph.wait() == 0, graph.output
    arguments = "robot:=joint.yaml", "policy_file:=run/policy.safetensors", "bag:=bag"
    graph = start_process(*ROS2_LAUNCH, LAUNCH_DIRECTORY / "control.launch.py", *arguments)
    assert graph.wait() == 0, graph.output
    run = analyze_bag(tmp_path / "bag")
    assert (run.controller, len(run.steps)) == ("ddpg", 36)
