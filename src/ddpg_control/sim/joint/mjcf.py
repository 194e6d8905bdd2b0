"""Simulates one joint of a MuJoCo model, together with the model's passive joints."""

import math
from copy import copy

import mujoco
import numpy as np

from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.errors import InputError, RunError
from ddpg_control.models.rigid import Dynamics
from ddpg_control.sim.joint.mechanism import Mechanism, compute_equality_jacobian, load_mechanism
from ddpg_control.sim.joint.plant import compute_start_state
from ddpg_control.sim.mujoco_support import DIVERGENCE_WARNING
from ddpg_control.sim.plant import Condition, Reading, Sensor

SERVO_LAG_S = 0.02
"""The time constant of the ideal velocity servo."""
SERVO_INERTIA_RATIO = 1e8
"""The ideal servo's armature divided by the model's mean inertia. It makes loads negligible."""
MAX_TIMESTEP_S = 0.002
RAMP_STEPS, MAX_RELAXATION_STEPS = 100, 5000
EQUILIBRIUM_VELOCITY = 1e-3
"""The relaxation has converged once the peak velocity is below this, in rad/s or m/s."""
LOAD_SAMPLE_COUNT = 7


def _update_constants(model: mujoco.MjModel) -> None:
    """`mj_setConst`, but a servo's armature must not rescale the solver's tolerance."""
    mean_inertia = model.stat.meaninertia
    mujoco.mj_setConst(model, mujoco.MjData(model))
    model.stat.meaninertia = mean_inertia


def _add_servos(model: mujoco.MjModel, joint_ids: list[int]) -> None:
    """Make each hinge or slide track the velocity `qfrc_applied / dof_damping`, under any load."""
    dofs = model.jnt_dofadr[joint_ids]
    armature = SERVO_INERTIA_RATIO * model.stat.meaninertia
    model.dof_armature[dofs], model.dof_damping[dofs] = armature, armature / SERVO_LAG_S
    model.dof_frictionloss[dofs] = model.jnt_limited[joint_ids] = 0
    _update_constants(model)


def prepare_mechanism(robot: JointRobot) -> Mechanism:
    """The robot's MJCF as it is simulated: with its servos, and a timestep that divides the period.

    Raises:
        InputError: if the MJCF does not load, or contradicts `robot.joint`.
    """
    assert robot.mjcf
    mechanism = load_mechanism(robot.mjcf, robot.joint.unit)
    model, joint_id = mechanism.model, mechanism.joint_id
    max_timestep = min(model.opt.timestep, MAX_TIMESTEP_S)
    model.opt.timestep = robot.period / math.ceil(robot.period / max_timestep - 1e-9)
    if robot.joint.controls == "velocity":  # Velocity steps would reach any end stop.
        model.jnt_limited[joint_id] = False
    elif model.jnt_limited[joint_id]:
        low, high = model.jnt_range[joint_id]
        requested = robot.joint.range or (-math.inf, math.inf)
        if requested[0] < low - 0.01 * (high - low) or requested[1] > high + 0.01 * (high - low):
            raise InputError(
                f"{robot.mjcf.file}: joint '{robot.mjcf.joint}' has end stops at {low:.4g} and "
                f"{high:.4g}; give the robot file a joint.range within them"
            )
    _add_servos(model, mechanism.held_ids + [joint_id] * (robot.joint.command == "velocity"))
    return mechanism


def find_equilibrium(mechanism: Mechanism, position: float) -> np.ndarray:
    """The `qpos` at which the passive joints rest while the controlled joint is at `position`.

    This is dynamic relaxation with kinetic damping: `qvel` is zeroed whenever its norm peaks.
    """
    qpos, address = mechanism.model.qpos0.copy(), mechanism.model.jnt_qposadr[mechanism.joint_id]
    if not mechanism.passive_names:
        qpos[address] = position
        return qpos
    model = copy(mechanism.model)
    _add_servos(model, [mechanism.joint_id])
    data = mujoco.MjData(model)
    for target in np.linspace(qpos[address], position, RAMP_STEPS):  # Keeps linkages assembled.
        data.qpos[address], data.qvel = target, 0
        mujoco.mj_step(model, data, 10 if model.neq else 1)
    previous_speed = 0.0
    for _ in range(MAX_RELAXATION_STEPS):
        mujoco.mj_step(model, data)
        speed = math.sqrt(data.qvel @ data.qvel)
        if speed <= previous_speed:
            if previous_speed < EQUILIBRIUM_VELOCITY:
                break
            data.qvel = speed = 0.0
        previous_speed = speed
    data.qpos[address] = position
    return data.qpos.copy()


def _compute_unit_velocity(mechanism: Mechanism, data: mujoco.MjData) -> np.ndarray:
    """The least-norm `qvel` that satisfies the equalities, with the controlled joint's equal to 1.

    Other passive joints have zero velocity, as if their springs and backlash were rigid.
    """
    model = mechanism.model
    mujoco.mj_forward(model, data)
    jacobian, dof = compute_equality_jacobian(model, data), model.jnt_dofadr[mechanism.joint_id]
    driven_column = jacobian[:, dof].copy()
    jacobian[:, model.jnt_dofadr[[mechanism.joint_id, *mechanism.held_ids]]] = 0
    velocity = np.linalg.lstsq(jacobian, -driven_column, rcond=1e-6)[0]
    if np.linalg.norm(jacobian @ velocity + driven_column) > 0.1 * np.linalg.norm(driven_column):
        raise InputError(
            f"joint '{model.joint(mechanism.joint_id).name}' cannot move: the MJCF's equality "
            f"constraints fix it to the world or to held joints ({', '.join(mechanism.held_names)})"
        )
    velocity[dof] = 1
    return velocity


