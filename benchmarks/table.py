"""Formats a benchmark's samples as rows of a Markdown table."""

from collections.abc import Sequence
from typing import NamedTuple

Sample = dict[str, float]
"""Measurements by name. A training run adds `NAME solved` and `NAME steps`."""

HEADER = "| Measure | Ours | Peer | Ratio | Target | Result |\n|---|---|---|---|---|---|"
RATE = "/s"


class Row(NamedTuple):
    title: str
    unit: str
    ours: str = "ours"
    peers: tuple[str, ...] = ()
    faster: float | None = None
    """Target: the minimum speedup over the best peer."""
    within: float | None = None
    """Target: the maximum ratio of our cost to the peer's."""
    under: float | None = None
    """Target: an upper bound in the row's unit."""


class Measurement(NamedTuple):
    is_unsolved: bool
    """Training stopped before reaching the goal, so the value is only a lower bound."""
    value: float
    steps: float | None

    def format_value(self, unit: str) -> str:
        text = f"{self.value:,.0f} {unit}" if self.value >= 99.95 else f"{self.value:#.3g} {unit}"
        text += f", {self.steps:,.0f} steps" if self.steps else ""
        return f"not reached in {text}" if self.is_unsolved else text


def compute_median(samples: Sequence[Sample], name: str) -> Measurement:
    """The median value and the median step count. Unsolved runs rank last."""
    measurements = sorted(
        Measurement(not each.get(f"{name} solved", True), each[name], each.get(f"{name} steps"))
        for each in samples
    )
    by_steps = sorted(measurements, key=lambda each: (each.is_unsolved, each.steps or 0))
    index = len(measurements) // 2
    return measurements[index]._replace(steps=by_steps[index].steps)


def format_row(row: Row, samples: Sequence[Sample]) -> str:
    """Format `row` from the medians of `samples`, with its ratio, target and result."""
    ours = compute_median(samples, row.ours)
    peers = [compute_median(samples, name) for name in row.peers]
    ratio, target, met = "", "", None
    if row.under:
        target, met = f"under {row.under:g} {row.unit}", ours.value < row.under
    if peers:
        exponent = -1 if row.unit == RATE else 1
        speedup, is_lower_bound = min(
            ((peer.value / ours.value) ** exponent, peer.is_unsolved) for peer in peers
        )
        if row.within or row.unit == "MB":
            ratio = f"{1 / speedup:.2f}× as much"
        else:
            ratio = "over " * is_lower_bound + f"{speedup:.2f}× faster"
        if row.within:
            target, met = f"within {row.within:g}×", 1 / speedup <= row.within
        if row.faster:
            target, met = f"{row.faster:g}× faster", speedup >= row.faster
            met = None if is_lower_bound and not met else met
    if ours.is_unsolved:
        ratio, met = "", False
    result = "" if not target else {True: "met", False: "missed", None: "undecided"}[met]
    peer_cells = (
        f"{name}: {peer.format_value(row.unit)}"
        for name, peer in zip(row.peers, peers, strict=True)
    )
    cells = row.title, ours.format_value(row.unit), "; ".join(peer_cells), ratio, target, result
    return f"| {' | '.join(cells)} |"
