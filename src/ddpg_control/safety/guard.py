"""Selects the active controller and the command to send. The caller passes in all times."""

import math

from pydantic import Field

from ddpg_control.control.values import Values
from ddpg_control.safety.divergence import DivergenceSettings
from ddpg_control.safety.monitor import Command, Envelope, Sample, is_finite
from ddpg_control.safety.status import EXCITE, IDLE, NO_BASE, POLICY, State, Status
from ddpg_control.schema import Schema

STOP_COMMAND_COUNT = 5
"""The number of stop commands, one per period, before the guard stops publishing. It keeps
publishing during a latched stop, and while it holds a joint."""
HEARTBEAT_TIMEOUT_S = 0.2
"""The watchdog stops the robot after this long without a heartbeat from the guard."""
TIMEOUT_PERIODS = 1.5
"""The fallback takes over if the policy sends no command this long after a measurement."""


class GuardSettings(Schema):
    stale_s: float = Field(
        gt=0, le=2, description="The timeout for a measurement, and for its command, s"
    )
    lockstep_patience_s: float = Field(
        gt=0, description="In lockstep, the wall-clock timeout for the policy's command, s"
    )
    divergence: DivergenceSettings


class Guard:
    """The guard's logic. `record_sample` takes measurements, and `submit_command` commands.

    Call `select_command` after each of those, and at `deadline`.

    Args:
        envelope: The loop's limits, safe command and monitors.
        controller: The initially active controller.
        fallback: The controller that takes over from a failing policy.
        lockstep: The simulator waits for each command. So nothing goes stale, and every
            measurement must get a command.
        exploring: The policy is in training, so the controller monitors are disabled.
    """

    def __init__(
        self,
        settings: GuardSettings,
        envelope: Envelope,
        controller: str,
        fallback: str | None = None,
        *,
        lockstep: bool = False,
        exploring: bool = False,
    ) -> None:
        self.settings, self._envelope, self._lockstep = settings, envelope, lockstep
        self.controller, self.fallback = controller, fallback
        self._period = envelope.period
        timeout = max(settings.stale_s, envelope.stale_periods * self._period)
        self._timeout = math.inf if lockstep else timeout
        self._monitors_controller = not exploring and controller != EXCITE
        self._allows_idle = exploring and not lockstep and envelope.allows_idle
        self.status = IDLE
        self.speed = 0.0
        """The requested forward speed, m/s."""
        self.latch_reason = ""
        """The reason for a stop that lasts until `release`; empty if there is none."""
        self.needs_setpoint = False
        self.is_base_connected = True
        """Whether a base subscribes. Nothing is sent until one does, or it would receive a command
        in mid-turn without the preceding ramp."""
        self.sample: Sample | None = None
        self._takeover_reason = self._interrupt_reason = ""
        self._commands: dict[str, tuple[int, Values]] = {}
        self._sample_time = self._send_time = self._decision_time = self._resume_time = -math.inf
        self._request_time = math.inf
        self._is_sample_handled = self._is_hold_sent = True
        self._controller_timed_out = False
        self._stops_left = self._sample_count = 0
        self._budget_s = 0.0
        self.reset()

    @property
    def warning(self) -> str:
        warnings = [
            self._envelope.warning,
            *(monitor.warning for monitor in self._envelope.monitors),
        ]
        return "; ".join(filter(None, warnings))

    def reset(self) -> None:
        """Reset the envelope and the monitors. The robot must be at rest."""
        self._applied = Command(0.0)
        self._envelope.reset()
        for monitor in self._envelope.monitors:
            monitor.reset()

    def process_sample(self, now: float, sample: Sample) -> None:
        if self.sample and sample.stamp == self.sample.stamp:
            return
        self.sample, self._sample_time, self._is_sample_handled = sample, now, False
        self._request_time = min(self._request_time, now)
        self._sample_count += 1
        self._is_hold_sent = False
        self._envelope.record_sample(self._get_loop_time(now), sample)
        if not is_finite(sample.position + sample.rate):
            return
        closed_loop = (
            self._monitors_controller
            and not self._get_blocking_status(now)
            and not self._controller_timed_out
        )
        closed_loop &= not any(monitor.is_overriding for monitor in self._envelope.monitors)
        for monitor in self._envelope.monitors:
            is_disabled = (
                self.latch_reason and not self._envelope.requires_hold
            )  # A hold needs its sensor.
            if is_disabled or (
                monitor.checks_controller and (self.latch_reason or not closed_loop)
            ):
                continue
            if fault := monitor.detect_fault(self._get_loop_time(now), sample):
                self._handle_fault(fault) if monitor.checks_controller else self.stop(fault)

    def submit_command(self, controller: str, stamp: int, value: Values) -> None:
        """Store `controller`'s command for the measurement with `stamp`."""
        self._commands[controller] = stamp, value

    def stop(self, reason: str) -> None:
        """Latch a stop."""
        self.latch_reason, self._stops_left, self._send_time = reason, STOP_COMMAND_COUNT, -math.inf

    def interrupt(self, reason: str) -> None:
        """Stop once, then ramp up from zero. Call it after another node has stopped the robot."""
        if self.status.is_driving:
            self._interrupt_reason = reason

    def release(self) -> None:
        """Undo `stop`. The robot then waits for a new setpoint."""
        if self.latch_reason:
            self.latch_reason, self.needs_setpoint = "", True
            self.reset()

    def switch_controller(self, controller: str) -> None:
        self.controller, self._takeover_reason = controller, ""
        self._reset_controller_monitors()

    @property
    def deadline(self) -> float:
        """The next time at which `select_command` must be called if no input arrives."""
        if self._lockstep:
            return math.inf
        if self.status.is_driving:
            stale_time = min(self._request_time, self._sample_time) + self._timeout
            takeover_time = self._takeover_deadline
            is_pending = takeover_time > self._decision_time
            return min(takeover_time, stale_time) if is_pending else stale_time
        if self._envelope.requires_hold:
            return self._hold_deadline if self._send_time > -math.inf else math.inf
        return self._send_time + self._period if self._stops_left else math.inf

    def select_command(self, now: float) -> Command | None:
        """Update `status`, and return the command to send at `now`, if any."""
        if now - self._decision_time > 1.2 * self._period and not self._lockstep:
            self._resume_time = now
        self._decision_time = now
        blocking_status, self._interrupt_reason = self._get_blocking_status(now), ""
        if blocking_status:
            self._request_time, self._controller_timed_out = math.inf, False
            return self._enter_stop(now, blocking_status)
        requested = None if self._is_sample_handled else self._get_command(self.controller)
        if requested is None:
            return self._handle_missing_command(now)
        if self._allows_idle and math.isnan(requested):
            self._request_time = math.inf
            return self._enter_stop(now, IDLE)
        if not is_finite(requested):
            self._handle_fault("its output is not finite", hint="")
            return self.select_command(now)
        self._is_sample_handled, self._request_time, self._stops_left = (
            True,
            math.inf,
            STOP_COMMAND_COUNT,
        )
        self._controller_timed_out = False
        state = State.TAKEN_OVER if self._takeover_reason else State.DRIVING
        self.status = Status(state, self.controller, self._takeover_reason)
        for monitor in self._envelope.monitors:
            if (requested := monitor.restrict_command(requested)) is None:
                return self._record_command(
                    now, self._envelope.get_safe_command(self._get_loop_time(now))
                )
        command = Command(requested, self.speed)
        return self._record_command(
            now, self._envelope.limit_command(command, self._applied, self._consume_budget(now))
        )

    @property
    def _takeover_deadline(self) -> float:
        """The time at which the fallback takes over from an unresponsive policy.

        If the guard itself was stalled, it first waits half a period to read its queued messages.
        """
        if self._lockstep:
            return self._request_time + self.settings.lockstep_patience_s
        return max(
            self._request_time + max(TIMEOUT_PERIODS * self._period, self._envelope.min_takeover_s),
            self._resume_time + self._period / 2,
        )

    @property
    def _hold_deadline(self) -> float:
        """The time of a held joint's next command, unless a measurement triggers it earlier."""
        return max(
            self._send_time + self._period, self._sample_time + TIMEOUT_PERIODS * self._period
        )

    def _get_loop_time(self, now: float) -> float:
        """Return the loop's time, which in lockstep advances by one period per measurement."""
        return self._sample_count * self._period if self._lockstep else now

    def _reset_controller_monitors(self) -> None:
        for monitor in self._envelope.monitors:
            if monitor.checks_controller:
                monitor.reset()

    def _get_blocking_status(self, now: float) -> Status | None:
        """Return the status that prevents driving at `now`, or None if driving is allowed."""
        if self.latch_reason:
            return Status(State.LATCHED, reason=self.latch_reason)
        if not self.is_base_connected:
            return NO_BASE
        if self.sample is None:
            return IDLE
        if self._interrupt_reason:
            return Status(State.STOPPED, reason=self._interrupt_reason)
        if now >= self._sample_time + self._timeout:
            return Status(State.STOPPED, reason=f"no measurement from {self._envelope.sensor}")
        if not is_finite(self.sample.position + self.sample.rate):
            return Status(State.STOPPED, reason="sensing is stale, frozen or invalid")
        if self.controller == EXCITE:
            _, requested = self._commands.get(EXCITE, (0, math.nan))  # NaN marks its end.
            return IDLE if math.isnan(requested) else None
        return IDLE if self.needs_setpoint or not is_finite(self.sample.error) else None

    def _get_command(self, controller: str | None) -> Values | None:
        stamp, value = self._commands.get(controller or "", (None, 0.0))
        return value if self.sample and stamp == self.sample.stamp else None

    def _handle_missing_command(self, now: float) -> Command | None:
        """Handle a controller that has sent no command for the latest measurement."""
        has_fallback = self.controller == POLICY and self._get_command(self.fallback) is not None
        if now >= self._takeover_deadline and has_fallback:
            self._handle_fault("it does not answer")
            return self.select_command(now)
        if now >= self._request_time + self._timeout:
            self._controller_timed_out = True
            status = Status(State.STOPPED, reason=f"no command from {self.controller}")
            return self._enter_stop(now, status, consumes_sample=False)
        if self._envelope.requires_hold and not (self._lockstep or self.status.is_driving):
            is_due = now >= self._hold_deadline
            return self._enter_stop(now, self.status, consumes_sample=False) if is_due else None
        return None

    def _handle_fault(
        self, fault: str, hint: str = "; check the sensor's sign and the gains"
    ) -> None:
        """Switch from a failing policy to the fallback, or else latch a stop."""
        if self.controller == POLICY and self.fallback:
            self.switch_controller(self.fallback)
            self._takeover_reason = f"the policy failed: {fault}"
        else:
            self.stop(f"{self.controller} failed: {fault}{hint}")

    def _enter_stop(
        self, now: float, status: Status, consumes_sample: bool = True
    ) -> Command | None:
        """Enter `status`, and return the safe command if one is due. A stop is never ramped."""
        was_driving = self.status.is_driving
        if status == IDLE != self.status:
            self._reset_controller_monitors()
        self.status = status
        is_due = self._stops_left > 0 and (was_driving or now >= self._send_time + self._period)
        if self._envelope.requires_hold:
            is_due = was_driving or not self._is_hold_sent or now >= self._hold_deadline
            self._is_hold_sent = True
        if self._lockstep:
            is_due = not self._is_sample_handled or (self.sample is None and is_due)
        self._is_sample_handled |= consumes_sample
        if not is_due:
            return None
        if was_driving:
            self._applied = Command(0.0)
        # Keep publishing while latched, or a downstream mux would switch to another source.
        self._stops_left = STOP_COMMAND_COUNT if self.latch_reason else max(self._stops_left - 1, 0)
        return self._record_command(now, self._envelope.get_safe_command(self._get_loop_time(now)))

    def _consume_budget(self, now: float) -> float:
        """Return the seconds of acceleration that this command may use, at most one period.

        The budget accrues with elapsed time, so that a burst of measurements cannot make the
        command change faster than the limit.
        """
        if self._lockstep:
            return self._period
        self._budget_s = min(self._budget_s + now - self._send_time, 2 * self._period)
        consumed_s = min(self._budget_s, self._period)
        self._budget_s -= consumed_s
        return consumed_s

    def _record_command(self, now: float, command: Command | None) -> Command | None:
        if command is None:
            self._stops_left = 0
            return None
        self._applied, self._send_time = command, now
        self._envelope.record_command(self._get_loop_time(now), command)
        for monitor in self._envelope.monitors:
            monitor.record_command(self._get_loop_time(now), command)
        return command
