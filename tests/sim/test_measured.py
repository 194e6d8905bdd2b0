"""The measurement of an MJCF's achievable motion, and its use by the commands."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from ddpg_control.analysis.scoring import score
from ddpg_control.control.braking import Braking
from ddpg_control.control.gains import compute_safe_gains
from ddpg_control.control.robot import Robot, TurningModel
from ddpg_control.errors import InputError
from ddpg_control.loops.heading.trials import compute_hold_s
from ddpg_control.policy.policy import SHIPPED_POLICY_DIRECTORY, Policy
from ddpg_control.sim.ground_robot import (
    create_plant,
    describe_measured,
    get_measured_robot,
    list_conditions,
    turning_model,
)
from ddpg_control.sim.mjcf_fit import measure_misfit
from ddpg_control.sim.plant import Condition

SCENE = """<mujoco><option integrator="implicitfast" timestep=".005"/><worldbody>
<geom type="plane" size="0 0 1"/><body pos="0 0 .1"><freejoint/>{body}</body></worldbody>
<actuator>{actuators}</actuator></mujoco>"""
WHEEL = '<body pos="{} {} 0"><joint name="{}" axis="0 1 0" {}/><geom size="{}" mass=".05"/></body>'
URDF = """<robot name="r"><link name="base"/>{}</robot>"""
URDF_WHEEL = """<link name="{0}"><collision><geometry><sphere radius=".1"/></geometry></collision>
</link><joint name="{0}" type="continuous"><parent link="base"/><child link="{0}"/>
<origin xyz="0 {1} 0"/><axis xyz="0 1 0"/></joint>"""


def write_and_load_robot(directory, text, left="l", right="r", file="robot.xml"):
    (directory / file).write_text(text)
    (directory / "robot.yaml").write_text(
        "max_yaw_rate: 1.5\nmax_yaw_accel: 3\n"
        f"mjcf: {{file: {file}, left_wheel: {left}, right_wheel: {right}}}"
    )
    return Robot.load(directory / "robot.yaml")


def create_weak_robot(directory, friction=0.1):
    """Soft speed servos against dry friction, and wheels that cannot pass 0.21 m/s."""
    joint = f'frictionloss="{friction}" armature=".005"'
    body = '<geom type="box" size=".06 .05 .01" pos="-.02 0 0" mass="1"/>'
    body += '<geom size=".01" pos="-.08 0 -.025" condim="1" priority="1"/>'
    body += WHEEL.format(0, 0.08, "l", joint, 0.035) + WHEEL.format(0, -0.08, "r", joint, 0.035)
    servos = "".join(f'<velocity joint="{name}" kv=".1" ctrlrange="-6 6"/>' for name in "lr")
    return write_and_load_robot(directory, SCENE.format(body=body, actuators=servos))


def create_skid_steer(directory, left="[fl, rl]", right="[fr, rr]"):
    wheel_positions = {
        "fl": (0.17, 0.19),
        "rl": (-0.17, 0.19),
        "fr": (0.17, -0.19),
        "rr": (-0.17, -0.19),
    }
    body = '<geom type="box" size=".2 .08 .03" mass="12"/>'
    body += "".join(
        WHEEL.format(*position, name, 'armature=".01"', 0.1)
        for name, position in wheel_positions.items()
    )
    servos = "".join(
        f'<velocity joint="{name}" kv="5" forcerange="-8 8"/>' for name in wheel_positions
    )
    return write_and_load_robot(directory, SCENE.format(body=body, actuators=servos), left, right)


def measure_steady_state(robot, command, condition):
    """The mean yaw rate in the third second of a held command, and the speed after it."""
    plant = create_plant(robot)
    plant.reset(condition, 0)
    headings = np.unwrap([plant.step(command, condition.speed).true_position for _ in range(60)])
    return headings[-1] - headings[-21], plant.get_odometry().speed


def test_the_car_reaches_its_limits():
    """This justifies skipping the car's measurement at run time."""
    car = Robot.load()
    model = turning_model(car)
    assert model.gain == pytest.approx(1, abs=0.03)
    assert model.lag_s + model.delay_s == pytest.approx(car.response_s, abs=0.02)
    assert (model.accel_limit, model.uncertainty.accel_limit) == pytest.approx((5.1, 0.9), abs=0.3)
    assert (model.dead_band, model.rate_limit) == (0, None)
    assert model.misfit.rate < 0.01
    assert model.misfit.change < 0.05
    assert get_measured_robot(car) == car


@given(st.floats(0.1, 0.4), st.floats(0.5, 2), st.floats(0, 0.9))
def test_the_misfit_is_the_innovation_of_each_period(rate, change, decay):
    modelled = np.tile([0, 0, 0.5, 1, 1, 1, 0.5, 0], (4000, 1))
    max_rates = [0, 0, 0.5, 1, 1, 1, 1, 0.5]
    std = np.hypot(rate * np.array(max_rates), change * np.diff(modelled, prepend=0))
    errors = lfilter([1], [1, -decay], np.random.default_rng(0).normal(0, std))
    misfit = measure_misfit(modelled + errors, modelled, decay)
    assert (misfit.rate, misfit.change) == pytest.approx((rate, change), abs=0.06)


