"""Loads a joint's MJCF, and classifies the model's other joints as passive or held."""

from typing import NamedTuple

import mujoco
import numpy as np

from ddpg_control.control.joint.robot import JointMjcf
from ddpg_control.errors import InputError, create_unknown_name_error
from ddpg_control.sim.mujoco_support import get_moment_arms, translate_load_errors

FREE, SLIDE = int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_SLIDE)
JOINT_TYPES = {"rad": ("hinge", int(mujoco.mjtJoint.mjJNT_HINGE)), "m": ("slide", SLIDE)}
JOINT_EQUALITY = int(mujoco.mjtEq.mjEQ_JOINT)
MAX_BACKLASH_RAD, MAX_BACKLASH_M = 0.2, 0.005
"""In a model without actuators, a joint with a narrower range is classified as backlash."""


class Mechanism(NamedTuple):
    """A compiled MJCF without actuators, contacts, mocap constraints or floating bases."""

    model: mujoco.MjModel
    joint_id: int
    """The controlled joint's index in `model`."""
    held_ids: list[int]
    """Held joints that remain in `model` because a tendon or an equality refers to them."""
    passive_names: list[str]
    held_names: list[str]


def compute_equality_jacobian(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    """The Jacobian of the equality constraints after `mj_forward`, of shape (rows, nv)."""
    jacobian, column = np.zeros((data.ne, model.nv)), np.zeros(data.nefc)
    for dof, unit_vector in enumerate(np.eye(model.nv) if data.ne else ()):
        mujoco.mj_mulJacVec(model, data, column, unit_vector)
        jacobian[:, dof] = column[: data.ne]
    return jacobian


def _find_actuated_joints(model: mujoco.MjModel) -> set[int]:
    """The joints that an actuator drives, directly or through a tendon or a site.

    A model without actuators, such as an imported URDF, does not specify them. There, every joint
    counts as actuated unless it has a spring, a backlash range or an equality constraint.
    """
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    if model.nu:
        moment = get_moment_arms(model, data)
        return set(model.dof_jntid[(np.abs(moment) > 1e-9).any(axis=0)].tolist())
    max_backlash = np.where(model.jnt_type == SLIDE, MAX_BACKLASH_M, MAX_BACKLASH_RAD)
    is_passive = (model.jnt_limited != 0) & (np.ptp(model.jnt_range, axis=1) <= max_backlash)
    is_passive |= model.jnt_stiffness > 0
    is_passive[model.dof_jntid[compute_equality_jacobian(model, data).any(axis=0)]] = True
    return set(np.flatnonzero(~is_passive).tolist())


def _find_base_joints(model: mujoco.MjModel) -> set[int]:
    """The joints of floating bodies, which would fall indefinitely without contacts.

    A body floats if it has a free joint, or a non-horizontal slide with no range and no spring.
    """
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    is_supported = (model.jnt_limited != 0) | (model.jnt_stiffness > 0)
    is_supported |= np.abs(data.xaxis @ model.opt.gravity) < 1e-6
    is_supported[model.dof_jntid[compute_equality_jacobian(model, data).any(axis=0)]] = True
    is_floating = (model.jnt_type == FREE) | ((model.jnt_type == SLIDE) & ~is_supported)
    return set(np.flatnonzero(is_floating).tolist())


def _find_held_joints(model: mujoco.MjModel, joint_id: int) -> set[int]:
    """The actuated joints and floating bases, except those geared to `joint_id` by equalities."""
    actuated = _find_actuated_joints(model)
    base_bodies = model.jnt_bodyid[list(_find_base_joints(model) - actuated - {joint_id})]
    base = np.isin(model.jnt_bodyid, base_bodies) | (model.jnt_type == FREE)
    is_gear = (model.eq_type == JOINT_EQUALITY) & (model.eq_active0 != 0) & (model.eq_obj2id >= 0)
    pairs = np.column_stack([model.eq_obj1id, model.eq_obj2id])[is_gear].tolist()
    geared = {joint_id}
    for _ in pairs:
        geared.update(*(pair for pair in pairs if geared.intersection(pair)))
    return (actuated | set(np.flatnonzero(base).tolist())) - geared


def _get_joint_name(model: mujoco.MjModel, joint_id: int) -> str:
    body = model.body(model.jnt_bodyid[joint_id])
    return model.joint(joint_id).name or f"joint {joint_id} (body {body.name or body.id})"


def _build_mechanism(spec: mujoco.MjSpec, joint_name: str) -> Mechanism:
    mocap_bodies = {body.name for body in spec.bodies if body.mocap}
    mocap_sites = {site.name for site in spec.sites if site.parent.mocap}
    for equality in list(spec.equalities):  # A weld to a mocap body acts as an actuator.
        names = {mujoco.mjtObj.mjOBJ_BODY: mocap_bodies, mujoco.mjtObj.mjOBJ_SITE: mocap_sites}
        if names.get(equality.objtype, set()) & ({equality.name1, equality.name2} - {""}):
            spec.delete(equality)
    model = spec.compile()
    joint_id = model.joint(joint_name).id
    held = _find_held_joints(model, joint_id)
    passive = set(range(model.njnt)) - held - {joint_id}
    passive_names, held_names = (
        [_get_joint_name(model, index) for index in sorted(ids)] for ids in (passive, held)
    )
    referenced = set(model.wrap_objid[model.wrap_type == int(mujoco.mjtWrap.mjWRAP_JOINT)])
    for ids in (model.eq_obj1id, model.eq_obj2id):
        referenced.update(ids[model.eq_type == JOINT_EQUALITY])
    remaining_names = [model.joint(index).name for index in held & referenced]
    welded = [joint for joint in spec.joints if joint.id in held - referenced]
    for element in (*spec.keys, *spec.sensors, *spec.actuators, *welded):
        spec.delete(element)
    model = spec.compile()
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    held_ids = [model.joint(name).id for name in remaining_names]
    return Mechanism(model, model.joint(joint_name).id, held_ids, passive_names, held_names)


def load_mechanism(mjcf: JointMjcf, unit: str) -> Mechanism:
    """Load `mjcf.file`, with every held joint in the model's reference pose.

    Args:
        unit: "rad" if `mjcf.joint` must be a hinge, "m" if it must be a slide.

    Raises:
        InputError: if the file does not load, or has no such joint.
    """
    with translate_load_errors(mjcf.file):
        spec = mujoco.MjSpec.from_file(str(mjcf.file))
        spec.compile()
        if mjcf.joint not in (names := [joint.name for joint in spec.joints if joint.name]):
            raise create_unknown_name_error("joint", mjcf.joint, names)
        type_name, joint_type = JOINT_TYPES[unit]
        if int(spec.joint(mjcf.joint).type) != joint_type:
            raise InputError(
                f"{mjcf.file}: with unit: {unit}, joint '{mjcf.joint}' must be a {type_name}"
            )
        return _build_mechanism(spec, mjcf.joint)


def describe_mechanism(mjcf: JointMjcf, unit: str) -> str:
    """One line that names the passive and the held joints; empty for a single-joint model."""
    mechanism = load_mechanism(mjcf, unit)
    if not (mechanism.passive_names or mechanism.held_names):
        return ""
    return (
        f"{mjcf.file.name}: simulating joint '{mjcf.joint}', without contacts. "
        f"Passive joints, which move: {', '.join(mechanism.passive_names) or 'none'}. "
        f"Held in the reference pose: {', '.join(mechanism.held_names) or 'none'}."
    )
