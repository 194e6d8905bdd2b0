"""Fills the Numba and bytecode caches, so that no first command waits for a compiler.

`make` runs it as `python -m ddpg_control.workflows.precompile JOB...`, with keys of `JOBS`.
"""

import sys
from importlib import import_module

import numpy as np

from ddpg_control.control.robot import Robot, TurningModel
from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.runs.training import Training
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.models.compliant import Drivetrain
from ddpg_control.models.rigid import Dynamics
from ddpg_control.recordings.signals import Signal
from ddpg_control.tuning.identify.joint.frequency_fit import DrivetrainFit
from ddpg_control.tuning.identify.joint.log import JointLog
from ddpg_control.tuning.identify.turning.log import TurningLog, create_linear_model
from ddpg_control.tuning.surrogate import Surrogate
from ddpg_control.tuning.worker_process import distribute_jobs, start_worker_process

LAZY_MODULES = (
    "ddpg_control.analysis.plots",
    "ddpg_control.cli.main",
    "ddpg_control.policy.onnx_export",
    "ddpg_control.workflows.autotune",
    "ddpg_control.workflows.demo",
    "cmaes",
    "jinja2",
    "pandas",
    "scipy.signal",
    "scipy.stats",
)


def precompile_joint() -> None:
    loop = find_loop("joint")
    trials, spaces = loop.list_trials()[:1], loop.create_gain_spaces()
    for space in [*spaces.values(), *loop.create_ros2_control_spaces().values()]:
        controller = space.create_controller(np.log(list(space.ranges.values())).mean(axis=1))
        Surrogate(loop, trials).run([controller])
        loop.simulate_responses(
            controller, trials
        )  # The example is an MJCF, which has separate kernels.
    time, model = np.arange(9.0), Dynamics(1.0)
    log = JointLog(time, time**2, Signal("", time, time, {}))
    log.predict(np.array([model]))
    fit = DrivetrainFit(log, np.ones(len(time), bool), model, None, loop.period)
    fit.compute_innovations(model._asdict() | Drivetrain()._asdict())


def precompile_heading() -> None:
    model = TurningModel(gain=1, lag_s=0.1, delay_s=0.05)
    loop = find_loop(robot=Robot(max_yaw_rate=2, max_yaw_accel=4, model=model))
    surrogate, space = Surrogate(loop, loop.list_trials()[:1]), loop.create_gain_spaces()["braking"]
    braking = space.controller(space.schema(**space.start))
    for controller in braking, loop.create_baselines(loop.get_default_gains())["pid"]:
        surrogate.batch.replay_commands(surrogate.run([controller]).command)
        find_loop().simulate_responses(
            controller, surrogate.trials
        )  # An MJCF has kernels of its own.


def precompile_heading_fit() -> None:
    time, zeros = np.arange(3.0), np.zeros(3)
    TurningLog(time, zeros, zeros, Signal("", time, zeros, {"speed": zeros})).simulate(
        create_linear_model(1, 0, 0)
    )


def precompile_learner() -> None:
    Training(resolve_config("Pendulum-v1", overrides={"warmup_rounds": 0}), [0]).run_round()


def precompile_imports() -> None:
    """Import the modules that commands load lazily, and with them their libraries."""
    for name in LAZY_MODULES:
        import_module(name)


JOBS = {
    "heading": precompile_heading,
    "joint": precompile_joint,
    "heading_fit": precompile_heading_fit,
    "learner": precompile_learner,
    "imports": precompile_imports,
}

if __name__ == "__main__":
    with start_worker_process() as executor:
        distribute_jobs(executor, {name: JOBS[name] for name in sys.argv[1:]})
