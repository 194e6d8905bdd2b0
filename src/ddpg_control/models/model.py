"""`Model`: the one description of a plant that is simulated, fitted and tuned on."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ddpg_control.errors import InputError
from ddpg_control.models.delay import advance_period, split_delay
from ddpg_control.models.history import HISTORY_SIZE, update_history
from ddpg_control.models.residual import Residual, read_plant_signals

UNLIMITED = 1e6
"""A limit that is never reached. Unlike infinity, it keeps the arithmetic finite."""

type Vector = tuple[float, ...]
type StepFunction = Callable[[Vector, Vector, Vector, float], Vector]
"""(parameters, state, command, dt) -> the state after `dt` seconds of the undelayed command."""
type Initializer = Callable[[Vector, Vector, Vector], Vector]
"""(parameters, positions and velocities, command) -> the whole state in that steady motion."""
type Corrector = Callable[[Vector, Vector, int, int, float, float], Vector]
"""An observer's correction of one axis, with the arguments of `correct_state`."""


class Parameter(NamedTuple):
    name: str
    value: float
    lower: float = -math.inf
    upper: float = math.inf
    scale: float = 0.1
    """A small but significant magnitude. It sets a fit's finite-difference step near zero."""


class InitialCondition(NamedTuple):
    """One plant at the start of a simulation."""

    parameters: Vector
    state: Vector
    command: Vector
    """The command that has been in force until the start."""
    inputs: Vector = ()
    """The exogenous inputs from the start on."""


def replace_item(vector: Vector, index: int, value: float) -> Vector:
    return (*vector[:index], value, *vector[index + 1 :])


def add_to_item(vector: Vector, index: int, change: float) -> Vector:
    return replace_item(vector, index, vector[index] + change)


def initialize_state(parameters: Vector, motion: Vector, command: Vector) -> Vector:
    """The `Initializer` of a model that has no hidden state."""
    return motion


def correct_state(
    parameters: Vector,
    state: Vector,
    position_index: int,
    velocity_index: int,
    position_change: float,
    velocity_change: float,
) -> Vector:
    """The `Corrector` that leaves any hidden state unchanged."""
    state = replace_item(state, position_index, state[position_index] + position_change)
    return replace_item(state, velocity_index, state[velocity_index] + velocity_change)


@dataclass(frozen=True)
class Model:
    """A plant with one command for each axis, in SI units.

    A state holds each axis's position, then each axis's velocity, then any hidden values. A command
    vector holds each axis's command, then `input_count` exogenous inputs. Both are tuples of
    floats, so that the same functions are quick in Python and can be compiled by Numba.
    """

    step: StepFunction
    parameters: tuple[Parameter, ...]
    """In the order in which `step` takes them. One is the command delay, named `delay_s`."""
    period: float
    """The time between two commands, s."""
    axis_count: int = 1
    input_count: int = 0
    initialize: Initializer = initialize_state
    correct: Corrector = correct_state
    sensed_velocity_index: int | None = None
    """The state index of the first velocity that the sensors report, if that is a hidden value."""
    residual: Residual | None = None
    """The learned disturbance of a model with one axis."""
    disturbance_index: int = 0
    """The element of the command vector to which that disturbance is added, after the delay."""

    @property
    def values(self) -> Vector:
        return tuple(float(parameter.value) for parameter in self.parameters)

    @property
    def delay_index(self) -> int:
        return [parameter.name for parameter in self.parameters].index("delay_s")

    @property
    def velocity_index(self) -> int:
        """The state index of the first velocity that the sensors report."""
        return self.sensed_velocity_index or self.axis_count

    def replace_values(self, values: Iterable[float]) -> Self:
        """Return this model with other parameter `values`, in the order of `parameters`."""
        pairs = zip(self.parameters, values, strict=True)
        return replace(self, parameters=tuple(old._replace(value=float(x)) for old, x in pairs))

    def start_at_rest(
        self, position: ArrayLike = 0.0, command: ArrayLike = 0.0
    ) -> InitialCondition:
        """Return the condition at `position`, under `command`. Exogenous inputs are zero."""
        positions, commands = (
            np.broadcast_to(np.asarray(x, float), self.axis_count).tolist()
            for x in (position, command)
        )
        inputs = (0.0,) * self.input_count
        motion, vector = (*positions, *[0.0] * self.axis_count), (*commands, *inputs)
        state = self.initialize(self.values, motion, vector)
        return InitialCondition(self.values, state, vector, inputs)

    def simulate(self, commands: ArrayLike, initial_position: ArrayLike = 0.0) -> np.ndarray:
        """Return the positions under `commands`, from rest. Row i precedes command i.

        Args:
            commands: One for each period, of shape [steps] or [steps, axes], which the result has
                too. The plant stays at rest until the first of them has passed the delay.
            initial_position: A number, or one for each axis, in rad or m.

        Raises:
            InputError: if the shape of `commands` does not fit the model, or one is not finite.
        """
        commands = np.asarray(commands, float)
        if commands.shape[1:] != (self.axis_count,) and (commands.ndim, self.axis_count) != (1, 1):
            raise InputError(f"commands has shape {commands.shape}, not [steps, {self.axis_count}]")
        if not (np.isfinite(commands).all() and np.isfinite(initial_position).all()):
            raise InputError("commands and initial_position must be finite")
        start = self.start_at_rest(initial_position, commands[0] if len(commands) else 0.0)
        simulator, positions = Simulator(self, start, is_held=True), []
        for command in commands.reshape(-1, self.axis_count).tolist():
            positions.append(simulator.state[: self.axis_count])
            simulator.step((*command, *start.inputs))
        return np.reshape(positions, commands.shape)


class Simulator:
    """Advances a `Model` one period at a time, in Python."""

    def __init__(
        self,
        model: Model,
        start: InitialCondition,
        is_held: bool = False,
        member: int | None = None,
    ) -> None:
        """With `is_held`, the state is constant until the first command has passed the delay.

        `member` selects a network of the model's residual. By default their mean is used.
        """
        self._member, self._disturbance = member, 0.0
        self._history, self._is_started = np.zeros(HISTORY_SIZE), False
        self._model, self._parameters, self.state = model, start.parameters, start.state
        self._age, self._fraction = split_delay(start.parameters[model.delay_index], model.period)
        self._commands = deque(
            [None if is_held else start.command] * (self._age + 2), self._age + 2
        )

    def step(self, command: Vector) -> Vector:
        """Send `command`, and return the state one period later."""
        if residual := self._model.residual:
            signals = read_plant_signals(self.state[0], self.state[1], command[0])
            update_history(self._history, residual.blends, signals, self._is_started)
            self._disturbance = residual.compute_disturbance(self._history, self._member)
            self._is_started = True
        self._commands.append(command)
        older, newer, period = self._commands[0], self._commands[1], self._model.period
        self.state = advance_period(
            self._advance, self._parameters, self.state, older, newer, self._fraction, period
        )
        return self.state

    def _advance(
        self, parameters: Vector, state: Vector, command: Vector | None, dt: float
    ) -> Vector:
        if command is None:
            return state
        if self._disturbance:
            command = add_to_item(command, self._model.disturbance_index, self._disturbance)
        return self._model.step(parameters, state, command, dt)
