"""Arrays with a JSON header in one checksummed safetensors blob: policies and checkpoints."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from ddpg_control.errors import InputError
from ddpg_control.files import replace_atomically
from ddpg_control.schema import check_format


def _compute_checksum(header: object, arrays: Mapping[str, np.ndarray]) -> int:
    crc = zlib.crc32(json.dumps(header).encode())
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), crc)
        crc = zlib.crc32(array.reshape(-1).view(np.uint8).data, crc)
    return crc


def _prepare_archive(
    kind: str, version: int, header: object, arrays: Mapping[str, np.ndarray]
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    crc = _compute_checksum(header, contiguous)
    metadata = {"kind": kind, "format": version, "crc32": crc, "header": header}
    # One metadata entry, since safetensors writes several in no fixed order.
    return contiguous, {"ddpg_control": json.dumps(metadata)}


def pack_archive(
    kind: str, version: int, header: object, arrays: Mapping[str, np.ndarray]
) -> bytes:
    """Serialize `arrays` and the JSON-compatible `header`, tagged with `kind` and `version`."""
    return safetensors.numpy.save(*_prepare_archive(kind, version, header, arrays))


def save_archive(
    path: Path, kind: str, version: int, header: object, arrays: Mapping[str, np.ndarray]
) -> None:
    """Write the output of `pack_archive` to `path`, atomically and without copying the arrays."""
    contiguous, metadata = _prepare_archive(kind, version, header, arrays)
    with replace_atomically(path) as temporary_path:
        try:
            safetensors.numpy.save_file(contiguous, temporary_path, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from error


def unpack_archive(
    data: bytes, kind: str, version: int, source: object
) -> tuple[Any, dict[str, np.ndarray]]:
    """The header and arrays of a `kind` archive of format `version` or older.

    Raises:
        InputError: `data` is corrupt, of another kind or of a newer format. It names `source`.
    """
    try:
        arrays = safetensors.numpy.load(data)
        index = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        metadata = json.loads(index["__metadata__"]["ddpg_control"])
        stored_kind, stored_version, crc, header = (
            metadata[key] for key in ("kind", "format", "crc32", "header")
        )
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{source}: truncated, corrupt or not a ddpg_control {kind}") from error
    if stored_kind != kind:
        raise InputError(f"{source}: this is a {stored_kind}, and a {kind} is needed")
    check_format(stored_version, version, source)
    if crc != _compute_checksum(header, arrays):
        raise InputError(f"{source}: corrupt {kind}: its checksum does not match")
    return header, arrays
