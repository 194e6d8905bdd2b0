"""A joint's step test. Its steps are fractions of the range, or of the maximum speed."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise, product

import numpy as np

from ddpg_control.control.axis import Axis
from ddpg_control.control.joint.envelope import compute_bounds
from ddpg_control.control.joint.gains import compute_natural_scales
from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.control.reference import Reference
from ddpg_control.errors import InputError
from ddpg_control.models.model import UNLIMITED
from ddpg_control.models.rigid import apply_uncertainty, compute_load
from ddpg_control.sim.plant import Condition, Trial

POSITION_STEPS = (0.04, 0.08, 0.16, 0.32, 0.6, 0.9)
VELOCITY_STEPS = (0.06, 0.12, 0.2, 0.3, 0.5, 0.8)
"""As fractions of the workspace."""
LOADS = (0.0, -1.0, 1.0)
WORKSPACE_FRACTION = 0.8
"""The fraction of the range, or of the speeds, within which the steps stay."""
COMMAND_RESERVE = 0.04
"""A step stays where the load leaves this fraction of `max_command`."""
MIN_HOLD_S, MAX_HOLD_S = 2, 120
GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def create_joint_axis(robot: JointRobot, setup: JointSetup) -> Axis:
    """The joint's position or velocity, in its own unit, with its step test's tolerances."""
    joint = robot.joint
    symbol = joint.unit + "/s" * setup.controls_velocity
    defaults = setup.compute_tolerances(joint)
    return Axis(
        name=f"{joint.name} {joint.controls}",
        unit=symbol.replace("/", "_"),
        symbol=f" {symbol}",
        scale=1.0,
        command_unit="effort" if joint.command == "effort" else f"{joint.unit}/s",
        tolerances=defaults.apply_settings(robot.tolerances),
        resolution=min(defaults.band, setup.band) / 2,
    )


def _can_hold(setup: JointSetup, position: float) -> bool:
    low, high = compute_bounds(setup, position, 0.0)
    models = (apply_uncertainty(setup.model, setup.uncertainty, end) for end in (-1, 1))
    efforts = [(compute_load(model, position), model.coulomb) for model in models]
    reserve = COMMAND_RESERVE * setup.max_command
    return all(
        abs(effort) + friction + reserve < setup.max_command
        and low < effort - friction
        and effort + friction < high
        for effort, friction in efforts
    )


@cache
def find_workspace(setup: JointSetup) -> tuple[float, float]:
    """The lowest and highest setpoint of the step test.

    For a position, it is the widest interval of the range in which the joint can move any load.
    Raises `InputError` if there is none.
    """
    if setup.controls_velocity:
        max_speed = WORKSPACE_FRACTION * setup.max_steady_speed
        if not setup.model.dead_band:
            return -max_speed, max_speed
        min_speed = (
            1.2 * (setup.model.dead_band + setup.uncertainty.dead_band) / setup.model.viscous
        )
        return min(min_speed, setup.max_steady_speed / 2), max_speed
    middle = (setup.min_position + setup.max_position) / 2
    span = setup.max_position - setup.min_position
    if setup.max_position >= UNLIMITED:
        middle, span = setup.model.down, math.tau
    positions = middle + span * WORKSPACE_FRACTION * np.linspace(-0.5, 0.5, 161)
    usable = [False, *(_can_hold(setup, position) for position in positions), False]
    edges = np.flatnonzero(np.diff(usable)).reshape(-1, 2)
    first, end = max(edges, key=lambda edge: edge[1] - edge[0], default=(0, 0))
    if end - first < len(positions) / 5:
        raise InputError(
            f"a max_command of {setup.max_command:g} cannot move this joint's load over a fifth of "
            "its range, or not quickly enough to keep it from the ends; check joint.max_command, "
            "joint.range and joint.payload, and the model's units"
        )
    return float(positions[first]), float(positions[end - 1])


def list_step_sizes(setup: JointSetup) -> list[float]:
    """Rounded to two digits. Raises `InputError` for a band that would hold them all."""
    low, high = find_workspace(setup)
    fractions = VELOCITY_STEPS if setup.controls_velocity else POSITION_STEPS
    sizes = [float(f"{fraction * (high - low):.2g}") for fraction in fractions]
    if sizes[-2] < 2 * setup.band:
        raise InputError(
            f"the settling band of {setup.band:g} is too wide for steps of up to {sizes[-1]:g}; "
            "check tolerances.band and the model's noise, which are in the joint's own unit"
        )
    return [size for size in sizes if size >= 2 * setup.band]


@cache
def compute_hold_time(setup: JointSetup) -> float:
    """Whole periods that leave time for the largest step, its tail, and a last quiet second."""
    bandwidth, _, accel = compute_natural_scales(setup)
    largest, speed = list_step_sizes(setup)[-1], setup.max_steady_speed
    move_s = min(largest / speed + speed / accel, largest / speed + 2 * math.sqrt(largest / accel))
    if setup.controls_velocity:
        move_s = largest / accel + min(setup.model.inertia / (setup.model.viscous + 1e-9), 1.0)
    required_s = max(math.ceil(2 * (1.25 * move_s + 2 / bandwidth + 1)) / 2, MIN_HOLD_S)
    if required_s > MAX_HOLD_S:
        raise InputError(
            f"this joint is too slow for the step test: a step would last {required_s:g} s, and "
            f"the limit is {MAX_HOLD_S} s; check the units of its limits and of its model"
        )
    return round(required_s / setup.period) * setup.period


def compute_horizon(setup: JointSetup) -> float:
    """About how long a command affects the outcome: part of a stop, plus the delay."""
    accel, size = compute_natural_scales(setup)[2], list_step_sizes(setup)[-1] / 4
    stop_s = size / accel if setup.controls_velocity else math.sqrt(size / accel)
    return min(stop_s, setup.max_steady_speed / accel) + 3 * setup.total_delay_s


def create_trial(
    setup: JointSetup, step: float, fraction: float, load_factor: float, seed: int
) -> Trial:
    """A trial of `step`, from the workspace's low end (`fraction` 0) to its high end (1)."""
    low, high = find_workspace(setup)
    start = low + fraction * (high - low - abs(step)) + max(-step, 0.0)
    return Trial(step, Condition(load_factor, start=start), seed, compute_hold_time(setup))


