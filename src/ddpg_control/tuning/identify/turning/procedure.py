"""From a ground robot's recording to its robot file: check, fit, validate and describe."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ddpg_control.control.robot import Robot
from ddpg_control.recordings.concatenation import join_heading_recordings
from ddpg_control.recordings.gain_and_lag import downsample_indices
from ddpg_control.recordings.heading.faults import remove_discontinuities
from ddpg_control.recordings.heading.from_bag import SENSED_HEADING
from ddpg_control.recordings.heading.recording import Recording, read_recording
from ddpg_control.recordings.signals import SignalOptions
from ddpg_control.tuning.identify.motion import RecordedMotion
from ddpg_control.tuning.identify.outliers import OutlierSegment
from ddpg_control.tuning.identify.result import (
    IdentificationResult,
    NoFitError,
    Trace,
    compute_excluded_fraction,
    compute_relative_rms,
    compute_rms,
    describe_recording,
    find_split_time,
    list_common_warnings,
)
from ddpg_control.tuning.identify.robust import InsufficientMotionError
from ddpg_control.tuning.identify.turning import checks, estimates
from ddpg_control.tuning.identify.turning.fit import (
    MIN_WINDOW_COUNT,
    TurningFit,
    fit_coarse_model,
    fit_turning_model,
)
from ddpg_control.tuning.identify.turning.forecast import Forecast
from ddpg_control.tuning.identify.turning.log import (
    DELAY,
    GAIN,
    LAG,
    TurningLog,
    create_linear_model,
)

VALIDATION_HORIZON_S = 1.0
MIN_GAIN, UNRELATED_FRACTION = 0.03, 0.8
POOR_SENSOR_PERIOD_S = 0.26
MIN_COMMAND_EFFECT_S = 1.5
"""The minimum of how long an unknown command affects the motion."""
UNITS = {
    "gain": "",
    "lag_s": "s",
    "delay_s": "s",
    "rate_limit": "rad/s",
    "accel_limit": "rad/s²",
    "dead_band": "rad/s",
    "wheel_speed_limit": "m/s",
    "track": "m",
    "slip": "s/m",
    "heading_noise": "rad",
    "rate_noise": "rad/s",
    "max_yaw_rate": "rad/s",
    "max_yaw_accel": "rad/s²",
    "max_speed": "m/s",
}
OPTIONAL_TERMS = ("wheel_speed_limit", "track", "slip")


class ForecastErrors(NamedTuple):
    split_s: float | None
    """The start of the holdout set, or None if the log is too short for one."""
    errors: dict[str, float | None]
    relative_rms: float
    """The RMS of the open-loop errors divided by that of the rotation."""
    holdout_relative_rms: float | None

    @property
    def sentences(self) -> list[str]:
        errors = self.errors
        if self.split_s is None:
            return []
        return [
            "On held-out data, the model predicts the heading 1 s ahead with an RMS error of "
            f"{errors['holdout_error_deg']:.2f}° ({errors['open_loop_error_deg']:.2f}° if drift "
            "is not corrected).",
            "For comparison, assuming that the robot follows its commands exactly gives "
            f"{errors['obedient_error_deg']:.2f}°.",
        ]


def _compute_rms_deg(errors: np.ndarray) -> float:
    return math.degrees(compute_rms(errors))


def _validate(fit: TurningFit) -> ForecastErrors:
    """Refit the model's values to the training set alone, and forecast the holdout set."""
    log, forecast = fit.log, Forecast(fit.log, VALIDATION_HORIZON_S)
    rotations = forecast.compute_change(log.heading)
    commanded = np.abs(forecast.compute_change(log.command.integrate_held(log.time)))
    if len(rotations) < MIN_WINDOW_COUNT or not commanded.any():
        raise InsufficientMotionError
    misfit = log.compute_misfit(fit.model)[0]
    relative_rms = compute_relative_rms(forecast.compute_change(misfit), rotations)
    errors: dict[str, float | None] = {
        "fit_error_deg": _compute_rms_deg(forecast.compute_errors(misfit))
    }
    split_s = find_split_time(forecast.start_times, commanded)
    training = slice(np.searchsorted(forecast.end_times, split_s))
    holdout = slice(np.searchsorted(forecast.start_times, split_s), None)
    if min(np.count_nonzero(commanded[part]) for part in (training, holdout)) < MIN_WINDOW_COUNT:
        keys = ("holdout_error_deg", "open_loop_error_deg", "obedient_error_deg")
        return ForecastErrors(None, errors | dict.fromkeys(keys), relative_rms, None)
    training_model = fit.problem.refine_parameters(
        fit.model, fit.free, fit.problem.forecast.end_times <= split_s
    )
    misfit, ideal_misfit = log.compute_misfit(
        np.array([training_model, create_linear_model(1, 0, 0)])
    )
    open_loop = forecast.compute_change(misfit)[holdout]
    errors |= {
        "holdout_error_deg": _compute_rms_deg(forecast.compute_errors(misfit, training)[holdout]),
        "open_loop_error_deg": _compute_rms_deg(open_loop),
        "obedient_error_deg": _compute_rms_deg(
            forecast.compute_errors(ideal_misfit, training)[holdout]
        ),
    }
    return ForecastErrors(
        split_s, errors, relative_rms, compute_relative_rms(open_loop, rotations[holdout])
    )


