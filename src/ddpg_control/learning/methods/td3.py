"""TD3 (Fujimoto et al.): twin critics, target policy smoothing and delayed actor updates."""

import math

from pydantic import Field

from ddpg_control.learning.core.actor_critic import ActorCritic
from ddpg_control.learning.core.arrays import Array, get_namespace
from ddpg_control.learning.core.learner import Learner
from ddpg_control.learning.core.stages import TargetNoise
from ddpg_control.learning.methods.method import Method


class Td3(Method):
    """y = r + γ·min(Q₁′, Q₂′)(s′, μ′(s′) + noise), which counters the critics' overestimation."""

    target_noise: float = Field(0.2, ge=0, description="Std on actions scaled to [-1, 1]")
    noise_clip: float = Field(0.5, ge=0, description="Bound on that noise")
    policy_delay: int = Field(2, ge=1, le=100, description="Critic updates per actor update")

    def install(self, learner: Learner) -> None:
        learner.add_critic()
        learner.target_noise = ClippedGaussianNoise(self, len(learner.task.actuation.scale))
        learner.policy_delay = self.policy_delay


class ClippedGaussianNoise(TargetNoise):
    """Converts two uniform draws per action to a Gaussian one, by the Box-Muller transform."""

    def __init__(self, options: Td3, action_size: int) -> None:
        self._options, self.draw_count = options, 2 * action_size

    def sample_rows(self, networks: ActorCritic, draws: Array) -> Array:
        xp, options = get_namespace(draws), self._options
        normal = xp.sqrt(-2 * xp.log(1 - draws[..., 0::2])) * xp.cos(math.tau * draws[..., 1::2])
        return (options.target_noise * normal).clip(-options.noise_clip, options.noise_clip)
