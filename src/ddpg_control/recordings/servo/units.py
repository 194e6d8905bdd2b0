"""Checks that an arm's commands, positions and limits are in one unit, and names that unit."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from ddpg_control.errors import InputError
from ddpg_control.recordings.csv_file import normalize_name
from ddpg_control.recordings.joint_signals import UNIT_SCALES
from ddpg_control.recordings.servo.log import ServoSignals
from ddpg_control.recordings.signals import Signal

Ranges = Mapping[str, tuple[float, float]]
"""The lowest and highest position, by joint name."""
DEGREE = math.radians(1)
LAGS_S = (0.0, 0.05, 0.1, 0.2, 0.4, 0.8)
MAX_COMPARED_SAMPLES, RATE_WINDOW_S = 4000, 0.1
MAX_ANGLE = 4 * math.pi + 0.5
"""Larger positions are not in rad."""
MIN_CORRELATION, MIN_GAIN, MAX_GAIN = 0.5, 0.2, 2.0
"""The limits within which a position counts as following its command."""
MIN_MOTION_FRACTION = 0.1
"""A joint whose command varies less than this fraction of the largest is not checked."""
LINEAR_JOINT, MAX_LINEAR_POSITION = r"finger|gripper|slide|prismatic", 0.1


def _select_times(position: Signal) -> np.ndarray:
    return position.time[:: len(position.time) // MAX_COMPARED_SAMPLES + 1]


def _sample_delayed(command: Signal, time: np.ndarray) -> np.ndarray:
    """The command at each of `LAGS_S` before `time`, in shape [lag, sample]."""
    return command.sample_held(time - np.array(LAGS_S)[:, None], command.values[0])


def measure_distances(commands: Sequence[Signal], positions: Sequence[Signal]) -> np.ndarray:
    """The mean distance of each position from each command at the best lag: [command, position].

    Either side may be in degrees while the other is in rad.
    """
    time = _select_times(max(positions, key=lambda position: len(position.time)))
    measured = np.array([np.interp(time, each.time, each.values) for each in positions])
    delayed = [_sample_delayed(command, time) for command in commands]
    candidates = (
        np.array([np.abs(scale * each - measured[:, None]).mean(2).min(1) for each in delayed])
        for scale in (1.0, DEGREE, 1 / DEGREE)
    )
    return min(candidates, key=lambda distances: distances.min(axis=1).sum())


def _scale_signal(signal: Signal, scale: float) -> Signal:
    return signal._replace(values=scale * signal.values)


def _convert_named_units(joint: ServoSignals, conversions: dict[str, float]) -> ServoSignals:
    """Convert the signals that are named in deg, mm or cm, and those that match them only so."""
    signals = [joint.position, joint.command, joint.reference or joint.command]
    scales, unit = [1.0] * 3, ""
    for index, signal in enumerate(signals):
        words = normalize_name(signal.name.replace(joint.name, " "))
        for si_unit, patterns in UNIT_SCALES.items():
            for pattern, scale in patterns.items():
                if re.search(pattern, words):
                    scales[index], unit = scale, si_unit
        if re.search(r" m$", words):
            unit = "m"
    magnitudes = [float(np.sqrt(np.mean(signal.values**2))) for signal in signals]
    smallest_scale = min(scales) if min(scales) < 1 else DEGREE
    si_magnitude = min(size * scale for size, scale in zip(magnitudes, scales, strict=True))
    for index, magnitude in enumerate(magnitudes):
        is_match = 0.7 * si_magnitude < magnitude * smallest_scale < 1.4 * si_magnitude
        if scales[index] == 1 and is_match and (unit or np.ptp(signals[index].values) > 1):
            scales[index], unit = smallest_scale, unit or "rad"
    conversions |= {s.name: scale for s, scale in zip(signals, scales, strict=True) if scale != 1}
    position, command, reference = map(_scale_signal, signals, scales)
    return ServoSignals(joint.name, position, command, joint.reference and reference, unit)


def convert_units(joints: Sequence[ServoSignals], findings: list[str]) -> list[ServoSignals]:
    """The joints in SI units where the recording shows its unit, and otherwise unchanged."""
    conversions: dict[str, float] = {}
    joints = [_convert_named_units(joint, conversions) for joint in joints]
    for scale in sorted(set(conversions.values())):
        names = ", ".join(name for name, each in conversions.items() if each == scale)
        findings.append(f"Multiplied by {scale:.4g}, for SI units: {names}.")
    unnamed = [joint.position.values for joint in joints if not joint.unit]
    default_unit = "rad"
    if any(np.percentile(np.abs(values), 99) > MAX_ANGLE for values in unnamed):
        default_unit = "units" if any((values % 1).any() for values in unnamed) else "ticks"

    def infer_unit(joint: ServoSignals) -> str:
        is_small = np.abs(joint.position.values).max() < MAX_LINEAR_POSITION
        is_linear = is_small and re.search(LINEAR_JOINT, joint.name.lower())
        return "m" if default_unit == "rad" and is_linear else default_unit

    return [joint._replace(unit=joint.unit or infer_unit(joint)) for joint in joints]


def _describe_following_fault(joint: ServoSignals) -> str:
    time = _select_times(joint.position)
    position = np.interp(time, joint.position.time, joint.position.values)
    commands = _sample_delayed(joint.command, time)
    position, commands = position - position.mean(), commands - commands.mean(1, keepdims=True)
    command_stds = np.maximum(commands.std(axis=1), np.finfo(float).tiny)
    gains = commands @ position / len(time) / command_stds / command_stds
    correlations = gains * command_stds / (position.std() or 1.0)
    best = correlations.argmax() if correlations[0] > -0.9 else 0
    names = joint.position.name, joint.command.name
    velocity = np.interp(time + RATE_WINDOW_S, time, position) - position
    rate_correlations = (
        commands[:2] @ velocity / len(time) / command_stds[:2] / (velocity.std() or 1)
    )
    if rate_correlations.max() > max(MIN_CORRELATION, abs(correlations[best]) - 0.01):
        return "the velocity of {} follows {}, not the position".format(*names)
    if abs(correlations[best]) < MIN_CORRELATION:
        return "{} does not follow {}".format(*names)
    if not MIN_GAIN < gains[best] < MAX_GAIN:
        ratio = f"moves {gains[best]:.3g} times as far as"
        return f"{names[0]} {ratio} {names[1]}, so their unit or sign differs"
    return ""


def find_following_faults(joints: Sequence[ServoSignals]) -> dict[str, str]:
    """For each joint that is commanded to move: why it is no position servo, or an empty string."""
    stds = np.array(
        [joint.command.values.std() * bool(np.ptp(joint.command.values)) for joint in joints]
    )
    return {
        joint.name: _describe_following_fault(joint)
        for joint, std in zip(joints, stds, strict=True)
        if std > MIN_MOTION_FRACTION * stds.max()
    }


def check_ranges(joints: Sequence[ServoSignals], ranges: Ranges, source: str) -> None:
    """Raise `InputError` if a joint's positions cannot be in the unit of its range."""
    for joint in joints:
        low, high = ranges.get(joint.name, (-math.inf, math.inf))
        lowest, highest = np.percentile(joint.position.values, [1, 99])
        margin = 0.5 * (high - low)
        if lowest < low - margin or highest > high + margin:
            raise InputError(
                f"{source}: {joint.position.name} spans {lowest:.4g} to {highest:.4g}, far outside "
                f"the range of joint '{joint.name}', {low:g} to {high:g}. Give the limits in the "
                "recording's unit or, if that is degrees, add _deg to the columns' names"
            )
