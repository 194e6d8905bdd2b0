"""Workers as actors on a Ray cluster. All inputs and results pass through remote calls."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from ddpg_control.errors import InputError, ProductError, RunError
from ddpg_control.studies.sweep.pools import Pool, WorkerLostError, call_worker

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
try:
    import ray
except ImportError as error:
    raise InputError("--ray needs Ray: pip install 'ddpg-control[ray]'") from error

CONNECT_TIMEOUT_S = 5.0


class RayActor:
    def call(self, method: str, *arguments: object) -> Any:
        return call_worker(method, *arguments)


class RayHandle:
    def __init__(self, gpu_count: int) -> None:
        self._actor: Any = ray.remote(RayActor).options(num_cpus=1, num_gpus=gpu_count).remote()

    async def call(self, method: str, *arguments: object) -> Any:
        try:
            return await self._actor.call.remote(method, *arguments)
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, ProductError):
                raise error.cause from None
            raise RunError(f"a worker failed: {error.cause!r}") from error
        except ray.exceptions.RayError as error:
            raise WorkerLostError from error

    def close(self) -> None:
        ray.kill(self._actor)


def _check_reachable(address: str) -> None:
    """Fail fast: `ray.init` retries an unreachable address for many minutes."""
    try:
        url = urlsplit(f"//{address}")
        if not (url.hostname and url.port) or "/" in address:
            raise ValueError("expected HOST:PORT")
        socket.create_connection((url.hostname, url.port), CONNECT_TIMEOUT_S).close()
    except (OSError, ValueError) as error:
        raise InputError(
            f"--ray {address}: {error}; pass the address that 'ray start --head' printed"
        ) from error


@contextmanager
def connect_cluster(address: str, cuda: bool) -> Iterator[Pool]:
    """Yield a pool with one worker per CPU of the cluster or, with `cuda`, one per GPU.

    Raises:
        InputError: `address` (HOST:PORT or "auto") is unreachable, or has no such resource.
    """
    if address != "auto":
        _check_reachable(address)
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except ConnectionError as error:
        raise InputError(f"--ray {address}: {' '.join(str(error).split())}") from error
    try:
        resource = "GPU" if cuda else "CPU"
        if not (worker_count := int(ray.cluster_resources().get(resource, 0))):
            raise InputError(f"--ray {address}: this cluster has no {resource} for workers")
        yield Pool(partial(RayHandle, int(cuda)), worker_count)
    finally:
        ray.shutdown()
