"""Applies the rules to every node of a parameter file that commands or limits the yaw rate."""

from dataclasses import dataclass, replace
from pathlib import Path

from ddpg_control.control.robot import Robot
from ddpg_control.errors import InputError
from ddpg_control.nav2 import controllers, detection, drives, servers
from ddpg_control.nav2.accelerations import correct_accelerations
from ddpg_control.nav2.base_limits import BaseLimits, create_followed_robot
from ddpg_control.nav2.detection import Role
from ddpg_control.nav2.document import Document
from ddpg_control.nav2.editor import Change, Findings, ParameterEditor
from ddpg_control.nav2.sections import NodeParameters, find_sections, insert_section
from ddpg_control.sim.ground_robot import get_measured_robot

NODE_RULES: dict[Role, controllers.Rule] = {
    Role.CONTROLLER_SERVER: controllers.check_controller_server,
    Role.BEHAVIOR_SERVER: servers.check_behavior_server,
    Role.RECOVERIES_SERVER: servers.check_recoveries_server,
    Role.VELOCITY_SMOOTHER: servers.check_velocity_smoother,
    Role.DOCKING_SERVER: servers.check_docking_server,
    Role.FOLLOWING_SERVER: servers.check_following_server,
    Role.MECANUM_DRIVE_CONTROLLER: drives.check_mecanum_drive_controller,
    Role.DIFF_DRIVE_CONTROLLER: drives.check_diff_drive_controller,
    Role.DRIVE_CONTROLLER: drives.check_drive_controller,
}
SMOOTHED_ROLES = (Role.CONTROLLER_SERVER, Role.BEHAVIOR_SERVER, Role.VELOCITY_SMOOTHER)
"""Nav2's bringup sends the commands of these nodes through the velocity smoother."""
MAX_SECTION_COUNT = 500


@dataclass(frozen=True)
class CheckResult:
    """The result of `check_parameters`.

    Attributes:
        changes: The corrected parameters.
        notes: What no parameter can correct, and what could not be checked.
        gain_note: The first of `notes` if the robot's gain is far from 1, and otherwise None.
        nodes: The names of the nodes that were checked.
        distro: The name of the distribution that was assumed.
        corrected_text: The file's text with the changes applied.
    """

    changes: list[Change]
    notes: list[str]
    gain_note: str | None
    nodes: list[str]
    distro: str
    corrected_text: str


def check_parameters(
    path: Path, robot: Robot, distro_name: str | None = None, follow: bool = False
) -> CheckResult:
    """Check a parameter file of Nav2 or of a drive controller against a robot. Writes nothing.

    Args:
        path: The parameter file.
        robot: The limits, and the fitted model or the MJCF.
        distro_name: A ROS 2 distribution. By default it is detected from the file.
        follow: Whether `follow:=` runs between Nav2 and the base.

    Raises:
        InputError: The file is unreadable, too large, or has no node with rules; the distribution
            is unknown; or the robot's dead band exceeds its maximum command.
    """
    document, robot, findings = Document(path), get_measured_robot(robot), Findings()
    drive_limits = BaseLimits(robot)
    nav2_limits = BaseLimits(create_followed_robot(robot)) if follow else drive_limits
    sections = find_sections(document)
    if len(sections) > MAX_SECTION_COUNT:
        raise InputError(f"{path}: more than the limit of {MAX_SECTION_COUNT} nodes")
    last_sections = {section.name: section for section in sections}.values()
    all_nodes = [NodeParameters(section, sections) for section in last_sections]
    if not (nodes := detection.detect_roles(all_nodes)):
        raise InputError(
            f"{path}: has no ros__parameters for {', '.join(Role)}; "
            "pass the parameter file of Nav2 or of ros2_control"
        )
    if distro_name:
        distro = detection.parse_distro(distro_name)
    else:
        distro = detection.detect_distro(all_nodes)
    if gain_note := _describe_gain(nav2_limits.model.gain):
        findings.add_note(gain_note)
    if robot.model is None:
        findings.add_note(
            "The robot file has no fitted model, so only max_yaw_rate and max_yaw_accel were "
            "checked. `ddpg-control identify` measures the gain, dead band and delay."
        )
    omitted_nodes = detection.create_omitted_nodes(nodes, sections, distro, findings)
    nodes += omitted_nodes
    editors = []
    for node, role in nodes:
        # A parameter that a wildcard omits may be set by each node that the wildcard matches.
        is_shared = any(
            other is not node and other_role is role and node.section.matches_node(other.name)
            for other, other_role in nodes
        )
        base = drive_limits if role in detection.DRIVE_ROLES else nav2_limits
        editor = ParameterEditor(node, base, distro, findings, adds_missing=not is_shared)
        editors.append((editor, role))
    _apply_rules(editors)
    for node, _ in omitted_nodes:
        insert_section(node.section)
    return CheckResult(
        changes=list(findings.changes.values()),
        notes=findings.notes,
        gain_note=gain_note,
        nodes=list(dict.fromkeys(node.name for node, _ in nodes)),
        distro=distro.name.lower(),
        corrected_text=document.render_text(),
    )


def _apply_rules(editors: list[tuple[ParameterEditor, Role]]) -> None:
    """Apply each role's rules, and then choose the acceleration limits that they return."""
    deadbands: dict[str, float] = {}
    for editor, role in editors:
        if role is Role.VELOCITY_SMOOTHER:
            namespace, deadband = (
                editor.node.section.namespace,
                servers.get_smoother_deadband(editor),
            )
            deadbands[namespace] = max(deadband, deadbands.get(namespace, 0.0))
    limits = []
    for editor, role in editors:
        base = editor.base
        if role in SMOOTHED_ROLES and deadbands:
            deadband = deadbands.get(editor.node.section.namespace, max(deadbands.values()))
            base = base.apply_smoother_deadband(deadband)
        limits += NODE_RULES[role](replace(editor, base=base))
    correct_accelerations(limits)


def _describe_gain(gain: float) -> str | None:
    if abs(gain - 1) <= drives.GAIN_TOLERANCE:
        return None
    return (
        f"The robot turns at {gain:.0%} of the commanded rate. Nav2 assumes 100%, and has no "
        "parameter for it. Correct the wheel geometry in the base's driver, and fit again. Or put "
        "`ddpg-control launch control follow:=TOPIC` between Nav2 and the base, and pass --follow."
    )
