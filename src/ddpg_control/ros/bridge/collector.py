"""Collects the experience of a task that `arm_sim` runs."""

from typing import Any

import numpy as np
from sensor_msgs.msg import Joy

from ddpg_control.launcher import topics
from ddpg_control.policy.exploration import Experience, RolloutRequest
from ddpg_control.ros.bridge.link import BridgeState, decode_axes
from ddpg_control.ros.collector import RequestSender, TopicCollector
from ddpg_control.ros.lockstep import EpisodeScheduler, TaskOptions
from ddpg_control.ros.messages import to_nanoseconds
from ddpg_control.ros.node import Node


class BridgeCollector(TopicCollector):
    def __init__(
        self, node: Node[Any], scheduler: EpisodeScheduler, send_request: RequestSender
    ) -> None:
        super().__init__(scheduler, send_request)
        self._end_stamp: int | None = None
        self._pending_replay: tuple[int, TaskOptions] | None = None
        self._subscriptions += [
            node.subscribe(Joy, topics.OBSERVATION, self._on_observation, wakeup=False),
            node.subscribe(Joy, topics.ACTION, self._on_action, wakeup=False),
        ]

    def restore(self, reset_seed: int, actions: np.ndarray, difficulty: float) -> None:
        """Make the simulator replay `actions` from `reset_seed` before the next rollout."""
        options = TaskOptions(difficulty=difficulty, replay=actions.tolist())
        self._pending_replay = reset_seed, options

    def collect(self, request: RolloutRequest) -> Experience:
        start = TaskOptions(reset=request.reset_seed is not None, difficulty=request.difficulty)
        seed, start = self._pending_replay or (request.reset_seed or 0, start)
        self._end_stamp = self._pending_replay = None
        requested = self._request_episode(request, seed=seed, task=start)
        stamps = self._wait_for_messages(
            requested, lambda: self._end_stamp and self._end_stamp - requested.step
        )
        states = [self._observations[stamp] for stamp in (*stamps, stamps[-1] + stamps.step)]
        actions = np.array([self._actions[stamp] for stamp in stamps])
        action_size = len(request.policy.levels[-1].actuation.scale)
        return Experience(
            np.array([state.observation for state in states]),
            actions[:, :action_size],
            np.array([state.reward for state in states[1:]], np.float32),
            states[-1].terminated,
            states[-1].truncated,
            actions[:, action_size:] if request.policy.spec.subgoal_steps else None,
        )

    def _on_observation(self, message: Joy) -> None:
        state = BridgeState.from_message(message)
        self._observations[state.stamp] = state
        if state.is_last:
            self._end_stamp = state.stamp

    def _on_action(self, message: Joy) -> None:
        self._actions.setdefault(to_nanoseconds(message.header), decode_axes(message))
