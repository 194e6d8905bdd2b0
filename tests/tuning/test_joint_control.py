import json

import numpy as np
import pytest
import yaml

from ddpg_control.analysis.run import Run
from ddpg_control.analysis.scoring import run_step_test, run_tracking_test
from ddpg_control.control.controller import Measurement
from ddpg_control.control.joint.ros2_control import Ros2ControlGains
from ddpg_control.errors import InputError
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.policy.policy import Policy
from ddpg_control.sim.axis_environment import record_response
from ddpg_control.sim.joint.environment import create_joint_environment
from ddpg_control.sim.joint.plant import FittedJoint
from tests.support.joints import ARM, KINDS, create_joint, sample_joint

QUICK = {
    "period": 0.02,
    "joint": {"name": "left wheel", "controls": "velocity", "max_command": 1, "max_velocity": 20},
    "model": {"inertia": 0.004, "viscous": 0.04, "coulomb": 0.05, "delay_s": 0.02},
}


def create_untuned_planner(loop):
    space = loop.create_gain_spaces()["braking"]
    return space.controller(space.schema(**space.start))


def simulate_uncompiled(loop, controller, trials, setup=None):
    """As a node runs it: uncompiled, and one period at a time."""
    plant = FittedJoint(setup or loop.setup)
    environments = (create_joint_environment(plant, loop.setup, each) for each in trials)
    return [record_response(controller, each, loop.axis) for each in environments]


@pytest.mark.parametrize("robot", [create_joint(), create_joint(QUICK)])
def test_the_compiled_loop_is_the_one_that_runs_on_a_robot(robot):
    loop = find_loop(robot=robot)
    trials = [trial._replace(hold_s=0.6) for trial in loop.list_trials()[::7]]
    for controller in (
        *loop.create_baselines(loop.get_default_gains()).values(),
        create_untuned_planner(loop),
    ):
        pairs = zip(
            loop.simulate_responses(controller, trials),
            simulate_uncompiled(loop, controller, trials),
            strict=True,
        )
        for compiled, plain in pairs:
            assert compiled.displacement == pytest.approx(
                plain.displacement, abs=loop.setup.band / 100
            )


@pytest.mark.parametrize("seed", range(len(KINDS)))
def test_the_planner_is_near_the_limit_before_any_tuning(seed):
    loop = find_loop(robot=sample_joint(seed))
    summary = run_step_test(loop, create_untuned_planner(loop)).summary
    min_settling_s = np.mean(loop.compute_min_settling_times(loop.list_trials()))
    assert not summary.unsettled and min_settling_s < summary.settling_s < 2 * min_settling_s


@pytest.mark.parametrize(
    "changes",
    [
        {"inertia": 0.22},
        {"inertia": 0.39},
        {"coulomb": 1.0},
        {"coulomb": 0.2},
        {"offset": 0.7},
        {"delay_s": 0.03},
    ],
)
def test_the_planner_settles_a_joint_that_differs_from_its_model(changes):
    loop = find_loop(robot=create_joint())
    real = loop.setup._replace(model=loop.setup.model._replace(**changes))
    summary = Run(
        "", simulate_uncompiled(loop, create_untuned_planner(loop), loop.list_trials()[::7], real)
    ).summary
    assert not summary.unsettled and summary.settling_s < 0.7
    assert summary.steady_error < loop.axis.tolerances.steady_error
    assert summary.jitter < loop.axis.tolerances.jitter


def test_braking_gains_switch_between_the_cascade_and_the_planner_while_it_runs():
    loop, measurement = find_loop(robot=create_joint()), Measurement(0.01, 0.0, 0.0)
    defaults = loop.get_default_gains()
    predicting = defaults.braking.model_copy(update={"predict": True})
    controller = loop.create_baselines(defaults)["braking"]
    cascade_command = controller.command(measurement)
    controller.gains = predicting
    planner = loop.create_gain_spaces()["braking"].controller(predicting.planner)
    assert controller.command(measurement) == planner.command(measurement) != cascade_command
    controller.gains = defaults.braking
    assert controller.command(measurement) == cascade_command

    without_model = find_loop(robot=create_joint(ARM | {"model": None})).create_baselines(defaults)[
        "braking"
    ]
    with pytest.raises(InputError, match="predict needs a model"):
        without_model.gains = predicting


