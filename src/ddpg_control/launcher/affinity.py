"""Pins the nodes of a lockstep run to one core.

They run sequentially, so a second core adds little. A cross-core wake-up costs more than most
callbacks, and on a busy machine each callback would also queue behind that core's other work.
"""

import os
import socket
from contextlib import suppress

import psutil

from ddpg_control.launcher import isolation

CORE_VARIABLE = "DDPG_CONTROL_CORE"
"""Environment variable: the core that the launcher chose."""


def claim_core() -> tuple[int, socket.socket | None]:
    """Lock a core that no other run uses. If all are locked, return the current core and None."""
    current_core = psutil.Process().cpu_num()
    for core in sorted(os.sched_getaffinity(0), key=lambda core: core != current_core):
        if core_lock := isolation.acquire_lock(f"core {core}"):
            return core, core_lock
    return current_core, None


def pin_to_core() -> None:
    """Pin this process to its run's core, if any. SCHED_BATCH stops nodes preempting each other."""
    if core := os.environ.pop(CORE_VARIABLE, None):
        for thread in psutil.Process().threads():
            with suppress(OSError):  # The thread has exited, or permission is denied.
                os.sched_setaffinity(thread.id, {int(core)})
                if os.sched_getscheduler(thread.id) == os.SCHED_OTHER:
                    os.sched_setscheduler(thread.id, os.SCHED_BATCH, os.sched_param(0))
