"""Stops a ground robot whose measured heading does not follow its commands.

The robot's model predicts the expected turn from the commands, which is checked in segments of
about 7°. The robot *responds* in a segment if the heading changes by at least a fifth of the
expected turn, in the same direction. The expected turn of segments without a response accumulates
as the *missing turn*, and segments with a response reduce it. A new setpoint, a gap in the
measurements or a takeover does not reset it.

A dead sensor is indistinguishable from a robot that is blocked, overridden by a mux or inside its
dead band. So the monitor escalates in steps that are safe in all four cases:

1. Commands are capped at one period of acceleration. A robot that is released then does not jump,
   and one with a dead sensor turns only slowly.
2. If there is still no response, commands small enough for a dead band to explain are replaced by
   zero, until a larger one is requested. A robot in its dead band was not moving anyway.
3. Otherwise a stop is latched.
"""

import math
from dataclasses import dataclass

from ddpg_control.control.axis import wrap_angle
from ddpg_control.control.robot import Robot
from ddpg_control.safety.divergence import compute_heading_change
from ddpg_control.safety.monitor import Command, Monitor, Sample
from ddpg_control.safety.turn_predictor import TurnPredictor

RESPONSE_FRACTION = 0.2
"""The fraction of the expected turn that counts as a response. Skid steers reach at least 0.3."""
MIN_SEGMENT_TURN, MAX_SEGMENT_TURN = 0.12, 1.0
"""Bounds on a segment's expected turn, rad. Within them, it is chosen so that the minimum response
is six times the heading noise."""
MAX_MISSING_TURN = 2.9
"""The missing turn that latches a stop, rad. A robot 1.4 times as fast as its model has then made
less than one full turn."""
CAP_AFTER_TURN, CAP_AFTER_S = 1.5, 0.4
"""Commands are capped after this missing turn (rad), or this time without a response."""
SUPPRESS_AFTER_TURN = 1.2
"""Commands that a dead band could explain become zero after this missing turn, rad."""
DEFAULT_DEAD_BAND = 0.17
"""The dead band assumed for any robot, regardless of its robot file, rad/s."""
MAX_DEAD_BAND = 0.6
"""The largest dead band assumed for a robot that has responded before, rad/s."""
FINAL_PROBE_S = 1.0
"""For this long before the stop, the cap is raised so that commands can exceed a dead band."""
MAX_JUMP_FRACTION = 0.05
"""If more than this fraction of recent headings are implausible jumps, no motion counts as a
response. A single jump stays below it."""
MAX_DRIFT_RATE = 0.015
"""The maximum drift of a sensor that does not follow the robot, rad/s."""
UNCAP_RATIO = 1.5
"""The cap is removed for a command this many times as large as the ignored ones."""
FAULT = (
    "the heading does not follow the commands: the sensor is frozen or has the wrong sign, "
    "or the robot is held, or its motors are off"
)


@dataclass
class Segment:
    """Running sums since the previous segment was evaluated. Turns are in rad."""

    seconds: float = 0.0
    expected_turn: float = 0.0
    measured_turn: float = 0.0
    max_requested: float = 0.0
    """The largest command that a controller requested, rad/s."""
    commanded_turn: float = 0.0
    """The integral of the commanded yaw rate, rad."""
    commanded_distance: float = 0.0
    """The integral of the commanded forward speed, m."""


