"""Records the run as a rosbag2. Messages stay serialised, and are written in batches."""

import os
import time
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from importlib import import_module, metadata

from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from rosbags.interfaces import (
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)

from ddpg_control.errors import RunError
from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import RecorderSettings
from ddpg_control.recordings.bag_clock import ReceivedMessage, SimulatedClock
from ddpg_control.recordings.bag_writer import BagWriter
from ddpg_control.recordings.cdr import read_stamp
from ddpg_control.ros.messages import SECOND, MessageInfo
from ddpg_control.ros.node import (
    ERROR,
    EXIT_TIMEOUT_S,
    LATCHED_QOS,
    LOSSLESS_QOS,
    WARN,
    Node,
    run_node,
)

BEST_EFFORT_QOS = QoSProfile(depth=LOSSLESS_QOS.depth, reliability=ReliabilityPolicy.BEST_EFFORT)
IDLE_TIMEOUT_S = 0.5
"""A simulation that is silent for this long has no more messages in transit."""
MIN_DRAIN_S = 0.3
"""How long to keep receiving after a signal, so that the bag ends with the guard's zeros."""
MAX_END_SPREAD_NS = 500_000_000
"""A signal can end a lockstep run within a step, so its topics may end this far apart."""
ROS_DISTROS = {"3": "humble", "4": "iron", "7": "jazzy", "9": "kilted", "10": "lyrical"}
"""By rclpy's major version. The ROS wheels do not set ROS_DISTRO."""


def get_ros_distro() -> str:
    """The name of the running distribution, or "" if it is unknown."""
    majors = (package.version.split(".")[0] for package in metadata.distributions(name="rclpy"))
    return os.environ.get("ROS_DISTRO") or ROS_DISTROS.get(next(majors, ""), "")


def convert_qos(profile: QoSProfile) -> Qos:
    """rclpy's profile as `rosbags` stores it. Both use rmw's enumeration values."""
    deadline, lifespan, lease_duration = (
        QosTime(*divmod(duration.nanoseconds, SECOND))
        for duration in (profile.deadline, profile.lifespan, profile.liveliness_lease_duration)
    )
    return Qos(
        QosHistory(profile.history),
        profile.depth,
        QosReliability(profile.reliability),
        QosDurability(profile.durability),
        deadline,
        lifespan,
        QosLiveliness(profile.liveliness),
        lease_duration,
        profile.avoid_ros_namespace_conventions,
    )


class GapCounter:
    """Counts a topic's lost messages, from each publisher's sequence numbers.

    rclpy does not identify a message's publisher. So a message is assumed to follow the highest
    lower number received, and to come from a new publisher if there is none.
    """

    def __init__(self) -> None:
        self.lost_count = 0
        self._latest: deque[int] = deque(maxlen=8)

    def update(self, sequence_number: int, expects_first: bool) -> None:
        previous = max((latest for latest in self._latest if latest < sequence_number), default=0)
        if previous:
            self._latest.remove(previous)
        self.lost_count += sequence_number - previous - 1 if previous or expects_first else 0
        self._latest.append(sequence_number)


