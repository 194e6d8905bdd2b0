"""What a heading's excitation covers. Its limits are tested with `identify`."""

import numpy as np
import pytest

from campaigns.crossed import simulate_healthy_run
from ddpg_control.control.excitation import create_excitation
from ddpg_control.control.robot import Robot


@pytest.mark.parametrize(("max_rate", "max_accel"), [(0.8, 3), (2, 4), (3, 5)])
@pytest.mark.parametrize("seed", range(4))
def test_a_minute_covers_amplitudes_reversals_and_frequencies(max_rate, max_accel, seed):
    robot = Robot(max_yaw_rate=max_rate, max_yaw_accel=max_accel)
    fractions = create_excitation(robot, seed) / max_rate
    edges = [-1.01, -0.7, -0.2, -0.05, -1e-3, 1e-3, 0.05, 0.2, 0.7, 1.01]
    assert np.histogram(fractions, edges)[0].min() >= 10

    lag = round(max_rate / max_accel / robot.period) + 1
    assert (fractions[lag:] * fractions[:-lag]).min() < -0.15  # A reversal with no pause.
    assert np.sum(fractions[1:] * fractions[:-1] < 0) >= 30

    # The command's changes have power in every octave from 0.15 to 4.8 Hz.
    power = abs(np.fft.rfft(np.diff(fractions))) ** 2
    hertz = np.fft.rfftfreq(len(fractions) - 1, robot.period)
    octaves = np.histogram(hertz, 0.15 * 2.0 ** np.arange(6), weights=power)[0]
    assert octaves.min() > 0.02 * power.sum()

    assert abs(np.cumsum(fractions)).max() * max_rate * robot.period < 2 * np.pi


@pytest.mark.parametrize("seed", [1, 5, 6, 7])
def test_reversals_do_not_stop_a_robot_with_an_unknown_lag(seed):
    assert not simulate_healthy_run("lag 2 s", "limits only", "excite", 60, seed).guard.latch_reason
