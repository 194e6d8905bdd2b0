"""A `DifferentiablePlant` between the guard's limits and a policy's observation."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from ddpg_control.control.controller import Measurement
from ddpg_control.control.feedback import Feedback, LimitFunction, build_measurement
from ddpg_control.models.history import (
    HISTORY_SIZE,
    SIGNAL_INDICES,
    linearize_history,
    update_history,
)
from ddpg_control.models.model import replace_item
from ddpg_control.policy.history import SIGNAL_CONSTANT_COUNT, HistorySpec, read_signals
from ddpg_control.sim.compiled import compile_kernel, to_fixed_tuple
from ddpg_control.sim.differentiable.plant import (
    FINITE_DIFFERENCE_STEP,
    DifferentiablePlant,
    PlantAdjoint,
    PlantState,
    PlantTape,
)

SIGNAL_COUNT = len(SIGNAL_INDICES)
ERROR, VELOCITY, APPLIED, _, POSITION = range(MEASUREMENT_SIZE := len(Measurement._fields))


class Sensed(NamedTuple):
    """Each rollout's latest measurement and observation, or a cost's gradient of those."""

    measurement: np.ndarray
    observation: np.ndarray


class LoopTape(NamedTuple):
    limit: np.ndarray
    """[rollout, input]: d(applied command) / d(measurement, requested command)."""
    plant: PlantTape
    signals: np.ndarray
    """[rollout, input, output]: d(next signals) / d(next measurement)."""


@cache
def _compile_kernels(limit: LimitFunction) -> tuple[Callable, Callable]:
    delta = FINITE_DIFFERENCE_STEP

    def limit_commands(limits, measurements, commands, jacobian):  # type: ignore[no-untyped-def]
        for i in range(len(commands)):
            values, requested = to_fixed_tuple(measurements[i], MEASUREMENT_SIZE), commands[i]
            for j in range(-1, MEASUREMENT_SIZE):
                perturbed = replace_item(values, j, values[j] + delta) if j >= 0 else values
                applied = limit(limits, requested, Measurement(*perturbed))
                if j >= 0:
                    jacobian[i, j] = (applied - commands[i]) / delta
                elif applied == requested:
                    jacobian[i, MEASUREMENT_SIZE] = 1.0
                    break
                else:
                    commands[i] = applied

    def observe(sensing, constants, velocity_index, plants, inputs, is_started, sensed, jacobian):  # type: ignore[no-untyped-def]
        for i in range(len(inputs)):
            position = plants.state[i, 0] + inputs[i, 2]
            velocity = plants.state[i, velocity_index] + inputs[i, 3]
            measurement = build_measurement(
                sensing, inputs[i, 0], inputs[i, 1], position, velocity, plants.commands[i, 0]
            )
            signals, values = read_signals(constants, measurement), measurement[:]
            blends = constants[SIGNAL_CONSTANT_COUNT:]
            update_history(sensed.observation[i], blends, signals, is_started)
            for j in range(MEASUREMENT_SIZE):
                sensed.measurement[i, j] = values[j]
                perturbed = Measurement(*replace_item(values, j, values[j] + delta))
                changed = read_signals(constants, perturbed)
                for k in range(SIGNAL_COUNT):
                    jacobian[i, j, k] = (changed[k] - signals[k]) / delta

    return compile_kernel(limit_commands, limit), compile_kernel(observe)


class DifferentiableLoop:
    """Its `inputs` are [rollout, 4]: the setpoint, its rate, and position and velocity noise."""

    def __init__(self, plant: DifferentiablePlant, feedback: Feedback, spec: HistorySpec) -> None:
        self.plant, self._limits, layout = plant, feedback.limits, plant.layout
        self._limit, self._observe = _compile_kernels(feedback.limit_command)
        self._observer = feedback.sensing, spec.constants, layout.velocity_index
        self._history_transpose = linearize_history(spec.blends)[0].T.copy()
        self.value_index = int(feedback.sensing.controls_velocity)
        """Of the controlled value in a plant's state."""
        self._sensor = np.zeros((MEASUREMENT_SIZE, layout.state_size))
        self._sensor[POSITION, 0] = self._sensor[VELOCITY, layout.velocity_index] = 1
        self._sensor[ERROR] = -self._sensor[VELOCITY if self.value_index else POSITION]

    def observe_start(self, plants: PlantState, inputs: np.ndarray) -> Sensed:
        count = len(inputs)
        sensed = Sensed(np.zeros((count, MEASUREMENT_SIZE)), np.zeros((count, HISTORY_SIZE)))
        jacobian = np.empty((count, MEASUREMENT_SIZE, SIGNAL_COUNT))
        self._observe(*self._observer, plants, inputs, False, sensed, jacobian)
        return sensed

    def advance_period(
        self,
        plants: PlantState,
        sensed: Sensed,
        commands: np.ndarray,
        inputs: np.ndarray,
        step: int,
    ) -> LoopTape:
        """Limit and apply `commands`, and observe the result. It modifies its first 3 arguments."""
        limit = np.zeros((len(inputs), MEASUREMENT_SIZE + 1))
        self._limit(self._limits, sensed.measurement, commands, limit)
        plant = self.plant.advance_period(plants, commands, step)
        signals = np.empty((len(inputs), MEASUREMENT_SIZE, SIGNAL_COUNT))
        self._observe(*self._observer, plants, inputs, True, sensed, signals)
        return LoopTape(limit, plant, signals)

    def backpropagate_period(
        self, plants: PlantState, tape: LoopTape, after: PlantAdjoint, sensed: Sensed
    ) -> tuple[PlantAdjoint, Sensed, np.ndarray]:
        """Return the adjoints before `advance_period`, and the gradient of its `commands`."""
        signals = sensed.observation[:, SIGNAL_INDICES, None]
        measurement = sensed.measurement + (tape.signals @ signals)[..., 0]
        after = after._replace(state=after.state + measurement @ self._sensor)
        before, applied = self.plant.backpropagate_period(plants, tape.plant, after)
        limit = tape.limit * (applied + measurement[:, APPLIED])[:, None]
        observation = sensed.observation @ self._history_transpose
        return before, Sensed(limit[:, :-1], observation), limit[:, -1]
