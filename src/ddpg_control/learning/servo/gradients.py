"""The backward passes of an arm's networks and of `LearnedServos`."""

from collections.abc import Sequence

import numpy as np

from ddpg_control.learning.core.networks import MlpSpec
from ddpg_control.learning.core.numba_backend.backend import NumbaAdam, NumbaMlp
from ddpg_control.models.servo.arm import (
    LearnedServos,
    ServoTransition,
)
from ddpg_control.models.servo.dynamics import (
    ProfileState,
    ServoParameters,
    clip_magnitude,
    compute_approach_gain,
    compute_impedance,
)
from ddpg_control.models.servo.network import (
    FEATURES,
    SIGNAL_COUNT,
    TRANSITION,
    JointNetworks,
    create_history,
)
from ddpg_control.sim.differentiable.network import FeatureNetwork, NetworkTape

TRANSITION_T = TRANSITION.T.copy()
DEAD_ZONE_SLOPE = 0.25
"""The surrogate derivative within the dead band and the backlash, where the true one is zero."""
MAX_FORCE_GRADIENT = 10.0
"""For a cost of slope 1 per error scale. It bounds a rollout whose gradient explodes at rest."""


class RolloutNetwork(FeatureNetwork):
    """A `Network` that pushes each call's tape on a stack, which `backpropagate_call` pops."""

    def __init__(self, sizes: Sequence[int], rngs: Sequence[np.random.Generator]) -> None:
        mlp = NumbaMlp(MlpSpec(sizes, "tanh"), rngs)
        super().__init__(FEATURES, mlp)
        self.layers = [(weight, np.asarray(bias)) for weight, bias in mlp.layers]
        self.adam, self.tapes = NumbaAdam(mlp.flat, 0.0), list[NetworkTape]()

    def __call__(self, history: np.ndarray, context: np.ndarray) -> np.ndarray:
        self.tapes.append(tape := self.evaluate_history(history, len(self.tapes), context))
        return tape.logit

    def backpropagate_call(self, gradient: np.ndarray) -> np.ndarray:
        return self.backpropagate_logit(self.tapes.pop(), gradient)

    def update_weights(self, learning_rate: float) -> None:
        self.adam.set_learning_rate(learning_rate)
        self.adam.step(self.pop_direction())

    def import_weights(self, networks: JointNetworks) -> None:
        for (weight, bias), values in zip(self.layers, networks.layers, strict=True):
            weight[:], bias[:] = values

    def export_weights(self) -> JointNetworks:
        return JointNetworks([(weight.copy(), bias.copy()) for weight, bias in self.layers])


def stack_fields[T: tuple](rows: Sequence[T]) -> T:
    """Return a named tuple, which may be nested, whose arrays have a first axis for `rows`."""
    fields = (
        stack_fields(each) if isinstance(each[0], tuple) else np.array(each)
        for each in zip(*rows, strict=True)
    )
    return type(rows[0])(*fields)


class ServoAdjoint:
    """The gradient of a cost with respect to the state of `servos`, back through `transitions`.

    Their arrays have a first axis for the step.

    Attributes:
        position: The caller adds the cost's own gradient to this.
    """

    def __init__(
        self, servos: LearnedServos, network: RolloutNetwork, transitions: ServoTransition
    ) -> None:
        self._servos, self._network, parameters = servos, network, servos.parameters
        before, after, command, load, friction_change = transitions
        torque = after.target - before.position
        friction = parameters.dead_band + parameters.load_friction * abs(torque) + friction_change
        friction_slopes = -np.sign(after.velocity) * np.where(friction > 0, 1.0, DEAD_ZONE_SLOPE)
        is_linear = abs(torque + load) < parameters.max_drive
        is_engaged = abs(before.target - command) >= parameters.backlash / 2
        output_slopes = np.stack(np.broadcast_arrays(1.0, friction_slopes), axis=-1)
        slopes = (
            np.where(after.velocity == 0, DEAD_ZONE_SLOPE, 1.0) / compute_impedance(parameters),
            (output_slopes * np.moveaxis(servos.output_scales, 0, -1)).astype(np.float32),
            is_linear + friction_slopes * parameters.load_friction * np.sign(torque),
            np.where(is_engaged, 1.0, DEAD_ZONE_SLOPE),
        )
        self._slopes = list(zip(*slopes, strict=True))
        self._max_force, shape = MAX_FORCE_GRADIENT / servos.scales.error, torque.shape[1:]
        self._signal_scales = np.array([servos.scales.error, *[servos.scales.velocity] * 2])
        self.position, self._velocity, self._target, self._command = np.zeros((4, *shape))
        self._history = create_history(shape)

    def backpropagate_period(self) -> np.ndarray:
        """Go back over the last remaining transition, and return the gradient of its command."""
        force_slope, output_slopes, torque_slope, command_slope = self._slopes.pop()
        force = clip_magnitude(force_slope * (self._velocity + self.position), self._max_force)
        outputs = output_slopes * force.astype(np.float32)[..., None]
        history = self._history + self._network.backpropagate_call(outputs)
        error, velocity, change = history.transpose(2, 0, 1)[:SIGNAL_COUNT] / self._signal_scales
        torque = force * torque_slope
        target = self._target + torque
        engaged = command_slope * target
        command = engaged + error + change + self._command
        self.position = self.position - torque - error
        self._velocity = self._servos.parameters.inertia * force + velocity
        self._target, self._command = target - engaged, -change
        self._history = history @ TRANSITION_T
        return command


class ProfileAdjoint:
    """The same for calls of `advance_profile` with `states` and `commands`, by step."""

    def __init__(
        self, parameters: ServoParameters, states: ProfileState, commands: np.ndarray
    ) -> None:
        distance = commands - states.position
        gain = compute_approach_gain(parameters, distance)
        is_saturated = abs(gain * distance - states.velocity) > parameters.max_acceleration
        slopes = ~is_saturated * np.where(gain < 1, gain / (2 - gain / 2), 1.0)
        self._slopes = list(zip(slopes, is_saturated.astype(float), strict=True))
        self._position, self._velocity = np.zeros((2, *commands.shape[1:]))

    def backpropagate_period(self, gradient: np.ndarray) -> np.ndarray:
        """Return the gradient of the last remaining command, given that of its setpoint."""
        command_slope, velocity_slope = self._slopes.pop()
        position = self._position + gradient
        velocity = self._velocity + position
        command = command_slope * velocity
        self._position, self._velocity = position - command, velocity_slope * velocity
        return command
