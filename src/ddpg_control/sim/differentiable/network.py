"""A network behind a fixed feature layer, with its backward pass."""

from typing import Any, NamedTuple, Protocol

import numpy as np


class DifferentiableMlp(Protocol):
    """The members of `learning.core.numba_backend.backend.NumbaMlp` that a rollout uses."""

    flat: np.ndarray

    def forward(self, x: np.ndarray, thread: int = 0) -> tuple[np.ndarray, Any]: ...

    def backward_to_input(self, tape: Any, gradient: np.ndarray, start: int) -> np.ndarray: ...

    def backward_to_both(
        self, tape: Any, gradient: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]: ...


class NetworkTape(NamedTuple):
    features: np.ndarray
    logit: np.ndarray
    output: np.ndarray
    workspace: object


def normalize_rows(gradient: np.ndarray) -> np.ndarray:
    """Return each row at unit norm. A non-finite row is zero.

    Through friction and contact the norm varies by orders of magnitude between batches.
    """
    norm = np.linalg.norm(gradient, axis=1, keepdims=True).clip(min=1e-20)
    return np.nan_to_num(gradient / norm, posinf=0.0, neginf=0.0).astype(np.float32)


class FeatureNetwork:
    """output = tanh(mlp(gains · tanh(history @ features), context)), for each row of a batch.

    A history [row, size] is split into equal consecutive groups, one for each member of `mlp`, and
    has one output for each row. For a history [member, row, size], it is [member, row, output].
    """

    is_trained = True
    """If false, the backward pass skips `gradient`."""

    def __init__(
        self, features: np.ndarray, mlp: DifferentiableMlp, gains: np.ndarray | float = 1.0
    ) -> None:
        self.features, self.mlp = features.astype(np.float32), mlp
        self._features_transpose = self.features.T.copy()
        self._gains = np.asarray(gains, np.float32)
        self.gradient = np.zeros_like(mlp.flat)
        """Of `mlp.flat`, summed over the calls of `backpropagate_gradient`."""

    def evaluate_history(
        self, history: np.ndarray, step: int, context: np.ndarray | None = None
    ) -> NetworkTape:
        """The tape is valid until the next call with the same `step` and number of rows.

        `context` holds further inputs of `mlp`, which have no gradient.
        """
        features = np.tanh(history.astype(np.float32, copy=False) @ self.features)
        return self.evaluate_features(features, step, context)

    def evaluate_features(
        self, features: np.ndarray, step: int, context: np.ndarray | None = None
    ) -> NetworkTape:
        inputs = features * self._gains
        if context is not None:
            inputs = np.concatenate([inputs, context], axis=-1)
        inputs = inputs.reshape(len(self.gradient), -1, inputs.shape[-1])
        logit, workspace = self.mlp.forward(inputs, step)
        if features.ndim == 2:
            logit = logit.ravel().astype(float)
        return NetworkTape(features, logit, np.tanh(logit), workspace)

    def backpropagate_gradient(
        self,
        tape: NetworkTape,
        output_gradient: np.ndarray,
        logit_gradient: np.ndarray | float = 0.0,
        feature_gradient: np.ndarray | float = 0.0,
    ) -> np.ndarray:
        """Add to `gradient`, and return the gradient of the history."""
        logit = output_gradient * (1 - tape.output**2) + logit_gradient
        return self.backpropagate_logit(tape, logit, feature_gradient)

    def backpropagate_logit(
        self, tape: NetworkTape, gradient: np.ndarray, feature_gradient: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """`backpropagate_gradient` for a caller that uses only the logit."""
        if gradient.ndim == 1:
            gradient = gradient.reshape(len(self.gradient), -1, 1)
        if self.is_trained:
            weights, inputs = self.mlp.backward_to_both(tape.workspace, gradient)
            self.gradient += weights
        else:
            inputs = self.mlp.backward_to_input(tape.workspace, gradient, 0)
        inputs = inputs[..., : self.features.shape[1]].reshape(tape.features.shape)
        return self.backpropagate_features(tape, inputs * self._gains + feature_gradient)

    def backpropagate_features(self, tape: NetworkTape, gradient: np.ndarray) -> np.ndarray:
        """Return the gradient of the history, given that of `tape.features`."""
        return (gradient * (1 - tape.features**2)) @ self._features_transpose

    def pop_direction(self) -> np.ndarray:
        """Return each member's `gradient` at unit norm, and clear it."""
        direction = normalize_rows(self.gradient)
        self.gradient[:] = 0
        return direction
