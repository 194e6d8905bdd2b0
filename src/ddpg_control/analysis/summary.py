"""Aggregates the metrics of many steps, and checks them against the tolerances."""

from collections.abc import Callable, Sequence
from itertools import count
from statistics import median_high
from typing import NamedTuple

import numpy as np

from ddpg_control.analysis.metrics import StepMetrics
from ddpg_control.control.axis import HEADING, Axis

CLEAR_VIOLATION_RATIO = 1.1
"""A tolerance is clearly violated if every repeat of the test exceeds it by this factor."""


def are_similar_sizes(size: float, other: float, axis: Axis, factor: float = 1.0) -> bool:
    """Return whether two steps have nearly equal magnitudes. `factor` scales the threshold."""
    return abs(abs(size) - abs(other)) <= factor * max(0.05 * abs(size), 3 * axis.resolution)


def group_by_size(steps: Sequence[StepMetrics]) -> dict[str, list[int]]:
    """Group the indices of similar steps by median size in display units, in ascending order."""
    groups: list[list[int]] = []
    for index in sorted(range(len(steps)), key=lambda index: abs(steps[index].size)):
        size, axis = steps[index].size, steps[index].axis
        bounds = [steps[groups[-1][end]].size for end in (0, -1)] if groups else []
        if (
            bounds
            and are_similar_sizes(bounds[0], size, axis, factor=2)
            and are_similar_sizes(bounds[1], size, axis)
        ):
            groups[-1].append(index)
        else:
            groups.append([index])
    display_sizes = np.array([abs(step.size) * step.axis.scale for step in steps])
    medians = [np.median(display_sizes[group]) for group in groups]
    for decimals in count():
        labels = [f"{size:.{decimals}f}" for size in medians]
        are_accurate = all(
            float(label) and are_similar_sizes(size / axis.scale, float(label) / axis.scale, axis)
            for size, label in zip(medians, labels, strict=True)
        )
        if are_accurate and len(set(labels)) == len(labels):
            break
    return dict(zip(labels, map(sorted, groups), strict=True))


class Summary(NamedTuple):
    """In SI units. If the test was repeated, a worst case is that of the median repeat."""

    settling_s: float
    """Mean."""
    settling_by_step_s: dict[str, float]
    overshoot_pct: float
    """Worst."""
    steady_error: float
    """Worst."""
    jitter: float | None
    """Mean."""
    steps: int
    unsettled: int
    takeovers: int
    worst_overshoot_step: StepMetrics
    """The step with the highest ratio of overshoot to allowed overshoot."""
    is_clearly_out_of_tolerance: bool
    """Whether the tolerances are violated by more than different noise could change."""
    axis: Axis = HEADING
    margin_faults: tuple[str, ...] = ()
    """Tolerances violated in the margin test, each as a verb phrase."""

    @property
    def _overshoot_fault(self) -> str:
        """Quotes the tables' values: the worst overshoot, and that of the step over tolerance."""
        step = self.worst_overshoot_step
        allowed_pct = step.allowed_overshoot_pct
        decimals = 1 if step.overshoot_pct - step.noise_pct - allowed_pct > 0.1 else 4
        violation = (
            f"a {self.axis.format_value(abs(step.size))} step by {step.overshoot_pct:.{decimals}f}%"
        )
        if f"{self.overshoot_pct:.{decimals}f}" != f"{step.overshoot_pct:.{decimals}f}":
            violation = f"by {self.overshoot_pct:.1f}% at worst, and {violation}"
        noise = f", plus {step.noise_pct:.1f}% for sensor noise" * (step.noise_pct >= 0.05)
        return f"overshoots {violation} (tolerance {allowed_pct:.3g}%{noise})"

    @property
    def faults(self) -> list[str]:
        """Each violated tolerance, as a verb phrase with the controller as subject."""
        axis, tolerances = self.axis, self.axis.tolerances
        checks = (
            (
                "has a steady error of",
                self.steady_error,
                tolerances.steady_error,
                axis.scale,
                axis.symbol,
            ),
            (
                "has a command jitter of",
                self.jitter or 0.0,
                tolerances.jitter,
                1.0,
                axis.command_symbol,
            ),
        )
        counts = (("was taken over in", self.takeovers), ("does not settle in", self.unsettled))
        faults = [f"{verb} {number} of {self.steps} steps" for verb, number in counts if number]
        faults += [self._overshoot_fault] if self.worst_overshoot_step.overshoot_ratio > 1 else []
        faults += [
            f"{verb} {value * scale:.{3 if value > 1.01 * limit else 5}g}{unit} "
            f"(tolerance {limit * scale:.3g}{unit})"
            for verb, value, limit, scale, unit in checks
            if value > limit
        ]
        return faults or list(self.margin_faults)

    def to_json(self) -> dict[str, object]:
        return {
            "settling_s": self.settling_s,
            "settling_by_step_s": self.settling_by_step_s,
            "overshoot_pct": self.overshoot_pct,
            f"steady_error_{self.axis.unit}": self.steady_error * self.axis.scale,
            self.axis.jitter_key: self.jitter,
            "unsettled": self.unsettled,
            "takeovers": self.takeovers,
            "within_tolerances": not self.faults,
            "margin_faults": list(self.margin_faults),
        }


def _compute_mean_jitter(steps: Sequence[StepMetrics]) -> float | None:
    jitters = [step.jitter for step in steps if step.jitter is not None]
    return float(np.mean(jitters)) if jitters else None


def _compute_worst_ratio(steps: Sequence[StepMetrics]) -> float:
    """Return the maximum ratio of a metric to its tolerance; inf if unsettled or taken over."""
    tolerances = steps[0].axis.tolerances
    if any(step.settling_s is None or step.takeover for step in steps):
        return np.inf
    return max(
        (_compute_mean_jitter(steps) or 0.0) / tolerances.jitter,
        *(max(step.overshoot_ratio, step.steady_error / tolerances.steady_error) for step in steps),
    )


def summarise_steps(steps: Sequence[StepMetrics], repeats: int = 1) -> Summary:
    """Summarise one or more steps, which are `repeats` concatenated runs of one test."""
    length = len(steps) // repeats
    tests = [steps[start : start + length] for start in range(0, len(steps), length)]

    def select_worst(metric: Callable[[StepMetrics], float]) -> StepMetrics:
        candidates = [max(test, key=metric) for test in tests]
        median = median_high(map(metric, candidates))
        return min(candidates, key=lambda step: abs(metric(step) - median))

    settling_times = np.array([step.effective_settling_s for step in steps])
    return Summary(
        settling_s=float(settling_times.mean()),
        settling_by_step_s={
            size: float(settling_times[group].mean())
            for size, group in group_by_size(steps).items()
        },
        overshoot_pct=select_worst(lambda step: step.overshoot_pct).overshoot_pct,
        steady_error=select_worst(lambda step: step.steady_error).steady_error,
        jitter=_compute_mean_jitter(steps),
        steps=len(steps),
        unsettled=sum(step.settling_s is None for step in steps),
        takeovers=sum(bool(step.takeover) for step in steps),
        worst_overshoot_step=select_worst(lambda step: step.overshoot_ratio),
        is_clearly_out_of_tolerance=min(map(_compute_worst_ratio, tests)) > CLEAR_VIOLATION_RATIO,
        axis=steps[0].axis,
    )
