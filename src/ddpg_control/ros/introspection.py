"""Detects misconfigured topics in the ROS graph, which would otherwise fail silently.

Each `diagnose_*` function returns a message for the user, or "" if it finds no fault.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import ReliabilityPolicy
from rclpy.subscription import Subscription

from ddpg_control.launcher import parent_monitor, topics

UNKNOWN_NODE = "_NODE_NAMESPACE_UNKNOWN_", "_NODE_NAME_UNKNOWN_"


def get_type_name(msg_type: Any) -> str:
    return f"{msg_type.__module__.partition('.')[0]}/msg/{msg_type.__name__}"


def diagnose_silent_topic(node: Node, subscription: Subscription, arguments: str) -> str:
    """Check that something publishes the subscription's type on its topic."""
    topic, expected = subscription.topic_name, get_type_name(subscription.msg_type)
    published = {info.topic_type for info in node.get_publishers_info_by_topic(topic)}
    if expected in published:
        return ""
    actual = ", ".join(published)
    summary = f"{topic} carries {actual}" if published else f"nothing publishes {topic}"
    candidates = [
        name
        for name, types in node.get_topic_names_and_types()
        if expected in types and node.count_publishers(name) and name != topic
    ]
    return f"{summary}; topics with {expected}: {', '.join(candidates) or 'none'}. Set {arguments}"


def diagnose_publishers(node: Node, name: str, msg_type: type, reliable: bool = True) -> str:
    """Check that each publisher on the topic `name` has a compatible type and reliability."""
    topic, expected = node.resolve_topic_name(name), get_type_name(msg_type)
    for info in node.get_publishers_info_by_topic(topic):
        if info.topic_type != expected:
            return f"{topic} is published as {info.topic_type}, and must be {expected}"
        if reliable and info.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT:
            return f"{topic} is published best-effort, and must be reliable"
    return ""


class SubscriberDetector:
    """Detects whether a node other than the run's own subscribes to the commands.

    DDS can resolve a subscriber's node name long after discovering it, and never does for a non-ROS
    one. So until the recorder's name is resolved, one unnamed subscriber may be the recorder.
    """

    def __init__(self, node: Node, publisher: Publisher, has_recorder: bool) -> None:
        self._node, self._pub, self._is_recorder_unnamed = node, publisher, has_recorder

    def __call__(self) -> bool:
        node, publisher = self._node, self._pub
        names = Counter(
            (info.node_namespace, info.node_name)
            for info in node.get_subscriptions_info_by_topic(publisher.topic_name)
            if info.topic_type == get_type_name(publisher.msg_type)
        )
        names.pop((node.get_namespace(), node.get_name()), 0)
        if names.pop((node.get_namespace(), "recorder"), 0):
            self._is_recorder_unnamed = False
        return names.total() > (self._is_recorder_unnamed and UNKNOWN_NODE in names)


def diagnose_no_subscriber(node: Node, publisher: Publisher, argument_name: str) -> str:
    """List the topics that have a subscriber. `argument_name` is the launch argument to set."""
    type_name = get_type_name(publisher.msg_type).removesuffix("Stamped")
    type_names = {type_name, f"{type_name}Stamped"}
    candidates = [
        name
        for name, types in node.get_topic_names_and_types()
        if type_names.intersection(types) and node.count_subscribers(name)
        if name != publisher.topic_name
    ]
    return (
        f"nothing subscribes to {publisher.topic_name}; topics that take a "
        f"{type_name.rpartition('/')[2]}: {', '.join(candidates) or 'none'}. "
        f"Start the base, or set {argument_name}"
    )


def diagnose_twist_type(node: Node, publisher: Publisher, stamped: bool) -> str:
    """Check that no subscriber expects Twist in place of TwistStamped, or the reverse."""
    own_type, other_type = map(topics.get_twist_type_name, (stamped, not stamped))
    for info in node.get_subscriptions_info_by_topic(publisher.topic_name):
        if info.topic_type == other_type:
            return (
                f"a subscriber of {publisher.topic_name} takes {other_type}, and the guard sends "
                f"{own_type}; launch with stamped:={str(not stamped).lower()}"
            )
    return ""


def list_node_names(endpoints: Iterable[Any]) -> list[str]:
    """The fully qualified node name of each of rclpy's `TopicEndpointInfo`."""
    return [f"{info.node_namespace.rstrip('/')}/{info.node_name}" for info in endpoints]


class ConflictDetector:
    """Lists the publishers of the commands that are neither the guard nor its watchdog.

    Until the watchdog's name is resolved, one unnamed publisher may be the watchdog.
    """

    def __init__(self, guard: str, has_watchdog: bool) -> None:
        """`guard` is that node's fully qualified name."""
        self._guard, self._watchdog = guard, f"{guard.rpartition('/')[0]}/watchdog"
        self._is_watchdog_unnamed = has_watchdog

    def __call__(self, publishers: list[str]) -> list[str]:
        names = Counter(publishers)
        if names.pop(self._watchdog, 0):
            self._is_watchdog_unnamed = False
        names["/".join(UNKNOWN_NODE)] -= self._is_watchdog_unnamed
        # A killed guard stays in the graph until its DDS lease expires.
        has_duplicate = names.pop(self._guard, 0) > 1 and not parent_monitor.is_restarted()
        return sorted(+names) + [self._guard] * has_duplicate
