"""Each node's parameters. The launcher validates them, and each node declares them, from here.

The launcher sets each `injected_field` field from the launch arguments. The others can be set in a
parameter file, and their defaults are in params/nodes.yaml.
"""

from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, create_model

from ddpg_control.control.arm import REACH, CartesianGains
from ddpg_control.control.gains_file import GAINS_FORMAT
from ddpg_control.control.robot_file import AnyRobot
from ddpg_control.control.sensing import SensingSettings
from ddpg_control.files import PARAMS_DIRECTORY
from ddpg_control.launcher.arguments import OWN_SLOT, ArrayLayout
from ddpg_control.loops.catalogue import DEFAULT_TASK, SERVO_TASK, find_loop
from ddpg_control.ros_params import read_sections
from ddpg_control.safety.guard import GuardSettings
from ddpg_control.schema import Schema, merge_nested

ARRAY_HELP = "A joint's index in its controller's array, and the other elements"
JOINTS_HELP = "The joints of an arm's controller, in the order of its array"
ClassicalName = Literal["pid", "braking", "direct", "feedforward"]


def injected_field(default: Any, description: str) -> Any:
    return Field(default, description=description, json_schema_extra={"injected": True})


class NodeSettings(Schema):
    task: str = injected_field(DEFAULT_TASK, "What is controlled, or learned")
    robot: Path | None = injected_field(None, "The robot file; the simulated car's if empty")
    lockstep: bool = injected_field(
        False, "Run on simulated time, each node waiting for the previous one"
    )
    peers: tuple[str, ...] = injected_field(
        (), "The nodes that must be connected before the run starts"
    )
    use_sim_time: bool = Field(False, description="Run on a simulator's /clock")

    @classmethod
    def is_injected(cls, name: str) -> bool:
        return name in cls.model_fields and bool(cls.model_fields[name].json_schema_extra)


class SimulatorSettings(NodeSettings):
    viewer: bool = injected_field(False, "Show the robot in MuJoCo's viewer")


class JointSimSettings(SimulatorSettings):
    task: str = injected_field("joint", "What is simulated")
    command_array: ArrayLayout = injected_field(OWN_SLOT, ARRAY_HELP)


class JointSensorSettings(NodeSettings):
    task: str = injected_field("joint", "What is measured")
    stale_s: float = Field(gt=0, le=2, description="Stop when no new message arrives for this long")


class CarSimSettings(SimulatorSettings):
    stamped: bool = injected_field(True, "Take TwistStamped commands, or else Twist")
    command_timeout_s: float = Field(
        ge=0, description="The command timeout; 0 holds the last command indefinitely"
    )


class SensorSettings(NodeSettings, SensingSettings):
    heading_source: Literal["imu", "odom"] = injected_field("imu", "Where the heading comes from")
    follow: bool = injected_field(False, "Subscribe to velocity commands in place of setpoints")
    stamped: bool = injected_field(True, "The velocity commands are TwistStamped, or else Twist")
    follow_timeout_s: float = Field(gt=0, le=2, description="The timeout of velocity commands")


class PidSettings(NodeSettings):
    """`resolve_settings` adds the gains of the robot's loop."""

    format: int = Field(GAINS_FORMAT, description="The version of the gains file")
    law: Literal["pid", "braking", "follow"] = injected_field(
        "pid", "The classical controller to run"
    )


class PolicySettings(NodeSettings):
    policy_file: Path | None = injected_field(
        None, "The policy; setting it while running loads another"
    )
    explore: bool = injected_field(False, "Run the trainer's rollouts in place of a policy file")


class GuardNodeSettings(NodeSettings, GuardSettings):
    stamped: bool = injected_field(True, "Send TwistStamped commands, or else Twist")
    command_array: ArrayLayout = injected_field(OWN_SLOT, ARRAY_HELP)
    controller_joints: tuple[str, ...] | None = injected_field(None, JOINTS_HELP)
    controller: Literal["ddpg", "excite", "follow"] | ClassicalName = injected_field(
        "pid", "The initially active controller"
    )
    fallback: ClassicalName | None = injected_field(None, "Takes over from a failing policy")
    blocked_travel: float = Field(
        gt=0, description="How far an arm's command may move while its joint does not, rad"
    )
    explore: bool = injected_field(
        False, "The policy is training, so exploration is not divergence"
    )
    speed_timeout_s: float = Field(gt=0, description="A forward speed expires after this long")


class WatchdogSettings(NodeSettings):
    stale_s: float = injected_field(0.05, "The guard's; a joint's watchdog acts a little after it")
    command_array: ArrayLayout = injected_field(OWN_SLOT, ARRAY_HELP)
    stamped: bool = injected_field(True, "Send TwistStamped commands, or else Twist")


class ScenarioSettings(NodeSettings):
    scenario: Literal["steps", "track", "excite", "none"] = injected_field("steps", "What to run")
    sim: bool = injected_field(
        False, "The robot is simulated, so it can be reset to the test's conditions"
    )
    seed: int = Field(ge=0, description="The seed of the simulated noise, or of the excitation")
    speed: float = Field(description="Forward speed of a real robot during the run, m/s")


