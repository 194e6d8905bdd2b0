"""Selects among a recording's candidate signals by their data, and reports the reasons."""

from collections.abc import Iterator, Sequence

import numpy as np

from ddpg_control.control.axis import wrap_angle
from ddpg_control.recordings.gain_and_lag import GainAndLag, fit_gain_and_lag
from ddpg_control.recordings.heading.candidates import Candidates
from ddpg_control.recordings.heading.faults import (
    estimate_scale,
    find_discontinuities,
    remove_discontinuities,
)
from ddpg_control.recordings.heading.from_bag import MEASURED, TRUTH
from ddpg_control.recordings.signals import EMPTY_SIGNAL, Signal

MAX_CANDIDATES = 8
MIN_ROTATION = np.radians(10)
"""A source with a smaller range, in rad, cannot reveal another source's faults."""
SCALE_TOLERANCE = 0.15
"""Sources agree if their rotations differ by less than this fraction."""
OFFSET_TOLERANCE = np.radians(3)


def _compute_range(heading: Signal) -> float:
    """The peak-to-peak angle without discontinuities, rad."""
    return float(np.ptp(remove_discontinuities(heading).values))


def _fit_response(command: Signal, heading: Signal) -> GainAndLag:
    """A fit with a negative gain is replaced by one that explains no motion."""
    fit = fit_gain_and_lag(command, remove_discontinuities(heading))
    return fit if fit.gain > 0 else GainAndLag()


def _compute_tracking_error(setpoint: Signal, heading: Signal) -> float:
    """The lower quartile of the absolute error plus a tenth of its mean, rad.

    If the setpoint changes, only the samples after its first change are used.
    """
    changes = setpoint.time[1:][np.diff(setpoint.values) != 0]
    samples = heading.select_samples(
        heading.time >= (changes if len(changes) else setpoint.time)[0]
    )
    errors = np.abs(wrap_angle(setpoint.sample_held(samples.time, np.nan) - samples.values))
    errors = errors[np.isfinite(errors)]
    return float(np.percentile(errors, 25) + 0.1 * errors.mean()) if len(errors) else np.inf


def _is_followed(setpoint: Signal, heading: Signal) -> bool:
    """Whether the heading converges to most setpoint steps, or tracks a varying setpoint."""
    changes = np.flatnonzero(np.diff(setpoint.values, prepend=np.nan))
    times = np.append(setpoint.time[changes], heading.time[-1])
    headings = np.interp(times, heading.time, heading.values)
    values = setpoint.values[changes]
    start_errors, end_errors = (
        np.abs(wrap_angle(values - part)) for part in (headings[:-1], headings[1:])
    )
    is_step = start_errors > np.radians(2)
    if is_step.any() and np.mean(end_errors[is_step] < start_errors[is_step] / 4) >= 0.5:
        return True
    setpoint_std = np.unwrap(values[np.isfinite(values)]).std() if len(values) > 20 else 0
    return bool(setpoint_std > np.radians(2) and np.nanmedian(end_errors) < setpoint_std / 3)


def select_setpoint(candidates: Candidates) -> Signal:
    """A Float64 may be any quantity, so one with an ambiguous name must be tracked to qualify."""
    for setpoint in candidates.setpoints:
        headings = candidates.headings[:MAX_CANDIDATES]
        if setpoint.name not in candidates.ambiguous or any(
            _is_followed(setpoint, h) for h in headings
        ):
            return setpoint
    return EMPTY_SIGNAL


