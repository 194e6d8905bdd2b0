"""Commands that tune the classical controllers and compare them with a policy."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ddpg_control.cli.common import (
    MAX_SEED,
    Json,
    OutputDirectory,
    RobotFile,
    load_and_describe_robot,
    print_json,
)
from ddpg_control.errors import InputError
from ddpg_control.files import check_output_file, create_output_directory

app = typer.Typer()


class Task(StrEnum):
    heading = "heading"
    joint = "joint"
    fetch_reach = "fetch_reach"


class Style(StrEnum):
    best = "best"
    fast = "fast"
    calm = "calm"


StyleOption = Annotated[
    Style, typer.Option(help="best: settle soonest. fast: rise soonest. calm: hardly overshoot.")
]
Ros2Control = Annotated[
    Path | None,
    typer.Option("--ros2-control", help="Also tune a joint's pid_controller, into this new file."),
]
Effort = Annotated[
    int, typer.Option(min=1, max=20, help="Search this many times as widely for the gains.")
]
Repeats = Annotated[
    int,
    typer.Option(min=1, max=20, help="Test gains this many times as often, to average out noise."),
]


@app.command()
def tune_pid(
    out: Annotated[Path, typer.Option(help="The new ROS parameter file.")] = Path("pid.yaml"),
    task: Annotated[
        Task | None, typer.Option(help="Which loop to tune. [default: the robot's]")
    ] = None,
    robot_file: RobotFile = None,
    style: StyleOption = Style.best,
    effort: Effort = 1,
    repeats: Repeats = 1,
    seed: Annotated[int, typer.Option(min=0, max=MAX_SEED, help="The search's random seed.")] = 0,
    ros2_control: Ros2Control = None,
    as_json: Json = False,
) -> None:
    """Tune the PID and the braking-curve controller."""
    from rich.console import Console

    from ddpg_control.analysis.report import print_summary
    from ddpg_control.control.gains_file import save_gains
    from ddpg_control.control.robot_file import require_good_fit
    from ddpg_control.loops.catalogue import find_loop
    from ddpg_control.text import escape_controls
    from ddpg_control.tuning.comparison import describe_gains, list_refusals
    from ddpg_control.tuning.worker_process import start_worker_process
    from ddpg_control.workflows.tune_pid import tune_and_test

    loop = find_loop(task, load_and_describe_robot(robot_file) if robot_file else None)
    if style is not Style.best and not loop.robot:
        raise InputError(f"--style is for a robot file's loop, and does not apply to '{loop.name}'")
    if ros2_control and check_output_file(ros2_control).resolve() == out.resolve():
        raise InputError("--ros2-control and --out must be different files")
    if ros2_control and robot_file:
        require_good_fit(robot_file)  # Its parameter file cannot carry the poor-fit flag.
    check_output_file(out)
    with start_worker_process() as executor, Console(stderr=True).status("Tuning"):
        tuner_arguments = seed, effort, style, repeats
        gains, runs, tuning = tune_and_test(loop, executor, *tuner_arguments, bool(ros2_control))
    save_gains(check_output_file(out), gains, loop.classical_node)
    descriptions, extra_fields = describe_gains(gains), dict[str, object]()
    if tuning and tuning.refusal:
        raise InputError(f"wrote {out}, but {tuning.refusal}")
    if ros2_control and tuning:
        tuning.save(check_output_file(ros2_control))
        runs.append(tuning.run)
        descriptions[tuning.run.name] = " ".join(
            [escape_controls(f"in {ros2_control}."), *tuning.run.findings]
        )
        extra_fields = {"ros2_control": {"file": ros2_control, **tuning.to_json()}}
    if as_json:
        results = {run.name: run.summary.to_json() for run in runs}
        print_json({"gains": gains.model_dump(), **results, "file": out, **extra_fields})
        return
    print(escape_controls(f"Wrote the tuned gains to {out}"))
    for run in runs:
        print(f"  {run.label}: {descriptions[run.name]}")
    print()
    print_summary(runs)
    for run in runs:
        for fault in run.summary.faults:
            print(f"In this test, {run.phrase} {fault}.")
    for finding in list_refusals(gains):
        print(finding)


@app.command("compare")
def compare_controllers(
    robot_file: RobotFile = None,
    policy: Annotated[Path | None, typer.Option(help="A policy. [default: the car's]")] = None,
    pid: Annotated[
        Path | None, typer.Option(help="A gains file. [default: the car's, or tuned now]")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=MAX_SEED, help="The sensor noise's seed.")] = 0,
    out: OutputDirectory = None,
    as_json: Json = False,
) -> None:
    """Compare the controllers in a simulated step test.

    Tests the PID, the braking-curve controller and a policy, beside the time-optimal limit.
    """
    from rich.console import Console

    from ddpg_control.analysis.report import print_report, write_report
    from ddpg_control.text import escape_controls
    from ddpg_control.tuning import comparison

    robot = load_and_describe_robot(robot_file)
    directory = out and create_output_directory(out, "compare")
    with Console(stderr=True).status("Comparing"):
        result = comparison.run_comparison(robot, policy, pid, seed)

    def save_report(directory: Path) -> Path:
        title = escape_controls(f"Simulated step test: {robot.name}")
        return write_report(directory, result.runs, result.limit, title=title)

    if as_json:
        print_json({**result.to_json(), "report": directory and save_report(directory)})
        return
    print_report(result.runs, result.limit)
    print(
        escape_controls(
            f"Report: {save_report(directory or create_output_directory(None, 'compare'))}"
        )
    )
