"""Converts a `ProductError` into one message and an exit status."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ddpg_control.dependencies import report_missing_dependency
from ddpg_control.errors import ProductError


@contextmanager
def exit_on_error() -> Iterator[None]:
    try:
        with report_missing_dependency():
            yield
    except ProductError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
