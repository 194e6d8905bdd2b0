"""Lets Numba compile the plain Python functions that run on a robot.

Compiled code is cached on disk, so only the first search after an installation waits for it.
"""

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
from numba.cpython.unsafe import tuple as unsafe_tuple
from numba.extending import overload, register_jitable
from numba.np.unsafe import ndarray as unsafe_ndarray

from ddpg_control.control import kalman, values
from ddpg_control.jit_cache import compile_cached_kernel
from ddpg_control.models import model
from ddpg_control.models.model import Vector

OPTIONS: dict[str, object] = {"error_model": "numpy"}
"""No fastmath: with it, a new kernel rounds differently from the same one read from the cache."""
INLINE_OPTIONS: Any = {**OPTIONS, "_nrt": False, "no_cfunc_wrapper": True, "forceinline": True}
"""Without the runtime, passing an array costs no reference count, and nothing may allocate.

Inlining lets the compiler hoist loop-invariant terms out of a trial's periods.
"""

# Numba's stubs give an intrinsic the signature of its typing function.
tuple_setitem: Callable[..., Vector] = unsafe_tuple.tuple_setitem
to_fixed_tuple: Callable[..., Vector] = unsafe_ndarray.to_fixed_tuple
"""(array, constant length) -> its values. It works only in compiled code."""

_registered: set[Callable] = set()


def _register_call_graph(roots: Iterable[Callable]) -> set[Path]:
    """Let compiled code call `roots` and every global function that they call, recursively.

    Returns:
        The source files of those functions, and of the named tuples that they construct.
    """
    functions, files = list(roots), set[Path]()
    for function in functions:
        files.add(Path(inspect.getfile(function)))
        if function not in _registered:
            _registered.add(function)
            register_jitable(**INLINE_OPTIONS)(function)
        for target in map(function.__globals__.get, function.__code__.co_names):
            if isinstance(target, FunctionType) and target not in functions:
                functions.append(target)
            elif isinstance(target, type) and issubclass(target, tuple):
                files.add(Path(inspect.getfile(target)))
    return files


def _override_when_compiled(function: Callable) -> Callable[[Callable], None]:
    """Compile the decorated function in place of `function`, which is faster in Python."""
    _registered.add(function)

    def register(implementation: Callable) -> None:
        overload(function, jit_options=INLINE_OPTIONS, strict=False)(lambda *_: implementation)

    return register


@_override_when_compiled(values.clip)
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@_override_when_compiled(model.replace_item)
def _replace_item(vector: Vector, index: int, value: float) -> Vector:
    return tuple_setitem(vector, index, value)


@_override_when_compiled(kalman.compute_dot)
def _compute_dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@_override_when_compiled(kalman.multiply_symmetric)
def _multiply_symmetric(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    for j in range(len(vector)):
        row, value = matrix[j], vector[j]
        if value != 0:
            for i in range(len(out)):
                out[i] += value * row[i]


@_override_when_compiled(kalman.subtract_outer)
def _subtract_outer(matrix: np.ndarray, vector: np.ndarray, scale: float) -> None:
    for i in range(len(vector)):
        for j in range(len(vector)):
            matrix[i, j] -= scale * (vector[i] * vector[j])


def compile_kernel(kernel: Callable, *parts: Callable) -> Callable:
    """Compile `kernel`, whose closure holds the functions `parts` and any sizes.

    The cache is keyed by the source files that they use, and by `models` and `control`, from which
    they import constants.
    """
    _registered.add(kernel)
    files = {Path(__file__), *_register_call_graph([kernel, *parts])}
    for module in model, kalman:
        files.update(Path(inspect.getfile(module)).parent.rglob("*.py"))
    variant = "".join(f"{part.__module__}.{part.__name__}" for part in parts)
    return compile_cached_kernel(kernel, sorted(files), variant, nogil=True, **OPTIONS)
