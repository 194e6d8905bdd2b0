"""The final report of a campaign."""

from collections.abc import Iterable, Sequence
from typing import NoReturn

import typer


def report_and_exit(summary: Iterable[str], failures: Sequence[str]) -> NoReturn:
    """Print the lines of `summary` and the `failures`, and exit with 1 if there are any."""
    print(*summary, f"{len(failures)} failures", *failures, sep="\n")
    raise typer.Exit(bool(failures))
