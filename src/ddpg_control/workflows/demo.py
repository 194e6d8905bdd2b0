"""The end-to-end demo on the simulated car: train, record and compare."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from ddpg_control.analysis.analyze import analyze_bag
from ddpg_control.analysis.report import write_report
from ddpg_control.analysis.run import Curve, Run
from ddpg_control.analysis.scoring import run_step_test
from ddpg_control.control.gains import select_default_gains
from ddpg_control.control.robot import Robot
from ddpg_control.errors import RunError
from ddpg_control.files import create_output_directory
from ddpg_control.launcher.runner import Runner, interrupt_on_signals
from ddpg_control.learning.runs.run_directory import POLICY_FILE, PROGRESS_FILE
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.tuning.comparison import Comparison, describe_gains
from ddpg_control.tuning.settling_limit import compute_optimal_times

TITLE = "Demo: three controllers turn the simulated car"


def run_demo(out: Path | None, seed: int, steps: int | None) -> tuple[Comparison, Path]:
    """Return the comparison and the report's path. The baselines run while the policy trains.

    Raises:
        RunError: A launch failed.
    """
    interrupt_on_signals()
    directory = create_output_directory(out, "demo")
    run_directory = directory / "train"
    print(
        "Training a policy over ROS topics, and testing the classical controllers", file=sys.stderr
    )
    with _run_launch(directory, "train", out=run_directory, seed=seed, steps=steps or ""):
        robot = Robot.load()
        runs = _test_baselines(robot, directory)
    print("Recording the policy on the step test", file=sys.stderr)
    with _run_launch(
        directory, "control", bag=directory / "ddpg", policy_file=run_directory / POLICY_FILE
    ):
        limit = compute_optimal_times(robot)
        import_module("ddpg_control.analysis.plots")
    runs.append(analyze_bag(directory / "ddpg"))

    evaluations = json.loads((run_directory / PROGRESS_FILE).read_text())["evaluations"]
    curve = Curve(
        [e["steps"] for e in evaluations], [e["score"] for e in evaluations], "Mean settling (s)"
    )
    return Comparison(runs, limit, []), write_report(directory, runs, limit, curve, TITLE)


def _test_baselines(robot: Robot, directory: Path) -> list[Run]:
    """Use the shipped gains, which are the result of `tune-pid` for the car."""
    gains = select_default_gains(robot)
    facts = {name: {"Gains": f"{text} (shipped)"} for name, text in describe_gains(gains).items()}
    with _run_launch(directory, "control", bag=directory / "pid", policy="pid"):
        loop = find_loop(robot=robot)
        braking = run_step_test(loop, loop.create_baselines(gains)["braking"], "braking")
    pid = analyze_bag(directory / "pid")
    source = {"Source": "the same step test, simulated in one process"}
    return [
        replace(pid, facts=facts["pid"] | pid.facts),
        replace(braking, facts=facts["braking"] | source),
    ]


@contextmanager
def _run_launch(directory: Path, kind: str, **arguments: object) -> Iterator[None]:
    """Run a launch concurrently with the block, then wait for it. Only `train` prints."""
    launch_arguments = {name: str(value) for name, value in arguments.items()}
    with (
        (directory / "control.log").open("a") as log,
        Runner(kind, launch_arguments, log if kind == "control" else None) as runner,
    ):
        yield
        if runner.wait():
            log_hint = f"; see {log.name}" if kind == "control" else ""
            raise RunError(f"the {kind} launch failed{log_hint}")
