"""The interface of every controller: its input, its compiled form and its limits."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from ddpg_control.control.values import Values


class Measurement(NamedTuple):
    """One period's input to the controller of an axis, from a simulator or from messages."""

    error: Values
    """Setpoint minus measured value."""
    rate: Values
    """The measured velocity: the value's rate of change or, in a velocity loop, the value."""
    applied: Values
    """The command that the guard sent in the previous period, from any controller."""
    reference_rate: Values = 0.0
    """The setpoint's rate of change; zero while it is constant."""
    position: Values = 0.0
    """A joint's measured position, on which its load depends."""


class Controller(Protocol):
    """Called once a period, also while another controller is active."""

    def reset(self) -> None: ...

    def command(self, measurement: Any) -> Values:
        """Return the command for a `Measurement` or a Gymnasium task's flat observation."""
        ...


class ControlKernel(NamedTuple):
    """A controller in the form that the simulator compiles."""

    function: Callable[..., float]
    """(setup, parameters, state, measurement, exploration) -> command. It may not allocate."""
    setup: tuple
    """The constants that every candidate of a search shares."""
    parameters: np.ndarray
    """This candidate's gains or weights: a vector, or one for each axis."""
    state_type: np.dtype
    """A record. Clearing its field `started` resets it, and `log` can be saved in each period."""


class Limits(Protocol):
    """A controller's period and its maximum command. `Robot` implements this."""

    @property
    def period(self) -> float: ...

    @property
    def max_command(self) -> float: ...
