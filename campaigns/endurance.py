"""Repeated launches, and one long launch."""

import math
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import rclpy
from geometry_msgs.msg import Vector3Stamped
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Float64

from ddpg_control.analysis.analyze import analyze_bag
from ddpg_control.files import read_yaml
from ddpg_control.launcher import isolation
from tests.support.graphs import Graph, build_launch_command, isolate_program

EXPECTED_MESSAGE_COUNTS = {"imu": 2916, "odom": 2916, "heading/error": 2916, "heading/setpoint": 36}
"""The step test has 36 steps, each of 80 periods and so of 81 samples."""
MAX_MEMORY_GROWTH_BYTES = 2**20


def run_repeated_launches(count, busy, directory):
    """Launch the step test `count` times, beside `busy` processes that each load a core."""
    load_processes = [
        subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(busy)
    ]
    results = set()
    try:
        for index in range(count):
            start_time, bag = time.monotonic(), directory / f"bag-{index}"
            graph = Graph(build_launch_command("control", bag=bag), directory)
            try:
                assert graph.wait(300) == 0, graph.output
                assert not graph.processes()
            finally:
                graph.kill()
            seconds = time.monotonic() - start_time
            metadata = read_yaml(bag / "metadata.yaml")["rosbag2_bagfile_information"]
            counts = {
                topic["topic_metadata"]["name"].removeprefix("/sim/"): topic["message_count"]
                for topic in metadata["topics_with_message_count"]
            }
            assert EXPECTED_MESSAGE_COUNTS.items() <= counts.items(), counts
            results.add(str(analyze_bag(bag).to_json()["steps"]))
            print(f"launch {index + 1}: {seconds:.1f} s", flush=True)
    finally:
        for load_process in load_processes:
            load_process.kill()
    print(f"{count} launches, each with every message; {len(results)} distinct results")
    assert len(results) <= 1


def run_soak_test(minutes, directory):
    """Run `minutes` of simulated time in lockstep, with a new setpoint every 5 s."""
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    with isolation.restrict_to_loopback():
        node = rclpy.create_node("soak", namespace="sim")
    times = [0]

    def on_error(message):
        times[0] = message.header.stamp.sec

    node.create_subscription(Vector3Stamped, "heading/error", on_error, qos_profile_sensor_data)
    setpoint = node.create_publisher(Float64, "heading/setpoint", 1)
    graph = Graph(
        build_launch_command("control", scenario="none", realtime="false", bag="soak"), directory
    )

    def measure_memory_at(minute):
        step = None
        while times[0] < 60 * minute:
            assert graph.process.poll() is None, graph.output
            rclpy.spin_once(node, timeout_sec=1)
            if step != (step := times[0] // 5):
                setpoint.publish(Float64(data=3 * math.sin(step**2)))
            time.sleep(0.01)
        return {name: process.memory_info().rss for name, process in graph.nodes().items()}

    try:
        initial_rss, final_rss = measure_memory_at(minutes / 6), measure_memory_at(minutes)
        graph.signal(signal.SIGINT)
        assert graph.wait() == 0, graph.output
    finally:
        graph.kill()
    print(f"Resident MB at minute {minutes / 6:g} and at minute {minutes}")
    for name, size in final_rss.items():
        print(f"{name:<16}{initial_rss[name] / 1e6:>8.1f}{size / 1e6:>8.1f}")
    run = analyze_bag(directory / "soak")
    print(f"{len(run.steps)} steps in the bag", *run.findings, sep="\n")
    assert all(
        size - initial_rss[name] < MAX_MEMORY_GROWTH_BYTES for name, size in final_rss.items()
    )


def main(launches: int = 50, busy: int = 1, minutes: int = 60):
    """Fail on a hang, a lost message, or memory that grows."""
    with isolate_program(), tempfile.TemporaryDirectory() as directory:
        if launches:
            run_repeated_launches(launches, busy, Path(directory))
        if minutes:
            run_soak_test(minutes, Path(directory))
