"""Presents an arm's fit and the comparison of its controllers, on the terminal and as a page."""

import math
import shlex
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ddpg_control.analysis import plots
from ddpg_control.analysis.report import print_notes, print_table, print_verdict, render_page
from ddpg_control.analysis.servo.tables import get_display_unit
from ddpg_control.analysis.tables import Cell, Table
from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.files import write_atomic
from ddpg_control.loops.deployment import ROBOT_FILE
from ddpg_control.text import escape_controls
from ddpg_control.workflows.servo.comparison import CONDITIONS, ArmComparison
from ddpg_control.workflows.servo.identify import ArmIdentification

REPORT_FILE = "report.html"
MAX_PLOTTED_SAMPLES = 800
CONTROLLER_COLOURS = {"direct": plots.GREY, "feedforward": "#e0701a", "ddpg": plots.COLOURS["ddpg"]}
MODEL_COLOURS = {"linear": "#e0701a", "learned": plots.COLOURS["ddpg"]}
SIMULATION_NOTICE = (
    "The controllers' figures are simulated: none has run on your arm yet. For the first run, "
    "clear its workspace and keep its emergency stop in your hand."
)


def _list_units(robot: ArmRobot) -> list[tuple[int, str]]:
    return [get_display_unit(joint.unit) for joint in robot.joints]


def _build_error_table(title: str, robot: ArmRobot, errors: Mapping[str, np.ndarray]) -> Table:
    rows, units = [], _list_units(robot)
    for name, (factor, unit), values in zip(
        robot.names, units, np.transpose(list(errors.values())), strict=True
    ):
        cells = [Cell(f"{factor * x:.3g}", "best" * bool(x == min(values))) for x in values]
        rows.append([Cell(escape_controls(name)), Cell(unit), *cells])
    return Table(title, ["Joint", "Unit", *errors], rows, left_aligned=(0, 1))


def _build_fit_tables(fit: ArmIdentification) -> list[Table]:
    robot, rows = fit.robot, []
    for name, model, (factor, unit) in zip(
        robot.names, robot.model, _list_units(robot), strict=True
    ):
        times = (f"{1000 * each:.0f} ms" for each in (model.lag_s, model.delay_s))
        plays = (f"{factor * each:.1f} {unit}" for each in (model.dead_band, model.backlash))
        limit = model.acceleration_limit
        effects = f"{model.load_friction:.0%}", f"{limit:.3g}/s²" if limit else "none"
        coupled = ", ".join(dict.fromkeys(joint for term in model.sag for joint in term.angle))
        texts = name, f"{model.gain:.3f}", *times, *plays, *effects, coupled or "none"
        rows.append([Cell(escape_controls(text)) for text in texts])
    header = ["Joint", "Gain", "Lag", "Delay", "Dead band", "Backlash"]
    header += ["Load friction", "Accel. limit", "Sag depends on"]
    return [
        _build_error_table("RMS error on held-out motion, by model", robot, fit.errors),
        Table("Fitted values", header, rows, left_aligned=(0, 8)),
    ]


def _build_comparison_tables(robot: ArmRobot, comparison: ArmComparison) -> list[Table]:
    return [
        _build_error_table(
            f"RMS tracking error with {condition.replace('_', ' ')}",
            robot,
            {name: errors[index] for name, errors in comparison.errors.items()},
        )
        for index, condition in enumerate(CONDITIONS)
    ]


@plots.apply_style
def _plot_errors(
    robot: ArmRobot, traces: Mapping[str, np.ndarray], colours: Mapping[str, str]
) -> str:
    """Plot a panel for each joint. A trace is [step, joint]."""
    figure, panels = plots.create_panels(math.ceil(len(robot.joints) / 2), 2, 2.0)
    for panel in panels[len(robot.joints) :]:
        panel.set_visible(False)
    for joint, (factor, unit) in enumerate(_list_units(robot)):
        for name, colour in colours.items():
            values = factor * traces[name][:MAX_PLOTTED_SAMPLES, joint]
            panels[joint].plot(robot.period * np.arange(len(values)), values, color=colour)
        panels[joint].set_title(escape_controls(f"{robot.names[joint]}: error in {unit}, by s"))
    return plots.render_svg(figure)


def _format_launch_command(directory: Path) -> str:
    arguments = ["ddpg-control", "launch", "control", "sim:=false"]
    topic = "commands_topic:=/forward_position_controller/commands"
    return shlex.join([*arguments, f"robot:={directory.resolve() / ROBOT_FILE}", topic])


def write_page(path: Path, fit: ArmIdentification, comparison: ArmComparison | None = None) -> None:
    """Write the page of `identify` or, with `comparison`, of `autotune`."""
    robot, holdout = fit.robot, fit.holdout
    residuals = {
        name: holdout.flatten_scored(fit.predictions[name] - holdout.positions).T
        for name in MODEL_COLOURS
    }
    figure = _plot_errors(robot, residuals, MODEL_COLOURS)
    title, lines, command = "The arm's model", [fit.headline], None
    sections = [("The model on held-out motion", MODEL_COLOURS, figure, _build_fit_tables(fit))]
    if comparison:
        verdict = comparison.select_controller(robot.names)[1]
        title, lines = "Which controller to run", [*verdict.lines, *verdict.notes, *lines]
        figure = _plot_errors(robot, comparison.traces, CONTROLLER_COLOURS)
        tables = _build_comparison_tables(robot, comparison)
        sections.insert(0, ("Tracking a held-out reference", CONTROLLER_COLOURS, figure, tables))
        command = _format_launch_command(path.parent)
    page = render_page(
        "servo_fit.html",
        title=title,
        lines=lines,
        notice=SIMULATION_NOTICE,
        command=command,
        sections=sections,
        recording={"facts": fit.log.facts, "findings": fit.findings},
    )
    write_atomic(path, page)


def print_identification(fit: ArmIdentification) -> None:
    for table in _build_fit_tables(fit):
        print_table(table)
    print_notes(fit.headline, fit.log.facts, fit.findings)


def print_autotune(fit: ArmIdentification, comparison: ArmComparison, directory: Path) -> None:
    print_verdict(comparison.select_controller(fit.robot.names)[1])
    print(SIMULATION_NOTICE, escape_controls(f"  {_format_launch_command(directory)}"), sep="\n")
    for table in _build_comparison_tables(fit.robot, comparison):
        print_table(table)
    print_notes(fit.headline, {}, fit.findings)
    print(escape_controls(f"Report: {directory / REPORT_FILE}"))
