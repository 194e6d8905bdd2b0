"""A joint's controllers as `ControlKernel`s."""

import numpy as np

from ddpg_control.control.controller import ControlKernel, Controller, Measurement
from ddpg_control.control.estimator import Record
from ddpg_control.control.joint import classical
from ddpg_control.control.joint.braking import JointBraking
from ddpg_control.control.joint.classical import JointController
from ddpg_control.control.joint.planner import GAIN_COUNT, plan_move
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.control.planner import Planner
from ddpg_control.loops.joint.policy import JointPolicyController
from ddpg_control.policy.kernel import correct_plan, create_planner_kernel


def control_joint(
    setup: JointSetup,
    parameters: np.ndarray,
    record: Record,
    measurement: Measurement,
    exploration: float,
) -> float:
    plan = plan_move(setup, parameters, record, measurement)
    return correct_plan(plan, parameters[GAIN_COUNT:], record, measurement, exploration)


def create_joint_kernel(controller: Controller) -> ControlKernel | None:
    """Return None for a controller that has no compiled form."""
    if isinstance(controller, JointBraking):
        return create_joint_kernel(controller.active)
    if isinstance(controller, JointController):
        gains = np.array(controller.values)
        return ControlKernel(controller.kernel, controller.setup, gains, classical.STATE_TYPE)
    if type(controller) is Planner:
        return create_planner_kernel(control_joint, controller)
    if type(controller) is JointPolicyController:
        return create_planner_kernel(control_joint, controller.planner, controller.policy)
    return None
