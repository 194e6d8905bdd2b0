"""Train a DDPG controller, compare it with a tuned PID, and run it on ROS 2."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from ddpg_control.dependencies import use_clone_environment
from ddpg_control.task_ids import CAR_TASK

if TYPE_CHECKING:
    from os import PathLike
    from types import ModuleType

    from ddpg_control.control.servo.controller import ArmController
    from ddpg_control.loops.tuned_controller import TunedController
    from ddpg_control.models.model import Model
    from ddpg_control.models.servo.arm import ArmModel
    from ddpg_control.policy.policy import Policy


def load_policy(path: str | PathLike[str]) -> Policy:
    """Load a trained policy. Its `act` takes the task's own observation and needs no torch."""
    from ddpg_control.policy.policy import Policy

    return Policy.load(path)


def load_controller(
    directory: str | PathLike[str], name: str | None = None
) -> TunedController | ArmController:
    """Load a controller that `ddpg-control autotune` wrote into `directory`. It needs no ROS.

    Args:
        name: `pid`, `braking` or `ddpg`; for an arm `direct`, `feedforward` or `ddpg`. By default
            it is the one that `autotune` recommended.

    Raises:
        InputError: A file is missing or invalid, the fit is poor, or there is no such controller.
    """
    from ddpg_control.loops import deployment

    return deployment.load_controller(Path(directory), name)


def load_model(robot_file: str | PathLike[str]) -> Model | ArmModel:
    """Load the model in a robot file, or the one that is fitted to its MJCF.

    Raises:
        InputError: The file is invalid, or has only limits.
    """
    from ddpg_control.loops import deployment

    return deployment.load_model(Path(robot_file))


def _register(gymnasium: ModuleType) -> None:
    gymnasium.register(CAR_TASK, entry_point="ddpg_control.loops.heading.task:HeadingEnv")


def _set_up() -> None:
    use_clone_environment()
    import wrapt

    # Registering only once Gymnasium is imported keeps it out of the nodes and of `--help`.
    wrapt.register_post_import_hook(_register, "gymnasium")
    wrapt.register_post_import_hook(
        "ddpg_control.sim.joint_accessors:patch_joint_accessors",
        "gymnasium_robotics.utils.mujoco_utils",
    )


_set_up()
