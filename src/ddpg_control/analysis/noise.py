"""Estimates a sensor's noise from its samples."""

from collections.abc import Iterable

import numpy as np

NORMAL_MAD = 0.6745
"""The median absolute value of a standard normal variable."""


def estimate_white_noise(segments: Iterable[np.ndarray]) -> float:
    """Return the standard deviation of white noise on evenly sampled `segments`; 0 if too short.

    Third differences weight the noise by 1, -3, 3, -1, so they have 20 times its variance and
    suppress smooth motion. Their median absolute value is robust to jumps and spikes.
    """
    residuals = np.concatenate([[], *(np.diff(values, 3) for values in segments)])
    return float(np.median(np.abs(residuals)) / (NORMAL_MAD * 20**0.5)) if len(residuals) else 0.0
