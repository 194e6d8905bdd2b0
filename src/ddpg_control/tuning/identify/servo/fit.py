"""Fits each joint's `ServoModel` by its simulation error, with the logged pose as an input."""

from typing import NamedTuple

import numpy as np

from ddpg_control.control.servo.robot import RADIANS_PER_UNIT, SagTerm, ServoModel
from ddpg_control.models.servo.network import MotionScales
from ddpg_control.recordings.servo.log import ServoLog
from ddpg_control.tuning.identify.robust import RobustFit, vary_parameters
from ddpg_control.tuning.identify.servo import model_vector as vector
from ddpg_control.tuning.identify.servo.chunks import Chunks
from ddpg_control.tuning.identify.servo.model_vector import (
    BACKLASH,
    BRAKING_FRACTION,
    DEAD_BAND,
    DELAY,
    INERTIA,
    LAG,
    LOAD_FRICTION,
    LOAD_GAIN,
    MAX_ACCELERATION,
    MAX_DRIVE,
    OFFSET,
)
from ddpg_control.tuning.identify.servo.sag import Sag, SagRegression

MAX_FITTED_CHUNKS, FITTED_INTERVAL_S = 64, 0.06
"""Errors that are closer in time than this interval are too alike to add information."""
RIDGE_FACTOR = 4.0
"""The sag's ridge, per variance of the model's error in units of the error's scale."""
MIN_SPAN_IN_NOISE, MIN_SPAN_IN_ERROR = 50.0, 2.0
"""The range that a joint must cover, in standard deviations of its sensor and in RMS errors."""
MAX_LIMITED_COST, MAX_FRICTION_COST = 0.8, 0.9
"""The fractions to which a limit and the load friction must lower the cost. No network can undo a
false limit."""
INERTIA_PENALTY = 0.08
"""The relative increase of the errors, per log(1 + inertia / (lag + delay)²)."""
LOAD_STEP = 0.05
"""Of the finite difference in the load, in units of the error's scale."""


class ParametricFit(NamedTuple):
    models: list[ServoModel]
    linear_models: list[ServoModel]
    """With only a gain, a lag, a delay and an offset."""
    is_excited: np.ndarray
    """A joint that is not has a gain of 1, and the median lag and delay of the others."""