class Recorder(Node[RecorderSettings]):
    """Log times are simulated time in lockstep, and otherwise the time of arrival."""

    name = "recorder"

    def __init__(self) -> None:
        super().__init__()
        settings = self.settings
        self._namespace = self.ros.get_namespace().encode() + b"/"
        self._failure: RunError | None = None
        self._received: list[tuple[int, ReceivedMessage]] = []
        self._last_stamps: dict[str, int] = {}
        """The last stamp of each topic that has a message for every step of a lockstep run."""
        self._gaps: defaultdict[str, GapCounter] = defaultdict(GapCounter)
        self._last_stamp_time = time.monotonic()
        self._subscriptions: dict[str, Subscription] = {}
        types = {}
        for topic, type_name in zip(settings.topics, settings.types, strict=True):
            package, _, message_name = type_name.split("/")
            msg_type = getattr(import_module(f"{package}.msg"), message_name)
            name = self.ros.resolve_topic_name(topic, only_expand=topic == self.topics.setpoint)
            types[name] = type_name
            if settings.lockstep and hasattr(msg_type, "header") and topic != topics.DIAGNOSTICS:
                self._last_stamps[name] = 0
            callback = partial(self._on_message, name)
            source = self.topics.target if topic == self.topics.setpoint else topic
            qos = self._select_qos(topic)
            polled = self.subscribe(msg_type, source, callback, qos, wakeup=False, raw=True)
            self._subscriptions[name] = polled.ros_subscription
        self._clock = SimulatedClock(list(self._last_stamps))
        self._bag = BagWriter(settings.bag, types, get_ros_distro())

    def on_tick(self, now: float) -> None:
        self._write_batch(self._clock.is_running and now - self._last_stamp_time > IDLE_TIMEOUT_S)

    def run_diagnostics(self) -> None:
        self._try_write(self._bag.sync)
        if loss := self._describe_loss():
            self.set_status(ERROR if self.settings.lockstep else WARN, loss, "loss")

    def close(self) -> None:
        self._drain_subscriptions()
        self._write_batch(True)
        self._try_write(self._bag.close)
        if self._failure:
            raise RunError(f"the recording stopped early: {self._failure}")
        if self.is_connected and not self._is_complete():
            raise RunError(f"{self._bag.path}: its end is missing; the recorder did not receive it")
        if loss := self._describe_loss():
            if self.settings.lockstep:
                raise RunError(loss)
            self.set_status(WARN, loss, "loss")

    def _is_complete(self) -> bool:
        """Whether the last publishing nodes announced their exit, and no topic ends early."""
        peers, stamps = self.settings.peers, self._last_stamps.values()
        last_publishers = {"guard", "watchdog"}.intersection(peers) or peers
        nonzero_stamps = [stamp for stamp in stamps if stamp] or [0]
        is_aligned = max(nonzero_stamps) - min(nonzero_stamps) <= MAX_END_SPREAD_NS
        return is_aligned and (not peers or any(map(self.has_exited, last_publishers)))

    def _drain_subscriptions(self) -> None:
        """In lockstep a publisher exits only once its messages are received; wait for that."""
        start_time = time.monotonic()
        while (elapsed_s := time.monotonic() - start_time) < EXIT_TIMEOUT_S:
            have_exited = not any(map(self.ros.count_publishers, self._last_stamps))
            is_done = have_exited and (self._is_complete() or not self.is_connected)
            if elapsed_s > MIN_DRAIN_S and is_done:
                break
            self.executor.spin_once()
        for subscription in self.executor.subscriptions:
            subscription.drain_messages()

    def _select_qos(self, topic: str) -> QoSProfile:
        if topic in (topics.ACTIVE, topics.ARM_ACTIVE, topics.JOINT_DESCRIPTION):
            return LATCHED_QOS
        is_external = topic in (topics.IMU, topics.ODOM, topics.JOINT_STATES, topics.DIAGNOSTICS)
        is_lossy = topic == topics.FOLLOW or (is_external and not self.settings.simulated)
        return BEST_EFFORT_QOS if is_lossy else LOSSLESS_QOS

    def _get_offered_qos(self, topic: str) -> list[Qos]:
        """The publishers' QoS or, if they have exited, that of the subscription they matched."""
        subscription = self._subscriptions[topic]
        publishers = self.ros.get_publishers_info_by_topic(subscription.topic_name)
        profiles = [publisher.qos_profile for publisher in publishers] or [subscription.qos_profile]
        return list(map(convert_qos, profiles))

    def _on_message(self, topic: str, cdr: bytes, info: MessageInfo) -> None:
        if topic == topics.DIAGNOSTICS and self.settings.simulated and self._namespace not in cdr:
            return
        if topic not in self._bag.qos_profiles:
            self._bag.declare_topic(topic, self._get_offered_qos(topic))
        stamp = None
        if topic in self._last_stamps:
            stamp = self._last_stamps[topic] = read_stamp(cdr)
            self._last_stamp_time = time.monotonic()
        if sequence_number := info["publication_sequence_number"]:
            is_per_step = topic in self._last_stamps
            if is_per_step or not (self.settings.lockstep or topic == topics.DIAGNOSTICS):
                self._gaps[topic].update(sequence_number, expects_first=is_per_step)
        message = ReceivedMessage(info["source_timestamp"], topic, stamp, cdr)
        if self.settings.lockstep:
            self._clock.add_message(message)
        else:
            self._received.append((info["received_timestamp"], message))

    def _write_batch(self, flush_all: bool) -> None:
        batch = sorted(self._received, key=lambda pair: pair[0]) + self._clock.release_messages(
            flush_all
        )
        self._received.clear()
        if self._failure:
            return
        for log_time, message in batch:
            publish_time = log_time if self.settings.lockstep else message.publish_time
            self._bag.add_message(message.topic, log_time, publish_time, message.cdr)
        self._try_write(self._bag.flush)

    def _try_write(self, write: Callable[[], None]) -> None:
        """The first failure ends the recording, and leaves the bag valid up to that point."""
        try:
            if not self._failure:
                write()
        except RunError as error:
            self._failure = error
            self.set_status(ERROR, f"{error}; recording has stopped, and control goes on")

    def _describe_loss(self) -> str:
        counts = {topic: gaps.lost_count for topic, gaps in self._gaps.items()}
        losses = ", ".join(f"{count} on {topic}" for topic, count in counts.items() if count)
        cause = "the recorder fell behind" + (
            "" if self.settings.simulated else ", or the network lost them"
        )
        return f"{self._bag.path}: messages are missing, {losses}; {cause}" if losses else ""


if __name__ == "__main__":
    run_node(Recorder)
