"""A worker process, to use a second CPU core."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager

from ddpg_control.errors import RunError


@contextmanager
def start_worker_process() -> Iterator[Executor]:
    """Yield an executor with one forked worker, which is terminated when the block exits.

    Enter it before anything starts threads. Only this process handles SIGINT.

    Raises:
        RunError: The worker was killed.
    """
    existing_children = set(multiprocessing.active_children())
    context = multiprocessing.get_context("fork")
    executor = ProcessPoolExecutor(1, context, _initialize_worker)
    executor.submit(int)  # The first task forks the worker.
    workers = set(multiprocessing.active_children()) - existing_children
    try:
        yield executor
    except BrokenProcessPool as error:
        raise RunError("the worker process was killed; is the computer out of memory?") from error
    finally:
        for worker in workers:
            worker.terminate()
        executor.shutdown(cancel_futures=True)


def distribute_jobs[T](executor: Executor, jobs: Mapping[str, Callable[[], T]]) -> dict[str, T]:
    """Return each job's result. Jobs alternate between this process and `executor`."""
    futures = {name: executor.submit(jobs[name]) for name in list(jobs)[1::2]}
    local_results = {name: job() for name, job in jobs.items() if name not in futures}
    return {
        name: local_results[name] if name in local_results else futures[name].result()
        for name in jobs
    }


def _initialize_worker() -> None:
    """Leave SIGINT to the parent, and exit if the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    parent = multiprocessing.parent_process()
    assert parent

    def exit_with_parent() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
