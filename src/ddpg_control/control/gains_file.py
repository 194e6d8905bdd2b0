"""The gains file: a ROS parameter file for the node that runs a loop's classical controllers."""

from pathlib import Path

from ddpg_control.control.pid import PidGains
from ddpg_control.errors import InputError
from ddpg_control.files import write_yaml
from ddpg_control.ros_params import SECTION, read_sections
from ddpg_control.schema import merge_nested

GAINS_FORMAT = 2
"""A file with no `format` parameter has format 1, which `Loop.migrate_gains` converts."""


def save_gains(path: Path, gains: PidGains, node: str = "pid") -> None:
    parameters = {"format": GAINS_FORMAT} | gains.model_dump(exclude_none=True)
    write_yaml(path, {f"/**/{node}": {SECTION: parameters}})


def read_gains(path: Path, schema: type[PidGains], node: str = "pid") -> dict[str, object]:
    """Return the parameters of `node` in the root namespace, or else in the only one that is named.

    Of a wildcard section or a parameter dump, only `format` and the fields of `schema` are taken.

    Raises:
        InputError: The file cannot be read, or has no such parameters.
    """
    sections = read_sections(path)
    named = [section for section in sections if section.node == node]
    is_namespaced = len(named) == 1 and not named[0].matches("/", node)
    parameters: dict[str, object] = {}
    for section in sections:
        if section.matches("/", node) or (is_namespaced and section in named):
            has_other_parameters = section.is_dump or section.node is None
            parameters |= {
                name: value
                for name, value in section.values.items()
                if name.partition(".")[0] in {"format", *schema.model_fields}
                or not (has_other_parameters or name == "use_sim_time")
            }
    if not parameters.keys() - {"format"}:
        raise InputError(
            f"{path}: expected the gains under '/**/{node}:' and then '{SECTION}:', "
            "as 'ddpg-control tune-pid' writes them"
        )
    if parameters.get("braking.model") == "":  # As `ros2 param dump` writes one that is not set.
        del parameters["braking.model"]
    return merge_nested({}, parameters)
