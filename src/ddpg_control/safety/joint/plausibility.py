"""Checks that measured motion is possible for the joint, given the commands that it was sent."""

import math
import operator
from collections import deque
from collections.abc import Sequence
from itertools import accumulate, pairwise

from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.models.rigid import Dynamics, clip_magnitude, compute_load
from ddpg_control.safety.joint.hold import Hold
from ddpg_control.safety.joint.scales import LATENCY_S, NO_STATE, JointState, Scales

MAX_GAP_S = 0.1
"""Two measurements that are further apart are not compared."""
MAX_BACKLASH = 0.015
"""As a fraction of the span."""
MIN_GAIN = 0.45
"""A velocity drive reaches at least this fraction of the velocity that its model predicts."""
MAX_SHORTFALL = {False: 0.003, True: 0.01}
"""As fractions of the span, before and after the sensor's unit is confirmed."""
RESONANCE_WINDOW_S = 0.15
"""A resonance accelerates the motor against its command for part of each cycle."""
MAX_STICTION = 0.15
"""The excess of the breakaway over the sliding friction, as a fraction of `max_command`."""
MIN_REST_S = 0.1
"""A joint is at rest when its position has been constant for this long, plus its delay."""


def find_polarity(
    setup: JointSetup, scales: Scales, inertia: float, previous: JointState, state: JointState
) -> float:
    """1 if a joint of this `inertia` can get from `previous` to `state`, -1 if it can get to the
    negated `state` instead, and 0 if it can get to neither."""
    seconds = state.time - previous.time
    if seconds > MAX_GAP_S:
        return 1.0
    max_accel = min(setup.max_command / inertia, setup.model.accel_limit)
    max_change = 0.12 * scales.max_steady_speed + 4 * scales.rest_speed
    max_change += 2 * max_accel * (seconds + 2 * LATENCY_S)
    speed = max(abs(previous.velocity), abs(state.velocity))
    max_error = 0.03 * scales.span + 2 * scales.resolution + 0.1 * speed
    expected = previous.position + previous.velocity * seconds
    error, change = abs(state.position - expected), abs(state.velocity - previous.velocity)
    if error <= max_error and change <= max_change:
        return 1.0
    is_mirrored = abs(state.position + expected) < min(error, max_error)
    if is_mirrored and abs(state.velocity + previous.velocity) <= max_change:
        return -1.0
    # An impact across backlash changes the velocity at once, and so does an obstacle.
    if speed < 2 * setup.max_velocity:
        max_change += 2 * math.sqrt(8 * max_accel * MAX_BACKLASH * scales.span)
    is_at_rest = abs(state.velocity) < scales.rest_speed
    return float(error <= max_error and (change <= max_change or is_at_rest))


def check_mirror(
    scales: Scales, hold: Hold, inertia: float, states: Sequence[JointState]
) -> tuple[bool, bool]:
    """Whether the sign may have changed before the last of `states`, and whether that is certain.

    Near position zero, the jump to the negated state is too small for `find_polarity`. The position
    alone also jumps by a count of a coarse encoder. The velocity alone is also reversed by a
    command, by a resonance, which shows in the earlier states, or by a slow impact across backlash.
    """
    previous, state = states[-2:]
    seconds, change = state.time - previous.time, abs(state.velocity - previous.velocity)
    expected = previous.position + previous.velocity * seconds
    tolerance = 2 * scales.resolution + change * LATENCY_S / 2
    mismatch = abs(state.velocity + previous.velocity) - scales.rest_speed / 3
    if seconds > MAX_GAP_S or abs(state.position + expected) > tolerance or mismatch > change / 6:
        return False, False
    earlier = (abs(b.velocity - a.velocity) for a, b in pairwise(states[:-1]))
    segments = hold.commands.list_segments(previous.time - scales.max_delay_s, state.time)
    commands = [command for command, _ in segments]
    gain = seconds / inertia if scales.is_effort else 0.5 / hold.model.viscous
    explained = max(gain * (max(commands) - min(commands)), *earlier, 0.0)
    if abs(state.position - expected) > tolerance:
        return True, change > max(explained, scales.rest_speed / 2)
    is_reversed = change > max(3 * explained, scales.rest_speed)
    return is_reversed, is_reversed and change > 8 * scales.rest_speed


