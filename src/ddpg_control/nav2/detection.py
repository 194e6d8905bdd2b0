"""Infers from a parameter file the role of each node, the omitted nodes, and the distribution."""

import re
from enum import StrEnum, auto
from typing import NamedTuple

from ddpg_control.errors import create_unknown_name_error
from ddpg_control.nav2.editor import Distro, Findings
from ddpg_control.nav2.sections import NodeParameters, NodeSection, create_empty_section


class Role(StrEnum):
    """The kinds of node that have rules. Each value is that node's default name."""

    CONTROLLER_SERVER = auto()
    BEHAVIOR_SERVER = auto()
    RECOVERIES_SERVER = auto()
    VELOCITY_SMOOTHER = auto()
    DOCKING_SERVER = auto()
    FOLLOWING_SERVER = auto()
    MECANUM_DRIVE_CONTROLLER = auto()
    DIFF_DRIVE_CONTROLLER = auto()
    DRIVE_CONTROLLER = auto()


ROLE_PATTERNS = {
    Role.CONTROLLER_SERVER: r"controller_plugins|FollowPath\..*",
    Role.BEHAVIOR_SERVER: r"behavior_plugins|max_rotational_vel",
    Role.RECOVERIES_SERVER: r"recovery_plugins",
    Role.VELOCITY_SMOOTHER: r"smoothing_frequency|deadband_velocity|max_(accel|decel)",
    Role.DOCKING_SERVER: r"dock_plugins",
    Role.FOLLOWING_SERVER: r"search_by_rotating|desired_distance",
    Role.MECANUM_DRIVE_CONTROLLER: r"front_left_wheel_command_joint_name"
    r"|kinematics\.sum_of_robot_center_\w+",
    Role.DIFF_DRIVE_CONTROLLER: r"left_wheel_names|angular\.z\.has_velocity_limits",
    Role.DRIVE_CONTROLLER: r"angular\.z\.max_velocity",
}
"""The parameter names that identify a node under another name or a wildcard."""
DRIVE_ROLES = (Role.MECANUM_DRIVE_CONTROLLER, Role.DIFF_DRIVE_CONTROLLER, Role.DRIVE_CONTROLLER)
"""A node has at most one of these, the first that matches."""
DRIVE_TYPES = {
    "mecanum_drive_controller/MecanumDriveController": Role.MECANUM_DRIVE_CONTROLLER,
    "diff_drive_controller/DiffDriveController": Role.DIFF_DRIVE_CONTROLLER,
}
"""By the `type` that the controller manager's section declares."""
BRINGUP_ROLES = {
    Role.BEHAVIOR_SERVER: Distro.HUMBLE,
    Role.VELOCITY_SMOOTHER: Distro.HUMBLE,
    Role.FOLLOWING_SERVER: Distro.LYRICAL,
}
"""From that distribution on, Nav2's bringup starts the node even if the file has no section."""
FULL_STACK_NODES = ("bt_navigator", "planner_server")
"""A file with one of these is assumed to be Nav2's only parameter file."""
DISTRO_PATTERNS = {
    Distro.LYRICAL: r"path_handler_plugins=.*|.*\.(model_delay_\w+|primary_controller\.plugin)=.*"
    r"|.*\.use_dynamic_window=.*|.*\.motion_model=(diff_drive|omni|ackermann)",
    Distro.JAZZY: r"progress_checker_plugins=.*|.*=nav2_behaviors::\w+|.*\.max_deceleration=.*",
    Distro.HUMBLE: r"(progress_checker_plugin|use_stamped_vel)=.*"
    r"|.*=nav2_(behaviors|recoveries)/\w+",
}
"""The `name=value` strings that identify a distribution. The first match applies."""
MPPI_NAMES = ("wz_max", "az_max", "vx_max", "batch_size", "time_steps", "model_dt", "motion_model")


class DetectedNode(NamedTuple):
    """A node in one of its roles. A wildcard section can have several."""

    parameters: NodeParameters
    role: Role


def detect_roles(nodes: list[NodeParameters]) -> list[DetectedNode]:
    """Each node's roles, by its declared controller type, its name, or its own parameters."""
    declared_roles = {
        name.removesuffix(".type"): DRIVE_TYPES[value.current]
        for node in nodes
        for name, value in node
        if isinstance(value.current, str) and value.current in DRIVE_TYPES
    }
    detected = []
    for node in nodes:
        names = [name for name, _ in NodeParameters(node.section, [node.section])]
        roles = [
            role
            for role, pattern in ROLE_PATTERNS.items()
            if role == node.short_name or any(re.fullmatch(pattern, name) for name in names)
        ]
        if node.short_name in declared_roles:
            roles = [declared_roles[node.short_name]]
        elif node.short_name in Role and node.short_name not in DRIVE_ROLES:
            roles = [Role(node.short_name)]
        extra_drive_roles = [role for role in roles if role in DRIVE_ROLES][1:]
        detected += [DetectedNode(node, role) for role in roles if role not in extra_drive_roles]
    return detected


def create_omitted_nodes(
    nodes: list[DetectedNode], sections: list[NodeSection], distro: Distro, findings: Findings
) -> list[DetectedNode]:
    """An empty section for each node that the bringup starts and the file omits.

    Each omission is noted in `findings`. A file for only part of the stack gets no sections.
    """
    omitted: list[DetectedNode] = []
    is_full_stack = any(section.name.endswith(FULL_STACK_NODES) for section in sections)
    roles = [role for role, first_distro in BRINGUP_ROLES.items() if distro >= first_distro]
    for server in (node.section for node, role in nodes if role is Role.CONTROLLER_SERVER):
        for role in roles:
            section = create_empty_section(server, role.value)
            existing = [node.section for node, node_role in nodes if node_role is role]
            if any(each.namespace == server.namespace for each in existing) or any(
                each.matches_node(section.name) or section.matches_node(each.name)
                for each in [*existing, *(node.section for node, _ in omitted)]
            ):
                continue
            if is_full_stack:
                omitted.append(DetectedNode(NodeParameters(section, [*sections, section]), role))
                findings.add_note(f"{section.name} has no section, so it runs on Nav2's defaults.")
            else:
                findings.add_note(f"{role} is not in this file. Check its own file too.")
    return omitted


def parse_distro(name: str) -> Distro:
    """The distribution called `name`, in any case.

    Raises:
        InputError: The name is unknown.
    """
    distros = {distro.name.lower(): distro for distro in Distro}
    distros |= {"iron": Distro.HUMBLE, "rolling": max(Distro)}
    if name.lower() not in distros:
        raise create_unknown_name_error("distribution", name, distros)
    return distros[name.lower()]


def detect_distro(nodes: list[NodeParameters]) -> Distro:
    """The distribution that the parameters indicate, or else Jazzy."""
    parameters = [parameter for node in nodes for parameter in node]
    names = {name for name, _ in parameters}
    # Only from Lyrical on is MPPI the controller that needs no `plugin`.
    has_mppi_names = any(f"FollowPath.{name}" in names for name in MPPI_NAMES)
    if has_mppi_names and "FollowPath.plugin" not in names:
        return Distro.LYRICAL
    assignments = [f"{name}={'' if value.items else value.current}" for name, value in parameters]
    for distro, pattern in DISTRO_PATTERNS.items():
        if any(re.fullmatch(pattern, assignment) for assignment in assignments):
            return distro
    return Distro.JAZZY
