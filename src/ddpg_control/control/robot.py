"""A ground robot's file: its limits and, for simulation, a fitted model or an MJCF."""

import hashlib
import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from ddpg_control.control.controller import Measurement
from ddpg_control.control.feedback import Feedback, Sensing, SlewLimits, limit_slew_rate
from ddpg_control.control.tolerances import ToleranceSettings
from ddpg_control.errors import InputError
from ddpg_control.files import SIM_MODELS_DIRECTORY, read_bytes, read_yaml
from ddpg_control.models.model import UNLIMITED
from ddpg_control.models.turning import Turning, Wheels
from ddpg_control.schema import Schema, check_format, flatten_keys

FORMAT = 1
CAR_FILE = SIM_MODELS_DIRECTORY / "car.yaml"
HEADING_NOISE, RATE_NOISE = 0.001, 0.01
"""Standard deviations of a simulated sensor, rad and rad/s, unless a fit gives its own."""
MAX_PLAUSIBLE_YAW_RATE = 15.0
"""An upper bound for any ground robot, rad/s."""
MAX_MJCF_BYTES = 64 * 2**20
EXCLUDED_KEYS: Any = {
    "format": True,
    "name": True,
    "max_speed": True,
    "tolerances": True,
    "learned_model": True,
    "joint": {"name", "on_sensor_loss"},
    "mjcf": {"file", "digest"},
}
"""The keys of a robot file that may differ from those which a policy was trained with."""


class Uncertainty(Schema):
    """The half-width of each fitted value's interval, in that value's unit."""

    gain: float = Field(0.0, ge=0)
    lag_s: float = Field(0.0, ge=0)
    delay_s: float = Field(0.0, ge=0, le=1)
    accel_limit: float = Field(0.0, ge=0)
    dead_band: float = Field(0.0, ge=0)


class Misfit(Schema):
    """The model's one-period prediction error in yaw rate, caused by unmodelled dynamics.

    The error's standard deviation has two parts. The larger they are, the more the estimator
    relies on the sensor, and the less an innovation changes the parameters.
    """

    rate: float = Field(0.0, ge=0, description="As a fraction of the yaw rate")
    change: float = Field(0.0, ge=0, description="As a fraction of the period's rate change")


class TurningModel(Schema):
    """How the yaw rate follows its command.

    In order: wheel saturation and slip, delay, dead band, gain, rate limit, then a first-order
    lag of limited slope.
    """

    gain: float = Field(gt=0, description="Steady yaw rate per commanded yaw rate")
    lag_s: float = Field(ge=0, description="Time constant")
    delay_s: float = Field(ge=0, le=1, description="From a command's stamp to its first effect")
    rate_limit: float | None = Field(None, gt=0, description="rad/s; none if never reached")
    accel_limit: float | None = Field(None, gt=0, description="rad/s²; none if never reached")
    dead_band: float = Field(0.0, ge=0, description="Smaller commands do nothing, rad/s")
    wheel_speed_limit: float | None = Field(None, gt=0, description="Of each wheel's rim, m/s")
    track: float | None = Field(None, gt=0, description="Wheel to wheel, m; for that limit")
    slip: float = Field(0.0, description="The gain is multiplied by exp(-slip·|speed|), s/m")
    heading_noise: float = Field(HEADING_NOISE, ge=0, description="Standard deviation, rad")
    rate_noise: float = Field(RATE_NOISE, ge=0, description="Standard deviation, rad/s")
    uncertainty: Uncertainty = Uncertainty()
    misfit: Misfit | None = Field(None, description="Measured for an MJCF; none if unknown")

    @model_validator(mode="after")
    def _check_wheel_fields(self) -> Self:
        if (self.wheel_speed_limit is None) != (self.track is None):
            raise ValueError("give both 'wheel_speed_limit' and 'track', or neither")
        return self

    def get_turning(self, load: float = 0.0) -> Turning:
        """Return the fit, offset by `load` times its uncertainty.

        At +1 the robot is hardest to stop: maximum gain, lag, delay and dead band, and
        minimum acceleration.
        """
        uncertainty, accel = self.uncertainty, self.accel_limit or UNLIMITED
        return Turning(
            gain=max(self.gain + load * uncertainty.gain, self.gain / 4),
            lag_s=max(self.lag_s + load * uncertainty.lag_s, 0.0),
            delay_s=max(self.delay_s + load * uncertainty.delay_s, 0.0),
            rate_limit=self.rate_limit or UNLIMITED,
            accel_limit=max(accel - load * uncertainty.accel_limit, accel / 4),
            dead_band=max(self.dead_band + load * uncertainty.dead_band, 0.0),
        )

    @property
    def wheels(self) -> Wheels:
        return Wheels(self.wheel_speed_limit or UNLIMITED, self.track or 1.0, self.slip)


