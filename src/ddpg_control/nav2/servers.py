"""The rules for Nav2's other nodes that command a yaw rate. Names and defaults are upstream's.

Each `check_` function corrects the parameters under its editor, and returns the acceleration
limits for `correct_accelerations` to choose.
"""

from ddpg_control.nav2.accelerations import AccelerationLimit, Effect, Stage
from ddpg_control.nav2.base_limits import Bound, create_upper_bound
from ddpg_control.nav2.editor import ParameterEditor
from ddpg_control.nav2.simulation import OPEN_LOOP, Limiter

MAX_SPIN_OVERSHOOT = 0.1
"""How far past its target angle a spin may coast, rad."""


def check_behavior_server(server: ParameterEditor) -> list[AccelerationLimit]:
    """Spin commands √(2·a·remaining angle), clamped to its minimum and maximum rate."""
    base, acceleration = server.base, server.base.max_acceleration
    max_command = server.clamp_max_rate("max_rotational_vel", 1.0)
    server.clamp_min_rate("min_rotational_vel", 0.4, max_command)
    # Along that curve the command changes at gain·a.
    curve_bound = create_upper_bound(acceleration.value / base.model.gain, acceleration.reason)
    upper_bounds = [acceleration, curve_bound]
    if max_command and (excess := base.compute_coast_angle(max_command) - MAX_SPIN_OVERSHOOT) > 0:
        reason = f"{base.response_description}, so a spin must start to brake earlier."
        upper_bounds.append(create_upper_bound(max_command**2 / (2 * excess), reason))
    server.clamp_magnitude("rotational_acc_lim", 3.2, upper_bounds, sign=1)
    return []


def check_recoveries_server(server: ParameterEditor) -> list[AccelerationLimit]:
    """Check the values in the behavior server's obsolete section, and add none."""
    server.add_note("", "is read only up to Galactic. From Humble on that node is behavior_server.")
    return check_behavior_server(server.add_missing_if(False))


def get_smoother_deadband(server: ParameterEditor) -> float:
    """The yaw command under which a velocity smoother sends zero, rad/s.

    Returns 0 if that would discard every command, since the file's value is then replaced.
    """
    deadband = server.get_magnitude("deadband_velocity", [0.0, 0.0, 0.0]) or 0.0
    return deadband if deadband < server.base.max_command.value else 0.0


def check_velocity_smoother(server: ParameterEditor) -> list[AccelerationLimit]:
    """Its `feedback` is never changed, since that also determines the stopping distance."""
    base, max_command = server.base, server.base.max_command.value
    max_commands = [
        server.clamp_max_rate("max_velocity", [0.5, 0.0, 2.5]) or max_command,
        server.clamp_max_rate("min_velocity", [-0.5, 0.0, -2.5], sign=-1) or max_command,
    ]
    reason = f"It would discard every command up to the maximum of {max_command:g} rad/s."
    upper_bounds = [] if get_smoother_deadband(server) else [Bound(base.dead_band.value, reason)]
    server.clamp_magnitude("deadband_velocity", [0.0, 0.0, 0.0], upper_bounds, base.dead_band)
    period_s = 1 / server.get_positive_number("smoothing_frequency", 20.0)
    is_open_loop = server.get_value("feedback", "OPEN_LOOP") == "OPEN_LOOP"
    limiter = Limiter(max(max_commands), period_s, period_s, OPEN_LOOP if is_open_loop else 0.0)
    is_scaling = server.get_value("scale_velocities", False) is not False
    stage, target = Stage.SCALING_SMOOTHER if is_scaling else Stage.SMOOTHER, base.max_acceleration
    return [
        AccelerationLimit(
            server, name, [2.5 * sign, 0.0, 3.2 * sign], limiter, effect, target, sign, stage
        )
        for name, effect, sign in (("max_accel", Effect.START, 1), ("max_decel", Effect.STOP, -1))
    ]


def check_docking_server(server: ParameterEditor) -> list[AccelerationLimit]:
    """It rotates in place if one of its `dock_plugins` sets `rotate_to_dock`."""
    docks = server.get_value("dock_plugins")
    names = docks if isinstance(docks, list) else []
    rotates = any(server.get_value(f"{name}.rotate_to_dock") is True for name in names)
    return _check_approach_controller(server, rotates)


def check_following_server(server: ParameterEditor) -> list[AccelerationLimit]:
    """It rotates in place if `search_by_rotating` is set."""
    return _check_approach_controller(server, server.get_value("search_by_rotating") is True)


def _check_approach_controller(server: ParameterEditor, rotates: bool) -> list[AccelerationLimit]:
    """Check the controller that the docking and following servers share."""
    controller, base = server.select_group("controller"), server.base
    controller.clamp_max_rate("v_angular_max", 0.75)
    rotation = controller.add_missing_if(rotates)
    max_command = rotation.clamp_max_rate("rotate_to_heading_angular_vel", 1.0)
    period_s = 1 / server.get_positive_number("controller_frequency", 50.0)
    limiter = Limiter(max_command or base.max_command.value, period_s, period_s)
    name, target = "rotate_to_heading_max_angular_accel", base.max_acceleration
    effect, stage = Effect.ROTATION, Stage.AFTER_SMOOTHER
    return [AccelerationLimit(rotation, name, 3.2, limiter, effect, target, stage=stage)]
