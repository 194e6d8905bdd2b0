"""A fork server for a launch's nodes, which imports their shared modules only once.

Those imports dominate a node's start-up time. The server forks before ROS or any thread has
started, and then exits. Each node is reparented to the launcher, with the command line, environment
and session that it would have had if it were started directly.
"""

import ctypes
import gc
import inspect
import json
import os
import runpy
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from ddpg_control.errors import RunError

PRELOADED_MODULES = (
    "ddpg_control.launcher.graph",
    "asyncio",
    "psutil",
    "yaml",
    "rosidl_generator_py",
    "rcl_interfaces.srv",
    "diagnostic_msgs.msg",
    "nav_msgs.msg",
    "sensor_msgs.msg",
    "std_srvs.srv",
)
"""Modules that all nodes import. Not rclpy: it starts threads, which do not survive a fork."""
PR_SET_CHILD_SUBREAPER = 36
ARG_START_FIELD = 48
"""The field of /proc/PID/stat that holds the address of the command line."""


class ReparentedProcess:
    """A reparented child process, with the subset of `Popen` that the launcher uses."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.returncode: int | None = None

    def poll(self) -> int | None:
        if self.returncode is None:
            exited_pid, status = os.waitpid(self.pid, os.WNOHANG)
            self.returncode = os.waitstatus_to_exitcode(status) if exited_pid else None
        return self.returncode

    def send_signal(self, signal_number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal_number)


ChildProcess = ReparentedProcess | subprocess.Popen[bytes]


def start_nodes(
    commands: Sequence[list[str]], popen: Callable[..., subprocess.Popen[bytes]]
) -> list[ChildProcess]:
    """Start a process for each command of the form `python -P -m MODULE ARGUMENT...`.

    `popen` sets a process's environment and output. Raises `RunError` if the fork server fails.
    """
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))):
        return [popen(command) for command in commands]  # An emulator may lack that call.
    argv_padding = " " * max(len(_encode_command_line(command)) for command in commands)
    read_fd, write_fd = os.pipe()
    with open(read_fd) as pid_pipe:  # noqa: PTH123
        with open(write_fd):  # noqa: PTH123
            command = [sys.executable, "-P", "-m", __name__, str(write_fd), argv_padding]
            server = popen(command, stdin=subprocess.PIPE, pass_fds=[write_fd])
        server.communicate(json.dumps(commands).encode())
        if server.returncode:  # Any node that it has forked exits with the launcher.
            raise RunError("the nodes could not be started")
        return [ReparentedProcess(int(pid)) for pid in pid_pipe]


def _encode_command_line(command: list[str]) -> bytes:
    return b"".join(os.fsencode(argument) + b"\0" for argument in command)


def _set_command_line(command: list[str]) -> None:
    """Overwrite this process's command line, so that `ps` and `pkill` identify the node."""
    fields_from_third = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
    start, end = map(int, fields_from_third[ARG_START_FIELD - 3 : ARG_START_FIELD - 1])
    with suppress(OSError), Path("/proc/self/mem").open("r+b", buffering=0) as memory:
        memory.seek(start)
        memory.write(_encode_command_line(command).ljust(end - start, b"\0"))


def _run_node(command: list[str]) -> None:
    os.setsid()
    _set_command_line(command)
    sys.argv = command[command.index("-m") + 1 :]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


def main() -> None:
    commands, pid_fd = json.load(sys.stdin), int(sys.argv[1])
    gc.disable()
    for module in PRELOADED_MODULES:
        with suppress(ImportError):  # A node that needs it reports the error.
            import_module(module)
    inspect.stack()  # Fills the caches that rclpy's logger uses.
    gc.freeze()  # A collection would write to every shared page and trigger copy-on-write.
    gc.enable()
    for command in commands:
        if not (pid := os.fork()):
            os.close(pid_fd)
            _run_node(command)
            return
        os.write(pid_fd, b"%d\n" % pid)
    os._exit(0)


if __name__ == "__main__":
    main()
