"""The coupled model of an arm: the parametric servos, corrected by an ensemble of networks.

The parametric model runs first, and gives the pose and the accelerations that couple the joints.
With those as exogenous inputs, each joint of each ensemble member is an independent rollout.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ddpg_control.errors import InputError
from ddpg_control.models.servo.dynamics import (
    DelayLine,
    ProfileState,
    ServoParameters,
    ServoState,
    StaticLoad,
    advance_profile,
    advance_servos,
    clip_magnitude,
    expand_fields,
)
from ddpg_control.models.servo.network import (
    JointNetworks,
    MotionScales,
    Network,
    create_history,
    update_history,
)

FORCE_SCALE, FRICTION_SCALE = 0.3, 0.15
"""The unit of each of a residual network's outputs, as a fraction of the error's scale."""


class ServoResidual(NamedTuple):
    networks: JointNetworks
    """Member m's network for joint j has the index m·joints + j."""
    scales: MotionScales

    @property
    def member_count(self) -> int:
        return len(self.networks.layers[0][0]) // len(self.scales.error)

    def select_member(self, member: int) -> "ServoResidual":
        count = len(self.scales.error)
        networks = self.networks.select_networks(member * count + np.arange(count))
        return ServoResidual(networks, self.scales)


class ServoTransition(NamedTuple):
    """One period of `LearnedServos`, as far as its gradient needs it."""

    before: ServoState
    after: ServoState
    command: np.ndarray
    load: np.ndarray
    friction_change: np.ndarray


def build_context(
    scales: MotionScales, load: np.ndarray, pose: np.ndarray, acceleration: np.ndarray
) -> np.ndarray:
    """Return a residual network's exogenous inputs. The arguments are [..., joint, rollout]."""
    own = np.tanh(load / scales.error)[..., None]
    return np.concatenate([own, scales.describe_arm(pose, acceleration)], -1, dtype=np.float32)


class LearnedServos:
    """Independent servos, on each of which a network changes the force and the friction."""

    def __init__(
        self, parameters: ServoParameters, scales: MotionScales, network: Network, start: ServoState
    ) -> None:
        self.parameters = expand_fields(parameters, start.position.shape)
        self.scales, self.network = expand_fields(scales, start.position.shape), network
        self.output_scales = np.multiply.outer([FORCE_SCALE, FRICTION_SCALE], self.scales.error)
        self.state, self._command = start, start.target
        self._history = create_history(start.position.shape)

    def advance_period(
        self, command: np.ndarray, load: np.ndarray, context: np.ndarray
    ) -> ServoTransition:
        """Apply `command`, which has passed the delay and the motion profile."""
        before, error, velocity = self.state, self.scales.error, self.scales.velocity
        signals = (
            (command + load - before.position) / error,
            before.velocity / velocity,
            (command - self._command) / velocity,
        )
        self._history, self._command = update_history(self._history, signals), command
        outputs = self.network(self._history, context)
        force, friction = self.output_scales * outputs.transpose(2, 0, 1)
        self.state = advance_servos(self.parameters, before, command, load, force, friction)
        return ServoTransition(before, self.state, command, load, friction)


@dataclass(frozen=True, eq=False)
class ArmModel:
    """An arm under position control. Positions and commands are in each joint's unit."""

    period: float
    parameters: ServoParameters
    static_load: StaticLoad
    residual: ServoResidual | None = None

    @property
    def axis_count(self) -> int:
        return len(self.parameters.lag)

    def create_simulator(self, initial_position: ArrayLike = 0.0) -> "ArmSimulator":
        """Return a simulator at rest at `initial_position`: a number, or one for each joint.

        Raises:
            InputError: `initial_position` has another shape, or is not finite.
        """
        position = np.asarray(initial_position, float)
        if position.shape not in ((), (self.axis_count,)) or not np.isfinite(position).all():
            raise InputError(f"initial_position must be {self.axis_count} finite numbers")
        return ArmSimulator(self, position.reshape(-1, 1) + np.zeros((self.axis_count, 1)))

    def simulate(self, commands: ArrayLike, initial_position: ArrayLike = 0.0) -> np.ndarray:
        """Return the positions under `commands` [steps, joints], from rest.

        Row i is measured just before command i is sent. One joint's commands may be [steps].

        Raises:
            InputError: An argument has the wrong shape, or is not finite.
        """
        commands, count = np.asarray(commands, float), self.axis_count
        if commands.shape[1:] != (count,) and (commands.ndim, count) != (1, 1):
            raise InputError(f"commands has shape {commands.shape}, not [steps, {count}]")
        if not np.isfinite(commands).all():
            raise InputError("commands must be finite")
        simulator = self.create_simulator(initial_position)
        return simulator.simulate_commands(commands.reshape(-1, count, 1)).reshape(commands.shape)


class ArmSimulator:
    """Advances a batch of rollouts one period at a time.

    Attributes:
        position: [joint, rollout]. With a residual, it is the mean of the ensemble's members.
    """

    def __init__(
        self, model: ArmModel, position: np.ndarray, command: np.ndarray | None = None
    ) -> None:
        """`command` is the one in force. By default it is the one that holds `position`."""
        self._model, self.position = model, position
        holding = position - model.static_load.compute_load(position)
        command = holding if command is None else command
        target = command + clip_magnitude(holding - command, model.parameters.backlash / 2)
        self._delay_line = DelayLine(model.parameters.delay, command)
        self._profile = ProfileState(command, np.zeros_like(command))
        self.parametric_state = ServoState(position, np.zeros_like(position), target)
        if residual := model.residual:
            self._joints = joints = np.tile(np.arange(model.axis_count), residual.member_count)
            scales = MotionScales(*(each[joints] for each in residual.scales))
            start = ServoState(*(each[joints] for each in self.parametric_state))
            parameters = model.parameters.select_joints(joints)
            self._servos = LearnedServos(parameters, scales, residual.networks, start)

    def advance_parametric(
        self, command: np.ndarray, disturbance: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Advance `parametric_state`. Return the servo's setpoint, load, pose and acceleration."""
        model, before = self._model, self.parametric_state
        delayed = self._delay_line.delay_command(command)
        self._profile = advance_profile(model.parameters, self._profile, delayed)
        load = model.static_load.compute_load(before.position) + disturbance
        setpoint = self._profile.position
        self.parametric_state = after = advance_servos(model.parameters, before, setpoint, load)
        return setpoint, load, before.position, after.velocity - before.velocity

    def step(self, command: ArrayLike, disturbance: np.ndarray | float = 0.0) -> np.ndarray:
        """Send `command`, and return the positions one period later, in the same shape.

        Args:
            command: [joint, rollout], or [joint] for one rollout.
            disturbance: Added to the static load.
        """
        shape = self.position.shape
        setpoint, load, *motion = self.advance_parametric(np.reshape(command, shape), disturbance)
        self.position = self.parametric_state.position
        if residual := self._model.residual:
            joints, context = self._joints, build_context(residual.scales, load, *motion)
            self._servos.advance_period(setpoint[joints], load[joints], context[joints])
            self.position = self._servos.state.position.reshape(-1, *shape).mean(axis=0)
        return self.position.reshape(np.shape(command))

    def simulate_commands(self, commands: np.ndarray) -> np.ndarray:
        """Return the position before each of `commands` [step, joint, rollout]."""
        positions = np.empty(commands.shape)
        for index, command in enumerate(commands):
            positions[index] = self.position
            self.step(command)
        return positions
