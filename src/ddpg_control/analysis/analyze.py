"""The entry point of `analyze`: selects the analysis of each recording, and combines the runs."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from ddpg_control.analysis.recorded.axis import analyze_generic_axis, analyze_joint
from ddpg_control.analysis.recorded.generic_signals import (
    is_heading_recording,
    read_generic_signals,
)
from ddpg_control.analysis.recorded.heading import analyze_heading
from ddpg_control.analysis.recorded.reach import analyze_reach
from ddpg_control.analysis.recorded.run import BagRun
from ddpg_control.analysis.run import Run
from ddpg_control.analysis.verdict import compute_differences, judge_runs
from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.control.robot_file import AnyRobot
from ddpg_control.errors import InputError
from ddpg_control.recordings.goal_episodes import is_goal_bag, is_goal_topic
from ddpg_control.recordings.heading.recording import (
    extract_recording,
    read_heading_bag,
    read_recording,
)
from ddpg_control.recordings.joint_run import extract_joint_run, is_joint_run, is_joint_topic
from ddpg_control.recordings.signals import SignalOptions, is_csv

ANALYZERS: dict[str, Callable[..., BagRun]] = {JointRobot.task: analyze_joint}
"""By task, where a robot file changes how its recording is read."""


def _is_reach_or_joint_topic(name: str, message_type: str) -> bool:
    return is_goal_topic(name, message_type) or is_joint_topic(name, message_type)


def _detect_and_analyze(
    path: Path, choices: SignalOptions, name: str, robot: AnyRobot | None
) -> BagRun:
    """Select the analysis by the recording's contents. A heading is the default."""
    if not (robot or is_heading_recording(path, choices)):
        return analyze_generic_axis(path, name, None, read_generic_signals(path, choices))
    if is_csv(path):
        return analyze_heading(read_recording(path, choices), path, name)
    bag = read_heading_bag(path, choices, extra_filter=_is_reach_or_joint_topic)
    if is_joint_run(bag) and not choices.requested_names:
        return analyze_generic_axis(path, name, *extract_joint_run(bag, choices))
    if is_goal_bag(bag) and not choices.requested_names:
        if choices != SignalOptions():
            raise InputError(f"{bag.source}: an arm's bag is read whole; omit --from and --to")
        return analyze_reach(bag, path, name)
    return analyze_heading(extract_recording(path, bag, choices), path, name)


def analyze_bag(
    path: Path,
    choices: SignalOptions | None = None,
    name: str | None = None,
    robot: AnyRobot | None = None,
) -> BagRun:
    """Measure the steps, the tracking and the response to commands in a bag or a CSV file.

    Args:
        name: The run's name; by default that of the directory or file.
        robot: Specifies the controlled value. By default it is inferred from the recording.

    Raises:
        InputError: The recording is unreadable, or lacks a signal that `choices` names.
    """
    analyzer = ANALYZERS.get(robot.task if robot else "", _detect_and_analyze)
    return analyzer(path, choices or SignalOptions(), name or name_bags([path])[0], robot)


def name_bags(paths: Sequence[Path]) -> list[str]:
    """Return the shortest path suffixes that are unique among `paths`."""
    parts = [path.absolute().parts for path in paths]
    for depth in range(1, max(map(len, parts)) + 1):
        names = [str(Path(*part[-depth:])) for part in parts]
        if len(set(names)) == len(set(parts)):
            break
    counts = Counter(names)
    return [f"{name} #{n}" if counts[name] > 1 else name for n, name in enumerate(names, 1)]


def split_by_controller(runs: Sequence[BagRun]) -> list[Run]:
    """Return one run per bag and controller. Raises `InputError` for bags of different tasks."""
    tasks = {run.json_fields.get("task") or "an arm task": run.label for run in runs}
    if len(tasks) > 1:
        pairs = "; ".join(f"{label} is of {task}" for task, label in tasks.items())
        raise InputError(f"bags of different tasks cannot be compared: {pairs}. Analyze each alone")
    return [part for run in runs for part in run.split_runs()]


def to_json(runs: Sequence[BagRun]) -> dict[str, object]:
    split = split_by_controller(runs)
    verdict = judge_runs(split)
    return {
        "runs": [run.to_json() for run in runs],
        "comparisons": [difference.to_json() for difference in compute_differences(split)],
        "verdict": " ".join([verdict.text, *verdict.notes]),
    }
