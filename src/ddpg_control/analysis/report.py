"""Reports runs in the terminal, and as a self-contained HTML page with a CSV file."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from ddpg_control.analysis.run import Curve, Run
from ddpg_control.analysis.tables import (
    Limit,
    Table,
    build_difference_table,
    build_size_table,
    build_step_table,
    build_summary_table,
    build_tracking_table,
    format_steps_csv,
    format_tolerances,
)
from ddpg_control.analysis.verdict import Verdict, compute_differences, judge_runs
from ddpg_control.files import write_atomic
from ddpg_control.text import escape_controls

RICH_STYLES = {"": "", "best": "bold", "broken": "red"}
MAX_PRINTED_STEPS, MAX_PRINTED_COLUMNS = 40, 4


def print_table(table: Table) -> None:
    rich_table = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False
    )
    for index, name in enumerate(table.header):
        rich_table.add_column(
            Text(name), justify="left" if index in table.left_aligned else "right", overflow="fold"
        )
    for row in table.rows:
        rich_table.add_row(*(Text(cell.text, RICH_STYLES[cell.style]) for cell in row))
    Console().print(Text(table.title, "bold"), rich_table, "")


def print_notes(title: str, facts: Mapping[str, str], findings: Sequence[str]) -> None:
    console = Console(soft_wrap=True)
    console.print(Text(title, "bold"))
    for name, fact in facts.items():
        console.print(Text(escape_controls(f"  {name}: {fact}")))
    for finding in findings:
        console.print(Text(escape_controls(f"  ! {finding}"), "yellow"))
    console.print()


def print_verdict(verdict: Verdict) -> None:
    console, (headline, *rest) = Console(soft_wrap=True), verdict.lines
    console.print(Text(escape_controls(f"Verdict: {headline}"), "bold"))
    for line in (*rest, *verdict.notes):
        console.print(Text(escape_controls(f"  {line}")))
    console.print()


def print_summary(runs: Sequence[Run], limit: Limit | None = None) -> None:
    """Print the summary table and the tolerances. Every run must have steps."""
    print_table(build_summary_table(runs, limit))
    print(format_tolerances(runs[0].summary.axis), end="\n\n")


def print_report(runs: Sequence[Run], limit: Limit | None = None) -> None:
    """Print the verdict, the tables, and each run's facts and findings."""
    has_many_runs = len(runs) > MAX_PRINTED_COLUMNS
    print_verdict(judge_runs(runs))
    if step_runs := [run for run in runs if run.steps]:
        print_summary(step_runs, limit)
        if len(step_runs) == 1 and len(step_runs[0].steps) <= MAX_PRINTED_STEPS:
            print_table(build_step_table(step_runs[0]))
        elif not has_many_runs:  # A column per run would not fit the terminal.
            print_table(build_size_table(step_runs, limit))
        if (tracking := build_tracking_table(step_runs)).rows:
            print_table(tracking)
        if comparisons := compute_differences(step_runs):
            print_table(build_difference_table(comparisons))
    for run in runs:
        if run.findings or (run.facts and not has_many_runs):
            print_notes(run.label, {} if has_many_runs else run.facts, run.findings)


def render_page(template: str, **context: object) -> str:
    """Render a file of templates/. Values are HTML-escaped unless it marks them `safe`."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ddpg_control.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["escape_controls"] = escape_controls
    return environment.get_template(template).render(context)


def write_report(
    directory: Path,
    runs: Sequence[Run],
    limit: Limit | None = None,
    learning_curve: Curve | None = None,
    title: str = "Step responses",
    template: str = "report.html",
    verdict: Verdict | None = None,
    context: Mapping[str, object] | None = None,
) -> Path:
    """Write `report.html`, whose path is returned, and `steps.csv` if there are steps.

    Args:
        template: `report.html`, or a template that extends it.
        verdict: By default, that of `runs`.
        context: Additional template variables.
    """
    from ddpg_control.analysis import plots

    colours = plots.assign_colours(runs)
    step_runs = [run for run in runs if run.steps]
    has_commands = any(len(response.command) for run in runs for response in run.responses)
    page = render_page(
        template,
        **(context or {}),
        title=title,
        verdict=verdict or judge_runs(runs),
        runs=runs,
        step_runs=step_runs,
        run_colours=colours,
        limit=limit,
        summary=step_runs and build_summary_table(step_runs, limit),
        tolerances=step_runs and format_tolerances(step_runs[0].summary.axis),
        tracking=build_tracking_table(step_runs),
        differences=build_difference_table(compute_differences(step_runs)),
        sizes=step_runs and build_size_table(step_runs, limit),
        step_tables={run: build_step_table(run) for run in step_runs},
        responses=step_runs and plots.plot_steps(step_runs, colours, plot_commands=False),
        commands=has_commands and plots.plot_steps(step_runs, colours, plot_commands=True),
        learning=learning_curve
        and plots.plot_curves([learning_curve], plots.COLOURS["ddpg"], "training steps"),
        overviews={
            run: plots.plot_curves(run.overview, colours[run], "seconds")
            for run in runs
            if run.overview
        },
    )
    if step_runs:
        write_atomic(directory / "steps.csv", format_steps_csv(step_runs))
    write_atomic(directory / "report.html", page)
    return directory / "report.html"
