"""The batches that the stages of an update exchange."""

from dataclasses import dataclass
from typing import NamedTuple

from ddpg_control.learning.core.arrays import Array


@dataclass
class Batch:
    """Transitions as [seed, row, size], with raw observations and actions scaled to [-1, 1]."""

    index: Array
    """Replay indices, [seed, row]."""
    observation: Array
    action: Array
    reward: Array
    next_observation: Array
    discount: Array
    """Weight of the next state's value: γ, or 0 at termination. Truncation keeps γ."""
    preceding_count: Array
    """Number of earlier transitions in the same episode."""
    following_count: Array
    """Number of later stored transitions in the same episode."""


class EncodedBatch(NamedTuple):
    """A batch whose observations are encoded as the networks' input features."""

    index: Array
    features: Array
    features_action: Array
    """`features` and the action, concatenated: the critic's input."""
    reward: Array
    next_features: Array
    discount: Array
