"""Monitors a node's launcher, so that no node outlives a killed launcher."""

import os
import select
import signal
import threading
import time
from contextlib import suppress

import psutil

LAUNCHER_PID_VARIABLE = "DDPG_CONTROL_LAUNCHER"
"""Environment variable: the launcher's process id."""
RESTARTED_VARIABLE = "DDPG_CONTROL_RESTARTED"
"""Environment variable: set when this process replaces one that died."""
STOP_TIMEOUT_S = 10.0
"""Seconds between SIGTERM and SIGKILL when a node is stopped."""
SIGNAL_DEFERRAL_S = 3.0
"""Seconds for which a restarted guard defers signals, to discover the robot and command zero."""
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def is_restarted() -> bool:
    """Whether this process replaces one that died."""
    return RESTARTED_VARIABLE in os.environ


def set_signals_blocked(blocked: bool) -> None:
    """Block or unblock `STOP_SIGNALS` in this thread, and in its children until `monitor_launcher`.

    A user who sees the robot move without its guard presses Ctrl-C during the new guard's imports.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK if blocked else signal.SIG_UNBLOCK, STOP_SIGNALS)


def monitor_launcher() -> None:
    """Unblock signals, and send this process SIGTERM when its launcher, if it has one, exits."""
    set_signals_blocked(False)
    if launcher_pid := os.environ.pop(LAUNCHER_PID_VARIABLE, None):
        threading.Thread(target=_wait_for_launcher, args=(int(launcher_pid),), daemon=True).start()


def _wait_for_launcher(launcher_pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(launcher_pid)
        with suppress(OSError, AttributeError):  # Without pidfd, the loop below polls.
            select.select([os.pidfd_open(launcher_pid)], [], [])
        while process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.05)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(STOP_TIMEOUT_S)
    os.kill(os.getpid(), signal.SIGKILL)
