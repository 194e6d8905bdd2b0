import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddpg_control.analysis.scoring import score
from ddpg_control.control.braking import Braking
from ddpg_control.control.gains import compute_safe_gains, select_default_gains
from ddpg_control.control.pid import Pid
from ddpg_control.control.robot import CAR_FILE, Robot, TurningModel, Uncertainty
from ddpg_control.errors import InputError, RunError
from ddpg_control.loops.heading.trials import compute_hold_s, create_step_trials
from ddpg_control.models.turning import Turning
from ddpg_control.sim.axis_environment import run_trial
from ddpg_control.sim.ground_robot import create_plant
from ddpg_control.sim.plant import Condition, Trial
from tests.support.turning import advance_turning

# Torque motors on tendons, wheel axes that point opposite ways, a start in the air at 120°, a wall.
ROVER = """<mujoco><worldbody><geom type="plane" size="0 0 1"/>
<geom type="box" size=".5 .02 .2" pos="-.2 .4 .1"/>
<body pos="0 0 .1" euler="0 0 120"><freejoint/><geom type="box" size=".06 .06 .01" mass="2" pos=".02 0 0"/>
  <geom size=".02" pos=".1 0 -.03" condim="1" priority="1"/>
  <body pos="0 .1 0"><joint name="l" axis="0 1 0" damping=".01" armature=".002"/><geom size=".05" mass=".1"/></body>
  <body pos="0 -.1 0"><joint name="r" axis="0 -1 0" damping=".01" armature=".002"/><geom size=".05" mass=".1"/></body>
  <body pos="0 0 .05"><joint name="mast"/><geom size=".01"/></body>
</body></worldbody>
<tendon><fixed name="a"><joint joint="l" coef="1"/><joint joint="r" coef="1"/></fixed>
<fixed name="b"><joint joint="l" coef="1"/><joint joint="r" coef="-1"/></fixed></tendon>
<actuator><motor tendon="a" gear=".3" ctrlrange="-1 1"/><motor tendon="b" ctrlrange="-1 1"/></actuator>
</mujoco>"""  # noqa: E501


def create_mjcf_robot(directory, file, left, right, limits=(3, 5)):
    (path := directory / "robot.yaml").write_text(
        f"max_yaw_rate: {limits[0]}\nmax_yaw_accel: {limits[1]}\n"
        f"mjcf: {{file: '{file}', left_wheel: {left}, right_wheel: {right}}}"
    )
    return Robot.load(path)


def create_rover(directory, old="", new="", left="l", right="r"):
    (directory / "rover.xml").write_text(ROVER.replace(old, new))
    return create_mjcf_robot(directory, "rover.xml", left, right)


def create_fitted_robot(rate=3, **model):
    model = {"gain": 1, "lag_s": 0.05, "delay_s": 0.05} | model
    return Robot(max_yaw_rate=rate, max_yaw_accel=5, model=TurningModel(**model))


def measure_rates(plant, command, period_count=30, **condition):
    """The true mean yaw rate in each period of a held command."""
    condition = Condition(**condition)
    readings = [plant.reset(condition, 0)]
    readings += [plant.step(command, condition.speed) for _ in range(period_count)]
    return np.diff(np.unwrap([reading.true_position for reading in readings])) / 0.05


@pytest.fixture(scope="module")
def car():
    return create_plant(Robot.load())


@pytest.fixture(params=["car", "fitted", "rover"])
def plant(request, car, tmp_path):
    if request.param == "car":
        return car
    return create_plant(
        create_fitted_robot() if request.param == "fitted" else create_rover(tmp_path)
    )


@pytest.mark.parametrize("command", [0.05, -0.5, 3.0])
def test_a_plant_follows_its_command_with_one_period_of_delay(plant, command):
    turning = measure_rates(plant, command) / command
    assert turning[0] == pytest.approx(0, abs=1e-3)
    assert turning[1] > 0.01
    assert turning[-1] == pytest.approx(1, abs=0.05)


