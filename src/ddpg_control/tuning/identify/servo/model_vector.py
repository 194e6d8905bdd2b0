"""A joint's model as a vector for `RobustFit`: its bounds, its initial guesses and its simulation.

The values are in periods and in units of the error's scale. Initial guesses have the shape
[group, guess, value]. The groups lead to different local minima, so the best of each is refined.
"""

from collections.abc import Sequence

import numpy as np

from ddpg_control.models.servo.dynamics import (
    ProfileState,
    ServoParameters,
    ServoState,
    advance_profile,
    advance_servos,
)
from ddpg_control.sim.compiled import compile_kernel
from ddpg_control.tuning.identify.robust import Bounds, vary_parameters

LAG, DELAY, INERTIA, DEAD_BAND, BACKLASH, MAX_DRIVE, LOAD_FRICTION = range(7)
MAX_ACCELERATION, BRAKING_FRACTION, OFFSET, LOAD_GAIN = range(7, 11)
"""The indices: `ServoParameters`, then changes of the static load."""
MAX_LAG_S, MAX_DELAY_S, MAX_LOAD_FRICTION = 2.0, 0.4, 0.75


def create_bounds(period: float) -> Bounds:
    rows = {
        LAG: (0.3, MAX_LAG_S / period, 1),
        DELAY: (0, MAX_DELAY_S / period, 1),
        INERTIA: (0, 0.2 / period**2, 1),
        DEAD_BAND: (0, 3, 0.1),
        BACKLASH: (0, 3, 0.1),
        MAX_DRIVE: (0.5, 1e3, 1),
        LOAD_FRICTION: (0, MAX_LOAD_FRICTION, 0.1),
        MAX_ACCELERATION: (1e-6, 1e3, 1e-4),
        BRAKING_FRACTION: (0.3, 1, 1),
        OFFSET: (-1e3, 1e3, 0.1),
        LOAD_GAIN: (0.1, 1, 1),
    }
    return Bounds(*np.transpose(list(rows.values())))


def _build_groups(model: np.ndarray, indices: list[int], groups: Sequence[object]) -> np.ndarray:
    return np.array([vary_parameters(model, indices, np.array(rows)) for rows in groups])


def list_linear_starts(offset: float, period: float) -> np.ndarray:
    model = np.array([0, 0, 0, 0, 0, np.inf, 0, np.inf, 1, offset, 1])
    times = np.array([(lag, d) for lag in (0.03, 0.1, 0.3) for d in (0.005, 0.04, 0.12, 0.25)])
    return _build_groups(model, [LAG, DELAY], [times / period])


def list_nonlinear_starts(linear: np.ndarray) -> np.ndarray:
    """The play replaces a part of the linear model's lag and delay."""
    total = linear[LAG] + linear[DELAY]
    groups = [
        [
            (x * total * lag, x * total * (1 - lag), inertia * (x * total * lag) ** 2, play, play)
            for x in (1, 0.7, 0.4)
            for inertia in (0.05, 0.3, 0.8)
            for play in (0.03, 0.15, 0.4)
        ]
        for lag in (0.5, 0.9)
    ]
    return _build_groups(linear, [LAG, DELAY, INERTIA, DEAD_BAND, BACKLASH], groups)


def list_play_starts(model: np.ndarray) -> np.ndarray:
    """A dead band and a backlash differ only at reversals, so each is a local minimum."""
    play = model[DEAD_BAND] + model[BACKLASH] / 2
    splits = (play, 0), (0, 2 * play), (model[DEAD_BAND], model[BACKLASH])
    groups = [[(*split, model[INERTIA] * x) for x in (0, 0.3, 1)] for split in splits]
    return _build_groups(model, [DEAD_BAND, BACKLASH, INERTIA], groups)


def list_profile_starts(model: np.ndarray, peak_acceleration: float) -> np.ndarray:
    """A profile explains the largest accelerations, and a part of the lag and the delay."""
    groups = [
        [
            (model[LAG] * x, model[DELAY] * y, model[INERTIA] * x**2, peak_acceleration * gain, 0.7)
            for x in (1, 0.6, 0.3)
            for y in (1, 0.7, 0.4)
        ]
        for gain in (1, 2.5)
    ]
    return _build_groups(model, [LAG, DELAY, INERTIA, MAX_ACCELERATION, BRAKING_FRACTION], groups)


def list_rate_limit_starts(model: np.ndarray, tracking_errors: np.ndarray) -> np.ndarray:
    drives = np.quantile(np.abs(tracking_errors), [0.8, 0.95, 0.99])
    return _build_groups(model, [MAX_DRIVE], [np.outer([0.6, 1], drives).ravel()])


def list_friction_starts(model: np.ndarray, mean_load: float) -> np.ndarray:
    """Load friction f replaces a part of the play, and amplifies each force by 1 / (1 − f²)."""
    groups = []
    for friction in 0.25, 0.55:
        play = model[[DEAD_BAND, BACKLASH]]
        remainder = max(1 - friction * mean_load / (play @ [1, 0.5] + 1e-9), 0)
        starts = vary_parameters(model, [DEAD_BAND, BACKLASH], np.outer([0.5, 1], remainder * play))
        starts[:, LOAD_FRICTION] = friction
        starts[:, [LAG, INERTIA, DEAD_BAND, OFFSET, LOAD_GAIN]] *= 1 - friction**2
        groups.append(starts)
    return np.array(groups)


@compile_kernel
def simulate_models(
    models: np.ndarray, commands: np.ndarray, loads: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Return the positions [model, step, chunk], from rest at `starts`.

    `commands` and `loads` are [step, chunk].
    """
    positions = np.empty((len(models), *commands.shape))
    for index, x in enumerate(models):
        parameters = ServoParameters(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8])
        delay, fraction = int(x[DELAY]), x[DELAY] % 1
        states = np.zeros((len(starts), 5))
        for chunk, state in enumerate(states):
            state[0], state[3] = starts[chunk], commands[0, chunk]
            # The backlash starts on the side that the position implies.
            state[2] = starts[chunk] - x[LOAD_GAIN] * loads[0, chunk] - x[OFFSET]
        for step in range(len(commands)):
            newer, older = commands[max(step - delay, 0)], commands[max(step - delay - 1, 0)]
            for chunk in range(len(starts)):
                command = newer[chunk] + fraction * (older[chunk] - newer[chunk])
                if np.isfinite(parameters.max_acceleration):
                    profile = ProfileState(states[chunk, 3], states[chunk, 4])
                    states[chunk, 3], states[chunk, 4] = advance_profile(
                        parameters, profile, command
                    )
                    command = states[chunk, 3]
                servo = ServoState(states[chunk, 0], states[chunk, 1], states[chunk, 2])
                positions[index, step, chunk] = servo.position
                load = x[LOAD_GAIN] * loads[step, chunk] + x[OFFSET]
                servo = advance_servos(parameters, servo, command, load, 0.0, 0.0)
                states[chunk, 0], states[chunk, 1], states[chunk, 2] = servo
    return positions
