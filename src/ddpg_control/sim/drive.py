"""Finds a differential drive or mapped actuators in a MuJoCo model, and prepares it for driving."""

import math
import re
from typing import NamedTuple

import mujoco
import numpy as np

from ddpg_control.control.robot import MAX_MJCF_BYTES, Mjcf
from ddpg_control.errors import InputError, create_unknown_name_error
from ddpg_control.files import read_bytes
from ddpg_control.sim.mujoco_support import get_moment_arms, translate_load_errors

SETTLING_TIME_S = 2.0
SERVO_LAG_S = 0.02
"""Of the speed loop that is closed around a torque motor."""
TARGET_TYPES = {
    int(mujoco.mjtTrn.mjTRN_JOINT): mujoco.mjtObj.mjOBJ_JOINT,
    int(mujoco.mjtTrn.mjTRN_JOINTINPARENT): mujoco.mjtObj.mjOBJ_JOINT,
    int(mujoco.mjtTrn.mjTRN_TENDON): mujoco.mjtObj.mjOBJ_TENDON,
    int(mujoco.mjtTrn.mjTRN_SITE): mujoco.mjtObj.mjOBJ_SITE,
}
"""The type of object that an actuator acts on, by its transmission type."""


class Drive(NamedTuple):
    """Vectors are in the frame of the base."""

    base: int
    """The body whose heading is measured."""
    dofs: np.ndarray
    """Of the left wheels, then the right ones. It is empty for mapped actuators."""
    forward: np.ndarray
    up: np.ndarray
    axle: np.ndarray
    """The point between the wheels, or else the base's origin, m."""
    wheel_speeds: np.ndarray
    """Matrix from (yaw rate, forward speed) to the wheels' joint velocities."""
    controls: np.ndarray
    """Matrix from (yaw rate, forward speed) to the actuators' controls."""
    idle_wheels: list[str]
    """Other joints that have an actuator and roll on the floor."""
    offsets: np.ndarray | None = None
    wheelbases: np.ndarray | None = None
    """These two have one value for each control, and are None for a differential drive."""

    def compute_controls(self, yaw_rate: float, speed: float) -> np.ndarray:
        """Return `data.ctrl` for a command in rad/s and m/s. At zero speed, steering is centred."""
        controls = self.controls.dot((yaw_rate, speed))
        if self.wheelbases is None:
            return controls
        curvature = yaw_rate / speed if speed else 0.0
        return controls + self.offsets + np.arctan(self.wheelbases * curvature)


def load_model(mjcf: Mjcf, period: float) -> mujoco.MjModel:
    """The model, its timestep shortened if necessary to divide the period."""
    with translate_load_errors(mjcf.file):
        model = mujoco.MjModel.from_xml_path(str(mjcf.file))
    model.opt.timestep = period / math.ceil(period / model.opt.timestep - 1e-9)
    return model


def find_drive(mjcf: Mjcf, model: mujoco.MjModel, data: mujoco.MjData) -> Drive:
    """Simulate the robot to rest, and measure its drive. Raises `InputError` if it has none."""
    return (_map_actuators if mjcf.actuators else _find_differential_drive)(mjcf, model, data)


