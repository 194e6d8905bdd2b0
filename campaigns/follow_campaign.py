"""The real-time fault campaign under `follow:=`, with faults of the command source too."""

import math
import time
from contextlib import contextmanager

from geometry_msgs.msg import TwistStamped

from campaigns.campaign import Deadline, Trial, format_heading_summary, run_campaign
from campaigns.faults import RECOVERABLE_FAULTS, TERMINAL_FAULTS, Fault
from campaigns.simulated_base import pass_through
from tests.support.graphs import wait_until

SPEED, YAW_RATE, HALF_PERIOD_S = 0.3, 0.8, 3.0


class CommandSource:
    """Publishes a slalom at 20 Hz in open loop, through a replaceable message filter."""

    def __init__(self, node):
        self.message_filter, self.yaw_rate = pass_through, 0.0
        self._node, self._publisher = node, node.create_publisher(TwistStamped, "nav", 10)
        node.create_timer(0.05, self._publish)

    def _publish(self):
        command = TwistStamped()
        command.header.stamp = self._node.get_clock().now().to_msg()
        self.yaw_rate = math.copysign(
            YAW_RATE, math.sin(math.pi * time.monotonic() / HALF_PERIOD_S)
        )
        command.twist.linear.x, command.twist.angular.z = SPEED, self.yaw_rate
        for each in self.message_filter(command):
            self._publisher.publish(each)


class FollowTrial(Trial):
    def _create_hardware(self, node):
        self.source, self.target = CommandSource(node), 0.0
        return super()._create_hardware(node) | {"follow": "nav"}

    def _start_turning(self):
        """Wait until the robot has tracked the requested yaw rate for 0.5 s."""
        witness, period = self.hardware, self.hardware.robot.period

        def is_tracking():
            initial_travel, initial_period_count = witness.travel, len(witness.applied_commands)
            self._resume_control()
            time.sleep(0.5)
            rate = (witness.travel - initial_travel) / (
                period * max(len(witness.applied_commands) - initial_period_count, 1)
            )
            has_correct_sign = witness.rate * self.source.yaw_rate > 0
            return has_correct_sign and abs(rate - YAW_RATE) < 0.1 and witness.speed == SPEED

        wait_until(is_tracking, "requested yaw rate", 30)

    _wait_for_recovery = _start_turning

    def _resume_control(self):
        if "latched" in self.hardware.states[-1]:
            self.hardware.call("guard/estop", data=False)


def create_source_fault(name, transform, stops=False):
    @contextmanager
    def inject(trial):
        trial.source.message_filter = transform
        yield
        trial.source.message_filter = pass_through

    return Fault("source", name, inject, stops)


def override_velocity(speed, yaw_rate):
    def transform(command):
        command.twist.linear.x, command.twist.angular.z = speed, yaw_rate
        return [command]

    return transform


def backdate_stamp(command):
    command.header.stamp.sec -= 3600
    return [command]


def repeat_in_bursts(command):
    return [command] * 30 * (round(time.monotonic() * 20) % 3 == 0)


SOURCE_FAULTS = [
    create_source_fault("silent source", lambda _: [], stops=True),
    create_source_fault("source asks for zero", override_velocity(0.0, 0.0), stops=True),
    create_source_fault("NaN from the source", override_velocity(SPEED, math.nan), stops=True),
    create_source_fault(
        "infinity from the source", override_velocity(math.inf, YAW_RATE), stops=True
    ),
    create_source_fault("absurd source", override_velocity(1e300, -1e300)),
    create_source_fault("source in bursts", repeat_in_bursts),
    create_source_fault("source's stamps an hour back", backdate_stamp),
]
FAULTS = SOURCE_FAULTS + [fault for fault in RECOVERABLE_FAULTS if fault.needs != "policy"]


def main(faults: int = 100, seed: int = 0, deadline: Deadline = 0.5):
    """Inject faults, and fail on any runaway, orphan process or unreadable file."""
    run_campaign(
        FollowTrial,
        FAULTS,
        {"control": TERMINAL_FAULTS["control"]},
        format_heading_summary,
        faults,
        seed,
        deadline,
    )
