"""The interpreted simulator, the compiled one and the predictor run a model alike."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddpg_control.errors import InputError
from ddpg_control.models.turning import Turning, Wheels, create_turning_model
from ddpg_control.nav2.simulation import advance_rates
from ddpg_control.sim.predictor import ObserverLog, predict_motion
from ddpg_control.sim.trial_batch import replay_commands

PERIOD = 0.05
TURNINGS = st.builds(
    Turning,
    gain=st.floats(0.3, 2),
    lag_s=st.floats(0, 1),
    delay_s=st.floats(0, 0.3),
    rate_limit=st.floats(0.5, 3),
    accel_limit=st.floats(0.5, 20),
    dead_band=st.floats(0, 0.3),
)


@given(TURNINGS, st.integers(0, 1000))
def test_every_simulator_gives_the_same_positions(turning, seed):
    model = create_turning_model(turning, Wheels(), PERIOD)
    commands = np.append(0, np.random.default_rng(seed).uniform(-2, 2, 30))
    expected = model.simulate(commands)
    assert replay_commands(model, model.start_at_rest(), commands)[0][:-1] == pytest.approx(
        expected
    )
    time, zeros = PERIOD * np.arange(len(commands)), np.zeros((len(commands), 2))
    log = ObserverLog(time, zeros[:, :1].copy(), zeros, time, np.column_stack([commands, zeros]))
    predicted = predict_motion(model, np.array([model.values]), log)[0, 0, :, 0]
    assert predicted == pytest.approx(expected, abs=1e-5)


@given(TURNINGS, st.floats(-2, 2), st.floats(-2, 2))
def test_nav2s_array_form_equals_the_model(turning, rate, target):
    parameters = (*Turning(1, turning.lag_s, 0, accel_limit=turning.accel_limit), *Wheels())
    expected = create_turning_model(turning, Wheels(), PERIOD).step(
        parameters, (0, rate), (target, 0, 0), PERIOD
    )
    actual = advance_rates(turning.lag_s, turning.accel_limit, rate, target, PERIOD)
    assert actual == pytest.approx(expected, abs=1e-7)


def test_row_i_precedes_command_i_and_the_delay():
    model = create_turning_model(Turning(2, 0, 1.5 * PERIOD), Wheels(), PERIOD)
    assert model.simulate([1] * 4, 3.0) == pytest.approx([3, 3, 3.05, 3.15], abs=1e-5)


@pytest.mark.parametrize("commands", [np.ones((3, 2)), [1, np.nan], 1.0])
def test_invalid_commands_are_refused(commands):
    with pytest.raises(InputError, match="commands"):
        create_turning_model(Turning(1, 0, 0), Wheels(), PERIOD).simulate(commands)
