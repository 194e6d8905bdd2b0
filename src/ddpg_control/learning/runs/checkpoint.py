"""The complete state of a training in one file, which is replaced atomically."""

from pathlib import Path

from ddpg_control.errors import InputError
from ddpg_control.files import read_bytes
from ddpg_control.learning.runs.training import Training
from ddpg_control.policy import archive

FORMAT = 1
SIZE_LIMIT = 4 * 2**30


def save(training: Training, path: Path) -> None:
    archive.save_archive(path, "checkpoint", FORMAT, *training.get_state())


def restore(training: Training, path: Path) -> None:
    """Raises: InputError if `path` is corrupt, exceeds `SIZE_LIMIT` or has other settings."""
    header, arrays = archive.unpack_archive(
        read_bytes(path, SIZE_LIMIT), "checkpoint", FORMAT, path
    )
    try:
        training.restore_state(header, arrays)
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path}: written with other settings than those of this run") from error
