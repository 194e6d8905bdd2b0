"""The robot-side install. `make test-robot` runs these tests on the real `.venv-robot`.

Otherwise they run in this environment, with every library hidden that the robot does not get.
"""

import os
import re
import signal
import subprocess
import sys
import tomllib
from contextlib import closing
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ddpg_control.analysis.analyze import analyze_bag
from ddpg_control.control.robot import CAR_FILE
from tests.support.graphs import build_launch_command

ROOT = Path(__file__).parents[2]
FULL_PROJECT, ROBOT_PROJECT = (
    tomllib.loads((directory / "pyproject.toml").read_text())["project"]
    for directory in (ROOT, ROOT / "robot")
)
ROBOT_VENV = os.environ.get("DDPG_CONTROL_ROBOT_VENV")
PYTHON = f"{ROBOT_VENV}/bin/python" if ROBOT_VENV else sys.executable
LARGE_LIBRARIES = {"mujoco", "onnx", "onnxruntime", "scipy", "numba", "matplotlib", "pandas"}
BAG = ROOT / "tests/samples/bag_v1"
FULL_INSTALL_NODES = ("trainer", "arm_sim")


def resolve_dependencies(requirements):
    """The names of the distributions in `requirements`, and of their transitive dependencies."""
    resolved, pending = set(), list(requirements)
    while pending:
        requirement = Requirement(pending.pop())
        name = canonicalize_name(requirement.name)
        if name not in resolved and (not requirement.marker or requirement.marker.evaluate()):
            resolved.add(name)
            pending += metadata.requires(name) or []
    return resolved


@pytest.fixture(scope="module")
def robot_env(tmp_path_factory):
    """Environment variables under which `PYTHON` has only the robot's libraries."""
    if ROBOT_VENV:
        return {}
    absent = resolve_dependencies(FULL_PROJECT["dependencies"]) - resolve_dependencies(
        ROBOT_PROJECT["dependencies"]
    )
    absent.add("torch")
    modules = [
        module
        for module, sources in metadata.packages_distributions().items()
        if absent.issuperset(map(canonicalize_name, sources))
    ]
    assert LARGE_LIBRARIES.issubset(modules)
    directory = tmp_path_factory.mktemp("robot_env")
    program = f"import sys; sys.modules.update(dict.fromkeys({modules}))"
    (directory / "sitecustomize.py").write_text(program)
    paths = filter(None, [str(directory), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(paths)}


def build_environment(robot_env):
    """Omits the ROS wheels' variables, which point to this environment's libraries."""
    wheel_variables = re.compile(r"LD_LIBRARY_PATH|_ROS_WHEELS_BOOTSTRAP_COMPLETE")
    return {
        k: v for k, v in os.environ.items() if not (ROBOT_VENV and wheel_variables.fullmatch(k))
    } | robot_env


def run_python(robot_env, *arguments):
    command = [PYTHON, *map(str, arguments)]
    return subprocess.run(command, env=build_environment(robot_env), capture_output=True, text=True)


def test_version_and_bounds_match_full_package():
    assert ROBOT_PROJECT["version"] == FULL_PROJECT["version"]
    assert set(ROBOT_PROJECT["dependencies"]) < set(FULL_PROJECT["dependencies"])
    assert (
        ROBOT_PROJECT["optional-dependencies"]["ros"]
        == FULL_PROJECT["optional-dependencies"]["ros"]
    )


@pytest.mark.starts_process
def test_every_node_that_drives_or_records_imports(robot_env):
    pytest.importorskip("rclpy")
    nodes = {file.stem for file in ROOT.glob("src/ddpg_control/nodes/*.py")} - {*FULL_INSTALL_NODES}
    result = run_python(
        robot_env, "-c", "\n".join(f"import ddpg_control.nodes.{node}" for node in nodes)
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.real_time
def test_the_policy_turns_a_robot_and_the_run_is_recorded(
    robot_env, ros_node, start_process, tmp_path
):
    from tests.support.rover import Rover

    launch = build_launch_command("control", sim="false", robot=CAR_FILE, policy="ddpg", bag="bag")
    with closing(Rover(ros_node)) as rover:
        graph = start_process(PYTHON, *launch[1:], env=build_environment(robot_env))
        graph.wait_for_output("heading is good")
        rover.wait_for("idle")
        rover.turn_to(1.0)
        assert "ddpg" in rover.states
        graph.signal(signal.SIGINT)
        assert graph.wait() == 0, graph.output
    assert analyze_bag(tmp_path / "bag").steps


@pytest.mark.starts_process
@pytest.mark.parametrize(
    "command", [("train",), ("analyze", BAG), ("launch", "train"), ("launch", "control")]
)
def test_missing_dependency_error_names_install_command(robot_env, tmp_path, monkeypatch, command):
    pytest.importorskip("rclpy")
    monkeypatch.chdir(tmp_path)
    result = run_python(robot_env, "-m", "ddpg_control", *command)
    assert result.returncode == 2
    assert re.fullmatch(r"error: this needs \w+, .*`pip install \.`.*\n", result.stderr)


@pytest.mark.starts_process
@pytest.mark.skipif(not ROBOT_VENV, reason="`make test-robot` measures the real environment")
def test_install_size_is_under_300_mb():
    assert int(subprocess.check_output(["du", "-sB1", ROBOT_VENV]).split()[0]) < 300e6
