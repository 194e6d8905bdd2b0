"""Measures an arm's model on real logs, and its controllers on MuJoCo arms.

python -m benchmarks.servo control MENAGERIE [--arms so101 ur5e panda fetch] [--seed N]
python -m benchmarks.servo model --fit LOG... [--test LOG...]
python -m benchmarks.servo cost
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import lfilter

import ddpg_control
from benchmarks.servo_plants import ARMS, create_arm
from ddpg_control.control.servo.controller import CONTROLLER_NAMES
from ddpg_control.control.servo.excitation import REST_S as INITIAL_REST_S
from ddpg_control.control.servo.excitation import create_excitation
from ddpg_control.control.servo.trajectory import Trajectory
from ddpg_control.recordings.servo.log import ServoLog
from ddpg_control.recordings.servo.reader import read_servo_log
from ddpg_control.recordings.signals import SignalOptions
from ddpg_control.workflows.servo.autotune import autotune_arm
from ddpg_control.workflows.servo.identify import identify_arm

LOG_S, TEST_S, REST_S, EXCURSION, LATENCY_S = 60.0, 20.0, 2.0, 0.6, 0.06
CONDITIONS = "preview", "no preview", "payload", "latency"


def sample_excitation(robot, pose, duration_s, seed):
    waypoints = create_excitation(robot, pose, np.full(len(pose), EXCURSION), duration_s, seed)
    return Trajectory(waypoints).sample_positions(np.arange(0, duration_s, robot.period))


def sample_test_reference(robot, pose, seed):
    """Return point-to-point moves, then sums of sines, which the log has none of, then a rest."""
    rng, limits = np.random.default_rng(seed), robot.limits
    moves = sample_excitation(robot, pose, TEST_S / 2, seed)
    time = robot.period * np.arange(len(moves))[:, None]
    rates, phases = rng.uniform(0.6, 4, (3, 1, len(pose))), rng.uniform(0, 7, (3, 1, len(pose)))
    ramp = np.sin(np.pi / 2 * np.minimum(time, time[::-1]).clip(max=1.5) / 1.5) ** 2
    sines = moves[-1] + EXCURSION / 3 * ramp * np.sin(rates * time + phases).sum(axis=0)
    rest = np.tile(moves[-1], (round(REST_S / robot.period), 1))
    return np.vstack([moves, sines, rest]).clip(limits.lower, limits.upper)


def record_log(robot, plant, seed, duration_s=LOG_S):
    commands = sample_excitation(robot, plant.home, duration_s, seed)
    positions = np.array([plant.reset(commands[0]), *map(plant.step, commands[:-1])])
    time, units = robot.period * np.arange(len(commands)), ("rad",) * len(robot.names)
    signals = commands, positions, commands
    return ServoLog(
        robot.names, units, robot.period, time, *signals, (slice(0, len(time)),), {}, []
    )


def track_reference(controller, plant, reference, has_preview=True):
    """Return the reference minus the measured position, [step, joint]."""
    position, errors = plant.reset(reference[0]), []
    controller.reset()
    for step, setpoint in enumerate(reference):
        errors.append(setpoint - position)
        window = reference[step:] if has_preview else setpoint
        position = plant.step(controller.compute_command(window, position))
    return np.array(errors)


def compute_rms(values, axis=None):
    return np.sqrt(np.mean(np.square(values), axis=axis))


def evaluate_arm(name, menagerie, directory, seed, conditions=CONDITIONS):
    """Print and return the RMS errors in mrad, [condition, span, controller].

    The first span is the motion. The second includes the initial rest, which starts from the sag.
    """
    table = []
    for condition in conditions:
        latency_s = LATENCY_S * (condition == "latency")
        robot, plant = create_arm(name, menagerie, condition == "payload", latency_s)
        reference = sample_test_reference(robot, plant.home, seed + 1000)
        controllers = [ddpg_control.load_controller(directory, each) for each in CONTROLLER_NAMES]
        runs = [
            track_reference(x, plant, reference, condition != "no preview") for x in controllers
        ]
        runs, rest_steps = 1000 * np.array(runs), round(REST_S / robot.period)
        spans = runs[:, round(INITIAL_REST_S / robot.period) : -rest_steps], runs[:, :-rest_steps]
        table.append(errors := np.array([compute_rms(each, axis=(1, 2)) for each in spans]))
        _, feedforward, policy = np.exp(np.log(compute_rms(spans[0], axis=1)).mean(axis=1))
        motion = np.ptp(runs[:, -rest_steps // 2 :], axis=1).max(axis=1)
        print(
            f"{name:8} {condition:11} RMS {errors[0].round(2)}, with the start "
            f"{errors[1].round(2)}; ddpg {policy / feedforward:.0%} by joint; "
            f"motion at rest {motion.round(1)}"
        )
    return np.array(table)


def measure_control(arguments):
    print(f"In mrad, for {', '.join(CONTROLLER_NAMES)}:")
    tables = []
    for name in arguments.arms:
        robot, plant = create_arm(name, arguments.menagerie)
        with tempfile.TemporaryDirectory() as directory:
            log = record_log(robot, plant, arguments.seed)
            result = autotune_arm(log, robot, Path(directory), arguments.seed)
            summary = result.to_json()
            print(f"{name:8} {summary['verdict']}", *summary["notes"])
            tables.append(evaluate_arm(name, arguments.menagerie, directory, arguments.seed))
    for condition, errors in zip(CONDITIONS, np.exp(np.log(tables).mean(axis=0)), strict=True):
        direct, feedforward, policy = errors.T
        print(
            f"{condition}: direct / feedforward {(direct / feedforward).round(1)}, direct / ddpg "
            f"{(direct / policy).round(1)}, feedforward / ddpg {(feedforward / policy).round(2)}"
        )


def simulate_linear(values, log, joint):
    """A gain, lag, delay and offset. This baseline shares no code with the product."""
    gain, lag_s, delay_s, offset = values
    pole, outputs = np.exp(-log.period / lag_s), []
    for rows in log.segments:
        time, start = log.time[rows], log.positions[rows][0, joint]
        target = gain * np.interp(time - delay_s, time, log.commands[rows, joint]) + offset
        outputs.append(start + lfilter([0, 1 - pole], [1, -pole], target - start))
    return np.concatenate(outputs)


def fit_linear(log, joint):
    def compute_errors(values):
        return simulate_linear(values, log, joint) - log.positions[:, joint]

    bounds = [0, 1e-3, 0, -np.inf], [2, 2, 0.5, np.inf]
    starts = [1, 0.1, 0.01, 0], [1, 0.03, 0.08, 0]
    fits = [least_squares(compute_errors, x, bounds=bounds, x_scale="jac") for x in starts]
    return min(fits, key=lambda fit: fit.cost).x


def cut_log(log, start, stop):
    fields = "time", "commands", "positions", "references"
    bounds = [(max(x.start, start) - start, min(x.stop, stop) - start) for x in log.segments]
    segments = tuple(slice(first, last) for first, last in bounds if first < last)
    return replace(log, segments=segments, **{x: getattr(log, x)[start:stop] for x in fields})


def measure_model(arguments):
    options = SignalOptions(arguments.value, arguments.command)
    log = read_servo_log(arguments.fit, options)
    if arguments.test:
        tests = {x.name: read_servo_log([x], options, period=log.period) for x in arguments.test}
    else:
        split = round(0.7 * len(log.time))
        log, tests = cut_log(log, 0, split), {"last 30%": cut_log(log, split, len(log.time))}
    model = identify_arm(log, None, seed=arguments.seed).model
    linear = [fit_linear(log, joint) for joint in range(model.axis_count)]
    for name, test in tests.items():
        predictions = {
            "command": test.commands,
            "linear": np.transpose([simulate_linear(x, test, j) for j, x in enumerate(linear)]),
        }
        for label, each in ("parametric", replace(model, residual=None)), ("learned", model):
            runs = [each.simulate(test.commands[x], test.positions[x][0]) for x in test.segments]
            predictions[label] = np.vstack(runs)
        errors = {label: compute_rms(x - test.positions) for label, x in predictions.items()}
        figures = ", ".join(f"{label} {error:.4g}" for label, error in errors.items())
        print(f"{name}: {figures}; learned / linear {errors['learned'] / errors['linear']:.2f}")


def measure_cost(arguments):
    robot, plant = create_arm("example", Path())
    log = record_log(robot, plant, arguments.seed)
    for joints in slice(1, 2), slice(1, 2), slice(None):  # The first run loads the kernels.
        signals = {x: getattr(log, x)[:, joints] for x in ("commands", "positions", "references")}
        part = replace(log, joint_names=log.joint_names[joints], units=log.units[joints], **signals)
        limits = robot.model_copy(update={"joints": robot.joints[joints]})
        with tempfile.TemporaryDirectory() as directory:
            start = time.process_time()
            autotune_arm(part, limits, Path(directory), arguments.seed)
            duration_s = time.process_time() - start
            controller = ddpg_control.load_controller(directory, "ddpg")
        start = time.process_time()
        for step, position in enumerate(part.positions):
            controller.compute_command(part.commands[step:], position)
        call_ms = 1000 * (time.process_time() - start) / len(part.time)
        print(f"{len(limits.joints)} joint(s): autotune {duration_s:.1f} s, call {call_ms:.2f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    parsers = {}
    for function in measure_control, measure_model, measure_cost:
        parsers[function] = commands.add_parser(function.__name__.removeprefix("measure_"))
        parsers[function].add_argument("--seed", type=int, default=0)
        parsers[function].set_defaults(run=function)
    control, model = parsers[measure_control], parsers[measure_model]
    control.add_argument("menagerie", type=Path, help="A clone of MuJoCo Menagerie")
    control.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS)[1:])
    model.add_argument("--fit", nargs="+", type=Path, required=True)
    model.add_argument("--test", nargs="+", type=Path, help="By default, the last 30%% of --fit")
    model.add_argument("--value")
    model.add_argument("--command")
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
