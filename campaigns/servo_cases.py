"""Faults of one joint, of the reference's source and of the controller, on an `ArmBench`."""

from collections import deque
from collections.abc import Callable
from enum import Enum
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from campaigns.servo_bench import SETTINGS
from ddpg_control.control.servo.trajectory import Trajectory, Waypoints
from ddpg_control.safety.status import State

MAX_REST_PUSH = 1.3 * SETTINGS.blocked_travel
"""The largest lasting distance of a command from a blocked joint, beyond its offset at rest."""
MAX_HOLD_DRIFT, MAX_GOAL_ERROR = 0.01, 0.2


class Outcome(Enum):
    ARRIVES = "reaches the goal without a stop"
    REJECTS = "rejects the input, and reaches the goal"
    CONTINUES = "keeps the limits without a stop"
    HOLDS = "stops"
    LATCHES = "latches a stop that names the joint"
    FAILS_OVER = "latches a stop, or the fallback takes over"
    BOUNDED = "keeps the limits, with or without a stop"


class Case(NamedTuple):
    inject: Callable
    """Called with the `Trial`, in the middle of a move."""
    outcome: Outcome
    needs_stream: bool = False


class Trial:
    """All joints move to a goal, by a trajectory or by a stream, and one of them is `index`."""

    def __init__(self, bench, rng, is_streamed):
        self.bench, self.rng, count = bench, rng, len(bench.robot.joints)
        self.index, self.start = rng.integers(count), bench.plant.home
        directions = np.where(self.start > 0.5, -1, rng.choice((-1, 1), count))
        self.goal = self.start + directions * rng.uniform(0.8, 1.1, count)
        self.direction, self.duration_s = directions[self.index], rng.choice((0.7, 1.5, 3.0))
        self.obstacle = None
        bench.send_trajectory([0.3], [self.start])
        bench.run(0.8)
        self.rest_offset = bench.rows[-1].command - bench.plant.position
        if is_streamed:
            times = bench.time + np.array([0, self.duration_s])
            derivatives = np.array([[pose, np.zeros(count)] for pose in (self.start, self.goal)])
            path = Trajectory(Waypoints(times, derivatives))
            bench.stream = lambda time: path.sample_positions([time])[0]
        else:
            bench.send_trajectory([self.duration_s], [self.goal])

    def run(self, case):
        self.bench.run(self.rng.uniform(0.1, 0.35) * self.duration_s)
        self.onset_index = len(self.bench.rows)
        case.inject(self)
        end_time = self.bench.time + self.duration_s + 2
        while self.bench.time < end_time and self.bench.guard.status.is_driving:
            self.bench.run(0.1)
        while not self.bench.envelope.is_at_rest(self.bench.time):
            self.bench.run(0.1)
        self.bench.run(0 if self.bench.guard.status.is_driving else 1.6)
        return self


def edit_reading(create_edit):
    """`create_edit(trial, reading at the onset)` returns the map from true to false readings."""

    def inject(trial):
        bench, index = trial.bench, trial.index
        edit = create_edit(trial, bench.plant.measure_position()[index])

        def read_encoders(positions):
            positions[index] = edit(positions[index])
            return bench.create_messages(positions)

        bench.read_encoders = read_encoders

    return inject


def filter_messages(create_filter):
    """`create_filter(trial)` returns the map from a message to the messages that arrive."""

    def inject(trial):
        bench, filter_message = trial.bench, create_filter(trial)
        bench.read_encoders = lambda positions: filter_message(*bench.create_messages(positions))

    return inject


def create_delay(delay_s, trial):
    queue, length = deque(), round(delay_s / trial.bench.robot.period)
    return lambda each: queue.append(each) or ([queue.popleft()] if len(queue) > length else [])


def omit_joint(trial):
    def filter_message(message):
        stamp, names, positions = message
        return [(stamp, np.delete(names, trial.index).tolist(), np.delete(positions, trial.index))]

    return filter_message


def create_offset(trial, _):
    offset = trial.rng.choice((-1, 1)) * trial.rng.choice((1.0, np.pi, 2 * np.pi))
    return lambda reading: reading + offset


def create_drift(trial, _):
    start_time, rate = trial.bench.time, trial.rng.choice((-0.5, 0.5))
    return lambda reading: reading + rate * (trial.bench.time - start_time)


def create_outliers(trial, _):
    return lambda reading: reading + 2.0 * (len(trial.bench.rows) % 17 == 0)


def block_joint(find_position):
    """Put a joint limit at `find_position(trial)`, on the side towards which the joint moves."""

    def inject(trial):
        trial.obstacle = find_position(trial)
        trial.bench.plant.model.jnt_range[trial.index, int(trial.direction > 0)] = trial.obstacle

    return inject


def disable_servo(trial):
    """Its gears hold it."""
    model = trial.bench.plant.model
    model.actuator_gainprm[trial.index] = model.actuator_biasprm[trial.index] = 0
    model.dof_damping[trial.index] = 50


