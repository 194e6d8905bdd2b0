"""A batch of plants of one axis, each with a member of the learned residual.

The plant is any `Model`: its Jacobians are finite differences. A fractional delay is simulated by
blending two commands.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ddpg_control.models.delay import split_delay
from ddpg_control.models.history import HISTORY_SIZE, linearize_history
from ddpg_control.models.model import InitialCondition, Model, replace_item
from ddpg_control.sim.closed_loop import Layout, get_layout
from ddpg_control.sim.compiled import compile_kernel, to_fixed_tuple
from ddpg_control.sim.differentiable.network import FeatureNetwork, NetworkTape

FINITE_DIFFERENCE_STEP = 1e-8


class PlantState(NamedTuple):
    """The first axis of each array is the rollout."""

    parameters: np.ndarray
    inputs: np.ndarray
    """The model's command vector. Only its exogenous inputs are used."""
    delay_weights: np.ndarray
    """[rollout, age]: the weight of each of `commands` in what reaches the plant."""
    state: np.ndarray
    commands: np.ndarray
    """[rollout, age]: the applied commands, the newest first."""
    history: np.ndarray
    """The residual's input in the previous period."""


class PlantAdjoint(NamedTuple):
    """The gradient of a cost with respect to the varying arrays of a `PlantState`."""

    state: np.ndarray
    commands: np.ndarray
    history: np.ndarray


class PlantTape(NamedTuple):
    jacobian: np.ndarray
    """[rollout, input, output]: d(next state) / d(state, delayed command, disturbance)."""
    signals: np.ndarray | None
    residual: NetworkTape | None


class ResidualNetwork(NamedTuple):
    """A `models.residual.Residual` in the form that can be differentiated."""

    network: FeatureNetwork
    blends: np.ndarray
    scale: float


@cache
def _compile_step(layout: Layout) -> Callable:
    step, parameter_count, state_size = layout.step, layout.parameter_count, layout.state_size
    command_size, column = layout.command_size, layout.disturbance_index
    delta = FINITE_DIFFERENCE_STEP

    def advance_plants(period, command_step, plants, applied, disturbances, jacobian):  # type: ignore[no-untyped-def]
        for i in range(len(applied)):
            delayed = 0.0
            for age in range(plants.commands.shape[1] - 1, -1, -1):
                plants.commands[i, age] = plants.commands[i, age - 1] if age else applied[i]
                delayed += plants.commands[i, age] * plants.delay_weights[i, age]
            parameters = to_fixed_tuple(plants.parameters[i], parameter_count)
            before = to_fixed_tuple(plants.state[i], state_size)
            inputs = replace_item(to_fixed_tuple(plants.inputs[i], command_size), 0, delayed)
            inputs = replace_item(inputs, column, inputs[column] + disturbances[i])
            # One call site, since each is inlined. The last two give the command's secant.
            for j in range(-1, state_size + 3):
                start, driven = before, inputs
                if 0 <= j < state_size:
                    start = replace_item(before, j, before[j] + delta)
                elif j == state_size:
                    driven = replace_item(inputs, column, inputs[column] + delta)
                elif j > state_size:
                    sign = 2 * (j - state_size) - 3
                    driven = replace_item(inputs, 0, inputs[0] + sign * command_step)
                after = step(parameters, start, driven, period)
                for k in range(state_size):
                    if j < 0:
                        plants.state[i, k] = after[k]
                    elif j <= state_size:
                        row = j + (j == state_size)
                        jacobian[i, row, k] = (after[k] - plants.state[i, k]) / delta
                    elif j == state_size + 1:
                        jacobian[i, state_size, k] = -after[k] / (2 * command_step)
                    else:
                        jacobian[i, state_size, k] += after[k] / (2 * command_step)

    return compile_kernel(advance_plants, step)


