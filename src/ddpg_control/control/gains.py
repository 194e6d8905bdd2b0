"""The gains of a ground robot's classical controllers, and their defaults."""

from ddpg_control.control.braking import BrakingGains
from ddpg_control.control.gains_file import read_gains
from ddpg_control.control.pid import PidGains
from ddpg_control.control.robot import Robot
from ddpg_control.files import PARAMS_DIRECTORY

SHIPPED_GAINS_FILE = PARAMS_DIRECTORY / "pid.yaml"
"""The car's tuning."""


class Gains(PidGains):
    braking: BrakingGains


def compute_safe_gains(robot: Robot) -> Gains:
    """Return conservative gains from the limits, with no overshoot from the maximum rate."""
    gain = robot.model.gain if robot.model else 1.0
    response_s = max(robot.response_s, 0.0 if robot.model else 0.2)
    kp = 1 / gain / (robot.achievable_rate / robot.achievable_accel / 2 + 3 * response_s)
    return Gains(
        kp=kp,
        ki=kp**2 * gain / 4,
        i_limit=0.01 * robot.max_yaw_rate,
        kf=1 / gain,
        braking=BrakingGains(
            k=1 / gain / (3 * response_s),
            accel=robot.achievable_accel / gain**2 / 2,
            lead_s=response_s,
        ),
    )


def _read_shipped_gains() -> dict[str, object]:
    return {
        name: value
        for name, value in read_gains(SHIPPED_GAINS_FILE, Gains).items()
        if name != "format"
    }


def load_shipped_gains(robot: Robot) -> Gains | None:
    """Return the shipped tuning for `robot`, or None if there is none."""
    return Gains.parse(_read_shipped_gains(), SHIPPED_GAINS_FILE) if robot.is_car else None


def select_default_gains(robot: Robot) -> Gains:
    return load_shipped_gains(robot) or compute_safe_gains(robot)


def resolve_braking_form(gains: dict[str, object], version: int, robot: Robot) -> dict[str, object]:
    """Return `gains` with the plain curve's defaults filled in, if they select that curve.

    `braking.k`, `accel` and `lead_s` have other meanings with `predict`. Format 1 selects the plain
    curve by giving one of them without `predict`, which migrates to `predict: false`.
    """
    braking = gains.get("braking")
    if not isinstance(braking, dict):
        return gains
    if version == 1 and braking.keys() & {"k", "accel", "lead_s"}:
        braking = {"predict": False} | braking
    if braking.get("predict", True):
        return gains
    return gains | {"braking": compute_safe_gains(robot).braking.model_dump() | braking}