Joints = str | Annotated[tuple[str, ...], Field(min_length=1)]


class MjcfFile(Schema):
    file: Path = Field(description="Relative to the robot file")
    digest: str | None = Field(None, description="Of the model's text; filled in on loading")

    def resolve_file(self, directory: Path) -> Self:
        """Return a copy with `file` resolved against `directory`. It need not exist on a robot."""
        file = (directory / self.file).resolve()
        digest = _compute_digest(file) if file.is_file() else None
        return self.model_copy(update={"file": file, "digest": digest})


class ActuatorMapping(Schema):
    """control = offset + yaw_rate·ω + speed·v + atan(wheelbase·ω/v), for the command (ω, v)."""

    name: str = Field(description="The actuator's or, if it has none, its joint, tendon or site's")
    yaw_rate: float = Field(0.0, description="Control per rad/s")
    speed: float = Field(0.0, description="Control per m/s")
    wheelbase: float = Field(0.0, description="For a steering angle, m; negative for a rear axle")
    offset: float = 0.0


class Mjcf(MjcfFile):
    """A MuJoCo model, and either its differential drive or a mapping onto its actuators."""

    left_wheel: Joints | None = Field(None, description="The left driven joint, or a list of them")
    right_wheel: Joints | None = Field(None, description="The same for the right")
    wheel_radius: float | None = Field(None, gt=0, description="m; measured if left out")
    track: float | None = Field(None, gt=0, description="Wheel to wheel, m; measured if left out")
    actuators: tuple[ActuatorMapping, ...] = ()
    base: str | None = Field(None, description="With actuators: the body whose heading is measured")

    @model_validator(mode="after")
    def _check_drive(self) -> Self:
        if not self.actuators:
            if not (self.left_wheel and self.right_wheel):
                raise ValueError("give both 'left_wheel' and 'right_wheel', or 'actuators'")
            if self.base:
                raise ValueError("'base' requires 'actuators'; the wheels determine their base")
        elif self.left_wheel or self.right_wheel or self.wheel_radius or self.track:
            raise ValueError("give either 'actuators' or the keys of the wheels, not both")
        elif not any(each.yaw_rate or each.wheelbase for each in self.actuators):
            raise ValueError("no entry of 'actuators' has a non-zero 'yaw_rate' or 'wheelbase'")
        return self

    @property
    def wheels(self) -> list[tuple[str, ...]]:
        """The names of the left side's joints, then the right's."""
        sides = self.left_wheel, self.right_wheel
        return [(side,) if isinstance(side, str) else side or () for side in sides]


def _compute_digest(main_file: Path) -> str:
    """Hash a model's XML and its includes, without comments and white space."""
    files, hasher = [main_file], hashlib.sha256()
    for file in files:
        text = read_bytes(file, MAX_MJCF_BYTES).decode("utf-8-sig", "replace")
        text = re.sub(r"<!--.*?(-->|$)", "", text, flags=re.DOTALL)
        hasher.update("".join(text.split()).encode())
        for name in re.findall(r"""<include\s+file\s*=\s*["']([^"']*)""", text):
            paths = [(each.parent / name).resolve() for each in (main_file, file)]
            files += [each for each in dict.fromkeys(paths) if each.is_file() and each not in files]
    return hasher.hexdigest()[:12]


class ResidualFile(Schema):
    """The learned part of `model`. Only simulation reads it, so it need not exist on a robot."""

    file: Path = Field(description="Relative to the robot file")


class RobotBase(Schema):
    """The fields that all kinds of robot file share."""

    task: ClassVar[str]
    """The name of its loop. Tables in the other packages select that loop's parts by it."""
    format: int = FORMAT
    name: str = "robot"
    tolerances: ToleranceSettings | None = None
    learned_model: ResidualFile | None = None
    if TYPE_CHECKING:  # Each kind declares these itself, since their order is in its fingerprint.
        period: float = 0.0
        mjcf: Any = None

    @classmethod
    def load(cls, path: Path | None = None) -> Self:
        """Read a robot file, by default the car's. Raises `InputError` if it is invalid."""
        path = path or CAR_FILE
        values = read_yaml(path)
        check_format(values.get("format", FORMAT), FORMAT, path)
        if "joint" in values and "joint" not in cls.model_fields:
            raise InputError(f"{path}: it describes a joint, and this needs a ground robot's file")
        robot = cls.parse(values, path)
        if robot.learned_model:
            if not getattr(robot, "model", None):
                raise InputError(
                    f"{path}: 'learned_model' corrects a 'model', and this file has none"
                )
            residual = ResidualFile(file=(path.parent / robot.learned_model.file).resolve())
            robot = robot.model_copy(update={"learned_model": residual})
        if robot.mjcf is None:
            return robot
        return robot.model_copy(update={"mjcf": robot.mjcf.resolve_file(path.parent)})

    @property
    def fingerprint(self) -> str:
        """A hash of the fields that affect motion. It is independent of paths and names.

        Policies store it, so a field added later must leave it unchanged at its default.
        """
        motion = self.model_dump_json(exclude=EXCLUDED_KEYS, exclude_defaults=True)
        return hashlib.sha256(motion.encode()).hexdigest()[:12]

    def list_differences(self, earlier: "RobotBase") -> list[str]:
        """List the changed fields, as in "max_yaw_rate is 1.0 and was 2.0"."""
        new, old = (each.model_dump(mode="json", exclude=EXCLUDED_KEYS) for each in (self, earlier))
        for key in new:  # An added or removed section is one difference.
            if isinstance(new[key], dict) != isinstance(old.get(key), dict):
                new[key], old[key] = (each.get(key) and "given" for each in (new, old))
        new, old = (
            {
                key: "left out" if value is None else value
                for key, value in flatten_keys(each).items()
            }
            for each in (new, old)
        )
        return [f"{k} is {v} and was {old.get(k)}" for k, v in new.items() if v != old.get(k)]

    @property
    def mjcf_digest(self) -> str | None:
        return self.mjcf.digest if self.mjcf else None

    @property
    def is_car(self) -> bool:
        """Whether this is the simulated car, for which a tuning and a policy ship."""
        car = Robot.load()
        return (self.fingerprint, self.mjcf_digest) == (car.fingerprint, car.mjcf_digest)


