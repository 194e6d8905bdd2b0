"""Experience collection: the trainer sends a `RolloutRequest` and receives `Experience`.

A request gives the same actions in the trainer's process as in the policy node.
"""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from pydantic import Field

from ddpg_control.policy import archive
from ddpg_control.policy.policy import Level, Policy
from ddpg_control.schema import Schema


class Noise(Schema):
    sigma: float = Field(0.1, ge=0, description="Gaussian noise on actions scaled to [-1, 1]")
    uniform: float = Field(0.0, ge=0, le=1, description="Fraction of uniformly random actions")
    hold: int = Field(1, ge=1, description="Steps for which a noise sample is held")
    calm: float = Field(0.0, ge=0, le=1, description="Fraction of rollouts with 0.2 × noise")
    subgoal_tests: float = Field(0.0, ge=0, le=1, description="Fraction of noise-free subgoals")


@dataclass(frozen=True)
class RolloutRequest:
    """Run `policy` with `noise` for `steps` steps, or until the episode ends."""

    policy: Policy
    noise: Noise
    noise_seed: int
    steps: int
    reset_seed: int | None
    """Start a new episode from this seed; None continues the current one."""
    difficulty: float = 1.0
    """Scales the offset of a new episode's goal from the start."""

    def to_bytes(self) -> bytes:
        header = vars(self) | {"noise": self.noise.model_dump(), "policy": None}
        policy = np.frombuffer(self.policy.to_bytes(), np.uint8)
        return archive.pack_archive("training order", 1, header, {"policy": policy})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        header, arrays = archive.unpack_archive(data, "training order", 1, "weights")
        policy = Policy.from_bytes(arrays["policy"].tobytes(), "weights")
        return cls(**header | {"noise": Noise(**header["noise"]), "policy": policy})


@dataclass(frozen=True)
class Experience:
    """The transitions of a rollout of n steps."""

    observations: np.ndarray
    """[n + 1, size], flat."""
    actions: np.ndarray
    """[n, size]: the physical actions that were applied."""
    rewards: np.ndarray
    terminated: bool
    truncated: bool
    subgoal_records: np.ndarray | None = None
    """[n, size]: `Explorer.subgoal_records`, for a two-level policy."""


class Collector(Protocol):
    """Runs rollouts, in this process or on a graph of nodes."""

    def collect(self, request: RolloutRequest) -> Experience: ...


class Explorer:
    """Selects the actions of one rollout, with exploration noise."""

    def __init__(self, request: RolloutRequest) -> None:
        self._policy, self._noise = request.policy, request.noise
        self._rng = np.random.default_rng(request.noise_seed)
        is_low_noise = request.noise.calm and self._rng.random() < request.noise.calm
        self._noise_scale = 0.2 if is_low_noise else 1.0
        self._step_count = 0
        self._is_testing_subgoal = False
        self._held_noise: tuple[bool, np.ndarray] = (False, np.zeros(0))
        self.spec, self.observation_size = request.policy.spec, request.policy.observation_size
        self.subgoal_records: list[np.ndarray] = []
        """For each action of a two-level policy: the subgoal, then 1 if it is being tested."""
        self.reset()

    def reset(self) -> None:
        self._policy.reset()

    def act(self, observation: np.ndarray) -> np.ndarray:
        """The physical action for the flat `observation`."""
        action = self._policy.evaluate_levels(observation, self._select_action)
        self._step_count += 1
        if self._policy.spec.subgoal_steps:
            self.subgoal_records.append(
                np.append(self._policy.subgoal, np.float32(self._is_testing_subgoal))
            )
        return action

    def _select_action(self, level: Level, observation: np.ndarray) -> np.ndarray:
        if level is not self._policy.levels[-1]:
            self._is_testing_subgoal = self._rng.random() < self._noise.subgoal_tests
            is_uniform, noise = self._sample_noise(level)
        elif self._is_testing_subgoal:
            return level.act(observation)
        else:
            if self._step_count % self._noise.hold == 0 or not len(self._held_noise[1]):
                self._held_noise = self._sample_noise(level)
            is_uniform, noise = self._held_noise
        normalized_action = (
            noise
            if is_uniform
            else (level.compute_normalized_action(observation) + noise).clip(-1, 1)
        )
        return level.actuation.denormalize_action(observation, normalized_action)

    def _sample_noise(self, level: Level) -> tuple[bool, np.ndarray]:
        """Return (True, a uniform action) or (False, additive Gaussian noise)."""
        size = len(level.actuation.scale)
        epsilon = self._noise.uniform
        if self._rng.random() < (epsilon * self._noise_scale**2 if epsilon < 1 else 1):
            return True, 2 * self._rng.random(size, np.float32) - 1
        sigma = self._noise_scale * self._noise.sigma
        return False, sigma * self._rng.standard_normal(size, np.float32)
