"""The base class of every node: parameters, the clock, diagnostics and the start-up handshake."""

import inspect
import math
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, NoReturn

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.duration import Duration
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock
from std_msgs.msg import String

from ddpg_control.errors import InputError, RunError
from ddpg_control.launcher import affinity, topics
from ddpg_control.launcher.settings import NodeSettings
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.recordings.cdr import read_stamp
from ddpg_control.ros.clock import SimulatorClock
from ddpg_control.ros.executor import Executor, PolledSubscription
from ddpg_control.ros.messages import SECOND, MessageInfo, get_age
from ddpg_control.ros.parameters import Parameters
from ddpg_control.ros.process import PROCESS

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
LOSSLESS_QOS = QoSProfile(depth=4000)
"""Queues a whole step test, so that a slow subscriber loses no message."""
LATCHED_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LATEST_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
"""Keeps only the latest message, and matches a publisher of any QoS."""
JOINT_STATE_QOS = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
"""The depth exceeds 1, since several drivers may share the topic, each with its own joints."""
CONNECT_TIMEOUT_S, EXIT_TIMEOUT_S = 60.0, 4.0
DISCOVERY_S = 5.0
"""For this long after start-up, a missing robot may only be undiscovered."""


class Node[Settings: NodeSettings]:
    """Subclasses create their topics in `__init__`, and override the hooks that are empty here."""

    name: ClassVar[str]
    dynamic_parameters: ClassVar[tuple[str, ...]] = ()
    """The settings that can be changed while running."""
    shares_core: ClassVar[bool] = True
    """Whether in lockstep it is pinned to one core with the other nodes."""

    def __init__(self) -> None:
        self.ros = PROCESS.create_node(self.name)
        self.log = self.ros.get_logger()
        self._parameters = Parameters(self.ros, self.name, self.is_dynamic, self._on_settings)
        self.settings: Settings = self._parameters.settings
        self.robot: Any = self._parameters.robot
        """The robot file, of the kind that the node's loop has."""
        self.topics = topics.get_loop_topics(self.settings.task)
        self.executor = Executor(self.ros, self._run_tick)
        self.is_finished = False
        self.is_connected = False
        """Whether every node of the graph has discovered every other."""
        self._diagnostics_pub = self.create_publisher(
            DiagnosticArray, topics.DIAGNOSTICS, QoSProfile(depth=10)
        )
        self._status: dict[str, tuple[bytes, str]] = {}
        self._last_report_time = -math.inf
        self._handshakes: set[str] = set()
        self._handshake_pub: Publisher | None = None
        self.clock = SimulatorClock() if self.settings.use_sim_time else None
        if self.clock:
            self._clock_sub = self.subscribe(
                Clock, "/clock", self._on_clock, LATEST_QOS, wakeup=False, raw=True
            )

    @classmethod
    def is_dynamic(cls, name: str) -> bool:
        return name in cls.dynamic_parameters

    @cached_property
    def loop(self) -> Any:
        return find_loop(self.settings.task, self.robot if self.settings.robot else None)

    def execute(self) -> None:
        """The node's main loop."""
        self.spin_until(lambda: self.is_finished)

    def get_deadline(self) -> float:
        """The time of the next `poll` if no message arrives, on the loop's clock."""
        return math.inf

    def poll(self, now: float) -> None:
        """Called after each message, and at the deadline."""

    def on_tick(self, now: float) -> None:
        """Called at about 50 Hz. `now` is on the steady clock."""

    def run_diagnostics(self) -> None:
        """Called once a second, before the diagnostics are published."""

    def apply_settings(self, settings: Settings) -> None:
        """Apply changed dynamic parameters, or reject them with an `InputError`."""

    def close(self) -> None:
        """Called on every exit path, while the node can still publish."""

    def create_publisher(
        self, type_: type, topic: str, qos: QoSProfile = LOSSLESS_QOS
    ) -> Publisher:
        return self.ros.create_publisher(type_, topic, qos)

    def subscribe(
        self,
        type_: type,
        topic: str,
        callback: Callable[..., None],
        qos: QoSProfile = LOSSLESS_QOS,
        *,
        wakeup: bool = True,
        raw: bool = False,
    ) -> PolledSubscription:
        subscription = self.ros.create_subscription(type_, topic, callback, qos, raw=raw)
        self.executor.subscriptions.append(polled := PolledSubscription(subscription, wakeup))
        return polled

    def create_service(self, type_: type, name: str, handler: Callable[[Any], str]) -> None:
        """A Trigger or SetBool service. `handler` returns its message, or raises `InputError`."""

        def respond(request: Any, response: Any) -> Any:
            try:
                response.success, response.message = True, handler(request)
            except InputError as error:
                response.success, response.message = False, str(error)
            return response

        self.ros.create_service(type_, name, respond)

    def now(self) -> float:
        """The loop's clock, s. Periods, timeouts, `get_deadline` and `poll` all use it.

        It is the simulator's under `use_sim_time`, and otherwise the steady clock.
        """
        if self.clock is None:
            return time.monotonic()
        self._clock_sub.take_message()
        return self.clock.now()

    def get_stamp(self, ago_s: float = 0.0) -> int:
        """The ROS time `ago_s` real seconds ago, ns."""
        if self.clock is None:
            return time.time_ns() - round(ago_s * SECOND)
        self._clock_sub.take_message()
        return self.clock.get_stamp() - round(ago_s * self.clock.time_scale * SECOND)

    def set_status(self, level: bytes, message: str, key: str = "state") -> None:
        """Set the diagnostics entry `key`. A change is logged and published at once."""
        if self._status.get(key, (OK, "")) == (level, message):
            return
        self._status[key] = level, message
        if level == ERROR:
            self.log.error(message)
        elif level == WARN:
            self.log.warning(message)
        elif message:
            self.log.info(message)
        self._publish_status()

    def spin_until(self, condition: Callable[[], object], timeout_s: float = math.inf) -> bool:
        """Handle messages until `condition` holds. Returns False on timeout.

        Raises:
            KeyboardInterrupt: The process received a signal.
        """
        deadline = time.monotonic() + timeout_s
        while not condition():
            if PROCESS.is_signalled:
                raise KeyboardInterrupt
            self.executor.spin_once(min(self.get_steady_deadline(), deadline))
            self.poll(self.now())
            if time.monotonic() > deadline:
                return bool(condition())
        return True

    def spin_at_exit(self, condition: Callable[[], object], timeout_s: float) -> None:
        """Like `spin_until`, but ignores signals."""
        deadline = time.monotonic() + timeout_s
        while not condition() and time.monotonic() < deadline:
            self.executor.spin_once(min(self.get_steady_deadline(), deadline))
            self.poll(self.now())

    def wait_for_peer_exit(self, *nodes: str) -> None:
        """In real time, spin until `nodes` have exited, for `EXIT_TIMEOUT_S` at most."""
        if self.is_connected and not self.settings.lockstep:
            peers = set(nodes).intersection(self.settings.peers)
            self.spin_at_exit(lambda: all(map(self.has_exited, peers)), EXIT_TIMEOUT_S)

    def wait_for_peers(self) -> None:
        if not self.spin_until(lambda: self.is_connected, CONNECT_TIMEOUT_S):
            peers = self.settings.peers
            missing_peers = [peer for peer in peers if peer not in self._handshakes] or [
                peer for peer in peers if f"{peer} hears all" not in self._handshakes
            ]
            raise RunError(
                f"no handshake from {', '.join(missing_peers)} in {CONNECT_TIMEOUT_S:g} s: it "
                "exited during start-up, or DDS discovery does not work on this machine"
            )

    def start_handshake(self) -> None:
        """Publish "NAME" now, and "NAME hears all" once every peer's name has been received.

        The handshake's endpoints are created last and DDS announces endpoints in order, so a peer's
        message implies that all of its publishers are matched, on both sides.
        """
        self.is_connected = not self.settings.peers
        if self.settings.peers:
            self._handshake_pub = self.create_publisher(String, topics.ROLL_CALL, LATCHED_QOS)
            self.subscribe(String, topics.ROLL_CALL, self._on_handshake, LATCHED_QOS, wakeup=False)
            self._handshake_pub.publish(String(data=self.name))

    def shutdown(self) -> None:
        """Close, and announce the exit. In lockstep, wait for lost packets to be retransmitted."""
        self.close()
        if self._handshake_pub:
            self._handshake_pub.publish(String(data=f"{self.name} leaves"))
        deadline = time.monotonic() + self.settings.lockstep * EXIT_TIMEOUT_S
        for publisher in self.ros.publishers:
            is_reliable = publisher.qos_profile is LOSSLESS_QOS or publisher is self._handshake_pub
            if is_reliable and (remaining_s := deadline - time.monotonic()) > 0:
                publisher.wait_for_all_acked(Duration(seconds=remaining_s))

    def has_exited(self, peer: str) -> bool:
        """Whether `peer` has announced its exit."""
        return f"{peer} leaves" in self._handshakes

    def get_steady_deadline(self) -> float:
        """`get_deadline`, on the steady clock."""
        if self.clock is None:
            return self.get_deadline()
        if self.clock.is_paused:
            return math.inf
        wait_s = (self.get_deadline() - self.now()) / self.clock.time_scale
        return time.monotonic() + max(wait_s, 0.001)

    def _on_clock(self, raw: bytes, info: MessageInfo) -> None:
        if self.clock:
            self.clock.update(read_stamp(raw), get_age(info))

    def _on_handshake(self, message: String) -> None:
        peers = self.settings.peers
        had_all_peers = self._handshakes.issuperset(peers)
        self._handshakes.add(message.data)
        if self._handshake_pub and not had_all_peers and self._handshakes.issuperset(peers):
            self._handshake_pub.publish(String(data=f"{self.name} hears all"))
        self.is_connected = all(f"{peer} hears all" in self._handshakes for peer in peers)
        if self.is_connected and self.shares_core:
            affinity.pin_to_core()

    def _on_settings(self, settings: Any) -> None:
        self.apply_settings(settings)
        self.settings = settings

    def _run_tick(self, now: float) -> None:
        self.on_tick(now)
        if now - self._last_report_time >= 1:
            self._last_report_time = now
            self.run_diagnostics()
            self._publish_status()

    def _publish_status(self) -> None:
        entries = {key: entry for key, entry in self._status.items() if entry[1]}
        status = DiagnosticStatus(
            level=max((level for level, _ in entries.values()), default=OK),
            name=self.ros.get_fully_qualified_name(),
            message="; ".join(message for _, message in entries.values()) or "running",
            hardware_id=self.robot.name,
            values=[KeyValue(key=key, value=message) for key, (_, message) in entries.items()],
        )
        array = DiagnosticArray(status=[status])
        array.header.stamp = self.ros.get_clock().now().to_msg()
        self._diagnostics_pub.publish(array)


def run_node(node_class: type[Node[Any]]) -> NoReturn:
    """Run a node as this process. Exit status 0: done or signalled, 1: failed, 2: bad input."""

    def main() -> None:
        node = node_class()
        inspect.stack()  # rclpy's first log line would fill these caches, and take 20 ms for it.
        try:
            node.start_handshake()
            node.execute()
        finally:
            PROCESS.begin_shutdown()
            node.shutdown()

    PROCESS.run(main)
