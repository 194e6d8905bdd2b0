"""Converts trajectories and streamed setpoints to a continuous reference within an arm's limits."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ddpg_control.control.reference import MAX_STREAM_INTERVAL_S
from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.control.servo.trajectory import Trajectory, Waypoints
from ddpg_control.control.values import clip
from ddpg_control.errors import InputError

APPROACH_SPEED_FRACTION = 0.25
"""Of `max_velocity`: the speed towards a distant setpoint or first waypoint."""
APPROACH_END_S = 0.05
"""An approach to a stream ends when the rest of it takes this long at `max_velocity`."""
SPEED_TOLERANCE = 1.05
"""A planner's spline may exceed `max_velocity` by this factor between its waypoints."""
RANGE_TOLERANCE = 0.02
"""The fraction of `range` by which a waypoint or the initial pose may lie outside it."""
STREAM_RANGE_TOLERANCE = 0.25
"""The same for a streamed setpoint, since a leader arm may have a wider range."""
MIN_SEGMENT_S, MAX_START_DELAY_S, MAX_MAGNITUDE = 1e-6, 600.0, 1e9


class Motion(NamedTuple):
    trajectory: Trajectory
    start_time: float
    is_complete: bool = True
    """False if more input is expected, so that the reference after its end is unknown."""


def select_rest_pose(
    position: np.ndarray, applied: np.ndarray, compensated_count: int
) -> np.ndarray:
    """Return the reference under which the arm stays where it is.

    That is the `position` of the first `compensated_count` joints, whose controller offsets their
    sag. For the others it is the `applied` command, unless that is NaN.
    """
    if np.isnan(applied).any() or np.isnan(position).any():
        return position
    return np.append(position[:compensated_count], applied[compensated_count:])


