"""A robot file marked as a poor fit is rejected on a real robot, except for the excitation."""

import pytest

from ddpg_control.errors import InputError
from ddpg_control.files import SIM_MODELS_DIRECTORY
from ddpg_control.launcher.arguments import ControlArguments, TrainArguments
from ddpg_control.launcher.graph import build_node_specs

HEADER = (
    "# Poor fit: it misses 60%. Do not rely on this model.\n# Fitted by ddpg-control identify.\n"
)


@pytest.mark.parametrize("name", ["skid_steer", "elbow"])
@pytest.mark.parametrize("prefix", ["", "\ufeff", "---\r\n# Our robot\r\n"])
def test_a_poor_fit_launches_only_for_excitation_or_simulation(tmp_path, name, prefix):
    path, content = tmp_path / "robot.yaml", (SIM_MODELS_DIRECTORY / f"{name}.yaml").read_text()
    content = content.replace("file: ", f"file: {SIM_MODELS_DIRECTORY}/")
    path.write_bytes((prefix + HEADER + content).encode())
    robot_arguments = {"robot": str(path), "sim": "false"}
    control_arguments = robot_arguments | {"policy": "pid"}
    for arguments in (
        ControlArguments.parse_text(control_arguments),
        TrainArguments.parse_text(robot_arguments),
    ):
        with pytest.raises(InputError, match=r"poor fit.*misses 60%.*scenario:=excite"):
            build_node_specs(arguments)
    assert build_node_specs(ControlArguments.parse_text(control_arguments | {"scenario": "excite"}))
    assert build_node_specs(ControlArguments.parse_text(control_arguments | {"sim": "true"}))
    path.write_text(HEADER.partition("\n")[2] + content)
    assert build_node_specs(ControlArguments.parse_text(control_arguments))
