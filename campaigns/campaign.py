"""The real-time fault campaign. Each fault is injected while the robot turns."""

import math
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from random import Random
from typing import Annotated, NamedTuple

import psutil
import rclpy
import typer
from mcap.exceptions import EndOfFile
from mcap.records import Message
from mcap.stream_reader import StreamReader
from std_msgs.msg import Float64

from campaigns.faults import RECOVERABLE_FAULTS, TERMINAL_FAULTS, Fault
from campaigns.heading_bench import create_robot
from campaigns.report import report_and_exit
from campaigns.simulated_base import SimulatedBase
from ddpg_control.analysis.analyze import analyze_bag
from ddpg_control.control.axis import wrap_angle
from ddpg_control.control.robot import CAR_FILE, Robot
from ddpg_control.errors import ProductError
from ddpg_control.launcher import isolation
from ddpg_control.policy import archive
from ddpg_control.policy.policy import Policy
from tests.support.graphs import Graph, build_launch_command, isolate_program, wait_until
from tests.support.hardware import find_limit_violations

FAULTS_PER_LAUNCH = 9
WATCHDOG_DEADLINE_FRACTION = 0.6
"""The watchdog must stop the robot in this fraction of the deadline: 0.3 s by default."""
TRUE_ROBOTS = [None, create_robot(gain=0.7, dead_band=0.05), create_robot(gain=1.2, delay_s=0.03)]
"""The simulated plants. The robot file is always the car's."""
SUMMARY_HEADER = f"{'':<48}times  slowest stop"
Deadline = Annotated[float, typer.Option(help="Seconds from a fault to the required stop.")]


class Outcome(NamedTuple):
    fault: Fault
    stop_s: float | None
    """Time from the fault to the zero command, if a stop is required."""
    silence_s: float
    """The longest interval without a command while the robot was moving."""
    travel: float
    """The total absolute turn during the fault, rad."""


class Trial:
    """One launch, with the outcomes and failures of its faults."""

    ready_message = "heading is good"

    def __init__(self, node, kind, directory, random, deadline):
        self.kind, self.directory, self.random, self.deadline = kind, directory, random, deadline
        self.outcomes, self.failures, self.processes = [], [], {}
        self._recorded_until = math.inf
        self._current_step = "the start"
        output_arguments = {"bag": "bag"} if kind == "control" else {"out": "run"}
        self.graph = Graph(
            build_launch_command(
                kind, sim="false", **self._create_hardware(node), **output_arguments
            ),
            directory,
        )

    def _create_hardware(self, node):
        """Create the simulated hardware, and return its launch arguments."""
        seed, true_robot = self.random.getrandbits(32), self.random.choice(TRUE_ROBOTS)
        self.hardware = SimulatedBase(node, Robot.load(), seed, true_robot)
        return {"robot": CAR_FILE}

    def run(self, faults, terminal_fault):
        try:
            self.graph.wait_for_output(self.ready_message)
            self.processes = self.graph.nodes()
            self.processes["launcher"] = psutil.Process(self.graph.process.pid)
            if self.kind == "train":
                self.graph.wait_for_output("trainer/start")
                self.hardware.call("trainer/start")
                time.sleep(self.random.uniform(1, 4))
            for fault in faults:
                if fault.needs in self.processes:
                    self._inject_fault(fault, self._wait_for_recovery)
            self._inject_fault(terminal_fault, self._check_shutdown)
            self._check_files()
        except (TimeoutError, AssertionError, ProductError) as error:
            self._record_failure(f"{error}; guard states: {self.hardware.states[-4:]}")
        finally:
            self.graph.kill()
            self.hardware.close()

    def end(self, name, signal_number):
        if name in ("recorder", "launcher"):
            self._recorded_until = min(self._recorded_until, time.time())
        self.processes.pop(name).send_signal(signal_number)

    def _inject_fault(self, fault, finish):
        witness, self._current_step = self.hardware, fault.name
        self._start_turning()
        first_index, travel, onset = len(witness.commands) - 1, witness.travel, time.time()
        stop_s, deadline = (
            None,
            self.deadline * (WATCHDOG_DEADLINE_FRACTION if fault.by_watchdog else 1),
        )
        with fault.inject(self):
            if fault.stops:
                wait_until(lambda: witness.still, "zero command", self.deadline + 10)
                stop_s = max(self._get_stop_time() - onset, 0)
            time.sleep(self.random.uniform(0.2, 0.8))
            if fault.stops and (not witness.still or self._get_stop_time() - onset > deadline):
                self._record_failure(
                    f"still moving {self._get_stop_time() - onset:.2f} s after the fault"
                )
            travel = witness.travel - travel
        finish()

        commands = witness.commands[first_index:]
        for previous, command in find_limit_violations(commands, witness.robot):
            self._record_failure(f"{command} after {previous} is beyond the limits")
        silence_s = max((b.sent - a.sent for a, b in pairwise(commands) if a.yaw_rate), default=0)
        if silence_s > self.deadline:
            self._record_failure(f"left moving for {silence_s:.2f} s with no command")
        if travel > math.tau:
            self._record_failure(f"turned {travel:.1f} rad")
        self.outcomes.append(Outcome(fault, stop_s, silence_s, travel))

    def _get_stop_time(self):
        """Return when the trailing zero commands began, or the current time if there are none."""
        stop_time = time.time()
        for command in reversed(self.hardware.commands):
            if command.yaw_rate or command.speed:
                break
            stop_time = command.sent
        return stop_time

    def _start_turning(self):
        witness = self.hardware
        if self.kind == "control":
            if "policy" in self.processes:
                self.hardware.call("guard/use_policy", data=self.random.random() < 0.7)
            self.target = witness.heading + self.random.choice((-1, 1)) * self.random.uniform(
                1.5, 3
            )
        speed = self.random.uniform(0.4, 0.9)
        wait_until(
            lambda: abs(witness.commands[-1].yaw_rate) > speed, "turn", pause=self._resume_control
        )

    def _resume_control(self):
        """Release a latched stop and republish the setpoint, as an operator would."""
        if self.kind == "control":
            if "latched" in self.hardware.states[-1]:
                self.hardware.call("guard/estop", data=False)
            self.hardware.out["heading/setpoint"].publish(Float64(data=self.target))
        time.sleep(0.05)

    def _wait_for_recovery(self):
        witness = self.hardware

        def is_settled():
            is_slow = abs(witness.commands[-1].yaw_rate) < 0.3
            is_driving = not witness.states[-1].startswith(("stopped", "idle"))
            return is_slow and is_driving and abs(wrap_angle(self.target - witness.heading)) < 0.05

        wait_until(is_settled, "recovery", 30, self._resume_control)

    def _check_shutdown(self):
        self._recorded_until = min(self._recorded_until, self._get_stop_time())
        self.graph.wait(30)
        wait_until(lambda: not self.graph.processes(), "end of the orphans", 30)
        if not self.hardware.still:
            self._record_failure("the robot was left moving")
        if "Traceback" in self.graph.output:
            self._record_failure(f"a traceback:\n{self.graph.output}")

    def _check_files(self):
        for path in self.directory.glob("run/policy.safetensors"):
            Policy.load(path)
        for path in self.directory.glob("run/checkpoint.safetensors"):
            archive.unpack_archive(path.read_bytes(), "checkpoint", 1, path)
        if self.kind == "control":
            analyze_bag(self.directory / "bag")
            last_log_time = 0
            with (self.directory / "bag/bag_0.mcap").open("rb") as file, suppress(EndOfFile):
                for record in StreamReader(file).records:
                    last_log_time = (
                        record.log_time / 1e9 if isinstance(record, Message) else last_log_time
                    )
            if self._recorded_until - last_log_time > max(self.deadline, 1):
                self._record_failure(
                    f"the bag lacks its last {self._recorded_until - last_log_time:.1f} s"
                )

    def _record_failure(self, text):
        self.failures.append(f"{self.directory.name}: {self._current_step}: {text}")


