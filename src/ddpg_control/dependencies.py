"""Locates this package's dependencies, and reports missing ones.

It runs before they can be imported, so it uses only the standard library.
"""

import os
import site
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from ddpg_control.errors import InputError

CLONE_RESOURCE = "share/ament_index/resource_index/ddpg_control_clone/clone"
"""The file in which `colcon build` records the clone's directory."""
ENVIRONMENTS = (".venv", ".venv-robot")
"""The virtual environments of `make install` and `make robot`, in order of precedence."""
ROS_MODULE_SUFFIXES = ("rclpy", "_msgs", "_srvs", "_interfaces")


def use_clone_environment() -> None:
    """In a sourced colcon workspace, let this process import from the clone's environment.

    `ros2 launch` and `ros2 run` use the system's Python, which lacks our libraries. Putting them
    on PYTHONPATH would replace the system's numpy and others for every ROS program in the shell.
    Here they come after PYTHONPATH, which contains ROS itself, and before the system's packages.
    """
    prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
    resources = (Path(prefix, CLONE_RESOURCE) for prefix in prefixes)
    packages = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
    clones = (resource.read_text() for resource in resources if resource.is_file())
    directories = (Path(clone, name, packages) for clone in clones for name in ENVIRONMENTS)
    directory = next((str(each) for each in directories if each.is_dir()), None)
    if directory is None or directory in sys.path:
        return
    system_paths = {*site.getsitepackages(), site.getusersitepackages()}
    index = next((n for n, entry in enumerate(sys.path) if entry in system_paths), len(sys.path))
    sys.path.insert(index, directory)
    # `launch` may have imported the system's version, which can be too old for pydantic.
    sys.modules.pop("typing_extensions", None)


def _create_missing_error(module: str) -> InputError:
    """The error for a `module` that cannot be imported, with installation instructions."""
    name = module.partition(".")[0]
    if name.endswith(ROS_MODULE_SUFFIXES):
        return InputError(
            f"ROS 2 is missing ({name}): source its setup.bash, or install this package's 'ros' "
            "extra"
        )
    if name == "torch":
        return InputError(
            "a GPU, compute.bfloat16 and compute.compiled=false need torch, which is not "
            "installed: run `make torch` or `pip install '.[torch]'` in the clone"
        )
    return InputError(
        f"this needs {name}, which is not installed. The robot-side install only drives and "
        "records: do this on another computer, or get the whole package with `make install` or "
        "`pip install .` in the clone"
    )


@contextmanager
def report_missing_dependency() -> Iterator[None]:
    """Convert a dependency's `ModuleNotFoundError` into an `InputError` naming what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name is None or error.name.startswith("ddpg_control"):
            raise
        raise _create_missing_error(error.name) from error


def require_module(module: str) -> None:
    """Raise `InputError` if `module` is missing, before a child process fails to import it."""
    if find_spec(module) is None:
        raise _create_missing_error(module)
