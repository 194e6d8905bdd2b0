"""Implements the backend interface with tensors. On a GPU, a block of updates is one CUDA graph."""

import gc
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from ddpg_control.errors import InputError
from ddpg_control.learning.core.backend import Backend, Updatable, UpdateFunction
from ddpg_control.learning.core.networks import Adam, Mlp, MlpSpec
from ddpg_control.learning.core.settings import Compute
from ddpg_control.learning.core.torch_backend.networks import TorchAdam, TorchMlp


class TorchBackend(Backend):
    def __init__(self, compute: Compute) -> None:
        if compute.device == "cuda" and not torch.cuda.is_available():
            raise InputError("device cuda: torch finds no GPU here; use the cpu device")
        torch.set_num_threads(1)  # Threads slow these small products, and change their rounding.
        torch.set_flush_denormal(True)
        self._device, self._bfloat16 = compute.device, bool(compute.bfloat16)

    def _from_numpy(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, device=self._device)

    def empty(self, *shape: int) -> Tensor:
        return torch.empty(shape, device=self._device)

    def create_mlp(self, spec: MlpSpec, rngs: Sequence[np.random.Generator]) -> Mlp:
        return TorchMlp(spec, rngs, self.array, self._bfloat16)

    def create_adam(self, network: Mlp, learning_rate: float) -> Adam:
        return TorchAdam(network.flat, learning_rate)

    def wrap_update(self, learner: Updatable) -> UpdateFunction:
        update = _CudaGraphCache(learner.update) if self._device == "cuda" else learner.update

        def run_block(draws: np.ndarray, phase: int) -> None:
            with torch.inference_mode():
                update(torch.from_numpy(draws), phase)

        return run_block


class _CudaGraphCache:
    """Captures one CUDA graph for each block size and phase on first use, sampling included."""

    def __init__(self, update: Callable[[Tensor, int], None]) -> None:
        self._update = update
        self._graphs: dict[tuple[int, int], tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def __call__(self, draws: Tensor, phase: int) -> None:
        key = draws.shape[1], phase
        if captured := self._graphs.get(key):
            graph, static_draws = captured
            static_draws.copy_(draws)
            graph.replay()
            return
        graph, static_draws = self._graphs[key] = torch.cuda.CUDAGraph(), draws.cuda()
        self._update(static_draws, phase)  # Runs the block and loads the kernels; capture does not.
        gc.collect()  # Freeing another learner's graph during the capture would invalidate it.
        with torch.cuda.graph(graph):
            self._update(static_draws, phase)