class PolarityCheck:
    """Detects that an effort-driven joint accelerates against its commands. It needs no model.

    The load is unknown, so a command is compared only with another command: that under which the
    joint stood, that of a moment ago, or the largest one.
    """

    def __init__(self, setup: JointSetup, scales: Scales, hold: Hold) -> None:
        self._setup, self._scales, self._hold = setup, scales, hold
        self._delays_s = 0.0, setup.model.delay_s, scales.max_delay_s
        self._start_speed = max(0.03 * scales.max_steady_speed, 2 * scales.rest_speed)
        self.is_confirmed = False
        """Whether the joint has started to move in the commanded direction at least once."""
        self.clear_history()

    def clear_history(self) -> None:
        self._motion: deque[JointState] = deque(maxlen=64)
        """The latest states, for as long as the joint has moved in one direction."""
        self._rest, self._rest_command = NO_STATE, math.nan
        self._anchor, self._departed_at, self._suspect_s = NO_STATE, math.nan, 0.0
        self._departure_velocity = 0.0
        self._work_origin = self._previous_position = math.nan
        self._work = [0.0] * len(self._delays_s)
        """∫(command − rest command)·dq since the last rest, for each of the delays."""

    def is_reversed(self, state: JointState) -> bool:
        """Process a valid measurement, and return whether its sign contradicts the commands."""
        scales, motion, (time, position, velocity) = self._scales, self._motion, state
        is_moving = abs(velocity) > scales.rest_speed
        if motion and not (is_moving and motion[-1].velocity * velocity > 0):
            motion.clear()
        if is_moving and not (motion and velocity == motion[-1].velocity):
            motion.append(state)
        if is_moving or not abs(position - self._anchor.position) < scales.resolution:
            self._anchor = state
        elif self._is_at_rest(state):
            self._departed_at, self._departure_velocity = time, 0.0
            if self._rest is not self._anchor:
                self._rest, since = self._anchor, self._anchor.time
                self._rest_command = self._hold.commands.get_mean(since, since + MIN_REST_S)
            self._work_origin, self._work = position, [0.0] * len(self._delays_s)
        self._integrate_work(state)
        if not self.is_confirmed and self._is_work_negative(state):
            return True
        is_fast = abs(velocity) > self._start_speed
        displacement = abs(position - self._rest.position) / scales.span
        has_left = is_fast or (is_moving and displacement > 0.004)
        if has_left and not self._departure_velocity:
            self._departure_velocity = velocity
        # After a reversal, the command that started the motion no longer explains it.
        if displacement > 0.03 or (has_left and velocity * self._departure_velocity < 0):
            self._rest = NO_STATE
        if self._rest is not NO_STATE and has_left and self._is_start_reversed(state):
            return True
        is_suspect = is_fast and self._is_diverging()
        if is_suspect and self.is_confirmed:
            is_suspect = self._is_command_opposed() and not self._is_oscillating()
        self._suspect_s = self._suspect_s + self._setup.period if is_suspect else 0.0
        return self._suspect_s > (0.045 if self.is_confirmed else 0.012)

    def estimate_mirrored_load(self) -> float:
        """The load that explains the latest motion, if the measurements have the wrong sign."""
        model, last = self._setup.model, self._motion[-1]
        first = self._motion[max(len(self._motion) - 4, 0)]
        if first is last:
            return math.nan
        accel = (last.velocity - first.velocity) / (last.time - first.time)
        command = self._hold.commands.get_mean(
            first.time - model.delay_s, last.time - model.delay_s
        )
        friction = model.viscous * last.velocity + math.copysign(model.coulomb, last.velocity)
        return command + model.inertia * accel + friction

    def _is_start_reversed(self, state: JointState) -> bool:
        """Whether the joint left its rest opposite to the change of command that preceded it."""
        commands, start, max_delay_s = self._hold.commands, self._departed_at, self._delays_s[-1]
        direction = math.copysign(1.0, state.position - self._rest.position)
        means = [commands.get_mean(start - lag, state.time - lag) for lag in self._delays_s]
        changes = [direction * (mean - self._rest_command) for mean in means]
        margin = self._setup.max_command * (0.05 if self.is_confirmed else 0.01)
        # A mean over time is misled by a probe or a dither, so the work must agree with it.
        distance = abs(state.position - self._work_origin)
        changes += [work / distance for work in self._work if distance > 0]
        if min(changes) > margin:  # Under the hold there is no work, and so no confirmation.
            self.is_confirmed |= distance > 0
            self._rest = NO_STATE
        earlier = commands.list_segments(start - max_delay_s, start + self._setup.period / 2)
        preceding = min(direction * (command - self._rest_command) for command, _ in earlier)
        return max(preceding, *changes) < -margin and direction * state.velocity >= 0

    def _is_at_rest(self, state: JointState) -> bool:
        """Whether the joint stands, rather than accelerates slowly through zero velocity."""
        scales, anchor = self._scales, self._anchor
        is_slow = self._rest is anchor or abs(state.velocity) < scales.rest_speed / 2
        return is_slow and state.time - anchor.time > MIN_REST_S + scales.max_delay_s

    def _integrate_work(self, state: JointState) -> None:
        step, self._previous_position = state.position - self._previous_position, state.position
        # The hold opposes motion that a load or a push has started, so its work is negative.
        is_held = self._hold.is_active and self._departed_at != state.time
        if is_held or (self.is_confirmed and self._rest is NO_STATE):
            self._work_origin = math.nan
        if math.isfinite(self._work_origin + step):
            for index, delay_s in enumerate(self._delays_s):
                command = self._hold.commands.get_command(
                    state.time - delay_s - self._setup.period / 2
                )
                self._work[index] += (command - self._rest_command) * step

    def _is_work_negative(self, state: JointState) -> bool:
        """Whether a controller's change of command has done negative work since the last rest.

        That work becomes kinetic energy or heat on any path, so with the right sign it is positive,
        apart from stiction and the change of the load.
        """
        scales, distance = self._scales, abs(state.position - self._work_origin)
        margin = MAX_STICTION * self._setup.max_command + scales.max_load_slope * distance / 2
        is_displaced = distance > 0.01 * scales.span and bool(self._motion)
        return is_displaced and max(self._work) < -margin * distance

    def _is_command_opposed(self) -> bool:
        """Whether the command that has reached the drive brakes the joint, given its load."""
        hold, (time, position, velocity) = self._hold, self._motion[-1]
        command = hold.commands.get_command(time - self._setup.model.delay_s)
        # The fit absorbs a lasting push into the load, so the load counts only up to a bound.
        estimate = clip_magnitude(
            compute_load(hold.model, position), 0.85 * self._setup.max_command
        )
        return velocity * (command - estimate) < 0

    def _is_oscillating(self) -> bool:
        """Whether the speed fell within `RESONANCE_WINDOW_S`, which it does not in a runaway."""
        start = self._motion[-1].time - RESONANCE_WINDOW_S
        speeds = [abs(state.velocity) for state in self._motion if state.time >= start]
        peaks = accumulate(speeds, max)
        return max(map(operator.sub, peaks, speeds)) > self._scales.rest_speed

    def _is_diverging(self) -> bool:
        """Whether the joint speeds up although the opposing command is saturated, or speeds up
        ever faster while that command grows."""
        setup, commands, motion = self._setup, self._hold.commands, self._motion
        inertia = max(self._hold.model.inertia, setup.model.inertia)
        window_s = max(10 * inertia * self._scales.rest_speed / setup.max_command, 0.02)
        count = min(max(round(window_s / setup.period), 1), 30)
        if len(motion) <= count:
            return False
        middle, last = motion[-1 - count], motion[-1]
        if abs(last.velocity) <= abs(middle.velocity):
            return False
        direction = math.copysign(1.0, last.velocity)
        recent = commands.get_mean(middle.time - self._scales.max_delay_s, last.time)
        if direction * recent < -0.95 * setup.max_command:
            return True
        if len(motion) <= 2 * count:
            return False
        first = motion[-1 - 2 * count]
        earlier = (abs(middle.velocity) - abs(first.velocity)) / (middle.time - first.time)
        later = (abs(last.velocity) - abs(middle.velocity)) / (last.time - middle.time)
        noise = 4 * setup.velocity_noise / (last.time - middle.time)
        if not 0 < earlier < later - noise:
            return False
        min_growth = setup.max_command * (0.04 if self.is_confirmed else 0.02)
        return all(
            direction * commands.get_mean(first.time - delay_s, middle.time - delay_s)
            > direction * commands.get_mean(middle.time - delay_s, last.time - delay_s) + min_growth
            for delay_s in self._delays_s
        )


