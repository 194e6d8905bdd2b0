"""A batch of training episodes on random plants. It is restarted a few episodes at a time."""

import math
from dataclasses import replace

import numpy as np

from ddpg_control.loops.axis_loop import AxisLoop
from ddpg_control.models.model import InitialCondition, add_to_item
from ddpg_control.sim.differentiable.loop import DifferentiableLoop
from ddpg_control.sim.differentiable.plant import PlantState
from ddpg_control.sim.plant import Trial

POOL_REPEATS = 10
EPISODE_FRACTION = 0.6
"""Of the step test's hold."""
SINE_FRACTION = 0.15
MAX_LATENCY_S, GAIN_ERROR = 0.02, 0.06
"""The randomisation of a loop that has none of its own."""


class Episodes:
    """Steps of the step test's sizes, and sines like the tracking test's.

    Attributes:
        size, direction, tolerance_scale: For each episode, the arguments of `compute_cost`.
    """

    def __init__(
        self,
        loop: AxisLoop,
        simulation: DifferentiableLoop,
        shape: tuple[int, int],
        seed: int,
    ) -> None:
        """`shape` is the number of steps in a window, and the number of episodes."""
        self._loop, self._simulation = loop, simulation
        self._rng = rng = np.random.default_rng([seed, 8])
        self._window_steps, count = shape
        trials = list(loop.list_tuning_trials(seed))
        self._trials, starts = trials * POOL_REPEATS, []
        for _ in range(POOL_REPEATS):
            starts += loop.randomize_trials(trials, rng) or self._perturb_plants(trials)
        self._pool = simulation.plant.start_rollouts(starts)
        if not loop.randomize_trials(trials[:1], rng):
            self._pool.delay_weights[:] *= 1 + GAIN_ERROR * rng.uniform(-1, 1, (len(starts), 1))
        sine = loop.list_tracking_trials()[1].reference
        assert sine
        self._sine = sine
        duration_s = EPISODE_FRACTION * trials[0].hold_s
        self._window_count = max(round(duration_s / (self._window_steps * loop.period)), 1)
        self._windows_done = 0
        self.size, self.direction, self.tolerance_scale = np.zeros((3, count))
        self._origin, self._frequency, self._age = np.zeros((3, count))
        self.plants = PlantState(*(each[np.zeros(count, int)] for each in self._pool))
        self.sensed = simulation.observe_start(self.plants, np.zeros((count, 4)))

    def _perturb_plants(self, trials: list[Trial]) -> list[InitialCondition]:
        starts, index = [], self._loop.model.delay_index
        for trial in trials:
            condition = replace(trial.condition, load=self._rng.uniform(-1.2, 1.2))
            start = self._loop.start_trial(trial._replace(condition=condition))
            latency_s = max(MAX_LATENCY_S * self._rng.uniform(-0.5, 1), 0.0)
            parameters = add_to_item(start.parameters, index, latency_s)
            starts.append(start._replace(parameters=parameters))
        return starts

    def begin_window(self) -> np.ndarray:
        """Restart the episodes that have ended, and return the loop's inputs [step, episode, 4]."""
        all_rows = np.arange(len(self.size))
        has_ended = (self._windows_done + all_rows) % self._window_count == 0
        self._restart(all_rows[has_ended] if self._windows_done else all_rows)
        inputs = self._compute_inputs(all_rows, np.arange(1, self._window_steps + 1)[:, None])
        self._age += self._window_steps
        self._windows_done += 1
        return inputs

    def _restart(self, indices: np.ndarray) -> None:
        rng, count = self._rng, len(indices)
        drawn = rng.integers(len(self._trials), size=count)
        plants = PlantState(*(each[drawn] for each in self._pool))
        is_sine, span = rng.random(count) < SINE_FRACTION, 2 * self._sine.amplitude
        size = np.array([self._trials[i].step for i in drawn]) * rng.uniform(0.5, 1.05, count)
        self.size[indices] = np.where(is_sine, size.clip(-span, span), size)
        self.direction[indices] = np.sign(size) * ~is_sine
        self.tolerance_scale[indices] = [self._trials[i].condition.tolerance_scale for i in drawn]
        self._origin[indices] = plants.state[:, self._simulation.value_index]
        frequency = math.tau * self._sine.hertz * rng.uniform(0.2, 1, count)
        self._frequency[indices], self._age[indices] = is_sine * frequency, 0
        sensed = self._simulation.observe_start(plants, self._compute_inputs(indices, 0))
        for old, new in zip((*self.plants, *self.sensed), (*plants, *sensed), strict=True):
            old[indices] = new

    def _compute_inputs(self, indices: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
        frequency, size = self._frequency[indices], self.size[indices]
        phase = frequency * (self._age[indices] + steps) * self._loop.period
        inputs = np.empty((*phase.shape, 4))
        inputs[..., 0] = self._origin[indices]
        inputs[..., 0] += size * np.where(frequency > 0, (1 - np.cos(phase)) / 2, 1)
        inputs[..., 1] = size * frequency * np.sin(phase) / 2
        inputs[..., 2:] = self._rng.standard_normal((*phase.shape, 2)) * self._loop.noise_std
        return inputs
