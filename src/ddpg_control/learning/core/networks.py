"""One multilayer perceptron for each seed, and its optimiser. Each backend implements them.

At these sizes autograd's overhead exceeds the arithmetic, so the backward pass is explicit. The
tests compare it with autograd.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ddpg_control.learning.core.arrays import Array, get_namespace, split_columns
from ddpg_control.learning.core.state import Stateful, StateItems

OUTPUT_INIT_BOUND = 3e-3
"""Bound of the output layer's initial weights, so that outputs start near 0 (Lillicrap et al.)."""
BETA1, BETA2, ADAM_EPSILON = 0.9, 0.999, 1e-8
LAYER_NORM_EPSILON = 1e-5


class MlpSpec(NamedTuple):
    sizes: Sequence[int]
    """Widths of the input, the hidden layers and the output."""
    activation: str = "relu"
    """Of the hidden layers: relu or tanh. With tanh and no bias, the network is an odd function."""
    bias: bool = True
    layer_norm: bool = False


class Mlp[Tape](Stateful, ABC):
    """Hidden layers and a linear output layer. Inputs and outputs are [seed, row, size].

    `flat`, [seed, parameter], holds each layer's matrix, [input, output], followed by its bias.
    """

    def __init__(
        self,
        spec: MlpSpec,
        rngs: Sequence[np.random.Generator],
        to_device: Callable[[np.ndarray], Array],
    ) -> None:
        """Each of `rngs` draws one seed's initial weights."""
        self.spec, self._shapes = spec, list(pairwise(spec.sizes))
        self._is_relu = spec.activation == "relu"
        self._parameter_counts = [(n + spec.bias) * m for n, m in self._shapes]
        gain = 1 if self._is_relu else 3  # Tanh layers preserve their input's variance.
        layer_bounds = [(gain / n) ** 0.5 for n in spec.sizes[:-2]] + [OUTPUT_INIT_BOUND]
        bound = np.repeat(layer_bounds, self._parameter_counts)
        self.flat = to_device(np.array([rng.uniform(-bound, bound) for rng in rngs]))
        self.layers = self._split_layers()
        """Each layer's matrix and bias, as views of `flat`."""

    def iterate_state(self) -> StateItems:
        yield "flat", self.flat

    def _split_layers(self) -> list[tuple[Array, Array | None]]:
        blocks = zip(split_columns(self.flat, self._parameter_counts), self._shapes, strict=True)
        layers = [(block.reshape(len(block), -1, m), n) for block, (n, m) in blocks]
        return [(layer[:, :n], layer[:, n:] if self.spec.bias else None) for layer, n in layers]

    @abstractmethod
    def forward(self, x: Array) -> tuple[Array, Tape]:
        """Return the output, and a tape of activations that the next `forward` may overwrite."""

    @abstractmethod
    def backward(self, tape: Tape, gradient: Array) -> Array:
        """Backpropagate the output's `gradient` to `flat`."""

    @abstractmethod
    def backward_to_input(self, tape: Tape, gradient: Array, start: int) -> Array:
        """Backpropagate the output's `gradient` to the input's columns from `start` on."""

    @abstractmethod
    def soft_update(self, source: "Mlp", tau: float) -> None:
        """flat += tau · (source.flat - flat)"""


class Adam(Stateful, ABC):
    """The Adam optimiser on a flat array of weights, [seed, parameter]."""

    def __init__(self, weights: Array, learning_rate: float) -> None:
        zeros_like = get_namespace(weights).zeros_like
        self._weights, self._learning_rate = weights, zeros_like(weights[0, :1]) + learning_rate
        self.first_moment, self.second_moment = zeros_like(weights), zeros_like(weights)
        self.step_count = zeros_like(weights[:, 0])

    def iterate_state(self) -> StateItems:
        yield "mean", self.first_moment
        yield "square", self.second_moment
        yield "count", self.step_count

    def set_learning_rate(self, learning_rate: float) -> None:
        self._learning_rate[...] = learning_rate

    def decay_weights(self, weight_decay: float) -> None:
        """weights -= learning rate · `weight_decay` · weights"""
        if weight_decay:
            self._weights *= 1 - weight_decay * self._learning_rate

    @abstractmethod
    def step(self, gradient: Array) -> None: ...
