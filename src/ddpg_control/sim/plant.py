"""The interface of a simulated plant, and the conditions that it is run under."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from ddpg_control.control.axis import wrap_angle
from ddpg_control.control.reference import Reference
from ddpg_control.control.values import Values


@dataclass(frozen=True)
class Condition:
    load: float = 0.0
    """-1 to 1. MJCF: payload of -25% to +25%. Fitted model: the ends of its uncertainty."""
    speed: float = 0.0
    """Forward speed to drive at, m/s."""
    mismatch: float = 0.0
    """Yaw rate that unequal wheels add at that speed, rad/s."""
    start: float = 0.0
    """A joint's initial position or, in a velocity loop, its initial velocity."""
    latency_s: float = 0.0
    """Added to the delay of a model. An MJCF ignores it."""
    loop_gain: float = 1.0
    """Multiplies a joint's response to its command."""
    plant_seed: int = 0
    """Draws one of a joint's plant variants. 0 selects the best fit."""
    tolerance_scale: float = 1.0
    """Multiplies the tolerances. Over 1, it tests stability: time and overshoot do not count."""

    def compute_drift(self, speed: float) -> float:
        """The yaw rate that the mismatch adds at `speed`, rad/s."""
        return self.mismatch * (speed / self.speed if self.speed else 1.0)


class Trial(NamedTuple):
    """One step from a reset, as the step test or a training episode takes it."""

    step: Values
    """The signed size of the step. For the arm: its goal point, or None for the task's own."""
    condition: Condition
    seed: int
    """Of the plant's noise."""
    hold_s: float
    reference: Reference | None = None
    """The setpoint's trajectory after the step, if it has one."""
    axis_index: int = 0
    """The axis that is stepped and scored. Any others hold their initial value."""

    def with_strict_latency(self, latency_s: float) -> Self:
        """Return this trial with `latency_s`, unless it is one that tests only stability."""
        if self.condition.tolerance_scale > 1:
            return self
        return self._replace(condition=replace(self.condition, latency_s=latency_s))


def draw_latency_fraction(rng: np.random.Generator) -> float:
    """Return the fraction of a tuning trial's latency for one run of it: mostly 0 or 1."""
    return min(max(rng.uniform(-2, 3), 0.0), 1.0)


class Reading(NamedTuple):
    """The state of one axis, in SI units. A heading is wrapped."""

    position: float
    velocity: float
    """These two are measured, with noise."""
    true_position: float
    true_velocity: float


class Odometry(NamedTuple):
    """Of the point between the driven wheels."""

    x: float
    y: float
    speed: float
    """Forward, m/s."""


class Sensor:
    """Adds white noise to a position and a velocity."""

    def __init__(self, seed: int, noise_std: tuple[float, float], wraps: bool = False) -> None:
        self._normal = np.random.default_rng(seed).standard_normal
        self._noise_std, self._wraps = noise_std, wraps

    def read(self, position: float, velocity: float) -> Reading:
        measured = position + self._noise_std[0] * self._normal()
        if self._wraps:
            measured, position = wrap_angle(measured), wrap_angle(position)
        return Reading(measured, velocity + self._noise_std[1] * self._normal(), position, velocity)


class Plant(Protocol):
    """One axis, with its command delay and its sensor noise. The caller applies the limits."""

    def reset(self, condition: Condition, seed: int) -> Reading:
        """Start in the steady state of `condition`. `seed` determines the noise."""
        ...

    def step(self, command: float, /) -> Reading:
        """Send `command`, and advance by one control period."""
        ...


class GroundPlant(Plant, Protocol):
    def step(self, yaw_rate: float, speed: float | None = None, /) -> Reading:
        """`yaw_rate` is in rad/s. `speed` is in m/s, and by default that of the condition."""
        ...

    def get_odometry(self) -> Odometry: ...
