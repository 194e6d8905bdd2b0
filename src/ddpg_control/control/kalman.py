"""The steps of a Kalman filter, for a state of any size.

They work in place and allocate nothing, so that they can be compiled.
"""

import numpy as np


def compute_dot(a: np.ndarray, b: np.ndarray) -> float:
    return float(a.dot(b))


def multiply_symmetric(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    np.dot(matrix, vector, out=out)


def subtract_outer(matrix: np.ndarray, vector: np.ndarray, scale: float) -> None:
    matrix -= np.outer(scale * vector, vector)


def compute_variance(covariance: np.ndarray, h: np.ndarray, scratch: np.ndarray) -> float:
    """Return hᵀPh, the variance of h·x, and leave P·h in `scratch`."""
    multiply_symmetric(covariance, h, scratch)
    return compute_dot(h, scratch)


def propagate_covariance(covariance: np.ndarray, jacobian: np.ndarray, scratch: np.ndarray) -> None:
    """P ← F·P·Fᵀ, where F starts with the rows of `jacobian` and is the identity below them.

    `scratch` has the shape of `jacobian`.
    """
    row_count, size = jacobian.shape
    for i in range(row_count):
        multiply_symmetric(covariance, jacobian[i], scratch[i])
    for i in range(row_count):
        for j in range(size):
            value = compute_dot(scratch[i], jacobian[j]) if j < row_count else scratch[i, j]
            covariance[i, j] = covariance[j, i] = value


def update_estimate(
    mean: np.ndarray,
    covariance: np.ndarray,
    h: np.ndarray,
    innovation: float,
    noise_variance: float,
    scratch: np.ndarray,
) -> None:
    """Update with one measurement of h·x. `innovation` is that measurement minus its prediction.

    With S = hᵀPh + noise_variance: x ← x + P·h·innovation / S, and P ← P − P·h·hᵀP / S.
    """
    innovation_variance = compute_variance(covariance, h, scratch) + noise_variance
    for i in range(len(mean)):
        mean[i] += scratch[i] * innovation / innovation_variance
    subtract_outer(covariance, scratch, 1 / innovation_variance)
