"""gymnasium-robotics' four Fetch tasks on its own models, with a tenth of its Python per step.

The tests compare every observation and reward with those of the stock `-v4` environments.
"""

import math
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import mujoco
import numpy as np
from gymnasium.spaces import Box, Dict

from ddpg_control.control.arm import MAX_DISPLACEMENT, PERIOD, TOLERANCE
from ddpg_control.errors import RunError

SUBSTEPS, EPISODE_STEPS = 20, 50
DOWNWARD_QUATERNION = np.array([1.0, 0.0, 1.0, 0.0])


class Scene(NamedTuple):
    """A task's model and initial layout. Lengths are in metres."""

    model: str
    base_x: float
    gripper_height_offset: float
    """Added to the gripper's initial height."""
    object_position: tuple[float, float, float] | None = None
    object_range: float = 0.15
    goal_range: float = 0.15
    goal_x_offset: float = 0.0
    can_grasp: bool = False


SCENES = {
    "fetch_reach": Scene("reach", 0.4049, 0.2),
    "fetch_push": Scene("push", 0.405, 0.0, (1.25, 0.53, 0.4)),
    "fetch_pick_and_place": Scene("pick_and_place", 0.405, 0.2, (1.25, 0.53, 0.4), can_grasp=True),
    "fetch_slide": Scene("slide", 0.05, -0.02, (1.7, 1.1, 0.41), 0.1, 0.3, 0.4),
}


@cache
def _load_scene(scene: Scene) -> tuple[mujoco.MjModel, mujoco.MjData]:
    """The model, and its state with the gripper at the start. All environments share both."""
    package = find_spec("gymnasium_robotics")  # Importing it would load all its other robots.
    if not (package and package.origin):
        raise RunError("the Fetch tasks need their models: pip install gymnasium-robotics")
    path = Path(package.origin).parent / "envs" / "assets" / "fetch" / f"{scene.model}.xml"
    model = mujoco.MjModel.from_xml_path(str(path))
    model.eq_data[0, :7] = 0, 0, 0, 0, 0, 0, 1
    data = mujoco.MjData(model)
    data.qpos[:2] = scene.base_x, 0.48
    if scene.object_position:
        data.joint("object0:joint").qpos[:3] = scene.object_position
    mujoco.mj_forward(model, data)
    offset = np.array([-0.498, 0.005, scene.gripper_height_offset - 0.431])
    data.mocap_pos = data.site("robot0:grip").xpos + offset
    data.mocap_quat = DOWNWARD_QUATERNION
    mujoco.mj_step(model, data, 10 * SUBSTEPS)
    return model, data


def _compute_euler_angles(m: np.ndarray) -> tuple[float, float, float]:
    """The Euler angles about x, y and z of a flattened rotation matrix, rad."""
    cos_pitch = math.sqrt(m[8] * m[8] + m[5] * m[5])
    return -math.atan2(m[5], m[8]), -math.atan2(-m[2], cos_pitch), -math.atan2(m[1], m[0])


class FetchEnv(gymnasium.Env[dict[str, np.ndarray], np.ndarray]):
    """Action: the gripper's displacement in x, y and z, and the finger command, each in [-1, 1].

    `goal` is a point in the world frame, m, and may be set at any time. An episode is truncated
    after `steps` steps, though stepping may continue. The reset option `difficulty` scales the
    goal's offset from the start.
    """

    def __init__(self, task: str = "fetch_reach", steps: int = EPISODE_STEPS) -> None:
        self.scene, self._max_steps, self._step_count = SCENES[task], steps, 0
        self.model, self._initial_data = _load_scene(self.scene)
        self.data = data = mujoco.MjData(self.model)
        self.home: np.ndarray = self._initial_data.site("robot0:grip").xpos.copy()
        """The gripper's initial position, m."""
        self.goal = self.home.copy()
        self._gripper, self._wrist = data.site("robot0:grip"), data.body("robot0:gripper_link")
        self._object = data.site("object0") if self.scene.object_position else None
        index = self.model.joint("robot0:r_gripper_finger_joint").qposadr[0]
        self._fingers, self._finger_rates = (x[index : index + 2] for x in (data.qpos, data.qvel))
        self._jacobians = np.zeros((3, 3, self.model.nv))
        self.action_space = Box(-1, 1, (4,), np.float32)
        parts = self.get_observation().items()
        self.observation_space: gymnasium.Space[Any] = Dict(
            {key: Box(-np.inf, np.inf, part.shape, np.float64) for key, part in parts}
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        super().reset(seed=seed)
        scene, data, initial, rng = self.scene, self.data, self._initial_data, self.np_random
        mujoco.mj_resetData(self.model, data)
        data.time, data.qpos, data.qvel = initial.time, initial.qpos, initial.qvel
        if self._object:
            offset = np.zeros(2)
            while math.hypot(*offset) < 0.1:
                offset = rng.uniform(-scene.object_range, scene.object_range, 2)
            data.joint("object0:joint").qpos[:2] = self.home[:2] + offset
        self._update_kinematics()
        self.goal = self.home + rng.uniform(-scene.goal_range, scene.goal_range, 3)
        if self._object:
            self.goal[0] += scene.goal_x_offset
            self.goal[2] = initial.site("object0").xpos[2]
            if scene.can_grasp and rng.uniform() < 0.5:
                self.goal[2] += rng.uniform(0, 0.45)
        if options and "difficulty" in options:
            start = (self._object or self._gripper).xpos
            self.goal = start + options["difficulty"] * (self.goal - start)
        self._step_count = 0
        return self.get_observation(), {}

    def step(
        self, action: np.ndarray
    ) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        data, action = self.data, np.minimum(np.maximum(action, -1), 1)
        data.mocap_pos = self._wrist.xpos + action[:3] * MAX_DISPLACEMENT
        data.mocap_quat = self._wrist.xquat + DOWNWARD_QUATERNION
        if self.scene.can_grasp:
            data.ctrl = self._fingers[::-1] + action[3]
        mujoco.mj_step(self.model, data, SUBSTEPS)
        if not self.scene.can_grasp:
            self._fingers[:] = 0
            self._update_kinematics()
        self._step_count += 1
        observation = self.get_observation()
        success = math.dist(observation["achieved_goal"], self.goal) < TOLERANCE
        truncated = self._step_count >= self._max_steps
        return observation, success - 1.0, False, truncated, {"is_success": success}

    def _update_kinematics(self) -> None:
        """The part of `mj_forward` that observations need."""
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_comPos(self.model, self.data)

    def get_observation(self) -> dict[str, np.ndarray]:
        """The current observation. Velocities are in metres or radians per step."""
        gripper, object_site, jacobians = self._gripper, self._object, self._jacobians
        mujoco.mj_jacSite(self.model, self.data, jacobians[0], None, gripper.id)
        if object_site:
            mujoco.mj_jacSite(self.model, self.data, jacobians[1], jacobians[2], object_site.id)
        velocity, object_velocity, angular_velocity = jacobians @ self.data.qvel * PERIOD
        parts = [self._fingers]
        if object_site:
            positions = object_site.xpos, object_site.xpos - gripper.xpos
            angles, relative = _compute_euler_angles(object_site.xmat), object_velocity - velocity
            parts = [*positions, self._fingers, angles, relative, angular_velocity]
        parts = [gripper.xpos, *parts, velocity, self._finger_rates * PERIOD]
        return {
            "observation": np.concatenate(parts),
            "achieved_goal": (object_site or gripper).xpos.copy(),
            "desired_goal": np.array(self.goal, float),
        }
