import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ddpg_control
from ddpg_control.control.robot_file import load_robot
from ddpg_control.control.servo.controller import ArmController
from ddpg_control.control.servo.robot import ArmRobot
from ddpg_control.errors import InputError

URDF = """<robot name="arm">
<joint name="a" type="revolute"><limit lower="-1" upper="2" velocity="3"/></joint>
<joint name="b" type="continuous"><limit velocity="5"/></joint>
<joint name="c" type="prismatic"><limit lower="0" upper="0.1" velocity="0.2"/></joint>
<transmission><joint name="a"/></transmission>
</robot>"""


def write_robot(directory, text):
    (directory / "arm.urdf").write_text(URDF)
    (path := directory / "robot.yaml").write_text(text)
    return path


def test_urdf_supplies_only_the_omitted_limits(tmp_path):
    text = "urdf: arm.urdf\njoints: [{name: a, max_velocity: 1}, {name: b}, {name: c}]"
    limits = load_robot(write_robot(tmp_path, text)).limits
    assert limits.lower.tolist() == [-1, -np.inf, 0]
    assert limits.max_change == pytest.approx([0.02, 0.1, 0.004])
    assert limits.max_offset == pytest.approx([0.4, 0.4, 0.025])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("urdf: arm.urdf\njoints: [{name: d}]", "no movable joint 'd', only: a, b, c"),
        ("urdf: robot.yaml\njoints: [{name: a}]", "not valid XML"),
        ("urdf: arm.urdf\njoints: [{name: a}, {name: a}]", "'a' is listed twice"),
        ("joints: [{name: a, max_velocity: 1, range: [-90, 90]}]", "give it in rad"),
        ("joints: [{name: a, max_velocity: 1, command: effort}]", "'position'"),
    ],
)
def test_invalid_file_names_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_robot(write_robot(tmp_path, text))


def test_model_has_the_delay_lag_and_steady_state_of_its_file(tmp_path):
    model = "{gain: 0.9, lag_s: 0.1, delay_s: 0.04, offset: 0.05}"
    path = write_robot(tmp_path, f"joints: [{{name: a, max_velocity: 1, model: {model}}}]")
    positions = ddpg_control.load_model(path).simulate(np.ones(100), 0.2)
    assert positions[:3] == pytest.approx(0.2)
    assert positions[3] == pytest.approx(0.2 + (1.05 - 0.2 / 0.9) * 0.02 / 0.1)
    assert positions[-1] == pytest.approx(0.9 * 1.05)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.floats(-0.08, 0.08), min_size=1, max_size=20))
def test_direct_returns_a_feasible_reference_unchanged(increments):
    controller = ArmController(ArmRobot.load())
    for setpoint in np.cumsum(increments)[:, None] * np.ones(6):
        assert controller.compute_command(setpoint, np.zeros(6)) == pytest.approx(setpoint)
