"""Determines whether the angles in a CSV file are in radians or in degrees."""

import re

import numpy as np

from ddpg_control.control.axis import wrap_angle
from ddpg_control.control.robot import MAX_PLAUSIBLE_YAW_RATE
from ddpg_control.errors import InputError
from ddpg_control.recordings.csv_file import DEGREES, normalize_name
from ddpg_control.recordings.encoder import find_wrap_period
from ddpg_control.recordings.heading import faults
from ddpg_control.recordings.heading.candidates import Candidates
from ddpg_control.recordings.signals import Signal

RADIANS = r"\brad(ians?|s|ps)?\b"
TYPICAL_RATE, MAX_UNLABELLED_RATE = 3.0, 5.0
"""Peak yaw rates of unknown unit: above the first there is a finding, above the second an error."""
DEGREES_RATIO = 12.0
"""A rate this many times another of the same motion is in degrees; the exact ratio is 57.3."""
MIN_REFERENCE_RATE = 0.01
"""In rad/s. A slower signal is no reference for the unit of another."""


def unwrap_heading(heading: Signal) -> Signal:
    """Unwrap a heading of unknown unit, at 360 or at 2π."""
    if np.abs(np.diff(heading.values)).max() > 300 and np.ptp(heading.values) <= 360.5:
        return heading._replace(values=np.unwrap(heading.values, period=360))
    if np.abs(heading.values).max() > 2 * np.pi + 0.01:  # Unwrapped already, or in degrees.
        return heading
    return heading._replace(values=np.unwrap(heading.values))


def _get_stated_unit(signal: Signal) -> str:
    """From the column's name: "deg", "rad" or ""."""
    name = normalize_name(signal.name)
    return "deg" if re.search(DEGREES, name) else "rad" if re.search(RADIANS, name) else ""


def _infer_unit(
    candidates: Candidates, motion: Signal, rates: dict[str, float], units: dict[str, str]
) -> str:
    """The unit of the file's `motion`, when no heading or gyro shows its own."""
    rate = rates[motion.name]
    references = [
        rates[each.name]
        for each in (*candidates.gyros, *candidates.commands)
        if each.name != motion.name
    ]
    is_scaled = rate > 1 and any(
        MIN_REFERENCE_RATE < each < rate / DEGREES_RATIO for each in references
    )
    if rate > MAX_PLAUSIBLE_YAW_RATE or is_scaled:
        return "deg"
    if any(
        units[each.name] and rates[each.name] > MIN_REFERENCE_RATE for each in candidates.commands
    ):
        return "rad"  # Its rate matches a command of known unit.
    if stated := [units[each.name] for each in candidates.setpoints if units[each.name]]:
        return stated[0]
    suffix = f"{motion.name}_rad or {motion.name}_deg"
    if rate > MAX_UNLABELLED_RATE:
        raise InputError(
            f"{candidates.source}: column {motion.name} turns at up to {rate:.3g} a second, which "
            f"could be radians or degrees; rename it {suffix}"
        )
    if rate > TYPICAL_RATE:
        candidates.notes[motion.name].append(
            f"{motion.name} was read as radians, at up to {rate:.3g} rad/s; to specify its unit, "
            f"rename it {suffix}."
        )
    return "rad"


def convert_to_radians(candidates: Candidates, radian_names: set[str]) -> None:
    """Convert the signals of `candidates` in place, and unwrap its headings.

    A column's unit is the one in its name, or the one at which it wraps around. If the measured
    motion is in degrees, so is each other column whose magnitude matches it only in degrees.

    Args:
        radian_names: The signals that are known to be in radians.

    Raises:
        InputError: if nothing shows the unit, and the yaw rate is implausibly high in rad/s.
    """
    groups = candidates.headings, candidates.gyros, candidates.commands, candidates.setpoints
    units = {signal.name: _get_stated_unit(signal) for group in groups for signal in group}
    units |= dict.fromkeys(radian_names, "rad")
    for index, heading in enumerate(candidates.headings):
        if period := find_wrap_period(heading):
            units[heading.name] = units[heading.name] or ("deg" if period == 360 else "rad")
        if units[heading.name] == "deg":
            candidates.headings[index] = heading._replace(
                values=np.unwrap(heading.values, period=360)
            )
        else:
            candidates.headings[index] = unwrap_heading(heading)

    def convert(signal: Signal) -> Signal:
        is_degrees = units[signal.name] == "deg"
        return signal._replace(values=np.radians(signal.values)) if is_degrees else signal

    rates = {each.name: faults.compute_peak_rate(convert(each)) for each in candidates.headings}
    for gyro in map(convert, candidates.gyros):
        rates[gyro.name] = faults.compute_peak_rate(
            gyro._replace(values=gyro.integrate_held(gyro.time))
        )
    for command in map(convert, candidates.commands):
        rates[command.name] = float(np.percentile(np.abs(command.values), 99))
    motions = [
        each
        for each in (*candidates.headings, *candidates.gyros)
        if rates[each.name] > MIN_REFERENCE_RATE
    ]
    motion = next((each for each in motions if units[each.name]), None)
    if motion is None and motions:
        motion = motions[0]
        units[motion.name] = _infer_unit(candidates, motion, rates, units)
        rates[motion.name] *= np.radians(1) if units[motion.name] == "deg" else 1
    if motion and units[motion.name] == "deg":
        for name, rate in rates.items():
            if not units[name] and rate > DEGREES_RATIO * rates[motion.name]:
                units[name] = "deg"
        for setpoint in candidates.setpoints if candidates.headings else ():
            heading = convert(candidates.headings[0])
            held_setpoint = setpoint.sample_held(heading.time)
            errors = [
                np.abs(wrap_angle(each - heading.values)).mean()
                for each in (np.radians(held_setpoint), held_setpoint)
            ]
            units[setpoint.name] = units[setpoint.name] or ("deg" if errors[0] < errors[1] else "")
    for group in groups:
        for signal in group:
            if units[signal.name] == "deg" and not _get_stated_unit(signal):
                candidates.notes[signal.name].append(
                    f"Column {signal.name} is in degrees; converted."
                )
        group[:] = map(convert, group)
