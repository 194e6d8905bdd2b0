"""The estimator and the braking curve on its prediction, on robots that differ from their model."""

import math
from typing import NamedTuple

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddpg_control.control.braking import Braking, BrakingGains, compute_initial_gains
from ddpg_control.control.controller import Measurement
from ddpg_control.control.gains import compute_safe_gains
from ddpg_control.control.heading.estimator import DRIFT, FIELDS, Prior, estimate_heading
from ddpg_control.control.heading.stopping import compute_stopping_angle
from ddpg_control.control.kalman import propagate_covariance, update_estimate
from ddpg_control.control.pid import Pid
from ddpg_control.control.robot import Misfit, Robot, TurningModel
from ddpg_control.errors import InputError
from ddpg_control.loops.heading.loop import HeadingLoop
from ddpg_control.models.turning import Turning
from ddpg_control.nav2.simulation import advance_rates
from ddpg_control.sim.closed_loop import CompiledController
from tests.support.turning import create_simulator

MODEL = TurningModel(gain=0.8, lag_s=0.3, delay_s=0.2)
ROBOT = Robot(max_yaw_rate=2, max_yaw_accel=4, model=MODEL)
DEAD_BAND_ROBOT = ROBOT.model_copy(update={"model": MODEL.model_copy(update={"dead_band": 0.2})})
HOLD_PERIODS = 120


def create_braking(robot):
    loop = HeadingLoop(robot)
    return Braking(compute_initial_gains(robot, robot.model, loop.axis.tolerances), robot)


class Perturbation(NamedTuple):
    """How the true robot and its sensor differ from the robot file."""

    factors: tuple = ()
    dead_band: float | None = None
    gyro_bias: float = 0.0
    gyro_scale: float = 1.0
    noise: float = 1.0
    second_lag_s: float = 0.0
    no_gyro: bool = False
    stamp_jitter_s: float = 0.0
    drift_step: float = 0.0
    blocked: range = range(0)
    ramp_rate: float = 0.0
    """The setpoint's rate during the first two steps, which the controller does not receive."""


def simulate_errors(robot, perturbation, steps=(0.8, -0.2, 2.0, -1.0, 0.2)):
    """The true error [step, time] of one continuous run through `steps`."""
    controller = CompiledController(HeadingLoop(robot).create_kernel(create_braking(robot)))
    true_turning, rng, dt = robot.model.get_turning(), np.random.default_rng(0), robot.period
    true_turning = true_turning._replace(
        **{name: getattr(true_turning, name) * factor for name, factor in perturbation.factors}
    )
    if perturbation.dead_band is not None:
        true_turning = true_turning._replace(dead_band=perturbation.dead_band)
    simulator, errors = create_simulator(true_turning, dt), []
    setpoint = applied = lagged = previous_heading = 0.0
    for k in range(HOLD_PERIODS * len(steps)):
        setpoint += steps[k // HOLD_PERIODS] * (
            k % HOLD_PERIODS == 0
        ) + perturbation.ramp_rate * dt * (k < 2 * HOLD_PERIODS)
        heading = simulator.state[0] + rng.normal() * 0.001 * perturbation.noise
        heading += rng.normal() * perturbation.stamp_jitter_s * simulator.state[1]
        rate = (
            perturbation.gyro_scale * simulator.state[1]
            + perturbation.gyro_bias
            + rng.normal() * 0.01 * perturbation.noise
        )
        rate, previous_heading = (
            (heading - previous_heading) / dt if perturbation.no_gyro else rate,
            heading,
        )
        requested = controller.command(Measurement(float(setpoint - heading), float(rate), applied))
        applied = robot.limit_command(requested, applied)
        lagged += (applied - lagged) * dt / (dt + perturbation.second_lag_s)
        blocked_heading = simulator.state[0]
        simulator.step((lagged, 0.0, perturbation.drift_step * (k > 1.6 * HOLD_PERIODS)))
        if k in perturbation.blocked:
            simulator.state = blocked_heading, 0.0
        errors.append(setpoint - simulator.state[0])
    return np.reshape(errors, (-1, HOLD_PERIODS))


