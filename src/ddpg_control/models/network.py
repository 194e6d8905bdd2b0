"""A trained network's forward pass: in numpy, and in a form that can be compiled.

The first and the last layer end in tanh, and the others in the network's activation.
"""

from collections.abc import Sequence

import numpy as np

MAX_WIDTH = 256
"""Of a packed network's layers."""
ZERO = np.zeros((), np.float32)
"""Twice as fast in `np.maximum` as a Python number."""

type Layers = Sequence[tuple[np.ndarray, np.ndarray]]
"""Each layer's weights [input, output] and biases. A stack of independent networks has weights
[network, input, output] and biases [network, 1, output], and its inputs are [network, row, input].
"""


def compute_logits(layers: Layers, activation: str, x: np.ndarray) -> np.ndarray:
    """Return the outputs before the last layer's tanh."""
    is_relu = activation == "relu"
    for index, (weight, bias) in enumerate(layers):
        if index:
            x = np.maximum(x, ZERO) if is_relu and index > 1 else np.tanh(x)
        x = x.dot(weight) if weight.ndim == 2 else x @ weight  # `dot` has half the overhead.
        x += bias
    return x


def evaluate_layers(layers: Layers, activation: str, x: np.ndarray) -> np.ndarray:
    return np.tanh(compute_logits(layers, activation, x))


def pack_network(layers: Layers, activation: str) -> list[np.ndarray]:
    """For each layer: its two sizes and whether it ends in ReLU, its biases, and its weights."""
    parts = []
    for index, (weight, bias) in enumerate(layers):
        is_relu = activation == "relu" and 0 < index < len(layers) - 1
        parts += [np.array([*weight.shape, is_relu]), bias, weight.ravel()]
    return parts


def _compute_tanh(x: float) -> float:
    """Lambert's continued fraction at half the angle: within 1e-8, and many times faster."""
    x = min(max(x / 2, -4.97), 4.97)
    s = x * x
    numerator = x * (135135 + s * (17325 + s * (378 + s)))
    denominator = 135135 + s * (62370 + s * (3150 + 28 * s))
    return 2 * numerator * denominator / (numerator * numerator + denominator * denominator)


def evaluate_network(packed: np.ndarray, scratch: np.ndarray) -> float:
    """Return the first output for the input in `scratch[0]`. `scratch` is [2, MAX_WIDTH]."""
    x, y, offset = scratch[0], scratch[1], 0
    while offset < len(packed):
        input_count, output_count = int(packed[offset]), int(packed[offset + 1])
        is_relu, biases = packed[offset + 2] > 0, packed[offset + 3 :]
        for j in range(output_count):
            y[j] = biases[j]
        for i in range(input_count):
            weights, value = biases[(i + 1) * output_count :], x[i]
            for j in range(output_count):
                y[j] += value * weights[j]
        for j in range(output_count):
            x[j] = max(y[j], 0.0) if is_relu else _compute_tanh(y[j])
        offset += 3 + (input_count + 1) * output_count
    return x[0]
