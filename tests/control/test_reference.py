import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddpg_control.control.axis import HEADING, wrap_angle
from ddpg_control.control.reference import Reference, StreamedSetpoint

SINE = Reference(amplitude=math.radians(30), hertz=0.2)


def simulate_stream(times, values, end):
    """The target in each period of 50 ms, while setpoints arrive."""
    stream, pending, targets = (
        StreamedSetpoint(HEADING, 3.0),
        list(zip(times, values, strict=True)),
        [],
    )
    for now in np.arange(0.013, end, 0.05):
        while pending and pending[0][0] <= now:
            stream.update(*pending.pop(0))
        targets.append((now, *stream.compute_target(now)))
    return np.array(targets).T


@pytest.mark.parametrize("hertz", [5, 10, 20, 33, 100])
def test_a_streamed_sine_is_extrapolated_at_its_rate(hertz):
    send_times = np.arange(0, 10, 1 / hertz)
    arrival_times = send_times + np.random.default_rng(0).uniform(0, 0.004, len(send_times))
    time, value, rate = simulate_stream(
        arrival_times, [wrap_angle(3 + SINE.compute_target(t).value) for t in send_times], 10
    )[:, 30:]
    true_value, true_rate = np.transpose([SINE.compute_target(t) for t in time])
    assert np.abs(wrap_angle(value - 3 - true_value)).max() < (0.03 if hertz == 5 else 0.015)
    assert np.sqrt(np.mean((rate - true_rate) ** 2)) < (0.13 if hertz == 5 else 0.06)


@given(st.lists(st.floats(-3, 3), min_size=1, max_size=6), st.sampled_from([1, 3, 30]))
def test_steps_have_no_rate_however_often_they_are_sent(values, repeats):
    times = np.arange(len(values) * repeats) * 0.3 / repeats
    _, value, rate = simulate_stream(times, np.repeat(values, repeats), 2.5)
    assert not rate.any()
    assert wrap_angle(value[-1] - values[-1]) == pytest.approx(0, abs=1e-9)


def test_a_stream_that_ends_holds_its_last_value():
    times = np.arange(0, 1, 0.05)
    time, value, rate = simulate_stream(times, 0.5 * times, 2)
    assert rate[10] == pytest.approx(0.5)
    assert set(value[time > 1.1]) == {0.5 * times[-1]}
    assert not rate[time > 1.1].any()


def test_a_discontinuity_in_a_stream_does_not_change_the_rate():
    times = np.arange(0, 2, 0.05)
    assert simulate_stream(times, 0.2 * times + (times > 1), 2)[2].max() == pytest.approx(0.2)


def test_noise_on_a_constant_setpoint_gives_a_small_rate():
    times = np.arange(0, 20, 1 / 30)
    _, _, rate = simulate_stream(times, np.random.default_rng(0).normal(1, 0.01, len(times)), 20)
    assert rate[10:].std() < 0.04


@pytest.mark.parametrize("non_finite", [math.nan, math.inf])
def test_a_value_that_is_not_finite_clears_the_setpoint(non_finite):
    _, value, rate = simulate_stream([0, 0.05, 0.1, 0.15], [0, 0.01, 0.02, non_finite], 0.3)
    assert math.isnan(value[-1])
    assert rate[-1] == 0
