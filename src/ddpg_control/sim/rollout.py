"""The one function that closes a loop. Step tests, training, tuning and evaluation all call it."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, NamedTuple, Protocol


class TimeStep(NamedTuple):
    """An environment's state after one period."""

    observation: Any
    """The controller's input."""
    applied: Any = None
    """The command of the preceding period, after any limits."""
    truth: Any = None
    """The ground truth: an axis's true value, or whether a task has succeeded."""
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False

    @property
    def is_last(self) -> bool:
        return self.terminated or self.truncated


class Environment(Protocol):
    """One plant, or a batch of them, with its sensor, its limits and its reference."""

    current: TimeStep

    def step(self, command: Any) -> TimeStep:
        """Advance by one period, and return the new `current`."""
        ...


def generate_rollout(
    environment: Environment, control: Callable[[Any], Any], max_periods: int | None = None
) -> Iterator[TimeStep]:
    """Yield the current time step, then one a period, until `max_periods` or the episode's end."""
    yield environment.current
    for _ in count() if max_periods is None else range(max_periods):
        yield (step := environment.step(control(environment.current.observation)))
        if step.is_last:
            return