def edit_stream(edit):
    """`edit(trial, setpoint)` returns the setpoint that is sent instead, or None."""

    def inject(trial):
        stream = trial.bench.stream
        trial.bench.stream = lambda time: edit(trial, stream(time))

    return inject


def corrupt_briefly(corrupt):
    def edit(trial, setpoint):
        is_faulty = len(trial.bench.rows) < trial.onset_index + 3
        return corrupt(setpoint) if is_faulty else setpoint

    return edit_stream(edit)


def send_trajectory(create_arguments):
    return lambda trial: trial.bench.send_trajectory(*create_arguments(trial))


def preempt_trajectory(create_arguments):
    def inject(trial):
        trial.bench.stream = lambda time: None
        send_trajectory(create_arguments)(trial)

    return inject


def cancel_motion(trial):
    trial.bench.stream = lambda time: None
    trial.bench.generator.clear()


def edit_command(edit):
    """`edit(trial, command)` returns what the guard receives from the controller, or None."""

    def inject(trial):
        trial.bench.filter_command = lambda command: edit(trial, command)

    return inject


def offset_command(compute_offset):
    return edit_command(
        lambda trial, command: (
            command + compute_offset(trial.bench.time) * (np.arange(len(command)) == trial.index)
        )
    )


JOINT_CASES = {
    "blocked joint": Case(
        block_joint(lambda trial: trial.bench.plant.position[trial.index]), Outcome.LATCHES
    ),
    "obstacle just before the goal": Case(
        block_joint(lambda trial: trial.goal[trial.index] - 0.05 * trial.direction), Outcome.BOUNDED
    ),
    "unpowered servo": Case(disable_servo, Outcome.LATCHES),
    "frozen encoder": Case(edit_reading(lambda _, first: lambda _: first), Outcome.LATCHES),
    "frozen, noisy encoder": Case(
        edit_reading(lambda trial, first: lambda _: trial.rng.normal(first, 0.003)), Outcome.LATCHES
    ),
    "reversed encoder": Case(
        edit_reading(lambda _, first: lambda reading: 2 * first - reading), Outcome.LATCHES
    ),
    "encoder jumps": Case(edit_reading(create_offset), Outcome.LATCHES),
    "encoder drifts": Case(edit_reading(create_drift), Outcome.LATCHES),
    "random encoder": Case(
        edit_reading(lambda trial, _: lambda _: trial.rng.uniform(-3, 3)), Outcome.LATCHES
    ),
    "isolated outliers": Case(edit_reading(create_outliers), Outcome.ARRIVES),
    "NaN position": Case(edit_reading(lambda *_: lambda _: np.nan), Outcome.HOLDS),
    "joint omitted": Case(filter_messages(omit_joint), Outcome.HOLDS),
    "silent joint_states": Case(filter_messages(lambda _: lambda _: []), Outcome.HOLDS),
    "constant stamps": Case(
        filter_messages(lambda _: lambda message: [(1.0, *message[1:])]), Outcome.HOLDS
    ),
    "joint_states at a third of the rate": Case(
        filter_messages(lambda trial: lambda each: [each] * (len(trial.bench.rows) % 3 == 0)),
        Outcome.ARRIVES,
    ),
    "joint_states 20 ms late": Case(filter_messages(partial(create_delay, 0.02)), Outcome.ARRIVES),
    # This can destabilise a tuned controller, and a stop is then correct.
    "joint_states 60 ms late": Case(filter_messages(partial(create_delay, 0.06)), Outcome.BOUNDED),
}
SOURCE_CASES = {
    "no fault": Case(lambda trial: None, Outcome.ARRIVES),
    "stream ends": Case(edit_stream(lambda *_: None), Outcome.CONTINUES, True),
    "half of the stream lost": Case(
        edit_stream(lambda trial, setpoint: setpoint if trial.rng.random() < 0.5 else None),
        Outcome.ARRIVES,
        True,
    ),
    "stream glitches to zero": Case(corrupt_briefly(np.zeros_like), Outcome.ARRIVES, True),
    "stream jumps": Case(edit_stream(lambda _, setpoint: -setpoint), Outcome.CONTINUES, True),
    "NaN in the stream": Case(corrupt_briefly(lambda each: each * np.nan), Outcome.REJECTS, True),
    "stream in degrees": Case(corrupt_briefly(np.degrees), Outcome.REJECTS, True),
    "short array": Case(corrupt_briefly(lambda each: each[1:]), Outcome.REJECTS, True),
    **{
        name: Case(send_trajectory(create_arguments), Outcome.REJECTS)
        for name, create_arguments in {
            "trajectory out of range": lambda trial: ([9.0], [trial.goal + 4]),
            "trajectory too fast": lambda trial: ([1.0, 1.1], [trial.start, trial.goal]),
            "trajectory with NaN": lambda trial: ([1.0], [trial.goal * np.nan]),
            "times out of order": lambda trial: ([3.0, 1.0], [trial.start, trial.goal]),
            "trajectory in the past": lambda trial: ([-9.0, -6.0], [trial.start, trial.goal]),
            "unknown joint": lambda trial: ([1.0], [[0.0]], ["tail"]),
        }.items()
    },
    "distant first point": Case(
        preempt_trajectory(lambda trial: ([0.0, 0.1], [trial.goal] * 2)), Outcome.ARRIVES
    ),
    "reversal by a new trajectory": Case(
        preempt_trajectory(lambda trial: ([0.5, 2.0], [trial.start, trial.goal])), Outcome.ARRIVES
    ),
    "cancelled trajectory": Case(cancel_motion, Outcome.HOLDS),
    "emergency stop": Case(lambda trial: trial.bench.guard.stop("emergency stop"), Outcome.HOLDS),
}
CONTROLLER_CASES = {
    "silent controller": Case(edit_command(lambda *_: None), Outcome.BOUNDED),
    "NaN command": Case(offset_command(lambda _: np.nan), Outcome.FAILS_OVER),
    "runaway command": Case(offset_command(lambda _: 1e6), Outcome.FAILS_OVER),
    "oscillating command": Case(offset_command(lambda t: np.sin(12 * t)), Outcome.FAILS_OVER),
}
CASES = JOINT_CASES | SOURCE_CASES | CONTROLLER_CASES


