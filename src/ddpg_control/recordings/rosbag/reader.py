"""Reads a bag from all of its storage files, even if metadata.yaml does not list them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ddpg_control.errors import InputError
from ddpg_control.files import read_yaml
from ddpg_control.recordings.rosbag.fields import split_field
from ddpg_control.recordings.rosbag.storage import STORAGE_SUFFIXES, Storage, is_storage
from ddpg_control.recordings.rosbag.topic import Batch, Declaration, Topic
from ddpg_control.text import escape_controls

METADATA_FILE = "metadata.yaml"
CLOCK_RESET_NS = 10**9
"""A topic's log time that decreases by more than this indicates a reset of the recorder's clock."""
SPLIT_SUFFIX = r"(_\d{1,4})?\.\w+(\.zstd)?$"
TopicFilter = Callable[[str, str], bool]
"""Whether to decode a topic, given its name and message type."""


@dataclass
class Bag:
    source: str
    """The path, with control characters escaped."""
    topics: list[Topic]
    findings: list[str] = field(default_factory=list)

    @property
    def message_count(self) -> int:
        return sum(topic.message_count for topic in self.topics)

    @property
    def listing(self) -> str:
        topics = sorted(self.topics, key=lambda topic: topic.name)
        lines = "".join(f"\n  {t.name} ({t.msgtype}): {t.message_count}" for t in topics)
        return (
            f"It holds {self.message_count} messages{':' if topics else ' and no topics'}" + lines
        )

    def find_topics(self, suffix: str, msgtype: str) -> list[Topic]:
        return [t for t in self.topics if t.name.endswith(suffix) and t.msgtype == msgtype]


def matches_topic(types_by_suffix: dict[str, str], name: str, msgtype: str) -> bool:
    return any(
        name.endswith(suffix) and msgtype == each for suffix, each in types_by_suffix.items()
    )


def is_same_topic(name: str, other: str) -> bool:
    return name.strip("/") == other.strip("/")


def _read_first_log_time(path: Path) -> int:
    storage = Storage(path, lambda declaration: Topic(declaration, is_selected=True))
    return next((log_time for _, log_time, _ in storage), 0)


class Metadata(NamedTuple):
    """Optional. It identifies the bag's files, and reveals missing messages."""

    message_count: int
    names: list[str]


def _read_metadata(directory: Path) -> Metadata | None:
    try:
        information = read_yaml(directory / METADATA_FILE)["rosbag2_bagfile_information"]
        names = [Path(name).name for name in information["relative_file_paths"]]
        return Metadata(int(information["message_count"]), names)
    except (InputError, LookupError, TypeError, ValueError):
        return None


def _get_stem(name: str) -> str:
    """The stem that all splits of one recording share."""
    return re.sub(SPLIT_SUFFIX, "", name)


def _list_storage_files(
    directory: Path, metadata: Metadata | None, findings: list[str]
) -> list[Path]:
    """In recorded order: by the recorder's numbering, or by time if files were renamed."""
    files = {file.name: file for file in sorted(directory.iterdir()) if is_storage(file)}
    if not files:
        bags = {
            file.parent.name for file in directory.glob("*/*") if file.suffix in STORAGE_SUFFIXES
        }
        hint = (
            f"name one of the bags in it: {', '.join(sorted(bags))}" if bags else "check the path"
        )
        raise InputError(
            escape_controls(f"{directory}: contains no .mcap, .db3 or .bag file; {hint}")
        )
    declared = metadata.names if metadata else []
    if missing := [name for name in declared if not {name, f"{name}.zstd"} & set(files)]:
        findings.append(
            f"{METADATA_FILE} names {', '.join(missing)}, not found; read {', '.join(files)}."
        )
    elif declared:
        stems = set(map(_get_stem, declared))
        # A split created after the metadata has the same stem, and a number.
        splits = (name for name in files if re.search(r"_\d+\.", name) and _get_stem(name) in stems)
        members = {*splits, *declared, *(f"{name}.zstd" for name in declared)}
        for unrelated in [name for name in files if not {name, f"{name}.zstd"} & members]:
            findings.append(
                f"{files.pop(unrelated).name} is not of this recording; name it to read it."
            )
    for name in list(files):  # Playing a compressed bag leaves a decompressed copy of each file.
        files.pop(f"{name}.zstd", None)
    if len(set(map(_get_stem, files))) > 1:
        return sorted(files.values(), key=_read_first_log_time)
    return sorted(files.values(), key=lambda file: (len(file.name.removesuffix(".zstd")), file))


