"""Yang et al.: success on FetchReach against epochs, for six methods and two baselines."""

from collections.abc import Sequence

from ddpg_control.analysis.tables import Cell, Table
from ddpg_control.studies.sweep import figures
from ddpg_control.studies.sweep.report import ReportContent
from ddpg_control.studies.sweep.results import Study
from ddpg_control.studies.sweep.statistics import compute_trimmed_mean
from ddpg_control.studies.sweep.variant_results import VariantResults

EPISODES_PER_EPOCH = 100

REPORTED = {
    "random": "never",
    "ddpg": "not in 500; at best 21%",
    "shaping": "21",
    "cloning": "7",
    "curriculum": "26",
    "her": "10",
    "curiosity": "53",
    "hierarchical": "not in 100; 64%",
}
"""The first epoch at 90% success, read from the figure in the authors' repository."""


def _find_solved_epoch(result: VariantResults) -> float | None:
    """The first epoch at which the trimmed mean score reaches `solved_at`, if any."""
    if not result.scored_runs:
        return None
    x, values, _ = result.get_curves("episodes")
    reached = x[compute_trimmed_mean(values) >= result.variant.settings["solved_at"] - 1e-9]
    return reached[0] / EPISODES_PER_EPOCH if len(reached) else None


def _build_row(result: VariantResults) -> list[Cell]:
    name = result.variant.name
    if not result.scored_runs:
        return [Cell(text) for text in (name, REPORTED[name], "not run", "–", "0")]
    solved_epoch = _find_solved_epoch(result)
    last_epoch = result.get_curves("episodes").x[-1] / EPISODES_PER_EPOCH
    unsolved = f"not in {last_epoch:g}" if result.learns else "never"
    unsolved = unsolved if result.finished_count else "not yet"
    measured = f"{solved_epoch:g}" if solved_epoch else unsolved
    success = f"{compute_trimmed_mean(result.get_last_scores()):.0%}"
    return [Cell(str(text)) for text in (name, REPORTED[name], measured, success, len(result.runs))]


def build_content(study: Study, results: Sequence[VariantResults]) -> ReportContent:
    """The success curves, and the reported and measured epochs to 90% success."""
    figure, (axes,) = figures.create_axes()
    figures.draw_scores(axes, results, "episodes", EPISODES_PER_EPOCH)
    axes.set(xlabel=f"epochs of {EPISODES_PER_EPOCH} episodes", xscale="log", ylim=(-0.02, 1.02))
    axes.xaxis.set_major_formatter("{x:g}")
    figures.add_legend(figure, axes)
    header = ["", "Reported", "Measured", "Last success", "Runs"]
    return ReportContent(
        [Table("First epoch at 90% success", header, [_build_row(each) for each in results])],
        [
            figures.ReportFigure(
                "sparse-reward", "Success on FetchReach", figure, figures.BAND_CAPTION
            )
        ],
        {"epochs_to_solve": {each.variant.name: _find_solved_epoch(each) for each in results}},
    )
