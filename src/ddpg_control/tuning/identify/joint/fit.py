"""Fits a joint's model to its log, with its outlier segments excluded."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ddpg_control.control.joint.robot import Joint
from ddpg_control.recordings.signals import find_true_runs
from ddpg_control.tuning.identify.joint.log import JointLog
from ddpg_control.tuning.identify.joint.structures import (
    ModelStructure,
    build_effort_structure,
    build_velocity_structure,
)
from ddpg_control.tuning.identify.model_fit import OBSERVER_BANDWIDTH, WARM_UP_TIME_CONSTANTS
from ddpg_control.tuning.identify.outliers import (
    OutlierSegment,
    find_outlier_segments,
    mask_segments,
)
from ddpg_control.tuning.identify.result import compute_rms
from ddpg_control.tuning.identify.robust import (
    InsufficientMotionError,
    RobustFit,
    Term,
    compute_margin,
    get_free_indices,
    remove_term,
)

BANDWIDTHS = (OBSERVER_BANDWIDTH, 4.0)
"""Observer bandwidths, 1/s. The lower one is used if it predicts better, as with a noisy sensor."""
HORIZONS_S = (0.25, 0.5, 1.0)
"""Forecasts use the first of these horizons over which the motion exceeds the noise.

A damped joint uses the last, as a heading does. Other joints' errors grow with its square.
"""
MIN_SIGNAL_TO_NOISE = 12.0
MAX_OBSERVATIONS = 200
"""Caps the effective sample size, so that a term must explain a few per cent of the error."""
DAMPED_LAG_S, DAMPED_RATE = 0.2, 2.0
"""A joint is damped if inertia/viscous is under this time, and gravity/viscous under this rate."""
MIN_MOVING_SAMPLES = 30
MIN_LOAD_SIGNIFICANCE = 1.5
"""A load term must exceed this multiple of the half-width of its 95% interval."""
END_STOP_REASON = "the position stayed at its extreme under a command (end stop or sensor limit)"


class JointFit(NamedTuple):
    log: JointLog
    structure: ModelStructure
    problem: RobustFit
    used: np.ndarray
    """Which of the log's samples the problem's errors belong to."""
    model: np.ndarray
    free: list[int]
    horizon_steps: int
    outliers: list[OutlierSegment]
    refits: np.ndarray
    """The jackknife refits."""


def _find_end_stops(log: JointLog, noise: float) -> list[OutlierSegment]:
    position, tolerance = log.position, max(2 * noise, 1e-4 * np.ptp(log.position))
    is_at_extreme = (position >= position.max() - tolerance) | (
        position <= position.min() + tolerance
    )
    spans = [(log.time[run][0], log.time[run][-1]) for run in find_true_runs(is_at_extreme)]
    return [
        OutlierSegment(float(start), float(end) + 0.3, END_STOP_REASON)
        for start, end in spans
        if end - start > 0.15
    ]


def _mask_usable(log: JointLog, outliers: list[OutlierSegment]) -> np.ndarray:
    """Mask out `outliers`, and the observer's warm-up after each restart."""
    warm_ups = [
        OutlierSegment(time, time + WARM_UP_TIME_CONSTANTS / log.bandwidth, "")
        for time in log.time[log.is_restart]
    ]
    return ~mask_segments([*warm_ups, *outliers], log.time)


def _build_problem(
    log: JointLog, structure: ModelStructure, used: np.ndarray, horizon_steps: int, noise: float
) -> RobustFit:
    displacement = abs(log.compute_displacement(horizon_steps))[used]
    is_moving = (
        displacement > max(0.05 * np.percentile(displacement, 99), 4 * noise)
        if used.any()
        else used[:0]
    )
    if is_moving.sum() < MIN_MOVING_SAMPLES:
        raise InsufficientMotionError

    def compute_errors(models: np.ndarray) -> np.ndarray:
        return (log.position - log.predict(structure.build_rows(models)))[:, used]

    sample_weight = min(log.spacing * log.bandwidth, MAX_OBSERVATIONS / is_moving.sum(), 1.0)
    return RobustFit(
        compute_errors,
        structure.bounds,
        is_moving,
        sample_weight,
        1e-3 * float(np.median(displacement[is_moving])),
    )


