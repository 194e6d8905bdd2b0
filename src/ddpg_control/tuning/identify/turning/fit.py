"""Fits the turning model that best forecasts a log, with its outlier segments excluded.

Gain, lag and delay are always fitted. The limits, the dead band, wheel saturation and slip are
selected only if they reduce the cost significantly.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ddpg_control.models.model import UNLIMITED
from ddpg_control.recordings.gain_and_lag import fit_gain_and_lag, fit_scales
from ddpg_control.recordings.signals import Signal
from ddpg_control.tuning.identify.outliers import (
    OutlierSegment,
    find_outlier_segments,
    mask_segments,
)
from ddpg_control.tuning.identify.robust import (
    EQUIVALENT_COST,
    SIGNIFICANT_COST,
    Bounds,
    InsufficientMotionError,
    RobustFit,
    Term,
    get_free_indices,
    vary_parameters,
)
from ddpg_control.tuning.identify.turning.forecast import Forecast
from ddpg_control.tuning.identify.turning.log import (
    ACCEL_LIMIT,
    DEAD_BAND,
    DELAY,
    GAIN,
    LAG,
    RATE_LIMIT,
    SLIP,
    TRACK,
    WHEEL_SPEED,
    TurningLog,
    create_linear_model,
)
from ddpg_control.tuning.identify.turning.wheels import TRACKS, select_narrowest_track

HORIZON_S = 0.4
JITTER_S = 0.2
"""The variation of a command's latency that is tolerated, as over Wi-Fi."""
DECORRELATION_S = 0.8
"""Errors this far apart count as independent observations."""
REQUIRED = [GAIN, LAG, DELAY]
"""The indices of the parameters that are always fitted."""
TIMEOUTS_S = (0.25, 0.5, 1.0)
RESOLUTION, RELATIVE_RESOLUTION = 1e-4, 0.004
"""Smaller errors, in rad or as a fraction of the mean heading change, are negligible."""
MIN_WINDOW_COUNT = 10
ABSENT_VALUES = create_linear_model(0, 0, 0)


class TurningFit(NamedTuple):
    log: TurningLog
    """With the base's command timeout, and without `outliers`."""
    outliers: list[OutlierSegment]
    model: np.ndarray
    refits: np.ndarray
    """The jackknife refits."""
    alternatives: list[np.ndarray]
    """Fits with other terms, which explain the log about as well."""
    half_fits: np.ndarray
    """Fits to each half of the rotation, with their own term selection. Empty for a short log."""
    dead_bands: tuple[float, float]
    """The minimum and maximum that are consistent with the log."""
    min_accel_limit: float
    """The fitted acceleration limit, or else the minimum that is consistent with the log."""
    problem: "TurningProblem"
    free: list[int]


def compute_peaks(log: TurningLog, model: np.ndarray, span_s: float = 0.1) -> tuple[float, float]:
    """Return the model's peak rate and its peak acceleration over `span_s`, within segments."""
    time = log.time[:-1][np.diff(log.segment_ids) == 0]
    rate, earlier_rate = (log.simulate(model, time - shift)[1, 0] for shift in (0, span_s))
    peak_accel = float(np.abs(rate - earlier_rate).max(initial=0.001) / span_s)
    return float(np.abs(rate).max(initial=0.01)), peak_accel


def compute_response_time(log: TurningLog, model: np.ndarray, variants: np.ndarray) -> np.ndarray:
    """Return each variant's delay + ramp + lag, s, for a step to half of `model`'s peak rate."""
    step, variants = compute_peaks(log, model)[0] / 2, np.atleast_2d(variants)
    lag, accel = variants[:, LAG], variants[:, ACCEL_LIMIT]
    return variants[:, DELAY] + lag + (step - accel * lag).clip(0) ** 2 / (2 * accel * step)


