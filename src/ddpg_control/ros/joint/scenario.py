"""Runs a scenario on a joint."""

import math
from collections.abc import Sequence
from typing import Any

from geometry_msgs.msg import Vector3Stamped
from rclpy.qos import QoSProfile

from ddpg_control.control.joint.excitation import JointExcitation
from ddpg_control.control.joint.online_fit import OnlineFit
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import ScenarioSettings
from ddpg_control.loops.joint.trials import chain_tracking_trials, chain_trials
from ddpg_control.ros.guarded.setpoints import SetpointPublisher
from ddpg_control.ros.lockstep import MAX_PERIODS, EpisodeScheduler, get_reset_fields
from ddpg_control.ros.messages import decode_z, send_vector
from ddpg_control.ros.node import OK, Node
from ddpg_control.sim.joint.plant import compute_start_state
from ddpg_control.sim.plant import Trial


def get_episode_fields(setup: JointSetup, trial: Trial) -> dict[str, Any]:
    """The fields of an `EpisodeRequest` that start a trial as `create_joint_environment` does."""
    start, applied = trial.condition.start, compute_start_state(setup, trial.condition).command
    fields = {"initial": start, "setpoint": start + trial.step, "applied": applied}
    return get_reset_fields(trial) | fields


class JointScenario:
    def __init__(self, node: Node[ScenarioSettings], scheduler: EpisodeScheduler) -> None:
        self._node, self._settings, self._scheduler = node, node.settings, scheduler
        self._setup: JointSetup = node.loop.setup
        self._applied = 0.0
        if node.settings.scenario == "excite" or not node.settings.lockstep:
            self._setpoints = SetpointPublisher(node, scheduler)
        if node.settings.scenario == "excite":
            self._pub = node.create_publisher(Vector3Stamped, topics.get_command_topic(node.name))
            self._sub = node.subscribe(
                Vector3Stamped, topics.APPLIED, self._on_applied, QoSProfile(depth=1), raw=True
            )

    def start_open_ended(self) -> None:
        self._scheduler.start_episode(MAX_PERIODS, seed=self._settings.seed)

    def select_trials(self, trials: Sequence[Trial]) -> Sequence[Trial]:
        """In real time a joint cannot be reset, so each step starts where the last one ended."""
        if self._settings.lockstep:
            return trials
        position = self._setpoints.wait_for_position()
        chain = chain_tracking_trials if trials[0].reference else chain_trials
        return chain(self._setup, trials, 0.0 if self._setup.controls_velocity else position)

    def run_trial(self, trial: Trial, periods: int) -> None:
        if self._settings.lockstep:
            fields = get_episode_fields(self._setup, trial) | {"reference": trial.reference}
            self._scheduler.wait_for_end(self._scheduler.start_episode(periods, **fields))
            return
        self._setpoints.publish_setpoint(setpoint := trial.condition.start + trial.step)
        for period in range(1, periods + 2):
            self._setpoints.wait_for_next()
            if trial.reference:
                offset = trial.reference.compute_target(min(period, periods) * self._setup.period)
                self._setpoints.publish_setpoint(setpoint + offset.value)

    def run_excitation(self) -> None:
        node, setup, seed = self._node, self._setup, self._settings.seed
        excitation = JointExcitation(setup, OnlineFit(node.robot, setup), seed)
        node.set_status(OK, f"excitation: {excitation.period_count * setup.period:.0f} s")
        if self._settings.lockstep:
            stamps = self._scheduler.start_episode(excitation.period_count - 1, seed=seed)
        else:
            self._setpoints.wait_for_position()
        for _ in range(excitation.period_count):
            sample = self._setpoints.wait_until(
                lambda sample: math.isfinite(sample.rate), "a measurement"
            )
            self._sub.take_message()
            command = excitation.command(sample.position, sample.rate, self._applied)
            send_vector(self._pub, sample.stamp, z=command)
        if self._settings.lockstep:
            self._scheduler.wait_for_end(stamps)
        else:  # NaN makes the guard go idle; silence would be a fault.
            send_vector(self._pub, self._setpoints.wait_for_next().stamp, z=math.nan)

    def _on_applied(self, raw: bytes) -> None:
        _, self._applied = decode_z(raw)
