"""The policy that `autotune` trains: with full authority, or as a correction of the planner."""

import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ddpg_control.control.robot_file import AnyRobot
from ddpg_control.errors import InputError
from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.rollout.settings import RolloutSettings
from ddpg_control.learning.settings import RunConfig
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.deployment import POLICY_FILE
from ddpg_control.tuning.identify.result import IdentificationResult
from ddpg_control.tuning.margins import measure_margins
from ddpg_control.tuning.tuner import BaselineResult

PLAIN_DDPG = "ddpg+small_sample"
"""The method of a horizon of 0."""


class TrainingPlan(NamedTuple):
    rollout: RolloutSettings | None
    config: RunConfig
    """Used without `rollout`, and if the policy that `rollout` gives is unstable."""


def plan_training(
    robot: AnyRobot, method: str | None, overrides: Mapping[str, Any]
) -> TrainingPlan:
    """Train through the model if `overrides` has one of `RolloutSettings`.

    Raises:
        InputError: A setting is invalid, or settings of both kinds of training are given.
    """
    names = overrides.keys() & RolloutSettings.model_fields
    others = {name: value for name, value in overrides.items() if name not in names}
    settings = RolloutSettings.parse({name: overrides[name] for name in names}, "settings")
    if not settings.horizon:
        return TrainingPlan(None, resolve_config(None, method or PLAIN_DDPG, robot, others))
    if names and (method or others):
        raise InputError(
            f"{min(names)} is a setting of training through the model, which takes no --method "
            f"and only these settings: {', '.join(RolloutSettings.model_fields)}"
        )
    return TrainingPlan(settings if names else None, resolve_config(None, method, robot, others))


def train_policy(
    plan: TrainingPlan,
    fit: IdentificationResult,
    braking_gains: BaselineResult,
    directory: Path,
    seed: int,
) -> bool:
    """Write the policy into `directory`, and return whether there is one.

    A policy that corrects the planner uses its gains, so there is none if they were refused.
    """
    config = plan.config
    if plan.rollout:
        from ddpg_control.learning.rollout.trainer import train_through_model

        assert config.robot
        loop = find_loop(robot=config.robot)
        policy = train_through_model(loop, plan.rollout, fit.sampled_motion, seed)
        instability = measure_margins(loop, loop.create_policy_controller(policy)).instability
        if not instability:
            policy.save(directory / POLICY_FILE)
            return True
        message = f"That policy {instability}. Training a correction of the braking curve instead."
        print(message, file=sys.stderr)
    from ddpg_control.learning.runs.run import train

    if config.residual and not config.residual.gains:
        if not isinstance(braking_gains, dict):
            return False
        overrides = {"residual.gains": braking_gains}
        config = resolve_config(overrides=overrides, resumed_config=config)
    shutil.copyfile(train(config, seed, directory / "train").policy, directory / POLICY_FILE)
    return True
