"""The command that checks Nav2's parameters against a fitted robot."""

from dataclasses import asdict
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated

import typer

from ddpg_control.cli.common import Json, print_json
from ddpg_control.files import check_output_file, write_atomic
from ddpg_control.text import escape_controls

if TYPE_CHECKING:
    from ddpg_control.nav2.check import CheckResult

LINE_WIDTH = 100

app = typer.Typer()


@app.command("nav2")
def check_nav2_parameters(
    params: Annotated[Path, typer.Argument(help="A YAML file of Nav2 or of a drive controller.")],
    robot_path: Annotated[
        Path, typer.Option("--robot", help="The robot file, as `identify` writes it.")
    ],
    output_path: Annotated[
        Path | None, typer.Option("--out", help="A new file for the corrected copy.")
    ] = None,
    distro: Annotated[
        str | None,
        typer.Option(help="jazzy, lyrical, humble or kilted. [default: detected from the file]"),
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="follow:= runs between Nav2 and the base.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Correct Nav2's turning parameters for a fitted robot.

    Lists the values that the robot cannot follow, and with --out writes a corrected copy.
    """
    from ddpg_control.control.robot import Robot
    from ddpg_control.control.robot_file import require_good_fit
    from ddpg_control.nav2.check import check_parameters

    if output_path:
        check_output_file(output_path)
    robot = Robot.load(robot_path)
    require_good_fit(robot_path)
    result = check_parameters(params, robot, distro, follow)
    if output_path:
        write_atomic(output_path, result.corrected_text)
    if as_json:
        fields = asdict(result)
        del fields["corrected_text"], fields["gain_note"]
        print_json({**fields, "out": output_path})
        return
    _print_result(result)
    if output_path:
        print(escape_controls(f"Wrote {output_path}"))
    elif result.changes:
        print("Add --out FILE to write a corrected copy.")


def _print_paragraph(text: str, prefix: str = "") -> None:
    """Wrap `text`, with `prefix` on its first line and a hanging indent of that width."""
    indent = " " * len(prefix)
    print(fill(escape_controls(text), LINE_WIDTH, initial_indent=prefix, subsequent_indent=indent))


def _print_result(result: "CheckResult") -> None:
    from ddpg_control.nav2.document import format_value

    change_count = len(result.changes)
    notes = [note for note in result.notes if note != result.gain_note]
    if result.gain_note:
        _print_paragraph(result.gain_note)
        print()
    if change_count:
        subject = "value does" if change_count == 1 else "values do"
        print(f"{change_count} {subject} not suit this robot.\n")
    else:
        summary = f"No {'other ' * bool(result.gain_note)}value needs to change."
        print(summary + " See the notes." * bool(notes) + "\n")
    for change in result.changes:
        old = "no limit" if change.old is None else format_value(change.old)
        location = f"line {change.line}" if change.line else "not in the file"
        print(
            escape_controls(f"{change.parameter}: {old} -> {format_value(change.new)} ({location})")
        )
        _print_paragraph(change.reason, "    ")
    print(end="\n" * bool(change_count))
    for note in notes:
        _print_paragraph(note, "Note: ")
    _print_paragraph(f"Checked {', '.join(result.nodes)}, assuming ROS 2 {result.distro.title()}.")
