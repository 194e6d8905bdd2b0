"""MuJoCo functions that the ground robot's and the joint's simulations share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mujoco
import numpy as np

from ddpg_control.errors import InputError

DIVERGENCE_WARNING = int(mujoco.mjtWarning.mjWARN_BADQACC)


@contextmanager
def translate_load_errors(file: Path) -> Iterator[None]:
    """Raise `InputError` if the MJCF `file` is missing, or if MuJoCo rejects it in the block."""
    if not file.is_file():
        raise InputError(f"{file}: no such file; 'mjcf.file' is relative to the robot file")
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{file}: MuJoCo cannot load it: {reason}") from error


def get_moment_arms(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    """Return `data.actuator_moment` as a dense matrix [actuator, degree of freedom]."""
    moment_arms = np.zeros((model.nu, model.nv))
    indices = data.moment_rownnz, data.moment_rowadr, data.moment_colind
    mujoco.mju_sparse2dense(moment_arms, data.actuator_moment, *indices)
    return moment_arms