class ResponseMonitor(Monitor):
    """Stops a robot that does not respond to its commands, before it has made one full turn.

    Args:
        timeout_s: How long the robot may fail to respond to commands.
        restricts: Whether to take the module's steps 1 and 2. If not, it only latches the stop.
    """

    checks_controller = False

    def __init__(self, robot: Robot, timeout_s: float, restricts: bool = True) -> None:
        self._robot, self._timeout_s, self._restricts = robot, timeout_s, restricts
        model = robot.model
        fitted_dead_band = model.dead_band + model.uncertainty.dead_band if model else 0.0
        self._dead_band = max(DEFAULT_DEAD_BAND, UNCAP_RATIO * fitted_dead_band)
        self._probe_cap = max(robot.max_change, 1.2 * fitted_dead_band)
        self._final_probe_cap = UNCAP_RATIO * DEFAULT_DEAD_BAND if model else MAX_DEAD_BAND
        self._sample_count = 0
        self._second_difference = 0.0
        """The mean absolute second difference of the heading, which is twice its noise."""
        self._jump_fraction = 0.0
        """The recent fraction of heading changes that are implausibly fast."""
        self.reset()

    def reset(self) -> None:
        self._predictor = TurnPredictor(self._robot)
        self._last: tuple[float, float, float] | None = None
        """The time, heading and turn of the previous measurement."""
        self._command, self._requested = Command(0.0), 0.0
        self._missing_turn = 0.0
        self._has_responded = not self._restricts  # A simulated sensor is valid.
        self._trim = 0.0
        """The command per forward speed that only compensates unequal wheels, rad/m."""
        self._segment = Segment()
        self._remove_cap()

    @property
    def is_overriding(self) -> bool:
        return self._restricts and self._cap < math.inf

    def restrict_command(self, requested: float) -> float | None:
        self._requested = abs(requested)
        if self._requested > self._uncap_threshold > 0:
            self._remove_cap()
        if not self._restricts:
            return requested
        if abs(self._command.value) > self._cap + self._robot.max_change:
            return None  # A ramp down would keep the command high for longer.
        return min(max(requested, -self._cap), self._cap)

    def record_command(self, time: float, command: Command) -> None:
        self._command = command
        self._predictor.add_command(time, command.value - self._trim * command.speed, command.speed)

    def detect_fault(self, time: float, sample: Sample) -> str:
        self._accumulate(time, sample.position)
        expected_turn, measured_turn = self._segment.expected_turn, self._segment.measured_turn
        is_erratic = self._jump_fraction > MAX_JUMP_FRACTION
        noise = 0.0 if is_erratic else max(self._robot.noise[0], self._second_difference / 2)
        segment_turn = min(max(6 * noise / RESPONSE_FRACTION, MIN_SEGMENT_TURN), MAX_SEGMENT_TURN)
        min_response = RESPONSE_FRACTION * segment_turn
        if self._cap == 0 and self._restricts:
            self._detect_trim(time, min_response)
        elif measured_turn * math.copysign(1, expected_turn) >= min_response and not is_erratic:
            self._record_response()
        elif abs(expected_turn) >= segment_turn:
            self._record_no_response()
        if self._missing_turn + abs(self._segment.expected_turn) > MAX_MISSING_TURN:
            return FAULT
        return self._escalate(time, min_response) if self._ignored_turn and self._cap else ""

    def _accumulate(self, time: float, heading: float) -> None:
        """Accumulate the interval since the previous measurement into the segment."""
        last_time, last_heading, last_turn = self._last or (time, heading, 0.0)
        seconds = time - last_time
        turn = compute_heading_change(last_heading, heading, seconds, self._robot)
        self._last = time, heading, turn
        self._sample_count += 1
        window = min(self._sample_count, 50)
        self._second_difference += (abs(turn - last_turn) - self._second_difference) / window
        self._jump_fraction += (
            (turn != wrap_angle(heading - last_heading)) - self._jump_fraction
        ) / 30
        segment = self._segment
        segment.expected_turn += self._predictor.predict_turn(time)
        segment.measured_turn += turn
        segment.seconds += seconds
        segment.max_requested = max(segment.max_requested, self._requested)
        segment.commanded_turn += self._command.value * seconds
        segment.commanded_distance += self._command.speed * seconds
        if self._ignored_turn and self._requested > self._dead_band:
            self._ignored_s += min(seconds, 2 * self._robot.period)
        self._requested = 0.0

    def _remove_cap(self) -> None:
        """Remove the cap on commands. The missing turn is retained."""
        self._ignored_turn = self._ignored_s = self._max_ignored = 0.0
        """Since the last response: the turn (rad), the time, and the largest command (rad/s)."""
        self._is_stationary = False
        self._cap, self._uncap_threshold, self.warning = math.inf, 0.0, ""
        """Commands are limited to `_cap` until one above `_uncap_threshold` is requested."""
        self._candidate_trim = self._trim_test_end = 0.0

    def _record_response(self) -> None:
        """Reduce the missing turn, unless the motion is slow enough to be sensor drift.

        Such slow motion accounts for only twice its own size of the expected turn.
        """
        expected, measured = (abs(self._segment.expected_turn), abs(self._segment.measured_turn))
        if measured < MAX_DRIFT_RATE * self._segment.seconds:
            self._missing_turn += max(expected - 2 * measured, 0.0)
        else:
            credit = min(max(measured / RESPONSE_FRACTION - expected, 0.0), 2 * expected)
            self._missing_turn = max(self._missing_turn - credit, 0.0)
            self._has_responded |= expected > measured / 10
        self._remove_cap()
        self._segment = Segment()

    def _record_no_response(self) -> None:
        segment, expected = self._segment, abs(self._segment.expected_turn)
        self._missing_turn += expected
        self._ignored_turn += expected
        self._max_ignored = max(self._max_ignored, segment.max_requested)
        self._is_stationary = abs(segment.measured_turn) < RESPONSE_FRACTION * expected
        distance = segment.commanded_distance
        self._candidate_trim = segment.commanded_turn / distance if distance else 0.0
        self._segment = Segment()

    def _escalate(self, time: float, min_response: float) -> str:
        max_dead_band = max(self._dead_band, MAX_DEAD_BAND * self._has_responded)
        timed_out = self._ignored_s > self._timeout_s
        max_turn = SUPPRESS_AFTER_TURN * (1 if self._max_ignored <= self._dead_band else 2)
        in_dead_band = self._is_stationary and self._max_ignored <= max_dead_band
        if in_dead_band and (timed_out or self._missing_turn > max_turn):
            self._cap, self._uncap_threshold = 0.0, max(UNCAP_RATIO * self._max_ignored, 0.05)
            self.warning = (
                f"the robot ignores commands of up to {self._max_ignored:.2f} rad/s, so they are "
                "not sent: it has a dead band, or its sensor is frozen"
            )
            if self._candidate_trim and self._command.speed and self._command.value:
                wait_s = 2 * self._robot.response_s + min_response / max(
                    abs(self._command.value) / 10, MAX_DRIFT_RATE
                )
                self._trim_test_end, self._uncap_threshold = time + wait_s, 2 * max_dead_band
            self._segment = Segment()
            return ""
        if timed_out:
            return FAULT
        remaining = self._predictor.remaining_turn
        should_cap = (
            self._ignored_s > CAP_AFTER_S or self._ignored_turn + remaining > CAP_AFTER_TURN
        )
        at_risk = self._missing_turn + remaining > MAX_MISSING_TURN
        if self._max_ignored > self._dead_band and (
            self._uncap_threshold or at_risk or (self._is_stationary and should_cap)
        ):
            is_final_probe = self._ignored_s > self._timeout_s - FINAL_PROBE_S
            self._cap = max(self._probe_cap, self._final_probe_cap * is_final_probe)
            self._uncap_threshold = UNCAP_RATIO * self._max_ignored
            self.warning = "the robot does not respond, so its commands are capped until it does"
        return ""

    def _detect_trim(self, time: float, min_response: float) -> None:
        """While small commands are suppressed, remove the cap if the robot starts to turn.

        If it turns against them, they were compensating unequal wheels. That steady command is then
        stored in `_trim`, and excluded from the expected turn.
        """
        is_testing = time < self._trim_test_end
        if not is_testing:
            self._uncap_threshold = max(UNCAP_RATIO * self._max_ignored, 0.05)
        if abs(self._segment.measured_turn) < min_response:
            return
        opposes_trim = self._segment.measured_turn * self._candidate_trim * self._command.speed < 0
        if is_testing and opposes_trim:
            self._trim, self._missing_turn = self._candidate_trim, 0.0
        self._remove_cap()
        self._segment = Segment()
