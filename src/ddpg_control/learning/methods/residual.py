"""Residual reinforcement learning: the actor corrects a classical controller."""

from typing import Any

from pydantic import Field

from ddpg_control.learning.methods.method import Method


class Residual(Method):
    """The actor observes the estimator's prediction, and offsets the braking curve's setpoint.

    An untrained actor outputs nearly zero, so training starts from that curve's performance. The
    loop's `create_residual_task` replaces its default task, and the learner is unchanged.
    """

    reach: float = Field(1.0, gt=0, le=20, description="Maximum offset, in settling bands")
    gains: dict[str, Any] | None = Field(None, description="Of the braking curve; null: tuned")
