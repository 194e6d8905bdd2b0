"""The real-time fault campaign on the example arm. Each fault is injected during a trajectory."""

import math
import time
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer
from std_msgs.msg import Float64MultiArray

from campaigns import faults
from campaigns.campaign import SUMMARY_HEADER, Deadline, Trial, group_by_fault, run_campaign
from campaigns.faults import Fault, edit_messages, filter_messages, pause_node, signal_node
from campaigns.joint_faults import emergency_stop
from campaigns.servo_witness import ServoWitness
from ddpg_control.control.servo.robot import EXAMPLE_ARM_FILE
from ddpg_control.recordings.servo.reader import read_servo_log
from ddpg_control.recordings.signals import SignalOptions
from tests.support.graphs import wait_until

FAULTY_JOINT = 0
MOVE_S = 2.5


def edit_position(compute_position):
    """`compute_position(current reading, first reading)` returns one joint's false reading."""

    def create_filter(_):
        readings = []

        def filter_message(state):
            readings.append(state.position[FAULTY_JOINT])
            state.position[FAULTY_JOINT] = compute_position(readings[-1], readings[0])
            return [state]

        return filter_message

    return filter_messages(create_filter)


def require_latch(inject_fault):
    @contextmanager
    def inject(trial):
        witness = trial.hardware
        with inject_fault(trial):
            expected = f"latched: joint '{witness.robot.names[FAULTY_JOINT]}'"
            wait_until(lambda: expected in witness.states[-1], "latched stop", 5)
            yield

    return inject


@contextmanager
def block_joint(trial):
    plant = trial.hardware.plant
    limits, position = plant.model.jnt_range[FAULTY_JOINT], plant.position[FAULTY_JOINT]
    original_limits = limits.copy()
    limits[int(trial.target[FAULTY_JOINT] > position)] = position
    yield
    limits[:] = original_limits


def call_witness(send):
    @contextmanager
    def inject(trial):
        send(trial.hardware, trial.random.choice(faults.INVALID_VALUES))
        yield

    return inject


def rename_nodes(group):
    """Return the faults that pause or signal a process, for the nodes of an arm."""
    names = {"heading_sensor": "servo_sensor", "pid": "servo_controller", "policy": "servo_policy"}
    for fault in group:
        action, _, node = fault.name.partition(" ")
        if node in names and action in ("pause", "kill"):
            inject = (pause_node if action == "pause" else signal_node)(names[node])
            yield Fault(
                fault.kind, f"{action} {names[node]}", inject, fault.stops, needs=names[node]
            )
        elif fault.kind in ("pause", "kill"):
            yield fault._replace(by_watchdog=False)


RECOVERABLE_FAULTS = [
    Fault("drop-out", "silent joint_states", filter_messages(lambda _: lambda state: []), True),
    Fault("drop-out", "joint_states in bursts", filter_messages(faults.create_burst_filter)),
    Fault("joint", "blocked joint", require_latch(block_joint), True),
    Fault("joint", "frozen encoder", require_latch(edit_position(lambda _, first: first)), True),
    Fault("joint", "encoder jumps", require_latch(edit_position(lambda now, _: now + 2)), True),
    Fault("joint", "NaN position", edit_position(lambda *_: math.nan), True),
    Fault(
        "bad message", "no positions", edit_messages(lambda s, _: setattr(s, "position", [])), True
    ),
    Fault("clock jump", "stamps an hour back", faults.shift_stamps(lambda now: now - 3600)),
    Fault(
        "source",
        "absurd trajectory",
        call_witness(lambda witness, value: witness.send_trajectory([1.0], [[value] * 6])),
    ),
    Fault(
        "source",
        "absurd setpoint",
        call_witness(
            lambda witness, value: witness.array_pub.publish(Float64MultiArray(data=[value] * 7))
        ),
    ),
    Fault(
        "source",
        "cancelled trajectory",
        call_witness(lambda witness, _: witness.send_trajectory([], np.empty((0, 6)))),
        True,
    ),
    Fault("stop", "emergency stop", emergency_stop, True),
    *rename_nodes(faults.RECOVERABLE_FAULTS),
]
TERMINAL_FAULTS = {"control": list(rename_nodes(faults.TERMINAL_FAULTS["control"]))}


