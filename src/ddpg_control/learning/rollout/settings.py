"""The settings of a policy that is trained through the model."""

from pydantic import Field

from ddpg_control.schema import Schema


class RolloutSettings(Schema):
    horizon: int = Field(
        32, ge=0, le=256, description="Steps through the model before the critic; 0 is plain DDPG"
    )
    iterations: int = Field(600, ge=1, le=100_000, description="Updates of the actor")
    use_critic: bool = Field(True, description="Without it, the cost after the horizon is ignored")
    prioritize: bool = Field(True, description="Draw recorded transitions by their TD error")
