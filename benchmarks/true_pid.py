"""The baselines of `benchmarks.true_plants`: the product's PID, tuned on the true plant itself.

The PID has the true plant's load and friction to feed forward. One tuning minimises the product's
cost of the step test. Another, with a free velocity feed-forward, minimises the tracking error.
Both use noise seeds that no report uses.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from statistics import geometric_mean

import numpy as np
from cmaes import CMA

from benchmarks.joint_plants import (
    LINK,
    MOTOR,
    MOTOR_RATE,
    TIMESTEP_S,
    _integrate,
)
from benchmarks.true_trials import Case, compute_tracking_error, limit_effort
from ddpg_control.analysis.run import Run
from ddpg_control.control.controller import Controller, Measurement
from ddpg_control.control.joint.classical import STATE_TYPE, compute_pid_command
from ddpg_control.control.joint.envelope import apply_bounds
from ddpg_control.control.reference import Reference
from ddpg_control.control.response import StepResponse
from ddpg_control.loops.loop import GainSpace
from ddpg_control.loops.tuned_controller import TunedController
from ddpg_control.sim.compiled import compile_kernel
from ddpg_control.sim.plant import Trial
from ddpg_control.tuning.evaluators import apply_penalty
from ddpg_control.tuning.tuner import tune_baseline

type Gains = dict[str, float]
type Simulation = Callable[[Controller], list[StepResponse]]
type Cost = Callable[[np.ndarray], float]

TUNING_SEED = 2**32
TOLERANCE_MARGIN = 0.9
"""The fraction of each tolerance that a tuning may use, so that it holds under other noise."""
JOINT_SAMPLE_COUNT = 200
"""A joint's search starts at the best of this many random gains. A vehicle's starts at the result
of the product's tuner, which calibrates its model by runs on the MJCF."""
JOINT_SEARCH, VEHICLE_SEARCH = (50, 14), (12, 8)
"""The generations and the population size of CMA-ES. A joint's trials are compiled, and cheaper."""


def _run_joint_trial(
    setup, gains, controller_states, plant, state, delay_s, no_load_speed, signals, values, commands
):
    """`SaturatingJoint` under the PID and the guard's limits.

    `signals` is [time, (setpoint, its rate, position noise, velocity noise)]. `commands` starts
    with the holding command, and receives the others.
    """
    period_steps = round(setup.period / TIMESTEP_S)
    delay_periods, delay_steps = divmod(round(delay_s / TIMESTEP_S), period_steps)
    index, resolution = LINK if plant.link_encoder else MOTOR, setup.position_noise
    efforts = np.full(len(commands) + delay_periods + 1, state[-1])
    for k in range(len(values)):
        values[k] = state[index]
        if k == len(values) - 1:
            break
        position = resolution * np.rint(state[index] / resolution + signals[k, 2])
        rate = state[MOTOR_RATE + index] + setup.velocity_noise * signals[k, 3]
        error = signals[k, 0] - position
        measurement = Measurement(error, rate, commands[k], signals[k, 1], position)
        requested = compute_pid_command(setup, gains, controller_states[0], measurement, 0.0)
        commands[k + 1] = apply_bounds(setup, requested, position, rate)
        efforts[k + delay_periods + 1] = limit_effort(
            commands[k + 1], state[MOTOR_RATE], setup.max_command, no_load_speed
        )
        _integrate(plant, state, efforts[k], delay_steps)
        _integrate(plant, state, efforts[k + 1], period_steps - delay_steps)


@cache
def _compile_joint_trial() -> Callable:
    return compile_kernel(_run_joint_trial)


def create_simulation(case: Case, trials: Sequence[Trial]) -> Simulation:
    """Return a function that runs a PID on `trials` of the true plant."""
    loop = case.loop
    if not case.is_joint:
        return lambda controller: loop.simulate_responses(controller, trials)

    starts = []
    for trial in trials:
        time = loop.period * np.arange(round(trial.hold_s / loop.period) + 1)
        setpoint = case.plant.reset(trial.condition, 0).true_position + trial.step
        targets = np.array([(trial.reference or Reference()).compute_target(t) for t in time])
        noise = np.random.default_rng(trial.seed).standard_normal((len(time), 2))
        signals = np.column_stack([np.add(targets, (setpoint, 0)), noise])
        holding_command = case.compute_holding_command(trial.condition)
        starts.append((case.plant.parameters, case.plant.state, time, signals, holding_command))

    def simulate_responses(controller: Controller) -> list[StepResponse]:
        responses, gains = [], np.array(controller.values)
        for plant, state, time, signals, holding_command in starts:
            values, commands = np.empty(len(time)), np.full(len(time), holding_command)
            _compile_joint_trial()(
                loop.setup, gains, np.zeros(1, STATE_TYPE), plant, state.copy(), plant.delay_s,
                case.plant.drive_limits[1], signals, values, commands,
            )  # fmt: skip
            response = StepResponse(
                time, values, commands[1:], values[0], signals[0, 0], axis=loop.axis
            )
            responses.append(response)
        return responses

    return simulate_responses


