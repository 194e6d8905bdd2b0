"""Scores any controller on the step test."""

import numpy as np

from ddpg_control.analysis.run import Run
from ddpg_control.analysis.summary import Summary
from ddpg_control.analysis.tracking import Tracking, measure_tracking
from ddpg_control.control.controller import Controller
from ddpg_control.control.reference import Reference
from ddpg_control.control.robot_file import AnyRobot
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.loop import Loop

WARM_UP_FRACTION = 0.25
"""The initial fraction of a path that is not scored, since the robot starts from rest."""


def run_step_test(
    loop: Loop, controller: Controller, name: str = "", seed: int = 0, repeats: int = 1
) -> Run:
    """Simulate the step test. `name` is the controller type, such as `pid`.

    Each repeat has different noise, which neither another `seed` nor any tuning uses.
    """
    trials = [
        trial for repeat in range(repeats) for trial in loop.list_trials(seed + (repeat << 48))
    ]
    return Run(name, loop.simulate_responses(controller, trials), name, repeats=repeats)


def run_tracking_test(loop: Loop, controller: Controller, seed: int = 0) -> dict[str, Tracking]:
    """Simulate the loop's moving setpoints, and return the tracking by path description."""
    trials, results = loop.list_tracking_trials(seed), {}
    for trial, response in zip(trials, loop.simulate_responses(controller, trials), strict=True):
        reference = trial.reference or Reference()
        path = response.setpoint + np.array(
            [reference.compute_target(time).value for time in response.time]
        )
        scored = response.time >= response.time[-1] * WARM_UP_FRACTION
        tracking = measure_tracking(response.time, path, response.value, loop.axis, scored)
        results[reference.describe_path(loop.axis)] = tracking
    return results


def score(controller: Controller, robot: AnyRobot, seed: int = 0) -> Summary:
    """Return the step-test summary of any object with `reset()` and `command(measurement)`."""
    return run_step_test(find_loop(robot=robot), controller, seed=seed).summary
