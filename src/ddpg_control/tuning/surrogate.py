"""A surrogate of a loop's plant that runs the step test for a whole population at once."""

from collections.abc import Sequence

import numpy as np

from ddpg_control.analysis.metrics import BatchMetrics, measure_batch
from ddpg_control.control.controller import Controller
from ddpg_control.control.response import Responses
from ddpg_control.control.tolerances import Tolerances
from ddpg_control.loops.loop import Loop
from ddpg_control.sim.plant import Trial

BLOCK_SAMPLES = 2**17
"""Blocks of this size fit in the CPU cache."""
TAIL_S, TAIL_BAND_FRACTION = 0.6, 0.6
"""Over the last `TAIL_S` of a margin trial, a tuning may use this fraction of the band."""
TAIL_JITTER_FACTOR = 2.5
"""The maximum jitter in the tail of any one trial, as a multiple of the jitter tolerance."""
WORST_TAIL_WEIGHT, MEAN_TAIL_WEIGHT = 1.0, 12.0


def measure_responses(
    time: np.ndarray, batch: Responses, steps: np.ndarray, tolerances: Tolerances
) -> BatchMetrics:
    """Return the metrics, each of shape (..., trial). The responses may be shorter than `time`."""
    *shape, sample_count = batch.displacement.shape
    displacements, commands = (values.reshape(-1, values.shape[-1]) for values in batch[:2])
    sizes = np.resize(steps, shape).ravel()
    rows_per_block = max(BLOCK_SAMPLES // sample_count, 1)
    blocks = (
        slice(start, start + rows_per_block) for start in range(0, len(sizes), rows_per_block)
    )
    scores = [
        measure_batch(
            time[:sample_count],
            displacements[block],
            commands[block],
            sizes[block],
            None,
            tolerances,
        )
        for block in blocks
    ]
    return BatchMetrics(
        *(np.concatenate(values).reshape(shape) for values in zip(*scores, strict=True))
    )


def compute_overshoots(batch: Responses, steps: np.ndarray) -> np.ndarray:
    """Return each response's peak minus its step, of shape (..., trial). Undershoot is negative."""
    return np.where(
        steps > 0, batch.displacement.max(axis=-1), -batch.displacement.min(axis=-1)
    ) - abs(steps)


class Surrogate:
    """The loop's `TrialBatch`, with the step metrics.

    For a fitted robot it is the plant itself. For an MJCF it is fitted to the plant, and
    `fit_residuals` adds the fit's residuals.
    """

    def __init__(self, loop: Loop, trials: Sequence[Trial]) -> None:
        batch = loop.create_batch(trials)
        assert batch, "this loop has no compiled model"
        self.loop, self.batch, self.trials = loop, batch, trials
        self.robot, self.axis = loop.robot, loop.axis
        self.time, self.steps = batch.time, batch.steps
        cases = [(trial.step, trial.condition, trial.axis_index) for trial in trials]
        self.case_indices = [cases.index(case) for case in cases]
        """For each trial, the index of the first trial with the same step and condition."""
        self.case_count = len(set(cases))
        """The number of distinct cases. Later trials repeat them with other noise."""
        self.tolerance_scale = np.array([trial.condition.tolerance_scale for trial in trials])
        self._residual_cache: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}
        """The position and velocity residuals on an MJCF, by the controller's parameters."""

    def run(
        self,
        controllers: Sequence[Controller],
        periods: int | None = None,
        noise_seed: Sequence[int] | None = None,
    ) -> Responses:
        """Run every trial for each controller. They must share one compiled control kernel."""
        laws = [law for controller in controllers if (law := self.loop.create_kernel(controller))]
        assert len(laws) == len(controllers), "a controller has no compiled form"
        return self.batch.run(laws, periods, noise_seed)

    def compute_metrics(self, batch: Responses) -> BatchMetrics:
        """Return the metrics, each of shape (..., trial)."""
        return measure_responses(self.time, batch, self.steps, self.axis.tolerances)

    def compute_tail_penalty(self, batch: Responses) -> np.ndarray | float:
        """Return the factor on each candidate's cost for margin trials that do not settle.

        It outweighs every other tolerance. It is 1 for other trials.
        """
        if self.tolerance_scale.max() == 1:
            return 1.0
        tail, tolerances = slice(-round(TAIL_S / self.loop.period), None), self.axis.tolerances
        bands = TAIL_BAND_FRACTION * self.tolerance_scale * tolerances.compute_band(self.steps)
        errors = abs(batch.displacement[..., tail] - self.steps[:, None]).max(axis=-1) / bands
        jitters = batch.command[..., tail].std(axis=-1) / (TAIL_JITTER_FACTOR * tolerances.jitter)
        excess = np.log(np.maximum(errors, 1) * np.maximum(jitters, 1))
        return 1 + WORST_TAIL_WEIGHT * excess.max(axis=1) + MEAN_TAIL_WEIGHT * excess.mean(axis=1)

    def fit_residuals(self, controller: Controller) -> None:
        """Run `controller` on an MJCF, and set the residuals so that the surrogate matches it."""
        if not self.loop.is_model_approximate:
            return
        law = self.loop.create_kernel(controller)
        assert law, "the controller has no compiled form"
        if (key := law.parameters.tobytes()) not in self._residual_cache:
            self._residual_cache[key] = self._measure_residuals(controller)
        self.batch.position_residual, self.batch.velocity_residual = self._residual_cache[key]

    def _measure_residuals(self, controller: Controller) -> tuple[np.ndarray, np.ndarray]:
        batch, case_count, case_indices = self.batch, self.case_count, self.case_indices
        responses = self.loop.simulate_responses(controller, self.trials[:case_count])
        displacements, rates = batch.replay_commands(
            np.array([each.command for each in responses])[case_indices]
        )
        measured = np.array([each.rate for each in responses]) - batch.noise[:case_count, :, 0, 1]
        return np.array([each.displacement for each in responses])[
            case_indices
        ] - displacements, measured[case_indices] - rates

    def copy_residuals(self, other: "Surrogate") -> None:
        """Copy the residuals of `other`, whose first trials must have the same cases as these."""
        self.batch.position_residual = other.batch.position_residual[self.case_indices]
        self.batch.velocity_residual = other.batch.velocity_residual[self.case_indices]
