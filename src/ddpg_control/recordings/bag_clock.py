"""Orders the messages of a lockstep run, and timestamps them in simulated time."""

from typing import NamedTuple

MAX_PENDING_MESSAGES = 50_000


class ReceivedMessage(NamedTuple):
    publish_time: int
    """The publish time on the wall clock, ns."""
    topic: str
    stamp: int | None
    """The header stamp in simulated time, ns, or None without a header."""
    cdr: bytes


class SimulatedClock:
    """Gives an unstamped message the stamp of the last stamped message published before it.

    DDS preserves order only within a topic, so a message is buffered until every stamped topic has
    delivered one that was published later.
    """

    def __init__(self, stamped_topics: list[str]) -> None:
        self._last_publish_times = dict.fromkeys(stamped_topics, 0)
        self._pending: list[ReceivedMessage] = []
        self._time_ns = 0

    def add_message(self, message: ReceivedMessage) -> None:
        self._pending.append(message)
        if message.stamp is not None:
            self._last_publish_times[message.topic] = message.publish_time

    def release_messages(self, flush: bool) -> list[tuple[int, ReceivedMessage]]:
        """Remove and return the messages whose time is final, or all if `flush`, with that time."""
        pending = self._pending
        pending.sort(key=lambda message: message.publish_time)
        watermark = min(self._last_publish_times.values(), default=0)
        if flush or len(pending) > MAX_PENDING_MESSAGES:
            ready, self._pending = pending, []
        else:
            ready = [message for message in pending if message.publish_time <= watermark]
            self._pending = pending[len(ready) :]
        # Messages published before the simulation started get its first stamp.
        self._time_ns = self._time_ns or next(
            (m.stamp for m in ready + self._pending if m.stamp), 0
        )
        timestamped = []
        for message in ready:
            self._time_ns = max(self._time_ns, message.stamp or 0)
            timestamped.append((self._time_ns, message))
        return timestamped

    @property
    def is_running(self) -> bool:
        return any(self._last_publish_times.values())
