"""Encodes raw observations as the networks' input features."""

import numpy as np

from ddpg_control.learning.core.arrays import Array, tanh
from ddpg_control.learning.core.backend import Backend
from ddpg_control.learning.core.state import Stateful, StateItems
from ddpg_control.sim.task import Mirror, Task

NORMALIZED_SATURATION = 5.0
"""Normalised features saturate at this many standard deviations."""
MIN_STD = 0.01


class Encoder(Stateful):
    """features = saturation * tanh(observation @ weight + bias): a policy file's first layer.

    It applies the task's linear features and, if `normalize`, their running mean and std.
    """

    def __init__(self, backend: Backend, task: Task, seed_count: int, normalize: bool) -> None:
        self._backend, self._matrix, self.is_frozen = backend, task.features.matrix, not normalize
        self.mirror: Mirror | None = None
        """If set, the statistics include each observation's reflection."""
        bound = task.features.saturation
        self._is_normalized = np.arange(len(bound)) < len(bound) - task.features.fixed_count
        self.saturation = np.where(normalize & self._is_normalized, NORMALIZED_SATURATION, bound)
        self._device_saturation = backend.array(self.saturation)
        self.weight = backend.array([self._matrix / self.saturation] * seed_count)
        self.bias = backend.zeros(seed_count, 1, len(bound))
        self._moments = np.zeros((seed_count, 3, len(bound)))

    def iterate_state(self) -> StateItems:
        yield from {"weight": self.weight, "bias": self.bias, "moments": self._moments}.items()

    def __call__(self, observation: Array) -> Array:
        return tanh(observation @ self.weight + self.bias) * self._device_saturation

    def freeze_layer(self, weight: np.ndarray, bias: np.ndarray) -> None:
        """Load the first layer of a stored policy, and stop updating the statistics."""
        self.is_frozen = True
        self.weight[:], self.bias[:] = self._backend.array(weight), self._backend.array(bias)

    def update_statistics(self, seed_index: int, observations: np.ndarray) -> None:
        if self.is_frozen:
            return
        if mirror := self.mirror:
            observations = np.vstack([observations, observations * mirror.sign + mirror.offset])
        features = observations @ self._matrix.astype(float)
        count, total, square_total = self._moments[seed_index]
        count += len(features)
        total += features.sum(0)
        square_total += (features * features).sum(0)
        mean = total / count
        std = np.sqrt(np.maximum(square_total / count - mean**2, MIN_STD**2))
        scale = self.saturation * np.where(self._is_normalized, std, 1)
        self.weight[seed_index] = self._backend.array(self._matrix / scale)
        self.bias[seed_index] = self._backend.array(-mean * self._is_normalized / scale)
