"""Studies as real processes that are killed. The results must equal an uninterrupted run's."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from ddpg_control.errors import InputError
from ddpg_control.studies.sweep.plan import make_plan
from ddpg_control.studies.sweep.results import Study
from ddpg_control.studies.sweep.runner import run_study
from ddpg_control.studies.sweep.study_file import StudyFile
from ddpg_control.studies.sweep.worker import Worker
from tests.support.graphs import wait_until

# Each group must run well past its first checkpoint, even on a fast machine.
STUDY_YAML = """
tasks: Pendulum-v1
methods: ddpg
seeds: 5
seeds_per_group: 2
settings: {steps: 4500, hidden: [16], batch: 16, warmup_rounds: 5, eval_episodes: 1}
"""
FREQUENT_SAVE_PROGRAM = """
from ddpg_control.cli.main import main
from ddpg_control.studies.sweep import runner
runner.REPORT_INTERVAL_S, runner.FIRST_SAVE_INTERVAL_S = 0.05, 0.025
main()
"""
NEW_SESSION = {"start_new_session": True}
"""Linux schedules CPU time per session, and each node in the other tests has its own."""
NAMESPACES = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]


def read_results(study):
    """The runs and policies, which must not depend on the workers or on interruptions."""
    groups = study.plan.groups
    assert not any(map(study.read_checkpoint, groups))
    policies = [study.get_policy_path(g, seed).read_bytes() for g in groups for seed in g.seeds]
    return [study.read_result(group).runs for group in groups], policies


@pytest.fixture(scope="module")
def study_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("design") / "small.yaml"
    path.write_text(STUDY_YAML)
    return path


@pytest.fixture(scope="module")
def reference_study(study_path):
    study = Study.create_or_resume(
        study_path.parent / "out", make_plan(StudyFile.load(study_path), study_path)
    )
    worker = Worker()
    for group in study.plan.groups:
        worker.start(group, None, "")
        worker.train_group(600)
        study.store(group, worker.take_snapshot())
    return study


@pytest.fixture
def start_study(study_path, tmp_path):
    processes = []

    def start_study(workers):
        command = [
            sys.executable,
            "-c",
            FREQUENT_SAVE_PROGRAM,
            "study",
            study_path,
            "--workers",
            str(workers),
        ]
        options = {"stderr": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes.append(psutil.Popen([*command, "--json"], cwd=tmp_path, **NEW_SESSION, **options))
        return processes[-1]

    yield start_study
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.long
@pytest.mark.xdist_group("reference_study")
def test_study_resumes_after_sigint_worker_loss_and_sigkill(start_study, tmp_path, reference_study):
    def wait_for_checkpoint(number):
        return wait_until(
            lambda: [*tmp_path.glob(f"runs/*/groups/{number:04}/checkpoint*")], "save"
        )

    process = start_study(workers=1)
    wait_for_checkpoint(0)
    os.killpg(process.pid, signal.SIGINT)
    stderr = process.communicate(timeout=200)[1]
    assert "Stopped and saved" in stderr
    assert "Traceback" not in stderr

    process = start_study(workers=1)
    wait_for_checkpoint(1)
    max(process.children(), key=lambda child: child.memory_info().rss).kill()
    wait_for_checkpoint(2)
    children = process.children()
    process.kill()
    wait_until(lambda: all(map(has_exited, children)), "end of the workers")
    assert "lost its worker" in process.communicate()[1]

    (directory,) = tmp_path.glob("runs/*")
    study = Study.open(directory)
    modified_times = {path: path.stat().st_mtime_ns for path in directory.glob("groups/000[01]/*")}
    process = start_study(workers=2)
    stdout, stderr = process.communicate(timeout=200)
    assert "1 of 3 groups" in stderr
    assert json.loads(stdout)["finished"]
    assert modified_times == {path: path.stat().st_mtime_ns for path in modified_times}
    assert read_results(study) == read_results(reference_study)


@pytest.mark.long
@pytest.mark.xdist_group("reference_study")
def test_ray_node_loss_gives_same_results(study_path, tmp_path, reference_study):
    pytest.importorskip("ray")
    has_tools = all(map(shutil.which, ("ip", "unshare")))
    if not has_tools or subprocess.run([*NAMESPACES, "true"], capture_output=True).returncode:
        pytest.skip("needs iproute2, and the right to make namespaces")
    script, directory = Path(__file__).with_name("ray_cluster.py"), tmp_path / "out"
    with tempfile.TemporaryDirectory() as ray_directory:  # Short, since Ray puts sockets in it.
        command = [
            *NAMESPACES,
            sys.executable,
            script,
            FREQUENT_SAVE_PROGRAM,
            study_path,
            directory,
            ray_directory,
        ]
        completed = subprocess.run(
            command, capture_output=True, text=True, timeout=400, **NEW_SESSION
        )
    assert completed.returncode == 0, completed.stdout + completed.stderr
    assert "lost its worker" in completed.stderr
    assert completed.stderr.count(" finished (") == 3
    assert read_results(Study.open(directory)) == read_results(reference_study)


def test_unreachable_ray_address_fails_fast(study_path, tmp_path):
    pytest.importorskip("ray")
    plan = make_plan(StudyFile.load(study_path), study_path)
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        cases = {f"127.0.0.1:{unused_socket.getsockname()[1]}": "refused", "127.0.0.1": "HOST:PORT"}
        for address, message in cases.items():
            with pytest.raises(InputError, match=message):
                run_study(plan, tmp_path / "out", address=address)
    assert not (tmp_path / "out").exists()
