"""Selects a joint's CSV columns or bag fields by name, for `identify` and `analyze` alike."""

import re
from collections.abc import Iterable
from pathlib import Path

from ddpg_control.control.joint.robot import Joint
from ddpg_control.errors import InputError
from ddpg_control.recordings.csv_file import normalize_name
from ddpg_control.recordings.signals import SignalOptions
from ddpg_control.text import escape_controls

POSITION = (
    r"\b(pos|positions?|angle|theta|qm?|x|encoder|counts?|ticks|quadrature|absolute|travel)\b"
)
VELOCITY = r"\b(vel|velocity|velocities|speed|rate|omega|qd|dq|v|dot)\b"
COMMAND = r"\b(cmd|commands?|commanded|u|output|input|ctrl)\b"
EFFORT = r"\b(effort|torque|tau|force|voltage|volts?|duty|pwm|current)\b"
SETPOINT = r"\b(ref|reference|set ?point|sp|des|desired|ideal|target|goal)\b"
ERROR = r"\berror\b"
NUMBER_TYPES = ("Float64MultiArray", "Float32MultiArray", "Float64", "Float32")
JOINT_TYPES = ("JointState", "JointTrajectoryControllerState", "MultiDOFStateStamped")
JOINT_FIELD = r"\.(?:positions?|velocity|velocities|dof_states)\[(?!\d+\])([^\]]+)\]"
"""Matches a field of one of `JOINT_TYPES`, and captures the joint's name."""
MAX_LISTED_FIELDS, MAX_OTHER_JOINTS = 40, 12
Candidates = dict[str, list[str]]
"""Column or field names by role: position, velocity, command, setpoint and others, which are the
positions of the recording's other joints."""


def matches_name(pattern: str, name: str) -> bool:
    return bool(re.search(pattern, normalize_name(name)))


def _select_names(pattern: str, names: Iterable[str], *, invert: bool = False) -> list[str]:
    return [name for name in names if matches_name(pattern, name) != invert]


def list_joint_names(fields: Iterable[str]) -> list[str]:
    """The joints that a bag's `fields` belong to."""
    matches = (re.search(JOINT_FIELD, field) for field in fields)
    return list(dict.fromkeys(match[1] for match in matches if match))


def _match_columns(columns: list[str], joint: Joint) -> Candidates:
    """For each role, the columns that name the joint exclude those that do not."""
    columns = _select_names(ERROR, columns, invert=True)
    names = _select_names(SETPOINT, columns, invert=True)
    commands, efforts = _select_names(COMMAND, names), _select_names(EFFORT, names)
    measured = [name for name in names if name not in commands and name not in efforts]
    controlled, uncontrolled = (POSITION, VELOCITY)[:: 1 if joint.controls == "position" else -1]
    setpoints = _select_names(
        f"{EFFORT}|{uncontrolled}", _select_names(SETPOINT, columns), invert=True
    )
    setpoints = setpoints or _select_names(controlled, commands)
    if joint.command == "effort":
        commands = _select_names(f"{POSITION}|{VELOCITY}", commands, invert=True)
        commands = [name for name in commands if name in efforts] or commands or efforts
    remaining = _select_names(VELOCITY, measured, invert=True)
    positions = _select_names(POSITION, remaining)
    candidates = {"position": positions, "velocity": _select_names(VELOCITY, measured)}
    if not candidates[joint.controls] and (joint.controls == "position" or not positions):
        candidates[joint.controls] = _select_names(POSITION, remaining, invert=True)
    candidates |= {"command": commands, "setpoint": setpoints}
    joint_name = rf"\b{re.escape(normalize_name(joint.name))}\b"
    candidates = {
        role: _select_names(joint_name, each) or each for role, each in candidates.items()
    }
    return candidates | {"others": _select_names(joint_name, positions, invert=True)}


