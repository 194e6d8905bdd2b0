"""The results of all runs of one variant: times to solve, last scores and curves."""

from dataclasses import dataclass
from itertools import batched
from typing import Any, NamedTuple

import numpy as np

from ddpg_control.loops.catalogue import find_loop
from ddpg_control.studies.sweep.plan import Variant
from ddpg_control.studies.sweep.results import GroupResult, RunResult, Study
from ddpg_control.studies.sweep.statistics import (
    bootstrap_interval,
    compute_median,
    compute_trimmed_mean,
    compute_trimmed_std,
)

MAX_POINTS = 500


class Curves(NamedTuple):
    x: np.ndarray
    values: np.ndarray
    """[point, run]"""
    measured: np.ndarray
    """[point]: false once any run has ended and is padded with its last value."""


def _replace_nonfinite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def align_curves(lines: list[tuple[np.ndarray, np.ndarray]], unfinished: list[bool]) -> Curves:
    """Interpolate each run's (x, y) onto one grid, which ends with the shortest unfinished run."""
    ends = np.array([x[-1] for x, _ in lines])
    end = ends[unfinished].min() if any(unfinished) else ends.max()
    grid = np.unique(np.concatenate([x for x, _ in lines]))
    grid = grid[(grid <= end) & (grid >= min(max(x[0] for x, _ in lines), end))]
    if len(grid) > MAX_POINTS:
        grid = grid[np.linspace(0, len(grid) - 1, MAX_POINTS).round().astype(int)]
    values = np.column_stack([np.interp(grid, x, y) for x, y in lines])
    return Curves(grid, values, grid <= ends.min())


@dataclass(frozen=True, eq=False)
class VariantResults:
    variant: Variant
    groups: list[GroupResult]
    """Every stored group, finished or not."""
    planned_count: int
    """The number of runs planned for this variant."""

    @property
    def runs(self) -> list[RunResult]:
        """The runs of finished groups, if any: a partial group is biased to its fastest seeds."""
        groups = [group for group in self.groups if group.finished] or self.groups
        return [run for group in groups for run in group.runs]

    @property
    def scored_runs(self) -> list[RunResult]:
        return [run for run in self.runs if run.evaluations]

    @property
    def finished_count(self) -> int:
        return sum(len(group.runs) for group in self.groups if group.finished)

    @property
    def measure(self) -> str:
        return max((group.measure for group in self.groups), key=len, default="score")

    @property
    def learns(self) -> bool:
        return self.variant.settings["updates"] > 0

    @property
    def is_solvable(self) -> bool:
        return (
            self.variant.settings["solved_at"] is not None
            or find_loop(self.variant.task).is_guarded
        )

    @property
    def solved_count(self) -> int:
        return sum(run.first_solved is not None for run in self.runs)

    def get_solve_times(self, axis: str) -> np.ndarray:
        """Steps or episodes (`axis`) at each run's first solved evaluation; infinite if none."""
        return np.array([getattr(run.first_solved, axis, np.inf) for run in self.runs], float)

    def get_median_time(self, axis: str) -> float:
        """The median of `get_solve_times`; infinite if half of the runs are unsolved."""
        return float(compute_median(self.get_solve_times(axis)))

    def get_last_scores(self) -> np.ndarray:
        """Each run's last score, or its mean score if the method does not learn."""
        scores = [[each.score for each in run.evaluations] for run in self.scored_runs]
        return np.array([each[-1] if self.learns else np.mean(each) for each in scores])

    def get_curves(self, axis: str) -> Curves:
        """Evaluation scores against `axis`. Requires at least one scored run."""
        lines = []
        for run in self.scored_runs:
            score_by_x = {getattr(each, axis): each.score for each in run.evaluations}
            lines.append((np.array(list(score_by_x)), np.array(list(score_by_x.values()))))
        return align_curves(lines, [run.state == "running" for run in self.scored_runs])

    def to_json(self) -> dict[str, Any]:
        """The summary row. A median or its upper bound is None if too many runs are unsolved."""
        variant, scores = self.variant, self.get_last_scores()
        estimates: dict[str, tuple[float, ...]] = {}
        suffixes = ("", "_low", "_high")
        for axis in ("steps", "episodes"):
            has_solve_times = self.finished_count and self.is_solvable
            estimates[f"{axis}_to_solve"] = (
                bootstrap_interval(compute_median, self.get_solve_times(axis))
                if has_solve_times
                else ()
            )
        estimates["last_score"] = (
            bootstrap_interval(compute_trimmed_mean, scores) if len(scores) else ()
        )
        score_std = compute_trimmed_std(scores).item() if len(scores) else np.nan
        return {
            "task": variant.task,
            "variant": variant.label,
            "runs_planned": self.planned_count,
            "runs_ended": self.finished_count,
            "runs_counted": len(self.runs),
            "solved": self.solved_count,
            "diverged": sum(run.state == "diverged" for run in self.runs),
            **{
                name + suffix: _replace_nonfinite(estimate[index]) if estimate else None
                for name, estimate in estimates.items()
                for index, suffix in enumerate(suffixes)
            },
            "last_score_sd": _replace_nonfinite(score_std),
            "measure": self.measure,
            "cpu_s": round(sum(group.cpu_s for group in self.groups), 1),
        }


def load_variant_results(study: Study) -> list[VariantResults]:
    """Read the stored results of every variant, in the plan's order."""
    plan, stored = study.plan, [study.read_result(group) for group in study.plan.groups]
    by_variant = batched(stored, len(plan.seed_groups))
    return [
        VariantResults(variant, list(filter(None, groups)), len(plan.seeds))
        for variant, groups in zip(plan.variants, by_variant, strict=True)
    ]
