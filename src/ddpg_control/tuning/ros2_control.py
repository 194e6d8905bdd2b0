"""Tunes ros2_control's `pid_controller` for a loop, with that controller's control law."""

from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import CommentedMap

from ddpg_control.analysis.run import Run
from ddpg_control.analysis.scoring import run_step_test
from ddpg_control.errors import InputError
from ddpg_control.files import write_yaml
from ddpg_control.loops.loop import Loop
from ddpg_control.schema import Schema
from ddpg_control.tuning.margins import describe_refusal, measure_margins
from ddpg_control.tuning.tuner import tune_space

NAME = "pid_controller"
HEADER = (
    "Tuned by ddpg-control, in simulation only. Supervise its first run on the robot.",
    "It needs ros2_controllers 4.27 (Jazzy) or later, and control_toolbox 4.9.0 or later,",
    "because earlier anti-windup strategies ignore i_clamp_max and i_clamp_min.",
)


class Ros2ControlTuning(NamedTuple):
    parameters: dict[str, Any]
    """The content of a controller manager's parameter file."""
    run: Run
    """Its step test, with what its user should know as findings."""
    gains: Schema
    refusal: str = ""
    """Why it must not be written. Empty if it may be."""

    @property
    def sentences(self) -> list[str]:
        summary = self.run.summary
        return [
            f"In simulation it settles in {summary.settling_s:.2f} s on average.",
            *(f"It {fault}." for fault in summary.faults),
            *self.run.findings,
        ]

    def to_json(self) -> dict[str, Any]:
        figures = self.run.summary.to_json()
        return {"parameters": self.parameters, "findings": self.run.findings, **figures}

    def save(self, path: Path) -> None:
        """Write the parameter file. Raises `InputError` with the `refusal`, if there is one."""
        if self.refusal:
            raise InputError(self.refusal)
        content = CommentedMap(self.parameters)
        content.yaml_set_start_comment("\n".join([*HEADER, *self.sentences]))
        write_yaml(path, content)


def tune_strategy(
    loop: Loop, strategy: str, seed: int, effort: int, style: str, repeats: int
) -> dict[str, Any]:
    """The gains for one anti-windup strategy. The other arguments are those of `tune_gains`."""
    space = loop.create_ros2_control_spaces()[strategy]
    return tune_space(loop, space, seed, effort, style, repeats).gains


def select_strategy(loop: Loop, tuned: dict[str, dict[str, Any]], seed: int) -> Ros2ControlTuning:
    """Of the gains that were `tuned` for each anti-windup strategy, those with better margins."""
    spaces = loop.create_ros2_control_spaces()
    gain_sets = [spaces[name].schema(**gains) for name, gains in tuned.items()]
    controllers = [
        spaces[name].controller(each) for name, each in zip(tuned, gain_sets, strict=True)
    ]
    margins = [measure_margins(loop, controller, seed) for controller in controllers]
    best = min(
        range(len(margins)),
        key=lambda index: (
            bool(margins[index].instability),
            margins[index].unsettled_count,
            margins[index].cost,
        ),
    )
    run = run_step_test(loop, controllers[best], NAME)
    parameters, findings = loop.build_ros2_control_file(gain_sets[best], run.responses)
    faults, instability, *_ = margins[best]
    run = Run(NAME, run.responses, findings=findings, margin_faults=faults)
    refusal = instability and describe_refusal(NAME, instability)
    return Ros2ControlTuning(parameters, run, gain_sets[best], refusal)
