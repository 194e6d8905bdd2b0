"""The plants that a joint's log cannot exclude.

A rigid fit is good only at the frequencies and amplitudes that the log excites. So the log is also
tested for a resonance, backlash, stiction and lags. A term that lowers the cost is measured. Of a
term that does not, the worst value that would not have raised the cost either is kept as a bound.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.control.joint.setup import POSITION_BAND
from ddpg_control.control.joint.variant import (
    CONTACT_DAMPING_RATIO,
    CONTACT_HZ,
    CORRECTED_FIELDS,
    PlantVariant,
)
from ddpg_control.models.compliant import Drivetrain
from ddpg_control.models.rigid import Dynamics
from ddpg_control.recordings.signals import Signal
from ddpg_control.tuning.identify.joint.frequency_fit import Candidate, DrivetrainFit
from ddpg_control.tuning.identify.joint.log import JointLog

SIGNIFICANT_COST = 0.04
"""The log tells two candidates apart if their innovations' variances differ by this fraction."""
MIN_SAMPLE_COUNT = 100
MIN_RESONANCE_HZ, MAX_BACKLASH = 2.5, 0.02
"""Limits of the search. The backlash is a fraction of the joint's range."""
BOUND_DAMPING_RATIO = 0.04
"""Assumed for a resonance that the log does not show."""
SPRING = ("resonance_hz", "motor_fraction", "damping_ratio", "link_friction_fraction")
TERMS = {
    "backlash": ("backlash",),
    "resonance_hz": SPRING,
    "stiction": ("stiction", "stribeck_velocity"),
    "velocity_lag_s": ("velocity_lag_s",),
    "drive_lag_s": ("drive_lag_s",),
}
"""The parameters of each optional term, by the one whose value is 0 if the term is absent."""
MAX_RESTARTS = 3
RESTART_FACTORS = {
    "backlash": (0.85, 1.15, 1.35),
    "resonance_hz": (0.9, 1.0, 1.1),
    "motor_fraction": (0.75, 1.0),
    "damping_ratio": (0.5, 1.0),
}
RECORD_DITHER = (
    "For higher gains, record again with abrupt changes of the command added to the moves, as "
    "scenario:=excite does."
)


class FittedVariants(NamedTuple):
    variants: list[dict[str, float]]
    """The robot file's `model.variants`, the best fit first. Empty if the joint is rigid."""
    findings: list[str]


