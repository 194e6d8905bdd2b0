"""A node's process: signals, output, ROS initialisation, and a shutdown that cannot hang."""

import faulthandler
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import rclpy
from rclpy.node import Node as RosNode
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions

from ddpg_control.dependencies import report_missing_dependency
from ddpg_control.errors import InputError, ProductError
from ddpg_control.launcher import isolation, parent_monitor
from ddpg_control.ros.executor import ARGUMENT_ERRORS
from ddpg_control.ros.output import OutputRelay

STACK_DUMP_DELAY_S = parent_monitor.STOP_TIMEOUT_S - 2
"""A process that is still running this long after shutdown began prints its threads' stacks."""
EXIT_LOCK_TIMEOUT_S, EXIT_NOTICE_DELAY_S = 2.0, 0.03
"""The timeout of the exit lock, and the time to process the previous holder's exit notice."""
_NO_TYPE_SERVICE = Parameter("start_type_description_service", value=False)
_PLACEHOLDER_NODES: list[RosNode] = []


class Process:
    """The state of this process; `PROCESS` is the only instance."""

    def __init__(self) -> None:
        self.is_signalled = False
        self._node: RosNode | None = None
        self._is_shutting_down = False

    def create_node(self, name: str) -> RosNode:
        with isolation.restrict_to_loopback():
            self._node = rclpy.create_node(name, parameter_overrides=[_NO_TYPE_SERVICE])
        return self._node

    def run(self, main: Callable[[], None]) -> NoReturn:
        """Initialise ROS, call `main`, and exit with 0 (success), 1 (failure) or 2 (bad input)."""
        self._output = OutputRelay()
        faulthandler.enable(self._output.stderr)
        for signal_number in parent_monitor.STOP_SIGNALS:
            signal.signal(signal_number, self._on_signal)
        parent_monitor.monitor_launcher()
        exit_status, reason = 0, ""
        try:
            _init_ros()
            with report_missing_dependency():
                main()
        except KeyboardInterrupt:
            pass
        except ProductError as error:
            exit_status, reason = error.exit_status, f"error: {error}\n"
        except Exception:
            exit_status, reason = 1, traceback.format_exc()
        with suppress(OSError):
            sys.stderr.write(reason)
        self.begin_shutdown()
        if self._node:
            _leave_graph(self._node)
        self._output.close()
        os._exit(exit_status)  # A normal exit would delete the DDS participant.

    def begin_shutdown(self) -> None:
        if not self._is_shutting_down:
            self._is_shutting_down = True
            faulthandler.dump_traceback_later(STACK_DUMP_DELAY_S, file=self._output.stderr)

    def _on_signal(self, *_: object) -> None:
        self.is_signalled = True
        self.begin_shutdown()


PROCESS = Process()


def _init_ros() -> None:
    arguments = [*sys.argv, "--ros-args", "--disable-external-lib-logs"]  # A log file could block.
    if "--ros-args" in sys.argv and sys.argv[-1] != "--":
        arguments.insert(len(sys.argv), "--")
    try:
        # rclpy's own handlers would shut ROS down before the last zero could be sent.
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    except ARGUMENT_ERRORS as error:
        raise InputError(" ".join(str(error).split())) from error


def _leave_graph(node: RosNode) -> None:
    """Destroy the node and its endpoints, avoiding a deadlock in Fast DDS.

    Deleting a participant spins indefinitely, with a lock held, if another participant's discovery
    data is being processed at that time (eProsima/Fast-DDS#6513; the ROS wheels are affected).
    Nodes that exit together send each other such data. So a hidden node keeps the participant alive
    until the process exits. Only shared memory requires its deletion, which a lock then serialises.
    """
    if "/dev/shm/fast" not in Path("/proc/self/maps").read_text(errors="replace"):
        placeholder = rclpy.create_node(
            f"_ended_{os.getpid()}",
            use_global_arguments=False,
            enable_rosout=False,
            start_parameter_services=False,
            parameter_overrides=[_NO_TYPE_SERVICE],
        )
        _PLACEHOLDER_NODES.append(placeholder)
        for publisher in list(placeholder.publishers):
            placeholder.destroy_publisher(publisher)
        node.destroy_node()
        return
    deadline = time.monotonic() + EXIT_LOCK_TIMEOUT_S
    name = f"leaving {node.context.get_domain_id()}"
    while not (exit_lock := isolation.acquire_lock(name)) and time.monotonic() < deadline:
        time.sleep(0.005)
    time.sleep(EXIT_NOTICE_DELAY_S)
    node.destroy_node()
    rclpy.try_shutdown()
    if exit_lock:
        exit_lock.close()
