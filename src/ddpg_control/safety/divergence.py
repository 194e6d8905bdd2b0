"""Monitors that detect a failing heading controller from the measurements alone.

Each separates the robot's motion from the setpoint's. So a moving setpoint neither triggers them
nor hides a fault.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
from pydantic import Field

from ddpg_control.control.axis import wrap_angle
from ddpg_control.control.robot import Robot
from ddpg_control.safety.monitor import Monitor, Sample
from ddpg_control.schema import Schema

MIN_STALL_ERROR = math.radians(10)
"""Smaller errors never count as a stall, since a dead band may leave them permanently, rad."""
MAX_DECAY_RATIO = 0.7
"""An oscillation decays if a peak is below this fraction of the previous one of the same sign."""
FORCED_FRACTION = 0.35
"""A half-cycle is attributed to the setpoint if that deviated from a constant-rate ramp by this
fraction of the peak-to-peak error."""
COASTING_RATE = 0.02
"""Above this rate, rad/s, the robot may be coasting past its setpoint, so the timeout is longer."""
STEP_THRESHOLD = 0.25
"""A larger setpoint change in one period is a step, rad."""
NEW_SETPOINT_THRESHOLD = 0.05
"""A cumulative setpoint change of this size starts a new response, rad."""


class DivergenceSettings(Schema):
    growth: float = Field(
        gt=0, description="Turn away from the setpoint, beyond the stopping distance, rad"
    )
    swing: float = Field(gt=0, description="The minimum error amplitude of a half-cycle, rad")
    swings: int = Field(ge=2, description="The number of half-cycles that do not decay")
    stuck_s: float = Field(
        gt=0, description="Timeout for progress to a distant setpoint, and for any response, s"
    )


def compute_heading_change(before: float, after: float, seconds: float, robot: Robot) -> float:
    """Return the change in rad; 0 if it is implausibly fast, which indicates a sensor reset."""
    turn = wrap_angle(after - before)
    max_rate = max(robot.achievable_rate, robot.max_yaw_rate)
    return turn if abs(turn) <= 0.1 + 3 * max_rate * max(seconds, robot.period) else 0.0


class ErrorChange(NamedTuple):
    """The change since the previous measurement, in rad and rad/s."""

    error: float
    last_error: float
    rate: float
    turn: float
    """The robot's heading change; 0 across a gap, in which another source may have driven it."""
    setpoint_change: float


class _DivergenceMonitor(Monitor):
    def __init__(self, settings: DivergenceSettings, robot: Robot) -> None:
        self._settings, self._robot = settings, robot
        self._min_amplitude = max(
            settings.swing, 6 * robot.model.heading_noise if robot.model else 0
        )
        self.reset()

    def reset(self) -> None:
        self._last: tuple[float, Sample] | None = None

    def detect_fault(self, time: float, sample: Sample) -> str:
        (last_time, last), self._last = self._last or (time, sample), (time, sample)
        turn = compute_heading_change(last.position, sample.position, time - last_time, self._robot)
        turn *= time - last_time < 3.5 * self._robot.period
        delta = wrap_angle(sample.position + sample.error - last.position - last.error)
        return self._evaluate_motion(
            ErrorChange(sample.error, last.error, sample.rate, turn, delta)
        )

    def _evaluate_motion(self, motion: ErrorChange) -> str:
        raise NotImplementedError

    def _get_stop_angle(self, rate: float) -> float:
        """Return a conservative stopping distance, rad: 1.5·(ω²/2a + ω·response)."""
        robot = self._robot
        return 1.5 * abs(rate) * (abs(rate) / (2 * robot.achievable_accel) + robot.response_s)


class SpinMonitor(_DivergenceMonitor):
    """Detects a one-way turn that exceeds the setpoint's by 2π plus the stopping distance."""

    def reset(self) -> None:
        super().reset()
        self._excess_turn = 0.0

    def _evaluate_motion(self, motion: ErrorChange) -> str:
        error, last_error, _, turn, setpoint_change = motion
        if abs(setpoint_change) > STEP_THRESHOLD:
            self._excess_turn = 0.0
            return ""
        if turn * self._excess_turn < 0:
            self._excess_turn = 0.0
        # The two differ when the error wraps, which counts only if the robot caused it.
        self._excess_turn += (
            turn - setpoint_change if abs(setpoint_change) < abs(turn) else last_error - error
        )
        max_turn = math.tau + self._get_stop_angle(self._robot.achievable_rate)
        return "it spins" if abs(self._excess_turn) > max_turn else ""


