"""Reports a run's progress: a progress bar, a TensorBoard log and a learning curve."""

import json
import sys
from pathlib import Path
from typing import Self

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from ddpg_control.files import write_atomic
from ddpg_control.learning.runs.evaluation import Score
from ddpg_control.learning.runs.history import History
from ddpg_control.learning.runs.learning_curve import Series, render_svg
from ddpg_control.learning.runs.run_directory import CURVE_FILE, FORMAT, PROGRESS_FILE
from ddpg_control.learning.runs.tensorboard import SummaryWriter


class ProgressLog:
    """If stderr is not a terminal, a line for each evaluation replaces the progress bar."""

    def __init__(self, directory: Path, history: History, total_steps: int) -> None:
        self._directory, self._history, self._total_steps = directory, history, total_steps
        self._logged_episodes, self._measure = history.episodes, "score"
        self._writer = SummaryWriter(str(directory / "tensorboard"), purge_step=history.steps + 1)
        console = Console(stderr=True)
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        self._bar = Progress(*columns, console=console, disable=not console.is_terminal)
        self._bar_id = self._bar.add_task("training", total=total_steps, completed=history.steps)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()
        self._writer.close()

    def report_round(self, score: Score | None) -> None:
        history = self._history
        for value in history.returns[self._logged_episodes :]:
            self._writer.add_scalar("training/return", value, history.steps)
        self._logged_episodes = history.episodes
        self._bar.update(self._bar_id, completed=history.steps)
        if score:
            self._measure = score.measure
            self._writer.add_scalar("evaluation/score", score.value, history.steps)
            self._bar.update(self._bar_id, description=f"{score.measure}: {score.value:.3g}")
            if self._bar.disable:
                progress = f"Step {history.steps}/{self._total_steps}"
                print(f"{progress}: {score.format_value()}", file=sys.stderr, flush=True)

    def write_curve(self) -> None:
        history = self._history
        progress = {
            "format": FORMAT,
            "returns": history.returns,
            "evaluations": history.evaluations,
        }
        write_atomic(self._directory / PROGRESS_FILE, json.dumps(progress))
        returns = list(enumerate(history.returns, 1))
        scores = [(record["steps"], record["score"]) for record in history.evaluations]
        return_series = Series("training episode", "return, with exploration", returns)
        score_series = Series("environment steps", self._measure, scores, has_markers=True)
        write_atomic(self._directory / CURVE_FILE, render_svg(return_series, score_series))
