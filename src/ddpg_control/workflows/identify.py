"""Adds a learned model of what the parametric fit of one axis leaves unexplained."""

from dataclasses import replace

import numpy as np

from ddpg_control.learning.rollout.residual_fit import MAX_ERROR_RATIO, fit_residual
from ddpg_control.learning.rollout.windows import WINDOW_STEPS
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.tuning.identify.result import IdentificationResult, LearnedModel

MAX_ERROR = 0.1
"""Of an accurate learned model on held-out windows, as a fraction of the motion."""


def add_learned_model(fit: IdentificationResult, seed: int = 0) -> IdentificationResult:
    """Return the parametric `fit`, with `learned` set if there is anything to learn.

    Nothing is learned on top of a poor fit, whose causes include faulty signals. The exception is
    a fit whose only fault is a wide interval: an accurate learned model makes that one good.
    """
    if set(fit.fit_warnings) - set(fit.interval_warnings):
        return fit
    loop, motion = find_loop(robot=fit.robot), fit.sampled_motion
    depends_on_position = not loop.feedback.sensing.wraps
    result = fit_residual(loop.model, motion, loop.noise_std[0], depends_on_position, seed)
    if result is None:
        return fit
    measured, *predicted = result.displacements
    parametric_error, learned_error = np.abs(predicted - measured).mean(axis=1).tolist()
    horizon_s, ratio = WINDOW_STEPS * loop.period, learned_error / parametric_error
    outcome = (
        "is kept" if result.residual else f"is not kept, as {MAX_ERROR_RATIO:.0%} is the limit"
    )
    sentence = (
        f"A learned model of the rest leaves {ratio:.0%} of the held-out simulation error over "
        f"{horizon_s:.2g} s, and {outcome}."
    )
    if result.residual and fit.fit_warnings and learned_error < MAX_ERROR * abs(measured).mean():
        validation = [each for each in fit.validation if "held-out" in each or "comparison" in each]
        fit = replace(fit, fit_warnings=[], validation=validation)
    return replace(
        fit,
        errors=fit.errors | {"parametric_error": parametric_error, "learned_error": learned_error},
        validation=[*fit.validation, sentence],
        learned=LearnedModel(result.residual, horizon_s, result.displacements),
    )
