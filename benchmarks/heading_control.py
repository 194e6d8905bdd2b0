"""The controllers' settling times relative to the time-optimal limit, on held-out robots.

    python -m benchmarks.heading_control [SECTION ...] [--data DATA]

The sections are random, public, transfer, ablation and verdict. DATA is the directory of public
recordings and models that the tests use. Gains and policies are cached in `--out`.
"""

import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer

from benchmarks.control_studies import run_latency_test
from benchmarks.heading_robots import (
    UnmodelledEffectsPlant,
    generate_public_robots,
    record_excitation,
    replace_model_fields,
    sample_robot,
)
from ddpg_control.analysis.metrics import compute_step_metrics
from ddpg_control.analysis.run import Run
from ddpg_control.analysis.scoring import run_step_test
from ddpg_control.analysis.summary import summarise_steps
from ddpg_control.analysis.verdict import judge_runs
from ddpg_control.control.controller import Controller
from ddpg_control.control.gains_file import save_gains
from ddpg_control.control.robot import Robot, Uncertainty
from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.runs.run import train
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.heading.loop import HeadingLoop
from ddpg_control.policy.policy import Policy
from ddpg_control.recordings.signals import SignalOptions
from ddpg_control.sim.axis_environment import run_trial
from ddpg_control.sim.closed_loop import CompiledController
from ddpg_control.sim.ground_robot import create_plant
from ddpg_control.sim.plant import Plant
from ddpg_control.tuning.comparison import REPEATS
from ddpg_control.tuning.identify.procedure import identify_recording
from ddpg_control.tuning.settling_limit import compute_optimum
from ddpg_control.tuning.tuner import tune_gains

FIRST_SEED = 5000
"""The methods were developed on other robots."""
LATENCY_MS = 20
CONTROLLER_NAMES = ("pid", "braking", "ddpg")
ABLATION = {
    "residual": {"rehearsal": None, "search": None},
    "residual + rehearsal": {"search": None},
    "residual + search, with no DDPG update": {"rehearsal": None, "updates": 0, "steps": 30},
}


class Experiment(NamedTuple):
    out: Path
    data: Path | None
    robots: list[Robot]

    def load_or_train_policy(
        self, robot: Robot, run_name: str, method: str = "default", **settings: object
    ) -> Policy:
        run = self.out / robot.name / run_name
        if not run.exists():
            if method == "default":
                gains = find_loop(robot=robot).load_gains(self.out / robot.name / "pid.yaml")
                settings["residual.gains"] = gains.braking.model_dump()
            train(resolve_config(None, method, robot, settings), 0, run)
            (run / "checkpoint.safetensors").unlink()
        return Policy.load(run / "policy.safetensors")

    def create_controllers(self, robot: Robot) -> dict[str, Controller]:
        """Create the controllers as `tune-pid` and `train` do."""
        loop, file = HeadingLoop(robot), self.out / robot.name / "pid.yaml"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            save_gains(file, tune_gains(loop))
        policy = loop.create_policy_controller(self.load_or_train_policy(robot, "default"))
        return loop.create_baselines(find_loop(robot=robot).load_gains(file)) | {"ddpg": policy}

    def run_step_tests(self, robot: Robot, seed: int = 0) -> list[Run]:
        """Test the controllers as `compare` does."""
        loop, controllers = HeadingLoop(robot), self.create_controllers(robot).items()
        return [
            run_step_test(loop, controller, name, seed, REPEATS) for name, controller in controllers
        ]


