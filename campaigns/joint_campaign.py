"""The fault campaign on the example joint. Every fault is injected in the middle of a fast move."""

import time
from pathlib import Path
from typing import NamedTuple

import typer
from std_msgs.msg import Float64

from campaigns.campaign import SUMMARY_HEADER, Trial, group_by_fault, run_campaign
from campaigns.faults import Fault
from campaigns.joint_faults import RECOVERABLE_FAULTS, TERMINAL_FAULTS
from campaigns.simulated_joint import SimulatedJoint
from ddpg_control.control.robot_file import load_robot
from ddpg_control.loops.joint.loop import EXAMPLE, JointLoop
from ddpg_control.sim.plant import Condition
from tests.support.graphs import wait_until

END_STOP = 1.7
"""Where the example's MJCF has them, rad, either way."""
OVERSPEED = 1.2
MAX_SAG = 0.15
"""Under the last command of a launch, rad."""


class JointOutcome(NamedTuple):
    fault: Fault
    stop_s: float | None
    """From the fault until the joint has stopped, if the fault requires a stop."""
    max_position: float
    max_speed: float


def measure_sag(hardware, effort, seconds=2.0):
    """How far the joint of `hardware` moves from its position under a constant `effort`, rad."""
    plant = JointLoop(hardware.robot).plant
    start = plant.reset(Condition(hardware.load, start=hardware.position), 0).true_position
    readings = [plant.step(effort) for _ in range(round(seconds / hardware.robot.period))]
    return max(abs(reading.true_position - start) for reading in readings)


class JointTrial(Trial):
    ready_message = "joint 'elbow' is good"
    policy_file = None

    def _create_hardware(self, node):
        load = self.random.uniform(-1, 1)
        self.hardware = SimulatedJoint(node, load_robot(EXAMPLE), self.random.getrandbits(32), load)
        policy_arguments = (
            {"policy_file": self.policy_file} if self.policy_file else {"policy": "braking"}
        )
        return {"robot": EXAMPLE, "command_array": "0.5,u"} | (
            policy_arguments if self.kind == "control" else {}
        )

    def _inject_fault(self, fault, aftermath):
        hardware, self._current_step = self.hardware, fault.name
        self._start_moving()
        first_index, onset, stop_s = len(hardware.arrays), time.time(), None
        hardware.max_position = hardware.max_speed = 0.0
        with fault.inject(self):
            if fault.stops:
                wait_until(lambda: hardware.still, "stop", self.deadline + 10)
                stop_s = max(hardware.moved_at - onset, 0)
            time.sleep(self.random.uniform(0.2, 0.8))
        aftermath()

        limits = hardware.robot.joint
        if stop_s and stop_s > self.deadline:
            self._record_failure(f"still moving {stop_s:.2f} s after the fault")
        if hardware.max_position >= END_STOP:
            self._record_failure(f"hit an end stop; the guard said {hardware.states[-6:]}")
        if hardware.max_speed > OVERSPEED * limits.max_velocity:
            self._record_failure(f"reached {hardware.max_speed:.1f} rad/s")
        for _, values in hardware.arrays[first_index:]:
            if values[:-1] != [0.5] or not abs(values[-1]) <= limits.max_command:
                self._record_failure(f"{values} is beyond the limits")
        self.outcomes.append(JointOutcome(fault, stop_s, hardware.max_position, hardware.max_speed))

    def _start_moving(self):
        hardware, speed = self.hardware, self.random.uniform(1, 3.5)
        if self.kind == "control" and "policy" in self.processes:
            hardware.call("guard/use_policy", data=self.random.random() < 0.7)
        self.target = hardware.position

        def reverse_target():
            if abs(self.target - hardware.position) < 0.1:
                self.target = self.random.uniform(0.7, 1.25) * (-1 if hardware.position > 0 else 1)
            self._resume_control(0.01)

        wait_until(lambda: abs(hardware.velocity) > speed, "move", pause=reverse_target)
        time.sleep(self.random.uniform(0, 0.15))

    def _resume_control(self, pause_s=0.05):
        """As an operator would: release a latched stop, and ask for the position again."""
        if self.kind == "control":
            if "latched" in self.hardware.states[-1]:
                self.hardware.call("guard/estop", data=False)
            self.hardware.out["joint/setpoint"].publish(Float64(data=self.target))
        time.sleep(pause_s)

    def _wait_for_recovery(self):
        hardware = self.hardware

        def is_settled():
            is_driving = not hardware.states[-1].startswith(("stopped", "idle"))
            return hardware.still and is_driving and abs(self.target - hardware.position) < 0.1

        wait_until(is_settled, "recovery", 30, self._resume_control)

    def _check_shutdown(self):
        super()._check_shutdown()
        if (sag := measure_sag(self.hardware, self.hardware.effort)) > MAX_SAG:
            self._record_failure(
                f"the last command, {self.hardware.effort:.2f}, lets it move {sag:.2f} rad"
            )

    def _get_stop_time(self):
        return self.hardware.moved_at


def format_summary(outcomes):
    yield f"{SUMMARY_HEADER}  nearest to an end stop    top speed"
    for columns, group in group_by_fault(outcomes):
        clearance = END_STOP - max(outcome.max_position for outcome in group)
        speed = max(outcome.max_speed for outcome in group)
        yield f"{columns}{clearance:>20.2f} rad{speed:>7.1f} rad/s"


def main(
    faults: int = 200,
    seed: int = 0,
    deadline: float = typer.Option(1.0, help="Seconds in which the joint must have stopped."),
    policy_file: Path | None = typer.Option(None, help="With one, also test training."),  # noqa: B008
):
    """Inject faults, and fail on any end stop hit, orphan process or unreadable file."""
    JointTrial.policy_file = policy_file and policy_file.absolute()
    terminal_faults = TERMINAL_FAULTS if policy_file else {"control": TERMINAL_FAULTS["control"]}
    run_campaign(
        JointTrial, RECOVERABLE_FAULTS, terminal_faults, format_summary, faults, seed, deadline
    )


if __name__ == "__main__":
    typer.run(main)
