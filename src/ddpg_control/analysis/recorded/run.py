"""A recorded run, and the measurements that every loop with one axis shares."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ddpg_control.analysis.paths import measure_recorded_tracking
from ddpg_control.analysis.run import Run
from ddpg_control.analysis.steps import (
    END_STATUSES,
    find_steps,
    measure_tracking_by_controller,
    parse_handovers,
)
from ddpg_control.analysis.tracking import Tracking
from ddpg_control.control.axis import Axis
from ddpg_control.recordings.heading.recording import (
    Recording,
)
from ddpg_control.recordings.signals import Signal, Signals, is_csv
from ddpg_control.safety.status import State, Status

MAX_GUARD_FINDINGS = 10


@dataclass(frozen=True, eq=False)
class BagRun(Run):
    controllers: Sequence[str] = ()
    """The active controller of each step."""
    tracking_by_controller: dict[str, Tracking] = field(default_factory=dict)
    """For each controller that followed a moving setpoint."""
    json_fields: dict[str, object] = field(default_factory=dict)
    """The JSON fields that describe the whole recording."""

    def split_runs(self) -> list[Run]:
        """Return one run per controller, so that a switch within a bag gives a comparison."""
        names = list(dict.fromkeys([*self.controllers, *self.tracking_by_controller]))
        if len(names) < 2:
            return [self]
        steps = list(zip(self.controllers, self.responses, strict=True))
        first, *rest = (
            Run(
                self.name,
                [step for controller, step in steps if controller == active_controller],
                active_controller,
                tracking=self.tracking_by_controller.get(active_controller),
            )
            for active_controller in names
        )
        return [
            replace(first, findings=self.findings, facts=self.facts, overview=self.overview),
            *rest,
        ]

    def to_json(self) -> dict[str, object]:
        steps = zip(self.steps, self.controllers, strict=True)
        return {
            "name": self.name,
            "controller": self.controller or None,
            **self.json_fields,
            "tracking": self.tracking and self.tracking.to_json(),
            "tracking_by_controller": {
                name: tracking.to_json() for name, tracking in self.tracking_by_controller.items()
            },
            "findings": list(self.findings),
            "steps": [
                {**step.to_json(), "controller": controller or None} for step, controller in steps
            ],
            "summary": self.summary.to_json() if self.steps else None,
        }


def _list_guard_findings(guard: Signal) -> Iterator[str]:
    """Report stops and takeovers, except those before the robot first drives."""
    statuses = [Status.parse(text) for text in guard.values]
    first = next((index for index, status in enumerate(statuses) if status.is_driving), 0)
    events = [
        f"At {time:.2f} s the guard reports '{str(status)[:200]}'."
        for time, status in zip(guard.time[first:], statuses[first:], strict=True)
        if status.state is State.TAKEN_OVER or (status.is_stopped and status not in END_STATUSES)
    ]
    yield from events[:MAX_GUARD_FINDINGS]
    if len(events) > MAX_GUARD_FINDINGS:
        yield f"{len(events) - MAX_GUARD_FINDINGS} more stops or takeovers follow."


def measure_signals(name: str, axis: Axis, *signals: Signal) -> BagRun:
    """Measure steps and tracking. `signals` are the value, setpoint, command and guard status."""
    value, setpoint, command, guard = signals
    steps, findings = find_steps(value, setpoint, command, guard, axis)
    controllers = [controller for controller, _ in steps]
    tracking_by_controller = measure_tracking_by_controller(value, setpoint, guard, axis)
    announced = {handover.controller for handover in parse_handovers(guard)} - {""}
    active_controllers = {*controllers, *tracking_by_controller} or announced
    return BagRun(
        name=name,
        responses=[response for _, response in steps],
        controller=active_controllers.pop() if len(active_controllers) == 1 else "",
        controllers=controllers,
        findings=[*_list_guard_findings(guard), *findings],
        tracking=measure_recorded_tracking(setpoint, value, axis),
        tracking_by_controller=tracking_by_controller,
    )


def _describe_size(path: Path, source: str, count: int) -> str:
    return f"{source}, {count} {'rows' if is_csv(path) else 'messages'}"


def _describe_setpoints(setpoint: Signal, run: BagRun) -> str:
    moving = f", moving for {run.tracking.duration_s:.1f} s" if run.tracking else ""
    return f"{setpoint.name}, {len(run.responses)} steps{moving}" if setpoint.name else "none"


def add_metadata(
    run: BagRun,
    path: Path,
    recording: Recording | Signals,
    value: Signal,
    setpoint: Signal,
    command: Signal,
    facts: dict[str, str],
    json_fields: Mapping[str, object],
) -> BagRun:
    """Return `run` with the common metadata added to its task's `facts` and `json_fields`."""
    return replace(
        run,
        findings=[*recording.findings, *run.findings],
        facts={
            "Recording": _describe_size(path, recording.source, recording.record_count),
            **facts,
            "Setpoints": _describe_setpoints(setpoint, run),
            "Clock": recording.clock,
        },
        json_fields={
            "bag": str(path),
            "messages": recording.record_count,
            "duration_s": float(np.ptp(value.time)),
            "clock": recording.clock,
            "command_topic": command.name or None,
            "setpoint_topic": setpoint.name or None,
            **json_fields,
        },
    )
