"""Selects the measured signal to fit, and checks the log's signals and units against the limits."""

import math
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid

from ddpg_control.analysis.noise import estimate_white_noise
from ddpg_control.control.joint.robot import Joint
from ddpg_control.recordings import joint_checks
from ddpg_control.recordings.signals import Signal
from ddpg_control.tuning.identify.joint.log import JointLog, UnfittableLogError

MIN_MAGNITUDE, MAX_MAGNITUDE = 1e-12, 1e12
"""No unit puts the peak of a joint's signal outside these."""
MAX_SPAN_RATIO = 1.5
"""Positions that span more than this multiple of `joint.range` are in another unit."""
MIN_COMMAND_RATIO, MAX_COMMAND_RATIO = 0.0105, 5.0
"""A peak command outside these multiples of `joint.max_command` is in another unit."""
COMMAND_UNITS = {
    1000: "mN·m (or mA, mV, per mille) for N·m (or A, V, a fraction)",
    255: "8-bit PWM counts for a duty cycle",
    100: "N·cm (or per cent) for N·m (or a fraction)",
}
VELOCITY_UNITS = {
    "rad": {"turns/s": 1 / math.tau, "rpm": 60 / math.tau, "degrees/s": math.degrees(1)},
    "m": {"mm/s": 1000.0, "cm/s": 100.0},
}
POSITION_UNITS = {
    "rad": {"turns": 1 / math.tau, "degrees": math.degrees(1)},
    "m": {"mm": 1000.0, "cm": 100.0},
}
"""The value of 1 rad or 1 m in each."""


class Measurement(NamedTuple):
    position: Signal
    is_integrated: bool
    """Whether `position` is the integral of the velocity, so that its zero is arbitrary."""
    is_velocity_rejected: bool = False
    is_position_rejected: bool = False
    findings: tuple[str, ...] = ()
    fit_warnings: tuple[str, ...] = ()


def estimate_noise(signal: Signal) -> float:
    """An encoder at rest shows no noise, so it is at least that of rounding to one count."""
    steps = abs(np.diff(signal.values))
    resolution = float(steps[steps > 0].min()) if steps.any() else 0.0
    return max(estimate_white_noise([signal.values]), resolution / math.sqrt(12))


def has_physical_magnitude(signal: Signal) -> bool:
    peak = float(abs(signal.values).max(initial=0.0))
    return not peak or MIN_MAGNITUDE < peak < MAX_MAGNITUDE


def require_physical_magnitude(signal: Signal) -> None:
    """Raises `UnfittableLogError` if the peak is outside `MIN_MAGNITUDE` to `MAX_MAGNITUDE`."""
    if not has_physical_magnitude(signal):
        raise UnfittableLogError(
            f"the largest value of {signal.name} is {abs(signal.values).max():.3g}, which is no "
            "physical value in any unit. Check that the driver fills in this field"
        )


def _find_unit(units: dict[str, float], scale: float) -> str:
    return next((name for name, size in units.items() if abs(scale / size - 1) < 0.05), "")


def _compare_velocity(position: Signal, velocity: Signal, joint: Joint) -> tuple[str, bool]:
    """A clause on how the two disagree, or "", and whether the position is the one at fault."""
    relation = joint_checks.relate_velocity(position, velocity, joint.max_velocity)
    if relation is None:
        return "", False
    derivative = f"the derivative of {position.name}"
    if relation.residual > joint_checks.MAX_VELOCITY_RESIDUAL or not relation.scale:
        return f"{velocity.name} does not follow {derivative}", False
    scale = abs(relation.scale)
    spacing_s = max(float(np.median(np.diff(each.time))) for each in (position, velocity))
    is_late = relation.lag_s > max(joint_checks.MAX_VELOCITY_LAG_S, 1.1 * spacing_s)
    max_scale_error = 2.0 if is_late else joint_checks.MAX_SCALE_ERROR  # A filter attenuates too.
    if abs(math.log(scale)) > math.log(max_scale_error):
        clause = f"{velocity.name} is {relation.scale:.3g} times {derivative}"
        if unit := _find_unit(VELOCITY_UNITS[joint.unit], scale):
            return f"{clause}, so {velocity.name} is in {unit}, not {joint.unit}/s", False
        if unit := _find_unit(POSITION_UNITS[joint.unit], 1 / scale):
            return f"{clause}, so {position.name} is in {unit}, not {joint.unit}", True
        peak_speed = np.percentile(abs(velocity.values), 99)
        if peak_speed < 2 * joint.max_velocity < peak_speed / scale:
            return f"{clause}, and only the velocity agrees with joint.max_velocity", True
        return f"{clause}, so their units or gear ratios differ", False
    if relation.scale < 0:
        return f"{velocity.name} and {derivative} have opposite signs", False
    if is_late:
        lag = f"{relation.lag_s:.2g} s"
        return f"{velocity.name} lags {derivative} by {lag}, so it is filtered or delayed", False
    return "", False