class TurningProblem(RobustFit):
    """The errors of forecasts `HORIZON_S` ahead, with drift weights fitted to `model` if given."""

    def __init__(self, log: TurningLog, model: np.ndarray | None = None) -> None:
        self.log, self.forecast = log, Forecast(log, HORIZON_S)
        forecast, command = self.forecast, log.command
        self._heading_changes = forecast.compute_change(log.heading)
        magnitude = command._replace(values=np.abs(command.values))
        if len(self._heading_changes) < MIN_WINDOW_COUNT:
            raise InsufficientMotionError
        excitation = magnitude.integrate_held(forecast.end_times) - magnitude.integrate_held(
            forecast.start_times - 1
        )
        is_informative = excitation > 0.02 * np.percentile(excitation, 99)
        if is_informative.sum() < MIN_WINDOW_COUNT:
            raise InsufficientMotionError
        self._max_speed = float(np.abs(command.columns["speed"]).max())
        max_slip = 1.5 / max(self._max_speed, 0.05)
        weights = (
            None if model is None else forecast.fit_drift_weights(log.compute_misfit(model)[0])
        )
        operator = forecast.build_operator(weights)
        super().__init__(
            lambda models: (operator @ log.compute_misfit(models).T).T,
            Bounds(
                np.array([0.01, 0, 0, 0.01, 0.01, 0, 0.01, 0.05, -max_slip]),
                np.array([100, 5, 1, 100, 1000, 1, 100, 5, max_slip]),
                np.array([0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, max_slip / 10]),
            ),
            is_informative,
            min(float(np.median(np.diff(log.time))) / DECORRELATION_S, 1),
            RESOLUTION
            + RELATIVE_RESOLUTION * float(np.abs(self._heading_changes[is_informative]).mean()),
        )

    def _rescale_gains(self, models: np.ndarray) -> np.ndarray:
        """Give each model its best gain. A fit without a limit underestimates the gain."""
        scales = fit_scales(
            self.forecast.compute_change(self.log.simulate(models)[0]), self._heading_changes
        )
        for index in (GAIN, RATE_LIMIT, ACCEL_LIMIT):
            models[:, index] *= np.where(models[:, index] < UNLIMITED, scales.clip(0.2, 20), 1)
        return models

    def guess_rate_limits(self, model: np.ndarray) -> np.ndarray:
        limits = compute_peaks(self.log, model)[0] * np.geomspace(0.12, 0.95, 8)
        return self._rescale_gains(vary_parameters(model, [RATE_LIMIT], limits))

    def guess_accel_limits(self, model: np.ndarray) -> np.ndarray:
        """A fit without the limit overestimates the lag and the delay."""
        limits = compute_peaks(self.log, model)[1] * np.geomspace(0.25, 0.9, 4)
        faster = model.copy()
        faster[[LAG, DELAY]] *= 0.3, 0.7
        return np.vstack(
            [vary_parameters(start, [ACCEL_LIMIT], limits) for start in (model, faster)]
        )

    def guess_dead_bands(self, model: np.ndarray) -> np.ndarray:
        """The cost changes only at the commands' magnitudes, so those are the candidates."""
        magnitudes = np.unique(np.abs(self.log.command.values))
        magnitudes = magnitudes[magnitudes > 0]
        indices = np.searchsorted(magnitudes, np.geomspace(0.004, min(magnitudes[-1], 1), 48))
        return vary_parameters(
            model, [DEAD_BAND], magnitudes[np.union1d(0, indices.clip(max=len(magnitudes) - 1))]
        )

    def guess_wheel_limits(self, model: np.ndarray) -> np.ndarray:
        """Return limits that 10% to 97% of the commands would exceed, for each of `TRACKS`."""
        command, starts = self.log.command, []
        yaw_rate, speed = (
            np.abs(command._replace(values=values).sample_held(self.forecast.start_times))[
                self._is_informative
            ]
            for values in (command.values, command.columns["speed"])
        )
        if yaw_rate.any():  # Straight driving shows no limit.
            yaw_rate, speed = yaw_rate[yaw_rate > 0], speed[yaw_rate > 0]
        for track, percentile in product(TRACKS, (3, 12, 35, 65, 90)):
            starts.append(
                (max(np.percentile(speed + yaw_rate * track / 2, percentile), 0.02), track)
            )
        models = vary_parameters(model, [WHEEL_SPEED, TRACK], np.array(starts))
        models[:, SLIP] = 0
        return self._rescale_gains(models)

    def list_terms(self) -> list[Term]:
        terms = [
            Term((RATE_LIMIT,), (UNLIMITED,), self.guess_rate_limits),
            Term((ACCEL_LIMIT,), (UNLIMITED,), self.guess_accel_limits),
            Term((DEAD_BAND,), (0,), self.guess_dead_bands, is_smooth=False),
            Term((WHEEL_SPEED, TRACK), (UNLIMITED, 1), self.guess_wheel_limits),
            Term((SLIP,), (0,), lambda model: model[None]),
        ]
        return terms if self._max_speed > 0.01 else terms[:3]

    def reselect_terms(
        self, model: np.ndarray, selected: Sequence[Term]
    ) -> tuple[np.ndarray, list[Term], list[np.ndarray]]:
        """Run `select_terms`, starting from the model and the terms of another problem."""
        terms = self.list_terms()
        selected = [
            term for term in terms if term.indices in [previous.indices for previous in selected]
        ]
        return self.select_terms(
            self.refine_parameters(model, get_free_indices(REQUIRED, selected)),
            REQUIRED,
            terms,
            selected,
        )

    def bound_dead_band(self, model: np.ndarray) -> tuple[float, float]:
        models = self.guess_dead_bands(model)
        magnitudes, costs = models[:, DEAD_BAND], self.compute_costs(models)
        consistent = np.flatnonzero(costs <= costs.min() + SIGNIFICANT_COST)
        commanded = np.abs(self.log.command.values)
        first_rejected = np.append(magnitudes, np.inf)[consistent[-1] + 1]
        return float(np.append(0, magnitudes)[consistent[0]]), float(
            commanded[commanded < first_rejected].max()
        )

    def fit_alternatives(self, model: np.ndarray, free: list[int]) -> list[np.ndarray]:
        """Return equally good fits from distant initial guesses, which refits would not reach.

        A long lag resembles a low acceleration limit, and a constant command identifies neither.
        """
        accel_limited, lag_limited = model.copy(), model.copy()
        accel_limited[[LAG, ACCEL_LIMIT]] = model[LAG] / 10, 0.6 * compute_peaks(self.log, model)[1]
        lag_limited[[LAG, ACCEL_LIMIT]] = (
            compute_response_time(self.log, model, model)[0] - model[DELAY],
            UNLIMITED,
        )
        others = [
            self.refine_parameters(accel_limited, sorted({*free, ACCEL_LIMIT})),
            self.refine_parameters(lag_limited, sorted({*free} - {ACCEL_LIMIT})),
            self.refine_parameters(
                model + 0.2 * np.isin(range(len(model)), [LAG, DELAY]), free, max_nfev=30
            ),
        ]
        model_cost, *costs = self.compute_costs([model, *others])
        return [
            other
            for other, cost in zip(others, costs, strict=True)
            if cost < model_cost + EQUIVALENT_COST
        ]

    def bound_accel_limit(self, model: np.ndarray) -> float:
        limits = np.append(compute_peaks(self.log, model)[1] * np.geomspace(1, 4, 7), UNLIMITED)
        costs = self.compute_costs(vary_parameters(model, [ACCEL_LIMIT], limits))
        return float(
            limits[(costs <= costs[-1] + SIGNIFICANT_COST).argmax().clip(max=len(limits) - 2)]
        )


