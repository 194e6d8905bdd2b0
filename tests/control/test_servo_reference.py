import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BPoly

from ddpg_control.control.servo.excitation import create_excitation
from ddpg_control.control.servo.reference import ReferenceGenerator
from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.control.servo.sensing import ArmTracker
from ddpg_control.control.servo.trajectory import Trajectory, Waypoints
from ddpg_control.errors import InputError

JOINTS = [{"name": name, "max_velocity": 2, "range": [-1, 1]} for name in "ab"]
ROBOT = ArmRobot.parse({"period": 0.02, "joints": JOINTS}, "test")
seeds = st.integers(0, 2**32)


class Driver:
    def __init__(self):
        self.generator, self.time = ReferenceGenerator(ROBOT, ("a", "b", "gripper"), 5), 0.0
        self.generator.rest_pose = np.array([0.0, 0.1, 7.0])

    def send(self, times, positions, names=("a", "b")):
        waypoints = Waypoints(np.array(times, float), np.array(positions, float)[:, None])
        return self.generator.follow_trajectory(self.time, names, waypoints)

    def compute_window(self, elapsed_s=ROBOT.period):
        self.time += elapsed_s
        return self.generator.compute_window(self.time)

    def run(self, count):
        return np.array([self.compute_window()[0] for _ in range(count)])


@given(seeds, st.integers(1, 3))
def test_interpolation_matches_scipy(seed, order_count):
    rng = np.random.default_rng(seed)
    times, derivatives = np.cumsum(rng.uniform(0.1, 2, 5)), rng.normal(size=(5, order_count, 2))
    samples = rng.uniform(times[0] - 1, times[-1] + 1, 50)
    expected = BPoly.from_derivatives(times, derivatives)(np.clip(samples, times[0], times[-1]))
    actual = Trajectory(Waypoints(times, derivatives)).sample_positions(samples)
    np.testing.assert_allclose(actual, expected, atol=1e-9)


@given(seeds)
def test_reference_keeps_speed_and_range_under_any_input(seed):
    rng, driver, rows = np.random.default_rng(seed), Driver(), [[0.0, 0.1, 7.0]]
    for _ in range(6):
        count, order_count = rng.integers(1, 4, 2)
        times = np.cumsum(rng.uniform(0, 1.5, count) * rng.integers(2, size=count)) - rng.random()
        waypoints = Waypoints(times, rng.uniform(-1.05, 1.05, (count, order_count, 2)))
        try:
            driver.generator.follow_trajectory(driver.time, ("b", "a"), waypoints)
        except InputError:
            driver.generator.follow_setpoint(driver.time, ("a",), rng.uniform(-1, 1, 1))
        rows += list(driver.run(rng.integers(1, 30)))
    assert np.abs(np.diff(rows, axis=0)).max() <= 1.06 * 2 * ROBOT.period
    assert np.abs(rows)[:, :2].max() <= 1
    assert set(np.array(rows)[:, 2]) == {7.0}


def test_trajectory_is_on_time_and_previewed():
    driver = Driver()
    assert driver.send([0.0, 1.0], [[0.1, 0.0], [0.1, 1.0]], names=("b", "a")) == 0
    np.testing.assert_allclose(driver.run(24)[-1], [0.48, 0.1, 7], atol=1e-5)
    np.testing.assert_allclose(
        driver.compute_window()[:, 0], [0.5, 0.52, 0.54, 0.56, 0.58], atol=1e-5
    )


def test_distant_first_point_is_approached_slowly():
    driver = Driver()
    assert driver.send([0.0, 1.0], [[0.8, 0.1], [0.0, 0.1]]) == pytest.approx(2.4, abs=1e-3)
    rows = driver.run(120)
    assert np.diff(rows[:, 0]).max() == pytest.approx(0.25 * 2 * ROBOT.period, rel=0.01)
    assert rows[-1, 0] == pytest.approx(0.8, abs=1e-3)


