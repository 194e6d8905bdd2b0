"""Connects a controller to the sensor node's measurements and to the guard."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from geometry_msgs.msg import Vector3Stamped
from rclpy.qos import QoSProfile

from ddpg_control.control.controller import Controller, Measurement
from ddpg_control.launcher import topics
from ddpg_control.recordings.cdr import read_doubles, read_stamp
from ddpg_control.ros.guarded.references import ReferenceListener
from ddpg_control.ros.lockstep import LockstepQueue
from ddpg_control.ros.messages import SECOND, send_vector
from ddpg_control.ros.node import LOSSLESS_QOS, Node
from ddpg_control.safety.monitor import Sample


class AppliedCommand(NamedTuple):
    stamp: int
    value: float
    stop_transient: float
    """See `Envelope.get_stop_transient`."""


def decode_sample(raw: bytes, wraps: bool = True) -> Sample:
    return Sample(read_stamp(raw), *read_doubles(raw, 3)).sanitize_values(wraps)


def get_loop_qos(node: Node[Any]) -> QoSProfile:
    """In real time a node that lags skips to the latest message."""
    return LOSSLESS_QOS if node.settings.lockstep else QoSProfile(depth=1)


class GuardedLink:
    """Runs a controller on the loop's errors, and publishes its commands for the guard.

    If the controller returns None, as a policy does between two rollouts, the loop's `idle_command`
    is published.
    """

    def __init__(
        self, node: Node[Any], controller: Controller, can_start: Callable[[], bool] = lambda: True
    ) -> None:
        self._controller, self._can_start = controller, can_start
        self._lockstep, self._max_gap_ns = node.settings.lockstep, 3.5 * node.robot.period * SECOND
        self._applied: deque[AppliedCommand] = deque(maxlen=None if self._lockstep else 1)
        self._last_stamp, self._wraps = 0, node.loop.axis.wraps
        self._is_engaged = False
        self._idle_command = 0.0 if self._lockstep else node.loop.idle_command
        self._pub = node.create_publisher(Vector3Stamped, topics.get_command_topic(node.name))
        self.queue = LockstepQueue(node, self._publish_command, self._is_ready)
        self._reference = None if self._lockstep else ReferenceListener(node)
        qos = get_loop_qos(node)
        self._applied_sub = node.subscribe(
            Vector3Stamped, topics.APPLIED, self._on_applied, qos, wakeup=False, raw=True
        )
        self.subscription = node.subscribe(
            Vector3Stamped, node.topics.error, self._on_error, qos, raw=True
        )

    def _on_error(self, raw: bytes) -> None:
        self._applied_sub.take_message()
        sample = decode_sample(raw, self._wraps)
        self.queue.push(sample.stamp, sample)

    def _on_applied(self, raw: bytes) -> None:
        transient, _, value = read_doubles(raw, 3)
        self._applied.append(AppliedCommand(read_stamp(raw), value, transient))
        self.queue.flush()

    def _is_ready(self, is_first: bool) -> bool:
        """In lockstep a measurement is joined with the command applied at the previous one."""
        while self._applied and self._applied[0].stamp < self._last_stamp:
            self._applied.popleft()
        self._applied_sub.wakeup = is_missing = not is_first and not self._applied
        return self._can_start() if is_first else not is_missing

    def _publish_command(self, sample: Sample, is_first: bool) -> None:
        elapsed, self._last_stamp = sample.stamp - self._last_stamp, sample.stamp
        if elapsed == 0:
            return
        was_engaged, self._is_engaged = self._is_engaged, math.isfinite(sample.error + sample.rate)
        if not self._is_engaged:
            return
        is_restart = is_first or not was_engaged or not 0 < elapsed < self._max_gap_ns
        if is_restart:
            self._controller.reset()
        applied = self.queue.episode.applied
        if self._applied and not is_first:
            applied = self._applied[0].value - is_restart * self._applied[0].stop_transient
        feedforward = self._get_reference_rate(sample.stamp)
        measurement = Measurement(sample.error, sample.rate, applied, feedforward, sample.position)
        command = self._controller.command(measurement)
        send_vector(self._pub, sample.stamp, z=self._idle_command if command is None else command)

    def _get_reference_rate(self, stamp: int) -> float:
        if self._reference:
            return self._reference.get_values(stamp)[1]
        episode = self.queue.episode
        return episode.compute_target(stamp).rate if episode.reference else 0.0
