"""Publishes the robot's commands. The decision logic is in `safety.guard`."""

import math
import time
from functools import partial

from std_msgs.msg import Float64, String
from std_srvs.srv import SetBool

from ddpg_control.errors import InputError
from ddpg_control.launcher import parent_monitor, topics
from ddpg_control.launcher.settings import GuardNodeSettings
from ddpg_control.ros import introspection
from ddpg_control.ros.adapter import get_hardware_adapter
from ddpg_control.ros.guarded.link import get_loop_qos
from ddpg_control.ros.guarded.references import ReferenceListener
from ddpg_control.ros.lockstep import LockstepQueue
from ddpg_control.ros.messages import SECOND, MessageInfo
from ddpg_control.ros.node import ERROR, LATCHED_QOS, LATEST_QOS, OK, WARN, Node, run_node
from ddpg_control.safety.follow import ExcessTurnMonitor, install_follow_monitor
from ddpg_control.safety.guard import Guard
from ddpg_control.safety.monitor import Command, Sample, is_finite
from ddpg_control.safety.status import EXCITE, FOLLOW, IDLE, POLICY, SHUTTING_DOWN, Status

STALL_FRACTION = 0.9
"""After this fraction of the heartbeat timeout, the watchdog may have stopped the robot."""
STOP_TIMEOUT_S = 3.0
"""At shutdown, the time in which the robot must come to rest."""


