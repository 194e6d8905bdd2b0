"""A joint's limits and monitors, as the guard uses them."""

import math

from ddpg_control.control.joint.envelope import apply_bounds
from ddpg_control.control.joint.online_fit import OnlineFit
from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.control.joint.sensing import STALE_PERIODS, compute_joint_timeout
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.models.rigid import apply_uncertainty, clip_magnitude, compute_load
from ddpg_control.models.turning import UNLIMITED
from ddpg_control.safety.guard import GuardSettings
from ddpg_control.safety.joint.divergence import ChatterMonitor, LimitMonitor, SettlingMonitor
from ddpg_control.safety.joint.hold import Hold
from ddpg_control.safety.joint.scales import JointState
from ddpg_control.safety.joint.supervisor import Supervisor
from ddpg_control.safety.monitor import Command, Envelope, Sample

MIN_CROSSING_S = 0.6
"""With no model, the speed is limited so that crossing the range takes at least this time."""
UNCONFIRMED_SPEED = 0.15
"""The fraction of that limit while the sensor is unverified: for a velocity drive until its
measurements match its commands, and for an effort drive while its load is implausible."""


class JointEnvelope(Envelope):
    """Keeps a joint within its range and its speed limit, and holds it in a stop.

    The bounds are those that the simulator applies, so a controller gets what it was tuned on.
    If the robot file has no model, or the joint turns out to differ from it, they come from a
    model that is fitted as the joint moves.

    Args:
        lockstep: The joint is a simulator, whose model and sensor are known to be right.
    """

    sensor, stale_periods, allows_idle = "joint_sensor", STALE_PERIODS, True

    def __init__(
        self, settings: GuardSettings, robot: JointRobot, setup: JointSetup, lockstep: bool = False
    ) -> None:
        self._setup, self._lockstep, self.period = setup, lockstep, robot.period
        self._has_model = bool(robot.model or robot.mjcf)
        crossing_speed = (setup.max_position - setup.min_position) / MIN_CROSSING_S
        self._reduced_speed = min(setup.max_velocity, crossing_speed)
        self.requires_hold = robot.joint.command == "effort"
        timeout_s = compute_joint_timeout(settings.stale_s, robot.period)
        self.hold = Hold(robot, setup, timeout_s)
        self.supervisor = Supervisor(robot, setup, self.hold, timeout_s)
        self._robot, self._fit = robot, OnlineFit(robot, setup)
        self._time, self._inherited_command, self._mismatch = -math.inf, math.nan, ""
        self.monitors = [
            self.supervisor,
            LimitMonitor(setup, self.supervisor),
            SettlingMonitor(settings.divergence, setup),
            ChatterMonitor(setup),
        ]

    @property
    def warning(self) -> str:
        advice = "; its bounds now come from its own motion. Fit it again with 'identify'"
        return self._mismatch and f"the joint differs from its robot file: {self._mismatch}{advice}"

    def inherit_command(self, command: float) -> None:
        """Record the command with which another controller held the joint before the launch."""
        self._inherited_command = command

    def reset(self) -> None:
        """Use the sensor again. If it was faulty, discard the model that was fitted to it."""
        hold = self.hold
        if self.supervisor.has_fault:
            self._fit, self._mismatch = OnlineFit(self._robot, self._setup), ""
            self._inherited_command = hold.get_final_command()
        if self.supervisor.has_fault or self._lockstep:
            hold.replace_model(self._setup.model, 1.0)

    def record_sample(self, time: float, sample: Sample) -> None:
        hold, position, velocity = self.hold, sample.position, sample.rate
        self._time, is_valid = time, math.isfinite(position + velocity)
        if self._lockstep:
            if is_valid:
                hold.record_measurement(JointState(time, position, velocity))
            return
        if is_valid:
            if not (hold.has_state or self.requires_hold):
                hold.commands.add(time, 0.0)  # It is sent nothing until there is a setpoint.
            elif self._could_balance(self._inherited_command, position):
                self._fit.set_load(position, self._inherited_command)
                hold.model = self._fit.model
            self._inherited_command = math.nan
        is_used = self.supervisor.record_measurement(time, position, velocity)
        if is_used and hold.commands and not self.supervisor.has_fault:
            self._fit.update(time, position, velocity, hold.commands)
            if not hold.is_active:
                hold.model = self._fit.model
                if self._has_model:
                    self._mismatch = self._mismatch or self._fit.describe_mismatch(position)

    def _could_balance(self, command: float, position: float) -> bool:
        setup, model = self._setup, self._setup.model
        if not (self.requires_hold and abs(command) <= setup.max_command):
            return False
        if not self._fit.is_load_known:
            return True
        heavy = compute_load(apply_uncertainty(model, setup.uncertainty, 1), position)
        nominal = compute_load(model, position)
        return abs(command - nominal) <= abs(heavy - nominal) + model.coulomb

    def limit_command(self, requested: Command, applied: Command, seconds: float) -> Command:
        setup, hold, response = self._setup, self.hold, self.supervisor.response
        _, position, velocity = hold.state
        if response.probe:
            time = self._time
            command = hold.compute_open_loop_command(time) + response.compute_probe_command(time)
            return Command(clip_magnitude(command, setup.max_command))
        if hold.is_active and self.requires_hold and not self._lockstep:
            self._fit.set_load(position, hold.estimate_load())
        value = requested.value
        if setup.max_position < UNLIMITED and not self._lockstep:
            value = self._restrict_until_confirmed(value)
        hold.deactivate()
        if self.supervisor.is_load_suspect:
            max_velocity = UNCONFIRMED_SPEED * self._reduced_speed
            setup = self._get_fitted_setup(max_velocity)
        elif self._mismatch or not self._has_model:
            setup = self._get_fitted_setup(self._reduced_speed)
        elif setup.max_damping >= UNLIMITED > (max_damping := self._fit.max_damping):
            setup = setup._replace(max_damping=max_damping)  # The file lacks the resonance.
        return Command(apply_bounds(setup, value, position, velocity))

    def _get_fitted_setup(self, max_velocity: float) -> JointSetup:
        """The fit cannot learn at rest. So the friction includes the command that the joint has
        ignored here, or bounds from a wrong fit would keep it at rest indefinitely."""
        setup, dead_zone = (
            self._fit.get_fitted_setup(max_velocity),
            self.supervisor.response.dead_zone_width,
        )
        if self.requires_hold and dead_zone > setup.model.coulomb:
            return setup._replace(model=setup.model._replace(coulomb=dead_zone))
        return setup

    def _restrict_until_confirmed(self, command: float) -> float:
        """Keep a sensor of the wrong unit from taking the joint out of its range."""
        supervisor = self.supervisor
        if self.requires_hold:
            return supervisor.sensor_scale.add_dither(command) if self._has_model else command
        if supervisor.is_scale_unknown:
            fraction = UNCONFIRMED_SPEED if self._has_model else UNCONFIRMED_SPEED / 2
            limit = fraction * self._reduced_speed * self._setup.model.viscous
            return clip_magnitude(command, max(limit, 1.5 * supervisor.response.dead_zone_width))
        return command

    def get_stop_transient(self, command: float) -> float:
        is_stopping = self.hold.is_active or self.supervisor.is_overriding
        if self.requires_hold and is_stopping and not self._lockstep:
            return command - self.hold.estimate_load()
        return 0.0

    def get_safe_command(self, time: float) -> Command | None:
        return Command(self.hold.compute_command(time)) if self.hold.has_state else None

    def is_at_rest(self, time: float) -> bool:
        return not self.hold.has_state or self.hold.is_at_rest(time)

    def get_shutdown_command(self, time: float) -> Command | None:
        return Command(self.hold.get_final_command()) if self.hold.has_state else None

    def record_command(self, time: float, command: Command) -> None:
        self.hold.commands.add(time, command.value)