def _print_optimality_ratios(experiment: Experiment, robots: list[Robot]) -> None:
    print("robot, limit (s), then PID, braking and policy over it (! breaks a tolerance)")
    ratios, passed = [], []
    for robot in robots:
        start_time = time.process_time()
        summaries, limit = (
            [run.summary for run in experiment.run_step_tests(robot)],
            compute_optimum(robot).settling_s.mean(),
        )
        ratios.append([each.settling_s / limit for each in summaries])
        passed.append([not each.faults for each in summaries])
        cells = (
            f"{ratio:.3f}{' !'[not is_passed]}"
            for ratio, is_passed in zip(ratios[-1], passed[-1], strict=True)
        )
        print(
            f"{robot.name:16} {limit:6.2f}",
            *cells,
            f"{time.process_time() - start_time:4.1f} CPU-s",
            flush=True,
        )
    for name, ratio, is_passed in zip(
        CONTROLLER_NAMES, np.transpose(ratios), np.transpose(passed), strict=True
    ):
        print(
            f"{name}: median {np.median(ratio):.3f}, worst {ratio.max():.3f}; of {len(is_passed)}, "
            f"{is_passed.sum()} keep every tolerance, "
            f"and {(is_passed & (ratio <= 1.1)).sum()} do so within 10%"
        )
    pid, braking, policy = np.transpose(ratios)
    print(
        f"policy over PID: at worst {max(policy / pid):.3f}; "
        f"over braking: {max(policy / braking):.3f}"
    )


def _run_on_plant(controller: Controller, fitted: Robot, true_robot: Robot, plant: Plant) -> Run:
    """One step test of a controller that was made for `fitted`, on another robot."""
    loop, compiled = (
        HeadingLoop(true_robot),
        CompiledController(HeadingLoop(fitted).create_kernel(controller)),
    )
    return Run(
        "", [run_trial(compiled, plant, fitted, trial, loop.axis) for trial in loop.list_trials()]
    )


def _measure_mismatch_errors(experiment: Experiment, robot: Robot) -> Iterator[list[float]]:
    """The policy's and the PID's largest error in the last second (°), and their settling."""
    controllers = experiment.create_controllers(robot)
    for name in "gain", "lag_s", "delay_s":
        for factor in 0.7, 1.3:
            changes = {name: getattr(robot.model, name) * factor, "uncertainty": Uncertainty()}
            loop, row = HeadingLoop(replace_model_fields(robot, **changes)), []
            for controller in controllers["ddpg"], controllers["pid"]:
                responses = loop.simulate_responses(controller, loop.list_trials())
                final_errors = [
                    abs(each.error[each.time > each.time[-1] - 1]).max() for each in responses
                ]
                row += [
                    math.degrees(max(final_errors)),
                    summarise_steps(list(map(compute_step_metrics, responses))).settling_s,
                ]
            yield row


def _print_latency_results(experiment: Experiment) -> None:
    ratios: dict[str, list[float]] = {name: [] for name in CONTROLLER_NAMES}
    passed_counts = dict.fromkeys(CONTROLLER_NAMES, 0)
    for robot in experiment.robots:
        for name, controller in experiment.create_controllers(robot).items():
            summary = run_latency_test(HeadingLoop(robot), controller, LATENCY_MS)
            passed_counts[name] += not summary.faults
            ratios[name].append(summary.worst_overshoot_step.overshoot_ratio)
    for name in CONTROLLER_NAMES:
        print(
            f"{name}, with {LATENCY_MS} ms more latency: {passed_counts[name]} keep every "
            f"tolerance; overshoot up to {max(ratios[name]):.2f} times its tolerance"
        )


def run_random_section(experiment: Experiment) -> None:
    _print_optimality_ratios(experiment, experiment.robots)
    _print_latency_results(experiment)
    rows = np.array(
        [row for robot in experiment.robots for row in _measure_mismatch_errors(experiment, robot)]
    )
    print(f"Gain, lag or delay 30% off, {len(rows)} cases; the largest error in the last second:")
    for name, final_errors in ("policy", rows[:, 0]), ("PID", rows[:, 2]):
        print(
            f"  {name}: median {np.median(final_errors):.2f}°, worst {final_errors.max():.2f}°, "
            f"{(final_errors > 2).sum()} over 2°"
        )
    print(f"  the policy settles sooner in {(rows[:, 1] < rows[:, 3]).sum()}")


