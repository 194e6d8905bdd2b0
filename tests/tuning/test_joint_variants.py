"""Plant variants: their simulation, their fit, and the margins that controllers keep on them."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.joint_plants import TruePlant, draw_joint, record_log
from benchmarks.joint_robustness import run_true_step_test
from ddpg_control.analysis.run import Run
from ddpg_control.analysis.scoring import run_step_test
from ddpg_control.analysis.verdict import judge_runs
from ddpg_control.control.joint.planner import PlannerGains
from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.control.joint.variant import PlantVariant, compute_frequency_response
from ddpg_control.control.robot_file import load_robot
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.models.compliant import Drivetrain, advance_compliant, find_equilibrium
from ddpg_control.models.rigid import Dynamics
from ddpg_control.recordings.signals import Signal, SignalOptions
from ddpg_control.sim.axis_environment import record_response
from ddpg_control.sim.joint.environment import create_joint_environment
from ddpg_control.tuning.identify.joint.frequency import fit_variants
from ddpg_control.tuning.identify.joint.log import JointLog
from ddpg_control.tuning.identify.output import write_robot
from ddpg_control.tuning.identify.procedure import identify_recording
from ddpg_control.tuning.margins import UnstableControllerError, measure_margins, require_stability
from ddpg_control.tuning.tuner import tune_baseline, tune_space
from tests.support.joints import ARM, create_joint, write_csv

TWO_MASS_MJCF = """<mujoco><compiler angle="radian"/><option timestep="0.002"/><worldbody>
<body><joint name="motor" axis="0 0 1" damping="0.2" frictionloss="0.3"/>
<inertial pos="0 0 0" mass="1" diaginertia="0.05 0.05 0.05"/>
<body><joint axis="0 0 1" {coupling}/><inertial pos="0 0 0" mass="1" diaginertia="0.2 0.2 0.2"/>
</body></body></worldbody><actuator><motor joint="motor"/></actuator></mujoco>"""
SPRING = 'stiffness="60" damping="0.05"'
RIGID_TUNING = PlannerGains(brake=1.0, lead_s=0.002, follow=1.0, caution=1.0)
"""Near the time-optimal limit on a rigid joint whose delay is known exactly."""

drivetrains = st.builds(
    Drivetrain,
    resonance_hz=st.floats(3, 30),
    motor_fraction=st.floats(0.1, 0.9),
    damping_ratio=st.floats(0.2, 0.5),
    backlash=st.just(0.0),
    link_friction_fraction=st.just(0.0),
    link_encoder=st.sampled_from([0.0, 1.0]),
    stiction=st.just(0.0),
    stribeck_velocity=st.just(0.01),
    drive_lag_s=st.floats(0.001, 0.03),
    velocity_lag_s=st.floats(0.001, 0.02),
)


def load_two_mass_loop(directory, coupling):
    (directory / "joint.xml").write_text(TWO_MASS_MJCF.format(coupling=coupling))
    mjcf = {"file": str(directory / "joint.xml"), "joint": "motor"}
    return find_loop(robot=JointRobot.parse({"joint": ARM["joint"], "mjcf": mjcf}, "test"))


def fit_true_joint(true_joint, motion):
    """The variants of a 20 s log, around the true joint's rigid model."""
    columns, model = (
        record_log(true_joint, motion, 20),
        JointSetup.from_robot(true_joint.rigid_robot).model,
    )
    time = columns["time"]
    command, velocity = (Signal(name, time, columns[name], {}) for name in ("command", "velocity"))
    log = JointLog.from_samples(time, columns["position"], command)
    return fit_variants(log, np.ones(len(time), bool), model, velocity, true_joint.limits)