def _match_fields(fields: dict[str, str], joint: Joint) -> Candidates:
    """The fields of JointState and of ros2_control's controller states that name the joint."""
    index = re.escape(f"[{joint.name}]")
    is_position, is_effort = joint.controls == "position", joint.command == "effort"

    def find_first(*patterns: str) -> list[str]:
        matches = ([name for name in fields if re.search(f"{each}$", name)] for each in patterns)
        return next(filter(None, matches), [])

    def find_state(plural: str, singular: str, pid_state: str) -> list[str]:
        patterns = rf"^[^.]*\.{singular}{index}", rf"\.(feedback|actual)\.{plural}{index}"
        names = find_first(rf"^/joint_states\.{singular}{index}", *patterns, pid_state)
        names = _select_names(f"{COMMAND}|{SETPOINT}", names, invert=True) or names
        return names[:1] if len({name.partition(".")[2] for name in names}) > 1 else names

    feedback = rf"{index}\.feedback"
    positions = find_state("positions", "position", feedback if is_position else "^")
    numbers = [name for name, msgtype in fields.items() if msgtype.endswith(NUMBER_TYPES)]
    numbers = _select_names(ERROR, numbers, invert=True)
    commands = _select_names(SETPOINT, numbers, invert=True)
    commands = [name for name in commands if "/commands." in name] or commands
    plural = "positions" if is_position else "velocities"
    setpoints = (
        find_first(rf"\.(reference|desired)\.{plural}{index}", rf"{index}\.reference")
        or _select_names(f"{COMMAND}|{SETPOINT}", find_first(rf"^[^.]*\.{joint.controls}{index}"))
        or _select_names(SETPOINT, numbers)
        or _select_names(POSITION if is_position else VELOCITY, commands)
    )
    output = rf"\.output\.{'effort' if is_effort else 'velocities'}{index}"
    siblings = (
        position.replace(f"[{joint.name}]", f"[{name}]")
        for position in positions[:1]
        for name in list_joint_names(fields)
    )
    return {
        "position": positions,
        "velocity": find_state("velocities", "velocity", feedback + "_dot" * is_position),
        "command": find_first(rf"{index}\.output", output)
        or commands
        or find_first(rf"^[^.]*\.effort{index}") * is_effort,
        "setpoint": setpoints,
        "others": [name for name in siblings if name in fields],
    }


def _get_requested_names(options: SignalOptions, joint: Joint) -> dict[str, str]:
    """--value is the controlled quantity, unless its name says that it is the other one."""
    requested = {"velocity": options.rate, "command": options.command, "setpoint": options.setpoint}
    if value := options.value:
        is_rate = matches_name(VELOCITY, value) or joint.controls == "velocity"
        is_velocity = is_rate and not options.rate and not matches_name(POSITION, value)
        requested["velocity" if is_velocity else "position"] = value
    return {role: name for role, name in requested.items() if name}


def find_joint_fields(fields: dict[str, str], options: SignalOptions, joint: Joint) -> Candidates:
    """The candidates for each role among `fields`, which come from `signals.list_fields`.

    A name in `options` replaces a role's candidates, and a topic restricts them to its fields.
    """
    is_bag = any(fields.values())
    requested = _get_requested_names(options, joint)
    matched = _match_fields(fields, joint) if is_bag else _match_columns(list(fields), joint)
    requested_words = set(map(normalize_name, requested.values()))
    candidates = {
        role: [name for name in names if normalize_name(name) not in requested_words]
        for role, names in matched.items()
    }
    if options.value:
        candidates["position"] = []
    for role, name in requested.items():
        on_topic = [field for field in fields if field.startswith(f"/{name.strip('/')}.")]
        candidates[role] = (
            [field for field in matched[role] if field in on_topic] or on_topic or [name]
        )
    others = [name for name in candidates["others"] if name not in candidates["position"]]
    return candidates | {"others": others[:MAX_OTHER_JOINTS]}


def create_selection_error(
    path: Path, joint: Joint, role: str, candidates: list[str], fields: dict[str, str]
) -> InputError:
    """The error for a `role` with no candidate or with several. It names the option to pass."""
    names = candidates or [name for name in fields if f"[{joint.name}]" in name] or list(fields)
    problem = "several could be" if candidates else "nothing is named like"
    message = f"{path}: {problem} the {role} of joint '{joint.name}'; "
    option = "--command" if role == "command" else "--value"
    joint_names = list_joint_names(fields)[:MAX_LISTED_FIELDS]
    if joint_names and joint.name not in joint_names and not candidates:
        example = next(name for name in fields if f"[{joint_names[-1]}]" in name)
        message += f"set joint.name to one of {', '.join(joint_names)}, or pass {option} {example}"
        return InputError(escape_controls(message))
    listing = "".join(f"\n  {name}" for name in names[:MAX_LISTED_FIELDS])
    return InputError(f"{escape_controls(message)}choose with {option} from:{listing}")
