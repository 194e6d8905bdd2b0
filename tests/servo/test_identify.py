from dataclasses import replace

import numpy as np
import pytest

from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.learning.servo import residual_fit
from ddpg_control.learning.servo.classical import DELAY_MARGIN_S, compute_excess_gain
from ddpg_control.loops.servo_files import build_parametric_model
from ddpg_control.recordings.servo.log import ServoLog
from ddpg_control.tuning.identify.servo.chunks import split_log
from ddpg_control.tuning.identify.servo.fit import fit_servos, measure_scales

PERIOD = 0.02
TIME = PERIOD * np.arange(1500)
SERVO = {"lag_s": 0.06, "delay_s": 0.03, "inertia_s2": 0.001, "dead_band": 0.004}


def create_model(**values):
    joint = {"name": "joint", "max_velocity": 5, "model": SERVO | values}
    return build_parametric_model(ArmRobot.parse({"period": PERIOD, "joints": [joint]}, "test"))


def split_signals(commands, positions):
    signals = commands[:, None], positions[:, None], commands[:, None]
    log = ServoLog(("joint",), ("rad",), PERIOD, TIME, *signals, (slice(0, len(TIME)),), {}, [])
    chunks, _ = split_log(log)
    return log, chunks, measure_scales(log, chunks)


def sample_commands(seed):
    rng = np.random.default_rng(seed)
    steps = np.repeat(rng.uniform(-0.1, 0.1, len(TIME) // 75), 75)
    return steps + 0.1 * np.sin(np.outer(TIME, rng.uniform(0.5, 5, 3))).sum(axis=1)


@pytest.mark.parametrize(
    "effects", [{}, {"acceleration_limit": 8.0}, {"load_friction": 0.5, "offset": -0.03}]
)
def test_fit_selects_only_the_effects_that_the_servo_has(effects):
    commands = sample_commands(0)
    positions = create_model(**effects).simulate(commands, commands[0])
    [model] = fit_servos(*split_signals(commands, positions.round(3))).models
    expected_limit = effects.get("acceleration_limit", 0)
    assert (model.acceleration_limit or 0) == pytest.approx(expected_limit, rel=0.15)
    assert model.load_friction == pytest.approx(effects.get("load_friction", 0), abs=0.1)
    assert model.rate_limit is None


def test_residual_does_not_learn_a_drift(monkeypatch):
    """Neighbouring chunks share a drift, and the networks can infer the time from the pose."""
    monkeypatch.setattr(residual_fit, "UPDATE_COUNT", 60)
    model, commands = create_model(), 0.3 * sample_commands(1) + 0.05 * TIME
    expected = model.simulate(commands, commands[0])
    drift = 0.005 * np.sin(4 * np.pi * TIME / TIME[-1])
    _, chunks, scales = split_signals(commands, expected + drift)
    residual, _ = residual_fit.fit_servo_residual(model, chunks, scales, seed=0)
    learned = replace(model, residual=residual)
    assert np.std(learned.simulate(commands, commands[0]) - expected) < 0.1 * np.std(drift)


@pytest.mark.parametrize("inertia_factor", [0.5, 1, 2])
def test_limited_gains_are_stable_with_more_latency_and_another_inertia(inertia_factor):
    values = {"dead_band": 0.0, "inertia_s2": 0.004}
    gains = np.array([3.0, 0.3])
    kp, ki = gains / compute_excess_gain(create_model(**values), *gains).item()
    values |= {"delay_s": SERVO["delay_s"] + DELAY_MARGIN_S, "inertia_s2": 0.004 * inertia_factor}
    simulator, errors = create_model(**values).create_simulator(0.1), [-0.1]
    for _ in range(600):
        errors.append(-simulator.step([kp * errors[-1] + ki * sum(errors)]).item())
    assert np.ptp(errors[-100:]) < 0.5 * np.ptp(errors[:100])
