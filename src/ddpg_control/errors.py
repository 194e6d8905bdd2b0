"""The errors that are shown to the user as one message, and their exit statuses."""

from collections.abc import Iterable
from difflib import get_close_matches


class ProductError(Exception):
    """An error that is reported by its message, without a traceback."""

    exit_status = 1


class RunError(ProductError):
    """The input was valid, but the run failed."""


class InputError(ProductError, ValueError):
    """An invalid argument, parameter or file. The message names the cause and the fix."""

    exit_status = 2


def create_unknown_name_error(category: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a `name` that is not in `choices`, suggesting the closest match."""
    valid = list(choices)
    matches = get_close_matches(name, valid, n=1, cutoff=0.5)
    hint = f"did you mean '{matches[0]}'? " if matches else ""
    return InputError(f"unknown {category} '{name}': {hint}Valid: {', '.join(valid)}")
