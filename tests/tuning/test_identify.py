import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddpg_control.analysis.analyze import analyze_bag
from ddpg_control.control.excitation import create_excitation
from ddpg_control.control.robot import Robot, TurningModel
from ddpg_control.errors import InputError
from ddpg_control.recordings.signals import Signal, SignalOptions
from ddpg_control.sim.ground_robot import create_plant
from ddpg_control.sim.plant import Condition
from ddpg_control.tuning.identify.procedure import identify_recording
from ddpg_control.tuning.identify.turning.log import TurningLog
from tests.support.synthetic import create_rows, write_mcap

LIMITS = Robot(max_yaw_rate=2, max_yaw_accel=10)
BASE_MODEL = {"gain": 0.9, "lag_s": 0.15, "delay_s": 0.08}
COMMANDS = create_excitation(LIMITS, 0)
TIME = 0.05 * np.arange(len(COMMANDS))
IS_DISTURBED = (TIME > 20) & (TIME < 28)


def build_robot(**model):
    return LIMITS.model_copy(update={"model": TurningModel(**{**BASE_MODEL, **model})})


def simulate_robot(robot, commands=COMMANDS, speed=0):
    plant = create_plant(robot)
    readings = [plant.reset(Condition(), 0), *map(plant.step, commands, speed + 0 * commands)]
    heading, rate, *_ = np.transpose(readings[:-1])
    return np.unwrap(heading), rate


@pytest.fixture
def write_bag(tmp_path):
    def write(heading, rate=None, commands=COMMANDS, recorded=slice(None)):
        time = 0.05 * np.arange(len(heading))
        pairs = np.column_stack([time[: len(commands)], commands])[recorded]
        return write_mcap(
            tmp_path / "a.mcap", create_rows(time, heading, commands=pairs, rate=rate)
        )

    return write


@given(st.floats(0.1, 6), st.floats(0.1, 50), st.sampled_from([0.02, 0.05, 0.2]), st.integers(0, 9))
def test_excitation_respects_the_limits_and_ends_at_rest(rate, accel, period, seed):
    robot = Robot(max_yaw_rate=rate, max_yaw_accel=accel, period=period)
    commands = create_excitation(robot, seed)
    assert len(commands) == round(60 / period)
    assert 0 < np.abs(commands).max() <= rate
    assert np.abs(np.diff(commands)).max() <= robot.max_change + 1e-9
    assert commands[0] == commands[-1] == 0


@pytest.mark.parametrize("lag", [0.0, 2.0])
@pytest.mark.parametrize("accel", [None, 3])
def test_the_fit_simulates_the_same_robot_as_training(lag, accel):
    limits = {"rate_limit": 1.2, "accel_limit": accel, "dead_band": 0.05, "wheel_speed_limit": 0.4}
    robot = build_robot(lag_s=lag, **limits, track=0.3, slip=0.5, heading_noise=0)
    recorded = Signal("command", TIME, COMMANDS, {"speed": 0 * TIME + 0.25})
    log = TurningLog(TIME, simulate_robot(robot, speed=0.25)[0], 0 * TIME, recorded)
    assert (
        np.abs(log.compute_misfit(np.array([*robot.model.get_turning()[:6], 0.4, 0.3, 0.5]))).max()
        < 1e-4
    )


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"gain": 0.5, "lag_s": 0.4, "delay_s": 0.3},
        {"gain": 1.4, "rate_limit": 1.5},
        {"accel_limit": 2.0, "lag_s": 0.05},
        {"rate_limit": 1.2, "accel_limit": 3.0, "dead_band": 0.12, "heading_noise": 0.003},
    ],
)
def test_a_known_model_is_recovered(write_bag, parameters):
    expected = build_robot(**parameters).model
    result = identify_recording(
        write_bag(*simulate_robot(build_robot(**parameters))), SignalOptions(), "robot"
    )
    model = result.robot.model
    for name in ("gain", "lag_s", "delay_s", "dead_band"):
        assert getattr(model, name) == pytest.approx(getattr(expected, name), abs=0.03), name
    for name in ("rate_limit", "accel_limit"):
        assert (name in result.undetermined) == (name not in parameters)
        if name in parameters:
            assert getattr(model, name) == pytest.approx(parameters[name], rel=0.05)
    # The median over the slowest quartile, 300 samples, has a standard error of 9%.
    assert model.heading_noise == pytest.approx(expected.heading_noise, rel=0.25)
    assert result.robot.max_yaw_rate <= min(2, (expected.rate_limit or 9) / expected.gain * 1.02)


