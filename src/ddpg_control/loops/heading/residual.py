"""The observation and reward of an actor that corrects the heading's braking curve.

Both are scaled by the settling band and the robot's response times, so one recipe serves any robot.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ddpg_control.control.braking import BrakingGains
from ddpg_control.control.planner import Plan
from ddpg_control.control.response import Responses
from ddpg_control.control.robot import Robot
from ddpg_control.loops.heading.design import compute_horizon_s
from ddpg_control.loops.heading.task import HeadingEnv, create_heading_task
from ddpg_control.loops.residual import compute_residual_reward, create_plan_features
from ddpg_control.policy.exploration import Experience
from ddpg_control.policy.kernel import MEASUREMENT_SIZE
from ddpg_control.policy.observation import COMMANDS, compute_observation_size
from ddpg_control.policy.policy import PLAN_SIZE, ResidualActuation
from ddpg_control.sim.ground_robot import get_measured_robot
from ddpg_control.sim.task import Mirror, Task

MIRROR_INVARIANT_FIELDS = ("command_sensitivity", "pulse_threshold", "dead_band_edge")
"""The fields of a `Plan` that keep their sign in a mirrored turn."""


def create_heading_residual_task(robot: Robot, braking: BrakingGains, reach: float) -> Task:
    """The actor may move the braking curve's stopping point by `reach` bands either way."""
    task, measured = create_heading_task(robot), get_measured_robot(robot)
    size, actuation = compute_observation_size(robot) + PLAN_SIZE, task.actuation
    sign = -np.ones(size)
    sign[[Plan._fields.index(name) - PLAN_SIZE for name in MIRROR_INVARIANT_FIELDS]] = 1
    carry, scale = np.zeros((size, 1), np.float32), np.array([reach], np.float32)
    return replace(
        task,
        spec=task.spec.model_copy(update={"braking": braking}),
        make_env=partial(HeadingEnv, robot, braking),
        features=create_plan_features(
            size, compute_horizon_s(measured) / 4, compute_horizon_s(measured) / 2
        ),
        actuation=ResidualActuation(carry, actuation.center, scale, actuation.low, actuation.high),
        mirror=Mirror(sign, np.zeros(size), -np.ones(1)),
        reward_function=partial(
            compute_residual_reward, robot.period / compute_horizon_s(measured)
        ),
    )


def convert_to_experiences(robot: Robot, run: Responses) -> list[Experience]:
    """The trials of one logged run. Their rewards come from the task's `reward_function`."""
    assert run.log is not None
    log, commands = run.log[0].astype(np.float32), run.command[0, :, :-1, None].astype(np.float32)
    history_length = compute_observation_size(robot) - COMMANDS
    applied = np.pad(log[..., COMMANDS], ((0, 0), (history_length - 1, 0)))
    history = np.lib.stride_tricks.sliding_window_view(applied, history_length, axis=1)[..., ::-1]
    observations = np.concatenate(
        [log[..., :COMMANDS], history, log[..., MEASUREMENT_SIZE:]], axis=-1
    )
    rewards = np.zeros(commands.shape[1], np.float32)
    return [
        Experience(*trial, rewards, False, True)
        for trial in zip(observations, commands, strict=True)
    ]
