"""Tunes `feedforward` and trains `ddpg`, on the same episodes and with the same cost.

Each iteration advances a batch of episodes by `HORIZON` periods. The gradient of their cost passes
through the learned model and the control law. For the actor, a critic supplies the rest of it.
"""

import math
from typing import NamedTuple

import numpy as np

from ddpg_control.control.servo.limits import ArmLimits
from ddpg_control.control.servo.tracking import (
    ACTOR_SCALE,
    FEEDBACK_SCALE,
    SATURATION_SCALE,
    ReferenceEncoder,
    ReferenceFeatures,
    TrackingGains,
    TrackingLaw,
    TrackingStep,
)
from ddpg_control.control.servo.tracking_controller import TrackingDesign
from ddpg_control.learning.core.networks import MlpSpec
from ddpg_control.learning.core.numba_backend.backend import NumbaAdam, NumbaMlp
from ddpg_control.learning.rollout.schedule import compute_learning_rate
from ddpg_control.learning.servo.classical import compute_excess_gain, fit_inverse
from ddpg_control.learning.servo.episodes import Scenario, encode_references
from ddpg_control.learning.servo.gradients import (
    TRANSITION_T,
    ProfileAdjoint,
    RolloutNetwork,
    ServoAdjoint,
    stack_fields,
)
from ddpg_control.learning.servo.roles import (
    COST_WEIGHTS,
    COST_WIDTHS,
    MARGINAL,
    ROLES,
    ROLLOUT_COUNT,
    sample_plants,
    sample_preview_counts,
)
from ddpg_control.models.servo.arm import LearnedServos, ServoTransition, build_context
from ddpg_control.models.servo.dynamics import (
    DelayLine,
    ProfileState,
    ServoState,
    advance_profile,
    expand_fields,
)
from ddpg_control.models.servo.network import FEATURE_COUNT, SIGNAL_COUNT, create_history
from ddpg_control.sim.differentiable.network import normalize_rows

HORIZON = 32
EPISODE_S, MAX_EPISODE_WINDOWS, POOL_WINDOWS = 4.0, 16, 96
FEEDFORWARD_ITERATIONS, POLICY_ITERATIONS = 120, 320
ACTOR_HIDDEN, CRITIC_HIDDEN = (24, 24), (32,)
LINEAR_RATE, ACTOR_RATE, CRITIC_RATE = 8e-3, 1.2e-2, 3e-3
GAIN_RATE_FACTOR = 8.0
"""The logarithms of the PI's gains move this much faster than the feedforward's weights."""
MAX_KP, MIN_KI, MAX_KI = 5.0, 0.1, 2.0
"""The last two are divided by the lag plus the delay."""
JITTER_WEIGHT = 0.1
"""The cost is sqrt(width² + error² + weight·(change of feedback)²), in units of the error scale."""
DISCOUNT, CRITIC_WARM_UP = 0.9, 60
"""The discount applies only to the critic's value, from the end of a window on."""


class Episode(NamedTuple):
    """The exogenous inputs of a batch of rollouts. The first axis is the step."""

    reference: ReferenceFeatures
    load: np.ndarray
    context: np.ndarray


class Period(NamedTuple):
    reference: ReferenceFeatures
    error: np.ndarray
    """The position, with the model's error, minus its reference."""
    control: TrackingStep
    is_unlimited: np.ndarray
    is_rate_limited: np.ndarray
    profile: ProfileState
    delayed: np.ndarray
    """The arguments of `advance_profile`."""
    transition: ServoTransition


