"""What every loop's planner returns, and how a policy corrects it.

A planner is a braking curve on the estimator's prediction. The functions here can be compiled.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ddpg_control.control.controller import Measurement
from ddpg_control.control.estimator import Field

DELAY_MARGIN_S = 0.02
"""A planner is tuned to keep its tolerances with this much more delay than its model has."""


class Plan(NamedTuple):
    """One period's result, which a policy observes. Distances are in settling bands."""

    error: float
    """Predicted."""
    rate: float
    """Predicted, and relative to the reference, in bands a second."""
    braking_margin: float
    """The error that would remain if the last command were sent once more before braking."""
    prediction_std: float
    """Of the resting position, times tanh(error)."""
    log_step_size: float
    """The logarithm of the step's size in narrowest bands, times tanh(error)."""
    holding_input: float
    """What keeps the error constant: a heading's rate, or a joint's fraction of `max_command`."""
    command: float
    """The braking curve's command, before any dead-band compensation."""
    command_sensitivity: float
    """The change of `command` that moves the resting position by one band."""
    pulse_threshold: float
    dead_band_edge: float
    idle_command: float
    """These three are the arguments of `compensate_dead_band`."""


PLAN_SIZE = len(Plan._fields)


def compensate_dead_band(command: float, plan: Plan) -> float:
    """Return the command to send through a dead band that ends at ±`plan.dead_band_edge`.

    A `command` under `pulse_threshold` becomes `idle_command`, and one between that and the edge is
    raised to the edge. So a small error is corrected in pulses. Idling just inside the dead band
    keeps the command steady, and lets the next pulse start within the acceleration limit.
    """
    if abs(command) < plan.pulse_threshold:
        return plan.idle_command
    return np.sign(command) * max(abs(command), plan.dead_band_edge)


class Planner:
    """A planning function with its constants and its estimator's record. It is a `Controller`."""

    def __init__(
        self,
        compute_plan: Callable[..., Plan],
        setup: tuple,
        gains: Sequence[float],
        fields: list[Field],
    ) -> None:
        """`compute_plan` takes `setup`, `gains`, a record with the `fields`, and a measurement."""
        self.compute_plan, self.setup, self.gains = compute_plan, setup, np.array(gains, float)
        self.fields, self._record = fields, np.zeros(1, fields)[0]

    def reset(self) -> None:
        self._record["started"] = False

    def __call__(self, measurement: Measurement) -> Plan:
        """A non-finite `measurement` resets the estimator, and gives a plan of NaN."""
        if not all(map(math.isfinite, measurement)):
            self.reset()
            return Plan(*[math.nan] * PLAN_SIZE)
        return self.compute_plan(self.setup, self.gains, self._record, measurement)

    def command(self, measurement: Measurement) -> float:
        plan = self(measurement)
        return compensate_dead_band(plan.command, plan)
