"""A history of a velocity and a command, as the input of a learned model or of a policy.

Each history is a cascade of first-order filters, so a few values span both the last periods and the
last tenths of a second. `update_history` can be compiled.
"""

import numpy as np

STAGE_COUNT = 6
VELOCITY = 3
COMMAND = VELOCITY + 1 + STAGE_COUNT
"""Indices in a history. Each is followed by its filters' outputs. The three values before
`VELOCITY` are not filtered."""
HISTORY_SIZE = COMMAND + 1 + STAGE_COUNT
SIGNAL_INDICES = (0, 1, 2, VELOCITY, COMMAND)

type Signals = tuple[float, float, float, float, float]
"""The new values at `SIGNAL_INDICES`."""


def compute_blends(max_time_constant: float) -> np.ndarray:
    """Return the reciprocal of each filter's time constant, in periods. 1 is a unit delay."""
    return 1 / np.geomspace(1, max_time_constant, STAGE_COUNT)


def update_filters(
    history: np.ndarray, first: int, count: int, blends: np.ndarray, signal: float, is_started: bool
) -> None:
    """Advance the `count` filters that follow `history[first]`, and then store `signal` there."""
    for index in range(first + count, first, -1):
        change = blends[index - first - 1] * (history[index - 1] - history[index])
        history[index] = history[index] + change if is_started else signal
    history[first] = signal


def linearize_filters(blends: np.ndarray) -> np.ndarray:
    """Return A, with which `update_filters` of one cascade and a zero signal is history @ A."""
    transition = np.eye(1 + len(blends))
    for row in transition:
        update_filters(row, 0, len(blends), blends, 0.0, is_started=True)
    return transition


def update_history(
    history: np.ndarray, blends: np.ndarray, signals: Signals, is_started: bool
) -> None:
    """Advance `history` by one period, in place. It is linear in that and in `signals`.

    Unless `is_started`, the filters begin in the steady state of `signals`.
    """
    history[0], history[1], history[2] = signals[0], signals[1], signals[2]
    update_filters(history, VELOCITY, STAGE_COUNT, blends, signals[3], is_started)
    update_filters(history, COMMAND, STAGE_COUNT, blends, signals[4], is_started)


def linearize_history(blends: np.ndarray, is_started: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Return A and B, with which `update_history` is history @ A + signals @ B."""
    transition, inputs = np.eye(HISTORY_SIZE), np.zeros((len(SIGNAL_INDICES), HISTORY_SIZE))
    for row in transition:
        update_history(row, blends, (0.0, 0.0, 0.0, 0.0, 0.0), is_started)
    for row, signals in zip(inputs, np.eye(len(inputs)), strict=True):
        update_history(row, blends, tuple(signals), is_started)
    return transition, inputs


def compute_histories(blends: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """Return the history after each row of `signals` [sample, 5], from a steady state."""
    transition, inputs = linearize_history(blends)
    histories = signals @ inputs
    histories[0] = signals[0] @ linearize_history(blends, is_started=False)[1]
    for k in range(1, len(histories)):
        histories[k] += histories[k - 1] @ transition
    return histories
