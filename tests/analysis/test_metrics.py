import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddpg_control.analysis.metrics import compute_step_metrics, measure_batch
from ddpg_control.analysis.summary import summarise_steps
from ddpg_control.control.axis import wrap_angle
from ddpg_control.control.response import StepResponse

TIME = np.arange(201) * 0.05


def compute_second_order(time, damping=0.5, frequency=3.0):
    damped_frequency = frequency * np.sqrt(1 - damping**2)
    oscillation = np.cos(damped_frequency * time) + damping * frequency / damped_frequency * np.sin(
        damped_frequency * time
    )
    return 1 - np.exp(-damping * frequency * time) * oscillation


def measure_heading(heading, setpoint, time=TIME, command=None, **options):
    command = 0 * time if command is None else command
    return compute_step_metrics(
        StepResponse(time, wrap_angle(heading), command, heading[0], setpoint, **options)
    )


def test_a_downward_step_that_does_not_start_at_zero():
    metrics = measure_heading(1 + np.exp(-TIME), 1)
    assert metrics.size == pytest.approx(-1)
    assert (metrics.rise_s, metrics.settling_s) == pytest.approx((2.197, 3.912), abs=1e-3)
    assert metrics.overshoot_pct == 0


def test_a_step_across_the_wrap():
    metrics = measure_heading(np.radians(170 + 20 * compute_second_order(TIME)), np.radians(-170))
    assert np.degrees(metrics.size) == pytest.approx(20)
    assert metrics.overshoot_pct == pytest.approx(16.3, abs=0.05)


@pytest.mark.parametrize(
    "heading", [0.05 * TIME, -0.05 * TIME, 0 * TIME, TIME / 10, 1 + 0.2 * TIME]
)
def test_unsettled_response_has_no_settling_time(heading):
    metrics = measure_heading(np.append(0, heading[1:]), 1)
    assert metrics.settling_s is None
    assert summarise_steps([metrics]).settling_s == 10
    assert "does not settle in 1 of 1 steps" in summarise_steps([metrics]).faults


def test_the_band_is_never_narrower_than_half_a_degree():
    metrics = measure_heading(np.radians(10) * -np.expm1(-TIME), np.radians(10))
    assert metrics.settling_s == pytest.approx(np.log(20), abs=1e-3)


def test_steady_error_and_jitter_use_the_last_second():
    alternating = (-1.0) ** np.arange(201)
    heading = np.where(TIME > 9, 0.99 + 0.005 * alternating, 0)
    metrics = measure_heading(heading, 1, command=np.where(TIME > 9, 0.2 + 0.04 * alternating, 3))
    assert (metrics.steady_error, metrics.jitter) == pytest.approx((0.01, 0.04))


@pytest.mark.parametrize("sign", [1, -1])
def test_half_turn_accepts_either_direction(sign):
    metrics = measure_heading(sign * np.pi * -np.expm1(-TIME), np.pi)
    assert (metrics.size, metrics.settling_s) == pytest.approx((sign * np.pi, 3.912), abs=1e-3)


@given(st.floats(-10, 10), st.floats(0.1, 2.9), st.sampled_from([1, -1]), st.floats(0.3, 0.95))
def test_metrics_are_invariant_to_start_direction_and_batching(start, size, sign, damping):
    shape = compute_second_order(TIME, damping)
    metrics = measure_heading(start + sign * size * shape, start + sign * size)
    displacement = np.array([0.05 * TIME, size * shape])
    batch = measure_batch(TIME, displacement, 0 * displacement, np.array([1, size]))
    assert metrics[1:6] == pytest.approx([values[1] for values in batch], abs=1e-6)


def test_similar_sizes_are_grouped():
    sizes = np.radians([10.2, -9.9, 10, 90, -89.8])
    summary = summarise_steps(
        [measure_heading(size * compute_second_order(TIME), size) for size in sizes]
    )
    assert list(summary.settling_by_step_s) == ["10", "90"]


@pytest.mark.parametrize("offset", [0.0, 0.1])
@pytest.mark.parametrize("hold_s", [0.8, 1.2])
def test_steady_state_window_excludes_the_transient(hold_s, offset):
    time = TIME[: round(20 * hold_s) + 1]
    decay = np.exp(-time / 0.05)
    metrics = measure_heading((1 - offset) * (1 - decay), 1, time, command=decay)
    assert (metrics.settling_s is None) == bool(offset)
    assert (metrics.steady_error, metrics.jitter) == pytest.approx((offset, 0), abs=1e-4)


@given(st.lists(st.tuples(st.floats(0.03, 2.9), st.floats(0.2, 0.7)), min_size=1, max_size=4))
def test_overshoot_fault_quotes_the_table(steps):
    summary = summarise_steps(
        [
            measure_heading(size * compute_second_order(TIME, damping), size, noise=1e-4)
            for size, damping in steps
        ]
    )
    for fault in [each for each in summary.faults if each.startswith("overshoots")]:
        quoted_pct = float(fault.partition("by ")[2].partition("%")[0])
        assert quoted_pct == pytest.approx(summary.overshoot_pct, abs=0.051)
