"""The compiled closed loop: many controllers on many plants, for any `Model`."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from ddpg_control.control.controller import ControlKernel, Measurement
from ddpg_control.control.feedback import (
    LimitFunction,
    build_measurement,
    select_controlled_value,
)
from ddpg_control.models.delay import advance_period, split_delay
from ddpg_control.models.model import Model, StepFunction, add_to_item, replace_item
from ddpg_control.models.residual import evaluate_residual, read_plant_signals
from ddpg_control.sim.compiled import compile_kernel, to_fixed_tuple

SETPOINT, REFERENCE_RATE, POSITION_NOISE, VELOCITY_ERROR, MODEL_ERROR, EXPLORATION = range(
    SIGNAL_COUNT := 6
)
"""The columns of a trial's exogenous signals. SETPOINT is relative to the initial value.
MODEL_ERROR adds to the true position, and the two before it only to what is measured."""


class Layout(NamedTuple):
    """What is constant in a compiled kernel: a model's step function, and its sizes and indices."""

    step: StepFunction
    parameter_count: int
    state_size: int
    command_size: int
    axis_count: int
    delay_index: int
    velocity_index: int
    disturbance_index: int


def get_layout(model: Model) -> Layout:
    start = model.start_at_rest()
    sizes = len(start.parameters), len(start.state), len(start.command), model.axis_count
    return Layout(
        model.step, *sizes, model.delay_index, model.velocity_index, model.disturbance_index
    )


class PlantArrays(NamedTuple):
    """The `InitialCondition` of each trial, one in each row."""

    parameters: np.ndarray
    state: np.ndarray
    command: np.ndarray
    inputs: np.ndarray


def _start_history(plants: PlantArrays, trial: int, history: np.ndarray) -> None:
    """Fill `history` [1 + time, command] with the initial command, then the exogenous inputs."""
    first_input = history.shape[1] - plants.inputs.shape[1]
    for column in range(history.shape[1]):
        history[0, column] = plants.command[trial, column]
    for column in range(plants.inputs.shape[1]):
        for k in range(1, len(history)):
            history[k, first_input + column] = plants.inputs[trial, column]


@cache
def compile_closed_loop(layout: Layout, control: Callable, limit: LimitFunction) -> Callable:
    """Return the kernel that runs every candidate on every trial.

    Each axis has its own controller state and its own row of a candidate [axis, parameter].
    `signals` is [trial, time, axis, SIGNAL_COUNT]. For the axis in `recorded_axes` [trial], the
    kernel fills `displacements` and `commands` [candidate, trial, time], and `logs` [..., size].
    `members` [trial] indexes `residuals`, which is `Residual.packed` or empty.
    """
    step, parameter_count, state_size, command_size, axis_count, delay_index = layout[:6]
    velocity_index, disturbance_index = layout.velocity_index, layout.disturbance_index

    def run(  # type: ignore[no-untyped-def]
        setup, sensing, limits, period, plants, signals, recorded_axes, residuals, members,
        history, scratch, controller_states, candidates, displacements, commands, logs,
    ):  # fmt: skip
        for i in range(len(candidates)):
            for j in range(len(signals)):
                parameters = to_fixed_tuple(plants.parameters[j], parameter_count)
                state = initial = to_fixed_tuple(plants.state[j], state_size)
                age, fraction = split_delay(parameters[delay_index], period)
                recorded = recorded_axes[j] if axis_count > 1 else 0
                origin = select_controlled_value(
                    sensing, state[recorded], state[axis_count + recorded]
                )
                _start_history(plants, j, history)
                older = newer = to_fixed_tuple(plants.command[j], command_size)
                for axis in range(axis_count):
                    controller_states[axis]["started"] = False
                displacements[i, j, 0] = 0.0
                for k in range(commands.shape[2]):
                    for axis in range(axis_count):
                        signal = signals[j, k, axis]
                        start = select_controlled_value(
                            sensing, initial[axis], initial[axis_count + axis]
                        )
                        measurement = build_measurement(
                            sensing,
                            start + signal[SETPOINT],
                            signal[REFERENCE_RATE],
                            state[axis] + signal[MODEL_ERROR] + signal[POSITION_NOISE],
                            state[velocity_index + axis] + signal[VELOCITY_ERROR],
                            history[k, axis],
                        )
                        requested = control(
                            setup,
                            candidates[i, axis],
                            controller_states[axis],
                            measurement,
                            signal[EXPLORATION],
                        )
                        history[k + 1, axis] = limit(limits, requested, measurement)
                    older = newer
                    for column in range(command_size):
                        newer = replace_item(newer, column, history[max(k + 1 - age, 0), column])
                    first, second = older, newer
                    if len(residuals):
                        inputs = read_plant_signals(state[0], state[1], history[k + 1, 0])
                        force = evaluate_residual(residuals[members[j]], scratch, inputs, k > 0)
                        first = add_to_item(older, disturbance_index, force)
                        second = add_to_item(newer, disturbance_index, force)
                    state = advance_period(step, parameters, state, first, second, fraction, period)
                    position = state[recorded] + signals[j, k + 1, recorded, MODEL_ERROR]
                    value = select_controlled_value(sensing, position, state[axis_count + recorded])
                    displacements[i, j, k + 1] = value - origin
                    commands[i, j, k] = history[k + 1, recorded]
                    for n in range(logs.shape[3]):
                        logs[i, j, k, n] = controller_states[recorded]["log"][n]

    return compile_kernel(run, step, control, limit)


@cache
def compile_open_loop(layout: Layout) -> Callable:
    """Return the kernel that replays `commands` [row, time] on the first axis, with no residual.

    Row i drives plant i modulo the number of plants. The kernel fills `motion` [row, time + 1, 2]
    with that axis's displacement and velocity.
    """
    step, parameter_count, state_size, command_size, axis_count, delay_index = layout[:6]

    def replay(period, plants, commands, motion):  # type: ignore[no-untyped-def]
        for i in range(len(commands)):
            j = i % len(plants.state)
            parameters = to_fixed_tuple(plants.parameters[j], parameter_count)
            state = to_fixed_tuple(plants.state[j], state_size)
            older = newer = driven = to_fixed_tuple(plants.command[j], command_size)
            for column in range(plants.inputs.shape[1]):
                driven = replace_item(driven, axis_count + column, plants.inputs[j, column])
            age, fraction = split_delay(parameters[delay_index], period)
            for k in range(commands.shape[1]):
                if k >= age:
                    older, newer = newer, replace_item(driven, 0, commands[i, k - age])
                state = advance_period(step, parameters, state, older, newer, fraction, period)
                motion[i, k + 1, 0] = state[0] - plants.state[j, 0]
                motion[i, k + 1, 1] = state[axis_count]

    return compile_kernel(replay, step)


@cache
def _compile_one_period(control: Callable) -> Callable:
    def step(setup, parameters, states, error, rate, applied, reference_rate, position):  # type: ignore[no-untyped-def]
        measurement = Measurement(error, rate, applied, reference_rate, position)
        return control(setup, parameters, states[0], measurement, 0.0)

    return compile_kernel(step, control)


class CompiledController:
    """A `ControlKernel` as a `Controller`, for a plant that cannot be compiled, such as MuJoCo."""

    def __init__(self, kernel: ControlKernel) -> None:
        self._kernel, self._step = kernel, _compile_one_period(kernel.function)
        self._states = np.zeros(1, kernel.state_type)

    def reset(self) -> None:
        self._states["started"] = False

    def command(self, measurement: Measurement) -> float:
        return self._step(self._kernel.setup, self._kernel.parameters, self._states, *measurement)
