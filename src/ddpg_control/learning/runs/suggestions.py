"""What to try after a run that did not solve its task."""

import shlex
from pathlib import Path

from ddpg_control.learning.runs.training import Training

MIN_EVALUATIONS = 4
"""Fewer evaluations show no trend."""


def suggest_next_steps(training: Training, directory: Path) -> list[str]:
    """Return sentences that each end in options of `train`, the most specific first."""
    if training.config.is_random_baseline:
        return []
    history, diagnosis = training.histories[0], _diagnose_run(training)
    out = shlex.quote(str(directory))
    return [
        *([diagnosis] if diagnosis else []),
        f"Train for longer: --resume --out {out} --steps {2 * history.steps}",
        f"Results vary between seeds: --seed {history.seed + 1}",
    ]


def _diagnose_run(training: Training) -> str | None:
    config, history, goals = training.config, training.histories[0], training.task.goals
    if training.round_count < config.warmup_rounds:
        return f"The run ended in its warm-up: --set warmup_rounds={training.round_count // 2}"
    if goals and not (config.her or config.hierarchical):
        tolerance = "" if goals.tolerance else " --set goal.tolerance=DISTANCE"
        return f"Learn from the goals that were reached: --method {config.method}+her{tolerance}"
    if len(history.evaluations) < MIN_EVALUATIONS:
        return None
    if len({record["score"] for record in history.evaluations}) == 1:
        sparse_noise = config.sparse_noise if history.has_sparse_reward else None
        name, noise = ("sparse_noise", sparse_noise) if sparse_noise else ("noise", config.noise)
        sigma = max(2 * noise.sigma, 0.5)
        return f"The score never changed, so explore more: --set {name}.sigma={sigma:g}"
    if (best := history.best_evaluation) and best["steps"] <= history.steps / 2:
        return (
            f"The score peaked at step {best['steps']}, so lower the learning rates: --set "
            f"actor_rate={config.actor_rate / 3:.2g} --set critic_rate={config.critic_rate / 3:.2g}"
        )
    return None
