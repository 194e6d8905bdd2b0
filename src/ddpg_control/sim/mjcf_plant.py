"""A ground robot or a boat, simulated by MuJoCo."""

import math

import mujoco
import numpy as np

from ddpg_control.control.robot import HEADING_NOISE, RATE_NOISE, Mjcf
from ddpg_control.errors import RunError
from ddpg_control.sim.drive import find_drive, load_model
from ddpg_control.sim.mujoco_support import DIVERGENCE_WARNING
from ddpg_control.sim.plant import Condition, Odometry, Reading, Sensor

PAYLOAD_FRACTION = 0.25
"""The fraction of the robot's mass that a load of 1 adds to its base, and to the base's inertia."""
RUN_UP_S = 8.0
"""Mapped actuators drive straight for this long before a trial, to reach a steady speed."""
STATE_FIELDS = int(mujoco.mjtState.mjSTATE_PHYSICS)
BODY_FRAME = int(mujoco.mjtObj.mjOBJ_XBODY)


class MjcfPlant:
    """Commands reach the actuators one period late."""

    def __init__(self, mjcf: Mjcf, period: float) -> None:
        self.model = model = load_model(mjcf, period)
        self.data = data = mujoco.MjData(model)
        self._drive = drive = find_drive(mjcf, model, data)
        self.idle_wheels = drive.idle_wheels
        self._substeps = round(period / model.opt.timestep)
        self._file, self._warnings = mjcf.file, data.warning.number
        self._initial_states = {0.0: self._copy_state()}

        self._position, self._orientation = data.xpos[drive.base], data.xquat[drive.base]
        self._twist = np.zeros(6)
        """The base's angular and linear velocity, in its own frame."""

        self._base_bodies = np.flatnonzero(model.body_weldid == model.body_weldid[drive.base])
        self._mass = model.body_mass[self._base_bodies]
        self._inertia = model.body_inertia[self._base_bodies]
        self._load_scale = PAYLOAD_FRACTION * model.body_subtreemass[drive.base] / self._mass.sum()
        self.reset(Condition(), 0)

    def reset(self, condition: Condition, seed: int) -> Reading:
        if condition.speed not in self._initial_states:
            self._initial_states[condition.speed] = self._compute_moving_state(condition.speed)
        self._restore_state(self._initial_states[condition.speed], condition.load, condition.speed)
        self._condition = condition
        self._sensor = Sensor(seed, (HEADING_NOISE, RATE_NOISE), wraps=True)
        return self._read_sensor()

    def step(self, yaw_rate: float, speed: float | None = None) -> Reading:
        speed = self._condition.speed if speed is None else speed
        self._advance(self._substeps)
        yaw_rate += self._condition.compute_drift(speed)
        self.data.ctrl = self._drive.compute_controls(yaw_rate, speed)
        return self._read_sensor()

    def get_odometry(self) -> Odometry:
        x, y, _ = self._position + self._to_world(self._drive.axle)
        velocity = self._twist[3:] + np.cross(self._twist[:3], self._drive.axle)
        return Odometry(float(x), float(y), float(velocity @ self._drive.forward))

    def _advance(self, step_count: int) -> None:
        mujoco.mj_step(self.model, self.data, step_count)
        if self._warnings[DIVERGENCE_WARNING]:  # MuJoCo has reset the state and continued.
            raise RunError(f"{self._file}: the simulation diverged; try a shorter timestep in it")

    def _copy_state(self) -> np.ndarray:
        state = np.empty(mujoco.mj_stateSize(self.model, STATE_FIELDS))
        mujoco.mj_getState(self.model, self.data, state, STATE_FIELDS)
        return state

    def _restore_state(self, state: np.ndarray, load: float, speed: float) -> None:
        model, data, scale = self.model, self.data, 1 + self._load_scale * load
        model.body_mass[self._base_bodies] = scale * self._mass
        model.body_inertia[self._base_bodies] = scale * self._inertia
        mujoco.mj_setConst(model, data)
        mujoco.mj_resetData(model, data)
        mujoco.mj_setState(model, data, state, STATE_FIELDS)
        data.ctrl = self._drive.compute_controls(0.0, speed)

    def _compute_moving_state(self, speed: float) -> np.ndarray:
        """Return the state of driving straight at `speed`, m/s."""
        model, data, drive = self.model, self.data, self._drive
        self._restore_state(self._initial_states[0.0], 0.0, speed)
        if len(drive.dofs):
            mujoco.mj_kinematics(model, data)
            data.joint(model.body_jntadr[drive.base]).qvel[:3] = speed * self._to_world(
                drive.forward
            )
            data.qvel[drive.dofs] = drive.wheel_speeds @ (0.0, speed)
        else:
            self._advance(round(RUN_UP_S / model.opt.timestep))
        return self._copy_state()

    def _to_world(self, vector: np.ndarray) -> np.ndarray:
        rotated = np.empty(3)
        mujoco.mju_rotVecQuat(rotated, vector, self._orientation)
        return rotated

    def _read_sensor(self) -> Reading:
        model, data, drive = self.model, self.data, self._drive
        mujoco.mj_kinematics(model, data)  # `mj_step` leaves these three one timestep behind.
        mujoco.mj_comPos(model, data)
        mujoco.mj_comVel(model, data)
        mujoco.mj_objectVelocity(model, data, BODY_FRAME, drive.base, self._twist, True)
        x, y, _ = self._to_world(drive.forward).tolist()
        return self._sensor.read(math.atan2(y, x), float(self._twist[:3].dot(drive.up)))
