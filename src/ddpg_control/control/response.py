"""One step response, whether it was simulated or recorded."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ddpg_control.control.axis import HEADING, Axis, wrap_angle

MIN_STEP_DURATION_S = 0.2
"""A setpoint that changes again sooner is a trajectory to track, not a step."""


@dataclass(frozen=True, eq=False)
class StepResponse:
    """One step, from the setpoint change to the end of its hold."""

    time: np.ndarray
    """Seconds since the setpoint change; the last one is the hold."""
    value: np.ndarray
    """Of the axis at each time. An angle may be wrapped or not."""
    command: np.ndarray
    """The published commands. Empty if unknown."""
    start: float
    setpoint: float
    command_time: np.ndarray | None = None
    """When each command was published. By default the k-th at `time[k]`."""
    takeover: str = ""
    """Why the guard took over during this step, if it did."""
    axis: Axis = HEADING
    nominal_hold_s: float = 0.0
    """The minimum settling time assigned to an unsettled step, so that a short hold gains none."""
    distance: np.ndarray | None = None
    """From the setpoint at each time, for a step in space. It replaces |setpoint - value|."""
    noise: float = 0.0
    """The standard deviation of a measured `value`."""
    rate: np.ndarray | None = None
    """As the controller measured it at each time, in a simulation."""

    @property
    def command_times(self) -> np.ndarray:
        return self.time[: len(self.command)] if self.command_time is None else self.command_time

    @property
    def displacement(self) -> np.ndarray:
        """The unwrapped change since the start."""
        change = self.value - self.start
        return np.unwrap(wrap_angle(change)) if self.axis.wraps else change

    @property
    def error(self) -> np.ndarray:
        """The remaining error at each time."""
        return self.size - self.displacement if self.distance is None else self.distance

    @property
    def size(self) -> float:
        """The signed step. An angle is wrapped; near 180° it takes the motion's direction."""
        size = float(self.setpoint - self.start)
        if not self.axis.wraps:
            return size
        size = wrap_angle(size)
        if abs(size) > math.radians(175) and size * self.displacement[-1] < 0:
            return size - math.copysign(math.tau, size)
        return size


class Responses(NamedTuple):
    """Arrays of shape (..., trial, time). `command` has one sample less."""

    displacement: np.ndarray
    command: np.ndarray
    log: np.ndarray | None = None
    """The control kernel's `log` of each period, along a further axis."""
