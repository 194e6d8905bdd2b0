"""The robot file of one joint or wheel. Lengths and angles are in the joint's `unit`."""

import math
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from ddpg_control.control.joint.variant import PlantVariant
from ddpg_control.control.robot import MjcfFile, RobotBase, Uncertainty
from ddpg_control.schema import Schema

MAX_TURNS = 1000
"""A wider range in rad is taken for a mistake."""


class Joint(Schema):
    """Which loop this is, and the limits that the guard keeps."""

    name: str = Field(min_length=1, description="As JointState names it")
    unit: Literal["rad", "m"] = "rad"
    controls: Literal["position", "velocity"] = Field("position", description="The setpoint")
    command: Literal["effort", "velocity"] = Field("effort", description="What the drive takes")
    max_command: float = Field(gt=0, description="Either way, in the command's own unit")
    max_velocity: float = Field(gt=0, description="Either way")
    range: tuple[float, float] | None = Field(None, description="Left out for a wheel")
    payload: float = Field(
        0.15, ge=0, le=0.5, description="Share by which inertia and weight vary in the step test"
    )
    on_sensor_loss: Literal["hold"] | float | None = Field(
        None, description="A command, or 'hold': what balances the load where it was last seen"
    )

    @field_validator("command", mode="before")
    @classmethod
    def _reject_position_command(cls, command: object) -> object:
        if command == "position":
            raise ValueError(
                "a position servo is described as an arm, as in `joints: [{name: elbow, "
                "command: position, max_velocity: 4, range: [-1.7, 1.7]}]`"
            )
        return command

    @model_validator(mode="after")
    def _check_plausibility(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range must be [lowest, highest]")
        if self.range and self.unit == "rad" and self.span > MAX_TURNS * math.tau:
            raise ValueError(f"range is over {MAX_TURNS} turns; leave it out for a wheel")
        if not self.range and self.unit == "m" and self.controls == "position":
            raise ValueError("a slide's steps scale with its range; give range: [lowest, highest]")
        if isinstance(self.on_sensor_loss, float) and abs(self.on_sensor_loss) > self.max_command:
            raise ValueError("on_sensor_loss is beyond max_command")
        return self

    @property
    def span(self) -> float:
        """The width of its range; one turn if it has none."""
        return self.range[1] - self.range[0] if self.range else math.tau


class EffortUncertainty(Schema):
    """How far each fitted value may be off, either way, in that value's unit."""

    inertia: float = Field(0.0, ge=0)
    viscous: float = Field(0.0, ge=0)
    coulomb: float = Field(0.0, ge=0)
    gravity: float = Field(0.0, ge=0)
    offset: float = Field(0.0, ge=0)
    delay_s: float = Field(0.0, ge=0, le=1)


class SensedModel(Schema):
    """What both kinds of model say of the delay and the sensor."""

    delay_s: float = Field(0.0, ge=0, le=1, description="From a command's stamp to its effect")
    position_noise: float | None = Field(None, ge=0, description="Standard deviation")
    velocity_noise: float | None = Field(None, ge=0, description="Standard deviation")
    variants: tuple[PlantVariant, ...] = Field(
        (), max_length=16, description="Plants that the recording cannot exclude, best fit first"
    )
    velocity_from_position: bool = Field(
        False, description="Ignore the reported velocity, and differentiate the position instead"
    )


class EffortModel(SensedModel):
    """command = inertia·q̈ + viscous·q̇ + coulomb·sign(q̇) + gravity·sin(q − down) + offset"""

    inertia: float = Field(gt=0)
    viscous: float = Field(0.0, ge=0)
    coulomb: float = Field(0.0, ge=0)
    gravity: float = Field(0.0, description="The effort that holds the link level")
    down: float = Field(0.0, description="The position at which the link hangs, rad")
    offset: float = Field(0.0, description="A constant load, such as a lift's weight")
    uncertainty: EffortUncertainty = EffortUncertainty()
    unidentified: tuple[Literal["gravity"], ...] = Field(
        (), description="Terms that the log could not identify. They are unknown, and not zero"
    )
    fitted_range: tuple[float, float] | None = Field(
        None, description="The positions in the log. An unidentified term is valid only there"
    )

    @model_validator(mode="after")
    def _check_fitted_range(self) -> Self:
        if self.fitted_range and self.fitted_range[0] >= self.fitted_range[1]:
            raise ValueError("fitted_range must be [lowest, highest]")
        return self


class VelocityModel(SensedModel):
    """The heading's model: delay, dead band, gain, rate limit, and a lag of limited slope."""

    gain: float = Field(gt=0, description="Steady velocity for a command of 1")
    lag_s: float = Field(0.0, ge=0, description="Time constant")
    rate_limit: float | None = Field(None, gt=0, description="None if never reached")
    accel_limit: float | None = Field(None, gt=0, description="None if never reached")
    dead_band: float = Field(0.0, ge=0, description="Smaller commands do nothing")
    uncertainty: Uncertainty = Uncertainty()


HEADING_NAMES = {"heading_noise": "position_noise", "rate_noise": "velocity_noise"}
"""A model that is copied from a ground robot's file has these names for the noise."""


class JointMjcf(MjcfFile):
    """One joint of a MuJoCo model. Passive joints move; actuated ones and free bases are held."""

    joint: str = Field(description="The name of a hinge or a slide")


class JointRobot(RobotBase):
    task = "joint"
    period: float = Field(0.01, ge=0.005, le=0.2, description="Control period, s")
    joint: Joint
    model: EffortModel | VelocityModel | None = None
    mjcf: JointMjcf | None = None

    @model_validator(mode="before")
    @classmethod
    def _parse_model(cls, values: Any) -> Any:
        """Choose the kind of model first, so that an error speaks of that kind alone."""
        if not (isinstance(values, dict) and isinstance(joint := values.get("joint"), dict)):
            return values
        values = {"name": str(joint.get("name", "joint"))} | values
        if isinstance(model := values.get("model"), dict):
            by_velocity = joint.get("command") == "velocity"
            kind = VelocityModel if by_velocity else EffortModel
            model = {HEADING_NAMES.get(name, name): value for name, value in model.items()}
            source = f"model for command: {'velocity' if by_velocity else 'effort'}"
            values["model"] = kind.parse(model, source)
        return values

    @model_validator(mode="after")
    def _check_plausibility(self) -> Self:
        if self.model and self.mjcf:
            raise ValueError("give either 'model' or 'mjcf', not both")
        if isinstance(self.model, EffortModel) and self.model.gravity and self.joint.unit == "m":
            raise ValueError("gravity is for a hinge; a slide's weight is its model's 'offset'")
        return self

    @property
    def max_command(self) -> float:
        return self.joint.max_command

    @property
    def is_load_known(self) -> bool:
        """Whether the file gives the effort that balances the joint at every position.

        False with neither `model` nor `mjcf`, and if `model.unidentified` lists gravity.
        """
        if isinstance(self.model, EffortModel):
            return "gravity" not in self.model.unidentified
        return bool(self.model or self.mjcf)
