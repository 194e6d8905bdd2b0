"""The difference in settling time between two runs, over steps of similar size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ddpg_control.analysis.metrics import StepMetrics
from ddpg_control.analysis.run import Run
from ddpg_control.analysis.summary import are_similar_sizes

CONFIDENCE = 0.95
MIN_PAIR_COUNT = 3
TIE_FRACTION = 0.02
"""A difference below this fraction of the settling time is a tie, whatever its confidence."""


def pair_steps(first: Sequence[StepMetrics], second: Sequence[StepMetrics]) -> np.ndarray:
    """Return (N, 2) settling times of similar steps, paired in order and preferably by
    direction."""
    unpaired = [dict(enumerate(steps)) for steps in (first, second)]
    times = []
    for sign in (1, -1, 0):
        first_stack, second_stack = (_sort_by_descending_size(steps, sign) for steps in unpaired)
        while first_stack and second_stack:
            step, other = first[first_stack[-1]], second[second_stack[-1]]
            if are_similar_sizes(step.size, other.size, step.axis):
                del unpaired[0][first_stack.pop()], unpaired[1][second_stack.pop()]
                times.append((step.effective_settling_s, other.effective_settling_s))
            else:
                (first_stack if abs(step.size) < abs(other.size) else second_stack).pop()
    return np.array(times).reshape(-1, 2)


def _sort_by_descending_size(steps: dict[int, StepMetrics], sign: int) -> list[int]:
    """Return the indices of the steps with `sign` (0 for both). Ties are in reverse order."""
    selected = [index for index, step in steps.items() if sign * step.size >= 0]
    return sorted(selected, key=lambda i: round(abs(steps[i].size) / steps[i].axis.resolution))[
        ::-1
    ]


class Difference(NamedTuple):
    """Mean settling times over paired steps, with Student's paired confidence interval."""

    faster: Run
    slower: Run
    pair_count: int
    faster_s: float = 0.0
    slower_s: float = 0.0
    margin_s: float = 0.0

    @classmethod
    def from_runs(cls, first: Run, second: Run) -> "Difference":
        from scipy.special import stdtrit

        times = pair_steps(first.steps, second.steps)
        if (count := len(times)) < MIN_PAIR_COUNT:
            return cls(first, second, count)
        standard_error = np.diff(times).std(ddof=1) / np.sqrt(count)
        margin = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2) * standard_error)
        first_mean_s, second_mean_s = map(float, times.mean(axis=0))
        if second_mean_s < first_mean_s:
            return cls(second, first, count, second_mean_s, first_mean_s, margin)
        return cls(first, second, count, first_mean_s, second_mean_s, margin)

    @property
    def saved_s(self) -> float:
        return self.slower_s - self.faster_s

    @property
    def saved_fraction(self) -> float:
        return self.saved_s / self.slower_s if self.slower_s else 0.0

    @property
    def is_significant(self) -> bool:
        return self.saved_s > max(self.margin_s, TIE_FRACTION * self.slower_s)

    @property
    def interval_s(self) -> tuple[float, float]:
        return self.saved_s - self.margin_s, self.saved_s + self.margin_s

    def to_json(self) -> dict[str, object]:
        has_enough_pairs = self.pair_count >= MIN_PAIR_COUNT
        return {
            "quicker": self.faster.label,
            "slower": self.slower.label,
            "pairs": self.pair_count,
            "saved_s": self.saved_s if has_enough_pairs else None,
            "interval_s": self.interval_s if has_enough_pairs else None,
            "clear": self.is_significant,
        }
