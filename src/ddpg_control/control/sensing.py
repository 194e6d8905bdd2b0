"""From a robot's orientation messages to one heading and yaw rate a period. REP 103, SI units."""

import math
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field
from transforms3d.euler import euler2quat, quat2euler
from transforms3d.quaternions import qconjugate, qmult, quat2mat

from ddpg_control.control.axis import wrap_angle
from ddpg_control.control.robot import Robot
from ddpg_control.control.values import Values, clip
from ddpg_control.schema import Schema

MAX_GYRO_BIAS = 0.05
"""A gyro at rest may read up to this, rad/s."""
HISTORY_LENGTH = 21
"""The number of messages from which a sensor's frequency and noise are estimated."""
DEGREES_PER_RADIAN = math.degrees(1)


class SensingSettings(Schema):
    frame: Literal["enu", "ned"] = Field(
        description="enu: east-north-up, z up (REP 103). ned: north-east-down, z down"
    )
    mount_roll: float = Field(description="The sensor's pose on the robot, as in a URDF, rad")
    mount_pitch: float = Field(description="The sensor's pose on the robot, as in a URDF, rad")
    mount_yaw: float = Field(description="The sensor's pose on the robot, as in a URDF, rad")
    stale_s: float = Field(gt=0, le=2, description="Stop when no fresh message comes for this long")
    frozen_turn: float = Field(
        gt=0, description="Stop when the gyro adds up to this under a constant orientation, rad"
    )


class SensedHeading(NamedTuple):
    heading: float
    rate: float
    fault: str = ""
    """Why there is no heading; both numbers are then NaN."""


def compute_stale_timeout(stale_s: float, period: float) -> float:
    """Return `stale_s`, raised so that it cannot expire within one normal `period`."""
    return max(stale_s, 1.2 * period)


def compute_unexplained_turn(turn: Values, duration_s: Values) -> Values:
    """A gyro's integrated `turn` (rad), less the maximum bias integrated over `duration_s`.

    The integral is signed, so noise cancels in it. If much remains while the orientation was
    constant, the orientation is frozen.
    """
    return turn - clip(turn, -MAX_GYRO_BIAS * duration_s, MAX_GYRO_BIAS * duration_s)


class GyroUnitDetector:
    """Detects a gyro that reads in degrees a second, by comparing it with the heading."""

    def __init__(self) -> None:
        self.is_in_degrees = False
        self._elapsed_s = self._heading_change = self._gyro_integral = 0.0
        self._match_count = 0

    def add_sample(self, duration_s: float, turn: float, rate: float) -> None:
        """Add the change of heading (rad) between two messages, and the gyro's reading."""
        self._elapsed_s += duration_s
        self._heading_change += turn
        self._gyro_integral += rate * duration_s
        if abs(self._heading_change) > 0.02:
            ratio = self._gyro_integral / self._heading_change
            is_match = DEGREES_PER_RADIAN / 3 < ratio < DEGREES_PER_RADIAN * 3
            self._match_count = self._match_count + 1 if is_match else 0
            self.is_in_degrees |= self._match_count >= 3
        elif self._elapsed_s < 1:
            return
        self._elapsed_s = self._heading_change = self._gyro_integral = 0.0


class Mounting:
    """Converts the sensor's readings into the robot's heading and yaw rate."""

    def __init__(self, settings: SensingSettings) -> None:
        angles = settings.mount_roll, settings.mount_pitch, settings.mount_yaw
        pose = euler2quat(*angles)
        self._world_rotation = None
        if settings.frame == "ned":
            self._world_rotation = euler2quat(math.pi, 0, math.pi / 2)
            pose = qmult(pose, euler2quat(math.pi, 0, 0))
        is_rotated = any(angles) or self._world_rotation is not None
        self._base_rotation = qconjugate(pose) if is_rotated else None
        self._up_axis = quat2mat(pose)[2].tolist()

    def compute_heading(self, xyzw: Sequence[float]) -> float:
        """NaN if the quaternion gives no direction. It need not be of unit length."""
        x, y, z, w = xyzw
        if not 1e-6 < math.hypot(x, y, z, w) < 1e6:
            return math.nan
        wxyz: Sequence[float] | np.ndarray = (w, x, y, z)
        if self._world_rotation is not None:
            wxyz = qmult(self._world_rotation, wxyz)
        if self._base_rotation is not None:
            wxyz = qmult(wxyz, self._base_rotation)
        return quat2euler(wxyz)[2]

    def compute_yaw_rate(self, gyro: Sequence[float]) -> float:
        return self._up_axis[0] * gyro[0] + self._up_axis[1] * gyro[1] + self._up_axis[2] * gyro[2]


