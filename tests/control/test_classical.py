import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddpg_control.control.braking import Braking, BrakingGains
from ddpg_control.control.controller import Measurement
from ddpg_control.control.pid import Pid, PidGains
from ddpg_control.control.robot import Robot

ROBOT = Robot(max_yaw_rate=3, max_yaw_accel=5)
GAINS = PidGains(kp=2, ki=4, kd=0.5, filter_s=0.05, i_limit=10)
BRAKING_GAINS = BrakingGains(k=8, accel=2, lead_s=0.1)


def run_with_limits(pid, error, period_count, applied=0.0):
    for _ in range(period_count):
        applied = ROBOT.limit_command(pid.command(Measurement(error, 0.0, applied)), applied)
    return applied


def test_no_derivative_kick_after_a_reset_or_a_setpoint_step():
    pid = Pid(GAINS.model_copy(update={"ki": 0.0}), ROBOT)
    pid.command(Measurement(0.0, 2.0, 0.0))
    pid.reset()
    assert pid.command(Measurement(0.5, 0.0, 0.0)) == 1.0
    assert pid.command(Measurement(-1.0, 0.0, 0.25)) == -2.0


def test_the_derivative_is_the_filtered_rate():
    pid = Pid(GAINS, ROBOT)
    commands = [pid.command(Measurement(0.0, rate, 0.0)) for rate in (0, 1, 1, 1)]
    assert commands == pytest.approx([0, -0.25, -0.375, -0.4375])


def test_five_seconds_of_saturation_leave_no_wind_up():
    pid = Pid(GAINS, ROBOT)
    assert run_with_limits(pid, 2.0, 100) == 3.0
    assert pid.command(Measurement(-0.1, 0.0, 3.0)) == pytest.approx(-0.2)


def test_no_wind_up_at_the_acceleration_limit():
    pid = Pid(GAINS, ROBOT)
    applied = run_with_limits(pid, 1.4, 10)
    assert applied == 2.5
    assert pid.command(Measurement(0.0, 0.0, applied)) == 0.0


@pytest.mark.parametrize("applied", [0.0, 0.19])
def test_no_wind_up_in_a_stop_or_under_another_controller(applied):
    pid = Pid(GAINS, ROBOT)
    assert {pid.command(Measurement(0.1, 0.0, applied)) for _ in range(100)} == {0.2}


def test_the_integral_saturates_and_gains_change_at_run_time():
    pid = Pid(GAINS, ROBOT)
    applied = run_with_limits(pid, 0.01, 21)
    assert applied == pytest.approx(0.02 + 4 * 0.01 * 1.0)
    pid.gains = GAINS.model_copy(update={"i_limit": 0.05})
    assert run_with_limits(pid, 0.01, 100, applied) == pytest.approx(0.02 + 0.05)


@pytest.mark.parametrize(
    ("error", "rate", "command"),
    [(0.01, 0, 0.08), (1, 0, 2), (-1, 0, -2), (3, 0, 3), (0.45, 2, 1), (0.09, 1, -0.08)],
)
def test_braking_curve(error, rate, command):
    assert Braking(BRAKING_GAINS, ROBOT).command(Measurement(error, rate, 0.0)) == pytest.approx(
        command
    )


@pytest.mark.parametrize(("controller_class", "gains"), [(Pid, GAINS), (Braking, BRAKING_GAINS)])
@given(st.lists(st.tuples(st.floats(-math.pi, math.pi), st.floats(-200, 200)), max_size=20))
def test_commands_are_bounded_odd_and_the_same_on_arrays(controller_class, gains, inputs):
    scalar_controller, array_controller, applied = (
        controller_class(gains, ROBOT),
        controller_class(gains, ROBOT),
        0.0,
    )
    for error, rate in inputs:
        command = scalar_controller.command(Measurement(error, rate, applied))
        mirrored = Measurement(*np.outer((error, rate, applied), (1, -1)))
        assert abs(command) <= 3
        assert array_controller.command(mirrored) == pytest.approx([command, -command])
        applied = ROBOT.limit_command(command, applied)
