"""Decides whether recordings are an arm's, and reads them. It imports little, for other robots."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ddpg_control.control.robot_file import AnyRobot
from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.errors import InputError
from ddpg_control.recordings.servo.log import ServoLog
from ddpg_control.recordings.servo.reader import find_servo_log, read_servo_log
from ddpg_control.recordings.signals import SignalOptions


def read_arm_log(
    paths: Sequence[Path], options: SignalOptions, robot: AnyRobot | None
) -> ServoLog | None:
    """Return the recordings as one log, or None if they or `robot` are not an arm's.

    Raises:
        InputError: They are an arm's and cannot be read, or their unit is not the robot file's.
    """
    if robot is None:
        return find_servo_log(paths, options)
    if not isinstance(robot, ArmRobot):
        return None
    ranges = {joint.name: joint.range for joint in robot.joints if joint.range}
    log = read_servo_log(paths, options, robot.names, robot.period, ranges)
    for joint, unit in zip(robot.joints, log.units, strict=True):
        if unit not in ("rad", "m") and joint.unit in ("rad", "m"):
            raise InputError(
                f"the recording has joint '{joint.name}' in {unit}, and the robot file in "
                f"{joint.unit}; give it 'unit: {unit}' and limits in that unit"
            )
    return replace(log, units=tuple(joint.unit for joint in robot.joints))
