"""The value that each rule of `nav2` chooses."""

import math

import pytest
from ruamel.yaml import YAML

from tests.nav2.helpers import (
    FULL_STACK,
    RATE_LIMITED_ROBOT,
    SKID_STEER,
    SMOOTHER,
    create_robot,
    get_new_values,
    run_check,
)
from tests.support.turning import advance_turning


def test_limits_apply_to_commands_and_predictions_to_achieved_rates():
    new_values = get_new_values(run_check(FULL_STACK, SKID_STEER))
    assert new_values["Dwb.max_vel_theta"] == new_values["Mppi.wz_max"] == 1.5
    assert new_values["Dwb.acc_lim_theta"] == -new_values["Dwb.decel_lim_theta"] == 1.0
    assert new_values["velocity_smoother.max_accel"] == [2.5, 0.0, 2.0]
    assert new_values["velocity_smoother.max_velocity"] == [0.5, 0.0, 1.5]
    assert "velocity_smoother.max_decel" not in new_values
    assert new_values["base.angular.z.max_velocity"] == 1.5
    assert "base.angular.z.max_acceleration" not in new_values
    assert new_values["Dwb.min_speed_theta"] == 0.165 and new_values["Dwb.min_speed_xy"] > 0
    assert new_values["Mppi.VelocityDeadbandCritic.deadband_velocities"] == [0.0, 0.0, 0.15]
    assert new_values["Shim.max_angular_accel"] == 2.0 and new_values["Shim.closed_loop"] is False


def test_a_responsive_robot_needs_no_change():
    text = FULL_STACK.partition("# The base")[0]
    result = run_check(text, create_robot(lag_s=0.03, delay_s=0.02))
    assert (result.changes, result.corrected_text) == ([], text)


def simulate_closed_loop(model, controller, duration_s):
    """Run `controller` at 20 Hz and 0.5 m/s, from 0.1 m off the path. Yields (y, yaw rate)."""
    turning, dt = model.get_turning(), 0.01
    y, heading, rate, commands = 0.1, 0.0, 0.0, [0.0] * round(model.delay_s / dt)
    for step in range(round(duration_s / dt)):
        commands.append(controller(y, heading, rate) if step % 5 == 0 else commands[-1])
        turn, rate = advance_turning(turning, rate, commands[step], dt)
        heading += turn
        y += 0.5 * math.sin(heading) * dt
        yield y, rate


def test_the_corrected_lookahead_removes_the_oscillation():
    delayed_robot = create_robot(lag_s=0.5, delay_s=0.3)

    def measure_oscillation(lookahead):
        def compute_command(y, heading, _):
            return 2 * 0.5 / lookahead * math.sin(-math.atan2(y, lookahead) - heading)

        return max(
            abs(y)
            for y, _ in list(simulate_closed_loop(delayed_robot.model, compute_command, 20))[1500:]
        )

    assert measure_oscillation(0.6) > 0.1
    assert (
        measure_oscillation(
            get_new_values(run_check(FULL_STACK, delayed_robot))["Pursuit.lookahead_dist"]
        )
        < 0.002
    )


def test_an_acceleration_that_ramps_from_the_measured_rate_still_turns_the_robot():
    def simulate_final_rate(accel):
        return list(
            simulate_closed_loop(SKID_STEER.model, lambda _, __, rate: rate + accel / 20, 5)
        )[-1][1]

    result = run_check(FULL_STACK, SKID_STEER)
    assert simulate_final_rate(2.0) == 0  # The robot's maximum acceleration.
    rate = simulate_final_rate(get_new_values(result)["Pursuit.max_angular_accel"])
    assert any(f"reach only {rate:.2g} rad/s" in note for note in result.notes)


def test_a_parameter_is_added_only_where_the_distribution_has_it():
    humble = FULL_STACK.replace("    Dwb:", "    progress_checker_plugin: checker\n    Dwb:")
    dead_band_robot = create_robot(delay_s=0.12, dead_band=0.4)
    assert "Mppi.az_max" not in get_new_values(result := run_check(humble, dead_band_robot))
    assert any("model_delay_wz from Lyrical on" in note for note in result.notes)
    on_jazzy = get_new_values(run_check(FULL_STACK, dead_band_robot))
    assert "Mppi.az_max" in on_jazzy and "Mppi.model_delay_wz" not in on_jazzy
    assert (
        get_new_values(run_check(FULL_STACK, SKID_STEER, "lyrical"))["Mppi.model_delay_wz"] == 0.12
    )


@pytest.mark.parametrize("quote", ["", "'", '"'])
def test_a_smoother_that_would_stall_in_closed_loop_accelerates_faster(quote):
    new_values = get_new_values(
        run_check(SMOOTHER + f"    feedback: {quote}CLOSED_LOOP{quote} # odom\n", SKID_STEER)
    )
    assert new_values["velocity_smoother.max_accel"][2] >= 6.0
    assert "velocity_smoother.feedback" not in new_values


