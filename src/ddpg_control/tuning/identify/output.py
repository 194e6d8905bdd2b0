"""Outputs an identification result: to the terminal, as a robot file and as an HTML page."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.text import Text
from ruamel.yaml import CommentedMap

from ddpg_control.analysis.report import print_notes, print_table, render_page
from ddpg_control.analysis.run import decimate_curve
from ddpg_control.analysis.tables import Cell, Table
from ddpg_control.errors import InputError
from ddpg_control.files import check_output_file, write_atomic, write_yaml
from ddpg_control.sim.residual_file import save_residual
from ddpg_control.text import escape_controls
from ddpg_control.tuning.identify.result import (
    IdentificationResult,
    LearnedModel,
    NoFitError,
    Trace,
)

MEASURED_COLOR, EXPECTED_COLOR, LEARNED_COLOR = "#1b2430", "#1668c9", "#d9480f"
HOLDOUT_COLOR, EXCLUDED_COLOR = "#fdebc4", "#f5c4c4"
MAX_LISTED_SEGMENTS = 12
NO_FIT_TITLE = "No model could be fitted"
DESCRIPTIONS = {
    "gain": "achieved ÷ commanded rate",
    "lag_s": "time constant",
    "delay_s": "dead time",
    "rate_limit": "maximum rate",
    "accel_limit": "maximum acceleration",
    "dead_band": "minimum effective command",
    "wheel_speed_limit": "maximum speed of each wheel",
    "track": "distance between the wheels",
    "slip": "loss of gain with speed",
    "max_yaw_rate": "limit on commands",
    "max_yaw_accel": "limit on their derivative",
    "max_speed": "limit on forward speed",
    "inertia": "effort ÷ acceleration",
    "viscous": "effort ÷ velocity",
    "coulomb": "effort of dry friction",
    "gravity": "effort at the horizontal",
    "down": "equilibrium position",
    "offset": "effort of a constant load",
} | {f"{name}_noise": "standard deviation" for name in ("heading", "rate", "position", "velocity")}


def _build_table(result: IdentificationResult) -> Table:
    rows = []
    for name, unit in result.units.items():
        value, uncertainty = result.values[name], result.values["uncertainty"].get(name)
        interval = f"±{uncertainty:.2g}" if uncertainty else ""
        cells = (
            name,
            "none" if value is None else f"{value:.3g} {unit}".strip(),
            "undetermined" if name in result.undetermined else interval,
            DESCRIPTIONS[name],
        )
        rows.append([Cell(text) for text in cells])
    return Table(
        "Fitted values", ["", "Value", "95% interval", "Meaning"], rows, left_aligned=(0, 3)
    )


def _describe_fit(result: IdentificationResult) -> list[str]:
    segments = result.trace.outliers
    lines = [f"Left out {start:.1f} to {end:.1f} s: {reason}." for start, end, reason in segments]
    if len(lines) > MAX_LISTED_SEGMENTS:
        lines[MAX_LISTED_SEGMENTS:] = [
            f"The plot shows {len(lines) - MAX_LISTED_SEGMENTS} more that were left out."
        ]
    return [
        *result.validation,
        *lines,
        *(f"{name} is undetermined: {reason}." for name, reason in result.undetermined.items()),
    ]


def print_result(result: IdentificationResult) -> None:
    Console(soft_wrap=True).print(
        Text(result.headline, "bold red" if result.fit_warnings else "bold")
    )
    print(*(f"  {line}" for line in _describe_fit(result)), "", sep="\n")
    print_table(_build_table(result))
    print_notes("What was read", result.facts, result.findings)


def render_figure(trace: Trace) -> tuple[str, dict[str, str]]:
    """Return the plot as SVG, and the color of each legend entry."""
    from ddpg_control.analysis import plots

    legend = {"measured": MEASURED_COLOR, trace.expected_label: EXPECTED_COLOR}

    @plots.apply_style
    def draw_figure() -> str:
        figure, (signal_panel, error_panel) = plots.create_panels(2, height=2.6)
        signal_panel.plot(
            *decimate_curve(trace.time, trace.measured), color=MEASURED_COLOR, linewidth=2
        )
        signal_panel.plot(
            *decimate_curve(trace.time, trace.expected), color=EXPECTED_COLOR, linewidth=1
        )
        error_panel.plot(
            *decimate_curve(trace.time, trace.measured - trace.expected), color=plots.GREY
        )
        for panel, title in (
            (signal_panel, trace.title),
            (error_panel, f"Measured minus {trace.expected_label}"),
        ):
            if trace.holdout_start_s is not None:
                panel.axvspan(trace.holdout_start_s, trace.time[-1], color=HOLDOUT_COLOR, zorder=0)
                legend["held out, to test the fit"] = HOLDOUT_COLOR
            if trace.outliers:
                spans = [(start, end - start) for start, end, _ in trace.outliers]
                transform = panel.get_xaxis_transform()
                panel.broken_barh(
                    spans, (0, 1), transform=transform, color=EXCLUDED_COLOR, zorder=0.1
                )
                legend["left out"] = EXCLUDED_COLOR
            panel.set_title(title)
        error_panel.set_xlabel("seconds")
        return plots.render_svg(figure)

    with np.errstate(all="ignore"):
        return draw_figure(), legend


def _build_context(
    lines: list[str], trace: Trace, notes: object, values: Table | None
) -> dict[str, object]:
    svg, legend = render_figure(trace)
    return {"found": notes, "lines": lines, "values": values, "colours": legend, "figure": svg}


def build_page_context(result: IdentificationResult) -> dict[str, object]:
    """Return the template context that shows the fit."""
    lines = [result.headline, *_describe_fit(result)]
    context = _build_context(lines, result.trace, result, _build_table(result))
    if result.learned:
        context["figure"] = f"{context['figure']}{_render_learned(result.learned)}"
    return context


def _render_learned(learned: LearnedModel) -> str:
    """Plot both models' predictions of the held-out windows, one window after another."""
    from ddpg_control.analysis import plots

    @plots.apply_style
    def draw_figure() -> str:
        figure, (signal_panel, error_panel) = plots.create_panels(2, height=2.6)
        measured, *predicted = learned.displacements
        signal_panel.plot(measured, color=MEASURED_COLOR, linewidth=2, label="measured")
        styles = ("parametric model", EXPECTED_COLOR), ("learned model", LEARNED_COLOR)
        for values, (label, color) in zip(predicted, styles, strict=True):
            signal_panel.plot(values, color=color, linewidth=1, label=label)
            error_panel.plot(measured - values, color=color, linewidth=1)
        signal_panel.legend(ncols=3)
        signal_panel.set_title(f"Held-out displacement over {learned.horizon_s:.2g} s (SI units)")
        error_panel.set_title("Measured minus simulated")
        error_panel.set_xlabel("held-out window")
        return plots.render_svg(figure)

    return draw_figure()


