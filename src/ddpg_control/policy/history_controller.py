"""A policy with full authority, as a `Controller` and as a `ControlKernel`."""

import numpy as np

from ddpg_control.control.controller import ControlKernel, Measurement
from ddpg_control.control.estimator import Record
from ddpg_control.models.history import HISTORY_SIZE, STAGE_COUNT, update_history
from ddpg_control.models.network import MAX_WIDTH, evaluate_network, pack_network
from ddpg_control.policy.history import SIGNAL_CONSTANT_COUNT, read_signals
from ddpg_control.policy.policy import Policy

SCALE = SIGNAL_CONSTANT_COUNT + STAGE_COUNT
CARRY, NETWORK = SCALE + 1, SCALE + 1 + HISTORY_SIZE
"""Indices in a kernel's parameters, which begin with `HistorySpec.constants`."""
STATE_TYPE = np.dtype(
    [("started", bool), ("log", float, HISTORY_SIZE), ("layers", float, (2, MAX_WIDTH))], align=True
)


class HistoryController:
    """Runs a `policy` that has a `spec.history`."""

    def __init__(self, policy: Policy) -> None:
        assert policy.spec.history
        self.policy, self._constants = policy, policy.spec.history.constants
        self._observation, self._is_started = np.zeros(HISTORY_SIZE), False

    def reset(self) -> None:
        self._is_started = False

    def command(self, measurement: Measurement) -> float:
        signals = read_signals(self._constants, measurement)
        blends = self._constants[SIGNAL_CONSTANT_COUNT:]
        update_history(self._observation, blends, signals, self._is_started)
        self._is_started = bool(np.isfinite(self._observation).all())
        return self.policy.levels[0].act(self._observation).item()

    @property
    def kernel(self) -> ControlKernel | None:
        """None for a network that is too wide. The loop's limits replace the actuation's."""
        level = self.policy.levels[0]
        if max(len(weight) for weight, _ in level.layers) > MAX_WIDTH:
            return None
        parts = [self._constants, level.actuation.scale, level.actuation.carry[:, 0]]
        parts += pack_network(level.layers, self.policy.spec.activation)
        return ControlKernel(control_history, (), np.concatenate(parts, dtype=float), STATE_TYPE)


def control_history(
    setup: tuple,
    parameters: np.ndarray,
    record: Record,
    measurement: Measurement,
    exploration: float,
) -> float:
    observation, signals = record["log"], read_signals(parameters, measurement)
    update_history(observation, parameters[SIGNAL_CONSTANT_COUNT:], signals, record["started"])
    record["started"], command = True, 0.0
    for i in range(HISTORY_SIZE):
        record["layers"][0, i] = observation[i]
        command += observation[i] * parameters[CARRY + i]
    return command + parameters[SCALE] * evaluate_network(parameters[NETWORK:], record["layers"])
