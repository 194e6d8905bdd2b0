"""A ground robot's simulation, the conditions of its trials, and its measured limits.

MuJoCo is imported only where an MJCF is simulated: a robot's own computer need not have it.
"""

from functools import cache

import numpy as np

from ddpg_control.control.robot import Misfit, Robot, TurningModel, Uncertainty
from ddpg_control.errors import InputError
from ddpg_control.models.turning import Turning
from ddpg_control.sim.fitted_plant import FittedPlant, select_turning
from ddpg_control.sim.plant import Condition, GroundPlant
from ddpg_control.sim.residual_file import load_residual

SPEED, MISMATCH = 0.3, 0.015
"""The forward speed (m/s) of the trials that drive, and their wheels' drift (rad/s)."""
MIN_LIMIT_FRACTION = 0.85
"""A robot that reaches this fraction of a limit counts as reaching it."""


def create_plant(robot: Robot) -> GroundPlant:
    """The robot's simulation. An MJCF's also has MuJoCo's `model` and `data`, for a viewer."""
    if robot.model:
        return FittedPlant(robot.model, robot.period, load_residual(robot.learned_model))
    if robot.mjcf:
        from ddpg_control.sim.mjcf_plant import MjcfPlant

        return MjcfPlant(robot.mjcf, robot.period)
    raise InputError(
        f"robot '{robot.name}' has only limits, so it cannot be simulated; add 'mjcf' to its "
        "file, or fit a 'model' to a recording with 'ddpg-control identify'"
    )


@cache
def compute_trial_speed(robot: Robot) -> float:
    """The speed of the trials that drive, m/s. Half of the wheels' speed is left for turning."""
    if robot.nominal_speed:
        return robot.nominal_speed
    speed = min(SPEED, robot.max_speed)
    if robot.model and robot.model.wheel_speed_limit:
        return min(speed, robot.model.wheel_speed_limit / 2)
    if speed and _requires_measurement(robot):
        from ddpg_control.sim.mjcf_fit import measure_speed

        if (reached_speed := measure_speed(robot, 2 * speed)) < MIN_LIMIT_FRACTION * 2 * speed:
            return max(round(reached_speed / 2, 3), 0.0)
    return speed


def list_conditions(robot: Robot) -> tuple[Condition, ...]:
    """Nominal at `nominal_speed`, then light and heavy while driving with mismatched wheels."""
    speed = compute_trial_speed(robot)
    mismatch = MISMATCH * min(speed, SPEED) / SPEED
    loaded = (Condition(load, speed, load * mismatch) for load in (-1, 1))
    return Condition(speed=robot.nominal_speed), *loaded


def identify_turning(robot: Robot, condition: Condition) -> Turning:
    """Return the parameters under `condition`: from the robot's `model`, or fitted to its MJCF."""
    if robot.model:
        return select_turning(robot.model, condition, load_residual(robot.learned_model))
    if not robot.mjcf:
        create_plant(robot)  # Raises `InputError`.
    from ddpg_control.sim.mjcf_fit import fit_turning

    return fit_turning(robot, condition).turning


@cache
def turning_model(robot: Robot) -> TurningModel:
    """The robot's own `model`, or else one fitted by driving its MJCF.

    An MJCF is fitted under each of its `list_conditions`. Each value is the middle of its range
    over those, and its uncertainty is half of that range. The misfit is the median.

    Raises:
        InputError: The robot has only limits, or its MJCF cannot be driven.
    """
    if robot.model:
        return robot.model
    fits = np.array([identify_turning(robot, condition) for condition in list_conditions(robot)])
    low, high = Turning(*fits.min(0)), Turning(*fits.max(0))
    names = list(Uncertainty.model_fields)
    midpoints = {name: round((getattr(high, name) + getattr(low, name)) / 2, 4) for name in names}
    half_ranges = {name: round((getattr(high, name) - getattr(low, name)) / 2, 4) for name in names}
    saturates = low.rate_limit < 0.97 * midpoints["gain"] * robot.max_yaw_rate
    rate_limit = round(float(low.rate_limit), 4) if saturates else None
    return TurningModel(
        **midpoints,
        rate_limit=rate_limit,
        uncertainty=Uncertainty(**half_ranges),
        misfit=_compute_median_misfit(robot),
    )


def _compute_median_misfit(robot: Robot) -> Misfit:
    from ddpg_control.sim.mjcf_fit import fit_turning

    misfits = [fit_turning(robot, condition).misfit for condition in list_conditions(robot)]
    rate, change = np.median([(each.rate, each.change) for each in misfits], axis=0).round(2)
    return Misfit(rate=rate, change=change)


@cache
def get_measured_robot(robot: Robot) -> Robot:
    """Return the robot from which hold times, gains and training scales are derived.

    For an MJCF that falls short of its limits, it has the measured `model` in place of `mjcf`. Any
    other robot is returned as it is, and so is one whose MJCF cannot be loaded on this computer.
    """
    if not _requires_measurement(robot):
        return robot
    model = turning_model(robot)
    fitted = robot.model_copy(update={"model": model, "mjcf": None})
    fractions = (
        min(model.gain, 1 / model.gain),
        fitted.achievable_rate / robot.achievable_rate,
        fitted.achievable_accel / robot.achievable_accel,
        robot.response_s / fitted.response_s,
    )
    return robot if min(fractions) >= MIN_LIMIT_FRACTION and not model.dead_band else fitted


def describe_measured(robot: Robot) -> list[str]:
    """Return sentences on the measurements of the robot's MJCF, or none for any other robot."""
    if not _requires_measurement(robot):
        return []
    from ddpg_control.sim.mjcf_fit import list_idle_wheels

    model = turning_model(robot)
    fitted = robot.model_copy(update={"model": model, "mjcf": None})
    result = "reaches its limits" if get_measured_robot(robot).mjcf else "falls short of its limits"
    lines = [
        f"Driven in MuJoCo, '{robot.name}' {result}: it turns at {model.gain:.2f} of its command, "
        f"with {model.delay_s:g} s of delay and {model.lag_s:.2f} s of lag, up to "
        f"{fitted.achievable_rate:.2g} rad/s and {fitted.achievable_accel:.2g} rad/s² (the "
        f"limits are {robot.max_yaw_rate:g} and {robot.max_yaw_accel:g})."
    ]
    if dead_band := model.dead_band + model.uncertainty.dead_band:
        lines.append(f"Commands below {dead_band:.2g} rad/s may not turn it.")
    if robot.nominal_speed:
        lines.append(f"Every trial runs under way, at {robot.nominal_speed:g} m/s.")
    elif (speed := compute_trial_speed(robot)) < min(SPEED, robot.max_speed):
        lines.append(f"Trials that drive do so at {speed:.2g} m/s, half of its top speed.")
    if idle_names := list_idle_wheels(robot):
        lines.append(
            f"The motors of {', '.join(idle_names)} get zero control. If those are driven wheels, "
            "list them in left_wheel and right_wheel."
        )
    return lines


@cache
def _requires_measurement(robot: Robot) -> bool:
    """Whether it has an MJCF that loads here. The car is known to reach its limits."""
    if not robot.mjcf or not robot.mjcf.file.is_file() or robot.is_car:
        return False
    try:
        from ddpg_control.sim.mjcf_fit import list_idle_wheels

        list_idle_wheels(robot)
    except (ImportError, InputError):  # `create_plant` reports it, where a simulation is needed.
        return False
    return True
