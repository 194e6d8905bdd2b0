"""Sensor faults crossed with command sources, drop-outs and robots, under `follow`."""

import math
from itertools import product
from types import SimpleNamespace

from campaigns.crossed import run_cases
from campaigns.heading_bench import DROPOUTS, FILES, ROBOTS, SENSOR_FAULTS, Bench
from ddpg_control.control.controller import Measurement
from ddpg_control.control.follow import VelocityFollower
from ddpg_control.safety.follow import install_follow_monitor
from ddpg_control.sim.plant import Condition


def create_joystick_source(random):
    """Return a piecewise constant fraction of the maximum yaw rate, which is often zero."""
    fraction, next_change_s = 0.0, 0.0

    def get_fraction(time):
        nonlocal fraction, next_change_s
        if time >= next_change_s:
            fraction = random.choice((0, 0.05, 0.3, 1)) * random.uniform(-1, 1)
            next_change_s = time + random.choice((0.2, 1, 5))
        return fraction

    return get_fraction


SOURCES = {
    "straight": lambda random: lambda time: 0.0,
    "circle": lambda random: lambda time: 0.3,
    "slalom": lambda random: lambda time: 0.4 * math.sin(time),
    "joystick": create_joystick_source,
}
CASES = list(product(ROBOTS, FILES, SOURCES, DROPOUTS, SENSOR_FAULTS))


class FollowBench(Bench):
    """Replaces the sensor node, which supplies a requested yaw rate in place of a setpoint."""

    def __init__(self, true_robot, file, source, seed=0):
        self._follower = VelocityFollower(file)
        controller = SimpleNamespace(reset=self._follower.reset, command=self._compute_command)
        super().__init__(
            true_robot, file, "follow", controller, seed, Condition(speed=0.3, mismatch=0.02)
        )
        self._source = SOURCES[source](self.random)
        self._monitor = install_follow_monitor(
            self.envelope, self.guard.settings.divergence, self.robot
        )
        self.setpoint = self._update_request

    def _update_request(self, now):
        self._monitor.requested_rate = self._source(now) * self.robot.achievable_rate
        return self.tracker.estimate_state(now).heading

    def _compute_command(self, measurement):
        heading = self.tracker.estimate_state(self.time).heading
        return self._follower.command(
            Measurement(*measurement[:3], self._monitor.requested_rate, heading)
        )


def measure_fault_turn(case, seed):
    """Return the largest net turn in the minute after the fault, rad."""
    name, file, source, dropout, fault = case
    bench = FollowBench(ROBOTS[name], FILES[file](ROBOTS[name]), source, seed)
    bench.dropout = DROPOUTS[dropout]
    bench.run(bench.random.uniform(0, 5))
    bench.fail(fault)
    return bench.run(60).furthest


def generate_healthy_runs(minutes, seed):
    for name, file, source in product(ROBOTS, FILES, ("slalom", "joystick")):
        bench = FollowBench(ROBOTS[name], FILES[file](ROBOTS[name]), source, seed)
        yield f"{name}, {file}, {source}", bench.run(60 * minutes)


def main(faults: int = 300, minutes: float = 2.0, seed: int = 0):
    """Fail if a faulty robot makes a full turn, or if a healthy one is stopped."""
    run_cases(CASES, measure_fault_turn, generate_healthy_runs(minutes, seed), faults, seed)
