"""Runs one of Nav2's yaw acceleration limits on the fitted base, for many values at once."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ddpg_control.models.delay import split_delay
from ddpg_control.models.model import UNLIMITED
from ddpg_control.models.turning import MIN_LAG_S, Turning

type Array = NDArray[np.float64]

OPEN_LOOP = math.inf
"""The `feedback_window_s` of a limiter that ignores the measured rate."""
MAX_STEP_COUNT = 120
MAX_ACCELERATION = 1e6
"""Replaces an infinite limit, rad/s²."""
STOP_FRACTIONS = (1.0, 0.5, 0.25)
"""Stops are simulated from these fractions of the maximum command."""


class Limiter(NamedTuple):
    """The law by which a controller's velocity window, or the smoother, limits the yaw command.

    With acceleration limit a, measured yaw rate ω and previous command u', each period gives

        reference = clip(u', ω ± a·feedback_window_s)
        u = clip(request, reference ± a·window_s)

    Attributes:
        max_command: The largest request, rad/s.
        period_s: The time between two commands.
        window_s: How much of the acceleration one command may use.
        feedback_window_s: 0 in closed loop, and `OPEN_LOOP` in open loop.
        min_command: The limiter's node discards a smaller command, rad/s.
        rate_threshold: It reads a smaller measured rate as zero, rad/s.
    """

    max_command: float
    period_s: float
    window_s: float
    feedback_window_s: float = 0.0
    min_command: float = 0.0
    rate_threshold: float = 0.0


class Response(NamedTuple):
    """The result for each acceleration limit, along the last axis.

    Attributes:
        turn_rate: The yaw rate that a turn from rest reaches, rad/s.
        stop_angles: The angle turned after a request of zero, for each of `STOP_FRACTIONS`, rad.
        is_stopped: Whether the command reached zero in all of those stops.
    """

    turn_rate: NDArray[np.float64]
    stop_angles: NDArray[np.float64]
    is_stopped: NDArray[np.bool_]


def simulate_limiter(
    limiter: Limiter, base: Turning, min_command: float, accelerations: NDArray[np.float64]
) -> Response:
    """Simulate the start of a turn and its stops, each for 5 s plus ten response times.

    Args:
        limiter: The law.
        base: The fitted model.
        min_command: The dead band with its margin, which the start must exceed, rad/s.
        accelerations: The positive limits to try, rad/s².
    """
    duration_s = 5 + 10 * float(base.delay_s + base.lag_s)
    dt = max(limiter.period_s, duration_s / MAX_STEP_COUNT)
    accelerations = np.minimum(accelerations, MAX_ACCELERATION)
    max_step = accelerations * limiter.window_s
    if limiter.feedback_window_s == OPEN_LOOP:  # Its steps add up over the periods within dt.
        max_step = max_step * dt / limiter.period_s
    max_lead = accelerations * limiter.feedback_window_s

    # Row 0 is the start, and the other rows are the stops.
    is_start = np.array([[True], *([False] for _ in STOP_FRACTIONS)])
    start_dead_band = max(min_command, limiter.min_command) * (1 - 1e-9)
    dead_band = np.where(is_start, start_dead_band, base.dead_band)
    # The fitted limit would hide a slower stop, and a real base often brakes harder than it.
    accel_limit = np.where(is_start, base.accel_limit, UNLIMITED)

    def compute_target(command: Array) -> Array:
        steady_rate = base.gain * command * (abs(command) >= dead_band)
        return np.minimum(np.maximum(steady_rate, -base.rate_limit), base.rate_limit)

    request = limiter.max_command * is_start
    command = np.outer([0.0, *STOP_FRACTIONS], np.full(len(accelerations), limiter.max_command))
    rate, heading = compute_target(command), np.zeros(command.shape)
    age, fraction = split_delay(base.delay_s, dt)
    targets = deque([rate] * (age + 2), age + 2)
    for _ in range(math.ceil(duration_s / dt)):
        measured = rate * (rate > limiter.rate_threshold)
        reference = np.minimum(np.maximum(command, measured - max_lead), measured + max_lead)
        command = np.minimum(np.maximum(request, reference - max_step), reference + max_step)
        targets.append(compute_target(command))
        for target, span_s in (targets[0], fraction * dt), (targets[1], (1 - fraction) * dt):
            turn, rate = advance_rates(base.lag_s, accel_limit, rate, target, span_s)
            heading += turn
    return Response(rate[0], heading[1:], np.all(command[1:] == 0, axis=0))


def advance_rates(
    lag_s: float, accel_limit: Array | float, rate: Array, target: Array, dt: float
) -> tuple[Array, Array]:
    """Return the turn (rad) and the yaw rate ω after `dt` s of dω/dt = clip((target - ω) / lag_s).

    This is the turning model on arrays, for a robot's installation, which has no Numba.
    """
    lag_s, error = lag_s + MIN_LAG_S, target - rate
    ramp_s = np.minimum(np.maximum(abs(error) / accel_limit - lag_s, 0.0), dt)
    ramp = np.copysign(accel_limit * ramp_s, error)
    decay = (ramp - error) * np.expm1((ramp_s - dt) / lag_s)
    return (rate + ramp / 2) * ramp_s + target * (dt - ramp_s) - decay * lag_s, rate + ramp + decay
