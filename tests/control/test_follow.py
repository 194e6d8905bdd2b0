import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ddpg_control.control.controller import Measurement
from ddpg_control.control.follow import (
    MAX_HEADING_DEFICIT,
    VelocityFollower,
    compute_velocity_scale,
)
from ddpg_control.control.robot import Robot, TurningModel
from ddpg_control.models.turning import apply_input_map, compute_steady_rate
from ddpg_control.sim.fitted_plant import FittedPlant
from ddpg_control.sim.plant import Condition

SKID_STEER_MODEL = TurningModel(gain=0.55, lag_s=0.4, delay_s=0.12, dead_band=0.1)


def simulate_headings(requested_rates, fit, plant=None, drift=0.0, blocked_periods=range(0)):
    """The true heading in each period. The wheels ignore the commands in `blocked_periods`."""
    robot = Robot(max_yaw_rate=3, max_yaw_accel=6, model=fit)
    base, follower = FittedPlant(plant or fit, robot.period), VelocityFollower(robot)
    reading, applied, true_headings = base.reset(Condition(0, 0.3, drift), 0), 0.0, []
    for period, rate in enumerate(requested_rates):
        requested = follower.command(Measurement(0, reading[1], applied, rate, reading[0]))
        applied = robot.limit_command(requested, applied)
        reading = base.step(0.0 if period in blocked_periods else applied, 0.3)
        true_headings.append(reading[2])
    return np.unwrap(true_headings)


def compute_mean_rate(heading, first, last):
    return (heading[last] - heading[first]) / (0.05 * (last - first))


@settings(max_examples=20)
@given(
    gain=st.floats(0.4, 1.3),
    lag=st.floats(0.03, 1.5),
    delay=st.floats(0, 0.4),
    factors=st.tuples(*[st.sampled_from([0.7, 1.3])] * 3),
    requested_rate=st.floats(-0.6, 0.6),
)
def test_it_tracks_the_requested_rate_and_then_holds_the_heading(
    gain, lag, delay, factors, requested_rate
):
    fit = TurningModel(gain=gain, lag_s=lag, delay_s=delay)
    plant = TurningModel(gain=gain * factors[0], lag_s=lag * factors[1], delay_s=delay * factors[2])
    heading = simulate_headings([requested_rate] * 200 + [0.0] * 200, fit, plant, drift=0.02)
    assert compute_mean_rate(heading, 120, 199) == pytest.approx(requested_rate, abs=0.02)
    assert np.ptp(heading[320:]) < 0.02


def test_a_rate_inside_the_dead_band_is_followed():
    assert compute_mean_rate(
        simulate_headings([0.03] * 300, SKID_STEER_MODEL), 50, 299
    ) == pytest.approx(0.03, abs=0.003)


def test_a_robot_with_no_model_is_learned():
    heading = simulate_headings([0.5] * 200, None, TurningModel(gain=0.6, lag_s=0.2, delay_s=0.07))
    assert compute_mean_rate(heading, 100, 199) == pytest.approx(0.5, abs=0.01)


def test_the_heading_deficit_of_a_blocked_robot_is_discarded():
    """The robot is blocked for the last 2 s of a turn, and then commanded to go straight."""
    heading = simulate_headings(
        [0.5] * 80 + [0.0] * 120, SKID_STEER_MODEL, blocked_periods=range(40, 80)
    )
    assert (
        heading[-1] - heading[80]
        < 0.5 * (SKID_STEER_MODEL.lag_s + SKID_STEER_MODEL.delay_s) + MAX_HEADING_DEFICIT
    )


def test_an_unachievable_rate_accumulates_no_deficit():
    heading = simulate_headings([2.9] * 100 + [0.0] * 100, SKID_STEER_MODEL)
    assert np.ptp(heading[130:]) < 2 * MAX_HEADING_DEFICIT


@pytest.mark.parametrize(
    ("speed", "yaw_rate", "expected"),
    [(1.0, 0.27, 0.5), (0.4, -1.4, 0.9 / 1.4), (-0.5, 0.9, 1.0), (0.0, 0.0, 1.0)],
)
def test_the_tighter_limit_sets_the_velocity_scale(speed, yaw_rate, expected):
    model = TurningModel(gain=0.6, lag_s=0.25, delay_s=0.1)
    robot = Robot(max_yaw_rate=1.5, max_yaw_accel=3, model=model)
    assert compute_velocity_scale(robot, speed, yaw_rate) == pytest.approx(expected)


@settings(max_examples=50)
@given(
    speed=st.floats(-1e300, 1e300) | st.floats(-2, 2),
    yaw_rate=st.floats(-4, 4),
    slip=st.floats(0, 1),
    wheel_speed_limit=st.floats(0.3, 2),
)
def test_the_scaled_velocity_is_achievable(speed, yaw_rate, slip, wheel_speed_limit):
    model = TurningModel(
        gain=0.6, lag_s=0.2, delay_s=0.1, slip=slip, wheel_speed_limit=wheel_speed_limit, track=0.5
    )
    robot = Robot(max_yaw_rate=3, max_yaw_accel=6, max_speed=1, model=model)
    scale = compute_velocity_scale(robot, speed, yaw_rate)
    max_rate = compute_steady_rate(
        model.get_turning(), apply_input_map(model.wheels, 3.0, scale * speed)
    )
    assert 0 < scale <= 1
    assert abs(scale * speed) <= min(1, wheel_speed_limit) + 1e-9
    assert abs(scale * yaw_rate) <= max_rate + 1e-6
