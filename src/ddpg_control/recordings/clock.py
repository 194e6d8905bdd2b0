"""A common time base for all topics of a bag.

Header stamps of the measured topic are preferred, as they have no transport jitter and follow
simulated time. Other topics are mapped onto them by the offset between that topic's stamps and its
log times, unless their own stamps already agree. If the stamps are unusable, log time is used.
"""

import numpy as np

from ddpg_control.recordings.rosbag.messages import Columns

CLOCK_TOLERANCE_S = 0.1
"""Clocks that differ by less than this are treated as identical."""
SMOOTHING_WINDOW = 101
"""The number of messages over which transport jitter is filtered out."""
MAX_PAUSE_S = 86_400.0
"""A longer interval between samples is a clock step, as from boot time to Unix time."""


def _to_seconds(times: np.ndarray, origin: int) -> np.ndarray:
    return (times - origin) / 1e9


def find_stamp_fault(columns: Columns) -> str:
    if "stamp" not in columns:
        return "the messages have no header"
    if not columns["stamp"].any():
        return "header stamps are all zero"
    stamp_intervals = np.diff(columns["stamp"]) / 1e9
    log_intervals = np.diff(columns["log_time"]) / 1e9
    if len(stamp_intervals) and np.mean(stamp_intervals == 0) > 0.5:
        return "header stamps repeat"
    is_real_time = len(stamp_intervals) and np.isclose(
        np.median(stamp_intervals), np.median(log_intervals), rtol=0.2
    )
    if (stamp_intervals < -0.5).any() or (
        is_real_time and (stamp_intervals - log_intervals > 2).any()
    ):
        return "header stamps jump"
    return ""


class Clock:
    """Converts message times to seconds since the first message of the reference topic.

    Args:
        name: The name of the reference topic.
        stamp_label: The name of its `stamp` column in `description`.
    """

    def __init__(self, name: str, reference: Columns, stamp_label: str = "header stamps") -> None:
        self._synchronize(name, reference, stamp_label)
        time = np.sort(self._convert_times(reference))
        intervals = np.diff(time)
        is_jump = intervals > MAX_PAUSE_S
        self._jump_times = (time[:-1] + intervals / 2)[is_jump]
        self._jump_offsets = np.zeros(1)
        if is_jump.any():
            excess = intervals[is_jump] - min(np.median(intervals), 1)
            self._jump_offsets = np.append(0, np.cumsum(excess))
            self.description += f"; {is_jump.sum()} forward jump(s) of over a day were removed"

    def _synchronize(self, name: str, reference: Columns, stamp_label: str) -> None:
        self._log_origin = int(reference["log_time"].min())
        self._stamp_origin: int | None = None
        if fault := find_stamp_fault(reference):
            self.description = f"log time, since on {name} {fault}"
            return
        self._stamp_origin = int(reference["stamp"].min())
        log_times = np.sort(_to_seconds(reference["log_time"], self._log_origin))
        offsets = np.sort(_to_seconds(reference["stamp"], self._stamp_origin)) - log_times
        offset_s = (self._stamp_origin - self._log_origin) / 1e9 + float(np.median(offsets))
        is_steady = np.ptp(np.percentile(offsets, [5, 95])) < CLOCK_TOLERANCE_S
        if is_steady:
            width = min(SMOOTHING_WINDOW, len(log_times))
            log_times, offsets = (
                np.median(values[: len(values) // width * width].reshape(-1, width), axis=1)
                for values in (log_times, offsets)
            )
        self._log_times, self._offsets = log_times, offsets
        self.description = f"{stamp_label} of {name}"
        if abs(offset_s) > 3600 or not is_steady:
            self.description += ", which keep their own (simulated) time"
        elif abs(offset_s) > CLOCK_TOLERANCE_S:
            self.description += f", which are {offset_s:+.2f} s from log time"
        if abs(offset_s) > CLOCK_TOLERANCE_S or not is_steady:
            self.description += "; other topics were moved onto them"

    def __call__(self, columns: Columns) -> np.ndarray:
        """The time of each message of a topic."""
        time = self._convert_times(columns)
        return time - self._jump_offsets[np.searchsorted(self._jump_times, time)]

    def _convert_times(self, columns: Columns) -> np.ndarray:
        log_times = _to_seconds(columns["log_time"], self._log_origin)
        if self._stamp_origin is None or not len(log_times):
            return log_times
        mapped = log_times + np.interp(log_times, self._log_times, self._offsets)
        if find_stamp_fault(columns):
            return mapped
        stamps = _to_seconds(columns["stamp"], self._stamp_origin)
        return stamps if np.median(np.abs(stamps - mapped)) < CLOCK_TOLERANCE_S else mapped
