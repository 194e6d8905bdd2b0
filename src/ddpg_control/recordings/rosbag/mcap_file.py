"""Reads MCAP files sequentially, so that an unfinished file is read up to its last record.

The format is at https://mcap.dev/spec. This reader seeks past unselected messages and builds no
object for the others. On 200,000 odometry messages of which half are selected, the `mcap` library
takes 1.7 times the CPU time, with checksums verified by both, and `rosbags` 1.3 times.
"""

import io
import struct
import zlib
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import lz4.frame
import numpy as np
import zstandard

from ddpg_control.recordings import BAG_FORMAT_VERSION, METADATA_RECORD_NAME
from ddpg_control.recordings.rosbag.topic import (
    MAX_MESSAGE_BYTES,
    Batch,
    CorruptionError,
    Declaration,
    Messages,
    Topic,
    TopicFactory,
)
from ddpg_control.schema import check_format
from ddpg_control.text import escape_controls

MAGIC = b"\x89MCAP0\r\n"
MAX_RECORD_BYTES = 2**28
SCHEMA, CHANNEL, MESSAGE, CHUNK, STATISTICS, METADATA, DATA_END = 3, 4, 5, 6, 11, 12, 15
RECORD_HEADER, MESSAGE_HEADER = struct.Struct("<BQ"), struct.Struct("<H4xq8x")
HEADER_DTYPE = np.dtype(
    [("record", "V9"), ("channel", "<u2"), ("_", "V4"), ("log_time", "<i8"), ("__", "V8")]
)
"""The bytes of a message record that precede its data."""
MIN_BATCH_SIZE, MAX_BATCH_SIZE = 32, 8192
FOOTER, FOOTER_OPCODE = struct.Struct("<BQQQI"), 2
BLOCK_BYTES = 2**20


def _read_string(record: bytes, offset: int) -> tuple[str, int]:
    end = offset + 4 + struct.unpack_from("<I", record, offset)[0]
    return record[offset + 4 : end].decode(), end


def _unpack_chunk(record: bytes) -> bytes | None:
    """The chunk's decompressed records, or None if they fail the checksum."""
    size, checksum = struct.unpack_from("<QI", record, 16)
    compression, offset = _read_string(record, 28)
    if size > MAX_RECORD_BYTES:
        raise CorruptionError(f"a chunk exceeds the limit of {MAX_RECORD_BYTES // 2**20} MiB")
    compressed = io.BytesIO(record)
    compressed.seek(offset + 8)
    if compression == "zstd":
        content = zstandard.ZstdDecompressor().stream_reader(compressed).read(size)
    elif compression == "lz4":
        content = lz4.frame.open(compressed).read(size)
    elif not compression:
        content = compressed.read(size)
    else:
        raise CorruptionError(f"unknown compression {compression[:20]!r}")
    return content if len(content) == size and checksum in (0, zlib.crc32(content)) else None


def _scan_messages(content: bytes, offset: int) -> list[int]:
    """The start offsets of consecutive complete messages of valid size, and the last one's end."""
    bounds, unpack = [offset], RECORD_HEADER.unpack_from
    header_size, min_size = RECORD_HEADER.size, MESSAGE_HEADER.size
    with suppress(struct.error):  # The end of the chunk.
        for _ in range(MAX_BATCH_SIZE):
            opcode, size = unpack(content, offset)
            if opcode != MESSAGE or not min_size <= size <= MAX_MESSAGE_BYTES:
                break
            offset += header_size + size
            bounds.append(offset)
    return bounds if offset <= len(content) else bounds[:-1]


def _is_zero_tail(stream: BinaryIO) -> bool:
    return not any(block.strip(b"\0") for block in iter(lambda: stream.read(BLOCK_BYTES), b""))


