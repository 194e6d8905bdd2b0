"""The networks and the optimiser in torch."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ddpg_control.learning.core.networks import Adam, Mlp, MlpSpec
from ddpg_control.learning.core.torch_backend import internals

MIN_BFLOAT16_WIDTH = 128
"""From this layer width on, torch multiplies faster in bfloat16 than in float32."""


class Tape(NamedTuple):
    """The values of each layer that the forward pass saves for the backward pass."""

    inputs: list[Tensor]
    weights: list[Tensor]
    layer_norms: list[tuple[Tensor, Tensor, Tensor]]


def _matmul(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return a @ b + bias for each seed. `torch.bmm` is avoided for single columns: it is slow."""
    seed_count, _, inner_size = a.shape
    if seed_count == 1 or (inner_size > 1 and b.shape[2] > 1):
        return torch.bmm(a, b) if bias is None else torch.baddbmm(bias, a, b)
    product = a * b if inner_size == 1 else (a * b.mT).sum(2, keepdim=True)
    return product if bias is None else product.add_(bias)


def _cast_like(x: Tensor, other: Tensor) -> Tensor:
    return x if x.dtype is other.dtype else x.to(other.dtype)


class TorchMlp(Mlp[Tape]):
    """With `bfloat16`, wide hidden layers multiply in that dtype. All else stays float32."""

    def __init__(
        self,
        spec: MlpSpec,
        rngs: Sequence[np.random.Generator],
        to_device: Callable[[np.ndarray], Tensor],
        bfloat16: bool,
    ) -> None:
        super().__init__(spec, rngs, to_device)
        self._use_bfloat16 = [bfloat16 and min(s) >= MIN_BFLOAT16_WIDTH for s in self._shapes]
        self._use_bfloat16[0] = self._use_bfloat16[-1] = False

    def forward(self, x: Tensor) -> tuple[Tensor, Tape]:
        tape = Tape([], [], [])
        for (weight, bias), use_bfloat16 in zip(self.layers, self._use_bfloat16, strict=True):
            if tape.inputs:
                if self.spec.layer_norm:
                    normalized, mean, inverse_std = internals.layer_norm(x)
                    tape.layer_norms.append((x, mean, inverse_std))
                    x = normalized
                # tanh(x) = 2·sigmoid(2x) - 1, which is three times faster than `torch.tanh`.
                x = x.relu_() if self._is_relu else x.add_(x).sigmoid_().sub_(0.5).mul_(2)
            if use_bfloat16:
                weight, bias = weight.bfloat16(), None if bias is None else bias.bfloat16()
            tape.inputs.append(x := _cast_like(x, weight))
            tape.weights.append(weight)
            x = _matmul(x, weight, bias)
        return x, tape

    def _backward_layer(self, tape: Tape, gradient: Tensor, layer: int) -> Tensor:
        """Backpropagate `gradient` from the output of `layer` to the output of `layer - 1`."""
        gradient = _matmul(gradient, tape.weights[layer].mT)
        if self._is_relu:
            gradient = internals.relu_backward(gradient, tape.inputs[layer])
        else:
            gradient = internals.tanh_backward(gradient, tape.inputs[layer])
        gradient = _cast_like(gradient, tape.weights[layer - 1])
        if self.spec.layer_norm:
            gradient = internals.layer_norm_backward(gradient, *tape.layer_norms[layer - 1])
        return gradient

    def backward(self, tape: Tape, gradient: Tensor) -> Tensor:
        blocks = []
        for layer in reversed(range(len(self._shapes))):
            if self.spec.bias:
                blocks.append(_cast_like(gradient.sum(1), self.flat))
            matrix_gradient = _matmul(tape.inputs[layer].mT, gradient)
            blocks.append(_cast_like(matrix_gradient, self.flat).flatten(1))
            if layer:
                gradient = self._backward_layer(tape, gradient, layer)
        return torch.cat(blocks[::-1], 1)

    def backward_to_input(self, tape: Tape, gradient: Tensor, start: int) -> Tensor:
        for layer in range(len(self._shapes) - 1, 0, -1):
            gradient = self._backward_layer(tape, gradient, layer)
        return _matmul(gradient, tape.weights[0][:, start:].mT)

    def soft_update(self, source: Mlp, tau: float) -> None:
        self.flat.lerp_(source.flat, tau)


class TorchAdam(Adam):
    def step(self, gradient: Tensor) -> None:
        self.step_count += 1
        state = (self.first_moment, self.second_moment), self.step_count[0]
        internals.step_fused_adam(self._weights, gradient, *state, self._learning_rate[0])
