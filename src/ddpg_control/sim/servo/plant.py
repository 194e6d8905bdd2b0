"""An arm in MuJoCo, with the imperfections of geared servos added to its position actuators."""

import math
from collections import deque

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.control.values import clip
from ddpg_control.errors import InputError


class MujocoArm:
    """The plant of a robot file's `mjcf` section. Arrays are in the order of its `joints`.

    Attributes:
        model, data: MuJoCo's. A caller may change them, for example to add a payload.
        dof_indices: Of the joints in `data.qvel`.
    """

    def __init__(self, robot: ArmRobot, model: mujoco.MjModel | None = None) -> None:
        """`model` replaces `robot.mjcf.file`. Raises `InputError` if a joint has no servo."""
        if robot.mjcf is None:
            raise InputError(f"robot '{robot.name}' has no 'mjcf' section to simulate")
        self._effects, self.period = robot.mjcf, robot.period
        try:
            self.model = model or mujoco.MjModel.from_xml_path(str(robot.mjcf.file))
        except ValueError as error:
            raise InputError(f"{robot.mjcf.file}: {' '.join(str(error).split())}") from error
        self._substep_count = math.ceil(self.period / self.model.opt.timestep - 1e-9)
        self.model.opt.timestep = self.period / self._substep_count
        self.data = mujoco.MjData(self.model)
        self._actuators = np.array([self._find_servo(name) for name in robot.names])
        joints = self.model.actuator_trnid[self._actuators, 0]
        self._position_indices = self.model.jnt_qposadr[joints]
        self.dof_indices = self.model.jnt_dofadr[joints]
        self._base_friction = self.model.dof_frictionloss[self.dof_indices]
        home = self.model.key_qpos[0] if self.model.nkey else self.model.qpos0
        self.home: np.ndarray = home[self._position_indices]
        """The pose of the MJCF's first keyframe, or else its default pose."""
        self.reset()

    def _find_servo(self, joint_name: str) -> int:
        model = self.model
        joint = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_JOINT, joint_name)
        is_servo = (model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)) & (
            model.actuator_biasprm[:, 1] < 0
        )
        indices = np.flatnonzero(is_servo & (model.actuator_trnid[:, 0] == joint))
        if not len(indices):
            raise InputError(
                f"{self._effects.file} has no joint '{joint_name}' with a position actuator"
            )
        return int(indices[0])

    @property
    def position(self) -> np.ndarray:
        """The true positions."""
        return self.data.qpos[self._position_indices]

    @property
    def velocity(self) -> np.ndarray:
        return self.data.qvel[self.dof_indices]

    def measure_position(self) -> np.ndarray:
        """Return the positions that the encoders report."""
        tick = self._effects.resolution
        return np.round(self.position / tick) * tick if tick else self.position

    def reset(self, command: ArrayLike | None = None, settling_s: float = 1.0) -> np.ndarray:
        """Hold `command`, by default `home`, for `settling_s`. Return the measured positions."""
        pose = np.array(self.home if command is None else command, float)
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[self._position_indices] = self._target = pose
        delay_substeps = round(self._effects.delay_s / self.model.opt.timestep)
        self._commands = deque([pose] * (delay_substeps + 1), delay_substeps + 1)
        for _ in range(round(settling_s / self.period)):
            self.step(pose)
        return self.measure_position()

    def step(self, command: ArrayLike) -> np.ndarray:
        """Send `command`, and return the measured positions one period later."""
        command, data = np.array(command, float), self.data
        for _ in range(self._substep_count):
            self._commands.append(command)
            data.ctrl[self._actuators] = self._compute_control(self._commands[0])
            mujoco.mj_step(self.model, data)
        load = np.abs(data.actuator_force[self._actuators])
        friction = self._base_friction + self._effects.load_friction * load
        self.model.dof_frictionloss[self.dof_indices] = friction
        return self.measure_position()

    def _compute_control(self, command: np.ndarray) -> np.ndarray:
        """Return the actuators' setpoints in one physics step, under the delayed `command`."""
        play, dead_band = self._effects.backlash / 2, self._effects.dead_band
        self._target = clip(self._target, command - play, command + play)
        return self._target - clip(self._target - self.position, -dead_band, dead_band)
