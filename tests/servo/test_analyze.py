"""`analyze` attributes each joint's error to the effect that the joint was simulated with."""

import json

import numpy as np
import pytest

from ddpg_control.control.robot_file import load_robot
from ddpg_control.errors import InputError
from tests.support.servo_logs import (
    COMMANDS,
    PERIOD,
    POSITIONS,
    TIME,
    name_columns,
    write_arm_table,
    write_table,
)

NAMES = "lagging", "sagging", "sticking", "loose<b>"
LAGS_S = np.array([0.15, 0.04, 0.04, 0.04])
SAGS, DEAD_BANDS, BACKLASHES = np.diag([0, 0.08, 0.05, 0.1])[1:]


def simulate_servos(step_count, substep_count=10):
    """First-order servos on a finer clock than the model's, with one encoder tick of 1 mrad."""
    frequencies = np.random.default_rng(0).uniform(0.5, 4, (3, 1, 4))
    commands = 0.25 * np.sin(frequencies * PERIOD * np.arange(step_count)[:, None]).sum(axis=0)
    position, target, positions = -SAGS, np.zeros(4), []
    for command in commands:
        positions.append(position)
        target = np.clip(target, command - BACKLASHES / 2, command + BACKLASHES / 2)
        for _ in range(substep_count):
            error = target - position - SAGS * np.cos(position)
            error -= np.clip(error, -DEAD_BANDS, DEAD_BANDS)
            position = position + error * PERIOD / substep_count / LAGS_S
    return commands, np.round(positions, 3)


def test_each_effect_is_found_on_its_own_joint(tmp_path, quick_cli):
    commands, positions = simulate_servos(1000)
    write_arm_table(tmp_path / "my log.csv", commands, positions, NAMES)
    result = json.loads(quick_cli("analyze", "my log.csv", "--json", "--out", "out").stdout)
    joints = [result["joints"][name] for name in NAMES]
    assert [joint["main_cause"] for joint in joints] == ["lag", "sag", "dead_band", "backlash"]
    true_errors = np.sqrt(np.mean((commands - positions) ** 2, axis=0))
    assert [joint["rms_error"] for joint in joints] == pytest.approx(true_errors)
    assert [joint["lag_s"] for joint in joints] == pytest.approx(LAGS_S + PERIOD / 2, abs=0.01)
    assert [joint["dead_band"] for joint in joints] == pytest.approx(DEAD_BANDS, abs=0.01)
    assert [joint["backlash"] for joint in joints] == pytest.approx(BACKLASHES, abs=0.02)
    for joint in joints:
        assert sum(cause["fraction"] for cause in joint["causes"].values()) == pytest.approx(1)
        assert abs(joint["causes"]["other"]["fraction"]) < 0.05
    assert result["next_step"].endswith("ddpg-control autotune 'my log.csv' --out tuned")
    page = (tmp_path / "out/report.html").read_text()
    assert "loose&lt;b&gt;: error (mrad)" in page and "<b>" not in page


def test_short_log_gives_the_error_from_the_reference_without_causes(tmp_path, quick_cli):
    columns = name_columns("{name}_command", COMMANDS) | name_columns("{name}_position", POSITIONS)
    columns |= name_columns("{name}_reference", POSITIONS + 0.002)
    output = quick_cli("analyze", write_table(tmp_path / "a.csv", {"t": TIME, **columns})).stdout
    assert "largest RMS error, 2.0 mrad" in output and "Servo error" in output
    assert "not split by cause" in output and "record a minute" in output


def test_one_joint_with_a_setpoint_also_gets_the_single_axis_report(tmp_path, quick_cli):
    commands, positions = simulate_servos(700)
    columns = {"t": PERIOD * np.arange(700), "goal": commands[:, 0], "position": positions[:, 0]}
    result = json.loads(
        quick_cli("analyze", write_table(tmp_path / "a.csv", columns), "--json").stdout
    )
    assert result["runs"][0]["tracking"]
    assert result["joints"]["joint_1"]["main_cause"] == "lag"


def test_position_command_of_a_single_joint_names_the_arm_form(tmp_path):
    (path := tmp_path / "a.yaml").write_text("joint: {name: a, command: position, max_velocity: 1}")
    with pytest.raises(InputError, match="described as an arm, as in `joints"):
        load_robot(path)