class ArmOutcome(NamedTuple):
    fault: Fault
    stop_s: float | None
    """From the fault to the last change of the command, if a stop is required."""


class ArmTrial(Trial):
    ready_message = "the arm's pose is good"
    robot_file = EXAMPLE_ARM_FILE

    def _create_hardware(self, node):
        self.hardware, self._direction = ServoWitness(node), 1
        return {"robot": self.robot_file}

    def _inject_fault(self, fault, finish):
        witness, self._current_step = self.hardware, fault.name
        self._start_moving()
        first_index, onset, stop_s = len(witness.arrays) - 1, time.time(), None
        with fault.inject(self):
            if fault.stops:
                wait_until(lambda: witness.still, "stop", self.deadline + 10)
            time.sleep(self.random.uniform(0.2, 0.8))
            if fault.stops:
                stop_s = max(witness.change_time - onset, 0)
                if stop_s > self.deadline or np.abs(witness.command - self.target).max() < 0.05:
                    self._record_failure(f"still moving {stop_s:.2f} s after the fault")
        finish()

        limits = witness.robot.limits
        arrays = sorted(witness.arrays[first_index:], key=lambda array: array[0])
        for (_, previous, previous_number), (_, command, number) in pairwise(arrays):
            # The guard's queue drops commands for a slow subscriber.
            step_count = number - previous_number if 0 < number - previous_number < 10 else 1
            is_smooth = (np.abs(command - previous) <= step_count * limits.max_change + 1e-9).all()
            if not (
                is_smooth and (limits.lower <= command).all() and (command <= limits.upper).all()
            ):
                self._record_failure(f"{command} after {previous} violates the limits")
        if witness.gripper_command != 0.25:
            self._record_failure(f"the gripper was sent {witness.gripper_command}")
        self.outcomes.append(ArmOutcome(fault, stop_s))

    def _start_moving(self):
        witness, self._direction = self.hardware, -self._direction
        if "servo_policy" in self.processes:
            witness.call("guard/use_policy", data=True)
        self.target, start = witness.plant.home + 0.6 * self._direction, witness.command
        self._send_time = -math.inf
        wait_until(
            lambda: abs(witness.command - start)[FAULTY_JOINT] > 0.06 and not witness.still,
            "motion",
            30,
            self._resume_control,
        )

    def _resume_control(self, duration_s=MOVE_S):
        """Release a latched stop and resend the trajectory, as an operator would."""
        witness = self.hardware
        if "latched" in witness.states[-1]:
            witness.call("guard/estop", data=False)
        is_due = witness.states[-1] == "idle" and time.monotonic() > self._send_time + 0.3
        if is_due or self._send_time == -math.inf:
            witness.send_trajectory([duration_s], [self.target])
            self._send_time = time.monotonic()
        time.sleep(0.02)

    def _wait_for_recovery(self):
        witness = self.hardware

        def has_arrived():
            is_driving = not witness.states[-1].startswith(("stopped", "idle"))
            return is_driving and np.abs(witness.plant.position - self.target).max() < 0.15

        wait_until(has_arrived, "recovery", 30, lambda: self._resume_control(1.0))

    def _get_stop_time(self):
        return self.hardware.change_time

    def _check_files(self):
        names = self.hardware.robot.names
        assert read_servo_log([self.directory / "bag"], SignalOptions(), names).joint_names == names


def format_summary(outcomes):
    yield SUMMARY_HEADER
    yield from (columns for columns, _ in group_by_fault(outcomes))


def main(
    faults: int = 100,
    seed: int = 0,
    deadline: Deadline = 1.5,
    tuned: Annotated[Path | None, typer.Option(help="autotune's output for the arm.")] = None,
):
    """Inject faults, and fail on any missed stop, limit violation, orphan or unreadable bag."""
    if tuned:
        ArmTrial.robot_file = tuned.absolute() / "robot.yaml"
    run_campaign(
        ArmTrial, RECOVERABLE_FAULTS, TERMINAL_FAULTS, format_summary, faults, seed, deadline
    )
