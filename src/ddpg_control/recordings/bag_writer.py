"""Writes a rosbag2 in MCAP. Flushed messages survive a crash of the process."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from mcap.records import Channel, Header, Metadata, Schema
from rosbags.interfaces import Qos
from rosbags.rosbag2.metadata import dump_qos_v8
from rosbags.typesys import Stores, get_typestore

from ddpg_control.errors import RunError
from ddpg_control.files import create_output_directory, write_yaml
from ddpg_control.recordings import BAG_FORMAT_VERSION, METADATA_RECORD_NAME
from ddpg_control.recordings.mcap_writer import McapWriter

ROSBAG2_VERSION = 8
CLOCK_RESET_NS = 250_000_000
"""A log time that decreases by more than this indicates a clock reset."""


class BagWriter:
    """Buffers messages in memory. `flush`, `sync` and `close` raise `RunError` on an I/O error."""

    def __init__(
        self, output_directory: Path | None, types: Mapping[str, str], ros_distro: str = ""
    ) -> None:
        """`types` gives each topic's message type, such as `sensor_msgs/msg/Imu`."""
        output_directory = create_output_directory(output_directory, "bag")
        self.path = output_directory / f"{output_directory.resolve().name}_0.mcap"
        self._types, self._store = types, get_typestore(Stores.ROS2_JAZZY)
        self._channel_ids = {topic: index for index, topic in enumerate(types, 1)}
        self._time_offset, self._ros_distro = 0, ros_distro
        self.qos_profiles: dict[str, str] = {}
        """The QoS profiles of each declared topic, in rosbag2's YAML."""
        msgtypes = dict.fromkeys(types.values())
        self._schemas = {
            msgtype: self._create_schema(index, msgtype)
            for index, msgtype in enumerate(msgtypes, 1)
        }
        self._mcap = McapWriter(
            self.path,
            Header(profile="ros2", library="ddpg_control"),
            Metadata(METADATA_RECORD_NAME, {"format": str(BAG_FORMAT_VERSION)}),
            list(self._schemas.values()),
        )

    def declare_topic(self, topic: str, offered_qos: Sequence[Qos] = ()) -> None:
        """Record the QoS of `topic`'s publishers, for a player. Only the first call has an effect.

        Without this call, a topic is recorded with no QoS.
        """
        if topic not in self.qos_profiles:
            self.qos_profiles[topic] = dump_qos_v8(list(offered_qos))
            self._mcap.add_channel(self._create_channel(topic))

    def add_message(self, topic: str, log_time: int, publish_time: int, cdr: bytes) -> None:
        """Add a message. `log_time` and `publish_time` are in ns.

        Log times in the file are monotonic, as players require. A slightly out-of-order message
        gets the previous log time. After a clock reset, all later log times are offset by the size
        of the reset, which preserves their intervals.
        """
        self.declare_topic(topic)
        lag_ns = self._mcap.end_time - (log_time + self._time_offset)
        if lag_ns > CLOCK_RESET_NS:
            self._time_offset += lag_ns
        log_time = max(log_time + self._time_offset, self._mcap.end_time)
        self._mcap.add_message(self._channel_ids[topic], log_time, publish_time, cdr)

    def flush(self) -> None:
        """Write the buffered messages to the kernel: all of them or, on a full disk, none."""
        with self._wrap_errors():
            self._mcap.flush()

    def sync(self) -> None:
        """Flush and fsync, so that the messages also survive a power failure."""
        with self._wrap_errors():
            self._mcap.sync()

    def close(self) -> None:
        unused = [
            self._create_channel(topic) for topic in self._types if topic not in self.qos_profiles
        ]
        metadata = self._build_metadata()
        with self._wrap_errors():  # rosbag2 reads this record, as YAML, without metadata.yaml.
            self._mcap.close(
                Metadata("rosbag2", {"serialized_metadata": json.dumps(metadata)}), unused
            )
        write_yaml(self.path.with_name("metadata.yaml"), {"rosbag2_bagfile_information": metadata})

    @contextmanager
    def _wrap_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(f"{self.path}: cannot be written: {error.strerror}") from error

    def _create_schema(self, schema_id: int, msgtype: str) -> Schema:
        definition, _ = self._store.generate_msgdef(msgtype, ros_version=2)
        return Schema(id=schema_id, name=msgtype, encoding="ros2msg", data=definition.encode())

    def _create_channel(self, topic: str) -> Channel:
        schema = self._schemas[self._types[topic]]
        return Channel(
            id=self._channel_ids[topic],
            topic=topic,
            message_encoding="cdr",
            schema_id=schema.id,
            metadata={
                "offered_qos_profiles": self.qos_profiles.get(topic, ""),
                "topic_type_hash": self._store.hash_rihs01(schema.name),
            },
        )

    def _build_metadata(self) -> dict[str, object]:
        """The content of rosbag2's `metadata.yaml`."""
        mcap = self._mcap

        def get_extent() -> dict[str, object]:
            return {
                "starting_time": {"nanoseconds_since_epoch": mcap.start_time},
                "duration": {"nanoseconds": mcap.end_time - mcap.start_time},
                "message_count": mcap.message_counts.total(),
            }

        topics = [
            {
                "topic_metadata": {
                    "name": topic,
                    "type": msgtype,
                    "serialization_format": "cdr",
                    "offered_qos_profiles": self.qos_profiles.get(topic, ""),
                    "type_description_hash": self._store.hash_rihs01(msgtype),
                },
                "message_count": mcap.message_counts[self._channel_ids[topic]],
            }
            for topic, msgtype in self._types.items()
        ]
        return {
            "version": ROSBAG2_VERSION,
            "storage_identifier": "mcap",
            **get_extent(),
            "topics_with_message_count": topics,
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [self.path.name],
            "files": [{"path": self.path.name, **get_extent()}],
            "custom_data": {"ddpg_control_format": str(BAG_FORMAT_VERSION)},
            "ros_distro": self._ros_distro,
        }
