"""Reads ROS 2 parameter files, matching their sections to nodes as rcl does. Needs no ROS."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from ddpg_control.errors import InputError
from ddpg_control.files import read_yaml
from ddpg_control.schema import flatten_keys

SECTION = "ros__parameters"
RCLPY_OWN = ("start_type_description_service", "qos_overrides")
"""How the names begin of the parameters that rclpy gives every node."""


class Section(NamedTuple):
    """The parameters under one node name, which may hold the wildcards `*` and `**`."""

    key: str
    """The full node name, with a leading slash."""
    values: dict[str, Any]
    """Under dotted names."""

    @property
    def node(self) -> str | None:
        """The name's last part; None if that is a wildcard."""
        last = self.key.rpartition("/")[2]
        return None if last in ("*", "**") else last

    @property
    def is_dump(self) -> bool:
        """Whether `ros2 param dump` wrote it, so that it also lists what the launch had set."""
        return {"peers", "lockstep", "robot"} <= self.values.keys()

    def matches(self, namespace: str, node: str) -> bool:
        return matches_node(self.key, f"{namespace.rstrip('/')}/{node}")


def matches_node(key: str, full_name: str) -> bool:
    """In `key`, `*` stands for one part of the full name, and `**` for any number of parts."""
    if "*" not in key:
        return key == full_name
    wildcards = {"*": r"/[^/]+", "**": r"(/[^/]+)*"}
    parts = re.sub(r"(/\*\*)+", "/**", key).split("/")[1:]
    pattern = "".join(wildcards.get(part) or re.escape(f"/{part}") for part in parts)
    return re.fullmatch(pattern, full_name) is not None


def read_sections(path: Path) -> list[Section]:
    """A file's sections in order. Where two set one parameter of a node, the later one counts.

    Raises:
        InputError: The file is not a ROS parameter file.
    """
    return _list_sections(read_yaml(path), "", path)


def _list_sections(content: Any, key: str, path: Path) -> list[Section]:
    """As in ROS, a namespace may be a level of its own."""
    if not isinstance(content, dict) or (not key and SECTION in content):
        raise InputError(
            f"{path}: at '{key.rsplit('/', 1)[-1] or SECTION}': expected a node such as "
            f"'/**/pid:', then '{SECTION}:' (two underscores), then the parameters"
        )
    sections = []
    for name, body in content.items():
        if name == SECTION and isinstance(body, dict):
            values = {k: v for k, v in flatten_keys(body).items() if not k.startswith(RCLPY_OWN)}
            sections.append(Section(re.sub("/+", "/", key), values))
        else:
            sections += _list_sections(body, f"{key}/{str(name).strip('/')}", path)
    return sections
