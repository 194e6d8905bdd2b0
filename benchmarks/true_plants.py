"""Runs `autotune` on one minute of log from each random true plant, and tests what it writes there.

    python -m benchmarks.true_plants RESULTS.jsonl [FIRST_SEED] [COUNT] [--second-minute]

A second run skips the seeds that RESULTS.jsonl holds. Logs and `autotune` directories are kept in
RESULTS/SEED. The PIDs tuned on the true plants are cached in `--baselines`, which studies can
share. A seed's family is its remainder modulo 6. Seeds under 1000 were used in development.
"""

import argparse
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import ddpg_control
from benchmarks.control_studies import Result, collect_results
from benchmarks.true_pid import create_pid, tune_for_steps, tune_for_tracking
from benchmarks.true_trials import (
    FAMILIES,
    Case,
    draw_case,
    evaluate_controller,
    evaluate_steps,
    evaluate_tracking,
    record_closed_loop,
    record_excitation,
    write_limits,
)
from ddpg_control.control.robot_file import POOR_FIT_COMMENT
from ddpg_control.errors import InputError
from ddpg_control.files import read_yaml
from ddpg_control.loops.deployment import ROBOT_FILE, VERDICT_FILE

CONTROLLER_NAMES = ("pid", "braking", "ddpg")
STAGES = ("first_minute", "second_minute")
MAX_REGRET = 1.1


def measure_baseline(case: Case) -> Result:
    """The step test of the PID tuned for steps, and the tracking of the one tuned for tracking."""
    step_gains = tune_for_steps(case)
    tracking_gains = tune_for_tracking(case, step_gains)
    return (
        {"family": case.family, "step_gains": step_gains, "tracking_gains": tracking_gains}
        | evaluate_steps(case, create_pid(case, step_gains))
        | evaluate_tracking(case, create_pid(case, tracking_gains))
    )


def measure_autotune(case: Case, logs: list[Path], limits: Path, output_directory: Path) -> Result:
    """Run `autotune`, and test each controller. Its `--json` output is saved beside the directory.

    A poor fit's mark is removed, so that its controllers are tested too. None is recommended.
    """
    shutil.rmtree(output_directory, ignore_errors=True)
    command = [sys.executable, "-m", "ddpg_control", "autotune", *logs, "--json"]
    command += ["--robot", limits, "--out", output_directory]
    start_s = sum(os.times()[2:4])
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    result: Result = {"autotune_cpu_s": round(sum(os.times()[2:4]) - start_s, 1)}
    if process.returncode == 2:
        return result | {"refusal": process.stderr[-1000:]}
    if process.returncode:
        raise RuntimeError(f"autotune exited with {process.returncode}:\n{process.stderr}")
    output_directory.with_suffix(".json").write_text(process.stdout)
    robot_file = output_directory / ROBOT_FILE
    text, mark_count = POOR_FIT_COMMENT.subn(r"# Overridden. \1", robot_file.read_text())
    robot_file.write_text(text)
    result["is_poor_fit"] = bool(mark_count)
    result["recommended"] = read_yaml(output_directory / VERDICT_FILE)["recommended"]
    for name in CONTROLLER_NAMES:
        try:
            controller = ddpg_control.load_controller(output_directory, name)
        except InputError as error:
            result["refusal"] = f"{name}: {error}"
        else:
            result[name] = evaluate_controller(case, controller)
    return result


def measure_seed(seed: int, root: Path, baselines: Path, has_second_minute: bool) -> Result:
    directory = root / str(seed)
    case = draw_case(FAMILIES[seed % len(FAMILIES)], seed, directory)
    (baseline,) = collect_results(baselines, [seed], lambda _: measure_baseline(case))
    limits = write_limits(case, directory / "limits.yaml")
    logs = [record_excitation(case, directory / "excitation.csv")]
    first = measure_autotune(case, logs, limits, directory / STAGES[0])
    result: Result = {"family": case.family, "baseline": baseline, STAGES[0]: first}
    if has_second_minute:
        result[STAGES[1]] = {"refusal": "the first minute gave no policy"}
        if "ddpg" in first:
            policy = ddpg_control.load_controller(directory / STAGES[0], "ddpg")
            logs.append(record_closed_loop(case, policy, directory / "policy.csv"))
            result[STAGES[1]] = measure_autotune(case, logs, limits, directory / STAGES[1])
    return result


