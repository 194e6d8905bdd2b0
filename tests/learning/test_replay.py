"""The replay buffer, and the samplers' distributions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from ddpg_control.learning.core.arrays import to_numpy
from ddpg_control.learning.core.batch import EncodedBatch
from ddpg_control.learning.core.engine import load_backend
from ddpg_control.learning.core.replay import ReplayBuffer
from ddpg_control.learning.core.settings import Compute
from ddpg_control.learning.core.stages import Sampler
from ddpg_control.learning.methods.per import Prioritized, PrioritizedSampler
from ddpg_control.learning.methods.small_sample import SmallSample, SmallSampleSampler


@pytest.fixture(params=[True, False], ids=["numba", "torch"])
def backend(request):
    return load_backend(Compute(compiled=request.param))


def append_rows(replay, values, ends_episode=True):
    column = np.float32(values)[:, None]
    return replay.add_transitions(0, [column] * 5, ends_episode)


def draw_uniform(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def matches_distribution(index, probability):
    counts = np.bincount(to_numpy(index).flatten(), minlength=len(probability))
    expected = np.float64(probability) / np.sum(np.float64(probability)) * counts.sum()
    return chisquare(counts, expected).pvalue > 0.001


@given(st.integers(1, 20), st.lists(st.tuples(st.integers(1, 25), st.booleans()), min_size=1))
def test_the_episode_span_covers_the_stored_rows_of_the_episode(capacity, segments):
    replay = ReplayBuffer(load_backend(Compute(compiled=True)), 1, capacity, 1, 1)
    episodes, episode = [], 0
    for length, ends_episode in segments:
        append_rows(replay, [episode] * length, ends_episode)
        episodes += [episode] * length
        episode += ends_episode
    stored = episodes[-capacity:]
    batch = replay.gather_rows(
        np.arange(len(episodes) - len(stored), len(episodes))[None] % capacity
    )
    first, last = replay.get_episode_span(batch)
    assert batch.observation.flatten().tolist() == stored
    assert first[0].tolist() == [
        stored.index(episode_id) - i for i, episode_id in enumerate(stored)
    ]
    assert last[0].tolist() == [
        stored[i + 1 :].count(episode_id) for i, episode_id in enumerate(stored)
    ]


def test_uniform_replay_samples_each_row_equally_often(backend):
    append_rows(replay := ReplayBuffer(backend, 1, 100, 1, 1), range(37))
    assert matches_distribution(
        Sampler(replay, 8).sample_index(backend.array(draw_uniform(1, 20_000, 1))), np.ones(37)
    )


def test_prioritized_replay_follows_the_stored_priorities(backend):
    replay = ReplayBuffer(backend, 1, 5000, 1, 1)
    sampler = PrioritizedSampler(replay, 8, Prioritized(alpha=0.7, beta=0.5, ramp_updates=10**9))
    sampler.register_rows(0, append_rows(replay, range(1100)))
    td_error = 0.5 + 4 * draw_uniform(1, 1100, 1) ** 3
    sampler.record_errors(backend.array([range(1100)]), backend.array(-td_error))
    # A new row gets the maximum priority so far.
    sampler.register_rows(0, append_rows(replay, [0]))
    priority = np.append(td_error, td_error.max()) ** 0.7
    index = sampler.sample_index(backend.array(draw_uniform(1, 100_000, sampler.draw_count)))
    assert matches_distribution(index, priority)
    rows = index[:, :8]
    weight = sampler.select_rows(EncodedBatch(rows, *[None] * 5), None, None, None).weight.flatten()
    expected = priority[to_numpy(rows[0])] ** -0.5
    np.testing.assert_allclose(weight, expected / expected.max(), rtol=1e-5)


@pytest.mark.parametrize("alpha", [0.0, 0.6, 1.0])
def test_small_sample_replay_follows_the_papers_equation(backend, alpha):
    options = SmallSample(k=4, alpha=alpha, ramp_updates=1, floor=0.1, importance_weights=True)
    seed_count, td_error = 4000, np.linspace(-1, 3, 16, dtype=np.float32)
    sampler = SmallSampleSampler(ReplayBuffer(backend, seed_count, 1, 1, 1), 4, options)
    rows = backend.array([np.arange(16.0)] * seed_count)[..., None]
    batch = EncodedBatch(None, rows, rows, None, None, None)
    target = backend.array([-td_error] * seed_count)[..., None]
    selected = sampler.select_rows(
        batch, target, lambda rows: 0 * rows, backend.array(draw_uniform(seed_count, 16, 2))
    )
    probability = 0.9 * abs(td_error) ** alpha / (abs(td_error) ** alpha).sum() + 0.1 / 16
    selected_index = to_numpy(selected.features_action).astype(int)
    assert matches_distribution(selected_index, probability)
    assert np.array_equal(selected.target, -td_error[selected_index])
    # Importance weights make the weighted mean that of a uniform batch.
    assert (to_numpy(selected.weight) * selected_index).mean() == pytest.approx(7.5, rel=0.02)


def test_small_sample_replay_starts_uniform(backend):
    sampler = SmallSampleSampler(ReplayBuffer(backend, 1, 1, 1, 1), 4, SmallSample())
    np.testing.assert_allclose(
        sampler.compute_probabilities(backend.array(draw_uniform(1, 16))), 1 / 16, 1e-6
    )