class ServoTrainer:
    """`scenario.model` must have a residual. Its last member is reserved for the comparison."""

    def __init__(self, scenario: Scenario, authority: np.ndarray, seed: int) -> None:
        self._scenario, self._rng = scenario, np.random.default_rng([seed, 12])
        model, scales, limits = scenario[:3]
        assert model.residual
        self._members = [
            model.residual.select_member(member).networks
            for member in range(model.residual.member_count - 1)
        ]
        sizes = [weight.shape[1] for weight, _ in self._members[0].layers]
        self._residual = RolloutNetwork([*sizes, 2], self._rng.spawn(model.axis_count))
        self._residual.is_trained = False
        columns = ArmLimits(*(each[:, None] for each in limits))
        self._limits = expand_fields(columns, (model.axis_count, ROLLOUT_COUNT))
        self._limited_change = (1 - 1e-9) * self._limits.max_change
        self._encoder = ReferenceEncoder(model, scales, limits)
        self._window_count = min(math.ceil(EPISODE_S / model.period / HORIZON), MAX_EPISODE_WINDOWS)
        self._pool = [self._sample_episode() for _ in range(POOL_WINDOWS // self._window_count)]
        load, parameters = abs(self._pool[0].load).mean(axis=(0, 2))[:, None], model.parameters
        friction = parameters.dead_band + parameters.load_friction * load
        self._friction = friction / (1 - parameters.load_friction**2)
        self._authority, self.weights = authority, self._invert_model()
        """[joint, parameter]: the feedforward's weights, then the scaled logarithms of kp, ki."""
        self.actor: RolloutNetwork | None = None

    def _invert_model(self) -> np.ndarray:
        """Return the parametric model's inverse, and a cautious PI."""
        parameters, scales = self._scenario.model.parameters, self._scenario.scales
        basis = np.concatenate([each.reference.basis[::4] for each in self._pool]).swapaxes(0, 1)
        inverse = fit_inverse(parameters, scales, basis.reshape(len(basis), -1, basis.shape[-1]))
        ki = 0.25 / (parameters.lag + parameters.delay + 1)
        gains = np.log(np.hstack([np.full_like(ki, 0.3), ki])) / GAIN_RATE_FACTOR
        return np.hstack([inverse, gains], dtype=np.float32)

    def _build_gains(self) -> TrackingGains:
        scenario, weights = self._scenario, self.weights.astype(float)
        parameters, scale = scenario.model.parameters, scenario.scales.error
        kp, ki = np.exp(GAIN_RATE_FACTOR * weights[:, -2:]).T[..., None]
        threshold = 5 * scenario.noise + 0.01 * scale
        breakaway = 2 * self._friction + parameters.backlash + 2 * threshold + 0.1 * scale
        return TrackingGains(weights[:, :-2], kp, ki, threshold, breakaway, self._authority)

    def _sample_episode(self) -> Episode:
        scenario, rng, future = self._scenario, self._rng, self._encoder.estimator.future_count
        step_count = self._window_count * HORIZON + 1
        references = scenario.sample_references(rng, step_count + future, ROLLOUT_COUNT)
        references = np.where(ROLES == MARGINAL, references[0], references)
        counts = sample_preview_counts(rng, future)
        poses = references[:step_count]
        accelerations = np.diff(references, 2, axis=0, prepend=references[:1])[:step_count]
        load = scenario.model.static_load.compute_load(poses)
        context = build_context(scenario.scales, load, poses, accelerations)
        return Episode(encode_references(self._encoder, references, counts), load, context)

    def start_episode(self, index: int) -> None:
        """Start the pool's episode `index` at rest, on new random plants."""
        scenario, rng = self._scenario, self._rng
        episode = self._pool[index % len(self._pool)]
        parameters, latency, load, initial_error = sample_plants(scenario, rng, episode.load)
        self._episode, setpoints = episode._replace(load=load), episode.reference.setpoint
        self._noise = scenario.noise * rng.standard_normal(load.shape)
        errors = scenario.sample_model_errors(rng, setpoints)
        # A late plant follows an equally late reference, so only its feedback is affected.
        steps = (np.arange(len(setpoints))[:, None, None] - latency).clip(min=0)
        self._targets = np.take_along_axis(setpoints, steps, axis=0) - errors
        position = self._targets[0] + initial_error
        self._applied = position - load[0]
        self._residual.import_weights(self._members[index % len(self._members)])
        start = ServoState(position, np.zeros_like(position), self._applied)
        self._servos = LearnedServos(parameters, scenario.scales, self._residual, start)
        self._delay_line = DelayLine(parameters.delay, self._applied)
        self._profile = ProfileState(self._applied, np.zeros_like(position))
        measured = position + errors[0]
        self._law = TrackingLaw(self._build_gains(), scenario.scales, self.actor, measured)

    def simulate_window(self, first_step: int) -> list[Period]:
        episode, servos, window = self._episode, self._servos, []
        self._law.set_gains(self._build_gains())
        for step in range(first_step, first_step + HORIZON):
            reference = ReferenceFeatures(*(each[step] for each in episode.reference))
            error = servos.state.position - self._targets[step]
            measured = reference.setpoint + error + self._noise[step]
            control = self._law.request_command(reference, measured, self._applied)
            requested, previous = control.requested, self._applied
            self._applied = self._limits.limit_command(requested, reference.setpoint, previous)
            is_rate_limited = abs(self._applied - previous) > self._limited_change
            profile = self._profile, self._delay_line.delay_command(self._applied)
            self._profile = advance_profile(servos.parameters, *profile)
            exogenous = episode.load[step], episode.context[step]
            transition = servos.advance_period(self._profile.position, *exogenous)
            limiting = self._applied == requested, is_rate_limited
            window.append(Period(reference, error, control, *limiting, *profile, transition))
        return window

    def compute_costs(self, window: list[Period]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each period's cost, and the total's gradients in the positions and feedbacks."""
        scale = self._scenario.scales.error
        errors = [each.error for each in window]
        feedbacks = np.array([each.control.feedback for each in window]) / scale
        error, change = np.array(errors) / scale, np.diff(feedbacks, axis=0, prepend=feedbacks[:1])
        costs = np.sqrt(COST_WIDTHS**2 + error**2 + JITTER_WEIGHT * change**2)
        gains = COST_WEIGHTS / (costs * scale)
        feedback_slopes = -np.diff(JITTER_WEIGHT * change * gains, axis=0, append=0.0)
        return COST_WEIGHTS * (costs - COST_WIDTHS), error * gains, feedback_slopes

    def backpropagate_window(self, window: list[Period], final_gradient: np.ndarray) -> np.ndarray:
        """Return the gradient of `weights`, and add to the actor's.

        `final_gradient` is that of the value after the window, in the law's last history.
        """
        gains, servos, scales = self._law.gains, self._servos, self._servos.scales
        _, position_slopes, feedback_slopes = self.compute_costs(window)
        reference, _, control, is_unlimited, is_rate_limited, profile, delayed, transitions = (
            stack_fields(window)
        )
        adjoint = ServoAdjoint(servos, self._residual, transitions)
        profile_adjoint = ProfileAdjoint(servos.parameters, profile, delayed)
        width, unit = np.multiply.outer([SATURATION_SCALE, FEEDBACK_SCALE], scales.error)
        ratio, signal_scales = control.error / width, np.array([unit, scales.velocity, unit])
        saturated, damping = np.tanh(ratio), 1 / (1 + ratio**2)
        kp_slopes = gains.kp * (1 - saturated**2)
        ki_slopes = gains.ki * control.is_integrating * damping * (2 * damping - 1)
        logit_slopes = ACTOR_SCALE * scales.error * reference.confidence * (1 - control.action**2)
        delays = np.moveaxis(self._delay_line.weights, -1, 0)[::-1].copy()
        commands = np.zeros((HORIZON + len(delays), *ratio.shape[1:]))
        offsets, feedbacks, integrals = np.empty((3, *ratio.shape))
        integral, next_feedback, next_position = np.zeros((3, *ratio.shape[1:]))
        history = final_gradient
        for k in reversed(range(HORIZON)):
            command = profile_adjoint.backpropagate_period(adjoint.backpropagate_period())
            commands[k : k + len(delays)] += delays * command
            command = commands[k + len(delays) - 1]
            commands[k + len(delays) - 2] += command * is_rate_limited[k]
            offsets[k] = offset = command * is_unlimited[k]
            feedbacks[k] = feedback = offset + feedback_slopes[k] + next_feedback
            integrals[k] = integral = integral + offset
            error = kp_slopes[k] * feedback + ki_slopes[k] * integral
            if self.actor:
                logit = (feedback * logit_slopes[k])[..., None]
                history = history + self.actor.backpropagate_call(logit)
                signals = history.transpose(2, 0, 1)[:SIGNAL_COUNT] / signal_scales
                error, velocity, next_feedback = error + signals[0], signals[1], signals[2]
                adjoint.position += velocity + next_position
                next_position, history = -velocity, history @ TRANSITION_T
            adjoint.position += position_slopes[k] - error
        linear = np.einsum("kjr,kjrb->jb", scales.error * offsets, reference.basis)
        kp = gains.kp * width * feedbacks * saturated
        ki = gains.ki * width * integrals * control.is_integrating * ratio * damping
        return np.column_stack([linear, *(GAIN_RATE_FACTOR * x.sum((0, 2)) for x in (kp, ki))])

    def _limit_gains(self) -> None:
        """Clip the PI's gains to their bounds, and to those that keep its stability margins."""
        model, gains = self._scenario.model, self._build_gains()
        lag, delay, *_ = model.parameters
        response = lag + delay + 1
        kp, ki = gains.kp.clip(max=MAX_KP), gains.ki.clip(MIN_KI / response, MAX_KI / response)
        excess = compute_excess_gain(model, kp, ki)
        self.weights[:, -2:] = np.log(np.hstack([kp, ki]) / excess) / GAIN_RATE_FACTOR

    def _run_iterations(self, count: int, linear_rate: float, critic: "_Critic | None") -> None:
        adam = NumbaAdam(self.weights, 0.0)
        final_gradient = create_history((len(self.weights), ROLLOUT_COUNT))
        for iteration in range(count):
            episode, window_index = divmod(iteration, self._window_count)
            if window_index == 0:
                self.start_episode(episode)
            window = self.simulate_window(window_index * HORIZON)
            if critic:
                final_gradient = critic.learn_window(window, self.compute_costs(window)[0])
                final_gradient *= min(iteration / CRITIC_WARM_UP, 1.0)
            gradient = self.backpropagate_window(window, final_gradient)
            adam.set_learning_rate(compute_learning_rate(linear_rate, iteration, count))
            adam.step(normalize_rows(gradient))
            self._limit_gains()
            if self.actor:
                self.actor.update_weights(compute_learning_rate(ACTOR_RATE, iteration, count))

    def tune_feedforward(self, effort: int = 1) -> TrackingDesign:
        self._run_iterations(effort * FEEDFORWARD_ITERATIONS, LINEAR_RATE, None)
        return TrackingDesign(self._build_gains(), self._scenario.scales)

    def create_actor(self) -> RolloutNetwork:
        size = FEATURE_COUNT + self._pool[0].reference.context.shape[-1]
        self.actor = RolloutNetwork([size, *ACTOR_HIDDEN, 1], self._rng.spawn(len(self.weights)))
        self.actor.layers[0][0][:, -2 * len(self.weights) :] = 0
        return self.actor

    def train_policy(self, effort: int = 1) -> TrackingDesign:
        """Add an actor to the present feedforward and PI, and train all three."""
        actor = self.create_actor()
        critic = _Critic(actor, self._rng)
        self._run_iterations(effort * POLICY_ITERATIONS, LINEAR_RATE / 4, critic)
        return TrackingDesign(self._build_gains(), self._scenario.scales, actor.export_weights())


class _Critic:
    """The discounted cost after a period, given the actor's inputs and action in that period."""

    def __init__(self, actor: RolloutNetwork, rng: np.random.Generator) -> None:
        self._actor, (joint_count, input_size, _) = actor, actor.layers[0][0].shape
        self._mlp = NumbaMlp(MlpSpec([input_size + 1, *CRITIC_HIDDEN, 1]), rng.spawn(joint_count))
        self._adam, self._rng = NumbaAdam(self._mlp.flat, CRITIC_RATE), rng

    def learn_window(self, window: list[Period], costs: np.ndarray) -> np.ndarray:
        """Learn the window's returns. Return the final value's gradient in the law's history."""
        actor_tapes = self._actor.tapes

        def join_action(step: int) -> np.ndarray:
            tape, context = actor_tapes[step], window[step].reference.context
            return np.concatenate([tape.features, context, tape.output], axis=-1)

        value, tape = self._mlp.forward(join_action(-1))
        gradient = self._mlp.backward_to_input(tape, np.ones_like(value), 0)
        returns = [value[..., 0].clip(min=0)]
        for cost in costs[:0:-1]:
            returns.append(cost + DISCOUNT * returns[-1])
        for steps in self._rng.integers(HORIZON - 1, size=(2, 3)):
            inputs = np.concatenate([join_action(k) for k in steps], axis=1)
            targets = np.concatenate([returns[HORIZON - 1 - k] for k in steps], axis=1)
            value, tape = self._mlp.forward(inputs)
            errors = np.nan_to_num(value - targets[..., None]).clip(-1, 1)
            self._adam.step(self._mlp.backward(tape, errors))
        return self._actor.backpropagate_features(actor_tapes[-1], gradient[..., :FEATURE_COUNT])