class GrowthMonitor(_DivergenceMonitor):
    """Detects a turn away from the setpoint that the initial rate cannot explain."""

    def reset(self) -> None:
        super().reset()
        self._adverse_turn = self._max_adverse_turn = 0.0

    def _evaluate_motion(self, motion: ErrorChange) -> str:
        adverse = -motion.turn * math.copysign(1, motion.last_error)
        if motion.error * motion.last_error < 0:
            self._adverse_turn = adverse = 0.0
        if self._adverse_turn == 0:
            self._max_adverse_turn = self._settings.growth + self._get_stop_angle(motion.rate)
        # A robot just ahead of a moving setpoint turns away from it with no increase in error.
        self._adverse_turn = min(max(self._adverse_turn + adverse, 0.0), abs(motion.error))
        rate = min(abs(motion.rate), adverse / self._robot.period)  # The gyro may be faulty.
        projected_turn = self._adverse_turn + rate**2 / (2 * self._robot.achievable_accel)
        grows = adverse > 0 and projected_turn > self._max_adverse_turn
        return "the error grows" if grows else ""


class OscillationMonitor(_DivergenceMonitor):
    """Detects an error oscillation that does not decay and is not caused by the setpoint."""

    def reset(self) -> None:
        super().reset()
        self._peaks: list[float] = []
        self._quiet_s = 0.0
        self._setpoint_changes: deque[deque[float]] = deque([deque(maxlen=2000)], maxlen=2)
        """The setpoint's changes during the current and the previous half-cycle."""

    def _evaluate_motion(self, motion: ErrorChange) -> str:
        peaks, error = self._peaks, motion.error
        self._setpoint_changes[-1].append(motion.setpoint_change)
        if abs(error - motion.last_error) > math.pi:  # A wrap at ±π is not a half-cycle.
            peaks.clear()
        if abs(error) < self._min_amplitude:
            self._quiet_s += self._robot.period
            if self._quiet_s > 20 * self._robot.response_s:
                peaks.clear()
            return ""
        self._quiet_s = 0.0
        if peaks and peaks[-1] * error > 0:
            peaks[-1] = max(peaks[-1], error, key=abs)
            return ""
        if len(peaks) > 1 and self._get_ramp_error() > FORCED_FRACTION * abs(peaks[-1] - peaks[-2]):
            peaks.clear()
        elif len(peaks) > 2 and peaks[-1] / peaks[-3] < MAX_DECAY_RATIO:
            # Decrement instead of resetting, or occasional stops would hide the ringing.
            del peaks[: min(2, len(peaks) - 2)]
        peaks.append(error)
        self._setpoint_changes.append(deque([motion.setpoint_change], maxlen=2000))
        return "it oscillates" if len(peaks) > self._settings.swings else ""

    def _get_ramp_error(self) -> float:
        """Return the setpoint's deviation from a ramp over the last two half-cycles, rad."""
        deltas = np.array([delta for half_cycle in self._setpoint_changes for delta in half_cycle])
        return float(np.ptp(np.cumsum(deltas - deltas.mean())))


class StallMonitor(_DivergenceMonitor):
    """Detects a large error to a constant setpoint that does not decrease."""

    def reset(self) -> None:
        super().reset()
        self._min_error, self._stalled_s, self._setpoint_travel = math.inf, 0.0, 0.0
        self._rate = 0.0

    def _evaluate_motion(self, motion: ErrorChange) -> str:
        size = abs(motion.error)
        self._setpoint_travel += motion.setpoint_change
        if abs(self._setpoint_travel) > NEW_SETPOINT_THRESHOLD:
            self._min_error, self._setpoint_travel = math.inf, 0.0
        if size < MIN_STALL_ERROR or size < self._min_error - self._min_amplitude:
            self._min_error, self._stalled_s = (math.inf if size < MIN_STALL_ERROR else size), 0.0
        period = self._robot.period
        self._rate += (motion.turn / period - self._rate) * period / (period + 1.0)
        self._stalled_s += period / 4 if abs(self._rate) > COASTING_RATE else period
        return "the error does not shrink" if self._stalled_s > self._settings.stuck_s else ""


DIVERGENCE_MONITORS = (SpinMonitor, GrowthMonitor, OscillationMonitor, StallMonitor)