def test_a_command_timeout_is_detected(write_bag):
    commands = np.where(TIME % 4 < 2, np.sign(np.sin(TIME * np.pi / 4 + 0.01)), 0)
    result = identify_recording(
        write_bag(*simulate_robot(build_robot(), commands), commands, TIME % 4 < 1.52),
        SignalOptions(),
        "robot",
    )
    assert result.robot.model.gain == pytest.approx(0.9, abs=0.02)
    assert "stop about 0.5 s after" in result.findings[-1]


def test_the_holdout_set_includes_motion_if_the_log_ends_idle(write_bag):
    commands = np.append(COMMANDS, np.zeros(1200))
    result = identify_recording(
        write_bag(*simulate_robot(build_robot(), commands), commands), SignalOptions(), "robot"
    )
    assert 25 < result.trace.holdout_start_s < 45


HEADING = simulate_robot(build_robot())[0]
HEADING_CHANGES = np.diff(HEADING, prepend=0)


def assert_recovers_base_model(result, has_outliers=0):
    model = result.robot.model
    assert (model.gain, model.lag_s, model.delay_s) == pytest.approx((0.9, 0.15, 0.08), abs=0.012)
    assert not result.fit_warnings
    assert bool(result.trace.outliers) == bool(has_outliers)


@pytest.mark.parametrize(
    ("heading_changes", "commands", "pattern"),
    [
        (HEADING_CHANGES * ~IS_DISTURBED, COMMANDS, "held"),
        (HEADING_CHANGES + 0.06 * (abs(TIME - 24) < 0.5), COMMANDS, "pushed|bump"),
        (HEADING_CHANGES, COMMANDS * ~IS_DISTURBED, "pushed"),
        (HEADING_CHANGES * (abs(TIME - 30) > 18), COMMANDS, "held"),
    ],
)
def test_an_outlier_segment_is_excluded_and_reported(write_bag, heading_changes, commands, pattern):
    result = identify_recording(
        write_bag(np.cumsum(heading_changes), commands=commands), SignalOptions(), "robot"
    )
    assert_recovers_base_model(result, has_outliers=True)
    segments = result.to_json()["left_out"]
    assert all(10 < each["begin_s"] < each["end_s"] < 50 for each in segments)
    assert any(re.search(pattern, each["reason"]) for each in segments)


def test_an_odometry_reset_is_not_counted_as_rotation(write_bag):
    path = write_bag(HEADING + np.radians(30) * (TIME > 31), rate=np.gradient(HEADING, TIME))
    assert_recovers_base_model(result := identify_recording(path, SignalOptions(), "robot"))
    # The size includes one period's acceleration, which is at most 1.4°.
    assert re.search(r"jumps 1 time\(s\), by up to (29|30|31)°, at 31\.0 s", result.findings[0])
    assert analyze_bag(path).json_fields["net_turn_deg"] == pytest.approx(
        np.degrees(HEADING[-1]), abs=1
    )


def test_out_of_range_commands_are_reported_and_excluded(write_bag):
    path = write_bag(HEADING, commands=np.where(np.arange(len(TIME)) % 400 == 200, 94, COMMANDS))
    assert_recovers_base_model(
        result := identify_recording(path, SignalOptions(), "robot"), has_outliers=True
    )
    assert result.findings[0].startswith(
        "3 implausible command(s) on /cmd_vel, of up to 94 rad/s, at 10.0"
    )
    assert max(analyze_bag(path).overview[1].reference.values) <= 2


