"""Publishes `joint/error` once per period, from `joint_states` and the setpoint."""

import math

from sensor_msgs.msg import JointState
from std_msgs.msg import String

from ddpg_control.control.joint.sensing import JointTracker
from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import JointSensorSettings
from ddpg_control.recordings.joint_run import JointDescription
from ddpg_control.ros.guarded.sensor import AxisSensorNode
from ddpg_control.ros.joint.messages import JointStateReader
from ddpg_control.ros.node import JOINT_STATE_QOS, LATCHED_QOS, OK, WARN, run_node


class JointSensor(AxisSensorNode[JointSensorSettings]):
    name = "joint_sensor"
    source_arguments = "joint_states_topic"
    rate_sensor_name = "velocity"

    def __init__(self) -> None:
        super().__init__()
        joint, setup = self.robot.joint, self.loop.setup
        self.quantity_name = f"joint '{joint.name}'"
        self._reader = JointStateReader(joint.name)
        self._tracker = JointTracker(self.robot, self.settings.stale_s)
        self._sim_state = math.nan, math.nan
        self._is_velocity = setup.controls_velocity
        max_rate = self.loop.max_reference_rate
        self.create_topics(
            JointState, topics.JOINT_STATES, JOINT_STATE_QOS, self.loop.axis, max_rate
        )
        description = JointDescription(axis=self.loop.axis, controls_velocity=self._is_velocity)
        publisher = self.create_publisher(String, topics.JOINT_DESCRIPTION, LATCHED_QOS)
        publisher.publish(String(data=description.model_dump_json()))

    def close(self) -> None:
        """The guard and the watchdog need measurements to bring the joint to rest."""
        self.wait_for_peer_exit("guard", "watchdog")

    def _update_tracker(self, now: float, stamp: float, raw: bytes) -> bool:
        if (state := self._reader(raw)) is None:
            return False
        if self.settings.lockstep:  # A reset would look like a fault.
            self._sim_state = state
            return True
        return self._tracker.update(now - self._age_s, stamp, *state)

    def _estimate_state(self, now: float) -> tuple[float, float, str]:
        return (*self._sim_state, "") if self.settings.lockstep else super()._estimate_state(now)

    def _get_controlled_value(self, position: float, rate: float) -> float:
        return rate if self._is_velocity else position

    def _validate_setpoint(self, setpoint: float) -> float | None:
        """A setpoint beyond the limits is rejected, not clamped, since it may be in degrees."""
        low, high = self.loop.setpoint_range
        if math.isfinite(setpoint) and not low <= setpoint <= high:
            warning = f"refused a setpoint: it must be from {low:g} to {high:g}{self._axis.symbol}"
            self.set_status(WARN, warning, "range")
            return None
        self.set_status(OK, "", "range")
        return setpoint if math.isfinite(setpoint) else math.nan

    def _diagnose_silent_source(self) -> str:
        names, joint_name = self._reader.names, self.robot.joint.name
        if names and joint_name not in names:
            available = ", ".join(sorted(names)[:30])
            return f"{self._topic} has no joint '{joint_name}', only {available}; set joint.name"
        return super()._diagnose_silent_source()


if __name__ == "__main__":
    run_node(JointSensor)
