"""Commands that train, evaluate and export a policy."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from ddpg_control.cli.common import (
    Device,
    Json,
    OutputDirectory,
    RobotFile,
    load_and_describe_robot,
    print_json,
)
from ddpg_control.errors import InputError

app = typer.Typer()
PolicyFile = Annotated[Path, Argument(metavar="POLICY", help="A policy.safetensors file.")]
MethodName = Annotated[
    str | None, Option(help="A method, or several joined by +. [default: default]")
]
Steps = Annotated[int | None, Option(min=1, help="Environment steps. [default: the task's]")]
ParamsFile = Annotated[Path | None, Option(help="A YAML file of training settings.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change one training setting.")
]


def read_overrides(
    params: Path | None, assignments: list[str], steps: int | None, device: str | None
) -> dict[str, Any]:
    """Merge the options into training settings. Raises `InputError` for a malformed `--set`."""
    from ddpg_control.files import parse_yaml, read_yaml
    from ddpg_control.schema import merge_nested

    values = read_yaml(params) if params else {}
    for assignment in assignments:
        name, separator, value = assignment.partition("=")
        if not separator:
            raise InputError(f"--set {assignment}: expected NAME=VALUE, such as gamma=0.95")
        values = merge_nested(values, parse_yaml(f"{name}: {value}", f"--set {assignment}"))
    return (
        values
        | ({"steps": steps} if steps else {})
        | ({"compute.device": device} if device else {})
    )


@app.command("train")
def train_policy(
    task: Annotated[
        str | None,
        Option(
            help="heading, joint, cartpole, fetch_reach... or a Gymnasium id. [default: heading]"
        ),
    ] = None,
    method: MethodName = None,
    robot: RobotFile = None,
    seed: Annotated[
        int | None, Option(help="The same seed gives the same policy. [default: 0]")
    ] = None,
    steps: Steps = None,
    until_solved: Annotated[
        bool, Option("--until-solved", help="Stop once new episodes confirm that it is solved.")
    ] = False,
    resume: Annotated[bool, Option("--resume", help="Resume the run in --out.")] = False,
    params: ParamsFile = None,
    assignments: Assignments = None,
    init: Annotated[Path | None, Option(help="A policy to fine-tune.")] = None,
    device: Device = None,
    out: OutputDirectory = None,
    as_json: Json = False,
) -> None:
    """Train a policy in simulation, without ROS."""
    from ddpg_control.learning.config import resolve_config
    from ddpg_control.learning.runs.run_directory import RunRecord
    from ddpg_control.policy.policy import Policy

    overrides = read_overrides(params, assignments or [], steps, device)
    record = RunRecord.load(out) if resume and out else None
    loaded_robot = load_and_describe_robot(robot) if robot else None
    initial = Policy.load(init) if init else None
    resumed = record.settings if record else None
    config = resolve_config(
        task, method, loaded_robot, overrides, params or "settings", resumed, initial
    )
    if seed is None:
        seed = record.seed if record else 0
    if initial:
        initial.check_compatibility(config.task, config.robot, init)

    from ddpg_control.learning.runs import run

    try:
        result = run.train(
            config, seed, out, resume=resume, until_solved=until_solved, test=True, init=initial
        )
    except KeyboardInterrupt:
        print("Stopped and saved. Add --resume and the run's --out to continue.", file=sys.stderr)
        raise
    if as_json:
        print_json(result._asdict())
    else:
        state = "Solved" if result.solved else "Not solved"
        if not config.is_solvable:
            state = "Finished" if result.score is None else f"The policy scores {result.score:.4g}"
        print(f"{state} after {result.steps} steps of training, in {result.seconds:.1f} s.")
        if config.solved_at is not None and not config.robot:
            print(f"  The policy scores {result.score:.4g}; solved_at is {config.solved_at:g}.")
        for fault in result.faults:
            print(f"  The policy {fault}.")
        print(f"Wrote the policy to {result.policy}")
        if result.suggestions:
            print("To try next, with ddpg-control train:", *result.suggestions, sep="\n  ")


@app.command("evaluate")
def evaluate_policy(
    policy_file: PolicyFile,
    episodes: Annotated[
        int | None, Option(min=1, help="[default: the task's, or up to 200 if the result is close]")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Training never learns from the small seeds.")] = 0,
    robot: RobotFile = None,
    video: Annotated[Path | None, Option(help="Record the first episodes: a .gif or .mp4.")] = None,
    as_json: Json = False,
) -> None:
    """Score a policy on its task, on fresh seeds."""
    from ddpg_control.learning.runs.evaluation import create_evaluator
    from ddpg_control.policy.policy import Policy

    policy = Policy.load(policy_file)
    evaluator = create_evaluator(policy, policy_file, robot, episodes)
    if video:
        from ddpg_control.learning.runs.video import record_video

        record_video(policy, video, seed, episodes)
    score = evaluator.score_policy(policy, seed, sequential=not episodes)
    if score is None:
        raise InputError(f"{policy_file}: its robot has no model to simulate; record it instead")
    if as_json:
        print_json(
            {"task": policy.spec.task} | {k: v for k, v in score._asdict().items() if k != "cost"}
        )
    else:
        state = "does not solve" if evaluator.config.is_solvable else "was run on"
        state = "solves" if score.solved else state
        print(f"The policy {state} the task '{policy.spec.task}': its {score.format_value()}.")
        for fault in score.faults:
            print(f"  It {fault}.")


@app.command("export")
def export_policy(
    policy_file: PolicyFile, onnx: Annotated[Path, Option(help="The file to write.")]
) -> None:
    """Export a policy to ONNX.

    The graph maps the raw observation to the physical action.
    """
    from ddpg_control.files import check_output_file, write_atomic
    from ddpg_control.policy.onnx_export import to_onnx
    from ddpg_control.policy.policy import Policy

    write_atomic(check_output_file(onnx), to_onnx(Policy.load(policy_file)))
    print(f"Wrote {onnx}; onnxruntime gives the same actions as the policy.")
