"""The command delay, for simulators and estimators. These functions can be compiled."""

from collections.abc import Callable

MIN_FRACTION = 1e-6
"""A shorter fraction of a period is not simulated separately."""


def split_delay(delay_s: float, period: float) -> tuple[int, float]:
    """Return `delay_s` as whole periods and the remaining fraction of a period.

    With a result of (1, 0.25), the command of age 2 acts for the first quarter of a period, and the
    command of age 1 for the rest. The command that is sent at the start of the period has age 0.
    """
    delay_periods = delay_s / period + 1e-9
    return int(delay_periods), delay_periods - int(delay_periods)


def advance_period[Parameters, State, Command](
    step: Callable[[Parameters, State, Command, float], State],
    parameters: Parameters,
    state: State,
    older: Command,
    newer: Command,
    older_fraction: float,
    period: float,
) -> State:
    """Return `state` after one `period`, in whose first `older_fraction` `older` still acts."""
    if older_fraction < MIN_FRACTION or older == newer:
        return step(parameters, state, newer, period)
    state = step(parameters, state, older, older_fraction * period)
    return step(parameters, state, newer, (1 - older_fraction) * period)
