"""A study's figures, in the style of the other reports."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ddpg_control.analysis import plots
from ddpg_control.studies.sweep.statistics import (
    bootstrap_interval,
    compute_median,
    compute_trimmed_mean,
    compute_trimmed_std,
)
from ddpg_control.studies.sweep.variant_results import Curves, VariantResults
from ddpg_control.text import escape_controls

PALETTE = (*plots.COLOURS.values(), *plots.FALLBACK_COLOURS)
BAND_CAPTION = (
    "Mean ± standard deviation over the runs, leaving out the highest and lowest tenth. Where a "
    "line is dashed, some runs have already ended, and their last value is used."
)
SOLVE_TIME_CAPTION = (
    "A dot for each run, the median and its 95% interval. A triangle is a run that ended unsolved."
)
MAX_ROWS = 30


class ReportFigure(NamedTuple):
    name: str
    """The stem of its PNG file."""
    title: str
    figure: Figure
    note: str


def create_axes(column_count: int = 1, height: float = 3.6) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(plots.WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(1, column_count, squeeze=False)[0])


def add_legend(figure: Figure, axes: Axes) -> None:
    """Add the lines of `axes`. Labels are explicit, since matplotlib hides those starting `_`."""
    lines = [line for line in axes.lines if line.get_gid()]
    labels = [escape_controls(str(line.get_label())) for line in lines]
    figure.legend(lines, labels, loc="outside right upper", frameon=False)


def draw_line(axes: Axes, x: np.ndarray, y: np.ndarray, label: str, colour: str) -> None:
    marker = "o" if len(x) == 1 else ""
    axes.plot(x, y, color=colour, label=label, marker=marker, gid=f"line-{len(axes.lines)}")


def draw_band(axes: Axes, curves: Curves, label: str, colour: str) -> None:
    """Draw the trimmed mean ± standard deviation, dashed after the first run has ended."""
    x, values, measured = curves
    mean, std = compute_trimmed_mean(values), compute_trimmed_std(values)
    low, high = np.maximum(mean - std, values.min()), np.minimum(mean + std, values.max())
    axes.fill_between(x, low, high, color=colour, alpha=0.13, linewidth=0)
    draw_line(axes, x[measured], mean[measured], label, colour)
    padded = slice(max(measured.sum() - 1, 0), None)
    axes.plot(x[padded], mean[padded], color=colour, linestyle="--")


def draw_scores(axes: Axes, results: Sequence[VariantResults], axis: str, unit: float = 1) -> None:
    """Plot each variant's evaluation scores against `axis` ("steps" or "episodes") / `unit`."""
    for result, colour in zip(results, cycle(PALETTE)):
        if not result.scored_runs:
            continue
        label = result.variant.label
        axes.set_ylabel(result.measure)
        if result.learns:
            curves = result.get_curves(axis)
            draw_band(axes, curves._replace(x=curves.x / unit), label, colour)
        else:
            mean_score = compute_trimmed_mean(result.get_last_scores()).item()
            axes.axhline(mean_score, color=colour, label=label, linestyle=":", gid="level")


def _plot_scores(results: Sequence[VariantResults], axis: str) -> Figure:
    figure, (axes,) = create_axes()
    draw_scores(axes, results, axis)
    axes.set_xlabel(f"training {axis}")
    add_legend(figure, axes)
    return figure


def _plot_solve_times(results: Sequence[VariantResults], axis: str) -> Figure:
    figure, (axes,) = create_axes(height=0.8 + 0.3 * len(results))
    for row, result in enumerate(results):
        times = result.get_solve_times(axis)
        run_lengths = np.array([getattr(run, axis) for run in result.runs])
        rows, solved = row + np.linspace(-0.2, 0.2, len(times)), np.isfinite(times)
        axes.plot(times[solved], rows[solved], ".", color=PALETTE[0], alpha=0.6)
        axes.plot(run_lengths[~solved], rows[~solved], ">", color=PALETTE[1], fillstyle="none")
        median_time, low, high = bootstrap_interval(compute_median, times)
        axes.hlines(row, min(low, run_lengths.max()), min(high, run_lengths.max()), plots.GREY)
        axes.plot(median_time, row, "|", color="black", markersize=13)
    axes.set_yticks(range(len(results)), [escape_controls(each.variant.label) for each in results])
    axes.set(xlabel=f"training {axis} to solve", ylim=(len(results) - 0.5, -0.5))
    axes.set_xlim(left=0)
    return figure


def _paginate(
    results: list[VariantResults], size: int
) -> Iterator[tuple[int, list[VariantResults]]]:
    return enumerate((results[i : i + size] for i in range(0, len(results), size)), 1)


def create_figures(results: Sequence[VariantResults], axis: str) -> Iterator[ReportFigure]:
    """Yield each task's learning curves and times to solve, paginated to stay legible."""
    for number, task in enumerate(dict.fromkeys(each.variant.task for each in results), 1):
        task_results = [each for each in results if each.variant.task == task and each.scored_runs]
        for page, page_results in _paginate(task_results, len(PALETTE)):
            figure = _plot_scores(page_results, axis)
            name = f"task{number}-scores{page}"
            yield ReportFigure(name, f"{task}: evaluations", figure, BAND_CAPTION)
        task_results = [
            each
            for each in task_results
            if each.finished_count and each.is_solvable and each.learns
        ]
        for page, page_results in _paginate(task_results, MAX_ROWS):
            figure = _plot_solve_times(page_results, axis)
            name = f"task{number}-solving{page}"
            yield ReportFigure(name, f"{task}: {axis} to solve", figure, SOLVE_TIME_CAPTION)
