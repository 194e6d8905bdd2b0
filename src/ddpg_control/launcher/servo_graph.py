"""The part of a launch that is specific to an arm of position servos."""

from pathlib import Path
from typing import Any

from ddpg_control.control.robot_file import AnyRobot, require_good_fit
from ddpg_control.control.servo.controller import CONTROLLER_NAMES, DIRECT, FEEDFORWARD, POLICY
from ddpg_control.control.servo.robot import EXAMPLE_ARM_FILE, ArmRobot
from ddpg_control.errors import InputError
from ddpg_control.launcher import topics
from ddpg_control.launcher.arguments import AnyArguments, ControlArguments
from ddpg_control.loops.catalogue import DEFAULT_TASK, SERVO_TASK, load_default_robot
from ddpg_control.loops.deployment import ROBOT_FILE, VERDICT_FILE, load_controller
from ddpg_control.loops.servo_files import load_arm_controller

ARGUMENTS = (
    "joint_states_topic",
    "commands_topic",
    "setpoint_topic",
    "trajectory_topic",
    "controller_joints",
    "max_excursion",
)
"""The launch arguments that apply to an arm, and not to every task."""
RECORDED_TYPES = {
    topics.JOINT_STATES: "sensor_msgs/msg/JointState",
    topics.COMMANDS: "std_msgs/msg/Float64MultiArray",
    topics.APPLIED: "sensor_msgs/msg/JointState",
    topics.get_loop_topics(SERVO_TASK).reference: "sensor_msgs/msg/JointState",
    topics.ACTIVE: "std_msgs/msg/String",
    topics.DIAGNOSTICS: "diagnostic_msgs/msg/DiagnosticArray",
}
SIMULATED_EXCURSIONS = {"rad": 0.8, "m": 0.1}
"""The default of `max_excursion` in simulation, by a joint's unit."""


def resolve_arguments(
    arguments: AnyArguments, robot: AnyRobot | None
) -> tuple[ControlArguments, ArmRobot, Path]:
    """Return the arguments with their task and robot file, the arm, and that file.

    Raises:
        InputError: The arguments do not describe the control of an arm.
    """
    robot, file = robot or load_default_robot(SERVO_TASK), arguments.robot or EXAMPLE_ARM_FILE
    if not isinstance(robot, ArmRobot) or arguments.task not in (DEFAULT_TASK, SERVO_TASK):
        raise InputError(f"task:={arguments.task} is not the task of robot '{robot.name}'")
    if not isinstance(arguments, ControlArguments):
        raise InputError("an arm's policy is trained on its fitted model: run autotune on a log")
    if not arguments.sim and arguments.robot is None:
        raise InputError("sim:=false needs robot:=FILE, which gives the guard the joints' limits")
    return arguments.model_copy(update={"task": SERVO_TASK, "robot": file}), robot, file


def build_nodes(
    arguments: ControlArguments, robot: ArmRobot, robot_file: Path
) -> dict[str, dict[str, Any]]:
    """The nodes that control the arm, with their parameters. Raises `InputError`."""
    _check_arguments(arguments, robot)
    directory = (arguments.policy_file or robot_file).parent
    controller, preview_steps = _select_controller(arguments, robot, directory)
    layout = {"controller_joints": arguments.controller_joints}
    nodes: dict[str, dict[str, Any]] = {}
    if arguments.sim:
        nodes["servo_sim"] = {"viewer": arguments.viewer, **layout}
    nodes["servo_sensor"] = {
        "is_direct": controller == DIRECT,
        "preview_steps": preview_steps,
        **layout,
    }
    nodes["guard"] = {"controller": controller, **layout}
    if not arguments.lockstep:
        nodes["watchdog"] = {}
    if controller != POLICY:
        nodes["servo_controller"] = {"controller": controller, "directory": directory}
    else:
        nodes["servo_policy"] = {"controller": POLICY, "directory": directory}
        if not arguments.lockstep:
            nodes["servo_controller"] = {"controller": FEEDFORWARD, "directory": directory}
            nodes["guard"]["fallback"] = FEEDFORWARD
    if arguments.scenario_name != "none":
        excursions = _get_excursions(arguments, robot)
        scenario = arguments.scenario or "track"
        nodes["servo_scenario"] = {"scenario": scenario, "max_excursion": excursions}
    return nodes


def _check_arguments(arguments: ControlArguments, robot: ArmRobot) -> None:
    for joint in robot.joints:
        if joint.unit not in SIMULATED_EXCURSIONS:
            raise InputError(
                f"joint '{joint.name}' is in '{joint.unit}', and the nodes need rad or m, as in "
                "JointState; fit it to a recording of its ROS topics, or use load_controller"
            )
    if arguments.scenario == "steps":
        raise InputError("an arm has no step test; use scenario:=track, excite or none")
    if arguments.scenario == "none" and arguments.lockstep:
        raise InputError("an arm follows its topics in real time only; leave out realtime:=false")
    if arguments.sim and not (robot.mjcf or robot.model):
        raise InputError(
            f"robot '{robot.name}' has neither an 'mjcf' section nor a fitted model to simulate; "
            "add sim:=false to drive the real arm"
        )
    names = arguments.controller_joints or robot.names
    if not set(robot.names) <= set(names) or len(set(names)) < len(names) or "" in names:
        raise InputError(
            f"controller_joints:={','.join(names)} must name each joint once, and include "
            f"{', '.join(robot.names)}"
        )


def _select_controller(
    arguments: ControlArguments, robot: ArmRobot, directory: Path
) -> tuple[str, int]:
    """Return the controller's name and `preview_steps`, after checking that it is for `robot`."""
    name: str | None = arguments.policy or (POLICY if arguments.policy_file else None)
    if name and name not in CONTROLLER_NAMES:
        raise InputError(f"an arm has no policy:={name}, only {', '.join(CONTROLLER_NAMES)}")
    is_tuned = (directory / VERDICT_FILE).exists() and (directory / ROBOT_FILE).exists()
    needs_no_model = arguments.scenario == "excite" or not (is_tuned and robot.model)
    if name == DIRECT or (name is None and needs_no_model):
        return DIRECT, 1
    if not is_tuned:
        raise InputError(
            f"policy:={name} needs the output of autotune, and {directory} is none; pass "
            f"robot:=DIRECTORY/{ROBOT_FILE}, or use policy:=direct"
        )
    require_good_fit(arguments.robot or directory / ROBOT_FILE)
    controller = load_arm_controller(
        robot, directory, name or load_controller(directory, None).name
    )
    return controller.name, controller.preview_steps


def _get_excursions(arguments: ControlArguments, robot: ArmRobot) -> tuple[float, ...]:
    """Return `max_excursion` for each joint."""
    units, values = [joint.unit for joint in robot.joints], arguments.max_excursion
    if values is None and arguments.sim:
        return tuple(SIMULATED_EXCURSIONS[unit] for unit in units)
    if values is None:
        raise InputError(
            f"scenario:={arguments.scenario} moves every joint, and knows nothing of collisions. "
            "Put the arm in free space, and state how far each joint may move from there in either "
            "direction, as in max_excursion:=0.3 (rad or m; one number, or one for each joint)"
        )
    if len(values) == 1 and len(set(units)) == 1:
        return values * len(units)
    if len(values) != len(units):
        raise InputError(
            f"max_excursion needs {len(units)} numbers, for {', '.join(robot.names)}; one number "
            "is enough only if all joints have the same unit"
        )
    return values
