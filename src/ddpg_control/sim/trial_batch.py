"""Many trials of a `Model`, run for a whole population of controllers in compiled code."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np

from ddpg_control.control.axis import Axis
from ddpg_control.control.controller import ControlKernel
from ddpg_control.control.feedback import Feedback
from ddpg_control.control.response import Responses, StepResponse
from ddpg_control.models.model import InitialCondition, Model
from ddpg_control.models.network import MAX_WIDTH
from ddpg_control.sim import closed_loop
from ddpg_control.sim.closed_loop import PlantArrays
from ddpg_control.sim.plant import Trial

MAX_THREADS = min(len(os.sched_getaffinity(0)), 4)
MIN_SAMPLES_PER_THREAD = 20_000


class ModelledLoop(Protocol):
    """What a `TrialBatch` needs of a loop. `loops.axis_loop.AxisLoop` documents it."""

    axis: Axis

    @property
    def model(self) -> Model: ...

    @property
    def noise_std(self) -> tuple[float, float]: ...

    def get_feedback(self, kernel: ControlKernel | None = None) -> Feedback: ...

    def start_trial(self, trial: Trial) -> InitialCondition: ...

    def randomize_trials(
        self, trials: Sequence[Trial], rng: np.random.Generator
    ) -> list[InitialCondition] | None: ...


def _stack_plants(conditions: Sequence[InitialCondition]) -> PlantArrays:
    return PlantArrays(*(np.array(values, float) for values in zip(*conditions, strict=True)))


class TrialBatch:
    """One plant for each of some equally long trials, with that trial's own sensor noise.

    For an MJCF, `position_residual` and `velocity_residual` [trial, time] can hold the model
    error. That makes the batch exact for one controller, and approximate for similar ones.
    """

    def __init__(
        self, loop: ModelledLoop, trials: Sequence[Trial], is_held_out: bool = False
    ) -> None:
        """With `is_held_out`, the plants have those residuals on which nothing is tuned."""
        self._loop, self.trials, model = loop, trials, loop.model
        self._layout, self._period = closed_loop.get_layout(model), model.period
        self._plants = _stack_plants([loop.start_trial(trial) for trial in trials])
        self._residuals, self._members = np.empty((0, 0)), np.zeros(len(trials), int)
        if residual := model.residual:
            self._residuals = residual.packed
            self._members[:] = [residual.select_member(each.seed, is_held_out) for each in trials]
        self._axes = np.array([trial.axis_index for trial in trials])
        self.time = model.period * np.arange(round(trials[0].hold_s / model.period) + 1)
        self.steps = np.array([trial.step for trial in trials])
        self.position_residual, self.velocity_residual = np.zeros((2, len(trials), len(self.time)))
        shape = len(self.time), model.axis_count, 2
        draws = [np.random.default_rng(trial.seed).standard_normal(shape) for trial in trials]
        self.noise = np.array(draws) * loop.noise_std
        """[trial, time, axis, 2]: what the plant's `Sensor` would add to position and velocity."""

    def run(
        self,
        kernels: Sequence[ControlKernel],
        period_count: int | None = None,
        noise_seed: Sequence[int] | None = None,
        exploration: np.ndarray | None = None,
    ) -> Responses:
        """Return the responses [kernel, trial, time] of the axis that each trial steps.

        Args:
            kernels: They may differ only in their `parameters`.
            period_count: Truncates the trials.
            noise_seed: Draws new noise, and new plants if the loop randomises them.
            exploration: [trial, time], passed to the kernel. With it, the result has a `log`.
        """
        kernel, axis_count = kernels[0], self._layout.axis_count
        sample_count = min(period_count or len(self.time), len(self.time) - 1) + 1
        plants, noise = self._plants, self.noise[:, :sample_count]
        if noise_seed is not None:
            noise = np.random.default_rng(noise_seed).normal(0, self._loop.noise_std, noise.shape)
            rng = np.random.default_rng([*noise_seed, 1])
            if randomized := self._loop.randomize_trials(self.trials, rng):
                plants = _stack_plants(randomized)
        signals = self._build_signals(noise, exploration)
        period, sensing, limit, limits = self._loop.get_feedback(kernel)
        run_loop = closed_loop.compile_closed_loop(self._layout, kernel.function, limit)

        candidates = np.empty((len(kernels), axis_count, kernel.parameters.shape[-1]))
        candidates[:] = [np.atleast_2d(each.parameters) for each in kernels]
        displacements = np.empty((len(kernels), len(self.trials), sample_count))
        commands = np.empty((len(kernels), len(self.trials), sample_count - 1))
        log_size = 0 if exploration is None else kernel.state_type["log"].shape[0]
        logs = np.empty((*commands.shape, log_size))

        def run_chunk(chunk: slice) -> None:
            history = np.empty((sample_count, self._layout.command_size))
            states = np.zeros(axis_count, kernel.state_type)
            shared = kernel.setup, sensing, limits, period, plants, signals, self._axes
            arrays = (each[chunk] for each in (candidates, displacements, commands, logs))
            scratch = np.zeros((3, MAX_WIDTH))
            run_loop(*shared, self._residuals, self._members, history, scratch, states, *arrays)

        _run_in_threads(run_chunk, len(kernels), displacements.size)
        return Responses(displacements, commands, logs if log_size else None)

    def _build_signals(self, noise: np.ndarray, exploration: np.ndarray | None) -> np.ndarray:
        sample_count = noise.shape[1]
        signals = np.zeros((*noise.shape[:3], closed_loop.SIGNAL_COUNT))
        stepped = np.zeros((*noise.shape[:2], closed_loop.SIGNAL_COUNT))
        stepped[..., closed_loop.SETPOINT] = self.steps[:, None]
        stepped[..., closed_loop.MODEL_ERROR] = self.position_residual[:, :sample_count]
        stepped[..., closed_loop.VELOCITY_ERROR] = self.velocity_residual[:, :sample_count]
        if exploration is not None:
            stepped[:, :-1, closed_loop.EXPLORATION] = exploration
        for row, trial in zip(stepped, self.trials, strict=True):
            if trial.reference:
                targets = list(map(trial.reference.compute_target, self.time[:sample_count]))
                row[:, [closed_loop.SETPOINT, closed_loop.REFERENCE_RATE]] += targets
        signals[np.arange(len(noise)), :, self._axes] = stepped
        signals[..., closed_loop.POSITION_NOISE] = noise[..., 0]
        signals[..., closed_loop.VELOCITY_ERROR] += noise[..., 1]
        return signals

    def simulate_responses(self, kernel: ControlKernel) -> list[StepResponse]:
        """Return what `record_response` gives on each plant, without the measured rates."""
        displacements, commands, _ = self.run([kernel])
        return [
            StepResponse(self.time, displacement, command, 0.0, step, axis=self._loop.axis)
            for displacement, command, step in zip(
                displacements[0], commands[0], self.steps, strict=True
            )
        ]

    def replay_commands(
        self, commands: np.ndarray, trial_indices: slice | np.ndarray = slice(None)
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `replay_commands` on these trials' plants, or on those of `trial_indices`."""
        plants = PlantArrays(*(values[trial_indices] for values in self._plants))
        return _replay(self._layout, self._period, plants, commands)


def replay_commands(
    model: Model, start: InitialCondition, commands: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the displacement and velocity (..., time + 1) under `commands` (..., time)."""
    return _replay(closed_loop.get_layout(model), model.period, _stack_plants([start]), commands)


def _replay(
    layout: closed_loop.Layout, period: float, plants: PlantArrays, commands: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    rows = np.ascontiguousarray(commands, float).reshape(-1, commands.shape[-1])
    motion = np.zeros((len(rows), rows.shape[1] + 1, 2))
    closed_loop.compile_open_loop(layout)(period, plants, rows, motion)
    motion = motion.reshape(*commands.shape[:-1], -1, 2)
    return motion[..., 0], motion[..., 1]


def _run_in_threads(run_chunk: Callable[[slice], None], count: int, sample_count: int) -> None:
    """Split `count` candidates among as many threads as their `sample_count` justifies."""
    thread_count = min(MAX_THREADS, count, 1 + sample_count // MIN_SAMPLES_PER_THREAD)
    ends = np.linspace(0, count, thread_count + 1).astype(int)
    first, *others = map(slice, ends[:-1], ends[1:])
    with ThreadPoolExecutor(thread_count) as pool:
        results = pool.map(run_chunk, others)
        run_chunk(first)
        list(results)
