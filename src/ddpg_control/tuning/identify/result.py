"""The result of `identify` for any loop, and the validation criteria that all fits share."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ddpg_control.control.robot_file import AnyRobot
from ddpg_control.errors import InputError
from ddpg_control.models.residual import Residual
from ddpg_control.tuning.identify.motion import RecordedMotion, SampledMotion
from ddpg_control.tuning.identify.outliers import OutlierSegment, mask_segments

TRAINING_FRACTION, MIN_SPLIT_FRACTION = 0.6, 0.2
MAX_UNEXPLAINED_FRACTION, MAX_EXCLUDED_FRACTION = 0.3, 0.5


class Trace(NamedTuple):
    """The plotted data: a measured signal and its expected values."""

    title: str
    """Includes the unit."""
    time: np.ndarray
    measured: np.ndarray
    expected: np.ndarray
    expected_label: str = "model"
    outliers: Sequence[OutlierSegment] = ()
    holdout_start_s: float | None = None


class NoFitError(InputError):
    """The recording was read, but no model fits it. `trace` is plotted to show the cause."""

    def __init__(self, message: str, trace: Trace, findings: Sequence[str]) -> None:
        super().__init__(message)
        self.trace, self.findings = trace, findings


class LearnedModel(NamedTuple):
    residual: Residual | None
    """None if it was not kept."""
    horizon_s: float
    displacements: np.ndarray
    """[3, window], over `horizon_s`: measured, by the parametric model, and by the learned one."""


@dataclass(frozen=True)
class IdentificationResult:
    robot: AnyRobot
    values: dict[str, Any]
    """The model's values and the limits by name, with their `uncertainty`, as JSON gives them."""
    units: dict[str, str]
    """The unit of each value that the table shows."""
    fit_warnings: list[str]
    """The fit's warnings; empty for a good fit."""
    undetermined: dict[str, str]
    """Why a value is undetermined, by its name."""
    errors: dict[str, float | None]
    """By JSON key. The holdout errors are None if the log is too short for a holdout set."""
    validation: list[str]
    """The errors, as sentences."""
    facts: dict[str, str]
    findings: list[str]
    trace: Trace
    motion: RecordedMotion
    interval_warnings: Sequence[str] = ()
    """Those `fit_warnings` that only report a wide interval, which a learned model can resolve."""
    learned: LearnedModel | None = None

    @property
    def residual(self) -> Residual | None:
        return self.learned.residual if self.learned else None

    @property
    def sampled_motion(self) -> SampledMotion:
        return self.motion.resample_segments(self.robot.period, self.trace.outliers)

    @property
    def headline(self) -> str:
        if self.fit_warnings:
            return f"Poor fit: {'; '.join(self.fit_warnings)}. Do not rely on this model."
        return "Good fit."

    def to_json(self) -> dict[str, Any]:
        return {
            "poor_fit": bool(self.fit_warnings),
            "summary": self.headline,
            **self.values,
            **self.errors,
            "learned_model": self.residual is not None,
            "undetermined": self.undetermined,
            "left_out": [segment._asdict() for segment in self.trace.outliers],
            "findings": self.findings,
        }


def find_split_time(time: np.ndarray, excitation: np.ndarray) -> float:
    """Return the holdout set's start: by duration, unless either set then lacks `excitation`."""
    split_s = time[0] + TRAINING_FRACTION * np.ptp(time)
    progress = np.cumsum(excitation) / excitation.sum()
    if MIN_SPLIT_FRACTION <= np.interp(split_s, time, progress) <= 1 - MIN_SPLIT_FRACTION:
        return float(split_s)
    return float(time[np.searchsorted(progress, TRAINING_FRACTION)])


def describe_recording(
    source: str, command: str, measured: str, clock: str, time: np.ndarray, split_s: float | None
) -> dict[str, str]:
    """Return `IdentificationResult.facts`. `command` and `measured` are signal names."""
    holdout = "nothing" if split_s is None else f"from {split_s:.0f} s on, to test a second fit"
    return {
        "Recording": source,
        "Signals": f"{command} to {measured}",
        "Clock": clock,
        "Fitted": f"{time[0]:.0f} to {time[-1]:.0f} s",
        "Held out": holdout,
    }


def compute_rms(values: np.ndarray) -> float:
    return math.sqrt(np.mean(values**2))


def compute_excluded_fraction(
    segments: Sequence[OutlierSegment], time: np.ndarray, distances: np.ndarray
) -> float:
    """Return the fraction of `distances`, one for each `time`, that lies in `segments`."""
    return float(distances[mask_segments(segments, time)].sum() / distances.sum())


def compute_relative_rms(errors: np.ndarray, motion: np.ndarray) -> float:
    """Return the RMS of `errors` divided by the RMS of `motion`."""
    return float(np.linalg.norm(errors) / max(float(np.linalg.norm(motion)), 1e-12))


def _describe_excess(fraction: float) -> str:
    """The percentage is rounded up, so that it never prints as equal to the limit."""
    percent, limit = np.ceil(100 * fraction), MAX_UNEXPLAINED_FRACTION
    return f"its error is {percent:.0f}% of the motion, and {limit:.0%} is the limit"


def list_common_warnings(
    relative_rms: float, holdout_relative_rms: float | None, excluded_fraction: float
) -> Iterator[str]:
    """Yield warnings for excessive unexplained or excluded fractions of the motion."""
    if relative_rms > MAX_UNEXPLAINED_FRACTION:
        yield _describe_excess(relative_rms)
    elif holdout_relative_rms is None:
        yield "there is too little motion to test it on a held-out part"
    elif holdout_relative_rms > MAX_UNEXPLAINED_FRACTION:
        yield f"on the held-out part {_describe_excess(holdout_relative_rms)}"
    if excluded_fraction > MAX_EXCLUDED_FRACTION:
        yield f"{excluded_fraction:.0%} of the motion had to be left out"
