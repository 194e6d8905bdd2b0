"""Detects commands that the measured position does not respond to.

While the measured position is constant, a model of the joint integrates the commands. However
small they are, its displacement eventually reaches `MAX_PREDICTED_DISPLACEMENT`. The cause is then
either friction that the model lacks, or a frozen encoder or a blocked joint. A probe distinguishes
them: the controller's command is withdrawn, and two cycles of a sinusoid with zero mean are sent,
which move any working joint measurably.
"""

import math
from typing import NamedTuple

from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.models.rigid import Dynamics, compute_load
from ddpg_control.safety.joint.hold import Hold
from ddpg_control.safety.joint.scales import NO_STATE, JointState, Scales

MAX_PREDICTED_DISPLACEMENT = 0.012
"""The predicted displacement that starts a probe, as a fraction of the span."""
FRICTION_RADIUS = 0.03
"""A friction estimate is valid within this fraction of the span."""
ABRUPT_SPEED = 0.25
"""A stop from this fraction of the top speed is not due to friction, so it needs no probe."""
PROBE_AMPLITUDES = (0.5, 1.0)
"""Of each cycle, as fractions of the largest command that friction can absorb."""
MAX_BLOCKED_PROBES = 3
NO_RESPONSE = (
    "the joint does not follow its commands: the sensor is frozen, the joint is blocked or braked, "
    "or the drive is off"
)


class Probe(NamedTuple):
    amplitude: float
    """Signed: each cycle displaces the joint to this side, and back."""
    cycle_s: float
    duration_s: float
    """Of the cycles and the wait for their effect."""
    push: float
    """The command that had no effect, minus the load."""
    is_abrupt: bool