def _compute_rates(time: np.ndarray, *headings: np.ndarray) -> list[np.ndarray]:
    """Return times, and the mean yaw rate of each heading over intervals of 0.2 s."""
    indices = np.union1d(0, downsample_indices(0.2, time))
    durations = np.maximum(np.diff(time[indices]), 1e-3)
    return [time[indices[1:]], *(np.diff(heading[indices]) / durations for heading in headings)]


def _build_no_fit_error(recording: Recording, reason: str) -> NoFitError:
    heading = remove_discontinuities(recording.heading)
    rates = _compute_rates(
        heading.time, heading.values, recording.command.integrate_held(heading.time)
    )
    return NoFitError(
        f"{recording.source}: no model can be fitted, as {reason}",
        Trace("Yaw rate (rad/s)", rates[0], rates[1], rates[2], "commanded"),
        recording.findings,
    )


def _find_unknown_commands(
    log: TurningLog, model: np.ndarray, invalid_times: np.ndarray
) -> list[OutlierSegment]:
    """The active command is unknown before the first recorded one, and after one out of range.

    Each segment includes the time in which a robot of this `model` coasts afterwards.
    """
    effect_s = max(MIN_COMMAND_EFFECT_S, float(model[DELAY] + 3 * model[LAG]))
    groups = np.split(invalid_times, np.flatnonzero(np.diff(invalid_times) > effect_s) + 1)
    segments = [
        OutlierSegment(float(group[0]), float(group[-1] + effect_s), "a command was out of range")
        for group in groups
        if len(group)
    ]
    start, first_command_s = float(log.time[0]), float(log.recorded_command.time[0])
    time, rates = _compute_rates(log.time, log.heading)
    initial_rates = rates[time <= max(first_command_s, time[0])]
    is_turning = np.abs(initial_rates).max() > 0.2 * np.percentile(np.abs(rates), 95)
    if is_turning and first_command_s > start - effect_s:
        end = max(start, first_command_s) + effect_s
        segments.append(OutlierSegment(start, end, "it was turning from the start"))
    return segments


def _fit_and_validate(recording: Recording) -> tuple[TurningFit, ForecastErrors]:
    if reason := checks.diagnose_recording(recording):
        raise _build_no_fit_error(recording, reason)
    log, coarse_model = fit_coarse_model(TurningLog.from_recording(recording))
    if coarse_model[GAIN] < MIN_GAIN:
        raise _build_no_fit_error(recording, checks.describe_unrelated_signals(recording))
    try:
        fit = fit_turning_model(
            log,
            coarse_model,
            _find_unknown_commands(log, coarse_model, recording.implausible_command_times),
        )
        validation = _validate(fit)
    except InsufficientMotionError:
        time_range = checks.describe_time_range(recording)
        reason = f"{recording.heading.name} has too little continuous turning {time_range}"
        raise _build_no_fit_error(recording, f"{reason}. {checks.RECORDING_ADVICE}") from None
    if validation.relative_rms > UNRELATED_FRACTION:
        raise _build_no_fit_error(recording, checks.describe_unrelated_signals(recording))
    return fit, validation


