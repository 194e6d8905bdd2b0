"""What a joint's policy sees: the `Measurement`, and then the planner's `Plan`."""

import numpy as np

from ddpg_control.control.controller import Measurement
from ddpg_control.control.joint.planner import PlannerGains, create_joint_planner
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.control.planner import PLAN_SIZE, Planner
from ddpg_control.policy.policy import Actor

MEASUREMENT_SIZE = len(Measurement._fields)
OBSERVATION_SIZE = MEASUREMENT_SIZE + PLAN_SIZE


def create_policy_planner(setup: JointSetup, gains: object) -> Planner:
    """An actor that corrects no planner still sees the plan of an untuned one."""
    planner_gains = gains if isinstance(gains, PlannerGains) else PlannerGains(lead_s=setup.period)
    return create_joint_planner(planner_gains, setup)


def build_observation(planner: Planner, measurement: Measurement) -> np.ndarray:
    """To be called once in each period."""
    return np.array((*measurement, *planner(measurement)), np.float32)


class JointPolicyController:
    """An actor as a `Controller` of its joint."""

    def __init__(self, policy: Actor, setup: JointSetup) -> None:
        self.policy, self.planner = policy, create_policy_planner(setup, policy.spec.braking)

    def reset(self) -> None:
        self.planner.reset()

    def command(self, measurement: Measurement) -> float:
        return float(self.policy.act(build_observation(self.planner, measurement))[0])