def _iter_rejections(
    sources: Sequence[Signal], candidates: Candidates, setpoint: Signal
) -> Iterator[list[str]]:
    """For each test in order, the reason why each source fails it, or "" if it passes."""
    ranges = np.array([_compute_range(source) for source in sources])
    yield ["never turns" * bool(ranges.max() > max(MIN_ROTATION, 20 * extent)) for extent in ranges]
    if setpoint.name:
        errors = np.array([_compute_tracking_error(setpoint, source) for source in sources])
        is_far = errors > 2 * errors.min() + OFFSET_TOLERANCE / 3
        yield ["is not what the loop follows" * bool(each) for each in is_far]
    if commands := candidates.commands[:MAX_CANDIDATES]:
        residuals = np.array(
            [min(_fit_response(c, s).unexplained for c in commands) for s in sources]
        )
        is_worse = residuals > 1.3 * residuals.min() + 0.15
        yield ["does not follow the commands" * bool(each) for each in is_worse]
    # An integrated gyro has no discontinuities, which must not rank it above a reset heading.
    jump_counts = [len(find_discontinuities(source)) for source in sources]
    min_count = min(jump_counts[: len(candidates.headings)] or [0])
    yield [f"jumps {count} time(s)" * (count > min_count) for count in jump_counts]


def select_heading(
    candidates: Candidates, sources: Sequence[Signal], setpoint: Signal
) -> tuple[int, dict[int, str]]:
    """The index of the first of `sources` that passes the tests, and the others' rejections."""
    if len(sources) == 1 or sources[0].name.endswith((TRUTH, MEASURED)):
        return 0, {}
    remaining, reasons = list(range(len(sources))), dict[int, str]()
    for rejections in _iter_rejections(sources, candidates, setpoint):
        if passing := [k for k in remaining if not rejections[k]]:
            reasons |= {k: rejections[k] for k in remaining if rejections[k]}
            remaining = passing
    first = sources[remaining[0]]
    inertial = next((k for k in remaining if sources[k].name in candidates.inertial), remaining[0])
    scale = estimate_scale(remove_discontinuities(first), remove_discontinuities(sources[inertial]))
    if scale and scale > 0 and abs(scale - 1) > SCALE_TOLERANCE:
        return inertial, reasons | {remaining[0]: "cannot see wheel slip"}
    return remaining[0], reasons


def describe_disagreements(
    selected: Signal, others: Sequence[Signal], setpoint: Signal
) -> Iterator[str]:
    """Findings on the scale and offset of `others` relative to `selected`."""
    for other in others:
        if (
            scale := estimate_scale(remove_discontinuities(other), remove_discontinuities(selected))
        ) is None:
            continue
        if abs(scale - 1) > SCALE_TOLERANCE:
            yield (
                f"{other.name} reads {scale:.2f} times the turn of {selected.name}: check the "
                "wheel separation, wheel slip and the sensors' frames."
            )
        elif setpoint.name and not selected.name.endswith((TRUTH, MEASURED)):
            offset = wrap_angle(
                other.values[0] - np.interp(other.time[0], selected.time, selected.values)
            )
            if abs(offset) > OFFSET_TOLERANCE:
                offset_deg = np.degrees(offset)
                yield f"The zero of {other.name} is {offset_deg:+.0f}° from {selected.name}'s."


def select_command(candidates: Candidates, heading: Signal) -> tuple[Signal, str]:
    """The command that drives the robot, and the reason for selecting it.

    A smoother or a multiplexer republishes a command with a delay. Among commands with similar
    residuals, the one with the shortest lag is therefore the last in the chain.
    """
    unambiguous = [
        command for command in candidates.commands if command.name not in candidates.ambiguous
    ]
    commands = (unambiguous or candidates.commands)[:MAX_CANDIDATES]
    if len(commands) < 2:
        return next(iter(commands), EMPTY_SIGNAL), ""
    fits = [_fit_response(command, heading) for command in commands]
    min_residual = min(fit.unexplained for fit in fits)
    best_fitting = [k for k, fit in enumerate(fits) if fit.unexplained <= 1.1 * min_residual + 0.01]
    min_lag_s = min(fits[k].total_lag_s for k in best_fitting)
    best = next(k for k in best_fitting if fits[k].total_lag_s <= min_lag_s + 0.01)
    if min_residual > 0.9:
        return commands[0], ""
    return commands[best], (
        f"the robot follows it most closely, {fits[best].total_lag_s:.2f} s later"
    )
