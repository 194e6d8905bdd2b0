"""The minimum time in which any controller could settle a joint's step.

It is that of a bang-bang command which knows the load, may switch at any instant, and uses all
of the allowed overshoot. Only the delay, `max_command` and `max_velocity` limit it.
"""

import math
from collections.abc import Iterator

from scipy.optimize import brentq

from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.control.tolerances import Tolerances
from ddpg_control.models.rigid import advance_axis
from ddpg_control.sim.joint.plant import compute_start_state
from ddpg_control.sim.plant import Trial

INTEGRATION_STEP_COUNT = 300
"""Integration steps within the time that a move at `max_command` takes."""


def compute_min_settling_time(setup: JointSetup, tolerances: Tolerances, trial: Trial) -> float:
    model, start, start_speed, _ = compute_start_state(setup, trial.condition)
    direction = math.copysign(1, trial.step)
    size = abs(trial.step)
    max_velocity = setup.max_velocity
    band_edge = size - tolerances.compute_band(size)
    max_progress = size + tolerances.compute_max_overshoot(size)

    def simulate_move(brake_s: float, dt: float) -> Iterator[tuple[float, float]]:
        """The time and the progress, at full command and from `brake_s` on at full reverse."""
        time, position, velocity = 0.0, start, start_speed
        while time < trial.hold_s and (time < brake_s or direction * velocity > 0):
            braking = time >= brake_s
            span = dt if braking else max(min(dt, brake_s - time), 1e-12)
            command = direction * setup.max_command * (-1 if braking else 1)
            next_position, velocity = advance_axis(model, position, velocity, command, span)
            position += min(
                max(next_position - position, -max_velocity * span), max_velocity * span
            )
            time, velocity = time + span, min(max(velocity, -max_velocity), max_velocity)
            value = velocity - start_speed if setup.controls_velocity else position - start
            yield time, direction * value

    def find_crossing_time(level: float, brake_s: float, dt: float) -> float:
        previous_time, previous_progress = 0.0, 0.0
        for time, progress in simulate_move(brake_s, dt):
            if progress >= level:
                fraction = (level - previous_progress) / (progress - previous_progress)
                return previous_time + fraction * (time - previous_time)
            previous_time, previous_progress = time, progress
        return previous_time

    saturated_s = find_crossing_time(band_edge, math.inf, setup.period / 4)
    dt, brake_s = saturated_s / INTEGRATION_STEP_COUNT, math.inf
    if not setup.controls_velocity:

        def compute_excess(brake_s: float) -> float:
            return (
                max((progress for _, progress in simulate_move(brake_s, dt)), default=0.0)
                - max_progress
            )

        if compute_excess(saturated_s) > 0:
            brake_s = brentq(compute_excess, 0.0, saturated_s, xtol=dt / 10)
    return model.delay_s + find_crossing_time(band_edge, brake_s, dt)
