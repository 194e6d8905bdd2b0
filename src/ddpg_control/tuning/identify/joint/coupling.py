"""Tests a fit's residual effort for coupling to other links.

Resonance, backlash and drive lag leave residuals too, but at high frequencies, or as functions of
the joint's own motion. So the effort is low-pass filtered, and regressed on the rigid model with
higher derivatives added. What remains has a source that the joint's own state does not show.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ddpg_control.recordings.signals import Signal
from ddpg_control.tuning.identify.joint.log import JointLog
from ddpg_control.tuning.identify.joint.regression import DELAYS_S, SMOOTHING_S, SmoothedMotion

LOW_PASS_S = (0.1, 0.2)
"""Standard deviations of the Gaussian filters. Coupling must show through both."""
MAX_RESIDUAL = 0.2
"""The largest unexplained fraction of the low-frequency effort that a good fit may have."""
MIN_RESIDUAL = 0.05
"""A smaller fraction cannot be what made a fit poor."""
MAX_RELATED_RESIDUAL = 0.65
"""An unrelated command could leave a larger fraction than this by chance."""
MIN_FRICTION_RATIO = 0.7
"""A residual under this multiple of the Coulomb friction could be stiction."""
MAX_SOURCE_RATIO = 0.6
"""Another joint is named as the source if its motion reduces the residual to this fraction."""
MAX_CORRELATION = 0.998
"""A position that correlates more with the joint's own is taken for a second sensor of it."""
MAX_INERTIA_BIAS = 0.2
"""The fraction by which the residual effort may be able to shift a single-frequency fit."""
CERTAIN_LOAD_RATIO = 4.0
"""A load of this multiple of the residual effort is no artefact of that residual."""
ADVICE = "Record it with the other joints held still, and with moves at several speeds"


class Residual(NamedTuple):
    fraction: float
    """Of the low-frequency effort, left unexplained by the joint's own motion."""
    exceeds_friction: bool
    source: str
    """The name of the other position that explains it, or ""."""


def _build_own_regressors(motion: SmoothedMotion, has_gravity: bool) -> list[np.ndarray]:
    jerk = motion.differentiate_signal(motion.acceleration)
    angles = [motion.smooth_signal(each(motion.raw_position)) for each in (np.sin, np.cos)]
    higher = [jerk, motion.differentiate_signal(jerk), *angles * has_gravity]
    return [*motion.build_regressors(has_gravity=False), *higher]


def _build_inertial_regressors(motion: SmoothedMotion, angle: np.ndarray) -> list[np.ndarray]:
    """The terms that a hinge at `angle` adds to the effort, without gravity."""
    harmonics = [wave(order * angle) for order in (1, 2) for wave in (np.sin, np.cos)]
    velocity, other_velocity = map(motion.differentiate_signal, (motion.raw_position, angle))
    momenta = [velocity * each for each in harmonics]
    momenta += [other_velocity * each for each in (1, *harmonics[:2])]
    centrifugal = [motion.smooth_signal(motion.velocity**2 * each) for each in harmonics[:2]]
    return [
        motion.differentiate_signal(motion.smooth_signal(each)) for each in momenta
    ] + centrifugal


def _build_coupling_regressors(motion: SmoothedMotion, angle: np.ndarray) -> list[np.ndarray]:
    """The same, with the gravity of the link that the hinge carries."""
    angles = motion.raw_position + angle, motion.raw_position - angle
    loads = [motion.smooth_signal(wave(each)) for each in angles for wave in (np.sin, np.cos)]
    return _build_inertial_regressors(motion, angle) + loads


def _find_moving_joints(
    motion: SmoothedMotion, other_positions: Sequence[Signal]
) -> dict[str, np.ndarray]:
    """Resample the `other_positions` that move and are no second sensor of this joint."""
    angles = {each.name: np.interp(motion.time, each.time, each.values) for each in other_positions}
    return {
        name: angle
        for name, angle in angles.items()
        if 0.02 * np.ptp(motion.position) < np.ptp(angle) < 1e6
        and abs(np.corrcoef(angle, motion.raw_position)[0, 1]) < MAX_CORRELATION
    }


def _measure_residual(
    log: JointLog,
    motion: SmoothedMotion,
    direction: np.ndarray,
    has_gravity: bool,
    other_positions: Sequence[Signal],
) -> Residual:
    """`direction` is the sign of the velocity on `motion`'s grid, unsmoothed."""
    commands = motion.smooth_signal(motion.resample_command(log.command, DELAYS_S[:9]))
    regressors = [*_build_own_regressors(motion, has_gravity), motion.smooth_signal(direction)]
    regression = motion.fit_regression(regressors, commands)
    best = regression.unexplained.argmin()
    fraction = float(regression.unexplained[best])
    if fraction <= MIN_RESIDUAL or motion.is_moving.sum() <= 2 * len(regressors):
        return Residual(0.0, False, "")
    friction = abs(regression.coefficients[best, [2, -1]].sum())
    remainders = {"": MAX_SOURCE_RATIO * fraction}
    for name, angle in _find_moving_joints(motion, other_positions).items():
        coupled = regressors + _build_coupling_regressors(motion, angle)
        remainders[name] = motion.fit_regression(coupled, commands).unexplained.min()
    exceeds_friction = regression.residuals[best].std() > MIN_FRICTION_RATIO * friction
    return Residual(fraction, exceeds_friction, min(remainders, key=remainders.__getitem__))