def list_step_trials(setup: JointSetup, seed: int = 0, shift: float = 0.0) -> list[Trial]:
    """Every step in both directions under each load, with starts distributed over the workspace.

    `seed` changes only the noise, and `shift` only the starts.
    """
    cases = list(product(LOADS, list_step_sizes(setup), (1, -1)))
    seeds = np.random.SeedSequence(seed).generate_state(len(cases)) // 2
    return [
        create_trial(
            setup, direction * size, (index * GOLDEN_RATIO + shift) % 1, load_factor, int(noise)
        )
        for index, ((load_factor, size, direction), noise) in enumerate(
            zip(cases, seeds, strict=True)
        )
    ]


def list_tracking_trials(setup: JointSetup, seed: int = 0) -> list[Trial]:
    """Under the heaviest load: a slow sine, one at half the joint's limits, and a ramp."""
    (low, high), accel = find_workspace(setup), compute_natural_scales(setup)[2]
    amplitude, middle = float(f"{(high - low) / 8:.2g}"), Condition(1.0, start=(low + high) / 2)
    frequency = accel / 2 / amplitude
    if not setup.controls_velocity:
        frequency = min(math.sqrt(frequency), setup.max_steady_speed / 2 / amplitude)
    hertz = float(f"{min(frequency, 0.3 / setup.total_delay_s) / math.tau:.1g}")
    seconds = round(min(3 / hertz, MAX_HOLD_S / 4) / setup.period) * setup.period
    paths = [
        (Reference(amplitude=amplitude, hertz=hertz / 4), 4 * seconds),
        (Reference(amplitude=amplitude, hertz=hertz), seconds),
        (Reference(slope=float(f"{3 * amplitude / seconds:.2g}")), seconds),
    ]
    return [Trial(0.0, middle, seed + k, hold, path) for k, (path, hold) in enumerate(paths)]


def chain_trials(setup: JointSetup, trials: Sequence[Trial], home: float) -> list[Trial]:
    """Each size of step once per direction, in an order that needs no reset between them.

    The two largest go from near the low end of the workspace, and the others alternate from
    where the second largest ends. A first step leads there from `home`, and a last one back.
    """
    low, high = find_workspace(setup)
    largest, second, *smaller = sorted({abs(trial.step) for trial in trials}, reverse=True)
    lower = low + (high - low - largest) / 2
    upper = lower + second
    setpoints = [lower, lower + largest, lower, upper]
    setpoints += [each for size in smaller for each in (upper - size, upper)]
    setpoints += [lower, _clamp_to_workspace(setup, home)]
    return [_create_move(setup, start, end) for start, end in pairwise([home, *setpoints])]


def chain_tracking_trials(setup: JointSetup, paths: Sequence[Trial], home: float) -> list[Trial]:
    """Each tracking trial after a step to its start, and a last step back to `home`."""
    chain, position = [], home
    for path in paths:
        assert path.reference
        chain += [_create_move(setup, position, path.condition.start), path]
        position = path.condition.start + path.reference.compute_target(path.hold_s).value
    # The pause keeps that step out of the last path's tracking error.
    return [
        *chain,
        _create_move(setup, position, position),
        _create_move(setup, position, _clamp_to_workspace(setup, home)),
    ]


def _create_move(setup: JointSetup, start: float, end: float) -> Trial:
    return Trial(end - start, Condition(start=start), 0, compute_hold_time(setup))


def _clamp_to_workspace(setup: JointSetup, home: float) -> float:
    """A position is brought within the workspace."""
    low, high = find_workspace(setup)
    return home if setup.controls_velocity else min(max(home, low), high)
