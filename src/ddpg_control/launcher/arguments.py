"""The launch arguments, which `ros2 launch` and `ddpg-control launch` both pass as text."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from ddpg_control.errors import create_unknown_name_error
from ddpg_control.launcher import topics
from ddpg_control.schema import Schema


def _validate_ros_name(name: str) -> str:
    if not re.fullmatch(r"/?([A-Za-z_]\w*(/[A-Za-z_]\w*)*)?", name, re.ASCII) or len(name) > 200:
        raise ValueError(
            "not a ROS name: use up to 200 letters, digits and '_', in parts joined by '/' "
            "that do not start with a digit"
        )
    return name


def _make_absolute(path: Path) -> Path:
    try:
        return path.expanduser().absolute()
    except RuntimeError as error:
        raise ValueError("no such home directory; a path in your own starts with '~/'") from error


def _normalize_layout(layout: str) -> str:
    if layout == AUTO_LAYOUT:
        return layout
    items = [item.strip() for item in layout.strip("[] ").split(",")]
    numbers = [item for item in items if re.fullmatch(r"[-+]?\d{1,9}(\.\d+)?", item, re.ASCII)]
    if items.count(OWN_SLOT) != 1 or len(numbers) != len(items) - 1 or len(items) > 100:
        raise ValueError(
            f"give '{OWN_SLOT}' at this joint's index, and for each of the controller's other "
            f"joints the number that it is to be sent, as in 0,{OWN_SLOT},0"
        )
    return ",".join(items)


def _split_list(text: object) -> object:
    is_text = isinstance(text, str)
    return [item.strip() for item in str(text).strip("[] ").split(",")] if is_text else text


OWN_SLOT = "u"
"""Marks this joint's element in `command_array`."""
AUTO_LAYOUT = "auto"
"""The layout `OWN_SLOT`, once the controller has confirmed that it has no other joint.
"""
JOINT_SETPOINT = topics.get_loop_topics("joint").setpoint
SERVO_SETPOINT = topics.get_loop_topics("servo").setpoint
JointNames = Annotated[tuple[str, ...], BeforeValidator(_split_list), Field(max_length=100)]
Distances = Annotated[tuple[PositiveFloat, ...], BeforeValidator(_split_list)]
ArrayLayout = Annotated[str, AfterValidator(_normalize_layout)]
RosName = Annotated[str, AfterValidator(_validate_ros_name)]
Topic = Annotated[RosName, Field(pattern=r"\w$")]
File = Annotated[Path, AfterValidator(_make_absolute)]


class Arguments(Schema):
    """The arguments that both launch files share."""

    task: str = Field("heading", description="What to control")
    sim: bool = Field(True, description="false drives a real robot, and needs 'robot'")
    robot: File | None = Field(None, description="A robot file; by default the simulated car")
    params_file: File | None = Field(None, description="A ROS parameter file for any of the nodes")
    viewer: bool = Field(False, description="Show the simulation in MuJoCo's viewer")
    namespace: RosName | None = Field(
        None, description="By default the first free of /sim, /sim_2, ...; on a robot, the root"
    )
    imu_topic: Topic = Field(topics.IMU, description="The robot's sensor_msgs/Imu")
    odom_topic: Topic = Field(topics.ODOM, description="The robot's nav_msgs/Odometry")
    cmd_vel_topic: Topic = Field(topics.CMD_VEL, description="Where the robot takes commands")
    speed_topic: Topic = Field(topics.SPEED, description="A forward speed, std_msgs/Float64, m/s")
    heading_source: Literal["imu", "odom"] = Field("imu", description="imu or odom")
    stamped: bool = Field(True, description="true sends TwistStamped, false sends Twist")
    joint_states_topic: Topic = Field(
        topics.JOINT_STATES, description="A joint's or an arm's sensor_msgs/JointState"
    )
    commands_topic: Topic = Field(
        topics.COMMANDS, description="Where their controller takes std_msgs/Float64MultiArray"
    )
    setpoint_topic: Topic = Field(
        JOINT_SETPOINT,
        description="A joint's setpoint, std_msgs/Float64. For an arm, Float64MultiArray, and by "
        f"default {SERVO_SETPOINT}",
    )
    command_array: ArrayLayout = Field(
        AUTO_LAYOUT,
        description=f"For a controller of several joints, what each is sent, as in 0,{OWN_SLOT},0",
    )
    allow_zero_effort: bool = Field(
        False, description="true states that zero effort is safe for command_array's other joints"
    )
    use_sim_time: bool | None = Field(
        None, description="With sim:=false, run on /clock, as for a robot in Gazebo"
    )

    @classmethod
    def parse_text(cls, values: Mapping[str, str]) -> Self:
        """Validate `name:=value` pairs. An empty value selects the default."""
        for name in values.keys() - cls.model_fields.keys():
            raise create_unknown_name_error("launch argument", name, cls.model_fields)
        return cls.parse({name: text for name, text in values.items() if text}, "launch argument")

    @classmethod
    def list_declarations(cls) -> list[tuple[str, str, str]]:
        """Each argument's name, its default as text, and its description."""
        return [
            (name, "" if field.default is None else str(field.default).lower(), field.description)
            for name, field in cls.model_fields.items()
            if field.description
        ]

    @property
    def remappings(self) -> dict[str, str]:
        return {
            topics.IMU: self.imu_topic,
            topics.ODOM: self.odom_topic,
            topics.CMD_VEL: self.cmd_vel_topic,
            topics.SPEED: self.speed_topic,
            topics.JOINT_STATES: self.joint_states_topic,
            topics.COMMANDS: self.commands_topic,
            JOINT_SETPOINT: self.setpoint_topic,
        }

    @model_validator(mode="after")
    def _check_sim_isolation(self) -> Self:
        if not self.sim:
            if self.viewer:
                raise ValueError("viewer:=true shows a simulation, so it needs sim:=true")
            return self
        if self.namespace == "/":
            raise ValueError("a simulation cannot run in the root namespace, where robots listen")
        for name, topic in self.remappings.items():
            if topic.startswith("/") and name != topics.FOLLOW:  # That one is only subscribed to.
                argument = "trajectory" if name == topics.TRAJECTORY else name.rpartition("/")[2]
                raise ValueError(
                    f"{argument}_topic:={topic} is absolute, so a simulation could reach a robot; "
                    "drop the leading '/', or add sim:=false"
                )
        return self


