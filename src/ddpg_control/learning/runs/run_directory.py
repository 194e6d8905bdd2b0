"""The files of a training run, and the record from which it is resumed."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from pydantic import Field

from ddpg_control.errors import InputError
from ddpg_control.files import read_yaml, write_yaml
from ddpg_control.learning.settings import RunConfig
from ddpg_control.schema import Schema, check_format

FORMAT = 1
CONFIG_FILE = "config.yaml"
POLICY_FILE = "policy.safetensors"
CHECKPOINT_FILE = "checkpoint.safetensors"
PROGRESS_FILE = "progress.json"
CURVE_FILE = "learning_curve.svg"


class RunRecord(Schema):
    """The contents of config.yaml: every input that determines a run's result."""

    format: int = FORMAT
    seed: int = Field(ge=0, lt=2**63)
    settings: RunConfig

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Raises: InputError if `directory` has no valid config.yaml."""
        path = directory / CONFIG_FILE
        if not path.exists():
            raise InputError(f"{directory} holds no run to resume: it has no {CONFIG_FILE}")
        values = read_yaml(path)
        check_format(values.get("format"), FORMAT, path)
        return cls.parse(values, path)

    def save(self, directory: Path) -> None:
        write_yaml(directory / CONFIG_FILE, self.model_dump(mode="json"))


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Lock `directory` until the block or the process exits. Raises InputError if it is locked."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"{directory} is in use by a run that is still active") from error
        yield
    finally:
        os.close(descriptor)