def fit_coarse_model(log: TurningLog) -> tuple[TurningLog, np.ndarray]:
    """Return the log with the base's command timeout, if it has one, and an initial model."""
    heading = Signal("", log.time, log.heading, {})
    with_timeouts = (replace(log, timeout_s=timeout) for timeout in TIMEOUTS_S)
    logs = [
        log,
        *(each for each in with_timeouts if len(each.command.time) != len(log.command.time)),
    ]
    fits = [fit_gain_and_lag(each.command, heading) for each in logs]
    best = int(np.argmin([estimate.unexplained for estimate in fits]))
    if fits[best].unexplained > 0.85 * fits[0].unexplained:
        best = 0
    return logs[best], create_linear_model(*fits[best][:3])


def _find_outliers(
    log: TurningLog, model: np.ndarray, *, is_conservative: bool = False
) -> list[OutlierSegment]:
    forecast = Forecast(log, HORIZON_S)
    measured, predicted = forecast.compute_change(
        np.array([log.heading, log.simulate(model)[0, 0]])
    )
    return find_outlier_segments(
        forecast.start_times,
        forecast.end_times,
        measured,
        predicted,
        recovery_s=min(0.2 + 2 * model[LAG], 2),
        jitter_s=JITTER_S,
        is_conservative=is_conservative,
    )


