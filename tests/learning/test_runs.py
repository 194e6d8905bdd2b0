"""`train` as users run it: its files, interruptions and input errors."""

import json
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ddpg_control.errors import InputError, RunError
from ddpg_control.files import parse_yaml
from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.runs import run
from ddpg_control.learning.runs.run_directory import RunRecord, lock_directory
from ddpg_control.policy.policy import Policy

SAMPLE_RUN = Path(__file__).parents[1] / "samples" / "run_v1"
SMALL_SETTINGS = {"steps": 1500, "hidden": [8], "batch": 8, "warmup_rounds": 3, "round_steps": 7}
SMALL_SETTINGS |= {"buffer": 2000, "updates": 2, "eval_every": 10**6, "eval_episodes": 1}
CHECKPOINT_EVERY_ROUND_SCRIPT = """
from ddpg_control.cli.main import main
from ddpg_control.learning.runs import run
run.CHECKPOINT_INTERVAL_S = 0
main()
"""


def create_config(**overrides):
    return resolve_config("Pendulum-v1", "default+per", None, SMALL_SETTINGS | overrides)


@pytest.mark.long
def test_cartpole_is_learned_and_the_run_directory_is_complete(cli, quick_cli, tmp_path):
    process = cli("train", "--task", "cartpole", "--until-solved", "--out", "run", "--json")
    result = json.loads(process.stdout)
    assert result["solved"]
    assert result["steps"] < 6000
    directory = tmp_path / "run"
    assert RunRecord.load(directory).settings.task == "cartpole"
    assert "<svg" in (directory / "learning_curve.svg").read_text()
    assert any(path.stat().st_size for path in (directory / "tensorboard").iterdir())
    assert json.loads(cli("evaluate", "run/policy.safetensors", "--json").stdout)["value"] > 500
    cli("export", "run/policy.safetensors", "--onnx", "policy.onnx")
    second_export = quick_cli("export", "run/policy.safetensors", "--onnx", "policy.onnx", status=2)
    assert "already exists" in second_export.stderr


def test_a_killed_and_interrupted_run_matches_an_uninterrupted_one(tmp_path):
    uninterrupted = run.train(create_config(), 5, tmp_path / "uninterrupted")
    (tmp_path / "settings.yaml").write_text(json.dumps(SMALL_SETTINGS))
    command = [sys.executable, "-c", CHECKPOINT_EVERY_ROUND_SCRIPT, "train", "--out", "interrupted"]
    run_arguments = ["--task", "Pendulum-v1", "--method", "default+per", "--seed", "5"]
    checkpoint_file = tmp_path / "interrupted" / "checkpoint.safetensors"
    arguments_by_signal = {
        signal.SIGKILL: [*run_arguments, "--params", "settings.yaml"],
        signal.SIGINT: ["--resume"],
    }
    for signum, arguments in arguments_by_signal.items():
        sizes = []
        with subprocess.Popen([*command, *arguments], cwd=tmp_path) as process:
            while not (sizes and sizes[-1] > sizes[0] + 600):
                assert process.poll() is None
                sizes += [checkpoint_file.stat().st_size] if checkpoint_file.exists() else []
                time.sleep(0.002)
            process.send_signal(signum)
        assert process.returncode != 0
    record = RunRecord.load(tmp_path / "interrupted")
    resumed = run.train(record.settings, 5, tmp_path / "interrupted", resume=True)
    assert resumed.policy.read_bytes() == uninterrupted.policy.read_bytes()
    assert (
        run.train(create_config(), 6, tmp_path / "other").policy.read_bytes()
        != uninterrupted.policy.read_bytes()
    )


def test_an_existing_run_is_not_overwritten(tmp_path):
    run.train(create_config(steps=30), 0, tmp_path)
    with pytest.raises(InputError, match="not empty"):
        run.train(create_config(steps=30), 0, tmp_path)
    with pytest.raises(InputError, match="gamma"):
        run.train(create_config(gamma=0.5), 0, tmp_path, resume=True)
    with lock_directory(tmp_path), pytest.raises(InputError, match="in use"):
        run.train(create_config(), 0, tmp_path, resume=True)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_resuming_with_fewer_steps_than_completed_changes_nothing(tmp_path):
    run.train(create_config(steps=500), 0, tmp_path)
    before = read_files(tmp_path)
    with pytest.raises(InputError, match="already taken 500 steps"):
        run.train(create_config(steps=50), 0, tmp_path, resume=True)
    assert read_files(tmp_path) == before
    assert run.train(create_config(steps=520), 0, tmp_path, resume=True).steps == 520


