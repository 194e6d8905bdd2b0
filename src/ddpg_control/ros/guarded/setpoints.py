"""Publishes the setpoint of a loop that runs in real time, for a scenario or the trainer."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import Vector3Stamped
from std_msgs.msg import Float64

from ddpg_control.control.axis import wrap_angle
from ddpg_control.launcher import topics
from ddpg_control.ros.guarded.link import decode_sample
from ddpg_control.ros.lockstep import EpisodeScheduler
from ddpg_control.ros.node import LOSSLESS_QOS, Node
from ddpg_control.safety.monitor import Sample


class SetpointPublisher:
    """Publishes setpoints, synchronised with the sensor node's measurements."""

    def __init__(self, node: Node[Any], scheduler: EpisodeScheduler) -> None:
        self._scheduler = scheduler
        self._samples: deque[Sample] = deque(maxlen=LOSSLESS_QOS.depth)
        self._setpoint_pub = node.create_publisher(Float64, node.topics.setpoint)
        self._speed_pub = node.create_publisher(Float64, topics.SPEED)
        self._wraps = node.loop.axis.wraps
        self._sub = node.subscribe(Vector3Stamped, node.topics.error, self._on_error, raw=True)

    def wait_for_next(self, speed: float = 0.0) -> Sample:
        """Return the next measurement. `speed` (m/s) expires unless it is passed on every call."""
        if speed:
            self._speed_pub.publish(Float64(data=float(speed)))
        self._scheduler.wait_until(lambda: self._samples, "a measurement from the sensor node")
        return self._samples.popleft()

    def _wait_for_new(self, predicate: Callable[[Sample], bool], description: str) -> Sample:
        """Discard the queued measurements, then `wait_until`."""
        self._sub.drain_messages()
        self._samples.clear()
        return self.wait_until(predicate, description)

    def wait_until(self, predicate: Callable[[Sample], bool], description: str) -> Sample:
        """Return the next measurement that satisfies `predicate`."""

        def has_match() -> bool:
            while self._samples and not predicate(self._samples[0]):
                self._samples.popleft()
            return bool(self._samples)

        self._scheduler.wait_until(has_match, description)
        return self._samples.popleft()

    def wait_for_position(self) -> float:
        """Return the current heading or position, once the sensor and the base are connected."""
        self._scheduler.wait_for_base()
        description = "a valid measurement; the sensor node's diagnostics say what is wrong"
        return self._wait_for_new(
            lambda sample: math.isfinite(sample.position), description
        ).position

    def command_turn(self, step: float, speed: float) -> float:
        """Publish and return the setpoint that is `step` rad from the current heading."""
        setpoint = wrap_angle(self.wait_for_position() + step)
        self._speed_pub.publish(Float64(data=float(speed)))
        self.publish_setpoint(setpoint)
        return setpoint

    def publish_setpoint(self, setpoint: float) -> None:
        self._setpoint_pub.publish(Float64(data=setpoint))

    def clear_setpoint(self) -> None:
        """Clear the setpoint, so that the guard stops the robot and goes idle."""
        self._setpoint_pub.publish(Float64(data=math.nan))
        self._wait_for_new(lambda sample: math.isnan(sample.error), "the setpoint to be cleared")

    def _on_error(self, raw: bytes) -> None:
        self._samples.append(decode_sample(raw, self._wraps))
