"""Scores a policy on its task."""

import math
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ddpg_control.analysis.scoring import run_step_test
from ddpg_control.control.robot_file import load_robot
from ddpg_control.errors import InputError
from ddpg_control.learning.config import create_task, resolve_config
from ddpg_control.learning.runs.run_directory import CHECKPOINT_FILE, POLICY_FILE, RunRecord
from ddpg_control.learning.settings import RunConfig
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.policy.policy import Policy
from ddpg_control.sim.collector import LocalCollector
from ddpg_control.sim.rollout import generate_rollout
from ddpg_control.tuning.margins import Margins, measure_margins
from ddpg_control.tuning.search import compute_response_cost

COMPILED_STEP_TEST_REPEATS = 3
MAX_TEST_EPISODES, CONCLUSIVE_STANDARD_ERRORS = 200, 2.0
"""A sequential test adds episodes, up to the first, until its mean is this far from `solved_at`."""


class Score(NamedTuple):
    """The field names, except `cost`, are the keys of `evaluate --json`."""

    measure: str
    value: float
    solved: bool
    faults: tuple[str, ...] = ()
    """The violated tolerances of a step test, each as a verb phrase with the policy as subject."""
    cost: float = 0.0
    """Ranks the policies of one run; lower is better."""
    episodes: int | None = None
    """The number of episodes that `value` averages; None for a step test."""

    def format_value(self) -> str:
        """Return a clause such as "mean return is -152.3 over 10 episodes"."""
        measure, _, unit = self.measure.partition(", ")
        plural = "" if self.episodes == 1 else "s"
        sample = f" over {self.episodes} episode{plural}" if self.episodes else ""
        return f"{measure} is {self.value:.4g} {unit}".strip() + sample


def _estimate_max_return(returns: list[float]) -> float:
    """Return an optimistic bound on later episodes: the maximum so far, plus twice the range."""
    return 3 * max(returns) - 2 * min(returns) if len(returns) > 1 else math.inf


def _is_conclusive(values: list[float], threshold: float, is_success_rate: bool) -> bool:
    """A success rate uses its variance at `threshold`, since the sample's is often zero."""
    variance = max(threshold * (1 - threshold), 0) if is_success_rate else np.var(values)
    standard_error = math.sqrt(variance / len(values))
    return bool(abs(np.mean(values) - threshold) >= CONCLUSIVE_STANDARD_ERRORS * standard_error)


