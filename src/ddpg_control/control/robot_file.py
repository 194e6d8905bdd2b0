"""Reads a robot file of any kind: a ground robot's, a joint's or an arm's."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.control.robot import CAR_FILE, Robot
from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.errors import InputError
from ddpg_control.files import MAX_YAML_BYTES, read_bytes, read_yaml

POOR_FIT_COMMENT = re.compile(r"^[ \t]*#[ \t]*(Poor fit:[^\r\n]*)", re.MULTILINE)
"""The header line with which `identify` and `autotune` mark a model that is not to be used."""


def _select_robot_class(values: dict[str, object]) -> type[Robot | JointRobot | ArmRobot]:
    if "joints" in values:
        return ArmRobot
    return JointRobot if "joint" in values else Robot


def _parse_robot(values: object) -> object:
    return _select_robot_class(values).parse(values, "") if isinstance(values, dict) else values


AnyRobot = Annotated[Robot | JointRobot | ArmRobot, BeforeValidator(_parse_robot)]
"""As the type of a setting, it reports only the errors of the selected class."""


def load_robot(path: Path | None = None) -> AnyRobot:
    """Read `path`, by default the car's. Raises `InputError`, naming the file and invalid key."""
    return _select_robot_class(read_yaml(path or CAR_FILE)).load(path)


def require_good_fit(path: Path) -> None:
    """Check that a robot file of any kind is not marked as a poor fit.

    Raises:
        InputError: The file has the mark, or cannot be read. The message says how to continue.
    """
    text = read_bytes(path, MAX_YAML_BYTES).decode("utf-8-sig", "replace")
    if mark := POOR_FIT_COMMENT.search(text):
        raise InputError(
            f"{path} is marked as a poor fit: '{mark[1]}' Record a better log with 'ddpg-control "
            "launch control sim:=false robot:=FILE scenario:=excite bag:=DIRECTORY', which accepts "
            "this file, and fit it again. If you have verified the model's values in another way, "
            "delete the '# Poor fit:' line."
        )
