"""Open-loop simulation of a turning model, for tests and benchmarks."""

import numpy as np

from ddpg_control.models.model import Simulator
from ddpg_control.models.turning import Wheels, create_turning_model, step_turning
from ddpg_control.sim.trial_batch import replay_commands


def create_simulator(turning, period):
    """Its state is (heading, yaw rate), and its command (yaw rate, speed, drift)."""
    model = create_turning_model(turning, Wheels(), period)
    return Simulator(model, model.start_at_rest())


def simulate_turning(turning, period, commands):
    """Return the heading and the yaw rate (2, ..., time + 1) under `commands` (..., time)."""
    model = create_turning_model(turning, Wheels(), period)
    return np.array(replay_commands(model, model.start_at_rest(), commands))


def advance_turning(turning, rate, command, dt):
    """Return the turn and the final yaw rate after `dt` seconds of an undelayed `command`."""
    return step_turning((*turning, *Wheels()), (0.0, rate), (command, 0.0, 0.0), dt)
