"""Verifies the layout of the command array against the controller that subscribes to it.

An array of the wrong length makes ros2_control deactivate a `forward_command_controller`, and with
it all of its joints. Such a controller lists them in its parameter `joints`.
"""

import math
import time
from collections.abc import Callable, Sequence

from rcl_interfaces.srv import GetParameters
from rclpy.node import Node
from rclpy.task import Future

from ddpg_control.launcher.arguments import OWN_SLOT
from ddpg_control.ros.introspection import list_node_names
from ddpg_control.ros.joint.messages import CommandArray

RETRY_INTERVAL_S = 0.5
"""A service can lose its first response to a new client."""
RESPONSE_TIMEOUT_S = 2.0
"""A subscriber that has not responded for this long is assumed to have no parameters."""


def find_layout_fault(layout: str, joint: str, joints: Sequence[str]) -> str:
    """Why `layout` does not put `joint`'s command where a controller of `joints` takes it."""
    array = CommandArray(layout)
    if joint not in joints:
        return f"controls {', '.join(joints)}, and not '{joint}'; set commands_topic or joint.name"
    if len(joints) == array.length and joints[array.index] == joint:
        return ""
    expected = ",".join(OWN_SLOT if name == joint else "0" for name in joints)
    return (
        f"controls {', '.join(joints)}; give '{joint}' a controller of its own, or set "
        f"command_array:={expected} with the command for each other joint"
    )


class JointsQuery:
    """Reads one node's parameters `joints` and `interface_name` without blocking."""

    def __init__(self, node: Node, name: str) -> None:
        self.client = node.create_client(GetParameters, f"{name}/get_parameters")
        self._deadline, self._retry_time = time.monotonic() + RESPONSE_TIMEOUT_S, -math.inf
        self._futures: list[Future] = []
        self._names = ["joints", "interface_name"]
        self.interface = ""
        """What the controller's commands are, such as `position`; empty if it does not say."""

    def poll_joints(self) -> list[str] | None:
        """The joints, an empty list if the node names none, or None while that is undecided."""
        for future in self._futures:
            if not (response := future.result()):
                continue
            if values := response.values:
                self.interface = values[-1].string_value
                return list(values[0].string_array_value)
            if len(self._names) == 1:
                return []
            # One undeclared name empties the whole response.
            self._names, self._futures, self._retry_time = self._names[:1], [], -math.inf
            break
        now, is_served = time.monotonic(), self.client.service_is_ready()
        if is_served and now >= self._retry_time and len(self._futures) < 20:
            self._futures.append(self.client.call_async(GetParameters.Request(names=self._names)))
            self._retry_time = now + RETRY_INTERVAL_S
        return [] if now > self._deadline + 4 * RESPONSE_TIMEOUT_S * is_served else None


class LayoutVerifier:
    """Call `poll` until `is_verified`.

    Args:
        find_fault: (a controller's joints, its interface) -> why it cannot be commanded, or "".
        remedy: What to set if no subscriber names its joints; empty if the user gave the layout.

    Attributes:
        fault: Why the layout cannot be verified, or an empty string.
        joints: Those of the controller; empty if it names none.
    """

    def __init__(
        self, node: Node, topic: str, find_fault: Callable[[list[str], str], str], remedy: str
    ) -> None:
        self._node, self._topic, self._find_fault, self._remedy = node, topic, find_fault, remedy
        self.joints: list[str] = []
        self._queries: dict[str, JointsQuery] = {}
        self.is_verified, self.fault = False, ""

    def poll(self) -> None:
        """Query each subscriber."""
        node = self._node
        names = set(list_node_names(node.get_subscriptions_info_by_topic(self._topic)))
        names -= {node.get_fully_qualified_name(), f"{node.get_namespace().rstrip('/')}/recorder"}
        for name in self._queries.keys() - names:
            node.destroy_client(self._queries.pop(name).client)
        for name in names - self._queries.keys():
            self._queries[name] = JointsQuery(node, f"/{name.lstrip('/')}")
        responses = {name: query.poll_joints() for name, query in self._queries.items()}
        faults = [
            f"{name} {fault}"
            for name, joints in responses.items()
            if joints and (fault := self._find_fault(joints, self._queries[name].interface))
        ]
        self.joints = next(filter(None, responses.values()), [])
        is_complete = bool(responses) and None not in responses.values()
        if is_complete and not self.joints and self._remedy:
            faults.append(
                f"no subscriber of {self._topic} has a parameter 'joints', so the layout of its "
                f"array is unknown; {self._remedy}"
            )
        self.fault = f"nothing is sent: {faults[0]}" if faults else ""
        self.is_verified = not faults and (bool(self.joints) or is_complete)
