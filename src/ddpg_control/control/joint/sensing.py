"""From a joint's messages, at any rate, to one position and velocity a period."""

import math
from collections import deque
from typing import NamedTuple

from ddpg_control.control.axis import wrap_angle
from ddpg_control.control.joint.robot import JointRobot

STALE_PERIODS = 3.0
"""No timeout is shorter than this many periods."""
MAX_OUTLIERS = 2
"""A position that no joint could have reached is dropped, up to this many times in a row."""
MAX_SPEED_RATIO = 5.0
"""A speed of this many times `max_velocity` is invalid."""
FROZEN_DISTANCE = 0.01
"""The fraction of the range that the velocity may integrate to under a constant position."""
COMPARISON_DISTANCE = 0.05
"""The fraction of the range over which the velocity is compared with the positions."""


def compute_joint_timeout(stale_s: float, period: float) -> float:
    """`stale_s`, but at least `STALE_PERIODS` times `period` (s)."""
    return max(stale_s, STALE_PERIODS * period)


class SensedJoint(NamedTuple):
    position: float
    velocity: float
    fault: str = ""
    """Why there is no measurement; both numbers are then NaN."""


class JointTracker:
    """The latest valid state of a joint. `now` is in seconds on the loop's clock.

    The message's velocity is used if there is one and it agrees with the positions. Otherwise
    the velocity is the slope of the last period's positions. A wheel needs no position, and
    one that wraps is unwrapped.
    """

    def __init__(self, robot: JointRobot, stale_s: float) -> None:
        joint = self._joint = robot.joint
        self._period, self._stale_s = robot.period, compute_joint_timeout(stale_s, robot.period)
        self._max_speed = MAX_SPEED_RATIO * joint.max_velocity
        self._ignores_velocity = bool(robot.model and robot.model.velocity_from_position)
        self._wraps = not joint.range and joint.unit == "rad"
        self._needs_position = bool(joint.range) or joint.controls == "position"
        self._history: deque[tuple[float, float]] = deque(maxlen=1000)
        self._intervals: deque[float] = deque(maxlen=9)
        self._stamp = self._position = self._velocity = self._reported = math.nan
        self._received_at, self._timeout = -math.inf, self._stale_s
        self._fault = self._timeout_fault = "no message yet"
        self._has_velocity, self._has_moved = False, self._needs_position
        self._outlier_count = self._mismatch_count = 0
        self._frozen_integral = self._frozen_s = 0.0
        self._displacement = self._velocity_integral = 0.0
        self.warning = ""

    @property
    def stale_at(self) -> float:
        return self._received_at + self._timeout

    def update(self, now: float, stamp: float, position: float, velocity: float) -> bool:
        """Process a message, and return whether it is new. Absent values are NaN; a stamp, 0."""
        if stamp == self._stamp != 0:
            self._timeout_fault = "stale: the stamps do not advance"
            return False
        time, history = stamp or now, self._history
        seconds = time - history[-1][0] if history else 0.0
        if not 0 < seconds < 1:
            history.clear()
            seconds = 0.0
        if self._ignores_velocity or not abs(velocity) < self._max_speed:
            velocity = math.nan
        reported, position = position, self._unwrap_position(position, velocity, seconds)
        max_step = self._max_speed * seconds + FROZEN_DISTANCE * self._joint.span
        is_jump = abs(position - self._position) > max_step
        if is_jump and history and self._outlier_count < MAX_OUTLIERS:
            self._outlier_count += 1
            return False
        self._record_arrival(now, stamp, seconds)
        if is_jump or seconds > self._timeout or math.isnan(position):
            history.clear()
        if math.isnan(position):
            self._fault = f"joint '{self._joint.name}' has no position, or it is not a number"
            return True

        self._fault = ""
        if history and math.isfinite(velocity):
            self._check_velocity(position - self._position, velocity, seconds)
        history.append((time, position))
        while len(history) > 2 and time - history[1][0] >= 0.9 * self._period:
            history.popleft()
        self._has_velocity |= abs(velocity) > 0
        is_usable = self._has_velocity and math.isfinite(velocity) and not self.warning
        if not is_usable and len(history) > 1:
            velocity = (position - history[0][1]) / (time - history[0][0])
        elif not is_usable:
            velocity, self._fault = math.nan, "waiting for a second position, to find the velocity"
        self._position, self._velocity, self._reported = position, velocity, reported
        return math.isfinite(velocity)

    def estimate_state(self, now: float) -> SensedJoint:
        """Between messages the position is extrapolated at the velocity."""
        if fault := self._timeout_fault if now >= self.stale_at else self._fault:
            return SensedJoint(math.nan, math.nan, fault)
        return SensedJoint(
            self._position + self._velocity * (now - self._received_at), self._velocity
        )

    def _unwrap_position(self, position: float, velocity: float, seconds: float) -> float:
        """The position on an axis that never wraps; NaN if there is none."""
        previous = self._position if math.isfinite(self._position) else 0.0
        if not abs(position) < 1e12:
            return math.nan if self._needs_position else previous + velocity * seconds
        if not (self._wraps and math.isfinite(self._reported)):
            return position
        step, expected = position - self._reported, self._velocity * seconds
        has_wrapped = abs(step) > math.pi and abs(expected) < math.pi / 2
        return previous + (wrap_angle(step) if has_wrapped else step)

    def _record_arrival(self, now: float, stamp: float, seconds: float) -> None:
        """A slow sensor goes stale only when it misses two of its own messages."""
        self._stamp, self._received_at, self._outlier_count = stamp, now, 0
        self._intervals.append(seconds)
        median_s = sorted(self._intervals)[len(self._intervals) // 2]
        self._timeout = max(self._stale_s, min(2.5 * median_s, 4 * self._stale_s))
        self._timeout_fault = f"stale: no message for {self._timeout:.2g} s"

    def _check_velocity(self, step: float, velocity: float, seconds: float) -> None:
        """Detect a frozen position, and a velocity in another unit or of the other sign."""
        span, increment = self._joint.span, velocity * seconds
        self._has_moved |= bool(step)
        self._frozen_integral = 0.0 if step else self._frozen_integral + increment
        self._frozen_s = 0.0 if step else self._frozen_s + seconds
        mean_speed = abs(self._frozen_integral) / max(self._frozen_s, 1e-9)
        is_moving = mean_speed > 0.02 * self._joint.max_velocity
        is_moving &= abs(self._frozen_integral) > FROZEN_DISTANCE * span
        if is_moving and self._frozen_s > self._timeout / 2 and self._has_moved:
            self._fault = "frozen: the position is constant while the velocity is not zero"
        self._displacement += step
        self._velocity_integral += increment * bool(step)
        if abs(self._displacement) > COMPARISON_DISTANCE * span:
            ratio = self._velocity_integral / self._displacement
            is_consistent = 0.3 < ratio < 3 or not self._has_velocity
            self._mismatch_count = 0 if is_consistent else self._mismatch_count + 1
            self._displacement = self._velocity_integral = 0.0
            if self._mismatch_count > 1:
                self.warning = "the velocity disagrees with the positions, so it is not used"
