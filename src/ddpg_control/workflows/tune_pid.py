"""Tunes a loop's classical controllers and tests them, with the work split over two processes."""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple

from ddpg_control.analysis.run import Run
from ddpg_control.analysis.scoring import run_step_test
from ddpg_control.control.pid import PidGains
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.loop import Loop
from ddpg_control.tuning.ros2_control import Ros2ControlTuning, select_strategy, tune_strategy
from ddpg_control.tuning.tuner import attempt_tuning, join_results
from ddpg_control.tuning.worker_process import distribute_jobs


class TuningResult(NamedTuple):
    gains: PidGains
    runs: list[Run]
    """The step test of each classical controller that was not refused."""
    ros2_control: Ros2ControlTuning | None


class Job:
    """A call of `function(loop, *arguments)` that can be sent to another process.

    A loop may hold a simulator, so the job stores only the arguments of `find_loop`.
    """

    def __init__(self, loop: Loop, function: Callable[..., Any], *arguments: object) -> None:
        self._task, self._robot = loop.name, loop.robot
        self._function, self._arguments = function, arguments

    def __call__(self) -> Any:
        return self._function(find_loop(self._task, self._robot), *self._arguments)


def _test_baseline(loop: Loop, name: str, gains: PidGains) -> Run:
    return run_step_test(loop, loop.create_baselines(gains)[name], name)


def tune_and_test(
    loop: Loop,
    executor: Executor,
    seed: int = 0,
    effort: int = 1,
    style: str = "best",
    repeats: int = 1,
    ros2_control: bool = False,
) -> TuningResult:
    """`executor` is a `start_worker_process`. The search arguments are those of `tune_gains`."""
    tuner_arguments = seed, effort, style, repeats
    strategies = list(loop.create_ros2_control_spaces()) if ros2_control else []
    jobs = {name: Job(loop, attempt_tuning, name, *tuner_arguments) for name in loop.baseline_names}
    jobs |= {name: Job(loop, tune_strategy, name, *tuner_arguments) for name in strategies}
    tuned = distribute_jobs(executor, jobs)
    gains = join_results(loop, {name: tuned.pop(name) for name in loop.baseline_names})
    runs = distribute_jobs(
        executor,
        {name: Job(loop, _test_baseline, name, gains) for name in loop.list_baselines(gains)},
    )
    return TuningResult(
        gains, list(runs.values()), select_strategy(loop, tuned, seed) if tuned else None
    )
