"""Reads one storage file. Its format is detected from its magic bytes, not from its name."""

import shutil
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import zstandard

from ddpg_control.errors import InputError
from ddpg_control.recordings.rosbag.mcap_file import BLOCK_BYTES, McapFile
from ddpg_control.recordings.rosbag.topic import (
    MAX_MESSAGE_BYTES,
    Batch,
    CorruptionError,
    Declaration,
    Messages,
    Topic,
    TopicFactory,
)
from ddpg_control.text import escape_controls

MCAP_MAGIC, SQLITE_MAGIC, ROS1_MAGIC, ZSTD_MAGIC = b"\x89MCA", b"SQLi", b"#ROS", b"\x28\xb5\x2f\xfd"
STORAGE_SUFFIXES = (".mcap", ".db3", ".bag", ".zstd")
BATCH_SIZE = 1024
JOURNAL_SUFFIXES = ("-wal", "-journal")


def _read_magic(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(MCAP_MAGIC))


def is_storage(path: Path, *other_magics: bytes) -> bool:
    """A corrupt file is detected by its suffix, so that it causes an error and is not skipped."""
    if path.name.startswith(".") or not path.is_file():
        return False
    magics = MCAP_MAGIC, SQLITE_MAGIC, ROS1_MAGIC, *other_magics
    return path.suffix in STORAGE_SUFFIXES or _read_magic(path) in magics


@contextmanager
def _prepare_file(path: Path) -> Iterator[Path]:
    """Yield `path`, or a temporary copy if it is compressed or has a journal to replay."""
    journals = [suffix for suffix in JOURNAL_SUFFIXES if Path(f"{path}{suffix}").exists()]
    if _read_magic(path) != ZSTD_MAGIC and not journals:
        yield path
        return
    with TemporaryDirectory() as directory:
        copy, max_bytes = Path(directory, "bag"), shutil.disk_usage(directory).free // 2
        if _read_magic(path) == ZSTD_MAGIC:
            with zstandard.open(path) as compressed, copy.open("wb") as decompressed:
                while decompressed.write(compressed.read(BLOCK_BYTES)):
                    if decompressed.tell() > max_bytes:
                        raise InputError(
                            f"{escape_controls(str(path))}: decompresses to over half of the free "
                            f"space in {copy.parents[1]}; set TMPDIR to a larger disk"
                        )
        else:
            for suffix in ("", *journals):
                shutil.copyfile(f"{path}{suffix}", f"{copy}{suffix}")
            with closing(sqlite3.connect(copy)) as database:
                database.execute("PRAGMA journal_mode = DELETE")
        yield copy


def _read_sqlite(path: Path, declare: TopicFactory) -> Messages:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as database:
        definitions = {}
        if database.execute("PRAGMA table_info(message_definitions)").fetchall():  # From Iron on.
            query = "SELECT topic_type, encoded_message_definition FROM message_definitions"
            definitions = dict(database.execute(query))
        topics = {}
        for key, name, msgtype in database.execute("SELECT id, name, type FROM topics"):
            if not (isinstance(key, int) and isinstance(name, str) and isinstance(msgtype, str)):
                raise CorruptionError("a row of its topics table has no valid id, name or type")
            topics[key] = declare(
                Declaration(name, msgtype, False, str(definitions.get(msgtype, "")))
            )
        ids = ",".join(str(key) for key, topic in topics.items() if topic.is_selected)
        rows = database.execute(
            f"SELECT topic_id, CAST(timestamp AS INTEGER), CASE WHEN topic_id IN ({ids}) "
            f"AND length(data) <= {MAX_MESSAGE_BYTES} THEN CAST(data AS BLOB) END FROM messages"
        )
        for key, log_time, data in rows:
            if (topic := topics.get(key)) is None or log_time is None:
                raise CorruptionError("a message has no topic or no time")
            topic.message_count += 1
            if data is None:
                topic.malformed_count += topic.is_selected
            else:
                yield topic, log_time, data


def _read_ros1(path: Path, declare: TopicFactory) -> Messages:
    from rosbags.rosbag1 import Reader, ReaderError

    try:
        with Reader(path) as bag:
            topics = {
                conn.id: declare(Declaration(conn.topic, conn.msgtype, True, conn.msgdef.data))
                for conn in bag.connections
            }
            for conn in bag.connections:
                topics[conn.id].message_count += conn.msgcount
            if selected := [conn for conn in bag.connections if topics[conn.id].is_selected]:
                for conn, log_time, data in bag.messages(selected):
                    yield topics[conn.id], log_time, data
    except (ReaderError, AssertionError, LookupError) as error:
        raise CorruptionError(
            f"{str(error).rstrip('.')}; `rosbag reindex` may repair it"
        ) from error


def _group_into_batches(messages: Messages) -> Iterator[Batch]:
    """Group single messages into batches, and drop empty batches."""
    for item_type, group in groupby(messages, type):
        while items := list(islice(group, 1 if item_type is Batch else BATCH_SIZE)):
            batch = (
                items[0]
                if isinstance(items[0], Batch)
                else Batch.from_rows(*zip(*items, strict=True))
            )
            if len(batch.log_times):
                yield batch


class Storage:
    """Iterates over a file's messages. Corruption raises an `InputError` that names the file."""

    def __init__(self, path: Path, declare: TopicFactory) -> None:
        self._path, self._declare = path, declare
        self.unread_bytes: int | None = None
        """If the file was never closed: the number of bytes after its last complete record."""

    def __iter__(self) -> Iterator[tuple[Topic, int, bytes]]:
        for topics, log_times, messages in self.read_batches():
            yield from zip(topics, log_times.tolist(), messages, strict=True)

    def read_batches(self) -> Iterator[Batch]:
        decompressor = zstandard.ZstdDecompressor()
        try:
            with _prepare_file(self._path) as path:
                for batch in _group_into_batches(self._read_messages(path)):
                    if batch.messages[0].startswith(ZSTD_MAGIC):  # Then all are compressed.
                        batch.messages[:] = [
                            decompressor.stream_reader(data).read(MAX_MESSAGE_BYTES)
                            for data in batch.messages
                        ]
                    yield batch
        except InputError:
            raise
        except (
            CorruptionError,
            sqlite3.Error,
            struct.error,
            zstandard.ZstdError,
            EOFError,
            RuntimeError,
            ValueError,
        ) as error:
            raise InputError(
                escape_controls(f"{self._path}: not a readable rosbag: {error}. ")
                + "Copy it again from its source, or record it again"
            ) from error

    def _read_messages(self, path: Path) -> Messages:
        magic = _read_magic(path)
        if magic == MCAP_MAGIC:
            yield from (file := McapFile(path, self._declare))
            self.unread_bytes = file.unread_bytes
        elif magic == SQLITE_MAGIC:
            yield from _read_sqlite(path, self._declare)
        elif magic == ROS1_MAGIC:
            yield from _read_ros1(path, self._declare)
        else:
            raise CorruptionError(
                "it is not MCAP, SQLite or a ROS 1 bag" if magic else "it is empty"
            )