def test_a_plant_drives_forward_and_drifts_by_the_mismatch(plant):
    heading = plant.reset(Condition(), 0).true_position
    assert measure_rates(plant, 0, 40, speed=0.3, mismatch=0.015)[-1] == pytest.approx(
        0.015, rel=0.15
    )
    expected = (0.6 * math.cos(heading), 0.6 * math.sin(heading), 0.3)
    assert plant.get_odometry() == pytest.approx(expected, abs=0.02)


def test_a_reset_clears_all_state_and_the_seed_determines_the_noise(plant):
    def simulate_episode(seed):
        first = plant.reset(Condition(0.5, 0.2, 0.01), seed)
        return np.array([first, *(plant.step(math.sin(k / 9), 0.2) for k in range(200))])

    first = simulate_episode(1)
    measure_rates(plant, 3, load=-1)
    assert np.array_equal(simulate_episode(1), first)
    noise = (simulate_episode(2) - first).std(axis=0) / math.sqrt(2)
    assert noise == pytest.approx([0.001, 0.01, 0, 0], rel=0.2)


@pytest.mark.parametrize(("load", "mass", "accel"), [(-1, 8.25, 6.1), (0, 11, 5), (1, 13.75, 4.3)])
def test_the_cars_payload_is_real_mass(car, load, mass, accel):
    assert np.diff(measure_rates(car, 3, load=load))[4] / 0.05 == pytest.approx(accel, abs=0.1)
    assert car.model.body_mass.sum() == pytest.approx(mass)
    assert car.data.ncon == 4


def test_a_fifth_of_the_cars_timestep_gives_the_same_step_test(tmp_path):
    text = CAR_FILE.with_suffix(".xml").read_text()
    (tmp_path / "fine.xml").write_text(text.replace('timestep="0.025"', 'timestep="0.005"'))
    coarse, fine = Robot.load(), create_mjcf_robot(tmp_path, "fine.xml", "rear_left", "rear_right")
    controller = Braking(select_default_gains(coarse).braking, coarse)
    expected, actual = score(controller, fine), score(controller, coarse)
    assert actual.settling_s != expected.settling_s
    assert actual.settling_s == pytest.approx(expected.settling_s, rel=0.002)
    assert actual.overshoot_pct == pytest.approx(expected.overshoot_pct, abs=0.1)


@given(st.floats(0.02, 1), st.floats(0.5, 50), st.floats(-3, 3), st.floats(-3, 3))
def test_the_turning_model_solves_its_equation(lag, accel, rate, target):
    actual = advance_turning(Turning(1, lag, 0, accel_limit=accel), rate, target, 0.2)
    turn, dt = 0.0, 1e-4
    for _ in range(2000):
        rate += dt * min(max((target - rate) / lag, -accel), accel)
        turn += dt * rate
    assert actual == pytest.approx((turn, rate), abs=5e-3)


@pytest.mark.parametrize("delay", [0, 0.02, 0.05, 0.135, 0.15])
def test_a_fitted_delay_need_not_be_whole_periods(delay):
    headings = (
        np.cumsum(measure_rates(create_plant(create_fitted_robot(lag_s=0, delay_s=delay)), 1.0, 6))
        * 0.05
    )
    assert headings == pytest.approx(np.maximum(0.05 * np.arange(1, 7) - delay, 0), abs=1e-5)


def test_a_fitted_plant_has_its_dead_band_limit_and_uncertainty():
    uncertainty = Uncertainty(gain=0.1)
    plant = create_plant(
        create_fitted_robot(gain=0.8, dead_band=0.1, rate_limit=2, uncertainty=uncertainty)
    )
    assert [measure_rates(plant, u)[-1] for u in (0.09, 1, -3)] == pytest.approx([0, 0.8, -2])
    assert [measure_rates(plant, 1, load=load)[-1] for load in (-1, 1)] == pytest.approx([0.7, 0.9])


