"""Run a controller, and record it: `ros2 launch ddpg_control control.launch.py --show-args`."""

from ddpg_control.launcher.description import build_description
from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    return build_description("control")
