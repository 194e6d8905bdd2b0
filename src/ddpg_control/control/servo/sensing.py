"""Collects an arm's positions from messages that arrive at any rate, each with any joints."""

import math
from collections.abc import Sequence

import numpy as np

from ddpg_control.control.joint.sensing import compute_joint_timeout
from ddpg_control.control.servo.reference import MAX_MAGNITUDE
from ddpg_control.control.servo.robot import ArmRobot

MAX_OUTLIER_COUNT = 2
"""An implausible position is dropped up to this many times in a row. Then the guard sees it."""
OUTLIER_SPEED_RATIO = 3.0
"""A position is implausible if it needs this many times `max_velocity`, plus `OUTLIER_MARGINS`."""
OUTLIER_MARGINS = {"rad": 0.05, "m": 0.005}
MAX_JOINT_NAMES = 1000


class ArmTracker:
    """The latest position of each joint. Times are in seconds on the loop's clock.

    Attributes:
        positions: By name, including joints that the robot file does not list.
    """

    def __init__(self, robot: ArmRobot, stale_s: float) -> None:
        self._joints = {joint.name: joint for joint in robot.joints}
        self._timeout_s, self._period = compute_joint_timeout(stale_s, robot.period), robot.period
        self._times = dict.fromkeys(robot.names, -math.inf)
        self._stamps = dict.fromkeys(robot.names, 0.0)
        self._outlier_counts = dict.fromkeys(robot.names, 0)
        self.positions: dict[str, float] = {}

    @property
    def stale_at(self) -> float:
        return min(self._times.values()) + self._timeout_s

    def update(
        self, now: float, stamp: float, names: Sequence[str], positions: Sequence[float]
    ) -> bool:
        """Add a message, whose `stamp` may be 0. Return whether it has news of the first joint.

        A position that is absent or not finite is ignored, so the joint goes stale if that lasts.
        """
        for name, position in zip(names, positions, strict=False):
            if not abs(position) < MAX_MAGNITUDE:
                continue
            if name not in self._joints:
                if name in self.positions or len(self.positions) < MAX_JOINT_NAMES:
                    self.positions[name] = position
            elif not (stamp == self._stamps[name] != 0 or self._is_outlier(now, name, position)):
                self.positions[name], self._times[name], self._stamps[name] = position, now, stamp
        return next(iter(self._times.values())) == now

    def estimate_state(self, now: float, names: Sequence[str]) -> tuple[np.ndarray, str]:
        """Return the positions of `names`, and a fault. Under a fault they are all NaN."""
        fault = ""
        if missing := [name for name in names if name not in self.positions]:
            available = ", ".join(sorted(self.positions)[:30])
            fault = f"no position of joint '{missing[0]}', only of: {available}"
            fault = fault if available else "no message yet"
        elif now >= self.stale_at:
            name = min(self._times, key=self._times.__getitem__)
            fault = f"stale: no new, finite position of '{name}' for {self._timeout_s:g} s"
        return np.array([math.nan if fault else self.positions[name] for name in names]), fault

    def _is_outlier(self, now: float, name: str, position: float) -> bool:
        joint, elapsed_s = self._joints[name], max(now - self._times[name], self._period)
        max_change = OUTLIER_SPEED_RATIO * joint.max_velocity * elapsed_s
        change = abs(position - self.positions.get(name, position))
        is_outlier = change > max_change + OUTLIER_MARGINS[joint.unit]
        is_dropped = is_outlier and self._outlier_counts[name] < MAX_OUTLIER_COUNT
        self._outlier_counts[name] = self._outlier_counts[name] + 1 if is_dropped else 0
        return is_dropped
