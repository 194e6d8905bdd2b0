"""The `autotune` command: from a recording of a robot to a verdict."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from ddpg_control.cli import recording_options as signal_options
from ddpg_control.cli.classical import Effort, Repeats, Ros2Control, Style, StyleOption
from ddpg_control.cli.common import (
    MAX_SEED,
    Device,
    Json,
    LimitsFile,
    OutputDirectory,
    Recordings,
    print_json,
)
from ddpg_control.cli.learn import Assignments, MethodName, ParamsFile, Steps, read_overrides
from ddpg_control.errors import InputError
from ddpg_control.files import check_output_file

if TYPE_CHECKING:
    from ddpg_control.workflows.autotune import AutotuneResult

app = typer.Typer()


@app.command("autotune")
def autotune_robot(
    recordings: Recordings,
    out: OutputDirectory = None,
    robot: LimitsFile = None,
    value: signal_options.Value = None,
    command: signal_options.Command = None,
    setpoint: signal_options.Setpoint = None,
    rate: signal_options.Rate = None,
    speed: signal_options.Speed = None,
    time: signal_options.Time = None,
    start_s: signal_options.From = None,
    end_s: signal_options.To = None,
    style: StyleOption = Style.best,
    effort: Effort = 1,
    repeats: Repeats = 1,
    ros2_control: Ros2Control = None,
    method: MethodName = None,
    steps: Steps = None,
    params: ParamsFile = None,
    assignments: Assignments = None,
    device: Device = None,
    seed: Annotated[int, Option(min=0, max=MAX_SEED, help="The random seed.")] = 0,
    as_json: Json = False,
) -> None:
    """From a recording, find the best controller for a robot.

    Runs identify, tune-pid, train and compare, and writes their files and one report.
    """
    from ddpg_control.control.robot_file import load_robot
    from ddpg_control.loops.catalogue import find_loop
    from ddpg_control.recordings.signals import SignalOptions
    from ddpg_control.workflows.autotune import AutotuneOptions, run_autotune
    from ddpg_control.workflows.servo.recording import read_arm_log

    choices = SignalOptions(value, command, setpoint, rate, speed, time, start_s, end_s)
    limits = load_robot(robot) if robot else None
    overrides = read_overrides(params, assignments or [], steps, device)
    if log := read_arm_log(recordings, choices, limits):
        from ddpg_control.workflows.servo import autotune, report

        if overrides or method or ros2_control or (style, repeats) != (Style.best, 1):
            raise InputError("of the tuning and training options, an arm takes --effort and --seed")
        tuned = autotune.autotune_arm(log, limits, out, seed, effort)
        if as_json:
            print_json(tuned.to_json())
        else:
            report.print_autotune(tuned.fit, tuned.comparison, tuned.directory)
        return
    search = seed, effort, style, repeats
    options = AutotuneOptions(choices, limits, *search, method, overrides, bool(ros2_control))
    if ros2_control:
        find_loop(robot=limits).create_ros2_control_spaces()  # Raises early unless it is a joint.
        check_output_file(ros2_control)
    result, extra_fields = run_autotune(recordings, out, options), {}
    tuning = result.ros2_control
    if ros2_control and tuning and not tuning.refusal:
        tuning.save(check_output_file(ros2_control))
        extra_fields = {"ros2_control": {"file": ros2_control, **tuning.to_json()}}
    if as_json:
        print_json(result.to_json() | extra_fields)
    else:
        _print_result(result, ros2_control)
    if tuning and tuning.refusal:
        raise InputError(f"wrote {result.directory}, but {tuning.refusal}")


def _print_result(result: "AutotuneResult", ros2_control: Path | None) -> None:
    from ddpg_control.analysis.report import print_notes, print_summary, print_verdict
    from ddpg_control.text import escape_controls
    from ddpg_control.workflows.autotune import AFTER_CHECK

    print_verdict(result.verdict)
    if not result.fit.fit_warnings:
        print(escape_controls(result.advice))
        print(*(f"  {escape_controls(command)}" for command in result.check_commands), "", sep="\n")
    if result.launch_command:
        print(AFTER_CHECK, f"  {escape_controls(result.launch_command)}", "", sep="\n")
    print_summary(result.comparison.runs, result.comparison.limit)
    quality = (
        f"The model is a {'poor' if result.fit.fit_warnings else 'good'} fit to the recording."
    )
    findings = [*result.fit.findings, *result.comparison.findings]
    print_notes(quality, {}, findings)
    if (tuning := result.ros2_control) and not tuning.refusal:
        message = escape_controls(
            f"Wrote gains for ros2_control's pid_controller to {ros2_control}."
        )
        print(message, *tuning.sentences, sep="\n  ", end="\n\n")
    print(escape_controls(f"Report: {result.directory / 'report.html'}"))
