"""A joint simulated from its fitted model, and the state in which a trial starts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.control.joint.variant import PlantVariant
from ddpg_control.models.compliant import Drivetrain, create_joint_model, initialize_joint
from ddpg_control.models.model import InitialCondition, Simulator
from ddpg_control.models.residual import Residual
from ddpg_control.models.rigid import (
    Dynamics,
    apply_uncertainty,
    compute_load,
    compute_steady_command,
)
from ddpg_control.sim.joint.variants import draw_plant
from ddpg_control.sim.plant import Condition, Reading, Sensor


class JointStart(NamedTuple):
    model: Dynamics
    position: float
    velocity: float
    command: float
    """The steady-state command, which also fills the delay line."""


def compute_start_state(setup: JointSetup, condition: Condition) -> JointStart:
    """The steady state in which a trial begins, under the condition's load.

    At rest, the command is as near to the nominal load as friction allows, so it reveals no
    more of the true load to a controller than holding the joint at rest would.
    """
    model = apply_uncertainty(setup.model, setup.uncertainty, condition.load)
    position, velocity = condition.start, 0.0
    if setup.controls_velocity:
        position, velocity = (setup.min_position + setup.max_position) / 2, condition.start
    command = compute_steady_command(model, position, velocity)
    if not velocity:
        load_error = compute_load(setup.model, position) - command
        command += min(max(load_error, -0.9 * model.coulomb), 0.9 * model.coulomb)
    return JointStart(model, position, velocity, command)


def start_joint(
    setup: JointSetup,
    variants: Sequence[PlantVariant],
    condition: Condition,
    friction_error: float = 0.0,
    delay_error_s: float = 0.0,
) -> InitialCondition:
    """Return the plant that `condition` selects, for the model of `create_joint_model`.

    `friction_error` is a fraction of its Coulomb friction, and `delay_error_s` adds to its delay.
    """
    setup, drivetrain = draw_plant(setup, variants, condition)
    dynamics, position, velocity, command = compute_start_state(setup, condition)
    extra_friction = friction_error * dynamics.coulomb
    command += math.copysign(1.0, velocity) * extra_friction if velocity else 0.0
    dynamics = dynamics._replace(
        coulomb=dynamics.coulomb + extra_friction,
        delay_s=max(dynamics.delay_s + delay_error_s, 0.0),
    )
    parameters = (*dynamics, *drivetrain)
    state = initialize_joint(parameters, (position, velocity), (command,))
    return InitialCondition(parameters, state, (command,))


class FittedJoint:
    """A `Plant` with no end stops. Outside the range, a real joint would have hit one."""

    def __init__(
        self,
        setup: JointSetup,
        variants: Sequence[PlantVariant] = (),
        residual: Residual | None = None,
    ) -> None:
        self._setup, self._variants = setup, variants
        model = create_joint_model(setup.model, Drivetrain(), setup.period)
        self._model = replace(model, residual=residual)
        self.reset(Condition(), 0)

    def reset(self, condition: Condition, seed: int) -> Reading:
        start = start_joint(self._setup, self._variants, condition)
        residual = self._model.residual
        member = residual.select_member(seed, is_held_out=True) if residual else None
        self._simulator = Simulator(self._model, start, member=member)
        self._sensor = Sensor(seed, self._setup.noise_std)
        return self._sensor.read(*start.state[:2])

    def step(self, command: float) -> Reading:
        state = self._simulator.step((command,))
        reading = self._sensor.read(state[0], state[self._model.velocity_index])
        return reading._replace(true_velocity=state[1])
