"""Decides when the watchdog stops the robot. The caller passes in all times, in seconds."""

import math

DELIVERY_TIMEOUT_S = 0.06
"""How long a watchdog that was itself stalled waits for the heartbeats of that time."""


class HeartbeatTimer:
    """A stall of the watchdog also stalls its middleware, so the last heartbeat received may not
    be the last that was sent. A stop based on that would contradict a running guard.

    Args:
        timeout_s: The age of the last heartbeat at which the first stop is due.
        period: The interval between stops.
    """

    def __init__(self, timeout_s: float, period: float) -> None:
        self._timeout_s, self._period = timeout_s, period
        self._stop_time = self._poll_time = math.inf
        self._delivery_time = -math.inf
        self._may_wait = True
        """False from a wait until a heartbeat or a stop, so that more stalls do not extend it."""
        self.is_stopping = False

    @property
    def deadline(self) -> float:
        """The time of the next stop; infinite before the first heartbeat."""
        return max(self._stop_time, self._delivery_time)

    def record_heartbeat(self, send_time: float) -> None:
        self._stop_time, self.is_stopping, self._may_wait = send_time + self._timeout_s, False, True

    def record_stop(self, now: float) -> None:
        self._stop_time, self.is_stopping, self._may_wait = now + self._period, True, True

    def is_stop_due(self, now: float) -> bool:
        """Call it several times per `timeout_s`. A longer interval counts as a stall."""
        interval_s, self._poll_time = now - self._poll_time, now
        if self._may_wait and interval_s > self._timeout_s * (1.0 if self.is_stopping else 0.5):
            self._delivery_time, self._may_wait = now + DELIVERY_TIMEOUT_S, False
        return now >= self.deadline
