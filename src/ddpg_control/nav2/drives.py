"""The rules for ros2_controllers' drive controllers, whose limits act on the command alone."""

import math

from ddpg_control.nav2.accelerations import AccelerationLimit
from ddpg_control.nav2.base_limits import Bound
from ddpg_control.nav2.document import ParameterValue
from ddpg_control.nav2.editor import Distro, ParameterEditor

GAIN_TOLERANCE = 0.1
"""A gain within this of 1 gets no note."""
ACCELERATION_SIGNS = {
    "max_acceleration": 1,
    "min_acceleration": -1,
    "max_deceleration": -1,
    "max_acceleration_reverse": -1,
    "max_deceleration_reverse": 1,
}


def check_diff_drive_controller(controller: ParameterEditor) -> list[AccelerationLimit]:
    """Its `has_*_limits` switches default to false on Humble, and to true on Jazzy.

    Jazzy deprecates them, and Kilted has removed them.
    """
    _correct_limits(controller, has_switches=controller.distro < Distro.KILTED)
    _suggest_geometry(controller, "wheel_separation_multiplier", 1.0)
    return []


def check_mecanum_drive_controller(controller: ParameterEditor) -> list[AccelerationLimit]:
    """It has limits from Jazzy on."""
    _correct_limits(controller.add_missing_since(Distro.JAZZY), has_switches=False)
    name = "kinematics.sum_of_robot_center_projection_on_X_Y_axis"
    if controller.get_value(name) is not None:
        _suggest_geometry(controller, name, 1.0)
    return []


def check_drive_controller(controller: ParameterEditor) -> list[AccelerationLimit]:
    """For any other controller with `angular.z` limits."""
    _correct_limits(controller, has_switches=False)
    return []


def _suggest_geometry(controller: ParameterEditor, name: str, default: float) -> None:
    """Note the value of a parameter, proportional to the gain, at which the gain is 1."""
    gain = controller.base.model.gain
    if abs(gain - 1) > GAIN_TOLERANCE:
        value = controller.get_positive_number(name, default)
        controller.add_note(
            name,
            f"would give a gain of 1 at {value / gain:.3g}, if the robot was recorded with "
            f"{value:g} and an IMU. It also scales the odometry, so it is not changed here. "
            "Record and fit again after changing it.",
        )


def _correct_limits(controller: ParameterEditor, has_switches: bool) -> None:
    yaw = controller.select_group("angular.z")

    def is_disabled(switch: str) -> bool:
        return has_switches and yaw.get_value(switch, yaw.distro > Distro.HUMBLE) is False

    _correct_velocity_limits(yaw, is_disabled("has_velocity_limits"))
    if not is_disabled("has_acceleration_limits") and not _is_unset(
        yaw.get_value("max_acceleration")
    ):
        _correct_acceleration_limits(yaw)


def _correct_velocity_limits(yaw: ParameterEditor, is_disabled: bool) -> None:
    """`min_velocity` defaults to the negative of `max_velocity`."""
    max_command = yaw.base.max_command
    # A distribution without the switch applies the zeros that were left beside it.
    has_stale_zeros = yaw.get_value("has_velocity_limits") is False
    if is_disabled:
        yaw.set_value(
            "has_velocity_limits", False, True, "The limit is applied only if this is true."
        )
    for name, sign in ("max_velocity", 1), ("min_velocity", -1):
        value = yaw.get_value(name)
        if sign < 0 and _is_unset(value):
            continue
        is_missing = is_disabled or _is_unset(value) or (has_stale_zeros and value == 0)
        if not is_missing or isinstance(value, str):
            yaw.clamp_max_rate(name, math.nan, sign=sign)
        elif value != sign * max_command.value:
            yaw.set_value(
                name, None, sign * max_command.value, f"No limit is set. {max_command.reason}"
            )


def _correct_acceleration_limits(yaw: ParameterEditor) -> None:
    """Correct wrong signs and zeros. No limit is added or lowered, since that lengthens stops.

    The decelerations default to `max_acceleration`. And a slower start of a turn delays the
    forward braking of a closed-loop smoother that scales its velocities.
    """
    target = yaw.base.max_acceleration
    replacement = Bound(
        target.value, f"A limit of 0 never lets the yaw rate change. {target.reason}"
    )
    for name, sign in ACCELERATION_SIGNS.items():
        if not _is_unset(value := yaw.get_value(name)):
            yaw.clamp_magnitude(
                name, math.nan, lower_bound=replacement if value == 0 else None, sign=sign
            )


def _is_unset(value: ParameterValue) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))
