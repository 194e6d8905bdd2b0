"""A planner, with or without the policy that corrects it, as a `ControlKernel`."""

from collections.abc import Callable

import numpy as np

from ddpg_control.control.controller import ControlKernel, Measurement
from ddpg_control.control.estimator import Record
from ddpg_control.control.planner import PLAN_SIZE, Plan, Planner, compensate_dead_band
from ddpg_control.models.network import MAX_WIDTH, evaluate_network, pack_network
from ddpg_control.policy.policy import Actor, Policy

MEASUREMENT_SIZE = len(Measurement._fields)
"""A kernel's log holds the `Measurement`, and then the `Plan`."""
POLICY_FIELDS = [("log", float, MEASUREMENT_SIZE + PLAN_SIZE), ("layers", float, (2, MAX_WIDTH))]


def correct_plan(
    plan: Plan, actor: np.ndarray, record: Record, measurement: Measurement, exploration: float
) -> float:
    """Return the command. `actor` holds the action scale and the network, or is empty for none."""
    command, log = plan.command, record["log"]
    if len(actor):
        for i in range(MEASUREMENT_SIZE):
            log[i] = measurement[i]
        for i in range(PLAN_SIZE):
            log[MEASUREMENT_SIZE + i] = record["layers"][0, i] = plan[i]
        if plan.command_sensitivity > 0:
            action = evaluate_network(actor[1:], record["layers"]) + exploration
            command += plan.command_sensitivity * actor[0] * min(max(action, -1.0), 1.0)
    return compensate_dead_band(command, plan)


def create_planner_kernel(
    function: Callable[..., float], planner: Planner, actor: Actor | None = None
) -> ControlKernel | None:
    """Return `function`, with the gains of `planner` followed by the `actor` of `correct_plan`.

    The result is None unless `actor` is a `Policy` of limited width that observes only the plan.
    """
    parts = [planner.gains]
    if actor:
        if not (isinstance(actor, Policy) and actor.spec.braking):
            return None
        (first, bias), *others = (level := actor.levels[0]).layers
        layers = [(first[-PLAN_SIZE:], bias), *others]
        if first[:-PLAN_SIZE].any() or max(max(weight.shape) for weight, _ in layers) > MAX_WIDTH:
            return None
        parts += [level.actuation.scale, *pack_network(layers, actor.spec.activation)]
    state_type = np.dtype([*planner.fields, *POLICY_FIELDS], align=True)
    return ControlKernel(function, planner.setup, np.concatenate(parts, dtype=float), state_type)
