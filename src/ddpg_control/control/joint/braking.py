"""A joint's braking-curve controller: the planner, or the cascade, which needs no model."""

from ddpg_control.control.controller import Measurement
from ddpg_control.control.joint.classical import (
    CASCADE_GAINS,
    JointController,
    compute_cascade_command,
)
from ddpg_control.control.joint.gains import JointBrakingGains
from ddpg_control.control.joint.planner import create_joint_planner
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.control.planner import Planner
from ddpg_control.errors import InputError


class JointBraking:
    """A `Controller`. Setting `gains` keeps a cascade's integral, and restarts a planner."""

    def __init__(self, gains: JointBrakingGains, setup: JointSetup, has_model: bool) -> None:
        """Raises `InputError`, as setting `gains` does, for `gains.predict` without a model."""
        self._setup, self._has_model = setup, has_model
        self.active: Planner | JointController
        self.active = JointController(gains, setup, compute_cascade_command, CASCADE_GAINS)
        self.gains = gains

    @property
    def gains(self) -> JointBrakingGains:
        return self._gains

    @gains.setter
    def gains(self, gains: JointBrakingGains) -> None:
        if gains.predict and not self._has_model:
            raise InputError(
                "braking.predict needs a model, and this robot file has none; use the robot file "
                "that these gains were tuned for"
            )
        if gains.predict:
            self.active = create_joint_planner(gains.planner, self._setup)
        elif isinstance(self.active, JointController):
            self.active.gains = gains
        else:
            self.active = JointController(
                gains, self._setup, compute_cascade_command, CASCADE_GAINS
            )
        self._gains = gains

    def reset(self) -> None:
        self.active.reset()

    def command(self, measurement: Measurement) -> float:
        return self.active.command(measurement)
