"""The two model structures of a joint, each a parameter vector with optional terms."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ddpg_control.control.joint.setup import MIN_LAG_S
from ddpg_control.models.model import UNLIMITED
from ddpg_control.models.rigid import Dynamics
from ddpg_control.tuning.identify.joint.log import JointLog
from ddpg_control.tuning.identify.joint.regression import DELAYS_S, regress_rigid_model
from ddpg_control.tuning.identify.robust import Bounds, Term, vary_parameters

INERTIA, VISCOUS, COULOMB, SINE, COSINE, OFFSET, EFFORT_DELAY = range(7)
GAIN, LAG, DELAY, RATE_LIMIT, ACCEL_LIMIT, DEAD_BAND = range(6)
"""Indices into the parameter vectors of the effort structure and of the velocity structure."""
MAX_DELAY_S = 0.6
MIN_SWING = 0.5
"""Over a smaller angle, rad, a log shows only the load's level and slope."""


class ModelStructure(NamedTuple):
    starts: np.ndarray
    """Initial guesses, the most likely first."""
    bounds: Bounds
    required: list[int]
    """The indices of the parameters that are always fitted."""
    terms: list[Term]
    build_dynamics: Callable[[np.ndarray], Dynamics]
    name_values: Callable[[np.ndarray], dict[str, Any]]
    """Maps a model to its keys and values in the robot file."""
    load_terms: tuple[Term, ...] = ()
    """Those of `terms` that make up gravity and the offset."""

    def build_rows(self, models: np.ndarray) -> np.ndarray:
        return np.array([self.build_dynamics(model) for model in models])


def _measure_scales(log: JointLog) -> tuple[float, float]:
    """Return the 99.5th percentiles of the command's magnitude and of the speed."""
    sample_count = max(round(0.1 / log.spacing), 1)
    speed = np.percentile(abs(log.compute_displacement(sample_count)), 99.5) / (
        sample_count * log.spacing
    )
    return float(np.percentile(abs(log.command.sample_held(log.time)), 99.5)), float(speed)


def build_effort_structure(log: JointLog, used: np.ndarray, has_gravity: bool) -> ModelStructure:
    """Inertia, viscous, coulomb, a, b, offset and delay, with gravity as a·sin q + b·cos q.

    Under `MIN_SWING`, q is measured from the log's mean position, and b is collinear with the
    offset. If the load has a slope there, its level is attributed to gravity too.
    """
    max_effort, max_speed = _measure_scales(log)
    has_gravity = has_gravity and max_speed * log.spacing < 1
    is_local = has_gravity and np.ptp(log.position) < MIN_SWING
    origin = float(log.position.mean()) * is_local
    inertia, viscous = max_effort / max_speed * 1e-3, max_effort / max_speed * 1e-2
    bounds = Bounds(
        np.array([inertia / 100, 0, 0, -np.inf, -np.inf, -np.inf, -log.spacing]),
        np.array([np.inf] * 6 + [MAX_DELAY_S]),
        np.array([inertia, viscous, *[max_effort / 100] * 4, 0.005]),
    )
    starts = regress_rigid_model(log, has_gravity and not is_local, used)[0]
    damping = max_effort / max_speed
    unloaded = np.array([[lag_s * damping, damping, 0, 0, 0, 0, 0.02] for lag_s in (0.02, 0.2)])

    def make_term(index: int) -> Term:
        return Term(
            (index,),
            (0.0,),
            partial(vary_parameters, indices=[index], values=np.array([max_effort / 100])),
        )

    def name_values(model: np.ndarray) -> dict[str, float]:
        inertia, viscous, coulomb, sine, cosine, offset, delay_s = model.tolist()
        if is_local and sine:
            cosine, offset = offset, 0.0
        down = origin + math.atan2(-cosine, sine) if sine or cosine else 0.0
        friction = {"inertia": inertia, "viscous": viscous, "coulomb": coulomb}
        load = {"gravity": math.hypot(sine, cosine), "down": math.remainder(down, math.tau) + 0.0}
        return friction | load | {"offset": offset, "delay_s": delay_s}

    load_indices = (
        (OFFSET, SINE) if is_local else (OFFSET, COSINE, SINE) if has_gravity else (OFFSET,)
    )
    load_terms = tuple(map(make_term, load_indices))
    return ModelStructure(
        np.vstack([starts, unloaded]).clip(bounds.lower + bounds.scale / 10, bounds.upper),
        bounds,
        [INERTIA, VISCOUS, EFFORT_DELAY],
        [*load_terms, make_term(COULOMB)],
        lambda model: Dynamics(**name_values(model)),
        name_values,
        load_terms,
    )


def build_velocity_structure(log: JointLog) -> ModelStructure:
    """Gain, lag, delay, rate limit, acceleration limit and dead band."""
    max_command, speed = _measure_scales(log)
    gain, absent_values = speed / max_command, [UNLIMITED, UNLIMITED, 0.0]
    bounds = Bounds(
        np.array([gain / 20, MIN_LAG_S, -log.spacing, speed / 5, speed / 20, 0.0]),
        np.array([gain * 50, 20, MAX_DELAY_S, UNLIMITED, UNLIMITED, max_command]),
        np.array([gain / 10, 0.01, 0.005, speed / 10, speed / 10, max_command / 100]),
    )
    starts = [
        [factor * gain, lag_s, delay_s, *absent_values]
        for factor in (1, 1.5)
        for lag_s in (0.02, 0.1, 0.5)
        for delay_s in DELAYS_S[::3]
    ]

    def guess_rate_limits(model: np.ndarray) -> np.ndarray:
        """A fit without the limit underestimates the gain."""
        fractions, factors = np.meshgrid((0.7, 0.85, 1.0), (1, 1.3, 2, 3))
        models = vary_parameters(model, [RATE_LIMIT], speed * fractions.ravel())
        models[:, GAIN] *= factors.ravel()
        return models

    def guess_accel_limits(model: np.ndarray) -> np.ndarray:
        """A fit without the limit overestimates the lag."""
        fractions, factors = np.meshgrid(np.geomspace(0.1, 1.5, 6), (1, 0.5, 0.2))
        models = vary_parameters(
            model, [ACCEL_LIMIT], speed / (model[LAG] + log.spacing) * fractions.ravel()
        )
        models[:, LAG] *= factors.ravel()
        return models

    def name_values(model: np.ndarray) -> dict[str, Any]:
        names = ("gain", "lag_s", "delay_s", "rate_limit", "accel_limit", "dead_band")
        values = zip(names, model.tolist(), strict=True)
        return {name: value if value < UNLIMITED else None for name, value in values}

    def build_dynamics(model: np.ndarray) -> Dynamics:
        gain, lag_s, delay_s, rate, accel, dead_band = model.tolist()
        return Dynamics(lag_s / gain, 1 / gain, 0, 0, 0, 0, 0, delay_s, dead_band, rate, accel)

    dead_bands = max_command * np.geomspace(0.01, 0.5, 32)
    guess_dead_bands = partial(vary_parameters, indices=[DEAD_BAND], values=dead_bands)
    terms = [
        Term((RATE_LIMIT,), (UNLIMITED,), guess_rate_limits),
        Term((ACCEL_LIMIT,), (UNLIMITED,), guess_accel_limits),
        Term((DEAD_BAND,), (0.0,), guess_dead_bands, is_smooth=False),
    ]
    return ModelStructure(
        np.array(starts), bounds, [GAIN, LAG, DELAY], terms, build_dynamics, name_values
    )
