"""Stops an effort-driven joint without measurements, in open loop, using its model."""

import math

from ddpg_control.control.joint.online_fit import CommandLog
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.models.rigid import (
    Dynamics,
    advance_axis,
    clip_magnitude,
    compute_load,
    compute_steady_command,
)
from ddpg_control.safety.joint.scales import JointState, Scales

MAX_DURATION_S = 2.0
"""The model is not relied on for longer."""
RETURN_EFFORT = 0.25
"""The fraction of `max_command` that accelerates the joint back to `target`."""


class OpenLoopStop:
    """Brakes the predicted joint, and then balances its load.

    Args:
        start: The last valid state. `commands` must cover the time since.
        target: The position to return to, or NaN to stay where braking ends. A stationary
            measurement means a frozen encoder or a blocked joint. After a return to the measured
            position, the same command balances the load in both cases.
    """

    def __init__(
        self,
        setup: JointSetup,
        scales: Scales,
        model: Dynamics,
        start: JointState,
        target: float = math.nan,
    ) -> None:
        self._setup, self._scales, self._model = setup, scales, model
        self.state, self.target = start, target
        self._deadline, self._command = start.time + MAX_DURATION_S, math.nan
        self.is_finished = False

    @property
    def final_position(self) -> float:
        return self.state.position if math.isnan(self.target) else self.target

    def compute_command(self, time: float, commands: CommandLog) -> float:
        """The effort to send at `time` (s). The prediction excludes what the caller adds to it."""
        model, scales, period = self._model, self._scales, self._setup.period
        if not self.is_finished:
            self._predict(time + model.delay_s, commands)
            _, position, velocity = self.state
            distance = self.final_position - position
            has_arrived = abs(distance) < 4 * scales.resolution
            is_at_rest = abs(velocity) < scales.rest_speed / 2
            self.is_finished = (has_arrived and is_at_rest) or time > self._deadline
        if self.is_finished:
            return compute_load(model, self.final_position)
        response_s = max(2 * period, 0.04)
        max_accel = RETURN_EFFORT * self._setup.max_command / model.inertia
        speed = min(math.sqrt(2 * max_accel * abs(distance)), abs(distance) / (3 * response_s))
        desired = (
            0.0
            if has_arrived
            else clip_magnitude(math.copysign(speed, distance), scales.max_steady_speed)
        )
        effort = model.inertia * (desired - velocity) / response_s
        effort += compute_steady_command(model, position, desired)
        self._command = clip_magnitude(effort, self._setup.max_command)
        return self._command

    def _predict(self, arrival: float, commands: CommandLog) -> None:
        time, position, velocity = self.state
        if arrival <= time:
            return
        if math.isnan(self._command):
            state = commands.predict_state(self._model, (position, velocity), time, arrival)
        else:
            state = advance_axis(self._model, position, velocity, self._command, arrival - time)
        self.state = JointState(arrival, *state)
