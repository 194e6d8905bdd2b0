"""Curiosity: an intrinsic reward for the prediction error of a forward model."""

from pydantic import Field

from ddpg_control.learning.core.arrays import Array, cast, concatenate_columns, get_namespace, tanh
from ddpg_control.learning.core.batch import Batch
from ddpg_control.learning.core.learner import Learner
from ddpg_control.learning.core.networks import MlpSpec
from ddpg_control.learning.core.stages import RewardTerm
from ddpg_control.learning.core.state import StateItems, iterate_children
from ddpg_control.learning.methods.method import Method
from ddpg_control.sim.task import Goals

MAX_RELATIVE_ERROR = 3.0
"""In multiples of the mean error, so that an outlier cannot outweigh the task's reward."""
PRIOR_LOG_ODDS = -3.0
"""An untrained model's log-odds of reaching the goal."""


class Curiosity(Method):
    weight: float = Field(0.02, ge=0, description="Bonus at the dynamics model's mean error")
    goal_weight: float = Field(0.3, ge=0, description="Bonus at the goal model's mean error")
    hidden: int = Field(64, ge=1, le=2048, description="Hidden width of both models")
    rate: float = Field(2e-3, ge=0, le=1, description="Learning rate of both models")

    def install(self, learner: Learner) -> None:
        feature_count, goals = len(learner.encoder.saturation), learner.task.goals
        learner.reward_terms.append(DynamicsErrorBonus(self, learner, self.weight, feature_count))
        if self.goal_weight and goals and goals.tolerance:
            learner.reward_terms.append(GoalErrorBonus(self, learner, goals))
        learner.value_range = None  # The bonus moves values outside the task's range.


class PredictionErrorBonus(RewardTerm):
    """r += weight · e / mean(e), where e is the error of a model f(φ, a) and φ are the features.

    The model scores each update's rows and then trains on them. The mean is over those rows.
    """

    STATE_PREFIX: str

    def __init__(self, options: Curiosity, learner: Learner, weight: float, outputs: int) -> None:
        self._weight, self._encoder = weight, learner.encoder
        self._row_count = learner.sampler.candidate_count
        spec = MlpSpec([learner.critic.spec.sizes[0], options.hidden, outputs])
        self._model = learner.backend.create_mlp(spec, learner.rngs)
        self._optimizer = learner.backend.create_adam(self._model, options.rate)

    def iterate_state(self) -> StateItems:
        prefix = self.STATE_PREFIX
        return iterate_children({f"{prefix}.model": self._model, f"{prefix}.adam": self._optimizer})

    def compute_label(self, batch: Batch, features: Array) -> Array:
        raise NotImplementedError

    def compute_prediction(self, output: Array) -> Array:
        """Return the prediction. prediction - label must be the loss's gradient at `output`."""
        return output

    def compute_error(self, residual: Array) -> Array:
        raise NotImplementedError

    def _train_model(self, inputs: Array, label: Array) -> Array:
        output, tape = self._model.forward(inputs)
        residual = self.compute_prediction(output) - label
        self._optimizer.step(self._model.backward(tape, residual * (2 / self._row_count)))
        return residual

    def __call__(self, batch: Batch) -> None:
        features, count = self._encoder(batch.observation), self._row_count
        inputs = concatenate_columns(features, batch.action)
        labels = self.compute_label(batch, features)
        slices = (slice(start, start + count) for start in range(0, inputs.shape[1], count))
        residuals = [self._train_model(inputs[:, rows], labels[:, rows]) for rows in slices]
        error = self.compute_error(get_namespace(inputs).stack(residuals, 1))
        bonus = (error / (error.mean(2, keepdims=True) + 1e-12)).clip(max=MAX_RELATIVE_ERROR)
        batch.reward = batch.reward + self._weight * bonus.reshape(batch.reward.shape)


class DynamicsErrorBonus(PredictionErrorBonus):
    """Pathak et al.: e = |f(φ, a) - (φ′ - φ)|²."""

    STATE_PREFIX = "MotionSurprise"

    def compute_label(self, batch: Batch, features: Array) -> Array:
        return self._encoder(batch.next_observation) - features

    def compute_error(self, residual: Array) -> Array:
        return (residual * residual).sum(3, keepdims=True)


class GoalErrorBonus(PredictionErrorBonus):
    """e = |p - reached|^¼, where p is the predicted probability that the step reaches the goal.

    The root amplifies small errors, so the bonus has a gradient far from the predicted goal.
    """

    STATE_PREFIX = "GoalSurprise"

    def __init__(self, options: Curiosity, learner: Learner, goals: Goals) -> None:
        super().__init__(options, learner, options.goal_weight, 1)
        self._goals = goals

    def compute_label(self, batch: Batch, features: Array) -> Array:
        return cast(self._goals.is_reached(batch.next_observation)[..., None], "float32")

    def compute_prediction(self, output: Array) -> Array:
        return (1 + tanh((output + PRIOR_LOG_ODDS) / 2)) / 2  # The logistic function.

    def compute_error(self, residual: Array) -> Array:
        return (abs(residual) ** 0.5) ** 0.5
