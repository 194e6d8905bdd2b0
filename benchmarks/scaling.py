"""The time and peak memory of whole commands, on a usual input and on ten times as much."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.process import CLI, call_function, run_command
from benchmarks.table import Row, Sample

FACTOR, USUAL_S = 10, 60
LOOPS, FORMATS = ("heading", "joint"), {"bag": "log.mcap", "CSV": "log.csv"}
COMMANDS = ("analyze", "identify", "autotune")
JOINT_FIELDS = (
    "--value=/joint_states.position[elbow]",
    "--setpoint=/elbow/setpoint.data",
    "--command=/elbow/commands.data",
)
"""`analyze` must be told these for a bag that our own nodes did not record."""
NAV2 = "`nav2`"


def _format_case(command: str, loop: str, file_format: str) -> str:
    return f"`{command}`, {loop} {file_format}"


def _generate_commands(
    directory: Path, size_factor: int, seconds: int, seed: int
) -> Iterator[tuple[str, list]]:
    """Write inputs of `size_factor` times the usual size, and yield (case, arguments) pairs."""
    for loop in LOOPS:
        call_function(
            f"scaling_inputs.write_{loop}",
            directory=directory,
            seconds=size_factor * seconds,
            seed=seed,
        )
        for command, (file_format, file) in product(COMMANDS, FORMATS.items()):
            if command == "analyze":
                options = JOINT_FIELDS if (loop, file_format) == ("joint", "bag") else ()
            else:
                options = (f"--robot={directory / 'limits.yaml'}",)
            yield _format_case(command, loop, file_format), [command, directory / file, *options]
    call_function("scaling_inputs.write_nav2", directory=directory, robots=size_factor)
    yield (
        NAV2,
        ["nav2", directory / "nav2.yaml", f"--robot={directory / 'robot.yaml'}", "--out=new.yaml"],
    )


def measure_scaling(seed: int, smoke: bool) -> Sample:
    measurements = {}
    for size, size_factor in (("usual", 1), ("large", 2 if smoke else FACTOR)):
        with TemporaryDirectory() as directory:
            for case, arguments in _generate_commands(
                Path(directory), size_factor, 20 if smoke else USUAL_S, seed
            ):
                process = run_command(CLI, *arguments, cores=2)
                measurements |= {
                    f"{size} {case}": process.seconds,
                    f"{size} {case} MB": process.megabytes,
                }
                measurements[f"{size} {case} cpu"] = process.cpu_seconds
    return measurements


ROWS = [
    Row(
        f"{case}, {FACTOR} times the usual size: {quantity}",
        unit,
        f"large {case}{suffix}",
        (f"usual {case}{suffix}",),
        within=FACTOR,
    )
    for case in (*(_format_case(*each) for each in product(COMMANDS, LOOPS, FORMATS)), NAV2)
    for quantity, unit, suffix in (("time", "s", ""), ("peak memory", "MB", " MB"))
]
