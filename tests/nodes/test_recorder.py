import os
import re
import resource
import signal
from collections import Counter
from importlib.metadata import distributions

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader

from ddpg_control.analysis.analyze import analyze_bag
from ddpg_control.errors import InputError
from ddpg_control.recordings.bag_clock import ReceivedMessage, SimulatedClock
from ddpg_control.recordings.bag_writer import BagWriter
from tests.support.graphs import wait_until


@given(st.lists(st.sampled_from(["imu", "error", "setpoint", "release"]), max_size=60))
def test_the_clock_does_not_depend_on_the_order_of_arrival(arrivals):
    published = []
    for stamp in range(100, 108):
        for topic in ("imu", "setpoint", "error"):
            header_stamp = None if topic == "setpoint" else stamp
            published.append((stamp, ReceivedMessage(len(published) + 1, topic, header_stamp, b"")))
    queues = {
        t: [message for _, message in published if message.topic == t]
        for t in ("imu", "setpoint", "error")
    }
    clock, written = SimulatedClock(["imu", "error"]), []
    while queues["setpoint"]:
        clock.add_message(queues["setpoint"].pop(0))
    for topic in arrivals + ["imu", "error"] * 8:
        if topic == "release":
            written += clock.release_messages(False)
        elif queues[topic]:
            clock.add_message(queues[topic].pop(0))
    assert written + clock.release_messages(True) == published


def test_bag_is_never_overwritten(tmp_path):
    BagWriter(tmp_path, {"/setpoint": "std_msgs/msg/Float64"}).close()
    with pytest.raises(InputError, match="not empty"):
        BagWriter(tmp_path, {"/setpoint": "std_msgs/msg/Float64"})


def test_ros_distro_is_that_of_the_running_ros(tmp_path, monkeypatch):
    recorder = pytest.importorskip("ddpg_control.nodes.recorder")
    expected = os.environ.get("ROS_DISTRO") or next(
        match[1]
        for package in distributions()
        if (match := re.fullmatch(r"ros.(\w+).rclpy", package.name))
    )
    assert recorder.get_ros_distro() == expected
    monkeypatch.setenv("ROS_DISTRO", "rolling")
    BagWriter(tmp_path, {"/setpoint": "std_msgs/msg/Float64"}, recorder.get_ros_distro()).close()
    assert "ros_distro: rolling" in (tmp_path / "metadata.yaml").read_text()


def test_a_paused_recorder_loses_nothing_and_other_tools_read_its_bag(launch_graph, tmp_path):
    pytest.importorskip("rclpy")
    graph = launch_graph("control", policy="pid", scenario="excite", bag="bag")
    graph.wait_for_output("excitation")
    recorder = graph.get_pid("recorder")
    os.kill(recorder, signal.SIGSTOP)  # The launcher resumes it when the run is over.
    assert graph.wait() == 0, graph.output

    with AnyReader([tmp_path / "bag"]) as reader:
        messages = [
            (connection.topic, time, reader.deserialize(cdr, connection.msgtype))
            for connection, time, cdr in reader.messages()
        ]
        assert len(messages) == reader.message_count
        offered_qos = {conn.topic: conn.ext.offered_qos_profiles for conn in reader.connections}
    for topic, expected in (("/sim/guard/active", "TRANSIENT_LOCAL"), ("/sim/imu", "VOLATILE")):
        policies = {(qos.durability.name, qos.reliability.name) for qos in offered_qos[topic]}
        assert policies == {(expected, "RELIABLE")}
    counts = Counter(topic for topic, _, _ in messages)
    assert counts["/sim/imu"] == counts["/sim/odom"] == counts["/sim/heading/error"] >= 1200
    assert messages[0][1] == 10**9
    for topic, time, message in messages:
        if topic != "/diagnostics" and hasattr(message, "header"):
            assert time == message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
    commands = [message.twist.angular.z for topic, _, message in messages if "cmd_vel" in topic]
    assert commands[-3:] == [0, 0, 0]

    with (tmp_path / "bag/bag_0.mcap").open("rb") as file:
        mcap = make_reader(file, validate_crcs=True)
        channels = {
            channel.topic: channel.metadata for channel in mcap.get_summary().channels.values()
        }
        assert "durability: 1" in channels["/sim/guard/active"]["offered_qos_profiles"]
        assert mcap.get_summary().statistics.message_count == len(messages)
        times = [message.log_time for *_, message in mcap.iter_messages(log_time_order=False)]
    assert times == sorted(times)


@pytest.mark.real_time
def test_missing_end_of_recording_is_reported(launch_graph, tmp_path):
    pytest.importorskip("rclpy")
    graph = launch_graph("control", policy="pid", scenario="none", realtime="false", bag="bag")
    wait_until(
        lambda: any(file.stat().st_size > 10**5 for file in tmp_path.glob("bag/*.mcap")), "bag"
    )
    nodes = graph.nodes()
    graph.process.send_signal(signal.SIGSTOP)  # Otherwise it would resume the recorder.
    nodes.pop("recorder").suspend()
    for node in nodes.values():  # As if their wait for it had timed out.
        node.kill()
    os.kill(graph.get_pid("recorder"), signal.SIGTERM)
    os.kill(graph.get_pid("recorder"), signal.SIGCONT)
    wait_until(lambda: "its end is missing" in graph.output, lambda: graph.output)
    assert (tmp_path / "bag/metadata.yaml").exists()


@pytest.mark.real_time
def test_full_disk_is_reported_and_control_continues(launch_graph, tmp_path):
    pytest.importorskip("rclpy")
    graph = launch_graph("control", policy="pid", realtime="true", bag="bag")
    graph.wait_for_output("step 1 of")
    file = tmp_path / "bag/bag_0.mcap"
    size_limit = wait_until(lambda: file.stat().st_size, "bag") + 30_000
    resource.prlimit(graph.get_pid("recorder"), resource.RLIMIT_FSIZE, (size_limit, size_limit))
    graph.wait_for_output("bag_0.mcap: cannot be written: File too large; recording has stopped")
    step = graph.output.count("of 36") + 1
    graph.wait_for_output(f"step {step} of 36")
    graph.signal(signal.SIGINT)
    assert graph.wait() == 1
    assert "Traceback" not in graph.output
    assert size_limit - 10_000 < file.stat().st_size <= size_limit
    assert analyze_bag(tmp_path / "bag").controller == "pid"
