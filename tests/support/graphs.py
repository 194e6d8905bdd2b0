"""Starts node graphs as real processes, and leaves no orphan."""

import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from ddpg_control.launcher import isolation

DEFAULT_TIMEOUT_S = 120
ID_VARIABLE = "DDPG_CONTROL_TEST_GRAPH"
DOMAIN_IDS = range(40, 101)
"""Above the commonly used IDs, and with ports below the kernel's ephemeral range."""


def claim_domain():
    """Return a ROS domain ID that no other test on this machine uses, and its lock."""
    for offset in range(len(DOMAIN_IDS)):
        domain = DOMAIN_IDS[(os.getpid() + offset) % len(DOMAIN_IDS)]
        if lock := isolation.acquire_lock(f"test domain {domain}"):
            return domain, lock
    raise RuntimeError("every ROS domain for tests is in use")


@contextmanager
def isolate_program():
    """Confine a whole program to an exclusive ROS domain on loopback.

    SIGTERM then raises `KeyboardInterrupt`, so that `finally` blocks kill the program's graphs.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    domain, lock = claim_domain()
    os.environ.update(isolation.LOOPBACK_ENV, ROS_DOMAIN_ID=str(domain))
    with lock:
        yield


def build_launch_command(kind, **arguments):
    pairs = [f"{name}:={value}" for name, value in arguments.items()]
    return [sys.executable, "-m", "ddpg_control", "launch", kind, *pairs]


def wait_until(condition, description, timeout=DEFAULT_TIMEOUT_S, pause=lambda: time.sleep(0.02)):
    """Return the first true value of `condition()`, or raise `TimeoutError` after `timeout` s."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(
                f"no {description() if callable(description) else description} in {timeout} s"
            )
        pause()
    return value


class Graph:
    """A launcher's process and all its descendants."""

    def __init__(self, command, directory, env=None):
        self._id = uuid.uuid4().hex
        self._log_path = Path(directory, f"output-{self._id}.txt")
        with self._log_path.open("a") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=directory,
                env={**(env or os.environ), ID_VARIABLE: self._id},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def output(self):
        """The stdout and stderr so far."""
        return self._log_path.read_text(errors="replace")

    def wait(self, timeout=DEFAULT_TIMEOUT_S):
        """Return the launcher's exit status."""
        wait_until(
            lambda: self.process.poll() is not None, lambda: f"exit after:\n{self.output}", timeout
        )
        return self.process.returncode

    def wait_for_output(self, text, timeout=DEFAULT_TIMEOUT_S):
        wait_until(lambda: self.process.poll() is not None or text in self.output, text, timeout)
        assert text in self.output, f"no '{text}' in:\n{self.output}"

    def processes(self):
        """Return the running processes, orphans included."""
        processes = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(ID_VARIABLE) == self._id:
                    processes.append(process)
        return processes

    def nodes(self):
        """Return the processes of the running nodes, by node name."""
        nodes = {}
        for process in self.processes():
            with suppress(psutil.Error):
                for argument in process.cmdline():
                    if argument.startswith("__node:="):
                        nodes[argument.removeprefix("__node:=")] = process
        return nodes

    def get_pid(self, node):
        return wait_until(lambda: self.nodes().get(node), f"process of {node}").pid

    def signal(self, signal_number):
        """Signal the launcher's process group, as a terminal does."""
        os.killpg(self.process.pid, signal_number)

    def kill(self):
        while processes := self.processes():
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()
            time.sleep(0.02)
        self.process.kill()
        self.process.wait()