class TrainerSettings(NodeSettings):
    method: str | None = injected_field(None, "The learning method")
    overrides: str = injected_field("{}", "The learner's settings from the parameter file, as JSON")
    seed: int | None = injected_field(None, "The same seed gives the same policy")
    out: Path | None = injected_field(None, "The run's directory")
    resume: bool = injected_field(False, "Resume from the checkpoint in 'out'")
    init: Path | None = injected_field(None, "A policy to fine-tune")
    sim: bool = injected_field(False, "The robot is simulated, so training starts by itself")


class RecorderSettings(NodeSettings):
    bag: Path | None = injected_field(None, "The directory to record into")
    topics: tuple[str, ...] = injected_field((), "The topics to record")
    types: tuple[str, ...] = injected_field((), "The topics' message types")
    simulated: bool = injected_field(False, "The run is simulated")


class ServoSimSettings(SimulatorSettings):
    task: str = injected_field(SERVO_TASK, "What is simulated")
    controller_joints: tuple[str, ...] | None = injected_field(None, JOINTS_HELP)


class ServoSensorSettings(JointSensorSettings):
    task: str = injected_field(SERVO_TASK, "What is measured")
    preview_steps: int = injected_field(
        1, "The number of periods of reference that the controller uses"
    )
    is_direct: bool = injected_field(True, "The controller sends the reference itself")
    controller_joints: tuple[str, ...] | None = injected_field(None, JOINTS_HELP)


class ServoControllerSettings(NodeSettings):
    task: str = injected_field(SERVO_TASK, "What is controlled")
    controller: Literal["direct", "feedforward", "ddpg"] = injected_field("direct", "What to run")
    directory: Path = injected_field(Path(), "The output of autotune; direct needs none")


class ServoScenarioSettings(NodeSettings):
    task: str = injected_field(SERVO_TASK, "What is controlled")
    scenario: Literal["track", "excite"] = injected_field("track", "What to run")
    max_excursion: tuple[float, ...] = injected_field(
        (0.1,), "From the initial pose, for each joint"
    )
    seed: int = Field(0, ge=0, description="The seed of the motion")


class ArmSimSettings(NodeSettings):
    task: str = injected_field(REACH, "What to simulate")
    training: str = injected_field(
        "", "The learner's settings, as JSON, which may change the task's rules"
    )
    viewer: bool = injected_field(False, "Show the task in MuJoCo's viewer")
    realtime: bool = injected_field(False, "Limit the simulation to real time")


class ArmPidSettings(NodeSettings, CartesianGains):
    task: str = injected_field(REACH, "The arm's task")
    format: int = Field(GAINS_FORMAT, description="The version of the gains file")
    law: Literal["pid"] = injected_field("pid", "The classical controller to run")


class ArmScenarioSettings(NodeSettings):
    task: str = injected_field(REACH, "The arm's task")
    controller: str = injected_field("ddpg", "The controller's name, recorded in the bag")
    sim: Literal[True] = injected_field(True, "The arm is always simulated")
    scenario: Literal["steps", "none"] = injected_field("steps", "What to run")
    seed: int = Field(
        ge=0, description="The seed of the goals' directions or the object's position"
    )


SETTINGS: dict[str, type[NodeSettings]] = {
    "car_sim": CarSimSettings,
    "heading_sensor": SensorSettings,
    "joint_sim": JointSimSettings,
    "joint_sensor": JointSensorSettings,
    "pid": PidSettings,
    "policy": PolicySettings,
    "guard": GuardNodeSettings,
    "watchdog": WatchdogSettings,
    "scenario": ScenarioSettings,
    "trainer": TrainerSettings,
    "recorder": RecorderSettings,
    "servo_sim": ServoSimSettings,
    "servo_sensor": ServoSensorSettings,
    "servo_controller": ServoControllerSettings,
    "servo_policy": ServoControllerSettings,
    "servo_scenario": ServoScenarioSettings,
    "arm_sim": ArmSimSettings,
    "arm_pid": ArmPidSettings,
    "arm_scenario": ArmScenarioSettings,
}
"""By node name, which is also the name of the node's module."""


def get_parameter_names(node: str, gains: type[Schema] | None) -> set[str]:
    """The top-level parameter names. `gains` is the schema of the loop's classical controllers."""
    schema = _add_gains(gains) if gains and node == "pid" else SETTINGS[node]
    return set(schema.model_fields)


def resolve_settings(node: str, overrides: dict[str, Any], robot: AnyRobot, source: object) -> Any:
    """Validate `overrides`, whose names may be dotted, merged over the node's defaults."""
    schema, defaults = SETTINGS[node], dict[str, Any]()
    if node == "pid":
        loop = find_loop(robot=robot)
        schema, defaults = (
            _add_gains(loop.gains_schema),
            loop.merge_with_defaults(overrides, source),
        )
    for file in (
        PARAMS_DIRECTORY / "nodes.yaml",
        PARAMS_DIRECTORY / f"nodes_{robot.task}.yaml",
    ):
        for section in read_sections(file) if file.exists() else ():
            defaults = merge_nested(defaults, section.values if section.node == node else {})
    if schema.model_fields["task"].default == DEFAULT_TASK:
        defaults["task"] = robot.task
    return schema.parse(merge_nested(defaults, overrides), source)


@cache
def _add_gains(gains: type[Schema]) -> type[NodeSettings]:
    """Each loop's classical controllers have gains of their own."""
    bases: Any = PidSettings, gains
    return create_model("PidSettings", __base__=bases)
