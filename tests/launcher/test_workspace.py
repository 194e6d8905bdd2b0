"""The ament package, installed by the command that `colcon build` runs."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.graphs import wait_until

ROOT = Path(__file__).parents[2]
PACKAGES = "lib/python{}.{}/site-packages".format(*sys.version_info)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    skipped = shutil.ignore_patterns("*.egg-info", "__pycache__", "build", "install", "log")
    for directory in ("src", "params", "sim_models", "launch", "ros2_ws"):
        shutil.copytree(ROOT / directory, clone / directory, symlinks=True, ignore=skipped)
    (clone / ".venv").symlink_to(sys.prefix)
    prefix = clone / "ros2_ws/install/ddpg_control"
    install = ["install", "--prefix", prefix, "--install-lib", prefix / PACKAGES, "--no-compile"]
    install += ["--single-version-externally-managed", "--record", clone / "installed.txt"]
    package = clone / "ros2_ws/src/ddpg_control"
    subprocess.run([sys.executable, "setup.py", *install], cwd=package, check=True)
    return prefix


def build_sourced_environment(prefix):
    """The environment after `source ros2_ws/install/setup.bash`."""
    paths = {"AMENT_PREFIX_PATH": prefix, "PYTHONPATH": prefix / PACKAGES}
    return os.environ | {
        name: f"{path}:{os.environ.get(name, '')}".rstrip(":") for name, path in paths.items()
    }


@pytest.mark.starts_process
def test_ros2_run_finds_every_node(prefix):
    nodes = {file.stem for file in ROOT.glob("src/ddpg_control/nodes/[!_]*.py")}
    assert "guard" in nodes
    assert {file.name for file in prefix.glob("lib/ddpg_control/*")} == nodes | {"ddpg-control"}


def test_the_guard_runs_by_its_name(prefix, ros_node, start_process):
    guard = prefix / "lib/ddpg_control/guard"
    graph = start_process(
        guard, "--ros-args", "-r", "__ns:=/robot1", env=build_sourced_environment(prefix)
    )
    wait_until(lambda: ros_node.count_publishers("/robot1/cmd_vel"), lambda: graph.output)
    graph.signal(signal.SIGINT)
    assert graph.wait() == 0, graph.output


@pytest.mark.starts_process
def test_clone_environment_is_used_only_after_importing_package(prefix):
    def find_pydantic(first_import):
        program = (
            f"import {first_import}, importlib.util as util; print(util.find_spec('pydantic'))"
        )
        system_python = [Path(sys.executable).resolve(), "-c", program]
        return subprocess.check_output(
            system_python, env=build_sourced_environment(prefix), text=True
        )

    assert "/.venv/" in find_pydantic("ddpg_control.launcher.session")
    assert "/.venv/" not in find_pydantic("json")
