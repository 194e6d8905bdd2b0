"""Commands that run many seeds and methods."""

import sys
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ddpg_control.cli.common import Device, Json, print_json
from ddpg_control.errors import InputError

if TYPE_CHECKING:
    from ddpg_control.studies.sweep.plan import Plan
    from ddpg_control.studies.sweep.report import ContentBuilder
    from ddpg_control.studies.sweep.results import Study

app = typer.Typer()
OutOption = Annotated[
    Path | None,
    Option(help="A new directory, or this study's own to resume it. [default: one under runs/]"),
]
WorkersOption = Annotated[int | None, Option(min=1, max=4096, help="[default: one for each core]")]
RayOption = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the Ray cluster at HOST:PORT, or 'auto'.")
]
ReportOnlyOption = Annotated[
    bool, Option("--report-only", help="Report the stored results without training.")
]


class Experiment(StrEnum):
    CARTPOLE = "cartpole"
    HEADING = "heading"
    SAMPLERS = "samplers"
    SPARSE_REWARD = "sparse-reward"


def _run_or_open_study(
    plan: "Plan", name: str, out: Path | None, workers: int | None, ray: str | None, train: bool
) -> "Study":
    """The default directory's name has the plan's fingerprint, so the same command resumes it."""
    from ddpg_control.studies.sweep.results import Study

    directory = out or Path("runs", f"{name}-{plan.fingerprint}")
    if not train:
        stored = Study.open(directory)
        if stored.plan.title != plan.title:
            raise InputError(f"{directory} contains another study; pass it to 'study'")
        return stored
    from ddpg_control.studies.sweep.runner import run_study

    try:
        return run_study(plan, directory, workers, ray)
    except KeyboardInterrupt:
        print("Stopped and saved. Run the same command again to resume.", file=sys.stderr)
        raise


def _report_study(study: "Study", build_content: "ContentBuilder | None", as_json: bool) -> None:
    from ddpg_control.studies.sweep.report import write_report

    result = write_report(study, build_content, show=not as_json)
    if as_json:
        print_json(result)


@app.command("study")
def run_study_file(
    file: Annotated[Path, Argument(help="A study file, or a study directory to resume.")],
    out: OutOption = None,
    workers: WorkersOption = None,
    ray: RayOption = None,
    device: Device = None,
    report_only: ReportOnlyOption = False,
    as_json: Json = False,
) -> None:
    """Compare training methods over many seeds.

    Trains every combination of the tasks, methods and values in a study file, with statistics.
    """
    from ddpg_control.studies.sweep.plan import make_plan
    from ddpg_control.studies.sweep.results import Study
    from ddpg_control.studies.sweep.study_file import StudyFile

    if not file.is_dir():
        plan = make_plan(StudyFile.load(file), file, device)
    elif device:
        raise InputError(f"{file} is a study with a stored device; omit --device")
    else:
        plan, out = Study.open(file).plan, out or file
    study = _run_or_open_study(plan, file.stem, out, workers, ray, not report_only)
    _report_study(study, None, as_json)


@app.command("reproduce")
def reproduce_experiment(
    experiment: Experiment,
    quick: Annotated[bool, Option("--quick", help="Fewer seeds and shorter runs.")] = False,
    out: OutOption = None,
    workers: WorkersOption = None,
    ray: RayOption = None,
    device: Device = None,
    report_only: ReportOnlyOption = False,
    as_json: Json = False,
) -> None:
    """Run one of the papers' experiments, and draw its figures."""
    from ddpg_control.files import PARAMS_DIRECTORY
    from ddpg_control.studies.sweep.plan import make_plan
    from ddpg_control.studies.sweep.study_file import StudyFile

    name = experiment.value + "-quick" * quick
    plan = make_plan(StudyFile.load(PARAMS_DIRECTORY / "studies" / f"{name}.yaml"), name, device)
    paper = import_module(f"ddpg_control.studies.papers.{experiment.name.lower()}")
    study = _run_or_open_study(plan, name, out, workers, ray, not report_only)
    _report_study(study, paper.build_content, as_json)
