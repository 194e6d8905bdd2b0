"""Loads a controller or a model from `autotune`'s directory. It needs numpy, and no ROS."""

from collections.abc import Callable
from pathlib import Path

from ddpg_control.control.robot_file import AnyRobot, load_robot, require_good_fit
from ddpg_control.control.servo.controller import CONTROLLER_NAMES as ARM_CONTROLLERS
from ddpg_control.control.servo.controller import ArmController
from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.errors import InputError
from ddpg_control.files import read_yaml, write_yaml
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.servo_files import build_arm_model, load_arm_controller
from ddpg_control.loops.tuned_controller import TunedController
from ddpg_control.models.model import Model
from ddpg_control.models.servo.arm import ArmModel
from ddpg_control.safety.status import POLICY
from ddpg_control.schema import Schema, check_format

ROBOT_FILE, GAINS_FILE, POLICY_FILE = "robot.yaml", "pid.yaml", "policy.safetensors"
VERDICT_FILE, VERDICT_FORMAT = "verdict.yaml", 1


class StoredVerdict(Schema):
    format: int = VERDICT_FORMAT
    recommended: str | None


def save_verdict(directory: Path, recommended: str | None) -> None:
    write_yaml(directory / VERDICT_FILE, StoredVerdict(recommended=recommended).model_dump())


def _read_recommendation(directory: Path, names: tuple[str, ...]) -> str:
    path, remedy = directory / VERDICT_FILE, f"see its report, and name one of {', '.join(names)}"
    if not path.exists():
        raise InputError(f"{directory} has no {VERDICT_FILE}; {remedy}")
    values = read_yaml(path)
    check_format(values.get("format"), VERDICT_FORMAT, path)
    if (name := StoredVerdict.parse(values, path).recommended) is None:
        raise InputError(f"{directory}: autotune recommends no controller; {remedy}")
    return name


def _select_name(directory: Path, name: str | None, names: tuple[str, ...]) -> str:
    name = name or _read_recommendation(directory, names)
    if name not in names:
        raise InputError(f"this robot has no controller '{name}', only {', '.join(names)}")
    return name


def _load_axis_controller(robot: AnyRobot, directory: Path, name: str | None) -> TunedController:
    loop = find_loop(robot=robot)
    name = _select_name(directory, name, (*loop.baseline_names, POLICY))
    if name == POLICY:
        return loop.deploy_policy(loop.load_policy(directory / POLICY_FILE))
    return loop.deploy_baseline(name, loop.load_gains(directory / GAINS_FILE))


def _load_arm_controller(robot: ArmRobot, directory: Path, name: str | None) -> ArmController:
    return load_arm_controller(robot, directory, _select_name(directory, name, ARM_CONTROLLERS))


def _get_axis_model(robot: AnyRobot) -> Model:
    return find_loop(robot=robot).model


CONTROLLER_LOADERS: dict[str, Callable[..., TunedController | ArmController]] = {
    ArmRobot.task: _load_arm_controller
}
MODEL_LOADERS: dict[str, Callable[..., Model | ArmModel]] = {ArmRobot.task: build_arm_model}
"""By task, for those that have no `AxisLoop`."""


def load_controller(directory: Path, name: str | None) -> TunedController | ArmController:
    """See `ddpg_control.load_controller`."""
    require_good_fit(directory / ROBOT_FILE)
    robot = load_robot(directory / ROBOT_FILE)
    return CONTROLLER_LOADERS.get(robot.task, _load_axis_controller)(robot, directory, name)


def load_model(robot_file: Path) -> Model | ArmModel:
    """See `ddpg_control.load_model`."""
    robot = load_robot(robot_file)
    return MODEL_LOADERS.get(robot.task, _get_axis_model)(robot)
