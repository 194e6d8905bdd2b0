"""The worker pool interface, and a pool of local processes. `cluster` has the one for Ray."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from ddpg_control.learning.core.engine import load_backend
from ddpg_control.learning.core.settings import Compute
from ddpg_control.studies.sweep.worker import Worker


class WorkerLostError(Exception):
    """A worker's process or machine has died."""


class WorkerHandle(Protocol):
    """Calls the methods of a `Worker` in another process."""

    async def call(self, method: str, *arguments: object) -> Any: ...

    def close(self) -> None: ...


class Pool(NamedTuple):
    start_worker: Callable[[], WorkerHandle]
    size: int
    """The default number of workers."""


_worker = Worker()
"""One instance per process."""


def call_worker(method: str, *arguments: object) -> Any:
    """Call `method` of this process's `Worker`."""
    return getattr(_worker, method)(*arguments)


def _start_parent_monitor() -> None:
    """Exit when the parent process does, even if it was killed."""

    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()


class LocalHandle:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._executor = ProcessPoolExecutor(1, context, _start_parent_monitor)
        # The child inherits this mask, so Ctrl-C reaches only the study, which then saves.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        self._executor.submit(int)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    async def call(self, method: str, *arguments: object) -> Any:
        try:
            return await asyncio.wrap_future(self._executor.submit(call_worker, method, *arguments))
        except BrokenExecutor as error:
            raise WorkerLostError from error

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)


@contextmanager
def open_local_pool(cuda: bool) -> Iterator[Pool]:
    """Yield a pool with one worker per core in the affinity mask or, with `cuda`, one worker."""
    if cuda:
        load_backend(Compute(device="cuda"))  # Fails fast if there is no GPU.
    yield Pool(LocalHandle, 1 if cuda else len(os.sched_getaffinity(0)))
