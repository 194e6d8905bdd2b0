"""Statistics over seeds, and the report of unsolved and unfinished runs."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from ddpg_control.errors import InputError
from ddpg_control.studies.sweep import statistics
from ddpg_control.studies.sweep.plan import make_plan
from ddpg_control.studies.sweep.report import write_report
from ddpg_control.studies.sweep.results import GroupResult, Snapshot, Study
from ddpg_control.studies.sweep.study_file import StudyFile
from ddpg_control.studies.sweep.variant_results import load_variant_results

SAMPLE = Path(__file__).parents[1] / "samples" / "study_v1"


def test_trimming_drops_extremes_of_ten_runs():
    values = [1000, *range(1, 9), -1000]
    assert statistics.compute_trimmed_mean(values) == 4.5
    assert statistics.compute_trimmed_std(values) == pytest.approx(np.sqrt(6))


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=30))
def test_trimmed_mean_matches_scipy(values):
    expected = scipy.stats.trim_mean(values, 0.1)
    assert statistics.compute_trimmed_mean(values) == pytest.approx(expected, abs=1e-6)


def test_bootstrap_interval_matches_scipy():
    values = np.random.default_rng(1).normal(size=40)
    expected = scipy.stats.bootstrap(
        (values,), statistics.compute_trimmed_mean, method="percentile", rng=0
    )
    actual = statistics.bootstrap_interval(statistics.compute_trimmed_mean, values)
    assert actual[1:] == pytest.approx(tuple(expected.confidence_interval), abs=0.03)


@given(st.lists(st.integers(1, 100) | st.just(np.inf), min_size=1, max_size=12))
def test_interval_stays_ordered_with_unsolved_runs(times):
    value, low, high = statistics.bootstrap_interval(statistics.compute_median, times)
    assert low <= value <= high
    assert np.isinf(value) == (2 * times.count(np.inf) >= len(times))


def create_run(seed, scores, state="out of budget"):
    evaluations = [
        {"steps": 100 * i, "episodes": 10 * i, "score": score, "solved": score >= 950}
        for i, score in enumerate(scores, 1)
    ]
    count = len(scores)
    fields = {"steps": 100 * count, "returns": [1.0] * 10 * count, "evaluations": evaluations}
    return {"seed": seed, "state": state} | fields


def create_study(directory, groups, name="ddpg"):
    methods = [{"method": "ddpg", "name": name}]
    study_file = StudyFile(
        title=name, tasks="cartpole", methods=methods, seeds=6, seeds_per_group=3
    )
    study = Study.create_or_resume(directory, make_plan(study_file, "study"))
    for group, runs in zip(study.plan.groups, groups, strict=False):
        result = GroupResult(compute={}, measure="mean return", cpu_s=1, runs=runs)
        study.store(group, Snapshot(result, None, {}))
    return study


def test_unsolved_runs_count_as_the_slowest(tmp_path):
    solved = [create_run(seed, [5] * seed + [1000], "stayed solved") for seed in range(4)]
    unsolved = [create_run(4, [5] * 9), create_run(5, [], "diverged")]
    (results,) = load_variant_results(create_study(tmp_path, [solved[:3], [solved[3], *unsolved]]))
    summary = results.to_json()
    assert (summary["solved"], summary["diverged"]) == (4, 1)
    assert summary["steps_to_solve"] == 350
    assert summary["steps_to_solve_high"] is None
    x, values, measured = results.get_curves("steps")
    assert (x[-1], list(values[-1]), measured.sum()) == (900, [1000] * 4 + [5], 1)


def test_unfinished_group_has_no_solve_time(tmp_path):
    running = [
        create_run(0, [1000], "stayed solved"),
        *(create_run(s, [5, 6], "running") for s in (1, 2)),
    ]
    study = create_study(tmp_path, [running])
    result = write_report(study, None, show=False)
    assert not result["finished"]
    assert result["variants"][0]["steps_to_solve"] is None
    assert "3 of its 6 runs in progress, at 200 steps" in result["report"].read_text()


@pytest.mark.parametrize(
    ("slower_delays", "expected_suffix"),
    [
        ([7, 8, 9], "900."),
        ([0, 2, 9], "300, which is not a significant difference with these seeds."),
    ],
)
def test_report_starts_with_fastest_variant(tmp_path, capsys, slower_delays, expected_suffix):
    study_file = StudyFile(title="t", tasks="cartpole", methods=["per", "ddpg"], seeds=3)
    study = Study.create_or_resume(tmp_path, make_plan(study_file, "study"))
    for group, delays in zip(study.plan.groups, (slower_delays, [0, 1, 2]), strict=True):
        runs = [
            create_run(seed, [5] * n + [1000], "stayed solved") for seed, n in enumerate(delays)
        ]
        result = GroupResult(compute={}, measure="mean return", cpu_s=1, runs=runs)
        study.store(group, Snapshot(result, None, {}))
    write_report(study, None, show=True)
    first_line = capsys.readouterr().out.splitlines()[0]
    assert first_line.startswith("'ddpg' solves cartpole in a median of 200 steps.")
    assert first_line.endswith(f"The next best, 'per', takes {expected_suffix}")


def test_variant_names_are_escaped(tmp_path, capsys):
    name = "=<script>[red]$x^$\x1b[2J"
    study = create_study(tmp_path, [[create_run(seed, [5, 1000]) for seed in range(3)]], name)
    page = write_report(study, None, show=True)["report"].read_text()
    assert "<script>" not in page
    assert "has 3 of its 6 runs" in page
    stdout = capsys.readouterr().out
    assert "[red]" in stdout
    assert "\x1b" not in stdout + page
    for table in ("runs", "summary", "evaluations"):
        with (tmp_path / f"{table}.csv").open() as file:
            assert next(csv.DictReader(file))["variant"].startswith("'=<script>")


def test_format_1_study_is_reported(tmp_path, cli):
    shutil.copytree(SAMPLE, tmp_path / "old")
    result = json.loads(cli("study", "old", "--report-only", "--json").stdout)
    assert not result["finished"]
    assert [each["runs_ended"] for each in result["variants"]] == [2, 0]
    assert (tmp_path / "old" / "figures" / "task1-scores1.png").exists()


@pytest.mark.parametrize("name", ["study.json", "groups/0000/result.json"])
@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda text: text[:40], "truncated"),
        (lambda text: json.dumps(json.loads(text) | {"format": 2}), "format 2 is newer"),
    ],
)
def test_corrupt_file_error_names_file(tmp_path, name, corrupt, message):
    directory = shutil.copytree(SAMPLE, tmp_path / "old")
    (directory / name).write_text(corrupt((directory / name).read_text()))
    with pytest.raises(InputError, match=f"{name}: {message}"):
        load_variant_results(Study.open(directory))


def test_existing_directory_is_not_overwritten(tmp_path):
    study = create_study(tmp_path / "study", [])
    with pytest.raises(InputError, match="contains a study with other settings"):
        create_study(study.directory, [], "other")
    with pytest.raises(InputError, match="is not empty"):
        create_study(tmp_path, [])
