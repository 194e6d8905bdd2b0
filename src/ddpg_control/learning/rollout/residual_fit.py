"""Fits a `Residual` to a recording, by the gradient of its multi-step simulation error."""

from typing import NamedTuple

import numpy as np

from ddpg_control.learning.core.networks import MlpSpec
from ddpg_control.learning.core.numba_backend.backend import NumbaAdam, NumbaMlp
from ddpg_control.learning.rollout.schedule import compute_learning_rate
from ddpg_control.learning.rollout.windows import WINDOW_STEPS, Windows
from ddpg_control.models.history import COMMAND, HISTORY_SIZE, VELOCITY, compute_blends
from ddpg_control.models.model import Model
from ddpg_control.models.residual import Residual
from ddpg_control.sim.differentiable.network import FeatureNetwork
from ddpg_control.sim.differentiable.plant import (
    DifferentiablePlant,
    ResidualNetwork,
    create_zero_adjoint,
)
from ddpg_control.tuning.identify.motion import SampledMotion

MEMBER_COUNT, HIDDEN_SIZE, BATCH_SIZE = 6, 16, 16
MAX_TIME_CONSTANT = 5.0
LEARNING_RATE = 0.02
PROBE_UPDATES, UPDATES = 100, 250
"""The probe is trained without the held-out blocks. If it passes, all data is used."""
MAX_ERROR_RATIO = 0.8
"""The residual is kept if it leaves at most this fraction of the held-out error."""
MIN_ERROR_IN_NOISE = 3.0
"""Nothing is learned if the error is under this many standard deviations of the sensor."""
BLOCK_WINDOWS, HOLDOUT_EVERY, MIN_BLOCK_COUNT = 3, 4, 8
"""A block is as long as this many windows. Every fourth block is held out."""
MAX_SCORED_WINDOWS = 384


class ResidualFit(NamedTuple):
    residual: Residual | None
    """None if it does not predict the held-out motion better."""
    displacements: np.ndarray
    """[3, held-out window]: measured, by the parametric model, and with the probe's residual."""


def _build_features(histories: np.ndarray, depends_on_position: bool) -> np.ndarray:
    """Return the first layer: levels at three scales, and the differences between filters."""
    unit = np.eye(HISTORY_SIZE)
    columns = [(unit[0], 0.0), (unit[1], 0.0)] * depends_on_position
    for signal in unit[VELOCITY:COMMAND], unit[COMMAND:]:
        columns += [(signal[0], 0.4), (signal[0], 3.0), (signal[0], 15.0)]
        columns += [(signal[i] - signal[j], 0.4) for i, j in ((0, 1), (1, 2), (2, 4), (4, 6))]
    columns += [(unit[COMMAND + 2], 1.0), (unit[COMMAND + 2], 8.0)]
    deviations = [np.sqrt(np.mean((histories @ column) ** 2)) + 1e-12 for column, _ in columns]
    pairs = zip(columns, deviations, strict=True)
    return np.transpose([column * (gain / std if gain else 1.0) for (column, gain), std in pairs])


