"""The inputs of the networks of an arm: one network for each joint.

A network sees the recent history of three of its joint's signals, and a context that describes the
whole arm. Inputs are [joint, rollout, size].
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from ddpg_control.models.history import linearize_filters
from ddpg_control.models.network import Layers, compute_logits
from ddpg_control.models.servo.dynamics import clip_magnitude

SIGNAL_COUNT = 3
TIME_CONSTANTS = 1.0, 2.5, 6.0
"""Of the cascade of first-order filters on each signal, in periods. 1 is a unit delay."""
_FEATURE_WEIGHTS: list[list[float]] = [
    [0.5, 0, 0, 0],
    [2.5, 0, 0, 0],
    [12, 0, 0, 0],
    [3, -3, 0, 0],
    [0, 2, -2, 0],
    [0, 0, 1, -1],
    [0, 0, 0, 4],
]
"""A signal at three scales, the differences between its filters, and its last filter."""
_FILTERS, _SIGNALS = linearize_filters(1 / np.array(TIME_CONSTANTS)), np.eye(SIGNAL_COUNT)
TRANSITION = np.kron(_FILTERS, _SIGNALS).astype(np.float32)
FEATURES = np.kron(np.transpose(_FEATURE_WEIGHTS), _SIGNALS).astype(np.float32, order="C")
HISTORY_SIZE, FEATURE_COUNT = FEATURES.shape
COUPLING_GAIN = 0.5
"""Of the inputs that describe the other joints, which a short log determines poorly."""

type Network = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""(history, context) -> logits."""


class MotionScales(NamedTuple):
    """The magnitudes in a recording, [joint, 1], by which the networks' inputs are divided."""

    error: np.ndarray
    """The RMS difference between the command and the position."""
    velocity: np.ndarray
    acceleration: np.ndarray
    """RMS, per period and per period²."""
    lower: np.ndarray
    upper: np.ndarray
    """The range of the positions."""

    def describe_arm(self, pose: np.ndarray, acceleration: np.ndarray) -> np.ndarray:
        """Return each joint's view of the pose, and of the other joints' acceleration.

        The arguments are [..., joint, rollout]. The result is [..., joint, rollout, 2·joints].
        """
        centred = clip_magnitude(2 * (pose - self.lower) / (self.upper - self.lower) - 1, 1.0)
        values = [centred, np.tanh(acceleration / (3 * self.acceleration))]
        shared = np.concatenate(values, axis=-2, dtype=np.float32).swapaxes(-1, -2)
        return shared[..., None, :, :] * _create_coupling_mask(len(self.error))


@cache
def _create_coupling_mask(count: int) -> np.ndarray:
    return COUPLING_GAIN * (1 - np.eye(count, 2 * count, count, np.float32))[:, None]


@dataclass(frozen=True, eq=False)
class JointNetworks:
    """A `Network` with fixed weights."""

    layers: Layers

    def __call__(self, history: np.ndarray, context: np.ndarray) -> np.ndarray:
        inputs = np.concatenate([np.tanh(history @ FEATURES), context], axis=-1)
        return compute_logits(self.layers, "tanh", inputs)

    def select_networks(self, indices: np.ndarray) -> "JointNetworks":
        return JointNetworks([(weight[indices], bias[indices]) for weight, bias in self.layers])


def create_history(shape: tuple[int, ...]) -> np.ndarray:
    """Return the history at rest, for signals of `shape`."""
    return np.zeros((*shape, HISTORY_SIZE), np.float32)


def update_history(history: np.ndarray, signals: Sequence[np.ndarray]) -> np.ndarray:
    """Return `history` one period later. It begins with the new, normalised `signals`."""
    history = history @ TRANSITION
    for index, signal in enumerate(signals):
        history[..., index] = signal
    return history
