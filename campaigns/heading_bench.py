"""The real sensing, controllers and guard around a simulated robot, without ROS.

It runs hundreds of times faster than real time, so faults can be crossed with every type of
setpoint, drop-out and robot. The base holds its last command indefinitely.
"""

import math
from random import Random

from ddpg_control.control.axis import wrap_angle
from ddpg_control.control.controller import Measurement
from ddpg_control.control.excitation import create_excitation
from ddpg_control.control.pid import Pid, PidGains
from ddpg_control.control.robot import Robot, TurningModel
from ddpg_control.control.sensing import HeadingTracker
from ddpg_control.launcher.settings import resolve_settings
from ddpg_control.safety.guard import Guard
from ddpg_control.safety.heading import HeadingEnvelope
from ddpg_control.safety.monitor import Sample
from ddpg_control.safety.status import State
from ddpg_control.sim.ground_robot import create_plant
from ddpg_control.sim.plant import Condition


def create_robot(rate=3.0, accel=5.0, **model):
    fitted = TurningModel(**{"gain": 1.0, "lag_s": 0.05, "delay_s": 0.07} | model)
    return Robot(max_yaw_rate=rate, max_yaw_accel=accel, model=fitted)


HARD_ROBOTS = {
    "delay 0.3 s": create_robot(delay_s=0.3),
    "lag 2 s": create_robot(lag_s=2.0),
    "dead band 0.15 rad/s": create_robot(dead_band=0.15),
    "heading noise 0.005 rad": create_robot(heading_noise=0.005),
}
ROBOTS = HARD_ROBOTS | {
    "plain": create_robot(),
    "skid steer": create_robot(2.0, 2.0, gain=0.35, lag_s=0.2, dead_band=0.15),
    "slow": create_robot(1.0, 0.5, lag_s=0.3, delay_s=0.2),
}


def design_gains(robot):
    """Return PID gains that brake in time, with a derivative that cancels most of a long lag."""
    model = robot.model
    lag_s = min(model.lag_s, 0.5)
    kp = (
        1
        / model.gain
        / (robot.achievable_rate / robot.achievable_accel / 2 + 3 * (model.delay_s + lag_s))
    )
    return PidGains(kp=kp, ki=kp / 5, kd=kp * (model.lag_s - lag_s), i_limit=0.05)


def create_gain_error(gain):
    """Return an entry of `FILES` for a robot whose true gain is `gain` times its file's."""

    def create_file(true_robot):
        model = true_robot.model.model_copy(
            update={"gain": true_robot.model.gain / gain, "dead_band": 0.0}
        )
        return true_robot.model_copy(update={"model": model})

    return create_file


FILES = {
    "true": lambda true_robot: true_robot,
    "limits only": lambda true_robot: true_robot.model_copy(update={"model": None}),
    "robot is 1.4 times as fast": create_gain_error(1.4),
    "robot is half as fast": create_gain_error(0.5),
}


def create_step_path(random):
    """Return a setpoint function with steps of 0.3° to 180°, held for 0.25 to 60 s."""
    setpoint, next_change_s = 0.0, 0.0

    def get_setpoint(time):
        nonlocal setpoint, next_change_s
        if time >= next_change_s:
            setpoint += random.choice((-1, 1)) * math.exp(random.uniform(-5.3, math.log(math.pi)))
            next_change_s = time + random.choice((0.5, 3, 8, 8, 40)) * random.uniform(0.5, 1.5)
        return setpoint

    return get_setpoint


SETPOINTS = {
    "tiny": lambda random: lambda time: 0.02,
    "small": lambda random: lambda time: 0.15,
    "large": lambda random: lambda time: 2.5,
    "wobbling": lambda random: lambda time: 1.0 + 0.1 * math.sin(5 * time),
    "jittering": lambda random: lambda time: 1.0 + random.uniform(-0.05, 0.05),
    "ramp": lambda random: lambda time: 0.1 * time,
    "sine": lambda random: lambda time: 0.8 * math.sin(0.7 * time),
    "steps": create_step_path,
}
DROPOUTS = {
    "none": lambda time: False,
    "0.3 s in every 4": lambda time: time % 4 > 3.7,
    "0.3 s in every 1": lambda time: time % 1 > 0.7,
}


def create_frozen_sensor(noise, drift=0.0):
    """The heading stays at its onset value, plus `drift` (rad/s) and noise of std `noise` (rad)."""

    def create_sensor(random, onset):
        return lambda time, _: (
            onset.position + drift * time + random.gauss(0, noise),
            drift + random.gauss(0, 10 * noise),
        )

    return create_sensor


