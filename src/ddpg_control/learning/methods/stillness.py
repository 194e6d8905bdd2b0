"""A loss on the command jitter with which a heading policy responds to sensor noise."""

import numpy as np
from pydantic import Field

from ddpg_control.control.robot import Robot
from ddpg_control.learning.core.actor_critic import ActorCritic
from ddpg_control.learning.core.arrays import Array, concatenate_columns, tanh, tanh_backward
from ddpg_control.learning.core.learner import Learner
from ddpg_control.learning.core.stages import ActorLoss
from ddpg_control.learning.methods.method import Method
from ddpg_control.loops.heading.design import compute_max_action
from ddpg_control.policy.observation import COMMANDS, ERROR, RATE, compute_observation_size

ROWS_PER_UPDATE = 64


class Stillness(Method):
    required_task = Robot.task
    jitter: float = Field(0.016, gt=0, description="Allowed std of the command at rest, rad/s")
    drift: float = Field(0.015, ge=0, description="Std of the steady-state command, rad/s")
    weight: float = Field(0.001, gt=0, description="Weight of the squared excess over jitter")

    def install(self, learner: Learner) -> None:
        assert isinstance(learner.config.robot, Robot)
        learner.losses.append(JitterLoss(learner.config.robot, self, learner))


class JitterLoss(ActorLoss):
    """weight · max(mean(u²) / jitter² - 1, 0)² at rest, continued linearly above an excess of 1.

    At rest the observation is noise around the steady-state command that cancels drift, and u is
    the new command's deviation from it. So the rows are synthesised, and need no replay buffer.
    Jitter contributes too little to the return for the critic to resolve.
    """

    def __init__(self, robot: Robot, options: Stillness, learner: Learner) -> None:
        self.draw_count, self._options = compute_observation_size(robot) + 1, options
        self._max_change, self._row_count = (
            compute_max_action(robot),
            learner.sampler.candidate_count,
        )
        std = np.full(self.draw_count, 0.7 * options.jitter)
        std[[ERROR, RATE, -1]] = *robot.noise, options.drift
        self._std = learner.backend.array(std)

    def sample_rows(self, networks: ActorCritic, draws: Array) -> Array:
        by_update = draws.reshape(len(draws), -1, self._row_count, self.draw_count)
        draws = by_update[:, :, :ROWS_PER_UPDATE].reshape(len(draws), -1, self.draw_count)
        noise = (draws - 0.5) * 12**0.5 * self._std
        commands = noise[..., COMMANDS:-1] + noise[..., -1:]
        features = networks.encoder(concatenate_columns(noise[..., :COMMANDS], commands))
        return concatenate_columns(features, noise[..., COMMANDS, None])

    def compute_weight_gradient(self, networks: ActorCritic, rows: Array) -> Array:
        logit, tape = networks.actor.forward(rows[..., :-1])
        action, jitter = tanh(logit), self._options.jitter
        command = (rows[..., -1:] + self._max_change * action) / jitter
        excess = ((command**2).mean(1, keepdims=True) - 1).clip(0, 1)
        scale = 4 * self._options.weight * self._max_change / (jitter * rows.shape[1])
        return networks.actor.backward(tape, tanh_backward(command * excess * scale, action))
