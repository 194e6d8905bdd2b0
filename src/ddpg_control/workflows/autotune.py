"""From a recording to a model, gains, a policy and one report that says what to run.

This process fits the model and trains the policy. Meanwhile a second one tunes and tests the
classical controllers, and at the end it writes the report.
"""

import shlex
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ddpg_control.analysis.report import write_report
from ddpg_control.analysis.run import POLICY
from ddpg_control.analysis.verdict import Verdict, judge_runs
from ddpg_control.control.gains_file import save_gains
from ddpg_control.control.robot_file import AnyRobot, load_robot
from ddpg_control.errors import InputError
from ddpg_control.files import create_output_directory
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.loops.deployment import GAINS_FILE, POLICY_FILE, ROBOT_FILE, save_verdict
from ddpg_control.recordings.signals import SignalOptions
from ddpg_control.text import escape_controls
from ddpg_control.tuning.comparison import (
    Comparison,
    compute_limit_by_step,
    evaluate_baseline,
    evaluate_policy,
    list_refusals,
)
from ddpg_control.tuning.identify import output
from ddpg_control.tuning.identify.procedure import identify_recording
from ddpg_control.tuning.identify.result import IdentificationResult
from ddpg_control.tuning.margins import UnstableControllerError
from ddpg_control.tuning.ros2_control import Ros2ControlTuning, select_strategy, tune_strategy
from ddpg_control.tuning.tuner import BaselineResult, attempt_tuning, join_results
from ddpg_control.tuning.worker_process import start_worker_process
from ddpg_control.workflows.policy_training import plan_training, train_policy

STAGE_COUNT = 4
POOR_FIT_ADVICE = "Make a better recording before you run any of these controllers."
CHECK_BAG = "check"
SIMULATION_NOTICE = "All figures are simulated: no controller has run on your robot yet."
AFTER_CHECK = "If that check meets the tolerances, this command follows your own setpoints:"


@dataclass(frozen=True)
class AutotuneOptions:
    """The options of `identify`, `tune-pid` and `train`, which share one seed."""

    choices: SignalOptions = field(default_factory=SignalOptions)
    limits: AnyRobot | None = None
    seed: int = 0
    effort: int = 1
    style: str = "best"
    repeats: int = 1
    method: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    ros2_control: bool = False
    """Whether to tune a joint's `pid_controller` too."""

    @property
    def tuner_arguments(self) -> tuple[int, int, str, int]:
        """The arguments of `tune_gains`."""
        return self.seed, self.effort, self.style, self.repeats


class AutotuneResult(NamedTuple):
    directory: Path
    fit: IdentificationResult
    comparison: Comparison
    ros2_control: Ros2ControlTuning | None = None

    @property
    def verdict(self) -> Verdict:
        """Recommends no controller if the fit is poor."""
        verdict = judge_runs(self.comparison.runs)
        if not self.fit.fit_warnings:
            return verdict
        return Verdict(
            self.fit.headline, POOR_FIT_ADVICE, notes=[f"On that model: {verdict.sentence}"]
        )

    @property
    def launch_command(self) -> str | None:
        """The shell command that runs the recommended controller on the robot."""
        if (run := self.verdict.recommended) is None:
            return None
        files = {"robot": ROBOT_FILE, "params_file": GAINS_FILE}
        files |= {"policy_file": POLICY_FILE} if run.controller == POLICY else {}
        paths = [f"{name}:={self.directory.resolve() / file}" for name, file in files.items()]
        arguments = ["ddpg-control", "launch", "control", "sim:=false", f"policy:={run.controller}"]
        return shlex.join([*arguments, *paths])

    @property
    def check_commands(self) -> list[str]:
        """The shell commands that record the step test on the robot, and then judge it."""
        if self.launch_command is None:
            return []
        bag, robot_file = (self.directory.resolve() / name for name in (CHECK_BAG, ROBOT_FILE))
        return [
            f"{self.launch_command} scenario:=steps {shlex.quote(f'bag:={bag}')}",
            shlex.join(["ddpg-control", "analyze", str(bag), "--robot", str(robot_file)]),
        ]

    @property
    def advice(self) -> str:
        """The precautions for `check_commands`, or the reason why there are no such commands."""
        if self.fit.fit_warnings:
            return f"{self.fit.headline} {POOR_FIT_ADVICE}"
        if self.launch_command is None:
            return (
                f"{SIMULATION_NOTICE} Loosen the tolerances in a --robot file, or lower its "
                "limits, and run this again."
            )
        return (
            f"{SIMULATION_NOTICE} The first step is a supervised check: clear the robot's "
            "workspace, keep its emergency stop in your hand, and record the step test. Add the "
            "*_topic arguments if your topics have other names."
        )

    def to_json(self) -> dict[str, object]:
        files = {"robot": ROBOT_FILE, "gains": GAINS_FILE, "policy": POLICY_FILE}
        paths = {
            key: self.directory / file for key, file in (files | {"report": "report.html"}).items()
        }
        return {
            **self.comparison.to_json(self.verdict),
            "fit": self.fit.to_json(),
            "launch": self.launch_command,
            "advice": self.advice,
            "check": self.check_commands,
            **paths,
            "policy": paths["policy"] if paths["policy"].exists() else None,
        }


