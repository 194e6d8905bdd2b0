import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

from ddpg_control.cli.main import main
from ddpg_control.launcher import isolation
from tests.support.graphs import Graph, build_launch_command, claim_domain

pytest_plugins = ["tests.support.scheduling"]

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

# A shell's background job ignores SIGINT, and so would the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.register_profile("quick", settings.get_profile("seeded"), max_examples=5)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def outside_data():
    """The directory of third-party bags and robot models."""
    directory = os.environ.get("DDPG_CONTROL_DATA")
    if not directory or not Path(directory).is_dir():
        pytest.skip(
            "DDPG_CONTROL_DATA does not name a directory of third-party recordings and models"
        )
    return Path(directory)


@pytest.fixture
def cli(tmp_path):
    """Run `ddpg-control` in `tmp_path`, and check its exit status."""

    def run_cli(*arguments, status=0, timeout=300):
        command = [sys.executable, "-m", "ddpg_control", *map(str, arguments)]
        process = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=timeout
        )
        return check_exit_status(process, status)

    return run_cli


@pytest.fixture
def quick_cli(tmp_path, monkeypatch, capfd):
    """`cli` in this process, which saves the imports. Each command also has a test with `cli`."""

    def run_cli(*arguments, status=0):
        capfd.readouterr()
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as exit_info:
            patch.chdir(tmp_path)
            patch.setattr(sys, "argv", ["ddpg-control", *map(str, arguments)])
            main()
        process = subprocess.CompletedProcess(arguments, exit_info.value.code, *capfd.readouterr())
        return check_exit_status(process, status)

    return run_cli


def check_exit_status(process, status):
    assert process.returncode == status, process.stdout + process.stderr
    assert "Traceback" not in process.stderr
    return process


@pytest.fixture
def ros_domain(monkeypatch):
    """An exclusive ROS domain on loopback, for this process and its children."""
    domain, lock = claim_domain()
    for name, value in {**isolation.LOOPBACK_ENV, "ROS_DOMAIN_ID": str(domain)}.items():
        monkeypatch.setenv(name, value)
    with lock:
        yield domain


@pytest.fixture
def ros_node(ros_domain):
    """An rclpy node in the test's domain, on the default context: `rclpy.spin_once` works."""
    import rclpy

    rclpy.init(args=[], signal_handler_options=rclpy.SignalHandlerOptions.NO)
    with isolation.restrict_to_loopback():
        node = rclpy.create_node("test", enable_rosout=False)
    yield node
    node.destroy_node()
    rclpy.shutdown()


@pytest.fixture
def start_process(ros_domain, tmp_path, request):
    """Start a command in `tmp_path` as a `Graph`, which is killed when the test ends."""
    if "ros_node" in request.fixturenames:  # Tear it down last, or Fast DDS may deadlock.
        request.getfixturevalue("ros_node")
    with ExitStack() as stack:

        def start(*command, env=None):
            graph = Graph(command, tmp_path, env)
            stack.callback(graph.kill)
            return graph

        yield start


@pytest.fixture
def launch_graph(start_process):
    """`launch_graph("control", policy="pid")` starts `ddpg-control launch`."""

    def start(kind, **arguments):
        return start_process(*build_launch_command(kind, **arguments))

    return start


@pytest.fixture(autouse=True)
def _restore_subnormal_floats():
    """Training flushes subnormal floats to zero in the whole process, and hypothesis needs them."""
    yield
    if torch := sys.modules.get("torch"):
        torch.set_flush_denormal(False)
