"""The forward pass, the backward pass and the weight updates, each as one compiled call.

The kernels are generic over the network's size, so Numba compiles them once and caches them.

`flat` is as in `Mlp`, and `sizes` as in `MlpSpec`. The `tape` is [plane, seed, layer, unit, row].
Plane 0 holds each layer's input, followed by a constant unit of 1 whose weights are the biases.
With layer normalisation, plane 1 holds the output of `layer_norm_forward`.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from ddpg_control.jit_cache import compile_cached_kernel
from ddpg_control.learning.core import networks
from ddpg_control.learning.core.networks import ADAM_EPSILON, BETA1, BETA2
from ddpg_control.learning.core.numba_backend.layers import (
    JIT_OPTIONS,
    activation_backward,
    activation_forward,
    jit_internal,
    layer_norm_backward,
    layer_norm_forward,
    matmul,
    matmul_transposed,
)

SOURCES = [Path(networks.__file__), *sorted(Path(__file__).parent.glob("*.py"))]
jit_kernel: Callable[[Callable], Callable] = partial(
    compile_cached_kernel, sources=SOURCES, nogil=True, **JIT_OPTIONS
)
F32 = np.float32
FLUSH_THRESHOLD = F32(1e-30)
"""Adam's moments are flushed to zero below this, since subnormal arithmetic is slow."""


@jit_internal
def _transpose(out: np.ndarray, a: np.ndarray) -> None:
    """Convert between the caller's layout and the tape's. The batch's padding is not written."""
    for unit in range(min(len(out), a.shape[1])):
        for row in range(min(len(a), out.shape[1])):
            out[unit, row] = a[row, unit]


@jit_kernel
def forward(
    flat: np.ndarray,
    sizes: np.ndarray,
    is_relu: bool,
    has_bias: bool,
    tape: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
) -> None:
    """Compute `out` from `x`, both [seed, row, size], and write `tape`."""
    layer_count, has_layer_norm = len(sizes) - 1, len(tape) > 1
    for seed in range(len(flat)):
        inputs, normalized, start = tape[0, seed], tape[-1, seed], 0
        _transpose(inputs[0], x[seed])
        for layer in range(layer_count):
            fan_in, fan_out = sizes[layer] + has_bias, sizes[layer + 1]
            weights = flat[seed, start : start + fan_in * fan_out].reshape(fan_in, fan_out)
            start += weights.size
            preactivations = normalized[layer + 1]
            matmul(preactivations, weights.T, inputs[layer])
            if layer + 1 < layer_count:
                if has_layer_norm:
                    layer_norm_forward(preactivations[: fan_out + 1])
                activation_forward(inputs[layer + 1], preactivations[:fan_out], is_relu)
        _transpose(out[seed], normalized[layer_count])


@jit_kernel
def backward(
    flat: np.ndarray,
    sizes: np.ndarray,
    is_relu: bool,
    has_bias: bool,
    tape: np.ndarray,
    gradients: np.ndarray,
    transposed: np.ndarray,
    output_gradient: np.ndarray,
    weight_gradient: np.ndarray,
    input_gradient: np.ndarray,
) -> None:
    """Backpropagate `output_gradient` into `weight_gradient` and `input_gradient`, unless empty.

    `input_gradient` covers the input's last columns. `gradients` is scratch memory for two layers,
    and `transposed` for `matmul_transposed`.
    """
    for seed in range(len(flat)):
        inputs, normalized, end = tape[0, seed], tape[-1, seed], flat.shape[1]
        gradient, previous = gradients[0], gradients[1]
        gradient[: sizes[-1], output_gradient.shape[1] :] = 0
        _transpose(gradient, output_gradient[seed])
        for layer in range(len(sizes) - 2, -1, -1):
            fan_in, fan_out = sizes[layer], sizes[layer + 1]
            start, shape = end - (fan_in + has_bias) * fan_out, (fan_in + has_bias, fan_out)
            if weight_gradient.size:
                out = weight_gradient[seed, start:end].reshape(shape)
                matmul_transposed(out, inputs[layer, : len(out)], gradient[:fan_out], transposed)
            first_unit = 0 if layer else fan_in - input_gradient.shape[2]
            matmul(previous, flat[seed, start:end].reshape(shape)[first_unit:fan_in], gradient)
            gradient, previous, end = previous, gradient, start
            if layer:
                activation_backward(gradient[:fan_in], inputs[layer], is_relu)
                if len(tape) > 1:
                    layer_norm_backward(gradient[:fan_in], normalized[layer])
        if input_gradient.size:
            _transpose(input_gradient[seed], gradient)


@jit_kernel
def step_adam(
    weights: np.ndarray,
    gradient: np.ndarray,
    first_moment: np.ndarray,
    second_moment: np.ndarray,
    step_count: np.ndarray,
    learning_rate: np.ndarray,
) -> None:
    for seed in range(len(step_count)):
        step_count[seed] += 1
        correction = np.sqrt(1 - BETA2 ** step_count[seed])
        step_size = F32(learning_rate[0] * correction / (1 - BETA1 ** step_count[seed]))
        epsilon = F32(ADAM_EPSILON * correction)
        w, g, m, v = weights[seed], gradient[seed], first_moment[seed], second_moment[seed]
        for i in range(len(w)):
            new_m = m[i] + F32(1 - BETA1) * (g[i] - m[i])
            new_v = v[i] + F32(1 - BETA2) * (g[i] * g[i] - v[i])
            m[i] = F32(0) if abs(new_m) < FLUSH_THRESHOLD else new_m
            v[i] = F32(0) if new_v < FLUSH_THRESHOLD else new_v
            w[i] -= step_size * new_m / (np.sqrt(new_v) + epsilon)


@jit_kernel
def soft_update(target: np.ndarray, source: np.ndarray, tau: float) -> None:
    for seed in range(len(target)):
        target_weights, source_weights = target[seed], source[seed]
        for i in range(len(target_weights)):
            target_weights[i] += F32(tau) * (source_weights[i] - target_weights[i])
