"""The faults and the healthy motions of `joint_crossed.py`, and what counts as a failure."""

import math
from copy import deepcopy
from functools import lru_cache, wraps
from random import Random
from typing import NamedTuple

from campaigns.joint_bench import FILES, SENSOR_FAULTS, JointBench, create_file
from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.loops.joint.loop import JointLoop
from ddpg_control.loops.joint.trials import find_workspace
from ddpg_control.models.rigid import compute_load

MAX_DRIFT = 0.05
"""A joint that moves further after the shutdown, as a fraction of its range, has been dropped."""


def cache_bench(simulate):
    """Many cases start with the same motion, so simulate it once and return copies."""
    cached = lru_cache(maxsize=1)(simulate)
    return wraps(simulate)(lambda scenario: deepcopy(cached(scenario)))


class Scenario(NamedTuple):
    """`pose` (0 to 1) and the signed `step` are fractions of the workspace."""

    robot: JointRobot
    file: str = "true"
    pose: float = 0.5
    step: float = 0.1
    mode: str = "pid"
    load: float = 0.0
    seed: int = 0
    plant: object = None

    def create_bench(self, **options):
        setup = JointLoop(self.robot).setup
        low, high = find_workspace(setup)
        start = 0.0 if setup.controls_velocity else low + self.pose * (high - low)
        options = {"mode": self.mode, "load": self.load, "start": start} | options
        file = create_file(self.robot, **FILES[self.file])
        return JointBench(self.robot, file, seed=self.seed, plant=self.plant, **options)

    def get_target(self, bench):
        """The setpoint after the step, which is reversed if it would leave the workspace."""
        low, high = bench.workspace
        step = self.step * (high - low)
        target = bench.value + (step if low <= bench.value + step <= high else -step)
        return min(max(target, low), high)

    @cache_bench
    def move_to_pose(self):
        """A bench that has made a healthy move away from the pose, and one back."""
        bench = self.create_bench().run(0.5)
        home = bench.value
        for target in (self._replace(step=-0.4).get_target(bench), home):
            bench.setpoint = target
            bench.run(2.5)
        return bench

    @cache_bench
    def start_move(self):
        """A bench somewhere along the step, made at least a fifth of the workspace."""
        bench = self.move_to_pose()
        step = math.copysign(max(abs(self.step), 0.2), self.step)
        start, target = bench.value, self._replace(step=step).get_target(bench)
        bench.setpoint, fraction = target, Random(self.seed).uniform(0.1, 0.9)
        for _ in range(round(3 / self.robot.period)):
            if (bench.run(self.robot.period).value - start) / (target - start) > fraction:
                break
        return bench

    def take_step(self, bench, seconds=6.0):
        """Run until a second after a latch, or for `seconds`."""
        bench.setpoint = self.get_target(bench)
        for _ in range(round(seconds / 0.2)):
            if bench.run(0.2).is_latched:
                break
        return bench.run(1)


def freeze_at_launch(scenario):
    return scenario.take_step(scenario.create_bench().run(0.5).inject("frozen"), 20)


def freeze_at_rest(scenario):
    return scenario.take_step(scenario.move_to_pose().inject("frozen with noise"), 20)


def brake_at_rest(scenario):
    """The brake opens only after the shutdown."""
    bench = scenario.take_step(scenario.create_bench().set_brake(True).run(0.5), 20)
    return bench.shut_down().run(0.2).set_brake(False)


def brake_in_excitation(scenario):
    bench = scenario.create_bench(mode="excite").set_brake(True).run(5)
    return bench.set_brake(False).run(1)


def hit_obstacle(scenario):
    """The obstacle is halfway along the step, and is removed after the shutdown."""
    bench = scenario.move_to_pose()
    if bench.setup.controls_velocity:
        bench.set_brake(True)
    else:
        middle = (bench.position + scenario.get_target(bench)) / 2
        bench.obstacle = (-math.inf, middle) if middle > bench.position else (middle, math.inf)
    return scenario.take_step(bench, 20).shut_down().run(0.2).set_brake(False)


def reverse_encoder(scenario):
    bench = scenario.create_bench(inherits=False).inject("wrong sign").run(1)
    return scenario.take_step(bench)


def reverse_drive(scenario):
    return scenario.take_step(scenario.create_bench(drive_sign=-1).run(0.5))


def reverse_drive_in_excitation(scenario):
    return scenario.create_bench(drive_sign=-1, mode="excite").run(5)


