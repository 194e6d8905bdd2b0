"""A two-axis plant that the package does not know is fitted, tuned and simulated."""

import math
from functools import partial

import numpy as np
import pytest

from ddpg_control.analysis.scoring import run_step_test
from ddpg_control.control.axis import Axis
from ddpg_control.control.feedback import Feedback, Sensing, SlewLimits, limit_slew_rate
from ddpg_control.control.pid import Pid, PidGains
from ddpg_control.control.tolerances import Tolerances
from ddpg_control.loops.axis_loop import AxisLoop
from ddpg_control.loops.loop import GainSpace
from ddpg_control.models.model import Model, Parameter
from ddpg_control.sim.plant import Condition, Trial
from ddpg_control.tuning.identify.model_fit import MotionLog, fit_model
from ddpg_control.tuning.tuner import tune_baseline


def step_gantry(parameters, state, command, dt):
    """Two velocity drives with a lag, whose belts couple their commands."""
    (lag_s, coupling, _), (x, y, x_velocity, y_velocity) = parameters, state
    blend = -math.expm1(-dt / lag_s)
    x_target, y_target = command[0] + coupling * command[1], command[1] + coupling * command[0]
    x_change, y_change = blend * (x_target - x_velocity), blend * (y_target - y_velocity)
    x, y = x + x_target * dt - lag_s * x_change, y + y_target * dt - lag_s * y_change
    return x, y, x_velocity + x_change, y_velocity + y_change


PARAMETERS = (
    Parameter("lag_s", 0.3, 0.01, 1),
    Parameter("coupling", 0, -0.9, 0.9),
    Parameter("delay_s", 0.01, 0, 0.2),
)
GANTRY = Model(step_gantry, PARAMETERS, period=0.02, axis_count=2)


class GantryLoop(AxisLoop):
    name, period, max_command, noise_std = "gantry", GANTRY.period, 1.0, (1e-4, 1e-3)
    axis = Axis("position", "m", " m", 1.0, "m/s", Tolerances(0.002, 0.001, 0.02), 0.001)
    feedback = Feedback(period, Sensing(), limit_slew_rate, SlewLimits(max_command, 0.2))

    def __init__(self, model):
        self.model = model

    def list_trials(self, seed=0):
        steps = [(step, axis) for step in (0.05, -0.3) for axis in range(2)]
        return [Trial(step, Condition(), seed, 3.0, axis_index=axis) for step, axis in steps]

    def list_tuning_trials(self, seed, repeats=1):
        return self.list_trials(seed + 1)

    def create_gain_spaces(self):
        ranges = {"kp": (0.5, 50.0), "kd": (1.0, 5.0)}
        return {"pid": GainSpace(partial(Pid, limits=self), PidGains, ranges)}


@pytest.mark.long
def test_it_is_fitted_tuned_and_simulated():
    true_model, rng = GANTRY.replace_values([0.12, 0.3, 0.05]), np.random.default_rng(0)
    commands = rng.uniform(-1, 1, (60, 2)).repeat(15, axis=0)
    positions = true_model.simulate(commands) + rng.normal(0, 1e-4, commands.shape)
    fitted = fit_model(GANTRY, [MotionLog(0.02 * np.arange(len(commands)), positions, commands)])
    assert fitted.values == pytest.approx(true_model.values, rel=0.02)

    true_loop, gains = GantryLoop(true_model), tune_baseline(GantryLoop(fitted), "pid")
    tuned = run_step_test(true_loop, Pid(PidGains(**gains), true_loop)).summary
    untuned = run_step_test(true_loop, Pid(PidGains(kp=2), true_loop)).summary
    assert (tuned.steps, tuned.unsettled) == (4, 0)
    assert tuned.settling_s < 0.6 * untuned.settling_s
