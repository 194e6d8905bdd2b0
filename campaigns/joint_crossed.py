"""Every case on every kind of joint and robot file, with no ROS: `make faults` runs it."""

from collections import Counter
from itertools import product
from random import Random

import typer

from campaigns.joint_cases import CASES, Scenario, find_failures, is_observable
from tests.support.joints import ARM, create_joint, sample_joint

STEPS = (0.002, 0.01, 0.03, 0.1, 0.3, 0.8)
ELBOW = create_joint(ARM | {"model": ARM["model"] | {"delay_s": 0.01}})


def draw_scenario(seed, file):
    """Every ninth joint is the example elbow. The others are `sample_joint`'s eight kinds."""
    random = Random(seed)
    robot = sample_joint(seed - seed // 9) if seed % 9 else ELBOW
    step, mode = random.choice(STEPS) * random.choice((-1, 1)), random.choice(("pid", "braking"))
    return Scenario(robot, file, random.random(), step, mode, random.uniform(-1, 1), seed)


def format_counts(counts):
    return ", ".join(f"{count} {name}" for name, count in counts.items())


def main(
    joints: int = 18,
    first: int = 9000,
    only: str = "",
    files: str = "true,limits only,no gravity term",
    verbose: bool = False,
):
    """Print the failures of each case under each robot file, and exit with 1 if there are any."""
    cases = [case for case in CASES if any(part in case for part in only.split("|"))]
    counts = {(case, file): Counter() for case in cases for file in files.split(",")}
    for seed, file in product(range(first, first + joints), files.split(",")):
        scenario = draw_scenario(seed, file)
        if "gravity" in file and not getattr(scenario.robot.model, "gravity", 0):
            continue
        for case in cases:
            is_skipped = case == "excitation" and seed >= first + joints // 6
            if is_skipped or not is_observable(case, scenario):
                continue
            bench = CASES[case](scenario)
            is_latched, reason = bench.is_latched, bench.guard.status.reason
            failures = find_failures(case, bench)
            counts[case, file].update(
                ["runs", *["latched"] * is_latched, *["failed"] * bool(failures), *failures]
            )
            if verbose and failures:
                result = f"{failures} overrun {bench.max_overrun:.3f} {reason[:44]}"
                print(f"{case}/{file}/{seed} {scenario.robot.name} {result}", flush=True)
    for (case, file), count in counts.items():
        print(f"{case:<36}{file:<17}", format_counts(count))
    totals = sum(counts.values(), Counter())
    print(format_counts(totals))
    raise typer.Exit(bool(totals["failed"]))


if __name__ == "__main__":
    typer.run(main)
