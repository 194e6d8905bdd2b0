"""The settings of plain DDPG. `learning.settings.RunConfig` adds the methods to them."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from ddpg_control.control.robot_file import AnyRobot
from ddpg_control.policy.exploration import Noise
from ddpg_control.schema import Schema
from ddpg_control.sim.goal_task import GoalRules

LayerWidths = Annotated[
    tuple[Annotated[int, Field(ge=1, le=2048)], ...], Field(min_length=1, max_length=8)
]


class Compute(Schema):
    """The updates' device and backend. They affect rounding, so a run records them."""

    device: Literal["cpu", "cuda"] = "cpu"
    compiled: bool | None = Field(
        None, description="Use Numba's kernels, unless bfloat16 is on; null: on a CPU"
    )
    bfloat16: bool | None = Field(
        None, description="For wide layers; null: from 256 units, if the CPU has it"
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_obsolete_key(cls, values: object) -> object:
        """Runs and studies of release 0.2.0 store `compile_after`, which has no effect."""
        if isinstance(values, dict):
            return {name: value for name, value in values.items() if name != "compile_after"}
        return values


class DdpgSettings(Schema):
    task: str
    method: str
    robot: AnyRobot | None = None
    goal: GoalRules = GoalRules()

    steps: int = Field(100_000, ge=1, le=10**9, description="Total environment steps")
    round_steps: int | None = Field(10, ge=1, description="Steps in a round; null: one episode")
    reset_steps: int | None = Field(None, ge=1, description="Max steps of a training episode")
    updates: int = Field(10, ge=0, le=100_000, description="Updates after each round")
    warmup_rounds: int = Field(100, ge=0, description="First rounds: random actions, no updates")
    noise: Noise = Noise()

    hidden: LayerWidths = Field((64, 64), description="LayerWidths of the hidden layers")
    actor_hidden: LayerWidths | None = Field(None, description="The actor's, if they differ")
    odd_actor: bool = Field(False, description="Tanh and no biases, so that μ(-s) = -μ(s)")
    layer_norm: bool = Field(False, description="Normalise the critic's hidden layers")
    normalize: bool = Field(False, description="Standardise inputs by their running statistics")

    gamma: float = Field(0.99, gt=0, lt=1, description="Discount factor")
    tau: float = Field(
        0.005, gt=0, le=1, description="Soft update coefficient of the target networks"
    )
    actor_rate: float = Field(1e-3, ge=0, le=1, description="Adam's learning rate")
    critic_rate: float = Field(1e-3, ge=0, le=1, description="Adam's learning rate")
    final_rate: float = Field(1.0, ge=0, le=1, description="Final learning rates / initial ones")
    batch: int = Field(128, ge=1, le=16_384)
    buffer: int = Field(10**6, ge=1, le=10**8, description="Replay capacity in transitions")
    value_range: tuple[float, float] | None = Field(None, description="Bounds of the TD target")
    weight_decay: float = Field(0.0, ge=0, description="Decoupled from the gradient, as in AdamW")
    effort: float = Field(0.0, ge=0, description="Weight of the actor's squared output before tanh")

    @property
    def max_transitions(self) -> int:
        """Upper bound on the transitions that the run generates."""
        return self.steps
