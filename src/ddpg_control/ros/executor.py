"""A minimal executor for one node, and all other uses of rclpy's private API.

rclpy's own executor builds a wait set, a task and a coroutine for every message. This one gives
the wait set only the subscriptions that should wake it, which about halves the CPU time of a
launch of the step test (18 s against 39 s with `SingleThreadedExecutor`, on a busy machine). The
private API is also the only way to see which parameters were overridden before declaring them, and
to catch the errors of invalid arguments. These calls are the same in Jazzy, Kilted and Lyrical.
"""

import math
import time
from collections.abc import Callable
from typing import Any

from rclpy.impl.implementation_singleton import rclpy_implementation as _rclpy
from rclpy.node import Node
from rclpy.subscription import Subscription

TICK_S = 0.02
"""The polling interval of services, signals and subscriptions that do not wake the executor."""
MAX_SUBSCRIPTIONS = 64
ARGUMENT_ERRORS = _rclpy.RCLError, _rclpy.RCLInvalidROSArgsError, _rclpy.UnknownROSArgsError
"""What `rclpy.init` raises for a command line that it cannot parse."""


def get_parameter_overrides(node: Node) -> dict[str, Any]:
    """The values from the command line and from parameter files, declared or not."""
    return {name: parameter.value for name, parameter in node._parameter_overrides.items()}


class PolledSubscription:
    """Unless `wakeup` is set, its messages stay queued until `drain_messages` or the next tick."""

    def __init__(self, subscription: Subscription, wakeup: bool) -> None:
        self.ros_subscription, self.wakeup = subscription, wakeup
        self.handle = subscription.handle
        self._needs_info = subscription._callback_type is Subscription.CallbackType.WithMessageInfo

    def take_message(self) -> bool:
        """Run the callback on the next queued message. Returns whether there was one."""
        subscription = self.ros_subscription
        result = self.handle.take_message(subscription.msg_type, subscription.raw)
        if result is None:
            return False
        callback: Any = subscription.callback
        callback(*result) if self._needs_info else callback(result[0])
        return True

    def drain_messages(self) -> None:
        for _ in range(self.ros_subscription.qos_profile.depth):
            if not self.take_message():
                return


class Executor:
    def __init__(self, node: Node, on_tick: Callable[[float], None]) -> None:
        self.subscriptions: list[PolledSubscription] = []
        self._node, self._on_tick = node, on_tick
        self._wait_set = _rclpy.WaitSet(MAX_SUBSCRIPTIONS, 1, 0, 0, 0, 0, node.context.handle)
        self._dummy = node.create_guard_condition(lambda: None)  # A wait set cannot be empty.
        self._next_tick_time = 0.0

    def spin_once(self, deadline: float = math.inf) -> None:
        """Wait for a message, but not past `deadline` (steady clock, s) or the next tick."""
        wait_set = self._wait_set
        wait_set.clear_entities()
        waking = [polled for polled in self.subscriptions if polled.wakeup]
        for polled in waking:
            wait_set.add_subscription(polled.handle)
        if not waking:
            wait_set.add_guard_condition(self._dummy.handle)
        wait_set.wait(int(max(min(deadline, self._next_tick_time) - time.monotonic(), 0) * 1e9))
        for index, polled in enumerate(waking):
            if wait_set.is_ready("subscription", index):
                polled.take_message()
        if (now := time.monotonic()) >= self._next_tick_time:
            self._next_tick_time = now + TICK_S
            self._run_tick(now)

    def _run_tick(self, now: float) -> None:
        known = [polled.ros_subscription for polled in self.subscriptions]
        added = [new for new in self._node.subscriptions if new not in known]
        self.subscriptions += [PolledSubscription(new, False) for new in added]
        for polled in self.subscriptions:
            polled.drain_messages()
        for service in self._node.services:
            service_type: Any = service.srv_type
            request, header = service.handle.service_take_request(service_type.Request)
            if header is not None:
                service.send_response(service.callback(request, service_type.Response()), header)
        for client in self._node.clients:
            service_type = client.srv_type
            info, response = client.handle.take_response(service_type.Response)
            if info is not None:
                client.get_pending_request(info.request_id.sequence_number).set_result(response)
        self._on_tick(now)
