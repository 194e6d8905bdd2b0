"""Fits any model to a log: robust least squares, term selection and jackknife intervals.

A model is a vector of K parameter values. The caller supplies a function from P such vectors to
their errors at N times, and the indices of the free parameters.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.special import stdtrit

DEGREES_OF_FREEDOM = 3.0
"""The errors are assumed to follow Student's t distribution."""
SIGNIFICANT_COST = 8.0
"""The cost reduction that each additional parameter must achieve."""
EQUIVALENT_COST = 4.0
"""A model whose cost is within this of the best lies in the 95% interval."""
FINITE_DIFFERENCE_STEP = 1e-3
"""A fraction of each value. The fit resolves no smaller change."""
JACKKNIFE_BLOCKS = 10
"""Each jackknife refit omits one of this many blocks of the log."""


class InsufficientMotionError(Exception):
    """The log has too few contiguous samples in motion."""


class Bounds(NamedTuple):
    """Each array has one entry per parameter."""

    lower: np.ndarray
    upper: np.ndarray
    scale: np.ndarray
    """A small but significant magnitude. It sets the step size near zero."""


class Term(NamedTuple):
    """An optional effect, which a model has only if it is significant."""

    indices: tuple[int, ...]
    """The indices of its parameters in the model."""
    absent_values: tuple[float, ...]
    """The values at which it has no effect."""
    generate_starts: Callable[[np.ndarray], np.ndarray]
    """Maps a model without the term to several initial guesses with it."""
    is_smooth: bool = True
    """If false, the errors have no gradient in its values, and the best guess is not refined."""


def get_free_indices(required: Sequence[int], terms: Sequence[Term]) -> list[int]:
    return [*required, *(index for term in terms if term.is_smooth for index in term.indices)]


def vary_parameters(model: np.ndarray, indices: Sequence[int], values: np.ndarray) -> np.ndarray:
    """Return a copy of `model` for each row of `values`, with that row written at `indices`."""
    models = np.tile(model, (len(values), 1))
    models[:, indices] = values.reshape(len(values), -1)
    return models


def remove_term(model: np.ndarray, term: Term) -> np.ndarray:
    reduced = model.copy()
    reduced[list(term.indices)] = term.absent_values
    return reduced


