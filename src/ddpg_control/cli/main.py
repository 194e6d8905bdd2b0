"""Assembles the commands into the `ddpg-control` program."""

import atexit
import gc
import os
from importlib import import_module

import typer

from ddpg_control.cli.failures import exit_on_error

COMMAND_MODULES = ("autotune", "graph", "learn", "classical", "bags", "trajectory", "nav2", "study")


def create_app() -> typer.Typer:
    app = typer.Typer(
        help="Fit a model of a robot from a recording, tune a PID and train a DDPG policy for it, "
        "and run the best controller on ROS 2. Start with 'demo' or 'autotune'.",
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for module in COMMAND_MODULES:
        app.add_typer(import_module(f"ddpg_control.cli.{module}").app)
    return app


def main() -> None:
    # Matrices here are small: BLAS threads would only busy-wait and delay other processes.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # Garbage-collecting the objects of Numba or torch at exit would take up to 0.5 s.
    atexit.register(gc.freeze)
    gc.set_threshold(20_000)  # The default of 700 makes the imports about 10% slower.
    app = create_app()
    with exit_on_error():
        app(prog_name="ddpg-control")
