"""The safetensors file of a learned residual, which a robot file names."""

from functools import cache
from pathlib import Path

import numpy as np

from ddpg_control.control.robot import ResidualFile
from ddpg_control.errors import InputError
from ddpg_control.files import read_bytes
from ddpg_control.models.history import HISTORY_SIZE
from ddpg_control.models.network import MAX_WIDTH
from ddpg_control.models.residual import Residual
from ddpg_control.policy import archive

KIND, FORMAT, MAX_BYTES = "learned model", 1, 16 * 2**20
HEADER_KEYS = ("max_time_constant", "scale", "error_ratio")


def save_residual(residual: Residual, path: Path) -> None:
    header = {key: getattr(residual, key) for key in HEADER_KEYS}
    weights = {f"weight.{index}": each for index, each in enumerate(residual.weights)}
    archive.save_archive(path, KIND, FORMAT, header, {"features": residual.features, **weights})


def load_residual(entry: ResidualFile | None) -> Residual | None:
    """Read the file of a robot's `learned_model` entry, if it has one.

    Raises:
        InputError: The file is missing or corrupt.
    """
    if entry is None:
        return None
    if not entry.file.is_file():
        raise InputError(
            f"{entry.file} is missing; copy it with the robot file, whose 'learned_model' names "
            "it, or delete that entry to simulate the parametric model alone"
        )
    return _unpack_residual(read_bytes(entry.file, MAX_BYTES), entry.file)


@cache
def _unpack_residual(data: bytes, source: Path) -> Residual:
    header, arrays = archive.unpack_archive(data, KIND, FORMAT, source)
    try:
        weights = tuple(arrays[f"weight.{index}"] for index in range(len(arrays) - 1))
        values = {key: float(header[key]) for key in HEADER_KEYS}
        residual = Residual(features=arrays["features"], weights=weights, **values)
        residual.compute_disturbance(np.zeros(HISTORY_SIZE), None)
        # The compiled forward pass checks no bounds.
        if residual.member_count < 2 or max(each.shape[1] for each in weights) > MAX_WIDTH:
            raise ValueError
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{source}: corrupt {KIND}: its layer sizes do not match") from error
    return residual