class RobustFit:
    """Minimises Σ (ν + 1)·log(1 + e²/(ν·σ²)), which down-weights large errors.

    Args:
        compute_errors: Maps models (P, K) to their errors (P, N), in time order.
        is_informative: Which of the N errors depend on the model: those under excitation.
        sample_weight: Independent observations per error, at most 1.
        resolution: The lower bound of σ. Smaller errors are negligible.
    """

    def __init__(
        self,
        compute_errors: Callable[[np.ndarray], np.ndarray],
        bounds: Bounds,
        is_informative: np.ndarray,
        sample_weight: float,
        resolution: float,
    ) -> None:
        self._compute_errors = compute_errors
        self._bounds = bounds
        self._is_informative = is_informative
        self._sample_weight, self._resolution = sample_weight, resolution

    def _estimate_sigma(self, errors: np.ndarray) -> float:
        """Return σ for the best row of `errors`. Half of all normal errors are within 0.6745 σ."""
        medians = np.median(np.abs(errors[:, self._is_informative]), axis=1)
        return float(np.hypot(medians.min() / 0.6745, self._resolution))

    def _apply_loss(self, errors: np.ndarray, sigma: float) -> np.ndarray:
        """Return residuals whose squares sum to the cost."""
        squares = (
            (DEGREES_OF_FREEDOM + 1)
            * self._sample_weight
            * np.log1p((errors / sigma) ** 2 / DEGREES_OF_FREEDOM)
        )
        return np.copysign(np.sqrt(squares), errors)

    def compute_costs(self, models: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
        """Return twice each negative log-likelihood. Costs are comparable only within one call."""
        models = np.array(models)
        errors = np.vstack(
            [self._compute_errors(models[k : k + 16]) for k in range(0, len(models), 16)]
        )
        return np.sum(self._apply_loss(errors, self._estimate_sigma(errors)) ** 2, axis=1)

    def select_best(self, models: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
        return models[int(self.compute_costs(models).argmin())]

    def refine_parameters(
        self,
        model: np.ndarray,
        free: list[int],
        used: slice | np.ndarray = slice(None),
        max_nfev: int = 15,
    ) -> np.ndarray:
        """Return `model` with the parameters at the indices `free` fitted to the `used` errors."""
        lower, upper, scale = (values[free] for values in self._bounds)
        start = model[free].clip(lower + scale / 100, upper - scale / 100)
        magnitudes = np.maximum(np.abs(start), scale)
        sigma, jacobian = 0.0, np.zeros(0)

        def compute_residuals(values: np.ndarray) -> np.ndarray:
            """A batch costs little more than one model, so this also computes the Jacobian."""
            nonlocal sigma, jacobian
            perturbed = np.vstack([values, values + np.diag(FINITE_DIFFERENCE_STEP * magnitudes)])
            errors = self._compute_errors(vary_parameters(model, free, perturbed))
            sigma = sigma or self._estimate_sigma(errors[:1])
            errors = self._apply_loss(errors[:, used], sigma)
            jacobian = (errors[1:] - errors[0]).T / (FINITE_DIFFERENCE_STEP * magnitudes)
            return errors[0]

        solution = least_squares(
            compute_residuals,
            start,
            lambda values: jacobian,
            bounds=(lower, upper),
            x_scale=magnitudes,
            ftol=1e-4,
            xtol=1e-4,
            gtol=1e-14,  # At a gradient of exactly zero, SciPy's step would be NaN.
            max_nfev=max_nfev,
        )
        return vary_parameters(model, free, solution.x[None])[0]

    def _fit_with_term(self, term: Term, model: np.ndarray, free: list[int]) -> np.ndarray:
        """Return the best fit from the lowest-cost initial guesses of `term`."""
        starts = term.generate_starts(model)
        best_starts = starts[np.argsort(self.compute_costs(starts))[: 2 * len(term.indices) - 1]]
        return self.select_best(
            [self.refine_parameters(start, free, max_nfev=12) for start in best_starts]
        )

    def select_terms(
        self,
        model: np.ndarray,
        required: list[int],
        terms: Sequence[Term],
        selected: Sequence[Term] = (),
    ) -> tuple[np.ndarray, list[Term], list[np.ndarray]]:
        """Select terms stepwise: forward selection, then backward elimination.

        The parameters at the indices `required` are always fitted.

        Returns:
            The model, its terms, and the fits with one more term that are better, but not
            significantly so.
        """
        selected, alternatives = list(selected), list[np.ndarray]()
        while remaining := [term for term in terms if term not in selected]:
            alternatives = [
                self._fit_with_term(term, model, get_free_indices(required, [*selected, term]))
                for term in remaining
            ]
            base_cost, *costs = self.compute_costs([model, *alternatives])
            improvements = (
                base_cost
                - np.array(costs)
                - [SIGNIFICANT_COST * len(term.indices) for term in remaining]
            )
            if improvements.max() <= 0:
                alternatives = [
                    each
                    for each, cost in zip(alternatives, costs, strict=True)
                    if cost < base_cost - 1
                ]
                break
            selected.append(remaining[improvements.argmax()])
            model = self.refine_parameters(
                alternatives[improvements.argmax()], get_free_indices(required, selected)
            )
            alternatives = []
        for term in list(selected):
            other_terms = [other for other in selected if other is not term]
            reduced = self.refine_parameters(
                remove_term(model, term), get_free_indices(required, other_terms), max_nfev=8
            )
            full_cost, reduced_cost = self.compute_costs([model, reduced])
            if reduced_cost - full_cost <= SIGNIFICANT_COST * len(term.indices):
                alternatives += [model] * bool(full_cost < reduced_cost - 1)
                model, selected = reduced, other_terms
        return model, selected, alternatives

    def _compute_progress(self) -> np.ndarray:
        """Return the fraction of the informative errors that precede each error."""
        return (np.cumsum(self._is_informative) - 0.5).clip(0) / self._is_informative.sum()

    def refine_from_thirds(self, model: np.ndarray, free: list[int]) -> np.ndarray:
        """Refine the best of the fits to each third, in case much of the log is outliers."""
        third_index = (3 * self._compute_progress()).astype(int)
        starts = [
            self.refine_parameters(model, free, third_index == k, max_nfev=6) for k in range(3)
        ]
        return self.refine_parameters(self.select_best([model, *starts]), free)

    def fit_jackknife(self, model: np.ndarray, free: list[int]) -> np.ndarray:
        """Return fits (block, K) that each omit one of several equally informative blocks."""
        block_index = (JACKKNIFE_BLOCKS * self._compute_progress()).astype(int)
        return np.array(
            [
                self.refine_parameters(model, free, block_index != k, max_nfev=6)
                for k in range(JACKKNIFE_BLOCKS)
            ]
        )


def compute_margin(estimates: np.ndarray) -> np.ndarray:
    """Return the half-width of the 95% interval of jackknife `estimates` (block, ...)."""
    block_count = len(estimates)
    return stdtrit(block_count - 1, 0.975) * np.sqrt((block_count - 1) * estimates.var(axis=0))