def test_resuming_without_the_checkpoint_keeps_the_policy(tmp_path):
    run.train(create_config(steps=30), 0, tmp_path)
    (tmp_path / "checkpoint.safetensors").unlink()
    before = read_files(tmp_path)
    with pytest.raises(InputError, match=r"no checkpoint\.safetensors.*--init"):
        run.train(create_config(steps=30), 0, tmp_path, resume=True)
    assert read_files(tmp_path) == before


def test_a_full_disk_leaves_the_last_checkpoint_intact(tmp_path):
    run.train(create_config(steps=30), 0, tmp_path)
    before = (tmp_path / "checkpoint.safetensors").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before), limits[1]))
    try:
        with pytest.raises(RunError, match=r"checkpoint\.safetensors: cannot be written.*large"):
            run.train(create_config(steps=60), 0, tmp_path, resume=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / "checkpoint.safetensors").read_bytes() == before
    assert not list(tmp_path.glob(".*"))
    assert len({file.stat().st_mode for file in tmp_path.glob("*.*")}) == 1


def test_a_solved_policy_is_not_replaced_after_a_regression(tmp_path):
    def train_into(name, **overrides):
        return run.train(create_config(eval_every=4, **overrides), 0, tmp_path / name)

    train_into("all", steps=280)
    scores = json.loads((tmp_path / "all/progress.json").read_text())["evaluations"]
    best = max(scores, key=lambda record: record["score"])
    assert best != scores[-1]
    best_run = train_into("best_run", steps=280, solved_at=best["score"])
    assert (best_run.steps, best_run.solved, best_run.score) == (280, True, best["score"])
    assert (
        best_run.policy.read_bytes()
        == train_into("truncated", steps=best["steps"]).policy.read_bytes()
    )


def test_a_run_records_its_compute_settings_and_can_resume_with_others(tmp_path):
    run.train(create_config(steps=30), 0, tmp_path)
    stored = RunRecord.load(tmp_path).settings
    assert None not in stored.compute.model_dump().values()
    overrides = {"steps": 60, "compute.bfloat16": True}
    run.train(resolve_config(overrides=overrides, resumed_config=stored), 0, tmp_path, resume=True)
    assert RunRecord.load(tmp_path).settings.compute.bfloat16


def test_a_run_of_format_1_resumes(tmp_path):
    directory = shutil.copytree(SAMPLE_RUN, tmp_path / "run")
    assert Policy.load(directory / "policy.safetensors").act([1, 0, 0]).shape == (1,)
    record = RunRecord.load(directory)
    extended = resolve_config(overrides={"steps": 250}, resumed_config=record.settings)
    assert run.train(extended, record.seed, directory, resume=True).episodes == 1


def test_a_truncated_checkpoint_is_rejected_with_its_path(tmp_path):
    directory = shutil.copytree(SAMPLE_RUN, tmp_path / "run")
    path = directory / "checkpoint.safetensors"
    path.write_bytes(path.read_bytes()[:-9])
    record = RunRecord.load(directory)
    with pytest.raises(InputError, match=r"checkpoint\.safetensors: truncated"):
        run.train(record.settings, record.seed, directory, resume=True)


def test_settings_with_a_bom_and_crlf_parse_like_plain_ones():
    windows = parse_yaml(b"\xef\xbb\xbftau: 1\r\nactor_rate: 1e-3\r\nnoise.sigma: 0\r\n", "file")
    clean = {"tau": 1.0, "actor_rate": 0.001, "noise": {"sigma": 0.0}}
    assert resolve_config(overrides=windows) == resolve_config(overrides=clean)


@pytest.mark.parametrize(
    ("task", "method", "overrides", "message"),
    [
        ("cartpol", None, {}, "did you mean 'cartpole'"),
        ("cartpole", "smallsample", {}, "did you mean 'small_sample'"),
        ("cartpole", None, {"gama": 0.9}, "did you mean 'gamma'"),
        ("cartpole", None, {"gamma": 2}, "gamma"),
        ("cartpole", "per+small_sample", {}, "both samplers"),
        ("CartPole-v1", None, {}, "Box"),
        ("Pendulun-v1", None, {}, "Pendulum-v1"),
    ],
)
def test_invalid_settings_are_rejected_before_a_directory_is_created(
    tmp_path, task, method, overrides, message
):
    with pytest.raises(InputError, match=message):
        run.train(resolve_config(task, method, None, overrides), 0, tmp_path / "run")
    assert not (tmp_path / "run").exists()