def _fit_halves(log: TurningLog) -> np.ndarray:
    """Fit each half from its own initial guess. Starting from the full fit would bias it."""
    rotation = np.cumsum(
        np.abs(np.diff(log.command.integrate_held(log.time))) * (np.diff(log.segment_ids) == 0)
    )
    middle_s = float(log.time[np.searchsorted(rotation, rotation[-1] / 2)])
    fits = []
    for other_half in (OutlierSegment(middle_s, np.inf, ""), OutlierSegment(-np.inf, middle_s, "")):
        half = log.exclude_segments([other_half])
        is_in_half = ~mask_segments([other_half], log.time)
        heading = Signal("", log.time[is_in_half], log.heading[is_in_half], {})
        model = create_linear_model(*fit_gain_and_lag(log.command, heading)[:3])
        try:
            model, selected, _ = TurningProblem(half).reselect_terms(model, [])
            fits.append(TurningProblem(half, model).reselect_terms(model, selected)[0])
        except InsufficientMotionError:
            return model[None][:0]
    return np.array(fits)


def fit_turning_model(
    log: TurningLog, model: np.ndarray, known_outliers: Sequence[OutlierSegment]
) -> TurningFit:
    """Alternate between fitting the model and excluding its outlier segments.

    Args:
        log, model: From `fit_coarse_model`.
        known_outliers: Segments that are always excluded.

    Raises:
        InsufficientMotionError: if fewer than `MIN_WINDOW_COUNT` excited windows remain.
    """
    log = log.exclude_segments(known_outliers)
    TurningProblem(log)  # Raises if the log has too little motion.
    problem = TurningProblem(log.exclude_segments(_find_outliers(log, model, is_conservative=True)))
    model, selected = problem.refine_from_thirds(model, REQUIRED), list[Term]()
    for with_drift in (False, True):
        if with_drift:
            problem = TurningProblem(log.exclude_segments(_find_outliers(log, model)), model)
        model, selected, alternatives = problem.reselect_terms(model, selected)
    outliers, free = _find_outliers(log, model), get_free_indices(REQUIRED, selected)
    problem = TurningProblem(log.exclude_segments(outliers), model)
    min_dead_band, max_dead_band = problem.bound_dead_band(model)
    model[DEAD_BAND] = (min_dead_band + max_dead_band) / 2 if min_dead_band else 0.0
    model = problem.refine_parameters(model, free)
    if TRACK in free:
        narrowest = select_narrowest_track(problem, model, free, log.command.columns["speed"])
        if narrowest is not None:
            model, free = narrowest, [index for index in free if index != TRACK]
    # At nearly constant speed, a speed-dependent term is collinear with the gain.
    alternatives = [
        each
        for each in alternatives
        if ((each == ABSENT_VALUES) == (model == ABSENT_VALUES))[WHEEL_SPEED:].all()
    ]
    return TurningFit(
        problem.log,
        sorted([*known_outliers, *outliers]),
        model,
        problem.fit_jackknife(model, free),
        alternatives + problem.fit_alternatives(model, free),
        _fit_halves(problem.log),
        (min_dead_band, max_dead_band),
        problem.bound_accel_limit(model) if model[ACCEL_LIMIT] == UNLIMITED else model[ACCEL_LIMIT],
        problem,
        free,
    )
