"""Turning to a heading, as a Gymnasium task."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from ddpg_control.control.braking import BrakingGains, create_heading_planner
from ddpg_control.control.gains import select_default_gains
from ddpg_control.control.robot import Robot
from ddpg_control.loops.heading.design import (
    compute_heading_reward,
    compute_max_action,
    create_heading_features,
)
from ddpg_control.policy.exploration import Experience
from ddpg_control.policy.observation import (
    COMMANDS,
    ERROR,
    RATE,
    Observer,
    compute_observation_size,
)
from ddpg_control.policy.policy import PLAN_SIZE, Actuation, PolicySpec
from ddpg_control.sim.axis_environment import AxisEnvironment
from ddpg_control.sim.ground_robot import (
    MISMATCH,
    SPEED,
    compute_trial_speed,
    create_plant,
    get_measured_robot,
)
from ddpg_control.sim.plant import Condition, Trial
from ddpg_control.sim.task import Mirror, Task

STEP_RANGE = math.radians(8), math.radians(175)


def compute_episode_steps(robot: Robot) -> int:
    """About as long as a half turn at the robot's limits. Short episodes cover more conditions."""
    robot = get_measured_robot(robot)
    duration_s = math.pi / robot.achievable_rate + robot.achievable_rate / robot.achievable_accel
    return min(max(10 * round(duration_s / robot.period / 10), 30), 60)


def sample_episode(robot: Robot, seed: int) -> Trial:
    """A log-uniform step, under a condition like the step test's, or harder.

    A controller is scored by its worst step, so half of the loads lie at the ends of their range,
    and the wheels' mismatch is up to four times the test's.
    """
    rng = np.random.default_rng(seed)
    step = math.exp(rng.uniform(*np.log(STEP_RANGE))) * rng.choice((-1, 1))
    load, is_moving, mismatch = rng.uniform(-2, 2), rng.random() < 0.7, rng.uniform(-4, 4)
    speed = compute_trial_speed(robot) if is_moving else robot.nominal_speed
    condition = Condition(min(max(load, -1.0), 1.0), speed, mismatch * MISMATCH * speed / SPEED)
    hold_s = compute_episode_steps(robot) * robot.period
    return Trial(float(step), condition, int(rng.integers(2**31)), hold_s)


def create_experience(
    robot: Robot, observations: np.ndarray, actions: np.ndarray, truncated: bool
) -> Experience:
    """A rollout's experience from its n + 1 observations and n applied commands."""
    observations = np.asarray(observations, np.float32)
    rewards = compute_heading_reward(
        get_measured_robot(robot), observations[:-1], observations[1:], np
    )[0]
    return Experience(observations, np.float32(actions).reshape(-1, 1), rewards, False, truncated)


class HeadingEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """Observation: heading error, yaw rate and the last commands. Action: a yaw rate, rad/s.

    The action passes the guard's rate and acceleration limits, as it does on a robot.
    """

    def __init__(
        self, robot: Robot | str | Path | None = None, braking: BrakingGains | bool = True
    ) -> None:
        """With `braking` gains, the observation ends with their `Plan`.

        True selects the shipped gains on the car, and for none on any other robot.
        """
        self.robot = (
            robot if isinstance(robot, Robot) else Robot.load(Path(robot) if robot else None)
        )
        self._plant, self._measured_robot = create_plant(self.robot), get_measured_robot(self.robot)
        size, max_rate = compute_observation_size(self.robot), self.robot.max_yaw_rate
        if braking is True:
            braking = select_default_gains(self.robot).braking if self.robot.is_car else False
        planner = (
            create_heading_planner(braking, self.robot)
            if isinstance(braking, BrakingGains)
            else None
        )
        self._observer = Observer(size, planner)
        high = np.full(size, max_rate, np.float32)
        high[ERROR], high[RATE] = math.pi, 10 * max_rate + 1
        high = np.append(high, np.full(PLAN_SIZE * bool(braking), np.inf, np.float32))
        self.observation_space = gymnasium.spaces.Box(-high, high)
        self.action_space = gymnasium.spaces.Box(-max_rate, max_rate, (1,), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        trial = sample_episode(
            self.robot, int(self.np_random.integers(2**63)) if seed is None else seed
        )
        self._environment = AxisEnvironment(self._plant, self.robot.feedback, trial)
        self._remaining_steps = compute_episode_steps(self.robot)
        self._observer.reset()
        self._observation = self._observer(self._environment.current.observation)
        return self._observation.copy(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        step = self._environment.step(float(action[0]))
        previous, self._observation = self._observation, self._observer(step.observation)
        self._remaining_steps -= 1
        reward = float(
            compute_heading_reward(self._measured_robot, previous, self._observation, np)[0]
        )
        truncated = self._remaining_steps <= 0
        return self._observation.copy(), reward, False, truncated, {"applied": step.applied}


def create_heading_task(robot: Robot) -> Task:
    size = compute_observation_size(robot)
    max_rate = np.array([robot.max_yaw_rate], np.float32)
    last_command = np.eye(size, dtype=np.float32)[:, [COMMANDS]]
    max_action = np.array([compute_max_action(robot)], np.float32)
    return Task(
        spec=PolicySpec(task="heading", period=robot.period, robot=robot),
        make_env=partial(HeadingEnv, robot, braking=False),
        features=create_heading_features(get_measured_robot(robot)),
        actuation=Actuation(last_command, np.zeros_like(max_rate), max_action, -max_rate, max_rate),
        episode_steps=compute_episode_steps(robot),
        mirror=Mirror(-np.ones(size), np.zeros(size), -np.ones(1)),
        reward_function=partial(compute_heading_reward, get_measured_robot(robot)),
    )
