"""An arm's monitors. They compare each joint's position with its commands, and need no model."""

import math

import numpy as np

from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.control.values import clip
from ddpg_control.safety.monitor import Command, Monitor, Sample

UNIT_SCALES = {"rad": 1.0, "m": 0.1}
"""Converts a tolerance in rad to each unit."""
RESPONSE_TIMEOUT_S = 0.2
"""The time in which a servo must start to move, in addition to its fitted delay."""
MAX_LAG_S = 0.5
"""A position is expected within the span of the commands of this much recent time."""
MOTION_FRACTION = 0.25
"""A displacement of this fraction of the tolerance counts as motion."""
RETREAT_HISTORY_S = 3.0
"""A blocked joint retreats only over positions that it was commanded to this recently."""


def compute_tolerances(robot: ArmRobot, blocked_travel: float) -> np.ndarray:
    """Return each joint's `blocked_travel` in its own unit, and at least twice its fitted play."""
    return np.array(
        [
            max(
                blocked_travel * UNIT_SCALES[joint.unit],
                2 * (joint.model.backlash + 2 * joint.model.dead_band) if joint.model else 0.0,
            )
            for joint in robot.joints
        ]
    )


class History:
    """The latest rows of a vector signal. Its first row fills it."""

    def __init__(self, duration_s: float, period: float) -> None:
        self._length, self._period = math.ceil(duration_s / period), period
        self.rows = np.empty((0, 0))

    def append(self, row: np.ndarray) -> None:
        if not len(self.rows):
            self.rows = np.tile(row, (self._length, 1))
        self.rows[:-1], self.rows[-1] = self.rows[1:], row

    def compute_span(self, duration_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the minimum and the maximum over the last `duration_s`."""
        rows = self.rows[-math.ceil(duration_s / self._period) :]
        return rows.min(axis=0), rows.max(axis=0)


class FollowingMonitor(Monitor):
    """Detects a joint whose position does not follow its commands.

    | Fault     | Condition                                                              |
    |-----------|------------------------------------------------------------------------|
    | Jump      | The position changes faster than the recent commands can explain       |
    | Stall     | The command moves on by the tolerance, and the position does not       |
    | Deviation | The position is far from every recent command, and is not approaching  |

    A stall or a deviation can be an obstacle or an encoder, and positions cannot tell which. In
    both cases it is safe to retreat to the command at which the joint exerts no extra force.

    Attributes:
        retreat_commands: That command for each joint with such a fault; NaN for the others.
    """

    checks_controller = False

    def __init__(self, robot: ArmRobot, tolerances: np.ndarray) -> None:
        self._names, self._tolerances, limits = robot.names, tolerances, robot.limits
        self._min_motion = MOTION_FRACTION * tolerances
        self._max_deviation = np.maximum(limits.max_offset, 2 * tolerances)
        self._max_velocity = limits.max_change / robot.period
        delay_s = max(joint.model.delay_s if joint.model else 0.0 for joint in robot.joints)
        self._timeout_s, self._max_lag_s = RESPONSE_TIMEOUT_S + delay_s, MAX_LAG_S + delay_s
        self._commands = History(RETREAT_HISTORY_S, robot.period)
        self._positions = History(self._timeout_s, robot.period)
        self._rest_offset = np.zeros(len(tolerances))
        """Command minus position when the joint last came to rest: the offset for its load."""
        self.reset()

    def reset(self) -> None:
        count = len(self._names)
        self.retreat_commands = np.full(count, np.nan)
        self._is_faulty = np.zeros(count, bool)
        self._sample_time = -math.inf

    def record_command(self, time: float, command: Command) -> None:
        self._commands.append(command.value[: len(self._names)])

    def detect_fault(self, time: float, sample: Sample) -> str:
        if not len(self._commands.rows):
            return ""
        position, command = sample.position[: len(self._names)], self._commands.rows[-1]
        if self._sample_time == -math.inf:
            self._start_tracking(time, position, command)
        low, high = self._commands.compute_span(self._max_lag_s)
        has_jumped = self._detect_jump(time, position, high - low)
        is_stalled = self._detect_stall(time, position, command)
        deviation = clip(position, low, high) - position
        is_approaching = (
            np.sign(deviation) * (position - self._positions.rows[0]) > self._min_motion
        )
        has_deviated = (np.abs(deviation) > self._max_deviation) & ~is_approaching
        self._positions.append(position)
        self._update_rest_offset(position, command, high - low)
        self._sample_time = time

        is_new = (has_jumped | is_stalled | has_deviated) & ~self._is_faulty
        if not is_new.any():
            return ""
        self._is_faulty |= is_new
        span = self._commands.compute_span(RETREAT_HISTORY_S)
        retreats = is_new & ~has_jumped
        self.retreat_commands[retreats] = clip(position + self._rest_offset, *span)[retreats]
        index = int(np.argmax(is_new))
        values = f"it reads {position[index]:.3g} under a command of {command[index]:.3g}"
        if has_jumped[index]:
            return f"joint '{self._names[index]}' jumped: {values}; check its encoder"
        return f"joint '{self._names[index]}' is blocked, or its servo or encoder failed: {values}"

    def _start_tracking(self, time: float, position: np.ndarray, command: np.ndarray) -> None:
        self._positions.rows = self._positions.rows[:0]
        self._positions.append(position)
        self._anchor_position, self._anchor_command = position.copy(), command.copy()
        self._change_times, self._progress_times = np.full((2, len(position)), time)
        self._has_moved = np.ones(len(position), bool)

    def _detect_jump(self, time: float, position: np.ndarray, span: np.ndarray) -> np.ndarray:
        """A slow encoder repeats its value, so speed is measured since the last change."""
        change = np.abs(position - self._positions.rows[-1])
        max_change = np.minimum(span, 2 * self._max_velocity * (time - self._change_times))
        self._change_times[change > 0] = time
        if time - self._sample_time > self._timeout_s:  # The arm has coasted during a drop-out.
            max_change = np.subtract(*self._commands.compute_span(RETREAT_HISTORY_S)[::-1])
        return change > max_change + self._tolerances

    def _detect_stall(self, time: float, position: np.ndarray, command: np.ndarray) -> np.ndarray:
        """The anchor is the position and the command at the joint's last motion."""
        has_moved = np.abs(position - self._anchor_position) > self._min_motion
        np.copyto(self._anchor_position, position, where=has_moved)
        np.copyto(self._anchor_command, command, where=has_moved)
        self._has_moved |= has_moved
        travel, push = command - self._anchor_command, command - position - self._rest_offset
        is_pushing = np.minimum(np.abs(travel), np.sign(travel) * push) > self._tolerances
        # A joint that has just reversed is still near its anchor, but already follows the command.
        progress = np.sign(travel) * (position - self._positions.rows[0])
        self._progress_times[~is_pushing | (progress > self._min_motion / 2)] = time
        return time - self._progress_times > self._timeout_s

    def _update_rest_offset(
        self, position: np.ndarray, command: np.ndarray, command_span: np.ndarray
    ) -> None:
        """Only the first rest after a motion counts, so that a slow push is not taken for load."""
        displacement = np.abs(position - self._positions.rows[0])
        is_at_rest = np.maximum(command_span, displacement) < self._min_motion / 4
        has_settled = is_at_rest & self._has_moved & ~self._is_faulty
        np.copyto(self._rest_offset, command - position, where=has_settled)
        self._has_moved &= ~is_at_rest


class DivergenceMonitor(Monitor):
    """Detects a controller that drives a joint away from its reference, or makes it oscillate."""

    TIME_CONSTANT_S = 1.0
    MAX_OPPOSING_S = 0.4
    """Of the recent time in which the command's offset points away from the reference."""
    MAX_EXCESS_TRAVEL = 2.0
    """In tolerances, of the recent travel beyond twice the reference's."""

    def __init__(self, robot: ArmRobot, tolerances: np.ndarray) -> None:
        self._names, self._tolerances, self._period = robot.names, tolerances, robot.period
        self._decay = math.exp(-robot.period / self.TIME_CONSTANT_S)
        self.reset()

    def reset(self) -> None:
        self._opposing_s, self._excess_travel = np.zeros((2, len(self._names)))
        self._command: np.ndarray | None = None
        self._sample_time = -math.inf

    def record_command(self, time: float, command: Command) -> None:
        self._command = command.value[: len(self._names)]

    def detect_fault(self, time: float, sample: Sample) -> str:
        position, error = sample.position[: len(self._names)], sample.error[: len(self._names)]
        reference, play = position + error, self._tolerances / 10
        if time - self._sample_time > RESPONSE_TIMEOUT_S:
            self._position, self._reference = position, reference
        # The play keeps encoder noise from counting as travel.
        filtered = clip(self._position, position - play, position + play)
        excess = np.abs(filtered - self._position) - 2 * np.abs(reference - self._reference)
        self._position, self._reference, self._sample_time = filtered, reference, time
        self._excess_travel = self._decay * self._excess_travel + excess / self._tolerances
        if self._command is not None:
            opposition = np.minimum(np.sign(error) * (reference - self._command), np.abs(error))
            is_opposing = opposition > self._tolerances
            self._opposing_s = self._decay * self._opposing_s + self._period * is_opposing
        if self._opposing_s[index := self._opposing_s.argmax()] > self.MAX_OPPOSING_S:
            return f"it drives joint '{self._names[index]}' away from the reference"
        if self._excess_travel[index := self._excess_travel.argmax()] > self.MAX_EXCESS_TRAVEL:
            return f"joint '{self._names[index]}' oscillates"
        return ""
