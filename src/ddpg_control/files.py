"""Size-limited reading of user files, and atomic writing that overwrites nothing by accident."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, YAMLError

from ddpg_control.errors import InputError, RunError

PARAMS_DIRECTORY = Path(__file__).parent / "share" / "params"
SIM_MODELS_DIRECTORY = Path(__file__).parent / "share" / "sim_models"
MAX_YAML_BYTES, MAX_YAML_DEPTH = 2**18, 32


def read_bytes(path: Path, limit: int) -> bytes:
    """Read `path`. Raises `InputError` if it is unreadable or larger than `limit` bytes."""
    try:
        if not path.is_file():
            raise InputError(f"{path}: no such file; check the path")
        if path.stat().st_size > limit:
            raise InputError(f"{path}: larger than the limit of {limit / 2**20:g} MiB for its type")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error


def _is_within_limits(root: Node, max_size: int) -> bool:
    """Whether a document is within the limits after alias expansion, which may be infinite."""
    remaining_size, nodes = max_size, [(root, 0)]
    while nodes:
        node, depth = nodes.pop()
        remaining_size -= len(node.value)
        if remaining_size < 0 or depth > MAX_YAML_DEPTH:
            return False
        if not isinstance(node, ScalarNode):
            children = chain(*node.value) if isinstance(node, MappingNode) else node.value
            nodes += [(child, depth + 1) for child in children]
    return True


def parse_yaml(text: bytes | str, source: object, max_size: int = MAX_YAML_BYTES) -> dict[str, Any]:
    """Parse a YAML 1.2 mapping, in which `1e-3` is a number and a duplicate key is an error.

    Raises:
        InputError: `text` is invalid, over the limits or not a mapping. It names `source`.
    """
    yaml = YAML(typ="safe", pure=True)
    try:
        root = yaml.compose(text)
        is_within_limits = root is None or _is_within_limits(root, max_size)
        content = yaml.constructor.construct_document(root) if root and is_within_limits else None
    except (YAMLError, RecursionError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{source}: not valid YAML: {' '.join(str(error).split())}") from error
    if not is_within_limits:
        raise InputError(
            f"{source}: past the limit of {max_size // 2**10} KiB or {MAX_YAML_DEPTH} "
            "levels, with its aliases written out"
        )
    if not isinstance(content, dict):
        raise InputError(f"{source}: expected YAML lines of the form 'name: value'")
    return content


def read_yaml(path: Path) -> dict[str, Any]:
    return parse_yaml(read_bytes(path, MAX_YAML_BYTES), path)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that atomically replaces `path`. Raises `RunError` on I/O errors."""
    # Removing a directory also removes the writer's temporary files, and those of a killed run.
    directory = path.with_name(f".partial.{path.name}")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        try:
            yield (temporary_path := directory / path.name)
            temporary_path.chmod(directory.stat().st_mode & 0o666)
            with temporary_path.open("rb") as file:
                os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            shutil.rmtree(directory, ignore_errors=True)
    except OSError as error:
        raise RunError(f"{path}: cannot be written: {error.strerror or error}") from error


def write_atomic(path: Path, content: bytes | str) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)


def write_yaml(path: Path, content: dict[str, Any]) -> None:
    yaml = YAML(typ="rt", pure=True)
    with replace_atomically(path) as temporary_path:
        yaml.dump(content, temporary_path)


def check_output_file(path: Path) -> Path:
    """Return `path`, or raise `InputError` if it exists. Call it before long computations."""
    try:
        path.lstat()
    except FileNotFoundError:
        return path
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error
    raise InputError(f"{path} already exists; choose another name, or delete it first")


def create_output_directory(path: Path | None, stem: str) -> Path:
    """Create an empty directory: `path`, or else the first unused `runs/STEM-N`.

    Raises:
        InputError: `path` is not empty, or the directory cannot be created.
    """
    try:
        if path is not None:
            path.mkdir(parents=True, exist_ok=True)
            if any(path.iterdir()):
                raise InputError(f"{path} is not empty; choose another directory, or delete it")
            return path
        for number in count(1):
            try:
                (directory := Path("runs", f"{stem}-{number}")).mkdir(parents=True)
                break
            except FileExistsError:
                continue
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be created: {error.strerror}") from error
    return directory
