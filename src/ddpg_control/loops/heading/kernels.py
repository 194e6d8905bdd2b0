"""A ground robot's controllers as `ControlKernel`s."""

import numpy as np

from ddpg_control.control.braking import Braking
from ddpg_control.control.controller import ControlKernel, Controller, Measurement
from ddpg_control.control.estimator import Record
from ddpg_control.control.heading.planner import GAIN_COUNT, PlannerSetup, plan_turn
from ddpg_control.policy.kernel import correct_plan, create_planner_kernel
from ddpg_control.policy.observation import PolicyController


def control_heading(
    setup: PlannerSetup,
    parameters: np.ndarray,
    record: Record,
    measurement: Measurement,
    exploration: float,
) -> float:
    actor = parameters[GAIN_COUNT:]
    if len(actor):  # As a policy's `Observer` does.
        measurement = Measurement(np.rint(measurement.error * 1e6) / 1e6, *measurement[1:])
    plan = plan_turn(setup, parameters, record, measurement)
    return correct_plan(plan, actor, record, measurement, exploration)


def create_heading_kernel(controller: Controller) -> ControlKernel | None:
    """Return None for a controller that has no compiled form."""
    if type(controller) is Braking and controller.planner:
        return create_planner_kernel(control_heading, controller.planner)
    if type(controller) is PolicyController and controller.planner:
        return create_planner_kernel(control_heading, controller.planner, controller.policy)
    return None
