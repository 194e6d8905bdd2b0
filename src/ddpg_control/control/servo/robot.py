"""The robot file of an arm under position control. Values are in each joint's `unit`."""

import math
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ddpg_control.control.robot import FORMAT, MjcfFile, RobotBase
from ddpg_control.control.servo.limits import ArmLimits
from ddpg_control.control.servo.urdf import read_urdf_limits
from ddpg_control.errors import InputError
from ddpg_control.files import SIM_MODELS_DIRECTORY, read_yaml
from ddpg_control.schema import Schema, check_format

EXAMPLE_ARM_FILE = SIM_MODELS_DIRECTORY / "servo_arm.yaml"
MAX_JOINT_COUNT = 32
RADIANS_PER_UNIT = {"rad": 1.0, "m": 0.0, "ticks": math.tau / 4096, "units": math.pi / 180}
"""For `ticks` and LeRobot's `units` this is nominal. It only shapes the terms of the sag."""
DEFAULT_MAX_OFFSET = {"rad": 0.4, "m": 0.05, "ticks": 260.0, "units": 20.0}
MAX_PLAUSIBLE_ANGLE = 8 * math.tau
"""A larger magnitude in a `range` in rad is taken for degrees or encoder ticks."""


class SagTerm(Schema):
    """A part of the steady error: sin·sin(angle) + cos·cos(angle)."""

    angle: dict[str, Literal[-1, 1]] = Field(description="The joints whose signed sum it is")
    sin: float = 0.0
    cos: float = 0.0


class ServoModel(Schema):
    """A joint's fitted response. `models.servo` has the equations."""

    gain: float = Field(1.0, ge=0.6, le=2, description="Position = gain·(command + offset + sag)")
    lag_s: float = Field(ge=0, le=5, description="The response's mean time, without the delay")
    delay_s: float = Field(0.0, ge=0, le=1, description="From a command to its first effect")
    inertia_s2: float = Field(0.0, ge=0, description="1 / natural frequency²; 0 is first order")
    offset: float = 0.0
    dead_band: float = Field(0.0, ge=0, description="Smaller errors cause no motion")
    backlash: float = Field(0.0, ge=0, description="The whole play between command and servo")
    rate_limit: float | None = Field(None, gt=0, description="None if never reached")
    load_friction: float = Field(0.0, ge=0, lt=1, description="Friction per servo torque")
    acceleration_limit: float | None = Field(None, gt=0, description="Of the servo's own profile")
    braking_fraction: float = Field(1.0, gt=0, le=1, description="Of it, with which it plans stops")
    sag: tuple[SagTerm, ...] = Field((), max_length=32)
    position_noise: float = Field(0.0, ge=0, description="Standard deviation")
    fitted_range: tuple[float, float] | None = Field(None, description="The logged positions")

    @model_validator(mode="after")
    def _check_fitted_range(self) -> Self:
        if self.fitted_range and self.fitted_range[0] > self.fitted_range[1]:
            raise ValueError("fitted_range must be [lowest, highest]")
        return self


class ServoJoint(Schema):
    """One position servo, and the limits that its commands keep."""

    name: str = Field(min_length=1, description="As JointState names it")
    unit: Literal["rad", "m", "ticks", "units"] = "rad"
    command: Literal["position"] = "position"
    max_velocity: float = Field(gt=0, description="Of the command, in either direction")
    range: tuple[float, float] | None = Field(None, description="Omitted for a continuous joint")
    max_offset: float | None = Field(
        None, ge=0, description="Between command and reference; by default 0.4 rad or 0.05 m"
    )
    model: ServoModel | None = None

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range must be [lowest, highest]")
        if self.range and self.unit == "rad" and max(map(abs, self.range)) > MAX_PLAUSIBLE_ANGLE:
            raise ValueError(f"range is {list(self.range)}; give it in rad, or set the unit")
        return self

    @property
    def offset_limit(self) -> float:
        """`max_offset`, or its default, which is at most a quarter of the range."""
        if self.max_offset is not None:
            return self.max_offset
        span = self.range[1] - self.range[0] if self.range else math.inf
        return min(DEFAULT_MAX_OFFSET[self.unit], span / 4)