@pytest.mark.parametrize(
    ("terms", "max_speed"),
    [({"wheel_speed_limit": 0.21, "track": 0.16}, 0.2), ({"slip": 0.4}, 1.0)],
)
def test_speed_dependent_terms_do_not_bias_the_gain(tmp_path, terms, max_speed):
    speed = max_speed * np.select([TIME < 44, TIME < 52], [1, 0.5], 0)
    heading = simulate_robot(build_robot(gain=1, **terms), speed=speed)[0]
    header = "time,cmd_yaw_rate,cmd_speed,yaw"
    np.savetxt(tmp_path / "a.csv", np.c_[TIME, COMMANDS, speed, heading], "%f", ",", header=header)
    values = (result := identify_recording(tmp_path / "a.csv", SignalOptions(), "robot")).values
    assert {key: values[key] for key in terms} == pytest.approx(terms, rel=0.03)
    assert values["gain"] == pytest.approx(1, abs=0.02)
    assert "track" not in result.undetermined


@pytest.mark.parametrize("seed", range(4))
def test_one_speed_leaves_the_wheel_speed_limit_and_track_undetermined(tmp_path, seed):
    rng = np.random.default_rng(seed)
    commands = np.repeat(rng.uniform(-1.5, 1.5, 40) * (np.arange(40) % 4 > 0), 30)
    commands[TIME > 58.5] = 0.08  # One slow turn, within the wheel speed limit.
    heading = simulate_robot(
        build_robot(gain=1, wheel_speed_limit=0.21, track=0.16), commands, speed=0.2
    )[0]
    header, columns = "time,cmd_yaw_rate,cmd_speed,yaw", [TIME, commands, 0 * TIME + 0.2, heading]
    np.savetxt(tmp_path / "a.csv", np.transpose(columns), "%f", ",", header=header)
    result = identify_recording(tmp_path / "a.csv", SignalOptions(), "robot")
    assert result.values["wheel_speed_limit"] == pytest.approx(0.21, abs=0.005)
    assert {"wheel_speed_limit", "track"} <= set(result.undetermined)


def test_command_latency_jitter_is_not_an_outlier(write_bag):
    commands = np.sign(np.sin(TIME)) * (TIME > 1)
    executed = np.where(abs(TIME - 30) < 6, np.roll(commands, 3), commands)
    assert_recovers_base_model(
        identify_recording(
            write_bag(*simulate_robot(build_robot(), executed), commands), SignalOptions(), "robot"
        )
    )


@pytest.mark.parametrize(("lag_s", "turn_start_s"), [(0.15, 0), (1.0, 4)])
def test_rotation_before_the_first_command_is_excluded_as_unknown(write_bag, lag_s, turn_start_s):
    commands = np.where(TIME < 8, 1.0 * (turn_start_s <= TIME), COMMANDS)
    heading, rate = (values[40:] for values in simulate_robot(build_robot(lag_s=lag_s), commands))
    path = write_bag(heading, rate, commands[40:], slice(120, None))
    (start,) = identify_recording(path, SignalOptions(), "robot").trace.outliers
    assert start.reason == "it was turning from the start"
    assert start.end_s == pytest.approx(6 + max(1.5, 3 * lag_s), abs=1)


def test_one_turn_gives_a_fit(write_bag):
    commands = 1.0 * (abs(TIME[:400] - 2) < 1)
    result = identify_recording(
        write_bag(*simulate_robot(build_robot(), commands), commands), SignalOptions(), "robot"
    )
    assert result.robot.model.gain == pytest.approx(0.9, abs=0.03)