class _VariantSearch:
    def __init__(self, fit: DrivetrainFit, model: Dynamics, robot: JointRobot) -> None:
        self.fit, self.model, self._span = fit, model, robot.joint.span
        self._rigid_names = ["inertia", "viscous", "delay_s"]
        if robot.joint.command == "effort":
            self._rigid_names += ["coulomb", "offset", *["gravity"] * bool(model.gravity)]
        self._frequencies = np.geomspace(MIN_RESONANCE_HZ, fit.max_resonance_hz, 18).tolist()
        self._contact = {
            "resonance_hz": min(CONTACT_HZ, fit.max_resonance_hz),
            "damping_ratio": CONTACT_DAMPING_RATIO,
        }

    def _list_free_names(self, candidate: Candidate) -> list[str]:
        optional = (name for term, names in TERMS.items() if candidate[term] for name in names)
        return [*self._rigid_names, *optional]

    def _refine(self, candidate: Candidate, evaluation_count: int) -> Candidate:
        return self.fit.refine_parameters(
            candidate, self._list_free_names(candidate), evaluation_count
        )

    def _list_backlashes(self) -> list[float]:
        """From the largest down to a third of the settling band."""
        return (self._span * np.geomspace(MAX_BACKLASH, POSITION_BAND / 3, 16)).tolist()

    def fit_best(self, has_velocity: bool) -> list[Candidate]:
        """Return the best candidate, and then those of other structure that fit as well."""
        fit, model = self.fit, self.model
        start = model._asdict() | Drivetrain(link_friction_fraction=0.1)._asdict()
        lag_s = max(model.delay_s, 0.0) / 4
        start |= {"drive_lag_s": lag_s + 1e-3, "delay_s": model.delay_s - lag_s}
        start |= {"stiction": model.coulomb / 10, "stribeck_velocity": fit.speed / 30}
        rigid = self._refine(start | {"velocity_lag_s": 1e-3 * has_velocity}, 8)

        # Without its spring, the rigid fit has taken the spring for a lag or another inertia.
        initial = {name: start[name] for name in ("drive_lag_s", "delay_s", "inertia")}
        base = rigid | initial
        estimate_cost, starts = fit.linearise_cost(base, self._rigid_names), []
        springs = [{"resonance_hz": hz, "damping_ratio": 0.12} for hz in self._frequencies]
        gaps = [self._contact | {"backlash": gap} for gap in self._list_backlashes()]
        for link_encoder, fractions in (0.0, (0.2, 0.35, 0.6)), (1.0, (0.35,)):
            for family in springs, gaps:
                grid = (
                    base | values | {"motor_fraction": fraction, "link_encoder": link_encoder}
                    for values, fraction in product(family, fractions)
                )
                starts.append(min(grid, key=estimate_cost))
        ranked = sorted((self._refine(each, 6) for each in starts), key=fit.compute_cost)
        if fit.compute_cost(ranked[0]) > fit.compute_cost(rigid) - SIGNIFICANT_COST / 2:
            return [self._prune(rigid)]
        ranked = sorted((self._refine(each, 12) for each in ranked[:2]), key=fit.compute_cost)
        best = self._prune(self._restart_fit(self._combine_terms(ranked[0]), initial))
        max_cost = fit.compute_cost(best) + SIGNIFICANT_COST
        others = [each for each in ranked[1:] if fit.compute_cost(each) < max_cost]
        return [best, *others] if best["resonance_hz"] else [best]

    def _combine_terms(self, best: Candidate) -> Candidate:
        """Try a spring with backlash, whichever of the two was fitted first."""
        grid = [best | {"backlash": gap} for gap in self._list_backlashes()[::2]]
        if best["backlash"]:
            springs = product(self._frequencies[::2], (0.5, 1.0))
            grid = [
                best | {"resonance_hz": hz, "damping_ratio": 0.1, "backlash": k * best["backlash"]}
                for hz, k in springs
            ]
        combined = self._refine(min(grid, key=self.fit.compute_cost), 10)
        return min(best, combined, key=self.fit.compute_cost)

    def _restart_fit(self, best: Candidate, initial: Candidate) -> Candidate:
        """Search the resonance and the backlash jointly, from the `initial` delay and inertia.

        A soft, overdamped spring with a shorter delay imitates part of a backlash. That is a local
        minimum, and it underestimates both the backlash and the resonance's peak.
        """
        base = best | initial | {"damping_ratio": 0.1}
        grid = product(self._frequencies[::2], self._list_backlashes()[::2])
        starts = (base | {"resonance_hz": hz, "backlash": gap} for hz, gap in grid)
        restarted = self._refine(min(starts, key=self.fit.compute_cost), 12)
        best = min(best, restarted, key=self.fit.compute_cost)
        for _ in range(MAX_RESTARTS):  # Each impact that is mistimed makes a local minimum too.
            scaled = (
                best | {name: k * best[name] for name, k in zip(RESTART_FACTORS, ks, strict=True)}
                for ks in product(*RESTART_FACTORS.values())
            )
            restarted = self._refine(min(scaled, key=self.fit.compute_cost), 8)
            if self.fit.compute_cost(restarted) > self.fit.compute_cost(best) - SIGNIFICANT_COST:
                break
            best = restarted
        return best

    def _prune(self, best: Candidate) -> Candidate:
        """Remove each term without which the cost is not significantly higher."""
        max_cost = self.fit.compute_cost(best) + SIGNIFICANT_COST
        for term in TERMS:
            if not best[term] or (term == "resonance_hz" and best["backlash"]):
                continue
            reduced = best | {term: 0.0}
            if term == "drive_lag_s":
                reduced["delay_s"] += best[term]
            reduced = self.fit.refine_parameters(reduced, self._rigid_names, 3)
            best = reduced if self.fit.compute_cost(reduced) < max_cost else best
        return best

    def find_bounds(self, best: Candidate) -> Iterator[Candidate]:
        """Yield `best` with the worst value of each absent term that the log does not exclude."""
        estimate_cost = self.fit.linearise_cost(best, self._rigid_names)
        max_cost = estimate_cost(best) + SIGNIFICANT_COST

        def select_worst(grid: Sequence[Candidate], limit: int = 1) -> list[Candidate]:
            allowed = [each for each in grid if estimate_cost(best | each) < max_cost]
            return [best | each for each in allowed[: 2 * limit : 2]]

        springs: list[Candidate] = [{}] if best["resonance_hz"] else []
        if not springs:
            for fraction, link_encoder, limit in (0.2, 0.0, 2), (0.5, 0.0, 1), (0.4, 1.0, 1):
                spring = {"motor_fraction": fraction, "link_encoder": link_encoder}
                modes = [
                    spring | {"resonance_hz": hz, "damping_ratio": BOUND_DAMPING_RATIO}
                    for hz in self._frequencies
                ]
                yield from select_worst(modes, limit)
            springs = [self._contact | {"motor_fraction": 0.25}]
        if best["backlash"] and best["resonance_hz"] < self._contact["resonance_hz"] / 2:
            # A soft contact fits better than a stiff one whose impacts are slightly mistimed.
            yield best | self._contact | {"backlash": 1.2 * best["backlash"]}
        elif not best["backlash"]:
            yield from select_worst([springs[0] | {"backlash": x} for x in self._list_backlashes()])
        if not best["stiction"] and best["coulomb"]:
            stribeck = {"stribeck_velocity": self.fit.speed / 50}
            stictions = [stribeck | {"stiction": k * best["coulomb"]} for k in (1, 0.6, 0.3)]
            yield from select_worst(stictions)