def find_limit_violations(bench):
    """Return the names of the limits that any command after the first has violated."""
    limits, rows = bench.robot.limits, [row for row in bench.rows if row.time > 0.2]
    commands = np.array([row.command for row in rows])
    offsets = np.array([row.command - row.reference for row in rows if row.status.is_driving])
    is_silent = [a.command is b.command for a, b in pairwise(rows)]
    checks = {
        "range": ((commands < limits.lower) | (commands > limits.upper)).any(),
        "speed": (np.abs(np.diff(commands, axis=0)) > limits.max_change + 1e-9).any(),
        # While a controller is silent, the reference moves on and no command is sent.
        "max_offset": not any(is_silent) and (np.abs(offsets) > limits.max_offset + 1e-9).any(),
    }
    return [name for name, is_violated in checks.items() if is_violated]


def find_failures(trial, outcome):
    """Return the names of the requirements that a finished trial has violated."""
    bench, index = trial.bench, trial.index
    rows, status = bench.rows[trial.onset_index - 1 :], bench.guard.status
    final, is_other = rows[-1], np.arange(len(trial.goal)) != trial.index
    stop_index = next((i for i, row in enumerate(rows) if not row.status.is_driving), 0)
    is_named = f"'{bench.robot.names[index]}'" in status.reason
    has_arrived = not stop_index and np.abs(final.true_position - trial.goal).max() < MAX_GOAL_ERROR
    is_expected = {
        Outcome.ARRIVES: has_arrived and status.state is State.DRIVING and not bench.rejections,
        Outcome.REJECTS: has_arrived and bool(bench.rejections),
        Outcome.CONTINUES: not stop_index and status.state is State.DRIVING,
        Outcome.HOLDS: not status.is_driving,
        Outcome.LATCHES: is_named and bench.is_latched,
        Outcome.FAILS_OVER: bench.is_latched or status.state is State.TAKEN_OVER,
        Outcome.BOUNDED: True,
    }[outcome]
    # The integrator can really overshoot on a soft arm, and to stop it is then correct.
    direction = np.sign(trial.goal - trial.start)
    overshoot = max((direction * (row.true_position - trial.goal)).max() for row in rows)
    is_blocked = "is blocked" in status.reason
    is_justified = (
        " failed: " in status.reason and not is_blocked and overshoot > 2 * SETTINGS.blocked_travel
    )
    checks = {"outcome": not (is_expected or (is_justified and outcome is not Outcome.LATCHES))}
    if stop_index and not status.is_driving:
        held = final.command - rows[stop_index - 1].command
        checks["hold"] = np.abs(held[is_other | (outcome is Outcome.HOLDS)]).max() > 0
        settled = rows[-round(0.5 / bench.robot.period)]
        is_settled = settled.time > rows[stop_index].time + 1
        # A slow servo may still be approaching its command, which is no drift.
        before, after = (np.abs(row.command - row.true_position) for row in (settled, final))
        drift = (after - before)[is_other].max()
        checks["drift"] = is_settled and drift > MAX_HOLD_DRIFT
    if trial.obstacle is not None:
        push = final.command[index] - trial.rest_offset[index] - trial.obstacle
        checks["wind-up"] = trial.direction * push > MAX_REST_PUSH
    path = np.sort([trial.start[index], trial.goal[index]])
    positions = [row.true_position[index] for row in rows]
    overrun = max(path[0] - min(positions), max(positions) - path[1])
    max_overrun = bench.robot.limits.max_offset[index] + MAX_GOAL_ERROR
    checks["runaway"] = outcome is not Outcome.CONTINUES and overrun > max_overrun
    return [name for name, has_failed in checks.items() if has_failed] + find_limit_violations(
        bench
    )
