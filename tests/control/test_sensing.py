import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transforms3d.euler import euler2quat
from transforms3d.quaternions import qmult

from ddpg_control.control.axis import wrap_angle
from ddpg_control.control.robot import Robot
from ddpg_control.control.sensing import MAX_GYRO_BIAS, HeadingTracker, Mounting, TickScheduler
from ddpg_control.launcher.settings import resolve_settings

ROBOT = Robot(max_yaw_rate=3, max_yaw_accel=5)
DEFAULTS = resolve_settings("heading_sensor", {}, ROBOT, "test")
YAW_30_DEG_XYZW = np.array([0, 0, 0.258819, 0.965926])
angles = st.floats(-math.pi, math.pi)


def create_mounting(**changes):
    return Mounting(DEFAULTS.model_copy(update=changes))


def to_xyzw(wxyz):
    return np.roll(wxyz, -1)


@pytest.fixture
def tracker():
    return HeadingTracker(DEFAULTS, ROBOT)


@pytest.mark.parametrize("scale", [1, -1, 2])
def test_a_quaternion_of_any_sign_or_length_gives_its_yaw(scale):
    assert math.degrees(
        create_mounting().compute_heading(scale * YAW_30_DEG_XYZW)
    ) == pytest.approx(30, abs=1e-4)


@pytest.mark.parametrize("setpoint", [-170, 190, 550])
def test_the_error_is_wrapped(setpoint):
    heading = create_mounting().compute_heading(to_xyzw(euler2quat(0, 0, math.radians(170))))
    assert math.degrees(wrap_angle(math.radians(setpoint) - heading)) == pytest.approx(20)


@pytest.mark.parametrize("value", [0.0, math.nan, math.inf])
def test_an_invalid_quaternion_gives_no_heading(tracker, value):
    tracker.update(0, 1, create_mounting().compute_heading([value] * 4), 0.0)
    heading, _, fault = tracker.estimate_state(0)
    assert math.isnan(heading)
    assert fault.startswith("no heading")


@pytest.mark.parametrize(("ned", "enu"), [(0, 90), (90, 0), (30, 60)])
def test_ned_becomes_enu(ned, enu):
    sensor = create_mounting(frame="ned")
    heading = sensor.compute_heading(to_xyzw(euler2quat(0, 0, math.radians(ned))))
    assert math.degrees(heading) == pytest.approx(enu, abs=1e-9)
    assert sensor.compute_yaw_rate((0, 0, 0.5)) == pytest.approx(-0.5)


def test_an_upside_down_gyro_changes_sign():
    assert create_mounting(mount_roll=math.pi).compute_yaw_rate((0, 0, -0.5)) == pytest.approx(0.5)


@given(angles, angles, angles, angles)
def test_any_mounting_gives_the_robots_heading(yaw, roll, pitch, mount_yaw):
    pose = euler2quat(roll, pitch, mount_yaw)
    sensor = create_mounting(mount_roll=roll, mount_pitch=pitch, mount_yaw=mount_yaw)
    heading = sensor.compute_heading(to_xyzw(qmult(euler2quat(0.1, -0.2, yaw), pose)))
    assert wrap_angle(heading - yaw) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("gyro", [math.nan, 0.0])
def test_without_a_gyro_the_rate_comes_from_wrapped_headings(tracker, gyro):
    tracker.update(0, 10.0, 3.1, gyro)
    tracker.update(0.05, 10.05, -3.1, gyro)
    assert tracker.estimate_state(0.05).rate == pytest.approx(1.664, abs=1e-3)


def test_a_rate_spike_at_the_wrap_is_replaced(tracker):
    for k in range(10):
        heading = wrap_angle(-3.0 - 0.05 * k)
        tracker.update(k * 0.05, 1 + k * 0.05, heading, 123.0 if k == 3 else -1.0)
        assert tracker.estimate_state(k * 0.05).rate == pytest.approx(-1)


def test_a_constant_orientation_under_a_turning_gyro_is_frozen(tracker):
    faults = []
    for k in range(30):
        tracker.update(k * 0.01, 1 + k * 0.01, 0.3, 0.5)
        faults.append(tracker.estimate_state(k * 0.01).fault)
    assert (0.5 - MAX_GYRO_BIAS) * 0.01 * faults.count("") == pytest.approx(0.1, abs=0.011)
    assert faults[-1].startswith("frozen")
    tracker.update(0.3, 1.3, 0.31, 0.5)
    assert not tracker.estimate_state(0.3).fault


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("braking", [0, 0.25])
def test_a_driver_that_repeats_its_last_noisy_message_is_frozen(tracker, seed, braking):
    noise = np.random.default_rng(seed).normal(0, 0.01, (40, 2))
    noise[:, 1] += braking * np.arange(40)[::-1]
    for k in range(46):
        tracker.update(k * 0.05, 1 + k * 0.05, *noise[min(k, 39)])
        assert bool(tracker.estimate_state(k * 0.05 + 1e-6).fault) == (k >= 43)


