"""Runs a command on fixed cores, and measures its time and memory."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, NamedTuple

from ddpg_control.errors import RunError
from ddpg_control.launcher import isolation

ROOT = Path(__file__).parents[1]
CLI = Path(sys.executable).with_name("ddpg-control")
PEERS_PYTHON = ROOT / ".venv-peers" / "bin" / "python"
RELEASE = ROOT / ".venv-release"
"""Contains the source of release 0.2.0, and its installation."""


class ProcessResult(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str

    @property
    def result(self) -> Any:
        return json.loads(self.output.splitlines()[-1])


def _build_environment(with_tree_path: bool) -> dict[str, str]:
    """Loopback only, one thread, and cached bytecode as in any installation."""
    env = isolation.build_environment(os.environ, sim=True)
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    inherited = env.get("PYTHONPATH", "").split(os.pathsep)
    paths = [path for path in inherited if path]
    paths = [ROOT, ROOT / "src", *paths] if with_tree_path else paths
    overrides = {"PYTHONPATH": os.pathsep.join(map(str, paths)), "JAX_PLATFORMS": "cpu"}
    return env | overrides | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def run_command(*command: object, cores: int = 1, with_tree_path: bool = False) -> ProcessResult:
    """Measure `command` from start to exit, on `cores` cores and in an empty directory.

    With `with_tree_path`, it can import this tree's benchmarks, source and test helpers. Raises
    `RunError` if it fails.
    """
    cpu_list = ",".join(map(str, sorted(os.sched_getaffinity(0))[-cores:]))
    argv = ["taskset", "--cpu-list", cpu_list, *map(str, command)]
    with (
        TemporaryDirectory() as directory,
        TemporaryFile("w+") as stdout,
        TemporaryFile("w+") as stderr,
    ):
        start = time.monotonic()
        with subprocess.Popen(
            argv,
            cwd=directory,
            env=_build_environment(with_tree_path),
            stdout=stdout,
            stderr=stderr,
        ) as child:
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.monotonic() - start
        stdout.seek(0)
        stderr.seek(0)
        if status:
            raise RunError(f"{' '.join(argv)} failed:\n{stderr.read()[-2000:]}")
        return ProcessResult(
            seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, stdout.read()
        )


def call_function(function: str, cores: int = 1, **arguments: object) -> ProcessResult:
    """Run `function` (MODULE.FUNCTION) in a new process; `peers` uses its own environment."""
    python = PEERS_PYTHON if function.startswith("peers.") else sys.executable
    encoded = json.dumps(arguments, default=str)
    return run_command(
        python, "-m", "benchmarks.worker", function, encoded, cores=cores, with_tree_path=True
    )
