"""Hindsight experience replay (Andrychowicz et al.)."""

from typing import Literal

from pydantic import Field, NonNegativeFloat

from ddpg_control.errors import InputError
from ddpg_control.learning.core.arrays import Array, get_namespace, sample_uniform_index
from ddpg_control.learning.core.backend import Backend
from ddpg_control.learning.core.batch import Batch
from ddpg_control.learning.core.learner import Learner
from ddpg_control.learning.core.replay import ReplayBuffer
from ddpg_control.learning.core.stages import Relabeler
from ddpg_control.learning.methods.method import GoalMethod
from ddpg_control.sim.task import Goals, Task


class Hindsight(GoalMethod):
    strategy: Literal["future", "final", "episode"] = "future"
    k: float = Field(4.0, gt=0, description="Ratio of relabelled rows to unchanged rows")
    noise: tuple[NonNegativeFloat, ...] = Field(
        (), description="Max offset of a relabelled goal along each of its axes"
    )
    resample: bool = Field(False, description="Give the other rows any stored episode's goal")

    def check_task(self, name: str, task: Task) -> None:
        super().check_task(name, task)
        assert task.goals
        goal_size = task.goals.achieved.stop - task.goals.achieved.start
        if len(self.noise) not in (0, goal_size):
            raise InputError(
                f"her.noise has {len(self.noise)} values; the goal has {goal_size} axes"
            )

    def install(self, learner: Learner) -> None:
        assert learner.task.goals
        learner.relabelers.append(HindsightRelabeler(learner.backend, learner.task.goals, self))


class HindsightRelabeler(Relabeler):
    """With probability k / (k + 1), replaces a row's goal by one that its episode achieved."""

    def __init__(self, backend: Backend, goals: Goals, options: Hindsight) -> None:
        self._goals, self._strategy = goals, options.strategy
        self._probability = options.k / (options.k + 1)
        self._noise, self._resample = backend.array(options.noise), options.resample
        self.draw_count = 2 + len(options.noise) + bool(options.noise) + options.resample

    def __call__(self, batch: Batch, replay: ReplayBuffer, draws: Array) -> None:
        episode_start, max_offset = replay.get_episode_span(batch)
        min_offsets = {"future": 0 * max_offset, "final": max_offset, "episode": episode_start}
        min_offset = min_offsets[self._strategy]
        offset = min_offset + sample_uniform_index(draws[..., 0], max_offset - min_offset + 1)
        source = replay.gather_offset_rows(batch, offset)
        new_goal = source.next_observation[..., self._goals.achieved]
        if axis_count := len(self._noise):  # A box of random size, so that most offsets are small.
            size, direction = draws[..., 2:3], 2 * draws[..., 3 : 3 + axis_count] - 1
            new_goal = new_goal + self._noise * size * direction
        other = batch
        if self._resample:
            other = replay.gather_rows(sample_uniform_index(draws[..., -1], replay.size))
        desired, is_relabelled = self._goals.desired, draws[..., 1:2] < self._probability
        goal = get_namespace(draws).where(is_relabelled, new_goal, other.observation[..., desired])
        batch.observation[..., desired] = batch.next_observation[..., desired] = goal