def _write_page(page: Path, title: str, context: dict[str, object]) -> None:
    write_atomic(page, render_page("identified.html", title=title, **context))


def write_robot(result: IdentificationResult, robot_file: Path) -> None:
    """Write `robot_file`. The first line of its header states whether the fit is poor.

    A learned model is written beside it. Raises `InputError` if that file exists.
    """
    content = CommentedMap(result.robot.model_dump(mode="json", exclude_none=True))
    if result.residual:
        path = check_output_file(robot_file.with_suffix(".model.safetensors"))
        save_residual(result.residual, path)
        content["learned_model"] = {"file": path.name}
    header = [result.headline, "Fitted by ddpg-control identify.", *_describe_fit(result)]
    content.yaml_set_start_comment("\n".join(header))
    write_yaml(robot_file, content)


def write_page(result: IdentificationResult, page: Path) -> None:
    _write_page(page, f"Fitted model: {result.robot.name}", build_page_context(result))


def get_page_path(robot_file: Path) -> Path:
    """Return the path of the plot. It may overwrite a failed fit's page, so that a retry works."""
    page = robot_file.with_suffix(".fit.html")
    with suppress(OSError), page.open("rb") as file:
        if f"<title>{NO_FIT_TITLE}</title>".encode() in file.read(2000):
            return page
    return check_output_file(page)


@contextmanager
def plot_on_no_fit(page: Path) -> Iterator[None]:
    """On `NoFitError`, write its plot to `page` and raise an `InputError` that names `page`."""
    try:
        yield
    except NoFitError as error:
        notes = {"facts": {}, "findings": error.findings}
        _write_page(
            page, NO_FIT_TITLE, _build_context(["No fit.", str(error)], error.trace, notes, None)
        )
        lines = [str(error), *(f"  ! {escape_controls(finding)}" for finding in error.findings)]
        raise InputError("\n".join([*lines, escape_controls(f"Its plot is in {page}")])) from error