class McapFile:
    def __init__(self, path: Path, declare: TopicFactory) -> None:
        self._path, self._declare = path, declare
        self._schemas = dict[int, tuple[str, str]]()
        """Each type's name and definition."""
        self._channels: dict[int, Topic] = {}
        self._message_count = 0
        self._is_own_bag = False
        self._data_end: int | None = None
        """The offset after the DataEnd record."""
        self.unread_bytes: int | None = None
        """If the file was never closed: the number of bytes after its last complete record."""

    def __iter__(self) -> Messages:
        size = self._path.stat().st_size
        with self._path.open("rb") as file:
            if (magic := file.read(len(MAGIC))) != MAGIC:
                raise CorruptionError(f"it begins with {magic!r}, not MCAP format 0's magic")
            file.seek(max(size - len(MAGIC), len(MAGIC)))
            is_closed = file.read() == MAGIC
            file.seek(len(MAGIC))
            yield from self._read_records(
                file, size - is_closed * len(MAGIC), may_be_truncated=not is_closed
            )
            if self._is_own_bag:
                self._check_summary(file, size, is_closed)

    def _check_summary(self, file: BinaryIO, size: int, is_closed: bool) -> None:
        """Verify the summary's checksum, so that every byte of a finished bag is covered by one."""
        footer_offset = size - len(MAGIC) - FOOTER.size
        file.seek(footer_offset)
        opcode, _, summary_offset, _, checksum = FOOTER.unpack(file.read(FOOTER.size))
        is_finished = is_closed or (opcode, summary_offset) == (FOOTER_OPCODE, self._data_end)
        if is_finished and not (
            is_closed
            and summary_offset == self._data_end
            and checksum == self._compute_crc(summary_offset, footer_offset + FOOTER.size - 4)
        ):
            raise CorruptionError("its index fails its checksum")

    def _read_chunk(self, content: bytes) -> Messages:
        """Read consecutive valid messages, which make up nearly all of a chunk, in batches.

        Any other record is passed to `_read_records`, which also diagnoses invalid messages.
        """
        stream, offset = io.BytesIO(content), 0
        while offset < len(content):
            bounds = _scan_messages(content, offset)
            if len(bounds) > MIN_BATCH_SIZE:
                yield self._read_batch(content, np.array(bounds))
                offset = bounds[-1]
            stream.seek(offset)
            size = int.from_bytes(
                content[bounds[-1] + 1 : bounds[-1] + RECORD_HEADER.size], "little"
            )
            offset = min(bounds[-1] + RECORD_HEADER.size + size, len(content))
            yield from self._read_records(stream, offset)

    def _read_batch(self, content: bytes, bounds: np.ndarray) -> Batch:
        """The selected messages among those delimited by `bounds`."""
        unaligned = np.ndarray(
            len(content) - HEADER_DTYPE.itemsize + 1, HEADER_DTYPE.str, content, strides=1
        )
        headers = unaligned[bounds[:-1]].view(HEADER_DTYPE)
        channels, inverse, counts = np.unique(
            headers["channel"], return_inverse=True, return_counts=True
        )
        if not set(channels.tolist()) <= self._channels.keys():
            raise CorruptionError("a message belongs to no topic")
        topics = [self._channels[channel] for channel in channels.tolist()]
        for topic, count in zip(topics, counts.tolist(), strict=True):
            topic.message_count += count
        self._message_count += len(headers)
        is_selected = np.array([topic.is_selected for topic in topics])[inverse]
        starts = (bounds[:-1] + HEADER_DTYPE.itemsize)[is_selected].tolist()
        ends = bounds[1:][is_selected].tolist()
        messages = [content[start:end] for start, end in zip(starts, ends, strict=True)]
        return Batch.from_rows(
            np.array(topics)[inverse[is_selected]], headers["log_time"][is_selected], messages
        )

    def _read_records(
        self, stream: BinaryIO, end: int, *, may_be_truncated: bool = False
    ) -> Messages:
        read, offset = stream.read, stream.tell()
        while offset + RECORD_HEADER.size <= end:
            opcode, size = RECORD_HEADER.unpack(read(RECORD_HEADER.size))
            if opcode == 0:  # A power failure can leave trailing zeros.
                if not _is_zero_tail(stream):
                    raise CorruptionError(f"there is no record at byte {offset}")
                break
            if offset + RECORD_HEADER.size + size > end:
                break
            if opcode == MESSAGE and size >= MESSAGE_HEADER.size:
                channel, log_time = MESSAGE_HEADER.unpack(read(MESSAGE_HEADER.size))
                if (topic := self._channels.get(channel)) is None:
                    raise CorruptionError("a message belongs to no topic")
                topic.message_count += 1
                self._message_count += 1
                if topic.is_selected and size <= MAX_MESSAGE_BYTES:
                    yield topic, log_time, read(size - MESSAGE_HEADER.size)
                else:
                    topic.malformed_count += topic.is_selected
                    stream.seek(size - MESSAGE_HEADER.size, io.SEEK_CUR)
            elif opcode not in (SCHEMA, CHANNEL, CHUNK, STATISTICS, METADATA, DATA_END):
                stream.seek(size, io.SEEK_CUR)
            elif size > MAX_RECORD_BYTES:
                raise CorruptionError(
                    f"a record exceeds the limit of {MAX_RECORD_BYTES // 2**20} MiB"
                )
            elif opcode == CHUNK:
                if (content := _unpack_chunk(read(size))) is None:
                    if may_be_truncated and _is_zero_tail(stream):
                        break  # The power failed while this chunk was being written.
                    raise CorruptionError("a chunk fails its checksum")
                yield from self._read_chunk(content)
            else:
                self._parse_record(opcode, read(size), offset)
            offset += RECORD_HEADER.size + size
        if may_be_truncated:
            self.unread_bytes = end - offset
        elif offset != end:
            raise CorruptionError(f"the record at byte {offset} does not fit in the file")

    def _parse_record(self, opcode: int, record: bytes, offset: int) -> None:
        if opcode == SCHEMA:
            msgtype, next_offset = _read_string(record, 2)
            definition = record[_read_string(record, next_offset)[1] + 4 :].decode(errors="replace")
            self._schemas[struct.unpack_from("<H", record)[0]] = msgtype, definition
        elif opcode == CHANNEL:
            channel, schema = struct.unpack_from("<HH", record)
            name, next_offset = _read_string(record, 4)
            encoding = _read_string(record, next_offset)[0]
            msgtype, definition = self._schemas.get(schema, ("unknown", ""))
            if encoding not in ("cdr", "ros1"):
                msgtype = f"{msgtype} as {encoding}"
            self._channels[channel] = self._declare(
                Declaration(name, msgtype, encoding == "ros1", definition)
            )
        elif opcode == METADATA:
            name, next_offset = _read_string(record, 0)
            if name == METADATA_RECORD_NAME:
                self._is_own_bag = True
                version = _read_string(record, _read_string(record, next_offset + 4)[1])[0]
                check_format(int(version), BAG_FORMAT_VERSION, escape_controls(str(self._path)))
        elif opcode == STATISTICS:
            if (expected := struct.unpack_from("<Q", record)[0]) > self._message_count:
                raise CorruptionError(
                    f"only {self._message_count} of its {expected} messages can be found"
                )
        else:
            self._data_end = offset + RECORD_HEADER.size + len(record)
            checksum = struct.unpack_from("<I", record)[0]
            if checksum and checksum != self._compute_crc(0, offset):
                raise CorruptionError("its data fails its checksum")

    def _compute_crc(self, start: int, end: int) -> int:
        checksum = 0
        with self._path.open("rb") as file:
            file.seek(start)
            while block := file.read(min(BLOCK_BYTES, end - file.tell())):
                checksum = zlib.crc32(block, checksum)
        return checksum
