"""Validates the launch of a task that `arm_sim` runs: the arm's or, for training, any other."""

from ddpg_control.control.arm import REACH
from ddpg_control.errors import InputError
from ddpg_control.launcher.arguments import AnyArguments, TrainArguments
from ddpg_control.learning.config import create_task
from ddpg_control.learning.settings import RunConfig
from ddpg_control.loops.loop import Loop


def check_arguments(arguments: AnyArguments, loop: Loop) -> None:
    """Raise `InputError` for `arguments` that `loop`, which has no guard, does not support."""
    task = arguments.task
    if not arguments.sim:
        raise InputError(f"task '{task}' is simulation only; sim:=false is for heading or a joint")
    if isinstance(arguments, TrainArguments):
        return
    if not loop.has_step_test:
        raise InputError(
            f"task '{task}' has no step test or goal to follow; "
            "score its policy with 'ddpg-control evaluate'"
        )
    if arguments.scenario_name not in ("steps", "none"):
        argument = f"scenario:={arguments.scenario_name}"
        raise InputError(f"{argument} is for task:=heading; the arm takes scenario:=steps or none")
    if arguments.policy == "braking":
        raise InputError("policy:=braking is for task:=heading; the arm takes ddpg or pid")
    if not loop.baseline_names and not arguments.policy_file:
        raise InputError(
            f"the PID and the shipped policy are for task:={REACH}; train a policy for "
            f"'{task}', and pass it as policy_file:="
        )
    if arguments.policy == "pid" and arguments.policy_file:
        raise InputError("the arm runs one controller at a time: drop policy:=pid or policy_file:=")


def encode_training_config(config: RunConfig, loop: Loop, viewer: bool) -> str:
    """The simulator's `training` parameter.

    Raises:
        InputError: The Gymnasium environment cannot be created, or `viewer` cannot show it.
    """
    if not loop.has_step_test:
        with create_task(config).make_env() as env:
            if viewer and not hasattr(env.unwrapped, "model"):
                raise InputError(f"viewer:=true shows MuJoCo tasks, and '{config.task}' is none")
    return config.model_dump_json()
