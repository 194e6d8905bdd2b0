"""A curriculum: the goal distance grows in stages to that of the task."""

from pydantic import BaseModel, Field

from ddpg_control.errors import InputError
from ddpg_control.learning.methods.method import GoalMethod
from ddpg_control.sim.task import Task


class Curriculum(GoalMethod):
    start: float = Field(1 / 3, gt=0, le=1, description="Initial fraction of the goal distance")
    stages: int = Field(5, ge=2, le=1000, description="The last has the full goal distance")
    episodes: int = Field(10, ge=1, le=100_000, description="Minimum episodes in a stage")
    success: float = Field(0.0, ge=0, le=1, description="Success rate over those that ends a stage")

    def check_task(self, name: str, task: Task) -> None:
        if task.goals and not task.goals.supports_difficulty:
            raise InputError(f"{name} moves the goal, which task '{task.spec.task}' does not allow")
        super().check_task(name, task)


class CurriculumProgress(BaseModel):
    """One seed's state in a curriculum. Each `alias` is a key of the checkpoint's JSON header."""

    stage: int = Field(0, alias="stage")
    recent_successes: list[bool] = Field([], alias="recent")
    """Whether each of the stage's latest episodes ended at its goal."""

    def get_difficulty(self, options: Curriculum | None) -> float:
        """Return the fraction of the goal distance, linear in `stage` from `options.start` to 1."""
        if options is None:
            return 1.0
        return 1 - (1 - options.start) * (1 - self.stage / (options.stages - 1))

    def record_episode(self, options: Curriculum, success: bool) -> None:
        """Record an episode's result, and advance the stage if `options.success` is reached."""
        window = self.recent_successes = [*self.recent_successes, success][-options.episodes :]
        passed = len(window) == options.episodes and sum(window) / len(window) >= options.success
        if passed and self.stage < options.stages - 1:
            self.stage, self.recent_successes = self.stage + 1, []
