"""The rules for the controller server's plugins. Names and defaults are those of Nav2's source.

Each `check_` function corrects the parameters under its editor, and returns the acceleration
limits for `correct_accelerations` to choose.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from ddpg_control.nav2.accelerations import AccelerationLimit, Effect
from ddpg_control.nav2.base_limits import Bound, create_lower_bound, create_upper_bound
from ddpg_control.nav2.document import ParameterValue
from ddpg_control.nav2.editor import Distro, ParameterEditor
from ddpg_control.nav2.simulation import OPEN_LOOP, Limiter

type Rule = Callable[[ParameterEditor], list[AccelerationLimit]]

DWB, MPPI = "DWBLocalPlanner", "MPPIController"
PURE_PURSUIT = "RegulatedPurePursuitController"
DWB_MIN_SPEED = 0.01
"""A forward speed above DWB's tolerance for zero, m/s."""
DELAY_TOLERANCE_S = 0.025
"""Half of MPPI's default time step, to which it rounds the delay."""


def check_controller_server(server: ParameterEditor) -> list[AccelerationLimit]:
    """Check each of `controller_plugins`."""
    names = server.get_value("controller_plugins", ["FollowPath"])
    if not isinstance(names, list):
        server.add_note("controller_plugins", "is not a list; FollowPath was assumed.")
        names = ["FollowPath"]
    default_type = MPPI if server.distro >= Distro.LYRICAL else DWB
    if names != ["FollowPath"]:
        default_type = "no plugin"
    limits = []
    for name in names:
        plugin = server.select_group(str(name))
        limits += _check_plugin(plugin, plugin.get_value("plugin", default_type))
    return limits


def _check_plugin(plugin: ParameterEditor, plugin_type: ParameterValue) -> list[AccelerationLimit]:
    if rule := PLUGIN_RULES.get(_get_class_name(plugin_type)):
        return rule(plugin)
    if plugin.adds_missing:
        plugin.add_note("", f"was not checked: it names {plugin_type}, and not a Nav2 controller.")
    return []


def _get_class_name(plugin_type: ParameterValue) -> str:
    """The last part of `package::Class` or `package/Class`."""
    return str(plugin_type).replace("::", "/").rpartition("/")[2]


def _get_frequency(plugin: ParameterEditor) -> float:
    return plugin.select_root().get_positive_number("controller_frequency", 20.0)


def _build_limiter(plugin: ParameterEditor, max_command: float | None) -> Limiter:
    """The window of one period around the rate that the controller server measures."""
    period_s = 1 / _get_frequency(plugin)
    threshold = plugin.select_root().get_magnitude("min_theta_velocity_threshold", 0.0) or 0.0
    max_command = max_command or plugin.base.max_command.value
    return Limiter(max_command, period_s, period_s, rate_threshold=threshold)


def check_dwb(plugin: ParameterEditor) -> list[AccelerationLimit]:
    """DWB samples commands within its accelerations of the measured rate, and predicts with them.

    `acc_lim_theta` starts left turns and stops right turns, and `decel_lim_theta` the reverse.
    """
    base = plugin.base
    if plugin.get_value("max_vel_theta") is None:
        reason = f"DWB's default allows no turning. {base.max_command.reason}"
        plugin.set_value("max_vel_theta", 0.0, base.max_command.value, reason)
    max_command = plugin.clamp_max_rate("max_vel_theta", 0.0)
    min_rate = plugin.get_value("min_speed_theta", 0.0)
    if not (isinstance(min_rate, int | float) and min_rate < 0):
        min_command = plugin.clamp_min_rate("min_speed_theta", 0.0, max_command) or 0.0
    elif min_command := base.min_command.value:  # A negative value disables the minimum.
        plugin.set_value("min_speed_theta", 0.0, *base.min_command)
    min_speed = plugin.get_value("min_speed_xy", 0.0)
    if base.min_command.value and isinstance(min_speed, int | float) and min_speed < DWB_MIN_SPEED:
        reason = "DWB applies min_speed_theta only below this forward speed, so never at 0."
        plugin.set_value("min_speed_xy", 0.0, DWB_MIN_SPEED, reason)

    limiter = _build_limiter(plugin, max_command)
    if _get_class_name(plugin.get_value("trajectory_generator_name")) == "LimitedAccelGenerator":
        window_s = plugin.get_positive_number("sim_period", limiter.period_s)
    else:
        window_s = plugin.get_positive_number("sim_time", 1.7)
    limiter = limiter._replace(window_s=window_s, min_command=min_command)
    target = min(base.max_acceleration, base.achieved_acceleration, base.lag_limited_acceleration)
    return [
        AccelerationLimit(plugin, name, 0.0, limiter, Effect.START_AND_STOP, target, sign)
        for name, sign in (("acc_lim_theta", 1), ("decel_lim_theta", -1))
    ]


