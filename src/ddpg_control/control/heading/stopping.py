"""The stopping angle of a robot under maximum braking."""

import math


def compute_stopping_angle(
    rate: float,
    target: float,
    lag_s: float,
    slew: float,
    max_rate: float,
    accel: float,
    period: float,
) -> float:
    """Return the signed angle (rad) of the time-optimal stop from the yaw rate `rate` (rad/s).

    The yaw rate follows a target with the time constant `lag_s`, at up to `accel` (rad/s²). The
    target starts at `target`, stays within ±`max_rate`, and changes by at most `slew`
    (rad/s²), once in each `period`. To stop, it falls through zero to a reverse peak R, dwells for
    a time H if R is `max_rate`, and rises to reach zero just as the yaw rate does. Then

        angle = lag·rate + (target²/2 − R²) / slew − max_rate·H

    and solving the lag for a final rate of zero gives R and H in closed form.
    """
    ramp_error = slew * lag_s  # The steady-state error on a ramp.
    signed_error = math.copysign(ramp_error, target)
    final_rate = signed_error + (rate - target - signed_error) * math.exp(-abs(target) / ramp_error)
    direction = math.copysign(1.0, final_rate)  # Of the rate when the target has reached zero.
    rate, target = direction * rate, direction * target
    target -= min(slew * period / 2, rate)  # Zero-order hold: half a period's change.

    excess = (rate - target - ramp_error) / ramp_error * math.exp(min(-target / ramp_error, 30.0))
    peak, dwell_s = ramp_error * math.log1p(math.sqrt(max(1 + excess, 0.0))), 0.0
    if peak > max_rate:
        decay = math.exp(-max_rate / ramp_error)
        peak = max_rate
        dwell_s = lag_s * math.log(max((1 + excess * decay) * decay / (1 - decay), 1.0))
    angle = lag_s * rate + (target**2 / 2 - peak**2) / slew - max_rate * dwell_s
    if accel < slew and rate > 0:
        angle = max(angle, _compute_accel_limited_angle(rate, target, lag_s, slew, accel))
    return direction * max(angle, 0.0)


def _compute_accel_limited_angle(
    rate: float, target: float, lag_s: float, slew: float, accel: float
) -> float:
    """The angle if the acceleration reverses to -`accel` and saturates there; else zero."""
    rising_s = max(target - rate - accel * lag_s, 0.0) / (accel + slew)
    angle = (rate + accel * rising_s / 2) * rising_s
    initial_accel = min(max((target - rate) / lag_s, -accel), accel)
    rate += accel * rising_s
    reversal_s = lag_s * math.log((initial_accel + slew) / (slew - accel))
    target = rate + initial_accel * lag_s
    reversed_rate = target - slew * reversal_s + accel * lag_s
    angle += (target - slew * reversal_s / 2) * reversal_s - lag_s * (reversed_rate - rate)
    return angle + reversed_rate**2 / (2 * accel) if reversed_rate > 0 else 0.0