def test_a_moving_setpoint_is_followed():
    loop = find_loop(robot=create_joint())
    for controller in (
        loop.create_baselines(loop.get_default_gains())["braking"],
        create_untuned_planner(loop),
    ):
        errors = [each.rms_error for each in run_tracking_test(loop, controller).values()]
        assert len(errors) == 3 and max(errors) < 0.15 and min(errors) < 0.01


@pytest.mark.parametrize("tracking_s", [0, 0.05])
def test_pid_controllers_law(tracking_s):
    """The kick saturates, so the integral stands or is drawn back; it then lags by a period."""
    loop = find_loop(robot=create_joint())
    gains = Ros2ControlGains(p=3, i=20, d=0.08, i_clamp=1, tracking_time_constant=tracking_s)
    controller = loop.create_ros2_control_spaces()["back_calculation"].controller(gains)
    commands = [controller.command(Measurement(error, 0, 0)) for error in (1, 1, 0.5, -1)]
    first = 0.01 * (20 - 2 / tracking_s) if tracking_s else 0
    assert commands == pytest.approx([9, 3 + first, -2.3 + first, -9])


@pytest.mark.long
def test_from_a_robot_file_to_gains_a_policy_and_a_verdict(quick_cli, tmp_path):
    (tmp_path / "wheel.yaml").write_text(yaml.safe_dump(QUICK))
    robot = "--robot", "wheel.yaml"
    quick_cli("tune-pid", *robot, "--out", "pid.yaml", "--ros2-control", "controllers.yaml")
    block = yaml.safe_load((tmp_path / "controllers.yaml").read_text())["left_wheel_pid"]
    assert "control_toolbox 4.9.0 or later" in (tmp_path / "controllers.yaml").read_text()
    block = block["ros__parameters"]
    joint_gains = block["gains"]["left wheel"]
    assert (block["update_rate"], block["reference_and_state_interfaces"]) == (50, ["velocity"])
    assert joint_gains["u_clamp_max"] + 20 * joint_gains["feedforward_gain"] == pytest.approx(
        1, abs=1e-4
    )
    assert all(
        isinstance(joint_gains[name], float)
        for name in joint_gains.keys() - {"antiwindup_strategy"}
    )

    quick_cli("train", *robot, "--out", "run", "--steps", 60)
    policy = tmp_path / "run/policy.safetensors"
    result = quick_cli(
        "compare", *robot, "--pid", "pid.yaml", "--policy", policy, "--json", "--out", "r"
    )
    result = json.loads(result.stdout)
    times = [result[name]["settling_s"] for name in ("limit", "ddpg", "pid", "braking")]
    assert times[0] < times[1] < 1.03 * min(times[2:]) and result["within_tolerances"]["ddpg"]
    assert result["braking"]["margin_faults"] == result["ddpg"]["margin_faults"] == []
    quick_cli("export", policy, "--onnx", "policy.onnx")

    loop = find_loop(robot=create_joint(QUICK))
    braking = loop.load_gains(tmp_path / "pid.yaml").braking
    assert braking.predict and braking.planner == Policy.load(policy).spec.braking
    controller, trials = (
        loop.create_policy_controller(Policy.load(policy)),
        loop.list_trials()[::12],
    )
    pairs = zip(
        loop.simulate_responses(controller, trials),
        simulate_uncompiled(loop, controller, trials),
        strict=True,
    )
    for compiled, plain in pairs:
        assert compiled.displacement == pytest.approx(plain.displacement, abs=loop.setup.band / 10)
    (tmp_path / "arm.yaml").write_text(yaml.safe_dump(ARM))
    assert (
        "trained for"
        in quick_cli("compare", "--robot", "arm.yaml", "--policy", policy, status=2).stderr
    )


def test_ros2_control_gains_are_for_joints(quick_cli):
    assert "'joint' section" in quick_cli("tune-pid", "--ros2-control", "c.yaml", status=2).stderr