def measure_dynamics(robot: JointRobot) -> Dynamics:
    """The rigid-body approximation of the MJCF's joint, with one period of command delay.

    It is exact for a model without passive joints. Otherwise, inertia and friction are those at the
    middle of the range, and the load is a least-squares fit over the range.

    Raises:
        InputError: if the MJCF does not load, or contradicts `robot.joint`.
    """
    mechanism = prepare_mechanism(robot)
    if robot.joint.command == "velocity":
        return Dynamics(SERVO_LAG_S, 1.0, delay_s=robot.period)
    model, data = mechanism.model, mujoco.MjData(mechanism.model)
    low, high = robot.joint.range or (-math.pi, math.pi)
    middle, is_hinge = (low + high) / 2, robot.joint.unit == "rad"
    half_width = min(middle - low, math.pi) if is_hinge else middle - low
    positions = middle + half_width * np.linspace(-1, 1, LOAD_SAMPLE_COUNT)
    samples, momentum = [], np.zeros(model.nv)
    for position in positions:
        data.qpos, data.qvel = find_equilibrium(mechanism, position), 0
        velocity = _compute_unit_velocity(mechanism, data)
        weight = velocity @ (data.qfrc_bias - data.qfrc_gravcomp)
        data.qvel = velocity
        mujoco.mj_forward(model, data)
        mujoco.mj_mulM(model, data, momentum, velocity)
        forces = np.array([-data.qfrc_spring, momentum, -data.qfrc_damper]) @ velocity
        samples.append([weight, *forces, np.abs(velocity) @ model.dof_frictionloss])
    weights, spring_forces, *coefficients = np.transpose(samples)
    inertia, viscous, coulomb = (float(values[LOAD_SAMPLE_COUNT // 2]) for values in coefficients)
    stiffness, offset = np.polyfit(positions, spring_forces, 1)
    sine = cosine = 0.0
    if is_hinge:
        basis = np.column_stack([np.sin(positions), np.cos(positions)])
        sine, cosine = np.linalg.lstsq(basis, weights, rcond=None)[0].round(9).tolist()
    else:
        offset += weights.mean()
    return Dynamics(
        inertia,
        viscous + 0.0,
        coulomb,
        gravity=math.hypot(sine, cosine),
        down=math.atan2(0.0 - cosine, sine + 0.0),
        offset=round(float(offset), 9) + 0.0,
        stiffness=round(float(stiffness), 9) + 0.0,
        delay_s=robot.period,
    )


class MjcfJoint:
    """A `Plant`. An effort command is the joint's torque or force; a velocity command is the
    setpoint of an ideal servo. MuJoCo's `model` and `data` are public, for a viewer.
    """

    def __init__(self, robot: JointRobot, setup: JointSetup) -> None:
        self._mechanism = mechanism = prepare_mechanism(robot)
        self.model = model = mechanism.model
        self.data = mujoco.MjData(model)
        self._robot, self._setup = robot, setup
        self._qpos_index = int(model.jnt_qposadr[mechanism.joint_id])
        self._dof_index = int(model.jnt_dofadr[mechanism.joint_id])
        self._substeps = round(robot.period / model.opt.timestep)
        self._masses = model.body_mass.copy(), model.body_inertia.copy(), model.dof_armature.copy()
        is_servo = robot.joint.command == "velocity"
        self._effort_per_command = float(model.dof_damping[self._dof_index]) if is_servo else 1.0
        self.reset(Condition(), 0)

    def reset(self, condition: Condition, seed: int) -> Reading:
        model, data, start = self.model, self.data, compute_start_state(self._setup, condition)
        scale = start.model.inertia / self._setup.model.inertia
        model.body_mass, model.body_inertia, model.dof_armature = (
            scale * values for values in self._masses
        )
        _update_constants(model)
        mujoco.mj_resetData(model, data)
        data.qpos = find_equilibrium(self._mechanism, start.position)
        if start.velocity:
            data.qvel = start.velocity * _compute_unit_velocity(self._mechanism, data)
        data.qfrc_applied[self._dof_index] = self._effort_per_command * start.command
        self._sensor = Sensor(seed, self._setup.noise_std)
        return self._sensor.read(start.position, start.velocity)

    def step(self, command: float) -> Reading:
        data, dof = self.data, self._dof_index
        mujoco.mj_step(self.model, data, self._substeps)
        if data.warning.number[DIVERGENCE_WARNING]:
            raise RunError(f"robot '{self._robot.name}': its MJCF diverged; try a shorter timestep")
        data.qfrc_applied[dof] = self._effort_per_command * command
        return self._sensor.read(float(data.qpos[self._qpos_index]), float(data.qvel[dof]))
