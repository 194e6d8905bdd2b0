"""The learning rate of a run with a fixed number of updates."""

import math

WARM_UP_UPDATES, FINAL_FRACTION = 20, 0.03


def compute_learning_rate(peak: float, update: int, update_count: int) -> float:
    """Return the rate after a linear warm-up and a cosine decay."""
    decay = (1 + math.cos(math.pi * update / update_count)) / 2
    warm_up = min((update + 1) / WARM_UP_UPDATES, 1.0)
    return peak * warm_up * (FINAL_FRACTION + (1 - FINAL_FRACTION) * decay)
