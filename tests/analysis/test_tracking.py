"""Moving setpoints, recordings without a setpoint, and loops other than the heading."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddpg_control.analysis.analyze import analyze_bag, to_json
from ddpg_control.analysis.tracking import measure_tracking
from ddpg_control.analysis.verdict import judge_runs
from ddpg_control.control.axis import wrap_angle
from tests.support.synthetic import create_rows, create_step_rows, write_mcap
from tests.tuning.test_identify import COMMANDS, HEADING
from tests.tuning.test_identify import TIME as MINUTE

TIME = np.arange(0, 30, 0.02)


@pytest.fixture
def analyze(tmp_path):
    return lambda rows, name="a": analyze_bag(write_mcap(tmp_path / f"{name}.mcap", rows))


@given(st.floats(-0.2, 0.6), st.floats(2, 10), st.floats(0.1, 4))
def test_delayed_sine_gives_expected_lag_and_error(lag, period, size):
    setpoint, value = (size * np.sin(2 * np.pi * (TIME - shift) / period) for shift in (0, lag))
    tracking = measure_tracking(
        TIME, wrap_angle(setpoint), wrap_angle(value), scored=(TIME > 1) & (TIME < 29)
    )
    assert tracking.lag_s == pytest.approx(lag, abs=0.002)
    assert tracking.rms_error == pytest.approx(
        np.std(wrap_angle(setpoint - value)), rel=0.08, abs=1e-9
    )
    assert tracking.rms_error_after_lag < 0.01 * size


def create_sine_scene(lag, hertz=10, size=0.5, decimals=9):
    setpoint_times = np.arange(0, 27, 1 / hertz)
    setpoints = zip(setpoint_times, (size * np.sin(setpoint_times)).round(decimals), strict=True)
    return create_rows(TIME, size * np.sin(np.minimum(TIME - lag, setpoint_times[-1])), setpoints)


@pytest.mark.parametrize(("hertz", "decimals"), [(10, 9), (10, 2), (4, 9), (2, 9)])
def test_a_sine_gives_tracking_and_no_steps(analyze, hertz, decimals):
    (run,) = to_json([analyze(create_sine_scene(0.3, hertz, decimals=decimals))])["runs"]
    assert (run["steps"], run["findings"]) == ([], [])
    assert run["tracking"]["lag_s"] == pytest.approx(0.3, abs=0.02)
    assert run["tracking"]["rms_error"] == pytest.approx(0.5 * 2**0.5 * np.sin(0.15), rel=0.06)


def test_ramp_lag_across_wrap_equals_error_over_rate(analyze):
    run = analyze(
        create_rows(
            TIME, 0.5 * (TIME - 0.4), zip(TIME[::5], wrap_angle(TIME[::5] / 2), strict=True)
        )
    )
    assert run.tracking[:2] == pytest.approx((0.2, 0.4), abs=0.005)


def test_steps_are_not_detected_as_path(analyze):
    assert to_json([analyze(create_step_rows([30, -30] * 4))])["runs"][0]["tracking"] is None
    assert len(analyze(create_step_rows([10] * 8, lag=0.05, hold=1)).steps) == 8
    assert len(analyze(create_step_rows([30, -30] * 4, lag=0.6, hold=1)).steps) == 8


@pytest.mark.parametrize(
    ("other", "expected_prefix"),
    [
        ({"lag": 0.4}, "a.mcap wins"),
        ({"lag": 0.21}, "Too close"),
        ({"lag": 0.2, "size": 1}, "No verdict"),
    ],
)
def test_tracking_error_determines_verdict(analyze, other, expected_prefix):
    assert judge_runs(
        [analyze(create_sine_scene(**other), "b"), analyze(create_sine_scene(0.2))]
    ).sentence.startswith(expected_prefix)


def test_a_drive_with_no_setpoint_gives_gain_and_lag(quick_cli, tmp_path):
    write_mcap(tmp_path / "a.mcap", create_rows(MINUTE, HEADING, commands=np.c_[MINUTE, COMMANDS]))
    result = json.loads(quick_cli("analyze", "a.mcap", "--json", "--out", "out").stdout)
    response = result["runs"][0]["response"]
    assert (response["gain"], response["lag_s"]) == pytest.approx((0.9, 0.23), abs=0.015)
    assert "times its command, 0.23 s late" in result["verdict"]
    page = (tmp_path / "out" / "report.html").read_text()
    assert ">command<" in page
    assert "Step responses" not in page


def test_gain_is_estimated_despite_long_blockage(analyze):
    run = analyze(
        create_rows(
            MINUTE, np.append(HEADING[:400], [HEADING[400]] * 800), commands=np.c_[MINUTE, COMMANDS]
        )
    )
    assert run.json_fields["response"]["gain"] == pytest.approx(0.9, abs=0.02)
    assert "at times stands still" in run.command_response


@pytest.mark.parametrize("unit", [0.001, 0.15, 500])
@pytest.mark.parametrize("options", [(), ("--value", "position", "--setpoint", "target")])
def test_any_value_is_measured_in_its_own_unit(quick_cli, tmp_path, unit, options):
    begins, sizes = np.array([2, 10, 20]), unit * np.array([10, -4, 7])
    elapsed = TIME - begins[:, None]
    columns = [TIME, sizes @ (elapsed >= 0), sizes @ -np.expm1(-elapsed.clip(0) / 0.3), 0 * TIME]
    header = "time,target,position,current"
    np.savetxt(tmp_path / "a.csv", np.transpose(columns), delimiter=",", header=header)
    (run,) = json.loads(quick_cli("analyze", "a.csv", *options, "--json", "--out", "out").stdout)[
        "runs"
    ]
    assert [step["size_units"] for step in run["steps"]] == pytest.approx(sizes)
    assert [step["settling_s"] for step in run["steps"]] == pytest.approx([1.174] * 3, abs=0.01)
    assert run["summary"]["within_tolerances"]
    labels = sorted(map(float, run["summary"]["settling_by_step_s"]))
    assert labels == pytest.approx(sorted(np.abs(sizes)), rel=0.05)


def test_each_controller_in_a_bag_has_its_own_tracking(analyze):
    lag, setpoint_times = np.where(TIME < 12.5, 0.4, 0.1), np.arange(0, 8 * np.pi, 0.1)
    guard = [(0, "pid"), (12.5, "ddpg")]
    heading, setpoints = (
        0.5 * np.sin(TIME - lag),
        np.c_[setpoint_times, 0.5 * np.sin(setpoint_times)],
    )
    result = to_json([analyze(create_rows(TIME, heading, setpoints, guard=guard))])
    lags = {
        controller: tracking["lag_s"]
        for controller, tracking in result["runs"][0]["tracking_by_controller"].items()
    }
    assert lags == pytest.approx({"pid": 0.4, "ddpg": 0.1}, abs=0.02)
    assert result["verdict"].startswith("a.mcap (DDPG policy) wins")