class Robot(RobotBase):
    """A ground robot, whose heading is controlled."""

    task = "heading"
    max_yaw_rate: float = Field(gt=0, description="The guard's limit, rad/s")
    max_yaw_accel: float = Field(gt=0, description="The guard's limit, rad/s²")
    max_speed: float = Field(0.5, ge=0, description="The guard's limit on forward speed, m/s")
    period: float = Field(0.05, ge=0.005, le=0.2, description="Control period, s")
    model: TurningModel | None = None
    mjcf: Mjcf | None = None
    cruise_speed: float | None = Field(None, gt=0, description="If it turns only under way, m/s")

    @model_validator(mode="after")
    def _check_plausibility(self) -> Self:
        if self.model and self.mjcf:
            raise ValueError("give either 'model' or 'mjcf', not both")
        if self.max_yaw_rate > MAX_PLAUSIBLE_YAW_RATE:
            raise ValueError(
                f"max_yaw_rate is {self.max_yaw_rate:g}, above the maximum of "
                f"{MAX_PLAUSIBLE_YAW_RATE:g}; give the limits in rad/s and rad/s², not in degrees"
            )
        if self.nominal_speed > self.max_speed:
            raise ValueError(
                f"cruise_speed is {self.cruise_speed:g}, above max_speed of {self.max_speed:g}"
            )
        return self

    @property
    def nominal_speed(self) -> float:
        """The forward speed of the nominal trials, m/s. It is 0 for a robot that turns in place."""
        is_steered = self.mjcf and any(each.wheelbase for each in self.mjcf.actuators)
        return self.cruise_speed or (self.max_speed if is_steered else 0.0)

    @property
    def max_command(self) -> float:
        return self.max_yaw_rate

    @property
    def max_change(self) -> float:
        """The maximum change between successive commands, rad/s."""
        return self.max_yaw_accel * self.period

    @property
    def noise(self) -> tuple[float, float]:
        """Standard deviations of the measured heading and yaw rate; typical ones without a fit."""
        if self.model is None:
            return HEADING_NOISE, RATE_NOISE
        return self.model.heading_noise, self.model.rate_noise

    @property
    def achievable_rate(self) -> float:
        """The yaw rate that it is expected to reach, rad/s."""
        if self.model is None:
            return self.max_yaw_rate
        return min(self.model.gain * self.max_yaw_rate, self.model.rate_limit or math.inf)

    @property
    def achievable_accel(self) -> float:
        """The yaw acceleration that it is expected to reach, rad/s²."""
        if self.model is None:
            return self.max_yaw_accel
        return min(self.model.gain * self.max_yaw_accel, self.model.accel_limit or math.inf)

    @property
    def response_s(self) -> float:
        """The delay plus the lag, s. It is two periods without a fit."""
        if self.model is None:
            return 2 * self.period
        return max(self.model.delay_s + self.model.lag_s, self.period)

    @property
    def feedback(self) -> Feedback[SlewLimits]:
        limits = SlewLimits(float(self.max_yaw_rate), self.max_change)
        return Feedback(self.period, Sensing(wraps=True), limit_slew_rate, limits)

    def limit_command(self, command: float, previous: float) -> float:
        """Clip `command` to the rate and acceleration limits. A non-finite one becomes zero."""
        limits = SlewLimits(self.max_yaw_rate, self.max_change)
        return float(limit_slew_rate(limits, command, Measurement(0.0, 0.0, previous)))
