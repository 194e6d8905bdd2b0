"""Makes gymnasium-robotics 1.4.2 work on MuJoCo 3.12 and later.

Its four joint accessors assert that a NumPy integer equals a MuJoCo enum, which is false in those
versions, so no stock Fetch task can be created. Its release 1.4.3 does not need this module.
"""

from functools import partial
from types import ModuleType

import mujoco
import numpy as np
from numpy.typing import ArrayLike


def _get_joint_field(
    field: str, _model: mujoco.MjModel, data: mujoco.MjData, name: str
) -> np.ndarray:
    return getattr(data.joint(name), field).copy()


def _set_joint_field(
    field: str, _model: mujoco.MjModel, data: mujoco.MjData, name: str, value: ArrayLike
) -> None:
    getattr(data.joint(name), field)[:] = value


def patch_joint_accessors(mujoco_utils: ModuleType) -> None:
    """Replace the accessors in `gymnasium_robotics.utils.mujoco_utils` with named access."""
    for field in "qpos", "qvel":
        setattr(mujoco_utils, f"get_joint_{field}", partial(_get_joint_field, field))
        setattr(mujoco_utils, f"set_joint_{field}", partial(_set_joint_field, field))
