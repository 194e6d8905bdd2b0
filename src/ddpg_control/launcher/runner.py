"""Starts a launch's nodes as processes, for machines that have `rclpy` but no `launch`."""

import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any, Self, TextIO

from ddpg_control.launcher import parent_monitor
from ddpg_control.launcher.fork_server import ChildProcess, start_nodes
from ddpg_control.launcher.graph import NodeSpec
from ddpg_control.launcher.session import Session

POLL_INTERVAL_S = 0.02


class Runner:
    """Runs and supervises the nodes inside a `with` block, and stops them all on exit."""

    def __init__(self, kind: str, arguments: Mapping[str, str], log: TextIO | None = None) -> None:
        """`kind` is "train" or "control". With a `log`, all output is redirected to it."""
        self._log = log
        self._printer = ThreadPoolExecutor(1)
        self.session = Session(kind, arguments, self._print_message)
        self._running: dict[ChildProcess, NodeSpec] = {}
        self._stop_event = threading.Event()
        self._supervisor = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        try:
            self._future = self._supervisor.submit(self._supervise)
        except KeyboardInterrupt:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._supervisor.shutdown()
        self.session.close()
        self._printer.shutdown()

    def wait(self) -> int:
        """Block until the run ends, and return its exit status."""
        while not self._future.done():
            time.sleep(POLL_INTERVAL_S)  # A lock wait would miss another thread's signal.
        self._future.result()
        return self.session.exit_status

    def _supervise(self) -> None:
        try:
            specs = self.session.specs
            children = start_nodes(list(map(self._build_command, specs)), self._spawn_process)
            self._running = dict(zip(children, specs, strict=True))
            while not self.session.is_stopping and not self._stop_event.wait(POLL_INTERVAL_S):
                self._reap_children()
            self._reap_children()  # A guard that has just died is restarted even during shutdown.
        finally:
            self.session.is_stopping = True
            self._signal_children(signal.SIGTERM)
            self._signal_children(signal.SIGCONT)
            kill_deadline = time.monotonic() + parent_monitor.STOP_TIMEOUT_S
            while self._running:
                time.sleep(POLL_INTERVAL_S)
                if time.monotonic() > kill_deadline:
                    self._signal_children(signal.SIGKILL)
                self._reap_children()

    def _build_command(self, spec: NodeSpec) -> list[str]:
        remappings = ["-r", f"__node:={spec.name}", "-r", f"__ns:={spec.namespace}"]
        ros_arguments = ["--ros-args", *remappings, *self.session.build_ros_arguments(spec)]
        return [*self.session.build_command(spec), *ros_arguments]

    def _spawn_process(
        self, command: list[str], restarted: bool = False, **options: Any
    ) -> subprocess.Popen[bytes]:
        options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.Popen(
            command,
            env=self.session.build_environment(restarted),
            stdout=self._log,
            stderr=self._log,
            # Ctrl-Z, or a kill of the launcher's group, must leave the guard able to send zero.
            start_new_session=True,
            **options,
        )

    def _reap_children(self) -> None:
        for process in list(self._running):
            if (status := process.poll()) is None:
                continue
            spec = self._running.pop(process)
            if self.session.handle_exit(spec, status):
                parent_monitor.set_signals_blocked(True)
                self._running[self._spawn_process(self._build_command(spec), restarted=True)] = spec
                parent_monitor.set_signals_blocked(False)

    def _signal_children(self, signal_number: int) -> None:
        for process in self._running:
            process.send_signal(signal_number)

    def _print_message(self, text: str) -> None:
        """Print from another thread, so that a stopped terminal or a full disk cannot block."""
        self._printer.submit(print, text, file=self._log or sys.stderr, flush=True)


def interrupt_on_signals() -> None:
    """Raise KeyboardInterrupt on the first SIGINT, SIGTERM or SIGHUP, and ignore later ones."""
    signal_numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # `nohup` ignores it.
        signal_numbers.append(signal.SIGHUP)

    def interrupt(_: int, __: FrameType | None) -> None:
        for signal_number in signal_numbers:
            signal.signal(signal_number, lambda *_: None)
        raise KeyboardInterrupt

    for signal_number in signal_numbers:
        signal.signal(signal_number, interrupt)


def run_launch(kind: str, arguments: Mapping[str, str]) -> int:
    """Run the "train" or "control" launch in the foreground, and return its exit status.

    Raises:
        KeyboardInterrupt: A signal interrupted a run that is not open-ended and had not failed.
    """
    interrupt_on_signals()
    runner = Runner(kind, arguments)
    try:
        with runner:
            return runner.wait()
    except KeyboardInterrupt:
        if runner.session.is_open_ended or runner.session.exit_status:
            return runner.session.exit_status
        raise