def diagnose_single_frequency(
    log: JointLog, used: np.ndarray | None, has_gravity: bool, other_positions: Sequence[Signal]
) -> str:
    """A clause if the log has too little motion beside one sine to separate the terms, or "".

    At one frequency, a coupled link's effort is absorbed into the fit and leaves no residual.
    Inertia then rests on the part of the acceleration that is not proportional to the position.
    The arguments are those of `diagnose_coupling`.
    """
    motion = SmoothedMotion(log, SMOOTHING_S[1], used)
    if not (frequency := motion.find_single_frequency()):
        return ""
    commands = motion.smooth_signal(motion.resample_command(log.command))
    rigid = motion.fit_regression(motion.build_regressors(has_gravity), commands)
    best = rigid.unexplained.argmin()
    inertia, viscous = rigid.coefficients[best, :2]
    anharmonic_acceleration = motion.regress_harmonic().residuals.std()
    independent_effort = (abs(inertia) + abs(viscous) / frequency) * anharmonic_acceleration
    if rigid.residuals[best].std() < MAX_INERTIA_BIAS * independent_effort:
        return ""
    names = ", ".join(list(_find_moving_joints(motion, other_positions))[:3])
    return (
        f"the joint moves at a single frequency, {frequency / (2 * np.pi):.2g} Hz, at which its "
        "own inertia cannot be told from its load or from coupling to another link"
        + f" (also moving: {names})"
        * bool(names)
    )


def is_gravity_spurious(log: JointLog, used: np.ndarray, other_positions: Sequence[Signal]) -> bool:
    """Whether an inertia that varies with the arm's pose explains the effort better than gravity.

    Where an arm repeats its motion, the effort of a vertical axis correlates with its position.
    The pose is taken from `other_positions`, and from the joint's own in case they are missing.
    """
    motion = SmoothedMotion(log, SMOOTHING_S[1], used)
    commands = motion.smooth_signal(motion.resample_command(log.command, DELAYS_S[:9]))
    rigid = motion.build_regressors(has_gravity=True)
    with_gravity = motion.fit_regression(rigid, commands)
    best = with_gravity.unexplained.argmin()
    load = with_gravity.coefficients[best, 3:] @ np.array(rigid[3:])[:, motion.is_moving]
    error = np.linalg.norm(with_gravity.residuals[best])
    if np.linalg.norm(load) >= CERTAIN_LOAD_RATIO * error:
        return False
    regressors = rigid[:3]
    for angle in (motion.raw_position, *_find_moving_joints(motion, other_positions).values()):
        regressors += _build_inertial_regressors(motion, angle)
    return bool(
        np.linalg.norm(motion.fit_regression(regressors, commands).residuals, axis=1).min() < error
    )


def diagnose_coupling(
    log: JointLog,
    used: np.ndarray | None,
    has_gravity: bool,
    other_positions: Sequence[Signal],
    is_poor: bool = False,
) -> str:
    """A clause on why coupling invalidates a model of this joint alone, or "".

    Args:
        used: Which of the log's samples to test, or None for all.
        has_gravity: Whether the joint's own model may have a gravity term.
        other_positions: The positions of the recording's other joints, to name the source.
        is_poor: Whether the fit is poor already. A source of any residual is then named.
    """
    if log.is_damped and not (is_poor and other_positions):
        return ""
    direction, residuals = np.sign(SmoothedMotion(log, SMOOTHING_S[0]).velocity), []
    for smoothing_s in LOW_PASS_S:
        motion = SmoothedMotion(log, smoothing_s, used)
        residuals.append(
            residual := _measure_residual(log, motion, direction, has_gravity, other_positions)
        )
        # A damped joint's residual is mostly that of its friction model.
        is_large = residual.fraction > MAX_RESIDUAL and not log.is_damped
        if not (is_large or is_poor if residual.source else is_large and residual.exceeds_friction):
            return ""
    clause = f"{residuals[0].fraction:.0%} of the effort is not explained by the joint's own motion"
    if source := residuals[0].source or residuals[1].source:
        return f"{clause}, but by coupling to {source}"
    clause += ", so there is coupling to another moving link, or an external force"
    if residuals[0].fraction > MAX_RELATED_RESIDUAL:
        clause += f", or {log.command.name} is not this joint's command"
    return clause
