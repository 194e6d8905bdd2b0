"""Scalar and array values behind one interface, for one robot or a batch of them."""

from typing import Any

import numpy as np

Values = Any
"""A float, or an array of them."""


def clip(value: Values, low: Values, high: Values) -> Values:
    """`np.clip`, without its overhead on a float. The bounds may be arrays only if `value` is."""
    if isinstance(value, np.ndarray):
        return np.minimum(np.maximum(value, low), high)
    return min(max(value, low), high)
