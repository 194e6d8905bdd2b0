"""A run's learning curve, written directly as SVG.

With matplotlib, importing and drawing these two plots takes 0.39 s of CPU time. That would add 23%
to the 1.66 s of `train --task cartpole --until-solved`, which uses matplotlib for nothing else.
"""

import math
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

import numpy as np

WIDTH, HEIGHT, LEFT_MARGIN, TOP_MARGIN, PANEL_WIDTH = 360, 240, 80, 20, 460
"""In pixels. `PANEL_WIDTH` includes the margins and labels."""


class Series(NamedTuple):
    x_label: str
    y_label: str
    points: Sequence[tuple[float, float]]
    has_markers: bool = False


def _compute_ticks(values: np.ndarray) -> np.ndarray:
    """Return multiples of 1, 2 or 5 times a power of 10 that span `values`."""
    low, high = (values.min(), values.max()) if len(values) else (0, 1)
    if high - low <= 1e-5 * abs(high):
        low, high = low - (abs(low) / 2 or 1), high + (abs(high) / 2 or 1)
    min_step = (high - low) / 5
    candidates = np.array([1, 2, 5, 10]) * 10.0 ** math.floor(math.log10(min_step))
    step = candidates[candidates >= min_step].min()
    return step * np.arange(math.floor(low / step), math.ceil(high / step) + 1)


def _render_panel(series: Series) -> Iterator[str]:
    points = np.array(series.points, float).reshape(-1, 2)
    points = points[np.isfinite(points).all(1)]
    xs, ys = points[:, 0], points[:, 1]
    x_ticks, y_ticks = _compute_ticks(xs), _compute_ticks(ys)
    for tick, x in zip(x_ticks, np.linspace(0, WIDTH, len(x_ticks)), strict=True):
        yield f'<path d="M{x:g} 0v{HEIGHT}" stroke="#ddd"/>'
        yield f'<text x="{x:g}" y="{HEIGHT + 18}">{tick:g}</text>'
    for tick, y in zip(y_ticks, np.linspace(HEIGHT, 0, len(y_ticks)), strict=True):
        yield f'<path d="M0 {y:g}h{WIDTH}" stroke="#ddd"/>'
        yield f'<text x="-6" y="{y + 4:g}" text-anchor="end">{tick:g}</text>'
    yield f'<text x="{WIDTH / 2}" y="{HEIGHT + 40}">{escape(series.x_label)}</text>'
    yield f'<text transform="rotate(-90)" x="{-HEIGHT / 2}" y="-58">{escape(series.y_label)}</text>'
    xs = np.interp(xs, x_ticks[[0, -1]], (0, WIDTH))
    ys = np.interp(ys, y_ticks[[0, -1]], (HEIGHT, 0))
    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
    yield f'<polyline points="{line}" fill="none" stroke="#1f77b4"/>'
    if series.has_markers or len(xs) == 1:
        for x, y in zip(xs, ys, strict=True):
            yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="#1f77b4"/>'


def render_svg(*all_series: Series) -> str:
    """Return an SVG document with one plot for each series, side by side."""
    width, height = len(all_series) * PANEL_WIDTH + TOP_MARGIN, HEIGHT + LEFT_MARGIN
    panels = "".join(
        f'<g transform="translate({LEFT_MARGIN + index * PANEL_WIDTH} {TOP_MARGIN})">'
        f"{''.join(_render_panel(series))}</g>"
        for index, series in enumerate(all_series)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'font-family="sans-serif" font-size="12" text-anchor="middle">'
        f'<rect width="100%" height="100%" fill="white"/>{panels}</svg>\n'
    )