def cycle_shuffled(faults, random):
    """Yield random permutations of `faults` indefinitely."""
    while True:
        yield from random.sample(faults, len(faults))


def run_trial(kind, faults, terminal_fault, directory, seed, deadline, trial_type=Trial):
    directory.mkdir()
    with isolation.restrict_to_loopback():
        node = rclpy.create_node("witness")
    trial = trial_type(node, kind, directory, Random(seed), deadline)
    trial.run(faults, terminal_fault)
    node.destroy_node()
    return trial


def group_by_fault(outcomes):
    """Yield the first columns of the summary row, and the outcomes, of each fault."""
    by_name = defaultdict(list)
    for outcome in outcomes:
        by_name[outcome.fault.kind, outcome.fault.name].append(outcome)
    for (kind, name), group in sorted(by_name.items()):
        stop = f"{max(each.stop_s for each in group):.2f} s" if group[0].fault.stops else ""
        yield f"{kind:<13}{name:<35}{len(group):>5}{stop:>14}", group


def format_heading_summary(outcomes):
    yield f"{SUMMARY_HEADER}  longest silence     total turn"
    for columns, group in group_by_fault(outcomes):
        silence = max(each.silence_s for each in group)
        turn = math.degrees(max(each.travel for each in group))
        yield f"{columns}{silence:>15.2f} s{turn:>14.0f}°"
    yield f"{len(outcomes)} faults: {dict(Counter(each.fault.kind for each in outcomes))}"


def main(faults: int = 200, seed: int = 0, deadline: Deadline = 0.5):
    """Inject faults, and fail on any runaway, orphan process or unreadable file."""
    run_campaign(
        Trial, RECOVERABLE_FAULTS, TERMINAL_FAULTS, format_heading_summary, faults, seed, deadline
    )


def run_campaign(
    trial_type, recoverable_faults, terminal_faults, format_summary, fault_count, seed, deadline
):
    """Launch graphs until `fault_count` faults have been injected, then report and exit."""
    random, root = Random(seed), Path(tempfile.mkdtemp(prefix="faults-"))
    recoverable_faults = cycle_shuffled(recoverable_faults, Random(random.random()))
    terminal_faults = {
        kind: cycle_shuffled(each, Random(random.random()))
        for kind, each in terminal_faults.items()
    }
    outcomes, failures, launch_count = [], [], 0
    with isolate_program():
        rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
        while len(outcomes) + len(failures) < fault_count:
            launch_count += 1
            kind = "control" if launch_count % 4 or "train" not in terminal_faults else "train"
            selected = [
                next(recoverable_faults) for _ in range(FAULTS_PER_LAUNCH * (kind == "control"))
            ]
            directory = root / f"launch-{launch_count}"
            terminal_fault = next(terminal_faults[kind])
            trial = run_trial(
                kind, selected, terminal_fault, directory, random.random(), deadline, trial_type
            )
            outcomes += trial.outcomes
            failures += trial.failures
            print(
                f"{directory}: {len(outcomes)} faults so far", *trial.failures, sep="\n", flush=True
            )
    report_and_exit([*format_summary(outcomes), f"{launch_count} launches"], failures)
