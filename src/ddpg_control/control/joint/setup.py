"""The model, limits and noise that a joint's controllers and its guard use, as floats."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

from ddpg_control.control.joint.robot import EffortModel, Joint, JointRobot, VelocityModel
from ddpg_control.control.joint.variant import PlantVariant, compute_max_damping
from ddpg_control.control.tolerances import PEAK_NOISE_SIGMAS, PULSE_JITTER_FRACTION, Tolerances
from ddpg_control.models.model import UNLIMITED
from ddpg_control.models.rigid import Dynamics, apply_uncertainty

POSITION_NOISE, VELOCITY_NOISE = 4e-5, 1e-3
"""Of a simulated sensor, as fractions of the range and the maximum speed, unless it is fitted."""
POSITION_BAND, VELOCITY_BAND, JITTER = 0.0015, 0.01, 0.02
"""Default tolerances, as fractions of the range, the maximum speed and `max_command`."""
MIN_LAG_S = 1e-4
GUESSED_RISE_S = 0.1
"""A joint with no model is taken to reach its maximum speed in this time."""
GUESSED_LAG_S, GUESSED_DELAY_S = 0.03, 0.02
"""For a joint with no model. A velocity drive gets a short lag and twice this delay, since gains
that cancel a lag which it does not have would make it ring."""
NO_UNCERTAINTY = Dynamics(0.0, rate_limit=0.0, accel_limit=0.0)


class JointSetup(NamedTuple):
    model: Dynamics
    uncertainty: Dynamics
    """What the heaviest load and the fit's uncertainty add to each of the model's values."""
    period: float
    max_command: float
    max_velocity: float
    min_position: float
    max_position: float
    """The ends of the range, or ±`UNLIMITED`."""
    controls_velocity: bool
    position_noise: float
    velocity_noise: float
    band: float = 0.0
    """The narrowest settling band."""
    band_fraction: float = 0.0
    """The settling band as a fraction of the step, where that is wider."""
    max_damping: float = UNLIMITED
    """The highest command per unit of velocity error that keeps a gain margin on every variant."""
    coasts_on_stop: bool = False
    """Whether a stop is a command of zero, as for a velocity drive, and not active braking."""

    @classmethod
    def from_robot(
        cls,
        robot: JointRobot,
        measured: Dynamics | None = None,
        measured_variants: Sequence[PlantVariant] = (),
    ) -> Self:
        """The last two arguments are an MJCF's. With no model, one is guessed from the limits."""
        joint, fitted = robot.joint, robot.model
        model, uncertainty = (
            _convert_model(fitted) if fitted else (measured or _guess_model(robot), NO_UNCERTAINTY)
        )
        if joint.command == "effort":
            uncertainty = _add_payload(model, uncertainty, joint.payload)
        position_range = joint.range or (-UNLIMITED, UNLIMITED)
        limits = joint.max_command, joint.max_velocity, *position_range
        controls_velocity = joint.controls == "velocity"
        setup = cls(model, uncertainty, robot.period, *limits, controls_velocity, 0.0, 0.0)
        position, velocity = (
            (fitted.position_noise, fitted.velocity_noise) if fitted else (None, None)
        )
        variants = fitted.variants if fitted else measured_variants
        setup = setup._replace(
            coasts_on_stop=joint.command == "velocity",
            max_damping=compute_max_damping(model, variants, robot.period),
            position_noise=POSITION_NOISE * joint.span if position is None else position,
            velocity_noise=VELOCITY_NOISE * setup.max_steady_speed
            if velocity is None
            else velocity,
        )
        tolerances = setup.compute_tolerances(joint).apply_settings(robot.tolerances)
        return setup._replace(band=tolerances.band, band_fraction=tolerances.band_pct / 100)

    @property
    def noise_std(self) -> tuple[float, float]:
        return self.position_noise, self.velocity_noise

    @property
    def total_delay_s(self) -> float:
        """The maximum delay plus the zero-order hold's half period."""
        return self.model.delay_s + self.uncertainty.delay_s + self.period / 2

    @property
    def damping(self) -> float:
        """The command per unit of velocity error that gives a well-damped response."""
        return min(self.model.inertia / (3 * self.total_delay_s), self.max_damping)

    @property
    def max_steady_speed(self) -> float:
        """The speed that the joint can maintain under any load, within `max_velocity`."""
        speeds = [self.max_velocity, self.model.rate_limit]
        for model in (apply_uncertainty(self.model, self.uncertainty, end) for end in (-1, 1)):
            available_effort = self.max_command - model.coulomb - abs(model.offset)
            available_effort -= abs(model.gravity) * self.controls_velocity
            speeds.append(max(available_effort, self.max_command / 100) / max(model.viscous, 1e-12))
        return min(speeds)

    @property
    def is_loaded(self) -> bool:
        """Whether the joint can move by itself under a command of zero."""
        model = apply_uncertainty(self.model, self.uncertainty, 1)
        return abs(model.gravity) + abs(model.offset) > model.coulomb / 2 or bool(model.stiffness)

    def compute_tolerances(self, joint: Joint) -> Tolerances:
        """Return the defaults: fractions of the joint's limits, widened for sensor noise."""
        model, dead_band = self.model, self.model.dead_band + self.uncertainty.dead_band
        min_speed = dead_band / model.viscous if dead_band else 0.0
        if self.controls_velocity:
            band = max(
                VELOCITY_BAND * self.max_steady_speed, PEAK_NOISE_SIGMAS * self.velocity_noise
            )
        else:
            band = PEAK_NOISE_SIGMAS * self.position_noise + min_speed * self.period
            band = max(POSITION_BAND * joint.span, band)
        command_noise = (self.damping + model.viscous) * self.velocity_noise
        jitter = max(JITTER * self.max_command, command_noise, PULSE_JITTER_FRACTION * dead_band)
        jitter += abs(model.gravity) * self.controls_velocity  # Its load swings as it turns.
        return Tolerances(band, band / 2, jitter)


