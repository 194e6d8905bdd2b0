"""The options that select a recording's signals, for `identify`, `analyze` and `autotune`.

A command declares them all, and passes them to `recordings.signals.SignalOptions` in this order.
"""

from typing import Annotated

import typer


def _make_option(name: str, text: str, metavar: str = "NAME") -> object:
    return typer.Option(name, help=text, metavar=metavar, rich_help_panel="What to read")


Value = Annotated[
    str | None,
    _make_option(
        "--value",
        text="The measured heading or position: a CSV column, a topic, or a field such as "
        "/joint_states.position[elbow]. Each signal is found unless you name it.",
    ),
]
Command = Annotated[
    str | None,
    _make_option("--command", text="The command: a column, topic or field."),
]
Setpoint = Annotated[
    str | None,
    _make_option("--setpoint", text="The setpoint: a column, topic or field."),
]
Rate = Annotated[str | None, _make_option("--rate", text="The measured yaw rate or velocity.")]
Speed = Annotated[str | None, _make_option("--speed", text="The commanded forward speed, m/s.")]
Time = Annotated[
    str | None,
    _make_option("--time", text="The time: a CSV column, or a field to use as a bag's stamps."),
]
From = Annotated[
    float | None, _make_option("--from", text="Skip this much of the recording.", metavar="SECONDS")
]
To = Annotated[
    float | None,
    _make_option("--to", text="Stop this long after the recording's start.", metavar="SECONDS"),
]
