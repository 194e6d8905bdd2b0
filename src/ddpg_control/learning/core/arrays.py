"""Array operations that accept both numpy arrays and torch tensors.

The learner and the methods use these functions, and otherwise only the API that both libraries
have in common, such as `xp.where` and `x.sum(1, keepdims=True)`.
"""

import sys
from itertools import accumulate, pairwise
from types import ModuleType
from typing import Any

import numpy as np

Array = Any
"""A numpy array or a torch tensor. A union would need torch, which is optional, to be installed."""


def get_namespace(array: Array) -> ModuleType:
    """Return numpy or torch, by convention assigned to `xp`."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def to_numpy(array: Array) -> np.ndarray:
    """Return a numpy view of `array`, or a copy if `array` is on a GPU."""
    return array if isinstance(array, np.ndarray) else array.numpy(force=True)


def cast(array: Array, dtype: str) -> Array:
    if isinstance(array, np.ndarray):
        return array.astype(dtype, copy=False)
    return array.to(getattr(get_namespace(array), dtype))


def to_contiguous(array: Array) -> Array:
    return np.ascontiguousarray(array) if isinstance(array, np.ndarray) else array.contiguous()


def concatenate_columns(*arrays: Array) -> Array:
    return get_namespace(arrays[0]).concatenate(arrays, -1)


def split_columns(array: Array, widths: list[int]) -> list[Array]:
    """Return views of consecutive slices of the last axis."""
    return [array[..., start:end] for start, end in pairwise([0, *accumulate(widths)])]


def tanh(array: Array) -> Array:
    return get_namespace(array).tanh(array)


def tanh_backward(gradient: Array, output: Array) -> Array:
    return gradient * (1 - output * output)


def sample_uniform_index(draws: Array, count: Array) -> Array:
    """Map uniform `draws` in [0, 1) to integers in [0, `count`)."""
    return cast(cast(draws, "float64") * count, "int64")


def sample_weighted_index(draws: Array, weights: Array) -> Array:
    """Map uniform `draws` in [0, 1) to indices into the last axis, in proportion to `weights`."""
    xp, cumulative = get_namespace(weights), weights.cumsum(-1)
    total = cumulative[..., -1:]
    thresholds = xp.minimum(draws * total, xp.nextafter(total, 0 * total))
    if xp is not np:
        return xp.searchsorted(cumulative, thresholds, right=True)
    if thresholds.shape[-1] == 1:  # numpy's searchsorted has no batch axis.
        return (cumulative <= thresholds).sum(-1, keepdims=True)
    pairs = zip(cumulative, thresholds, strict=True)
    return np.array([sums.searchsorted(values, "right") for sums, values in pairs])