class _Ensemble:
    """Each member draws its windows from its own Bayesian bootstrap of the blocks."""

    def __init__(
        self, model: Model, windows: Windows, depends_on_position: bool, seed: int
    ) -> None:
        self._windows, self._rng = windows, np.random.default_rng([seed, 7])
        histories = windows.histories[windows.starts]
        features = _build_features(histories, depends_on_position)
        spec = MlpSpec([features.shape[1], HIDDEN_SIZE, 1], "tanh", bias=False)
        self._mlp = NumbaMlp(spec, self._rng.spawn(MEMBER_COUNT))
        self._adam, self._network = (
            NumbaAdam(self._mlp.flat, 0),
            FeatureNetwork(features, self._mlp),
        )
        self._scale = float(np.quantile(abs(histories[:, COMMAND]), 0.99))
        blends = compute_blends(MAX_TIME_CONSTANT)
        self._plant = DifferentiablePlant(
            model, ResidualNetwork(self._network, blends, self._scale)
        )

    def train(self, starts: np.ndarray, typical_error: float, update_count: int) -> None:
        """The loss is L1 above a fraction of `typical_error`. Small moves have more weight."""
        blocks, rng = starts // (BLOCK_WINDOWS * WINDOW_STEPS), self._rng
        weights = rng.gamma(2.0, size=(MEMBER_COUNT, blocks.max() + 1))[:, blocks]
        shape = update_count, BATCH_SIZE
        draws = [rng.choice(starts, shape, p=each / each.sum()) for each in weights]
        motion = np.abs(self._windows.compute_displacements(starts)).mean()
        for update, batch in enumerate(np.concatenate(draws, axis=1)):
            errors, plants, tapes = self._windows.simulate(self._plant, batch)
            emphasis = (0.1 + abs(self._windows.compute_displacements(batch)) / motion) ** -0.5
            gradients = emphasis * errors / np.hypot(errors, 0.1 * typical_error)
            adjoint = create_zero_adjoint(plants)
            for tape, gradient in zip(tapes[::-1], gradients[::-1], strict=True):
                adjoint.state[:, 0] += gradient
                adjoint, _ = self._plant.backpropagate_period(plants, tape, adjoint)
            self._adam.set_learning_rate(compute_learning_rate(LEARNING_RATE, update, update_count))
            self._adam.step(self._network.pop_direction())

    def compute_errors(self, starts: np.ndarray) -> np.ndarray:
        """Return the members' mean error at the end of each window."""
        errors = self._windows.simulate(self._plant, np.tile(starts, MEMBER_COUNT))[0][-1]
        return errors.reshape(MEMBER_COUNT, -1).mean(axis=0)

    def export_residual(self, error_ratio: float) -> Residual:
        weights = tuple(matrix.copy() for matrix, _ in self._mlp.layers)
        features = self._network.features
        return Residual(MAX_TIME_CONSTANT, self._scale, features, weights, error_ratio)


def fit_residual(
    model: Model, motion: SampledMotion, noise_std: float, depends_on_position: bool, seed: int = 0
) -> ResidualFit | None:
    """Learn what the parametric `model` leaves unexplained in `motion`.

    Args:
        noise_std: Of the measured position.
        depends_on_position: False for an axis, such as a heading, whose dynamics cannot.

    Returns:
        None if `motion` is too short, or if `model` already predicts it as well as the noise lets.
    """
    if len(motion.time) < MIN_BLOCK_COUNT * BLOCK_WINDOWS * WINDOW_STEPS:
        return None
    windows = Windows(model, motion, compute_blends(MAX_TIME_CONSTANT), noise_std)
    starts, block_steps = windows.starts, BLOCK_WINDOWS * WINDOW_STEPS
    first, last = ((starts + n) // block_steps % HOLDOUT_EVERY == 1 for n in (0, WINDOW_STEPS))
    training, holdout = starts[~first & ~last], starts[first & last]
    if len(np.unique(starts // block_steps)) < MIN_BLOCK_COUNT or not len(holdout):
        return None
    holdout = holdout[:: 1 + len(holdout) // MAX_SCORED_WINDOWS]
    parametric = windows.simulate(DifferentiablePlant(model, None), holdout)[0][-1]
    error = float(abs(parametric).mean())
    if not error > MIN_ERROR_IN_NOISE * noise_std or not windows.histories[starts, COMMAND].any():
        return None
    ensemble = _Ensemble(model, windows, depends_on_position, seed)
    ensemble.train(training, error, PROBE_UPDATES)
    learned = ensemble.compute_errors(holdout)
    ratio, residual = float(abs(learned).mean()) / error, None
    if ratio <= MAX_ERROR_RATIO:
        ensemble.train(starts, error, UPDATES)
        residual = ensemble.export_residual(ratio)
    measured = windows.compute_displacements(holdout)
    return ResidualFit(residual, measured + np.array([0 * learned, parametric, learned]))
