"""Commands that read recordings."""

from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ddpg_control.cli import recording_options as signal_options
from ddpg_control.cli.common import (
    Json,
    LimitsFile,
    OutputDirectory,
    Recordings,
    print_json,
)
from ddpg_control.errors import InputError
from ddpg_control.files import check_output_file, create_output_directory

if TYPE_CHECKING:
    from ddpg_control.analysis.servo.report import ArmAnalysis

app = typer.Typer()


def _report_arm(analysis: "ArmAnalysis", directory: Path | None, as_json: bool) -> None:
    from ddpg_control.analysis.servo.report import print_analysis, write_analysis
    from ddpg_control.text import escape_controls

    directory = directory or (None if as_json else create_output_directory(None, "analyze"))
    report = directory and write_analysis(directory, analysis)
    if as_json:
        print_json({**analysis.to_json(), "report": report})
        return
    print_analysis(analysis)
    print(escape_controls(f"Report: {report}"))


@app.command("analyze")
def analyze_recordings(
    bags: Annotated[list[Path], typer.Argument(help="Bags, CSV files or LeRobot datasets.")],
    value: signal_options.Value = None,
    command: signal_options.Command = None,
    setpoint: signal_options.Setpoint = None,
    rate: signal_options.Rate = None,
    speed: signal_options.Speed = None,
    time: signal_options.Time = None,
    start_s: signal_options.From = None,
    end_s: signal_options.To = None,
    robot: Annotated[Path | None, typer.Option(help="A robot file, for its tolerances.")] = None,
    band: Annotated[
        float | None, typer.Option(help="The narrowest settling band; for a heading, in rad.")
    ] = None,
    band_pct: Annotated[float | None, typer.Option(help="Settling band, in % of the step.")] = None,
    overshoot: Annotated[
        float | None, typer.Option(help="Allowed overshoot, in % of the step.")
    ] = None,
    steady_error: Annotated[
        float | None, typer.Option(help="Allowed steady error, in the unit of --band.")
    ] = None,
    jitter: Annotated[
        float | None, typer.Option(help="Allowed standard deviation of the command at rest.")
    ] = None,
    out: OutputDirectory = None,
    as_json: Json = False,
) -> None:
    """Measure and compare controllers from their recordings.

    Reports step responses, tracking error, and the gain and lag from command to motion. For an
    arm, it splits each joint's error into lag, sag, dead band and backlash.
    """
    from ddpg_control.analysis.analyze import analyze_bag, name_bags, split_by_controller, to_json
    from ddpg_control.analysis.report import print_report, write_report
    from ddpg_control.analysis.requirements import apply_tolerances
    from ddpg_control.control.robot_file import load_robot
    from ddpg_control.control.tolerances import ToleranceSettings
    from ddpg_control.recordings.signals import SignalOptions
    from ddpg_control.text import escape_controls
    from ddpg_control.workflows.servo.recording import read_arm_log

    overrides = {"band": band, "band_pct": band_pct, "overshoot_pct": overshoot}
    overrides |= {"steady_error": steady_error, "jitter": jitter}
    limits = load_robot(robot) if robot else None
    tolerances = ToleranceSettings.parse(overrides, "tolerance")
    directory = out and create_output_directory(out, "analyze")
    choices = SignalOptions(value, command, setpoint, rate, speed, time, start_s, end_s)
    log, runs, arm_fields = read_arm_log(bags, choices, limits), [], {}
    # Without a robot file, one joint with a setpoint gets the metrics of its steps.
    if not log or (len(log.joint_names) == 1 and not limits):
        with suppress(InputError) if log else nullcontext():
            named = zip(bags, name_bags(bags), strict=True)
            runs = [analyze_bag(bag, choices, name, limits) for bag, name in named]
    has_setpoints = any(run.json_fields.get("setpoint_topic") for run in runs)
    if log and not (has_setpoints and len(runs) > 1):
        from ddpg_control.workflows.servo.analyze import analyze_arm, format_autotune_command

        analysis = analyze_arm(log, format_autotune_command(bags, choices, robot))
        if not has_setpoints:
            _report_arm(analysis, directory, as_json)
            return
        if analysis.next_command:
            runs[0].facts["As a position servo"] = analysis.lines[0]
            runs[0].facts["To tune it"] = analysis.next_command
            arm_fields = {"joints": analysis.to_json()["joints"]}
    split_by_controller(runs)  # Rejects bags of different tasks before their tolerances are merged.
    controller_runs = split_by_controller(runs := apply_tolerances(runs, limits, tolerances))
    title = "Step responses" if any(run.steps for run in runs) else "Recorded motion"
    directory = directory or (None if as_json else create_output_directory(None, "analyze"))
    report = directory and write_report(directory, controller_runs, title=title)
    if as_json:
        print_json({**to_json(runs), **arm_fields, "report": report})
        return
    print_report(controller_runs)
    print(escape_controls(f"Report: {report}"))


@app.command("identify")
def identify_robot(
    recordings: Recordings,
    out: Annotated[Path, typer.Option(help="The new robot file. Its plot goes beside it.")] = Path(
        "robot.yaml"
    ),
    robot: LimitsFile = None,
    value: signal_options.Value = None,
    command: signal_options.Command = None,
    setpoint: signal_options.Setpoint = None,
    rate: signal_options.Rate = None,
    speed: signal_options.Speed = None,
    time: signal_options.Time = None,
    start_s: signal_options.From = None,
    end_s: signal_options.To = None,
    as_json: Json = False,
) -> None:
    """Fit a model to a recording, and write a robot file."""
    from ddpg_control.control.robot_file import load_robot
    from ddpg_control.recordings.signals import SignalOptions
    from ddpg_control.text import escape_controls
    from ddpg_control.tuning.identify import output, procedure
    from ddpg_control.workflows.servo.recording import read_arm_log

    page = output.get_page_path(check_output_file(out))
    choices = SignalOptions(value, command, setpoint, rate, speed, time, start_s, end_s)
    limits = load_robot(robot) if robot else None
    if log := read_arm_log(recordings, choices, limits):
        from ddpg_control.workflows.servo import identify, report

        arm = identify.identify_arm(log, limits, escape_controls(out.stem))
        identify.save_arm(arm, out)
        report.write_page(page, arm)
        if as_json:
            print_json({**arm.to_json(), "robot": out, "report": page})
            return
        report.print_identification(arm)
        print(escape_controls(f"Wrote the robot file {out}, and a plot of the fit in {page}"))
        return
    with output.plot_on_no_fit(page):
        fit = procedure.identify_recording(recordings, choices, escape_controls(out.stem), limits)
    output.write_page(fit, page)
    output.write_robot(fit, out)
    if as_json:
        print_json({**fit.to_json(), "robot": out, "report": page})
        return
    output.print_result(fit)
    print(escape_controls(f"Wrote the robot file {out}, and a plot of the fit in {page}"))
