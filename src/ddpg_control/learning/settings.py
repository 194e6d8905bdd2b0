"""Every setting of a training run. The presets in `params/` assign their values."""

from typing import Self, get_args

from pydantic import Field, model_validator

from ddpg_control.learning.core.settings import Compute, DdpgSettings
from ddpg_control.learning.methods.cloning import Cloning
from ddpg_control.learning.methods.curiosity import Curiosity
from ddpg_control.learning.methods.curriculum import Curriculum
from ddpg_control.learning.methods.her import Hindsight
from ddpg_control.learning.methods.hierarchical import Hierarchy
from ddpg_control.learning.methods.method import Method
from ddpg_control.learning.methods.multi_step import MultiStep
from ddpg_control.learning.methods.per import Prioritized
from ddpg_control.learning.methods.rehearsal import Rehearsal
from ddpg_control.learning.methods.residual import Residual
from ddpg_control.learning.methods.reward_scale import RewardScale
from ddpg_control.learning.methods.search import Search
from ddpg_control.learning.methods.setpoints import Setpoints
from ddpg_control.learning.methods.shaping import Shaping
from ddpg_control.learning.methods.small_sample import SmallSample
from ddpg_control.learning.methods.sparse_noise import SparseNoise
from ddpg_control.learning.methods.stillness import Stillness
from ddpg_control.learning.methods.symmetry import Symmetry
from ddpg_control.learning.methods.td3 import Td3


class RunConfig(DdpgSettings):
    """Plain DDPG's settings, then the list of methods, which are installed in this order."""

    small_sample: SmallSample | None = Field(None, description="Small-sample prioritized replay")
    per: Prioritized | None = Field(None, description="Full prioritized replay")
    her: Hindsight | None = Field(None, description="Relabel with achieved goals")
    setpoints: Setpoints | None = Field(None, description="Relabel heading setpoints")
    stillness: Stillness | None = Field(None, description="Penalise a heading policy's jitter")
    mirror: bool = Field(False, description="Augment with reflected transitions")
    turns: bool = Field(False, description="Augment with rotations about the vertical axis")
    shaping: Shaping | None = Field(None, description="Reward progress towards the goal")
    cloning: Cloning | None = Field(None, description="Learn from demonstrations")
    curriculum: Curriculum | None = Field(None, description="Increase the goal distance in stages")
    curiosity: Curiosity | None = Field(None, description="Reward a model's prediction error")
    hierarchical: Hierarchy | None = Field(None, description="An upper level sets subgoals")
    multi_step: MultiStep | None = Field(None, description="Several rewards in each target")
    reward_scale: RewardScale | None = Field(None, description="Normalise the rewards")
    sparse_noise: SparseNoise | None = Field(None, description="Explore more if rewards are sparse")
    td3: Td3 | None = Field(None, description="Twin critics, target noise, delayed actor updates")

    residual: Residual | None = Field(None, description="Correct the tuned braking curve")
    rehearsal: Rehearsal | None = Field(None, description="Add experience from the robot's model")
    search: Search | None = Field(None, description="Refine the actor on the step test's cost")

    compute: Compute = Compute()

    eval_every: int = Field(100, ge=1, description="Rounds between evaluations")
    eval_growth: float | None = Field(
        None, gt=0, description="With --until-solved, evaluate when the steps grow by this fraction"
    )
    eval_episodes: int = Field(10, ge=1, le=10_000)
    keep_best: bool = Field(True, description="Keep the best evaluated policy, or else the newest")
    solved_at: float | None = Field(None, description="The score that solves the task")
    best_score: float | None = Field(None, description="Upper bound on an episode's return")

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.per and self.small_sample:
            raise ValueError("per and small_sample are both samplers, and a run can have only one")
        for name, method in self.methods.items():
            if method.required_task not in (None, self.robot and self.robot.task):
                raise ValueError(f"{name} needs the {method.required_task} task")
        if self.reset_steps and self.robot:
            raise ValueError("reset_steps does not apply to a robot, whose file sets the episodes")
        if self.residual and not (self.robot and (self.robot.model or self.robot.mjcf)):
            raise ValueError("residual needs a robot file with a model or an MJCF")
        if self.residual and (self.setpoints or self.stillness):
            raise ValueError("setpoints and stillness do not work with residual; use model_free")
        if (self.rehearsal or self.search) and not self.residual:
            raise ValueError("rehearsal and search need residual: disable them with it")
        if (self.rehearsal or self.search) and max(self.actor_hidden or self.hidden) > 256:
            raise ValueError("rehearsal and search take an actor with layers of 256 at most")
        for name in self.method.split("+"):
            if self.is_random_baseline and name in self.methods:
                raise ValueError(f"random makes no updates, so {name} would have no effect")
        if self.hierarchical and (self.round_steps or 0) % self.hierarchical.steps:
            raise ValueError(
                "a round would end in the middle of a subgoal; make round_steps a multiple of "
                "hierarchical.steps, or null"
            )
        return self

    @property
    def methods(self) -> dict[str, Method]:
        """The enabled methods, by name."""
        symmetries = {k: Symmetry(kind=k) for k in ("mirror", "turns") if getattr(self, k)}
        return {k: v for k, v in (dict(self) | symmetries).items() if isinstance(v, Method)}

    @property
    def max_transitions(self) -> int:
        return self.buffer if self.rehearsal else self.steps

    @property
    def is_solvable(self) -> bool:
        """Whether an evaluation can count as solved: by its score, or by a robot's step test."""
        return self.solved_at is not None or self.robot is not None

    @property
    def is_random_baseline(self) -> bool:
        """Whether this is the baseline with uniformly random actions and no updates."""
        return self.noise.uniform == 1 and not self.updates


METHODS = [
    name
    for name, field in RunConfig.model_fields.items()
    if any(isinstance(arg, type) and issubclass(arg, Method) for arg in get_args(field.annotation))
]
"""The names that `--method` enables."""
