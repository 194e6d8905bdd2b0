"""Checks that a robot following velocity commands turns no more than requested."""

from collections import deque

from ddpg_control.control.robot import Robot
from ddpg_control.safety.divergence import DivergenceSettings, compute_heading_change
from ddpg_control.safety.monitor import Envelope, Monitor, Sample

RATE_MARGIN, RATE_MARGIN_FRACTION = 0.1, 0.2
"""The allowed excess over the requested rate: in rad/s, plus a fraction of that rate."""
WINDOW_S = 0.2
"""The yaw rate is averaged over this window to reduce the heading noise."""
DECAY_RATE = 0.02
"""The rate at which the accumulated excess turn decays, rad/s."""


class ExcessTurnMonitor(Monitor):
    """Integrates the yaw rate outside the range that the velocity source recently requested.

    `ResponseMonitor` detects too little turning. Set `requested_rate` before each `detect_fault`.
    """

    def __init__(self, settings: DivergenceSettings, robot: Robot) -> None:
        self._robot, self._limit = robot, 2 * settings.growth
        self._history_s = (
            0.5 + 3 * robot.response_s + 2 * robot.achievable_rate / robot.achievable_accel
        )
        self._history: deque[tuple[float, float]] = deque()
        self.requested_rate = 0.0
        """The source's yaw rate, rad/s."""
        self.reset()

    def reset(self) -> None:
        self._last: tuple[float, float] | None = None
        self._excess = 0.0

    def detect_fault(self, time: float, sample: Sample) -> str:
        self._history.append((time, self.requested_rate))
        while time - self._history[0][0] > self._history_s:
            self._history.popleft()
        if self._last is None or not 0 <= time - self._last[0] < 4 * WINDOW_S:
            self._history.append((time, sample.rate))  # Allow for the initial rate.
            self._last = time, sample.position
        last_time, heading = self._last
        if (seconds := time - last_time) < WINDOW_S:
            return ""
        self._last = time, sample.position
        rate = compute_heading_change(heading, sample.position, seconds, self._robot) / seconds
        rates = [0.0, *((1 + RATE_MARGIN_FRACTION) * requested for _, requested in self._history)]
        excess = max(rate - max(rates) - RATE_MARGIN, min(rates) - rate - RATE_MARGIN, -DECAY_RATE)
        self._excess = max(self._excess + excess * seconds, 0.0)
        return "the robot turns where it was not asked to" if self._excess > self._limit else ""


def install_follow_monitor(
    envelope: Envelope, settings: DivergenceSettings, robot: Robot
) -> ExcessTurnMonitor:
    """Replace the envelope's setpoint-based controller monitors with an `ExcessTurnMonitor`."""
    monitor = ExcessTurnMonitor(settings, robot)
    envelope.monitors = [*(m for m in envelope.monitors if not m.checks_controller), monitor]
    return monitor
