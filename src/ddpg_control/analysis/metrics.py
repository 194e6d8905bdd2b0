"""Step metrics: the one implementation behind simulation and bag analysis.

With y the displacement from the start and s the step, both signed:

    rise          from y/s = 0.1 to y/s = 0.9, first crossings, interpolated
    settling      from the setpoint change until |s - y| stays within the band
    overshoot     100 max(y/s - 1, 0)
    steady error  |mean(s - y)| over the steady-state window
    jitter        standard deviation of the command over the steady-state window

The window is the last second, or the second half of a hold under 2 s. It starts no earlier than the
settling time. For an unsettled step it is at most the last quarter of the hold.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ddpg_control.control.axis import HEADING, Axis
from ddpg_control.control.response import StepResponse
from ddpg_control.control.tolerances import Tolerances

DWELL_S = 0.25
"""The minimum time inside the band for a response to count as settled."""
STEADY_STATE_WINDOW_S = 1.0


class BatchMetrics(NamedTuple):
    """The metrics of a batch, one value per response. NaN means undefined."""

    rise_s: np.ndarray
    settling_s: np.ndarray
    overshoot_pct: np.ndarray
    steady_error: np.ndarray
    jitter: np.ndarray


def _interpolate_crossing(
    time: np.ndarray, value: np.ndarray, after: np.ndarray, level: float | np.ndarray
) -> np.ndarray:
    """Return when each row of `value` crosses `level`, between samples `after` - 1 and `after`."""
    rows, before = np.arange(len(value)), np.maximum(after - 1, 0)
    low, change = value[rows, before], value[rows, after] - value[rows, before]
    fraction = np.divide(level - low, change, out=np.zeros(len(value)), where=change != 0)
    return time[before] + fraction * (time[after] - time[before])


def _find_crossing(time: np.ndarray, progress: np.ndarray, level: float) -> np.ndarray:
    reached = progress >= level
    crossing_time = _interpolate_crossing(time, progress, reached.argmax(axis=1), level)
    return np.where(reached.any(axis=1), crossing_time, np.nan)


def _compute_settling_time(time: np.ndarray, error: np.ndarray, band: np.ndarray) -> np.ndarray:
    outside = ~(np.abs(error) <= band[:, None])
    last = len(time) - 1 - outside[:, ::-1].argmax(axis=1)
    edge = np.copysign(band, error[np.arange(len(error)), last])
    crossing_time = _interpolate_crossing(time, error, np.minimum(last + 1, len(time) - 1), edge)
    crossing_time = np.where(outside.any(axis=1), crossing_time, 0.0)
    return np.where(~outside[:, -1] & (crossing_time <= time[-1] - DWELL_S), crossing_time, np.nan)


def _compute_window_moments(
    time: np.ndarray, values: np.ndarray, window_s: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of each row of `values` over its last `window_s` seconds."""
    first = np.searchsorted(time, time[-1] - window_s.max(initial=0) + 1e-6, "right")
    first = min(first, len(time) - 1)
    values, in_window = values[:, first:], time[first:] > time[-1] - window_s[:, None] + 1e-6
    in_window[:, -1] = True
    count = in_window.sum(axis=1)
    mean = np.where(in_window, values, 0).sum(axis=1) / count
    variance = (np.where(in_window, values - mean[:, None], 0) ** 2).sum(axis=1) / count
    return mean, np.sqrt(variance)


def measure_batch(
    time: np.ndarray,
    displacement: np.ndarray,
    command: np.ndarray,
    size: np.ndarray,
    command_time: np.ndarray | None = None,
    tolerances: Tolerances = HEADING.tolerances,
    distance: np.ndarray | None = None,
) -> BatchMetrics:
    """Compute the metrics of B responses that share `time` (T,), in seconds.

    Args:
        displacement: (B, T), the unwrapped change since the start.
        command: (B, C), published at `command_time`, by default the first C of `time`.
        size: (B,), the non-zero steps.
        distance: (B, T), replaces the error `size` - `displacement` for a multi-axis response.
    """
    progress = displacement / size[:, None]
    error = size[:, None] - displacement if distance is None else distance
    command_times = time[: command.shape[1]] if command_time is None else command_time
    settling_s, hold_s = (
        _compute_settling_time(time, error, tolerances.compute_band(size)),
        time[-1],
    )
    window_s = np.where(np.isnan(settling_s), hold_s / 4, hold_s - settling_s)
    window_s = np.minimum(window_s, min(STEADY_STATE_WINDOW_S, hold_s / 2))
    jitter = np.full(len(size), np.nan)
    if len(command_times):
        jitter = _compute_window_moments(command_times, command, window_s)[1]
    return BatchMetrics(
        rise_s=_find_crossing(time, progress, 0.9) - _find_crossing(time, progress, 0.1),
        settling_s=settling_s,
        overshoot_pct=100 * np.maximum(progress.max(axis=1) - 1, 0),
        steady_error=np.abs(_compute_window_moments(time, error, window_s)[0]),
        jitter=jitter,
    )


