"""Options and output that several commands share."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from ddpg_control.control.robot_file import AnyRobot

MAX_SEED = 2**32 - 1

Recordings = Annotated[
    list[Path], typer.Argument(help="Bags or CSV files of the robot being driven.")
]
Recording = Annotated[Path, typer.Argument(help="A bag or CSV file of the robot being driven.")]
Device = Annotated[str | None, typer.Option(help="cpu or cuda. [default: cpu]")]
LimitsFile = Annotated[
    Path | None, typer.Option(help="A robot file with your limits. A joint needs one.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
RobotFile = Annotated[
    Path | None, typer.Option("--robot", help="A robot file. [default: the simulated car]")
]
OutputDirectory = Annotated[
    Path | None, typer.Option("--out", help="A new or empty directory. [default: one under runs/]")
]


def load_and_describe_robot(path: Path | None) -> "AnyRobot":
    """Load a robot file (the car's for None), and describe any MJCF model on stderr."""
    from ddpg_control.control.robot_file import load_robot
    from ddpg_control.loops.catalogue import find_loop
    from ddpg_control.text import escape_controls

    robot = load_robot(path)
    for line in filter(None, find_loop(robot=robot).describe_plant()):
        print(escape_controls(line), file=sys.stderr)
    return robot


def print_json(result: Mapping[str, object]) -> None:
    print(json.dumps(result, allow_nan=False, default=str))
