"""The interface of a backend, which allocates a learner's arrays and implements its networks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from ddpg_control.learning.core.arrays import Array
from ddpg_control.learning.core.networks import Adam, Mlp, MlpSpec

type UpdateFunction = Callable[[np.ndarray, int], None]
"""Takes the arguments of `Learner.update`, with the draws as a numpy array."""


class Updatable(Protocol):
    """The part of a `Learner` that a backend wraps."""

    def update(self, draws: Array, phase: int) -> None: ...


class Backend(ABC):
    """`engine.load_backend` selects the implementation from a run's `compute` settings."""

    def array(self, values: ArrayLike) -> Array:
        """Copy `values` to the device: integers as int64, all else as float32."""
        values = np.asarray(values)
        dtype = np.int64 if values.dtype.kind == "i" else np.float32
        return self._from_numpy(values.astype(dtype, "C"))

    def zeros(self, *shape: int) -> Array:
        return self.array(np.zeros(shape))

    @abstractmethod
    def _from_numpy(self, values: np.ndarray) -> Array: ...

    @abstractmethod
    def empty(self, *shape: int) -> Array:
        """Allocate uninitialised float32. On the CPU, unwritten pages use no memory."""

    @abstractmethod
    def create_mlp(self, spec: MlpSpec, rngs: Sequence[np.random.Generator]) -> Mlp: ...

    @abstractmethod
    def create_adam(self, network: Mlp, learning_rate: float) -> Adam: ...

    @abstractmethod
    def wrap_update(self, learner: Updatable) -> UpdateFunction:
        """Return `learner.update` with this backend's optimisations applied."""
