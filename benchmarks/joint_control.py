"""Tunes and trains for random rigid joints, and tests with no further latency and with some.

    python -m benchmarks.joint_control RESULTS.jsonl [FIRST_SEED] [COUNT] [ARMS]

A second run skips the seeds that RESULTS.jsonl holds. Seeds under 1000 were used in development.
After COUNT joints of every kind come ARMS heavy arms, on which gravity takes half of the largest
command or more.
"""

import sys
from itertools import count, islice
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

from benchmarks.control_studies import Result, build_controllers, collect_results, run_latency_test
from ddpg_control.analysis.scoring import run_step_test
from ddpg_control.control.controller import Controller
from ddpg_control.control.joint.braking import JointBraking
from ddpg_control.errors import InputError
from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.runs.run import train
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.loop import Loop
from ddpg_control.policy.policy import Policy
from ddpg_control.tuning.comparison import REPEATS
from tests.support.joints import sample_joint

LATENCIES_MS = (10, 20)


def is_heavy_arm(seed: int) -> bool:
    robot = sample_joint(seed)
    return getattr(robot.model, "gravity", 0.0) >= robot.max_command / 2


def train_policy(loop: Loop, braking: JointBraking) -> Controller:
    """Train with the default options, on the gains of `braking`, as `autotune` does."""
    overrides = {"residual.gains": braking.gains.planner.model_dump()}
    with TemporaryDirectory() as directory:
        run = train(resolve_config(None, None, loop.robot, overrides), 0, Path(directory) / "run")
        return loop.create_policy_controller(Policy.load(run.policy))


def measure_joint(seed: int) -> Result:
    loop = find_loop(robot=sample_joint(seed))
    result: Result = {"limit_s": fmean(loop.compute_min_settling_times(loop.list_trials()) or [])}
    try:
        controllers = build_controllers(loop)
    except InputError as error:
        return result | {"refusal": str(error)}
    if "braking" in controllers:
        controllers["ddpg"] = train_policy(loop, controllers["braking"])
    for name, controller in controllers.items():
        summary = run_step_test(loop, controller, repeats=REPEATS).summary
        result[name] = row = {"settling_s": summary.settling_s, "faults": summary.faults}
        for latency_ms in LATENCIES_MS:
            summary = run_latency_test(loop, controller, latency_ms)
            keys = ("overshoot_pct", "unsettled", "faults")
            row[f"{latency_ms} ms"] = {key: getattr(summary, key) for key in keys}
    return result


def print_ratios(results: list[Result], name: str, other: str, label: str) -> None:
    rows = [result for result in results if name in result and other in result]
    if ratios := [row[name]["settling_s"] / row[other]["settling_s"] for row in rows]:
        print(
            f"{name} / {other} on {len(rows)} {label}: mean {fmean(ratios):.3f},",
            f"median {median(ratios):.3f} ({min(ratios):.2f} to {max(ratios):.2f})",
        )


def print_summary(results: list[Result]) -> None:
    for name in ("pid", "braking", "ddpg"):
        tuned = [result for result in results if name in result]
        ratio = fmean(result[name]["settling_s"] / result["limit_s"] for result in tuned)
        print(
            f"{name}: written for {len(tuned)} of {len(results)}; within tolerances on",
            f"{sum(not result[name]['faults'] for result in tuned)}, at {ratio:.3f}x the limit",
        )
        for latency_ms in LATENCIES_MS:
            rows = [result[name][f"{latency_ms} ms"] for result in tuned]
            overshoots = [row["overshoot_pct"] for row in rows]
            print(
                f"  {latency_ms} ms later: within tolerances on",
                f"{sum(not row['faults'] for row in rows)}, settles every step on",
                f"{sum(not row['unsettled'] for row in rows)}; worst overshoot: median",
                f"{median(overshoots):.1f}%, max {max(overshoots):.1f}%",
            )
    print_ratios(results, "ddpg", "braking", "joints")
    print_ratios(results, "pid", "braking", "joints")
    print_ratios([x for x in results if is_heavy_arm(x["seed"])], "pid", "braking", "heavy arms")


def main(path: Path, first_seed: int = 1000, joint_count: int = 20, arm_count: int = 4) -> None:
    heavy_seeds = islice(filter(is_heavy_arm, count(first_seed + joint_count)), arm_count)
    seeds = [*range(first_seed, first_seed + joint_count), *heavy_seeds]
    print_summary(collect_results(path, seeds, measure_joint))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