def compute_regret(stage: Result) -> float | None:
    """The recommended controller's settling time over the shortest; None if none is recommended.

    Only controllers that keep every tolerance count as the shortest, if there are any.
    """
    if stage.get("recommended") not in stage:
        return None
    tested = [stage[name] for name in CONTROLLER_NAMES if name in stage]
    candidates = [each for each in tested if not each["faults"]] or tested
    return stage[stage["recommended"]]["settling_s"] / min(c["settling_s"] for c in candidates)


def _format_table_row(label: str, pairs: list[tuple[Result, Result]], plant_count: int) -> str:
    """`pairs` holds a controller's figures and the baseline's, for each plant that has both."""
    speedup = geometric_mean(base["settling_s"] / row["settling_s"] for row, base in pairs)
    ratio = geometric_mean(row["tracking_error"] / base["tracking_error"] for row, base in pairs)
    passed_count = sum(not row["faults"] for row, _ in pairs)
    unstable_count = sum(row["is_unstable"] for row, _ in pairs)
    tested = f"{len(pairs)} of {plant_count}"
    return (
        f"| {label} | {tested} | {speedup:.2f} | {passed_count} | {unstable_count} | {ratio:.2f} |"
    )


def print_stage_summary(results: list[Result], stage: str) -> None:
    print(f"\n{stage}: settling speed-up and tracking error against the true plant's PID\n")
    print("| Controller | Plants | Speed-up | Within tolerances | Unstable | Tracking error |")
    print("|---|---|---|---|---|---|")
    baselines = [(result["baseline"],) * 2 for result in results]
    print(_format_table_row("true plant's PID", baselines, len(results)))
    groups = [(name, name, results) for name in CONTROLLER_NAMES]
    groups += [(f"ddpg, {f}", "ddpg", [r for r in results if r["family"] == f]) for f in FAMILIES]
    for label, name, group in groups:
        if pairs := [(r[stage][name], r["baseline"]) for r in group if name in r[stage]]:
            print(_format_table_row(label, pairs, len(group)))

    stages = [result[stage] for result in results]
    regrets = [regret for regret in map(compute_regret, stages) if regret]
    print(
        f"\nA controller is recommended on {len(regrets)} of {len(results)} plants. It is within",
        f"{MAX_REGRET - 1:.0%} of the best on {sum(regret <= MAX_REGRET for regret in regrets)},",
        f"and its worst regret is {max(regrets, default=1):.2f}.",
        f"Poor fits: {sum(each.get('is_poor_fit', False) for each in stages)}.",
    )
    for result in results:
        if "refusal" in result[stage]:
            print(f"Refused, seed {result['seed']}: {result[stage]['refusal']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("first_seed", type=int, nargs="?", default=1002)
    parser.add_argument("count", type=int, nargs="?", default=24)
    parser.add_argument("--second-minute", action="store_true", help="Also refit on a policy's log")
    parser.add_argument("--baselines", type=Path, help="Default: baselines.jsonl beside RESULTS")
    options = parser.parse_args()
    measure = partial(
        measure_seed,
        root=options.results.with_suffix(""),
        baselines=options.baselines or options.results.with_name("baselines.jsonl"),
        has_second_minute=options.second_minute,
    )
    seeds = range(options.first_seed, options.first_seed + options.count)
    results = collect_results(options.results, seeds, measure)
    for stage in STAGES:
        if measured := [result for result in results if stage in result]:
            print_stage_summary(measured, stage)


if __name__ == "__main__":
    main()
