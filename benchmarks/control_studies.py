"""Common to the control studies: resumable results, the baselines and the latency test."""

import json
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from ddpg_control.analysis.run import Run
from ddpg_control.analysis.summary import Summary
from ddpg_control.control.controller import Controller
from ddpg_control.loops.loop import Loop
from ddpg_control.tuning.tuner import tune_gains

Result = dict[str, object]


def build_controllers(loop: Loop) -> dict[str, Controller]:
    """Tune the PID and the braking curve with the default options. A refused one is left out."""
    gains = tune_gains(loop)
    return {name: loop.create_baselines(gains)[name] for name in loop.list_baselines(gains)}


def run_latency_test(loop: Loop, controller: Controller, latency_ms: int) -> Summary:
    """Run the step test three times, on plants with `latency_ms` more delay than the model."""
    trials = [
        trial.with_strict_latency(latency_ms / 1000)
        for repeat in range(3)
        for trial in loop.list_trials(latency_ms + (repeat << 48))
    ]
    return Run("", loop.simulate_responses(controller, trials), repeats=3).summary


def collect_results(
    path: Path, seeds: Iterable[int], measure_joint: Callable[[int], Result]
) -> list[Result]:
    """Return each seed's result. One that `path` lacks is measured, and appended as a JSON line."""
    lines = path.read_text().splitlines() if path.exists() else []
    stored, results = {row["seed"]: row for row in map(json.loads, lines)}, []
    for seed in seeds:
        if seed not in stored:
            start_s = time.process_time()
            stored[seed] = {"seed": seed} | measure_joint(seed)
            stored[seed]["cpu_s"] = round(time.process_time() - start_s, 1)
            with path.open("a") as file:
                print(json.dumps(stored[seed]), file=file)
        results.append(stored[seed])
    return results
