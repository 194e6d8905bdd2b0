"""Runs a scenario on the arm."""

from collections.abc import Sequence

from std_msgs.msg import String

from ddpg_control.launcher import topics
from ddpg_control.launcher.settings import ArmScenarioSettings
from ddpg_control.ros.lockstep import MAX_PERIODS, EpisodeScheduler, TaskOptions
from ddpg_control.ros.node import LATCHED_QOS, Node
from ddpg_control.sim.plant import Trial


class BridgeScenario:
    def __init__(self, node: Node[ArmScenarioSettings], scheduler: EpisodeScheduler) -> None:
        self._settings, self._scheduler = node.settings, scheduler
        self._pub = node.create_publisher(String, topics.ARM_ACTIVE, LATCHED_QOS)
        self._pub.publish(String(data=f"{node.settings.controller}: {node.settings.task}"))

    def start_open_ended(self) -> None:
        options = TaskOptions(follows_user=True)
        self._scheduler.start_episode(MAX_PERIODS, seed=self._settings.seed, task=options)

    def select_trials(self, trials: Sequence[Trial]) -> Sequence[Trial]:
        return trials

    def run_trial(self, trial: Trial, periods: int) -> None:
        options = TaskOptions(goal=trial.step)
        stamps = self._scheduler.start_episode(periods, seed=trial.seed, task=options)
        self._scheduler.wait_for_end(stamps)