def _create_step_cost(case: Case, space: GainSpace, trials: Sequence[Trial]) -> Cost:
    simulate_responses, tolerances = create_simulation(case, trials), case.loop.axis.tolerances

    def compute_cost(log_gains: np.ndarray) -> float:
        summary = Run("", simulate_responses(space.create_controller(log_gains))).summary
        fractions = (
            summary.worst_overshoot_step.overshoot_ratio,
            summary.steady_error / tolerances.steady_error,
            summary.jitter / tolerances.jitter,
        )
        return float(apply_penalty(summary.settling_s, np.divide(fractions, TOLERANCE_MARGIN)))

    return compute_cost


def _search_gains(
    case: Case, space: GainSpace, compute_cost: Cost, start: Gains | None, std_fraction: float
) -> list[np.ndarray]:
    """Return the logarithms of the start, and of the three best gains that CMA-ES finds."""
    low, high = np.log(list(space.ranges.values())).T
    if start:
        shifted = [start[name] + space.kd_shift * (name == "kd") for name in space.ranges]
        initial = np.log(np.maximum(shifted, 1e-12)).clip(low, high)
    else:
        rng = np.random.default_rng(case.seed)
        initial = min(rng.uniform(low, high, (JOINT_SAMPLE_COUNT, len(low))), key=compute_cost)
    generation_count, population_size = JOINT_SEARCH if case.is_joint else VEHICLE_SEARCH
    strategy = CMA(
        np.zeros(len(low)), std_fraction, population_size=population_size, seed=case.seed
    )
    history = []
    for _ in range(generation_count):
        offsets = [strategy.ask() for _ in range(population_size)]
        candidates = (initial + (high - low) * offsets).clip(low, high)
        costs = [np.nan_to_num(compute_cost(each), nan=math.inf) for each in candidates]
        strategy.tell(list(zip(offsets, costs, strict=True)))
        history += zip(costs, candidates, strict=True)
    return [initial, *(gains for _, gains in sorted(history, key=lambda pair: pair[0])[:3])]


def _get_gain_space(case: Case) -> GainSpace:
    """The product's ranges for the PID. A joint's are widened, since they assume a rigid one."""
    space = case.loop.create_gain_spaces()["pid"]
    if not case.is_joint:
        return space
    ranges, (min_filter_s, max_filter_s) = space.ranges, space.ranges["filter_s"]
    widened = {name: (ranges[name][0] / 5, ranges[name][1]) for name in ("kp", "ki")}
    return space._replace(ranges=ranges | widened | {"filter_s": (min_filter_s, 3 * max_filter_s)})


def tune_for_steps(case: Case) -> Gains:
    """A vehicle's search runs each step under one condition, and its final choice under all."""
    space, trials = _get_gain_space(case), case.loop.list_trials(TUNING_SEED)
    step_count = len(trials) // 3
    subset = [trials[index + step_count * ((index + 2) % 3)] for index in range(step_count)]
    start = None if case.is_joint else tune_baseline(case.loop, "pid")
    compute_cost = _create_step_cost(case, space, trials if case.is_joint else subset)
    finalists = _search_gains(case, space, compute_cost, start, 0.1 if case.is_joint else 0.04)
    held_out = case.loop.list_trials(TUNING_SEED + 1)
    return space.decode_gains(min(finalists, key=_create_step_cost(case, space, held_out)))


def tune_for_tracking(case: Case, start: Gains) -> Gains:
    """Minimise the geometric mean of the RMS tracking errors, from the gains `start`."""
    space, trials = _get_gain_space(case), case.loop.list_tracking_trials(TUNING_SEED)
    space = space._replace(ranges=space.ranges | {"kf": (start["kf"] / 8, 8 * start["kf"])})
    simulate_responses = create_simulation(case, trials)

    def compute_cost(log_gains: np.ndarray) -> float:
        responses = simulate_responses(space.create_controller(log_gains))
        return geometric_mean(map(compute_tracking_error, trials, responses))

    finalists = _search_gains(case, space, compute_cost, start, 0.15)
    return space.decode_gains(min(finalists, key=compute_cost))


def create_pid(case: Case, gains: Gains) -> TunedController:
    space = _get_gain_space(case)
    return TunedController(case.loop, space.controller(space.schema(**gains)), "pid")
