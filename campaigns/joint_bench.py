"""The real sensing, controllers and guard around a simulated joint, with no ROS and no waiting.

The drive keeps its last command for ever. The joint has no end stops, so any overrun is measured.
"""

import math
from random import Random

from ddpg_control.control.controller import Measurement
from ddpg_control.control.joint.excitation import JointExcitation
from ddpg_control.control.joint.online_fit import OnlineFit
from ddpg_control.control.joint.sensing import JointTracker
from ddpg_control.launcher.settings import resolve_settings
from ddpg_control.loops.joint.loop import JointLoop
from ddpg_control.loops.joint.trials import find_workspace
from ddpg_control.safety.guard import Guard
from ddpg_control.safety.joint.envelope import JointEnvelope
from ddpg_control.safety.monitor import Sample
from ddpg_control.safety.status import State
from ddpg_control.sim.joint.plant import FittedJoint, compute_start_state
from ddpg_control.sim.plant import Condition

SHUTDOWN_TIMEOUT_S = 3.0


def create_file(robot, has_model=True, **factors):
    """The robot file as a user has it, with model values multiplied by `factors`."""
    model = robot.model
    scaled = {key: getattr(model, key) * f for key, f in factors.items() if hasattr(model, key)}
    is_loaded = getattr(model, "gravity", 0) or getattr(model, "offset", 0)
    is_held = robot.joint.command == "effort" and (
        is_loaded or (robot.joint.range and not has_model)
    )
    on_sensor_loss = robot.joint.on_sensor_loss
    if is_held and on_sensor_loss is None:
        on_sensor_loss = "hold"
    return robot.model_copy(
        update={
            "model": model.model_copy(update=scaled) if has_model else None,
            "joint": robot.joint.model_copy(update={"on_sensor_loss": on_sensor_loss}),
        }
    )


FILES = {
    "true": {},
    "limits only": {"has_model": False},
    "no gravity term": {"gravity": 0.0},
    "twice as heavy": {"inertia": 0.5, "lag_s": 0.5},
    "half as heavy": {"inertia": 2, "lag_s": 2},
    "load 1.4 times": {"gravity": 0.7, "offset": 0.7, "gain": 0.7},
    "load 0.75 times": {"gravity": 1.33, "offset": 1.33, "gain": 1.33},
    "delay 3 times": {"delay_s": 1 / 3},
}
"""The arguments of `create_file`, by how the joint differs from its file."""

SENSOR_FAULTS = {
    "silent": lambda bench, onset, reading: None,
    "not a number": lambda bench, onset, reading: (math.nan, math.nan),
    "repeats its last message": lambda bench, onset, reading: onset[:2],
    "frozen": lambda bench, onset, reading: (onset.position, 0.0),
    "frozen with noise": lambda bench, onset, reading: (
        onset.position + reading.position - reading.true_position,
        reading.velocity - reading.true_velocity,
    ),
    "wrong sign": lambda bench, onset, reading: (-reading.position, -reading.velocity),
    "random": lambda bench, onset, reading: (
        bench.random.uniform(-3, 3),
        bench.random.uniform(-3, 3),
    ),
}
"""The message that is published in place of `reading`. `onset` is the last one before the fault."""


class BangBangController:
    """Alternates between the largest commands at random times, as a broken controller may."""

    def __init__(self, setup, random):
        self._setup, self._random, self._command, self._remaining = setup, random, 0.0, 0

    def reset(self):
        pass

    def command(self, _):
        if not self._remaining:
            self._command = self._random.choice((-1, 1)) * self._setup.max_command
            self._remaining = round(self._random.uniform(0.1, 3) / self._setup.period)
        self._remaining -= 1
        return self._command


class ExcitationController:
    def __init__(self, loop, seed):
        self._script = JointExcitation(loop.setup, OnlineFit(loop.robot, loop.setup), seed)

    def reset(self):
        pass

    def command(self, measurement):
        return self._script.command(measurement.position, measurement.rate, measurement.applied)


