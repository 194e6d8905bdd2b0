"""The graph's topics and services. Relative names resolve in the run's namespace."""

from typing import NamedTuple

IMU, ODOM, CMD_VEL = "imu", "odom", "cmd_vel"
"""A ground robot's topics; the launch arguments remap them."""
JOINT_STATES, COMMANDS = "joint_states", "commands"
"""A joint's topics; the launch arguments remap them."""
JOINT_DESCRIPTION = "joint/description"
"""The controlled value's unit and tolerances, as JSON, for the bag's readers."""
TRAJECTORY, NAMED_SETPOINT = "joint_trajectory", "servo/named_setpoint"
"""An arm's inputs besides `servo/setpoint`: a JointTrajectory, and a streamed JointState."""
SERVO_JOINTS = "servo/joints"
"""The order of the joints in the controller's array, as JSON."""
SERVO_MEASUREMENT = "servo/measurement"
"""Rows of an arm's positions, the command in force, and the reference window, if any."""
FOLLOW = "follow"
"""Velocity commands to follow; the launch argument of that name remaps it."""
SPEED = "speed"
ACTIVE = "guard/active"
APPLIED = "guard/applied"
"""z: the command sent to the robot, with the stamp of the measurement that it was computed from."""
HEARTBEAT = "guard/heartbeat"
"""How to stop the robot, at 50 Hz, for the watchdog."""
WEIGHTS = "weights"
EPISODE, EPISODE_DONE = "episode", "episode/done"
ROLL_CALL = "roll_call"
CLOCK = "clock"
DIAGNOSTICS = "/diagnostics"
OBSERVATION, ACTION = "observation", "action"
GOAL, ARM_TARGET, GRIPPER, ARM_ACTIVE = "arm/goal", "arm/target", "arm/gripper", "arm/active"
ARM_RECORDED = {
    OBSERVATION: "sensor_msgs/msg/Joy",
    ACTION: "sensor_msgs/msg/Joy",
    ARM_TARGET: "geometry_msgs/msg/PointStamped",
    GRIPPER: "geometry_msgs/msg/PointStamped",
    ARM_ACTIVE: "std_msgs/msg/String",
    DIAGNOSTICS: "diagnostic_msgs/msg/DiagnosticArray",
}

ESTOP, USE_POLICY = "guard/estop", "guard/use_policy"
RELOAD, START = "policy/reload", "trainer/start"


class LoopTopics(NamedTuple):
    """The topics prefixed with a loop's name, as in `heading/setpoint` and `joint/setpoint`."""

    setpoint: str
    target: str
    """Each setpoint again, as it takes effect. The other nodes subscribe here: a one-shot
    publisher waits for one subscriber only, and that must be the sensor."""
    error: str
    """x: error, NaN with no setpoint. y: rate. z: heading or position. All NaN under a fault."""
    reference: str
    """In real time, just before each error. x: forward speed. y: its rate. z: the setpoint."""
    truth: str
    """z: the controlled value in a simulation, with no noise."""


def get_loop_topics(loop: str) -> LoopTopics:
    return LoopTopics(*(f"{loop}/{name}" for name in LoopTopics._fields))


def get_command_topic(node: str) -> str:
    """The topic on which `node` sends the guard a command (z), with its measurement's stamp."""
    return f"{node}/command"


def get_twist_type_name(stamped: bool) -> str:
    return "geometry_msgs/msg/TwistStamped" if stamped else "geometry_msgs/msg/Twist"


def get_recorded_types(loop: str, sim: bool) -> dict[str, str]:
    """The type of each recorded topic that all guarded loops share."""
    loop_topics, vector = get_loop_topics(loop), "geometry_msgs/msg/Vector3Stamped"
    return {
        loop_topics.setpoint: "std_msgs/msg/Float64",
        loop_topics.error: vector,
        ACTIVE: "std_msgs/msg/String",
        DIAGNOSTICS: "diagnostic_msgs/msg/DiagnosticArray",
    } | ({loop_topics.truth: vector} if sim else {})
