"""The guard under `follow`, with the real follower and a simulated robot."""

import math

import pytest

from campaigns.follow_crossed import FollowBench, measure_fault_turn
from campaigns.heading_bench import FILES, ROBOTS


@pytest.mark.parametrize("source", ["circle", "joystick"])
@pytest.mark.parametrize("name", ["lag 2 s", "skid steer"])
def test_healthy_follower_is_not_stopped(name, source):
    assert (
        not FollowBench(ROBOTS[name], FILES["robot is half as fast"](ROBOTS[name]), source)
        .run(40)
        .latched
    )


@pytest.mark.parametrize("fault", ["does not follow", "wrong sign"])
def test_sensor_fault_stops_robot_within_one_turn(fault):
    assert (
        measure_fault_turn(("plain", "true", "circle", "0.3 s in every 4", fault), seed=0)
        < math.tau
    )


def test_unrequested_turn_latches_stop():
    bench = FollowBench(ROBOTS["plain"], ROBOTS["plain"], "straight")
    bench.controller.command = lambda _: 1.0
    assert "not asked" in bench.run(10).guard.latch_reason
    assert bench.furthest < math.pi