def test_a_constant_command_gives_an_uncertain_response_time(write_bag):
    commands = 0 * TIME + 0.5
    heading, rate = (values[200:] for values in simulate_robot(build_robot(), commands))
    result = identify_recording(write_bag(heading, rate, commands[200:]), SignalOptions(), "robot")
    assert "response time is known only" in result.headline


def test_a_poor_fit_is_reported_first_and_derates_the_limits(write_bag, quick_cli, tmp_path):
    traction = np.repeat(np.random.default_rng(0).uniform(0.2, 1.8, 60), 20)
    path = write_bag(np.cumsum(HEADING_CHANGES * traction))
    assert quick_cli("identify", path, "--out", "a.yaml").stdout.startswith("Poor fit: ")
    assert (tmp_path / "a.yaml").read_text().startswith("# Poor fit: ")
    robot = Robot.load(tmp_path / "a.yaml")
    assert robot.max_yaw_rate <= 1.05
    assert robot.model.uncertainty.gain >= 0.149 * robot.model.gain
    assert json.loads(quick_cli("identify", path, "--out", "b.yaml", "--json").stdout)["poor_fit"]


def test_given_limits_are_retained_and_the_time_range_is_applied(write_bag, quick_cli, tmp_path):
    (tmp_path / "limits.yaml").write_text("{max_yaw_rate: 1.1, max_yaw_accel: 2, period: 0.02}")
    path = write_bag(np.cumsum(HEADING_CHANGES * np.where(TIME < 36, 1, 0.5)))
    quick_cli("identify", path, "--robot", "limits.yaml", "--from", "37", "--to", "59")
    robot = Robot.load(tmp_path / "robot.yaml")
    assert (robot.max_yaw_rate, robot.max_yaw_accel, robot.period) == (1.1, 2, 0.02)
    assert robot.model.gain == pytest.approx(0.45, abs=0.01)


def generate_unfittable_cases():
    rng = np.random.default_rng(0)
    yield "never turned: the commands on /cmd_vel", 0 * HEADING, 0 * COMMANDS
    yield "was stuck, or /odom is frozen", rng.normal(0, 0.001, len(TIME)), COMMANDS
    yield "from 0.0 to 60.0 s with hardly a command", HEADING, 0 * COMMANDS
    yield "against the commands", -HEADING, COMMANDS
    yield "/odom does not follow the commands", rng.normal(0, 0.02, len(TIME)).cumsum(), COMMANDS
    yield "no velocity commands", HEADING, COMMANDS[:0]
    yield "3 s are needed", HEADING[:50], COMMANDS[:50]


@pytest.mark.parametrize(("pattern", "heading", "commands"), list(generate_unfittable_cases()))
def test_an_unfittable_recording_is_rejected(write_bag, pattern, heading, commands):
    with pytest.raises(InputError, match=pattern):
        identify_recording(write_bag(heading, commands=commands), SignalOptions(), "robot")


def test_the_cli_identifies_the_cars_limits(write_bag, cli, quick_cli, tmp_path):
    assert (
        "stuck" in quick_cli("identify", write_bag(0 * TIME), "--out", "car.yaml", status=2).stderr
    )
    assert [path.name for path in tmp_path.glob("car*")] == ["car.fit.html"]
    assert "<svg" in (tmp_path / "car.fit.html").read_text()
    commands = create_excitation(Robot.load(), 1)
    path = write_bag(*simulate_robot(Robot.load(), commands), commands)
    result = json.loads(cli("identify", path, "--out", "car.yaml", "--json").stdout)
    robot = Robot.load(tmp_path / "car.yaml")
    assert result["holdout_error_deg"] < 0.3
    assert result["gain"] == robot.model.gain == pytest.approx(1, abs=0.02)
    assert (robot.max_yaw_rate, robot.max_yaw_accel) == pytest.approx((3, 5), rel=0.07)
    assert "<svg" in (tmp_path / "car.fit.html").read_text()
    assert "already exists" in quick_cli("identify", path, "--out", "car.yaml", status=2).stderr
