"""The controllers `feedforward` and `ddpg` of an arm, for one robot."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ddpg_control.control.servo.controller import FEEDFORWARD, POLICY, ArmController
from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.control.servo.tracking import ReferenceEncoder, TrackingGains, TrackingLaw
from ddpg_control.models.servo.arm import ArmModel
from ddpg_control.models.servo.network import JointNetworks, MotionScales


class TrackingDesign(NamedTuple):
    """The result of tuning or training."""

    gains: TrackingGains
    scales: MotionScales
    actor: JointNetworks | None = None


class TrackingController(ArmController):
    def __init__(self, robot: ArmRobot, model: ArmModel, design: TrackingDesign) -> None:
        super().__init__(robot)
        self.name, self._design = POLICY if design.actor else FEEDFORWARD, design
        self._encoder = ReferenceEncoder(model, design.scales, self.limits)
        self.preview_steps = self._encoder.estimator.future_count + 1
        self._law: TrackingLaw | None = None

    def reset(self, command: ArrayLike | None = None) -> None:
        super().reset(command)
        self._law = None

    def _request_command(
        self, window: np.ndarray, position: np.ndarray, previous: np.ndarray
    ) -> np.ndarray:
        past, known_count = self._encoder.estimator.past_count, len(window) - 1
        if self._law is None:
            is_near = (abs(previous - position) <= self.limits.max_offset).all()
            command = previous[:, None] if self._applied is not None and is_near else None
            self._law = TrackingLaw(*self._design, position[:, None], command)
            self._setpoints = np.tile(window[0], (past + self.preview_steps, 1))
        self._setpoints[:past] = self._setpoints[1 : past + 1]
        self._setpoints[past : past + len(window)] = window
        increments = (self._setpoints[1:] - self._setpoints[:-1]).T[:, None]
        reference = self._encoder.encode_reference(window[0][:, None], increments, known_count)
        step = self._law.request_command(reference, position[:, None], previous[:, None])
        return step.requested[:, 0]