@pytest.mark.parametrize("create_robot", [create_weak_robot, create_skid_steer])
def test_a_robot_below_its_limits_is_measured_and_has_time_to_settle(tmp_path, create_robot):
    robot = create_robot(tmp_path)
    measured = get_measured_robot(robot)
    rates = [measure_steady_state(robot, 1.5, condition)[0] for condition in list_conditions(robot)]
    # One gain serves all commands, and small ones slip more.
    assert 0.85 * min(rates) < measured.achievable_rate < 1.1 * max(rates) < 1.3
    assert compute_hold_s(robot) > 1 + math.radians(170) / min(rates)
    assert "falls short" in describe_measured(robot)[0]
    assert measured.model.misfit.rate > 0.01


def test_dry_friction_is_a_dead_band_and_slow_wheels_slow_the_trials(tmp_path):
    robot = create_weak_robot(tmp_path)
    model = turning_model(robot)
    # The servo gives the friction's torque at an error of 1 rad/s of the wheel.
    assert model.dead_band + model.uncertainty.dead_band == pytest.approx(0.035 / 0.08, rel=0.2)
    assert list_conditions(robot)[1].speed == pytest.approx((6 - 1) * 0.035 / 2, rel=0.1)


def test_a_fitted_robots_wheel_limit_slows_the_trials_too():
    model = TurningModel(gain=1, lag_s=0.1, delay_s=0.05, wheel_speed_limit=0.22, track=0.16)
    robot = Robot(max_yaw_rate=1, max_yaw_accel=2, model=model)
    assert [condition.speed for condition in list_conditions(robot)] == [0, 0.11, 0.11]
    assert turning_model(robot) == model


def test_safe_gains_from_the_measurement_finish_every_turn(tmp_path):
    robot = create_skid_steer(tmp_path)
    summary = score(Braking(compute_safe_gains(get_measured_robot(robot)).braking, robot), robot)
    assert summary.to_json()["steady_error_deg"] < 0.5


def test_each_side_takes_a_list_of_wheels(tmp_path):
    driving = Condition(speed=0.3)
    assert measure_steady_state(create_skid_steer(tmp_path), 0, driving)[1] == pytest.approx(
        0.3, rel=0.02
    )
    assert "zero control" not in " ".join(describe_measured(create_skid_steer(tmp_path)))
    front_only = create_skid_steer(tmp_path, "fl", "fr")
    assert measure_steady_state(front_only, 0, driving)[1] < 0.2
    assert "rl, rr get zero control" in describe_measured(front_only)[-1]
    with pytest.raises(InputError, match="named for each side"):
        create_plant(create_skid_steer(tmp_path, "[fl, fr]", "[rl, rr]"))


def test_a_robot_that_cannot_turn_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"turns at .* when commanded 1\.5 rad/s"):
        describe_measured(create_weak_robot(tmp_path, friction=5))


def test_a_urdf_is_refused_for_its_fixed_base(tmp_path):
    text = URDF.format(URDF_WHEEL.format("l", 0.2) + URDF_WHEEL.format("r", -0.2))
    with pytest.raises(InputError, match=r"fixed to the world\. A URDF.*<freejoint/>, and a floor"):
        create_plant(write_and_load_robot(tmp_path, text, file="robot.urdf"))


@pytest.mark.long
def test_the_commands_show_what_was_measured(quick_cli, tmp_path):
    scene = create_skid_steer(tmp_path).mjcf.file
    scene.write_text(scene.read_text().replace(".005", ".025"))  # A longer timestep is faster.
    process = quick_cli("train", "--robot", "robot.yaml", "--steps", 60, "--out", "run", "--json")
    assert "falls short of its limits: it turns at 0." in process.stderr
    policy = Policy.load(tmp_path / json.loads(process.stdout)["policy"])
    policy.check_compatibility("heading", Robot.load(tmp_path / "robot.yaml"), "its own robot")


@pytest.mark.starts_process
def test_without_mujoco_the_limits_are_used(tmp_path):
    create_weak_robot(tmp_path)
    program = """
import sys, pathlib
sys.modules["mujoco"] = None
import ddpg_control.nodes.guard, ddpg_control.nodes.scenario
from ddpg_control.control.robot import Robot
from ddpg_control.loops.catalogue import find_loop
assert find_loop(robot=Robot.load(pathlib.Path("robot.yaml"))).list_trials()[0].hold_s == 5
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"max_yaw_rate": 2.0}, "robot: max_yaw_rate is 2.0 and was 3.0;"),
        ({"mjcf": None}, "robot: mjcf is left out and was given;"),
        ({"mjcf": Robot.load().mjcf.model_copy(update={"track": 0.3})}, "mjcf.track is 0.3 and"),
    ],
)
def test_a_refused_policy_names_the_key_that_differs(change, message):
    with pytest.raises(InputError, match=message):
        policy = Policy.load(SHIPPED_POLICY_DIRECTORY / "heading.safetensors")
        policy.check_compatibility("heading", Robot.load().model_copy(update=change), "policy")
