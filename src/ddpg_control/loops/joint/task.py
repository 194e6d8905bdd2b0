"""A joint's steps as a Gymnasium task, for an actor that corrects the planner or acts alone."""

import math
from functools import partial
from typing import Any, Protocol

import gymnasium
import numpy as np

from ddpg_control.control.joint.planner import PlannerGains
from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.control.response import Responses
from ddpg_control.loops.joint.policy import (
    OBSERVATION_SIZE,
    build_observation,
    create_policy_planner,
)
from ddpg_control.loops.joint.trials import compute_horizon, create_trial, list_step_sizes
from ddpg_control.loops.residual import compute_residual_reward, create_plan_features
from ddpg_control.policy.exploration import Experience
from ddpg_control.policy.policy import Actuation, PolicySpec, ResidualActuation
from ddpg_control.sim.joint.environment import create_joint_environment
from ddpg_control.sim.plant import Plant, Trial
from ddpg_control.sim.task import Task


class JointTaskSource(Protocol):
    """The attributes of a `JointLoop` that define its task."""

    name: str
    period: float
    robot: JointRobot
    setup: JointSetup

    @property
    def plant(self) -> Plant: ...


def draw_episode(setup: JointSetup, seed: int) -> Trial:
    """A log-uniform step from anywhere in the workspace, under any load of the step test."""
    rng, sizes = np.random.default_rng(seed), list_step_sizes(setup)
    step = math.exp(rng.uniform(math.log(sizes[0] / 2), math.log(sizes[-1]))) * rng.choice((-1, 1))
    return create_trial(
        setup, float(step), rng.random(), rng.uniform(-1, 1), int(rng.integers(2**31))
    )


def count_episode_periods(setup: JointSetup) -> int:
    """The step test's hold, without its quiet second."""
    return round((draw_episode(setup, 0).hold_s - 1) / setup.period)


class JointEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """The action is the joint's command. It passes the guard's limits, as it does on a robot."""

    def __init__(self, loop: JointTaskSource, gains: PlannerGains | None = None) -> None:
        self._plant, self._setup = loop.plant, loop.setup
        self._planner, max_command = (
            create_policy_planner(loop.setup, gains),
            loop.setup.max_command,
        )
        self._compute_reward = partial(
            compute_residual_reward, loop.period / compute_horizon(loop.setup)
        )
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (OBSERVATION_SIZE,))
        self.action_space = gymnasium.spaces.Box(-max_command, max_command, (1,), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        seed = int(self.np_random.integers(2**63)) if seed is None else seed
        self._joint = create_joint_environment(
            self._plant, self._setup, draw_episode(self._setup, seed)
        )
        self._periods_left = count_episode_periods(self._setup)
        self._planner.reset()
        self._last = build_observation(self._planner, self._joint.current.observation)
        return self._last.copy(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        step = self._joint.step(float(action[0]))
        before, self._last = self._last, build_observation(self._planner, step.observation)
        self._periods_left -= 1
        reward = float(self._compute_reward(before, self._last, np)[0])
        return self._last.copy(), reward, False, self._periods_left <= 0, {"applied": step.applied}


def create_joint_task(
    loop: JointTaskSource, gains: PlannerGains | None = None, reach: float = 0.0
) -> Task:
    """With the planner's `gains`, the actor may move its stopping point by `reach` bands."""
    setup, time_s = loop.setup, compute_horizon(loop.setup)
    max_command, zero = np.array([setup.max_command], np.float32), np.zeros(1, np.float32)
    actuation_class, scale = (
        (ResidualActuation, zero + np.float32(reach)) if gains else (Actuation, max_command)
    )
    return Task(
        spec=PolicySpec(task=loop.name, period=loop.period, robot=loop.robot, braking=gains),
        make_env=partial(JointEnv, loop, gains),
        features=create_plan_features(OBSERVATION_SIZE, time_s / 4, hold_scale=1.0),
        actuation=actuation_class(
            np.zeros((OBSERVATION_SIZE, 1), np.float32), zero, scale, -max_command, max_command
        ),
        episode_steps=count_episode_periods(setup),
        reward_function=partial(compute_residual_reward, loop.period / time_s),
    )


def extract_experiences(run: Responses) -> list[Experience]:
    """The trials of one logged run. The task's `reward_function` computes their rewards."""
    assert run.log is not None
    log, commands = run.log[0].astype(np.float32), run.command[0, :, :-1, None].astype(np.float32)
    rewards = np.zeros(commands.shape[1], np.float32)
    return [Experience(*trial, rewards, False, True) for trial in zip(log, commands, strict=True)]
