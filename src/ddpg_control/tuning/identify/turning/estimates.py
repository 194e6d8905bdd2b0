"""Derives a robot file's limits, noise, uncertainty and undetermined values from a fit."""

import math
from collections.abc import Iterator

import numpy as np

from ddpg_control.analysis.noise import estimate_white_noise
from ddpg_control.control.robot import MAX_PLAUSIBLE_YAW_RATE, TurningModel, Uncertainty
from ddpg_control.models.model import UNLIMITED
from ddpg_control.recordings.heading.faults import remove_discontinuities, remove_spikes
from ddpg_control.recordings.heading.recording import Recording
from ddpg_control.tuning.identify.robust import compute_margin
from ddpg_control.tuning.identify.turning.fit import (
    TurningFit,
    compute_peaks,
    compute_response_time,
)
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
)

MIN_GAIN_UNCERTAINTY, MIN_ACCEL_UNCERTAINTY, MIN_TIME_UNCERTAINTY_S = 0.02, 0.15, 0.005
"""Lower bounds, since one recording cannot show the variation of payload, battery and floor."""
MIN_HEADING_NOISE, MIN_RATE_NOISE = 1e-4, 1e-3
UNDETERMINED_S, UNDETERMINED_GAIN, UNDETERMINED_DEAD_BAND = 0.05, 0.2, 0.025
"""Wider intervals than these leave a value undetermined."""
POOR_GAIN, POOR_RESPONSE, POOR_RESPONSE_S = 0.3, 0.3, 0.1
"""Intervals wider than these fractions of the gain or the response time make a fit poor."""
POOR_FIT_FACTOR = 0.5
"""Derates a poor fit's limits, and sets its minimum intervals as a fraction of those above."""
NEGLIGIBLE_RATE = 1e-9
"""Modelled yaw rates that differ by less are equal, rad/s."""


def _round_value(value: float) -> float:
    return float(f"{value:.4g}") if abs(value) > 1e-5 else 0.0


def _compute_margin(fit: TurningFit, *indices: int) -> float:
    """Return the half-width of the 95% interval of the sum of the values at `indices`.

    A term that is not significant may still exist, so the interval also covers the alternative
    fits that have one.
    """
    total = fit.model[[*indices]].sum()
    others = [each[[*indices]].sum() for each in fit.alternatives]
    shift = max((abs(other - total) for other in others if other < UNLIMITED), default=0)
    return math.hypot(compute_margin(fit.refits[:, indices].sum(axis=1)), shift)


def list_fit_warnings(fit: TurningFit) -> Iterator[str]:
    """Yield a warning for each value that depends too much on which part of the log is fitted."""
    gain = fit.model[GAIN]
    if (uncertainty := _compute_margin(fit, GAIN)) > POOR_GAIN * gain:
        yield f"the gain is known only as {gain:.2f} ± {uncertainty:.2f}"
    (response,), refitted, alternatives, halves = (
        compute_response_time(fit.log, fit.model, np.reshape(models, (-1, len(fit.model))))
        for models in (fit.model, fit.refits, fit.alternatives, fit.half_fits)
    )
    max_uncertainty = max(POOR_RESPONSE * response, POOR_RESPONSE_S)
    uncertainty = math.hypot(
        compute_margin(refitted), np.abs(alternatives - response).max(initial=0)
    )
    if uncertainty > max_uncertainty:
        yield f"its response time is known only as {response:.2f} ± {uncertainty:.2f} s"
    elif len(halves) and np.ptp(halves) > max_uncertainty:
        yield f"its response takes {halves[0]:.2f} s in one half and {halves[1]:.2f} s in the other"


def _build_uncertainty(fit: TurningFit, accel: float, is_poor: bool) -> Uncertainty:
    gain, (min_dead_band, max_dead_band) = fit.model[GAIN], fit.dead_bands
    min_gain_margin = gain * (POOR_FIT_FACTOR * POOR_GAIN if is_poor else MIN_GAIN_UNCERTAINTY)
    response = fit.model[LAG] + fit.model[DELAY]
    min_time_margin = max(
        is_poor * POOR_FIT_FACTOR * POOR_RESPONSE * response / 2, MIN_TIME_UNCERTAINTY_S
    )
    accel_margin = _compute_margin(fit, ACCEL_LIMIT) if fit.model[ACCEL_LIMIT] < UNLIMITED else 0
    return Uncertainty(
        gain=_round_value(max(_compute_margin(fit, GAIN), min_gain_margin)),
        lag_s=_round_value(max(_compute_margin(fit, LAG), min_time_margin)),
        delay_s=_round_value(min(max(_compute_margin(fit, DELAY), min_time_margin), 1)),
        accel_limit=_round_value(max(accel_margin, MIN_ACCEL_UNCERTAINTY * accel)),
        dead_band=_round_value((max_dead_band - min_dead_band) / 2 if min_dead_band else 0),
    )


