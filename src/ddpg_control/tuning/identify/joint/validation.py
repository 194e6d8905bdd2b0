"""Validates a joint's fit: forecast errors, parameter uncertainties and fit warnings."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ddpg_control.control.joint.robot import Joint
from ddpg_control.models.rigid import compute_load
from ddpg_control.tuning.identify.joint.fit import MIN_MOVING_SAMPLES, JointFit
from ddpg_control.tuning.identify.joint.structures import MIN_SWING
from ddpg_control.tuning.identify.result import (
    compute_excluded_fraction,
    compute_relative_rms,
    compute_rms,
    find_split_time,
    list_common_warnings,
)
from ddpg_control.tuning.identify.robust import (
    FINITE_DIFFERENCE_STEP,
    compute_margin,
    get_free_indices,
)

MIN_MOTION_S = 4.0
MAX_RELATIVE_UNCERTAINTY = 0.2
"""The widest interval of a good fit's inertia or gain, as a fraction of its value."""
MIN_COVERAGE = 0.7
"""A log that covers this fraction of the range needs no extrapolation of its load."""
MAX_COASTING_RATIO = 0.7
"""A model's error must be under this fraction of a constant-velocity forecast's error."""


class Validation(NamedTuple):
    horizon_s: float
    forecast: np.ndarray
    """Each position as forecast by the fit to the whole log."""
    split_s: float | None
    """The start of the holdout set, or None if the log is too short for one."""
    errors: dict[str, float | None]
    relative_rms: float
    """The error as a fraction of the motion."""
    coasting_ratio: float
    """The error divided by that of a constant-velocity forecast."""
    moving_s: float


def validate_fit(fit: JointFit) -> Validation:
    """Refit the model's values to the training set alone, and forecast the holdout set."""
    log, horizon_steps, build_rows = fit.log, fit.horizon_steps, fit.structure.build_rows
    displacement = log.compute_displacement(horizon_steps)
    forecast = log.predict(build_rows(fit.model[None]), horizon_steps)[0]
    is_usable = np.convolve(~fit.used, np.ones(horizon_steps + 1))[: len(displacement)] == 0
    is_usable = is_usable if is_usable.any() else fit.used
    is_moving = is_usable & (abs(displacement) > 0.05 * np.percentile(abs(displacement), 99))
    velocity_steps = max(horizon_steps // 3, 1)
    coasting = (
        displacement
        - np.roll(log.compute_displacement(velocity_steps), horizon_steps)
        * horizon_steps
        / velocity_steps
    )
    residuals = log.position - forecast
    errors: dict[str, float | None] = {"fit_error": compute_rms(residuals[is_usable])}
    errors |= dict.fromkeys(("holdout_error", "holdout_share", "coasting_error"))

    split_s: float | None = find_split_time(log.time, abs(displacement) * is_usable + 1e-300)
    is_training = log.time <= split_s
    is_holdout = is_usable & (np.roll(log.time, horizon_steps) > split_s)
    is_holdout[:horizon_steps] = False
    if min((is_moving & is_training).sum(), (is_moving & is_holdout).sum()) < MIN_MOVING_SAMPLES:
        split_s = None
    else:
        model = fit.problem.refine_parameters(
            fit.model, fit.free, is_training[fit.used], max_nfev=25
        )
        holdout = (log.position - log.predict(build_rows(model[None]), horizon_steps)[0])[
            is_holdout
        ]
        errors |= {
            "holdout_error": compute_rms(holdout),
            "holdout_share": compute_relative_rms(holdout, displacement[is_holdout]),
            "coasting_error": compute_rms(coasting[is_holdout]),
        }
    fractions = (
        compute_relative_rms(residuals[is_usable], displacement[is_usable]),
        compute_relative_rms(residuals[is_usable], coasting[is_usable]),
    )
    moving_s = float(is_moving.sum() * log.spacing)
    return Validation(horizon_steps * log.spacing, forecast, split_s, errors, *fractions, moving_s)


def compute_uncertainties(fit: JointFit) -> dict[str, float]:
    """Return each value's 95% half-width. It has a floor, as a noise-free log has equal refits."""
    refits = [fit.structure.name_values(each) for each in fit.refits]
    names = [name for name in refits[0] if name != "down" and all(x[name] for x in refits)]
    columns = {name: np.array([each[name] for each in refits]) for name in names}
    return {
        name: float(max(compute_margin(x - x[0]), FINITE_DIFFERENCE_STEP * abs(x[0])))
        for name, x in columns.items()
    }


def is_gravity_identified(fit: JointFit, joint: Joint) -> bool:
    """Whether the log determines a hinge's load over all of its range, be that load zero or not.

    Outside the log, the load terms that were not significant matter too, so all are refitted.
    """
    structure, swing, refits = fit.structure, np.ptp(fit.log.position), fit.refits
    if swing < MIN_COVERAGE * joint.span:
        if swing < MIN_SWING:
            return False
        if absent_indices := sorted(
            set(get_free_indices([], structure.load_terms)) - set(fit.free)
        ):
            free = fit.free + absent_indices
            refits = fit.problem.fit_jackknife(fit.problem.refine_parameters(fit.model, free), free)
    positions = np.linspace(*joint.range or (-math.pi, math.pi), 15)
    models = [structure.build_dynamics(each) for each in (fit.model, *refits)]
    loads = np.array(
        [[compute_load(model, position) for position in positions] for model in models]
    )
    error = compute_margin(loads[1:]) + abs(loads[1:].mean(axis=0) - loads[0])
    tolerance = MAX_RELATIVE_UNCERTAINTY * abs(loads[0]).max() + max(
        models[0].coulomb, 0.02 * joint.max_command
    )
    return bool(error.max() < tolerance)


def list_fit_warnings(
    fit: JointFit, validation: Validation, uncertainties: dict[str, float]
) -> Iterator[str]:
    """Yield the reasons why the fit is poor."""
    log, values = fit.log, fit.structure.name_values(fit.model)
    distances = abs(log.compute_displacement(fit.horizon_steps))
    excluded_fraction = compute_excluded_fraction(fit.outliers, log.time, distances)
    yield from list_common_warnings(
        validation.relative_rms, validation.errors["holdout_share"], excluded_fraction
    )
    if validation.coasting_ratio > MAX_COASTING_RATIO and not log.is_damped:
        yield "its forecast is only marginally better than a constant-velocity forecast"
    if validation.moving_s < MIN_MOTION_S:
        yield (
            f"the recording has only {math.floor(10 * validation.moving_s) / 10} s of motion, "
            f"and {MIN_MOTION_S:g} s are needed"
        )
    damping = 0.25 * values.get("viscous", 0.0)  # Where it dominates, inertia has little effect.
    for name in ("inertia", "gain"):
        if name in uncertainties and uncertainties[name] > MAX_RELATIVE_UNCERTAINTY * (
            values[name] + damping
        ):
            yield f"its {name} is known only to ±{uncertainties[name] / values[name]:.0%}"
