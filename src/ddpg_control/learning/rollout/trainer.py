"""Trains an actor with full authority by the deterministic policy gradient.

Each iteration advances a batch of episodes by `horizon` periods. The gradient of their discounted
cost passes through the plant, the guard's limits and the observation. After the last period, the
critic supplies it. The critic learns from those rollouts, and from the recorded transitions.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ddpg_control.learning.core.networks import MlpSpec
from ddpg_control.learning.core.numba_backend.backend import NumbaAdam, NumbaMlp
from ddpg_control.learning.methods.search import Search
from ddpg_control.learning.rollout.cost import Cost, compute_cost
from ddpg_control.learning.rollout.episodes import Episodes
from ddpg_control.learning.rollout.features import design_policy
from ddpg_control.learning.rollout.recorded import RecordedTransitions
from ddpg_control.learning.rollout.schedule import compute_learning_rate
from ddpg_control.learning.rollout.settings import RolloutSettings
from ddpg_control.loops.axis_loop import AxisLoop
from ddpg_control.models.residual import Residual
from ddpg_control.policy.policy import Actuation, Level, Policy, PolicySpec
from ddpg_control.sim.differentiable.loop import DifferentiableLoop, LoopTape, Sensed
from ddpg_control.sim.differentiable.network import FeatureNetwork, NetworkTape
from ddpg_control.sim.differentiable.plant import (
    DifferentiablePlant,
    ResidualNetwork,
    create_zero_adjoint,
)
from ddpg_control.tuning.identify.motion import SampledMotion
from ddpg_control.tuning.search import Refiner

EPISODE_COUNT = 48
ACTOR_HIDDEN, CRITIC_HIDDEN = (32, 32), (64, 64)
ACTOR_RATE, CRITIC_RATE = 6e-3, 3e-3
CRITIC_UPDATES, CRITIC_BATCH, CRITIC_WARM_UP = 4, 256, 50
DISCOUNT_FRACTION = 0.2
"""The discount's time constant, as a fraction of the step test's hold."""
VALUE_FRACTION = 0.2
"""The critic's unit is a cost of 1 for this fraction of that time constant."""
MAX_VALUE_ERROR, MAX_ACTION_GRADIENT = 3.0, 100.0
"""The latter bounds the share of one rollout, whose gradient can explode at a contact."""
SATURATION_WEIGHT = 2e-3
"""Of a penalty on the actor's logit, without which a saturated action has no gradient."""
SEARCH = Search(generations=16, members=10, spread=0.02)
METHODS = ("model_gradient", "small_sample", "search")


class Window(NamedTuple):
    """`actor` has one more element than there are periods."""

    actor: list[NetworkTape]
    loop: list[LoopTape]
    cost: Cost


def _convert_residual(residual: Residual) -> ResidualNetwork:
    """Return the members on which controllers may be tuned."""
    count = residual.member_count // 2
    sizes = [each.shape[1] for each in residual.weights]
    mlp = NumbaMlp(MlpSpec([*sizes, 1], "tanh", bias=False), [np.random.default_rng(0)] * count)
    for (matrix, _), weights in zip(mlp.layers, residual.weights, strict=True):
        matrix[:] = weights[:count]
    return ResidualNetwork(FeatureNetwork(residual.features, mlp), residual.blends, residual.scale)


