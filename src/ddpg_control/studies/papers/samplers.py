"""Zhang and Xiong's claim that small-sample replay's cost is independent of the buffer size."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from ddpg_control.analysis.tables import Cell, Table
from ddpg_control.learning.config import resolve_config
from ddpg_control.learning.core.engine import BLOCK_ROWS, UpdateRunner
from ddpg_control.learning.runs.training import Training
from ddpg_control.policy.exploration import Experience
from ddpg_control.studies.sweep import figures
from ddpg_control.studies.sweep.report import ReportContent
from ddpg_control.studies.sweep.results import Study
from ddpg_control.studies.sweep.variant_results import VariantResults

BUFFER_SIZES = (10**3, 10**4, 10**5, 10**6)
UPDATES, REPEATS = 64, 5
RESCORING = "rescoring everything"
CAPTION = (
    "CPU time on this machine for one seed, with cart-pole's base settings and a full buffer of "
    f"random transitions: the minimum of {REPEATS} interleaved repeats."
)


def _create_filled_training(method: str, size: int) -> Training:
    settings = {"buffer": size, "steps": size}
    training = Training(resolve_config("cartpole", method, overrides=settings), [0])
    rng, length = np.random.default_rng(0), training.task.episode_steps
    observation_size, action_size = training.task.actuation.carry.shape
    for _ in range(-(-size // length)):
        observations = rng.standard_normal((length + 1, observation_size), np.float32)
        actions = rng.random((length, action_size), np.float32)
        training.learner.add_experience(
            0, Experience(observations, actions, np.ones(length), False, True)
        )
    return training


def _create_update_job(training: Training) -> Callable[[], int]:
    engine = UpdateRunner(training.learner)
    rngs = [np.random.default_rng(0)]

    def run_updates() -> int:
        engine.run_updates(UPDATES, rngs)
        return UPDATES

    return run_updates


def _create_rescoring_job(training: Training) -> Callable[[], int]:
    """The paper's baseline: recompute the TD error of every row before each update."""
    learner, row_count = training.learner, training.learner.replay.capacity
    engine, rngs = UpdateRunner(learner), [np.random.default_rng(0)]

    def run_updates() -> int:
        for start in range(0, row_count, BLOCK_ROWS):
            index = np.arange(start, min(start + BLOCK_ROWS, row_count))[None]
            inputs = learner.prepare_batch(learner.replay, index, np.zeros((*index.shape, 0)))
            error = learner.compute_value(inputs.features_action) - learner.compute_target(inputs)
            learner.sampler.record_errors(index, error)
        engine.run_updates(1, rngs)
        return 1

    return run_updates


def measure_update_costs(sizes: Sequence[int] = BUFFER_SIZES) -> dict[str, list[float]]:
    """CPU seconds per update, by sampler, for each buffer size in `sizes` (transitions)."""
    jobs: dict[str, list[Callable[[], int]]] = {}
    for name, method in {"uniform": "ddpg", "small_sample": "small_sample", "per": "per"}.items():
        trainings = [_create_filled_training(method, size) for size in sizes]
        jobs[name] = [_create_update_job(each) for each in trainings]
    jobs[RESCORING] = [_create_rescoring_job(each) for each in trainings]
    costs = {name: [np.inf] * len(sizes) for name in jobs}
    for _ in range(REPEATS):
        for name, sampler_jobs in jobs.items():
            for index, job in enumerate(sampler_jobs):
                start_time = time.thread_time()
                update_count = job()
                cost = (time.thread_time() - start_time) / update_count
                costs[name][index] = min(costs[name][index], cost)
    return costs


def build_content(study: Study, results: Sequence[VariantResults]) -> ReportContent:
    """Time each sampler now, and plot the cost of an update against the buffer size."""
    costs = {name: 1e3 * np.array(seconds) for name, seconds in measure_update_costs().items()}
    figure, (axes,) = figures.create_axes(height=2.8)
    for (name, milliseconds), colour in zip(costs.items(), figures.PALETTE, strict=False):
        figures.draw_line(axes, np.array(BUFFER_SIZES), milliseconds, name, colour)
    axes.set(xscale="log", yscale="log", xlabel="transitions in the buffer", ylabel="ms per update")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter("{x:g}")
    figures.add_legend(figure, axes)
    rows = [[Cell(name), *(Cell(f"{ms:.2f}") for ms in times)] for name, times in costs.items()]
    title = "Milliseconds per update, by buffer size"
    update_ms = {name: dict(zip(BUFFER_SIZES, ms, strict=True)) for name, ms in costs.items()}
    return ReportContent(
        [Table(title, ["", *(f"{size:,}" for size in BUFFER_SIZES)], rows)],
        [figures.ReportFigure("replay-cost", title, figure, CAPTION)],
        {"update_ms": update_ms},
    )
