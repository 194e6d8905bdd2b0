"""From a joint's recording to its robot file: check, fit, validate and describe."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ddpg_control.control.joint.robot import Joint, JointRobot
from ddpg_control.recordings.concatenation import join_joint_recordings
from ddpg_control.recordings.joint_signals import JointSignals, read_joint
from ddpg_control.recordings.signals import Signal, SignalOptions
from ddpg_control.tuning.identify.joint.assessment import Assessment, assess_log
from ddpg_control.tuning.identify.joint.diagnosis import diagnose_position_command
from ddpg_control.tuning.identify.joint.fit import MIN_MOVING_SAMPLES
from ddpg_control.tuning.identify.joint.frequency import fit_variants
from ddpg_control.tuning.identify.joint.log import JointLog, UnfittableLogError
from ddpg_control.tuning.identify.joint.measurement import (
    Measurement,
    check_command_unit,
    check_position_range,
    estimate_noise,
    require_physical_magnitude,
    select_measurement,
)
from ddpg_control.tuning.identify.joint.regression import regress_rigid_model
from ddpg_control.tuning.identify.joint.validation import Validation
from ddpg_control.tuning.identify.motion import RecordedMotion
from ddpg_control.tuning.identify.result import (
    IdentificationResult,
    NoFitError,
    Trace,
    describe_recording,
)
from ddpg_control.tuning.identify.robust import InsufficientMotionError

MAX_SAMPLE_COUNT = 30_000
"""Of a longer log, the segment with the most motion is fitted."""
MAX_RESIDUAL_RATIO = 0.7
"""Of several commands, the best must leave under this fraction of the next one's residual."""
RECORDING_ADVICE = (
    "Record 20 s or more of moves at several speeds, both ways and over most of the range"
)


def _trim_log(log: JointLog) -> JointLog:
    if len(log.time) <= MAX_SAMPLE_COUNT:
        return log
    distance = np.cumsum(abs(log.compute_displacement(round(0.25 / log.spacing) + 1)))
    start = int((distance[MAX_SAMPLE_COUNT:] - distance[:-MAX_SAMPLE_COUNT]).argmax())
    return log.select_samples(slice(start, start + MAX_SAMPLE_COUNT))


def _build_log(
    position: Signal, commands: list[Signal], joint: Joint, has_gravity: bool, findings: list[str]
) -> JointLog:
    """Return the log of the command that best explains the motion."""
    varying = [each for each in commands if (each.values != each.values[:1]).any()]
    if not varying:
        raise UnfittableLogError(f"{commands[0].name} never changes. {RECORDING_ADVICE}")
    for command in varying:
        require_physical_magnitude(command)
    logs = [JointLog.from_samples(position.time, position.values, command) for command in varying]
    logs = [_trim_log(log) for log in logs if len(log.time) > 2 * MIN_MOVING_SAMPLES]
    if not (logs := [log for log in logs if np.ptp(log.position)]):
        raise InsufficientMotionError
    if len(logs) == 1:
        return logs[0]
    residuals = [regress_rigid_model(log, has_gravity)[1][0] for log in logs]
    best, second = (logs[index] for index in np.argsort(residuals)[:2])
    is_same = np.array_equal(
        best.command.sample_held(best.time), second.command.sample_held(best.time)
    )
    if min(residuals) > MAX_RESIDUAL_RATIO * sorted(residuals)[1] and not is_same:
        causes = (diagnose_position_command(log, joint) for log in logs)
        names = f"{best.command.name} or {second.command.name}"
        ambiguity = f"its command could be {names}; choose with --command"
        raise UnfittableLogError(next(filter(None, causes), ambiguity))
    findings.append(f"Of {len(commands)} possible commands, {best.command.name} fits best.")
    return best