class GuardNode(Node[GuardNodeSettings]):
    name = "guard"

    def __init__(self) -> None:
        super().__init__()
        settings = self.settings
        self._sink = get_hardware_adapter(self.robot).sink(self)
        envelope = self._sink.envelope
        self._follow_monitor: tuple[ReferenceListener, ExcessTurnMonitor] | None = None
        if settings.controller == FOLLOW:
            monitor = install_follow_monitor(envelope, settings.divergence, self.robot)
            self._follow_monitor = ReferenceListener(self), monitor
        self._guard = Guard(
            settings,
            envelope,
            settings.controller,
            settings.fallback,
            lockstep=settings.lockstep,
            exploring=settings.explore,
        )
        self._guard.is_base_connected = settings.lockstep
        self._earliest_exit_time, self._beat_time = 0.0, math.inf
        if parent_monitor.is_restarted():
            self._earliest_exit_time = time.monotonic() + parent_monitor.SIGNAL_DEFERRAL_S
            self._guard.stop("the guard was restarted")
        self._published_status: Status | None = None
        self._was_ready = self._is_closing = False
        self._subscriber_count = 0
        self._speed, self._speed_time = 0.0, -math.inf

        self._status_pub = self.create_publisher(String, topics.ACTIVE, LATCHED_QOS)

        self._queue = LockstepQueue(self, self._process_measurement)
        qos, sink = get_loop_qos(self), self._sink
        self.subscribe(sink.loop_type, sink.measurement_topic, self._on_error, qos, raw=True)
        is_excitation = settings.controller == EXCITE
        sources = {"scenario": EXCITE} if is_excitation else {sink.policy_node: POLICY}
        if settings.fallback or settings.controller not in (POLICY, EXCITE):
            sources[sink.classical_node] = settings.fallback or settings.controller
        for node, controller in sources.items():
            callback = partial(self._on_command, controller)
            self.subscribe(sink.loop_type, topics.get_command_topic(node), callback, qos, raw=True)
        if not self._follow_monitor:
            self.subscribe(Float64, topics.SPEED, self._on_speed, LATEST_QOS, wakeup=False)
        self._setpoint_sub = self.subscribe(
            Float64, self.topics.target, self._on_setpoint, wakeup=False
        )
        self.create_service(SetBool, topics.ESTOP, self._on_estop)
        self.create_service(SetBool, topics.USE_POLICY, self._on_use_policy)

    def get_deadline(self) -> float:
        return self._guard.deadline

    def poll(self, now: float) -> None:
        guard = self._guard
        is_speed_valid = now - self._speed_time < self.settings.speed_timeout_s
        guard.speed = self._speed if is_speed_valid else self._queue.episode.speed
        self._detect_stall()
        command = guard.select_command(now)
        if self.settings.lockstep:
            self._publish_state(guard.status)  # Before the simulator steps, to order the bag.
        if command:
            self._publish_command(command)
        self._publish_state(guard.status)

    def on_tick(self, now: float) -> None:
        if self.settings.lockstep:
            return
        subscriber_count = self._sink.subscriber_count
        if subscriber_count != self._subscriber_count or not self._guard.is_base_connected:
            self._detect_subscriber()
        self._subscriber_count = subscriber_count
        # Until a restarted guard has discovered the base, the watchdog keeps sending the stop.
        if self._guard.is_base_connected or self._beat_time < math.inf:
            self._detect_stall()
            if self._sink.publish_heartbeat():
                self._beat_time = time.monotonic()
        self.set_status(WARN if self._guard.warning else OK, self._guard.warning, "response")

    def run_diagnostics(self) -> None:
        self._detect_subscriber()
        self._sink.report_faults(self._guard.is_base_connected)
        fault = introspection.diagnose_publishers(self.ros, topics.SPEED, Float64, reliable=False)
        self.set_status(WARN if fault else OK, fault, "speed")

    def close(self) -> None:
        """Bring the robot to rest. Then repeat the stop, since a best-effort base may miss one."""
        envelope, self._is_closing = self._sink.envelope, True
        if not (self.settings.lockstep or envelope.is_at_rest(self.now())):
            self._status_pub.publish(String(data=str(SHUTTING_DOWN)))
            self._guard.stop(SHUTTING_DOWN.reason)
            self.spin_at_exit(lambda: envelope.is_at_rest(self.now()), STOP_TIMEOUT_S)
        if shutdown_command := envelope.get_shutdown_command(self.now()):
            for _ in range(max(round((self._earliest_exit_time - time.monotonic()) / 0.02), 3)):
                self._publish_command(shutdown_command)
                time.sleep(0.02)
        self._status_pub.publish(String(data=str(SHUTTING_DOWN)))
        self._sink.flush()

    def _detect_stall(self) -> None:
        if time.monotonic() - self._beat_time > STALL_FRACTION * self._sink.heartbeat_timeout_s:
            self._guard.interrupt("the guard was held up")

    def _detect_subscriber(self) -> None:
        self._guard.is_base_connected = self.settings.lockstep or self._sink.is_subscribed()

    def _on_error(self, raw: bytes, info: MessageInfo) -> None:
        age_s = (time.time_ns() - info["source_timestamp"]) / SECOND
        if (self.settings.lockstep or age_s < self.settings.stale_s) and self._sink.is_ready():
            sample = self._sink.decode_sample(raw)
            self._queue.push(sample.stamp, sample)

    def _process_measurement(self, sample: Sample, is_first: bool) -> None:
        if is_first:
            self._guard.reset()
        self._was_ready |= self._guard.is_base_connected and is_finite(sample.position)
        if self._follow_monitor and math.isfinite(sample.error):
            listener, monitor = self._follow_monitor
            self._speed, monitor.requested_rate = listener.get_values(sample.stamp)
            self._speed_time = self.now()
            self._guard.needs_setpoint = False
        self._guard.process_sample(self.now(), sample)

    def _on_command(self, controller: str, raw: bytes) -> None:
        self._guard.submit_command(controller, *self._sink.decode_command(raw))

    def _on_speed(self, message: Float64) -> None:
        self._speed, self._speed_time = message.data, self.now()

    def _on_setpoint(self, _: Float64) -> None:
        self._guard.needs_setpoint = False

    def _on_estop(self, request: SetBool.Request) -> str:
        if request.data:
            self._guard.stop("emergency stop")
            self.poll(self.now())
            return "stopped until this is called with false"
        self._setpoint_sub.drain_messages()
        self._guard.release()
        self._guard.needs_setpoint &= self._sink.retains_setpoint
        return "released; the robot waits for a new setpoint"

    def _on_use_policy(self, request: SetBool.Request) -> str:
        if not self.settings.fallback:
            raise InputError("this run has only one controller")
        policy_topic = topics.get_command_topic(self._sink.policy_node)
        if request.data and not self.ros.count_publishers(policy_topic):
            raise InputError("no policy node is running; launch with policy_file:=FILE")
        self._guard.switch_controller(POLICY if request.data else self.settings.fallback)
        return f"{self._guard.controller} is in charge"

    def _publish_command(self, command: Command) -> None:
        lockstep, sample = self.settings.lockstep, self._guard.sample
        stamp = sample.stamp if sample else 0
        if lockstep:  # First, so that the controllers have it by the next measurement.
            self._sink.publish_applied(command, stamp)
        self._sink.publish_command(command, stamp)
        if not lockstep:
            self._sink.publish_applied(command, stamp)

    def _publish_state(self, status: Status) -> None:
        if status != self._published_status and not self._is_closing:
            self._published_status = status
            self._status_pub.publish(String(data=str(status)))
            if status == IDLE:
                self.set_status(OK, "idle: no setpoint")
            elif not (self._was_ready or self._guard.latch_reason):
                missing = (
                    f"the first {self._sink.quantity_name}"
                    if self._guard.is_base_connected
                    else "the base"
                )
                self.set_status(OK, f"stopped: waiting for {missing}")
            else:
                level = ERROR if status.is_stopped else WARN if status.reason else OK
                self.set_status(level, str(status))


if __name__ == "__main__":
    run_node(GuardNode)
