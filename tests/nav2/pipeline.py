"""A reference simulation of Nav2's command path: controller, velocity smoother, drive and base.

It shares no code with `ddpg_control.nav2`. It reads the parameters from YAML, runs the nodes in
series at their own rates, in both directions and on both axes, and integrates by Euler's method.
"""

import math
from collections import deque
from typing import NamedTuple

from tests.nav2.helpers import load_yaml

TIME_STEP_S = 0.01


class Displacement(NamedTuple):
    """The distance driven (m), the angle turned (rad), and the final yaw rate (rad/s)."""

    distance: float
    angle: float
    yaw_rate: float


def load_parameters(text):
    """The values of a parameter file, by `node.dotted.name`."""
    values = load_yaml(text)
    return {name.replace(".ros__parameters.", "."): value for name, value in values.items()}


def clip(value, low, high):
    return min(max(value, low), high)


class Pipeline:
    """The nodes of one parameter file, with `FollowPath` as the controller, on one base."""

    def __init__(self, text, model, distro):
        self._parameters, self._model, self._distro = load_parameters(text), model, distro
        self._period = 1 / self._parameters.get("controller_server.controller_frequency", 20.0)
        default = "MPPIController" if distro == "lyrical" else "DWBLocalPlanner"
        self.plugin = self._get_plugin_value("plugin", default).rpartition(":")[2]

    def _get_plugin_value(self, name, default):
        return self._parameters.get(f"controller_server.FollowPath.{name}", default)

    def _get_smoother_value(self, name, default):
        return self._parameters.get(f"velocity_smoother.{name}", default)

    @property
    def max_command(self):
        """The largest yaw command that passes the controller and the smoother both ways."""
        return min(
            abs(self._max_controller_command),
            abs(self._get_smoother_value("max_velocity", [0.5, 0, 2.5])[2]),
            abs(self._get_smoother_value("min_velocity", [-0.5, 0, -2.5])[2]),
        )

    @property
    def _max_controller_command(self):
        name, default = {
            "DWBLocalPlanner": ("max_vel_theta", 0.0),
            "MPPIController": ("wz_max", 1.9),
        }.get(self.plugin, ("rotate_to_heading_angular_vel", 1.8))
        return self._get_plugin_value(name, default)

    def _run_controller(self, request, measured, previous):
        get, period = self._get_plugin_value, self._period
        request = clip(request, -self._max_controller_command, self._max_controller_command)
        threshold = self._parameters.get("controller_server.min_theta_velocity_threshold", 1e-4)
        measured *= abs(measured) > threshold
        if self.plugin == "DWBLocalPlanner":
            is_limited = "LimitedAccel" in get("trajectory_generator_name", "")
            window_s = period if is_limited else get("sim_time", 1.7)
            low, high = (get(name, 0.0) * window_s for name in ("decel_lim_theta", "acc_lim_theta"))
            command = clip(request, measured + low, measured + high)
            is_valid = get("min_speed_xy", 0) <= 0 or abs(command) + 1e-5 >= get(
                "min_speed_theta", 0
            )
            return command if is_valid or not request else 0.0
        if self.plugin == "MPPIController":
            step = get("az_max", 3.5) * period
            if get("open_loop", False):
                measured = previous
            elif self._distro == "lyrical":
                measured = clip(previous, measured - step, measured + step)
            if self._distro != "lyrical":
                step = get("az_max", 3.5) * 0.05 * (2 if period == 0.05 else 1)
            return clip(request, measured - step, measured + step)
        if not request:  # These two brake before the goal, where the server sends zero.
            return 0.0
        step = get("max_angular_accel", 3.2) * period
        reference = measured if get("closed_loop", True) else previous
        return clip(request, reference - step, reference + step)

    def _run_smoother(self, request, current):
        """Both arguments and the result are (speed, yaw rate)."""
        get, changes, limits = self._get_smoother_value, [], []
        for index, target, value in zip((0, 2), request, current, strict=True):
            low = get("min_velocity", [-0.5, 0, -2.5])[index]
            target = clip(target, low, get("max_velocity", [0.5, 0, 2.5])[index])
            limit = -get("max_decel", [-2.5, 0, -3.2])[index]
            if abs(target) >= abs(value) and target * value >= 0:
                limit = get("max_accel", [2.5, 0, 3.2])[index]
            changes.append(target - value)
            limits.append(limit / get("smoothing_frequency", 20.0))
        pairs, scale = list(zip(changes, limits, strict=True)), 1.0
        if get("scale_velocities", False):
            scale = min(
                [1.0, *(limit / abs(change) for change, limit in pairs if change and limit)]
            )
        steps = [clip(scale * change, -limit, limit) for change, limit in pairs]
        return current[0] + steps[0], current[1] + steps[1]

    def _run_drive(self, request, previous):
        acceleration = self._parameters.get("base.angular.z.max_acceleration", math.inf)
        deceleration = -self._parameters.get("base.angular.z.max_deceleration", -acceleration)
        limit = deceleration if (request - previous) * previous < 0 else acceleration
        return clip(request, previous - limit * TIME_STEP_S, previous + limit * TIME_STEP_S)

    def _compute_steady_rate(self, command):
        model, limit = self._model, self._model.rate_limit or math.inf
        return clip(model.gain * command * (abs(command) >= model.dead_band), -limit, limit)

    def simulate(self, initial, yaw_request, bypasses_controller=False):
        """Request zero speed and `yaw_request`, from the steady (speed, yaw command) `initial`."""
        model, get = self._model, self._get_smoother_value
        smoothed, (speed, command) = initial, initial
        yaw_rate, drive_command = self._compute_steady_rate(command), command
        delay_line = deque([command] * round(model.delay_s / TIME_STEP_S))
        controller_steps = round(self._period / TIME_STEP_S)
        smoother_steps = round(1 / get("smoothing_frequency", 20.0) / TIME_STEP_S)
        is_closed_loop = get("feedback", "OPEN_LOOP") == "CLOSED_LOOP"
        deadband = get("deadband_velocity", [0, 0, 0])[2]
        max_change = (model.accel_limit or math.inf) * TIME_STEP_S
        lag_fraction = -math.expm1(-TIME_STEP_S / (model.lag_s + 1e-9))
        distance = angle = 0.0
        for step in range(round(8 / TIME_STEP_S)):
            if bypasses_controller:
                command = yaw_request
            elif step % controller_steps == 0:
                command = self._run_controller(yaw_request, yaw_rate, command)
            if step % smoother_steps == 0:
                current = (speed, yaw_rate) if is_closed_loop else smoothed
                smoothed = self._run_smoother((0.0, command), current)
            speed, output = smoothed[0], smoothed[1] * (abs(smoothed[1]) >= deadband)
            delay_line.append(drive_command := self._run_drive(output, drive_command))
            error = self._compute_steady_rate(delay_line.popleft()) - yaw_rate
            yaw_rate += clip(lag_fraction * error, -max_change, max_change)
            distance, angle = distance + speed * TIME_STEP_S, angle + yaw_rate * TIME_STEP_S
        return Displacement(distance, angle, yaw_rate)