class ResponseCheck:
    """Call `update` with each valid measurement.

    Attributes:
        probe: Set from when the predicted displacement exceeds its limit until the measured
            position changes. Meanwhile `hold` stops the joint in open loop.
    """

    def __init__(self, setup: JointSetup, scales: Scales, hold: Hold, timeout_s: float) -> None:
        self._setup, self._scales, self._hold, self._timeout_s = setup, scales, hold, timeout_s
        # The sensor node reports a constant position at a higher velocity as frozen.
        self._moving_speed = max(0.02 * setup.max_velocity, scales.rest_speed)
        self._previous = NO_STATE
        self._first_position = self._friction_position = math.nan
        self._has_travelled = False
        self._dead_zone, self._blocked_count = (0.0, 0.0), 0
        """The commands, minus the load, under which the joint is known to stay at rest here."""
        self.clear_history()

    @property
    def dead_zone_width(self) -> float:
        """The largest command that a probe has shown the working joint to ignore here, or 0."""
        return max(map(abs, self._dead_zone))

    def clear_history(self) -> None:
        """Clear the last measurement, but keep the friction estimate."""
        self._last_motion = self._predicted = NO_STATE
        self._model: Dynamics | None = None
        self.probe: Probe | None = None
        self._probe_s, self._probed_at = 0.0, math.nan

    def resume_hold(self) -> None:
        """If the restored hold ignores a constant measurement, go on doing so until it changes."""
        if math.isfinite(target := self._hold.get_target()):
            self._last_motion = JointState(-math.inf, target, 0.0)
            self.probe = Probe(0.0, 1.0, 0.0, 0.0, is_abrupt=True)

    def update(self, state: JointState) -> str:
        """Returns `NO_RESPONSE` if a stop must be latched, and otherwise an empty string."""
        scales, probe = self._scales, self.probe
        is_still = abs(state.position - self._last_motion.position) < scales.resolution
        if not is_still or abs(state.velocity) > self._moving_speed or not self._hold.commands:
            return self._record_motion(state)
        if probe:
            is_overdue = probe.is_abrupt and state.time - self._last_motion.time > self._timeout_s
            return NO_RESPONSE if is_overdue or self._probe_s > probe.duration_s else ""
        time, position, velocity = self._predicted
        self._model = self._model or self._create_model(state.position)
        predicted = self._hold.commands.predict_state(
            self._model, (position, velocity), time, state.time
        )
        self._predicted = JointState(state.time, *predicted)
        origin = self._last_motion.position
        has_departed = abs(position - origin) <= scales.resolution < abs(predicted[0] - origin)
        max_displacement = max(MAX_PREDICTED_DISPLACEMENT * scales.span, 3 * scales.resolution)
        is_probe_due = abs(predicted[0] - state.position) > max_displacement
        if has_departed or is_probe_due:
            # On a sensor that froze almost `resolution` from `origin`, noise would pass for motion.
            self._last_motion = self._last_motion._replace(position=state.position)
        if is_probe_due:
            self._start_probe(state)
        return ""

    def compute_probe_command(self, time: float) -> float:
        """The term to add to the hold's command at `time` (s), while a controller is in charge."""
        assert self.probe
        period = self._setup.period
        self._probe_s += (
            0.0 if math.isnan(self._probed_at) else min(time - self._probed_at, period * 2)
        )
        self._probed_at = time
        cycle, phase = divmod((self._probe_s + period / 2) / self.probe.cycle_s, 1.0)
        if cycle >= len(PROBE_AMPLITUDES) or self.probe.is_abrupt:
            return 0.0
        wave = math.cos if self._scales.is_effort else math.sin
        return self.probe.amplitude * PROBE_AMPLITUDES[int(cycle)] * wave(math.tau * phase)

    def _record_motion(self, state: JointState) -> str:
        probe, span, hold = self.probe, self._scales.span, self._hold
        displacement = state.position - hold.get_target() + state.velocity * self._setup.period
        previous, self._previous = self._previous, state
        if abs(state.velocity) < self._moving_speed < abs(previous.velocity):
            is_adjacent = state.time - previous.time < 1.5 * self._setup.period
            # A sensor can freeze at a new position, so do not rely on its zero velocity.
            state = state._replace(velocity=previous.velocity if is_adjacent else state.velocity)
        self.clear_history()
        self._last_motion = self._predicted = state
        if math.isnan(self._first_position):
            self._first_position = state.position
        self._has_travelled |= (
            abs(state.position - self._first_position) > 2 * FRICTION_RADIUS * span
        )
        if not abs(state.position - self._friction_position) < FRICTION_RADIUS * span:
            self._friction_position = state.position
            self._dead_zone, self._blocked_count = (0.0, 0.0), 0
        if probe and abs(probe.push) < self._get_max_friction(state.position):
            margin = self._setup.max_command / 200
            low, high = self._dead_zone
            self._dead_zone = min(low, probe.push - margin), max(high, probe.push + margin)
        elif probe and probe.push * displacement < 0:
            self._blocked_count += 1  # It moves away from an obstacle, but not through it.
        return NO_RESPONSE if self._blocked_count >= MAX_BLOCKED_PROBES else ""

    def _create_model(self, position: float) -> Dynamics:
        """The joint with the least friction that is consistent with what was measured."""
        hold, (low, high) = self._hold, self._dead_zone
        model = hold.model
        friction = model.coulomb * (0.8 if self._has_travelled else 0.1)
        low, high = min(low, -friction), max(high, friction)
        if hold.is_active and abs(self._last_motion.velocity) < 2 * self._moving_speed:
            push = hold.commands.get_command(self._last_motion.time) - compute_load(model, position)
            low, high = min(low, push), max(high, push)
        return model._replace(offset=model.offset + (low + high) / 2, coulomb=(high - low) / 2)

    def _get_max_friction(self, position: float) -> float:
        """A bound on the change of command that a working joint at rest can ignore."""
        setup, max_command = self._setup, self._setup.max_command
        model, std = setup.model, setup.uncertainty
        if not self._scales.is_effort:
            return max(0.25 * max_command, 2 * (model.dead_band + std.dead_band))
        if self._scales.has_model:
            load_error = abs(std.gravity) + abs(std.offset)
            return 2.5 * (model.coulomb + std.coulomb) + load_error + 0.15 * max_command
        margin = min(position - setup.min_position, setup.max_position - position)
        return max_command * (0.5 if margin > 0 else 0.9)  # An end stop may carry its load.

    def _start_probe(self, state: JointState) -> None:
        setup, scales, hold = self._setup, self._scales, self._hold
        time, position, _ = state
        direction = math.copysign(1.0, self._predicted.position - position)
        recent = hold.commands.list_segments(time - scales.max_delay_s - 0.1, time)
        pushes = [
            direction * (command - compute_load(hold.model, position)) for command, _ in recent
        ]
        amplitude = self._get_max_friction(position)
        push = pushes[-1] if pushes[-1] > amplitude else max(min(pushes), 0.0)
        distance = setup.max_position - position if direction > 0 else position - setup.min_position
        side = direction if distance > 0.12 * scales.span else -direction

        # A cycle displaces a working joint by several times the resolution.
        inertia = max(hold.model.inertia, setup.model.inertia * (1 if scales.has_model else 3))
        accel = min(0.2 * setup.max_command / inertia, setup.model.accel_limit)
        cycle_s = max(4 * math.sqrt(10 * scales.resolution / accel), 0.16)
        cycle_s = 4 * setup.period * math.ceil(cycle_s / (4 * setup.period))
        duration_s = len(PROBE_AMPLITUDES) * cycle_s + scales.max_delay_s
        is_abrupt = abs(self._last_motion.velocity) > ABRUPT_SPEED * scales.max_steady_speed
        is_abrupt &= time - self._last_motion.time < self._timeout_s
        self.probe = Probe(side * amplitude, cycle_s, duration_s, direction * push, is_abrupt)
        hold.start_open_loop(self._predicted, position)
