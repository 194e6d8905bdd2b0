"""Zhang and Xiong's figures 4 and 5: learning to steer the car, and the policy against PIDs."""

import math
from collections.abc import Sequence

import numpy as np

from ddpg_control.analysis import plots
from ddpg_control.analysis.run import Run
from ddpg_control.analysis.scoring import run_step_test
from ddpg_control.analysis.tables import Cell, Table, build_size_table, build_summary_table
from ddpg_control.control.gains import select_default_gains
from ddpg_control.control.pid import Pid
from ddpg_control.control.robot import Robot
from ddpg_control.files import PARAMS_DIRECTORY
from ddpg_control.loops.catalogue import find_loop
from ddpg_control.policy.policy import Policy
from ddpg_control.studies.sweep import figures
from ddpg_control.studies.sweep.figures import ReportFigure
from ddpg_control.studies.sweep.report import ReportContent
from ddpg_control.studies.sweep.results import Study
from ddpg_control.studies.sweep.variant_results import VariantResults, align_curves
from ddpg_control.tuning.settling_limit import compute_optimum

TEST_SEED = 1
"""Seed of the step test's noise, shared by all controllers."""
PLOTTED_STEPS_DEG = (10, 90)


def _plot_learning_curves(results: Sequence[VariantResults]) -> ReportFigure:
    figure, (return_axes, score_axes) = figures.create_axes(2)
    for result, colour in zip(results, figures.PALETTE, strict=False):
        lines = [(np.arange(run.episodes) + 1, np.array(run.returns)) for run in result.runs]
        curves = align_curves(lines, [False] * len(lines))
        figures.draw_band(return_axes, curves, result.variant.name, colour)
    return_axes.set(title="Figure 4: each episode", xlabel="training episode", ylabel="reward")
    figures.draw_scores(score_axes, results, "episodes")
    score_axes.set(title="The step test, without exploration", xlabel="training episode")
    figures.add_legend(figure, return_axes)
    return ReportFigure("heading-learning", "Learning to steer", figure, figures.BAND_CAPTION)


def _plot_responses(runs: Sequence[Run]) -> ReportFigure:
    figure, panels = figures.create_axes(len(PLOTTED_STEPS_DEG))
    for size, axes in zip(PLOTTED_STEPS_DEG, panels, strict=True):
        for run, colour in zip(runs, figures.PALETTE, strict=False):
            response = min(run.responses, key=lambda each: abs(each.size - math.radians(size)))
            error = np.degrees(response.error)
            figures.draw_line(axes, response.time, error, run.name, colour)
        axes.axhline(0, color=plots.GREY, linewidth=0.6)
        axes.set(title=f"Figure 5: a {size}° step", xlabel="seconds", ylabel="heading error (°)")
        axes.set_xlim(0, 2.5)
    figures.add_legend(figure, panels[0])
    note = "The policy is that of the seed with the median settling time."
    return ReportFigure("heading-responses", "The policy against the baselines", figure, note)


def _evaluate_baselines(robot: Robot) -> list[Run]:
    loop = find_loop(robot=robot)
    tuned = loop.create_baselines(select_default_gains(robot))
    baselines = {"tuned PID": tuned["pid"], "braking curve": tuned["braking"]}
    for preset in ("fast", "calm"):
        baselines[f"{preset} PID"] = Pid(
            find_loop(robot=robot).load_gains(PARAMS_DIRECTORY / f"pid_{preset}.yaml"), robot
        )
    return [run_step_test(loop, baseline, name, TEST_SEED) for name, baseline in baselines.items()]


def _evaluate_policies(study: Study, result: VariantResults, robot: Robot) -> list[Run]:
    """The step test of each seed that did not diverge, by ascending settling time."""
    name, loop, runs = f"{result.variant.name} policy", find_loop(robot=robot), []
    valid_seeds = {run.seed for run in result.runs if run.state != "diverged"}
    for group in study.plan.groups:
        seeds = valid_seeds.intersection(group.seeds) if group.variant == result.variant else ()
        for seed in seeds:
            controller = loop.create_policy_controller(
                Policy.load(study.get_policy_path(group, seed))
            )
            runs.append(run_step_test(loop, controller, name, TEST_SEED))
    return sorted(runs, key=lambda run: run.summary.settling_s)


def _build_settling_row(runs: Sequence[Run]) -> list[Cell]:
    times = [run.summary.settling_s for run in runs]
    passed_count = sum(not run.summary.faults for run in runs)
    texts = (f"{time:.3f} s" for time in (np.mean(times), times[0], times[-1]))
    return [Cell(runs[0].name), *map(Cell, texts), Cell(f"{passed_count} of {len(runs)}")]


def build_content(study: Study, results: Sequence[VariantResults]) -> ReportContent:
    """Figures 4 and 5, and step test tables for the policies and the baselines."""
    robot = Robot.load()
    finished = [each for each in results if each.finished_count and each.scored_runs]
    by_variant = [runs for each in finished if (runs := _evaluate_policies(study, each, robot))]
    median_runs = [runs[len(runs) // 2] for runs in by_variant]
    baselines = _evaluate_baselines(robot)
    runs = [*median_runs, *baselines]
    optimal_times = compute_optimum(robot).settling_by_step_s
    header = ["", "Mean settling", "Best seed", "Worst seed", "Within all limits"]
    rows = [_build_settling_row(seed_runs) for seed_runs in by_variant]
    seed_table = Table("Every seed on the step test", header, rows)
    return ReportContent(
        [
            build_summary_table(runs, optimal_times),
            build_size_table(runs, optimal_times),
            seed_table,
        ],
        [_plot_learning_curves(finished), _plot_responses([*median_runs[:1], *baselines])],
        {"step_test": {run.name: run.summary.to_json() for run in runs}},
    )
