"""The base class of simulated hardware, which records its commands and can call services."""

import threading
import time
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from geometry_msgs.msg import TwistStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String
from std_srvs.srv import SetBool, Trigger

from tests.support.graphs import DEFAULT_TIMEOUT_S, wait_until


class Command(NamedTuple):
    sent: float
    """When the guard published it, on the wall clock."""
    yaw_rate: float
    speed: float
    number: int
    """The publication sequence number, from 1."""


def find_limit_violations(commands, robot):
    """Return the (previous, command) pairs whose command violates a limit of `robot`.

    The guard's queue drops commands for a slow subscriber, so the allowed change is
    proportional to the gap in the sequence numbers.
    """

    def is_within_limits(previous, command):
        change = abs(command.yaw_rate - previous.yaw_rate)
        is_smooth = change <= robot.max_change * max(command.number - previous.number, 1) + 1e-9
        is_bounded = (
            abs(command.yaw_rate) <= robot.max_yaw_rate and abs(command.speed) <= robot.max_speed
        )
        return is_bounded and (is_smooth or command.yaw_rate == 0)

    return [pair for pair in pairwise(commands) if not is_within_limits(*pair)]


class Hardware:
    """Holds its last command indefinitely, and calls the sensor update at `hertz`."""

    def __init__(self, node, hertz, twist=TwistStamped, listening=True):
        self.node, self._twist_type = node, twist
        self.commands, self.states = [Command(time.time(), 0.0, 0.0, 0)], [""]
        self.stamps = []
        """The header stamps of the commands that have one, s."""
        self.quiet_s = 0.0
        """Time since the last command, counted in timer ticks so that a backlog adds none."""
        self._clients, self._period = {}, 1 / hertz
        if listening:
            self.subscribe_commands()
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(String, "guard/active", self._on_state, latched)
        node.create_timer(self._period, self._tick)
        self._is_running = True
        self._thread = threading.Thread(target=self._spin, daemon=True)
        self._thread.start()

    def publish_sensors(self):
        raise NotImplementedError

    def subscribe_commands(self):
        self.node.create_subscription(self._twist_type, "cmd_vel", self._on_command, 1000)

    def close(self):
        self._is_running = False
        self._thread.join()

    @property
    def rate(self):
        return self.commands[-1].yaw_rate

    @property
    def speed(self):
        return self.commands[-1].speed

    @property
    def still(self):
        return self.rate == self.speed == 0

    def call(self, name, data=None):
        service_type = Trigger if data is None else SetBool
        return self.call_service(
            service_type, name, service_type.Request(**{} if data is None else {"data": data})
        )

    def call_service(self, service_type, name, request):
        """Call a service, and retry, since its first response to a new client can be lost."""
        if name not in self._clients:
            self._clients[name] = self.node.create_client(service_type, name)
        assert self._clients[name].wait_for_service(DEFAULT_TIMEOUT_S), f"no service {name}"
        for _ in range(10):
            with suppress(TimeoutError):
                future = self._clients[name].call_async(request)
                wait_until(future.done, name, 5)
                return future.result()
        raise TimeoutError(f"no response from {name}")

    def _tick(self):
        self.quiet_s += self._period
        self.publish_sensors()

    def _spin(self):
        executor = SingleThreadedExecutor()
        executor.add_node(self.node)
        while self._is_running:
            executor.spin_once(0.05)
        executor.shutdown()

    def _on_command(self, message, info):
        twist, number = getattr(message, "twist", message), info["publication_sequence_number"]
        sent, self.quiet_s = info["source_timestamp"] / 1e9, 0.0
        if header := getattr(message, "header", None):
            self.stamps.append(header.stamp.sec + header.stamp.nanosec / 1e9)
        self.commands.append(Command(sent, twist.angular.z, twist.linear.x, number))

    def _on_state(self, message):
        self.states.append(message.data)