def estimate_noise(positions: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation, from its fourth differences or its resolution."""
    steps = np.abs(np.diff(positions, axis=0))
    ticks = [np.quantile(each[each > 0], 0.05) if each.any() else 0.0 for each in steps.T]
    differences = np.abs(np.diff(positions, 4, axis=0))
    white, bound = np.quantile(differences, [0.5, 0.9], axis=0) / np.sqrt(70) / [[0.6745], [1.645]]
    return np.maximum(white, np.minimum(np.array(ticks) / np.sqrt(12), 2 * bound))


def measure_scales(log: ServoLog, chunks: Chunks) -> MotionScales:
    """Each scale is positive, also for a joint that never moves."""
    stride = max(round(0.04 / log.period), 1)
    velocity = (chunks.positions[stride:] - chunks.positions[:-stride]) / stride
    acceleration = (velocity[stride:] - velocity[:-stride]) / stride
    lower, upper = log.positions.min(axis=0), log.positions.max(axis=0)
    floor = 1e-4 * (upper - lower) + 1e-6
    errors = chunks.compute_rms(chunks.commands - chunks.positions)
    rates = [np.sqrt(np.mean(each**2, axis=(0, 2))) for each in (velocity, acceleration)]
    scales = errors + floor, rates[0] + floor / 100, rates[1] + floor / 1000, lower, upper + floor
    return MotionScales(*(each[:, None] for each in scales))


class _JointFit:
    """Fits one joint's `model_vector`."""

    def __init__(
        self, chunks: Chunks, joint: int, scale: float, period: float, regression: SagRegression
    ) -> None:
        self._joint, self._scale, self._period, self._regression = joint, scale, period, regression
        self._commands = np.ascontiguousarray(chunks.commands[:, joint] / scale)
        self._positions = np.ascontiguousarray(chunks.positions[:, joint] / scale)
        self._poses, self._load = chunks.positions, np.zeros_like(self._positions)
        indices = np.arange(self._load.size).reshape(chunks.is_scored.shape)
        self._scored = chunks.flatten_scored(indices)[0]
        self._free, bounds = [LAG, DELAY, OFFSET], vector.create_bounds(period)
        is_informative = np.ones(len(self._scored), bool)
        # The resolution makes the loss quadratic, except for collisions and sensor faults.
        self._fit = RobustFit(self._compute_penalized_errors, bounds, is_informative, 0.1, 0.2)

    def _compute_errors(self, models: np.ndarray) -> np.ndarray:
        positions = vector.simulate_models(models, self._commands, self._load, self._positions[0])
        scored = positions.reshape(len(models), -1).take(self._scored, axis=1)
        return scored - self._positions.take(self._scored)

    def _compute_penalized_errors(self, models: np.ndarray) -> np.ndarray:
        """A slow log does not determine the inertia, and a false one rings on faster motion."""
        ratios = models[:, INERTIA] / (models[:, LAG] + models[:, DELAY] + 1) ** 2
        return self._compute_errors(models) * (1 + INERTIA_PENALTY * np.log1p(ratios))[:, None]

    def _update_load(self, model: np.ndarray, has_terms: bool = True) -> Sag:
        """Refit the static load by one Gauss-Newton step. It absorbs `model`'s changes of it."""
        offsets, friction = model[OFFSET] + np.array([0, LOAD_STEP]), model[LOAD_FRICTION]
        errors, shifted = self._compute_errors(vary_parameters(model, [OFFSET], offsets))
        slopes = ((shifted - errors) / LOAD_STEP).clip(1 / (1 + friction), 1 / (1 - friction))
        limit = 4 * np.quantile(np.abs(errors), 0.9)
        errors = errors.clip(-limit, limit)
        loads = model[LOAD_GAIN] * self._load.take(self._scored) + model[OFFSET]
        loads, ridge = self._scale * (loads - errors / slopes), RIDGE_FACTOR * np.var(errors) + 1e-6
        sag = self._regression.fit_sag(self._joint, loads, slopes, ridge, has_terms)
        model[[OFFSET, LOAD_GAIN]] = 0, 1
        phases = (sag.signs * self._regression.radians_per_unit) @ self._poses
        sines, cosines = sag.amplitudes.T
        load = sag.offset + sines @ np.sin(phases) + cosines @ np.cos(phases)
        self._load = load / self._scale + sag.slope * self._positions
        return sag

    def _refine_starts(self, groups: np.ndarray, free: list[int]) -> np.ndarray:
        fit = self._fit
        starts = map(fit.select_best, groups)
        return fit.select_best([fit.refine_parameters(x, free, max_nfev=8) for x in starts])

    def _add_term(
        self, model: np.ndarray, groups: np.ndarray, indices: list[int], max_cost: float
    ) -> np.ndarray:
        """Return the fit from `groups` if its cost is under `max_cost` times `model`'s."""
        extended = self._refine_starts(groups, self._free + indices)
        base_cost, cost = self._fit.compute_costs([model, extended])
        if not cost < max_cost * base_cost:
            return model
        self._free += indices
        return extended

    def _measure_peak_acceleration(self) -> float:
        stride = max(round(0.06 / self._period), 1)
        curvature = np.diff(self._positions[::stride], 2, axis=0)
        return max(np.quantile(abs(curvature), 0.999) / stride**2, 1e-5)

    def fit_models(
        self, names: tuple[str, ...], has_load_friction: bool
    ) -> tuple[ServoModel, ServoModel]:
        """Return the full model and the linear one."""
        errors = self._positions - self._commands
        starts = vector.list_linear_starts(np.median(errors), self._period)
        for _ in range(2):
            model = self._refine_starts(starts, self._free)
            sag, starts = self._update_load(model, has_terms=False), model[None, None]
        linear = self._describe_model(model, sag, names)

        self._free += [INERTIA, DEAD_BAND, BACKLASH]
        model = self._refine_starts(vector.list_nonlinear_starts(model), self._free)
        self._update_load(model)
        model = self._refine_starts(vector.list_play_starts(model), self._free)
        starts = vector.list_profile_starts(model, self._measure_peak_acceleration())
        model = self._add_term(
            model, starts, [MAX_ACCELERATION, BRAKING_FRACTION], MAX_LIMITED_COST
        )
        starts = vector.list_rate_limit_starts(model, errors)
        model = self._add_term(model, starts, [MAX_DRIVE], MAX_LIMITED_COST)
        if has_load_friction:
            starts = vector.list_friction_starts(model, abs(self._load + model[OFFSET]).mean())
            model = self._add_term(model, starts, [LOAD_FRICTION, LOAD_GAIN], MAX_FRICTION_COST)
        self._update_load(model)
        model = self._refine_starts(vector.list_play_starts(model), self._free)
        sag = self._update_load(model)
        model = self._fit.refine_parameters(model, self._free)
        return self._describe_model(model, sag, names), linear

    def _describe_model(self, model: np.ndarray, sag: Sag, names: tuple[str, ...]) -> ServoModel:
        scale, period, load_gain = self._scale, self._period, model[LOAD_GAIN]
        terms = [
            SagTerm(
                angle={name: int(s) for name, s in zip(names, signs, strict=True) if s},
                sin=sine,
                cos=cosine,
            )
            for signs, (sine, cosine) in zip(sag.signs, load_gain * sag.amplitudes, strict=True)
        ]
        max_rate = scale * model[MAX_DRIVE] / (model[LAG] * period)
        acceleration = scale * model[MAX_ACCELERATION] / period**2
        return ServoModel(
            gain=1 / (1 - load_gain * sag.slope),
            lag_s=model[LAG] * period,
            delay_s=model[DELAY] * period,
            inertia_s2=model[INERTIA] * period**2,
            offset=load_gain * sag.offset + scale * model[OFFSET],
            dead_band=scale * model[DEAD_BAND],
            backlash=scale * model[BACKLASH],
            rate_limit=max_rate if np.isfinite(max_rate) else None,
            load_friction=model[LOAD_FRICTION],
            acceleration_limit=acceleration if np.isfinite(acceleration) else None,
            braking_fraction=model[BRAKING_FRACTION],
            sag=tuple(terms),
        )


def fit_servos(
    log: ServoLog, chunks: Chunks, scales: MotionScales, has_load_friction: bool = True
) -> ParametricFit:
    """Fit every joint of `log` to `chunks`. The rest of `log` supplies only noise and ranges.

    Unless `has_load_friction`, the dead band includes the mean of that friction.
    """
    chunks = chunks.limit_count(MAX_FITTED_CHUNKS)
    steps = np.arange(len(chunks.time))[:, None, None]
    is_fitted = steps % max(round(FITTED_INTERVAL_S / log.period), 1) == 0
    chunks = chunks._replace(is_scored=chunks.is_scored & is_fitted)
    radians = np.array([RADIANS_PER_UNIT[unit] for unit in log.units])
    regression = SagRegression(chunks.flatten_scored(chunks.positions), radians)
    noise = estimate_noise(log.positions)
    spans = np.minimum(np.ptp(log.positions, axis=0), np.ptp(log.commands, axis=0))
    min_spans = np.maximum(MIN_SPAN_IN_NOISE * noise, MIN_SPAN_IN_ERROR * scales.error[:, 0])
    result, fitted = ParametricFit([], [], spans > min_spans), {}
    for joint in np.flatnonzero(result.is_excited).tolist():
        fit = _JointFit(chunks, joint, scales.error[joint, 0], log.period, regression)
        fitted[joint] = fit.fit_models(log.joint_names, has_load_friction)
    times = [(linear.lag_s, linear.delay_s) for _, linear in fitted.values()]
    lag_s, delay_s = np.median(times or [(log.period, 0.0)], axis=0)
    for joint, offset in enumerate(np.median(log.positions - log.commands, axis=0)):
        default = ServoModel(lag_s=lag_s, delay_s=delay_s, offset=offset)
        model, linear = fitted.get(joint, (default, default))
        logged = float(scales.lower[joint, 0]), float(scales.upper[joint, 0])
        measured = {"position_noise": float(noise[joint]), "fitted_range": logged}
        result.models.append(model.model_copy(update=measured))
        result.linear_models.append(linear)
    return result
