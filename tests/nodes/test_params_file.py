"""The assignment of a parameter file's sections to nodes."""

from importlib.util import find_spec

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddpg_control.control.gains import Gains
from ddpg_control.control.robot import CAR_FILE, Robot
from ddpg_control.errors import InputError
from ddpg_control.launcher.arguments import ARGUMENTS
from ddpg_control.launcher.graph import build_node_specs
from ddpg_control.launcher.params_file import list_ignored_sections, read_params
from ddpg_control.loops.catalogue import find_loop

ROBOT_AND_SIM = "/pid: {ros__parameters: {kp: 1, kd: 0.5}}\n/sim/pid: {ros__parameters: {kp: 20}}"
DUMP = """/pid:
  ros__parameters:
    braking: {accel: 2.0, k: 3.0, lead_s: 0.1}
    kp: 7.0
    law: braking
    lockstep: false
    peers: [heading_sensor, guard]
    qos_overrides: {/parameter_events: {publisher: {depth: 1000}}}
    robot: ''
    start_type_description_service: false
    use_sim_time: false
"""


@pytest.fixture
def resolve_params(tmp_path):
    def resolve(content, **arguments):
        (file := tmp_path / "params.yaml").write_text(content)
        values = {"robot": str(CAR_FILE), "policy": "pid", "params_file": str(file)} | arguments
        return {
            spec.name: spec.parameters
            for spec in build_node_specs(ARGUMENTS["control"].parse_text(values))
        }

    return resolve


def test_robot_and_simulation_use_separate_sections(resolve_params, tmp_path):
    assert resolve_params(ROBOT_AND_SIM, sim="false")["pid"]["kp"] == 1
    for namespace in ("sim", "sim_2"):
        simulated = resolve_params(ROBOT_AND_SIM, namespace=namespace)["pid"]
        assert simulated["kp"] == 20 and simulated["kd"] != 0.5
    assert find_loop(robot=Robot.load()).load_gains(tmp_path / "params.yaml").kp == 1
    (warning,) = list_ignored_sections(tmp_path / "params.yaml", ["pid"], "/", sim=False)
    assert "'/sim/pid' is for another namespace" in warning


def test_robot_never_uses_simulation_gains(resolve_params):
    with pytest.raises(InputError, match=r"only for /sim/pid.*write '/\*\*/pid'"):
        resolve_params("/sim/pid: {ros__parameters: {kp: 20}}", sim="false")


def test_unknown_node_in_other_namespace_is_ignored(resolve_params):
    assert (
        resolve_params(ROBOT_AND_SIM + "\n/arm/camera: {ros__parameters: {fps: 5}}", sim="false")[
            "pid"
        ]["kp"]
        == 1
    )


def test_parameter_dump_sets_gains_but_not_injected_fields(resolve_params, tmp_path):
    pid = resolve_params(DUMP, sim="false")["pid"]
    assert (pid["kp"], pid["braking.k"], pid["law"]) == (7, 3, "pid")
    assert "recorder" in pid["peers"]
    assert find_loop(robot=Robot.load()).load_gains(tmp_path / "params.yaml").kp == 7


@pytest.mark.parametrize(
    ("content", "arguments", "expected"),
    [
        (ROBOT_AND_SIM, {"sim": "false", "use_sim_time": "True"}, True),
        (ROBOT_AND_SIM, {"use_sim_time": "true"}, False),
        ("guard: {ros__parameters: {use_sim_time: true}}", {"sim": "false"}, True),
    ],
)
def test_all_nodes_share_use_sim_time(resolve_params, content, arguments, expected):
    assert {node["use_sim_time"] for node in resolve_params(content, **arguments).values()} == {
        expected
    }


KEYS = ["pid", "/**", "/*", "/**/pid", "/*/pid", "/a/pid", "a/b/pid", "/a/**", "/*/b/*", "/b/pid"]


@pytest.mark.skipif(find_spec("rclpy") is None, reason="ROS 2 is not installed")
def test_sections_match_as_they_do_in_rclpy(ros_node, tmp_path):
    import rclpy

    @given(st.lists(st.sampled_from(KEYS), unique=True), st.sampled_from(["/", "/a", "/a/b"]))
    def compare(keys, namespace):
        lines = [
            f"'{key}': {{ros__parameters: {{kp: {index + 1}}}}}" for index, key in enumerate(keys)
        ]
        file = tmp_path / "params.yaml"
        file.write_text("\n".join([*lines, "/**/guard: {ros__parameters: {stale_s: 0.1}}"]))
        node = rclpy.create_node(
            "pid",
            namespace=namespace,
            cli_args=["--ros-args", "--params-file", str(file)],
            automatically_declare_parameters_from_overrides=True,
            start_parameter_services=False,
            enable_rosout=False,
        )
        expected = node.get_parameter_or("kp").value
        node.destroy_node()
        assert (
            read_params(file, ["pid", "guard"], namespace, False, Gains)["pid"].get("kp")
            == expected
        )

    compare()
