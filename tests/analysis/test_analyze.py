import json

import numpy as np
import pytest

from ddpg_control.analysis.analyze import analyze_bag, split_by_controller
from ddpg_control.analysis.requirements import apply_tolerances
from ddpg_control.analysis.verdict import judge_runs
from ddpg_control.control.tolerances import ToleranceSettings
from ddpg_control.errors import InputError
from ddpg_control.recordings.signals import SignalOptions
from tests.support.synthetic import (
    EPOCH,
    create_imu,
    create_message,
    create_rows,
    create_scalar,
    create_step_rows,
    create_twist,
    to_quaternion,
    write_mcap,
)

TIME = np.arange(221) * 0.05
DECAY = 1 + np.exp(-np.maximum(TIME - 1, 0))


@pytest.fixture
def analyze(tmp_path):
    return lambda rows, **topics: analyze_bag(
        write_mcap(tmp_path / "a.mcap", rows), SignalOptions(**topics)
    )


def rename_topics(rows, **names):
    return [(names.get(topic.split("/")[-1], topic), *rest) for topic, *rest in rows]


@pytest.mark.parametrize(
    ("stamps", "speed", "clock"),
    [
        (EPOCH + TIME, 1, "header stamps of /odom"),
        (0 * TIME, 1, "log time, since on /odom header stamps are all zero"),
        (EPOCH + TIME + 0.2, 1, "+0.20 s from log time"),
        (TIME, 1, "(simulated) time"),
        (TIME + 7, 5, "(simulated) time"),
        (TIME % 3, 1, "header stamps jump"),
        (EPOCH + TIME + 500 * (TIME > 3), 1, "header stamps jump"),
    ],
)
def test_all_topics_use_one_clock(analyze, stamps, speed, clock):
    run = analyze(create_rows(TIME / speed, DECAY, [(0, 2), (1 / speed, 1)], stamps=stamps))
    (step,) = run.steps
    assert (step.rise_s, step.settling_s, step.overshoot_pct) == pytest.approx(
        (2.197, 3.912, 0), abs=2e-3
    )
    assert clock in run.facts["Clock"]


def test_commands_from_another_clock_are_shifted(analyze):
    commands = [
        ("/cmd_vel", t, create_twist(0.1 * (-1) ** k * (t > 10), t + 99))
        for k, t in enumerate(TIME)
    ]
    run = analyze(create_rows(TIME, DECAY, [(1, 1)]) + commands)
    assert run.steps[0].jitter == pytest.approx(0.1, rel=0.05)


def test_recorder_clock_reset_keeps_both_segments(analyze):
    run = analyze(create_step_rows([90, -90]) * 2)
    assert np.degrees([step.size for step in run.steps]) == pytest.approx([90, -90] * 2, abs=0.01)
    assert "Log time jumps back" in run.findings[0]


def test_interrupted_step_is_unsettled(analyze):
    run = analyze(create_rows(TIME, DECAY, [(1, 1.2), (2.6, 1)]))
    assert [step.settling_s is None for step in run.steps] == [True, False]
    assert run.steps[0].effective_settling_s >= 4


def test_repeated_cleared_and_streamed_setpoints(analyze):
    repeated = [(t, 1 + 2 * np.pi * (k % 2)) for k, t in enumerate(TIME[20:160])]
    streamed = [(t, t / 10) for t in TIME[180:200]]
    run = analyze(create_rows(TIME, DECAY, [*repeated, (8, np.nan), *streamed, (10, np.nan)]))
    assert [step.hold_s for step in run.steps] == pytest.approx([6.95])
    assert run.tracking.duration_s == pytest.approx(0.9, abs=0.06)
    run = analyze(create_rows(TIME, DECAY, [(0.9, 0), (1, 1)]))
    assert run.findings == ["1 setpoint(s) held for under 0.2 s are not steps."]


def test_a_command_sent_once_is_held(analyze):
    run = analyze(create_rows(TIME, DECAY, [(1, 1)], commands=[(1, -1.0), (1.5, 0.0)]))
    assert run.steps[0].jitter == 0


def test_rate_spike_at_wrap_is_reported_and_not_plotted(analyze):
    rate = np.where(np.arange(221) == 63, 123.0, 1.0)
    run = analyze(create_rows(TIME, TIME, rate=rate))
    assert run.findings == ["1 yaw-rate spike(s) on /odom, at 3.1 s; ignored."]
    assert max(run.overview[1].values) == 1
    assert run.json_fields["net_turn_deg"] == pytest.approx(np.degrees(11))


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({"time": TIME + 2 * (TIME > 5)}, "1 gap(s) on /odom of up to 2.05 s, at 5.0 s"),
        ({"heading": 0.5 * np.minimum(TIME, 5)}, "frozen while its gyro turns, from 5.0 s"),
        ({"heading": 0.5 * TIME + 2 * (TIME > 5)}, "jumps 1 time(s)"),
        ({"rate": 0 * TIME - 0.5}, "opposite sign"),
        ({"commands": [(0, -0.5)]}, "turns against the commands"),
        ({"setpoints": [(1, 90)]}, "look like degrees"),
    ],
)
def test_sensor_faults_are_findings(analyze, options, expected_text):
    run = analyze(
        create_rows(**{"time": TIME, "heading": 0.5 * TIME, "rate": 0 * TIME + 0.5, **options})
    )
    (finding,) = run.findings
    assert expected_text in finding


