"""The step test in simulation, for the classical controllers, a policy and the limit."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from ddpg_control.analysis.run import POLICY, Run
from ddpg_control.analysis.scoring import run_step_test, run_tracking_test
from ddpg_control.analysis.summary import group_by_size
from ddpg_control.analysis.verdict import Verdict, judge_runs
from ddpg_control.control.controller import Controller
from ddpg_control.control.pid import PidGains
from ddpg_control.control.robot_file import AnyRobot
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.loop import Loop, describe_refused_baseline, get_refused_baseline
from ddpg_control.tuning.margins import measure_margins
from ddpg_control.tuning.settling_limit import compute_optimum, get_ground_robot
from ddpg_control.tuning.tuner import tune_gains
from ddpg_control.tuning.worker_process import start_worker_process

REPEATS = 9
"""Repetitions of the step test with different noise, so that no one sample decides the verdict."""
NO_POLICY_FINDING = (
    "No policy ships for this robot, so only the classical controllers are compared. Train one "
    "with 'ddpg-control train --robot FILE', and pass it with --policy."
)
LOOSE_LIMIT_FINDING = (
    "No bang-bang command was found that settles this robot in every trial, so the limit shown is "
    "a looser one: when a turn that never brakes first reaches the band."
)


class Comparison(NamedTuple):
    runs: list[Run]
    limit: dict[str, float]
    findings: list[str]

    def with_run(self, run: Run | None) -> "Comparison":
        """Append any `run`. The last run gets the findings, as a report shows them at the end."""
        *runs, last_run = [*self.runs, run] if run else self.runs
        annotated = replace(last_run, findings=self.findings) if self.findings else last_run
        return self._replace(runs=[*runs, annotated])

    def to_json(self, verdict: Verdict | None = None) -> dict[str, Any]:
        """`verdict` overrides the verdict on these runs alone."""
        results = {run.controller: run.summary.to_json() for run in self.runs}
        limit = {"settling_s": fmean(self.limit.values()), "settling_by_step_s": self.limit}
        verdict = verdict or judge_runs(self.runs)
        return results | {
            POLICY: results.get(POLICY),
            "limit": limit,
            "tracking": {
                run.controller: {path: each.to_json() for path, each in run.paths.items()}
                for run in self.runs
            },
            "verdict": verdict.text,
            "winner": verdict.winner and verdict.winner.controller,
            "within_tolerances": {run.controller: not run.summary.faults for run in self.runs},
            "tolerances": self.runs[0].summary.axis.tolerances._asdict(),
            "findings": self.findings,
        }


def describe_gains(gains: PidGains) -> dict[str, str]:
    """Return each classical controller's gains as a line of text."""
    values = gains.model_dump()
    parts = {name: values.pop(name) for name in list(values) if isinstance(values[name], dict)}
    parts = {
        name: part.get("planner", part) if part.get("predict") else part
        for name, part in parts.items()
    }
    return {
        name: ", ".join(
            f"{key} {value:g}" for key, value in part.items() if isinstance(value, float)
        )
        for name, part in (parts | {"pid": values}).items()
    }


def list_refusals(gains: PidGains) -> list[str]:
    """Return the finding about a controller that the tuner refused, if there is one."""
    return [describe_refused_baseline(name)] if (name := get_refused_baseline(gains)) else []


def select_gains(robot: AnyRobot, path: Path | None) -> tuple[PidGains, str]:
    """Return the gains and a description of their origin."""
    loop = find_loop(robot=robot)
    if path:
        return loop.load_gains(path), f"from {path}"
    if robot.is_car and not robot.tolerances:
        return loop.get_default_gains(), "shipped"
    return tune_gains(loop), "tuned for this robot"


def compute_limit_by_step(loop: Loop, run: Run) -> tuple[dict[str, float], list[str]]:
    """Return the time-optimal limit for each step size in `run`, and any finding about it."""
    if times := loop.compute_min_settling_times(loop.list_trials()):
        groups = group_by_size(run.steps[: len(times)])
        return {size: fmean(times[i] for i in group) for size, group in groups.items()}, []
    limit = compute_optimum(get_ground_robot(loop))
    return limit.settling_by_step_s, [LOOSE_LIMIT_FINDING] * (limit.commands is None)


def _run_tests(
    loop: Loop, controller: Controller, name: str, seed: int, facts: dict[str, str]
) -> Run:
    run = run_step_test(loop, controller, name, seed, REPEATS)
    paths, margins = (
        run_tracking_test(loop, controller, seed),
        measure_margins(loop, controller, seed),
    )
    run = replace(run, facts=facts, paths=paths, margin_faults=margins.faults)
    _ = run.summary  # Computes and caches it in the process that ran the test.
    return run


def evaluate_baseline(robot: AnyRobot, name: str, gains: PidGains, origin: str, seed: int) -> Run:
    """Test the classical controller `name`. `origin` describes the source of `gains`."""
    loop, facts = find_loop(robot=robot), {"Gains": f"{describe_gains(gains)[name]} ({origin})"}
    return _run_tests(loop, loop.deploy_baseline(name, gains), name, seed, facts)


def evaluate_policy(robot: AnyRobot, file: Path | None, seed: int) -> Run:
    """Test the policy in `file`, or else the shipped one."""
    loop = find_loop(robot=robot)
    policy = loop.load_policy(file)
    facts = {"Policy": str(file or "shipped")}
    facts |= {"Methods": ", ".join(policy.spec.methods)} if policy.spec.methods else {}
    return _run_tests(loop, loop.deploy_policy(policy), POLICY, seed, facts)


def run_comparison(
    robot: AnyRobot, policy_file: Path | None = None, gains_file: Path | None = None, seed: int = 0
) -> Comparison:
    """By default, use the car's shipped files. Tune any other robot, and omit its policy."""
    loop, has_policy = find_loop(robot=robot), bool(policy_file or robot.is_car)
    if has_policy:
        loop.load_policy(policy_file)  # Rejects a mismatched policy before tuning.
    gains, origin = select_gains(robot, gains_file)
    first_test, *other_tests = (
        partial(evaluate_baseline, robot, name, gains, origin, seed)
        for name in loop.list_baselines(gains)
    )
    other_tests += [partial(evaluate_policy, robot, policy_file, seed)] * has_policy
    # MuJoCo justifies a worker process. A compiled model finishes before one would start.
    with start_worker_process() if robot.mjcf else ThreadPoolExecutor(1) as executor:
        futures = [executor.submit(test) for test in other_tests]
        limit, findings = compute_limit_by_step(loop, run := first_test())
        *runs, last_run = run, *(each.result() for each in futures)
    findings = [NO_POLICY_FINDING] * (not has_policy) + findings + list_refusals(gains)
    return Comparison(runs, limit, findings).with_run(last_run)
