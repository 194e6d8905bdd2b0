"""Publishes `heading/error` once per period, from the IMU or the odometry and the setpoint."""

import math

from nav_msgs.msg import Odometry
from sensor_msgs.msg import Imu

from ddpg_control.control.axis import HEADING, wrap_angle
from ddpg_control.control.gyro_bias import GyroBiasEstimator
from ddpg_control.control.sensing import HeadingTracker, Mounting, TickScheduler
from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import SensorSettings
from ddpg_control.recordings.cdr import IMU, ODOMETRY, read_attitude, read_doubles
from ddpg_control.ros.guarded.references import VelocitySource
from ddpg_control.ros.guarded.sensor import AxisSensorNode
from ddpg_control.ros.messages import send_vector
from ddpg_control.ros.node import LATEST_QOS, OK, run_node

ODOMETRY_SPEED_INDEX = 43
"""The index of `twist.twist.linear.x` among an Odometry message's float64 fields."""
MAX_REST_SPEED = 0.02
"""Above this forward speed in the odometry, another source is driving the robot, m/s."""


class HeadingSensor(AxisSensorNode[SensorSettings]):
    name = "heading_sensor"
    source_arguments = "imu_topic, odom_topic or heading_source"
    quantity_name, rate_sensor_name = "heading", "gyro"

    def __init__(self) -> None:
        super().__init__()
        self._mounting, self._tracker = (
            Mounting(self.settings),
            HeadingTracker(self.settings, self.robot),
        )
        self._velocity = VelocitySource(self, self._on_velocity) if self.settings.follow else None
        self._gyro_bias = GyroBiasEstimator(self.robot)
        if self._velocity:
            self.subscribe(
                Odometry, topics.ODOM, self._on_odometry, LATEST_QOS, wakeup=False, raw=True
            )
        from_imu = self.settings.heading_source == "imu"
        msg_type, topic = (Imu, topics.IMU) if from_imu else (Odometry, topics.ODOM)
        self.create_topics(msg_type, topic, LATEST_QOS, HEADING, self.robot.achievable_rate)

    def get_deadline(self) -> float:
        expiry_time = (
            self._velocity.expiry_time if self._velocity and self.is_connected else math.inf
        )
        return min(super().get_deadline(), expiry_time)

    def poll(self, now: float) -> None:
        if self._velocity and self.is_connected and now >= self._velocity.expiry_time:
            self._velocity.stop()
            self._run_period(now)
        super().poll(now)

    def run_diagnostics(self) -> None:
        super().run_diagnostics()
        if self._velocity:
            self._velocity.run_diagnostics()
            bias = round(self._gyro_bias.rate_bias, 3)
            self.set_status(OK, f"removing a gyro bias of {bias:g} rad/s" if bias else "", "bias")

    @property
    def _accepts_setpoints(self) -> bool:
        return self._velocity is None

    @property
    def _is_following(self) -> bool:
        return self._velocity is not None and self._velocity.is_moving

    @property
    def _is_trigger_source(self) -> bool:
        return not self._is_following

    def _validate_setpoint(self, setpoint: float) -> float:
        """A setpoint that is not finite becomes NaN, which clears it."""
        return wrap_angle(setpoint)

    def _on_velocity(self, was_moving: bool) -> None:
        """While moving, each velocity command triggers a period, so that none is delayed."""
        now, has_changed = self.now(), was_moving != self._is_following
        if has_changed:
            self._pacer = TickScheduler(self.robot.period)
        if (
            (has_changed or self._is_following)
            and self._pacer.record_arrival(now)
            and self.is_connected
        ):
            self._run_period(now)

    def _update_tracker(self, now: float, stamp: float, raw: bytes) -> bool:
        """A field that the message marks as absent is NaN."""
        msg_type = ODOMETRY if self.settings.heading_source == "odom" else IMU
        orientation, gyro = read_attitude(raw, msg_type)
        heading = self._mounting.compute_heading(orientation) if orientation else math.nan
        rate = self._mounting.compute_yaw_rate(gyro) if gyro else math.nan
        return self._tracker.update(now, stamp, heading, rate)

    def _on_odometry(self, raw: bytes) -> None:
        if abs(read_doubles(raw, ODOMETRY_SPEED_INDEX + 1, frame_count=2)[-1]) > MAX_REST_SPEED:
            self._gyro_bias.report_motion(self.now())

    def _estimate_state(self, now: float) -> tuple[float, float, str]:
        """Only `follow` removes the bias, since a heading setpoint is in the sensor's frame."""
        heading, rate, fault = super()._estimate_state(now)
        if self._velocity:
            if self._is_following:
                self._gyro_bias.report_motion(now)
            heading, rate = self._gyro_bias.remove_bias(now, heading, rate)
            self._velocity.is_enabled = self._gyro_bias.is_initialized
        return heading, rate, fault

    def _publish_reference(self, now: float, stamp: int, position: float) -> float:
        """Velocity commands have only a rate, so their setpoint is the heading itself."""
        if not (self._velocity and self._is_following):
            return super()._publish_reference(now, stamp, position)
        if math.isfinite(position):
            speed, yaw_rate = self._velocity.speed, self._velocity.yaw_rate
            send_vector(self._reference_pub, stamp, x=speed, y=yaw_rate, z=position)
        return position


if __name__ == "__main__":
    run_node(HeadingSensor)