def run_public_section(experiment: Experiment) -> None:
    _print_optimality_ratios(experiment, list(generate_public_robots(experiment.data)))


def run_transfer_section(experiment: Experiment) -> None:
    """Record the true robot, fit it, tune and train on the fit, and test on the true robot."""
    print("true robot, then settling on it (s): PID, braking, policy (! breaks a tolerance)")
    mjcfs = [robot for robot in generate_public_robots(experiment.data, fits=False) if robot.mjcf]
    for true_robot in [*mjcfs, *experiment.robots[:6]]:
        plant = create_plant(true_robot) if true_robot.mjcf else UnmodelledEffectsPlant(true_robot)
        limits = true_robot.model_copy(
            update={"name": f"fit of {true_robot.name}", "model": None, "mjcf": None}
        )
        log = record_excitation(true_robot, plant, experiment.out / f"{true_robot.name}.csv")
        fitted = identify_recording(log, SignalOptions(), limits.name, limits).robot
        runs = [
            _run_on_plant(each, fitted, true_robot, plant)
            for each in experiment.create_controllers(fitted).values()
        ]
        cells = (f"{run.summary.settling_s:6.2f}{' !'[bool(run.summary.faults)]}" for run in runs)
        print(f"{true_robot.name:16}", *cells, flush=True)


def run_ablation_section(experiment: Experiment) -> None:
    """Each variant's last policy, on the first robots."""
    results: dict[str, list[tuple[float, bool]]] = {}
    for robot in experiment.robots[:6]:
        loop, limit, controllers = (
            HeadingLoop(robot),
            compute_optimum(robot).settling_s.mean(),
            experiment.create_controllers(robot),
        )
        last_policy_settings = {"keep_best": False, "eval_every": 10**6}
        policies = {
            name: experiment.load_or_train_policy(robot, name, **last_policy_settings, **overrides)
            for name, overrides in ABLATION.items()
        }
        policies["model_free"] = experiment.load_or_train_policy(
            robot, "model_free", "model_free", **last_policy_settings
        )
        for name, controller in (
            controllers | {k: loop.create_policy_controller(v) for k, v in policies.items()}
        ).items():
            summary = run_step_test(
                loop, controller, repeats=1 if name == "model_free" else REPEATS
            ).summary
            results.setdefault(name, []).append((summary.settling_s / limit, not summary.faults))
    for name, rows in results.items():
        ratio, is_passed = np.transpose(rows)
        print(
            f"{name:40} median {np.median(ratio):.3f}, worst {ratio.max():.3f}, "
            f"{is_passed.sum():.0f} of {len(is_passed)} keep every tolerance"
        )


def run_verdict_section(experiment: Experiment) -> None:
    for robot in experiment.robots[:6]:
        winners = [judge_runs(experiment.run_step_tests(robot, seed)).winner for seed in range(20)]
        names = [winner.controller if winner else "none" for winner in winners]
        print(robot.name, {name: names.count(name) for name in sorted(set(names))}, flush=True)


SECTIONS = {
    "random": run_random_section,
    "public": run_public_section,
    "transfer": run_transfer_section,
    "ablation": run_ablation_section,
    "verdict": run_verdict_section,
}


def main(
    sections: Annotated[list[str] | None, typer.Argument()] = None,
    data: Path | None = None,
    out: Path = Path("runs/heading-control"),
    robots: int = 30,
    first_seed: int = FIRST_SEED,
) -> None:
    out.mkdir(parents=True, exist_ok=True)
    experiment = Experiment(
        out, data, [sample_robot(first_seed + number) for number in range(robots)]
    )
    for name in sections or SECTIONS:
        print(f"\n== {name}", flush=True)
        SECTIONS[name](experiment)


if __name__ == "__main__":
    typer.run(main)
