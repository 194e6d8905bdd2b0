"""The base class of the simulator nodes. Run alone, each emulates hardware in real time."""

import math
from collections import deque
from typing import Any

from geometry_msgs.msg import Vector3Stamped
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Header

from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import SimulatorSettings
from ddpg_control.ros.lockstep import EpisodeRequest, subscribe_to_episodes
from ddpg_control.ros.messages import SECOND, send_vector, set_stamp
from ddpg_control.ros.node import Node
from ddpg_control.sim.viewer import Viewer


class SimulatorNode[Settings: SimulatorSettings](Node[Settings]):
    """In lockstep each command advances it by a period; in real time the clock does.

    A subclass calls `start_simulation` once, and `advance_lockstep` for each received command.
    """

    _yaw_offset = 0.0
    """The yaw of the plant's frame in the world frame, rad."""

    def start_simulation(self, plant: Any) -> None:
        self._viewer = Viewer(plant) if self.settings.viewer else None
        self._pending_episodes: deque[EpisodeRequest] = deque()
        self._episode: EpisodeRequest | None = None
        self._stamp = 0
        self._next_step_time = math.inf if self.settings.lockstep else self.now()
        self._clock_message = Clock()
        self._clock_publisher = self.create_publisher(Clock, topics.CLOCK)
        self._truth_pub = self.create_publisher(Vector3Stamped, self.topics.truth)
        self._done_publisher = self.create_publisher(Header, topics.EPISODE_DONE)
        subscribe_to_episodes(self, self._pending_episodes.append)

    def get_deadline(self) -> float:
        return self._next_step_time

    def poll(self, now: float) -> None:
        if self._pending_episodes and self._episode is None:
            self._reset(episode := self._pending_episodes.popleft())
            if self.settings.lockstep:
                self._episode = episode
                self._publish_state(episode.start)
        if now >= self._next_step_time:
            self._schedule_next_step(now)
            self._step(now)
            self._publish_state(self._get_state_stamp())

    def on_tick(self, now: float) -> None:
        if self._viewer and not self._viewer.show(self._yaw_offset):
            self.is_finished = True

    def close(self) -> None:
        if self._viewer:
            self._viewer.close()

    def advance_lockstep(self) -> None:
        if self._episode is None:
            return
        if self._stamp < self._episode.end:
            self._step(self.now())
            self._publish_state(self._stamp + round(self.robot.period * SECOND))
        else:
            self._episode, done = None, Header()
            set_stamp(done, self._stamp)
            self._done_publisher.publish(done)

    def _schedule_next_step(self, now: float) -> None:
        """Set the time of the next step. Missed periods are skipped."""
        period = self.robot.period
        self._next_step_time = max(self._next_step_time, now - period / 2) + period

    def _get_state_stamp(self) -> int:
        """The stamp of the latest state, in real time."""
        return self.get_stamp()

    def _reset(self, episode: EpisodeRequest) -> None:
        raise NotImplementedError

    def _step(self, now: float) -> None:
        """Advance the plant by a period."""
        raise NotImplementedError

    def _publish_sensors(self, stamp: int) -> float | None:
        """Publish the robot's sensor messages, and return the true value of its single axis."""
        raise NotImplementedError

    def _publish_state(self, stamp: int) -> None:
        self._stamp, truth = stamp, self._publish_sensors(stamp)
        if truth is not None and self._truth_pub.get_subscription_count():
            send_vector(self._truth_pub, stamp, z=truth)
        if self.settings.peers and self._clock_publisher.get_subscription_count():
            self._clock_message.clock.sec, self._clock_message.clock.nanosec = divmod(stamp, SECOND)
            self._clock_publisher.publish(self._clock_message)
