"""The real-time graph with a stopped terminal, skewed and simulated clocks, and killed nodes.

These tests assert behaviour, not latency, so that CPU load cannot fail them; see `make faults`.
"""

import math
import os
import pty
import signal
import subprocess
import sys
import termios
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest

from tests.support.graphs import build_launch_command, wait_until

pytest.importorskip("rclpy")

from ddpg_control.control.robot import Robot
from tests.support.hardware import find_limit_violations
from tests.support.rover import Rover

pytestmark = pytest.mark.real_time

LIMITS = Robot(max_yaw_rate=2, max_yaw_accel=4)
ROBOT_ARGUMENTS = {"sim": "false", "robot": "robot.yaml", "policy": "pid"}


@pytest.fixture
def create_rover(ros_node, tmp_path):
    (tmp_path / "robot.yaml").write_text(LIMITS.model_dump_json(exclude_unset=True))
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(closing(Rover(ros_node, **options)))


def test_stopped_terminal_blocks_neither_control_nor_emergency_stop(create_rover, start_process):
    rover, (master, terminal) = create_rover(), pty.openpty()
    termios.tcflow(terminal, termios.TCOOFF)  # What Ctrl-S does.
    redirect = ("sh", "-c", 'exec "$@" > "$0" 2>&1', os.ttyname(terminal))
    start_process(*redirect, *build_launch_command("control", **ROBOT_ARGUMENTS))
    rover.wait_for("idle")
    rover.start_turning()
    assert rover.call("guard/estop", True).success
    rover.wait_for_zeros()
    os.close(terminal)
    os.close(master)


@pytest.mark.starts_process
def test_unread_output_is_dropped_without_blocking():
    program = (
        "import os; from contextlib import suppress\n"
        "from ddpg_control.ros.output import OutputRelay\n"
        "relay = OutputRelay()\n"
        "for _ in range(1000):\n"
        "    with suppress(BlockingIOError): os.write(2, b'x' * 4000)\n"
        "relay.close(); os._exit(7)"
    )
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE) as process:
        assert process.wait(60) == 7
        assert process.stderr.read().startswith(b"x" * 4000)


def test_watchdog_stops_robot_while_guard_is_paused_or_killed(create_rover, launch_graph):
    rover, graph = create_rover(), launch_graph("control", **ROBOT_ARGUMENTS)
    rover.start_turning()
    guard = graph.get_pid("guard")
    os.kill(graph.get_pid("watchdog"), signal.SIGTSTP)
    os.kill(guard, signal.SIGSTOP)
    rover.wait_for_zeros()
    os.kill(guard, signal.SIGCONT)
    rover.start_turning()
    assert "stopped: the guard was held up" in rover.states
    assert not find_limit_violations(rover.commands, LIMITS)

    graph.process.kill()
    os.kill(guard, signal.SIGKILL)
    wait_until(lambda: not graph.processes(), "end of the nodes")
    rover.wait_for_silence()
    assert rover.still


@pytest.mark.parametrize("skew_s", [-50, 50])
def test_command_stamps_follow_skewed_base_clock(create_rover, launch_graph, skew_s):
    rover = create_rover(odom=True, clock=lambda: time.time() + skew_s)
    graph = launch_graph("control", heading_source="odom", **ROBOT_ARGUMENTS)
    graph.wait_for_output("commands are stamped by that one")
    rover.start_turning()
    os.kill(graph.get_pid("guard"), signal.SIGSTOP)
    rover.wait_for_zeros()
    offsets = [
        stamp - command.sent
        for stamp, command in zip(rover.stamps, rover.commands[1:], strict=False)
    ]
    assert np.median(offsets[:-20]) == pytest.approx(skew_s, abs=0.3)
    assert np.median(offsets[-20:]) == pytest.approx(skew_s, abs=0.3)


@pytest.mark.parametrize("pace", [0.5, 2])
def test_period_is_constant_in_simulated_time(create_rover, launch_graph, pace):
    start_time = time.monotonic()
    rover = create_rover(
        hertz=100, clock=lambda: 10 + pace * (time.monotonic() - start_time), pace=pace
    )
    rover.publishes_clock = True
    graph = launch_graph("control", use_sim_time="true", **ROBOT_ARGUMENTS)
    rover.start_turning()
    rover.wait(lambda: len(rover.stamps) > 60, "sixty commands")
    assert np.median(np.diff(rover.stamps)) == pytest.approx(LIMITS.period, rel=0.2)
    assert not find_limit_violations(rover.commands, LIMITS)

    rover.start_turning()
    rover.publishes_clock = False
    graph.wait_for_output("/clock is silent or stands still")
    rover.wait(lambda: rover.still, "a zero command")


def test_gyro_in_degrees_is_reported_and_robot_reaches_setpoint(create_rover, launch_graph):
    rover, graph = (
        create_rover(gyro_scale=math.degrees(1)),
        launch_graph("control", **ROBOT_ARGUMENTS),
    )
    graph.wait_for_output("heading is good")
    rover.turn_to(1.0)
    graph.wait_for_output("so it is in degrees a second")
    assert "latched" not in graph.output
