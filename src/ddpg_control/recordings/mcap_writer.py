"""Writes an indexed, checksummed MCAP file that is valid after each write (https://mcap.dev/spec).

The `mcap` library keeps a chunk in memory until it is full, and `kill -9` would lose it. Here the
open chunk is uncompressed and grows in the file: its records are appended, and then its header is
rewritten to cover them. Between those two writes the new records are just outside the chunk, where
MCAP allows them too.
"""

import io
import os
import struct
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

CHUNK_HEADER = struct.Struct("<BQQQQIIQ")
MESSAGE_HEADER = struct.Struct("<BQHIQQ")
RECORD_HEADER_SIZE, CHECKSUM_SIZE = 9, 4
CHUNK_SIZE = 2**20
"""A chunk is closed when it exceeds this many bytes, or by `sync`."""


def _encode(*mcap_records: records.McapRecord) -> bytes:
    builder = RecordBuilder()
    for record in mcap_records:
        record.write(builder)
    return bytes(builder.end())


@dataclass
class _OpenChunk:
    offset: int
    content: bytearray = field(default_factory=bytearray)
    flushed_size: int = 0
    """The number of bytes of `content` that are in the file."""
    checksum: int = 0
    """The CRC-32 of the flushed content."""
    start_time: int = 0
    end_time: int = 0
    entries: dict[int, list[tuple[int, int]]] = field(default_factory=lambda: defaultdict(list))
    """For each channel, the log time and offset of its messages."""

    def encode_header(self) -> bytes:
        size = self.flushed_size
        length = CHUNK_HEADER.size - RECORD_HEADER_SIZE + size
        return CHUNK_HEADER.pack(
            Opcode.CHUNK, length, self.start_time, self.end_time, size, self.checksum, 0, size
        )


