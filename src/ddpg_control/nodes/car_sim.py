"""The simulated ground robot. Run alone, it emulates hardware in real time."""

import math

from nav_msgs.msg import Odometry
from sensor_msgs.msg import Imu

from ddpg_control.control.axis import wrap_angle
from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import CarSimSettings
from ddpg_control.recordings.cdr import read_doubles
from ddpg_control.ros.guarded.simulator import SimulatorNode
from ddpg_control.ros.lockstep import EpisodeRequest
from ddpg_control.ros.messages import get_twist_type, set_stamp
from ddpg_control.ros.node import run_node
from ddpg_control.sim.ground_robot import create_plant
from ddpg_control.sim.plant import Condition


class CarSim(SimulatorNode[CarSimSettings]):
    name = "car_sim"

    def __init__(self) -> None:
        super().__init__()
        self._plant = create_plant(self.robot)
        self._reading = self._plant.reset(Condition(), 0)
        self._command, self._command_time = (0.0, 0.0), -math.inf
        self._imu, self._odom = Imu(), Odometry()
        self._imu.header.frame_id = self._odom.child_frame_id = "base_link"
        self._imu.linear_acceleration_covariance[0] = -1.0
        self._odom.header.frame_id = "odom"
        self._imu_pub = self.create_publisher(Imu, topics.IMU)
        self._odom_pub = self.create_publisher(Odometry, topics.ODOM)
        self.subscribe(
            get_twist_type(self.settings.stamped), topics.CMD_VEL, self._on_command, raw=True
        )
        self.start_simulation(self._plant)

    def _reset(self, episode: EpisodeRequest) -> None:
        heading = self._reading.true_position + self._yaw_offset
        condition = Condition(episode.load, episode.speed, episode.mismatch)
        self._reading = self._plant.reset(condition, episode.seed)
        start = heading if episode.initial is None else episode.initial
        self._yaw_offset = wrap_angle(start - self._reading.true_position)

    def _on_command(self, raw: bytes) -> None:
        speed, *_, yaw_rate = read_doubles(raw, 6, frame_count=int(self.settings.stamped))
        if math.isfinite(yaw_rate + speed):
            self._command, self._command_time = (yaw_rate, speed), self.now()
        self.advance_lockstep()

    def _step(self, now: float) -> None:
        timeout_s = 0 if self.settings.lockstep else self.settings.command_timeout_s
        if 0 < timeout_s < now - self._command_time:
            self._command = 0.0, 0.0
        self._reading = self._plant.step(*self._command)

    def _publish_sensors(self, stamp: int) -> float:
        heading, rate, truth, _ = self._reading
        half_heading = (heading + self._yaw_offset) / 2
        if self._imu_pub.get_subscription_count():
            imu = self._imu
            set_stamp(imu.header, stamp)
            imu.orientation.z, imu.orientation.w = math.sin(half_heading), math.cos(half_heading)
            imu.angular_velocity.z = float(rate)
            self._imu_pub.publish(imu)
        if self._odom_pub.get_subscription_count():
            self._publish_odometry(stamp, half_heading, rate)
        return wrap_angle(truth + self._yaw_offset)

    def _publish_odometry(self, stamp: int, half_heading: float, rate: float) -> None:
        x, y, speed = self._plant.get_odometry()
        cos, sin = math.cos(self._yaw_offset), math.sin(self._yaw_offset)
        pose, twist = self._odom.pose.pose, self._odom.twist.twist
        set_stamp(self._odom.header, stamp)
        pose.position.x, pose.position.y = cos * x - sin * y, sin * x + cos * y
        pose.orientation.z, pose.orientation.w = math.sin(half_heading), math.cos(half_heading)
        twist.linear.x, twist.angular.z = float(speed), float(rate)
        self._odom_pub.publish(self._odom)


if __name__ == "__main__":
    run_node(CarSim)
