"""Trains one group of seeds at a time. It does no file I/O, so it can run on any machine."""

import time
from collections.abc import Sequence

import numpy as np

from ddpg_control.learning.core.settings import Compute
from ddpg_control.learning.runs import limits
from ddpg_control.learning.runs.training import History, Training
from ddpg_control.learning.settings import RunConfig
from ddpg_control.policy import archive
from ddpg_control.studies.sweep.plan import FORMAT, Group, Variant
from ddpg_control.studies.sweep.results import GroupResult, RunResult, Snapshot, State

ARCHIVE_KIND = "study checkpoint"


@limits.translate_memory_errors()
def check_variants(variants: Sequence[Variant]) -> None:
    """Build each variant's learner, so that an invalid one raises `InputError` before training."""
    for variant in variants:
        config = variant.resolve_config().model_copy(update={"compute": Compute(bfloat16=False)})
        limits.create_checked_training(config, 0)


def _create_run_result(history: History, state: State) -> RunResult:
    fields = {name: getattr(history, name) for name in ("seed", "steps", "returns", "evaluations")}
    return RunResult(state=state, **fields)


class Worker:
    """Call `start`, then `train_group` and `snapshot` until the group has finished."""

    @limits.translate_memory_errors()
    def start(self, group: Group, checkpoint: bytes | None, source: str) -> None:
        """Start `group`, or resume it from `checkpoint`. Errors name the checkpoint as `source`."""
        self._group, self._cpu_origin = group, time.process_time()
        self._finished_runs: dict[int, RunResult] = {}
        self._policies: dict[int, bytes] = {}
        self._measure, config = "score", group.variant.resolve_config()
        if checkpoint is None:
            self._training = Training(config, group.seeds)
        else:
            self._restore(config, checkpoint, source)

    def _restore(self, config: RunConfig, checkpoint: bytes, source: str) -> None:
        header, arrays = archive.unpack_archive(checkpoint, ARCHIVE_KIND, FORMAT, source)
        saved = GroupResult.parse(header["result"], source)
        self._finished_runs = {run.seed: run for run in saved.runs if run.state != "running"}
        self._measure, self._cpu_origin = saved.measure, self._cpu_origin - saved.cpu_s
        config = config.model_copy(update={"compute": Compute.parse(saved.compute, source)})
        seeds = [seed for seed in self._group.seeds if seed not in self._finished_runs]
        self._training = Training(config, seeds)
        self._training.restore_state(header["training"], arrays)

    @limits.translate_memory_errors()
    def train_group(self, seconds: float) -> float:
        """Train for about `seconds`, and return the fraction of the group's budget that is used."""
        deadline = time.monotonic() + seconds
        while self._running and time.monotonic() < deadline:
            self._run_round()
        used = len(self._finished_runs) + sum(map(self._get_budget_fraction, self._running))
        return used / len(self._group.seeds)

    def take_snapshot(self) -> Snapshot:
        """The results so far, with a checkpoint unless the group has finished."""
        running = {each.seed: _create_run_result(each, "running") for each in self._running}
        runs = self._finished_runs | running
        result = GroupResult(
            compute=self._training.config.compute.model_dump(),
            measure=self._measure,
            cpu_s=round(time.process_time() - self._cpu_origin, 2),
            runs=[runs[seed] for seed in self._group.seeds],
        )
        checkpoint = None
        if not result.finished:
            header, arrays = self._training.get_state()
            header = {"training": header, "result": result.model_dump(mode="json")}
            checkpoint = archive.pack_archive(ARCHIVE_KIND, FORMAT, header, arrays)
        return Snapshot(result, checkpoint, self._policies)

    @property
    def _running(self) -> list[History]:
        return [each for each in self._training.histories if each.seed not in self._finished_runs]

    def _get_budget_fraction(self, history: History) -> float:
        episodes = self._group.variant.episodes or np.inf
        return max(history.steps / self._training.config.steps, history.episodes / episodes)

    def _run_round(self) -> None:
        training = self._training
        training.run_round()
        states = [self._evaluate(slot) for slot in range(len(training.histories))]
        for slot, (history, state) in enumerate(zip(training.histories, states, strict=True)):
            if state != "running":
                self._finished_runs[history.seed] = _create_run_result(history, state)
            if state not in ("running", "diverged"):
                self._policies[history.seed] = training.export_policy(slot).to_bytes()
        running_slots = [slot for slot, state in enumerate(states) if state == "running"]
        if 0 < len(running_slots) < len(states):
            training.select_seeds(running_slots)

    def _evaluate(self, slot: int) -> State:
        """Evaluate the seed in `slot` if that is due, and return its run's state."""
        training, variant = self._training, self._group.variant
        if training.has_diverged(slot):
            return "diverged"
        history = training.histories[slot]
        is_last = self._get_budget_fraction(history) >= 1
        if is_last or training.is_evaluation_due:
            if score := training.evaluate_policy(slot, stop_early=variant.give_up and not is_last):
                self._measure = score.measure
            streak = variant.stay_solved
            if streak and sum(each["solved"] for each in history.evaluations[-streak:]) == streak:
                return "stayed solved"
        return "out of budget" if is_last else "running"
