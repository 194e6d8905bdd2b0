"""The base classes of the sensor nodes, which publish a measurement once per period."""

import math
import time
from typing import Any

from geometry_msgs.msg import Vector3Stamped
from rclpy.qos import QoSProfile
from std_msgs.msg import Float64

from ddpg_control.control.axis import Axis
from ddpg_control.control.reference import StreamedSetpoint
from ddpg_control.control.sensing import TickScheduler
from ddpg_control.launcher.settings import NodeSettings
from ddpg_control.recordings.cdr import read_stamp
from ddpg_control.ros import introspection
from ddpg_control.ros.lockstep import LockstepQueue
from ddpg_control.ros.messages import SECOND, MessageInfo, get_age, send_vector
from ddpg_control.ros.node import DISCOVERY_S, ERROR, LOSSLESS_QOS, OK, WARN, Node

NO_CLOCK_FAULT = "use_sim_time is set, but /clock is silent or stands still while the sensor runs"


class SensorNode[Settings: NodeSettings](Node[Settings]):
    """Schedules one measurement a period. A subclass calls `subscribe_to_source`."""

    source_arguments: str
    """The launch arguments that select the source topic."""
    quantity_name: str
    """The name of the measured quantity in diagnostics."""
    setpoint_type: type = Float64
    needs_reliable_setpoints = True
    _tracker: Any
    """It has `stale_at`, the time at which its last message times out."""

    def subscribe_to_source(self, msg_type: type, topic: str, qos: QoSProfile) -> None:
        self._pacer = TickScheduler(self.robot.period)
        self._fault: str | None = None
        self._grace_end = math.inf
        self._stamp, self._age_s = 0, 0.0
        self._queue = LockstepQueue(self, self._process_measurement, self._is_ready)
        qos = LOSSLESS_QOS if self.settings.lockstep else qos
        self._source = self.subscribe(msg_type, topic, self._on_source, qos, raw=True)
        self._topic = self._source.ros_subscription.topic_name

    def execute(self) -> None:
        self.wait_for_peers()
        self._grace_end = min(self._grace_end, time.monotonic() + DISCOVERY_S)
        super().execute()

    def get_deadline(self) -> float:
        if self.settings.lockstep or not self.is_connected:
            return math.inf
        return min(self._pacer.deadline, math.inf if self._fault else self._tracker.stale_at)

    def poll(self, now: float) -> None:
        if now >= self.get_deadline():
            self._source.drain_messages()  # After a stall, first read the queued messages.
        if now >= self.get_deadline():
            self._run_period(now)

    def run_diagnostics(self) -> None:
        is_silent = self._fault and self.is_connected and time.monotonic() > self._grace_end
        hint = self._diagnose_silent_source() if is_silent else ""
        self.set_status(ERROR if hint else OK, hint, "source")
        fault = introspection.diagnose_publishers(
            self.ros, self.topics.setpoint, self.setpoint_type, self.needs_reliable_setpoints
        )
        self.set_status(WARN if fault else OK, fault, "setpoint")

    def _update_tracker(self, now: float, stamp: float, raw: bytes) -> bool:
        """Pass a message to the tracker, and return whether it is new. Times are in seconds."""
        raise NotImplementedError

    def _publish_measurement(self, now: float, stamp: int, fault: str = "") -> None:
        """Publish the period's measurement, invalid under a `fault`, and call `_report_fault`."""
        raise NotImplementedError

    def _apply_episode(self, stamp: int, is_first: bool) -> None:
        """In lockstep, set the setpoint that the episode requests for `stamp`."""
        raise NotImplementedError

    def _is_ready(self, is_first: bool) -> bool:
        """Whether in lockstep the next message can be processed."""
        return True

    @property
    def _is_trigger_source(self) -> bool:
        return True

    def _diagnose_silent_source(self) -> str:
        return introspection.diagnose_silent_topic(
            self.ros, self._source.ros_subscription, self.source_arguments
        )

    def _on_source(self, raw: bytes, info: MessageInfo) -> None:
        self._age_s = 0.0 if self.clock else get_age(info)
        self._queue.push(read_stamp(raw), raw)

    def _process_measurement(self, raw: bytes, is_first: bool) -> None:
        stamp, lockstep = read_stamp(raw), self.settings.lockstep
        now = stamp / SECOND if lockstep else self.now()
        is_new = self._update_tracker(now, stamp / SECOND, raw)
        if is_new:
            self._grace_end = -math.inf
        if lockstep:
            self._apply_episode(stamp, is_first)
            self._publish_measurement(now, stamp)
        elif is_new and self.clock and self.clock.is_paused and self.is_connected:
            self._publish_measurement(now, self._allocate_stamp(), NO_CLOCK_FAULT)
        elif (
            is_new
            and self._is_trigger_source
            and self._pacer.record_arrival(now)
            and self.is_connected
        ):
            self._run_period(now)

    def _run_period(self, now: float) -> None:
        self._pacer.record_tick(now)
        self._publish_measurement(now, self._allocate_stamp())

    def _allocate_stamp(self) -> int:
        """Commands are matched by stamp, so each is unique, even while the clock is paused."""
        stamp = self.get_stamp()
        self._stamp = self._stamp + 1 if 0 <= self._stamp - stamp < SECOND // 100 else stamp
        return self._stamp

    def _report_fault(self, fault: str) -> None:
        self._fault = fault
        level = ERROR if fault and time.monotonic() > self._grace_end else OK
        self.set_status(level, f"{self._topic}: {fault or f'{self.quantity_name} is good'}")


