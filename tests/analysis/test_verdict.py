import csv
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_rel

from ddpg_control.analysis.pairing import pair_steps
from ddpg_control.analysis.report import print_report, write_report
from ddpg_control.analysis.requirements import apply_tolerances
from ddpg_control.analysis.run import Curve, Run
from ddpg_control.analysis.summary import group_by_size
from ddpg_control.analysis.verdict import compute_differences, judge_runs
from ddpg_control.control.axis import HEADING
from ddpg_control.control.response import StepResponse
from ddpg_control.control.robot import Robot
from ddpg_control.control.tolerances import ToleranceSettings
from ddpg_control.errors import InputError

TIME = np.arange(81) * 0.05
SIZES = (10, -10, 45, -45, 90, -90, 170, -170)


def create_run(name, lag, sizes=SIZES, seed=0, relative_std=0.05, jitter=0.0, **options):
    lags = lag * np.random.default_rng(seed).normal(1, relative_std, len(sizes))
    command = jitter * (-1.0) ** np.arange(81)
    responses = [
        StepResponse(TIME, size * -np.expm1(-TIME / tau), command, 0, size, **options)
        for size, tau in zip(np.radians(sizes), lags, strict=True)
    ]
    return Run(name, responses, name if name in ("pid", "braking", "ddpg") else "")


@pytest.mark.parametrize(
    ("lags", "expected_text", "winner"),
    [
        ((0.3, 0.27, 0.2), "DDPG policy wins", "ddpg"),
        ((0.3, 0.2, 0.27), "braking-curve controller wins", "braking"),
        ((0.3, 0.2, 0.2), "Run the braking-curve controller: it is as fast as the DDPG", None),
        ((0.2, 0.2, 0.3), "Run the PID: it is as fast as the braking-curve", None),
    ],
)
def test_verdict_names_winner_or_simplest_tied_controller(lags, expected_text, winner):
    names = enumerate(zip(("pid", "braking", "ddpg"), lags, strict=True))
    runs = [create_run(name, lag, seed=seed) for seed, (name, lag) in names]
    for verdict in judge_runs(runs), judge_runs(runs[::-1]):
        assert expected_text in verdict.text
        assert (verdict.winner and verdict.winner.controller) == winner
        assert ("Too close to call" in verdict.sentence) == (winner is None)


def test_faster_controller_out_of_tolerance_does_not_win():
    verdict = judge_runs([create_run("pid", 0.3), create_run("ddpg", 0.2, jitter=0.1)])
    assert verdict.winner.controller == "pid"
    assert (
        "The DDPG policy has a command jitter of 0.1 rad/s (tolerance 0.03 rad/s)." in verdict.notes
    )


def test_marginal_violation_gives_tie():
    verdict = judge_runs([create_run("pid", 0.3), create_run("ddpg", 0.2, jitter=0.031)])
    assert (verdict.winner, verdict.recommended.controller) == (None, "pid")
    assert verdict.sentence.startswith("Too close to call")


@pytest.mark.parametrize(
    ("lag", "expected_text"),
    [(0.3, "No controller meets the tolerances"), (3, "No controller settles")],
)
def test_verdict_reports_that_no_controller_qualifies(lag, expected_text):
    verdict = judge_runs(
        [create_run("pid", lag, jitter=0.1), create_run("ddpg", 0.7 * lag, jitter=0.1)]
    )
    assert verdict.sentence.startswith(expected_text)
    assert verdict.winner is None


def test_a_takeover_counts_against_the_policy():
    policy = create_run("ddpg", 0.1)
    policy.responses[0] = replace(policy.responses[0], takeover="it stalled")
    verdict = judge_runs([create_run("pid", 0.4), policy])
    assert policy.steps[0].effective_settling_s == 4
    assert verdict.winner.controller == "pid"
    assert "The DDPG policy was taken over in 1 of 8 steps." in verdict.notes


def test_overshoot_tolerance_defaults_to_band():
    displacement = np.radians(np.interp(TIME, [0, 1, 2], [0, 10.4, 10]))
    runs = [Run("pid", [StepResponse(TIME, displacement, 0 * TIME, 0, np.radians(10))])]
    assert not runs[0].summary.faults
    (strict,) = apply_tolerances(runs, overrides=ToleranceSettings(overshoot_pct=2))
    assert strict.summary.faults == ["overshoots a 10° step by 4.0% (tolerance 2%)"]
    narrow = Robot(max_yaw_rate=1, max_yaw_accel=1, tolerances={"band": np.radians(0.3)})
    assert apply_tolerances(runs, narrow)[0].steps[0].settling_s > 1
    with pytest.raises(InputError, match="for a heading is rad"):
        apply_tolerances(runs, overrides=ToleranceSettings(band=0.5))