PERTURBATIONS = {
    "as fitted": Perturbation(),
    **{
        f"{name} times {factor}": Perturbation(factors=((name, factor),))
        for name in ("gain", "lag_s", "delay_s")
        for factor in (0.7, 1.3)
    },
    "all 30% worse": Perturbation(factors=(("gain", 1.3), ("lag_s", 1.3), ("delay_s", 1.3))),
    "wider dead band": Perturbation(dead_band=0.26),
    "narrower dead band": Perturbation(dead_band=0.1),
    "gyro bias": Perturbation(gyro_bias=0.03),
    "gyro scale": Perturbation(gyro_scale=1.05),
    "noisier": Perturbation(noise=4),
    "second lag": Perturbation(second_lag_s=0.1),
    "no gyro": Perturbation(no_gyro=True),
    "stamp jitter": Perturbation(stamp_jitter_s=0.004),
    "new drift": Perturbation(drift_step=0.08),
    "unannounced ramp": Perturbation(ramp_rate=0.1, drift_step=0.04),
    "slow unannounced ramp": Perturbation(ramp_rate=0.02),
    "blocked": Perturbation(blocked=range(245, 290)),
}


@pytest.mark.parametrize("robot", [ROBOT, DEAD_BAND_ROBOT], ids=["smooth", "dead band"])
@pytest.mark.parametrize("name", PERTURBATIONS)
def test_it_settles_on_a_robot_that_differs_from_its_model(robot, name):
    """Within 2° where a dead band keeps it pulsing, and otherwise within the band."""
    perturbation = PERTURBATIONS[name]
    steady_errors = np.degrees(abs(simulate_errors(robot, perturbation)[2:, -20:]))
    assert steady_errors.max() < (
        2.0 if robot is DEAD_BAND_ROBOT or perturbation.dead_band else 0.5
    )


def test_a_weak_robot_that_turns_at_the_edge_of_its_dead_band_is_stopped():
    model = TurningModel(gain=0.5, lag_s=0.4, delay_s=0.35, accel_limit=0.1, dead_band=0.4)
    controller, applied = create_braking(ROBOT.model_copy(update={"model": model})), 0.42
    assert controller.command(Measurement(-1.0, model.gain * applied, applied)) < model.dead_band


def test_a_robot_that_is_much_faster_than_its_model_does_not_diverge():
    model = TurningModel(gain=0.5, lag_s=0, delay_s=0, accel_limit=1.0)
    perturbation = Perturbation(factors=(("gain", 2.0), ("accel_limit", 3.0)), second_lag_s=0.15)
    assert (
        abs(simulate_errors(ROBOT.model_copy(update={"model": model}), perturbation)[:, -1]).max()
        < 0.05
    )


def test_it_learns_the_true_model_and_predicts_across_the_delay():
    true_turning = Turning(gain=1.0, lag_s=0.22, delay_s=0.25)
    prior, record = Prior.from_model(MODEL, 0.05, 0.0), np.zeros(1, FIELDS)[0]
    simulator, applied, predicted, headings = create_simulator(true_turning, 0.05), 0.0, [], []
    for k in range(200):
        prediction = estimate_heading(
            prior, record, Measurement(-simulator.state[0], simulator.state[1], applied)
        )
        predicted.append(-prediction.error)
        headings.append(simulator.state[0])
        simulator.step((applied := math.sin(k / 5) + math.sin(k / 13), 0.0, 0.0))
    assert prediction.turning[:3] == pytest.approx(true_turning[:3], rel=0.03)
    assert predicted[100:-5] == pytest.approx(headings[105:], abs=0.005)


def test_known_misfit_is_not_estimated_as_drift():
    """The robot overreacts to each change of command, as one with a fixed caster does."""

    def compute_max_drift(misfit):
        model = TurningModel(gain=0.7, lag_s=0, delay_s=0, misfit=misfit)
        prior, record = Prior.from_model(model, 0.05, 0.0), np.zeros(1, FIELDS)[0]
        commands = np.interp(range(40), [0, 5, 20, 25], [0, 1, 1, 0])
        rates = commands * (0.5 + 0.3 * commands) + np.diff(commands, prepend=0)
        drifts = []
        for heading, rate, applied in zip(0.05 * rates.cumsum(), rates, commands, strict=True):
            estimate_heading(prior, record, Measurement(-heading, rate, applied))
            drifts.append(abs(record["mean"][DRIFT]))
        return max(drifts)

    assert compute_max_drift(None) > 0.06
    assert compute_max_drift(Misfit(rate=0.2, change=1.4)) < 0.03


