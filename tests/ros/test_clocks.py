import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("rclpy")

from ddpg_control.nodes.recorder import GapCounter
from ddpg_control.ros.clock import SimulatorClock, SkewEstimator, compute_command_stamp

SECOND = 10**9


@given(st.sampled_from([0.5, 1, 2]), st.sampled_from([1, 10, 100]))
def test_simulator_clock_extrapolates_between_messages(time_scale, interval_ms):
    steady_time = 0.0
    clock, errors = SimulatorClock(lambda: steady_time), []
    for ms in range(1000):
        steady_time = ms / 1000 / time_scale
        if ms % interval_ms == 0:
            clock.update(50 * SECOND + ms * 10**6)
        errors.append(clock.now() - ms / 1000)
    assert max(map(abs, errors[100:])) < 1e-6
    steady_time += 60
    assert clock.is_paused and clock.now() <= 1 + 1e-6


@given(st.lists(st.tuples(st.floats(0, 2), st.integers(0, 10 * SECOND))))
def test_simulator_clock_is_monotonic(messages):
    steady_time, times = 0.0, []
    clock = SimulatorClock(lambda: steady_time)
    for wait_s, stamp in messages:
        steady_time += wait_s
        times.append(clock.now())
        clock.update(stamp)
        times.append(clock.now())
    assert times == sorted(times) and clock.time_scale > 0


@pytest.mark.parametrize(
    ("odometry", "imu", "expected_s"),
    [(0, 0, 100), (0, 5, 100), (5, 0, 105), (-5, -5, 95), (math.nan, 0, 100), (math.nan, 5, 0)],
)
def test_command_stamp_uses_base_clock(odometry, imu, expected_s):
    assert compute_command_stamp(100 * SECOND, odometry, imu) == expected_s * SECOND


def test_latency_and_repeated_stamps_are_not_skew():
    estimator = SkewEstimator()
    assert math.isnan(estimator.skew_s)
    for k, latency_s in enumerate([0.3, 0.02, 0.4], 1):
        estimator.update(k * SECOND, round((k + latency_s) * SECOND))
    for k in range(100):
        estimator.update(3 * SECOND, (4 + k) * SECOND)
    assert estimator.skew_s == 0


@pytest.mark.parametrize(
    ("sequence_numbers", "lost_count"),
    [([7, 8, 9], 0), ([7, 8, 12], 3), ([40, 41, 1, 2, 42, 3, 44], 1)],
)
def test_gap_counter_tracks_each_publisher(sequence_numbers, lost_count):
    gaps = GapCounter()
    for number in sequence_numbers:
        gaps.update(number, expects_first=False)
    assert gaps.lost_count == lost_count
