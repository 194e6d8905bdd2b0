"""A joint's recording, and a rigid model's prediction of it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ddpg_control.models.rigid import Dynamics, create_rigid_model
from ddpg_control.recordings.signals import Signal
from ddpg_control.sim.predictor import ObserverLog, compute_observer_gains, predict_motion
from ddpg_control.tuning.identify.model_fit import OBSERVER_BANDWIDTH

MIN_SPACING_S = 0.004
"""Denser samples and commands are averaged."""
MIN_GAP_SPACINGS = 8
"""After this many median spacings with no sample, the observer restarts."""
MAX_SIMULATED_GAP_S = 1.0
RIGID_MODEL = create_rigid_model(Dynamics(1.0), period=0.0)


class UnfittableLogError(Exception):
    """Its message completes the sentence "no model can be fitted, as"."""


@dataclass(frozen=True, eq=False)
class JointLog:
    time: np.ndarray
    position: np.ndarray
    command: Signal
    bandwidth: float = OBSERVER_BANDWIDTH
    """The observer's bandwidth, 1/s."""
    is_damped: bool = False
    """Whether the velocity has a short time constant. The observer then does not correct it.

    With a correction, a varying load would be mistaken for a long lag.
    """

    @classmethod
    def from_samples(cls, time: np.ndarray, position: np.ndarray, command: Signal) -> Self:
        """Return the samples that have commands, decimated to at most 250 Hz."""
        spacing = float(np.median(np.diff(time)))
        max_hold_s = max(10 * float(np.median(np.diff(command.time))), 2.0)
        has_command = (time >= command.time[0]) & (time <= command.time[-1] + max_hold_s)
        bin_size = max(math.ceil(MIN_SPACING_S / spacing - 0.01), 1)
        count = int(has_command.sum()) // bin_size * bin_size
        time, position = (
            x[has_command][:count].reshape(-1, bin_size).mean(axis=1) for x in (time, position)
        )
        return cls(time, position, command)

    def select_samples(self, samples: slice) -> Self:
        return replace(self, time=self.time[samples], position=self.position[samples])

    @cached_property
    def spacing(self) -> float:
        return float(np.median(np.diff(self.time)))

    @cached_property
    def is_restart(self) -> np.ndarray:
        """A mask of the first sample and of each one after a gap."""
        return np.diff(self.time, prepend=-np.inf) > max(MIN_GAP_SPACINGS * self.spacing, 0.1)

    @cached_property
    def _commands(self) -> tuple[np.ndarray, np.ndarray]:
        time, values = self.command.time, self.command.values
        if (bin_size := int(MIN_SPACING_S / np.median(np.diff(time)) + 0.01)) > 1:
            time = np.unique(np.append(time[::bin_size], time[-1]))
            values = np.append(
                np.diff(self.command.integrate_held(time)) / np.diff(time), values[-1]
            )
        return np.array(time, float), np.array(values, float)[:, None]

    @cached_property
    def observer_log(self) -> ObserverLog:
        gains = compute_observer_gains(
            self.time, self.is_restart, self.bandwidth, not self.is_damped
        )
        samples = np.array(self.time, float), np.array(self.position, float)[:, None]
        return ObserverLog(*samples, gains, *self._commands, MAX_SIMULATED_GAP_S)

    def predict(self, models: np.ndarray, horizon_steps: int = 1) -> np.ndarray:
        """Return the positions forecast over `horizon_steps`, for each row of `Dynamics` values."""
        return predict_motion(RIGID_MODEL, models, self.observer_log, horizon_steps)[0, ..., 0]

    @cached_property
    def segment_starts(self) -> np.ndarray:
        """For each sample, the index of the first sample since the latest gap."""
        return np.maximum.accumulate(np.arange(len(self.time)) * self.is_restart)

    def compute_displacement(self, samples: int, position: np.ndarray | None = None) -> np.ndarray:
        """Return each position minus the one measured `samples` earlier, within its segment."""
        earlier_indices = np.maximum(np.arange(len(self.time)) - samples, self.segment_starts)
        return (self.position if position is None else position) - self.position[earlier_indices]
