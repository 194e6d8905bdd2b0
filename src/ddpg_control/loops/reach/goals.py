"""The arm's workspace, and the goals of its step test."""

from typing import NamedTuple

import numpy as np

from ddpg_control.control.arm import HOLD_PERIODS, PERIOD
from ddpg_control.errors import InputError
from ddpg_control.sim.fetch_env import FetchEnv
from ddpg_control.sim.plant import Condition, Trial

STEP_SIZES, DIRECTION_COUNT = (0.05, 0.10, 0.15, 0.20), 6
"""The step sizes (m), and the number of directions tested for each."""
MIN_HEIGHT = 0.42
"""The table stops the gripper just below this height, m."""
MAX_LIFT_HEIGHT = 0.45
"""The maximum goal height above the table in `fetch_pick_and_place`, m."""


class Workspace(NamedTuple):
    """The box from which the task samples goals, in metres, rounded to 1 cm and above the table."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def from_env(cls, env: FetchEnv) -> "Workspace":
        scene = env.scene
        center = env.home + np.array([scene.goal_x_offset, 0, 0])
        low, high = (np.round(center + sign * scene.goal_range, 2) for sign in (-1, 1))
        low[2] = MIN_HEIGHT
        if scene.object_position:
            low[2] = MIN_HEIGHT - 0.02
            high[2] = MIN_HEIGHT + (MAX_LIFT_HEIGHT if scene.can_grasp else 0.02)
        return cls(low, high)

    def contains(self, point: np.ndarray) -> bool:
        return bool(np.all((self.low - 1e-6 <= point) & (point <= self.high + 1e-6)))

    def check_point(self, point: np.ndarray) -> None:
        """Raise `InputError` unless `point` is finite and inside the workspace."""
        if not np.isfinite(point).all():
            raise InputError("it is not a finite point")
        if not self.contains(point):
            raise InputError(f"it is outside the workspace: {self}")

    def __str__(self) -> str:
        ranges = zip("xyz", self.low, self.high, strict=True)
        return ", ".join(f"{axis} {low:.2f} to {high:.2f}" for axis, low, high in ranges) + " m"


def create_trials(env: FetchEnv, seed: int = 0) -> list[Trial]:
    """Goals at each of `STEP_SIZES` from the gripper's start. Object tasks sample their own."""
    rng, workspace, trials = np.random.default_rng(seed), Workspace.from_env(env), []
    for size in np.repeat(STEP_SIZES, DIRECTION_COUNT):
        goal = np.full(3, np.inf)
        while not env.scene.object_position and not workspace.contains(goal):
            direction = rng.standard_normal(3)
            goal = env.home + size * direction / np.linalg.norm(direction)
        point = None if env.scene.object_position else tuple(goal.tolist())
        trials.append(Trial(point, Condition(), int(rng.integers(2**63)), HOLD_PERIODS * PERIOD))
    return trials
