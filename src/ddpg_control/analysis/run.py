"""One controller's responses, from a simulation or a bag: the input of verdicts and reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ddpg_control.analysis.metrics import StepMetrics, measure_steps
from ddpg_control.analysis.summary import Summary, summarise_steps
from ddpg_control.analysis.tracking import Tracking
from ddpg_control.control.response import StepResponse
from ddpg_control.text import escape_controls

MAX_PLOT_POINTS = 2000
POLICY = "ddpg"
CONTROLLERS = {"pid": "PID", "braking": "braking curve", POLICY: "DDPG policy"}


def decimate_curve(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Reduce a signal to about `MAX_PLOT_POINTS`, keeping each segment's minimum and maximum."""
    if len(y) <= MAX_PLOT_POINTS:
        return x, y
    width = 2 * len(y) // MAX_PLOT_POINTS
    segments = y[: len(y) // width * width].reshape(-1, width)
    starts = np.arange(len(segments)) * width
    extremes = [starts + segments.argmin(axis=1), starts + segments.argmax(axis=1)]
    selected = np.unique(np.concatenate([[0, len(y) - 1], *extremes]))
    return x[selected], y[selected]


class Curve(NamedTuple):
    """`values` against time or training steps `x`, with an axis label."""

    x: Sequence[float] | np.ndarray
    values: Sequence[float] | np.ndarray
    label: str
    reference: "Curve | None" = None
    """The setpoint or command, drawn in the same panel."""


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    responses: Sequence[StepResponse]
    controller: str = ""
    """A key of `CONTROLLERS`, where known."""
    findings: Sequence[str] = ()
    """Warnings that affect the validity of the metrics."""
    facts: dict[str, str] = field(default_factory=dict)
    """Metadata on the data's source, by label."""
    overview: Sequence[Curve] = ()
    """Signals over the whole run, against time in seconds."""
    repeats: int = 1
    """The number of repetitions of the test in `responses`, each with different noise."""
    paths: Mapping[str, Tracking] = field(default_factory=dict)
    """The result of each path of the tracking test, by the path's description."""
    tracking: Tracking | None = None
    """The result on a recorded moving setpoint, if there was one."""
    command_response: str = ""
    """The response of the motion to the commands, as a verb phrase."""
    margin_faults: tuple[str, ...] = ()
    """Tolerances violated in the margin test; see `Summary.margin_faults`."""

    @cached_property
    def steps(self) -> list[StepMetrics]:
        return measure_steps(self.responses)

    @cached_property
    def summary(self) -> Summary:
        """Requires at least one step."""
        return summarise_steps(self.steps, self.repeats)._replace(margin_faults=self.margin_faults)

    @property
    def label(self) -> str:
        controller_label = CONTROLLERS.get(self.controller)
        if controller_label and self.name.lower() in (self.controller, controller_label.lower()):
            return controller_label
        return escape_controls(
            f"{self.name} ({controller_label})" if controller_label else self.name
        )

    @property
    def phrase(self) -> str:
        """The label as a noun phrase: "the PID", or else the recording's name."""
        if self.label not in CONTROLLERS.values():
            return self.label
        return (
            "the braking-curve controller" if self.controller == "braking" else f"the {self.label}"
        )

    @property
    def subject(self) -> str:
        """The `phrase` at the start of a sentence. A file's name keeps its case."""
        return self.phrase if self.phrase == self.label else f"T{self.phrase[1:]}"
