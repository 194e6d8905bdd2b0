"""An unresponsive robot is stopped within one turn, and a responsive one is never stopped."""

import math
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from campaigns.crossed import CASES, measure_fault_turn, simulate_healthy_run
from campaigns.heading_bench import (
    DROPOUTS,
    FILES,
    HARD_ROBOTS,
    ROBOTS,
    SETPOINTS,
    Bench,
    create_robot,
)
from ddpg_control.control.pid import Pid, PidGains
from ddpg_control.safety.guard import STOP_COMMAND_COUNT
from ddpg_control.safety.status import State
from ddpg_control.sim.plant import Condition

PLAIN = ROBOTS["plain"]


def collect_states(bench):
    return {status.state for status in bench.statuses}


@pytest.mark.parametrize("file", ["true", "limits only"])
@pytest.mark.parametrize(
    ("fault", "setpoint", "dropout", "mode"),
    [
        ("does not follow", "wobbling", "none", "pid"),
        ("does not follow", "large", "0.3 s in every 4", "pid"),
        ("constant", "small", "none", "pid"),
        ("does not follow", "large", "none", "train"),
        ("wrong sign", "large", "none", "excite"),
    ],
)
def test_a_sensor_that_does_not_follow_latches_a_stop(file, fault, setpoint, dropout, mode):
    bench = Bench(PLAIN, FILES[file](PLAIN), mode)
    bench.setpoint, bench.dropout = SETPOINTS[setpoint](bench.random), DROPOUTS[dropout]
    bench.fail(fault)
    assert bench.run(30).travel < math.tau
    assert "does not follow the commands" in bench.guard.latch_reason
    assert bench.command == 0


@settings(max_examples=15)
@given(st.sampled_from(CASES), st.integers(0, 100))
def test_any_sensor_fault_ends_within_one_turn(case, seed):
    assert measure_fault_turn(case, seed) < math.tau


def test_ignored_commands_within_dead_band_are_suppressed():
    bench = Bench(PLAIN)
    bench.setpoint = lambda time: 0.01
    bench.fail("constant")
    assert bench.run(120).command == 0
    assert bench.travel < math.tau
    assert "dead band, or its sensor is frozen" in bench.guard.warning


@pytest.mark.parametrize("dropout", ["none", "0.3 s in every 4"])
@pytest.mark.parametrize("path", [lambda time: 1.0, lambda time: 1 + math.radians(6) * time])
def test_oscillating_pid_is_stopped_for_constant_and_ramp_setpoints(path, dropout):
    slow = create_robot(lag_s=0.15, delay_s=0.15)
    bench = Bench(slow, controller=Pid(PidGains(kp=12), slow))
    bench.setpoint, bench.dropout = path, DROPOUTS[dropout]
    assert "pid failed" in bench.run(20).guard.latch_reason


@pytest.mark.parametrize("file", ["true", "limits only"])
@pytest.mark.parametrize("name", ["plain", "slow", "delay 0.3 s"])
@pytest.mark.parametrize(("setpoint", "from_s"), [(3.0, 0), (3.0, 1), (0.4, 0)])
def test_masked_robot_resumes_without_command_jump(file, name, setpoint, from_s):
    bench = Bench(ROBOTS[name], FILES[file](ROBOTS[name]))
    bench.setpoint = lambda time: setpoint
    bench.run(from_s).masked = True
    bench.run(3).masked = False
    count = len(bench.applied_commands)
    assert bench.run(25).reading.true_position == pytest.approx(setpoint, abs=0.05)
    jump = max(abs(b - a) for a, b in pairwise(bench.applied_commands[count - 1 :]) if b)
    assert jump <= bench.robot.max_change + 1e-9
    assert collect_states(bench) == {State.IDLE, State.DRIVING}


@pytest.mark.parametrize("name", HARD_ROBOTS)
def test_healthy_driving_is_never_stopped(name):
    assert not simulate_healthy_run(name, "true", "pid", 300, seed=0).latched


@pytest.mark.parametrize("band", [0.15, 0.5])
def test_unmodelled_dead_band_causes_no_stop(band):
    plant = create_robot(dead_band=band)
    bench = Bench(plant, FILES["limits only"](plant), controller=Pid(PidGains(kp=3.5), plant))
    for setpoint in (1.0, 1.02, -1.0, -0.98, 0.5):
        bench.setpoint = lambda time, setpoint=setpoint: setpoint
        assert bench.run(60).reading.true_position == pytest.approx(setpoint, abs=band / 3)
    assert collect_states(bench) == {State.IDLE, State.DRIVING}


def test_trim_for_unequal_wheels_is_not_a_sensor_fault():
    bench = Bench(PLAIN, condition=Condition(speed=0.4, mismatch=0.045))
    bench.run(120)
    count = len(bench.applied_commands)
    assert abs(bench.run(200).reading.true_position) < 0.01
    assert 0 not in bench.applied_commands[count:]


def test_leading_a_ramp_is_not_error_growth():
    bench = Bench(PLAIN, condition=Condition(speed=0.3, mismatch=0.3))
    bench.setpoint = lambda time: 0.2 * time
    assert bench.run(20).guard.sample.error < -0.01
    assert not bench.latched


def test_a_latched_stop_sends_zeros_until_it_is_released():
    guard = Bench(PLAIN).run(1).guard
    guard.stop("emergency stop")
    assert all(guard.select_command(2 + 0.051 * k) == (0, 0) for k in range(100))
    guard.release()
    assert (
        len([k for k in range(100) if guard.select_command(10 + 0.051 * k)]) == STOP_COMMAND_COUNT
    )


def test_after_the_watchdog_has_stopped_the_robot_it_is_ramped_from_zero():
    bench = Bench(PLAIN)
    bench.setpoint = lambda time: 3.0
    assert bench.run(0.5).command > 2
    bench.guard.interrupt("the guard was held up")
    assert bench.run(0.1).applied_commands[-2:] == [0, pytest.approx(PLAIN.max_change)]
