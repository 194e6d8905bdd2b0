"""The learned part of a model: an ensemble of networks for the force that its parameters miss.

A network maps the history of one axis's velocity and commands, and the sine and cosine of its
position, to a bounded disturbance. That is added to the model's input for one period, so friction
and limits still act on it. The networks have no biases.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ddpg_control.models.history import (
    HISTORY_SIZE,
    STAGE_COUNT,
    Signals,
    compute_blends,
    update_history,
)
from ddpg_control.models.network import Layers, evaluate_layers, evaluate_network, pack_network


def read_plant_signals(position: float, velocity: float, command: float) -> Signals:
    """`command` is the one that is being sent, before its delay."""
    return math.sin(position), math.cos(position), 0.0, velocity, command


@dataclass(frozen=True, eq=False)
class Residual:
    """Controllers are tuned on the first half of the members, and judged on the second."""

    max_time_constant: float
    """Of the history's last filter, in periods."""
    scale: float
    """The maximum disturbance."""
    features: np.ndarray
    """[history, feature]: the fixed first layer."""
    weights: tuple[np.ndarray, ...]
    """[member, input, output] for each other layer."""
    error_ratio: float = 1.0
    """The model's held-out error with the residual, divided by that without it."""

    @property
    def member_count(self) -> int:
        return len(self.weights[0])

    @cached_property
    def blends(self) -> np.ndarray:
        return compute_blends(self.max_time_constant)

    @cached_property
    def _layers(self) -> list[Layers]:
        return [
            [(matrix, np.zeros(matrix.shape[1])) for matrix in (self.features, *matrices)]
            for matrices in zip(*self.weights, strict=True)
        ]

    @cached_property
    def packed(self) -> np.ndarray:
        """[member, value]: the argument of `evaluate_residual`."""
        networks = (pack_network(layers, "tanh") for layers in self._layers)
        return np.array([np.concatenate([[self.scale], self.blends, *each]) for each in networks])

    def select_member(self, seed: int, is_held_out: bool) -> int:
        half = self.member_count // 2
        return seed % half + half * is_held_out

    def compute_disturbance(self, history: np.ndarray, member: int | None) -> float:
        """Return the output of one `member` or, for None, the ensemble's mean."""
        members = self._layers if member is None else [self._layers[member]]
        outputs = [evaluate_layers(layers, "tanh", history).item() for layers in members]
        return self.scale * sum(outputs) / len(outputs)


def evaluate_residual(
    packed: np.ndarray, scratch: np.ndarray, signals: Signals, is_started: bool
) -> float:
    """Update the history in `scratch[2]`, and return the disturbance. It can be compiled.

    `packed` is a row of `Residual.packed`, and `scratch` is [3, MAX_WIDTH].
    """
    update_history(scratch[2], packed[1:], signals, is_started)
    for i in range(HISTORY_SIZE):
        scratch[0, i] = scratch[2, i]
    return packed[0] * evaluate_network(packed[1 + STAGE_COUNT :], scratch)
