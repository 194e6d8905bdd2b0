"""Reads the actions and states of a LeRobot dataset of format 2 or 3, without LeRobot."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field, JsonValue, ValidationError

from ddpg_control.errors import InputError
from ddpg_control.files import read_bytes
from ddpg_control.recordings.servo.log import MAX_SAMPLES
from ddpg_control.text import escape_controls

INFO_FILE, MAX_INFO_BYTES = Path("meta", "info.json"), 2**22
FEATURE_PREFIXES = ("action", "observation.state")
INDEX_COLUMNS = ("episode_index", "frame_index")
GIT_LFS_HEADER = b"version https://git-lfs"


class Feature(BaseModel):
    dtype: str
    names: JsonValue = None


class DatasetInfo(BaseModel):
    fps: float = Field(ge=1, le=10_000)
    features: dict[str, Feature]


class Dataset(NamedTuple):
    time: np.ndarray
    """Seconds, with the episodes concatenated."""
    columns: dict[str, np.ndarray]
    """One for each entry of a feature, such as `action[elbow_flex.pos]`."""
    restart_times: np.ndarray


def find_dataset_root(path: Path) -> Path | None:
    """The dataset that `path` is, or whose meta/info.json it is."""
    root = path.parent.parent if path.name == INFO_FILE.name else path
    return root if (root / INFO_FILE).is_file() else None


def _flatten_names(names: JsonValue) -> list[str]:
    """Entry names are stored as a list, a nested list, or a mapping such as {"motors": [...]}."""
    if isinstance(names, dict):
        return _flatten_names(list(names.values()))
    if isinstance(names, list):
        return [name for entry in names for name in _flatten_names(entry)]
    return [names] if isinstance(names, str) else []


def _read_parquet(path: Path, names: list[str]) -> dict[str, np.ndarray]:
    """The columns `names`, each in shape [row, entry]."""
    from arro3.core import DataType, list_flatten
    from arro3.io import read_parquet

    with path.open("rb") as file:
        if file.read(len(GIT_LFS_HEADER)) == GIT_LFS_HEADER:
            raise ValueError("it is a Git LFS pointer; run `git lfs pull` in the dataset")
    batches: dict[str, list[np.ndarray]] = {name: [] for name in names}
    for batch in read_parquet(path):
        for name in names:
            column = batch.column(name)
            values = column if DataType.is_numeric(column.type) else list_flatten(column)
            batches[name].append(values.to_numpy().astype(float).reshape(batch.num_rows, -1))
    return {name: np.concatenate(arrays) for name, arrays in batches.items()}


def read_dataset(root: Path) -> Dataset:
    """Read every episode. Videos are not needed.

    Raises:
        InputError: A file is missing or invalid, or the dataset has over `MAX_SAMPLES` frames.
    """
    try:
        info = DatasetInfo.model_validate_json(read_bytes(root / INFO_FILE, MAX_INFO_BYTES))
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise InputError(escape_controls(f"{root / INFO_FILE}: {key}: {first['msg']}")) from error
    features = {
        name: feature
        for name, feature in info.features.items()
        if name.startswith(FEATURE_PREFIXES) and feature.dtype.startswith(("float", "int"))
    }
    if not (paths := sorted(root.glob("data/**/*.parquet"))):
        raise InputError(escape_controls(f"{root}: has no Parquet file under data/"))
    names, parts, frame_count = [*INDEX_COLUMNS, *features], [], 0
    for path in paths:
        try:
            parts.append(part := _read_parquet(path, names))
            if any(part[name].shape[1] != parts[0][name].shape[1] for name in names):
                raise ValueError(f"its features differ in length from those of {paths[0].name}")
        except ImportError:
            raise
        except Exception as error:  # arro3 raises plain `Exception` for an invalid file.
            raise InputError(escape_controls(f"{path}: cannot be read: {error}")) from error
        if (frame_count := frame_count + len(part["frame_index"])) > MAX_SAMPLES:
            raise InputError(escape_controls(f"{root}: exceeds the limit of {MAX_SAMPLES} frames"))
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in names}
    episodes, frames = (arrays[name][:, 0] for name in INDEX_COLUMNS)
    order = np.lexsort((frames, episodes))
    columns = {}
    for name, feature in features.items():
        entries, width = _flatten_names(feature.names), arrays[name].shape[1]
        for index in range(width):
            entry = entries[index] if len(entries) == width else index
            columns[escape_controls(f"{name}[{entry}]")] = arrays[name][order, index]
    time = np.arange(frame_count) / info.fps
    is_restart = (np.diff(episodes[order]) != 0) | (np.diff(frames[order]) != 1)
    return Dataset(time, columns, time[1:][is_restart])
