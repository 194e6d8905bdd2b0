"""Zhang and Xiong's figures 2 and 3: the reward of cart-pole's training episodes."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import lfilter

from ddpg_control.analysis.tables import Cell, Table
from ddpg_control.studies.sweep import figures
from ddpg_control.studies.sweep.report import ReportContent
from ddpg_control.studies.sweep.results import RunResult, Study
from ddpg_control.studies.sweep.statistics import compute_trimmed_mean
from ddpg_control.studies.sweep.variant_results import Curves, VariantResults, align_curves

WINDOW_EPISODES = 20
"""Length of figure 2's moving average, in episodes. The paper does not state its value."""
RISE_THRESHOLD = 50.0
"""Threshold on the average reward, well above the 5 to 25 of an untrained actor."""
REPORTED_RISE = {"ddpg": "170", "small_sample": "60"}
CAPTION = figures.BAND_CAPTION.replace("last value", "last evaluation")


def _smooth_returns(run: RunResult, length: int, window: int) -> tuple[np.ndarray, np.ndarray]:
    """Episode numbers and moving-average returns, padded to `length` with the last score.

    A solved run is stopped and padded because its episodes are a hundred times longer.
    """
    padding = [run.evaluations[-1].score] * (length - run.episodes) * (run.state != "running")
    rewards = np.array(run.returns + padding)[:length]
    episodes = np.arange(1, len(rewards) + 1)
    return episodes, lfilter(np.ones(window), 1, rewards) / np.minimum(episodes, window)


def _build_curves(result: VariantResults, length: int, window: int) -> Curves:
    runs = result.scored_runs
    is_running = [run.state == "running" for run in runs]
    curves = align_curves([_smooth_returns(run, length, window) for run in runs], is_running)
    return curves._replace(measured=curves.x <= min(run.episodes for run in runs))


def _find_rise_episode(result: VariantResults, length: int) -> int | None:
    x, values, _ = _build_curves(result, length, WINDOW_EPISODES)
    above_threshold = x[compute_trimmed_mean(values) >= RISE_THRESHOLD]
    return int(above_threshold[0]) if len(above_threshold) else None


def build_content(study: Study, results: Sequence[VariantResults]) -> ReportContent:
    """Figures 2 and 3, and the episode at which each variant's reward reaches the threshold."""
    started = [each for each in results if each.scored_runs]
    median_episodes = (np.median([run.episodes for run in each.scored_runs]) for each in started)
    length = int(2 * max(median_episodes, default=0)) + WINDOW_EPISODES  # Outliers last thousands.
    figure, panels = figures.create_axes(2)
    titles = f"Figure 2: average of the last {WINDOW_EPISODES} episodes", "Figure 3: each episode"
    for axes, window, title in zip(panels, (WINDOW_EPISODES, 1), titles, strict=True):
        for result, colour in zip(started, figures.PALETTE, strict=False):
            figures.draw_band(
                axes, _build_curves(result, length, window), result.variant.name, colour
            )
        axes.set(title=title, xlabel="training episode", ylabel="reward")
    figures.add_legend(figure, panels[0])
    rise_episodes = {each.variant.name: _find_rise_episode(each, length) for each in started}
    rows = [
        [Cell(name), Cell(REPORTED_RISE.get(name, "–")), Cell(str(rise or f"not in {length}"))]
        for name, rise in rise_episodes.items()
    ]
    header = ["", "In the paper", f"Here: the average reward passes {RISE_THRESHOLD:g}"]
    summaries = {each.variant.name: each.to_json() for each in results}
    medians = {
        key: {name: summary[key] for name, summary in summaries.items()}
        for key in ("episodes_to_solve", "steps_to_solve")
    }
    return ReportContent(
        [Table("Episode at which the reward rises", header, rows)],
        [figures.ReportFigure("cartpole", "Reward on cart-pole", figure, CAPTION)],
        medians | {"episodes_to_rise": rise_episodes},
    )
