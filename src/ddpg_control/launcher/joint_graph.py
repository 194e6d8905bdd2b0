"""The part of a launch that is specific to a joint."""

from typing import Any

from ddpg_control.errors import InputError
from ddpg_control.launcher import topics
from ddpg_control.launcher.arguments import AUTO_LAYOUT, OWN_SLOT, AnyArguments, TrainArguments
from ddpg_control.loops.joint.loop import JointLoop
from ddpg_control.safety.joint.hold import may_fall

ARGUMENTS = (
    "joint_states_topic",
    "commands_topic",
    "setpoint_topic",
    "command_array",
    "allow_zero_effort",
)
"""The launch arguments that apply only to this loop."""


def build_nodes(arguments: AnyArguments, loop: JointLoop) -> dict[str, dict[str, Any]]:
    """The nodes that interface with the joint, with their parameters."""
    _check_arguments(arguments, loop)
    array = {"command_array": arguments.command_array}
    simulator = {"joint_sim": {"viewer": arguments.viewer, **array}} if arguments.sim else {}
    return simulator | {"joint_sensor": {}, "guard": {**array}, "watchdog": array}


def get_recorded_types(arguments: AnyArguments) -> dict[str, str]:
    """The type of each recorded topic that is specific to a joint."""
    return {
        topics.JOINT_STATES: "sensor_msgs/msg/JointState",
        topics.COMMANDS: "std_msgs/msg/Float64MultiArray",
        topics.APPLIED: "geometry_msgs/msg/Vector3Stamped",
        topics.JOINT_DESCRIPTION: "std_msgs/msg/String",
    }


def _check_arguments(arguments: AnyArguments, loop: JointLoop) -> None:
    joint = loop.robot.joint
    if arguments.sim:
        loop.require_model()
    elif joint.on_sensor_loss is None and may_fall(loop.robot, loop.setup):
        raise InputError(
            f"{arguments.robot}: under zero effort joint '{joint.name}' may fall, so sim:=false "
            "needs joint.on_sensor_loss, which says what to send when its measurements cease: "
            "'hold' for the effort that balances it where it was last seen, or a number, such as "
            "0 if a brake or a worm gear holds it"
        )
    others = [
        item for item in arguments.command_array.split(",") if item not in (OWN_SLOT, AUTO_LAYOUT)
    ]
    sends_zero = joint.command == "effort" and any(float(item) == 0 for item in others)
    if sends_zero and not (arguments.sim or arguments.allow_zero_effort):
        raise InputError(
            f"command_array:={arguments.command_array} sends zero effort to the controller's other "
            f"joints, which drops any that bears a load. Give joint '{joint.name}' a controller of "
            "its own or, if zero is safe for all of them, add allow_zero_effort:=true"
        )
    runs_steps = isinstance(arguments, TrainArguments) or arguments.scenario_name == "steps"
    if runs_steps and not arguments.lockstep and joint.controls == "velocity" and joint.range:
        raise InputError(
            f"steps of velocity would run joint '{joint.name}' to the end of its range; in real "
            "time, use scenario:=none and send setpoints that are short enough"
        )