class RolloutTrainer:
    def __init__(
        self, loop: AxisLoop, settings: RolloutSettings, motion: SampledMotion | None, seed: int
    ) -> None:
        """`settings.horizon` must be positive. `motion` supplies the recorded transitions."""
        self._loop, self._settings, self._rng = loop, settings, np.random.default_rng([seed, 9])
        trials, axis, feedback = loop.list_trials(), loop.compute_scales(), loop.get_feedback()
        max_step, band = max(abs(trial.step) for trial in trials), loop.axis.tolerances.band
        self.design = design = design_policy(
            axis, loop.period, band, max_step, feedback.sensing.controls_velocity
        )
        residual = _convert_residual(loop.model.residual) if loop.model.residual else None
        plant = DifferentiablePlant(loop.model, residual, axis.model.dead_band)
        self._simulation = DifferentiableLoop(plant, feedback, design.spec)
        self.episodes = Episodes(loop, self._simulation, (settings.horizon, EPISODE_COUNT), seed)
        self._recorded = motion and RecordedTransitions(loop, design, motion, settings.prioritize)

        size = design.features.shape[1]
        self._mlp = NumbaMlp(MlpSpec([size, *ACTOR_HIDDEN, 1], "tanh", bias=False), [self._rng])
        self.actor = FeatureNetwork(design.features, self._mlp, design.gains)
        self._critic = NumbaMlp(MlpSpec([size + 1, *CRITIC_HIDDEN, 1]), [self._rng])
        self._actor_adam = NumbaAdam(self._mlp.flat, ACTOR_RATE)
        self._critic_adam = NumbaAdam(self._critic.flat, CRITIC_RATE)
        discount_steps = DISCOUNT_FRACTION * trials[0].hold_s / loop.period
        self.discounts = math.exp(-1 / discount_steps) ** np.arange(settings.horizon + 1)[:, None]
        self._value_unit = VALUE_FRACTION * discount_steps

    def run_iteration(self, iteration: int) -> float:
        """Update the actor and the critic once, and return the window's mean cost."""
        settings = self._settings
        window = self.simulate_window(self.episodes.begin_window())
        critic_weight = min(iteration / CRITIC_WARM_UP, 1.0) * settings.use_critic
        self.backpropagate_window(window, critic_weight)
        if settings.use_critic:
            self._update_critic(window)
        rate = compute_learning_rate(ACTOR_RATE, iteration, settings.iterations)
        self._actor_adam.set_learning_rate(rate)
        self._actor_adam.step(self.actor.pop_direction())
        return float(window.cost.value.mean())

    def simulate_window(self, inputs: np.ndarray) -> Window:
        """Advance the episodes under `inputs` [step, episode, 4], those of `DifferentiableLoop`."""
        episodes, design, simulation = self.episodes, self.design, self._simulation
        plants, sensed = episodes.plants, episodes.sensed
        actor, tapes = [self.actor.evaluate_history(sensed.observation, 0)], []
        errors, changes = np.empty((2, *inputs.shape[:2]))
        for step, row in enumerate(inputs):
            commands = sensed.observation @ design.carry + design.scale * actor[-1].output
            tapes.append(simulation.advance_period(plants, sensed, commands, row, step))
            errors[step] = row[:, 0] - plants.state[:, simulation.value_index]
            changes[step] = commands - plants.commands[:, 1]
            actor.append(self.actor.evaluate_history(sensed.observation, step + 1))
        targets = episodes.size, episodes.direction, episodes.tolerance_scale
        cost = compute_cost(self._loop.axis.tolerances, errors, changes, *targets)
        return Window(actor, tapes, cost)

    def backpropagate_window(
        self, window: Window, critic_weight: float, is_regularized: bool = True
    ) -> None:
        """Add the gradient of the window's discounted cost to `actor.gradient`."""
        design, simulation, plants = self.design, self._simulation, self.episodes.plants
        adjoint = create_zero_adjoint(plants)
        sensed = Sensed(*map(np.zeros_like, self.episodes.sensed))
        if critic_weight:
            last = window.actor[-1]
            value, workspace = self._critic.forward(_join_action(last))
            weight = critic_weight * self._value_unit * self.discounts[-1]
            inputs = self._critic.backward_to_input(workspace, np.full_like(value, weight), 0)[0]
            sensed.observation[:] = self.actor.backpropagate_gradient(
                last, inputs[:, -1], 0, inputs[:, :-1]
            )
            self.actor.gradient[:] = 0  # The critic's slope in the action alone is not learned.
        errors, changes = (self.discounts[:-1] * each for each in window.cost[1:])
        limit = MAX_ACTION_GRADIENT / design.scale if is_regularized else math.inf
        for step in reversed(range(len(window.loop))):
            adjoint.state[:, simulation.value_index] -= errors[step]
            adjoint.commands[:, 0] += changes[step]
            adjoint.commands[:, 1] -= changes[step]
            adjoint, sensed, command = simulation.backpropagate_period(
                plants, window.loop[step], adjoint, sensed
            )
            command, tape = command.clip(-limit, limit), window.actor[step]
            penalty = is_regularized * SATURATION_WEIGHT * tape.logit * abs(tape.logit)
            sensed.observation[:] += self.actor.backpropagate_gradient(
                tape, design.scale * command, penalty
            )
            sensed.observation[:] += command[:, None] * design.carry

    def _compute_value(self, inputs: np.ndarray) -> np.ndarray:
        return self._critic.forward(inputs)[0]

    def _compute_td_target(self, cost: np.ndarray, next_features: np.ndarray) -> np.ndarray:
        inputs = _join_action(self.actor.evaluate_features(next_features[0], 0))
        return cost / self._value_unit + self.discounts[1] * self._compute_value(inputs).clip(min=0)

    def _update_critic(self, window: Window) -> None:
        """A simulated period's target is the rest of its window, plus the value after it."""
        inputs, discounts = np.concatenate(list(map(_join_action, window.actor))), self.discounts
        final = self._compute_value(inputs[-1:])[0, :, 0].clip(min=0)
        returns = np.cumsum((window.cost.value * discounts[:-1])[::-1], axis=0)[::-1]
        targets = (returns / self._value_unit + discounts[-1] * final) / discounts[:-1]
        rows, targets = inputs[:-1].reshape(1, targets.size, -1), targets.reshape(1, -1, 1)
        draws = self._rng.integers(targets.size, size=(CRITIC_UPDATES, CRITIC_BATCH))
        batches = [(rows[:, index], targets[:, index]) for index in draws]
        if self._recorded:
            real = self._recorded.sample_rows(
                self._compute_td_target, self._compute_value, self._rng
            )
            pairs = zip(batches[0], real[:2], strict=True)
            batches[0] = tuple(np.concatenate(pair, axis=1) for pair in pairs)  # type: ignore[assignment]
        for batch, target in batches:
            value, tape = self._critic.forward(batch)
            error = np.nan_to_num(value - target).clip(-MAX_VALUE_ERROR, MAX_VALUE_ERROR)
            self._critic_adam.step(self._critic.backward(tape, error / CRITIC_BATCH))

    def export_policy(self) -> Policy:
        loop, design = self._loop, self.design
        first, *others = (matrix[0] for matrix, _ in self._mlp.layers)
        matrices = design.features, design.gains[:, None] * first, *others
        layers = [(np.array(w, np.float32), np.zeros(w.shape[1], np.float32)) for w in matrices]
        limit = loop.compute_scales().max_command
        values = design.carry[:, None], [0], [design.scale], [-limit], [limit]
        actuation = Actuation(*(np.array(each, np.float32) for each in values))
        spec = PolicySpec(
            task=loop.name,
            period=loop.period,
            robot=loop.robot,
            activation="tanh",
            history=design.spec,
            methods=METHODS,
        )
        return Policy(spec, [Level(layers, "tanh", actuation)])


def _join_action(tape: NetworkTape) -> np.ndarray:
    """Return the critic's input [1, row, feature and action]."""
    return np.column_stack([tape.features, tape.output]).astype(np.float32)[None]


def train_through_model(
    loop: AxisLoop,
    settings: RolloutSettings,
    motion: SampledMotion | None,
    seed: int,
    report: Callable[[int, float], None] = lambda iteration, cost: None,
) -> Policy:
    """Train a policy, and refine its output layer on the step test's own cost.

    `report` is called with each iteration's index and mean cost.
    """
    trainer = RolloutTrainer(loop, settings, motion, seed)
    with np.errstate(all="ignore"):
        for iteration in range(settings.iterations):
            report(iteration, trainer.run_iteration(iteration))
    policy = trainer.export_policy()
    *hidden, (_, bias) = (level := policy.levels[0]).layers
    weights = SEARCH.optimize_output_weights(Refiner(loop, seed), policy).astype(np.float32)
    return Policy(policy.spec, [replace(level, layers=[*hidden, (weights, bias)])])
