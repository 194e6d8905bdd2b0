"""The commands that start the node graph."""

from textwrap import fill
from typing import Annotated

import typer

from ddpg_control.cli.common import MAX_SEED, Json, OutputDirectory, print_json
from ddpg_control.errors import InputError, create_unknown_name_error

app = typer.Typer()


@app.command("demo")
def run_demo_command(
    out: OutputDirectory = None,
    seed: Annotated[int, typer.Option(min=0, max=MAX_SEED, help="The training's random seed.")] = 0,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Steps to train for. [default: the task's]")
    ] = None,
    as_json: Json = False,
) -> None:
    """Train and compare controllers on the simulated car.

    Trains a policy over ROS topics, records it and a tuned PID on the step test, and reports.
    """
    from ddpg_control.analysis.report import print_summary, print_verdict
    from ddpg_control.analysis.verdict import judge_runs
    from ddpg_control.text import escape_controls
    from ddpg_control.workflows.demo import run_demo

    comparison, report = run_demo(out, seed, steps)
    if as_json:
        print_json({**comparison.to_json(), "report": report})
        return
    print_verdict(judge_runs(comparison.runs))
    print_summary(comparison.runs, comparison.limit)
    print(escape_controls(f"Report: {report}"))


@app.command("launch")
def launch_graph(
    kind: Annotated[str, typer.Argument(metavar="train|control", help="Which graph to start.")],
    pairs: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME:=VALUE]...", help="Launch arguments.")
    ] = None,
    show_args: Annotated[
        bool, typer.Option("--show-args", "-s", help="List the launch arguments, and exit.")
    ] = False,
) -> None:
    """Run the ROS 2 nodes, on a robot or in simulation.

    Starts the same nodes as train.launch.py or control.launch.py, without needing `ros2 launch`.
    """
    from ddpg_control.launcher import runner
    from ddpg_control.launcher.arguments import ARGUMENTS

    kind = kind.removesuffix(".launch.py")
    if kind not in ARGUMENTS:
        raise create_unknown_name_error("launch", kind, ARGUMENTS)
    if show_args:
        for name, default, description in ARGUMENTS[kind].list_declarations():
            label = f"{name + ':=' + default:<34}"
            print(fill(description, 100, initial_indent=label, subsequent_indent=" " * len(label)))
        return
    arguments = {}
    for pair in pairs or ():
        name, separator, value = pair.partition(":=")
        if not separator:
            raise InputError(f"'{pair}' is not a launch argument; write it as name:=value")
        arguments[name] = value
    raise typer.Exit(runner.run_launch(kind, arguments))
