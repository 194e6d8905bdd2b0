"""Validates a user's ROS parameter file, and assigns its values to the nodes of a launch."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ddpg_control.errors import InputError, create_unknown_name_error
from ddpg_control.launcher.settings import SETTINGS, get_parameter_names
from ddpg_control.ros_params import Section, read_sections
from ddpg_control.schema import Schema


def read_params(
    path: Path, running: Collection[str], namespace: str, sim: bool, gains: type[Schema] | None
) -> dict[str, dict[str, Any]]:
    """The file's parameters for each running node, under dotted names.

    Args:
        running: The names of the launch's nodes.
        gains: The schema of the loop's classical controllers, if it has any.

    Raises:
        InputError: A node or parameter is unknown, or nothing in the file is for this launch.
    """
    sections = read_sections(path)
    params: dict[str, dict[str, Any]] = {node: {} for node in running}
    names = {node: get_parameter_names(node, gains) for node in running}
    any_applied = False
    for section in sections:
        if section.node and section.node not in SETTINGS:
            if _applies_to(section, section.node, sections, namespace, sim):
                raise InputError(
                    f"{path}: {create_unknown_name_error('node', section.node, running)}"
                )
            continue
        nodes = [node for node in running if _applies_to(section, node, sections, namespace, sim)]
        any_applied |= bool(nodes)
        for name, value in section.values.items() if nodes else ():
            source, declared = f"{path}: {section.key}", {node: names[node] for node in nodes}
            for node in nodes if section.node else _find_owners(name, declared, source):
                if not (section.is_dump and SETTINGS[node].is_injected(name)):
                    params[node][name] = value
    if not any_applied:
        example = next((other.node for other in sections if other.node in running), "pid")
        raise InputError(
            f"{path}: sets parameters only for {', '.join(s.key for s in sections) or 'no node'}, "
            f"which this launch does not run; it runs {', '.join(running)} in the namespace "
            f"'{namespace}'. For a node in any namespace, write '/**/{example}'"
        )
    if any(values.get("use_sim_time") is True for values in params.values()):
        params = {node: values | {"use_sim_time": True} for node, values in params.items()}
    return params


def list_ignored_sections(
    path: Path, running: Collection[str], namespace: str, sim: bool
) -> Iterator[str]:
    """Yield a warning for each section that names a running node but is ignored, even in part."""
    sections = read_sections(path)
    for section in sections:
        if section.node is None or section.node not in running:
            continue
        if not _applies_to(section, section.node, sections, namespace, sim):
            yield f"{path}: '{section.key}' is for another namespace, and is not used"
        elif section.is_dump:
            launch_parameters = ", ".join(
                filter(SETTINGS[section.node].is_injected, section.values)
            )
            yield f"{path}: '{section.key}' is a dump; the launch arguments set {launch_parameters}"


def _applies_to(
    section: Section, node: str, sections: list[Section], namespace: str, sim: bool
) -> bool:
    """Match as rcl does. A simulated node with no section falls back to /sim's, then to /'s."""
    if section.matches(namespace, node):
        return True
    for candidate in (namespace, "/sim", "/") if sim else ():
        if any(other.node == node and other.matches(candidate, node) for other in sections):
            return section.node == node and section.matches(candidate, node)
    return False


def _find_owners(name: str, declared: dict[str, set[str]], source: str) -> list[str]:
    """The nodes that declare the parameter `name`, which was given under a wildcard."""
    group = name.partition(".")[0]
    owners = [node for node, names in declared.items() if group in names]
    if not owners:
        valid = sorted(set().union(*declared.values()))
        raise InputError(f"{source}: {create_unknown_name_error('parameter', group, valid)}")
    return owners