class AxisSensorNode[Settings: NodeSettings](SensorNode[Settings]):
    """Publishes the error of one axis. A subclass calls `create_topics`.

    Its `_tracker` also has `warning`, and `estimate_state` for a position, a rate and a fault.
    """

    rate_sensor_name: str
    """The name of the rate sensor in diagnostics."""

    def create_topics(
        self, msg_type: type, topic: str, qos: QoSProfile, axis: Axis, max_rate: float
    ) -> None:
        """`max_rate` is the highest setpoint rate that the robot can track."""
        self._axis, self._stream = axis, StreamedSetpoint(axis, max_rate)
        self._setpoint, self._is_setpoint_new = math.nan, False
        self._error_pub = self.create_publisher(Vector3Stamped, self.topics.error)
        self._target_pub = self.create_publisher(Float64, self.topics.target)
        if self.settings.lockstep:
            self._setpoint_pub = self.create_publisher(Float64, self.topics.setpoint)
        else:
            self._reference_pub = self.create_publisher(Vector3Stamped, self.topics.reference)
        if self._accepts_setpoints:
            self.subscribe(Float64, self.topics.setpoint, self._on_setpoint)
        self.subscribe_to_source(msg_type, topic, qos)

    def _validate_setpoint(self, setpoint: float) -> float | None:
        """Return the setpoint to apply: NaN to clear it, None to keep the previous one."""
        raise NotImplementedError

    def _get_controlled_value(self, position: float, rate: float) -> float:
        return position

    @property
    def _accepts_setpoints(self) -> bool:
        return True

    def _estimate_state(self, now: float) -> tuple[float, float, str]:
        return self._tracker.estimate_state(now)

    def _publish_reference(self, now: float, stamp: int, position: float) -> float:
        """Publish the reference, and return its setpoint."""
        setpoint, rate = self._stream.compute_target(now)
        if math.isfinite(setpoint):
            send_vector(
                self._reference_pub, stamp, y=rate, z=self._axis.compute_difference(setpoint, 0.0)
            )
        return setpoint

    def _on_setpoint(self, message: Float64) -> None:
        setpoint = self._validate_setpoint(message.data)
        if self._queue.episode.setpoint is None and setpoint is not None:
            self._setpoint, self._is_setpoint_new = setpoint, True
            self._stream.update(self.now(), setpoint)

    def _apply_episode(self, stamp: int, is_first: bool) -> None:
        episode = self._queue.episode
        if episode.setpoint is not None and (is_first or episode.reference):
            self._setpoint, self._is_setpoint_new = episode.compute_target(stamp).value, True
            self._setpoint_pub.publish(Float64(data=self._setpoint))

    def _publish_measurement(self, now: float, stamp: int, fault: str = "") -> None:
        if self._is_setpoint_new:
            self._is_setpoint_new = False
            self._target_pub.publish(Float64(data=self._setpoint))
        position, rate, fault = (math.nan, math.nan, fault) if fault else self._estimate_state(now)
        lockstep = self.settings.lockstep
        setpoint = self._setpoint if lockstep else self._publish_reference(now, stamp, position)
        error = self._axis.compute_difference(setpoint, self._get_controlled_value(position, rate))
        send_vector(self._error_pub, stamp, x=error, y=rate, z=position)
        self._report_fault(fault)
        if warning := self._tracker.warning:
            self.set_status(WARN, f"{self._topic}: {warning}", self.rate_sensor_name)
