import pytest
import yaml

from ddpg_control.control.robot import Robot
from ddpg_control.control.robot_file import load_robot
from ddpg_control.errors import InputError
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.joint.trials import find_workspace
from ddpg_control.policy.policy import PolicySpec
from tests.support.joints import ARM, create_joint


def write_robot_file(tmp_path, values):
    (tmp_path / "robot.yaml").write_text(yaml.safe_dump(values))
    return tmp_path / "robot.yaml"


def test_the_file_selects_the_loop(tmp_path):
    robot = load_robot(write_robot_file(tmp_path, ARM))
    assert (find_loop(robot=robot).name, robot.name, robot.model.offset) == ("joint", "elbow", 0)
    assert find_loop(robot=load_robot()).name == "heading"
    with pytest.raises(InputError, match="needs a ground robot"):
        Robot.load(tmp_path / "robot.yaml")
    with pytest.raises(InputError, match="is for task 'joint'"):
        find_loop("heading", robot)


def test_a_policy_header_keeps_its_joint():
    servo = create_joint(ARM | {"model": {"gain": 0.9, "rate_noise": 0.1}}, command="velocity")
    for robot in (create_joint(), servo):
        header = PolicySpec(task="joint", robot=robot).model_dump(mode="json")
        assert PolicySpec.parse(header, "header").robot == robot


def test_only_the_motion_is_in_the_fingerprint():
    assert create_joint(name="knee", on_sensor_loss=0).fingerprint == create_joint().fingerprint
    assert create_joint(max_command=8).list_differences(create_joint()) == [
        "joint.max_command is 8.0 and was 9.0"
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"range": [1, -1]}, "lowest, highest"),
        ({"unit": "deg"}, "'rad' or 'm'"),
        ({"unit": "m"}, "gravity is for a hinge"),
        ({"unit": "m", "range": None}, "give range"),
        ({"command": "velocity"}, "command: velocity: unknown setting 'inertia'"),
        ({"on_sensor_loss": 10}, "beyond max_command"),
        ({"max_efort": 1}, "unknown setting"),
    ],
)
def test_the_error_names_the_invalid_value(changes, message):
    with pytest.raises(InputError, match=message):
        create_joint(**changes)


def test_a_file_of_limits_has_gains_and_steps_but_no_plant():
    loop = find_loop(robot=create_joint(ARM | {"model": None}))
    assert loop.get_default_gains().kp > 0 and len(loop.list_trials()) == 36
    with pytest.raises(InputError, match="only limits"):
        loop.simulate_responses(
            loop.create_baselines(loop.get_default_gains())["pid"], loop.list_trials()
        )


def test_steps_stay_where_a_weak_joint_can_hold_its_load():
    assert find_workspace(find_loop(robot=create_joint()).setup) == pytest.approx((-1.28, 1.28))
    low, high = find_workspace(find_loop(robot=create_joint(max_command=5)).setup)
    assert 0.6 < high == pytest.approx(-low) and high < 0.75
    with pytest.raises(InputError, match="cannot move this joint's load"):
        find_loop(robot=create_joint(max_command=1)).list_trials()


def test_unidentified_gravity_is_distinct_from_zero_gravity():
    model = {"inertia": 0.3, "gravity": 0.0}
    released = create_joint(ARM | {"model": model})
    marks = {"unidentified": ["gravity"], "fitted_range": [-0.2, 0.2]}
    unidentified = create_joint(ARM | {"model": model | marks})
    assert released.is_load_known and not unidentified.is_load_known
    assert not create_joint(ARM | {"model": None}).is_load_known
    assert unidentified.fingerprint != released.fingerprint
    with pytest.raises(InputError, match="fitted_range must be"):
        create_joint(ARM | {"model": model | {"fitted_range": [0.2, -0.2]}})