@settings(max_examples=8, derandomize=True, deadline=None)
@given(drivetrains, st.sampled_from([2.0, 5.0, 10.0]))
def test_the_simulation_has_the_stated_frequency_response(drivetrain, hertz):
    model, time = Dynamics(0.2, viscous=2.0), np.arange(0, 3, 0.002)
    state, velocities = find_equilibrium(model, drivetrain, 0.0, 0.0, 0.0), []
    for command in np.cos(math.tau * hertz * (time + 0.001)).tolist():
        velocities.append(state.reported_velocity)
        state = advance_compliant(model, drivetrain, state, command, 0.002)
    measured = 2 * np.mean((velocities * np.exp(-1j * math.tau * hertz * time))[-500:])
    expected = compute_frequency_response(model, drivetrain, np.array([hertz]))[0]
    assert measured == pytest.approx(expected, rel=0.05)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(drivetrains, st.floats(0, 0.05), st.floats(-3, 3))
def test_a_loaded_drivetrain_stays_at_its_equilibrium(drivetrain, backlash, weight):
    model, drivetrain = Dynamics(0.2, offset=weight), drivetrain._replace(backlash=backlash)
    state = find_equilibrium(model, drivetrain, 0.3, 0.0, weight)
    assert advance_compliant(model, drivetrain, state, weight, 0.1) == pytest.approx(
        state, abs=1e-6
    )


def test_the_compiled_variants_are_those_that_a_node_simulates():
    variant = {"resonance_hz": 9, "backlash": 0.01, "stiction": 0.2, "drive_lag_s": 0.01}
    loop = find_loop(robot=create_joint(ARM | {"model": ARM["model"] | {"variants": [variant]}}))
    controller = loop.create_baselines(loop.get_default_gains())["pid"]
    trials = [trial._replace(hold_s=0.5) for trial in loop.list_margin_trials()[::7]]
    for trial, compiled in zip(trials, loop.simulate_responses(controller, trials), strict=True):
        environment = create_joint_environment(loop.plant, loop.setup, trial)
        plain = record_response(controller, environment, loop.axis)
        assert compiled.displacement == pytest.approx(plain.displacement, abs=loop.setup.band / 100)


def test_a_gentle_log_shows_backlash_and_the_pid_settles_the_true_joint(tmp_path):
    true_joint = draw_joint(9)
    log_path = write_csv(tmp_path / "log.csv", record_log(true_joint, "gentle", 20))
    fit = identify_recording(log_path, SignalOptions(), "slide", true_joint.limits)
    assert any("of backlash" in finding for finding in fit.findings)
    write_robot(fit, tmp_path / "robot.yaml")
    loop = find_loop(robot=load_robot(tmp_path / "robot.yaml"))
    assert loop.variants[0].backlash == pytest.approx(true_joint.parameters.backlash, rel=0.25)
    controller = loop.create_baselines(
        loop.get_default_gains().model_copy(update=tune_baseline(loop, "pid"))
    )["pid"]
    summary = run_true_step_test(loop, controller, TruePlant(true_joint))
    assert not summary.unsettled and summary.jitter < loop.axis.tolerances.jitter


def test_a_resonance_past_the_encoder_is_measured_in_closed_loop():
    true_joint = draw_joint(8)
    plant = true_joint.parameters
    reduced_inertia = plant.motor_inertia * (1 - plant.motor_inertia / plant.inertia)
    best = fit_true_joint(true_joint, "rich").variants[0]
    expected_hz = math.sqrt(plant.stiffness / reduced_inertia) / math.tau
    assert best["resonance_hz"] == pytest.approx(expected_hz, rel=0.1)
    assert best["link_encoder"] and plant.link_encoder


def test_a_gentle_log_of_a_rigid_joint_supports_lower_gains_than_a_rich_one():
    true_joint, damping = draw_joint(11, defects=()), {}
    for motion in "rich", "gentle":
        variants, findings = fit_true_joint(true_joint, motion)
        values = true_joint.rigid_robot.model_dump()
        values["model"]["variants"] = variants
        damping[motion] = JointSetup.from_robot(JointRobot.parse(values, "test")).damping
    assert damping["gentle"] < 0.8 * damping["rich"]
    assert "cannot exclude a resonance" in findings[-1] and "scenario:=excite" in findings[-1]


