"""Parameter files, robots and assertions that the tests of `nav2` share."""

from pathlib import Path
from tempfile import TemporaryDirectory

from ruamel.yaml import YAML

from ddpg_control.control.robot import Robot
from ddpg_control.nav2.check import check_parameters
from ddpg_control.schema import flatten_keys

FULL_STACK = """\
# Our robot
bt_navigator:
  ros__parameters: {odom_topic: <robot_namespace>/odom}
controller_server:
  ros__parameters:
    controller_plugins: [Dwb, Mppi, Pursuit, Shim, Graceful]
    Dwb:
      plugin: "dwb_core::DWBLocalPlanner"
      max_vel_theta:   2.00   # measured
      acc_lim_theta: 3.2
      decel_lim_theta: -3.2
    Mppi:
      plugin: nav2_mppi_controller::MPPIController
      critics: [VelocityDeadbandCritic]
    Pursuit:
      plugin: nav2_regulated_pure_pursuit_controller::RegulatedPurePursuitController
    Shim:
      plugin: nav2_rotation_shim_controller::RotationShimController
      primary_controller: nav2_graceful_controller::GracefulController
    Graceful.plugin: nav2_graceful_controller::GracefulController

# The base
base:
  ros__parameters:
    left_wheel_names: [left]
    angular.z.max_acceleration: 5.0
"""


SMOOTHER = "velocity_smoother:\n  ros__parameters:\n    min_velocity: [-1.0, 0.0, -1.0]\n"


def create_robot(**model):
    values = {"gain": 1.0, "lag_s": 0.0, "delay_s": 0.0} | model
    return Robot(max_yaw_rate=6.0, max_yaw_accel=20.0, model=values)


SKID_STEER = create_robot(
    gain=0.5, lag_s=0.4, delay_s=0.12, rate_limit=0.75, accel_limit=1.0, dead_band=0.15
)
RATE_LIMITED_ROBOT = create_robot(rate_limit=1.0)


def load_yaml(text):
    return flatten_keys(YAML(typ="safe", pure=True).load(text))


def run_check(text, robot, distro=None, follow=False):
    """Check a file with this text, and assert that its corrected copy needs no change."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "params.yaml")
        path.write_bytes(text.encode())
        result = check_parameters(path, robot, distro, follow)
        path.write_bytes(result.corrected_text.encode())
        second_result = check_parameters(path, robot, distro, follow)
    assert (second_result.changes, second_result.corrected_text) == ([], result.corrected_text)
    return result


def assert_unchanged_lines_are_kept(text, result):
    """Every line of `text` with no listed change is in the corrected copy, in order."""
    changed_lines = {change.line for change in result.changes}
    corrected_lines = iter(result.corrected_text.splitlines())
    for line_number, line in enumerate(text.splitlines(), 1):
        assert line_number in changed_lines or line in corrected_lines


def get_new_values(result):
    return {
        change.parameter.removeprefix("controller_server."): change.new for change in result.changes
    }
