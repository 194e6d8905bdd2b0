"""Splits each joint's error into lag, sag, dead band and backlash.

The fitted servo is simulated with one more effect at a time. An effect's part is the change that it
makes to the simulated position, so the parts and the remainder add up to the error at each sample.
"""

from dataclasses import dataclass, replace

import numpy as np

from ddpg_control.control.servo.robot import ServoModel
from ddpg_control.models.servo.arm import ArmModel, ArmSimulator
from ddpg_control.models.servo.dynamics import StaticLoad
from ddpg_control.recordings.servo.log import ServoLog

LAG, SAG, DEAD_BAND, BACKLASH, OTHER = CAUSES = "lag", "sag", "dead_band", "backlash", "other"
MIN_SPAN_IN_ERROR = 2.0
"""A joint counts as moved if its commands span this multiple of the error's RMS."""


def compute_rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


@dataclass(frozen=True, eq=False)
class JointError:
    """Arrays have one value for each sample of the log, in `unit`."""

    name: str
    unit: str
    tracking_error: np.ndarray
    """Reference minus position."""
    parts: np.ndarray
    """[cause, sample], in the order of `CAUSES`. Their sum is command minus position."""
    model: ServoModel | None
    """None if the joint moved too little, or the log is too short, for a fit."""

    @property
    def servo_error(self) -> np.ndarray:
        return self.parts.sum(axis=0)

    @property
    def fractions(self) -> dict[str, float]:
        """Each part's projection on the servo error. They add up to 1, or are all 0."""
        error = self.servo_error
        return dict(zip(CAUSES, (self.parts @ error / (error @ error or 1)).tolist(), strict=True))

    def to_json(self) -> dict[str, object]:
        model, fractions = self.model, self.fractions
        return {
            "unit": self.unit,
            "rms_error": compute_rms(self.tracking_error),
            "max_error": float(np.abs(self.tracking_error).max()),
            "servo_rms_error": compute_rms(self.servo_error),
            "main_cause": max(fractions, key=fractions.__getitem__),
            "causes": {
                cause: {"rms": compute_rms(part), "fraction": fractions[cause]}
                for cause, part in zip(CAUSES, self.parts, strict=True)
            },
            "lag_s": model and model.lag_s + model.delay_s,
            "dead_band": model and model.dead_band,
            "backlash": model and model.backlash,
        }


def _simulate_stages(log: ServoLog, model: ArmModel) -> np.ndarray:
    """Positions with lag only, then also sag, dead band and backlash: [sample, joint, stage]."""
    has_sag, has_dead_band, has_backlash = np.triu(np.ones((4, 4)))[1:]
    parameters = model.parameters._replace(
        dead_band=model.parameters.dead_band * has_dead_band,
        backlash=model.parameters.backlash * has_backlash,
    )
    no_load = StaticLoad(*map(np.zeros_like, model.static_load))
    staged_model = replace(model, parameters=parameters, static_load=no_load)
    loads = model.static_load.compute_load(log.positions[..., None])
    commands = np.repeat(log.commands[..., None], 4, axis=2)
    positions = np.empty_like(commands)
    for rows in log.segments:
        start = log.positions[rows.start, :, None] - loads[rows.start] * (1 - has_sag)
        simulator = ArmSimulator(staged_model, start, commands[rows.start])
        for index in range(rows.start, rows.stop):
            positions[index] = simulator.position
            simulator.step(commands[index], loads[index] * has_sag)
    return positions


def split_errors(
    log: ServoLog, model: ArmModel | None, servos: tuple[ServoModel, ...] = ()
) -> list[JointError]:
    """Each joint's error. Without a `model`, which is built from `servos`, all of it is `other`."""
    commands, positions = log.commands[..., None], log.positions[..., None]
    stages = _simulate_stages(log, model) if model else np.repeat(commands, 4, axis=2)
    parts = -np.diff(np.concatenate([commands, stages, positions], axis=2))
    joints = []
    for index, (name, unit) in enumerate(zip(log.joint_names, log.units, strict=True)):
        joint_parts = parts[:, index].T
        error = joint_parts.sum(axis=0)
        has_moved = np.ptp(log.commands[:, index]) > MIN_SPAN_IN_ERROR * compute_rms(error)
        tracking_error = log.references[:, index] - log.positions[:, index]
        servo = servos[index] if servos and has_moved else None
        joints.append(JointError(name, unit, tracking_error, joint_parts, servo))
    return joints