class DifferentiablePlant:
    def __init__(
        self, model: Model, residual: ResidualNetwork | None, command_step: float = 0.0
    ) -> None:
        """The command's derivative is a secant over ±`command_step`, to span a dead band."""
        self.model, self.residual, self.layout = model, residual, get_layout(model)
        self._advance = _compile_step(self.layout)
        self._command_step = max(command_step, FINITE_DIFFERENCE_STEP)
        if residual:
            self._transition, self._inputs = linearize_history(residual.blends)

    def start_rollouts(self, starts: Sequence[InitialCondition]) -> PlantState:
        """Return the steady state of one rollout for each of `starts`."""
        period, delay_index = self.model.period, self.model.delay_index
        delays = [split_delay(start.parameters[delay_index], period) for start in starts]
        weights = np.zeros((len(starts), max(age for age, _ in delays) + 2))
        for row, (age, fraction) in zip(weights, delays, strict=True):
            row[age : age + 2] = 1 - fraction, fraction
        parameters, state, command, inputs = (np.array(x, float) for x in zip(*starts, strict=True))
        commands = np.repeat(command[:, :1], weights.shape[1], axis=1)
        history = np.zeros((len(starts), HISTORY_SIZE))
        if self.residual:
            steady = linearize_history(self.residual.blends, is_started=False)[1]
            history = read_batch_signals(state, command[:, 0]) @ steady
        inputs = np.column_stack([command[:, 0], inputs])
        return PlantState(parameters, inputs, weights, state, commands, history)

    def advance_period(self, plants: PlantState, applied: np.ndarray, step: int) -> PlantTape:
        """Send the `applied` commands, in place. `step` numbers the period in its window."""
        signals, tape, disturbances = None, None, np.zeros(len(applied))
        if self.residual:
            signals = read_batch_signals(plants.state, applied)
            plants.history[:] = plants.history @ self._transition + signals @ self._inputs
            tape = self.residual.network.evaluate_history(plants.history, step)
            disturbances = self.residual.scale * tape.output
        size = self.layout.state_size
        jacobian = np.empty((len(applied), size + 2, size))
        self._advance(
            self.model.period, self._command_step, plants, applied, disturbances, jacobian
        )
        return PlantTape(jacobian, signals, tape)

    def backpropagate_period(
        self, plants: PlantState, tape: PlantTape, after: PlantAdjoint
    ) -> tuple[PlantAdjoint, np.ndarray]:
        """Return the adjoint before `advance_period`, and the gradient of its `applied`.

        The gradient of the residual's weights accumulates in its network.
        """
        inputs = (tape.jacobian @ after.state[..., None])[..., 0]
        state, history = inputs[:, :-2], after.history
        commands = after.commands + plants.delay_weights * inputs[:, -2:-1]
        applied = commands[:, 0].copy()
        commands[:, :-1], commands[:, -1] = commands[:, 1:], 0.0
        if self.residual and tape.residual and tape.signals is not None:
            output = self.residual.scale * inputs[:, -1]
            history = history + self.residual.network.backpropagate_gradient(tape.residual, output)
            signals = history @ self._inputs.T
            state[:, 0] += signals[:, 0] * tape.signals[:, 1] - signals[:, 1] * tape.signals[:, 0]
            state[:, 1] += signals[:, 3]
            applied += signals[:, 4]
            history = history @ self._transition.T
        return PlantAdjoint(state, commands, history), applied


def create_zero_adjoint(plants: PlantState) -> PlantAdjoint:
    return PlantAdjoint(*map(np.zeros_like, (plants.state, plants.commands, plants.history)))


def read_batch_signals(states: np.ndarray, commands: np.ndarray) -> np.ndarray:
    """Return `models.residual.read_plant_signals` for each row."""
    signals = np.zeros((len(commands), 5))
    signals[:, 0], signals[:, 1] = np.sin(states[:, 0]), np.cos(states[:, 0])
    signals[:, 3], signals[:, 4] = states[:, 1], commands
    return signals
