"""Data augmentation by the task's symmetries: reflected and rotated transitions."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from ddpg_control.errors import InputError
from ddpg_control.learning.core.arrays import Array, get_namespace
from ddpg_control.learning.core.backend import Backend
from ddpg_control.learning.core.batch import Batch
from ddpg_control.learning.core.learner import Learner
from ddpg_control.learning.core.replay import ReplayBuffer
from ddpg_control.learning.core.stages import Relabeler
from ddpg_control.learning.methods.method import Method
from ddpg_control.sim.task import Rotation, Task


class Symmetry(Method):
    """Implements the settings `mirror` and `turns`."""

    kind: Literal["mirror", "turns"]

    def check_task(self, name: str, task: Task) -> None:
        if not (task.rotations if self.kind == "turns" else task.mirror):
            raise InputError(f"{name} needs a symmetry, and none is known for '{task.spec.task}'")

    def install(self, learner: Learner) -> None:
        transforms = learner.task.rotations
        if self.kind == "mirror" and (mirror := learner.task.mirror):
            transforms = (
                Rotation(np.diag(mirror.sign), mirror.offset, np.diag(mirror.action_sign)),
            )
            learner.encoder.mirror = mirror
        learner.relabelers.append(SymmetryRelabeler(learner.backend, transforms))


class SymmetryRelabeler(Relabeler):
    """Applies each affine transform to each row with probability 1/2."""

    def __init__(self, backend: Backend, transforms: Sequence[Rotation]) -> None:
        self._arrays = [[backend.array(a.astype(float)) for a in arrays] for arrays in transforms]
        self.draw_count = len(transforms)

    def __call__(self, batch: Batch, replay: ReplayBuffer, draws: Array) -> None:
        xp = get_namespace(draws)
        for i, (matrix, offset, action_matrix) in enumerate(self._arrays):
            mask = draws[..., i, None] < 0.5
            for observation in batch.observation, batch.next_observation:
                observation[:] = xp.where(mask, observation @ matrix + offset, observation)
            batch.action = xp.where(mask, batch.action @ action_matrix, batch.action)