class McapWriter:
    """Messages must be added in order of log time. A channel must precede its messages.

    `flush`, `sync` and `close` may raise `OSError`. The first `flush` creates the file, and never
    overwrites an existing one.
    """

    def __init__(
        self,
        path: Path,
        header: records.Header,
        metadata: records.Metadata,
        schemas: Sequence[records.Schema],
    ) -> None:
        self._path, self._schemas = path, schemas
        self._channels: list[records.Channel] = []
        self._file: io.FileIO | None = None
        self._size = self._checksum = self._chunk_count = 0
        """These cover the bytes before the open chunk."""
        self._chunk_indexes = bytearray()
        self._metadata_indexes: list[records.MetadataIndex] = []
        self._preamble = self._commit(MCAP0_MAGIC + _encode(header)) + self._encode_metadata(
            metadata
        )
        self._chunk = _OpenChunk(self._size, bytearray(_encode(*schemas)))
        self.message_counts: Counter[int] = Counter()
        """The number of messages for each channel id."""
        self.start_time = self.end_time = 0
        """The earliest and latest log time, ns."""

    def add_channel(self, channel: records.Channel) -> None:
        self._channels.append(channel)
        self._chunk.content += _encode(channel)

    def add_message(self, channel_id: int, log_time: int, publish_time: int, data: bytes) -> None:
        chunk = self._chunk
        if not chunk.entries:
            chunk.start_time = log_time
        if not self.message_counts:
            self.start_time = log_time
        self.end_time = chunk.end_time = log_time
        self.message_counts[channel_id] += 1
        chunk.entries[channel_id].append((log_time, len(chunk.content)))
        length = MESSAGE_HEADER.size - RECORD_HEADER_SIZE + len(data)
        header = MESSAGE_HEADER.pack(Opcode.MESSAGE, length, channel_id, 0, log_time, publish_time)
        chunk.content += header + data

    def flush(self) -> None:
        """Write the buffered records to the kernel: all of them or, on a full disk, none."""
        self._flush_chunk()
        if self._chunk.flushed_size > CHUNK_SIZE:
            self._close_chunk()

    def sync(self) -> None:
        """Flush and fsync, to survive a power failure. No later write modifies these bytes."""
        self._flush_chunk()
        if self._chunk.entries:
            self._close_chunk()
        os.fsync(self._get_file().fileno())

    def close(self, metadata: records.Metadata, unused_channels: Sequence[records.Channel]) -> None:
        """Write the channels without messages, `metadata`, the data's checksum and the index."""
        self._flush_chunk()
        self._close_chunk()
        self._channels += unused_channels
        trailer = self._commit(_encode(*unused_channels)) + self._encode_metadata(metadata)
        trailer += self._commit(_encode(records.DataEnd(self._checksum)))
        self._append(trailer + self._encode_summary() + MCAP0_MAGIC)
        self._get_file().close()

    def _flush_chunk(self) -> None:
        chunk = self._chunk
        if data := bytes(chunk.content[chunk.flushed_size :]):
            has_header = chunk.flushed_size > 0
            chunk.flushed_size = len(chunk.content)
            chunk.checksum = zlib.crc32(data, chunk.checksum)
            if has_header:
                self._append(data)
                os.pwrite(self._get_file().fileno(), chunk.encode_header(), chunk.offset)
            else:
                self._append(self._preamble + chunk.encode_header() + data)
                self._preamble = b""

    def _close_chunk(self) -> None:
        """Write the index of each channel's messages after the chunk, and start another."""
        chunk = self._chunk
        if not chunk.content:
            return
        length = len(self._commit(chunk.encode_header() + chunk.content))
        offsets, indexes = {}, b""
        for channel, entries in chunk.entries.items():
            offsets[channel] = self._size
            indexes += self._commit(_encode(records.MessageIndex(channel, entries)))
        self._append(indexes)
        index = records.ChunkIndex(
            chunk_start_offset=chunk.offset,
            chunk_length=length,
            compression="",
            compressed_size=chunk.flushed_size,
            uncompressed_size=chunk.flushed_size,
            message_start_time=chunk.start_time,
            message_end_time=chunk.end_time,
            message_index_offsets=offsets,
            message_index_length=len(indexes),
        )
        self._chunk_indexes += _encode(index)
        self._chunk_count += 1
        self._chunk = _OpenChunk(self._size)

    def _encode_summary(self) -> bytes:
        """The summary section, its offsets and the footer."""
        statistics = records.Statistics(
            message_count=self.message_counts.total(),
            channel_message_counts=self.message_counts,
            message_start_time=self.start_time,
            message_end_time=self.end_time,
            schema_count=len(self._schemas),
            channel_count=len(self._channels),
            chunk_count=self._chunk_count,
            metadata_count=len(self._metadata_indexes),
            attachment_count=0,
        )
        groups = {
            Opcode.SCHEMA: _encode(*self._schemas),
            Opcode.CHANNEL: _encode(*self._channels),
            Opcode.STATISTICS: _encode(statistics),
            Opcode.CHUNK_INDEX: bytes(self._chunk_indexes),
            Opcode.METADATA_INDEX: _encode(*self._metadata_indexes),
        }
        summary, offsets = b"", []
        for opcode, group in groups.items():
            offsets.append(records.SummaryOffset(opcode, self._size + len(summary), len(group)))
            summary += group
        footer = records.Footer(self._size, self._size + len(summary), summary_crc=0)
        payload = summary + _encode(*offsets, footer)[:-CHECKSUM_SIZE]
        return payload + zlib.crc32(payload).to_bytes(CHECKSUM_SIZE, "little")

    def _encode_metadata(self, metadata: records.Metadata) -> bytes:
        record = _encode(metadata)
        self._metadata_indexes.append(records.MetadataIndex(self._size, len(record), metadata.name))
        return self._commit(record)

    def _commit(self, data: bytes) -> bytes:
        """Add `data`, which is final, to the file's size and checksum, and return it."""
        self._size, self._checksum = self._size + len(data), zlib.crc32(data, self._checksum)
        return data

    def _get_file(self) -> io.FileIO:
        self._file = self._file or io.FileIO(self._path, "x")
        return self._file

    def _append(self, data: bytes) -> None:
        file, remaining = self._get_file(), memoryview(data)
        valid_size = file.tell()
        try:
            while remaining:
                remaining = remaining[file.write(remaining) :]
        except OSError:
            with suppress(OSError):
                file.truncate(valid_size)
            raise
