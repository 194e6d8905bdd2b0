"""Splits a recording into step responses, each with its active controller."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ddpg_control.analysis.metrics import STEADY_STATE_WINDOW_S
from ddpg_control.analysis.noise import estimate_white_noise
from ddpg_control.analysis.paths import (
    EPSILON,
    find_paths,
    find_setpoint_changes,
    measure_recorded_tracking,
)
from ddpg_control.analysis.run import CONTROLLERS, POLICY
from ddpg_control.analysis.tracking import Tracking
from ddpg_control.control.axis import Axis
from ddpg_control.control.response import MIN_STEP_DURATION_S, StepResponse
from ddpg_control.loops.heading.trials import MIN_HOLD_S
from ddpg_control.recordings.signals import Signal
from ddpg_control.safety.status import EXCITE, IDLE, SHUTTING_DOWN, State, Status

MAX_LEAD_S = 0.5
"""A step that begins at most this long before the first sample is still measured."""
MAX_COMMAND_GAP_S = 0.25
MIN_TRACKING_S = 2.0
END_STATUSES = (IDLE, Status(State.DRIVING, EXCITE), SHUTTING_DOWN)


class Handover(NamedTuple):
    """One message of guard/active."""

    time: float
    ends_step: bool
    """Whether setpoint following ended without a fault."""
    controller: str
    """The controller that a step is attributed to: after a takeover, still the policy."""
    takeover: str


def parse_handovers(guard: Signal) -> list[Handover]:
    """A takeover persists through stops, until a status names a controller without one."""
    history = [Handover(-np.inf, False, "", "")]
    for time, text in zip(guard.time, guard.values, strict=True):
        status = Status.parse(text)
        _, _, controller, takeover = history[-1]
        if status.state is State.TAKEN_OVER:
            controller, takeover = POLICY, status.reason or "takeover"
        elif status.controller in CONTROLLERS:
            controller, takeover = status.controller, ""
        history.append(Handover(float(time), status in END_STATUSES, controller, takeover))
    return history


def measure_tracking_by_controller(
    value: Signal, setpoint: Signal, guard: Signal, axis: Axis
) -> dict[str, Tracking]:
    """Include each controller that followed a moving setpoint for at least `MIN_TRACKING_S`."""
    history = parse_handovers(guard)
    controllers = np.array([handover.controller for handover in history])
    latest = np.searchsorted([handover.time for handover in history], value.time, "right") - 1
    results = {}
    for name in filter(None, dict.fromkeys(controllers.tolist())):
        tracking = measure_recorded_tracking(setpoint, value, axis, (controllers == name)[latest])
        if tracking and tracking.duration_s >= MIN_TRACKING_S:
            results[name] = tracking
    return results


def _extract_commands(
    command: Signal, begin: float, time: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the times and values of a step's commands. Sparse ones are resampled at `time`."""
    span = slice(*np.searchsorted(command.time, begin + time[[0, -1]] - EPSILON))
    command_times = command.time[span] - begin
    if command.name and np.diff([0, *command_times, time[-1]]).max() > MAX_COMMAND_GAP_S:
        return time, command.sample_held(begin + time)
    return command_times, command.values[span]


def _estimate_noise(steps: Sequence[StepResponse]) -> float:
    """Return the noise's standard deviation, from the last second of each step."""
    return estimate_white_noise(
        step.displacement[step.time > step.time[-1] - STEADY_STATE_WINDOW_S] for step in steps
    )


def find_steps(
    value: Signal, setpoint: Signal, command: Signal, guard: Signal, axis: Axis
) -> tuple[list[tuple[str, StepResponse]], list[str]]:
    """Return each step with its controller, and findings about setpoints that gave no step."""
    history, changes = parse_handovers(guard), find_setpoint_changes(setpoint, axis)
    edges = np.append(changes.time, np.inf)
    is_step_candidate = np.isfinite(changes.values)  # NaN clears the setpoint.
    for path in find_paths(changes, value, axis):
        is_step_candidate[path] = False
    held = np.flatnonzero(is_step_candidate & (np.diff(edges) >= MIN_STEP_DURATION_S))
    handover_times = np.array([handover.time for handover in history])
    steps, missed_count = [], 0
    for index in held:
        begin, end = edges[index : index + 2]
        first, last = np.searchsorted(handover_times, [begin + EPSILON, end - EPSILON])
        active = history[first - 1 : last]
        end_times = (
            h.time + 2 * EPSILON
            for h in active
            if h.ends_step and h.time > begin + MIN_STEP_DURATION_S
        )
        end = next(end_times, end)
        span = slice(*np.searchsorted(value.time, [begin + EPSILON, end - EPSILON]))
        if span.stop - span.start < 2 or begin < value.time[0] - MAX_LEAD_S:
            missed_count += 1
            continue
        neighbours = slice(max(span.start - 1, 0), span.start + 1)
        start = float(np.interp(begin, value.time[neighbours], value.values[neighbours]))
        time = np.append(0, value.time[span] - begin)
        command_times, commands = _extract_commands(command, begin, time)
        # The guard announces a controller just after the setpoint that activates it.
        active = active[
            sum(handover.time < begin + MIN_STEP_DURATION_S for handover in active) - 1 :
        ]
        response = StepResponse(
            time,
            np.append(start, value.values[span]),
            commands,
            start,
            float(changes.values[index]),
            command_times,
            next((h.takeover for h in active if h.takeover), ""),
            axis,
        )
        if abs(response.size) >= 2 * axis.resolution:
            controller = next((h.controller for h in active if h.controller), "")
            steps.append((controller, response))
    nominal_hold_s = float(np.median([step.time[-1] for _, step in steps] or 0))
    nominal_hold_s = max(nominal_hold_s, MIN_HOLD_S * axis.wraps)
    noise = 0.0 if value.name.endswith("/truth") else _estimate_noise([step for _, step in steps])
    steps = [
        (name, replace(step, nominal_hold_s=nominal_hold_s, noise=noise)) for name, step in steps
    ]
    findings = []
    if short_count := is_step_candidate.sum() - len(held):
        findings.append(
            f"{short_count} setpoint(s) held for under {MIN_STEP_DURATION_S} s are not steps."
        )
    if missed_count:
        findings.append(
            f"{missed_count} setpoint(s) came while no {axis.name} was recorded; left out."
        )
    if axis.wraps and (np.abs(setpoint.values) > 4 * np.pi + np.abs(value.values).max()).any():
        findings.append(f"Setpoints on {setpoint.name} are read as radians, but look like degrees.")
    return steps, findings
