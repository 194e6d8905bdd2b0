"""Fits a log, and decides between a good fit, a poor fit and a refusal with its cause."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ddpg_control.control.joint.robot import Joint
from ddpg_control.recordings.signals import Signal
from ddpg_control.tuning.identify.joint import diagnosis
from ddpg_control.tuning.identify.joint.coupling import (
    ADVICE,
    diagnose_coupling,
    diagnose_single_frequency,
    is_gravity_spurious,
)
from ddpg_control.tuning.identify.joint.fit import JointFit, fit_joint_model
from ddpg_control.tuning.identify.joint.log import JointLog, UnfittableLogError
from ddpg_control.tuning.identify.joint.regression import regress_rigid_model
from ddpg_control.tuning.identify.joint.validation import (
    Validation,
    compute_uncertainties,
    is_gravity_identified,
    list_fit_warnings,
    validate_fit,
)
from ddpg_control.tuning.identify.robust import InsufficientMotionError

MAX_UNEXPLAINED = 0.9
"""A regression that leaves more than this fraction of the command explains nothing."""
MIN_GRAVITY = 0.3
"""Gravity under this multiple of the Coulomb friction is within the friction model's error."""


class Assessment(NamedTuple):
    fit: JointFit
    validation: Validation
    uncertainty: dict[str, float]
    fit_warnings: list[str]
    """Why the fit is poor. Empty for a good one."""
    is_gravity_unidentified: bool
    advice: str
    """What to record instead, if the cause of a poor fit is known."""


def _assess_fit(
    log: JointLog, joint: Joint, noise: float, has_gravity: bool, other_positions: Sequence[Signal]
) -> Assessment:
    result = fit_joint_model(log, joint, noise, has_gravity)
    model = result.structure.build_dynamics(result.model)
    observed_log, coupling = result.log, ""
    if joint.command == "effort":
        coupling = diagnose_single_frequency(log, result.used, has_gravity, other_positions)
    is_negligible = model.gravity < MIN_GRAVITY * model.coulomb
    is_spurious = model.gravity > 0 and (
        bool(coupling) or is_gravity_spurious(log, result.used, other_positions)
    )
    is_unidentified = has_gravity and (
        (is_spurious and not is_negligible) or not is_gravity_identified(result, joint)
    )
    if model.gravity and (is_negligible or is_spurious):
        result, has_gravity = fit_joint_model(log, joint, noise, has_gravity=False), False
    validation, uncertainty = validate_fit(result), compute_uncertainties(result)
    symptoms = list(list_fit_warnings(result, validation, uncertainty))
    if joint.command == "effort" and not coupling:
        coupling = diagnose_coupling(
            observed_log, result.used, has_gravity, other_positions, bool(symptoms)
        )
    fit_warnings = [coupling, *symptoms] if coupling else symptoms
    advice = ADVICE if coupling else ""
    return Assessment(result, validation, uncertainty, fit_warnings, is_unidentified, advice)


def _is_sign_reversed(
    log: JointLog, joint: Joint, noise: float, has_gravity: bool, unexplained: float
) -> bool:
    """Whether the negated command gives a good fit, and nothing else explains the log as well.

    A controller that resists an external effort also opposes the motion, but it reacts to the
    motion and so cannot precede it. With periodic motion, a clock offset negates the command too.
    """
    negated = replace(log, command=log.command._replace(values=-log.command.values))
    with suppress(InsufficientMotionError):
        assessment = _assess_fit(negated, joint, noise, has_gravity, ())
        model = assessment.fit.structure.build_dynamics(assessment.fit.model)
        is_causal = model.inertia + (model.delay_s - log.spacing / 2) * model.viscous > 0
        if is_causal and not assessment.fit_warnings:
            shifted = diagnosis.find_clock_offset(log, has_gravity)[1]
            return unexplained < diagnosis.DECISIVE_RATIO * shifted
    return False


def assess_log(
    log: JointLog, joint: Joint, noise: float, has_gravity: bool, other_positions: Sequence[Signal]
) -> Assessment:
    """Fit `log`, unless its command is not the signed input that drives the joint.

    Args:
        noise: The standard deviation of the position.
        has_gravity: Whether the model may have a gravity term.
        other_positions: The positions of the recording's other joints.

    Raises:
        UnfittableLogError: with the cause, or with the causes that the log cannot distinguish.
        InsufficientMotionError: if too few samples are in motion.
    """
    name = log.command.name
    if cause := diagnosis.diagnose_unsigned_command(log, has_gravity):
        raise UnfittableLogError(cause)
    coefficients, unexplained = (each[0] for each in regress_rigid_model(log, has_gravity))
    inertia, viscous = coefficients[:2]
    is_opposed = bool(inertia + 0.2 * viscous < 0 and unexplained <= MAX_UNEXPLAINED)
    if is_opposed and _is_sign_reversed(log, joint, noise, has_gravity, unexplained):
        raise UnfittableLogError(
            f"the joint moves against {name}, and fits well once that is negated. A positive "
            "command must raise the position, so reverse one of them in the driver"
        )
    assessment = None
    if unexplained <= MAX_UNEXPLAINED and not (is_opposed and inertia < 0):
        assessment = _assess_fit(log, joint, noise, has_gravity, other_positions)
        if not assessment.fit_warnings:
            return assessment
    if cause := diagnosis.diagnose_clock_offset(log, has_gravity, unexplained):
        raise UnfittableLogError(cause)
    if assessment:
        return assessment
    for diagnose in (diagnose_single_frequency, diagnose_coupling):
        if is_opposed and (cause := diagnose(log, None, has_gravity, other_positions)):
            raise UnfittableLogError(f"{cause}. {ADVICE}")
    raise UnfittableLogError(
        f"{name} does not explain the motion. Either it is not this joint's command (choose "
        "--command), or the joint was moved by an external force or by coupling to another link"
        + ", or the sign is wrong, which a small test command on the robot would show"
        * is_opposed
    )