def _get_units(joint: Joint) -> dict[str, str]:
    unit = joint.unit
    sensing = {"delay_s": "s", "position_noise": unit, "velocity_noise": f"{unit}/s"}
    if joint.command == "velocity":
        limits = {"rate_limit": f"{unit}/s", "accel_limit": f"{unit}/s²", "dead_band": ""}
        return {"gain": "", "lag_s": "s"} | limits | sensing
    gravity = {"gravity": "", "down": "rad"} if unit == "rad" else {}  # Efforts have no known unit.
    return {"inertia": "", "viscous": "", "coulomb": ""} | gravity | {"offset": ""} | sensing


def _build_model(
    assessment: Assessment, signals: JointSignals, measurement: Measurement, period: float
) -> dict[str, object]:
    """Return the robot file's `model`. An absent or rejected velocity is a position difference.

    A controller also waits for the nodes between a measurement and its command, so their latency
    is added to the delay, and its variation to the delay's uncertainty.
    """
    values = assessment.fit.structure.name_values(assessment.fit.model)
    latencies_s = signals.latencies_s
    median_latency_s, high_latency_s = (
        np.percentile(latencies_s, [50, 90]) if latencies_s.size else (0, 0)
    )
    values["delay_s"] = max(values["delay_s"], 0.0) + median_latency_s
    has_position = signals.position.name and not measurement.is_position_rejected
    values["position_noise"] = noise = estimate_noise(signals.position) if has_position else None
    if signals.velocity.name and not measurement.is_velocity_rejected:
        values["velocity_noise"] = estimate_noise(signals.velocity)
    else:
        values["velocity_noise"] = (noise or 0.0) * math.sqrt(2) / period
    uncertainty = {name: x for name, x in assessment.uncertainty.items() if name != "rate_limit"}
    uncertainty["delay_s"] = min(
        uncertainty.get("delay_s", 0.0) + high_latency_s - median_latency_s, 1.0
    )
    return {
        **{name: value and float(f"{value:.5g}") for name, value in values.items()},
        "uncertainty": {name: float(f"{x:.2g}") for name, x in uncertainty.items()},
        **({"velocity_from_position": True} if measurement.is_velocity_rejected else {}),
    }


def _describe_validation(validation: Validation, unit: str) -> list[str]:
    errors = validation.errors
    if validation.split_s is None:
        return []
    return [
        f"On held-out data, the model predicts the position {validation.horizon_s:.2g} s ahead "
        f"with an RMS error of {errors['holdout_error']:.3g} {unit} "
        f"({errors['holdout_share']:.1%} of the motion).",
        "For comparison, assuming that the velocity stays constant gives "
        f"{errors['coasting_error']:.3g} {unit}.",
    ]


def _build_trace(assessment: Assessment, unit: str) -> Trace:
    fit, validation = assessment.fit, assessment.validation
    measured, forecast = (
        fit.log.compute_displacement(fit.horizon_steps, each) / validation.horizon_s
        for each in (fit.log.position, validation.forecast)
    )
    title = f"Mean velocity over {validation.horizon_s:.2g} s ({unit}/s)"
    time = fit.log.time
    return Trace(title, time, measured, forecast, "forecast", fit.outliers, validation.split_s)


def _build_no_fit_error(
    reason: str, signals: JointSignals, unit: str, findings: list[str]
) -> NoFitError:
    name, time, values, _ = signals.position if signals.position.name else signals.velocity
    reason = reason or f"{name} moves too little while it is commanded. {RECORDING_ADVICE}"
    title = f"Position ({unit})" if signals.position.name else f"Velocity ({unit}/s)"
    values = values.clip(-1e30, 1e30)  # Matplotlib overflows on an axis near the largest float.
    trace = Trace(title, time, values, np.full(len(time), values[0]), "start")
    message = f"{signals.recording.source}: no model can be fitted, as {reason}"
    return NoFitError(message, trace, findings)


