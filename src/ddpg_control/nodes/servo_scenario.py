"""Sends an arm a random trajectory around its initial pose, and ends the launch when it is over."""

import math
from collections import deque

import numpy as np
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from ddpg_control.control.servo.excitation import create_excitation
from ddpg_control.control.servo.trajectory import Waypoints
from ddpg_control.errors import RunError
from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import ServoScenarioSettings
from ddpg_control.ros.lockstep import EpisodeScheduler
from ddpg_control.ros.node import OK, Node, run_node
from ddpg_control.ros.servo.messages import Measurement, create_trajectory, unpack_measurement
from ddpg_control.safety.monitor import is_finite

DURATIONS_S = {"excite": 60.0, "track": 20.0}
TRACK_SEED_OFFSET = 1_000_003
"""So that `track` differs from the excitation that the model was fitted to."""
RETRY_INTERVAL_S, MAX_ATTEMPTS = 1.0, 5


class ServoScenario(Node[ServoScenarioSettings]):
    name = "servo_scenario"

    def __init__(self) -> None:
        super().__init__()
        self._count, self._period = len(self.robot.joints), self.robot.period
        self._scheduler = EpisodeScheduler(self, self._period, self.settings.lockstep)
        self._measurements: deque[Measurement] = deque()
        self._pub = self.create_publisher(JointTrajectory, topics.TRAJECTORY)
        self.subscribe(
            Float64MultiArray,
            topics.SERVO_MEASUREMENT,
            self._on_measurement,
            wakeup=False,
            raw=True,
        )

    def execute(self) -> None:
        settings, duration_s = self.settings, DURATIONS_S[self.settings.scenario]
        self.wait_for_peers()
        pose = self._wait_for_pose()
        seed = settings.seed + TRACK_SEED_OFFSET * (settings.scenario == "track")
        max_excursion = np.array(settings.max_excursion)
        waypoints = create_excitation(self.robot, pose, max_excursion, duration_s, seed)
        self.set_status(OK, f"{settings.scenario}: {duration_s:.0f} s")
        errors = self._run_trajectory(waypoints, round(duration_s / self._period))
        rms_errors = zip(
            self.robot.joints, np.sqrt(np.mean(np.square(errors), axis=0)), strict=True
        )
        items = [f"{joint.name} {1000 * rms:.1f} m{joint.unit}" for joint, rms in rms_errors]
        self.set_status(OK, f"RMS tracking error: {', '.join(items)}")

    def _on_measurement(self, raw: bytes) -> None:
        self._measurements.append(unpack_measurement(raw, self._count))

    def _wait_for_measurement(self) -> Measurement:
        self._scheduler.wait_until(lambda: self._measurements, "a measurement from servo_sensor")
        return self._measurements.popleft()

    def _wait_for_pose(self) -> np.ndarray:
        if self.settings.lockstep:
            self._scheduler.start_episode(0)
        else:
            self._scheduler.wait_for_guard()
        self._scheduler.wait_until(
            lambda: self._measurements and is_finite(self._measurements[-1].position),
            "a valid pose",
        )
        pose = self._measurements[-1].position
        self._measurements.clear()
        return pose

    def _run_trajectory(self, waypoints: Waypoints, period_count: int) -> list[np.ndarray]:
        """Return each period's tracking errors. After a transient stop, resend the remainder."""
        errors: list[np.ndarray] = []
        retry_time, attempt_count = -math.inf, 0
        if self.settings.lockstep:
            self._pub.publish(create_trajectory(self.robot.names, waypoints))
            stamps = self._scheduler.start_episode(period_count - 1)
        while len(errors) < period_count:
            _, position, _, window = self._wait_for_measurement()
            if len(window):
                errors.append(window[0] - position)
                attempt_count = 0
            elif self.now() > retry_time and not self.settings.lockstep:
                self._scheduler.wait_for_guard()
                if (attempt_count := attempt_count + 1) > MAX_ATTEMPTS:
                    raise RunError("servo_sensor rejects the trajectory; its warning says why")
                times = waypoints.times - len(errors) * self._period
                remainder = Waypoints(times[times >= 0], waypoints.derivatives[times >= 0])
                self._pub.publish(create_trajectory(self.robot.names, remainder))
                retry_time = self.now() + RETRY_INTERVAL_S
        if self.settings.lockstep:
            self._scheduler.wait_for_end(stamps)
        return errors


if __name__ == "__main__":
    run_node(ServoScenario)