def test_the_step_test_has_every_step_under_every_condition():
    cases = create_step_trials(Robot.load())
    assert len({(trial.step, trial.condition) for trial in cases}) == len(cases) == 36
    assert {trial.hold_s for trial in cases} == {4.0}
    assert {trial.condition for trial in cases} == {
        Condition(),
        Condition(-1, 0.3, -0.015),
        Condition(1, 0.3, 0.015),
    }
    assert not {trial.seed for trial in cases} & {
        trial.seed for trial in create_step_trials(Robot.load(), 1)
    }
    assert compute_hold_s(create_fitted_robot(rate=0.5)) > 1 + math.radians(170) / 0.5
    with pytest.raises(InputError, match="too slow"):
        create_step_trials(create_fitted_robot(rate=0.001))


@pytest.mark.parametrize(
    "robot",
    [
        Robot.load(),
        create_fitted_robot(rate=0.5, gain=1.5, lag_s=0.3, delay_s=0.2),
        create_fitted_robot(gain=0.5),
    ],
)
def test_safe_gains_turn_any_robot_without_ringing(robot):
    gains, plant = compute_safe_gains(robot), create_plant(robot)
    for controller in (Pid(gains, robot), Braking(gains.braking, robot)):
        for step in (0.3, 3.0):
            response = run_trial(controller, plant, robot, Trial(step, Condition(), 0, 15))
            assert np.unwrap(response.value).max() < step + math.radians(1.5)
            assert response.value[-1] == pytest.approx(step, abs=math.radians(0.5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"left": "ll"}, "unknown hinge joint 'll': did you mean 'l'"),
        ({"left": "r"}, "named twice"),
        ({"left": "mast"}, "floor|axle"),
        ({"old": "<freejoint/>"}, "needs a <freejoint/>"),
        ({"old": '<geom type="plane" size="0 0 1"/>'}, "rest on a floor"),
        ({"old": '<motor tendon="b" ctrlrange="-1 1"/>'}, "cannot drive 'l' and 'r' separately"),
        ({"old": '<motor tendon="b"', "new": '<position tendon="b"'}, "<velocity> or a <motor>"),
        ({"old": "</mujoco>"}, "MuJoCo cannot load it"),
    ],
)
def test_an_unusable_mjcf_is_refused_with_the_reason(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        create_plant(create_rover(tmp_path, **change))


def test_a_robot_without_a_body_cannot_be_simulated(tmp_path):
    with pytest.raises(InputError, match="only limits"):
        create_plant(Robot(max_yaw_rate=1, max_yaw_accel=1))
    with pytest.raises(InputError, match="relative to the robot file"):
        create_plant(create_mjcf_robot(tmp_path, "missing.xml", "l", "r"))


def test_a_diverged_simulation_is_an_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warning to a file.
    plant = create_plant(create_rover(tmp_path))
    plant.data.xfrc_applied[1] = 1e30
    with pytest.raises(RunError, match="diverged"):
        plant.step(0, 0)


@pytest.mark.parametrize(
    ("file", "left", "right", "start"),
    [
        ("mujoco_car/car.xml", "left", "right", 0),
        ("andino/mjcf/scene.xml", "left_wheel_joint", "right_wheel_joint", -90),
    ],
)
def test_third_party_robots_hold_a_heading(outside_data, tmp_path, file, left, right, start):
    robot = create_mjcf_robot(tmp_path, outside_data / "robots" / file, left, right)
    trial = Trial(math.radians(-135), Condition(1, 0.3, 0.015), 0, 15)
    response = run_trial(Pid(compute_safe_gains(robot), robot), create_plant(robot), robot, trial)
    assert math.degrees(response.start) == pytest.approx(start, abs=0.1)
    assert response.value[-1] == pytest.approx(response.setpoint, abs=math.radians(1))