def _find_undetermined(fit: TurningFit, peak_rate: float) -> dict[str, str]:
    model, (min_dead_band, max_dead_band) = fit.model, fit.dead_bands
    reasons = {}
    if _compute_margin(fit, GAIN) > UNDETERMINED_GAIN * model[GAIN]:
        reasons["gain"] = f"known only to ±{_compute_margin(fit, GAIN):.2f}"
    for name, index in (("lag_s", LAG), ("delay_s", DELAY)):
        if _compute_margin(fit, index) > max(UNDETERMINED_S, 0.3 * model[index]):
            total, uncertainty = model[LAG] + model[DELAY], _compute_margin(fit, LAG, DELAY)
            reasons[name] = f"only lag + delay is known: {total:.3f} ± {uncertainty:.3f} s"
    if model[RATE_LIMIT] == UNLIMITED:
        reasons["rate_limit"] = f"never reached; at least {peak_rate:.2f} rad/s"
    if model[ACCEL_LIMIT] == UNLIMITED:
        reasons["accel_limit"] = "never reached; set to the minimum consistent with the recording"
    if model[WHEEL_SPEED] < UNLIMITED and TRACK not in fit.free:
        reasons["wheel_speed_limit"] = "a higher one with a wider track fits as well"
        reasons["track"] = "turn at several forward speeds to separate it from wheel_speed_limit"
    if max_dead_band - min_dead_band > UNDETERMINED_DEAD_BAND:
        reasons["dead_band"] = f"anywhere from {min_dead_band:.3g} to {max_dead_band:.3g} rad/s"
    return reasons


def _estimate_noise(residual: np.ndarray, rate: np.ndarray) -> float:
    """Use the slowest quartile. At high rates, timestamp jitter would be mistaken for noise."""
    windows = np.lib.stride_tricks.sliding_window_view(np.array([residual, rate]), 4, axis=1)
    motion = np.abs(windows[1]).sum(axis=1)
    return estimate_white_noise(windows[0, motion <= np.percentile(motion, 25) + NEGLIGIBLE_RATE])


def _estimate_sensor_noise(recording: Recording, fit: TurningFit) -> tuple[float, float | None]:
    """Return the noise of the heading, and of the yaw rate if one was recorded."""
    heading = remove_discontinuities(recording.heading)
    heading = heading.select_samples(slice(*np.searchsorted(heading.time, fit.log.time[[0, -1]])))
    simulated_heading, rate = fit.log.simulate(fit.model, heading.time)[:, 0]
    gyro, _ = remove_spikes(heading.columns.get("rate", 0 * heading.time))
    rate_noise = _estimate_noise(gyro - rate, rate) if gyro.any() else None
    return _estimate_noise(heading.values - simulated_heading, rate), rate_noise


def build_estimates(
    recording: Recording, fit: TurningFit, period: float, is_poor: bool
) -> tuple[TurningModel, dict[str, float], dict[str, str]]:
    """Return the model, the measured limits, and the reason for each undetermined value."""
    values, log = fit.model, fit.log
    peak_rate, peak_accel = compute_peaks(
        log, values, max(0.1, float(np.median(np.diff(log.time))))
    )
    undetermined, derating = _find_undetermined(fit, peak_rate), POOR_FIT_FACTOR if is_poor else 1
    limits = {
        "max_yaw_rate": _round_value(
            derating * min(peak_rate / values[GAIN], MAX_PLAUSIBLE_YAW_RATE)
        ),
        "max_yaw_accel": _round_value(derating * peak_accel / values[GAIN]),
    }
    # At the wheel speed limit, only the inner wheel could still turn the robot.
    max_speed = min(np.abs(log.command.columns["speed"]).max(), 0.95 * values[WHEEL_SPEED])
    if speed := _round_value(derating * max_speed):
        limits["max_speed"] = speed
    else:
        undetermined["max_speed"] = "the robot never drove forwards, so the default is used"

    heading_noise, rate_noise = _estimate_sensor_noise(recording, fit)
    if rate_noise is None:
        rate_noise = math.sqrt(2) * heading_noise / period
        undetermined["rate_noise"] = "no yaw rate was recorded; taken from heading differences"
    accel = (
        max(fit.min_accel_limit, peak_accel)
        if values[ACCEL_LIMIT] == UNLIMITED
        else values[ACCEL_LIMIT]
    )
    has_wheel_limit = values[WHEEL_SPEED] < UNLIMITED
    model = TurningModel(
        gain=_round_value(values[GAIN]),
        lag_s=_round_value(values[LAG]),
        delay_s=_round_value(values[DELAY]),
        rate_limit=_round_value(values[RATE_LIMIT]) if values[RATE_LIMIT] < UNLIMITED else None,
        accel_limit=_round_value(accel),
        dead_band=_round_value(values[DEAD_BAND]),
        wheel_speed_limit=_round_value(values[WHEEL_SPEED]) if has_wheel_limit else None,
        track=_round_value(values[TRACK]) if has_wheel_limit else None,
        slip=_round_value(values[SLIP]),
        heading_noise=_round_value(max(heading_noise, MIN_HEADING_NOISE)),
        rate_noise=_round_value(max(rate_noise, MIN_RATE_NOISE)),
        uncertainty=_build_uncertainty(fit, accel, is_poor),
    )
    return model, limits, undetermined