def check_mppi(plugin: ParameterEditor) -> list[AccelerationLimit]:
    """Check MPPI's yaw constraints, its dead band critic and its model's delay."""
    base = plugin.base
    limiter = _build_mppi_limiter(plugin, plugin.clamp_max_rate("wz_max", 1.9))
    critics = plugin.get_value("critics")
    if isinstance(critics, list) and "VelocityDeadbandCritic" in critics:
        name = "VelocityDeadbandCritic.deadband_velocities"
        plugin.clamp_magnitude(name, [0.0, 0.0, 0.0], lower_bound=base.dead_band)
    _correct_mppi_delay(plugin)
    editor = plugin.add_missing_since(Distro.JAZZY)
    target = min(base.max_acceleration, base.lag_limited_acceleration)
    return [AccelerationLimit(editor, "az_max", 3.5, limiter, Effect.START_AND_STOP, target)]


def _build_mppi_limiter(plugin: ParameterEditor, max_command: float | None) -> Limiter:
    """MPPI's command is within up to two steps of `az_max` of the measured rate.

    Lyrical takes one period for the latency, and one for the command. Earlier distributions clamp
    their samples by one `model_dt` a step, and send the second step if that is the period.
    """
    limiter = _build_limiter(plugin, max_command)
    if plugin.distro >= Distro.LYRICAL:
        limiter = limiter._replace(feedback_window_s=limiter.period_s)
    else:
        model_dt = plugin.get_positive_number("model_dt", 0.05)
        step_count = 2 if abs(model_dt - limiter.period_s) < 1e-6 else 1
        limiter = limiter._replace(window_s=step_count * model_dt)
    if plugin.get_value("open_loop") is True and plugin.distro in (Distro.JAZZY, Distro.LYRICAL):
        limiter = limiter._replace(feedback_window_s=OPEN_LOOP)
    return limiter


def _correct_mppi_delay(plugin: ParameterEditor) -> None:
    delay_s = round(plugin.base.model.delay_s, 3)
    configured_delay_s = plugin.get_value("model_delay_wz", 0.0)
    if not plugin.base.is_fitted or not isinstance(configured_delay_s, int | float):
        return
    if abs(configured_delay_s - delay_s) > DELAY_TOLERANCE_S:
        reason = f"The robot's delay is {delay_s:g} s."
        plugin.add_missing_since(Distro.LYRICAL).set_value("model_delay_wz", 0.0, delay_s, reason)
        if plugin.adds_missing and plugin.get_value("model_delay_wz") is None:
            plugin.add_note(
                "",
                f"assumes no delay, and the robot's is {delay_s:g} s. MPPI takes that as "
                "model_delay_wz from Lyrical on; pass --distro lyrical if you run it.",
            )


def check_pure_pursuit(plugin: ParameterEditor) -> list[AccelerationLimit]:
    """It rotates in place from the measured rate. Its dynamic window is open loop."""
    target = plugin.base.max_acceleration
    _correct_lookahead(plugin)
    window = plugin.add_missing_if(plugin.get_value("use_dynamic_window") is True)
    limiter = _build_limiter(plugin, window.clamp_max_rate("max_angular_vel", 2.5))
    limiter = limiter._replace(feedback_window_s=OPEN_LOOP)
    window.clamp_max_rate("min_angular_vel", -2.5, sign=-1)
    limits = [
        AccelerationLimit(window, "max_angular_accel", 3.2, limiter, Effect.ROTATION, target),
        AccelerationLimit(window, "max_angular_decel", -3.2, limiter, Effect.STOP, target, sign=-1),
    ]
    if plugin.get_value("use_rotate_to_heading", True) is False:
        plugin.add_missing_if(False).clamp_max_rate("rotate_to_heading_angular_vel", 1.8)
        return limits
    goal_bound = _compute_goal_rate_bound(plugin)
    max_command = plugin.clamp_max_rate("rotate_to_heading_angular_vel", 1.8, goal_bound)
    return [_build_rotation_limit(plugin, max_command), *limits]


def _build_rotation_limit(plugin: ParameterEditor, max_command: float | None) -> AccelerationLimit:
    limiter, target = _build_limiter(plugin, max_command), plugin.base.max_acceleration
    return AccelerationLimit(plugin, "max_angular_accel", 3.2, limiter, Effect.ROTATION, target)


