"""The controlled quantity of a loop: its unit, whether it wraps, and its tolerances."""

import math
from typing import NamedTuple

import numpy as np

from ddpg_control.control.tolerances import Tolerances
from ddpg_control.control.values import Values


def wrap_angle[Angle: (float, np.ndarray)](angle: Angle) -> Angle:
    """Return the equivalent angle in [-π, π)."""
    return (angle + math.pi) % math.tau - math.pi


class Axis(NamedTuple):
    name: str
    unit: str
    """The display unit of step sizes and errors. It is also the suffix of their JSON keys."""
    symbol: str
    scale: float
    """Display units per SI unit."""
    command_unit: str
    tolerances: Tolerances
    resolution: float
    """Steps under twice this are not measured. Sizes within three times it count as equal."""
    wraps: bool = False

    def compute_difference(self, setpoint: Values, value: Values) -> Values:
        """Return setpoint - value, wrapped to [-π, π) if the axis wraps."""
        return wrap_angle(setpoint - value) if self.wraps else setpoint - value

    def format_value(self, value: float) -> str:
        """Format an SI `value` in the display unit."""
        return f"{value * self.scale:.3g}{self.symbol}"

    @property
    def command_symbol(self) -> str:
        """The unit suffix of a command. It is empty if the unit is user-defined."""
        return "" if self.command_unit in ("effort", "units") else f" {self.command_unit}"

    @property
    def jitter_key(self) -> str:
        return f"jitter_{self.command_unit.replace('/', '_')}"


HEADING = Axis(
    name="heading",
    unit="deg",
    symbol="°",
    scale=math.degrees(1),
    command_unit="rad/s",
    tolerances=Tolerances(band=math.radians(0.5), steady_error=math.radians(0.25), jitter=0.03),
    resolution=math.radians(0.5),
    wraps=True,
)
