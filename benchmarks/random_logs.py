"""Logs of random robots under typical commands, with anomalies."""

from pathlib import Path

import numpy as np

from ddpg_control.control.excitation import create_excitation
from ddpg_control.control.robot import Robot, TurningModel
from ddpg_control.models.turning import Turning, apply_input_map, compute_steady_rate
from tests.support.turning import advance_turning

DT = 0.005
ANOMALIES = ("held", "bump", "pushed", "slippery", "reset", "gap", "absurd")


def sample_model(random: np.random.Generator, max_rate: float) -> TurningModel:
    """For commands of up to `max_rate` rad/s. At most a third of the robots have each limit."""
    uniform, gain = random.uniform, random.uniform(0.4, 1.3)
    optional = [
        (0.3, {"rate_limit": gain * max_rate * uniform(0.5, 0.9)}),
        (0.3, {"accel_limit": gain * max_rate * uniform(1, 4)}),
        (0.3, {"dead_band": max_rate * uniform(0.02, 0.08)}),
        (0.15, {"wheel_speed_limit": uniform(0.3, 0.45), "track": uniform(0.3, 0.6) / max_rate}),
    ]
    terms = {
        k: v for probability, term in optional if uniform() < probability for k, v in term.items()
    }
    return TurningModel(
        gain=gain,
        lag_s=np.exp(uniform(np.log(0.03), np.log(0.8))),
        delay_s=uniform(0.02, 0.3),
        heading_noise=np.exp(uniform(np.log(3e-4), np.log(5e-3))),
        **terms,
    )


def _sample_steps(random: np.random.Generator, time: np.ndarray, hold_s: float) -> np.ndarray:
    """Held values from -1 to 1, of which a fifth are zero."""
    changes = np.cumsum(random.uniform(0.4, 1.6, len(time)) * hold_s)
    values = random.uniform(-1, 1, len(time)) * (random.uniform(size=len(time)) > 0.2)
    return values[np.searchsorted(changes, time)]


def _sample_commands(random: np.random.Generator, max_rate: float) -> tuple[np.ndarray, np.ndarray]:
    """A minute at 20 Hz: our own excitation, a joystick's steps, or a planner's smooth curves."""
    time, style = np.arange(1200) * 0.05, random.integers(3)
    if style == 0:
        robot = Robot(max_yaw_rate=max_rate, max_yaw_accel=5 * max_rate)
        return create_excitation(robot, int(random.integers(1000))), 0 * time
    yaw = max_rate * _sample_steps(random, time, 2.0 if style == 1 else 1.2)
    if style == 2:
        yaw = np.convolve(yaw, np.ones(12) / 12)[: len(time)]
    return yaw, 0.3 * np.abs(_sample_steps(random, time, 6.0))


def write_log(path: Path, seed: int) -> TurningModel:
    """Write a minute's CSV log with one to three anomalies, and return the true model.

    The robot also drifts at random, by up to 1.5% of its maximum command.
    """
    random = np.random.default_rng(seed)
    max_rate = random.uniform(0.8, 3)
    model = sample_model(random, max_rate)
    yaw, speed = (np.repeat(values, 10) for values in _sample_commands(random, max_rate))
    time, turning = DT * np.arange(len(yaw)), model.get_turning()
    durations_s = {"held": 4, "bump": 0.5, "pushed": 2, "slippery": 3, "gap": 1.5, "absurd": 0.1}
    masks = {name: np.zeros(len(time), bool) for name in ANOMALIES}
    for name in random.choice(ANOMALIES, random.integers(1, 4), replace=False):
        begin = random.uniform(3, 53)
        end = begin + durations_s.get(name, 99) * random.uniform(0.5, 1.5)
        masks[name] = (time > begin) & (time < end)
    direction = random.choice([-1, 1])
    wheels, rate_loop = (
        model.wheels,
        Turning(1, model.lag_s, 0, accel_limit=turning.accel_limit),
    )
    commands = (apply_input_map(wheels, *command) for command in zip(yaw, speed, strict=True))
    target_angles = np.cumsum([compute_steady_rate(turning, command) for command in commands]) * DT
    targets = (
        np.diff(np.interp(time + DT - model.delay_s, time + DT, target_angles, left=0), prepend=0)
        / DT
    )
    knots = np.arange(0, 63, 3.0)
    drift = np.interp(
        time, knots, random.normal(0, random.uniform(0, 0.015) * max_rate, len(knots))
    )
    targets = np.where(masks["slippery"], 0.5, 1) * targets + drift * (speed > 0)
    turns, rate = np.zeros(len(time)), 0.0
    for k in range(len(time) - 1):
        turn, rate = advance_turning(rate_loop, rate, targets[k], DT)
        turns[k + 1], rate = (0.0, 0.0) if masks["held"][k] else (turn, rate)
    turns += direction * max_rate * DT * (0.8 * masks["bump"] + 0.4 * masks["pushed"])
    heading = turns.cumsum() + direction * random.uniform(0.3, 2) * masks["reset"]
    heading += random.normal(0, model.heading_noise, len(time))
    is_measured = (np.arange(len(time)) % random.choice([4, 10, 20]) == 0) & ~masks["gap"]
    is_sent = np.arange(len(time)) % 10 == 0
    columns = [
        time,
        np.where(is_sent, np.where(masks["absurd"], 94, yaw), np.nan),
        np.where(is_sent, speed, np.nan),
        np.where(is_measured, (heading + np.pi) % (2 * np.pi) - np.pi, np.nan),
    ]
    rows = np.transpose(columns)[is_sent | is_measured]
    np.savetxt(path, rows, "%.6f", ",", header="time,cmd_yaw_rate,cmd_speed,yaw")
    return model
