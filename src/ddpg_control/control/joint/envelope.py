"""The commands that keep a joint within its speed limit and its range.

The guard and the simulator apply the same bounds, so a controller is tuned on what it will get.
"""

import math

from ddpg_control.control.controller import Measurement
from ddpg_control.control.feedback import Feedback, Sensing
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.models.model import UNLIMITED
from ddpg_control.models.rigid import Dynamics, apply_uncertainty, compute_load

BRAKING_FRACTION = 0.8
"""The fraction of the deceleration under the heaviest load that the bounds rely on."""
CLEARANCE = 0.005
"""The fraction of the range that is kept free at each end."""


def _compute_max_command(
    setup: JointSetup,
    direction: float,
    position: float,
    velocity: float,
    heavy: Dynamics,
) -> float:
    """The largest command towards one end (`direction` is ±1), by a proportional speed governor.

    Near the end, the allowed speed is that from which the joint can still stop. `heavy` is the
    model under the heaviest load.
    """
    model, std = setup.model, setup.uncertainty
    delay_s = model.delay_s + std.delay_s + setup.period / 2
    viscous = model.viscous - abs(std.viscous)
    gain = max((model.inertia - abs(std.inertia)) / (2 * delay_s) - viscous / 2, 0.0)
    viscous, max_speed = max(viscous, model.viscous / 4), setup.max_velocity
    gain = max(min(gain, 1.5 * setup.max_damping), model.inertia / (20 * delay_s))
    nominal_load, speed = direction * compute_load(model, position), direction * velocity
    command = nominal_load + model.coulomb + viscous * max_speed + gain * (max_speed - speed)
    if setup.max_position >= UNLIMITED:
        return command

    end = setup.max_position if direction > 0 else setup.min_position
    distance = direction * (end - position) - CLEARANCE * (setup.max_position - setup.min_position)
    heavy_load = direction * compute_load(heavy, position)
    driving_load = -min(heavy_load, direction * compute_load(heavy, (position + end) / 2))
    driving_load = max(driving_load, -direction * compute_load(heavy, end))
    braking_effort = max(setup.max_command + model.coulomb - driving_load, setup.max_command / 20)
    accel = BRAKING_FRACTION * min(braking_effort / heavy.inertia, heavy.accel_limit)
    # Where viscous friction exceeds the gain, its time constant adds to the delay.
    damped = (viscous / (gain + viscous)) ** 2
    lead_s = (2.5 + 0.4 * damped) * delay_s
    lead_s += (1.5 + 1.5 * damped) * heavy.inertia / (gain + viscous)
    # This solves allowed·lead + allowed²/(2·accel) = distance.
    allowed = 2 * distance / (math.sqrt(lead_s**2 + 2 * max(distance, 0.0) / accel) + lead_s)
    load_error, drive = abs(heavy_load - nominal_load), (gain + viscous) * allowed
    # At a low gain that could not move the worst load, so add the deficit while the stopping
    # distance leaves a margin.
    margin = distance - max(speed, 0.0) * (lead_s + speed / (2 * accel))
    deficit = max(2 * (load_error + model.coulomb) - drive, 0.0)
    drive += deficit * min(
        max(margin / (0.1 * (setup.max_position - setup.min_position)), 0.0), 1.0
    )
    command = min(command, nominal_load - load_error + drive - gain * speed)
    if not setup.coasts_on_stop:
        return command

    # The position at which a command of zero would leave the joint moves at command/viscous.
    lag_s = heavy.inertia / heavy.viscous
    ramp_speed = max(speed - heavy.accel_limit * lag_s, 0.0)
    coasting_distance = lag_s * speed + ramp_speed**2 / (2 * heavy.accel_limit)
    approach_s = max(3 * delay_s, heavy.inertia / (1.5 * setup.max_damping))
    return min(command, viscous * (distance - coasting_distance) / approach_s)


def compute_bounds(setup: JointSetup, position: float, velocity: float) -> tuple[float, float]:
    """The lowest and the highest command that are allowed in this measured state."""
    heavy = apply_uncertainty(setup.model, setup.uncertainty, 1.0)
    low = -_compute_max_command(setup, -1.0, position, velocity, heavy)
    high = _compute_max_command(setup, 1.0, position, velocity, heavy)
    if low > high:
        low = high = (low + high) / 2
    limit = setup.max_command
    return min(max(low, -limit), limit), min(max(high, -limit), limit)


def apply_bounds(setup: JointSetup, command: float, position: float, velocity: float) -> float:
    """A finite `command`, within `compute_bounds`."""
    low, high = compute_bounds(setup, position, velocity)
    return min(max(command, low), high)


def limit_joint_command(setup: JointSetup, command: float, measurement: Measurement) -> float:
    """A joint's `LimitFunction`. A non-finite `command` becomes the model's load."""
    if not math.isfinite(command):
        command = compute_load(setup.model, measurement.position)
    return apply_bounds(setup, command, measurement.position, measurement.rate)


def create_joint_feedback(setup: JointSetup) -> Feedback[JointSetup]:
    sensing = Sensing(controls_velocity=setup.controls_velocity)
    return Feedback(setup.period, sensing, limit_joint_command, setup)
