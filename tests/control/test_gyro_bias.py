import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ddpg_control.control.axis import wrap_angle
from ddpg_control.control.controller import Measurement
from ddpg_control.control.follow import VelocityFollower
from ddpg_control.control.gyro_bias import GyroBiasEstimator
from ddpg_control.control.robot import Robot, TurningModel
from ddpg_control.sim.fitted_plant import FittedPlant
from ddpg_control.sim.plant import Condition

MODEL = TurningModel(gain=0.6, lag_s=0.25, delay_s=0.1, heading_noise=1e-4, rate_noise=0.002)
ROBOT = Robot(max_yaw_rate=1.5, max_yaw_accel=3, model=MODEL)


def simulate_straight_drive(bias, integrates_gyro=True, rest_s=1.1, seed=0, removes_bias=True):
    """The lateral offset (m) after `rest_s` at rest and then 14 m at 0.5 m/s under `follow`."""
    plant, follower = FittedPlant(MODEL, ROBOT.period), VelocityFollower(ROBOT)
    estimator, reading = GyroBiasEstimator(ROBOT), plant.reset(Condition(), seed)
    command, integral = 0.0, 3.1
    for now in np.arange(0, rest_s + 28, ROBOT.period):
        rate, is_moving = reading.velocity + bias, now >= rest_s
        integral += rate * ROBOT.period
        heading = wrap_angle(integral if integrates_gyro else reading.position)
        if is_moving:
            estimator.report_motion(now)
        if removes_bias:
            heading, rate = estimator.remove_bias(now, heading, rate)
        if is_moving:
            measurement = Measurement(0, rate, command, 0.0, heading)
            command = ROBOT.limit_command(follower.command(measurement), command)
        reading = plant.step(command, 0.5 * is_moving)
    return abs(plant.get_odometry().y)


@pytest.mark.parametrize(("bias", "integrates_gyro"), [(0.02, True), (-0.08, True), (0.02, False)])
def test_a_robot_with_a_biased_gyro_drives_straight(bias, integrates_gyro):
    assert simulate_straight_drive(bias, integrates_gyro) < 0.25


def test_an_uncorrected_bias_causes_drift():
    assert simulate_straight_drive(0.02, removes_bias=False) > 3


def feed_samples(estimator, start_time, duration_s, rate, drift):
    noise = np.random.default_rng(0)
    for now in np.arange(start_time, start_time + duration_s, ROBOT.period):
        heading = wrap_angle(drift * now + noise.normal(0, 1e-4))
        estimator.remove_bias(now, heading, rate + noise.normal(0, 0.002))


@settings(max_examples=15)
@given(bias=st.floats(-0.09, 0.09), push_rate=st.floats(-1, 1))
def test_a_short_push_does_not_change_the_estimate(bias, push_rate):
    estimator = GyroBiasEstimator(ROBOT)
    feed_samples(estimator, 0, 6, bias, bias)
    feed_samples(estimator, 6, 1.5, push_rate, push_rate)
    assert (estimator.rate_bias, estimator.heading_drift) == pytest.approx((bias, bias), abs=0.001)


def test_a_slow_commanded_turn_and_its_coasting_are_not_bias():
    estimator = GyroBiasEstimator(ROBOT)
    for second in range(10):
        estimator.report_motion(second)
        feed_samples(estimator, second, 1, 0.03, 0.03)
    feed_samples(estimator, 10, 2, 0.03, 0.03)
    assert estimator.rate_bias == estimator.heading_drift == 0


def test_a_converging_orientation_filter_is_not_drift():
    estimator = GyroBiasEstimator(ROBOT)
    feed_samples(estimator, 0, 2, rate=0.0, drift=0.05)
    assert estimator.is_initialized and estimator.heading_drift == 0


def test_an_old_estimate_is_replaced_and_a_missing_sample_stays_missing():
    estimator = GyroBiasEstimator(ROBOT)
    feed_samples(estimator, 0, 30, 0.02, 0.02)
    estimator.report_motion(600)
    assert all(map(math.isnan, estimator.remove_bias(610, math.nan, math.nan)))
    feed_samples(estimator, 610, 2, 0.03, 0.03)
    assert estimator.heading_drift == pytest.approx(0.03, abs=0.001)
