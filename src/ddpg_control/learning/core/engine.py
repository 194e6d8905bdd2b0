"""Selects a run's backend, and drives a learner's updates with random numbers."""

from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np

from ddpg_control.errors import InputError
from ddpg_control.learning.core.backend import Backend
from ddpg_control.learning.core.learner import Learner
from ddpg_control.learning.core.settings import Compute, DdpgSettings

BLOCK_ROWS = 4096
"""Rows sampled at once for each seed: enough to amortise call overhead, and within the cache."""
MIN_TORCH_WIDTH = 256
"""From this layer width on, bfloat16 in torch is faster than float32 in Numba."""


def resolve_compute(compute: Compute, config: DdpgSettings) -> Compute:
    """Return `compute` with each None replaced by the default for this CPU and `config`.

    Raises: InputError if `compiled` is set for a GPU.
    """
    compiled, bfloat16, on_cpu = compute.compiled, compute.bfloat16, compute.device == "cpu"
    if compiled and not on_cpu:
        raise InputError("compute.compiled needs the cpu device; set it to false for a GPU")
    if bfloat16 is None and on_cpu and min(config.hidden) >= MIN_TORCH_WIDTH and find_spec("torch"):
        from ddpg_control.learning.core.torch_backend.internals import cpu_has_bfloat16

        bfloat16 = cpu_has_bfloat16()
    compiled = on_cpu if compiled is None else compiled
    return Compute(device=compute.device, compiled=compiled, bfloat16=bool(bfloat16))


def load_backend(compute: Compute) -> Backend:
    """Import only the selected backend: Numba takes 0.5 s to import, and torch over 1 s."""
    if compute.compiled and not compute.bfloat16:
        from ddpg_control.learning.core.numba_backend.backend import NumbaBackend

        return NumbaBackend()
    from ddpg_control.learning.core.torch_backend.backend import TorchBackend

    return TorchBackend(compute)


class UpdateRunner:
    """Runs one learner's updates, in blocks whose batches are sampled together."""

    def __init__(self, learner: Learner) -> None:
        self._draw_shape, self._update = learner.draw_shape, learner.backend.wrap_update(learner)
        self._policy_delay = learner.policy_delay
        self._block_size = 1 if learner.is_sequential else max(BLOCK_ROWS // self._draw_shape[0], 1)

    def run_updates(
        self, count: int, rngs: Sequence[np.random.Generator], first_update: int = 0
    ) -> None:
        """Run `count` updates. Each of `rngs` supplies one seed's random numbers.

        `first_update` numbers the first of them in the run, and so schedules the actor's updates.
        """
        for start in range(0, count, self._block_size):
            shape = (min(self._block_size, count - start), *self._draw_shape)
            phase = (first_update + start) % self._policy_delay
            self._update(np.stack([rng.random(shape, np.float32) for rng in rngs]), phase)