class StepMetrics(NamedTuple):
    """The metrics of one step, in SI units. None means undefined."""

    size: float
    rise_s: float | None
    settling_s: float | None
    overshoot_pct: float
    steady_error: float
    jitter: float | None
    hold_s: float
    takeover: str = ""
    axis: Axis = HEADING
    nominal_hold_s: float = 0.0
    noise_pct: float = 0.0
    """The part of `overshoot_pct` that sensor noise can explain."""

    @property
    def allowed_overshoot_pct(self) -> float:
        return 100 * float(self.axis.tolerances.compute_max_overshoot(self.size)) / abs(self.size)

    @property
    def overshoot_ratio(self) -> float:
        """The overshoot that sensor noise cannot explain, divided by the allowed overshoot."""
        return (self.overshoot_pct - self.noise_pct) / self.allowed_overshoot_pct

    @property
    def effective_settling_s(self) -> float:
        """The settling time used in means: the whole hold if unsettled or taken over."""
        if self.settling_s is None or self.takeover:
            return max(self.hold_s, self.nominal_hold_s)
        return self.settling_s

    def to_json(self) -> dict[str, object]:
        unit, scale = self.axis.unit, self.axis.scale
        return {
            f"size_{unit}": self.size * scale,
            "rise_s": self.rise_s,
            "settling_s": self.settling_s,
            "overshoot_pct": self.overshoot_pct,
            "noise_pct": self.noise_pct,
            f"steady_error_{unit}": self.steady_error * scale,
            self.axis.jitter_key: self.jitter,
            "hold_s": self.hold_s,
            "takeover": self.takeover or None,
        }


def _replace_nan(value: float) -> float | None:
    return None if math.isnan(value) else value


def _estimate_noise_overshoot(response: StepResponse) -> float:
    """Return the overshoot that sensor noise can explain, in percent of the step.

    The maximum of n noise samples is about σ·√(2 ln n), and that of a k-sample moving average is
    1/√k of it. Any excess over this bound is true overshoot.
    """
    if not response.noise:
        return 0.0
    excess = response.displacement / response.size - 1
    noise_bound = response.noise / abs(response.size) * math.sqrt(2 * math.log(len(excess)))
    widths = [k for k in (1, 4, 16) if k <= len(excess)]
    overshoot = max(
        np.convolve(excess, np.ones(k) / k, "valid").max() - noise_bound / k**0.5 for k in widths
    )
    return 100 * float(max(excess.max(), 0) - max(overshoot, 0))


def _measure_group(responses: Sequence[StepResponse]) -> Iterator[StepMetrics]:
    """`responses` share their times and their axis. One with a `distance` is alone."""
    first, sizes = responses[0], [response.size for response in responses]
    metrics = measure_batch(
        first.time,
        np.array([response.displacement for response in responses]),
        np.array([response.command for response in responses]),
        np.array(sizes),
        first.command_time,
        first.axis.tolerances,
        None if first.distance is None else first.distance[None],
    )
    for response, size, row in zip(responses, sizes, np.transpose(metrics).tolist(), strict=True):
        rise_s, settling_s, overshoot_pct, steady_error, jitter = row
        yield StepMetrics(
            size=size,
            rise_s=_replace_nan(rise_s),
            settling_s=_replace_nan(settling_s),
            overshoot_pct=overshoot_pct,
            steady_error=steady_error,
            jitter=_replace_nan(jitter),
            hold_s=float(response.time[-1]),
            takeover=response.takeover,
            axis=response.axis,
            nominal_hold_s=response.nominal_hold_s,
            noise_pct=_estimate_noise_overshoot(response),
        )


def _identify_group(response: StepResponse) -> tuple[int, ...]:
    if response.distance is not None:
        return (id(response),)
    return id(response.time), id(response.command_time), id(response.axis), len(response.command)


def measure_steps(responses: Sequence[StepResponse]) -> list[StepMetrics]:
    """Return each response's metrics. Those of one simulated batch are measured together."""
    groups = groupby(responses, _identify_group)
    return [step for _, group in groups for step in _measure_group(list(group))]


def compute_step_metrics(response: StepResponse) -> StepMetrics:
    return next(_measure_group([response]))
