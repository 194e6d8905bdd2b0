"""Tests of whether a log's command is the signed input that drives the joint.

Each function returns a clause that names a cause, or "" unless the log excludes the other causes.
"""

import math
from dataclasses import replace

import numpy as np

from ddpg_control.control.joint.robot import Joint
from ddpg_control.recordings.joint_checks import relate_position_command
from ddpg_control.recordings.joint_fields import matches_name
from ddpg_control.recordings.signals import Signal
from ddpg_control.tuning.identify.joint.log import JointLog
from ddpg_control.tuning.identify.joint.regression import (
    DELAYS_S,
    SMOOTHING_S,
    SmoothedMotion,
    regress_rigid_model,
)
from ddpg_control.tuning.identify.joint.structures import MAX_DELAY_S
from ddpg_control.tuning.identify.result import compute_rms

POSITION_NAME = r"\b(pos|positions?|angle|goal|target|setpoint|reference|desired)\b"
OTHER_NAME = r"\b(effort|torque|tau|force|current|voltage|duty|pwm|output|vel\w*|speed|rate)\b"
SAME_QUANTITY_SCALES = (1.0, math.radians(1), math.degrees(1))
MAX_SERVO_PHASE = 0.8
"""Any sine follows any other at some lag, so that lag must be under this phase angle, rad."""
DECISIVE_RATIO = 0.5
"""One hypothesis excludes another if it leaves under this fraction of the other's residual."""
MAX_EXPLAINED_RESIDUAL = 0.35
CLOCK_OFFSETS_S = tuple(np.arange(-3, 3.01, 0.04))


def diagnose_position_command(log: JointLog, joint: Joint) -> str:
    """Whether the command is a position setpoint.

    A slow arm's effort follows its position too, but as a sine and at an arbitrary scale. So the
    scale must be that of the position itself, or the relation must be linear where a sine is not,
    or the name must say so. In each case, gravity must not explain the command better.
    """
    name = log.command.name
    has_position_name = matches_name(POSITION_NAME, name) and not matches_name(OTHER_NAME, name)
    relation = relate_position_command(log.command, Signal("", log.time, log.position, {}))
    motion = SmoothedMotion(log, SMOOTHING_S[1])
    if relation and motion.find_single_frequency() * relation.lag_s > MAX_SERVO_PHASE:
        relation = None
    if not (relation or has_position_name):
        return ""
    commands = motion.smooth_signal(motion.resample_command(log.command))
    linear = [*motion.build_regressors(has_gravity=False), motion.position - motion.position.mean()]
    rigid, servo, unloaded = (
        motion.fit_regression(regressors, commands).unexplained.min()
        for regressors in (motion.build_regressors(joint.unit == "rad"), linear, linear[:-1])
    )
    if rigid < DECISIVE_RATIO * servo or not (relation or servo < DECISIVE_RATIO * unloaded):
        return ""
    evidence, has_position_scale = f"the position follows {name}", False
    if relation:
        evidence += f" with a gain of {relation.scale:.3g}, about {relation.lag_s:.2g} s late"
        has_position_scale = any(abs(relation.scale / x - 1) < 0.07 for x in SAME_QUANTITY_SCALES)
    is_linear = servo < DECISIVE_RATIO * rigid
    if has_position_name or (has_position_scale and is_linear):
        cause = "these are position commands"
    elif has_position_scale:
        cause = "these are position commands, unless the load happens to equal the position"
    elif is_linear and relation and relation.scale > 0:
        cause = "these are position commands in another unit, or a spring loads the joint"
    else:
        return ""
    return (
        f"{evidence}, so {cause}. Record the {joint.command} that the drive is sent over most of "
        "the range, and name it with --command. If the drive is a position servo, tune it as an "
        "arm: omit --robot, or list the joint under `joints` with `command: position`"
    )


def _diagnose_sign_encoding(log: JointLog, has_gravity: bool) -> str:
    """Whether the command's top bit is its sign, in two's complement or as sign and magnitude."""
    values = log.command.values
    sign_bit = 2.0 ** math.floor(math.log2(values.max()))
    is_negative = values >= sign_bit
    if sign_bit < 2**7 or is_negative.all() or (values % 1).any():
        return ""

    def compute_residual(signed: np.ndarray) -> float:
        decoded = replace(log, command=log.command._replace(values=signed))
        return float(regress_rigid_model(decoded, has_gravity)[1][0])

    threshold = min(DECISIVE_RATIO * compute_residual(values), MAX_EXPLAINED_RESIDUAL)
    for formula, negative in (
        (f"value − {2 * sign_bit:.0f}", values - 2 * sign_bit),
        (f"{sign_bit:.0f} − value", sign_bit - values),
    ):
        signed = np.where(is_negative, negative, values)
        is_smoother = abs(np.diff(signed)).sum() < abs(np.diff(values)).sum()
        if is_smoother and compute_residual(signed) < threshold:
            return (
                f"{log.command.name} is a signed integer that was read as unsigned: it explains "
                f"the motion once each value from {sign_bit:.0f} up is replaced by {formula}. "
                "Convert it in the driver or the export"
            )
    return ""


