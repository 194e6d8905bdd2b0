"""Reports an arm's errors in the terminal, as JSON and as an HTML page."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ddpg_control.analysis.report import print_notes, print_table, render_page
from ddpg_control.analysis.run import decimate_curve
from ddpg_control.analysis.servo.error_split import (
    BACKLASH,
    CAUSES,
    DEAD_BAND,
    LAG,
    OTHER,
    SAG,
    JointError,
    compute_rms,
)
from ddpg_control.analysis.servo.tables import (
    CAUSE_LABELS,
    build_cause_table,
    build_value_table,
    format_distance,
    get_display_unit,
)
from ddpg_control.analysis.tables import Table
from ddpg_control.files import write_atomic
from ddpg_control.recordings.servo.log import ServoLog
from ddpg_control.text import escape_controls

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = {LAG: "#1668c9", SAG: "#e0701a", DEAD_BAND: "#1c9a6c", BACKLASH: "#7d52c4"}
DETAIL_S = 8.0
MIN_ADVISED_FRACTION = 0.2
"""A cause gets its advice if it is at least this fraction of the arm's error."""
ADVICE = {
    LAG: "Lag is removed by commanding ahead, best with a planned trajectory as the preview.",
    SAG: "Sag is removed by an offset that depends on the pose. Record with the usual payload.",
    DEAD_BAND: "Dead band includes friction. A higher servo gain or a smaller dead zone lowers it.",
    BACKLASH: "Backlash is removed by an offset that changes sign when the joint reverses.",
    OTHER: "Much is unexplained: look in the plots for contact, saturation or a changed payload.",
}


class ArmAnalysis(NamedTuple):
    log: ServoLog
    joints: Sequence[JointError]
    next_command: str
    """The `autotune` command for the same recordings, or empty if they are too short for it."""

    @property
    def has_offsets(self) -> bool:
        return not np.allclose(self.log.references, self.log.commands, rtol=0, atol=1e-6)

    @property
    def tables(self) -> list[Table]:
        return [build_cause_table(self.joints, self.has_offsets), build_value_table(self.joints)]

    @property
    def lines(self) -> list[str]:
        """The headline, then the advice."""
        worst = max(self.joints, key=lambda joint: compute_rms(joint.tracking_error))
        error = format_distance(compute_rms(worst.tracking_error), worst.unit)
        weights = [compute_rms(joint.servo_error) ** 2 for joint in self.joints]
        if not (self.next_command and any(weights)):
            return [f"{worst.name} has the largest RMS error, {error}."]
        headline = f"{worst.name} has the largest RMS error, {error}"
        if self.has_offsets:
            servo_error = format_distance(compute_rms(worst.servo_error), worst.unit)
            headline += f". Its commands are offset, and its servo is {servo_error} from them"
        by_joint = [list(joint.fractions.values()) for joint in self.joints]
        fractions = dict(zip(CAUSES, np.average(by_joint, 0, weights), strict=True))
        causes = sorted(CAUSES, key=lambda cause: -fractions[cause])
        advice = [ADVICE[cause] for cause in causes if fractions[cause] >= MIN_ADVISED_FRACTION]
        summary = f"Over all joints: {describe_fractions(fractions)}."
        return [
            f"{headline}: {describe_fractions(worst.fractions)}.",
            *[summary] * (len(weights) > 1),
            *advice,
        ]

    @property
    def next_step(self) -> str:
        if not self.next_command:
            return "Next, record a minute in which every joint moves, at several speeds."
        return "Next, fit a model and tune the controllers that remove these errors:"

    def to_json(self) -> dict[str, object]:
        return {
            "task": "servo",
            "verdict": " ".join(self.lines),
            "next_step": f"{self.next_step} {self.next_command}".strip(),
            "duration_s": self.log.duration_s,
            "period": self.log.period,
            "joints": {joint.name: joint.to_json() for joint in self.joints},
            "findings": self.log.findings,
        }


def describe_fractions(fractions: dict[str, float]) -> str:
    """The causes of at least 5%, largest first."""
    ranked = sorted(fractions.items(), key=lambda item: -item[1])
    return ", ".join(f"{x:.0%} {CAUSE_LABELS[cause]}" for cause, x in ranked if x >= 0.05) or "none"


def print_analysis(analysis: ArmAnalysis) -> None:
    headline, *advice = map(escape_controls, analysis.lines)
    print(f"Verdict: {headline}", *advice, analysis.next_step, sep="\n  ")
    print(escape_controls(f"    {analysis.next_command}"), end="\n\n")
    for table in analysis.tables:
        print_table(table)
    print_notes("Signals", analysis.log.facts, analysis.log.findings)


def _select_detail_rows(log: ServoLog, joint: JointError) -> slice:
    """The `DETAIL_S` of one segment with the largest servo error."""
    count = round(DETAIL_S / log.period)
    windows = [
        slice(start, min(start + count, rows.stop))
        for rows in log.segments
        for start in range(rows.start, max(rows.stop - count, rows.start) + 1, count // 2)
    ]
    sizes = np.abs(joint.servo_error)
    return max(windows, key=lambda rows: sizes[rows].sum())


def plot_errors(analysis: ArmAnalysis) -> "Figure":
    """For each joint, the whole tracking error, and a detail of the servo error with its parts."""
    from ddpg_control.analysis import plots

    time = analysis.log.time
    figure, panels = plots.create_panels(len(analysis.joints), 2, 1.9)
    for joint, overview, detail in zip(analysis.joints, panels[::2], panels[1::2], strict=True):
        (factor, symbol), rows = (
            get_display_unit(joint.unit),
            _select_detail_rows(analysis.log, joint),
        )
        overview.plot(
            *decimate_curve(time, factor * joint.tracking_error), color=plots.FOREGROUND, lw=0.7
        )
        overview.axvspan(*time[rows][[0, -1]], color=plots.GREY, alpha=0.2, linewidth=0)
        overview.set_title(escape_controls(f"{joint.name}: error ({symbol})"))
        detail.plot(
            time[rows], factor * joint.servo_error[rows], color=plots.FOREGROUND, label="measured"
        )
        for (cause, colour), part in zip(COLOURS.items(), joint.parts, strict=False):
            detail.plot(
                time[rows], factor * part[rows], color=colour, lw=1, label=CAUSE_LABELS[cause]
            )
        detail.legend(
            loc="lower left",
            bbox_to_anchor=(0, 0.95),
            ncols=5,
            frameon=False,
            handlelength=1,
            columnspacing=1,
        )
    for panel in panels[-2:]:
        panel.set_xlabel("seconds")
    return figure


def write_analysis(directory: Path, analysis: ArmAnalysis) -> Path:
    """Write `report.html`, and return its path."""
    from ddpg_control.analysis import plots

    figure = plots.apply_style(lambda: plots.render_svg(plot_errors(analysis)))()
    page = render_page(
        "servo_errors.html", title="The arm's tracking error", analysis=analysis, figure=figure
    )
    write_atomic(directory / "report.html", page)
    return directory / "report.html"