def test_stall_of_the_caller_causes_no_jump():
    driver = Driver()
    driver.send([2.0], [[1.0, 0.1]])
    before, after = driver.run(10)[-1, 0], driver.compute_window(0.15)[0, 0]
    assert after - before <= 1.25 * 0.5 * ROBOT.period + 1e-6
    assert driver.run(60)[-1, 0] == pytest.approx(0.5 * driver.time, abs=0.005)


def test_gripper_message_does_not_interrupt_the_arm():
    driver = Driver()
    driver.send([1.0], [[0.5, 0.5]])
    driver.run(10)
    driver.generator.follow_setpoint(driver.time, ("gripper",), np.array([-90.0]))
    np.testing.assert_array_equal(driver.run(45)[-1], [0.5, 0.5, -90])


def test_slow_stream_is_interpolated_and_not_extrapolated():
    driver, rows = Driver(), []
    for index in range(90):
        if index % 3 == 0:
            driver.generator.follow_setpoint(driver.time, ("a",), np.array([0.5 * driver.time]))
        rows.append((window := driver.compute_window())[0, 0])
    np.testing.assert_allclose(np.diff(rows[60:]), 0.5 * ROBOT.period, rtol=0.05)
    assert len(window) == 1


@pytest.mark.parametrize(
    ("times", "positions", "names", "expected"),
    [
        ([5], [[30, 0]], "ab", "joint 'a' at 30, outside its range"),
        ([1, 1.1], [[0, 0], [0, 1]], "ab", "joint 'b' at 10 per second"),
        ([1], [[np.nan, 0]], "ab", "not finite"),
        ([2, 1], [[0, 0], [0, 0]], "ab", "must increase"),
        ([-5, -4], [[0, 0], [0, 0]], "ab", "zero header.stamp"),
        ([1], [[0, 0]], "ax", "'x' is not one of a, b, gripper"),
        ([1], [[0, 0]], "aa", "each once"),
    ],
)
def test_invalid_trajectory_leaves_the_motion_unchanged(times, positions, names, expected):
    driver = Driver()
    driver.send([0.5], [[0.3, 0.3]])
    with pytest.raises(InputError, match=expected):
        driver.send(times, positions, tuple(names))
    np.testing.assert_array_equal(driver.run(30)[-1], [0.3, 0.3, 7])


@given(seeds, st.floats(-1, 1), st.floats(0.01, 3))
def test_excitation_keeps_excursion_range_and_speed(seed, start, max_excursion):
    pose = np.array([start, 0.0])
    waypoints = create_excitation(ROBOT, pose, np.array([max_excursion, 0.2]), 20, seed)
    low, high, speeds = Trajectory(waypoints).compute_bounds()
    assert (low >= np.maximum(pose - [max_excursion, 0.2], -1.001)).all()
    assert (high <= np.minimum(pose + np.array([max_excursion, 0.2]), 1.001)).all()
    assert speeds.max() < 0.7 * 2
    assert high[:, 1].max() - low[:, 1].min() > 0.1
    np.testing.assert_allclose(waypoints.derivatives[[0, -1], 0], [pose, pose], atol=1e-12)


def test_tracker_merges_messages_and_names_the_stale_joint():
    tracker = ArmTracker(ROBOT, 0.1)
    tracker.update(0.0, 1.0, ["b", "wheel"], [0.2, 9.0])
    assert "no position of joint 'a', only of: b, wheel" in tracker.estimate_state(0.0, "ab")[1]
    tracker.update(0.05, 1.05, ["a"], [0.1])
    assert tracker.estimate_state(0.06, "ab")[0].tolist() == [0.1, 0.2]
    tracker.update(0.1, 1.1, ["a", "b"], [0.1, np.nan])
    position, fault = tracker.estimate_state(0.11, "ab")
    assert np.isnan(position).all()
    assert "position of 'b'" in fault
