import pytest

from ddpg_control.control.servo.robot import EXAMPLE_ARM_FILE
from ddpg_control.errors import InputError
from ddpg_control.launcher.arguments import ARGUMENTS
from ddpg_control.launcher.graph import build_node_specs

REAL_ARM = f"sim:=false robot:={EXAMPLE_ARM_FILE}"


def build_specs(text, kind="control"):
    arguments = ARGUMENTS[kind].parse_text(dict(pair.split(":=") for pair in text.split()))
    return {spec.name: spec for spec in build_node_specs(arguments)}


def test_real_arm_with_no_model_runs_direct_and_waits_for_input():
    specs = build_specs(f"{REAL_ARM} setpoint_topic:=/leader trajectory_topic:=/plan")
    assert list(specs) == ["servo_sensor", "guard", "watchdog", "servo_controller", "recorder"]
    assert specs["guard"].parameters["controller"] == "direct"
    remappings = specs["servo_sensor"].remappings
    assert (remappings["servo/setpoint"], remappings["joint_trajectory"]) == ("/leader", "/plan")


def test_one_excursion_applies_to_every_joint():
    specs = build_specs(f"{REAL_ARM} scenario:=excite max_excursion:=0.25")
    assert specs["servo_scenario"].parameters["max_excursion"] == [0.25] * 6


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{REAL_ARM} scenario:=excite", "knows nothing of collisions"),
        (f"{REAL_ARM} scenario:=track max_excursion:=0.1,0.2", "needs 6 numbers"),
        (f"{REAL_ARM} scenario:=track max_excursion:=nan", "max_excursion"),
        (f"{REAL_ARM} policy:=feedforward", "needs the output of autotune"),
        (f"{REAL_ARM} policy:=pid", "only direct, feedforward, ddpg"),
        (f"{REAL_ARM} controller_joints:=elbow,gripper", "and include shoulder_pan"),
        (f"{REAL_ARM} command_array:=0,u", "is for task:=joint"),
        ("task:=servo sim:=false", "needs robot:=FILE"),
        ("task:=servo scenario:=steps", "no step test"),
        ("task:=servo trajectory_topic:=/plan", "trajectory_topic:=/plan is absolute"),
        ("policy:=direct", "'joints' list"),
        ("max_excursion:=0.1", "is for task:=servo"),
    ],
)
def test_invalid_arguments_are_rejected(text, expected):
    with pytest.raises(InputError, match=expected):
        build_specs(text)


def test_training_launch_is_rejected():
    with pytest.raises(InputError, match="run autotune"):
        build_specs("task:=servo", "train")