def _settle_model(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """Simulate to rest, and disable the fixed geoms out of contact, which trials do not avoid."""
    mujoco.mj_step(model, data, round(SETTLING_TIME_S / model.opt.timestep))
    data.qvel = 0
    mujoco.mj_forward(model, data)
    is_fixed = model.body_weldid[model.geom_bodyid] == 0
    obstacles = np.setdiff1d(np.flatnonzero(is_fixed), data.contact.geom)
    model.geom_contype[obstacles] = model.geom_conaffinity[obstacles] = 0


def _map_actuators(mjcf: Mjcf, model: mujoco.MjModel, data: mujoco.MjData) -> Drive:
    indices = [_find_actuator(mjcf, model, each.name) for each in mjcf.actuators]
    if len(set(indices)) < len(indices):
        raise InputError(f"{mjcf.file}: an actuator is named twice in 'actuators'")
    table = np.zeros((model.nu, 4))
    table[indices] = [(a.yaw_rate, a.speed, a.offset, a.wheelbase) for a in mjcf.actuators]
    data.ctrl = table[:, 2]
    _settle_model(model, data)

    base = _find_mapped_base(mjcf, model, data, indices)
    to_base = data.xmat[base].reshape(3, 3).T
    forward = to_base[0] * (1, 1, 0)
    if (length := np.linalg.norm(forward)) < 0.5:
        raise InputError(f"{mjcf.file}: the base's x axis must point forward, and is vertical")
    return Drive(
        base=base,
        dofs=np.empty(0, int),
        forward=to_base @ forward / length,
        up=to_base[:, 2].copy(),
        axle=np.zeros(3),
        wheel_speeds=np.empty((0, 2)),
        controls=table[:, :2],
        idle_wheels=[],
        offsets=table[:, 2],
        wheelbases=table[:, 3],
    )


def _find_actuator(mjcf: Mjcf, model: mujoco.MjModel, name: str) -> int:
    """An actuator without a name has that of its joint, tendon or site."""
    names = [model.actuator(index).name for index in range(model.nu)]
    if name not in names:
        for index, target in enumerate(model.actuator_trnid[:, 0]):
            if not names[index] and (kind := TARGET_TYPES.get(int(model.actuator_trntype[index]))):
                names[index] = mujoco.mj_id2name(model, kind, target) or ""
    if not name or name not in names:
        error = create_unknown_name_error("actuator", name, list(filter(None, names)))
        raise InputError(f"{mjcf.file}: {error}")
    if names.count(name) > 1:
        raise InputError(f"{mjcf.file}: several actuators act on '{name}'; give each a name")
    return names.index(name)


def _find_mapped_base(
    mjcf: Mjcf, model: mujoco.MjModel, data: mujoco.MjData, actuators: list[int]
) -> int:
    """By default it is the first body that can yaw, in the tree that `actuators` act on."""
    body_ids = {model.body(i).name: i for i in range(1, model.nbody) if model.body(i).name}
    if mjcf.base and mjcf.base not in body_ids:
        raise InputError(f"{mjcf.file}: {create_unknown_name_error('body', mjcf.base, body_ids)}")
    driven_bodies = model.dof_bodyid[get_moment_arms(model, data)[actuators].any(axis=0)]
    tree = np.flatnonzero(np.isin(model.body_rootid, model.body_rootid[driven_bodies]))
    jacobian = np.zeros((3, model.nv))
    for body in [body_ids[mjcf.base]] if mjcf.base else tree.tolist():
        mujoco.mj_jacBody(model, data, None, jacobian, body)
        if abs(jacobian[2]).max(initial=0) > 0.5:
            return int(body)
    raise InputError(
        f"{mjcf.file}: the robot's base cannot yaw{_get_urdf_hint(mjcf)}; its <body> needs a "
        "<freejoint/> or a vertical hinge"
    )


def _find_differential_drive(mjcf: Mjcf, model: mujoco.MjModel, data: mujoco.MjData) -> Drive:
    sides = [[_find_wheel_joint(mjcf, model, name) for name in side] for side in mjcf.wheels]
    joints, is_left = [*sides[0], *sides[1]], np.repeat([True, False], list(map(len, sides)))
    bodies, dofs = model.jnt_bodyid[joints], model.jnt_dofadr[joints]
    base = _find_free_base(mjcf, model, joints)

    _settle_model(model, data)
    floor_height = _measure_floor_height(mjcf, model, data, bodies)

    hubs = data.xanchor[joints]
    left, right = hubs[is_left].mean(axis=0), hubs[~is_left].mean(axis=0)
    lateral, up = (left - right) * (1, 1, 0), np.array([0.0, 0.0, 1.0])
    track = float(np.linalg.norm(lateral))
    axle_projections = data.xaxis[joints] @ lateral
    if min(abs(axle_projections)) <= 0.9 * track:
        raise InputError(
            f"{mjcf.file}: the wheels' axles do not run from left_wheel to right_wheel; "
            "check which joints are named for each side"
        )
    heights = hubs[:, 2:] if len(joints) > 2 else hubs[:1, 2:]  # A pair shares one radius.
    radii = mjcf.wheel_radius or heights - floor_height
    offsets = np.where(is_left, -1, 1) * (mjcf.track or track) / 2
    directions = np.sign(axle_projections)[:, None]
    speeds = directions * np.column_stack([offsets, np.ones(len(joints))]) / radii
    inertia = model.body_subtreemass[base] * np.mean(radii) ** 2 / len(joints)
    to_base = data.xmat[base].reshape(3, 3).T
    return Drive(
        base=base,
        dofs=dofs,
        forward=to_base @ np.cross(lateral / track, up),
        up=to_base @ up,
        axle=to_base @ ((left + right) / 2 - data.xpos[base]),
        wheel_speeds=speeds,
        controls=_configure_servos(mjcf, model, data, dofs, inertia) @ speeds,
        idle_wheels=_find_idle_wheels(model, data, joints),
    )


def _find_wheel_joint(mjcf: Mjcf, model: mujoco.MjModel, name: str) -> int:
    hinges = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE)
    hinge_ids = {model.joint(i).name: int(i) for i in hinges if model.joint(i).name}
    if name not in hinge_ids:
        raise InputError(
            f"{mjcf.file}: {create_unknown_name_error('hinge joint', name, hinge_ids)}"
        )
    return hinge_ids[name]


