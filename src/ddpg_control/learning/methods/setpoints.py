"""Hindsight relabelling for a heading loop: transitions are replayed under other setpoints."""

import math

from pydantic import Field

from ddpg_control.control.robot import Robot
from ddpg_control.learning.core.arrays import Array, get_namespace
from ddpg_control.learning.core.batch import Batch
from ddpg_control.learning.core.learner import Learner
from ddpg_control.learning.core.replay import ReplayBuffer
from ddpg_control.learning.core.stages import Relabeler
from ddpg_control.learning.methods.method import Method
from ddpg_control.loops.heading.design import MIN_ERROR_SCALE
from ddpg_control.policy.observation import COMMANDS, ERROR, RATE
from ddpg_control.sim.ground_robot import get_measured_robot


class Setpoints(Method):
    required_task = Robot.task
    share: float = Field(0.9, gt=0, le=1, description="Fraction of rows that are relabelled")
    least: float = Field(0.0005, gt=0, lt=1, description="Minimum log-uniform offset, rad")

    def install(self, learner: Learner) -> None:
        assert isinstance(learner.config.robot, Robot)
        learner.relabelers.append(SetpointRelabeler(get_measured_robot(learner.config.robot), self))


class SetpointRelabeler(Relabeler):
    """Replaces each transition's heading error by a random one.

    The dynamics are independent of the setpoint, so a few minutes of data cover every step size.
    The new error is the stopping angle times a factor in [0, 1.25], plus a log-uniform offset.
    That concentrates the rows near the switching curve, where the command matters most.
    """

    draw_count = 5

    def __init__(self, robot: Robot, options: Setpoints) -> None:
        self._robot, self._options = robot, options

    def __call__(self, batch: Batch, replay: ReplayBuffer, draws: Array) -> None:
        robot, options, xp = self._robot, self._options, get_namespace(draws)
        relabel_draw, size_draw, sign_draw, factor_draw, action_draw = xp.moveaxis(draws, 2, 0)
        before, after = batch.observation, batch.next_observation
        rotation = (before[..., ERROR] - after[..., ERROR] + math.pi) % math.tau - math.pi
        # Within the heading's noise bound, the integrated gyro rate is the more accurate estimate.
        gyro_rotation = (before[..., RATE] + after[..., RATE]) * (robot.period / 2)
        noise_bound = min(3 * robot.noise[0], MIN_ERROR_SCALE)
        rotation = rotation - (rotation - gyro_rotation).clip(-noise_bound, noise_bound)
        command = before[..., COMMANDS]
        stopping_angle = command * (abs(command) / (2 * robot.max_yaw_accel) + robot.response_s)
        offset = options.least * (math.pi / options.least) ** size_draw * xp.sign(sign_draw - 0.5)
        error = (offset + stopping_angle * 1.25 * xp.sqrt(factor_draw)).clip(-math.pi, math.pi)
        error = xp.where(relabel_draw < options.share, error, before[..., ERROR])
        before[..., ERROR], after[..., ERROR] = error, error - rotation
        # At the rate limit the guard clips any increase, so all larger actions are equivalent.
        applied = after[..., COMMANDS, None]
        is_saturated = abs(applied) > 0.999 * robot.max_yaw_rate
        larger_action = batch.action + action_draw[..., None] * (xp.sign(applied) - batch.action)
        batch.action = xp.where(is_saturated, larger_action, batch.action)
