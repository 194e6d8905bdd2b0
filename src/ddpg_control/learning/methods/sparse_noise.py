"""Temporally correlated exploration for tasks whose warm-up gives no learning signal."""

import numpy as np
from pydantic import Field

from ddpg_control.learning.core.arrays import to_numpy
from ddpg_control.learning.core.learner import Learner
from ddpg_control.learning.methods.method import Method
from ddpg_control.policy.exploration import Noise

MAX_RESIDUAL_FRACTION = 1e-4
"""Of the largest reward. A smaller residual is float32 rounding."""


class SparseNoise(Method):
    """Replaces the fields of `noise` with these after a warm-up whose reward was sparse.

    Independent noise averages out within a few steps, so it seldom reaches a distant reward.
    """

    sigma: float = Field(0.5, ge=0, description="Gaussian noise on actions scaled to [-1, 1]")
    uniform: float = Field(0.3, ge=0, le=1, description="Fraction of uniformly random actions")
    hold: int = Field(10, ge=1, description="Steps for which a sample is held, within a round")

    def adjust_noise(self, noise: Noise) -> Noise:
        return noise.model_copy(update=self.model_dump())


def detect_sparse_reward(learner: Learner, seed_index: int) -> bool:
    """Whether no stored episode terminated, and each reward is a constant plus an action cost.

    False if the task's rewards can be relabelled, or if too few rows are stored for the test.
    """
    replay = learner.replay
    row_count = int(replay.size[seed_index, 0])
    batch = replay.gather_rows(learner.backend.array(np.arange(row_count)[None]))
    action, reward, discount = (
        to_numpy(column[seed_index]).astype(float)
        for column in (batch.action, batch.reward, batch.discount)
    )
    regressors = np.column_stack([np.ones(row_count), action, action**2, abs(action)])
    if learner.task.reward_function or row_count < 2 * regressors.shape[1] or not discount.all():
        return False
    residual = reward - regressors @ np.linalg.lstsq(regressors, reward, rcond=None)[0]
    return bool(abs(residual).max() <= MAX_RESIDUAL_FRACTION * abs(reward).max())
