"""The entry point of identification."""

from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name

from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.control.robot import Robot
from ddpg_control.control.robot_file import AnyRobot
from ddpg_control.recordings.signals import SignalOptions
from ddpg_control.tuning.identify.result import IdentificationResult

PROCEDURES = {
    Robot.task: "ddpg_control.tuning.identify.turning.procedure:identify_turning",
    JointRobot.task: "ddpg_control.tuning.identify.joint.procedure:identify_joint",
}
"""By task. Only the selected one is imported. An arm has its own workflow."""


def identify_recording(
    paths: Path | Sequence[Path], choices: SignalOptions, name: str, limits: AnyRobot | None = None
) -> IdentificationResult:
    """Fit a parametric model to bags or CSV files of one robot.

    Args:
        name: The robot's name.
        limits: A robot file that selects the loop, and whose limits, period and tolerances are
            retained. By default, a heading model is fitted and the limits are measured.

    Raises:
        NoFitError: if the recording gives no model.
        InputError: if it cannot be read.
    """
    paths = [paths] if isinstance(paths, Path) else paths
    procedure = resolve_name(PROCEDURES[limits.task if limits else Robot.task])
    return procedure(paths, choices, name, limits)