def _correct_lookahead(plugin: ParameterEditor) -> None:
    """Lengthen the lookahead until the steering loop has its phase margin."""
    base = plugin.base
    if not base.response_time_s:
        return
    has_lyrical_name = plugin.get_value("max_linear_vel") is not None
    speed_name = "max_linear_vel" if has_lyrical_name else "desired_linear_vel"
    speed = plugin.get_positive_number(speed_name, 0.5)
    lookahead_s = base.compute_min_lookahead_time(_get_frequency(plugin))
    reason = (
        f"{base.response_description}, so at {speed:g} m/s it oscillates about the path unless it "
        f"looks {lookahead_s:.2g} s ahead. A lower speed has the same effect."
    )
    min_distance = create_lower_bound(speed * lookahead_s, reason)
    if plugin.get_value("use_velocity_scaled_lookahead_dist") is not True:
        plugin.clamp_magnitude("lookahead_dist", 0.6, lower_bound=min_distance)
    elif plugin.get_positive_number("min_lookahead_dist", 0.3) < min_distance.value:
        min_time = create_lower_bound(lookahead_s, reason)
        plugin.clamp_magnitude("lookahead_time", 1.5, lower_bound=min_time)
        plugin.clamp_magnitude("max_lookahead_dist", 0.9, lower_bound=min_distance)


def _compute_goal_rate_bound(plugin: ParameterEditor) -> Bound:
    """The rotation at the goal stops on entering the tolerance, and must not coast out of it."""
    server = plugin.select_root()
    names = server.get_value("goal_checker_plugins")
    checkers = names if isinstance(names, list) and names else ["goal_checker"]
    tolerance = min(
        server.get_positive_number(f"{name}.yaw_goal_tolerance", 0.25) for name in checkers
    )
    description = f"the yaw_goal_tolerance of ±{tolerance:g} rad"
    return plugin.base.compute_coast_bound(2 * tolerance, description)


def check_rotation_shim(shim: ParameterEditor) -> list[AccelerationLimit]:
    """Up to Kilted its primary controller shares its parameters. Later that has its own group."""
    group = shim.select_group("primary_controller")
    primary = group if group.get_value("plugin") else shim
    primary_type = group.get_value("plugin") or shim.get_value(
        "primary_controller", "no primary_controller"
    )
    rotates_at_goal = shim.get_value("rotate_to_goal_heading") is True
    goal_bounds = [_compute_goal_rate_bound(shim)] if rotates_at_goal else []
    max_command = shim.clamp_max_rate("rotate_to_heading_angular_vel", 1.8, *goal_bounds)
    primary_class = _get_class_name(primary_type)
    is_recursive = PLUGIN_RULES.get(primary_class) is check_rotation_shim
    limits = [] if is_recursive else _check_plugin(primary, primary_type)
    shares_acceleration = primary is shim and primary_class == PURE_PURSUIT
    if shares_acceleration and shim.get_value("use_rotate_to_heading") is not False:
        return limits  # Pure pursuit has no open-loop mode, so its limit is the stricter one.
    limit = _build_rotation_limit(shim, max_command)
    if (closed_loop := shim.get_value("closed_loop", True)) is False:
        limit = replace(limit, limiter=limit.limiter._replace(feedback_window_s=OPEN_LOOP))
    elif closed_loop is True:
        limit = replace(limit, closed_loop_switch="closed_loop")
    return [limit, *limits]


def check_graceful_controller(plugin: ParameterEditor) -> list[AccelerationLimit]:
    """In place it commands k·error, with k = rotation_scaling_factor·v_angular_max."""
    base = plugin.base
    max_command = plugin.clamp_max_rate("v_angular_max", 1.0)
    since_jazzy = plugin.add_missing_since(Distro.JAZZY)
    since_jazzy.clamp_min_rate("v_angular_min_in_place", 0.25, max_command)
    # A proportional loop has about 60° of phase margin at k·gain·(delay + lag) = 0.5.
    coast_angle = base.compute_coast_angle(max_command or 0.0)
    reason = f"{base.response_description}, so a larger factor overshoots a rotation in place."
    max_factor = create_upper_bound(0.5 / coast_angle if coast_angle else math.inf, reason)
    plugin.clamp_magnitude("rotation_scaling_factor", 0.5, [max_factor])
    return []


PLUGIN_RULES: dict[str, Rule] = {
    DWB: check_dwb,
    MPPI: check_mppi,
    PURE_PURSUIT: check_pure_pursuit,
    "RotationShimController": check_rotation_shim,
    "GracefulController": check_graceful_controller,
}