def _list_fit_warnings(
    recording: Recording, fit: TurningFit, validation: ForecastErrors
) -> list[str]:
    rotations = np.abs(np.diff(fit.log.heading))
    excluded_fraction = compute_excluded_fraction(fit.outliers, fit.log.time[1:], rotations)
    fit_warnings = [
        *list_common_warnings(
            validation.relative_rms, validation.holdout_relative_rms, excluded_fraction
        ),
        *estimates.list_fit_warnings(fit),
    ]
    if (spacing := np.median(np.diff(recording.heading.time))) > POOR_SENSOR_PERIOD_S:
        fit_warnings.append(f"{recording.heading.name} comes at only {1 / spacing:.1f} Hz")
    return fit_warnings


def identify_turning(
    paths: Sequence[Path], choices: SignalOptions, name: str, limits: Robot | None
) -> IdentificationResult:
    recording = join_heading_recordings([read_recording(x, choices, SENSED_HEADING) for x in paths])
    fit, validation = _fit_and_validate(recording)
    log, fit_warnings = fit.log, _list_fit_warnings(recording, fit, validation)
    period = limits.period if limits else Robot.model_fields["period"].default
    model, settings, undetermined = estimates.build_estimates(
        recording, fit, period, bool(fit_warnings)
    )
    findings = list(recording.findings)
    if math.isfinite(log.timeout_s):
        findings.append(f"The base seems to stop about {log.timeout_s} s after its last command.")
    if limits:
        undetermined.pop("max_speed", None)
        if limits.max_yaw_rate > 1.5 * settings["max_yaw_rate"]:
            findings.append(
                f"max_yaw_rate is kept at {limits.max_yaw_rate:g} rad/s, but the recording "
                f"supports only {settings['max_yaw_rate']:.2g} rad/s."
            )
        settings = limits.model_dump(exclude={"model", "mjcf", "learned_model"}, exclude_unset=True)
    robot = Robot.parse({"name": name, **settings, "model": model}, recording.source)
    values = robot.model_dump(mode="json", exclude={"format", "name", "mjcf", "learned_model"})
    values = values.pop("model") | values
    del values["misfit"]  # It is not measured from a recording.
    time, measured, modelled = _compute_rates(log.time, log.heading, log.simulate(fit.model)[0, 0])
    advice = ["To be safe, its limits are set to half of what was recorded."] * (not limits) + [
        f"{checks.RECORDING_ADVICE}."
    ]
    behaviour = (
        f"The robot turns at {values['gain']:.0%} of the commanded rate, with a delay of "
        f"{values['delay_s']:.2f} s and a lag of {values['lag_s']:.2f} s."
    )
    split_s = validation.split_s
    return IdentificationResult(
        robot,
        values,
        {key: unit for key, unit in UNITS.items() if values[key] or key not in OPTIONAL_TERMS},
        fit_warnings,
        undetermined,
        validation.errors,
        [*(advice if fit_warnings else [behaviour]), *validation.sentences],
        facts=describe_recording(
            recording.source,
            recording.command.name,
            recording.heading.name,
            recording.clock,
            log.time,
            split_s,
        ),
        findings=findings,
        trace=Trace("Yaw rate (rad/s)", time, measured, modelled, "model", fit.outliers, split_s),
        interval_warnings=list(estimates.list_fit_warnings(fit)),
        motion=RecordedMotion(
            log.time, log.heading, np.diff(log.segment_ids, prepend=-1) > 0, log.command
        ),
    )
