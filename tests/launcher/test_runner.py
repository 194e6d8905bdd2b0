"""`ddpg-control launch` as real processes: signals, and concurrent simulations."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.graphs import wait_until

pytest.importorskip("rclpy")

import rclpy
from geometry_msgs.msg import Vector3Stamped
from std_msgs.msg import Float64

from ddpg_control.analysis.analyze import analyze_bag
from ddpg_control.launcher import fork_server
from ddpg_control.launcher.session import DEFAULT_ENV


def test_ctrl_c_in_a_step_test_stops_a_paused_node_too(launch_graph, tmp_path):
    graph = launch_graph("control", policy="pid", realtime="true", bag="a bag: 1e3 é")
    graph.wait_for_output("step 1 of")
    os.kill(graph.get_pid("pid"), signal.SIGSTOP)
    graph.signal(signal.SIGINT)
    graph.signal(signal.SIGINT)
    assert graph.wait() == 130, graph.output
    assert graph.processes() == []
    assert "Traceback" not in graph.output
    assert (tmp_path / "a bag: 1e3 é/metadata.yaml").exists()


@pytest.mark.real_time
def test_simulations_are_isolated_and_nodes_exit_with_killed_launcher(
    launch_graph, ros_node, tmp_path
):
    first = launch_graph("control", policy="pid", scenario="none", bag="first")
    first.wait_for_output("namespace /sim,")
    second = launch_graph("control", policy="pid", scenario="none", bag="second")
    second.wait_for_output("namespace /sim_2,")
    headings = {}
    for name, graph, setpoint in (("sim", first, 1.0), ("sim_2", second, -1.0)):
        graph.wait_for_output("heading is good")
        ros_node.create_subscription(
            Vector3Stamped,
            f"/{name}/heading/truth",
            lambda message, name=name: headings.update({name: message.vector.z}),
            1,
        )
        publisher = ros_node.create_publisher(Float64, f"/{name}/heading/setpoint", 1)

        def publish_setpoint(publisher=publisher, setpoint=setpoint):
            publisher.publish(Float64(data=setpoint))
            rclpy.spin_once(ros_node, timeout_sec=0.1)

        def has_settled(name=name, setpoint=setpoint):
            return abs(headings.get(name, 0) - setpoint) < 0.02

        wait_until(has_settled, f"turn of {name}", pause=publish_setpoint)

    for node in first.nodes().values():
        assert "/dev/shm/fastrtps" not in Path(f"/proc/{node.pid}/maps").read_text()
    first.signal(signal.SIGKILL)
    wait_until(lambda: not first.processes(), "end of the nodes")
    assert "guard" in second.nodes()
    second.process.terminate()
    assert second.wait() == 0
    assert second.processes() == []
    for bag, expected_deg in (("first", 57.3), ("second", -57.3)):
        assert analyze_bag(tmp_path / bag).json_fields["net_turn_deg"] == pytest.approx(
            expected_deg, abs=5
        )
        assert (tmp_path / bag / "metadata.yaml").exists()
    assert b"/sim_2" not in (tmp_path / "first/first_0.mcap").read_bytes()


def test_forked_nodes_match_directly_started_processes(launch_graph):
    graph = launch_graph("control", policy="pid", scenario="none")
    graph.wait_for_output("heading is good")
    nodes = graph.nodes()
    assert {each.pid for each in graph.processes()} == {
        graph.process.pid,
        *(node.pid for node in nodes.values()),
    }
    for name, node in nodes.items():
        assert node.cmdline()[1:5] == ["-P", "-m", f"ddpg_control.nodes.{name}", "--ros-args"]
        assert (node.ppid(), os.getsid(node.pid)) == (graph.process.pid, node.pid)
        assert set(node.cpu_affinity()) == os.sched_getaffinity(0), "real time is not pinned"
    graph.signal(signal.SIGINT)
    assert graph.wait() == 0, graph.output


def test_nodes_in_lockstep_share_one_core(launch_graph):
    graph = launch_graph("control", policy="pid", scenario="none", realtime="false")
    graph.wait_for_output("heading is good")
    nodes = graph.nodes().values()

    def get_used_cores():
        return {c for node in nodes for t in node.threads() for c in os.sched_getaffinity(t.id)}

    wait_until(lambda: len(get_used_cores()) == 1, "single core")


@pytest.mark.starts_process
def test_fork_server_is_single_threaded():
    modules = ", ".join(fork_server.PRELOADED_MODULES)
    program = f"import os, {modules}; print(len(os.listdir('/proc/self/task')))"
    thread_count = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | DEFAULT_ENV
    )
    assert int(thread_count) == 1


def test_launch_fails_if_fork_server_dies(launch_graph, tmp_path, monkeypatch):
    exit_hook = (
        "import os, sys\nif 'ddpg_control.launcher.fork_server' in sys.orig_argv: os._exit(9)"
    )
    (tmp_path / "sitecustomize.py").write_text(exit_hook)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    graph = launch_graph("control", policy="pid")
    assert graph.wait() == 1
    assert graph.output.endswith("error: the nodes could not be started\n")