class HeadingTracker:
    """Validates messages, and holds the latest heading. `now` is in seconds on the loop's clock."""

    def __init__(self, settings: SensingSettings, robot: Robot) -> None:
        self._frozen_turn, self._period = settings.frozen_turn, robot.period
        self._timeout = compute_stale_timeout(settings.stale_s, robot.period)
        self._max_plausible_rate = max(10.0, 3 * robot.max_yaw_rate)
        self._history: deque[tuple[float, float]] = deque(maxlen=1000)
        self._gyro_history: deque[float] = deque(maxlen=HISTORY_LENGTH)
        self._has_gyro = False
        self._unit_detector = GyroUnitDetector()
        self._unexplained_turn, self._is_frozen = 0.0, False
        self._stamp = self._heading = self._rate = math.nan
        self._last_message_time = -math.inf
        self._fault = self._timeout_fault = "no message yet"

    def update(self, now: float, stamp: float, heading: float, rate: float) -> bool:
        """Add a message, and return whether it is new. A missing `rate` is NaN, and `stamp` 0."""
        if stamp == self._stamp != 0:
            self._timeout_fault = "stale: the stamps do not advance"
            return False
        if self._is_repeated(heading, rate):
            self._timeout_fault = "frozen: every message has the same values"
            return False
        self._stamp, self._last_message_time = stamp, now
        self._timeout_fault = f"stale: no message for {self._timeout:g} s"
        if not math.isfinite(heading):
            self._fault = "no heading: the orientation is zero, not a number, or marked as absent"
            self._history.clear()
            return True

        time, history = stamp or now, self._history
        if history and not 0 < time - history[-1][0] <= self._timeout:
            history.clear()
        duration_s = time - history[-1][0] if history else 0.0
        if duration_s and math.isfinite(rate):
            self._unit_detector.add_sample(duration_s, wrap_angle(heading - self._heading), rate)
        self._gyro_history.append(rate)
        if self._unit_detector.is_in_degrees:
            rate /= DEGREES_PER_RADIAN
        is_gyro_valid = abs(rate) < self._max_plausible_rate
        self._detect_freeze(heading, rate if is_gyro_valid else 0.0, duration_s)

        history.append((time, heading))
        while len(history) > 2 and time - history[1][0] >= 0.9 * self._period:
            history.popleft()
        self._has_gyro |= is_gyro_valid and rate != 0
        self._heading = heading
        self._rate = rate if is_gyro_valid and self._has_gyro else self._differentiate_heading()
        return True

    @property
    def warning(self) -> str:
        if not self._unit_detector.is_in_degrees:
            return ""
        return "the gyro reads 57 times the turn, so it is in degrees a second; converted to rad/s"

    @property
    def stale_at(self) -> float:
        return self._last_message_time + self._timeout

    def estimate_state(self, now: float) -> SensedHeading:
        """Between messages the heading is extrapolated at the yaw rate."""
        if fault := self._timeout_fault if now >= self.stale_at else self._fault:
            return SensedHeading(math.nan, math.nan, fault)
        age_s = now - self._last_message_time
        return SensedHeading(wrap_angle(self._heading + self._rate * age_s), self._rate)

    def _detect_freeze(self, heading: float, rate: float, duration_s: float) -> None:
        """The fault clears when the heading changes, or when the unexplained turn has decayed."""
        turn = 0.0
        if heading == self._heading:
            turn = float(
                compute_unexplained_turn(self._unexplained_turn + rate * duration_s, duration_s)
            )
        self._unexplained_turn = min(max(turn, -self._frozen_turn), self._frozen_turn)
        self._is_frozen = abs(turn) >= self._frozen_turn / (10 if self._is_frozen else 1)
        self._fault = ""
        if self._is_frozen:
            self._fault = "frozen: the orientation is constant while the gyro turns"
            if not self._unit_detector.is_in_degrees:
                self._fault += ", or the gyro is in degrees a second"

    def _differentiate_heading(self) -> float:
        """The yaw rate from the headings of the last period."""
        (start, first), (end, last) = self._history[0], self._history[-1]
        return wrap_angle(last - first) / (end - start) if end > start else 0.0

    def _is_repeated(self, heading: float, rate: float) -> bool:
        """Whether this message exactly repeats the last, from a gyro that was noisy until now."""
        if heading != self._heading or rate != self._gyro_history[-1] or rate == 0:
            return False
        differences = [after - before for before, after in pairwise(self._gyro_history)]
        # Noise keeps changing the sign of the second differences, also in a turn.
        second_differences = [after - before for before, after in pairwise(differences)]
        sign_changes = sum(a * b < 0 for a, b in pairwise(second_differences))
        return all(differences) and sign_changes >= HISTORY_LENGTH // 4


class TickScheduler:
    """Schedules one tick a period at any sensor frequency, on a message's arrival if possible."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._arrivals: deque[float] = deque(maxlen=HISTORY_LENGTH)
        self._due_time = -math.inf
        self._is_synchronized = True
        self._window_s = period / 2

    @property
    def deadline(self) -> float:
        """The time at which to tick if no message arrives."""
        return self._due_time + self._window_s

    def record_arrival(self, now: float) -> bool:
        """Record a message, and return whether to tick now."""
        arrivals, period = self._arrivals, self._period
        if arrivals and now - arrivals[-1] > 4 * period:
            arrivals.clear()
        arrivals.append(now)
        if len(arrivals) > 2:
            interval = (now - arrivals[0]) / (len(arrivals) - 1)
            self._is_synchronized = abs(interval - period) < 0.05 * period
            self._window_s = period / 2 if self._is_synchronized else min(interval / 2, period / 10)
        if now < self._due_time - self._window_s:
            return False
        if self._is_synchronized:
            self._due_time = now
        return True

    def record_tick(self, now: float) -> None:
        is_late = now - self._due_time > 0.75 * self._period
        self._due_time = (now if is_late else self._due_time) + self._period