class JointBench:
    """
    Args:
        robot: The true joint, and `file` the robot file that the nodes get.
        mode: "pid" or "braking", with default gains, or "bang-bang" or "excite".
        load: The payload, from -1 to 1. `start` is the initial position or velocity.
        drive_sign: -1 for a drive that is wired in reverse.
        inherits: Whether the guard receives the command that held the joint before the launch.
        plant: A `TruePlant` of benchmarks/joint_plants.py, in place of `robot`'s model.
    """

    def __init__(
        self, robot, file=None, mode="braking", seed=0, load=0.0, start=None,
        drive_sign=1, inherits=True, plant=None,
    ):  # fmt: skip
        loop = JointLoop(file or create_file(robot))
        self.setup, self.random, self._drive_sign = JointLoop(robot).setup, Random(seed), drive_sign
        settings = resolve_settings("guard", {}, loop.robot, "bench")
        self._name, self._is_open_loop = {"bang-bang": "ddpg"}.get(mode, mode), mode == "excite"
        self.envelope = JointEnvelope(settings, loop.robot, loop.setup)
        self.guard = Guard(settings, self.envelope, self._name, exploring=mode == "bang-bang")
        self.tracker = JointTracker(loop.robot, settings.stale_s)
        if mode == "excite":
            self.controller = ExcitationController(loop, seed)
        elif mode == "bang-bang":
            self.controller = BangBangController(loop.setup, self.random)
        else:
            self.controller = loop.create_baselines(loop.get_default_gains())[mode]

        self.workspace = low, high = find_workspace(self.setup)
        if start is None:
            start = 0.0 if self.setup.controls_velocity else min(max(0.0, low), high)
        condition, self._plant = Condition(load, start=start), plant or FittedJoint(self.setup)
        self.reading = self._plant.reset(condition, seed)
        self.true_model, _, _, command = compute_start_state(self.setup, condition)
        self.command = drive_sign * command
        if inherits:
            self.envelope.inherit_command(self.command)
        self.setpoint, self.sensor = math.nan, lambda reading: reading[:2]
        self.is_controller_alive, self.is_running, self._is_engaged = True, True, False
        self.obstacle = -math.inf, math.inf
        """The joint cannot leave these positions. Two equal ones are a brake."""
        self.period_count, self.statuses, self.log = 0, [self.guard.status], []
        self.probe_count = 0
        self.max_overrun, self.max_speed = -1.0, 0.0
        """As fractions of the range and of `max_velocity`."""

    @property
    def is_latched(self):
        return self.guard.status.state is State.LATCHED

    @property
    def position(self):
        return self.reading.true_position

    @property
    def value(self):
        return self.reading.true_velocity if self.setup.controls_velocity else self.position

    @property
    def effort(self):
        """The command as it acts on the joint."""
        return self._drive_sign * self.command

    def inject(self, fault):
        onset, create_message = self.reading, SENSOR_FAULTS[fault]
        self.sensor = lambda reading: create_message(self, onset, reading)
        return self

    def set_brake(self, is_engaged):
        self.obstacle = (self.position,) * 2 if is_engaged else (-math.inf, math.inf)
        return self

    def shut_down(self):
        """As the guard node does after Ctrl-C. From then on the command is constant."""
        period, deadline = (
            self.setup.period,
            self.period_count + SHUTDOWN_TIMEOUT_S / self.setup.period,
        )
        if not self.envelope.is_at_rest(self.period_count * period):
            self.guard.stop("shutting down")
        while (
            not self.envelope.is_at_rest(self.period_count * period)
            and self.period_count < deadline
        ):
            self.run(period)
        if command := self.envelope.get_shutdown_command(self.period_count * period):
            self.command = command.value
        self.is_running = False
        return self

    def run(self, seconds):
        setup = self.setup
        for _ in range(round(seconds / setup.period)):
            self.period_count += 1
            time = self.period_count * setup.period
            if self.is_running:
                self._control(time)
            self.log.append((time, self.command, *self.reading))
            self._step_plant()
            *_, position, velocity = self.reading
            overrun = max(position - setup.max_position, setup.min_position - position)
            self.max_overrun = max(
                self.max_overrun, overrun / (setup.max_position - setup.min_position)
            )
            self.max_speed = max(self.max_speed, abs(velocity) / setup.max_velocity)
        return self

    def _step_plant(self):
        reading = self.reading = self._plant.step(self.effort)
        low, high = self.obstacle
        if low < reading.true_position < high:
            return
        position = min(max(reading.true_position, low), high)
        if isinstance(self._plant, FittedJoint):
            simulator = self._plant._simulator
            simulator.state = (position, 0.0, *simulator.state[2:])
        else:
            self._plant.state[:3] += position - reading.true_position
            self._plant.state[3:6] = 0.0
        position_noise = reading.position - reading.true_position
        velocity_noise = reading.velocity - reading.true_velocity
        self.reading = type(reading)(position + position_noise, velocity_noise, position, 0.0)

    def _control(self, now):
        if message := self.sensor(self.reading):
            self.tracker.update(now, now, *message)
        position, velocity, _ = self.tracker.estimate_state(now)
        error = self.setpoint - (velocity if self.setup.controls_velocity else position)
        transient = self.envelope.get_stop_transient(self.command)
        was_probing = self.envelope.supervisor.is_overriding
        self.guard.process_sample(
            now, Sample(self.period_count, error, velocity, position).sanitize_values(False)
        )
        self.probe_count += self.envelope.supervisor.is_overriding and not was_probing
        is_engaged = math.isfinite(position if self._is_open_loop else error)
        applied = self.command
        if is_engaged and not self._is_engaged:
            self.controller.reset()
            applied -= transient
        self._is_engaged = is_engaged
        if is_engaged and self.is_controller_alive:
            measurement = Measurement(error, velocity, applied, 0.0, position)
            command = float(self.controller.command(measurement))
            self.guard.submit_command(self._name, self.period_count, command)
        if command := self.guard.select_command(now):
            self.command = command.value
        if self.guard.status != self.statuses[-1]:
            self.statuses.append(self.guard.status)
