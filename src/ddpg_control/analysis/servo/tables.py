"""Tables of an arm's errors, shared by the terminal and the HTML page."""

from collections.abc import Sequence

import numpy as np

from ddpg_control.analysis.servo.error_split import CAUSES, SAG, JointError, compute_rms
from ddpg_control.analysis.tables import Cell, Table
from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.text import escape_controls

DISPLAY_UNITS = {"rad": (1000, "mrad"), "m": (1000, "mm")}
CAUSE_LABELS = {cause: cause.replace("_", " ") for cause in CAUSES}


def get_display_unit(unit: str) -> tuple[int, str]:
    """The factor from `unit` to the unit in which errors are shown, and that unit's name."""
    return DISPLAY_UNITS.get(unit, (1, unit))


def format_distance(value: float, unit: str) -> str:
    factor, symbol = get_display_unit(unit)
    return f"{factor * value:z.{1 if abs(factor * value) >= 1 else 2}f} {symbol}"


def build_cause_table(joints: Sequence[JointError], has_offsets: bool) -> Table:
    """With `has_offsets`, the commands differ from the references, so there are two errors."""
    rows = []
    for joint in joints:
        errors = [joint.tracking_error, joint.servo_error][: 1 + has_offsets]
        fractions = joint.fractions.values()
        rows.append(
            [
                Cell(escape_controls(joint.name)),
                *(Cell(format_distance(compute_rms(error), joint.unit)) for error in errors),
                *(Cell(f"{x:z.0%}", "best" * (x == max(fractions) > 0)) for x in fractions),
            ]
        )
    header = ["Joint", "RMS error", "Servo error"][: 2 + has_offsets]
    title = f"Tracking error, and the causes of {'the servo error' if has_offsets else 'it'}"
    return Table(title, [*header, *map(str.capitalize, CAUSE_LABELS.values())], rows)


def build_value_table(joints: Sequence[JointError]) -> Table:
    rows = []
    for joint in joints:
        max_error = np.abs(joint.tracking_error).max()
        sag = compute_rms(joint.parts[CAUSES.index(SAG)])
        texts = [format_distance(value, joint.unit) for value in (max_error, sag)]
        if model := joint.model:
            texts.append(f"{1000 * (model.lag_s + model.delay_s):.0f} ms")
            texts += [format_distance(x, joint.unit) for x in (model.dead_band, model.backlash)]
        rows.append([Cell(text) for text in (escape_controls(joint.name), *texts, *"–––")][:6])
    header = ["Joint", "Max error", "RMS sag", "Lag", "Dead band", "Backlash"]
    return Table("Size of each effect", header, rows)


def build_rewrite_table(robot: ArmRobot, controller_name: str, *columns: np.ndarray) -> Table:
    """`columns` are the RMS errors of the plan and of the rewritten plan, and the max offsets."""
    rows = [
        [Cell(escape_controls(joint.name)), *(Cell(format_distance(x, joint.unit)) for x in values)]
        for joint, *values in zip(robot.joints, *columns, strict=True)
    ]
    header = ["Joint", "As planned", f"With {controller_name}", "Max offset"]
    return Table("RMS error that the model predicts", header, rows)
