"""A study's results as CSV files, figures, one HTML page and a terminal table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_control.analysis import plots
from ddpg_control.analysis.report import print_table, render_page
from ddpg_control.analysis.tables import Cell, Table, format_csv
from ddpg_control.files import replace_atomically, write_atomic
from ddpg_control.studies.sweep.figures import ReportFigure, create_figures
from ddpg_control.studies.sweep.results import Study
from ddpg_control.studies.sweep.statistics import (
    Interval,
    bootstrap_interval,
    compute_median,
    compute_speedup,
)
from ddpg_control.studies.sweep.variant_results import VariantResults, load_variant_results
from ddpg_control.text import escape_controls

DPI = 90
MIN_RUNS = 3
"""Below this run count, a bootstrap interval cannot rank two variants."""


@dataclass
class ReportContent:
    """A report's tables and figures. A paper's own precede the general ones."""

    tables: list[Table] = field(default_factory=list)
    figures: list[ReportFigure] = field(default_factory=list)
    json_fields: dict[str, Any] = field(default_factory=dict)
    """Added to the output of `--json`."""


type ContentBuilder = Callable[[Study, Sequence[VariantResults]], ReportContent]


def _format_number(value: float) -> str:
    if not np.isfinite(value):
        return "?"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _format_interval(estimate: Interval, unit: str = "") -> str:
    """The value and its interval, which a terminal shows on a second line."""
    value, low, high = map(_format_number, estimate)
    return f"{value}{unit}\n[{low}, {high}]"


def _build_solve_cells(result: VariantResults, baseline: VariantResults, axis: str) -> list[Cell]:
    if not (result.finished_count and result.is_solvable):
        return [Cell("–")] * 3
    times, run_count = result.get_solve_times(axis), len(result.runs)
    style = "broken" if result.solved_count < run_count else ""
    solved = Cell(f"{result.solved_count} of {run_count}", style)
    if np.isinf(result.get_median_time(axis)):
        return [solved, Cell("not within budget"), Cell("–")]
    ratio, has_baseline = "–", baseline is not result and baseline.finished_count
    if has_baseline and np.isfinite(baseline.get_median_time(axis)):
        ratio = _format_interval(compute_speedup(baseline.get_solve_times(axis), times), "×")
    return [solved, Cell(_format_interval(bootstrap_interval(compute_median, times))), Cell(ratio)]


def _build_task_table(task: str, results: Sequence[VariantResults], axis: str) -> Table:
    rows = []
    for result in results:
        summary, score = result.to_json(), "–"
        if result.scored_runs:
            mean, std, low, high = (
                _format_number(summary[f"last_score{suffix}"])
                for suffix in ("", "_sd", "_low", "_high")
            )
            score = f"{mean} ± {std}\n[{low}, {high}]"
        label = Cell(escape_controls(result.variant.label))
        rows.append([label, *_build_solve_cells(result, results[0], axis), Cell(score)])
    header = ["", "Solved", f"Median {axis}\nto solve", "Speed-up"]
    measure = max((each.measure for each in results), key=len)
    return Table(escape_controls(task), [*header, f"Last\n{measure}"], rows)


def _format_verdict(task: str, results: Sequence[VariantResults], axis: str) -> str:
    """Name the fastest variant on `task`, and whether its lead is significant."""
    finished = [each for each in results if each.finished_count and each.is_solvable]
    if not finished:
        return ""
    best, *slower = sorted(finished, key=lambda each: each.get_median_time(axis))
    if np.isinf(median := best.get_median_time(axis)):
        return f"On {task}, no variant solves more than half of its runs within the budget."
    verdict = f"'{best.variant.label}' solves {task} in a median of {_format_number(median)} {axis}"
    if not slower:
        return f"{verdict}."
    second = slower[0]
    if np.isinf(second_median := second.get_median_time(axis)):
        return f"{verdict}. No other variant solves more than half of its runs."
    times = second.get_solve_times(axis), best.get_solve_times(axis)
    is_significant = min(map(len, times)) >= MIN_RUNS and compute_speedup(*times).low > 1
    return (
        f"{verdict}. The next best, '{second.variant.label}', takes {_format_number(second_median)}"
        f"{'' if is_significant else ', which is not a significant difference with these seeds'}."
    )


def _list_warnings(results: Sequence[VariantResults], axis: str) -> list[str]:
    lines = []
    if pending_count := sum(not each.groups for each in results):
        lines.append(f"Unfinished: {pending_count} of {len(results)} variants have not started.")
    for each in results:
        name, runs = f"{each.variant.label} on {each.variant.task}", each.runs
        if 0 < each.finished_count < each.planned_count:
            lines.append(
                f"Unfinished: {name} has {each.finished_count} of its {each.planned_count} runs."
            )
        elif runs and not each.finished_count:
            min_progress = min(getattr(run, axis) for run in runs if run.state == "running")
            lines.append(
                f"Unfinished: {name} has {len(runs)} of its {each.planned_count} runs in progress, "
                f"at {min_progress:,} {axis}."
            )
        if diverged := [str(run.seed) for run in runs if run.state == "diverged"]:
            lines.append(f"{name} diverged with seeds {', '.join(diverged)}, and stopped there.")
    return lines


def _write_csv(directory: Path, results: Sequence[VariantResults]) -> None:
    """Write every stored run, including unfinished ones."""
    varied = dict.fromkeys(name for each in results for name in each.variant.values)
    runs, evaluations = [], []
    for each in results:
        variant = each.variant
        for run in chain.from_iterable(group.runs for group in each.groups):
            key = {"task": variant.task, "variant": variant.label, "seed": run.seed}
            evaluations += [key | point.model_dump() for point in run.evaluations]
            metrics = {
                "state": run.state,
                "steps_run": run.steps,
                "episodes_run": run.episodes,
                "steps_to_solve": getattr(run.first_solved, "steps", None),
                "episodes_to_solve": getattr(run.first_solved, "episodes", None),
                "last_score": run.evaluations[-1].score if run.evaluations else None,
            }
            values = {name: variant.values.get(name) for name in varied}
            runs.append(key | {"method": variant.settings["method"]} | values | metrics)
    summary = [each.to_json() for each in results]
    for name, rows in {"summary": summary, "runs": runs, "evaluations": evaluations}.items():
        if rows:
            write_atomic(directory / f"{name}.csv", format_csv(rows))


@plots.apply_style
def write_report(
    study: Study, build_content: ContentBuilder | None, *, show: bool
) -> dict[str, Any]:
    """Write the report of the stored results, finished or not, and return the `--json` output.

    Args:
        build_content: Builds a paper's additional content.
        show: Also print the tables.
    """
    plan, results = study.plan, load_variant_results(study)
    content = build_content(study, results) if build_content else ReportContent()
    verdicts: list[str] = []
    for task in dict.fromkeys(variant.task for variant in plan.variants):
        task_results = [each for each in results if each.variant.task == task]
        content.tables.append(_build_task_table(task, task_results, plan.axis))
        verdicts += filter(None, [escape_controls(_format_verdict(task, task_results, plan.axis))])
    content.figures += create_figures(results, plan.axis)
    _write_csv(study.directory, results)
    for figure in content.figures:
        with replace_atomically(
            study.directory / "figures" / f"{figure.name}.png"
        ) as temporary_path:
            figure.figure.savefig(temporary_path, dpi=DPI)
    warnings, page = _list_warnings(results, plan.axis), study.directory / "report.html"
    rendered = [(figure, plots.render_svg(figure.figure)) for figure in content.figures]
    context = {"plan": plan, "caveats": warnings, "tables": content.tables, "pictures": rendered}
    write_atomic(page, render_page("study.html", title=plan.title, answers=verdicts, **context))
    if show:
        print(*verdicts, sep="\n", end="\n\n" * bool(verdicts))
        for table in content.tables:
            print_table(table)
        print(*map(escape_controls, [*warnings, f"Report: {page}"]), sep="\n")
    return content.json_fields | {
        "finished": all(each.finished_count == each.planned_count for each in results),
        "report": page,
        "variants": [each.to_json() for each in results],
    }
