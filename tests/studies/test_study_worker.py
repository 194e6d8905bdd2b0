"""One group of seeds, trained in this process, and the papers' reports from such groups."""

import shutil
from pathlib import Path

from ddpg_control.files import PARAMS_DIRECTORY
from ddpg_control.studies.papers import cartpole, heading, samplers, sparse_reward
from ddpg_control.studies.sweep.plan import make_plan
from ddpg_control.studies.sweep.report import write_report
from ddpg_control.studies.sweep.results import Study
from ddpg_control.studies.sweep.study_file import MethodEntry, StudyFile
from ddpg_control.studies.sweep.worker import Worker

SAMPLE = Path(__file__).parents[1] / "samples" / "study_v1"
ONE_ROUND_S = 1e-4


def train_group(group, checkpoint=None):
    worker = Worker()
    worker.start(group, checkpoint, "checkpoint")
    assert worker.train_group(600) == 1
    return worker.take_snapshot()


def create_group(**values):
    study_file = StudyFile(**{"tasks": "cartpole", "methods": "ddpg", "seeds": 3} | values)
    return make_plan(study_file, "study").groups[0]


def test_migrating_group_between_workers_gives_same_results():
    settings = {"steps": 1000, "updates": 2, "warmup_rounds": 2, "eval_every": 4}
    group = create_group(
        methods="small_sample", settings=settings | {"eval_episodes": 1}, episodes=15
    )
    expected, policies, checkpoint = train_group(group), {}, None
    assert len({run.steps for run in expected.result.runs}) > 1, "some seeds must end before others"
    while checkpoint or not policies:
        worker = Worker()
        worker.start(group, checkpoint, "checkpoint")
        worker.train_group(ONE_ROUND_S)
        result, checkpoint, new_policies = worker.take_snapshot()
        policies |= new_policies
    assert (result.runs, policies) == (expected.result.runs, expected.policies)


def test_run_stops_after_stay_solved_evaluations():
    settings = {"solved_at": 1, "eval_every": 2, "eval_episodes": 1}
    runs = train_group(create_group(settings=settings, stay_solved=3)).result.runs
    assert {(run.state, run.steps, run.first_solved.steps) for run in runs} == {
        ("stayed solved", 60, 20)
    }


def test_diverged_seed_is_recorded_and_others_continue():
    group = create_group(settings={"steps": 150, "eval_episodes": 1})
    worker = Worker()
    worker.start(group, None, "checkpoint")
    worker._training.learner.critic.flat[1] = float("inf")
    worker.train_group(600)
    result, _, policies = worker.take_snapshot()
    assert [run.state for run in result.runs] == ["out of budget", "diverged", "out of budget"]
    assert list(policies) == [0, 2]
    assert result.runs[2].returns == train_group(group).result.runs[2].returns


def test_format_1_checkpoint_resumes(tmp_path):
    study = Study.open(shutil.copytree(SAMPLE, tmp_path / "old"))
    group = study.plan.groups[1]
    before, after = (
        study.read_result(group).runs[0],
        train_group(group, study.read_checkpoint(group)).result.runs[0],
    )
    assert before.steps < after.steps == 200
    assert after.returns[: before.episodes] == before.returns


def reproduce_paper(directory, name, paper, settings, **changes):
    """Train a bundled study, reduced to a few seconds, and return its report."""
    study_file = StudyFile.load(PARAMS_DIRECTORY / "studies" / f"{name}.yaml")
    methods = [each.model_copy(update={"episodes": None}) for each in study_file.methods]
    changes = {"seeds": 1, "methods": methods, "settings": study_file.settings | settings} | changes
    study = Study.create_or_resume(
        directory, make_plan(study_file.model_copy(update=changes), name)
    )
    for group in study.plan.groups:
        study.store(group, train_group(group))
    return write_report(study, paper.build_content, show=False)


def test_cartpole_gives_a_median_only_where_runs_solved(tmp_path):
    methods = [MethodEntry(method="ddpg"), MethodEntry(method="default", settings={"solved_at": 1})]
    result = reproduce_paper(tmp_path, "cartpole", cartpole, {"steps": 100}, methods=methods)
    assert result["steps_to_solve"] == {"ddpg": None, "default": 100}
    assert result["episodes_to_solve"]["ddpg"] is None
    assert 0 < result["episodes_to_solve"]["default"] < 30
    assert "Figure 3" in result["report"].read_text()


def test_sparse_reward_draws_eight_curves(tmp_path):
    result = reproduce_paper(
        tmp_path, "sparse-reward-quick", sparse_reward, {"eval_episodes": 1}, episodes=2
    )
    assert result["epochs_to_solve"].keys() == sparse_reward.REPORTED.keys()
    page = result["report"].read_text()
    legend = page[page.index("<svg") : page.index("</svg>")]
    assert all(f">{name}</text>" in legend for name in sparse_reward.REPORTED)


def test_heading_compares_policy_with_four_baselines(tmp_path):
    result = reproduce_paper(tmp_path, "heading-quick", heading, {"steps": 200, "updates": 1})
    summaries = result["step_test"]
    assert summaries["fast PID"]["overshoot_pct"] > summaries["calm PID"]["overshoot_pct"]
    expected_order = ["braking curve", "tuned PID", "calm PID", "model_free policy"]
    assert sorted(expected_order, key=lambda name: summaries[name]["settling_s"]) == expected_order


def test_every_sampler_is_timed_at_every_size(monkeypatch):
    monkeypatch.setattr(samplers, "UPDATES", 2)
    costs = samplers.measure_update_costs([100, 5000])
    assert list(costs) == ["uniform", "small_sample", "per", samplers.RESCORING]
    assert all(
        len(times) == 2 and 0 < min(times) <= max(times) < float("inf") for times in costs.values()
    )