class VelocityCheck:
    """Accumulates the displacement by which a velocity drive falls short of its commands.

    In each direction it keeps a lower bound on the velocity: that of a drive of low gain, which
    speeds up late and slowly, and slows down at once. A reversed sensor falls short of the bound,
    and so does one that reads in turns.
    """

    def __init__(self, setup: JointSetup, scales: Scales, hold: Hold) -> None:
        self._scales, self._hold, model = scales, hold, setup.model
        self._gain, self._dead_band = 1 / model.viscous, 1.5 * model.dead_band
        self._lag_s = 1.5 * model.inertia / model.viscous + LATENCY_S
        self._max_accel = model.accel_limit / 2
        if not scales.has_model:
            self._gain *= min(setup.max_velocity / setup.max_command, 1.0)
            self._lag_s, self._max_accel = 0.3, 0.6 * scales.max_steady_speed
        self._time, self._bounds, self._shortfall = -math.inf, {1: 0.0, -1: 0.0}, 0.0
        self._anchor, self._pending, self._max_speed = NO_STATE, 0.0, 0.0
        """The last state with measurable motion, the shortfall since then, and an upper bound on
        the speed since then."""
        self._peak_speed = 0.0
        self.is_confirmed = False
        """Whether the measured velocity has ever matched the commands."""

    def detect_shortfall(self, state: JointState) -> bool:
        """Process a valid measurement, and return whether the shortfall exceeds its limit."""
        scales, seconds, self._time = self._scales, state.time - self._time, state.time
        if seconds > MAX_GAP_S + scales.max_delay_s:
            self._bounds = {side: min(side * state.velocity, 0.0) for side in self._bounds}
            self._anchor, self._pending = state, 0.0
            return False
        start = state.time - seconds - scales.max_delay_s
        commands = [command for command, _ in self._hold.commands.list_segments(start, state.time)]
        self._peak_speed *= math.exp(-seconds / self._lag_s)
        self._peak_speed = max(self._peak_speed, self._gain * max(map(abs, commands)))
        self._max_speed = max(self._max_speed, self._peak_speed)
        margin, shortfall, is_bounded = self.is_confirmed * scales.rest_speed / 2, 0.0, False
        for side in self._bounds:
            self._update_bound(side, min(side * command for command in commands), seconds)
            if (min_speed := self._bounds[side] - margin) > 0:
                shortfall, is_bounded = (min_speed - side * state.velocity) * seconds, True
        is_moving = abs(state.velocity) > scales.rest_speed / 2
        is_displaced = abs(state.position - self._anchor.position) > scales.resolution
        if is_moving or (is_displaced and not self.is_confirmed):
            # Time in a dead band is no evidence of a wrong unit, so it has a bounded weight.
            self._shortfall += shortfall + min(self._pending, 2 * scales.resolution) * is_displaced
            self._confirm(state, commands, is_displaced)
            self._anchor, self._pending, self._max_speed = state, 0.0, 0.0
        else:
            self._pending += shortfall
        self._shortfall = max(self._shortfall, 0.0) * (1.0 if is_bounded else math.exp(-seconds))
        return self._shortfall > MAX_SHORTFALL[self.is_confirmed] * scales.span

    def _update_bound(self, side: int, command: float, seconds: float) -> None:
        """Advance the lower bound on `side` times the velocity, under `side` times the command."""
        target = min(command, 0.0) + MIN_GAIN * command * (command > self._dead_band)
        change = min(self._gain * target, MIN_GAIN * self._scales.max_steady_speed)
        change -= self._bounds[side]
        if change > 0:
            change = min(-change * math.expm1(-seconds / self._lag_s), self._max_accel * seconds)
        self._bounds[side] += change

    def _confirm(self, state: JointState, commands: list[float], is_displaced: bool) -> None:
        anchor, velocity = self._anchor, state.velocity
        if abs(velocity) < self._scales.rest_speed:
            seconds = max(state.time - anchor.time, LATENCY_S / 4)
            velocity = is_displaced * (state.position - anchor.position) / seconds
        is_commanded = all(command * velocity > 0 for command in commands)
        self.is_confirmed |= is_commanded and abs(velocity) > MIN_GAIN * self._max_speed


def check_load(setup: JointSetup, estimate: Dynamics, position: float) -> tuple[bool, bool]:
    """Whether the load of `estimate` at `position` is unlikely under the robot file's model, and
    whether it is impossible even with a payload."""
    expected, coulomb = compute_load(setup.model, position), setup.model.coulomb
    error = abs(compute_load(estimate, position) - expected)
    return (
        error > max(0.6 * abs(expected), coulomb + 0.06 * setup.max_command),
        error > 0.5 * abs(expected) + coulomb + 0.12 * setup.max_command,
    )
