"""MuJoCo arms whose servos have effects that the fitted model has no terms for.

Those are friction that grows at standstill, a dead band in the servo's error, an eccentric and
quantised encoder, torque saturation, inertial coupling and an inertia that varies with the pose.
"""

from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

from ddpg_control.control.servo.robot import EXAMPLE_ARM_FILE, ArmRobot
from ddpg_control.control.values import clip
from ddpg_control.sim.servo.plant import MujocoArm

FETCH_JOINTS = tuple(
    f"robot0:{name}_joint"
    for name in (
        "shoulder_pan",
        "shoulder_lift",
        "upperarm_roll",
        "elbow_flex",
        "forearm_roll",
        "wrist_flex",
        "wrist_roll",
    )
)
STICTION, STRIBECK_SPEED, PROFILE_ACCELERATION = 0.4, 0.05, 60.0


class ArmSpec(NamedTuple):
    file: str
    """Relative to MuJoCo Menagerie, unless it is absolute."""
    period: float
    max_velocity: float
    payload_kg: float
    effects: dict[str, float]
    friction_rad: float
    """Dry friction that is added to each joint, as the servo error that overcomes it."""
    pose: tuple[float, ...] = ()
    stiffness: float = 0.0
    """Replaces the MJCF's, if it is not zero."""


def _find_fetch_file() -> str:
    package = Path(find_spec("gymnasium_robotics").origin).parent
    return str(package / "envs/assets/fetch/reach.xml")


HOBBY = {"delay_s": 0.03, "dead_band": 0.003, "backlash": 0.008, "resolution": 0.0015}
INDUSTRIAL = {"delay_s": 0.02, "dead_band": 0.0005, "backlash": 0.002, "resolution": 1e-4}
ARMS = {
    "example": ArmSpec(str(EXAMPLE_ARM_FILE.with_suffix(".xml")), 0.02, 4, 0.1, HOBBY, 0),
    "so101": ArmSpec("robotstudio_so101/so101.xml", 0.02, 4, 0.15, HOBBY, 0, (0,) * 5 + (0.8,), 12),
    "ur5e": ArmSpec("universal_robots_ur5e/ur5e.xml", 0.02, 3, 3, INDUSTRIAL, 0.003),
    "panda": ArmSpec("franka_emika_panda/panda_nohand.xml", 0.01, 2.2, 2, INDUSTRIAL, 0.001),
    "fetch": ArmSpec(_find_fetch_file(), 0.02, 2, 2, INDUSTRIAL, 0.003, (0, -0.3, 0, 1, 0, 0.6, 0)),
}


class ImperfectArm(MujocoArm):
    def reset(self, command=None, settling_s=1.0):
        self._profile = np.array(self.home if command is None else command, float)
        self._profile_velocity = np.zeros_like(self._profile)
        return super().reset(command, settling_s)

    def measure_position(self):
        tick, position = self._effects.resolution, self.position
        return np.round((position + tick * np.sin(3 * position)) / tick) * tick

    def step(self, command):
        measured = super().step(command)
        rise = STICTION * np.exp(-((self.velocity / STRIBECK_SPEED) ** 2))
        self.model.dof_frictionloss[self.dof_indices] *= 1 + rise
        return measured

    def _compute_control(self, command):
        dt = self.model.opt.timestep
        error, max_change = command - self._profile, PROFILE_ACCELERATION * dt
        speed = np.minimum(abs(error) / 0.015, np.sqrt(PROFILE_ACCELERATION * abs(error)))
        change = np.sign(error) * speed - self._profile_velocity
        self._profile_velocity = self._profile_velocity + clip(change, -max_change, max_change)
        self._profile = self._profile + dt * self._profile_velocity
        return super()._compute_control(self._profile)


def _add_fetch_servos(spec: mujoco.MjSpec) -> None:
    """Its MJCF is moved by a mocap body, and has no actuators."""
    for element in [*spec.equalities, *(j for j in spec.joints if j.name not in FETCH_JOINTS)]:
        spec.delete(element)
    for name, stiffness in zip(FETCH_JOINTS, (900, 1500, 700, 900, 500, 500, 500), strict=True):
        actuator = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        actuator.set_to_position(kp=stiffness, kv=0.08 * stiffness)


def create_arm(name: str, menagerie: Path, has_payload: bool = False, latency_s: float = 0.0):
    """Return the robot file's content and the plant of `ARMS[name]`."""
    arm = ARMS[name]
    spec = mujoco.MjSpec.from_file(str(menagerie / arm.file))
    if name == "fetch":
        _add_fetch_servos(spec)
    for element in [*(g for g in spec.geoms if g.meshname), *spec.meshes]:
        spec.delete(element)  # The links have explicit inertias, and do not collide.
    model = spec.compile()
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    model.opt.integrator, model.opt.timestep = int(mujoco.mjtIntegrator.mjINT_IMPLICITFAST), 0.005
    model.actuator_ctrllimited[:] = 0
    if arm.stiffness:
        model.actuator_gainprm[:, 0] = arm.stiffness
        model.actuator_biasprm[:, 1:3] = -arm.stiffness, -0.02 * arm.stiffness
    ids = model.actuator_trnid[:, 0]
    model.dof_frictionloss[model.jnt_dofadr[ids]] += arm.friction_rad * model.actuator_gainprm[:, 0]
    model.body_mass[model.jnt_bodyid[ids[-1]]] += has_payload * arm.payload_kg
    mujoco.mj_setConst(model, mujoco.MjData(model))
    joints = [
        {
            "name": model.joint(index).name,
            "max_velocity": arm.max_velocity,
            "range": (0.97 * model.jnt_range[index]).tolist() if model.jnt_limited[index] else None,
            "max_offset": 0.6 if name == "ur5e" else 0.4,
        }
        for index in ids
    ]
    mjcf = {"file": arm.file, "load_friction": 0.15, **arm.effects}
    mjcf["delay_s"] += latency_s
    values = {"name": name, "period": arm.period, "joints": joints, "mjcf": mjcf}
    robot = ArmRobot.parse(values, name)
    plant = ImperfectArm(robot, model)
    plant.home = np.array(arm.pose or plant.home, float)
    return robot, plant
