"""Fits a joint's steady error as a sparse sum of sinusoids of the arm's pose."""

from itertools import combinations, product
from typing import NamedTuple

import numpy as np

MAX_TERM_COUNT, MAX_JOINTS_PER_TERM, MAX_INDEX_DISTANCE = 6, 3, 7
MAX_SAMPLE_COUNT, FOLD_COUNT = 800, 4
MIN_IMPROVEMENT = 0.1
"""The fraction by which a term must lower the cross-validated squared error."""
JOINT_PENALTY = 0.85
"""In the choice of a term, its benefit is multiplied by this for each of its joints."""


class Sag(NamedTuple):
    offset: float
    slope: float
    signs: np.ndarray
    """[term, joint]: with which each joint's angle enters a term."""
    amplitudes: np.ndarray
    """[term, 2]: of the sine and the cosine."""


def _list_signs(joints: np.ndarray, joint_count: int) -> np.ndarray:
    """Return the signs of every candidate term in the angles of `joints`."""
    rows = []
    for size in range(1, MAX_JOINTS_PER_TERM + 1):
        for group in combinations(joints, size):
            if group[-1] - group[0] <= MAX_INDEX_DISTANCE:
                for signs in product((1, -1), repeat=size - 1):
                    rows.append(row := np.zeros(joint_count, int))
                    row[list(group)] = 1, *signs
    return np.array(rows, int).reshape(-1, joint_count)


def _solve_ridge(columns: np.ndarray, target: np.ndarray, ridge: float) -> np.ndarray:
    """The first column is the constant, which has no penalty."""
    penalty = ridge * len(target) * np.diag(np.arange(columns.shape[1]) > 0)
    return np.linalg.solve(columns.T @ columns + penalty, columns.T @ target)


def _cross_validate(columns: np.ndarray, target: np.ndarray, ridge: float) -> float:
    folds = FOLD_COUNT * np.arange(len(target)) // len(target)
    masks = [folds == fold for fold in range(FOLD_COUNT)]
    errors = [columns[m] @ _solve_ridge(columns[~m], target[~m], ridge) - target[m] for m in masks]
    return float(np.mean(np.concatenate(errors) ** 2))


class SagRegression:
    """Forward selection, with cross-validation on contiguous quarters of the log."""

    def __init__(self, poses: np.ndarray, radians_per_unit: np.ndarray) -> None:
        """`poses` is [joint, sample], in time order."""
        self._rows = slice(None, None, 1 + poses.shape[1] // MAX_SAMPLE_COUNT)
        self._poses, self.radians_per_unit = poses[:, self._rows], radians_per_unit
        angles = radians_per_unit[:, None] * self._poses
        self._signs = _list_signs(np.flatnonzero(np.ptp(angles, axis=1) > 0.1), len(poses))
        phases = self._signs @ angles
        self._candidates = np.stack([np.sin(phases), np.cos(phases)], axis=1)

    def fit_sag(
        self, joint: int, loads: np.ndarray, weights: np.ndarray, ridge: float, has_terms: bool
    ) -> Sag:
        """`loads` and the `weights` of their errors have one value for each sample of the poses.

        `ridge`, per sample, bounds the amplitude of a term that the logged poses hardly vary.
        """
        weights, position = weights[self._rows], self._poses[joint]
        target, candidates = weights * loads[self._rows], weights * self._candidates
        centre, span = position.mean(), np.ptp(position) or 1.0
        columns = np.column_stack([weights, weights * 10 * (position - centre) / span])
        cost, selected = _cross_validate(columns, target, ridge), list[int]()
        while has_terms and len(selected) < min(MAX_TERM_COUNT, len(self._signs)):
            best = self._select_candidate(candidates, columns, target, ridge)
            extended = np.hstack([columns, candidates[best].T])
            new_cost = _cross_validate(extended, target, ridge)
            if not new_cost < (1 - MIN_IMPROVEMENT) * cost:
                break
            columns, cost, selected = extended, new_cost, [*selected, best]
        values = _solve_ridge(columns, target, ridge)
        slope = float(np.clip(10 * values[1] / span, -0.5, 0.5))
        offset = values[0] - slope * centre
        return Sag(offset, slope, self._signs[selected], values[2:].reshape(-1, 2))

    def _select_candidate(
        self, candidates: np.ndarray, columns: np.ndarray, target: np.ndarray, ridge: float
    ) -> int:
        """Return the term that most lowers the squared error. Fewer joints win a near tie."""
        basis = np.linalg.qr(columns)[0]
        flat = candidates.reshape(-1, len(target))
        novel = (flat - flat @ basis @ basis.T).reshape(candidates.shape)
        moments = (novel @ target)[..., None]
        grams = novel @ novel.swapaxes(1, 2) + ridge * len(target) * np.eye(2)
        reductions = (moments * np.linalg.solve(grams, moments)).sum(axis=(1, 2))
        return int(np.argmax(reductions * JOINT_PENALTY ** np.abs(self._signs).sum(axis=1)))