advance_rate = numba.njit(advance_rates)


@numba.njit
def simulate_stop(switch_time, rate, lag_s, slew_rate, max_rate, dt):
    """Ramp the command down until `switch_time`, then up to zero. Return the turn and the rate."""
    target, angle, step = rate, 0.0, 0
    while True:
        if step * dt < switch_time:
            target = max(target - slew_rate * dt, -max_rate)
        else:
            target += slew_rate * dt
            if target >= 0:
                return angle, rate
        turn, rate = advance_rate(lag_s, 1e6, rate, target, dt)
        angle, step = angle + turn, step + 1


@pytest.mark.long
@given(st.floats(0.2, 2), st.floats(0.03, 3), st.floats(1, 10))
def test_the_stopping_angle_is_time_optimal(rate, lag_s, slew_rate):
    dt, max_rate = 0.002, 2.0
    switch_times = np.linspace(rate / slew_rate, 2 * max_rate / slew_rate + 2 * lag_s, 600)
    stops = [simulate_stop(time, rate, lag_s, slew_rate, max_rate, dt) for time in switch_times]
    angle, rates = np.transpose(stops)
    expected = angle[abs(rates).argmin()]
    actual = compute_stopping_angle(rate, rate, lag_s, slew_rate, max_rate, 1e6, dt)
    assert actual == pytest.approx(expected, rel=0.02, abs=0.002)
    assert compute_stopping_angle(-rate, -rate, lag_s, slew_rate, max_rate, 1e6, dt) == -actual


@given(st.integers(0, 1000))
def test_the_kalman_steps_match_the_matrix_equations(seed):
    rng = np.random.default_rng(seed)
    root, rows, h, state = (rng.normal(size=shape) for shape in ((5, 5), (2, 5), 5, 5))
    covariance, jacobian = root @ root.T, np.vstack([rows, np.eye(5)[2:]])
    expected = jacobian @ covariance @ jacobian.T
    gain = expected @ h / (h @ expected @ h + 0.3)
    expected_state = state + gain * 0.7
    propagate_covariance(covariance, rows, np.zeros((2, 5)))
    update_estimate(state, covariance, h, 0.7, 0.3, np.zeros(5))
    assert state == pytest.approx(expected_state)
    assert covariance == pytest.approx(expected - np.outer(gain, h) @ expected)


@given(
    st.lists(st.tuples(st.floats(-3.14, 3.14), st.floats(-10, 10), st.floats(-3, 3)), max_size=30)
)
def test_any_measurements_give_a_command_within_the_limit(measurements):
    controller, applied = create_braking(DEAD_BAND_ROBOT), 0.0
    for error, rate, reference_rate in measurements:
        requested = controller.command(Measurement(error, rate, applied, reference_rate))
        assert abs(requested) <= DEAD_BAND_ROBOT.max_yaw_rate
        applied = DEAD_BAND_ROBOT.limit_command(requested, applied)


def test_the_controller_recovers_after_a_nan_measurement():
    controller = create_braking(ROBOT)
    assert math.isnan(controller.command(Measurement(math.nan, 0.0, 0.0)))
    assert controller.command(Measurement(1.0, 0.0, 0.0)) > 0


def test_predicting_needs_a_model():
    with pytest.raises(InputError, match="needs a model"):
        Braking(BrakingGains(k=1, accel=1, predict=True), Robot(max_yaw_rate=2, max_yaw_accel=4))


def test_every_classical_controller_feeds_the_reference_forward():
    gains = compute_safe_gains(ROBOT)
    for controller in Pid(gains, ROBOT), Braking(gains.braking, ROBOT), create_braking(ROBOT):
        ramp_measurement = Measurement(0.0, 0.4, 0.4 / MODEL.gain, reference_rate=0.4)
        assert controller.command(ramp_measurement) == pytest.approx(0.4 / MODEL.gain, abs=0.01)
