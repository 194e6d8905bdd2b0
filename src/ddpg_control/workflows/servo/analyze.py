"""Fits an arm's parametric model to its log, to split each joint's error by cause."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ddpg_control.analysis.servo.error_split import split_errors
from ddpg_control.analysis.servo.report import ArmAnalysis
from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.errors import InputError
from ddpg_control.loops.servo_files import build_parametric_model
from ddpg_control.recordings.servo.log import ServoLog
from ddpg_control.recordings.signals import SignalOptions
from ddpg_control.tuning.identify.servo.chunks import split_log
from ddpg_control.tuning.identify.servo.fit import fit_servos, measure_scales

MAX_ANALYZED_SAMPLES = 200_000
OPTION_NAMES = "--value", "--command", "--setpoint", "--rate", "--speed", "--time", "--from", "--to"
"""In the order of the fields of `SignalOptions`."""


def format_autotune_command(
    paths: Sequence[Path], options: SignalOptions, robot_file: Path | None
) -> str:
    values = {"--robot": robot_file, **dict(zip(OPTION_NAMES, options, strict=True))}
    flags = [f"{name}={value}" for name, value in values.items() if value is not None]
    recordings = [f"./{path}" if str(path).startswith("-") else str(path) for path in paths]
    return shlex.join(["ddpg-control", "autotune", *recordings, *flags, "--out", "tuned"])


def _truncate_log(log: ServoLog) -> ServoLog:
    if len(log.time) <= (count := MAX_ANALYZED_SAMPLES):
        return log
    finding = f"Only the first {count * log.period:.0f} s are analysed; choose a part with --from."
    return replace(
        log,
        time=log.time[:count],
        commands=log.commands[:count],
        positions=log.positions[:count],
        references=log.references[:count],
        segments=tuple(slice(s.start, min(s.stop, count)) for s in log.segments if s.start < count),
        findings=[*log.findings, finding],
    )


def analyze_arm(log: ServoLog, next_command: str) -> ArmAnalysis:
    """Measure each joint's error. It is not split if `log` is too short or has no motion."""
    log = _truncate_log(log)
    try:
        chunks, _ = split_log(log)
        if not (np.ptp(log.commands, axis=0) * np.ptp(log.positions, axis=0)).any():
            raise InputError("no joint's command and position change in the recording")
    except InputError as error:
        log = replace(log, findings=[*log.findings, f"The error is not split by cause: {error}."])
        return ArmAnalysis(log, split_errors(log, None), next_command="")
    servos = fit_servos(log, chunks, measure_scales(log, chunks), has_load_friction=False).models
    joints = [  # The limits are required by the schema, and do not affect the model.
        {"name": name, "unit": unit, "max_velocity": 1, "model": servo}
        for name, unit, servo in zip(log.joint_names, log.units, servos, strict=True)
    ]
    robot = ArmRobot.parse({"name": "arm", "period": log.period, "joints": joints}, "the recording")
    errors = split_errors(log, build_parametric_model(robot), robot.model)
    return ArmAnalysis(log, errors, next_command)
