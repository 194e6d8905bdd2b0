"""Loopback isolation of a simulation, inside a private network namespace with a virtual link."""

import json
import os
import shutil
import socket
import stat
import subprocess
import sys
from contextlib import ExitStack
from xml.etree import ElementTree

import pytest

from tests.support.graphs import build_launch_command, wait_until

pytest.importorskip("rclpy")

from ddpg_control.launcher import isolation

UNSHARE = ["unshare", "--map-root-user", "--net"]
NETWORK_SETUP = """
set -e
echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6 || true
ip link add wire type veth peer name far
ip address add 10.0.0.1/24 dev wire
for link in lo wire far; do ip link set $link up; done
ip route add default dev wire
exec "$@"
"""
LISTENER = """
import pathlib, time, rclpy
from sensor_msgs.msg import Imu
rclpy.init()
node, messages = rclpy.create_node("listener"), []
node.create_subscription(Imu, "/sim/imu", messages.append, 1)
while not messages:
    rclpy.spin_once(node)
print("received", flush=True)
while not pathlib.Path("graph_exited").exists():
    time.sleep(0.02)
node.destroy_node()
rclpy.shutdown()
"""
SOCKET_CHURN = """
import socket
print("busy", flush=True)
while True:
    opened = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(200)]
    for each in opened:
        each.bind(("127.0.0.1", 0))
"""


def test_simulation_stays_on_loopback_and_subnet_listener_receives(start_process, tmp_path):
    has_tools = all(map(shutil.which, ("ip", "unshare", "nsenter")))
    if not has_tools or subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("needs iproute2, and the right to make a network namespace")
    shell = {
        name: value for name, value in os.environ.items() if name not in isolation.LOOPBACK_ENV
    }
    shell["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SUBNET"
    launch = build_launch_command("control", policy="pid", scenario="none")
    with_peer = shell | {"ROS_STATIC_PEERS": "10.0.0.2"}
    graph = start_process(*UNSHARE, "sh", "-c", NETWORK_SETUP, "sh", *launch, env=with_peer)
    graph.wait_for_output("heading is good")
    nsenter = [
        "nsenter",
        f"--target={graph.process.pid}",
        "--user",
        "--net",
        "--preserve-credentials",
    ]

    def count_sent_packets():
        output = subprocess.check_output(
            [*nsenter, "ip", "-json", "-stats", "link", "show", "wire"]
        )
        return json.loads(output)[0]["stats64"]["tx"]["packets"]

    def get_bound_addresses(excluded_pid=None):
        lines = subprocess.check_output([*nsenter, "ss", "-Hantup"], text=True).splitlines()
        selected = (line for line in lines if f"pid={excluded_pid}," not in line)
        return {line.split()[4].rpartition(":")[0] for line in selected}

    assert get_bound_addresses() == {"127.0.0.1"}
    assert count_sent_packets() == 0

    listener = start_process(*nsenter, sys.executable, "-c", LISTENER, env=shell)
    listener.wait_for_output("received")
    wait_until(count_sent_packets, "packet from the listener, which is free to use the network")
    assert get_bound_addresses(excluded_pid=listener.process.pid) == {"127.0.0.1"}

    graph.kill()  # Fast DDS can deadlock if a process exits while it is discovering others.
    (tmp_path / "graph_exited").touch()
    assert listener.wait() == 0


def test_external_sockets_are_closed_during_socket_churn(start_process):
    start_process(sys.executable, "-c", SOCKET_CHURN).wait_for_output("busy")
    addresses = ["127.0.0.1", *["127.0.0.2"] * 20]  # 127.0.0.2 acts as an external address.
    for _ in range(30):
        with ExitStack() as stack:
            with isolation.restrict_to_loopback():
                sockets = [
                    stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in addresses
                ]
                for each, address in zip(sockets, addresses, strict=True):
                    each.bind((address, 0))
            still_open = [
                each for each in sockets if stat.S_ISSOCK(os.fstat(each.fileno()).st_mode)
            ]
            assert still_open == sockets[:1]


def test_fast_dds_profiles_differ_in_one_element_name():
    old, new = (
        ElementTree.canonicalize(from_file=isolation.LOOPBACK_ENV[f"{name}_DEFAULT_PROFILES_FILE"])
        for name in ("FASTRTPS", "FASTDDS")
    )
    assert new == old.replace("heartbeatPeriod", "heartbeat_period") != old
