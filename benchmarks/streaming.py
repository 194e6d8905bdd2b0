"""Streamed input to the real-time graph on the simulated car: tracking error, and latency.

python -m benchmarks.streaming [PYTHON OF ANOTHER RELEASE]
"""

import math
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rclpy
from geometry_msgs.msg import TwistStamped, Vector3Stamped
from std_msgs.msg import Float64

from ddpg_control.control.axis import wrap_angle
from ddpg_control.control.reference import Reference
from ddpg_control.launcher import isolation
from tests.support.graphs import Graph, build_launch_command, isolate_program

PATHS = {
    "±30° sine at 0.2 Hz": Reference(amplitude=math.radians(30), hertz=0.2),
    "ramp of 20°/s": Reference(slope=math.radians(20)),
}
UNSCORED_S, DURATION_S = 2.5, 12.5


@contextmanager
def start_graph(python, **arguments):
    with tempfile.TemporaryDirectory() as directory:
        command = build_launch_command("control", scenario="none", namespace="car", **arguments)
        graph = Graph([python, *command[1:]], directory)
        try:
            graph.wait_for_output("heading is good")
            time.sleep(1)
            yield
        finally:
            graph.kill()


def send_at_rate(node, hertz, seconds, send):
    """Call `send(seconds since the start)` at `hertz`, and return the wall-clock start time."""
    start = time.time()
    for count in range(round(seconds * hertz)):
        while (wait := start + count / hertz - time.time()) > 0:
            rclpy.spin_once(node, timeout_sec=wait)
        send(time.time() - start)
    return start


def measure_tracking_errors(node, python, policy):
    """The true heading's RMS error on each path, in degrees. Setpoints are sent at 20 Hz."""
    publisher, truths = node.create_publisher(Float64, "heading/setpoint", 10), []
    subscription = node.create_subscription(Vector3Stamped, "heading/truth", truths.append, 100)
    with start_graph(python, policy=policy):
        for path in PATHS.values():
            start = send_at_rate(
                node,
                20,
                DURATION_S,
                lambda t, path=path: publisher.publish(Float64(data=path.at(t).value)),
            )
            times = [
                each.header.stamp.sec + each.header.stamp.nanosec / 1e9 - start for each in truths
            ]
            errors = [
                wrap_angle(path.compute_target(time_s).value - truth.vector.z)
                for time_s, truth in zip(times, truths, strict=True)
                if time_s > UNSCORED_S
            ]
            yield math.degrees(np.sqrt(np.mean(np.square(errors))))
    node.destroy_subscription(subscription)


def measure_follow_latencies(node, hertz):
    """Milliseconds from each velocity command to the first `cmd_vel` that is as new."""
    publisher, sent, responses = node.create_publisher(TwistStamped, "nav", 10), [], []

    def send(time_s):
        command = TwistStamped()
        command.twist.linear.x, command.twist.angular.z = (
            0.1 + 1e-4 * len(sent),
            math.sin(time_s) / 2,
        )
        sent.append(time.time_ns())
        publisher.publish(command)

    def on_command(command, info):
        responses.append((round((command.twist.linear.x - 0.1) / 1e-4), info["received_timestamp"]))

    subscription = node.create_subscription(TwistStamped, "cmd_vel", on_command, 100)
    with start_graph(sys.executable, follow="nav"):
        send_at_rate(node, hertz, 15, send)
    node.destroy_subscription(subscription)
    indices, times = np.transpose([response for response in responses if response[0] >= 0])
    scored = np.arange(hertz, indices[-1])
    return (times[np.searchsorted(indices, scored)] - np.array(sent)[scored]) / 1e6


@isolate_program()
def main(other_pythons):
    rclpy.init()
    with isolation.restrict_to_loopback():
        node = rclpy.create_node("source", namespace="car")
    for python in other_pythons or [sys.executable]:
        for policy in ("pid", "braking", "ddpg"):
            errors = zip(PATHS, list(measure_tracking_errors(node, python, policy)), strict=True)
            print(
                Path(python),
                policy,
                *(f"{name}: {error:.2f}°" for name, error in errors),
                flush=True,
            )
    for hertz in () if other_pythons else (10, 20, 50):
        median, p99 = np.percentile(measure_follow_latencies(node, hertz), [50, 99])
        print(f"follow at {hertz} Hz: median {median:.1f} ms, p99 {p99:.1f} ms", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
