"""Detection of conflicting publishers, while DDS has not yet resolved all node names."""

import pytest

pytest.importorskip("rclpy")

from ddpg_control.ros.introspection import UNKNOWN_NODE, ConflictDetector

UNNAMED = "/".join(UNKNOWN_NODE)


def test_unnamed_publisher_conflicts_without_watchdog():
    find_conflicts = ConflictDetector("/guard", has_watchdog=False)
    assert find_conflicts(["/guard"]) == []
    assert find_conflicts(["/guard", UNNAMED]) == [UNNAMED]


def test_one_unnamed_publisher_is_ignored_until_watchdog_is_named():
    find_conflicts = ConflictDetector("/lab/guard", has_watchdog=True)
    assert find_conflicts(["/lab/guard", UNNAMED]) == []
    assert find_conflicts(["/lab/guard", UNNAMED, UNNAMED]) == [UNNAMED]
    assert find_conflicts(["/lab/guard", "/lab/watchdog"]) == []
    assert find_conflicts(["/lab/guard", UNNAMED]) == [UNNAMED]


def test_second_guard_and_foreign_watchdog_conflict():
    find_conflicts = ConflictDetector("/lab/guard", has_watchdog=True)
    assert find_conflicts(["/lab/guard", "/watchdog", "/lab/guard"]) == ["/watchdog", "/lab/guard"]