def _find_free_base(mjcf: Mjcf, model: mujoco.MjModel, wheels: list[int]) -> int:
    """The body that carries these wheel joints, which must be free to move."""
    bases = np.unique(model.body_rootid[model.jnt_bodyid[wheels]])
    if not (model.body_dofnum[bases] == 6).all() or not (model.body_jntnum[bases] == 1).all():
        raise InputError(
            f"{mjcf.file}: the robot's base is fixed to the world{_get_urdf_hint(mjcf)}; the "
            "<body> that carries the wheels needs a <freejoint/>, and a floor to stand on"
        )
    if len(bases) > 1:
        raise InputError(f"{mjcf.file}: left_wheel and right_wheel must be joints of one robot")
    if len(set(wheels)) < len(wheels):
        raise InputError(f"{mjcf.file}: a joint is named twice in left_wheel and right_wheel")
    return int(bases[0])


def _get_urdf_hint(mjcf: Mjcf) -> str:
    if not re.search(rb"<robot[\s>]", read_bytes(mjcf.file, MAX_MJCF_BYTES)):
        return ""
    return (
        ". A URDF has no floor, free base or actuators of its own, so save it as an MJCF (with "
        "'Save xml' in 'python -m mujoco.viewer') and add a <velocity> actuator to each wheel"
    )


def _find_idle_wheels(model: mujoco.MjModel, data: mujoco.MjData, driven: list[int]) -> list[str]:
    is_joint_actuator = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT
    others = np.setdiff1d(model.actuator_trnid[is_joint_actuator, 0], driven)
    contact_bodies = model.body_weldid[model.geom_bodyid[data.contact.geom]]
    return [model.joint(i).name for i in others if model.jnt_bodyid[i] in contact_bodies]


def _measure_floor_height(
    mjcf: Mjcf, model: mujoco.MjModel, data: mujoco.MjData, wheels: np.ndarray
) -> float:
    """The mean height of the contacts of the bodies `wheels`, m."""
    bodies = model.geom_bodyid[data.contact.geom]
    if not np.isin(wheels, model.body_weldid[bodies]).all():
        raise InputError(
            f"{mjcf.file}: the wheels do not come to rest on a floor{_get_urdf_hint(mjcf)}; name "
            'the scene file that includes the robot, or add <geom type="plane" size="0 0 1"/> to '
            "its <worldbody>"
        )
    is_wheel = np.isin(model.body_weldid[bodies], wheels).any(axis=1)
    return float(np.mean(data.contact.pos[is_wheel, 2] + data.contact.dist[is_wheel] / 2))


def _configure_servos(
    mjcf: Mjcf, model: mujoco.MjModel, data: mujoco.MjData, dofs: np.ndarray, inertia: float
) -> np.ndarray:
    """The matrix from the wheels' speeds w to the controls that hold them.

    An actuator with moment arms A gives the force gain·control + bias·A·w. A torque motor has no
    bias, so it is made a velocity servo that keeps the motor's force range.
    """
    arms = get_moment_arms(model, data)[:, dofs]
    if model.nu < 2 or np.linalg.matrix_rank(arms) < 2:
        left, right = (", ".join(side) for side in mjcf.wheels)
        raise InputError(
            f"{mjcf.file}: its actuators cannot drive '{left}' and '{right}' separately; "
            "name the driven wheels, or add <velocity> actuators"
        )
    forces = np.linalg.pinv(arms.T) * model.dof_damping[dofs]
    controls = np.zeros_like(arms)
    for index in np.flatnonzero(arms.any(axis=1)):
        actuator = model.actuator(index)
        if actuator.biasprm[1] or not actuator.gainprm[0]:
            raise InputError(
                f"{mjcf.file}: actuator '{actuator.name}' must be a <velocity> or a <motor>"
            )
        if not actuator.biasprm[2]:
            _convert_to_servo(model, index, inertia / SERVO_LAG_S / (arms[index] @ arms[index]))
        controls[index] = (forces[index] - actuator.biasprm[2] * arms[index]) / actuator.gainprm[0]
    return controls


def _convert_to_servo(model: mujoco.MjModel, index: np.intp, kv: float) -> None:
    motor = model.actuator(index)
    if motor.ctrllimited:
        limits = np.sort(motor.ctrlrange * motor.gainprm[0])
        motor.forcerange = limits.clip(*motor.forcerange) if motor.forcelimited else limits
        model.actuator_forcelimited[index], model.actuator_ctrllimited[index] = True, False
    motor.biastype = mujoco.mjtBias.mjBIAS_AFFINE
    motor.gainprm[0], motor.biasprm[2] = kv, -kv
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST  # Stable for any kv.
