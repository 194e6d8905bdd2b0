"""Runs a `Model` along a recording. Every fit minimises the errors of this prediction.

The model runs as an observer: each measured position corrects its position and velocity by two
gains. That needs no derivative of a measurement, follows a joint that sticks, and is stable where
the plant is not, so it serves for logs from open and from closed loops. With gains of zero, it is a
simulation from the commands alone.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from ddpg_control.models.model import (
    Corrector,
    Initializer,
    Model,
    StepFunction,
    Vector,
    replace_item,
)
from ddpg_control.sim.closed_loop import Layout, get_layout
from ddpg_control.sim.compiled import compile_kernel, to_fixed_tuple


class ObserverLog(NamedTuple):
    """A recording as contiguous arrays of floats, in SI units."""

    time: np.ndarray
    """Of the samples, increasing."""
    positions: np.ndarray
    """[sample, axis]."""
    gains: np.ndarray
    """[sample, 2]: on position and velocity. A position gain of 1 restarts the model at rest."""
    command_time: np.ndarray
    commands: np.ndarray
    """[command, axis or input]. Each holds until the next, and the first since before the log."""
    max_gap_s: float = math.inf
    """Only this much of a longer gap between two samples is simulated."""


def compute_observer_gains(
    time: np.ndarray, restarts: np.ndarray, bandwidth: float, corrects_velocity: bool = True
) -> np.ndarray:
    """Return the `gains` of a critically damped alpha-beta filter of `bandwidth`, in 1/s."""
    dt = np.maximum(np.diff(time, prepend=time[0]), 1e-9)
    pole = np.exp(-bandwidth * dt)
    velocity_gains = (1 - pole) ** 2 / dt * corrects_velocity
    return np.column_stack([np.where(restarts, 1.0, 1 - pole**2), velocity_gains])


def _read_row(template: Vector, rows: np.ndarray, index: int) -> Vector:
    """Return `template` with its first values replaced by `rows[index]`."""
    for column in range(rows.shape[1]):
        template = replace_item(template, column, rows[index, column])
    return template


def _advance_to_sample(
    step: StepFunction,
    parameters: Vector,
    delay_s: float,
    state: Vector,
    template: Vector,
    log: ObserverLog,
    k: int,
    index: int,
) -> tuple[Vector, int]:
    """Advance from sample k - 1 to sample `k`. `index` is that of the command in force."""
    start = max(log.time[max(k - 1, 0)], log.time[k] - log.max_gap_s) - delay_s
    end = log.time[k] - delay_s
    while index + 1 < len(log.command_time) and log.command_time[index + 1] < end:
        until = log.command_time[index + 1]
        if until > start:
            state = step(parameters, state, _read_row(template, log.commands, index), until - start)
            start = until
        index += 1
    return step(parameters, state, _read_row(template, log.commands, index), end - start), index


@cache
def _compile_predictor(layout: Layout, initialize: Initializer, correct: Corrector) -> Callable:
    step, parameter_count, _, command_size, axis_count, delay_index, velocity_index = layout[:7]
    at_rest, template = (0.0,) * (2 * axis_count), (0.0,) * command_size

    def predict(candidates, log, horizon, predicted):  # type: ignore[no-untyped-def]
        sample_count, gains = len(log.time), log.gains
        for i in range(len(candidates)):
            parameters = to_fixed_tuple(candidates[i], parameter_count)
            delay_s = parameters[delay_index]
            motion, index = _read_row(at_rest, log.positions, 0), 0
            state = initialize(parameters, motion, _read_row(template, log.commands, 0))
            for k in range(sample_count):
                forecast, cursor = state, index
                for n in range(k, min(k + horizon, sample_count) if k else 1):
                    forecast, cursor = _advance_to_sample(
                        step, parameters, delay_s, forecast, template, log, n, cursor
                    )
                    if n == k:
                        state, index = forecast, cursor
                for axis in range(axis_count):
                    predicted[0, i, k, axis] = forecast[axis]
                    predicted[1, i, k, axis] = forecast[velocity_index + axis]
                if gains[k, 0] >= 1:
                    motion = _read_row(at_rest, log.positions, k)
                    state = initialize(parameters, motion, _read_row(template, log.commands, index))
                elif gains[k, 0] > 0:
                    for axis in range(axis_count):
                        error = log.positions[k, axis] - state[axis]
                        dq, dv = gains[k, 0] * error, gains[k, 1] * error
                        state = correct(parameters, state, axis, axis_count + axis, dq, dv)

    return compile_kernel(predict, step, initialize, correct)


def predict_motion(
    model: Model, candidates: np.ndarray, log: ObserverLog, horizon: int = 1
) -> np.ndarray:
    """Return the predicted positions and reported velocities, as [2, candidate, sample, axis].

    Args:
        model: Its parameter values are not used.
        candidates: [candidate, parameter].
        horizon: Each sample is predicted from the estimate this many samples earlier. The first
            `horizon` positions have no such estimate, and are returned as measured.
    """
    predicted = np.empty((2, len(candidates), *log.positions.shape))
    kernel = _compile_predictor(get_layout(model), model.initialize, model.correct)
    kernel(np.ascontiguousarray(candidates, float), log, horizon, predicted)
    if horizon > 1:
        predicted[:, :, horizon:] = predicted[:, :, 1 : 1 - horizon]
        predicted[0, :, :horizon] = log.positions[:horizon]
    return predicted