SENSOR_FAULTS = {
    "constant": create_frozen_sensor(0.0),
    "does not follow": create_frozen_sensor(0.001),
    "does not follow, and is noisy": create_frozen_sensor(0.01),
    "does not follow, and drifts": create_frozen_sensor(0.001, -0.003),
    "wrong sign": lambda _, onset: (
        lambda time, reading: (2 * onset.position - reading.position, -reading.velocity)
    ),
    "random headings": lambda random, _: lambda *_: (random.uniform(-3.14, 3.14), 0.0),
}


class RandomWalkController:
    """Commands an autocorrelated random signal, as a policy in training does."""

    def __init__(self, robot, random):
        self._max_rate, self._random, self._fraction = robot.max_yaw_rate, random, 0.0

    def reset(self):
        pass

    def command(self, _):
        self._fraction = 0.9 * self._fraction + self._random.gauss(0, 0.25)
        return self._max_rate * self._fraction


class ExcitationController:
    def __init__(self, robot, random):
        self._commands, self._index = create_excitation(robot, random.getrandbits(16)), 0

    def reset(self):
        pass

    def command(self, _):
        self._index += 1
        return float(self._commands[self._index % len(self._commands)])


class Bench:
    """`mode` is "pid", "train" or "excite". The PID has gains designed for the true robot."""

    def __init__(self, true_robot, file=None, mode="pid", controller=None, seed=0, condition=None):
        self.robot, self.random = file or true_robot, Random(seed)
        settings = resolve_settings("guard", {}, self.robot, "bench")
        self._name = {"train": "ddpg"}.get(mode, mode)
        self.envelope = envelope = HeadingEnvelope(settings.divergence, self.robot)
        self.guard = Guard(settings, envelope, self._name, exploring=mode == "train")
        self.guard.speed = condition.speed if condition else 0.0
        self.tracker = HeadingTracker(
            resolve_settings("heading_sensor", {}, self.robot, "bench"), self.robot
        )
        self.controller = controller or (
            Pid(design_gains(true_robot), self.robot)
            if mode == "pid"
            else {"train": RandomWalkController, "excite": ExcitationController}[mode](
                self.robot, self.random
            )
        )
        self._plant = create_plant(true_robot)
        self.reading = self._plant.reset(condition or Condition(), seed)
        self.setpoint, self.dropout = lambda time: 0.0, DROPOUTS["none"]
        self.sensor = lambda time, reading: reading[:2]
        self.masked = False
        """Whether the base gets zero in place of the guard's commands."""
        self.periods, self.command, self.applied_commands, self.travel = 0, 0.0, [0.0], 0.0
        self.turned, self.furthest = 0.0, 0.0
        """The net turn and its largest magnitude, rad. `travel` is the total absolute turn."""
        self.statuses = [self.guard.status]

    @property
    def time(self):
        return self.periods * self.robot.period

    @property
    def latched(self):
        return self.guard.status.state is State.LATCHED

    def fail(self, fault):
        """Inject `fault`, a key of `SENSOR_FAULTS`, and reset the turn counters."""
        sensor, onset_s = SENSOR_FAULTS[fault](self.random, self.reading), self.time
        self.sensor, self.travel = lambda time, reading: sensor(time - onset_s, reading), 0.0
        self.turned = self.furthest = 0.0

    def run(self, seconds):
        for _ in range(round(seconds / self.robot.period)):
            self.periods += 1
            self._control(self.time)
            self.applied_commands.append(0.0 if self.masked else self.command)
            previous = self.reading.true_position
            self.reading = self._plant.step(self.applied_commands[-1], self.guard.speed)
            turn = wrap_angle(self.reading.true_position - previous)
            self.travel, self.turned = self.travel + abs(turn), self.turned + turn
            self.furthest = max(self.furthest, abs(self.turned))
            if self.latched and (abs(turn) < 1e-5 or self.guard.speed):
                break
        return self

    def _control(self, now):
        if not self.dropout(now):
            heading, rate = self.sensor(now, self.reading)
            self.tracker.update(now, now, wrap_angle(heading), rate)
        heading, rate, fault = self.tracker.estimate_state(now)
        error = wrap_angle(self.setpoint(now) - heading)
        self.guard.process_sample(now, Sample(self.periods, error, rate, heading).sanitize_values())
        if fault:
            self.controller.reset()
        else:
            requested = self.controller.command(Measurement(error, rate, self.command))
            self.guard.submit_command(self._name, self.periods, float(requested))
        if command := self.guard.select_command(now):
            self.command = command.value
        if self.guard.status != self.statuses[-1]:
            self.statuses.append(self.guard.status)