class TrainArguments(Arguments):
    method: str | None = Field(None, description="The learning method; by default the task's best")
    seed: int | None = Field(
        None, ge=0, lt=2**63, description="The same seed gives the same policy; by default 0"
    )
    steps: int | None = Field(None, gt=0, description="Steps to train for; by default the task's")
    out: File | None = Field(
        None, description="A new or empty directory; by default one under runs/"
    )
    resume: bool = Field(False, description="Resume from the checkpoint in 'out'")
    init: File | None = Field(None, description="A policy file to fine-tune")
    realtime: bool = Field(False, description="Simulate on the wall clock, like a real robot")

    @model_validator(mode="after")
    def _check_resume_directory(self) -> Self:
        if self.resume and self.out is None:
            raise ValueError(
                "resume:=true needs out:=DIRECTORY, the directory of the run to resume"
            )
        return self

    @property
    def lockstep(self) -> bool:
        return self.sim and not self.realtime


class ControlArguments(Arguments):
    policy: Literal["ddpg", "pid", "braking", "direct", "feedforward"] | None = Field(
        None,
        description="ddpg (the default), pid or braking. For an arm: direct, feedforward or ddpg, "
        "and by default the one that autotune recommends",
    )
    policy_file: File | None = Field(None, description="By default the policy that ships")
    scenario: Literal["steps", "track", "excite", "none"] | None = Field(
        None,
        description="steps: the step test (the default in simulation). track: sines and a ramp. "
        "excite: a minute of moves for 'identify'. none: follow setpoints until stopped "
        "(the default on a robot)",
    )
    follow: Topic | None = Field(
        None, description="Make the robot do what the velocity commands on this topic ask"
    )
    trajectory_topic: Topic = Field(
        topics.TRAJECTORY, description="An arm's trajectory_msgs/JointTrajectory"
    )
    controller_joints: JointNames | None = Field(
        None, description="The joints of an arm's controller in order, if it does not list them"
    )
    max_excursion: Distances | None = Field(
        None,
        description="How far a scenario may move an arm's joints from their initial positions, rad "
        "or m: one number, or one for each joint",
    )
    bag: File | None = Field(
        None, description="A new or empty directory to record into; by default one under runs/"
    )
    realtime: bool | None = Field(
        None,
        description="Simulate on the wall clock; by default only with a viewer or scenario:=none",
    )

    @model_validator(mode="after")
    def _check_follow_mode(self) -> Self:
        if self.follow and (self.scenario_name != "none" or self.lockstep):
            raise ValueError("follow:= runs in real time, with no scenario; leave those two out")
        return self

    @property
    def remappings(self) -> dict[str, str]:
        remappings = super().remappings | {topics.TRAJECTORY: self.trajectory_topic}
        if self.setpoint_topic != JOINT_SETPOINT:
            remappings[SERVO_SETPOINT] = self.setpoint_topic
        return remappings | ({topics.FOLLOW: self.follow} if self.follow else {})

    @property
    def scenario_name(self) -> str:
        """The scenario to run."""
        return self.scenario or ("steps" if self.sim and not self.follow else "none")

    @property
    def lockstep(self) -> bool:
        is_interactive = self.viewer or self.scenario_name == "none"
        return self.sim and not (is_interactive if self.realtime is None else self.realtime)


AnyArguments = TrainArguments | ControlArguments
ARGUMENTS: dict[str, type[AnyArguments]] = {"train": TrainArguments, "control": ControlArguments}
