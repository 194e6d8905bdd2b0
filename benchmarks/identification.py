"""The accuracy of `identify`: `python -m benchmarks.identification [DATA]`.

DATA is the directory of public recordings that the tests use. Without it, only the simulated
robots are fitted.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.random_logs import write_log
from ddpg_control.analysis.scoring import run_step_test
from ddpg_control.errors import InputError
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.recordings.signals import SignalOptions
from ddpg_control.tuning.identify.procedure import identify_recording
from ddpg_control.tuning.tuner import tune_gains

SEEDS = range(2000, 2100)
"""The method was developed on seeds under 2000."""
RECORDINGS = (
    "bags/tb3_real_teleop",
    "bags/neato_sim_square",
    *(f"nav2/tb3_dwb/rec_{number}.db3" for number in (5, 11, 21)),
    "logs/warthog.csv",
    "logs/husky.csv",
)


def print_interval_coverage() -> None:
    """Print how often each stated interval contains the true value. A refusal is a miss."""
    names = ("gain", "lag_s", "delay_s", "accel_limit", "dead_band")
    hits: dict[str, list[bool]] = {name: [] for name in (*names, "all at once")}
    seconds, poor_count = [], 0
    for seed in SEEDS:
        with TemporaryDirectory() as directory:
            true_model, start_time = (
                write_log(log := Path(directory, "log.csv"), seed),
                time.process_time(),
            )
            try:
                fit = identify_recording(log, SignalOptions(), "robot")
            except InputError as error:
                print(f"Seed {seed}: {error}")
                for name in (*names[:3], "all at once"):
                    hits[name].append(False)
                continue
        seconds.append(time.process_time() - start_time)
        poor_count += bool(fit.fit_warnings)
        values = fit.values
        is_covered = {
            name: abs(values[name] - getattr(true_model, name)) <= values["uncertainty"][name]
            for name in names
            if getattr(true_model, name) and values["uncertainty"][name]
            if name != "accel_limit" or name not in fit.undetermined
        }
        for name, hit in (*is_covered.items(), ("all at once", all(is_covered.values()))):
            hits[name].append(hit)
    print(*(f"{name}: {sum(each)} of {len(each)}" for name, each in hits.items()), sep="\n")
    print(
        f"{poor_count} poor; CPU time {np.median(seconds):.2f} s median, "
        f"{max(seconds):.2f} s at most"
    )


def print_recording_fits(data: Path) -> None:
    for name in RECORDINGS:
        start_time = time.process_time()
        fit = identify_recording(data / name, SignalOptions(), "robot")
        values, uncertainty = fit.values, fit.values["uncertainty"]
        fitted = (
            f"{key} {values[key]:.2f} ± {uncertainty[key]:.2f}" for key in list(uncertainty)[:3]
        )
        print(
            f"{name}: {fit.headline} {', '.join(fitted)}; {len(fit.trace.outliers)} left out; "
            f"held out {fit.errors['holdout_error_deg']:.2f}°; "
            f"{time.process_time() - start_time:.1f} s"
        )


def print_segment_transfer(log: Path, length_s: int, stride_s: int) -> None:
    """Tune on each segment of `log` that fits well, and run the step test on every fit."""
    starts = np.arange(0, 721 - length_s, stride_s)
    fits = [
        identify_recording(log, SignalOptions(start_s=s, end_s=s + length_s), "robot")
        for s in starts
    ]
    loops = [find_loop(robot=fit.robot) for fit in fits]
    good_indices = np.flatnonzero([not fit.fit_warnings for fit in fits])
    print(f"Of {len(fits)} segments of {length_s} s, those from {starts[good_indices]} s fit well.")
    for tuned_index in good_indices:
        gains = tune_gains(loops[tuned_index])
        runs = (run_step_test(loop, loop.create_baselines(gains)["pid"], "pid") for loop in loops)
        overshoots = np.array([run.summary.overshoot_pct for run in runs])
        print(
            f"The PID tuned from {starts[tuned_index]} s overshoots by "
            f"{overshoots[good_indices].max():.0f}% on the good fits, "
            f"and by {overshoots.max():.0f}% on any."
        )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print_recording_fits(Path(sys.argv[1]))
        print_segment_transfer(Path(sys.argv[1], "logs", "warthog.csv"), length_s=60, stride_s=30)
        print_segment_transfer(Path(sys.argv[1], "logs", "warthog.csv"), length_s=360, stride_s=120)
    print_interval_coverage()