def test_a_noisy_sensor_widens_the_tolerances_of_every_run():
    quiet, noisy = apply_tolerances([create_run("a", 0.3), create_run("b", 0.3, noise=0.005)])
    assert quiet.summary.axis == noisy.summary.axis
    assert quiet.summary.axis.tolerances.band == pytest.approx(0.02)


@pytest.mark.parametrize(
    "sizes", [[(10.1, 11.55, 11.55, 11.7)] * 2, [(11.4, 11.4, 10, 11.4, 11.4), (11.6,) * 4]]
)
def test_steps_at_similarity_threshold_are_paired(sizes):
    first, second = (create_run("a", 0.3, each) for each in sizes)
    assert compute_differences([first, second])[0].pair_count == 4


@given(st.lists(st.floats(1, 179) | st.floats(-179, -1), min_size=1, max_size=30))
def test_no_step_is_lost_in_groups_or_pairs(sizes):
    steps = create_run("a", 0.3, sizes).steps
    assert sorted(i for group in group_by_size(steps).values() for i in group) == list(
        range(len(sizes))
    )
    assert len(pair_steps(steps, steps[::-1])) == len(sizes)


def test_thirty_runs_fit_a_terminal(capsys):
    print_report([create_run(f"trial_{n:02}", 0.2 + n / 100) for n in range(30)])
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if " of 8" in line]
    assert {row[0] for row in rows} >= {f"trial_{n:02}" for n in range(30)}


def test_only_similar_steps_are_paired():
    first, second = (
        create_run("a", 0.3, (10, 90, -90, 45), relative_std=0),
        create_run("b", 0.3, (-90.4, 170, -10, 90), relative_std=0),
    )
    times = pair_steps(first.steps, second.steps)
    assert times.shape == (3, 2)
    assert times[:, 0] == pytest.approx(times[:, 1])
    assert judge_runs(
        [create_run("a", 0.1, (10,) * 5), create_run("b", 0.3, (90,) * 5)]
    ).text.startswith("No verdict")


def test_interval_matches_paired_t_test():
    runs = create_run("a", 0.2), create_run("b", 0.3, seed=1)
    expected = ttest_rel(*([step.settling_s for step in run.steps] for run in runs[::-1]))
    assert compute_differences(runs)[0].interval_s == pytest.approx(expected.confidence_interval())


def test_equal_controllers_rarely_get_a_winner():
    pairs = (
        [create_run(name, 0.3, seed=[seed, ord(name)], relative_std=0.1) for name in "ab"]
        for seed in range(100)
    )
    assert sum("Too close to call" in judge_runs(pair).sentence for pair in pairs) >= 90


def test_report_is_self_contained_and_escapes_names(tmp_path, capsys):
    name = "=1+1 <script>[red]$x_$\x1b[2J"
    runs = [
        replace(create_run(name, 0.3), findings=[name], facts={"Bag": name}),
        create_run("ddpg", 0.2),
    ]
    limit = {"10": 0.3, "45": 0.5, "90": 0.7, "170": 0.9}
    page = write_report(tmp_path, runs, limit, Curve([0, 1], [1, 2], name), title=name).read_text()
    assert page.count("<svg") == 3
    assert "time-optimal limit" in page and "0.600 s" in page
    assert "&lt;script&gt;" in page and "<script" not in page
    assert not re.search(r'(src|href)="(?!#)', page)
    rows = list(csv.DictReader((tmp_path / "steps.csv").read_text().splitlines()))
    assert len(rows) == 16
    assert rows[0]["run"].startswith("'=1+1")
    assert float(rows[1]["size_deg"]) == pytest.approx(-10)
    print_report(runs, limit)
    printed = capsys.readouterr().out
    assert "<script>[red]$x_$\\x1b[2J" in printed and "\x1b[2J" not in printed


def test_another_quantity_is_reported_in_its_own_units(tmp_path):
    reach = HEADING._replace(unit="mm", symbol=" mm", scale=1000.0, command_unit="m/s", wraps=False)
    arm = create_run("pid", 0.3, sizes=[np.degrees(0.1)], axis=reach)
    assert arm.steps[0].to_json()["size_mm"] == pytest.approx(100)
    assert "100 mm step" in write_report(tmp_path, [arm]).read_text()
