"""Runs one campaign: `python -m campaigns NAME [OPTIONS]`."""

import sys
from importlib import import_module

import typer

CAMPAIGNS = {
    "heading": ("campaign", "Faults in a real-time graph that controls a heading."),
    "follow": ("follow_campaign", "Faults in a real-time graph that follows velocity commands."),
    "joint": ("joint_campaign", "Faults in a real-time graph that controls a joint."),
    "arm": ("servo_campaign", "Faults in a real-time graph that controls an arm."),
    "heading-crossed": ("crossed", "Sensor faults × setpoints × robots, without ROS."),
    "follow-crossed": ("follow_crossed", "Sensor faults × command sources × robots, without ROS."),
    "joint-crossed": ("joint_crossed", "Fault cases × joints × robot files, without ROS."),
    "arm-crossed": ("servo_crossed", "Fault cases × arms × controllers, without ROS."),
    "joint-healthy": ("joint_healthy", "False stops of non-rigid joints, without ROS."),
    "arm-rate": ("servo_rate", "The command rate of a graph with seven joints at 100 Hz."),
    "endurance": ("endurance", "Repeated launches, and memory growth in a long one."),
}
"""Each campaign's module, which defines `main`, and its summary."""


def main() -> None:
    app = typer.Typer(add_completion=False, no_args_is_help=True)
    for name, (module, summary) in CAMPAIGNS.items():
        # Import only the selected module, since half of the campaigns need no ROS.
        is_selected = sys.argv[1:2] == [name]
        command = import_module(f"campaigns.{module}").main if is_selected else lambda: None
        app.command(name, short_help=summary)(command)
    app(prog_name="python -m campaigns")


if __name__ == "__main__":
    main()
