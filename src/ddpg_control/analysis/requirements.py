"""Applies the same tolerances to all recorded runs, so that they are comparable."""

from collections.abc import Sequence
from dataclasses import replace

from ddpg_control.analysis.run import Run
from ddpg_control.control.robot_file import AnyRobot
from ddpg_control.control.tolerances import ToleranceSettings
from ddpg_control.errors import InputError
from ddpg_control.loops.catalogue import find_loop


def apply_tolerances[AnyRun: Run](
    runs: Sequence[AnyRun],
    robot: AnyRobot | None = None,
    overrides: ToleranceSettings | None = None,
) -> list[AnyRun]:
    """Return `runs` with the tolerances of `robot`'s step test, or else their axis's defaults.

    The tolerances are widened for the noisiest run, except those that `robot` or `overrides` sets.

    Raises:
        InputError: `robot` controls another quantity, or `overrides.band` contains every step.
    """
    responses = [response for run in runs for response in run.responses]
    if not responses:
        return list(runs)
    axis = responses[0].axis
    if robot:
        robot_axis = find_loop(robot=robot).axis
        if robot_axis.unit != axis.unit:
            raise InputError(f"robot '{robot.name}' controls {robot_axis.name}, not {axis.name}")
        axis = robot_axis
    tolerances = axis.tolerances.widen_for_noise(max(response.noise for response in responses))
    tolerances = tolerances.apply_settings(robot.tolerances if robot else None).apply_settings(
        overrides
    )
    max_size = max(abs(response.size) for response in responses)
    if overrides and (overrides.band or 0) >= max_size:
        raise InputError(
            f"a band of {overrides.band:g} is more than the largest step, {max_size:.3g}; give it "
            "in the recording's unit, which for a heading is rad"
        )
    axis = axis._replace(tolerances=tolerances)
    return [
        replace(run, responses=[replace(response, axis=axis) for response in run.responses])
        for run in runs
    ]
