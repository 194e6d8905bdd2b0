"""A study's progress and remaining time: a bar on a terminal, or lines in a log."""

import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Self

import rich.progress
from rich.console import Console
from rich.text import Text

from ddpg_control.studies.sweep.plan import Group, Plan
from ddpg_control.studies.sweep.results import Study
from ddpg_control.text import escape_controls

LOG_INTERVAL_S = 60.0


def _compute_budgets(plan: Plan) -> list[int]:
    """Each group's budget, in episodes if every variant limits them and otherwise in steps."""
    uses_episodes = all(variant.episodes for variant in plan.variants)
    return [
        len(seeds) * ((uses_episodes and variant.episodes) or variant.settings["steps"])
        for _, variant, seeds in plan.groups
    ]


class Progress:
    """Progress is measured against the budget, so a run that stops early shortens the estimate."""

    def __init__(self, study: Study, pending: Sequence[Group]) -> None:
        self._budgets = _compute_budgets(study.plan)
        self._total = sum(self._budgets)
        self._remaining = {group.number: float(self._budgets[group.number]) for group in pending}
        self._reported: set[int] = set()
        self._work_done, self._start_time = 0.0, time.monotonic()
        self._last_log_time = self._start_time
        self._console = Console(stderr=True, soft_wrap=True)
        columns = rich.progress.BarColumn(), rich.progress.TextColumn("{task.description}")
        self._bar = rich.progress.Progress(
            *columns, console=self._console, disable=not self._console.is_terminal, transient=True
        )
        self._task = self._bar.add_task("starting workers", total=self._total)
        group_count = len(self._budgets)
        self._print(f"{study.directory}: {len(pending)} of {group_count} groups of seeds to run")

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def _print(self, line: str) -> None:
        self._console.print(Text(escape_controls(line)))
        self._last_log_time = time.monotonic()

    def _format_status(self) -> str:
        remaining = sum(self._remaining.values())
        text = f"{1 - remaining / self._total:.0%} done"
        if not (self._work_done > 0 and remaining):
            return text
        seconds = (time.monotonic() - self._start_time) * remaining / self._work_done
        return f"{text}, about {timedelta(seconds=round(seconds))} left"

    def update(self, group: Group, fraction: float) -> None:
        """Record that `group` has used `fraction` (0 to 1) of its budget."""
        remaining = (1 - fraction) * self._budgets[group.number]
        if group.number in self._reported:  # The first report includes checkpointed work.
            self._work_done += self._remaining[group.number] - remaining
        self._reported.add(group.number)
        self._remaining[group.number] = remaining
        completed = self._total - sum(self._remaining.values())
        self._bar.update(self._task, completed=completed, description=self._format_status())
        is_log_due = time.monotonic() - self._last_log_time > LOG_INTERVAL_S
        if is_log_due and not self._console.is_terminal:
            self.log_event(group, f"is at {fraction:.0%}")

    def log_event(self, group: Group, message: str) -> None:
        variant, seeds = group.variant, f"seeds {group.seeds[0]}-{group.seeds[-1]}"
        self._print(f"{variant.task}, {variant.label}, {seeds} {message} ({self._format_status()})")