class ArmMjcf(MjcfFile):
    """A MuJoCo model with a position actuator on each joint, and the effects added to those."""

    delay_s: float = Field(0.0, ge=0, le=1, description="From a command to the servo")
    dead_band: float = Field(0.0, ge=0, description="Smaller errors cause no torque")
    backlash: float = Field(0.0, ge=0, description="The whole play between command and servo")
    load_friction: float = Field(0.0, ge=0, lt=1, description="Friction per actuator torque")
    resolution: float = Field(0.0, ge=0, description="One encoder tick")


class ArmRobot(RobotBase):
    """An arm. Every array of its joints' values is in the order of `joints`."""

    task = "servo"
    period: float = Field(0.02, ge=0.002, le=0.2, description="Control period, s")
    joints: tuple[ServoJoint, ...] = Field(min_length=1, max_length=MAX_JOINT_COUNT)
    urdf: Path | None = Field(None, description="Supplies the limits that `joints` omits")
    residual: Path | None = Field(None, description="The learned part of the joints' models")
    mjcf: ArmMjcf | None = None

    @model_validator(mode="after")
    def _check_joints(self) -> Self:
        if duplicates := [name for name in self.names if self.names.count(name) > 1]:
            raise ValueError(f"joints: '{duplicates[0]}' is listed twice")
        if len({joint.model is None for joint in self.joints}) > 1:
            raise ValueError("joints: give a 'model' for every joint, or for none")
        for term in (term for model in self.model for term in model.sag):
            if unknown := term.angle.keys() - set(self.names):
                raise ValueError(f"a sag term names '{min(unknown)}', which is not in joints")
        if self.residual and not self.model:
            raise ValueError("residual corrects the joints' models, and they have none")
        if self.tolerances:
            raise ValueError("tolerances apply to step responses, and not to an arm")
        return self

    @classmethod
    def load(cls, path: Path | None = None) -> Self:
        """Read a robot file, by default the example arm's. Raises `InputError` if it is invalid."""
        path = path or EXAMPLE_ARM_FILE
        values = {"name": "arm"} | read_yaml(path)
        check_format(values.get("format", FORMAT), FORMAT, path)
        for key in "urdf", "residual":
            if isinstance(file := values.get(key), str):
                values[key] = (path.parent / file).resolve()
        if isinstance(urdf := values.get("urdf"), Path) and isinstance(values.get("joints"), list):
            limits = read_urdf_limits(urdf)
            values["joints"] = [_add_limits(joint, limits, urdf) for joint in values["joints"]]
        robot = cls.parse(values, path)
        return robot.model_copy(
            update={"mjcf": robot.mjcf and robot.mjcf.resolve_file(path.parent)}
        )

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(joint.name for joint in self.joints)

    @property
    def model(self) -> tuple[ServoModel, ...]:
        """Each joint's fitted model. It is empty if the file has only limits."""
        return tuple(joint.model for joint in self.joints if joint.model)

    @property
    def limits(self) -> ArmLimits:
        lower, upper = np.transpose([joint.range or (-np.inf, np.inf) for joint in self.joints])
        max_offset = np.array([joint.offset_limit for joint in self.joints])
        max_change = np.array([joint.max_velocity * self.period for joint in self.joints])
        return ArmLimits(lower, upper, max_offset, max_change)


def _add_limits(joint: object, limits: dict[str, dict[str, object]], urdf: Path) -> object:
    """Return an entry of `joints`, with the URDF's `limits` for the keys that it omits."""
    if not isinstance(joint, dict):
        return joint
    name = str(joint.get("name"))
    if name not in limits and not {"max_velocity", "range"} <= joint.keys():
        raise InputError(
            f"{urdf} has no movable joint '{name}', only: {', '.join(limits) or 'none'}. Correct "
            "the name, or give that joint's max_velocity and range in the robot file"
        )
    return limits.get(name, {}) | joint
