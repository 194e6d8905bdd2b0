"""The entry point of `ros2 run ddpg_control NODE`. The executable's name selects the node."""

import runpy
import sys
from pathlib import Path

from ddpg_control.cli.failures import exit_on_error


def main() -> None:
    with exit_on_error():
        runpy.run_module(f"ddpg_control.nodes.{Path(sys.argv[0]).name}", run_name="__main__")