@pytest.mark.parametrize(("scale", "covariance"), [(0, 0), (0, -1), (1, -1), (np.nan, 0)])
def test_imu_without_orientation_is_not_a_heading_source(analyze, scale, covariance):
    sensor_message = create_imu(1, scale * to_quaternion(0.5))
    sensor_message.orientation_covariance[0] = covariance
    rows = [("/imu", timestamp, sensor_message) for timestamp in range(5)]
    with pytest.raises(InputError, match=r"(?s)/imu has no valid orientation.*/Imu\): 5"):
        analyze(rows)
    assert analyze(rows + create_rows(TIME, TIME)).json_fields["heading_topic"] == "/odom"


def test_topics_are_selected_by_type_or_name(analyze):
    rows = rename_topics(
        create_step_rows([90], commands=[(0, 0.0)]), odom="/r/a", setpoint="/r/b", cmd_vel="/r/c"
    )
    rows += [("/v", timestamp, create_scalar(12.6 - timestamp / 100)) for timestamp in range(5)]
    rows += [
        ("/q/c", 0, create_twist(0.0)),
        *rename_topics(create_rows(TIME, TIME), odom="/r/other"),
    ]
    run = analyze(rows)
    topics = [run.json_fields[f"{role}_topic"] for role in ("heading", "setpoint", "command")]
    assert topics == ["/r/a", "/r/b", "/r/c"]
    assert "--value: /r/other" in run.findings[0]
    assert analyze(rows, value="r/other").json_fields["heading_topic"] == "/r/other"
    with pytest.raises(InputError, match=r"(?s)no heading data on '/r/b'.*/r/other"):
        analyze(rows, value="/r/b")


def test_a_takeover_and_the_steps_after_it_count_against_the_policy(analyze):
    guard = [(0, "idle"), (1.01, "ddpg"), (6, "pid: takeover: the error grows")]
    run = analyze(create_step_rows([90, -90, 90], guard=guard))
    assert run.controller == "ddpg"
    assert [step.takeover for step in run.steps] == ["", "the error grows", "the error grows"]
    assert "was taken over in 2 of 3 steps" in judge_runs([run]).notes[0]


def test_a_step_ends_when_the_guard_shuts_down(analyze):
    run = analyze(
        create_rows(
            TIME, np.where(TIME > 8.01, 0, DECAY), [(1, 1)], guard=[(8, "stopped: shutting down")]
        )
    )
    assert (run.steps[0].hold_s, run.steps[0].settling_s) == pytest.approx((7, 3.912), abs=2e-3)


def test_a_switch_within_one_bag_is_a_comparison(analyze):
    lags, guard = [0.4] * 4 + [0.2] * 4, [(0, "pid"), (17, "ddpg")]
    run = analyze(create_step_rows([90, -90] * 4, lags, guard=guard))
    assert judge_runs(split_by_controller([run])).winner.controller == "ddpg"


@pytest.mark.parametrize(
    ("noise", "true_pct", "is_violated"),
    [(0.003, 0, False), (0.001, 1.9, False), (0.001, 3, True), (0, 2.1, True)],
)
def test_sensor_noise_neither_causes_nor_hides_overshoot_fault(
    analyze, noise, true_pct, is_violated
):
    time, sizes = np.arange(0, 25, 0.05), np.radians([10, -10] * 3)
    begins = 1 + 4 * np.arange(len(sizes))
    shape = ([0, 0.5, 1.2, 1.6], [0, 1 + true_pct / 100, 1 + true_pct / 100, 1])
    heading = sizes @ np.interp(time - begins[:, None], *shape)
    heading += np.random.default_rng(0).normal(0, noise, len(time))
    run = analyze(create_rows(time, heading, zip(begins, sizes.cumsum(), strict=True)))
    (run,) = apply_tolerances([run], overrides=ToleranceSettings(overshoot_pct=2))
    assert run.summary.overshoot_pct > 2
    assert run.responses[0].noise == pytest.approx(noise, rel=0.3, abs=1e-9)
    assert any("overshoots" in fault for fault in run.summary.faults) == is_violated


def test_analyze_command_writes_json_and_report(cli, quick_cli, tmp_path):
    for name, lag in (("slow", 0.4), ("quick", 0.2)):
        rows = rename_topics(create_step_rows([20, -90, 170], lag), odom="/<b>\x1b[31m")
        write_mcap(tmp_path / name / "bag" / "a.mcap", rows)
    result = json.loads(
        quick_cli("analyze", "slow/bag", "quick/bag", "--json", "--out", "out").stdout
    )
    assert [step["size_deg"] for step in result["runs"][0]["steps"]] == pytest.approx(
        [20, -90, 170], abs=0.02
    )
    assert result["verdict"].startswith("quick/bag wins")
    assert "/&lt;b&gt;\\x1b[31m" in (tmp_path / "out" / "report.html").read_text()
    assert "is not empty" in quick_cli("analyze", "slow/bag", "--out", "out", status=2).stderr
    assert "Report: runs/analyze-1/report.html" in cli("analyze", "slow/bag").stdout


def test_invalid_messages_before_first_heading_are_not_counted(analyze):
    rows = []
    for index, timestamp in enumerate(1 + 0.05 * np.arange(40)):
        sensor_message = create_message("geometry_msgs/msg/Vector3Stamped", timestamp)
        sensor_message.vector.z = np.nan if index < 10 or index == 20 else 0.0
        rows.append(("/heading/error", timestamp, sensor_message))
    (finding,) = analyze(rows).findings
    assert finding.startswith("1 messages on /heading/error have no valid")