def diagnose_unsigned_command(log: JointLog, has_gravity: bool) -> str:
    """Whether the command has lost its sign, as the current that many servos report has."""
    if log.command.values.min() < 0:
        return ""
    return _diagnose_sign_encoding(log, has_gravity) or _diagnose_magnitude(log, has_gravity)


def _diagnose_magnitude(log: JointLog, has_gravity: bool) -> str:
    """Whether the command is the absolute value of the effort.

    A load can also keep the effort positive. So signs are sought with which the equation of motion
    holds far better than with the command as it is, by alternating between signs and coefficients.
    """
    values = log.command.values
    if values.min() > 0.2 * values.max():
        return ""
    motion, coarse = (SmoothedMotion(log, each) for each in SMOOTHING_S[:2])
    fine_regressors, regressors = (each.build_regressors(has_gravity) for each in (motion, coarse))
    magnitudes = motion.resample_command(log.command, DELAYS_S[:8])

    def compute_residual(signs: np.ndarray | float) -> tuple[float, np.ndarray]:
        regression = coarse.fit_regression(regressors, coarse.smooth_signal(signs * magnitudes))
        residuals = np.sqrt(np.mean(regression.residuals**2, axis=1))
        return float(residuals.min()), regression.coefficients[residuals.argmin()]

    if coarse.is_moving.sum() <= 2 * len(regressors):
        return ""
    as_recorded, with_signs = compute_residual(1.0)[0], math.inf
    for estimate in (coarse.acceleration, coarse.velocity, coarse.position - log.position.mean()):
        for _ in range(8):
            residual, coefficients = compute_residual(np.sign(estimate))
            estimate = coefficients @ np.array(fine_regressors)
        if min(np.mean(side * estimate[coarse.is_moving] > 0) for side in (-1, 1)) > 0.03:
            with_signs = min(with_signs, residual)
    typical = compute_rms(magnitudes[0, coarse.is_moving])
    if with_signs < min(DECISIVE_RATIO * as_recorded, MAX_EXPLAINED_RESIDUAL * typical):
        return (
            f"{log.command.name} is unsigned: it is never negative, and matches the magnitude of "
            "the effort that the motion needs. Record the signed command and name it with --command"
        )
    return ""


def find_clock_offset(log: JointLog, has_gravity: bool) -> tuple[float, float]:
    """The shift of the command, s, at which it best explains the motion with a positive sign.

    Returns it with the unexplained fraction of the command, which is 1 if there is no such shift.
    """
    margin_s = min(CLOCK_OFFSETS_S[-1], 0.15 * np.ptp(log.time))  # A shifted command ends early.
    used = (log.time > log.time[0] + margin_s) & (log.time < log.time[-1] - margin_s)
    rows, unexplained = regress_rigid_model(log, has_gravity, used, CLOCK_OFFSETS_S)
    forward = np.flatnonzero((rows[:, 0] > 0) & (rows[:, 0] + 0.2 * rows[:, 1] > 0))
    return (float(rows[forward[0], -1]), float(unexplained[forward[0]])) if len(forward) else (0, 1)


def diagnose_clock_offset(log: JointLog, has_gravity: bool, unexplained: float) -> str:
    """Whether the command fits only at a delay that no drive has.

    `unexplained` is the regression's best residual at plausible delays, with either sign.
    """
    offset_s, shifted = find_clock_offset(log, has_gravity)
    is_decisive = shifted < min(DECISIVE_RATIO * unexplained, MAX_EXPLAINED_RESIDUAL)
    if not is_decisive or -0.03 < offset_s < MAX_DELAY_S:
        return ""
    order = "before" if offset_s > 0 else "after"
    return (
        f"{log.command.name} explains the motion only if it is stamped {abs(offset_s):.2f} s "
        f"{order} its effect. Check that it is on the same clock as the position"
    )
