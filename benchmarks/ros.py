"""Measurements of the node graph, and the minimal relays that are its baseline."""

import itertools
import json
import math
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import psutil
import rclpy
from geometry_msgs.msg import TwistStamped, Vector3Stamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Imu
from std_msgs.msg import Float64, String

from ddpg_control.control.robot import CAR_FILE, Robot
from ddpg_control.errors import RunError
from ddpg_control.launcher import isolation
from ddpg_control.sim.ground_robot import create_plant
from ddpg_control.sim.plant import Condition
from tests.support.graphs import Graph, build_launch_command, wait_until

CHAIN = (
    (Imu, "imu"),
    (Vector3Stamped, "error"),
    (Vector3Stamped, "command"),
    (TwistStamped, "cmd_vel"),
)
"""As many hops as through the heading sensor, the policy and the guard."""


def _create_node(name: str, namespace: str = "/") -> Node:
    rclpy.init()
    with isolation.restrict_to_loopback():
        return rclpy.create_node(name, namespace=namespace)


@contextmanager
def _start_graph(command: list[str]) -> Iterator[Graph]:
    graph = Graph(command, ".")
    try:
        yield graph
        graph.signal(signal.SIGTERM)
        graph.wait()
    finally:
        graph.kill()


def run_relay(hop: int) -> None:
    node, (message_type, topic) = _create_node(f"hop{hop}", "/relays"), CHAIN[hop + 1]
    publisher = node.create_publisher(message_type, topic, 10)
    node.create_subscription(
        *CHAIN[hop], lambda received: publisher.publish(message_type(header=received.header)), 10
    )
    rclpy.spin(node)


class LatencyProbe:
    """The simulated car on a pair of topics. It records the times of IMU messages and commands."""

    def __init__(self, node: Node, prefix: str) -> None:
        robot = Robot.load()
        self._node, self._plant, self.period = node, create_plant(robot), robot.period
        self._plant.reset(Condition(), 0)
        self._imu = node.create_publisher(Imu, f"{prefix}/imu", 10)
        node.create_subscription(TwistStamped, f"{prefix}/cmd_vel", self._on_command, 10)
        self._command = 0.0
        self.sent: list[int] = []
        self.received: list[int] = []

    def step(self) -> None:
        reading, imu = self._plant.step(self._command, 0), Imu()
        imu.header.stamp = self._node.get_clock().now().to_msg()
        imu.orientation.z = math.sin(reading.position / 2)
        imu.orientation.w = math.cos(reading.position / 2)
        imu.angular_velocity.z = reading.velocity
        self.sent.append(time.time_ns())
        self._imu.publish(imu)

    def _on_command(self, message: TwistStamped, info: dict[str, int]) -> None:
        self._command = message.twist.angular.z
        self.received.append(info["received_timestamp"])

    def compute_latencies_ms(self) -> np.ndarray:
        """From each IMU message to the next command, so that a lost command counts as late."""
        received, sent = np.array(self.received), np.array(self.sent)
        sent = sent[sent < received[-1]]
        return (received[received.searchsorted(sent)] - sent) / 1e6


def measure_latency(count: int) -> dict[str, float]:
    """Both chains run at once at the car's rate, half a period apart."""
    node, states = _create_node("car"), [""]
    probes = {"ours": LatencyProbe(node, ""), "relays": LatencyProbe(node, "/relays")}
    setpoint = node.create_publisher(Float64, "heading/setpoint", 1)
    latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    node.create_subscription(String, "guard/active", lambda s: states.append(s.data), latched)

    half_period_s = probes["ours"].period / 2
    due_times = itertools.count(time.monotonic(), half_period_s)

    def run_period() -> None:
        for probe, due_time in zip(probes.values(), due_times, strict=False):
            time.sleep(max(due_time - time.monotonic(), 0))
            probe.step()
            # Sleep, so that this process does not compete with the chain for a core.
            time.sleep(max(due_time + 0.7 * half_period_s - time.monotonic(), 0))
            for _ in range(5):
                rclpy.spin_once(node, timeout_sec=0)

    def is_ready() -> bool:
        setpoint.publish(Float64(data=0.0))
        return states[-1] == "ddpg" and all(len(probe.received) > 20 for probe in probes.values())

    with ExitStack() as stack:
        stack.enter_context(
            _start_graph(build_launch_command("control", sim="false", robot=CAR_FILE))
        )
        for hop in range(len(CHAIN) - 1):
            worker = [sys.executable, "-m", "benchmarks.worker", "ros.run_relay"]
            stack.enter_context(_start_graph([*worker, json.dumps({"hop": hop})]))
        wait_until(is_ready, lambda: f"active policy; guard: {states}", pause=run_period)
        state_count = len(states)
        for probe in probes.values():
            probe.sent.clear()
        for _ in range(count):
            run_period()
    if states[state_count:]:
        raise RunError(f"the policy did not stay active; is the machine busy? {states}")
    return {
        f"{side} {name}": float(np.percentile(probe.compute_latencies_ms(), percentile))
        for side, probe in probes.items()
        for name, percentile in (("median", 50), ("p99", 99))
    }


def measure_first_command_time() -> float:
    """Seconds from the start of `launch control` until another process receives a command."""
    node, received = _create_node("listener"), []
    node.create_subscription(TwistStamped, "/sim/cmd_vel", received.append, 10)
    start = time.monotonic()
    with _start_graph(build_launch_command("control", scenario="steps", realtime="true")) as graph:
        wait_until(
            lambda: received,
            lambda: f"command after:\n{graph.output}",
            pause=lambda: rclpy.spin_once(node, timeout_sec=0.1),
        )
        return time.monotonic() - start


def measure_policy_node() -> dict[str, float]:
    start = time.monotonic()
    with _start_graph([sys.executable, "-m", "ddpg_control.nodes.policy"]) as graph:
        graph.wait_for_output("running")
        seconds = time.monotonic() - start
        return {
            "start": seconds,
            "memory": psutil.Process(graph.process.pid).memory_info().rss / 2**20,
        }
