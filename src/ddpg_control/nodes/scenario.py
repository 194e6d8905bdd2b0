"""Runs the step test, the tracking test or the excitation, and ends the launch when it is over."""

from ddpg_control.launcher.settings import ScenarioSettings
from ddpg_control.ros.adapter import get_adapter
from ddpg_control.ros.lockstep import EpisodeScheduler
from ddpg_control.ros.node import OK, Node, run_node


class Scenario(Node[ScenarioSettings]):
    name = "scenario"

    def __init__(self) -> None:
        super().__init__()
        settings = self.settings
        factories = {"steps": self.loop.list_trials, "track": self.loop.list_tracking_trials}
        create_trials = factories.get(settings.scenario)
        self._trials = create_trials(settings.seed) if create_trials else []
        self._scheduler = EpisodeScheduler(self, self.loop.period, settings.sim)
        self._runner = get_adapter(self.loop).scenario(self, self._scheduler)

    def execute(self) -> None:
        self.wait_for_peers()
        if self.settings.scenario == "excite":
            self._runner.run_excitation()
        elif self._trials:
            self._run_trials()
        else:
            self._runner.start_open_ended()
            super().execute()

    def _run_trials(self) -> None:
        trials = self._runner.select_trials(self._trials)
        for number, trial in enumerate(trials, 1):
            noun = "path" if trial.reference else "step"
            if not self.settings.lockstep:
                self.set_status(OK, f"{noun} {number} of {len(trials)}")
            elif number == 1:
                self.set_status(OK, f"{noun} test: {len(trials)} {noun}s")
            self._runner.run_trial(trial, round(trial.hold_s / self._scheduler.period))


if __name__ == "__main__":
    run_node(Scenario)
