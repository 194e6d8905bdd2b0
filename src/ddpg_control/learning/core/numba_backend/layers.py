"""The operations of one layer, callable from compiled code only.

A layer's values are laid out as [unit, row], so that every loop is vectorised along the batch
whatever the layer's width. The batch is padded to a multiple of `LANE_COUNT`.

A BLAS would spend much of a 64×64 product on checking and packing its arguments, and falls back
to half-width vectors on a processor that it does not recognise.
"""

from typing import Any

import numba
import numpy as np

from ddpg_control.learning.core.networks import LAYER_NORM_EPSILON
from ddpg_control.learning.core.numba_backend.vectors import (
    LANE_COUNT,
    PANEL_ROWS,
    TILE_SIZE,
    allocate_panel,
    broadcast_scalar,
    load,
    multiply_add,
    select_if_le,
    sqrt,
    store,
    sum_lanes,
    transpose_tile,
)

JIT_OPTIONS: Any = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
"""Without Numba's runtime, slices are not reference-counted, and nothing may allocate."""
jit_internal = numba.njit(**JIT_OPTIONS | {"no_cpython_wrapper": True})


@jit_internal
def _multiply_panel(
    out: np.ndarray, column: int, a: np.ndarray, panel: np.ndarray, accumulate: bool
) -> None:
    """Store or add a @ panel in `out` at `column`. Four rows at a time are summed in registers."""
    last_row = len(a) - 1
    for i0 in range(0, len(a), 4):
        i1, i2, i3 = min(i0 + 1, last_row), min(i0 + 2, last_row), min(i0 + 3, last_row)
        sum0 = sum1 = sum2 = sum3 = broadcast_scalar(0)
        if accumulate:
            sum0, sum1 = load(out, i0, column), load(out, i1, column)
            sum2, sum3 = load(out, i2, column), load(out, i3, column)
        for k in range(a.shape[1]):
            vector = load(panel, k, 0)
            sum0 = multiply_add(a[i0, k], vector, sum0)
            sum1 = multiply_add(a[i1, k], vector, sum1)
            sum2 = multiply_add(a[i2, k], vector, sum2)
            sum3 = multiply_add(a[i3, k], vector, sum3)
        store(out, i0, column, sum0)
        store(out, i1, column, sum1)
        store(out, i2, column, sum2)
        store(out, i3, column, sum3)


@jit_internal
def matmul(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """out[:, : b.shape[1]] = a @ b.

    `b` is copied in contiguous panels that fit the L1 cache. Its own row stride is a power of two,
    which would map its rows to a few cache sets.
    """
    panel = allocate_panel()
    for column in range(0, b.shape[1], LANE_COUNT):
        for start in range(0, a.shape[1], PANEL_ROWS):
            end = min(start + PANEL_ROWS, a.shape[1])
            for k in range(start, end):
                store(panel, k - start, 0, load(b, k, column))
            _multiply_panel(out, column, a[:, start:end], panel, start > 0)


@jit_internal
def matmul_transposed(out: np.ndarray, a: np.ndarray, b: np.ndarray, scratch: np.ndarray) -> None:
    """out = a @ bᵀ. `scratch` holds LANE_COUNT rows of `b`, transposed."""
    column_count, tiled_rows = a.shape[1], len(b) - len(b) % LANE_COUNT
    for start in range(0, tiled_rows, LANE_COUNT):
        for row in range(0, LANE_COUNT, TILE_SIZE):
            for column in range(0, column_count, TILE_SIZE):
                transpose_tile(scratch, b[start:], row, column)
        matmul(out[:, start:], a, scratch)
    for j in range(tiled_rows, len(b)):
        for i in range(len(a)):
            sums = broadcast_scalar(0)
            for column in range(0, column_count, LANE_COUNT):
                sums = multiply_add(load(a, i, column), load(b, j, column), sums)
            out[i, j] = sum_lanes(sums)


@jit_internal
def activation_forward(out: np.ndarray, inputs: np.ndarray, is_relu: bool) -> None:
    """ReLU or tanh. NaN propagates, so that divergence is detected."""
    for i in range(len(inputs)):
        for column in range(0, inputs.shape[1], LANE_COUNT):
            x = load(inputs, i, column)
            if is_relu:
                store(out, i, column, select_if_le(x, 0, 0, x))
                continue
            # Lambert's continued fraction. Beyond ±9, tanh rounds to ±1.
            x = select_if_le(x, -9, -9, select_if_le(9, x, 9, x))
            numerator, denominator = broadcast_scalar(29), broadcast_scalar(1)
            for term in range(27, 0, -2):
                numerator, denominator = (
                    multiply_add(term, numerator, x * x * denominator),
                    numerator,
                )
            store(out, i, column, x * denominator / numerator)


@jit_internal
def activation_backward(gradient: np.ndarray, outputs: np.ndarray, is_relu: bool) -> None:
    for i in range(len(gradient)):
        for column in range(0, gradient.shape[1], LANE_COUNT):
            g, y = load(gradient, i, column), load(outputs, i, column)
            store(gradient, i, column, select_if_le(y, 0, 0, g) if is_relu else g - g * y * y)


@jit_internal
def layer_norm_forward(values: np.ndarray) -> None:
    """Standardise `values[:-1]` over the units in place, and store 1 / std in `values[-1]`."""
    unit_count = len(values) - 1
    for column in range(0, values.shape[1], LANE_COUNT):
        mean = variance = broadcast_scalar(0)
        for i in range(unit_count):
            mean = mean + load(values, i, column)
        mean = mean / unit_count
        for i in range(unit_count):
            centred = load(values, i, column) - mean
            variance = multiply_add(centred, centred, variance)
        scale = 1 / sqrt(variance / unit_count + LAYER_NORM_EPSILON)
        for i in range(unit_count):
            store(values, i, column, (load(values, i, column) - mean) * scale)
        store(values, unit_count, column, scale)


@jit_internal
def layer_norm_backward(gradient: np.ndarray, values: np.ndarray) -> None:
    """g ← (g - mean(g) - n · mean(g · n)) / std, where n are the standardised `values`."""
    unit_count = len(gradient)
    for column in range(0, values.shape[1], LANE_COUNT):
        mean = projection = broadcast_scalar(0)
        for i in range(unit_count):
            g = load(gradient, i, column)
            mean, projection = mean + g, multiply_add(g, load(values, i, column), projection)
        mean, projection = mean / unit_count, projection / unit_count
        scale = load(values, unit_count, column)
        for i in range(unit_count):
            g = load(gradient, i, column) - mean - load(values, i, column) * projection
            store(gradient, i, column, g * scale)
