"""`identify` names the cause of a bad log only if the log excludes the others."""

import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.control.robot_file import load_robot
from ddpg_control.errors import InputError
from ddpg_control.models.rigid import compute_load
from ddpg_control.recordings.joint_checks import find_position_jumps, relate_velocity
from ddpg_control.recordings.signals import Signal, SignalOptions
from ddpg_control.tuning.identify.output import plot_on_no_fit, write_robot
from ddpg_control.tuning.identify.procedure import identify_recording
from tests.support.joint_logs import DEFECTS, LIMITS, make_arm_log, make_joint_log, make_servo_log
from tests.support.joints import skip_variant_fit, write_csv

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
WHEEL = {"controls": "velocity", "range": None}


def build_limits(**changes):
    return JointRobot.parse({"joint": LIMITS["joint"] | changes}, "test")


@pytest.fixture(scope="module")
def rigid_joint():
    return make_joint_log(100, duration_s=15)


@pytest.fixture
def columns(rigid_joint):
    return rigid_joint[0]


@pytest.fixture
def fit_columns(tmp_path, monkeypatch):
    skip_variant_fit(monkeypatch)

    def fit_columns(columns, **changes):
        path = write_csv(tmp_path / "log.csv", columns)
        return identify_recording(path, SignalOptions(), "j0", build_limits(**changes))

    return fit_columns


@pytest.fixture
def get_error_message(fit_columns):
    def get_error_message(columns, **changes):
        with pytest.raises(InputError) as error:
            fit_columns(columns, **changes)
        return str(error.value).partition("no model can be fitted")[2]

    return get_error_message


def assert_recovers(result, expected):
    assert not result.fit_warnings
    assert {name: result.values[name] for name in expected} == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("defect", ["flexible", "backlash"])
def test_a_single_joint_gets_no_diagnosis(fit_columns, defect):
    columns, expected = make_joint_log(100 + DEFECTS.index(defect), defect, duration_s=12)
    result = fit_columns(columns)
    assert not result.fit_warnings and not result.findings and result.robot.is_load_known
    assert result.values["gravity"] == pytest.approx(expected["gravity"], rel=0.15)


def test_gravity_from_a_small_swing_is_unidentified_but_locally_accurate(fit_columns, tmp_path):
    columns, expected = make_joint_log(101, duration_s=12, amplitude=0.2, center=0.7)
    result = fit_columns(columns)
    write_robot(result, tmp_path / "robot.yaml")
    robot = load_robot(tmp_path / "robot.yaml")
    assert not result.fit_warnings and not robot.is_load_known and "gravity" in result.undetermined
    for position in robot.model.fitted_range:
        true_load = expected["gravity"] * math.sin(position)
        assert compute_load(JointSetup.from_robot(robot).model, position) == pytest.approx(
            true_load, abs=0.1
        )


def test_a_small_swing_that_covers_the_range_identifies_the_load(fit_columns):
    columns, _ = make_joint_log(100, duration_s=12, amplitude=0.2)
    position = columns["j0_position"]
    assert fit_columns(columns, range=[position.min(), position.max()]).robot.is_load_known


def test_coupling_is_a_poor_fit_that_names_the_other_joint_if_it_was_recorded(fit_columns):
    columns = make_arm_log(100, is_vertical=False, duration_s=12)
    assert "coupling to j1_position" in fit_columns(columns).fit_warnings[0]
    del columns["j1_position"]
    assert "coupling to another moving link, or an external" in fit_columns(columns).fit_warnings[0]


def test_a_vertical_axis_in_a_moving_arm_has_no_gravity(fit_columns):
    result = fit_columns(make_arm_log(100, is_vertical=True, duration_s=12, cycle_s=4.0))
    assert result.values["gravity"] == 0 and "gravity" not in result.headline


@pytest.mark.parametrize(
    ("seed", "amplitude", "scale", "changes"),
    [
        (100, 1.2, 1, {}),
        (101, 0.15, 1, {}),
        (102, 1.2, math.degrees(1), {}),
        (103, 1.2, 4096 / math.tau, {"command": "velocity"}),
        (104, 0.3, 1, {"unit": "m"}),
    ],
)
def test_position_commands_are_recognised_from_the_data(
    get_error_message, seed, amplitude, scale, changes
):
    columns = make_servo_log(seed, amplitude=amplitude)
    columns["j0_command"] = scale * columns["j0_command"]
    assert "position commands" in get_error_message(columns, **changes)


def test_the_unit_of_the_commands_is_named(fit_columns, columns):
    result = fit_columns(columns | {"j0_command": 1000 * columns["j0_command"]})
    assert "the log had mN·m" in result.headline and result.fit_warnings
    assert "the limit had mN·m" in fit_columns(columns, max_command=9000).headline


def test_reversal_is_advised_only_for_a_negated_command(get_error_message, columns):
    command = columns["j0_command"]
    assert "reverse one of them" in get_error_message(columns | {"j0_command": -command})
    counts = np.round(100 * command)
    for recorded, cause in [
        (counts % 2**16, "read as unsigned.*value − 65536"),
        (abs(counts) + 1024 * (counts < 0), "read as unsigned.*1024 − value"),
        (abs(counts), "never negative"),
        (np.roll(counts, 40), r"0\.4\d s after its effect"),
    ]:
        message = get_error_message(columns | {"j0_command": recorded}, max_command=900)
        assert re.search(cause, message) and "reverse" not in message