def _convert_model(fitted: EffortModel | VelocityModel) -> tuple[Dynamics, Dynamics]:
    """A robot file's model and its uncertainty."""
    if isinstance(fitted, EffortModel):
        values = fitted.model_dump(include=set(Dynamics._fields))
        return Dynamics(**values), NO_UNCERTAINTY._replace(**fitted.uncertainty.model_dump())
    gain, error = fitted.gain, fitted.uncertainty
    model = Dynamics(
        inertia=max(fitted.lag_s, MIN_LAG_S) / gain,
        viscous=1 / gain,
        delay_s=fitted.delay_s,
        dead_band=fitted.dead_band,
        rate_limit=fitted.rate_limit or UNLIMITED,
        accel_limit=fitted.accel_limit or UNLIMITED,
    )
    return model, NO_UNCERTAINTY._replace(
        inertia=(error.lag_s - fitted.lag_s * error.gain / gain) / gain,
        viscous=-error.gain / gain**2,
        delay_s=error.delay_s,
        dead_band=error.dead_band,
        accel_limit=error.accel_limit if fitted.accel_limit else 0.0,
    )


def _guess_model(robot: JointRobot) -> Dynamics:
    joint = robot.joint
    if joint.command == "velocity":
        return Dynamics(GUESSED_LAG_S, 1.0, delay_s=max(2 * robot.period, 2 * GUESSED_DELAY_S))
    inertia = joint.max_command * GUESSED_RISE_S / joint.max_velocity
    return Dynamics(inertia, delay_s=max(2 * robot.period, GUESSED_DELAY_S))


def _add_payload(model: Dynamics, uncertainty: Dynamics, payload: float) -> Dynamics:
    """The payload and the fit's errors are independent, so they add as squares."""

    def combine_errors(name: str) -> float:
        value = getattr(model, name)
        return math.copysign(math.hypot(payload * value, getattr(uncertainty, name)), value)

    return uncertainty._replace(
        **{name: combine_errors(name) for name in ("inertia", "gravity", "offset")}
    )