def _export_variant(candidate: Candidate, model: Dynamics) -> dict[str, float]:
    """The keys of a `PlantVariant`, without those of absent terms."""
    names = [name for term, names in TERMS.items() if candidate[term] for name in names]
    values = {name: candidate[name] for name in names}
    values |= {
        f"{name}_change": candidate[name] - getattr(model, name) for name in CORRECTED_FIELDS
    }
    rounded = {name: float(f"{value:.3g}") for name, value in values.items() if value}
    if candidate["resonance_hz"] and candidate["link_encoder"]:
        rounded["link_encoder"] = True
    return rounded


def _describe_terms(variants: Sequence[PlantVariant], unit: str, skipped: PlantVariant) -> str:
    """The worst value of each term among `variants`, unless `skipped` has that term."""
    phrases = {
        "resonance_hz": "a resonance at {:.3g} Hz",
        "backlash": f"{{:.2g}} {unit} of backlash",
        "stiction": "a breakaway effort {:.2g} above Coulomb friction",
        "drive_lag_s": "a drive lag of {:.2g} s",
        "velocity_lag_s": "a lag of {:.2g} s in the reported velocity",
    }
    parts = []
    for term, phrase in phrases.items():
        values = [value for variant in variants if (value := getattr(variant, term))]
        if values and not getattr(skipped, term):
            parts.append(phrase.format(min(values) if term == "resonance_hz" else max(values)))
    return ", ".join(parts)


def fit_variants(
    log: JointLog, used: np.ndarray, model: Dynamics, velocity: Signal | None, robot: JointRobot
) -> FittedVariants:
    """Find the plants that `log` cannot exclude.

    Args:
        log: The recording, from an open or a closed loop.
        used: Which of its samples to fit.
        model: The rigid fit of the same samples.
        velocity: The reported velocity, in the position's unit per second, if there is one.
        robot: The joint's limits.
    """
    fit = DrivetrainFit(log, used, model, velocity, robot.period)
    if fit.used.sum() < MIN_SAMPLE_COUNT or not fit.speed * fit.effort:
        return FittedVariants([], [])
    search = _VariantSearch(fit, model, robot)
    candidates = search.fit_best(velocity is not None)
    bounds = list(search.find_bounds(candidates[0]))
    if not bounds and not any(candidates[0][term] for term in TERMS):
        return FittedVariants([], [])
    exported = [_export_variant(each, model) for each in (*candidates, *bounds)]
    best, *others = (PlantVariant.model_validate(each) for each in exported)
    unit, findings = robot.joint.unit, []
    if measured := _describe_terms([best], unit, PlantVariant()):
        findings.append(f"The recording shows {measured}. Controllers are tuned to allow for it.")
    if possible := _describe_terms(others, unit, best):
        findings.append(
            f"The recording cannot exclude {possible}, so gains are kept low enough for that. "
            + RECORD_DITHER
        )
    if velocity is None:  # The sensor node then takes the difference of two positions.
        exported = [each | {"velocity_lag_s": robot.period / 2} for each in exported]
    return FittedVariants(exported, findings)
