import json

import pytest

from ddpg_control.control.gains import select_default_gains
from ddpg_control.control.gains_file import save_gains
from ddpg_control.control.robot import Robot
from ddpg_control.errors import InputError
from ddpg_control.launcher.arguments import ARGUMENTS
from ddpg_control.launcher.graph import OnExit, build_node_specs
from ddpg_control.launcher.settings import SETTINGS

LIMITS = "max_yaw_rate: 1\nmax_yaw_accel: 2\n"


def build_nodes(launch="control", **arguments):
    parsed = ARGUMENTS[launch].parse_text({name: str(text) for name, text in arguments.items()})
    return {spec.name: spec for spec in build_node_specs(parsed)}


@pytest.fixture
def write_file(tmp_path):
    def write_file(content, name="params.yaml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write_file


def test_default_control_graph_and_exit_actions():
    graph = build_nodes()
    assert {spec.namespace for spec in graph.values()} == {"/sim"}
    assert {name: spec.on_exit for name, spec in graph.items()} == {
        "car_sim": OnExit.END,
        "heading_sensor": OnExit.END,
        "guard": OnExit.RESTART,
        "pid": OnExit.END,
        "policy": OnExit.CONTINUE,
        "scenario": OnExit.END,
        "recorder": OnExit.CONTINUE,
    }


def test_training_has_no_fallback_controller():
    graph = build_nodes("train")
    assert set(graph) == {"trainer", "policy", "car_sim", "heading_sensor", "guard"}
    assert graph["policy"].on_exit is OnExit.END


def test_a_robot_gets_the_root_namespace_and_no_scenario(write_file):
    robot = write_file(LIMITS, "robot.yaml")
    graph = build_nodes(sim="false", robot=robot, policy="pid", cmd_vel_topic="/base/cmd_vel")
    assert set(graph) == {"heading_sensor", "guard", "watchdog", "pid", "recorder"}
    assert graph["guard"].namespace == "/"
    assert graph["guard"].remappings == {"cmd_vel": "/base/cmd_vel"}
    assert not graph["guard"].parameters["lockstep"]


@pytest.mark.parametrize("launch", ARGUMENTS)
def test_described_defaults_match_schema_defaults(launch):
    schema = ARGUMENTS[launch]
    defaults = {name: default for name, default, _ in schema.list_declarations()}
    assert defaults.keys() == schema.model_fields.keys()
    assert schema.parse_text(defaults) == schema.parse_text({})


def test_every_parameter_is_described():
    fields = [field for schema in SETTINGS.values() for field in schema.model_fields.values()]
    groups = [field.annotation for field in fields if not field.description]
    assert all(field.description for group in groups for field in group.model_fields.values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"polcy": "pid"}, "did you mean 'policy'"),
        ({"policy": "lqr"}, "'ddpg', 'pid', 'braking', 'direct' or 'feedforward'"),
        ({"sim": "maybe"}, "sim: .*boolean"),
        ({"sim": "false"}, "needs robot:=FILE"),
        ({"cmd_vel_topic": "/cmd_vel"}, "absolute"),
        ({"namespace": "/"}, "root namespace"),
        ({"namespace": "my robot"}, "not a ROS name"),
        ({"task": "headng"}, "unknown task"),
        ({"policy_file": "missing.safetensors"}, "no such file"),
        ({"launch": "train", "method": "ddgp"}, "did you mean 'ddpg'"),
        ({"launch": "train", "resume": "true"}, "needs out"),
        ({"launch": "train", "steps": "-1"}, "steps"),
    ],
)
def test_invalid_argument_is_reported(arguments, message):
    with pytest.raises(InputError, match=message):
        build_nodes(**arguments)


def test_a_policy_for_another_robot_is_refused(write_file):
    with pytest.raises(InputError, match=r"another robot.*policy:=pid"):
        build_nodes(sim="false", robot=write_file(LIMITS, "robot.yaml"))


def test_gains_file_sets_pid_parameters(tmp_path):
    save_gains(
        tmp_path / "pid.yaml", select_default_gains(Robot.load()).model_copy(update={"kp": 1.25})
    )
    assert build_nodes(params_file=tmp_path / "pid.yaml")["pid"].parameters["kp"] == 1.25


@pytest.mark.parametrize("key", ["pid", "/pid", "/**/pid", "/sim/pid", "/**"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_params_are_independent_of_encoding_and_node_key(write_file, key, encoding):
    lines = [f"{key}:", "  ros__parameters:", "    kp: 2", "    ki: 1e-3", "    braking: {aim: 3}"]
    parameters = build_nodes(params_file=write_file("\r\n".join(lines).encode(encoding)))[
        "pid"
    ].parameters
    assert parameters == build_nodes()["pid"].parameters | {
        "kp": 2.0,
        "ki": 0.001,
        "braking.aim": 3.0,
    }
    assert isinstance(parameters["kp"], float)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("pid: {ros__parameters: {kpp: 2}}", "did you mean 'kp'"),
        ("pid: {ros__parameters: {braking: {acel: 2}}}", "did you mean 'accel'"),
        ("pid: {ros__parameters: {braking: 2}}", "braking"),
        ("pid: {ros__parameters: {kp: -1}}", "kp: .*greater than 0"),
        ("pid: {ros__parameters: {kp: .nan}}", "kp"),
        ("pid: {ros__parameters: {kp: }}", "kp"),
        ("pid_node: {ros__parameters: {kp: 2}}", "did you mean 'pid'"),
        ("/rover/pid: {ros__parameters: {kp: 2}}", r"write '/\*\*/pid'"),
        ("trainer: {ros__parameters: {gamma: 0.9}}", "does not run"),
        ("pid: {ros_parameters: {kp: 2}}", "two underscores"),
        ("kp: 2", "expected a node"),
        ("/**: {ros__parameters: {stale: 1}}", "did you mean 'stale_s'"),
        ("guard: {ros__parameters: {stamped: false}}", "launch arguments"),
        ("pid: &a {ros__parameters: *a}", "limit"),
    ],
)
def test_invalid_params_are_rejected(write_file, content, message):
    with pytest.raises(InputError, match=f"params.yaml.*{message}"):
        build_nodes(params_file=write_file(content))


def test_learner_settings_are_trainer_parameters(write_file):
    file = write_file("trainer: {ros__parameters: {gamma: 0.9, noise: {sigma: 0.2}}}")
    overrides = build_nodes("train", params_file=file, steps=80)["trainer"].parameters["overrides"]
    assert json.loads(overrides) == {"gamma": 0.9, "noise.sigma": 0.2, "steps": 80}
    with pytest.raises(InputError, match="did you mean 'gamma'"):
        build_nodes("train", params_file=write_file("trainer: {ros__parameters: {gama: 0.9}}"))
