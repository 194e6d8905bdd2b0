"""Fits and tunes from logs of random non-rigid joints, and tests each controller on the true plant.

    python -m benchmarks.joint_robustness RESULTS.jsonl [FIRST_SEED] [COUNT]

A second run skips the seeds that RESULTS.jsonl holds. Seeds under 2000 were used in development.
"""

import sys
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

from benchmarks.control_studies import Result, build_controllers, collect_results
from benchmarks.joint_plants import DEFECTS, TruePlant, draw_joint, record_log
from ddpg_control.analysis.run import Run
from ddpg_control.analysis.summary import Summary
from ddpg_control.control.controller import Controller
from ddpg_control.control.joint.classical import JointController
from ddpg_control.errors import InputError
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.loop import Loop
from ddpg_control.recordings.signals import SignalOptions
from ddpg_control.sim.axis_environment import record_response
from ddpg_control.sim.closed_loop import CompiledController
from ddpg_control.sim.joint.environment import create_joint_environment
from ddpg_control.sim.plant import Plant
from ddpg_control.tuning.identify.procedure import identify_recording
from ddpg_control.tuning.ros2_control import NAME, select_strategy, tune_strategy
from tests.support.joints import write_csv

CONTROLLER_NAMES = ("pid", "braking", NAME)
NOISE_SEED = 21


def run_true_step_test(loop: Loop, controller: Controller, plant: Plant) -> Summary:
    """Run the fitted robot's step test, with its three loads, on the true `plant`."""
    kernel = loop.create_kernel(controller)
    assert kernel
    if not isinstance(controller, JointController):
        controller = CompiledController(kernel)
    responses = []
    for trial in loop.list_trials(NOISE_SEED):
        environment = create_joint_environment(plant, kernel.setup, trial)
        responses.append(record_response(controller, environment, loop.axis))
    return Run("", responses).summary


def measure_joint(seed: int) -> Result:
    joint, motion = draw_joint(seed), ("gentle", "rich")[seed // len(DEFECTS) % 2]
    result: Result = {"kind": joint.limits.name, "defects": joint.defects, "motion": motion}
    try:
        with TemporaryDirectory() as directory:
            log_path = write_csv(Path(directory) / "log.csv", record_log(joint, motion))
            fit = identify_recording(log_path, SignalOptions(), "joint", joint.limits)
        if fit.fit_warnings:
            return result | {"refusal": fit.headline}
        loop = find_loop(robot=fit.robot)
        controllers = build_controllers(loop)
    except InputError as error:
        return result | {"refusal": str(error)}
    spaces = loop.create_ros2_control_spaces()
    tuned = {name: tune_strategy(loop, name, 0, 1, "best", 1) for name in spaces}
    if (ros2_control := select_strategy(loop, tuned, 0)).refusal:
        result["refusal"] = ros2_control.refusal
    else:
        controllers[NAME] = spaces["back_calculation"].controller(ros2_control.gains)
    for name, controller in controllers.items():
        summary = run_true_step_test(loop, controller, TruePlant(joint))
        keys = ("settling_s", "overshoot_pct", "unsettled", "steps")
        result[name] = {key: getattr(summary, key) for key in keys} | {"faults": summary.faults}
    limit_s = fmean(loop.compute_min_settling_times(loop.list_trials()) or [])
    return result | {"limit_s": limit_s, "hold_s": loop.list_trials()[0].hold_s}


def print_summary(results: list[Result]) -> None:
    for result in results:
        if "refusal" in result:
            print(f"Refused, seed {result['seed']}: {result['refusal']}")
    for name in CONTROLLER_NAMES:
        tested = [(result[name], result["limit_s"]) for result in results if name in result]
        rows = [row for row, _ in tested]
        print(
            f"{name}: written for {len(rows)} of {len(results)};",
            f"settles every step on {sum(not row['unsettled'] for row in rows)};",
            f"{sum(row['unsettled'] for row in rows)} of {sum(row['steps'] for row in rows)}",
            f"steps unsettled; keeps every tolerance on {sum(not row['faults'] for row in rows)};",
            f"median {median(row['settling_s'] / limit_s for row, limit_s in tested):.2f}x the",
            f"rigid limit; median overshoot {median(row['overshoot_pct'] for row in rows):.1f}%",
        )


def main(path: Path, first_seed: int = 2000, joint_count: int = 30) -> None:
    print_summary(collect_results(path, range(first_seed, first_seed + joint_count), measure_joint))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
