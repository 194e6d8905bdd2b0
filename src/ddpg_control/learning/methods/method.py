"""The base class of every learning method."""

from typing import ClassVar

from ddpg_control.errors import InputError
from ddpg_control.learning.core.learner import Learner
from ddpg_control.schema import Schema
from ddpg_control.sim.task import Task


class Method(Schema):
    """A method's settings, and how it changes a learner.

    To add a method, write a subclass in a new module, and give it a field in `RunConfig`. The
    field's name is then valid in `--method`, and its settings in `--set`.
    """

    required_task: ClassVar[str | None] = None
    """The task of the robot file that it needs, if it serves only one."""

    def check_task(self, name: str, task: Task) -> None:
        """Raise InputError if `task` does not support the method, whose field is called `name`."""

    def install(self, learner: Learner) -> None:
        """Add the method's stages to a new learner, whose task has passed `check_task`."""


class GoalMethod(Method):
    """A method for tasks with a goal point."""

    def check_task(self, name: str, task: Task) -> None:
        if not task.goals:
            raise InputError(f"{name} needs a goal point, and task '{task.spec.task}' has none")
        if not task.goals.tolerance:
            raise InputError(
                f"{name} must know when task '{task.spec.task}' reaches a goal; set goal.tolerance"
            )
