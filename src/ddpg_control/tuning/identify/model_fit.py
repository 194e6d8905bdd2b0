"""Fits the parameters of any `Model` to recordings, by its multi-step prediction error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ddpg_control.models.model import Model
from ddpg_control.sim.predictor import ObserverLog, compute_observer_gains, predict_motion
from ddpg_control.tuning.identify.robust import Bounds, RobustFit

OBSERVER_BANDWIDTH = 12.0
"""1/s."""
WARM_UP_TIME_CONSTANTS = 5
"""An observer needs this many of its time constants to estimate the velocity."""
MAX_EVALUATIONS = 50


class MotionLog(NamedTuple):
    """A recording in SI units. Row i of `positions` is measured just before command i is sent."""

    time: np.ndarray
    positions: np.ndarray
    """[sample, axis]."""
    commands: np.ndarray
    """[sample, axis or exogenous input]."""


def get_bounds(model: Model) -> Bounds:
    return Bounds(*np.array([(each.lower, each.upper, each.scale) for each in model.parameters]).T)


def fit_model(model: Model, logs: Sequence[MotionLog], horizon: int = 5) -> Model:
    """Return `model` with the values that best predict `logs`, `horizon` samples ahead.

    The search starts at the model's values. It changes the parameters that have finite bounds.
    """
    observer_logs = []
    for log in logs:
        time, positions, commands = (np.array(each, float, order="C") for each in log)
        gains = compute_observer_gains(time, time == time[0], OBSERVER_BANDWIDTH)
        observer_logs.append(ObserverLog(time, positions, gains, time, commands))

    def compute_errors(candidates: np.ndarray) -> np.ndarray:
        errors = [
            (log.positions - predict_motion(model, candidates, log, horizon)[0])[
                :, log.time > log.time[0] + WARM_UP_TIME_CONSTANTS / OBSERVER_BANDWIDTH
            ]
            for log in observer_logs
        ]
        return np.concatenate(errors, axis=1).reshape(len(candidates), -1)

    values, bounds = np.array(model.values), get_bounds(model)
    is_informative = np.ones(compute_errors(values[None]).size, bool)
    resolution = 1e-5 * max(float(np.ptp(log.positions)) for log in logs)
    free = np.flatnonzero(np.isfinite(bounds.upper - bounds.lower)).tolist()
    fit = RobustFit(compute_errors, bounds, is_informative, 1 / horizon, resolution)
    for _ in range(2):  # The second pass scales its robust loss to the first one's errors.
        values = fit.refine_parameters(values, free, max_nfev=MAX_EVALUATIONS)
    return model.replace_values(values)
