"""The Fetch tasks' features and symmetries, for the learner."""

from dataclasses import replace
from functools import partial

import numpy as np

from ddpg_control.sim.fetch_env import EPISODE_STEPS, PERIOD, TOLERANCE, FetchEnv
from ddpg_control.sim.fetch_script import SCRIPTED_CONTROLLERS
from ddpg_control.sim.gym_task import describe_env
from ddpg_control.sim.task import Features, Mirror, Rotation, Task

REACH_LAYOUT = "PffVffPP"
OBJECT_LAYOUT = "PPVffAVAVffPP"
"""The parts of a flat observation: P a point, V a vector, A angles about the axes, f a finger."""
RELATIVE_VELOCITY, GRIPPER_VELOCITY = slice(14, 17), slice(20, 23)
"""In OBJECT_LAYOUT. The first is the object's velocity minus the second."""


def _build_transform(layout: str, transform: np.ndarray, center: np.ndarray) -> Rotation:
    """The affine map of observations and actions for a 3×3 world `transform` about `center`.

    The object is symmetric, so its small angles transform like its angular velocity.
    """
    size = sum(1 if part == "f" else 3 for part in layout)
    matrix, offset, action, index = np.eye(size), np.zeros(size), np.eye(4), 0
    for part in layout:
        rows = slice(index, index := index + (1 if part == "f" else 3))
        if part != "f":
            matrix[rows, rows] = transform * (np.linalg.det(transform) if part == "A" else 1)
        if part == "P":
            offset[rows] = center - center @ transform
    action[:3, :3] = transform
    return Rotation(matrix, offset, action)


def create_fetch_task(name: str, relative: bool = False, point_object: bool = False) -> Task:
    """Create the task. With `relative`, the features omit absolute positions on the table.

    With `point_object`, they omit the object's rotation, and add its velocity in the world frame.
    """
    env = FetchEnv(name)
    task = describe_env(name, env, partial(FetchEnv, name), EPISODE_STEPS)
    scene = env.scene
    layout = OBJECT_LAYOUT if scene.object_position else REACH_LAYOUT
    kinds = np.array([kind for part in layout for kind in ("f" if part == "f" else part * 3)])
    is_feature = (kinds != "f") | scene.can_grasp
    is_feature[-6:-3] = False  # The achieved goal repeats a part of the observation.
    if relative:
        is_feature[[0, 1, 3, 4] if scene.object_position else [0, 1, 2]] = False
    identity = np.eye(len(is_feature))
    matrix = identity[:, is_feature]
    if point_object and scene.object_position:
        is_feature[:2] |= bool(scene.goal_x_offset)  # A strike depends on the remaining reach.
        velocity = identity[:, RELATIVE_VELOCITY] + identity[:, GRIPPER_VELOCITY]
        matrix = np.hstack([identity[:, is_feature & (kinds != "A")], velocity])
    build_transform = partial(_build_transform, layout, center=env.home)
    mirror = build_transform(np.diag([1.0, -1, 1]))
    rotations = [build_transform(np.diag([-1.0, -1, 1]))]
    if not scene.can_grasp:  # Closed fingers are about as wide as they are deep.
        rotations.append(build_transform(np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]])))
    return replace(
        task,
        spec=task.spec.model_copy(update={"period": PERIOD}),
        features=Features.from_matrix(matrix),
        mirror=Mirror(mirror.matrix.diagonal(), mirror.offset, mirror.action_matrix.diagonal()),
        rotations=() if scene.goal_x_offset else tuple(rotations),
        goals=task.goals and task.goals._replace(tolerance=TOLERANCE, supports_difficulty=True),
        scripted_controller=SCRIPTED_CONTROLLERS.get(name),
        gripper_slice=slice(0, 3) if scene.object_position else None,
    )
