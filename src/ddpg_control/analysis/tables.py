"""Tables of run metrics, shared by the terminal, HTML and CSV output."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ddpg_control.analysis.metrics import StepMetrics
from ddpg_control.analysis.pairing import MIN_PAIR_COUNT, Difference
from ddpg_control.analysis.run import Run
from ddpg_control.analysis.summary import Summary, group_by_size
from ddpg_control.control.axis import Axis
from ddpg_control.text import escape_controls

LIMIT_LABEL = "time-optimal limit"
Limit = Mapping[str, float]
"""The minimum possible settling time by step size, keyed as in `Summary.settling_by_step_s`."""


class Cell(NamedTuple):
    text: str
    style: str = ""
    """`best`, `broken` (a violated tolerance) or empty."""


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[Cell]]
    left_aligned: tuple[int, ...] = (0,)
    """The indices of the text columns, which are left-aligned."""


def _format_cell(
    value: float | None, template: str, limit: float = np.inf, missing: str = "–"
) -> Cell:
    if value is None:
        return Cell(missing)
    return Cell(template.format(value), "broken" if value > limit else "")


def _count_decimals(size: float, minimum: int) -> int:
    """Return the decimal places that show two significant digits of `size`."""
    return max(minimum, 1 - math.floor(math.log10(size))) if 0 < size < math.inf else minimum


def _build_quality_cells(metrics: StepMetrics | Summary) -> list[Cell]:
    axis, tolerances = metrics.axis, metrics.axis.tolerances
    step = metrics.worst_overshoot_step if isinstance(metrics, Summary) else metrics
    error, max_error = metrics.steady_error * axis.scale, tolerances.steady_error * axis.scale
    return [
        Cell(f"{metrics.overshoot_pct:.1f}%", "broken" if step.overshoot_ratio > 1 else ""),
        _format_cell(error, f"{{:.{_count_decimals(max_error, 2)}f}}{axis.symbol}", max_error),
        _format_cell(
            metrics.jitter,
            f"{{:.{_count_decimals(tolerances.jitter, 3)}f}}{axis.command_symbol}",
            tolerances.jitter,
        ),
    ]


def format_tolerances(axis: Axis) -> str:
    tolerances = axis.tolerances
    overshoot = (
        f"up to {tolerances.overshoot_pct:g}%" if tolerances.overshoot_pct else "inside that band"
    )
    unit = axis.command_symbol or " (in the command's own unit)"
    return (
        f"Tolerances: settle within {tolerances.band_pct:g}% of the step or "
        f"{axis.format_value(tolerances.band)}, overshoot {overshoot}, steady error up to "
        f"{axis.format_value(tolerances.steady_error)}, "
        f"command jitter up to {tolerances.jitter:.3g}{unit}."
    )


def build_difference_table(comparisons: Sequence[Difference]) -> Table:
    rows = []
    for difference in comparisons:
        cells = ["too few steps", "–", "–"]
        if difference.pair_count >= MIN_PAIR_COUNT:
            saved = f"{difference.saved_s:.3f} s ({difference.saved_fraction:.0%})"
            cells = [
                saved,
                "{:z.3f} to {:z.3f} s".format(*difference.interval_s),
                "yes" if difference.is_significant else "no",
            ]
        texts = difference.faster.label, difference.slower.label, str(difference.pair_count), *cells
        rows.append([Cell(text) for text in texts])
    header = ["Faster", "Slower", "Steps", "Time\nsaved", "95%\ninterval", "Clear\nlead"]
    return Table("Differences in settling time", header, rows, left_aligned=(0, 1))


def build_summary_table(runs: Sequence[Run], limit: Limit | None) -> Table:
    header = ["", "Mean\nsettling", "Worst\novershoot", "Worst steady\nerror", "Command\njitter"]
    rows = []
    for run in runs:
        summary = run.summary
        settled_count = sum(step.settling_s is not None and not step.takeover for step in run.steps)
        settled = Cell(
            f"{settled_count} of {summary.steps}", "broken" if settled_count < summary.steps else ""
        )
        time = _format_cell(summary.settling_s, "{:.3f} s")
        rows.append([Cell(run.label), time, *_build_quality_cells(summary), settled])
    if limit:
        time = _format_cell(float(np.mean(list(limit.values()))), "{:.3f} s")
        rows.append([Cell(LIMIT_LABEL), time, *[Cell("")] * 4])
    return Table("Step test", [*header, "Steps\nsettled"], rows)


def build_size_table(runs: Sequence[Run], limit: Limit | None) -> Table:
    """One row per step size, since a recording can have any number of sizes."""
    step_runs = [run for run in runs for _ in run.steps]
    steps = [step for run in runs for step in run.steps]
    rows = []
    for size, group in group_by_size(steps).items():
        times = [
            [steps[i].effective_settling_s for i in group if step_runs[i] is run] for run in runs
        ]
        means = [round(float(np.mean(run_times)), 3) if run_times else None for run_times in times]
        known = [mean for mean in means if mean is not None]
        cells = [_format_cell(mean, "{:.3f} s") for mean in means]
        if len(known) > 1 and known.count(min(known)) == 1:
            best = means.index(min(known))
            cells[best] = cells[best]._replace(style="best")
        limit_cells = [_format_cell(limit.get(size), "{:.3f} s")] if limit else []
        rows.append([Cell(f"{size}{steps[0].axis.symbol}"), *cells, *limit_cells])
    header = ["Step", *(run.label for run in runs), *([LIMIT_LABEL] if limit else [])]
    return Table("Mean settling by step size", header, rows)


def build_tracking_table(runs: Sequence[Run]) -> Table:
    """The table has no rows unless every run has tracking-test results."""
    rows = []
    for path in runs[0].paths if runs and all(run.paths for run in runs) else ():
        results = [run.paths[path] for run in runs]
        errors = [result.axis.format_value(result.rms_error) for result in results]
        lags = [f"{result.lag_s:z.2f} s" for result in results]
        rows += [list(map(Cell, row)) for row in ([path, "RMS error", *errors], ["", "lag", *lags])]
    header = ["Setpoint", "", *(run.label for run in runs)]
    return Table("Following a moving setpoint", header, rows, left_aligned=(0, 1))


def build_step_table(run: Run) -> Table:
    rows = []
    for step in run.steps:
        settling = _format_cell(step.settling_s, "{:.3f} s", missing="not settled")
        if step.takeover or step.settling_s is None:
            settling = Cell("taken over" if step.takeover else settling.text, "broken")
        display_size = step.size * step.axis.scale
        size = Cell(f"{display_size:+.{_count_decimals(abs(display_size), 1)}f}{step.axis.symbol}")
        rows.append(
            [size, _format_cell(step.rise_s, "{:.3f} s"), settling, *_build_quality_cells(step)]
        )
    header = ["Step", "Rise", "Settling", "Overshoot", "Steady error", "Jitter"]
    return Table(f"Every step of {run.phrase}", header, rows)


def _escape_cell(value: object) -> object:
    """Prefix a quote to text that a spreadsheet would evaluate as a formula."""
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(tuple("=+-@")) + escape_controls(value)


def format_steps_csv(runs: Sequence[Run]) -> str:
    """One row per step. An empty cell means undefined."""
    rows = [
        {"run": run.name, "controller": run.controller, "step": number, **step.to_json()}
        for run in runs
        for number, step in enumerate(run.steps, 1)
    ]
    return format_csv(rows)


def format_csv(rows: Sequence[Mapping[str, object]]) -> str:
    """`rows` must be non-empty, and all have the same keys in the same order."""
    text = io.StringIO()
    csv.writer(text).writerows([list(rows[0]), *(map(_escape_cell, row.values()) for row in rows)])
    return text.getvalue()
