"""From an arm's log to a robot file with a model, and that model's held-out error."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from ruamel.yaml import CommentedMap

from ddpg_control.control.robot_file import AnyRobot
from ddpg_control.control.servo.robot import ArmRobot, ServoJoint, ServoModel
from ddpg_control.errors import InputError
from ddpg_control.files import check_output_file, write_yaml
from ddpg_control.learning.servo.residual_fit import fit_servo_residual
from ddpg_control.loops.servo_files import build_parametric_model, save_residual
from ddpg_control.models.servo.arm import ArmModel
from ddpg_control.recordings.servo.log import ServoLog
from ddpg_control.tuning.identify.servo.chunks import Chunks, split_log
from ddpg_control.tuning.identify.servo.fit import fit_servos, measure_scales

MAX_ERROR_RATIO = 0.7
"""A usable model leaves at most this fraction of the difference between command and position."""
SPEED_MARGIN = 2.0
"""Without a robot file, `max_velocity` is this multiple of the fastest logged motion."""


@dataclass(frozen=True)
class ArmIdentification:
    robot: ArmRobot
    model: ArmModel
    log: ServoLog
    holdout: Chunks
    predictions: dict[str, np.ndarray]
    """Of `holdout`'s positions: by its `command`, and the `linear`, `parametric` and `learned`
    models. None of those was fitted to it."""
    model_errors: np.ndarray
    """[joint, sample]: the whole log's positions, minus those that the learned model predicts with
    a member that was not trained on them."""
    unusable: dict[str, str]
    """The joints without a usable model, each with the reason."""

    @property
    def errors(self) -> dict[str, np.ndarray]:
        """Each prediction's RMS error for each joint."""
        holdout = self.holdout
        return {k: holdout.compute_rms(v - holdout.positions) for k, v in self.predictions.items()}

    @property
    def is_usable(self) -> np.ndarray:
        return np.array([name not in self.unusable for name in self.robot.names])

    @property
    def is_poor(self) -> bool:
        return not self.is_usable.any()

    @property
    def headline(self) -> str:
        if self.is_poor:
            return "Poor fit: the model explains the motion of no joint."
        errors = {name: np.log(each[self.is_usable] + 1e-12) for name, each in self.errors.items()}
        ratio = np.exp(np.mean(errors["learned"] - errors["linear"]))
        return (
            f"Good fit for {self.is_usable.sum()} of {len(self.is_usable)} joints: on held-out "
            f"motion the model has {ratio:.0%} of the error of a gain, lag, delay and offset."
        )

    @property
    def findings(self) -> list[str]:
        reasons = self.unusable.items()
        notes = [f"{name} {reason}, so it is sent its reference." for name, reason in reasons]
        return [*self.log.findings, *notes]

    def to_json(self) -> dict[str, object]:
        errors = self.errors
        joints = {
            joint.name: {
                "unit": joint.unit,
                "model": joint.model and joint.model.model_dump(mode="json"),
                "held_out_rms": {name: float(each[index]) for name, each in errors.items()},
                "usable": joint.name not in self.unusable,
            }
            for index, joint in enumerate(self.robot.joints)
        }
        poor = [self.headline] * self.is_poor
        return {"verdict": self.headline, "poor": poor, "joints": joints, "findings": self.findings}


def _measure_limits(log: ServoLog, name: str) -> ArmRobot:
    """Return an arm whose limits are the range that `log` covers, and a multiple of its speed."""
    steps = np.vstack([np.abs(np.diff(log.positions[rows], axis=0)) for rows in log.segments])
    speeds = SPEED_MARGIN * np.quantile(steps, 0.999, axis=0) / log.period
    values = np.vstack([log.commands, log.positions])
    columns = zip(log.joint_names, log.units, speeds, values.min(0), values.max(0), strict=True)
    joints = [
        {"name": x, "unit": unit, "max_velocity": max(speed, 1e-3), "range": (low, high + 1e-3)}
        for x, unit, speed, low, high in columns
    ]
    return ArmRobot.parse({"name": name, "period": log.period, "joints": joints}, "the recording")


def _round_values(value: object) -> object:
    if isinstance(value, dict):
        return {key: _round_values(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_round_values(each) for each in value]
    return float(f"{value:.6g}") if isinstance(value, float) else value


def _attach_models(robot: ArmRobot, models: list[ServoModel]) -> ArmRobot:
    """The values are rounded as the file shows them, so that it gives the same model."""
    joints = tuple(
        ServoJoint(**dict(joint) | {"model": _round_values(model.model_dump())})
        for joint, model in zip(robot.joints, models, strict=True)
    )
    return ArmRobot(name=robot.name, period=robot.period, joints=joints)


def identify_arm(
    log: ServoLog, limits: AnyRobot | None, name: str = "arm", seed: int = 0
) -> ArmIdentification:
    """Fit the model. Without an arm's `limits`, they are measured, and the arm is called `name`.

    Raises:
        InputError: `log` is too short, or no joint moves.
    """
    chunks, is_held_out = split_log(log)
    if not np.ptp(log.positions, axis=0).any() or not np.ptp(log.commands, axis=0).any():
        raise InputError("no joint's command and position change in the recording; move the arm")
    limits = limits if isinstance(limits, ArmRobot) else _measure_limits(log, name)
    scales, holdout = measure_scales(log, chunks), chunks.select_chunks(is_held_out)
    fit = fit_servos(log, chunks.select_chunks(~is_held_out), scales)
    robot, linear = (_attach_models(limits, models) for models in (fit.models, fit.linear_models))
    model = build_parametric_model(robot)
    residual, learned = fit_servo_residual(model, chunks, scales, seed)
    simulated = chunks.simulate_model(model)
    predictions = {
        "command": holdout.commands,
        "linear": holdout.simulate_model(build_parametric_model(linear)),
        "parametric": simulated[..., is_held_out],
        "learned": learned[..., is_held_out],
    }
    ratios = chunks.compute_rms(simulated - chunks.positions) / scales.error[:, 0]
    unusable = {}
    for index, joint in enumerate(robot.names):
        if not fit.is_excited[index]:
            unusable[joint] = "hardly moves with its command"
        elif not ratios[index] <= MAX_ERROR_RATIO:
            unusable[joint] = f"has a model that leaves {ratios[index]:.0%} of its tracking error"
    model = replace(model, residual=residual)
    errors = chunks.flatten_scored(chunks.positions - learned)
    return ArmIdentification(robot, model, log, holdout, predictions, errors, unusable)


def save_arm(fit: ArmIdentification, path: Path) -> None:
    """Write the robot file, and its residual beside it. Raises `InputError` if either exists."""
    assert fit.model.residual
    residual_path = check_output_file(path.with_name(f"{path.stem}.residual.safetensors"))
    values = fit.robot.model_dump(mode="json", exclude_none=True)
    content = CommentedMap(values | {"residual": residual_path.name})
    content.yaml_set_start_comment(fit.headline)
    save_residual(residual_path, fit.robot, fit.model.residual)
    write_yaml(check_output_file(path), content)