def run_autotune(
    recordings: Sequence[Path], out: Path | None, options: AutotuneOptions
) -> AutotuneResult:
    """Write all results to the new or empty `out`, and progress to stderr.

    Raises:
        InputError: The recording gives no model or no stable controller, or a setting is invalid.
    """
    start_time = time.monotonic()

    def log_stage(stage: int, text: str) -> None:
        elapsed_s = time.monotonic() - start_time
        print(f"[{stage}/{STAGE_COUNT}] {elapsed_s:4.1f} s  {text}", file=sys.stderr)

    if out and out.is_dir() and [file.suffixes for file in out.iterdir()] == [[".fit", ".html"]]:
        output.get_page_path(out / ROBOT_FILE).unlink(missing_ok=True)  # From a failed fit.
    directory = create_output_directory(out, "autotune")
    with start_worker_process() as executor, ExitStack() as stack:
        executor.submit(_import_modules, "ddpg_control.sim.trial_batch", "cmaes")
        log_stage(1, "Fitting a model")
        with output.plot_on_no_fit(output.get_page_path(directory / ROBOT_FILE)):
            name = options.limits.name if options.limits else "robot"
            fit = identify_recording(recordings, options.choices, name, options.limits)
        if "horizon" in options.overrides:
            from ddpg_control.workflows.identify import add_learned_model

            fit = add_learned_model(fit, options.seed)
        output.write_robot(fit, directory / ROBOT_FILE)
        stack.enter_context(_explain_instability(fit, directory))
        robot = load_robot(directory / ROBOT_FILE)
        plan = plan_training(robot, options.method, options.overrides)

        log_stage(2, "Tuning the PID and the braking-curve controller")
        tuning = executor.submit(_tune_baseline, robot, "braking", options)
        _import_modules("ddpg_control.learning.runs.run")  # During that search.
        braking = tuning.result()
        baselines = executor.submit(_test_baselines, robot, braking, directory, options)
        executor.submit(_import_modules, "ddpg_control.analysis.plots", "jinja2")

        log_stage(3, "Training the policy")
        has_policy = train_policy(plan, fit, braking, directory, options.seed)

        log_stage(4, "Comparing the three in simulation")
        policy = has_policy and evaluate_policy(robot, directory / POLICY_FILE, options.seed)
        ros2_control = _tune_ros2_control(fit, robot, options) if options.ros2_control else None
        comparison = baselines.result().with_run(policy or None)
        result = AutotuneResult(directory, fit, comparison, ros2_control)
        recommended = result.verdict.recommended
        save_verdict(directory, recommended.controller if recommended else None)
        executor.submit(_write_report, result).result()
    return result


@contextmanager
def _explain_instability(fit: IdentificationResult, directory: Path) -> Iterator[None]:
    """If no stable controller is found, write the fit's page and add its findings to the error."""
    try:
        yield
    except UnstableControllerError as error:
        output.write_page(fit, page := output.get_page_path(directory / ROBOT_FILE))
        notes = [
            *[fit.headline] * bool(fit.fit_warnings),
            *fit.findings,
            f"The fit is shown in {page}",
        ]
        raise InputError("\n  ".join([str(error), *map(escape_controls, notes)])) from error


def _import_modules(*modules: str) -> None:
    for module in modules:
        import_module(module)


def _tune_baseline(robot: AnyRobot, name: str, options: AutotuneOptions) -> BaselineResult:
    return attempt_tuning(find_loop(robot=robot), name, *options.tuner_arguments)


def _tune_ros2_control(
    fit: IdentificationResult, robot: AnyRobot, options: AutotuneOptions
) -> Ros2ControlTuning:
    loop = find_loop(robot=robot)
    tuned = {
        name: tune_strategy(loop, name, *options.tuner_arguments)
        for name in loop.create_ros2_control_spaces()
    }
    ros2_control = select_strategy(loop, tuned, options.seed)
    refusal = f"no gains are written for pid_controller. {fit.headline} {POOR_FIT_ADVICE}"
    return ros2_control._replace(refusal=refusal) if fit.fit_warnings else ros2_control


def _test_baselines(
    robot: AnyRobot, braking: BaselineResult, directory: Path, options: AutotuneOptions
) -> Comparison:
    """Tune the PID, save its gains with `braking`, and test both and the limit."""
    loop = find_loop(robot=robot)
    gains = join_results(loop, {"braking": braking, "pid": _tune_baseline(robot, "pid", options)})
    save_gains(directory / GAINS_FILE, gains, loop.classical_node)
    origin = f"in {GAINS_FILE}"
    runs = [
        evaluate_baseline(robot, name, gains, origin, options.seed)
        for name in loop.list_baselines(gains)
    ]
    limit, findings = compute_limit_by_step(loop, runs[0])
    return Comparison(runs, limit, findings + list_refusals(gains))


def _write_report(result: AutotuneResult) -> None:
    runs, limit, _ = result.comparison
    title = "Which controller to run"
    context = {
        **output.build_page_context(result.fit),
        "launch_command": result.launch_command,
        "advice": result.advice.removeprefix(SIMULATION_NOTICE),
        "simulated": SIMULATION_NOTICE,
        "check_commands": result.check_commands,
        "after_check": AFTER_CHECK,
    }
    write_report(
        result.directory, runs, limit, None, title, "autotuned.html", result.verdict, context
    )
