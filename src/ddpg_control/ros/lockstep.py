"""Episodes of a simulated run: a scheduler requests one, and the simulator reports its end.

DDS does not order messages across topics. So in lockstep a request lists the stamps that it covers,
and a node queues a measurement until it has the request for it.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

from std_msgs.msg import Header, String

from ddpg_control.control.reference import Reference, Target
from ddpg_control.errors import RunError
from ddpg_control.launcher import topics
from ddpg_control.ros.messages import SECOND, to_nanoseconds
from ddpg_control.ros.node import CONNECT_TIMEOUT_S, LATCHED_QOS, WARN, Node
from ddpg_control.safety.status import NO_BASE, State, Status
from ddpg_control.schema import Schema
from ddpg_control.sim.plant import Trial

MAX_PERIODS = 2**32
"""The length of an episode that lasts until the run is stopped: years."""


class TaskOptions(Schema):
    """The options of an episode request that only `arm_sim` reads."""

    reset: bool = True
    """False continues the current episode."""
    difficulty: float = 1.0
    replay: list[list[float]] = []  # noqa: RUF012
    """Actions to apply first, unpublished, to restore a resumed run's state."""
    goal: tuple[float, float, float] | None = None
    """None uses the task's own goal."""
    follows_user: bool = False


class EpisodeRequest(Schema):
    """Reset the simulator, and run it from stamp `start` to stamp `end`, both included."""

    start: int = 0
    end: int = -1
    seed: int = 0
    initial: float | None = None
    """The initial controlled value; None uses the simulator's default."""
    applied: float = 0.0
    """The command that was applied before `start`."""
    setpoint: float | None = None
    """None uses the setpoint topic."""
    load: float = 0.0
    speed: float = 0.0
    mismatch: float = 0.0
    task: TaskOptions | None = None
    reference: Reference | None = None
    """The setpoint's offset from `setpoint` over time."""

    def compute_target(self, stamp: int) -> Target:
        """The setpoint and its rate at `stamp`. Requires `setpoint` not to be None."""
        offset, rate = (self.reference or Reference()).compute_target((stamp - self.start) / SECOND)
        return Target((self.setpoint or 0.0) + offset, rate)


def get_reset_fields(trial: Trial) -> dict[str, Any]:
    """The `EpisodeRequest` fields that reset the simulator to the condition of `trial`."""
    names = ("load", "speed", "mismatch")
    return {"seed": trial.seed} | {name: getattr(trial.condition, name) for name in names}


def subscribe_to_episodes(node: Node[Any], callback: Callable[[EpisodeRequest], None]) -> None:
    def on_message(message: String) -> None:
        try:
            episode = EpisodeRequest.model_validate_json(message.data)
        except ValueError:
            node.set_status(WARN, f"ignored an invalid message on {topics.EPISODE}", "episode")
        else:
            callback(episode)

    node.subscribe(String, topics.EPISODE, on_message, LATCHED_QOS)


class LockstepQueue[Item]:
    """Passes stamped items to `handler(item, is first of its episode)`; in real time, immediately.

    In lockstep an item also waits until `is_ready(is_first)`; call `flush` when that may change.
    """

    def __init__(
        self,
        node: Node[Any],
        handler: Callable[[Item, bool], None],
        is_ready: Callable[[bool], bool] = lambda is_first: True,
    ) -> None:
        self.episode = EpisodeRequest()
        self._handler, self._is_ready, self._lockstep = handler, is_ready, node.settings.lockstep
        self._pending_episodes: deque[EpisodeRequest] = deque()
        self._pending_items: deque[tuple[int, Item]] = deque()
        if self._lockstep:
            subscribe_to_episodes(node, self._on_episode_request)

    def push(self, stamp: int, item: Item) -> None:
        if self._lockstep:
            self._pending_items.append((stamp, item))
            self.flush()
        else:
            self._handler(item, False)

    def flush(self) -> None:
        while self._pending_items:
            stamp, item = self._pending_items[0]
            while stamp > self.episode.end and self._pending_episodes:
                self.episode = self._pending_episodes.popleft()
            is_first = stamp == self.episode.start
            if stamp > self.episode.end or not self._is_ready(is_first):
                return
            self._pending_items.popleft()
            self._handler(item, is_first)

    def _on_episode_request(self, episode: EpisodeRequest) -> None:
        self._pending_episodes.append(episode)
        self.flush()


class EpisodeScheduler:
    """Requests episodes for a scenario or the trainer. A latched guard stop raises `RunError`."""

    def __init__(self, node: Node[Any], period: float, sim: bool) -> None:
        self._node, self.period = node, period
        self._next_start_stamp = SECOND  # Many tools treat a zero stamp as unset.
        self._done_stamp = -1
        self._guard_status = NO_BASE
        self._pub = node.create_publisher(String, topics.EPISODE, LATCHED_QOS) if sim else None
        node.subscribe(String, topics.ACTIVE, self._on_guard_status, LATCHED_QOS, wakeup=False)
        if node.settings.lockstep:
            node.subscribe(Header, topics.EPISODE_DONE, self._on_episode_done)

    def start_episode(self, periods: int, **fields: Any) -> range:
        """Start an episode, and return the stamps that its measurements have in lockstep."""
        step = round(self.period * SECOND)
        stamps = range(self._next_start_stamp, self._next_start_stamp + (periods + 1) * step, step)
        self._next_start_stamp = stamps.stop
        if self._pub:
            episode = EpisodeRequest(start=stamps[0], end=stamps[-1], **fields)
            self._pub.publish(String(data=episode.model_dump_json()))
        return stamps

    def wait_until(
        self, condition: Callable[[], object], description: str, periods: int = 0
    ) -> None:
        """Wait for `condition`, which should take `periods` at most. Raises `RunError`."""
        timeout_s = CONNECT_TIMEOUT_S + periods * self.period
        if not self._node.spin_until(condition, timeout_s):
            raise RunError(f"timed out after {timeout_s:.0f} s of waiting for {description}")

    def wait_for_base(self) -> None:
        description = "a base that takes the commands; see /diagnostics"
        self.wait_until(lambda: self._guard_status != NO_BASE, description)

    def wait_for_guard(self) -> None:
        """Wait until the guard is idle or driving."""
        description = "the robot's sensor and controller; see /diagnostics"
        self.wait_until(lambda: not self._guard_status.is_stopped, description)

    def wait_for_end(self, stamps: range) -> None:
        self.wait_until(lambda: self._done_stamp >= stamps[-1], "the simulator", len(stamps))

    def _on_episode_done(self, header: Header) -> None:
        self._done_stamp = to_nanoseconds(header)

    def _on_guard_status(self, message: String) -> None:
        status = self._guard_status = Status.parse(message.data)
        if status.state is State.LATCHED:
            raise RunError(f"the guard stopped the run: {status.reason}")