def identify_joint(
    paths: Sequence[Path], choices: SignalOptions, name: str, limits: JointRobot
) -> IdentificationResult:
    """Fit the joint of `limits` to a recording. See `identify` for the arguments and errors."""
    joint = limits.joint
    signals = join_joint_recordings([read_joint(path, choices, joint) for path in paths])
    findings, position_warnings = list(signals.recording.findings), list[str]()
    try:
        measurement = select_measurement(signals.position, signals.velocity, joint)
        findings += measurement.findings
        position, is_measured = measurement.position, not measurement.is_integrated
        has_gravity = is_measured and joint.unit == "rad" and joint.command == "effort"
        log = _build_log(position, signals.commands, joint, has_gravity, findings)
        if cause := diagnose_position_command(log, joint):
            raise UnfittableLogError(cause)
        if is_measured:
            range_warnings, range_findings = check_position_range(log, joint)
            position_warnings = list(measurement.fit_warnings) or range_warnings
            findings += range_findings
        noise = estimate_noise(position._replace(values=log.position)) * is_measured
        assessment = assess_log(log, joint, noise, has_gravity, signals.other_positions)
    except (UnfittableLogError, InsufficientMotionError) as error:
        reason = position_warnings[0] if position_warnings else str(error)
        raise _build_no_fit_error(reason, signals, joint.unit, findings) from None

    if position_warnings:  # A position in the wrong unit explains every other symptom.
        assessment = assessment._replace(fit_warnings=[])
    unit_warnings, unit_findings = check_command_unit(log, joint)
    fit_warnings = position_warnings + unit_warnings + assessment.fit_warnings
    findings += unit_findings
    if log.command.name.endswith(f".effort[{joint.name}]") and ".output." not in log.command.name:
        findings.append("The command is the reported effort, so its own delay is not measured.")
    if signals.latencies_s.any():
        latency_ms = 1000 * np.median(signals.latencies_s)
        findings.append(f"The delay includes {latency_ms:.1f} ms of latency in the nodes.")

    values = assessment.fit.structure.name_values(assessment.fit.model)
    undetermined = {
        key: "its interval is wider than its value"
        for key, uncertainty in assessment.uncertainty.items()
        if uncertainty > abs(values[key]) > 0 and (key != "delay_s" or values[key] > 0)
    }
    model = _build_model(assessment, signals, measurement, limits.period)
    if not fit_warnings:
        is_velocity_used = signals.velocity.name and not measurement.is_velocity_rejected
        fit, velocity = assessment.fit, signals.velocity if is_velocity_used else None
        rigid_model = fit.structure.build_dynamics(fit.model)
        model["variants"], notes = fit_variants(fit.log, fit.used, rigid_model, velocity, limits)
        findings += notes
    if assessment.is_gravity_unidentified:
        low, high = (float(f"{each:.6g}") for each in (log.position.min(), log.position.max()))
        model |= {"unidentified": ["gravity"], "fitted_range": [low, high]}
        undetermined["gravity"] = (
            f"the recording, from {low:.3g} to {high:.3g} rad, does not determine the load over "
            "the joint's range. Record moves over most of it, with the other joints held still"
        )
    settings = limits.model_dump(exclude={"model", "mjcf", "learned_model"}, exclude_unset=True)
    robot = JointRobot.parse({"name": name, **settings, "model": model}, signals.recording.source)
    validation, split_s = assessment.validation, assessment.validation.split_s
    advice = [f"{assessment.advice or RECORDING_ADVICE}."] * bool(assessment.fit_warnings)
    return IdentificationResult(
        robot,
        model | {"period": robot.period, "horizon_s": validation.horizon_s},
        _get_units(joint),
        fit_warnings,
        undetermined,
        validation.errors,
        advice + _describe_validation(validation, joint.unit),
        facts=describe_recording(
            signals.recording.source,
            log.command.name,
            position.name,
            signals.recording.clock,
            log.time,
            split_s,
        ),
        findings=findings,
        trace=_build_trace(assessment, joint.unit),
        motion=RecordedMotion(log.time, log.position, log.is_restart, log.command),
    )
