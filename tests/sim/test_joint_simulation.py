import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from ddpg_control.analysis.run import Run
from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.errors import InputError
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.models import turning
from ddpg_control.models.rigid import Dynamics, advance_axis
from ddpg_control.nav2.simulation import advance_rates
from ddpg_control.sim.joint.environment import create_joint_environment
from ddpg_control.sim.joint.plant import FittedJoint
from ddpg_control.sim.plant import Condition
from tests.support.joints import ARM, KINDS, create_joint, sample_joint

MODEL = Dynamics(**ARM["model"])


@given(st.floats(-1.5, 1.5), st.floats(-3, 3), st.floats(-9, 9))
def test_the_dynamics_solve_their_equation(position, velocity, command):
    def compute_derivative(_, state):
        q, v = state
        return v, (command - 0.4 * v - 0.6 * np.tanh(v / 1e-5) - 5.5 * np.sin(q)) / 0.3

    exact = solve_ivp(
        compute_derivative, (0, 0.1), (position, velocity), "LSODA", rtol=1e-7, atol=1e-9
    ).y[:, -1]
    assert advance_axis(MODEL, position, velocity, command, 0.1) == pytest.approx(exact, abs=2e-3)


@given(st.floats(-3, 3), st.floats(-3, 3), st.floats(0, 1))
def test_a_velocity_driven_joint_has_the_headings_model(velocity, command, lag_s):
    model = {"gain": 0.8, "lag_s": lag_s, "rate_limit": 2, "accel_limit": 5, "dead_band": 0.2}
    dynamics = find_loop(robot=create_joint(ARM | {"model": model}, command="velocity")).setup.model
    heading = turning.Turning(**model, delay_s=0)
    expected = advance_rates(lag_s, 5, velocity, turning.compute_steady_rate(heading, command), 0.1)
    assert advance_axis(dynamics, 0, velocity, command, 0.1) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("load", [-1, 1])
def test_the_examples_measured_model_moves_as_mujoco_does(load):
    loop, start = find_loop("joint"), Condition(load, start=0.7)
    plants = loop.plant, FittedJoint(loop.setup)
    for plant in plants:
        plant.reset(start, 0)
    for command in np.repeat([6, -3, 0.5, 4], 15):
        mujoco_position, fitted_position = (plant.step(command).true_position for plant in plants)
        assert mujoco_position == pytest.approx(fitted_position, abs=0.005)


def test_any_joint_of_an_mjcf_can_be_simulated(tmp_path):
    (tmp_path / "m.xml").write_text("""<mujoco><worldbody><body><freejoint/><geom size=".1"/>
      <body><joint name="lift" type="slide" damping="3" range="0 1"/><geom size=".1" mass="2"/>
      <body><joint name="wrist"/><geom size=".1" mass="1"/></body></body></body></worldbody>
      <actuator><position joint="wrist"/></actuator><keyframe><key name="home"/></keyframe>
      <sensor><jointpos joint="wrist"/></sensor></mujoco>""")
    section = {"name": "lift", "unit": "m", "max_command": 60, "max_velocity": 1, "range": [0, 1]}

    def create_loop(name, **changes):
        values = {"joint": section | changes, "mjcf": {"file": tmp_path / "m.xml", "joint": name}}
        return find_loop(robot=JointRobot.parse(values, "test"))

    model = create_loop("lift").setup.model
    assert (model.inertia, model.viscous, model.offset) == pytest.approx((3, 3, 3 * 9.81))
    servo = create_loop("lift", command="velocity").plant
    servo.reset(Condition(start=0.2), 0)
    assert [servo.step(0.5) for _ in range(30)][-1].true_velocity == pytest.approx(0.5, rel=0.01)
    for name, changes, message in [
        ("lyft", {}, "did you mean 'lift'"),
        ("wrist", {}, "must be a slide"),
        ("lift", {"range": [0, 2]}, "end stops"),
    ]:
        with pytest.raises(InputError, match=message):
            create_loop(name, **changes)


@example(4053, -1, 31)
@given(st.integers(0, 10**6), st.sampled_from([-1, 1]), st.integers(3, 300))
def test_no_command_takes_a_joint_out_of_its_range_or_far_past_its_speed(
    seed, direction, half_cycle_periods
):
    loop = find_loop(robot=sample_joint(seed))
    setup, trial = loop.setup, loop.list_trials()[seed % 30]
    environment = create_joint_environment(loop.plant, setup, trial)
    for k in range(600):
        measurement = environment.step(
            direction * (-1) ** (k // half_cycle_periods) * 1e6
        ).observation
        assert setup.min_position < measurement.position < setup.max_position
        assert abs(measurement.rate) < 1.2 * setup.max_velocity


@pytest.mark.parametrize("seed", range(len(KINDS)))
def test_default_gains_have_low_jitter_and_are_slower_than_the_limit(seed):
    loop = find_loop(robot=sample_joint(seed))
    trials = [trial._replace(hold_s=2 * trial.hold_s) for trial in loop.list_trials()[::5]]
    for controller in loop.create_baselines(loop.get_default_gains()).values():
        run = Run("", loop.simulate_responses(controller, trials))
        assert run.summary.jitter < loop.axis.tolerances.jitter
        for step, min_settling_s in zip(
            run.steps, loop.compute_min_settling_times(trials), strict=True
        ):
            assert (
                step.steady_error < 0.15 * abs(step.size)
                and step.effective_settling_s > min_settling_s
            )
