"""The arm's episodes as step responses.

Rise, overshoot and jitter are measured along the straight line from the start to the goal. Settling
and steady error use the Euclidean distance to the goal, so lateral error counts.
"""

import numpy as np
from numpy.linalg import norm

from ddpg_control.control.arm import ACHIEVED, DESIRED, FULL_SPEED, GRIPPER, HOLD_PERIODS, PERIOD
from ddpg_control.control.response import MIN_STEP_DURATION_S, StepResponse
from ddpg_control.loops.reach.axes import GRIPPER_AXIS, OBJECT_AXIS
from ddpg_control.recordings.goal_episodes import GoalEpisode


def compute_goal_distances(episode: GoalEpisode) -> np.ndarray:
    """The distance to the goal at each observation, m."""
    observations = episode.observations.astype(float)
    return norm(observations[:, DESIRED] - observations[:, ACHIEVED], axis=1)


def to_step_response(episode: GoalEpisode) -> StepResponse | None:
    """The step response, or None if `episode` is too short, starts at its goal or has no start."""
    observations, goal_distance = (
        episode.observations.astype(float),
        compute_goal_distances(episode),
    )
    time, position = PERIOD * np.arange(len(observations)), observations[:, ACHIEVED]
    axis = GRIPPER_AXIS if np.array_equal(position, observations[:, GRIPPER]) else OBJECT_AXIS
    if (
        not episode.is_complete
        or time[-1] < MIN_STEP_DURATION_S
        or goal_distance[0] <= axis.resolution
    ):
        return None
    direction = (observations[0, DESIRED] - position[0]) / goal_distance[0]
    return StepResponse(
        time,
        (position - position[0]) @ direction,
        episode.actions[:, :3] @ direction * FULL_SPEED,
        start=0.0,
        setpoint=float(goal_distance[0]),
        axis=axis,
        nominal_hold_s=HOLD_PERIODS * PERIOD,
        distance=goal_distance,
    )
