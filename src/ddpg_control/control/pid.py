"""The PID controller of one axis, or of an array of axes."""

import math
from typing import Any

import numpy as np
from pydantic import Field

from ddpg_control.control.controller import ControlKernel, Limits, Measurement
from ddpg_control.control.values import Values, clip
from ddpg_control.schema import Schema

APPLIED_TOLERANCE = 1e-6
"""An applied command within this of the requested one counts as unsaturated."""


class PidGains(Schema):
    kp: float = Field(gt=0, description="Proportional gain, 1/s")
    ki: float = Field(0.0, ge=0, description="Integral gain, 1/s²")
    kd: float = Field(0.0, gt=-1, description="Derivative gain, on the measured rate")
    filter_s: float = Field(0.0, ge=0, description="Time constant of the derivative's filter")
    i_limit: float = Field(0.1, ge=0, description="Limit of the integral term")
    kf: float = Field(1.0, ge=0, description="Feed-forward: command per rate of the reference")


GAIN_NAMES = tuple(PidGains.model_fields)
STATE_TYPE = np.dtype(
    [
        ("integral", float),
        ("filtered_rate", float),  # Relative to the reference.
        ("unlimited_command", float),
        ("log", float, (1,)),
        ("started", bool),
    ],
    align=True,
)


def compute_pid_command(
    setup: tuple[float, float], gains: Values, state: Any, measurement: Measurement, _: float
) -> Values:
    """One period of `Pid`, with conditional integration. `setup` is (period, max_command)."""
    (period, max_command), (error, rate, applied, reference_rate) = setup, measurement[:4]
    kp, ki, kd, filter_s, i_limit, kf = gains[0], gains[1], gains[2], gains[3], gains[4], gains[5]
    if not state["started"]:
        state["integral"], state["filtered_rate"] = 0.0, rate - reference_rate
        state["unlimited_command"], state["started"] = math.inf, True
    blend = period / (period + filter_s)
    state["filtered_rate"] += blend * (rate - reference_rate - state["filtered_rate"])
    is_unsaturated = abs(applied - state["unlimited_command"]) <= APPLIED_TOLERANCE
    integral = clip(state["integral"] + is_unsaturated * ki * error * period, -i_limit, i_limit)
    command = kp * error + integral - kd * state["filtered_rate"] + kf * reference_rate
    state["integral"], state["unlimited_command"] = integral, command
    return clip(command, -max_command, max_command)


class Pid:
    """u = kp·e + clip(∫ki·e dt, ±i_limit) - kd·lowpass(ω - r) + kf·r, clipped to ±max_command.

    The derivative acts on the measured rate ω and the reference's rate r, so a setpoint step gives
    no derivative kick. The integral runs only while the guard applies u unchanged: it is frozen at
    the rate limit, at the acceleration limit, in a stop, and while another controller is active.
    """

    def __init__(self, gains: PidGains, limits: Limits) -> None:
        self.gains, self.limits = gains, limits
        self.reset()

    @property
    def kernel(self) -> ControlKernel:
        setup = float(self.limits.period), float(self.limits.max_command)
        return ControlKernel(compute_pid_command, setup, np.array(self._list_gains()), STATE_TYPE)

    def _list_gains(self) -> list[float]:
        return [getattr(self.gains, name) for name in GAIN_NAMES]

    def reset(self) -> None:
        self._state = {"started": False}

    def command(self, measurement: Measurement) -> Values:
        setup = self.limits.period, self.limits.max_command
        return compute_pid_command(setup, self._list_gains(), self._state, measurement, 0.0)