def _integrate_velocity(velocity: Signal) -> Signal:
    require_physical_magnitude(velocity)
    return velocity._replace(values=cumulative_trapezoid(velocity.values, velocity.time, initial=0))


def select_measurement(position: Signal, velocity: Signal, joint: Joint) -> Measurement:
    """The position, or for a wheel the integral of a velocity that agrees with it.

    One of `position` and `velocity` may be empty.

    Raises:
        UnfittableLogError: if the signal to fit has no physical magnitude, or if discontinuities
            take the position far outside `joint.range`.
    """
    if not position.name:
        return Measurement(_integrate_velocity(velocity), is_integrated=True)
    is_wheel = bool(velocity.name) and joint.controls == "velocity" and not joint.range
    if is_wheel and not (has_physical_magnitude(position) and np.ptp(position.values)):
        return Measurement(_integrate_velocity(velocity), True, is_position_rejected=True)
    require_physical_magnitude(position)

    findings = []
    if len(jumps := joint_checks.find_position_jumps(position, joint.max_velocity)):
        clause = joint_checks.describe_position_jumps(position, jumps)
        if joint.range and abs(np.diff(position.values)[jumps]).max() > MAX_SPAN_RATIO * joint.span:
            raise UnfittableLogError(f"{clause}. Correct the position in the driver or the export")
        findings.append(f"The position is discontinuous: {clause}.")

    if has_physical_magnitude(velocity):
        clause, is_position_at_fault = _compare_velocity(position, velocity, joint)
    else:
        clause, is_position_at_fault = f"{velocity.name} holds no physical values", False
    if clause and not is_position_at_fault:
        findings.append(f"The velocity is not used: {clause}.")
        return Measurement(position, False, is_velocity_rejected=True, findings=tuple(findings))
    if is_wheel:
        findings += [f"The position is not used: {clause}."] * bool(clause)
        return Measurement(
            _integrate_velocity(velocity), True, False, bool(clause), tuple(findings)
        )
    fit_warnings = (clause,) * bool(clause)
    return Measurement(position, False, findings=tuple(findings), fit_warnings=fit_warnings)


def check_position_range(log: JointLog, joint: Joint) -> tuple[list[str], list[str]]:
    """Fit warnings and findings, where the measured positions do not match `joint.range`."""
    if not joint.range:
        return [], []
    low, high = log.position.min(), log.position.max()
    clause = f"positions run from {low:.4g} to {high:.4g}, and joint.range is {list(joint.range)}"
    if high - low > MAX_SPAN_RATIO * joint.span:
        return [f"the recorded {clause}, so they seem to be in different units"], []
    if max(joint.range[0] - low, high - joint.range[1]) > 0.02 * joint.span:
        return [], [f"The recorded {clause}."]
    if high - low < 0.3 * joint.span and joint.controls == "position":
        return [], [f"The model is untested over most of the range: {clause}."]
    return [], []


def check_command_unit(log: JointLog, joint: Joint) -> tuple[list[str], list[str]]:
    """Fit warnings and findings, where the commands' size does not match `joint.max_command`."""
    peak = np.percentile(abs(log.command.values), 99.5) or abs(log.command.values).max()
    ratio = peak / joint.max_command
    clause = f"reach {peak:.4g}, and joint.max_command is {joint.max_command:g}"
    if 0.1 < ratio < 1.05:
        return [], []
    if MIN_COMMAND_RATIO < ratio < MAX_COMMAND_RATIO:
        return [], [f"Commands {clause}; check that they are in the same unit."]
    units = [
        unit
        for factor, unit in COMMAND_UNITS.items()
        if 0.03 < (ratio / factor if ratio > 1 else ratio * factor) < 1.05
        if joint.command == "effort" and (factor != 255 or 1 in (joint.max_command, round(peak)))
    ]
    warning = f"the commands {clause}, so their units differ"
    if units:
        warning += f", as if {'the log' if ratio > 1 else 'the limit'} had {' or '.join(units)}"
    return [warning], []