@pytest.mark.parametrize(
    ("deadband", "expected"),
    [(0.5, {"max_velocity": [0.5, 0.0, 0.55]}), (5.0, {"deadband_velocity": [0.0, 0.0, 0.0]})],
)
def test_the_smoother_passes_its_own_maximum_command(deadband, expected):
    limits = f"    max_velocity: [0.5, 0.0, 0.4]\n    deadband_velocity: [0.0, 0.0, {deadband}]\n"
    new_values = get_new_values(run_check(SMOOTHER + limits, RATE_LIMITED_ROBOT))
    assert new_values == {f"velocity_smoother.{name}": value for name, value in expected.items()}


def test_wrong_signs_are_corrected_on_every_axis():
    text = SMOOTHER + "    max_accel: [-1.0, 0.0, -1.0]\n    max_decel: [1.0, 0.0, 1.0]\n"
    result = run_check(text.replace("-1.0]", "1.0]", 1), create_robot())
    assert result.corrected_text == SMOOTHER + (
        "    max_accel: [1.0, 0.0, 1.0]\n    max_decel: [-1.0, 0.0, -1.0]\n"
    )
    assert all("sign is wrong" in change.reason for change in result.changes)


@pytest.mark.parametrize(
    ("name", "distro", "expected"),
    [
        ("wz_max", None, {"wz_max"}),
        ("wz_max", "lyrical", {"wz_max"}),
        ("max_vel_theta", None, {"max_vel_theta", "acc_lim_theta", "decel_lim_theta"}),
    ],
)
def test_the_default_controller_depends_on_the_distribution(name, distro, expected):
    text = f"controller_server: {{ros__parameters: {{FollowPath: {{{name}: 2.0}}}}}}"
    assert set(get_new_values(run_check(text, RATE_LIMITED_ROBOT, distro))) == {
        f"FollowPath.{key}" for key in expected
    }


@pytest.mark.parametrize(
    ("node", "switch"),
    [
        ("following_server", "search_by_rotating: true"),
        ("docking_server", "dock_plugins: [dock], dock: {rotate_to_dock: true}"),
    ],
)
def test_a_server_that_rotates_in_place_clears_the_dead_band(node, switch):
    result = run_check(
        f"{node}: {{ros__parameters: {{{switch}}}}}", create_robot(dead_band=0.15), "lyrical"
    )
    assert get_new_values(result) == {f"{node}.controller.rotate_to_heading_max_angular_accel": 8.3}


@pytest.mark.parametrize("distro", ["jazzy", "lyrical"])
@pytest.mark.parametrize(
    ("wheels", "expected_hints"),
    [
        ("left_wheel_names: [left]", ["wheel_separation_multiplier"]),
        (
            "kinematics.sum_of_robot_center_projection_on_X_Y_axis: 0.4",
            ["kinematics.sum_of_robot_center_projection_on_X_Y_axis"],
        ),
        ("traction_joints_names: [rear]", []),
    ],
)
def test_a_drive_gets_only_parameters_that_it_has(distro, wheels, expected_hints):
    limits = "angular.z: {max_velocity: .NAN, max_acceleration: .NAN}"
    result = run_check(f"base: {{ros__parameters: {{{wheels}, {limits}}}}}", SKID_STEER, distro)
    assert get_new_values(result) == {"base.angular.z.max_velocity": 1.5}
    hints = [note.split()[0].removeprefix("base.") for note in result.notes[1:]]
    assert hints == expected_hints


def test_behind_follow_nav2_sees_a_gain_of_one_and_no_dead_band():
    result = run_check(FULL_STACK, SKID_STEER, follow=True)
    new_values = get_new_values(result)
    assert (
        new_values["Dwb.max_vel_theta"] == 0.75 and new_values["base.angular.z.max_velocity"] == 1.5
    )
    assert "Dwb.min_speed_theta" not in new_values and result.gain_note is None


def test_disabled_limits_are_not_enabled_at_zero():
    text = """\
controller_manager:
  ros__parameters:
    base: {type: diff_drive_controller/DiffDriveController}
base:
  ros__parameters:
    angular:
      z: {has_velocity_limits: false, max_velocity: 0.0, min_velocity: 0.0, max_acceleration: .NAN}
"""
    corrected = YAML(typ="safe").load(run_check(text, SKID_STEER).corrected_text)["base"][
        "ros__parameters"
    ]
    assert corrected["angular"]["z"] == {
        "has_velocity_limits": True,
        "max_velocity": 1.5,
        "min_velocity": -1.5,
        "max_acceleration": pytest.approx(math.nan, nan_ok=True),
    }


def test_zeros_beside_a_removed_switch_are_replaced():
    limits = (
        "has_velocity_limits: false, max_velocity: 0.0, "
        "has_acceleration_limits: false, max_acceleration: 0.0, max_deceleration: 4.0"
    )
    result = run_check(
        f"base: {{ros__parameters: {{angular.z: {{{limits}}}}}}}", SKID_STEER, "lyrical"
    )
    assert get_new_values(result) == {
        "base.angular.z.max_velocity": 1.5,
        "base.angular.z.max_acceleration": 2.0,
        "base.angular.z.max_deceleration": -4.0,
    }
