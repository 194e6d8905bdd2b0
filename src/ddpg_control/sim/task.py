"""A task's static description for the learner: spaces, features and symmetries."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from ddpg_control.policy.policy import Actuation, PolicySpec

type Array = Any
"""A numpy array or a torch tensor. This package must not import torch."""
type RewardFunction = Callable[[Array, Array, ModuleType], tuple[Array, Array]]
"""(observations, next observations, numpy or torch) -> (rewards, terminations)."""

UNBOUNDED = 1e3
"""A saturation level high enough to leave a feature practically linear."""


class Features(NamedTuple):
    """features = saturation * tanh(observation @ matrix / saturation)."""

    matrix: np.ndarray
    saturation: np.ndarray
    fixed_count: int = 0
    """The number of trailing features that `normalize` leaves as they are."""

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> "Features":
        return cls(matrix, np.full(matrix.shape[1], UNBOUNDED))


class Mirror(NamedTuple):
    """observation * sign + offset and action * action_sign obey the same dynamics."""

    sign: np.ndarray
    offset: np.ndarray
    action_sign: np.ndarray


class Rotation(NamedTuple):
    """observation @ matrix + offset and action @ action_matrix obey nearly the same dynamics."""

    matrix: np.ndarray
    offset: np.ndarray
    action_matrix: np.ndarray


class Goals(NamedTuple):
    """The goals' slices of a flat observation. The desired goal is last."""

    achieved: slice
    desired: slice
    tolerance: float = 0.0
    """The distance within which a goal counts as reached; 0 if unknown."""
    supports_difficulty: bool = False
    """Whether the environment takes the reset option `difficulty`."""

    def compute_distance(self, observations: Array) -> Array:
        """The distance from the achieved goal to the desired one."""
        offset = observations[..., self.desired] - observations[..., self.achieved]
        return (offset * offset).sum(-1) ** 0.5

    def is_reached(self, observations: Array) -> Array:
        return self.compute_distance(observations) < self.tolerance


@dataclass(frozen=True)
class Task:
    spec: PolicySpec
    make_env: Callable[[], gymnasium.Env]
    """The environment to train in."""
    features: Features
    actuation: Actuation
    episode_steps: int
    mirror: Mirror | None = None
    goals: Goals | None = None
    reward_function: RewardFunction | None = None
    """Set if the reward is a function of the observations, which relabelling requires."""
    rotations: tuple[Rotation, ...] = ()
    scripted_controller: Callable[[np.ndarray], np.ndarray] | None = None
    """A scripted controller, from flat observation to action."""
    gripper_slice: slice | None = None
    """The slice of the gripper's position, in tasks whose goal is for an object."""