class Evaluator:
    """Has a separate simulator, so that evaluation does not affect training."""

    def __init__(self, config: RunConfig) -> None:
        self.config, self._loop = config, find_loop(config.task, config.robot)
        self._passed_tests: dict[bytes, Score] = {}

    @cached_property
    def _simulator(self) -> LocalCollector:
        task = create_task(self.config)
        return LocalCollector(task.make_env(), task.spec.keys)

    def test_policy(self, policy: Policy, stop_early: bool = False) -> Score | None:
        """Return the score that `evaluate` reports by default. Training never uses its seeds.

        `stop_early` may fail a borderline policy, and never passes one that would otherwise fail.
        """
        if (key := policy.to_bytes()) in self._passed_tests:
            return self._passed_tests[key]
        score = self.score_policy(policy, 0, stop_early, sequential=True)
        if score and score.solved:
            self._passed_tests = {key: score}
        return score

    def score_policy(
        self, policy: Policy, seed: int, stop_early: bool = False, sequential: bool = False
    ) -> Score | None:
        """Return the score of `policy`, or None for a robot that cannot be simulated.

        With `stop_early`, stop once `solved_at` is unreachable, and average the completed episodes.
        With `sequential`, add `eval_episodes` more for as long as the result is inconclusive.
        """
        config = self.config
        if config.robot is None:
            return self._score_episodes(policy, seed, stop_early, sequential)
        if not (config.robot.model or config.robot.mjcf):
            return None
        repeats = COMPILED_STEP_TEST_REPEATS if policy.spec.braking and config.robot.model else 1
        controller = self._loop.create_policy_controller(policy)
        run = run_step_test(self._loop, controller, seed=seed, repeats=repeats)
        settling_s, faults = run.summary.settling_s, run.summary.faults
        if config.solved_at is not None and settling_s > config.solved_at:
            faults = [*faults, f"settles in {settling_s:.3g} s (solved_at {config.solved_at:g} s)"]
        margins = measure_margins(self._loop, controller) if policy.spec.braking else Margins()
        faults, cost = (
            faults or list(margins.faults),
            compute_response_cost(run.responses) + margins.cost,
        )
        return Score("mean settling, s", settling_s, not faults, tuple(faults), cost)

    def _score_episodes(
        self, policy: Policy, seed: int, stop_early: bool, sequential: bool
    ) -> Score:
        threshold, count = self.config.solved_at, self.config.eval_episodes
        actor = None if self.config.is_random_baseline else policy
        values: list[float] = []
        planned_count, is_complete = count, True
        for episode in range(max(count, MAX_TEST_EPISODES) if sequential else count):
            episode_return, success = run_episode(actor, self._simulator, seed + episode)
            values.append(episode_return if success is None else success)
            max_value = self.config.best_score if success is None else 1.0
            max_value = _estimate_max_return(values) if max_value is None else max_value
            max_total = sum(values) + max_value * (planned_count - len(values))
            if stop_early and threshold is not None and max_total < threshold * planned_count:
                is_complete = False
                break
            if len(values) == planned_count:
                if threshold is None or _is_conclusive(values, threshold, success is not None):
                    break
                planned_count += count
        mean = float(np.mean(values))
        measure = "mean return" if success is None else "success rate"
        solved = threshold is not None and is_complete and mean >= threshold
        # Skipped episodes count as the worst one, so that sampling noise does not select a policy.
        pessimistic_mean = float(np.mean(values + [min(values)] * (count - len(values))))
        # Solved policies have equal cost, so that the latest of them is selected.
        return Score(measure, mean, solved, (), 0.0 if solved else -pessimistic_mean, len(values))


def create_evaluator(
    policy: Policy, source: Path, robot_file: Path | None, episode_count: int | None
) -> Evaluator:
    """Return the evaluator for the task of `policy`, which was loaded from `source`.

    A policy in its run's directory is scored by that run's criteria, else by the task's presets.
    Raises: InputError if `robot_file` or `episode_count` does not apply to `policy`.
    """
    robot = policy.spec.robot
    if robot and episode_count:
        raise InputError("a robot's policy is scored on the step test; leave out --episodes")
    if robot_file or (robot and robot.mjcf):  # A policy file stores only the MJCF's name.
        robot = load_robot(robot_file)
    policy.check_compatibility(policy.spec.task, robot, source)
    overrides = {}
    if source.name == POLICY_FILE and source.with_name(CHECKPOINT_FILE).exists():
        settings = RunRecord.load(source.parent).settings
        if settings.task == policy.spec.task:
            overrides = settings.model_dump(include={"solved_at", "eval_episodes", "goal"})
    overrides |= {"eval_episodes": episode_count} if episode_count else {}
    return Evaluator(resolve_config(policy.spec.task, "ddpg", robot, overrides))


def run_episode(
    policy: Policy | None, simulator: LocalCollector, seed: int
) -> tuple[float, float | None]:
    """Return the episode's return, and its success at the last step if the task reports it.

    If `policy` is None, the actions are uniformly random.
    """
    simulator.reset(seed)
    action_space = simulator.env.action_space
    if policy:
        policy.reset()
    else:
        action_space.seed(seed + 1)  # Independent of the random numbers that sampled the goal.
    steps = generate_rollout(simulator, policy.act if policy else lambda _: action_space.sample())
    episode_return, success = sum(step.reward for step in steps), simulator.current.truth
    return episode_return, None if success is None else float(success)
