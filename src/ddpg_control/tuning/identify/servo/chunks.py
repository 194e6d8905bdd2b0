"""Cuts an arm's log into chunks, which are simulated side by side from their commands alone."""

from typing import NamedTuple

import numpy as np

from ddpg_control.errors import InputError
from ddpg_control.models.servo.arm import ArmModel, ArmSimulator
from ddpg_control.recordings.servo.log import ServoLog

LEAD_IN_S, SCORED_S = 0.5, 2.0
"""A chunk starts at rest at its measured position, so its lead-in is not scored."""
MIN_CHUNK_COUNT, MAX_CHUNK_COUNT = 5, 400
HOLDOUT_EVERY = 5


class Chunks(NamedTuple):
    """The last axis of each array is the chunk."""

    commands: np.ndarray
    positions: np.ndarray
    """[step, joint, chunk]."""
    is_scored: np.ndarray
    """[step, 1, chunk]."""
    time: np.ndarray

    @property
    def chunk_count(self) -> int:
        return self.commands.shape[-1]

    def select_chunks(self, indices: np.ndarray) -> "Chunks":
        return Chunks(*(np.ascontiguousarray(each[..., indices]) for each in self))

    def limit_count(self, max_count: int) -> "Chunks":
        """Return at most `max_count` evenly spaced chunks."""
        count = min(self.chunk_count, max_count)
        return self.select_chunks(np.linspace(0, self.chunk_count - 1, count).astype(int))

    def flatten_scored(self, values: np.ndarray) -> np.ndarray:
        """Return the scored samples of `values` [step, any, chunk] in time order, [any, sample]."""
        return values.transpose(1, 2, 0)[:, self.is_scored[:, 0].T]

    def compute_rms(self, values: np.ndarray) -> np.ndarray:
        return np.sqrt(np.mean(self.flatten_scored(values) ** 2, axis=1))

    def simulate_model(self, model: ArmModel) -> np.ndarray:
        simulator = ArmSimulator(model, self.positions[0], self.commands[0])
        return simulator.simulate_commands(self.commands)


def split_log(log: ServoLog) -> tuple[Chunks, np.ndarray]:
    """Return the chunks of `log`, and which of them are held out.

    Raises:
        InputError: The log has fewer than `MIN_CHUNK_COUNT` chunks.
    """
    lead_in, scored = round(LEAD_IN_S / log.period), round(SCORED_S / log.period)
    spans = [
        (start, segment.stop)
        for segment in log.segments
        for start in range(segment.start, segment.stop - lead_in - scored // 4, scored)
    ]
    if len(spans) < MIN_CHUNK_COUNT:
        raise InputError(
            f"the recording has too little continuous motion: {log.duration_s:.1f} s in "
            f"{len(log.segments)} run(s). Record at least {MIN_CHUNK_COUNT * SCORED_S:g} s, and "
            "preferably a minute"
        )
    starts, stops = np.transpose(spans)
    rows = starts + np.arange(lead_in + scored)[:, None]
    is_scored = (rows >= starts + lead_in) & (rows < stops)
    rows = np.minimum(rows, stops - 1)
    commands, positions = (each[rows].swapaxes(1, 2) for each in (log.commands, log.positions))
    chunks = Chunks(commands, positions, is_scored[:, None], log.time[rows][:, None])
    chunks = chunks.limit_count(MAX_CHUNK_COUNT)
    return chunks, np.arange(chunks.chunk_count) % HOLDOUT_EVERY == HOLDOUT_EVERY // 2
