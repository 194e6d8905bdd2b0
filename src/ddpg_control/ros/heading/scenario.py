"""Runs a scenario on a ground robot."""

import math
from collections.abc import Sequence

from geometry_msgs.msg import Vector3Stamped

from ddpg_control.control.axis import wrap_angle
from ddpg_control.control.excitation import create_excitation
from ddpg_control.errors import InputError
from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import ScenarioSettings
from ddpg_control.ros.guarded.setpoints import SetpointPublisher
from ddpg_control.ros.lockstep import MAX_PERIODS, EpisodeScheduler, get_reset_fields
from ddpg_control.ros.messages import send_vector
from ddpg_control.ros.node import OK, Node
from ddpg_control.sim.plant import Trial


class HeadingScenario:
    def __init__(self, node: Node[ScenarioSettings], scheduler: EpisodeScheduler) -> None:
        self._node, self._settings, self._scheduler = node, node.settings, scheduler
        self._setpoint, self._speed = 0.0, node.settings.speed
        if node.settings.sim:
            self._speed = self._speed or node.robot.nominal_speed
        elif node.robot.nominal_speed and not self._speed and node.settings.scenario != "none":
            raise InputError(
                f"robot '{node.robot.name}' turns only under way; clear its path, and set the "
                f"scenario node's parameter 'speed' to {node.robot.nominal_speed:g}"
            )
        if node.settings.scenario == "excite" or not node.settings.lockstep:
            self._setpoints = SetpointPublisher(node, scheduler)
            self._pub = node.create_publisher(Vector3Stamped, topics.get_command_topic(node.name))

    def start_open_ended(self) -> None:
        speed = self._node.robot.nominal_speed if self._settings.sim else 0.0
        self._scheduler.start_episode(MAX_PERIODS, seed=self._settings.seed, speed=speed)

    def select_trials(self, trials: Sequence[Trial]) -> Sequence[Trial]:
        """A real robot has one condition, so it runs each step once."""
        condition = trials[0].condition
        return [trial for trial in trials if self._settings.sim or trial.condition == condition]

    def run_trial(self, trial: Trial, periods: int) -> None:
        """In lockstep each trial starts from a reset, at the previous trial's setpoint."""
        settings, scheduler = self._settings, self._scheduler
        if settings.lockstep:
            start, self._setpoint = self._setpoint, wrap_angle(self._setpoint + trial.step)
            fields = {"initial": start, "setpoint": self._setpoint, "reference": trial.reference}
            stamps = scheduler.start_episode(periods, **get_reset_fields(trial), **fields)
            scheduler.wait_for_end(stamps)
            if trial.reference:
                self._setpoint = wrap_angle(
                    self._setpoint + trial.reference.compute_target(trial.hold_s).value
                )
            return
        speed = trial.condition.speed if settings.sim else settings.speed
        stamps = scheduler.start_episode(periods, **get_reset_fields(trial))
        setpoint = self._setpoints.command_turn(trial.step, speed)
        for period in range(1, len(stamps) + 1):
            self._setpoints.wait_for_next(speed)
            if trial.reference:
                offset = trial.reference.compute_target(period * scheduler.period)
                self._setpoints.publish_setpoint(setpoint + offset.value)

    def run_excitation(self) -> None:
        commands = create_excitation(self._node.robot, self._settings.seed)
        self._node.set_status(OK, f"excitation: {len(commands) * self._node.robot.period:.0f} s")
        seed, speed = self._settings.seed, self._speed
        stamps = self._scheduler.start_episode(len(commands) - 1, seed=seed, speed=speed)
        if not self._settings.lockstep:
            self._setpoints.wait_for_position()
        for command in commands:
            sample = self._setpoints.wait_for_next(speed)
            send_vector(self._pub, sample.stamp, z=command)
        if self._settings.lockstep:
            self._scheduler.wait_for_end(stamps)
        else:  # NaN makes the guard go idle; silence would be a fault.
            send_vector(self._pub, self._setpoints.wait_for_next().stamp, z=math.nan)
