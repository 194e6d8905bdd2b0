"""Reduces an MJCF's passive joints to plant variants, on which controllers can be tuned quickly."""

import math

import mujoco
import numpy as np

from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.control.joint.variant import MAX_RESONANCE_HZ, PlantVariant
from ddpg_control.sim.joint.mechanism import MAX_BACKLASH_RAD, compute_equality_jacobian
from ddpg_control.sim.joint.mjcf import find_equilibrium, prepare_mechanism

MIN_LINK_FRACTION = 0.01
"""A mode or a backlash that decouples less of the inertia than this is ignored."""
MAX_MODE_COUNT = 4
MIN_DAMPING_RATIO, MIN_RESONANCE_HZ = 0.002, 0.05
FINITE_DIFFERENCE_STEP = 1e-6


def _linearise_forces(
    model: mujoco.MjModel, qpos: np.ndarray, basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the stiffness and damping matrices at `qpos`, in the coordinates of `basis`' rows."""
    data = mujoco.MjData(model)

    def compute_force(displacement: np.ndarray, velocity: np.ndarray) -> np.ndarray:
        data.qpos, data.qvel = qpos, FINITE_DIFFERENCE_STEP * velocity
        mujoco.mj_integratePos(model, data.qpos, displacement, FINITE_DIFFERENCE_STEP)
        mujoco.mj_forward(model, data)
        return np.asarray(basis @ (data.qfrc_bias - data.qfrc_passive) / FINITE_DIFFERENCE_STEP)

    zero = np.zeros(model.nv)
    stiffness = np.array([compute_force(row, zero) for row in basis]) - compute_force(zero, zero)
    damping = np.array([compute_force(zero, row) for row in basis]) - compute_force(zero, zero)
    return (stiffness + stiffness.T) / 2, damping


def measure_variants(robot: JointRobot, inertia: float) -> tuple[PlantVariant, ...]:
    """Return a variant for each main mode of the passive joints, and one for their backlash.

    They are taken at the middle of the range. `inertia` is the joint's rigid-body inertia. An ideal
    velocity servo does not respond to its load, so it has no variants.
    """
    mechanism = prepare_mechanism(robot)
    if not mechanism.passive_names or robot.joint.command == "velocity":
        return ()
    model, data = mechanism.model, mujoco.MjData(mechanism.model)
    data.qpos = qpos = find_equilibrium(mechanism, sum(robot.joint.range or (0.0,)) / 2)
    mujoco.mj_forward(model, data)
    identity, mass = np.eye(model.nv), np.zeros((model.nv, model.nv))
    for row, unit_vector in zip(mass, identity, strict=True):
        mujoco.mj_mulM(model, data, row, unit_vector)
    driven, widths = model.jnt_dofadr[mechanism.joint_id], np.ptp(model.jnt_range, axis=1)
    has_gap = (model.jnt_limited != 0) & (model.jnt_stiffness == 0) & (widths <= MAX_BACKLASH_RAD)
    has_gap[[mechanism.joint_id, *mechanism.held_ids]] = False

    backlash = link_fraction = 0.0
    for dof, width in zip(model.jnt_dofadr[has_gap], widths[has_gap], strict=True):
        ratio = abs(mass[driven, dof]) / mass[dof, dof]
        if (fraction := ratio**2 * mass[dof, dof] / inertia) > MIN_LINK_FRACTION:
            backlash, link_fraction = backlash + width / ratio, max(link_fraction, fraction)

    locked = model.jnt_dofadr[[mechanism.joint_id, *mechanism.held_ids, *np.flatnonzero(has_gap)]]
    constraints = np.vstack([compute_equality_jacobian(model, data), identity[locked]])
    _, singular_values, directions = np.linalg.svd(constraints)
    basis, modes = directions[np.sum(singular_values > 1e-6) :], []
    if len(basis):
        basis = np.linalg.solve(np.linalg.cholesky(basis @ mass @ basis.T), basis)  # Unit masses.
        stiffness, damping = _linearise_forces(model, qpos, basis)
        eigenvalues, shapes = np.linalg.eigh(stiffness)
        for eigenvalue, shape in zip(eigenvalues, shapes.T, strict=True):
            motor_fraction = max(1 - float(shape @ basis @ mass[driven]) ** 2 / inertia, 0.01)
            hertz = max(math.sqrt(abs(eigenvalue) / motor_fraction) / math.tau, MIN_RESONANCE_HZ)
            ratio = shape @ damping @ shape / (2 * math.tau * hertz * motor_fraction)
            if motor_fraction < 1 - MIN_LINK_FRACTION and hertz <= MAX_RESONANCE_HZ:
                modes.append(
                    PlantVariant(
                        resonance_hz=hertz,
                        motor_fraction=motor_fraction,
                        damping_ratio=min(max(ratio, MIN_DAMPING_RATIO), 1.0),
                        backlash=backlash,
                    )
                )
    modes.sort(key=lambda mode: mode.motor_fraction)
    if not backlash:
        return tuple(modes[:MAX_MODE_COUNT])
    backlash_variant = PlantVariant(backlash=backlash, motor_fraction=max(1 - link_fraction, 0.01))
    return (*modes[:MAX_MODE_COUNT], backlash_variant)
