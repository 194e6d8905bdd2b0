"""A loop's simulated clock, and the skew of the base's clock, which command stamps must follow."""

import math
import time
from collections import deque
from collections.abc import Callable

from ddpg_control.ros.messages import SECOND

PAUSE_TIMEOUT_S = 0.5
"""A simulator's clock is paused if it has not advanced for this long on the steady clock."""
SKEW_TOLERANCE_S = 0.1
"""A smaller skew counts as zero. It is well under a base's usual command timeout of 0.5 s."""


class SimulatorClock:
    """A continuous, monotonic clock that follows `/clock`.

    Between two messages it extrapolates at the recent real-time factor, by at most their interval.
    So it also serves a loop that is faster than `/clock`, and it pauses with the simulator.
    """

    def __init__(self, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._monotonic = monotonic
        self._readings: deque[tuple[float, float]] = deque([(monotonic(), 0.0)], maxlen=20)
        """Steady time and simulated time elapsed, s."""
        self._stamp = 0
        self._step = self._now = 0.0
        self.time_scale = 1.0
        """The real-time factor: simulated seconds per real second."""

    def update(self, stamp: int, age_s: float = 0.0) -> None:
        """Add the `stamp` (ns) of a `/clock` message that arrived `age_s` ago."""
        step, is_first = (stamp - self._stamp) / SECOND, self._stamp == 0
        if step == 0:
            return
        self._stamp, self._step = stamp, 0.0 if is_first else max(step, 0.0)
        arrival, (previous_time, elapsed) = self._monotonic() - age_s, self._readings[-1]
        if is_first or step < 0 or arrival - previous_time > PAUSE_TIMEOUT_S:
            self._readings.clear()
        self._readings.append((arrival, elapsed + self._step))
        start_time, elapsed_at_start = self._readings[0]
        if arrival > start_time:
            self.time_scale = (elapsed + self._step - elapsed_at_start) / (arrival - start_time)

    @property
    def is_paused(self) -> bool:
        return self._monotonic() - self._readings[-1][0] > PAUSE_TIMEOUT_S

    def now(self) -> float:
        """Simulated seconds since the first message."""
        arrival, elapsed = self._readings[-1]
        extrapolated = min((self._monotonic() - arrival) * self.time_scale, self._step)
        self._now = max(self._now, elapsed + extrapolated)
        return self._now

    def get_stamp(self) -> int:
        """The simulator's own time, ns."""
        return self._stamp + round((self.now() - self._readings[-1][1]) * SECOND)


class SkewEstimator:
    """Estimates the offset of a topic's stamps from the local clock."""

    def __init__(self) -> None:
        self._skews: deque[int] = deque(maxlen=25)
        self._stamp = 0

    def update(self, stamp: int, arrival: int) -> None:
        """Add a message's `stamp` and its `arrival` time on the local clock, both in ns."""
        if stamp not in (0, self._stamp):
            self._stamp = stamp
            self._skews.append(stamp - arrival)

    @property
    def skew_s(self) -> float:
        """From the recent message with the lowest latency. Zero if small, NaN with no message."""
        skew = max(self._skews, default=math.nan) / SECOND
        return 0.0 if abs(skew) < SKEW_TOLERANCE_S else skew


def compute_command_stamp(local_stamp: int, odometry_skew_s: float, imu_skew_s: float) -> int:
    """The stamp that makes a base accept a command, and time it out when it should, ns.

    `diff_drive_controller` and Nav2's velocity smoother measure a command's age from its stamp,
    on their own clock. That is the clock which stamps the base's odometry. Both take a zero stamp
    for the time of arrival, but the smoother passes it on as a time near zero, which a base then
    drops. So zero is only for when there is no odometry, and the IMU shows that clocks differ.
    """
    if not math.isnan(odometry_skew_s):
        return max(local_stamp + round(odometry_skew_s * SECOND), 0)
    return 0 if abs(imu_skew_s) > 0 else local_stamp
