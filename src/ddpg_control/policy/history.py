"""The observation of a policy with full authority: the error, and a history of motion and commands.

It is a history of `models.history`. `read_signals` can be compiled.
"""

import math
from typing import NamedTuple

import numpy as np
from pydantic import Field

from ddpg_control.control.controller import Measurement
from ddpg_control.models.history import Signals, compute_blends
from ddpg_control.models.rigid import Dynamics
from ddpg_control.schema import Schema

ERROR, REFERENCE_RATE, LOAD = range(3)
"""Indices in an observation. LOAD is the command that balances the model. The history of commands
holds the applied command minus that."""
SIGNAL_CONSTANT_COUNT = 4


class AxisScales(NamedTuple):
    """The nominal values of an axis, from which a policy's features are scaled. In SI units."""

    model: Dynamics
    max_command: float
    max_change: float
    """Between two commands; infinite with no such limit."""
    max_velocity: float
    max_accel: float
    delay_s: float
    """The longest delay, and half a period."""
    damping: float
    """A stable feedback gain, in command per unit of velocity."""


class HistorySpec(Schema):
    """load = gravity·sin(position − down) + offset"""

    dead_zone: float = Field(ge=0, description="Subtracted from the magnitude of the error")
    max_time_constant: float = Field(ge=1, description="Of the last filter, in periods")
    gravity: float = 0.0
    down: float = 0.0
    offset: float = 0.0

    @property
    def blends(self) -> np.ndarray:
        return compute_blends(self.max_time_constant)

    @property
    def constants(self) -> np.ndarray:
        """The first argument of `read_signals`, followed by `blends`."""
        return np.array([self.dead_zone, self.gravity, self.down, self.offset, *self.blends])


def read_signals(constants: np.ndarray, measurement: Measurement) -> Signals:
    error, velocity, applied, reference_rate, position = measurement
    dead_zone, gravity, down, offset = constants[0], constants[1], constants[2], constants[3]
    load = offset + (gravity * math.sin(position - down) if gravity else 0.0)
    error = error - min(max(error, -dead_zone), dead_zone)
    return error, reference_rate, load, velocity, applied - load
