"""Stops a joint and keeps it stopped. The guard runs this, or the watchdog if the guard fails."""

import math
from collections.abc import Sequence

from ddpg_control.control.joint.online_fit import CommandLog
from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.models.rigid import Dynamics, clip_magnitude, compute_load, compute_steady_command
from ddpg_control.safety.joint.open_loop import OpenLoopStop
from ddpg_control.safety.joint.scales import LATENCY_S, NO_STATE, JointState, Scales

MIN_GAIN_SCALE, MAX_GAIN_SCALE = 1 / 32, 8.0
"""Bounds of the adaptive gain, as multiples of the gain that suits the model's inertia."""
MIN_FRICTION = 0.03
"""The friction to expect in a joint whose model has less, as a fraction of `max_command`."""


def may_fall(robot: JointRobot, setup: JointSetup) -> bool:
    """Whether the robot file says, or leaves open, that zero effort lets the joint move."""
    joint = robot.joint
    is_unknown = not robot.is_load_known and bool(joint.range or robot.model)
    is_stated = joint.on_sensor_loss == "hold"
    return joint.command == "effort" and (setup.is_loaded or is_unknown or is_stated)


class Hold:
    """Computes the stop command, with measurements or without.

    With measurements it is u = load(q) + gain·(k·(anchor − q) − q̇), where the anchor is the last
    position at rest. A disturbance observer corrects load(q), only while the joint moves and only
    against that motion. Nothing integrates over time, so the command cannot wind up against a
    brake or a frozen encoder.

    Without measurements, a number in `on_sensor_loss` is sent at once. Otherwise `OpenLoopStop`
    brakes the joint and balances its load. A velocity drive holds the joint itself, and gets zero.

    Attributes:
        model: The current estimate of the joint, whose load is the stop command at rest.
        polarity: The factor (±1) on each measurement, or 0 once measurements are ignored.
        is_active: Whether the hold, and no controller, computed the last command.
    """

    def __init__(self, robot: JointRobot, setup: JointSetup, timeout_s: float) -> None:
        joint = robot.joint
        self._setup, self._timeout_s = setup, timeout_s
        self._scales = scales = Scales.from_robot(robot, setup)
        self._may_fall = may_fall(robot, setup)
        self._holds_position = self._may_fall or bool(joint.range) or not setup.controls_velocity
        self._fixed_command = None if scales.is_effort and self._holds_position else 0.0
        self._has_fallback = isinstance(joint.on_sensor_loss, float)
        if isinstance(joint.on_sensor_loss, float):
            self._fixed_command = joint.on_sensor_loss
        self._delay_s = setup.total_delay_s + LATENCY_S / 2
        self.model, self.commands, self.polarity = setup.model, CommandLog(), 1.0
        self.state = self._last_update = NO_STATE
        self._open_loop: OpenLoopStop | None = None
        self._last_motion, self._gain_scale = NO_STATE, MAX_GAIN_SCALE
        self._activated_at = -math.inf
        self.deactivate()

    @property
    def has_state(self) -> bool:
        """Whether there has been a valid measurement. Until there is, no command is sent."""
        return math.isfinite(self.state.position)

    def get_target(self) -> float:
        """The position to which the open-loop stop returns the joint; NaN if there is none."""
        return self._open_loop.target if self._open_loop else math.nan

    def record_measurement(self, state: JointState) -> None:
        """Process a valid measurement, already multiplied by `polarity`."""
        previous, self.state, scales = self.state, state, self._scales
        if self._open_loop:
            self._open_loop, previous = None, state
            self._restart()
        is_repeated = state.velocity == previous.velocity != 0
        if not is_repeated or state.time - self._last_update.time > 2 * self._timeout_s:
            previous, self._last_update = self._last_update if previous != state else state, state
            if self.is_active and scales.is_effort and self.commands:
                self._adapt(previous, state)
        is_displaced = not abs(state.position - self._last_motion.position) < scales.resolution
        if abs(state.velocity) > scales.rest_speed or (is_displaced and self._holds_position):
            self._last_motion = state

    def start_open_loop(self, start: JointState | None = None, target: float = math.nan) -> None:
        """Stop without measurements until the next `record_measurement`. See `OpenLoopStop`.

        The default `start` is the last sensor update. Later samples were extrapolated from it.
        """
        if self.has_state and (start or not self._open_loop):
            self._absorb_spring()
            start = start or self._last_update
            self._open_loop = OpenLoopStop(self._setup, self._scales, self.model, start, target)

    def replace_model(self, model: Dynamics, polarity: float) -> None:
        """Start again from `model` after a fault, with measurements multiplied by `polarity`."""
        time, position, velocity = self.state
        if polarity * self.polarity < 0:
            self.state = self._last_update = JointState(time, -position, -velocity)
        self.model, self.polarity = model, polarity
        self._restart()

    def deactivate(self) -> None:
        """Clear the held position, since a controller drives the joint again."""
        # The inertia that is guessed from the limits is that of the lightest plausible joint.
        is_guessed = not self._scales.has_model and self.model.inertia == self._setup.model.inertia
        self.is_active, self._gain_scale = False, min(self._gain_scale, 2.0 if is_guessed else 1.0)
        self._restart()

    def compute_command(self, time: float) -> float:
        """The stop command to send at `time` (s), within `max_command`."""
        if not self.is_active:
            self.is_active, self._activated_at = True, time
        if time - self.state.time > self._timeout_s:
            self.start_open_loop()
        if not (self._open_loop or (self._has_fallback and self.polarity < 0)):
            command = self._compute_feedback() if self._scales.is_effort else 0.0
        elif self._fixed_command is None and not self.is_at_rest(time):
            command = self.compute_open_loop_command(time)
        else:
            command = self.get_final_command()
        return clip_magnitude(command, self._setup.max_command)

    def compute_open_loop_command(self, time: float) -> float:
        """The command of `OpenLoopStop` at `time` (s), whatever `on_sensor_loss` is."""
        if self._open_loop and self._scales.is_effort:
            return self._open_loop.compute_command(time, self.commands)
        return 0.0

    def estimate_load(self) -> float:
        """The effort that balances the joint where it stands, or where it will come to rest."""
        position = self._open_loop.final_position if self._open_loop else self.state.position
        return compute_load(self.model, position) + self._compute_spring()

    def is_at_rest(self, time: float) -> bool:
        """Whether the joint can be left with `get_final_command`."""
        if self._open_loop:
            return self._fixed_command is not None or self._open_loop.is_finished
        # In this time an imbalance of 1% of `max_command` shows, even at a turning point.
        accel = 0.01 * self._setup.max_command / self.model.inertia
        settling_s = min(2 * math.sqrt(2 * self._scales.resolution / accel), 1.0)
        settling_s = max(settling_s, 0.1 + 4 * self._setup.total_delay_s)
        return time - self._last_motion.time > settling_s

    def get_final_command(self) -> float:
        """The command for a joint that gets no further feedback: `on_sensor_loss`, or its load."""
        if self._fixed_command is not None:
            return self._fixed_command
        balance, max_command = self.estimate_load(), self._setup.max_command
        is_loaded = self._may_fall or abs(balance) > self.model.coulomb + max_command / 20
        return clip_magnitude(balance, max_command) if is_loaded else 0.0

    def serialize(self, time: float) -> list[float]:
        """The values with which another process's `Hold` can `restore` this one."""
        open_loop = self._open_loop
        state, target = open_loop.state if open_loop else self.state, self.get_target()
        mode = [self.polarity, float(bool(open_loop)), target, self._anchor, self._gain_scale]
        return [time - state.time, *state[1:], *mode, self.commands.get_command(time), *self.model]

    def restore(self, time: float, values: Sequence[float]) -> None:
        """Continue from the result of `serialize`, which was called at `time` (s)."""
        age_s, position, velocity, self.polarity, is_open_loop, target = values[:6]
        self.state = self._last_update = JointState(time - age_s, position, velocity)
        self.model, self.commands, self._open_loop = Dynamics(*values[9:]), CommandLog(), None
        self._last_motion = self.state._replace(time=time)
        self._restart()
        self._anchor, self._gain_scale, last_command = values[6:9]
        self.commands.add(time, last_command)
        if is_open_loop:
            self.start_open_loop(self.state, target)

    def _restart(self) -> None:
        self._anchor, self._last_swing = math.nan, 0.0
        self._direction = self._correction = 0.0
        self._window_start = NO_STATE

    def _get_gain(self) -> float:
        """The command per unit of velocity error."""
        gain = min(self.model.inertia / (4 * self._delay_s), self._setup.max_damping / 2)
        noise_limit = self._setup.max_command / (8 * self._scales.rest_speed)
        return min(gain * self._gain_scale, noise_limit)

    def _compute_spring(self) -> float:
        if math.isnan(self._anchor):
            return 0.0
        gain, model = self._get_gain(), self.model
        inertia = model.inertia * max(self._gain_scale, 1.0)
        bandwidth = min((gain + model.viscous) / inertia / 2, 1 / (8 * self._delay_s))
        speed = clip_magnitude(
            bandwidth * (self._anchor - self.state.position), self._scales.max_steady_speed / 10
        )
        return gain * speed

    def _absorb_spring(self) -> None:
        """The spring carries the error of the load estimate, so add it to that."""
        if not math.isnan(self._anchor):
            self.model = self.model._replace(offset=self.model.offset + self._compute_spring())
        self._anchor = math.nan

    def _compute_feedback(self) -> float:
        (_, position, velocity), rest_speed = self.state, self._scales.rest_speed
        damping = -self._get_gain() * velocity
        if not self._holds_position:
            return damping * (abs(velocity) > rest_speed)
        if abs(velocity) > rest_speed:
            self._absorb_spring()
        elif math.isnan(self._anchor):
            self._anchor = position
        return compute_load(self.model, position) + self._compute_spring() + damping

    def _adapt(self, previous: JointState, state: JointState) -> None:
        """Update the gain and the load estimate from the motion between two measurements."""
        model, rest_speed, seconds = self.model, self._scales.rest_speed, state.time - previous.time
        direction = math.copysign(abs(state.velocity) > rest_speed, state.velocity)
        if direction != self._direction:
            if not direction:  # The observer leaves the joint on the verge of slipping.
                margin = max(MIN_FRICTION * self._setup.max_command - model.coulomb, 0.0)
                offset = model.offset + clip_magnitude(self._correction / 8, margin)
                self.model = model = model._replace(offset=offset)
            self._direction, self._correction, self._window_start = direction, 0.0, state
        if not (direction and 0 < seconds < self._timeout_s):
            return
        self._adapt_gain(state)
        if not self._holds_position or state.time < self._activated_at + self._scales.max_delay_s:
            return
        # At 4, the observer's inertia is the model's. It is faster while that is only a guess.
        time_constant_s = self._delay_s * (4 if self._gain_scale <= 1 else 2.5)
        arrival = state.time - model.delay_s
        command = self.commands.get_mean(arrival - seconds, arrival)
        impulse = (
            command - compute_steady_command(model, state.position, state.velocity)
        ) * seconds
        # A resonance can reverse the joint within a period. Only the part since rest is counted.
        change = state.velocity - previous.velocity * (direction * previous.velocity > 0)
        impulse -= self._get_gain() * time_constant_s * change
        # An obstacle or a brake resists the motion. Compensating for that would be a push.
        correction = direction * min(direction * (self._correction + impulse / time_constant_s), 0)
        offset = model.offset + correction - self._correction
        excess = compute_load(model, state.position) + correction - self._correction
        excess -= clip_magnitude(excess, self._setup.max_command)
        self.model, self._correction = model._replace(offset=offset - excess), correction - excess

    def _adapt_gain(self, state: JointState) -> None:
        """Lower the gain at each oscillation, and raise it while the joint fails to slow down."""
        speed, delay_s = abs(state.velocity), self._delay_s
        if speed > 3 * self._scales.rest_speed:
            if state.velocity * self._last_swing < 0:
                self._gain_scale = max(0.6 * self._gain_scale, MIN_GAIN_SCALE)
            self._last_swing = state.velocity
        if state.time - self._window_start.time >= 1.5 * delay_s:
            # With a model the gain is about right, and saturation may delay the braking.
            max_ratio = 1.0 if self._scales.has_model and self.polarity > 0 else 0.8
            if speed > max_ratio * abs(self._window_start.velocity) + self._scales.rest_speed:
                self._gain_scale = min(1.6 * self._gain_scale, MAX_GAIN_SCALE)
            self._window_start = state
