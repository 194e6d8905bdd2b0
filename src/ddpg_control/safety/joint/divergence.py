"""Monitors of a joint's limits, and of a controller that fails to settle it."""

import math

from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.models.model import UNLIMITED
from ddpg_control.safety.divergence import MAX_DECAY_RATIO, DivergenceSettings
from ddpg_control.safety.joint.supervisor import Supervisor
from ddpg_control.safety.monitor import Command, Monitor, Sample

MIN_SWING, MIN_STALL_ERROR = 0.015, 0.1
"""The smallest error that counts as a swing, and as a stall if it lasts. Both are fractions of the
range or, in a velocity loop, of twice the top speed."""
MIN_COMMAND_GROWTH = 0.005
"""The growth of the command that counts as progress, as a fraction of `max_command`."""
OVERSPEED, OVERRUN = 1.35, 0.01
"""A stop is latched at this multiple of the speed limit, or this fraction beyond the range."""
MAX_INITIAL_OVERRUN = 0.1
"""A first position further beyond the range, as a fraction of it, suggests a wrong zero."""
CHATTER_SWING, MAX_CHATTER_COUNT = 0.7, 12
"""The peak-to-peak command that counts as chatter, as a fraction of `max_command`, and how many
such swings make a controller fail."""


class LimitMonitor(Monitor):
    """The joint is beyond its range or its speed limit, though the commands were bounded.

    One that starts outside its range, as when it rests on an end stop, may be driven back in. If
    it starts far outside, the user must release a stop first.
    """

    checks_controller = False

    def __init__(self, setup: JointSetup, supervisor: Supervisor) -> None:
        self._setup, self._supervisor, self._is_first = setup, supervisor, True
        self.reset()

    def reset(self) -> None:
        self._min_overrun, self._overspeed_count = math.inf, 0

    def detect_fault(self, time: float, sample: Sample) -> str:
        if self._supervisor.has_fault:
            return ""
        setup, position = self._setup, sample.position
        overrun = max(position - setup.max_position, setup.min_position - position, 0.0)
        overrun /= setup.max_position - setup.min_position
        is_first, self._is_first = self._is_first, False
        self._min_overrun = min(self._min_overrun, overrun)
        if is_first and overrun > MAX_INITIAL_OVERRUN:
            return f"the joint starts at {position:.3g}, far outside its range; check its zero"
        if overrun > self._min_overrun + OVERRUN:
            return "the joint left its range"
        is_too_fast = abs(sample.rate) > OVERSPEED * setup.max_velocity
        self._overspeed_count = self._overspeed_count + 1 if is_too_fast else 0
        return "the joint is too fast" if self._overspeed_count > 2 else ""


def _get_setpoint(setup: JointSetup, sample: Sample) -> float:
    return sample.error + (sample.rate if setup.controls_velocity else sample.position)


class SettlingMonitor(Monitor):
    """Under a constant setpoint, the error swings without decaying, or stays large.

    A command that grows towards the setpoint counts as progress: an integrator may take long to
    overcome the friction. `ResponseCheck` covers a joint that is blocked.
    """

    def __init__(self, settings: DivergenceSettings, setup: JointSetup) -> None:
        self._settings, self._setup = settings, setup
        scale = (
            setup.max_position - setup.min_position if setup.max_position < UNLIMITED else math.tau
        )
        scale = 2 * setup.max_steady_speed if setup.controls_velocity else scale
        self._min_swing = max(MIN_SWING * scale, 3 * setup.band)
        self._stall_error = MIN_STALL_ERROR * scale
        # The end of the range stops a velocity loop, and that is not the controller's fault.
        self._may_stall = setup.controls_velocity and setup.max_position < UNLIMITED
        self.reset()

    def reset(self) -> None:
        self._setpoint = self._min_error = math.inf
        self._peaks: list[float] = []
        self._swung_at = self._progressed_at = 0.0
        self._command = self._mean_command = self._halfway_command = 0.0

    def record_command(self, time: float, command: Command) -> None:
        self._command = command.value

    def detect_fault(self, time: float, sample: Sample) -> str:
        error, setpoint = sample.error, _get_setpoint(self._setup, sample)
        if abs(setpoint - self._setpoint) > self._min_swing / 2:
            self.reset()
            self._setpoint = setpoint
        if (
            abs(error) < max(self._stall_error, self._min_error - self._min_swing)
            or self._may_stall
        ):
            self._min_error, self._progressed_at = max(abs(error), self._stall_error), time
        if self._is_stalled(time, error):
            return "the error does not shrink"
        return "it oscillates" if self._count_swings(time, error) > self._settings.swings else ""

    def _is_stalled(self, time: float, error: float) -> bool:
        """Whether `stuck_s` has passed, and the mean command did not grow in its second half."""
        setup, stuck_s = self._setup, self._settings.stuck_s
        weight = setup.period / (setup.period + stuck_s / 12)
        self._mean_command += weight * (self._command - self._mean_command)
        if time - self._progressed_at < stuck_s / 2:
            self._halfway_command = self._mean_command
        growth = math.copysign(1.0, error) * (self._mean_command - self._halfway_command)
        if growth > MIN_COMMAND_GROWTH * setup.max_command:
            self._progressed_at = time
        return time - self._progressed_at > stuck_s

    def _count_swings(self, time: float, error: float) -> int:
        peaks = self._peaks
        if abs(error) < self._min_swing:
            if time - self._swung_at > 40 * self._setup.total_delay_s:
                peaks.clear()
            return 0
        self._swung_at = time
        if peaks and peaks[-1] * error > 0:
            peaks[-1] = max(peaks[-1], error, key=abs)
        else:
            if len(peaks) > 2 and peaks[-1] / peaks[-3] < MAX_DECAY_RATIO:
                del peaks[:-2]
            peaks.append(error)
        return len(peaks)


class ChatterMonitor(Monitor):
    """The command keeps swinging over much of its range, however small the error is.

    The count of swings leaks, by 2 a second or by 4 while the setpoint moves. Each step of the
    setpoint also excuses the four swings of a bang-bang move.
    """

    def __init__(self, setup: JointSetup) -> None:
        self._setup = setup
        self.reset()

    def reset(self) -> None:
        self._setpoint = self._setpoint_change = self._peak = math.nan
        self._direction = self._swing_count = 0.0

    def detect_fault(self, time: float, sample: Sample) -> str:
        setup, setpoint = self._setup, _get_setpoint(self._setup, sample)
        change = setpoint - self._setpoint
        is_step = abs(change) > abs(self._setpoint_change) + setup.band
        leak = 4 if is_step else setup.period * (4 if abs(change) > setup.band / 100 else 2)
        self._setpoint, self._setpoint_change = setpoint, change
        self._swing_count = max(self._swing_count - leak, 0.0)
        return "its command chatters" if self._swing_count > MAX_CHATTER_COUNT else ""

    def record_command(self, time: float, command: Command) -> None:
        change = command.value - self._peak
        if math.isnan(change) or change * self._direction > 0:
            self._peak = command.value
        elif abs(change) > CHATTER_SWING * self._setup.max_command:
            self._peak, self._direction = command.value, math.copysign(1.0, change)
            self._swing_count += 1