def _add_until_reset(batch: Batch, offset_ns: int) -> int:
    """Add messages to their topics up to the first clock reset, and return their number."""
    log_times, end = batch.log_times + offset_ns, len(batch.log_times)
    topic_indices = {topic: np.flatnonzero(batch.topics == topic) for topic in set(batch.topics)}
    for topic, indices in topic_indices.items():
        decreases = -np.diff(
            batch.log_times[indices] + float(offset_ns), prepend=float(topic.last_log_time)
        )
        end = int(indices[decreases > CLOCK_RESET_NS].min(initial=end))
    for topic, indices in topic_indices.items():
        if len(indices := indices[indices < end]):
            topic.add_messages(log_times[indices], batch.messages[indices].tolist())
    return end


def _read_bag(path: Path, topic_filter: TopicFilter, fields: Sequence[str]) -> Bag:
    topics: dict[tuple[str, str], Topic] = {}

    def declare(declaration: Declaration) -> Topic:
        name = escape_controls(declaration.name)
        msgtype = escape_controls(re.sub(r"^(\w+)/(\w+)$", r"\1/msg/\2", declaration.msgtype))
        topic_fields = [field for field in fields if is_same_topic(name, split_field(field)[0])]
        topic = Topic(
            declaration._replace(name=name, msgtype=msgtype),
            topic_filter(name, msgtype),
            topic_fields,
        )
        return topics.setdefault((name, msgtype), topic)

    if not path.is_file() and not path.is_dir():
        raise InputError(
            escape_controls(f"{path}: no such bag; give its directory or its storage file")
        )
    findings: list[str] = []
    metadata = _read_metadata(path) if path.is_dir() else None
    files = _list_storage_files(path, metadata, findings) if path.is_dir() else [path]
    truncated = []
    offset_ns = reset_count = 0
    for file in files:
        for batch in (storage := Storage(file, declare)).read_batches():
            while (added_count := _add_until_reset(batch, offset_ns)) < len(batch.log_times):
                batch = Batch(*(column[added_count:] for column in batch))
                last_log_time = max(topic.last_log_time for topic in topics.values())
                offset_ns = last_log_time - int(batch.log_times[0]) + CLOCK_RESET_NS // 1000
                reset_count += 1
        if storage.unread_bytes is not None:
            truncated.append(file)
            findings.append(
                f"{file.name} was never closed, as when a recorder is killed. It was read up to "
                f"its last complete record, {storage.unread_bytes} bytes from its end."
            )
    if reset_count:
        findings.append(f"Log time jumps back {reset_count} time(s); the parts were concatenated.")
    bag = Bag(escape_controls(str(path)), list(topics.values()), findings)
    if metadata and truncated and metadata.message_count > bag.message_count:
        raise InputError(
            f"{escape_controls(str(truncated[0]))}: truncated: {bag.message_count} of "
            f"{metadata.message_count} messages are left. "
            "Copy it again, or name this file instead of its directory to read "
            "what is left"
        )
    if metadata and metadata.message_count != bag.message_count:
        findings.append(
            f"{METADATA_FILE} counts {metadata.message_count} messages; "
            f"there are {bag.message_count}."
        )
    if not metadata and path.is_dir() and files[0].suffix != ".bag":
        findings.append(f"{METADATA_FILE} is missing or unreadable; every storage file was read.")
    return bag


def read_bag(path: Path, topic_filter: TopicFilter, fields: Sequence[str] = ()) -> Bag:
    """Count every message, and decode `fields` and the topics that `topic_filter` selects.

    Raises:
        InputError: if the bag is missing, unreadable, corrupt or truncated.
    """
    try:
        return _read_bag(path.parent if path.name == METADATA_FILE else path, topic_filter, fields)
    except (OSError, OverflowError) as error:
        raise InputError(escape_controls(f"{path}: cannot be read: {error}")) from error
