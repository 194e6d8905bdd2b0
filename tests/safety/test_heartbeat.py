"""When the watchdog stops the robot, also after it was itself stalled."""

import numpy as np
import pytest

from ddpg_control.safety.heartbeat import DELIVERY_TIMEOUT_S, HeartbeatTimer

TIMEOUTS_S = (0.07, 0.2)


def create_timer(timeout_s):
    timer = HeartbeatTimer(timeout_s, period=0.01)
    assert not timer.is_stop_due(0.0)
    timer.record_heartbeat(0.0)
    return timer


def find_first_stop(timer, times):
    return next(time for time in times if timer.is_stop_due(time))


@pytest.mark.parametrize("timeout_s", TIMEOUTS_S)
def test_a_stop_is_due_at_the_timeout(timeout_s):
    first = find_first_stop(create_timer(timeout_s), np.arange(0, 1, 0.001))
    assert first == pytest.approx(timeout_s, abs=0.002)


@pytest.mark.parametrize("timeout_s", TIMEOUTS_S)
@pytest.mark.parametrize("was_stopping", [False, True])
def test_a_stalled_watchdog_does_not_act_on_an_outdated_heartbeat(timeout_s, was_stopping):
    timer = create_timer(timeout_s)
    if was_stopping:
        timer.record_stop(find_first_stop(timer, np.arange(0, 1, 0.01)))
    assert not timer.is_stop_due(2.0)
    for index, send_time in enumerate(np.arange(1, 2, 0.02)):  # The backlog is delivered in order.
        timer.record_heartbeat(send_time)
        assert not timer.is_stop_due(2.0 + index / 1000)


@pytest.mark.parametrize("timeout_s", TIMEOUTS_S)
def test_stalls_delay_the_stop_of_a_dead_guard_only_once(timeout_s):
    first = find_first_stop(create_timer(timeout_s), np.arange(2, 3, 0.001))
    assert first == pytest.approx(2 + DELIVERY_TIMEOUT_S, abs=0.002)
    assert find_first_stop(create_timer(timeout_s), range(1, 10)) == 2
