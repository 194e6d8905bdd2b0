"""Sensor faults crossed with setpoints, drop-outs and robots, and hours of healthy driving.

It does not run in real time, so its results do not depend on the machine.
"""

import math
from collections import defaultdict
from itertools import product
from random import Random
from typing import NoReturn

from campaigns.heading_bench import DROPOUTS, FILES, ROBOTS, SENSOR_FAULTS, SETPOINTS, Bench
from campaigns.report import report_and_exit
from ddpg_control.sim.plant import Condition

MODES_AND_SETPOINTS = [("pid", setpoint) for setpoint in SETPOINTS] + [
    ("train", "large"),
    ("excite", "large"),
]
CASES = list(
    product(ROBOTS, FILES, MODES_AND_SETPOINTS, DROPOUTS, SENSOR_FAULTS, ("at the start", "later"))
)
HEALTHY_CASES = list(product(ROBOTS, FILES, ("pid", "train", "excite")))
HEALTHY_CASES.remove(("lag 2 s", "limits only", "train"))  # Needs a model: see guard.md.


def measure_fault_turn(case, seed):
    """Return the greater of the total turn in 1 min after the fault and the net turn in 5, rad."""
    name, file, (mode, setpoint), dropout, fault, onset = case
    bench = Bench(ROBOTS[name], FILES[file](ROBOTS[name]), mode, seed=seed)
    bench.setpoint, bench.dropout = SETPOINTS[setpoint](bench.random), DROPOUTS[dropout]
    bench.run(bench.random.uniform(0.5, 5) * (onset == "later"))
    bench.fail(fault)
    travel = bench.run(60).travel
    return max(travel, bench.run(240).furthest)


def simulate_healthy_run(name, file, mode, seconds, seed, controller=None):
    """Simulate without sensor faults. The setpoint type and the drop-outs change every 5 min."""
    true_robot = ROBOTS[name]
    condition = Condition(speed=0.3, mismatch=0.04) if seed % 2 and mode == "pid" else None
    bench = Bench(true_robot, FILES[file](true_robot), mode, controller, seed, condition)
    for segment in range(math.ceil(seconds / 300)):
        kind = bench.random.choice(list(SETPOINTS)) if segment % 2 else "steps"
        bench.setpoint = SETPOINTS[kind](bench.random)
        bench.dropout = DROPOUTS["0.3 s in every 4" if segment % 3 == 2 else "none"]
        if bench.run(min(seconds, 300)).latched:
            break
    return bench


def run_cases(cases, measure_turn, healthy_runs, fault_count, seed) -> NoReturn:
    """Fail if a faulty robot makes a full turn, or if a healthy one is stopped.

    Args:
        cases: Tuples whose fifth item is the sensor fault. `fault_count` of them are sampled.
        measure_turn: Takes a case and a seed, and returns the turn after the fault, rad.
        healthy_runs: Yields a description and a finished simulation for each run without faults.
    """
    failures, max_turns, healthy_count = [], defaultdict(float), 0
    selected = Random(seed).sample(cases, min(fault_count, len(cases)))
    for index, case in enumerate(selected):
        turn = measure_turn(case, seed * len(cases) + index)
        max_turns[case[4]] = max(max_turns[case[4]], turn)
        if turn > math.tau:
            failures.append(f"{case}: turned {turn:.1f} rad")
    for description, bench in healthy_runs:
        healthy_count += 1
        if bench.latched:
            failures.append(f"{description}: at {bench.time:.0f} s {bench.guard.status}")
    rows = [f"{name:<32} max turn {math.degrees(turn):4.0f}°" for name, turn in max_turns.items()]
    report_and_exit([*rows, f"{len(selected)} faults, {healthy_count} healthy runs"], failures)


def generate_healthy_runs(hours, seed):
    for index, (name, file, mode) in enumerate(HEALTHY_CASES if hours else []):
        seconds = 3600 * hours / (1 if mode == "pid" else 6)
        yield (
            f"{name}, {file}, {mode}",
            simulate_healthy_run(name, file, mode, seconds, seed + index),
        )


def main(faults: int = 2000, hours: float = 1.0, seed: int = 0):
    """Fail if a faulty robot makes a full turn, or if a healthy one is stopped."""
    run_cases(CASES, measure_fault_turn, generate_healthy_runs(hours, seed), faults, seed)
