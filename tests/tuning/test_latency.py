"""The planners under more latency than their model has."""

from dataclasses import replace

import pytest

from benchmarks.control_studies import run_latency_test
from benchmarks.heading_robots import sample_robot
from ddpg_control.control.joint.variant import PlantVariant, compute_max_damping
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.joint.trials import create_trial
from ddpg_control.models.rigid import Dynamics
from ddpg_control.sim.plant import Trial
from tests.support.joints import create_joint, sample_joint


def create_planner(loop, **changes):
    space = loop.create_gain_spaces()["braking"]
    return space.controller(space.schema(**dict(space.start) | changes))


@pytest.mark.parametrize("seed", [3, 4, 5], ids=["wheel", "arm", "servo"])
def test_a_joints_planner_detects_latency(seed):
    loop = find_loop(robot=sample_joint(seed))
    detecting, plain = create_planner(loop), create_planner(loop, max_latency_s=0)
    assert run_latency_test(loop, plain, 20).faults
    assert not run_latency_test(loop, detecting, 20).faults
    settling_s = [run_latency_test(loop, each, 0).settling_s for each in (detecting, plain)]
    assert settling_s[0] < 1.01 * settling_s[1]


def test_a_detected_latency_is_not_applied_to_the_next_step():
    loop = find_loop(robot=create_joint())
    planner, first = create_planner(loop), create_trial(loop.setup, 0.2, 0.5, 0.0, 0)
    second = Trial(0.2, replace(first.condition, start=first.condition.start + 0.2), 1, 1.0)
    for trial in first.with_strict_latency(0.02), second:
        environment, errors = loop.create_environment(trial), []
        for _ in range(100):
            errors.append((measurement := environment.current.observation).error)
            environment.step(planner.command(measurement))
        assert min(errors) > -loop.setup.band and errors[-1] < loop.setup.band


def test_a_headings_planner_expects_latency():
    loop = find_loop(robot=sample_robot(2))
    assert run_latency_test(loop, create_planner(loop, latency_s=0), 20).faults
    assert not run_latency_test(loop, create_planner(loop), 20).faults


def test_the_max_damping_keeps_its_margin_under_the_nodes_latency():
    """On an inertia with a delay d, the gain margin of 2 at -120° gives a gain of π/6 / d."""
    max_damping = compute_max_damping(Dynamics(1.0, delay_s=0.004), [PlantVariant()], 0.002)
    assert max_damping == pytest.approx(0.5236 / (0.004 + 0.001 + 0.01), rel=0.02)
