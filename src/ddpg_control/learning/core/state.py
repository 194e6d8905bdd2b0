"""The interface through which a checkpoint reads and writes a learner's arrays."""

from collections.abc import Iterator, Mapping

from ddpg_control.learning.core.arrays import Array

type StateItems = Iterator[tuple[str, Array]]


class Stateful:
    """An object with arrays that a checkpoint stores."""

    def iterate_state(self) -> StateItems:
        """Yield (key, array) for each array that training changes.

        The keys are part of the checkpoint format. Each array has the seed axis first and is only
        modified in place, so that a captured CUDA graph stays valid.
        """
        yield from ()


def iterate_children(children: Mapping[str, Stateful]) -> StateItems:
    """Yield the state of each child, with the child's key as a dotted prefix."""
    for prefix, child in children.items():
        for key, array in child.iterate_state():
            yield f"{prefix}.{key}", array
