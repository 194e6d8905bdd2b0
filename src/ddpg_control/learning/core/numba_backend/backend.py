"""Implements the backend interface with numpy arrays and the compiled kernels."""

import math
import operator
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ddpg_control.learning.core.backend import Backend, Updatable, UpdateFunction
from ddpg_control.learning.core.networks import Adam, Mlp, MlpSpec
from ddpg_control.learning.core.numba_backend import kernels
from ddpg_control.learning.core.numba_backend.vectors import LANE_COUNT

CACHE_LINE_FLOATS = 16
MIN_THREADED_WEIGHTS, MIN_THREADED_MULTIPLICATIONS = 2**16, 2**24
"""A second thread is faster from this size of network, and from this size of pass."""
SKIP_WEIGHTS, SKIP_INPUT = np.empty((0, 0), np.float32), np.empty((0, 0, 0), np.float32)


def _allocate_aligned(*shape: int) -> np.ndarray:
    """Return zeros aligned to a cache line. A load that spans two lines takes twice as long."""
    buffer = np.zeros(math.prod(shape) + CACHE_LINE_FLOATS, np.float32)
    offset = -(buffer.ctypes.data // buffer.itemsize) % CACHE_LINE_FLOATS
    return buffer[offset : offset - CACHE_LINE_FLOATS].reshape(shape)


def _to_float32(array: np.ndarray) -> np.ndarray:
    """Convert to the only dtype and layout that the kernels are compiled for."""
    return np.ascontiguousarray(array, np.float32)


class Workspace(NamedTuple):
    """The kernels' preallocated buffers for one batch size."""

    tape: np.ndarray
    gradients: np.ndarray
    transposed: np.ndarray


class NumbaMlp(Mlp[Workspace]):
    def __init__(self, spec: MlpSpec, rngs: Sequence[np.random.Generator]) -> None:
        super().__init__(spec, rngs, _to_float32)
        self._sizes = np.array(spec.sizes)
        self._kernel_arguments = self.flat, self._sizes, self._is_relu, spec.bias
        self._workspaces: dict[tuple[int, int], Workspace] = {}

    def _get_workspace(self, row_count: int, thread: int) -> Workspace:
        if (row_count, thread) not in self._workspaces:
            padded_count, sizes = row_count + -row_count % LANE_COUNT, self._sizes
            shape = sizes.max() + 1, padded_count
            tape = _allocate_aligned(1 + self.spec.layer_norm, len(self.flat), len(sizes), *shape)
            tape[0, :, range(len(sizes)), sizes] = 1
            scratch = _allocate_aligned(2, *shape), _allocate_aligned(padded_count, LANE_COUNT)
            self._workspaces[row_count, thread] = Workspace(tape, *scratch)
        return self._workspaces[row_count, thread]

    def forward(self, x: np.ndarray, thread: int = 0) -> tuple[np.ndarray, Workspace]:
        seed_count, row_count, width = x.shape
        assert (seed_count, width) == (len(self.flat), self._shapes[0][0]), "no bounds checks"
        out = np.empty((seed_count, row_count, self._shapes[-1][1]), np.float32)
        workspace = self._get_workspace(row_count, thread)
        kernels.forward(*self._kernel_arguments, workspace.tape, _to_float32(x), out)
        return out, workspace

    def backward(self, tape: Workspace, gradient: np.ndarray) -> np.ndarray:
        out = np.empty_like(self.flat)
        kernels.backward(*self._kernel_arguments, *tape, _to_float32(gradient), out, SKIP_INPUT)
        return out

    def backward_to_input(self, tape: Workspace, gradient: np.ndarray, start: int) -> np.ndarray:
        out = np.empty((*gradient.shape[:2], self._shapes[0][0] - start), np.float32)
        kernels.backward(*self._kernel_arguments, *tape, _to_float32(gradient), SKIP_WEIGHTS, out)
        return out

    def backward_to_both(
        self, tape: Workspace, gradient: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the results of `backward` and `backward_to_input` from one pass."""
        out = np.empty_like(self.flat), np.empty((*gradient.shape[:2], self._sizes[0]), np.float32)
        kernels.backward(*self._kernel_arguments, *tape, _to_float32(gradient), *out)
        return out

    def soft_update(self, source: Mlp, tau: float) -> None:
        kernels.soft_update(self.flat, source.flat, tau)


class ThreadedMlp(NumbaMlp):
    """Processes the halves of a large batch in two threads. The core count changes no result.

    The tape is only the first half's workspace, so the backward passes look up both by row count.
    """

    @cached_property
    def _executor(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(1)

    @cached_property
    def _second_gradient(self) -> np.ndarray:
        """Reused, since freeing two arrays of this size makes malloc unmap their pages."""
        return np.empty_like(self.flat)

    def _map_halves[T](self, function: Callable[[np.ndarray, int], T], rows: np.ndarray) -> list[T]:
        """Call `function(half, thread)` on each half of `rows`. A small batch is not split."""
        if rows.shape[1] * self.flat.shape[1] < MIN_THREADED_MULTIPLICATIONS:
            return [function(rows, 0)]
        first_half, second_half = np.array_split(rows, 2, axis=1)
        if len(os.sched_getaffinity(0)) == 1:
            return [function(first_half, 0), function(second_half, 1)]
        future = self._executor.submit(function, second_half, 1)
        return [function(first_half, 0), future.result()]

    def forward(self, x: np.ndarray, thread: int = 0) -> tuple[np.ndarray, Workspace]:
        outputs, workspaces = zip(*self._map_halves(super().forward, x), strict=True)
        return np.concatenate(outputs, 1), workspaces[0]

    def backward(self, tape: Workspace, gradient: np.ndarray) -> np.ndarray:
        def run_half(half: np.ndarray, thread: int) -> np.ndarray:
            out = self._second_gradient if thread else np.empty_like(self.flat)
            workspace = self._get_workspace(half.shape[1], thread)
            kernels.backward(
                *self._kernel_arguments, *workspace, _to_float32(half), out, SKIP_INPUT
            )
            return out

        return reduce(operator.iadd, self._map_halves(run_half, gradient))

    def backward_to_input(self, tape: Workspace, gradient: np.ndarray, start: int) -> np.ndarray:
        def run_half(half: np.ndarray, thread: int) -> np.ndarray:
            workspace = self._get_workspace(half.shape[1], thread)
            return NumbaMlp.backward_to_input(self, workspace, half, start)

        return np.concatenate(self._map_halves(run_half, gradient), 1)


class NumbaAdam(Adam):
    def step(self, gradient: np.ndarray) -> None:
        moments = self.first_moment, self.second_moment
        kernels.step_adam(self._weights, gradient, *moments, self.step_count, self._learning_rate)


class NumbaBackend(Backend):
    def _from_numpy(self, values: np.ndarray) -> np.ndarray:
        return values

    def empty(self, *shape: int) -> np.ndarray:
        return np.empty(shape, np.float32)

    def create_mlp(self, spec: MlpSpec, rngs: Sequence[np.random.Generator]) -> Mlp:
        is_wide = sum(n * m for n, m in pairwise(spec.sizes[1:-1])) >= MIN_THREADED_WEIGHTS
        return (ThreadedMlp if is_wide else NumbaMlp)(spec, rngs)

    def create_adam(self, network: Mlp, learning_rate: float) -> Adam:
        return NumbaAdam(network.flat, learning_rate)

    def wrap_update(self, learner: Updatable) -> UpdateFunction:
        """Suppress floating-point warnings: the run reports a diverged seed once."""
        return np.errstate(all="ignore")(learner.update)
