"""The guard's state, and its text on `guard/active`."""

from enum import Enum, auto
from typing import NamedTuple, Self

POLICY, EXCITE, FOLLOW = "ddpg", "excite", "follow"
"""The learned controller, the open-loop excitation, and the follower of velocity commands."""


class State(Enum):
    IDLE = auto()
    """There is no setpoint."""
    DRIVING = auto()
    """The selected controller is active."""
    TAKEN_OVER = auto()
    """The fallback is active, because the policy failed."""
    STOPPED = auto()
    """Stopped until the cause clears."""
    LATCHED = auto()
    """Stopped until a user releases it through `guard/estop`."""


class Status(NamedTuple):
    """The guard's state. `str(status)` is its text, and `Status.parse` reads that back.

    | State      | Text                           |
    |------------|--------------------------------|
    | IDLE       | `idle`                         |
    | DRIVING    | `CONTROLLER`                   |
    | TAKEN_OVER | `CONTROLLER: takeover: REASON` |
    | STOPPED    | `stopped: REASON`              |
    | LATCHED    | `stopped: latched: REASON`     |
    """

    state: State
    controller: str = ""
    """The active controller; empty if there is none."""
    reason: str = ""

    @property
    def is_driving(self) -> bool:
        return self.state in (State.DRIVING, State.TAKEN_OVER)

    @property
    def is_stopped(self) -> bool:
        return self.state in (State.STOPPED, State.LATCHED)

    def __str__(self) -> str:
        fields = {
            State.IDLE: ["idle"],
            State.DRIVING: [self.controller],
            State.TAKEN_OVER: [self.controller, "takeover"],
            State.STOPPED: ["stopped"],
            State.LATCHED: ["stopped", "latched"],
        }[self.state]
        return ": ".join([*fields, self.reason] if self.reason else fields)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse a message of `guard/active`. An unreserved first field is a controller's name."""
        first, _, rest = (part.strip() for part in text.partition(":"))
        second, _, reason = (part.strip() for part in rest.partition(":"))
        if first == "idle":
            return cls(State.IDLE, reason=rest)
        if first == "stopped" and second == "latched":
            return cls(State.LATCHED, reason=reason)
        if first == "stopped":
            return cls(State.STOPPED, reason=rest)
        if second == "takeover":
            return cls(State.TAKEN_OVER, first, reason)
        return cls(State.DRIVING, first, rest)


IDLE = Status(State.IDLE)
NO_BASE = Status(State.STOPPED, reason="no base subscribes to the commands")
SHUTTING_DOWN = Status(State.STOPPED, reason="shutting down")