class ReferenceGenerator:
    """Holds the current motion. Call `compute_window` once a period.

    A message that raises `InputError` leaves the motion unchanged. Joints that a message does not
    name stop, except that the arm's joints and the passed-through joints move independently.

    Args:
        names: The robot file's joints, followed by the joints that are passed through.
        preview_steps: The maximum number of rows that `compute_window` returns.

    Attributes:
        rest_pose: The reference from which a motion starts if there is none. The caller sets it.
    """

    def __init__(self, robot: ArmRobot, names: Sequence[str], preview_steps: int) -> None:
        self.names, self._period, self._arm_count = tuple(names), robot.period, len(robot.joints)
        limits, unlimited = robot.limits, np.full(len(names) - self._arm_count, np.inf)
        self._lower = np.append(limits.lower, -unlimited)
        self._upper = np.append(limits.upper, unlimited)
        self._max_velocity = np.append(limits.max_change / robot.period, unlimited)
        self._window_times = robot.period * np.arange(preview_steps)
        self.rest_pose = np.full(len(names), np.nan)
        self._time = self._tick_time = 0.0
        """The reference's own clock and the caller's, at the last `compute_window`."""
        self._interval_s = robot.period
        self.clear()

    def clear(self) -> None:
        """Discard the current motion."""
        self._motions: list[Motion] = []
        """That of the arm's joints and that of the other joints, or empty."""
        self._setpoint, self._setpoint_time, self._is_approaching = self.rest_pose, -math.inf, True

    def compute_window(self, now: float) -> np.ndarray:
        """Return the reference now and in the known future, [steps, joints]; no rows if cleared.

        The reference's clock ignores jitter, and recovers from a stall gradually, without a jump.
        """
        period, self._tick_time = self._period, now
        if not self._motions:
            self._time = now
            return np.empty((0, len(self.names)))
        lateness = now - self._time - period
        excess = math.copysign(max(abs(lateness) - period / 4, 0), lateness)
        self._time += period + min(max(excess / 10, -period / 4), period / 4)
        return self._sample_window()

    def follow_setpoint(self, now: float, names: Sequence[str], positions: np.ndarray) -> None:
        """Move linearly to `positions`, arriving when the stream's next setpoint is expected."""
        indices, start = self._find_indices(names, positions), self._get_state()[0]
        setpoint = start.copy()
        setpoint[indices] = positions
        self._check_range(setpoint, setpoint, STREAM_RANGE_TOLERANCE, "the setpoint")
        setpoint = np.clip(setpoint, self._lower, self._upper)
        is_for_arm = min(indices) < self._arm_count
        if is_for_arm:
            self._update_stream(now, setpoint)
        duration_s = max(now - self._tick_time + self._interval_s, self._period)
        min_duration_s = self._compute_min_duration(setpoint - start)
        if is_for_arm and self._is_approaching:
            self._is_approaching = min_duration_s > duration_s + APPROACH_END_S
            min_duration_s /= APPROACH_SPEED_FRACTION if self._is_approaching else 1
        times = np.array([0, max(duration_s, min_duration_s)])
        trajectory = Trajectory(Waypoints(times, np.array([[start], [setpoint]])))
        self._start_motion(trajectory, indices, is_complete=False)

    def follow_trajectory(self, now: float, names: Sequence[str], waypoints: Waypoints) -> float:
        """Replace the motion with `waypoints`, whose times are relative to `now`.

        Returns:
            The delay, s, that was added because the first waypoint could not be reached in time.

        Raises:
            InputError: The waypoints are invalid, lie in the past, or violate a limit.
        """
        times, derivatives = waypoints
        if len(times) == 1 and abs(times[0]) <= MAX_STREAM_INTERVAL_S:
            self.follow_setpoint(now, names, derivatives[0, 0])
            return 0.0
        indices, state = self._find_indices(names, derivatives), self._get_state()
        _check_times(times)
        is_pending = times >= 0
        tick_age_s = min(max(now - self._tick_time, MIN_SEGMENT_S), self._period)
        times = np.append(0, times[is_pending] + tick_age_s)
        points = np.zeros((len(times), derivatives.shape[1], len(self.names)))
        points[:, 0] = state[0]
        points[0, 1:2, indices] = state[1, indices, None]
        points[1:, :, indices] = derivatives[is_pending]

        lead_in = Trajectory(Waypoints(times[:2], points[:2]))
        min_duration_s = self._compute_min_duration(points[1, 0] - points[0, 0])
        is_too_fast = (lead_in.compute_bounds()[2] > SPEED_TOLERANCE * self._max_velocity).any()
        delay_s = 0.0
        if is_too_fast and max(min_duration_s, times[1]) > self._period:
            delay_s = max(1.5 * min_duration_s / APPROACH_SPEED_FRACTION - times[1], 0)
            times[1:] += delay_s
        trajectory = Trajectory(Waypoints(times, points))
        if is_too_fast:  # A cubic from rest to rest, which is a straight line in joint space.
            trajectory.coefficients[0, 1:] = np.outer([0, 3, -2, 0, 0], points[1, 0] - points[0, 0])
        self._check_trajectory(trajectory)
        self._start_motion(trajectory, indices, is_complete=not points[-1, 1:2].any())
        self._setpoint_time = -math.inf
        return delay_s

    def _start_motion(self, trajectory: Trajectory, indices: list[int], is_complete: bool) -> None:
        motion = Motion(trajectory, self._time, is_complete)
        self._motions = self._motions or [motion, motion]
        if max(indices) >= self._arm_count:
            self._motions[1] = motion
        if min(indices) < self._arm_count:
            self._motions[0] = motion
        # Resynchronise the clocks, so that the new motion inherits no lateness.
        shift, self._time = self._tick_time - self._time, self._tick_time
        self._motions = [old._replace(start_time=old.start_time + shift) for old in self._motions]

    def _sample_positions(self, offsets: np.ndarray) -> np.ndarray:
        """Return the reference at `offsets` (s) from its current time."""
        arm, other = self._motions
        positions = arm.trajectory.sample_positions(self._time - arm.start_time + offsets)
        if len(self.names) > self._arm_count:
            others = other.trajectory.sample_positions(self._time - other.start_time + offsets)
            positions[:, self._arm_count :] = others[:, self._arm_count :]
        return clip(positions, self._lower, self._upper)

    def _sample_window(self) -> np.ndarray:
        motion, offsets = self._motions[0], self._window_times
        if not motion.is_complete:
            remaining_s = motion.start_time + motion.trajectory.times[-1] - self._time
            offsets = offsets[: max(math.floor(remaining_s / self._period + 1e-6), 0) + 1]
        return self._sample_positions(offsets)

    def _get_state(self) -> np.ndarray:
        """Return the reference's current position and velocity, as [2, joints]."""
        if self._motions:
            position, following = self._sample_positions(np.array([0, MIN_SEGMENT_S]))
            return np.array([position, (following - position) / MIN_SEGMENT_S])
        pose = self.rest_pose
        if not np.isfinite(pose).all():
            raise InputError("the arm's pose is not known")
        self._check_range(pose, pose, RANGE_TOLERANCE, "the arm's current pose")
        return np.array([np.clip(pose, self._lower, self._upper), np.zeros_like(pose)])

    def _update_stream(self, now: float, setpoint: np.ndarray) -> None:
        """Estimate the stream's interval, and start a slow approach after a gap or a jump."""
        elapsed_s = now - self._setpoint_time
        if elapsed_s > MAX_STREAM_INTERVAL_S:
            self._is_approaching = True
        else:
            self._interval_s += (elapsed_s - self._interval_s) / 5
            jump_s = self._compute_min_duration(setpoint - self._setpoint)
            self._is_approaching |= jump_s > 2 * max(elapsed_s, self._interval_s, self._period)
        self._setpoint, self._setpoint_time = setpoint, now

    def _compute_min_duration(self, displacement: np.ndarray) -> float:
        return float(np.max(np.abs(displacement) / self._max_velocity))

    def _find_indices(self, names: Sequence[str], values: np.ndarray) -> list[int]:
        """Validate a message's joint names and its `values`, whose last axis is the joints."""
        if unknown := [name for name in names if name not in self.names]:
            raise InputError(f"joint {unknown[0][:80]!r} is not one of {', '.join(self.names)}")
        if not names or len(set(names)) < len(names):
            raise InputError("it must name its joints, each once")
        if values.shape[-1] != len(names):
            raise InputError(f"it has {values.shape[-1]} positions for {len(names)} joints")
        if not (np.abs(values) < MAX_MAGNITUDE).all():
            raise InputError(f"a value is not finite, or exceeds {MAX_MAGNITUDE:g}")
        return [self.names.index(name) for name in names]

    def _check_range(self, low: np.ndarray, high: np.ndarray, tolerance: float, noun: str) -> None:
        lower, upper = self._lower, self._upper
        margin = tolerance * (upper - lower)
        for index in np.flatnonzero((low < lower - margin) | (high > upper + margin)):
            value = low[index] if low[index] < lower[index] else high[index]
            raise InputError(
                f"{noun} has joint '{self.names[index]}' at {value:.4g}, outside its range of "
                f"{lower[index]:g} to {upper[index]:g}"
            )

    def _check_trajectory(self, trajectory: Trajectory) -> None:
        """A planned path is rejected, not limited, since limiting one joint changes the path."""
        low, high, speeds = trajectory.compute_bounds()
        self._check_range(low.min(axis=0), high.max(axis=0), RANGE_TOLERANCE, "the trajectory")
        speed = speeds[1:].max(axis=0)
        for index in np.flatnonzero(speed > SPEED_TOLERANCE * self._max_velocity):
            raise InputError(
                f"the trajectory moves joint '{self.names[index]}' at {speed[index]:.3g} per "
                f"second, above its max_velocity of {self._max_velocity[index]:g}"
            )


def _check_times(times: np.ndarray) -> None:
    if not (np.diff(times) >= MIN_SEGMENT_S).all():
        raise InputError("time_from_start must increase from each point to the next")
    if times[-1] < 0 or times[0] > MAX_START_DELAY_S:
        raise InputError(
            f"its points lie {times[0]:.3g} s to {times[-1]:.3g} s from now; use a zero "
            "header.stamp to start at once, and check use_sim_time"
        )
