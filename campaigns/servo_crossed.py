"""Every fault case on random arms, under each controller, without ROS."""

from pathlib import Path

import numpy as np

from campaigns.report import report_and_exit
from campaigns.servo_bench import ArmBench, IntegratingController, draw_arm
from campaigns.servo_cases import CASES, Trial, find_failures, find_limit_violations
from ddpg_control import load_controller
from ddpg_control.control.servo.controller import FEEDFORWARD, POLICY, ArmController
from ddpg_control.control.servo.excitation import create_excitation
from ddpg_control.sim.servo.plant import MujocoArm


def create_bench(rng, seed, tuned=None):
    """Alternate between `direct` and an integrator on a random arm.

    With `tuned`, autotune's output for the example arm, alternate between its feedforward and its
    policy, on that arm with a random payload.
    """
    if tuned is None:
        robot, plant = draw_arm(rng)
        return ArmBench(robot, plant, (ArmController, IntegratingController)[seed % 2](robot))
    controllers = [load_controller(tuned, name) for name in (POLICY, FEEDFORWARD)[seed % 2 :]]
    robot = controllers[0].robot
    plant = MujocoArm(robot.load().model_copy(update={"period": robot.period}))
    plant.model.body_mass[-1] += rng.uniform(0, 0.1)
    return ArmBench(robot, plant, *controllers)


def run_case(name, seed, tuned=None):
    """Return the finished trial."""
    rng, case = np.random.default_rng([seed, list(CASES).index(name)]), CASES[name]
    bench = create_bench(rng, seed, tuned)
    return Trial(bench, rng, is_streamed=case.needs_stream or rng.random() < 0.3).run(case)


def run_healthy(seed, duration_s, tuned=None):
    """Return the bench after an excitation with no fault."""
    bench = create_bench(np.random.default_rng(seed), seed, tuned)
    max_excursion = np.full(len(bench.robot.joints), 1.0)
    bench.send_waypoints(
        create_excitation(bench.robot, bench.plant.position, max_excursion, duration_s, seed)
    )
    return bench.run(duration_s)


def main(
    arms: int = 10,
    first: int = 1000,
    healthy_s: float = 30,
    only: str = "",
    tuned: Path | None = None,
):
    """Run each case on `arms` arms, and exit with 1 on any failure or false stop."""
    summary, failures, seeds = (
        [f"{'':<38}runs  latched  longest time to a stop"],
        [],
        range(first, first + arms),
    )
    for name, case in CASES.items():
        if only not in name:
            continue
        latched_count, stop_times = 0, []
        for seed in seeds:
            trial = run_case(name, seed, tuned)
            bench, rows = trial.bench, trial.bench.rows[trial.onset_index :]
            latched_count += bench.is_latched
            stop_times += [row.time - rows[0].time for row in rows if not row.status.is_driving][:1]
            if violated := find_failures(trial, case.outcome):
                failures.append(f"{name}, seed {seed}: {violated}; {bench.guard.status}")
        stop_s = f"{max(stop_times):.2f} s" if stop_times else ""
        summary.append(f"{name:<38}{arms:>4}{latched_count:>9}{stop_s:>24}")
    for seed in seeds if healthy_s else ():
        bench = run_healthy(seed, healthy_s, tuned)
        status = bench.guard.status
        if (violated := find_limit_violations(bench)) or status.reason or not status.is_driving:
            failures.append(f"no fault for {healthy_s:g} s, seed {seed}: {violated}; {status}")
    report_and_exit(summary, failures)
