"""Caches Numba's compiled kernels on disk, keyed by their source files."""

import hashlib
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numba


@cache
def _hash_file(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def compile_cached_kernel(
    kernel: Callable, sources: Iterable[Path], variant: str = "", **options: Any
) -> Callable:
    """`numba.njit(cache=True, **options)`, which alone only tracks the kernel's own file.

    The cache file names hash `sources` and `variant`, so that kernels built from different code
    never share an entry.
    """
    cache_key = "".join([variant, *map(_hash_file, sources)])
    kernel.__qualname__ = f"{kernel.__name__}_{hashlib.sha256(cache_key.encode()).hexdigest()[:16]}"
    return numba.njit(cache=True, **options)(kernel)
