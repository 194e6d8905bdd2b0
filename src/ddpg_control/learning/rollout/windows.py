"""A recording as short windows, each of which can be simulated from its measured start."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d

from ddpg_control.models.history import compute_histories
from ddpg_control.models.model import InitialCondition, Model, Simulator
from ddpg_control.sim.differentiable.plant import (
    DifferentiablePlant,
    PlantState,
    PlantTape,
    read_batch_signals,
)
from ddpg_control.tuning.identify.motion import SampledMotion

WINDOW_STEPS = 20
LEAD_IN_STEPS = 15
"""A window needs this many valid samples before it, for its history and its hidden state."""
OBSERVER_GAIN = 0.15
SMOOTHING_WIDTHS, MAX_SMOOTHING_ERROR = (4.0, 2.8, 2.0, 1.4, 1.0, 0.7), 0.9
"""In samples, and as a mean magnitude in the sensor's standard deviations. Noise alone has 0.8."""


def _remove_noise(values: np.ndarray, is_valid: np.ndarray, noise_std: float) -> np.ndarray:
    """Apply the widest Gaussian filter that removes no more than the noise (Morozov's rule)."""
    for width in SMOOTHING_WIDTHS:
        smoothed = gaussian_filter1d(values, width)
        if abs(values - smoothed)[is_valid].mean() < MAX_SMOOTHING_ERROR * noise_std:
            return smoothed
    return values


def estimate_states(model: Model, motion: SampledMotion, noise_std: float) -> np.ndarray:
    """Return the model's whole state at each sample. `noise_std` is that of the position.

    An observer supplies the hidden values. The velocity is the observer's plus the central
    difference of its position error, which stays exact where the acceleration switches.
    """
    inputs = np.pad(motion.commands, ((0, 0), (0, 1)))[:, : 1 + model.input_count].tolist()
    difference = np.gradient(motion.position, model.period)
    parameters, states = model.values, []
    for k, (position, command) in enumerate(zip(motion.position.tolist(), inputs, strict=True)):
        if k == 0 or not motion.is_valid[k]:
            state = model.initialize(parameters, (position, 0.0), tuple(command))
            start = InitialCondition(parameters, state, tuple(command))
            simulator = Simulator(replace(model, residual=None), start)
        state = simulator.state
        change = OBSERVER_GAIN * (difference[k] - state[1]) * motion.is_valid[k]
        offset = OBSERVER_GAIN / 10 * (position - state[0])
        simulator.state = model.correct(parameters, state, 0, 1, offset, change)
        states.append(simulator.state)
        simulator.step(tuple(command))
    errors = _remove_noise(motion.position - np.array(states)[:, 0], motion.is_valid, noise_std)
    changes = zip(errors.tolist(), np.gradient(errors, model.period).tolist(), strict=True)
    pairs = zip(states, changes, strict=True)
    return np.array([model.correct(parameters, state, 0, 1, *change) for state, change in pairs])


class Windows:
    """Each window is named by the index of its first sample."""

    def __init__(
        self, model: Model, motion: SampledMotion, blends: np.ndarray, noise_std: float
    ) -> None:
        """`blends` are those of the residual's history."""
        self.motion, self.states = motion, estimate_states(model, motion, noise_std)
        signals = read_batch_signals(self.states, motion.commands[:, 0])
        self.histories = compute_histories(blends, signals)
        plant = DifferentiablePlant(model, None)
        self._template = plant.start_rollouts([model.start_at_rest()])
        lead_in = max(LEAD_IN_STEPS, self._template.commands.shape[1])
        is_valid = np.append(motion.is_valid, [False] * (lead_in + WINDOW_STEPS + 2))
        is_usable = sliding_window_view(is_valid, lead_in + WINDOW_STEPS + 2).all(axis=1)
        self.starts = np.flatnonzero(is_usable) + lead_in

    def compute_displacements(self, starts: np.ndarray) -> np.ndarray:
        """Return the measured displacement over each whole window."""
        return self.motion.position[starts + WINDOW_STEPS] - self.motion.position[starts]

    def simulate(
        self, plant: DifferentiablePlant, starts: np.ndarray
    ) -> tuple[np.ndarray, PlantState, list[PlantTape]]:
        """Return the simulated minus the measured position [step, window], and the rollouts."""
        commands = self.motion.commands
        ages = 1 + np.arange(self._template.commands.shape[1])
        plants = PlantState(*(np.repeat(each, len(starts), axis=0) for each in self._template))
        plants.state[:], plants.history[:] = self.states[starts], self.histories[starts - 1]
        plants.commands[:] = commands[starts[:, None] - ages, 0]
        errors, tapes = np.empty((WINDOW_STEPS, len(starts))), []
        for step in range(WINDOW_STEPS):
            plants.inputs[:, 1:2] = commands[starts + step, 1:]
            tapes.append(plant.advance_period(plants, commands[starts + step, 0], step))
            errors[step] = plants.state[:, 0] - self.motion.position[starts + step + 1]
        return errors, plants, tapes
