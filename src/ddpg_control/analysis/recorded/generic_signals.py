"""Reads a loop that is not a heading: any value and its setpoint, in the recorded unit."""

import re
from pathlib import Path

import numpy as np

from ddpg_control.control.axis import Axis
from ddpg_control.control.tolerances import Tolerances
from ddpg_control.errors import InputError
from ddpg_control.recordings.csv_file import normalize_name
from ddpg_control.recordings.encoder import align_setpoint, correct_position
from ddpg_control.recordings.heading.from_csv import (
    COMMAND_PATTERN,
    SETPOINT_PATTERN,
    infer_column_role,
)
from ddpg_control.recordings.signals import (
    SignalOptions,
    Signals,
    is_csv,
    list_fields,
    read_signals,
)
from ddpg_control.text import escape_controls

HEADING_NAME = r"\b(yaw|heading|hdg|bearing|psi|theta)\b"
VALUE_NAME = r"\b(pos|position|value|measured|measurement|actual|feedback|pv|q|y)\b"
BAND_FRACTION, STEADY_ERROR_FRACTION, JITTER_FRACTION = 0.003, 0.005, 0.02
"""Default tolerances, as fractions of the setpoint range and of the largest command."""


def is_heading_recording(path: Path, choices: SignalOptions) -> bool:
    """Return whether the value's name denotes a heading. A whole topic is assumed to be one."""
    if choices.value is None:
        columns = list_fields(path, choices) if is_csv(path) and not choices.rate else None
        return columns is None or bool(
            {"value", "rate", "quaternion"} & set(map(infer_column_role, columns))
        )
    if not is_csv(path) and "." not in choices.value:
        return True
    if infer_column_role(choices.value) == "rate":
        # With a setpoint, the yaw rate is itself controlled.
        return is_csv(path) and not choices.setpoint
    return bool(re.search(HEADING_NAME, normalize_name(choices.value)))


def read_generic_signals(path: Path, choices: SignalOptions) -> Signals:
    """Read the named signals, and any other CSV column whose name gives it a unique role.

    Raises:
        InputError: The value is neither named nor detected.
    """
    names = choices.requested_names
    if is_csv(path):
        columns = list(list_fields(path, choices))
        assigned = set(map(normalize_name, names.values()))
        unassigned = [name for name in columns if normalize_name(name) not in assigned]
        for role, pattern in (
            ("setpoint", SETPOINT_PATTERN),
            ("command", COMMAND_PATTERN),
            ("value", VALUE_NAME),
        ):
            matches = [name for name in unassigned if re.search(pattern, normalize_name(name))]
            unassigned = [name for name in unassigned if name not in matches]
            matches = matches or unassigned * (role == "value")
            if len(matches) == 1:
                names.setdefault(role, matches[0])
    if "value" not in names:
        fields = "".join(f"\n  {name}" for name in list(list_fields(path, choices))[:100])
        raise InputError(
            f"{escape_controls(str(path))}: choose the value with --value from:{fields}"
        )
    signals = read_signals(path, {"value": names["value"], **names}, choices)
    value = correct_position(signals["value"], signals.findings)
    signals.by_role.update(value=value, setpoint=align_setpoint(signals["setpoint"], value))
    return signals


def infer_axis(signals: Signals) -> Axis:
    """Return an axis in the recorded unit, with tolerances scaled to the setpoints and commands."""
    value, setpoint = signals["value"], signals["setpoint"]
    levels = np.append(setpoint.values, value.values[0]) if setpoint.name else value.values
    span = float(np.ptp(levels)) or 1.0
    increments = np.abs(np.diff(value.values))
    # An encoder's step, if the value is quantised.
    quantum = float(increments[increments > 0].min(initial=span))
    band = max(BAND_FRACTION * span, quantum if quantum < span / 20 else 0)
    jitter = JITTER_FRACTION * float(np.abs(signals["command"].values).max(initial=0)) or 1.0
    tolerances = Tolerances(band, max(STEADY_ERROR_FRACTION * span, band), jitter)
    return Axis(value.name, "units", "", 1.0, "units", tolerances, resolution=band)