@pytest.mark.parametrize(
    ("coupling", "expected"),
    [
        (SPRING, {"resonance_hz": math.sqrt(60 / 0.04) / math.tau, "damping_ratio": 0.0161}),
        ('range="-0.02 0.02"', {"backlash": 0.04}),
    ],
)
def test_an_mjcfs_passive_joint_becomes_a_variant(tmp_path, coupling, expected):
    (variant,) = load_two_mass_loop(tmp_path, coupling).variants
    expected = PlantVariant(motor_fraction=0.2, **expected)
    assert dict(variant) == pytest.approx(dict(expected), rel=0.01)


def test_a_rigid_tuning_is_refused_on_a_flexible_mjcf_and_the_default_gains_are_quiet(tmp_path):
    loop = load_two_mass_loop(tmp_path, SPRING)
    margins = measure_margins(loop, loop.create_gain_spaces()["braking"].controller(RIGID_TUNING))
    with pytest.raises(UnstableControllerError, match=r"the planner.*chatters.*scenario:=excite"):
        require_stability(margins, "the planner")
    responses = loop.simulate_responses(
        loop.create_baselines(loop.get_default_gains())["pid"], loop.list_trials()[::9]
    )
    assert Run("", responses).summary.jitter < loop.axis.tolerances.jitter


def test_gains_that_fail_only_under_latency_are_not_recommended():
    loop = find_loop(robot=create_joint())
    controller = loop.create_gain_spaces()["braking"].controller(RIGID_TUNING)
    run = run_step_test(loop, controller, "braking")
    assert judge_runs([run, replace(run)]).recommended
    run = replace(run, margin_faults=measure_margins(loop, controller).faults)
    assert run.summary.faults[0].endswith("in the margin test")
    assert judge_runs([run, replace(run)]).recommended is None


def test_a_spring_with_backlash_is_not_taken_for_a_softer_spring():
    true_joint = draw_joint(1017)
    best = fit_true_joint(true_joint, "gentle").variants[0]
    assert best["backlash"] == pytest.approx(true_joint.parameters.backlash, rel=0.15)
    assert best["resonance_hz"] == pytest.approx(9.5, rel=0.15)


def test_gains_that_settle_only_after_the_hold_are_refused():
    loop = find_loop(robot=create_joint())
    hold_s = loop.list_trials()[0].hold_s
    controller = loop.create_gain_spaces()["braking"].controller(PlannerGains(lead_s=hold_s / 4))
    trials = [trial._replace(hold_s=2 * hold_s) for trial in loop.list_trials()]
    assert not Run("", loop.simulate_responses(controller, trials)).summary.unsettled
    with pytest.raises(UnstableControllerError, match="does not settle in"):
        require_stability(measure_margins(loop, controller), "the planner")


def test_a_search_result_that_overshoots_is_detuned():
    loop = find_loop(robot=create_joint())
    start = dict(PlannerGains(brake=1.2, lead_s=0.01, aim=1.5, latency_s=0.008))
    space = loop.create_gain_spaces()["braking"]
    ranges = {name: (start[name], start[name]) for name in space.ranges}
    space = space._replace(ranges=ranges, start=start, alternative_starts=(), budget_factor=0.4)
    gains = tune_space(loop, space, 0, 1, "best", 1).gains
    before, after = (
        run_step_test(loop, space.controller(PlannerGains(**each))).summary
        for each in (start, gains)
    )
    assert before.faults and not after.faults
    assert gains["brake"] < start["brake"] and after.settling_s < 1.1 * before.settling_s


def test_a_loop_without_margin_trials_has_no_margin_faults():
    loop = find_loop()
    assert not measure_margins(loop, loop.create_baselines(loop.get_default_gains())["pid"]).faults
