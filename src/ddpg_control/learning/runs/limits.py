"""Rejects a run that would not fit in memory, or whose files could not be read back."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from ddpg_control.errors import InputError, RunError
from ddpg_control.learning.runs import checkpoint
from ddpg_control.learning.runs.training import Training
from ddpg_control.learning.settings import RunConfig
from ddpg_control.policy import policy
from ddpg_control.policy.exploration import Collector

MAX_ACTIVATIONS = 2**28
"""Rows of an update times hidden units: 1 GiB of float32."""


def create_checked_training(
    config: RunConfig, seed: int, collector: Collector | None = None
) -> Training:
    """Create a training. Raises InputError if its batch, policy or checkpoint exceeds a limit."""
    _check_batch_size(config)
    training = Training(config, [seed], collector)
    _check_file_sizes(training)
    return training


def _check_batch_size(config: RunConfig) -> None:
    row_count = config.batch * (config.small_sample.k if config.small_sample else 1)
    unit_count = sum(config.hidden) + sum(config.actor_hidden or config.hidden)
    if row_count * unit_count > MAX_ACTIVATIONS:
        raise InputError(
            f"an update of {row_count} rows through {unit_count} hidden units exceeds the limit "
            f"of {MAX_ACTIVATIONS} for their product; lower batch, small_sample.k or hidden"
        )


def _check_file_sizes(training: Training) -> None:
    """The checkpoint's size assumes a full replay buffer."""
    policy_bytes = len(training.export_policy().to_bytes())
    state_bytes = sum(array.nbytes for array in training.get_state()[1].values())
    state_bytes += sum(learner.replay.capacity_bytes for learner in training.learners)
    for kind, size, limit, setting in (
        ("policy", policy_bytes, policy.MAX_POLICY_BYTES, "hidden or actor_hidden"),
        ("checkpoint", state_bytes, checkpoint.SIZE_LIMIT, "buffer"),
    ):
        if size > limit:
            raise InputError(
                f"this run's {kind} would take {size / 2**20:.0f} MiB, over the limit of "
                f"{limit / 2**20:.0f} MiB; lower {setting}"
            )


@contextmanager
def translate_memory_errors() -> Iterator[None]:
    """Convert a failed allocation to RunError. torch reports it as a RuntimeError."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or re.search("allocate|out of memory", str(error)):
            raise RunError("out of memory; lower buffer, batch or hidden") from error
        raise
