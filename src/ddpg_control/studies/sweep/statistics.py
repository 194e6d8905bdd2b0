"""Statistics over seeds, which are on the last axis. Infinity marks an unsolved run."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

RESAMPLE_COUNT = 5000
TAIL_QUANTILES = (0.025, 0.975)


class Interval(NamedTuple):
    """A statistic and its 95% percentile bootstrap interval."""

    value: float
    low: float
    high: float


def trim_tails(values: ArrayLike) -> np.ndarray:
    """Sort, and drop the highest and lowest tenth, as in Yang et al."""
    ordered = np.sort(values, axis=-1)
    tail_count = ordered.shape[-1] // 10
    return ordered[..., tail_count : ordered.shape[-1] - tail_count]


def compute_trimmed_mean(values: ArrayLike) -> np.ndarray:
    return trim_tails(values).mean(axis=-1)


def compute_trimmed_std(values: ArrayLike) -> np.ndarray:
    trimmed = trim_tails(values)
    return trimmed.std(axis=-1, ddof=min(trimmed.shape[-1] - 1, 1))


def compute_median(values: ArrayLike) -> np.ndarray:
    return np.median(np.asarray(values), axis=-1)


def bootstrap_interval(statistic: Callable[..., np.ndarray], *samples: ArrayLike) -> Interval:
    """Bootstrap `statistic`, resampling each of `samples` independently.

    SciPy's would interpolate infinities into NaN. Here a NaN, such as a ratio of two infinities,
    widens both bounds.
    """
    rng = np.random.default_rng(0)
    arrays = [np.asarray(sample, float) for sample in samples]
    with np.errstate(invalid="ignore"):
        value = statistic(*arrays)
        resampled = statistic(*(rng.choice(each, (RESAMPLE_COUNT, len(each))) for each in arrays))
    low, high = (
        np.quantile(np.where(np.isnan(resampled), worst, resampled), tail, method="inverted_cdf")
        for tail, worst in zip(TAIL_QUANTILES, (-np.inf, np.inf), strict=True)
    )
    return Interval(float(value), float(low), float(high))


def compute_speedup(baseline: ArrayLike, other: ArrayLike) -> Interval:
    """The ratio of the median times to solve, `baseline` / `other`, with its interval."""
    return bootstrap_interval(lambda a, b: compute_median(a) / compute_median(b), baseline, other)
