"""An arm's guard on a MuJoCo arm. `python -m campaigns arm-crossed` runs all the cases."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from campaigns.servo_bench import EXAMPLE, ArmBench, IntegratingController
from campaigns.servo_cases import CASES, Trial, find_failures
from ddpg_control.control.servo.controller import ArmController
from ddpg_control.safety.monitor import Command
from ddpg_control.safety.servo.envelope import ServoEnvelope, create_sample
from ddpg_control.safety.status import State
from ddpg_control.sim.servo.plant import MujocoArm

ROBOT = EXAMPLE.model_copy(update={"period": 0.04})


class Policy(IntegratingController):
    name = "ddpg"


def create_bench(*controller_classes):
    return ArmBench(ROBOT, MujocoArm(ROBOT), *(each(ROBOT) for each in controller_classes))


@given(st.integers(0, 2**32), st.floats(-6, 6))
def test_any_request_keeps_range_speed_and_offset(seed, log_scale):
    rng, limits, envelope = np.random.default_rng(seed), ROBOT.limits, ServoEnvelope(ROBOT, 0.15)
    reference = previous = rng.uniform(limits.lower, limits.upper)
    position = np.append(reference, 0.0)
    for stamp in range(20):
        reference = reference + rng.uniform(-1, 1, 6) * limits.max_change * (stamp > 0)
        reference, gripper = np.clip(reference, limits.lower, limits.upper), rng.normal(0, 100)
        envelope.record_sample(
            0, create_sample(stamp, position, np.append(reference, gripper)[None])
        )
        requested = Command(reference + rng.normal(0, 10**log_scale, 6))
        command = envelope.limit_command(requested, Command(0.0), ROBOT.period)
        envelope.record_command(0, command)
        values = command.value[:6]
        assert ((limits.lower <= values) & (values <= limits.upper)).all()
        assert (np.abs(values - previous) <= limits.max_change + 1e-9).all()
        assert (np.abs(values - reference) <= limits.max_offset + 1e-9).all()
        assert command.value[6] == pytest.approx(gripper)
        previous = values


@pytest.mark.parametrize(
    "name",
    [
        "no fault",
        "blocked joint",
        "obstacle just before the goal",
        "frozen encoder",
        "reversed encoder",
        "encoder jumps",
        "isolated outliers",
        "NaN position",
        "stream glitches to zero",
        "emergency stop",
        "runaway command",
        "oscillating command",
    ],
)
def test_fault_case(name):
    case, rng = CASES[name], np.random.default_rng(1)
    trial = Trial(create_bench(IntegratingController), rng, case.needs_stream).run(case)
    assert find_failures(trial, case.outcome) == [], trial.bench.guard.status


@pytest.mark.parametrize("controller_class", [ArmController, IntegratingController])
def test_repeated_stops_do_not_lower_a_loaded_arm(controller_class):
    bench = create_bench(controller_class)
    assert bench.envelope.command is None, "nothing is sent before the first setpoint"
    bench.send_trajectory([0.5], [bench.plant.home])
    start = bench.run(2.5).plant.position
    assert np.abs(bench.rows[-1].command - start).max() > 0.02, "the load must make it sag"
    for _ in range(3):
        bench.guard.stop("emergency stop")
        bench.run(0.2).release()
        assert bench.guard.status.state is State.IDLE
        bench.send_trajectory([0.3], [[0.0]], ["wrist_roll"])
        assert bench.run(0.3).guard.status.is_driving
    np.testing.assert_allclose(bench.plant.position, start, atol=0.005)


def test_fallback_takes_over_from_a_silent_policy_and_completes_the_move():
    bench = create_bench(Policy, IntegratingController)
    trial = Trial(bench, np.random.default_rng(0), False).run(CASES["silent controller"])
    assert str(bench.guard.status) == "feedforward: takeover: the policy failed: it does not answer"
    np.testing.assert_allclose(bench.plant.position, trial.goal, atol=0.02)
