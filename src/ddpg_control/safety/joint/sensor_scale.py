"""Verifies once that an effort-driven joint's sensor has the unit of the robot file's model.

A sensor that reads in turns shows 16% of each acceleration. So does a higher load, so the check
compares changes only: the range of the commands in a few consecutive windows, with the range of the
efforts that the model needs for the measured motion. Neither range depends on a constant load or on
the delay. If the controller's commands vary too little, one cycle of a square wave is added.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.models.rigid import clip_magnitude, compute_load
from ddpg_control.safety.joint.hold import Hold
from ddpg_control.safety.joint.scales import NO_STATE, JointState, Scales

FAULT_GAIN, CONFIRMED_GAIN = 0.27, 0.38
"""Thresholds on the ratio of the two ranges. Between them the result is open."""
MIN_COMMAND_RANGE, DITHER_AMPLITUDE = 0.16, 0.12
"""As fractions of `max_command`."""
DITHER_DISPLACEMENT = 0.005
"""A cycle starts after this displacement without a result, as a fraction of the span."""
MAX_DITHER_CYCLES, WINDOW_COUNT = 6, 6


class Window(NamedTuple):
    position: float
    direction: float
    """±1 if the joint moved one way throughout, and otherwise 0."""
    command: float
    """The mean command, minus the model's load."""
    response: float
    """inertia·q̈ + viscous·q̇ of the measured motion."""


def _compute_range(values: Sequence[float]) -> float:
    return max(values) - min(values)


class SensorScaleCheck:
    """Call `detect_shortfall` with each valid measurement."""

    def __init__(self, setup: JointSetup, scales: Scales, hold: Hold) -> None:
        self._setup, self._scales, self._hold = setup, scales, hold
        # In this time the velocity's noise adds under 2% of `max_command` to a response.
        window_s = max(8 * setup.model.inertia * scales.rest_speed / setup.max_command, 0.04)
        self._window_s = setup.period * math.ceil(window_s / setup.period - 1e-6)
        self._friction_range = 3.2 * (setup.model.coulomb + setup.uncertainty.coulomb)
        """From the breakaway friction in one direction to the sliding friction in the other."""
        self._friction_range += 0.03 * setup.max_command
        self._windows: deque[Window] = deque(maxlen=WINDOW_COUNT)
        self._window_start = self._dither_start = NO_STATE
        self._dither_origin, self._dither_direction, self._dither_count = math.nan, 0.0, 0
        self.is_confirmed = False

    def detect_shortfall(self, state: JointState) -> bool:
        """Process a valid measurement, and return whether the gain is below `FAULT_GAIN`."""
        seconds = state.time - self._window_start.time
        if self.is_confirmed or seconds < self._window_s - self._setup.period / 2:
            return False
        start, self._window_start = self._window_start, state
        if seconds > 2 * self._window_s:
            self._windows.clear()
            return False
        self._windows.append(self._create_window(start, state))
        return len(self._windows) > 1 and self._compare_ranges()

    def add_dither(self, command: float) -> float:
        """A controller's `command`, plus the square wave while a cycle is in progress."""
        state, half_cycle_s = self._hold.state, 2 * self._window_s
        if self._hold.is_active or math.isnan(self._dither_origin):
            self._dither_origin = state.position
        displacement = state.position - self._dither_origin
        elapsed_s = state.time - self._dither_start.time + self._setup.period / 2
        if elapsed_s > 3 * half_cycle_s and not self.is_confirmed:
            is_due = abs(displacement) > DITHER_DISPLACEMENT * self._scales.span
            if is_due and self._dither_count < MAX_DITHER_CYCLES:
                # Accelerate first, so that the friction keeps its sign.
                self._dither_direction = math.copysign(1.0, displacement)
                self._dither_start, self._dither_origin, elapsed_s = state, state.position, 0.0
                self._dither_count += 1
        if self.is_confirmed or elapsed_s > 2 * half_cycle_s:
            return command
        amplitude = DITHER_AMPLITUDE * self._setup.max_command
        direction = self._dither_direction * (1 if elapsed_s < half_cycle_s else -1)
        return clip_magnitude(command, self._setup.max_command - amplitude) + direction * amplitude

    def _create_window(self, start: JointState, end: JointState) -> Window:
        model, seconds = self._setup.model, end.time - start.time
        displacement = end.position - start.position
        is_moving = abs(displacement) > self._scales.resolution / 4
        is_moving &= min(displacement * start.velocity, displacement * end.velocity) > 0
        command = self._hold.commands.get_mean(start.time - model.delay_s, end.time - model.delay_s)
        impulse = model.inertia * (end.velocity - start.velocity) + model.viscous * displacement
        command -= compute_load(model, start.position + displacement / 2)
        direction = math.copysign(is_moving, displacement)
        return Window(end.position, direction, command, impulse / seconds)

    def _compare_ranges(self) -> bool:
        windows, max_command = self._windows, self._setup.max_command
        displacement = _compute_range([window.position for window in windows])
        direction = next((each.direction for each in reversed(windows) if each.direction), 0.0)
        if not direction or displacement < 2 * self._scales.resolution:
            return False
        # Outside the motion in `direction`, the friction is known only within its range.
        lows = [direction * window.command for window in windows]
        highs = [
            low + self._friction_range * (window.direction != direction)
            for low, window in zip(lows, windows, strict=True)
        ]
        load_error = self._scales.max_load_slope * displacement
        responses = [window.response for window in windows]
        max_range = max(max(highs) - min(lows) + load_error, MIN_COMMAND_RANGE * max_command)
        self.is_confirmed = _compute_range(responses) > CONFIRMED_GAIN * max_range
        # The last window's command may not have arrived yet.
        moving = [low for low, high in zip(lows[:-1], highs, strict=False) if low == high]
        min_range = max(moving, default=-math.inf) - min(highs[:-1]) - load_error
        is_excited = min_range > MIN_COMMAND_RANGE * max_command
        return is_excited and _compute_range(responses) < FAULT_GAIN * min_range