@pytest.mark.parametrize("bias", [0.0, 0.004])
def test_a_stationary_robot_with_a_noiseless_sensor_is_not_frozen(tracker, bias):
    for k in range(2000):
        rate = math.exp(-k)
        tracker.update(k * 0.05, 1 + k * 0.05, 1 - rate, rate + bias)
        assert not tracker.estimate_state(k * 0.05).fault


def test_a_stamp_that_goes_back_resets_and_a_repeated_one_goes_stale(tracker):
    for now, stamp in [(0, 10.0), (0.05, 10.05), (0.1, 0.0), (0.15, 0.05)]:
        tracker.update(now, stamp, now, math.nan)
        assert abs(tracker.estimate_state(now).rate) <= 1.001
    for now in (0.2, 0.25, 0.3):
        assert not tracker.update(now, 0.05, 0.15, math.nan)
        assert not tracker.estimate_state(now).fault
    assert "stamps do not advance" in tracker.estimate_state(0.36).fault


def test_the_heading_is_extrapolated_between_messages(tracker):
    tracker.update(0, 1, 0.0, 1.0)
    assert tracker.estimate_state(0.05).heading == pytest.approx(0.05)
    assert tracker.estimate_state(0.2).fault.startswith("stale")


@pytest.mark.parametrize("hertz", [10, 100])
def test_a_parked_robot_with_a_coarse_heading_and_a_noisy_gyro_is_not_frozen(tracker, hertz):
    for k, rate in enumerate(np.random.default_rng(0).normal(0.01, 0.05, 6000)):
        tracker.update(k / hertz, 1 + k / hertz, math.radians(5 / 16), rate)
        assert not tracker.estimate_state(k / hertz).fault


def test_the_frozen_fault_clears_once_the_gyro_reads_zero(tracker):
    faults = []
    for k, noise in enumerate(np.random.default_rng(0).normal(0, 0.01, 120)):
        tracker.update(k * 0.05, 1 + k * 0.05, 0.3, (k < 60) + noise)
        faults.append(bool(tracker.estimate_state(k * 0.05).fault))
    assert all(faults[3:90]) and not faults[-1]


@given(st.sampled_from([10, 50, 400]), st.floats(0.1, 3), st.sampled_from([1, math.degrees(1)]))
def test_a_gyro_in_degrees_is_reported_and_converted(hertz, rate, scale):
    tracker = HeadingTracker(DEFAULTS, ROBOT)
    for k in range(2 * hertz):
        tracker.update(k / hertz, 1 + k / hertz, wrap_angle(rate * k / hertz), rate * scale)
    assert ("degrees" in tracker.warning) == (scale > 1)
    assert tracker.estimate_state(k / hertz).rate == pytest.approx(rate)


def simulate_ticks(hertz, jitter):
    """Return the tick times over 20 s, and the number of ticks that a message triggered."""
    arrivals = np.arange(0, 20, 1 / hertz)
    arrivals += np.random.default_rng(0).uniform(0, jitter, len(arrivals))
    scheduler, times, on_arrival_count = TickScheduler(0.05), [], 0
    for now in arrivals:
        while times and scheduler.deadline < now:
            times.append(scheduler.deadline)
            scheduler.record_tick(times[-1])
        if scheduler.record_arrival(now):
            times.append(now)
            scheduler.record_tick(now)
            on_arrival_count += 1
    return np.array(times), on_arrival_count


@pytest.mark.parametrize("hertz", [6, 10, 15, 20, 23, 30, 50, 100, 400])
def test_the_period_holds_at_any_sensor_rate(hertz):
    intervals = np.diff(simulate_ticks(hertz, 0.001)[0])[10:]
    assert intervals.mean() == pytest.approx(0.05, rel=0.005)
    assert np.abs(intervals - 0.05).max() <= 0.0101


@pytest.mark.parametrize(("hertz", "jitter"), [(20, 0.015), (19.9, 0.001), (400, 0.0005)])
def test_a_fast_enough_sensor_triggers_ticks_on_arrival(hertz, jitter):
    times, on_arrival_count = simulate_ticks(hertz, jitter)
    assert on_arrival_count >= 0.97 * len(times)
