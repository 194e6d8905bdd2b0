"""The simulated arm, which publishes its observations. It can also train any Gymnasium task."""

import math
import time
from collections import deque

import gymnasium
import numpy as np
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Joy
from std_msgs.msg import Header

from ddpg_control.control.arm import PERIOD
from ddpg_control.errors import RunError
from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import ArmSimSettings
from ddpg_control.learning.config import create_task
from ddpg_control.learning.settings import RunConfig
from ddpg_control.policy.policy import flatten_observation
from ddpg_control.ros.bridge.goals import GoalTopics
from ddpg_control.ros.bridge.link import BridgeState, decode_axes
from ddpg_control.ros.lockstep import EpisodeRequest, TaskOptions, subscribe_to_episodes
from ddpg_control.ros.messages import SECOND, set_stamp, to_nanoseconds
from ddpg_control.ros.node import Node, run_node
from ddpg_control.sim.fetch_env import FetchEnv
from ddpg_control.sim.gym_task import GOAL_KEYS
from ddpg_control.sim.viewer import Viewer


class ArmSim(Node[ArmSimSettings]):
    """Each action advances it one period. Real time only adds a delay, so results are the same."""

    name = "arm_sim"

    def __init__(self) -> None:
        super().__init__()
        self._env, self._keys = self._create_env()
        env = self._env.unwrapped
        self._action_size = gymnasium.spaces.flatdim(self._env.action_space)
        self._goals = GoalTopics(self, env) if isinstance(env, FetchEnv) else None
        self._viewer = Viewer(env, getattr(env, "home", None)) if self.settings.viewer else None
        self._pending_requests: deque[EpisodeRequest] = deque()
        self._request: EpisodeRequest | None = None
        self._observation: np.ndarray | dict[str, np.ndarray] = {}
        self._action: np.ndarray | None = None
        self._stamp, self._next_step_time = 0, 0.0
        self._observation_publisher = self.create_publisher(Joy, topics.OBSERVATION)
        self._clock_publisher = self.create_publisher(Clock, topics.CLOCK)
        self._done_publisher = self.create_publisher(Header, topics.EPISODE_DONE)
        self.subscribe(Joy, topics.ACTION, self._on_action)
        subscribe_to_episodes(self, self._pending_requests.append)

    def _create_env(self) -> tuple[gymnasium.Env, tuple[str, ...]]:
        if not self.settings.training:
            return FetchEnv(self.settings.task, steps=2**63), GOAL_KEYS
        task = create_task(RunConfig.model_validate_json(self.settings.training))
        return task.make_env(), task.spec.keys

    def get_deadline(self) -> float:
        return math.inf if self._action is None else self._next_step_time

    def poll(self, now: float) -> None:
        if self._request and self._action is not None and now >= self._next_step_time:
            self._step_env(self._request, self._action)
            if self.settings.realtime:
                self._next_step_time = max(self._next_step_time, time.monotonic() - PERIOD) + PERIOD
        if self._pending_requests and self._request is None:
            self._begin_episode(self._pending_requests.popleft())

    def on_tick(self, now: float) -> None:
        if self._viewer and self._goals:
            self._goals.update_marker()
        if self._viewer and not self._viewer.show():
            self.is_finished = True

    def run_diagnostics(self) -> None:
        if self._goals:
            self._goals.check_publishers()

    def close(self) -> None:
        if self._viewer:
            self._viewer.close()

    def _begin_episode(self, request: EpisodeRequest) -> None:
        start = request.task or TaskOptions()
        if start.reset:
            options = None if start.difficulty == 1 else {"difficulty": start.difficulty}
            self._observation = self._env.reset(seed=request.seed, options=options)[0]
        for action in np.array(start.replay, np.float32):
            self._observation = self._env.step(action)[0]
        if self._goals:
            self._observation = self._goals.begin_episode(start)
        self._request, self._stamp = request, request.start
        self._publish_state(0.0, True, False, False, False)

    def _on_action(self, message: Joy) -> None:
        if self._request and self._action is None and to_nanoseconds(message.header) == self._stamp:
            action = decode_axes(message)[: self._action_size]
            if len(action) < self._action_size or not np.isfinite(action).all():
                raise RunError(f"an action must be {self._action_size} finite numbers: {action}")
            self._action = action

    def _step_env(self, request: EpisodeRequest, action: np.ndarray) -> None:
        goal_changed = bool(self._goals and self._goals.apply_pending_goal())
        self._observation, reward, terminated, truncated, _ = self._env.step(action)
        self._stamp, self._action = self._stamp + round(PERIOD * SECOND), None
        is_last = terminated or truncated or self._stamp >= request.end
        self._publish_state(float(reward), goal_changed, is_last, terminated, truncated)
        if is_last:
            self._request, done = None, Header()
            set_stamp(done, request.end)
            self._done_publisher.publish(done)

    def _publish_state(self, reward: float, *flags: bool) -> None:
        observation = flatten_observation(self._observation, self._keys)
        state = BridgeState(self._stamp, observation, reward, *flags)
        self._observation_publisher.publish(state.to_message())
        if self._goals:
            self._goals.publish(self._stamp, observation)
        if self._clock_publisher.get_subscription_count():
            clock = Clock()
            clock.clock.sec, clock.clock.nanosec = divmod(self._stamp, SECOND)
            self._clock_publisher.publish(clock)


if __name__ == "__main__":
    run_node(ArmSim)
