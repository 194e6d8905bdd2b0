"""Finds the loop of a task's name, or of a robot file."""

from collections.abc import Callable
from typing import overload

from ddpg_control.control.robot_file import AnyRobot, load_robot
from ddpg_control.control.servo.robot import EXAMPLE_ARM_FILE, ArmRobot
from ddpg_control.errors import InputError
from ddpg_control.loops.axis_loop import AxisLoop
from ddpg_control.loops.gymnasium_loop import CartPoleLoop, GymnasiumLoop
from ddpg_control.loops.heading.loop import HeadingLoop
from ddpg_control.loops.joint.loop import EXAMPLE, JointLoop
from ddpg_control.loops.loop import Loop
from ddpg_control.loops.reach.loop import FETCH_IDS, FetchLoop
from ddpg_control.task_ids import CAR_TASK

DEFAULT_TASK = HeadingLoop.name
SERVO_TASK = ArmRobot.task
"""An arm of position servos. It has nodes, but no `Loop`."""
AXIS_LOOPS: dict[str, Callable[..., AxisLoop]] = {
    HeadingLoop.name: HeadingLoop,
    JointLoop.name: JointLoop,
}
"""By task, the loops that are constructed from a robot file."""
EXAMPLE_FILES = {JointLoop.name: EXAMPLE, SERVO_TASK: EXAMPLE_ARM_FILE}
ALIASES = {CAR_TASK: HeadingLoop.name, **FETCH_IDS}
"""Gymnasium id -> task name, for the tasks that may be given by either."""


def load_default_robot(task: str | None) -> AnyRobot:
    """Return the robot used when no file is given: the task's example, or else the car."""
    return load_robot(EXAMPLE_FILES.get(task or ""))


@overload
def find_loop(*, robot: AnyRobot) -> AxisLoop: ...
@overload
def find_loop(task: str | None = None, robot: AnyRobot | None = None) -> Loop: ...
def find_loop(task: str | None = None, robot: AnyRobot | None = None) -> Loop:
    """With no task, the loop that `robot` describes; with neither, the simulated car's heading.

    Raises:
        InputError: `robot` is an arm, or is not a robot of `task`.
    """
    name = ALIASES.get(task, task) if task else robot.task if robot else DEFAULT_TASK
    if robot and robot.task not in AXIS_LOOPS:
        raise InputError(f"robot '{robot.name}' is an arm; use identify, analyze or autotune")
    if robot and robot.task != name:
        raise InputError(f"robot '{robot.name}' is for task '{robot.task}', not for '{name}'")
    if name in AXIS_LOOPS:
        return AXIS_LOOPS[name](robot or load_default_robot(name))
    for env_id, task_name in FETCH_IDS.items():
        if name == task_name:
            return FetchLoop(name, env_id)
    if name == "cartpole":
        return CartPoleLoop(name, "InvertedPendulum-v5")
    return GymnasiumLoop(name, name)
