"""Reads joint limits from a URDF."""

import math
from pathlib import Path
from xml.etree import ElementTree

from ddpg_control.errors import InputError
from ddpg_control.files import read_bytes

MAX_URDF_BYTES = 16 * 2**20
UNITS = {"revolute": "rad", "continuous": "rad", "prismatic": "m"}


def read_urdf_limits(path: Path) -> dict[str, dict[str, object]]:
    """Return the `unit`, `range` and `max_velocity` that `path` gives for each movable joint.

    A limit that is absent or zero is omitted.

    Raises:
        InputError: The file is unreadable, is not a URDF, or has a limit that is not a number.
    """
    try:
        root = ElementTree.fromstring(read_bytes(path, MAX_URDF_BYTES).lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{path}: not valid XML: {error}") from error
    if root.tag != "robot":
        raise InputError(f"{path}: not a URDF: its root element is <{root.tag}>, not <robot>")
    joints = [joint for joint in root.findall("joint") if joint.get("type") in UNITS]
    return {joint.get("name", ""): _read_joint(joint, path) for joint in joints}


def _read_joint(joint: ElementTree.Element, path: Path) -> dict[str, object]:
    limit = joint.find("limit")
    texts = [
        "0" if limit is None else limit.get(key, "0") for key in ("lower", "upper", "velocity")
    ]
    try:
        lower, upper, velocity = map(float, texts)
    except ValueError as error:
        raise InputError(
            f"{path}: a limit of joint '{joint.get('name')}' is not a number: {texts}. "
            "If this is a xacro file, expand it first: xacro FILE > arm.urdf"
        ) from error
    values: dict[str, object] = {"unit": UNITS[joint.attrib["type"]]}
    if joint.get("type") != "continuous" and -math.inf < lower < upper < math.inf:
        values["range"] = (lower, upper)
    if 0 < velocity < math.inf:
        values["max_velocity"] = velocity
    return values