def select_horizon(log: JointLog, noise: float) -> int:
    counts = [max(round(seconds / log.spacing), 2) for seconds in HORIZONS_S]
    above_noise = (
        n for n in counts if compute_rms(log.compute_displacement(n)) > MIN_SIGNAL_TO_NOISE * noise
    )
    return min(counts[-1] if log.is_damped else next(above_noise, counts[-1]), len(log.time) // 4)


def _find_outliers(
    log: JointLog, row: np.ndarray, horizon_steps: int, end_stops: list[OutlierSegment]
) -> list[OutlierSegment]:
    """Return the `end_stops` at which the model predicts motion, and all other outlier segments."""
    measured = log.compute_displacement(horizon_steps)
    predicted = log.compute_displacement(horizon_steps, log.predict(row, horizon_steps)[0])
    is_gross = abs(predicted - measured) > 0.2 * np.percentile(abs(measured), 95)
    is_gross &= (
        np.arange(len(is_gross)) - log.segment_starts >= horizon_steps
    )  # No forecast crosses a gap.
    end_stops = [
        segment
        for segment in end_stops
        if is_gross[mask_segments([segment], log.time)].mean() > 0.2
    ]
    is_usable, segments = _mask_usable(log, end_stops), log.segment_starts
    is_contiguous = segments[:-horizon_steps] == segments[horizon_steps:]
    indices = np.flatnonzero(is_usable[:-horizon_steps] & is_usable[horizon_steps:] & is_contiguous)
    if not len(indices):
        raise InsufficientMotionError
    windows = (
        log.time[indices],
        log.time[indices + horizon_steps],
        measured[indices + horizon_steps],
        predicted[indices + horizon_steps],
    )
    return sorted(end_stops + find_outlier_segments(*windows, recovery_s=0.3))


def _prune_load_terms(
    problem: RobustFit, structure: ModelStructure, model: np.ndarray, terms: list[Term]
) -> tuple[np.ndarray, list[int], np.ndarray]:
    """Remove the load terms on which the jackknife refits disagree, the least significant first.

    A load is a function of position, so it is equal in every block. An external effort,
    such as another link's, correlates with the position only by chance.

    Returns:
        The refined model, the indices of its free values, and its refits.
    """
    while True:
        free = get_free_indices(structure.required, terms)
        model = problem.refine_parameters(model, free)
        refits = problem.fit_jackknife(model, free)
        significance = abs(model) / np.maximum(compute_margin(refits), 1e-300)
        loads = [term for term in terms if term in structure.load_terms]
        weakest = min(loads, key=lambda term: significance[term.indices[0]], default=None)
        if weakest is None or significance[weakest.indices[0]] > MIN_LOAD_SIGNIFICANCE:
            return model, free, refits
        model, terms = remove_term(model, weakest), [term for term in terms if term is not weakest]


def fit_joint_model(log: JointLog, joint: Joint, noise: float, has_gravity: bool) -> JointFit:
    """Fit `log`, whose position has a standard deviation of `noise`.

    Raises:
        InsufficientMotionError: if fewer than `MIN_MOVING_SAMPLES` samples are in motion.
    """
    end_stops = _find_end_stops(log, noise)
    if (used := _mask_usable(log, end_stops)).sum() < MIN_MOVING_SAMPLES:
        raise InsufficientMotionError
    is_effort_driven = joint.command == "effort"
    structure = (
        build_effort_structure(log, used, has_gravity)
        if is_effort_driven
        else build_velocity_structure(log)
    )
    coarse = structure.build_dynamics(structure.starts[0])
    is_damped = (
        coarse.inertia < DAMPED_LAG_S * coarse.viscous
        and coarse.gravity < DAMPED_RATE * coarse.viscous
    )
    log = replace(log, is_damped=is_damped or not is_effort_driven)
    horizon_steps = select_horizon(log, noise)
    problem = _build_problem(log, structure, used, horizon_steps, noise)
    selected = list[Term](structure.terms * is_effort_driven)
    model = problem.refine_parameters(
        problem.select_best(structure.starts),
        get_free_indices(structure.required, selected),
        max_nfev=25,
    )
    if not is_effort_driven:
        model, selected, _ = problem.select_terms(model, structure.required, structure.terms)

    row = structure.build_rows(model[None])
    logs = [replace(log, bandwidth=each) for each in BANDWIDTHS]
    log = min(logs, key=lambda log: np.mean(abs(log.position - log.predict(row))[0, used]))
    outliers = _find_outliers(log, row, horizon_steps, end_stops)
    used = _mask_usable(log, outliers)
    problem = _build_problem(log, structure, used, horizon_steps, noise)
    model = problem.refine_parameters(
        model, get_free_indices(structure.required, selected), max_nfev=25
    )
    model, selected, _ = problem.select_terms(model, structure.required, structure.terms, selected)
    model, free, refits = _prune_load_terms(problem, structure, model, selected)
    return JointFit(log, structure, problem, used, model, free, horizon_steps, outliers, refits)
