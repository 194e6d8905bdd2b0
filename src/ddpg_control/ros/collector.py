"""Collects training experience from the topics, joining observations and actions by stamp."""

from collections.abc import Callable
from typing import Any

from ddpg_control.errors import RunError
from ddpg_control.policy.exploration import Experience, RolloutRequest
from ddpg_control.ros.executor import PolledSubscription
from ddpg_control.ros.lockstep import EpisodeScheduler
from ddpg_control.ros.messages import SECOND

type RequestSender = Callable[[RolloutRequest], None]


class TopicCollector:
    """Returns the same experience as `LocalCollector`.

    A subclass fills `_observations` and `_actions`, by stamp.
    """

    def __init__(self, scheduler: EpisodeScheduler, send_request: RequestSender) -> None:
        self._scheduler, self._send_request = scheduler, send_request
        self._subscriptions: list[PolledSubscription] = []
        self._observations: dict[int, Any] = {}
        self._actions: dict[int, Any] = {}

    def collect(self, request: RolloutRequest) -> Experience:
        raise NotImplementedError

    def _has_messages(self, stamp: int | None) -> bool:
        return stamp in self._observations and stamp in self._actions

    def _begin_rollout(self, request: RolloutRequest) -> None:
        self._observations.clear()
        self._actions.clear()
        self._send_request(request)

    def _request_episode(self, request: RolloutRequest, **fields: Any) -> range:
        """Send `request` to the policy node, and start its episode."""
        self._begin_rollout(request)
        return self._scheduler.start_episode(request.steps, **fields)

    def _wait_for_messages(self, stamps: range, get_last_stamp: Callable[[], int | None]) -> range:
        """In lockstep, wait for all of an episode's messages, and return the stamps of its actions.

        `get_last_stamp` returns the last action's stamp, or None while it is unknown.
        """
        self._scheduler.wait_for_end(stamps)

        def is_complete() -> bool:
            for subscription in self._subscriptions:
                subscription.drain_messages()
            return self._has_messages(get_last_stamp())

        self._scheduler.wait_until(is_complete, "the episode's last messages")
        action_stamps = range(stamps.start, (get_last_stamp() or 0) + 1, stamps.step)
        if lost := [stamp for stamp in action_stamps if not self._has_messages(stamp)]:
            raise RunError(f"the messages of {lost[0] / SECOND:.2f} s were lost")
        return action_stamps
