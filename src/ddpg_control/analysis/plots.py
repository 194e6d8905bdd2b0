"""The report's figures, as SVG text."""

import io
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ddpg_control.analysis.run import Curve, Run, decimate_curve
from ddpg_control.analysis.summary import group_by_size
from ddpg_control.text import escape_controls

COLOURS = {"ddpg": "#1668c9", "pid": "#e0701a", "braking": "#1c9a6c"}
FALLBACK_COLOURS = ("#7d52c4", "#c93c6e", "#0f9bb0", "#8a7a12", "#5b6675")
GREY = "#7b8594"
FOREGROUND = "#2a3340"
WIDTH = 10.5
MAX_PANELS, MAX_LINES_PER_RUN = 9, 12
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ddpg_control",
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b9c0ca",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,
    "grid.color": "#eceff3",
    "xtick.color": "#5b6675",
    "ytick.color": "#5b6675",
    "lines.linewidth": 1.3,
}
apply_style = matplotlib.rc_context(STYLE)


def assign_colours(runs: Sequence[Run]) -> dict[Run, str]:
    """Return each run's colour. A controller type has the same colour in every report."""
    unassigned, fallbacks = dict(COLOURS), cycle(FALLBACK_COLOURS)
    return {run: unassigned.pop(run.controller, "") or next(fallbacks) for run in runs}


def create_panels(rows: int, columns: int = 1, height: float = 2.3) -> tuple[Figure, list[Axes]]:
    """Create a grid with rows of `height` inches. A layout engine would double the drawing time."""
    total = rows * height + 0.3
    figure = Figure(figsize=(WIDTH, total))
    margins = {"left": 0.07, "right": 0.99, "bottom": 0.5 / total, "top": 1 - 0.3 / total}
    grid = figure.subplots(
        rows,
        columns,
        squeeze=False,
        gridspec_kw={**margins, "hspace": 0.6 / (height - 0.6), "wspace": 0.2},
    )
    return figure, list(grid.flat)


def render_svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
    )
    return text.getvalue()[text.getvalue().index("<svg") :]


@apply_style
def plot_steps(runs: Sequence[Run], colours: dict[Run, str], *, plot_commands: bool) -> str:
    """Plot one panel per step size, with negative steps mirrored.

    With `plot_commands`, plot the commands of each run's first step instead of the responses.
    """
    rows = [
        (run, response, step)
        for run in runs
        for response, step in zip(run.responses, run.steps, strict=True)
    ]
    axis = rows[0][2].axis
    groups = group_by_size([step for _, _, step in rows])
    sizes = sorted(sorted(groups, key=lambda size: -len(groups[size]))[:MAX_PANELS], key=float)
    columns, line_count = min(len(sizes), 3), 1 if plot_commands else MAX_LINES_PER_RUN
    figure, axes = create_panels(-(-len(sizes) // columns), columns, 2.0 if plot_commands else 2.4)
    for unused in axes[len(sizes) :]:
        unused.remove()
    for panel_index, (size, panel) in enumerate(zip(sizes, axes, strict=False)):
        group = [rows[index] for index in groups[size]]
        median_size = float(np.median([abs(step.size) for _, _, step in group]))
        for run in runs:
            for _, response, step in [row for row in group if row[0] is run][:line_count]:
                if plot_commands:
                    line = decimate_curve(
                        response.command_times, response.command * np.sign(step.size)
                    )
                else:
                    scale = median_size * axis.scale / step.size
                    line = decimate_curve(response.time, response.displacement * scale)
                style = "steps-post" if plot_commands else "default"
                panel.plot(
                    *line, color=colours[run], alpha=0.85 if plot_commands else 0.6, drawstyle=style
                )
        max_hold_s = max(step.hold_s for _, _, step in group)
        max_settling_s = max(step.effective_settling_s for _, _, step in group)
        panel.set_xlim(
            0, max_hold_s if plot_commands else min(max_hold_s, 1.3 * max_settling_s + 0.3)
        )
        if not plot_commands:
            band = axis.tolerances.compute_band(median_size)
            low, high = ((median_size + side * band) * axis.scale for side in (-1, 1))
            panel.axhspan(low, high, color=GREY, alpha=0.22, linewidth=0)
        panel.set_title(f"{size}{axis.symbol} step")
        panel.locator_params(nbins=5)
        if panel_index % columns == 0:
            value_label = f"{axis.name} ({axis.symbol.strip()})"
            panel.set_ylabel(f"command ({axis.command_unit})" if plot_commands else value_label)
        if panel_index >= len(sizes) - columns:
            panel.set_xlabel("seconds")
    return render_svg(figure)


@apply_style
def plot_curves(curves: Sequence[Curve], colour: str, x_label: str) -> str:
    """Plot one panel per curve, with a shared x axis."""
    figure, axes = create_panels(len(curves), height=2.4 if len(curves) == 1 else 1.6)
    for curve, panel in zip(curves, axes, strict=True):
        panel.plot(*decimate_curve(np.asarray(curve.x), np.asarray(curve.values)), color=colour)
        if reference := curve.reference:
            line = decimate_curve(np.asarray(reference.x), np.asarray(reference.values))
            panel.plot(*line, color=FOREGROUND, linewidth=0.8, label=reference.label)
            panel.legend(loc="lower right", bbox_to_anchor=(1, 0.95), frameon=False)
        panel.set_title(escape_controls(curve.label))
        if panel is not axes[0]:
            panel.sharex(axes[0])
    axes[0].autoscale()
    axes[-1].set_xlabel(x_label)
    return render_svg(figure)
