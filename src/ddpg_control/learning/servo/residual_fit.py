"""Learns what the parametric servo model leaves, by the gradient of its simulation error."""

from dataclasses import replace

import numpy as np

from ddpg_control.learning.rollout.schedule import compute_learning_rate
from ddpg_control.learning.servo.gradients import RolloutNetwork, ServoAdjoint, stack_fields
from ddpg_control.models.servo.arm import (
    ArmModel,
    ArmSimulator,
    LearnedServos,
    ServoResidual,
    build_context,
)
from ddpg_control.models.servo.dynamics import ServoState
from ddpg_control.models.servo.network import FEATURE_COUNT, MotionScales
from ddpg_control.tuning.identify.servo.chunks import Chunks

MEMBER_COUNT, HIDDEN_SIZES, BATCH_SIZE = 4, (16, 16), 12
WINDOW_STEPS = 25
"""The gradient is truncated after this many periods. The simulation continues."""
UPDATE_COUNT, LEARNING_RATE = 240, 0.01
LOSS_WIDTH = 3.0
"""The loss is quadratic up to this multiple of the parametric model's error, and then linear."""
WEIGHT_DECAY, CONTEXT_DECAY = 0.1, 1.0
"""Per unit of the learning rate. The latter is for the weights on the rest of the arm."""


class _Ensemble:
    def __init__(self, model: ArmModel, chunks: Chunks, scales: MotionScales, seed: int) -> None:
        self._chunks, self._scales, self._rng = chunks, scales, np.random.default_rng([seed, 11])
        self._joints = joints = np.tile(np.arange(model.axis_count), MEMBER_COUNT)
        self._parameters = model.parameters.select_joints(joints)
        simulator = ArmSimulator(model, chunks.positions[0], chunks.commands[0])
        steps = [simulator.advance_parametric(command) for command in chunks.commands]
        self._commands, self._loads, poses, accelerations = np.stack(steps, axis=1)
        self._contexts = build_context(scales, self._loads, poses, accelerations)
        errors = chunks.compute_rms(poses - chunks.positions)[joints, None]
        self._widths = LOSS_WIDTH * errors + 1e-12
        sizes = [FEATURE_COUNT + self._contexts.shape[-1], *HIDDEN_SIZES, 2]
        self._network = RolloutNetwork(sizes, self._rng.spawn(len(joints)))
        self._network.layers[0][0][:, FEATURE_COUNT + 1 :] = 0

    def train_members(self, folds: np.ndarray) -> ServoResidual:
        """`folds` holds, for each chunk, the index of the member that omits it."""
        chunks, network, joints = self._chunks, self._network, self._joints[:, None]
        scales, update = MotionScales(*(each[self._joints] for each in self._scales)), 0
        while update < UPDATE_COUNT:
            shape = len(joints) // MEMBER_COUNT, BATCH_SIZE
            indices = (np.flatnonzero(folds != member) for member in range(MEMBER_COUNT))
            batch = np.vstack([self._rng.choice(each, shape) for each in indices])
            signals = self._commands, self._loads, self._contexts, chunks.positions
            commands, loads, contexts, positions = (each[:, joints, batch] for each in signals)
            is_scored = chunks.is_scored[:, 0, batch]
            start = ServoState(positions[0], np.zeros(batch.shape), commands[0])
            servos = LearnedServos(self._parameters, scales, network, start)
            for first in range(0, len(commands) - 1, WINDOW_STEPS):
                steps = range(first, min(first + WINDOW_STEPS, len(commands) - 1))
                network.tapes.clear()
                tape = [servos.advance_period(commands[k], loads[k], contexts[k]) for k in steps]
                if update == UPDATE_COUNT or not is_scored[steps].any():
                    continue
                transitions, rows = stack_fields(tape), np.add(steps, 1)
                adjoint = ServoAdjoint(servos, network, transitions)
                errors = (transitions.after.position - positions[rows]) / self._widths
                slopes = is_scored[rows] * errors / (scales.error * np.sqrt(1 + errors * errors))
                for slope in slopes[::-1]:
                    adjoint.position += slope
                    adjoint.backpropagate_period()
                rate, update = (
                    compute_learning_rate(LEARNING_RATE, update, UPDATE_COUNT),
                    update + 1,
                )
                network.update_weights(rate)
                network.mlp.flat *= 1 - WEIGHT_DECAY * rate
                network.layers[0][0][:, FEATURE_COUNT + 1 :] *= 1 - CONTEXT_DECAY * rate
        return ServoResidual(network.export_weights(), self._scales)


def fit_servo_residual(
    model: ArmModel, chunks: Chunks, scales: MotionScales, seed: int
) -> tuple[ServoResidual, np.ndarray]:
    """Return the residual, and each chunk's simulation by the member that was not trained on it.

    Each member omits one contiguous fold of the log, since neighbouring chunks are too alike to
    reveal overfitting. A joint's residual is scaled to fit those folds best, which may be to zero.
    """
    folds = MEMBER_COUNT * np.arange(chunks.chunk_count) // chunks.chunk_count
    residual = _Ensemble(model, chunks, scales, seed).train_members(folds)
    parametric = chunks.simulate_model(model)
    changes = np.empty_like(parametric)
    for member in range(MEMBER_COUNT):
        rows, learned = folds == member, replace(model, residual=residual.select_member(member))
        changes[..., rows] = (
            chunks.select_chunks(rows).simulate_model(learned) - parametric[..., rows]
        )
    change, error = map(chunks.flatten_scored, (changes, chunks.positions - parametric))
    gains = ((change * error).sum(axis=1) / ((change**2).sum(axis=1) + 1e-30)).clip(0, 1)
    for values in residual.networks.layers[-1]:
        values *= np.tile(gains, MEMBER_COUNT)[:, None, None]
    return residual, parametric + gains[:, None] * changes
