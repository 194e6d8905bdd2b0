"""A recording's candidate signals for the heading, the command and the setpoint."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from ddpg_control.recordings.heading.faults import remove_spikes
from ddpg_control.recordings.signals import EMPTY_SIGNAL, Signal


@dataclass
class Candidates:
    """The first signal of each list is the default."""

    source: str
    record_count: int
    listing: str
    """The recording's topics or columns, for error messages."""
    findings: list[str]
    clock: str = ""
    headings: list[Signal] = field(default_factory=list)
    """Unwrapped. Each has a `rate` column if its source measures that too."""
    gyros: list[Signal] = field(default_factory=list)
    """Yaw rates, which are integrated if no heading is valid."""
    commands: list[Signal] = field(default_factory=list)
    """Yaw rates, each with a `speed` column."""
    setpoints: list[Signal] = field(default_factory=list)
    ambiguous: set[str] = field(default_factory=set)
    """Commands and setpoints whose names do not indicate their role."""
    inertial: set[str] = field(default_factory=set)
    """Sources that wheel slip does not affect."""
    guard: Signal = EMPTY_SIGNAL
    notes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Findings by signal name, which are reported only if that signal is selected."""


def attach_column(signal: Signal, name: str, values: np.ndarray) -> Signal:
    return signal._replace(columns={**signal.columns, name: values})


def attach_rate(heading: Signal, rate: Signal) -> Signal:
    return attach_column(heading, "rate", np.interp(heading.time, rate.time, rate.values))


def attach_speed(command: Signal, speed: Signal) -> Signal:
    return attach_column(command, "speed", speed.sample_held(command.time))


def integrate_gyro(gyro: Signal) -> Signal:
    """The trapezoidal integral of a yaw rate without its spikes, starting from zero."""
    rate = remove_spikes(gyro.values)[0]
    increments = (rate[1:] + rate[:-1]) / 2 * np.diff(gyro.time)
    return Signal(gyro.name, gyro.time, np.append(0, np.cumsum(increments)), {"rate": gyro.values})
