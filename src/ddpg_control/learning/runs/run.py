"""One training run in a directory: the entry point of `ddpg-control train` and the trainer node."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ddpg_control.errors import InputError
from ddpg_control.files import create_output_directory
from ddpg_control.learning.config import resolve_residual_gains
from ddpg_control.learning.runs import checkpoint, limits
from ddpg_control.learning.runs.history import EvaluationRecord
from ddpg_control.learning.runs.progress_log import ProgressLog
from ddpg_control.learning.runs.run_directory import (
    CHECKPOINT_FILE,
    CONFIG_FILE,
    POLICY_FILE,
    RunRecord,
    lock_directory,
)
from ddpg_control.learning.runs.suggestions import suggest_next_steps
from ddpg_control.learning.runs.training import Training
from ddpg_control.learning.settings import RunConfig
from ddpg_control.policy.exploration import Collector
from ddpg_control.policy.policy import Policy

CHECKPOINT_INTERVAL_S = 20.0


class TrainResult(NamedTuple):
    """The field names are the keys of `train --json`. The score is that of the saved policy."""

    steps: int
    solved: bool
    seconds: float
    episodes: int
    score: float | None
    policy: Path
    faults: list[str]
    suggestions: list[str]
    """What to try next, if the task can be solved and is not."""


@contextmanager
def _defer_stop_signals() -> Iterator[list[int]]:
    """Collect SIGINT and SIGTERM in a list, so that the run stops between rounds.

    A handler that the caller has installed, as a node does, is not replaced.
    """
    received: list[int] = []
    handlers = {signum: signal.getsignal(signum) for signum in (signal.SIGINT, signal.SIGTERM)}
    default_handlers = signal.default_int_handler, signal.SIG_DFL
    deferred = [signum for signum, handler in handlers.items() if handler in default_handlers]
    for signum in deferred:
        signal.signal(signum, lambda signum, _: received.append(signum))
    try:
        yield received
    finally:
        for signum in deferred:
            signal.signal(signum, handlers[signum])


def _check_resumable(record: RunRecord, directory: Path) -> None:
    """Only `steps` and `compute` may differ from the stored settings."""
    stored, requested = (
        {"seed": run.seed} | run.settings.model_dump(exclude={"steps", "compute"})
        for run in (RunRecord.load(directory), record)
    )
    for name, value in stored.items():
        if requested[name] != value:
            raise InputError(
                f"{directory / CONFIG_FILE}: this run has {name} {value}, and cannot be resumed "
                f"with {requested[name]}"
            )


def _restore_checkpoint(training: Training, directory: Path) -> None:
    checkpoint.restore(training, directory / CHECKPOINT_FILE)
    completed, requested = training.histories[0].steps, training.config.steps
    if requested < completed:
        raise InputError(
            f"{directory}: this run has already taken {completed} steps, and cannot be resumed "
            f"with {requested}; steps is the total, so set it to {completed + requested} to add "
            f"{requested}"
        )


@limits.translate_memory_errors()
def train(
    config: RunConfig,
    seed: int,
    out: Path | None,
    *,
    resume: bool = False,
    until_solved: bool = False,
    test: bool = False,
    collector: Collector | None = None,
    init: Policy | None = None,
) -> TrainResult:
    """Train into the empty directory `out`, or with `resume` continue the run that it contains.

    `until_solved` stops once an evaluation solves the task and new episodes confirm it.
    With `test`, the result has the score that `evaluate` reports, not the best of the run.
    `collector` replaces the local simulator, and `init` is a policy to fine-tune.
    Raises: InputError for invalid settings or `out`; RunError on divergence or a failed allocation;
    KeyboardInterrupt on SIGINT or SIGTERM, after the run is saved.
    """
    start_time = time.monotonic()
    config = resolve_residual_gains(config, init)
    record = RunRecord.parse({"seed": seed, "settings": config}, "train")
    if until_solved and not config.is_solvable:
        raise InputError(f"task '{config.task}' has no score that solves it; set solved_at")
    training = limits.create_checked_training(config, seed, collector)
    if init:
        training.initialize_from(init)
    if not resume:
        out = create_output_directory(out, "train")
    elif out is None:
        raise InputError("resuming needs the run's directory: give it as 'out'")
    else:
        _check_resumable(record, out)
    with lock_directory(out):
        if (out / CHECKPOINT_FILE).exists():
            _restore_checkpoint(training, out)
        elif (out / POLICY_FILE).exists():
            raise InputError(
                f"{out} has a policy but no {CHECKPOINT_FILE}, so its run cannot be resumed; to "
                f"fine-tune the policy, start a new run with --init {out / POLICY_FILE}"
            )
        else:  # Written first, so that the directory never has a policy without a checkpoint.
            checkpoint.save(training, out / CHECKPOINT_FILE)
        record.model_copy(update={"settings": training.config}).save(out)
        _run_rounds(training, out, until_solved)
    history, solved, value, faults = training.histories[0], False, None, []
    if test and (score := training.evaluator.test_policy(Policy.load(out / POLICY_FILE))):
        solved, value, faults = score.solved, score.value, list(score.faults)
    elif history.evaluations:
        saved = _get_best_evaluation(training) or history.evaluations[-1]
        solved, value, faults = saved["solved"], saved["score"], saved.get("faults", [])
    is_unsolved = config.is_solvable and value is not None and not solved
    details = out / POLICY_FILE, faults, suggest_next_steps(training, out) if is_unsolved else []
    seconds = time.monotonic() - start_time
    return TrainResult(history.steps, solved, seconds, history.episodes, value, *details)


def _get_best_evaluation(training: Training) -> EvaluationRecord | None:
    """Return the evaluation whose policy `keep_best` retains, since DDPG can regress."""
    return training.histories[0].best_evaluation if training.config.keep_best else None


def _run_rounds(training: Training, directory: Path, until_solved: bool) -> None:
    def save_policy(is_evaluated: bool) -> None:
        """Once the best policy is saved, only a better one replaces it."""
        best, path = _get_best_evaluation(training), directory / POLICY_FILE
        if not (best and path.exists()) or (is_evaluated and best is history.evaluations[-1]):
            training.export_policy().save(path)

    def save_run() -> None:
        checkpoint.save(training, directory / CHECKPOINT_FILE)
        save_policy(is_evaluated=False)

    def is_confirmed() -> bool:
        """A resumed run's last evaluation may be unconfirmed. Any other is a cache hit."""
        if not (until_solved and history.is_solved):
            return False
        score = training.evaluator.test_policy(Policy.load(directory / POLICY_FILE))
        return bool(score and score.solved)

    history, steps, save_time = training.histories[0], training.config.steps, time.monotonic()
    with _defer_stop_signals() as signals, ProgressLog(directory, history, steps) as log:
        try:
            while not (signals or training.is_finished() or is_confirmed()):
                training.run_round()
                is_last = training.is_finished()
                is_due = is_last or training.is_evaluation_due
                is_due = is_due or (until_solved and training.has_reached_eval_growth())
                stop_early = until_solved and not is_last
                score = (
                    training.evaluate_policy(0, stop_early, confirm=until_solved)
                    if is_due
                    else None
                )
                if score:
                    save_policy(is_evaluated=True)
                log.report_round(score)
                if time.monotonic() - save_time > CHECKPOINT_INTERVAL_S:
                    save_run()
                    save_time = time.monotonic()
        except KeyboardInterrupt:
            signals.append(signal.SIGINT)
        save_run()
        log.write_curve()
    if signals:
        raise KeyboardInterrupt
