"""Joints for tests and benchmarks: the examples, and random ones."""

import math

import numpy as np

from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.loops.joint.trials import create_trial, find_workspace
from ddpg_control.sim.joint.environment import create_joint_environment

ARM = {
    "period": 0.01,
    "joint": {"name": "elbow", "max_command": 9, "max_velocity": 10, "range": [-1.6, 1.6]},
    "model": {"inertia": 0.3, "viscous": 0.4, "coulomb": 0.6, "gravity": 5.5, "delay_s": 0.02},
}
KINDS = ("arm", "slide", "arm", "wheel", "arm", "servo", "lift", "spindle")
"""An arm hangs under gravity, a lift is a vertical slide, and the last kinds take a velocity."""


def create_joint(values=ARM, **changes):
    return JointRobot.parse(values | {"joint": values["joint"] | changes}, "test")


def sample_joint(seed, kind=None):
    """Efforts span three decades, and the time to cross the range a factor of five."""
    rng, kind = np.random.default_rng([seed, 15]), kind or KINDS[seed % len(KINDS)]

    def sample_log_uniform(low, high):
        return float(f"{math.exp(rng.uniform(math.log(low), math.log(high))):.3g}")

    period, is_linear = float(rng.choice([0.005, 0.01, 0.01, 0.02])), kind in ("slide", "lift")
    span = sample_log_uniform(0.2, 1.5) if is_linear else sample_log_uniform(1.5, 4.5)
    max_command, crossing_s = sample_log_uniform(0.5, 500), sample_log_uniform(0.35, 1.6)
    accel = 4 * span / crossing_s**2
    speed = round(math.sqrt(accel * span) * sample_log_uniform(0.5, 1.3), 3)
    low = round(0.0 if is_linear else -span * rng.uniform(0.3, 0.7), 3)
    section = {"name": kind, "unit": "m" if is_linear else "rad", "max_command": max_command}
    section |= {"max_velocity": speed, "range": [low, low + span]}
    model = {"delay_s": round(period * rng.uniform(0.5, 3), 4)}
    if kind in ("servo", "spindle"):
        section |= {"command": "velocity", "max_command": speed}
        model |= {"gain": sample_log_uniform(0.7, 1.2), "lag_s": sample_log_uniform(0.02, 0.3)}
        model |= {"accel_limit": accel} if rng.random() < 0.5 else {}
        model["uncertainty"] = {"gain": 0.05 * model["gain"], "lag_s": 0.1 * model["lag_s"]}
    else:
        model |= {
            "inertia": max_command / accel,
            "coulomb": max_command * sample_log_uniform(0.015, 0.12),
        }
        model["viscous"] = (
            max_command
            / speed
            * (sample_log_uniform(0.2, 0.9) if kind == "wheel" else sample_log_uniform(0.05, 0.6))
        )
    if kind == "arm":
        model["gravity"] = max_command * rng.uniform(0.25, 0.72)
    if kind == "lift":
        model["offset"] = max_command * rng.uniform(0.2, 0.6)
    if kind in ("wheel", "spindle"):
        section |= {"controls": "velocity", "range": None}
    return JointRobot.parse({"period": period, "joint": section, "model": model}, kind)


def record_moves(loop, seconds=30.0, seed=0):
    """Return the columns of a log of the default `braking` controller, with random setpoints."""
    rng, setup, rows = np.random.default_rng(seed), loop.setup, []
    controller, (low, high) = (
        loop.create_baselines(loop.get_default_gains())["braking"],
        find_workspace(setup),
    )
    trial = create_trial(setup, 0.0, 0.5, 0.0, seed)
    environment = create_joint_environment(loop.plant, setup, trial)
    for k in range(round(seconds / loop.period)):
        if k % round(1.2 / loop.period) == 0:
            environment.setpoint = rng.uniform(low, high)
        measurement = environment.current.observation
        applied = environment.step(controller.command(measurement)).applied
        rows.append((k * loop.period, measurement.position, measurement.rate, applied))
    return dict(zip(("time", "position", "velocity", "command"), np.array(rows).T, strict=True))


SLIDE = {"inertia": 95.0, "viscous": 200.0, "coulomb": 20.0, "offset": -3.0}


def simulate_slide_log(seconds=25.0, seed=0):
    """A ball screw at 1 kHz under a stiff PD, simulated without the product's own dynamics.

    Its friction rises near rest and differs with direction, and the screw adds a ripple.
    """
    rng, dt, rows = np.random.default_rng(seed), 1e-3, []
    q = v = reference = speed = previous = 0.0
    for k in range(round(seconds / dt)):
        if k % 700 == 0:
            target = rng.uniform(0.02, 0.12) * (1 if reference < rng.uniform(0.05, 0.2) else -1)
        speed += min(max(target - speed, -0.8 * dt), 0.8 * dt)
        reference, measured = reference + speed * dt, round(q / 5e-8) * 5e-8
        force = 8500 * (160 * (reference - measured) - (measured - previous) / dt)
        rows.append((k * dt, measured, force))
        previous, disturbance = measured, rng.normal(0, 1)
        for _ in range(4):
            friction = 20 * math.tanh(v / 5e-4) * (1 + 0.1 * math.exp(-abs(v) / 0.005))
            friction += 200 * v + 4 * abs(v) + 1.5 * math.sin(q * math.tau / 0.0025)
            v += (force + disturbance - friction + 3) / 95 * dt / 4
            q += v * dt / 4
    return dict(zip(("t", "qm", "force"), np.array(rows).T, strict=True))


def skip_variant_fit(monkeypatch):
    """Make `identify` stop at the rigid model. Fitting the variants takes most of its time."""
    target = "ddpg_control.tuning.identify.joint.procedure.fit_variants"
    monkeypatch.setattr(target, lambda *_: ([], []))


def write_csv(path, columns):
    table = np.column_stack(list(columns.values()))
    np.savetxt(path, table, "%.15g", ",", header=",".join(columns), comments="")
    return path