def test_an_effort_that_a_load_keeps_positive_is_not_unsigned(fit_columns):
    columns, _ = make_joint_log(101, duration_s=12, amplitude=0.5, center=1.5)
    command = columns["j0_command"]
    counts = np.round(command * 256 / np.median(command))
    assert counts.min() >= 0
    assert not fit_columns(columns | {"j0_command": counts}, max_command=900).fit_warnings


def test_a_controller_that_resists_a_push_is_not_a_reversed_drive(fit_columns):
    columns, _ = make_joint_log(100, duration_s=12, amplitude=0, has_gravity=False, push=6)
    try:
        verdict = fit_columns(columns).headline
    except InputError as error:
        verdict = str(error).partition("no model can be fitted")[2]
    assert "Good" not in verdict and "reverse" not in verdict and "position commands" not in verdict


@pytest.mark.parametrize("pause_s", [48.0, 1.7e9])
def test_segments_separated_by_gaps_are_fitted(fit_columns, rigid_joint, pause_s):
    columns, expected = rigid_joint
    indices = np.r_[1000:1500, 0:500, 500:1000]
    time = columns["time"] + pause_s * (np.arange(1500) >= 500) + 30 * (np.arange(1500) >= 1000)
    reordered = {name: values[indices] for name, values in columns.items()}
    result = fit_columns(reordered | {"time": time})
    assert_recovers(result, expected)


@pytest.mark.parametrize(
    ("numerator", "denominator", "cause"),
    [
        ([1 / math.tau], [1], "in turns/s"),
        ([-1], [1], "opposite signs"),
        ([0.1], [1, -0.9], "filtered"),
    ],
)
def test_a_velocity_that_disagrees_is_not_used(
    fit_columns, rigid_joint, numerator, denominator, cause
):
    columns, expected = rigid_joint
    velocity = lfilter(numerator, denominator, columns["j0_velocity"])
    result = fit_columns(columns | {"j0_velocity": velocity}, **WHEEL)
    assert_recovers(result, expected)
    assert result.robot.model.velocity_from_position and result.values["delay_s"] < 0.015
    assert any("j0_velocity" in finding and cause in finding for finding in result.findings)


def test_a_faulty_position_is_diagnosed(fit_columns, get_error_message, columns):
    position, count = columns["j0_position"], math.tau / 4096
    result = fit_columns(columns | {"j0_position": position / math.tau})
    assert "j0_position is in turns" in result.fit_warnings[0]
    unsigned = np.round(position / count) % 2**15 * count
    assert re.search(
        r"j0_position jumps.*2\^15", get_error_message(columns | {"j0_position": unsigned})
    )


@pytest.mark.parametrize("name", ["j0_command", "j0_position"])
@pytest.mark.parametrize("scale", [1e-308, 1e300])
def test_unphysical_magnitudes_get_one_message(fit_columns, columns, tmp_path, name, scale):
    with (
        pytest.raises(InputError, match=f"largest value of {name} is"),
        plot_on_no_fit(tmp_path / "refusal.html"),
    ):
        fit_columns(columns | {name: scale * columns[name]})


@settings(max_examples=10, derandomize=True, deadline=None)
@given(
    scale=st.floats(1e-3, 1e3),
    lag_s=st.floats(0, 0.2),
    spacing_s=st.sampled_from([0.002, 0.01, 0.04]),
    frequency=st.floats(1, 6),
)
def test_the_scale_and_lag_of_a_velocity_are_recovered(scale, lag_s, spacing_s, frequency):
    time = np.arange(0, 8, spacing_s)
    position = Signal("q", time, np.sin(frequency * time) + 0.1 * np.sin(9 * time), {})
    values = scale * (
        frequency * np.cos(frequency * (time - lag_s)) + 0.9 * np.cos(9 * (time - lag_s))
    )
    relation = relate_velocity(position, Signal("v", time, values, {}), max_velocity=10)
    assert relation.scale == pytest.approx(scale, rel=0.03)
    assert relation.lag_s == pytest.approx(lag_s, abs=0.012)
    in_wrong_unit = position._replace(values=scale * position.values)
    assert not len(find_position_jumps(in_wrong_unit, max_velocity=10))


def test_public_arm_logs(outside_data):
    def fit_public_log(name, **choices):
        limits = build_limits(range=None, max_command=6, max_velocity=30)
        return identify_recording(
            outside_data / "arms" / name, SignalOptions(**choices), "j0", limits
        )

    pendulum = "double_pendulum/run_143339.csv"
    shoulder = fit_public_log(pendulum, value="pos_meas1", command="tau_con1")
    assert "coupling" in shoulder.fit_warnings[0] and "pos_meas2" in shoulder.fit_warnings[0]
    with pytest.raises(InputError, match="coupling to another link"):
        fit_public_log(pendulum, value="pos_meas2", command="tau_con2")
    with pytest.raises(InputError, match="position commands"):
        fit_public_log(
            "tiago_wrist/arm_6_step.csv", value="arm_6_position", command="arm_6_command"
        )
