"""MJCF vehicles whose command is mapped onto named actuators."""

import math

import numpy as np
import pytest

from ddpg_control.control.robot import Robot
from ddpg_control.errors import InputError
from ddpg_control.files import SIM_MODELS_DIRECTORY, read_yaml, write_yaml
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.heading.task import sample_episode
from ddpg_control.sim.ground_robot import create_plant, turning_model
from ddpg_control.sim.plant import Condition


@pytest.fixture
def load_example(tmp_path):
    """Load a shipped robot with changed `mjcf` keys, and with (old, new) `edits` to its XML."""

    def load(name, edits=(), limits=None, **mjcf):
        text = (SIM_MODELS_DIRECTORY / f"{name}.xml").read_text()
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / f"{name}.xml").write_text(text)
        values = read_yaml(SIM_MODELS_DIRECTORY / f"{name}.yaml") | (limits or {})
        write_yaml(tmp_path / "robot.yaml", values | {"mjcf": values["mjcf"] | mjcf})
        return Robot.load(tmp_path / "robot.yaml")

    return load


def hold_command(robot, yaw_rate, speed=0.0, period_count=60):
    """Return the plant, and its true headings and yaw rates."""
    plant = create_plant(robot)
    plant.reset(Condition(speed=speed), 0)
    _, _, headings, rates = np.transpose([plant.step(yaw_rate) for _ in range(period_count)])
    return plant, np.unwrap(headings), rates


def test_thrusters_apply_the_mapped_torque(load_example):
    _, headings, rates = hold_command(load_example("boat"), 1.0)
    torque, inertia = 2 * 8 * 0.25, 25 * (0.6**2 + 0.3**2) / 3
    assert rates[:2] == pytest.approx([0, 0.05 * torque / inertia], rel=0.01)
    assert np.diff(headings) / 0.05 == pytest.approx((rates[1:] + rates[:-1]) / 2, abs=0.01)


def test_a_steered_car_turns_only_under_way(load_example):
    robot = load_example("ackermann")
    assert abs(hold_command(robot, 0.8)[2][-1]) < 1e-3
    for speed in 1.0, -1.0:
        plant, _, rates = hold_command(robot, 0.8, speed)
        assert rates[-1] == pytest.approx(0.8, rel=0.1)
        assert plant.get_odometry().speed == pytest.approx(speed, rel=0.05)


def test_every_trial_of_a_steered_car_runs_under_way(load_example):
    robot = load_example("ackermann", limits={"cruise_speed": None, "max_speed": 0.9})
    loop = find_loop(robot=robot)
    episodes = [sample_episode(robot, seed) for seed in range(20)]
    trials = [*loop.list_trials(), *loop.list_tracking_trials(), *episodes]
    assert {trial.condition.speed for trial in trials} == {0.9}
    assert turning_model(robot).gain == pytest.approx(1, abs=0.1)


def test_a_reset_under_way_does_not_depend_on_earlier_trials(load_example):
    plant, condition = create_plant(load_example("boat")), Condition(1.0, 0.4)
    runs = []
    for _ in range(2):
        runs.append([plant.reset(condition, 3), *(plant.step(0.5) for _ in range(10))])
        plant.reset(Condition(-1.0, 0.2), 0)
    assert runs[0] == runs[1]


def test_the_base_is_found_in_nested_planar_joints_at_any_yaw(load_example):
    edits = [
        ('<joint name="yaw"', '<inertial pos="0 0 0" mass=".001" diaginertia="1e-6 1e-6 1e-6"/>'
         '<body name="deck" euler="0 0 90"><joint name="yaw"'),
        ("</body>", "</body></body>"),
        ('<motor site="l"', '<motor name="port" site="l"'),
    ]  # fmt: skip
    actuators = [{"name": "port", "yaw_rate": -8}, {"name": "r", "yaw_rate": 8}]
    expected = hold_command(load_example("boat"), 1.0)[1] + math.pi / 2
    for base in None, "deck":
        robot = load_example("boat", edits, actuators=actuators, base=base)
        assert hold_command(robot, 1.0)[1] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actuators": [{"name": "left", "yaw_rate": 1}]}, "unknown actuator 'left'"),
        ({"actuators": [{"name": "l", "yaw_rate": 1}] * 2}, "named twice"),
        ({"actuators": [{"name": "l", "speed": 1}]}, "non-zero 'yaw_rate' or 'wheelbase'"),
        ({"actuators": [{"name": "l", "yaw_rate": 8}]}, "check the signs"),
        ({"actuators": []}, "'right_wheel', or 'actuators'"),
        ({"left_wheel": "x"}, "not both"),
        ({"base": "keel"}, "unknown body 'keel'"),
        ({"edits": [('<motor site="r"', '<motor site="l"')]}, "several actuators act on 'l'"),
        ({"edits": [('<joint name="yaw" axis="0 0 1" damping=".3"/>', "")]}, "cannot yaw"),
        ({"limits": {"cruise_speed": 2}}, "above max_speed"),
    ],
)
def test_an_invalid_mapping_is_refused_with_its_cause(load_example, changes, message):
    with pytest.raises(InputError, match=message):
        turning_model(load_example("boat", **changes))
