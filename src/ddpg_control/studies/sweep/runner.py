"""Dispatches a study's unfinished groups to workers, and stores their results."""

import asyncio
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from ddpg_control.errors import RunError
from ddpg_control.learning.runs.run_directory import lock_directory
from ddpg_control.studies.sweep.plan import Group, Plan
from ddpg_control.studies.sweep.pools import Pool, WorkerHandle, WorkerLostError, open_local_pool
from ddpg_control.studies.sweep.progress import Progress
from ddpg_control.studies.sweep.results import Study
from ddpg_control.studies.sweep.worker import check_variants

REPORT_INTERVAL_S = 0.5
"""Training time between a worker's progress reports."""
FIRST_SAVE_INTERVAL_S, MAX_SAVE_INTERVAL_S = REPORT_INTERVAL_S / 2, 20.0
"""The checkpoint interval starts at the first value and doubles up to the second."""
MAX_SAVE_FRACTION = 0.03
"""Maximum fraction of the time spent saving, so a large replay buffer is saved less often."""
MAX_LOST_WORKERS = 3
"""The study stops if a group loses this many workers with no checkpoint in between."""


class _WorkerSlot:
    """Runs groups in sequence on one worker, and replaces the worker if it dies."""

    def __init__(
        self, study: Study, start_worker: Callable[[], WorkerHandle], progress: Progress
    ) -> None:
        self._study, self._start_worker, self._progress = study, start_worker, progress
        self._lost_worker_count = 0

    async def run_groups(self, groups: Iterator[Group]) -> None:
        self._worker = self._start_worker()
        try:
            for group in groups:
                while not await self._try_group(group):
                    self._worker.close()
                    self._worker = self._start_worker()
        finally:
            self._worker.close()

    async def _try_group(self, group: Group) -> bool:
        try:
            await self._train_group(group)
        except WorkerLostError as error:
            self._lost_worker_count += 1
            if self._lost_worker_count >= MAX_LOST_WORKERS:
                raise RunError(
                    f"'{group.variant.label}' lost {MAX_LOST_WORKERS} workers in a row. If memory "
                    "ran out, lower --workers or seeds_per_group. Finished work is kept"
                ) from error
            self._progress.log_event(group, "lost its worker, and resumes from its last checkpoint")
            return False
        self._progress.log_event(group, "finished")
        return True

    async def _train_group(self, group: Group) -> None:
        source = str(self._study.get_checkpoint_path(group))
        await self._worker.call("start", group, self._study.read_checkpoint(group), source)
        save_interval, last_save_time, fraction = FIRST_SAVE_INTERVAL_S, time.monotonic(), 0.0
        try:
            while fraction < 1:
                fraction = await self._worker.call("train_group", REPORT_INTERVAL_S)
                self._progress.update(group, fraction)
                save_start_time = time.monotonic()
                if fraction >= 1 or save_start_time - last_save_time > save_interval:
                    await self._save_snapshot(group)
                    last_save_time = time.monotonic()
                    min_interval = (last_save_time - save_start_time) / MAX_SAVE_FRACTION
                    save_interval = max(min(2 * save_interval, MAX_SAVE_INTERVAL_S), min_interval)
        except asyncio.CancelledError:
            with suppress(WorkerLostError):
                await self._save_snapshot(group)
            raise

    async def _save_snapshot(self, group: Group) -> None:
        self._study.store(group, await self._worker.call("take_snapshot"))
        self._lost_worker_count = 0


async def _run_slots(slots: list[_WorkerSlot], groups: Iterator[Group]) -> None:
    if task := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    try:
        async with asyncio.TaskGroup() as tasks:
            for slot in slots:
                tasks.create_task(slot.run_groups(groups))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


def _open_pool(plan: Plan, address: str | None) -> AbstractContextManager[Pool]:
    cuda = any(variant.settings["compute"]["device"] == "cuda" for variant in plan.variants)
    if address is None:
        return open_local_pool(cuda)
    from ddpg_control.studies.sweep.cluster import connect_cluster

    return connect_cluster(address, cuda)


def run_study(
    plan: Plan, directory: Path, worker_count: int | None = None, address: str | None = None
) -> Study:
    """Train the unfinished groups of `plan` in `directory`.

    Args:
        worker_count: Defaults to the size of the pool.
        address: A Ray cluster's address; None uses local processes.

    Raises:
        InputError: A variant, `directory` or `address` is invalid.
        RunError: A worker failed, or a group lost `MAX_LOST_WORKERS` workers.
        KeyboardInterrupt: On SIGINT or SIGTERM, after saving.
    """
    if not Study.exists(directory):
        check_variants(plan.variants)
    with _open_pool(plan, address) as pool:
        study = Study.create_or_resume(directory, plan)
        with lock_directory(directory):
            pending_groups = [group for group in plan.groups if not study.is_finished(group)]
            with Progress(study, pending_groups) as progress:
                slots = [
                    _WorkerSlot(study, pool.start_worker, progress)
                    for _ in pending_groups[: worker_count or pool.size]
                ]
                try:
                    asyncio.run(_run_slots(slots, iter(pending_groups)))
                except asyncio.CancelledError:
                    raise KeyboardInterrupt from None
    return study
