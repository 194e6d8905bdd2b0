"""The conditions of each rollout in a training batch, and the weight of its cost."""

from typing import NamedTuple

import numpy as np

from ddpg_control.learning.servo.classical import DELAY_MARGIN_S
from ddpg_control.learning.servo.episodes import Scenario
from ddpg_control.models.servo.dynamics import ServoParameters

NOMINAL, SHORT_PREVIEW, NO_PREVIEW, PERTURBED, LATE, MARGINAL = range(6)
ROLES = np.repeat(np.arange(6), [6, 1, 3, 2, 2, 2])
"""A perturbed plant has a payload or a poor fit. A marginal one rests, with more latency, less
damping and another inertia: feedback that is too aggressive makes it oscillate."""
ROLLOUT_COUNT = len(ROLES)
COST_WIDTHS = np.where(ROLES == NOMINAL, 0.15, 0.05)
COST_WEIGHTS = np.select([ROLES == NOMINAL, ROLES == MARGINAL], [6.0, 2.0], 1.0)
"""The nominal errors are the smallest, so with equal weights they would hardly count."""
SEVERITY, MAX_INERTIA_FACTOR = 4.0, 3.0
LOAD_BIAS, INITIAL_ERROR = 0.03, 0.3
"""Standard deviations, as fractions of the error's scale. The latter is for marginal plants."""


class PlantBatch(NamedTuple):
    parameters: ServoParameters
    latency: np.ndarray
    """[rollout]: the whole periods that were added to the delay."""
    load: np.ndarray
    initial_error: np.ndarray


def sample_preview_counts(rng: np.random.Generator, future_count: int) -> np.ndarray:
    """Half of the late and the marginal rollouts have no preview."""
    has_none = (ROLES == NO_PREVIEW) | ((ROLES >= LATE) & (np.arange(ROLLOUT_COUNT) % 2 == 1))
    counts = np.where(ROLES == SHORT_PREVIEW, rng.integers(1, future_count), future_count)
    return counts * ~has_none


def sample_plants(scenario: Scenario, rng: np.random.Generator, load: np.ndarray) -> PlantBatch:
    """`load` is the model's, [step, joint, rollout]."""
    shape, scale, is_marginal = load.shape[1:], scenario.scales.error, ROLES == MARGINAL
    probability = np.select([ROLES == PERTURBED, ROLES == NO_PREVIEW], [0.6, 0.2])
    is_severe, has_payload, is_sagged = rng.random((3, ROLLOUT_COUNT)) < probability
    varied = scenario.vary_parameters(rng, np.where(is_severe, SEVERITY, 1.0))
    margins = np.where(is_marginal, 1.3, ROLES == LATE) * rng.uniform(0.7, 1, ROLLOUT_COUNT)
    latency = np.round(margins * DELAY_MARGIN_S / scenario.model.period).astype(int)
    exponents = np.where(is_marginal, 1.0, 0.5 * (ROLES == LATE)) * rng.uniform(-1, 1, shape)
    parameters = varied._replace(
        delay=varied.delay + latency,
        inertia=varied.inertia * MAX_INERTIA_FACTOR**exponents,
        lag=varied.lag * np.where(is_marginal, rng.uniform(0.6, 1, shape), 1.0),
        dead_band=varied.dead_band * np.where(is_marginal, 0.5, 1.0),
    )
    load = load * (1 + has_payload * rng.uniform(-0.3, 0.8, ROLLOUT_COUNT))
    load += LOAD_BIAS * scale * rng.standard_normal(shape)
    # An arm starts sagged if it has been sent the reference itself.
    error = is_sagged * load[0] + is_marginal * INITIAL_ERROR * scale * rng.standard_normal(shape)
    return PlantBatch(parameters, latency, load, error)
