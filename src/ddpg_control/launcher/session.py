"""The launch state that both launchers share: node commands, and the handling of node exits."""

import json
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path

from ddpg_control.control.robot_file import load_robot
from ddpg_control.dependencies import require_module
from ddpg_control.errors import InputError
from ddpg_control.files import create_output_directory
from ddpg_control.launcher import affinity, isolation, parent_monitor
from ddpg_control.launcher.arguments import ARGUMENTS, ControlArguments
from ddpg_control.launcher.graph import NodeSpec, OnExit, build_node_specs
from ddpg_control.launcher.params_file import list_ignored_sections

DEFAULT_ENV = {
    "OMP_NUM_THREADS": "1",
    "RCUTILS_CONSOLE_OUTPUT_FORMAT": "[{severity}] [{name}] {message}",
}
"""Environment variables that the shell may override."""
COMPLETING_NODES = ("scenario", "servo_scenario", "arm_scenario", "trainer")
"""The nodes whose successful exit completes the run."""
MAX_RESTARTS, RESTART_WINDOW_S = 5, 10.0


class Session:
    """Validates the arguments, locks a namespace and creates the output directory.

    It starts no process. `log` receives user messages. Invalid arguments raise `InputError`.
    """

    def __init__(self, kind: str, values: Mapping[str, str], log: Callable[[str], None]) -> None:
        arguments = ARGUMENTS[kind].parse_text(values)
        require_module("rclpy")
        self.namespace, self._lock = isolation.claim_namespace(arguments.namespace, arguments.sim)
        arguments = arguments.model_copy(update={"namespace": self.namespace})
        specs = build_node_specs(arguments)  # First, so that invalid input creates no directory.
        for spec in specs:
            if library := _get_extra_dependency(spec):
                require_module(library)
        if isinstance(arguments, ControlArguments):
            self.is_open_ended = arguments.scenario_name == "none"
            controller = next(filter(None, (spec.parameters.get("controller") for spec in specs)))
            field, directory = (
                "bag",
                create_output_directory(arguments.bag, f"control-{controller}"),
            )
        else:
            self.is_open_ended = False
            resumed_directory = arguments.out if arguments.resume else None
            field, directory = (
                "out",
                resumed_directory or create_output_directory(arguments.out, "train"),
            )
        self.specs = build_node_specs(arguments.model_copy(update={field: directory.absolute()}))
        self._environment = DEFAULT_ENV | isolation.build_environment(os.environ, arguments.sim)
        self._core_lock = None
        if arguments.lockstep and not arguments.viewer:
            core, self._core_lock = affinity.claim_core()
            self._environment[affinity.CORE_VARIABLE] = str(core)
        self._restart_times: deque[float] = deque(maxlen=MAX_RESTARTS)
        self._log = log
        self.is_stopping = False
        """Whether the launcher should stop every node."""
        self.exit_status = 0
        log(f"running in the namespace {self.namespace}, writing to {directory}")
        if file := arguments.params_file:
            names = [spec.name for spec in self.specs]
            for warning in list_ignored_sections(file, names, self.namespace, arguments.sim):
                log(warning)

    def build_command(self, spec: NodeSpec) -> list[str]:
        """The node's command line, up to `--ros-args`."""
        return [sys.executable, "-P", "-m", spec.module]

    def build_ros_arguments(self, spec: NodeSpec) -> list[str]:
        """The arguments after `--ros-args`, except the node's name and namespace."""
        arguments = []
        for name, value in spec.parameters.items():
            arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
        for name, topic in spec.remappings.items():
            arguments += ["-r", f"{name}:={topic}"]
        return arguments

    def build_environment(self, restarted: bool) -> dict[str, str]:
        environment = self._environment | {parent_monitor.LAUNCHER_PID_VARIABLE: str(os.getpid())}
        return environment | ({parent_monitor.RESTARTED_VARIABLE: "1"} if restarted else {})

    def handle_exit(self, spec: NodeSpec, status: int) -> bool:
        """Record a node's exit `status` (negative for a signal). Returns whether to restart it."""
        event = f"{spec.name} {_describe_exit(status)}"
        if status == InputError.exit_status:
            self._request_stop(status)
        elif self.is_stopping:
            if status not in (0, -signal.SIGINT, -signal.SIGTERM):
                self._request_stop(1, event if status < 0 else "")
        elif spec.on_exit is OnExit.RESTART:
            now, restarts = time.monotonic(), self._restart_times
            if len(restarts) < MAX_RESTARTS or now - restarts[0] > RESTART_WINDOW_S:
                restarts.append(now)
                self._log(f"error: {event}; starting it again, with the robot stopped")
                return True
            self._request_stop(
                1, f"{event}, after {MAX_RESTARTS} restarts in {RESTART_WINDOW_S:g} s"
            )
        elif spec.on_exit is OnExit.CONTINUE:
            self.exit_status = 1
            self._log(f"error: {event}; control goes on without it")
        elif status == 0 and (self.is_open_ended or spec.name in COMPLETING_NODES):
            self._request_stop(0)
        else:  # With status 1 the node has logged its own error.
            self._request_stop(1, "" if status == 1 else f"{event}, so the run is stopped")
        return False

    def close(self) -> None:
        self._lock.close()
        if self._core_lock:
            self._core_lock.close()

    def _request_stop(self, status: int, reason: str = "") -> None:
        self.is_stopping, self.exit_status = True, max(self.exit_status, status)
        if reason:
            self._log(f"error: {reason}")


def _get_extra_dependency(spec: NodeSpec) -> str | None:
    """The module that the node requires beyond the robot-side install, if any."""
    if spec.name == "trainer":
        return "numba"
    if spec.name.endswith("_sim"):
        file = spec.parameters.get("robot")
        return "mujoco" if not file or load_robot(Path(file)).mjcf else None
    return None


def _describe_exit(status: int) -> str:
    if status < 0:
        return f"died of signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}" if status else "was stopped"