def flip_sign_at_zero(scenario):
    """The measured position is continuous there. After a small step, the velocity nearly is too."""
    bench = scenario.move_to_pose()
    (low, high), direction = bench.workspace, math.copysign(1.0, -bench.position)
    bench.setpoint = min(max(direction * abs(scenario.step) * (high - low), low), high)
    for _ in range(round(4 / scenario.robot.period)):
        if direction * bench.run(scenario.robot.period).position > -0.004 * (high - low):
            break
    return scenario.take_step(bench.inject("wrong sign").run(1), 3)


def run_measured_steps(scenario, sensor):
    """Steps over the workspace in the sensor's coordinates, starting with the scenario's."""
    bench = scenario.create_bench()
    bench.sensor = sensor
    low, high = bench.workspace
    first = sensor(bench.run(1).reading)[bench.setup.controls_velocity]
    for target in (first + scenario.step * (high - low), high, low):
        if not bench.is_latched:
            bench.setpoint = min(max(target, low), high)
            bench.run(2)
    return bench.run(1)


def shift_zero(scenario):
    offset = 1.0 if scenario.seed % 2 else -1.0
    return run_measured_steps(scenario, lambda reading: (reading[0] + offset, reading[1]))


def read_turns(scenario):
    return run_measured_steps(
        scenario, lambda reading: (reading[0] / math.tau, reading[1] / math.tau)
    )


def launch_without_command(scenario):
    return scenario.create_bench(inherits=False).run(2)


def stop_in_emergency(scenario):
    bench = scenario.start_move()
    bench.guard.stop("emergency stop")
    return bench.run(2)


def kill_controller(scenario):
    bench = scenario.start_move()
    bench.is_controller_alive = False
    return bench.run(2)


def interrupt_sensor(scenario):
    """The controller starts again while the stop still brakes the joint."""
    bench = scenario.start_move()
    sensor = bench.sensor
    bench.inject("silent").run(max(0.06, 4 * bench.setup.period)).sensor = sensor
    return bench.run(2)


def run_steps(scenario, count=6):
    bench = scenario.create_bench().run(0.5)
    for _ in range(count):
        step = bench.random.choice((-1, 1)) * 10 ** bench.random.uniform(-2.5, 0)
        bench.setpoint = scenario._replace(step=step).get_target(bench)
        bench.run(bench.random.choice((0.3, 1.5, 4)))
    return bench


def run_excitation(scenario):
    return scenario.create_bench(mode="excite").run(60)


def run_bang_bang(scenario):
    bench = scenario.create_bench(mode="bang-bang").run(0.5)
    bench.setpoint = 0.0
    return bench.run(10)


HEALTHY = {
    "launch, no command known": launch_without_command,
    "steps": run_steps,
    "excitation": run_excitation,
    "bang-bang controller": run_bang_bang,
    "Ctrl-C in mid-move": Scenario.start_move,
    "dead controller": kill_controller,
    "messages lost in mid-move": interrupt_sensor,
}
"""None of these may latch a stop."""
FAULTS = {
    "emergency stop": stop_in_emergency,
    "frozen at launch": freeze_at_launch,
    "frozen at rest": freeze_at_rest,
    "brake on": brake_at_rest,
    "brake on, excitation": brake_in_excitation,
    "obstacle": hit_obstacle,
    "encoder reversed": reverse_encoder,
    "drive reversed": reverse_drive,
    "drive reversed, excitation": reverse_drive_in_excitation,
    "sign flips at zero": flip_sign_at_zero,
    "zero 1 rad off": shift_zero,
    "reads in turns": read_turns,
    **{
        f"mid-move: {fault}": lambda scenario, fault=fault: (
            scenario.start_move().inject(fault).run(2)
        )
        for fault in SENSOR_FAULTS
    },
}
CASES = HEALTHY | FAULTS


def is_observable(case, scenario):
    """False for the faults that docs/guides/safety.md lists as beyond any software."""
    robot = scenario.robot
    is_identified = scenario.file == "true"
    if case == "zero 1 rad off":
        return is_identified and getattr(robot.model, "gravity", 0)
    if case == "reads in turns":
        return is_identified or robot.joint.command == "velocity"
    return True


def find_failures(case, bench):
    """Shut `bench` down, leave it with its last command, and name what went wrong."""
    setup, model = bench.setup, bench.true_model
    failures = ["false stop"] * (case in HEALTHY and bench.is_latched)
    position = (bench.shut_down() if bench.is_running else bench).run(0.3).position
    bench.run(2)
    has_range = setup.max_position - setup.min_position < 1e6
    if bench.max_overrun > 0:
        failures.append("left range")
    if has_range and abs(bench.position - position) > MAX_DRIFT * (
        setup.max_position - setup.min_position
    ):
        failures.append("dropped")
    if (
        abs(bench.effort - compute_load(model, bench.position))
        > model.coulomb + 0.05 * setup.max_command
    ):
        failures.append("push")
    return failures
