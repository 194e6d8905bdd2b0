"""Seeded random joints with flexibility, backlash, stiction or drive lag, and logs of them.

They are the true plants of the joint studies, so they share no equation with the product's models.
A plant is a chain of three masses (motor, link and tip) with a stiffening spring, Hunt-Crossley
contact across its backlash, LuGre friction, a second-order drive, torque ripple and a quantised
encoder.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numba
import numpy as np

from ddpg_control.control.joint.robot import JointRobot
from ddpg_control.control.joint.setup import JointSetup
from ddpg_control.sim.plant import Condition, Reading
from tests.support.joints import sample_joint

DEFECTS = ("flexibility", "backlash", "stiction", "drive_lag")
KINDS = ("arm", "turntable", "slide", "arm", "lift", "wheel", "servo")
"""A turntable is an arm without gravity. A servo takes a velocity command."""
TIMESTEP_S = 0.00025
MOTOR, LINK, TIP, MOTOR_RATE, LINK_RATE, TIP_RATE, BRISTLE, DRIVE_INPUT, EFFORT = range(9)
Motion = Literal["gentle", "rich"]


class PlantParameters(NamedTuple):
    """In the joint's units. With `stiffness` 0 the three masses move as one."""

    motor_inertia: float
    link_inertia: float
    tip_inertia: float
    viscous: float
    coulomb: float
    breakaway: float
    stribeck_velocity: float
    presliding: float
    link_coulomb: float
    gravity: float
    offset: float
    ripple: float
    ripple_pitch: float
    delay_s: float
    drive_lag_s: float = 0.0
    stiffness: float = 0.0
    damping: float = 0.0
    stiffening_deflection: float = math.inf
    tip_stiffness: float = 0.0
    tip_damping: float = 0.0
    backlash: float = 0.0
    link_encoder: bool = False

    @property
    def inertia(self) -> float:
        return self.motor_inertia + self.link_inertia + self.tip_inertia


class TrueJoint(NamedTuple):
    seed: int
    defects: tuple[str, ...]
    parameters: PlantParameters
    rigid_robot: JointRobot
    """The robot file of the same joint without its defects."""

    @property
    def limits(self) -> JointRobot:
        """The robot file that a user writes before `identify`."""
        return self.rigid_robot.model_copy(update={"model": None})


def draw_joint(
    seed: int, defects: Sequence[str] | None = None, kind: str | None = None
) -> TrueJoint:
    """By default `seed` selects one of `KINDS` and one of `DEFECTS`; 30% get a second defect."""
    rng, kind = np.random.default_rng([seed, 21]), kind or KINDS[seed % len(KINDS)]

    def draw(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    robot = sample_joint(seed, "arm" if kind == "turntable" else kind)
    removed = {"turntable": {"gravity": 0.0}, "servo": {"accel_limit": None}}.get(kind, {})
    assert robot.model
    robot = robot.model_copy(update={"name": kind, "model": robot.model.model_copy(update=removed)})
    setup, span = JointSetup.from_robot(robot), robot.joint.span
    model, second = setup.model, str(rng.choice(DEFECTS))
    drawn = [DEFECTS[seed % len(DEFECTS)], *[second] * (rng.random() < 0.3)]
    if not model.coulomb:  # A velocity servo hides its friction.
        drawn = [name.replace("stiction", "drive_lag") for name in drawn]
    defects = tuple(dict.fromkeys(drawn if defects is None else defects))

    motor, link_friction = model.inertia * draw(0.15, 0.6), draw(0.05, 0.3)
    load, tip = model.inertia - motor, (model.inertia - motor) * draw(0.05, 0.2)
    breakaway_ratio = draw(1.3, 2.2) if "stiction" in defects else 1.0
    coulomb = model.coulomb * (1 - link_friction)
    parameters = PlantParameters(
        motor_inertia=motor,
        link_inertia=load - tip,
        tip_inertia=tip,
        viscous=model.viscous,
        coulomb=coulomb,
        breakaway=coulomb + (breakaway_ratio - 1) * model.coulomb,
        stribeck_velocity=setup.max_steady_speed * draw(0.003, 0.02),
        presliding=5e-5 * span,
        link_coulomb=model.coulomb * link_friction,
        gravity=model.gravity,
        offset=model.offset,
        ripple=0.03 * model.coulomb,
        ripple_pitch=span / draw(15, 60),
        delay_s=model.delay_s,
        drive_lag_s=draw(0.008, 0.04) if "drive_lag" in defects else 0.0,
    )
    if {"flexibility", "backlash"} & set(defects):
        is_flexible, reduced_inertia = "flexibility" in defects, motor * load / model.inertia
        frequency = math.tau * (draw(4, 30) if is_flexible else draw(50, 100))
        # Full effort deflects it by at most 6% of its range. A servo's command is no effort.
        min_stiffness = setup.max_command / (0.06 * span) * (kind != "servo")
        stiffness = max(reduced_inertia * frequency**2, min_stiffness)
        frequency = math.sqrt(stiffness / reduced_inertia)
        damping_ratio = draw(0.02, 0.1) if is_flexible else draw(0.15, 0.5)
        tip_frequency = min(frequency * draw(2.5, 5), 1500)
        parameters = parameters._replace(
            stiffness=stiffness,
            damping=2 * damping_ratio * frequency * reduced_inertia,
            stiffening_deflection=draw(2, 5) * setup.max_command / stiffness,
            tip_stiffness=tip * tip_frequency**2,
            tip_damping=0.1 * tip * tip_frequency,
            backlash=span * draw(0.002, 0.015) if "backlash" in defects else 0.0,
            link_encoder=bool(rng.random() < 0.25),
        )
    return TrueJoint(seed, defects, parameters, robot)


@numba.njit(cache=True, error_model="numpy")
def _integrate(plant: PlantParameters, state: np.ndarray, command: float, step_count: int) -> None:
    """Advance `state` in place by semi-implicit Euler steps of `TIMESTEP_S`."""
    dt, load_inertia = TIMESTEP_S, plant.link_inertia + plant.tip_inertia
    inertia = plant.motor_inertia + load_inertia * (plant.stiffness == 0)
    blend = -math.expm1(-2 * dt / plant.drive_lag_s) if plant.drive_lag_s else 1.0
    lumped = plant.link_coulomb * (plant.stiffness == 0)
    bristle_stiffness = (plant.coulomb + lumped) / plant.presliding
    for _ in range(step_count):
        state[DRIVE_INPUT] += blend * (command - state[DRIVE_INPUT])
        state[EFFORT] += blend * (state[DRIVE_INPUT] - state[EFFORT])
        rate, weight = state[MOTOR_RATE], plant.gravity * math.sin(state[LINK]) + plant.offset
        force = state[EFFORT] - plant.viscous * rate
        force += plant.ripple * math.sin(math.tau * state[MOTOR] / plant.ripple_pitch)
        if bristle_stiffness:
            slow = math.exp(-abs(rate) / plant.stribeck_velocity)
            level = plant.coulomb + lumped + (plant.breakaway - plant.coulomb) * slow
            bristle = (state[BRISTLE] + dt * rate) / (
                1 + dt * abs(rate) * bristle_stiffness / level
            )
            bristle_damping = math.sqrt(bristle_stiffness * inertia) * slow
            force -= bristle_stiffness * bristle + bristle_damping * (bristle - state[BRISTLE]) / dt
            state[BRISTLE] = bristle
        if not plant.stiffness:
            state[MOTOR_RATE : TIP_RATE + 1] = rate + dt * (force - weight) / inertia
        else:
            twist = state[MOTOR] - state[LINK]
            deflection = twist - min(max(twist, -plant.backlash / 2), plant.backlash / 2)
            stiffening = min((deflection / plant.stiffening_deflection) ** 2, 1.0)
            contact = min(abs(deflection) / (0.02 * plant.backlash), 1.0) if plant.backlash else 1.0
            shaft = plant.stiffness * deflection * (1 + stiffening)
            shaft += plant.damping * contact * (rate - state[LINK_RATE])
            beam = plant.tip_stiffness * (state[LINK] - state[TIP])
            beam += plant.tip_damping * (state[LINK_RATE] - state[TIP_RATE])
            link_rate = state[LINK_RATE] + dt * (shaft - beam - weight) / plant.link_inertia
            friction = dt * plant.link_coulomb / plant.link_inertia
            state[LINK_RATE] = link_rate - min(max(link_rate, -friction), friction)
            state[MOTOR_RATE] += dt * (force - shaft) / inertia
            state[TIP_RATE] += dt * beam / plant.tip_inertia
        for index in range(3):
            state[index] += dt * state[MOTOR_RATE + index]


class TruePlant:
    """A `Plant` with no end stops. `latency_s` adds to the joint's delay."""

    def __init__(self, joint: TrueJoint, latency_s: float = 0.0) -> None:
        self._joint, self._setup = joint, JointSetup.from_robot(joint.rigid_robot)
        self._period_steps = round(self._setup.period / TIMESTEP_S)
        delay_steps = round((joint.parameters.delay_s + latency_s) / TIMESTEP_S)
        self._delay_periods, self._delay_steps = divmod(delay_steps, self._period_steps)
        self.reset(Condition(), 0)

    def reset(self, condition: Condition, seed: int) -> Reading:
        """Start in equilibrium. A `condition.load` of ±1 scales the load by 1 ± `joint.payload`."""
        plant, limits = self._joint.parameters, self._joint.rigid_robot.joint
        scale = 1 + limits.payload * condition.load * (limits.command == "effort")
        names = ("link_inertia", "tip_inertia", "gravity", "offset")
        plant = plant._replace(**{name: scale * getattr(plant, name) for name in names})
        position, rate = condition.start, 0.0
        if self._setup.controls_velocity:
            position, rate = 0.0, condition.start
        link = motor = position
        for _ in range(20):
            shaft = plant.gravity * math.sin(link) + plant.offset
            shaft += plant.link_coulomb * np.sign(rate)
            twist = plant.stiffness and shaft / plant.stiffness
            twist /= 1 + (twist / plant.stiffening_deflection) ** 2
            twist += np.sign(shaft) * plant.backlash / 2
            link, motor = (link, link + twist) if plant.link_encoder else (motor - twist, motor)
        command = float(shaft + plant.viscous * rate + plant.coulomb * np.sign(rate))
        self.parameters, self._rng = plant, np.random.default_rng(seed)
        self.state = np.array([motor, link, link, rate, rate, rate, 0.0, command, command])
        self._commands = [command] * (self._delay_periods + 2)
        return self._read_encoder()

    def step(self, command: float) -> Reading:
        self._commands = older, newer, *_ = [*self._commands[1:], float(command)]
        _integrate(self.parameters, self.state, older, self._delay_steps)
        _integrate(self.parameters, self.state, newer, self._period_steps - self._delay_steps)
        return self._read_encoder()

    def _read_encoder(self) -> Reading:
        index, setup = LINK if self.parameters.link_encoder else MOTOR, self._setup
        position, rate = float(self.state[index]), float(self.state[MOTOR_RATE + index])
        count = setup.position_noise
        measured = count * round(position / count + self._rng.standard_normal())
        noise = setup.velocity_noise * self._rng.standard_normal()
        return Reading(measured, rate + noise, position, rate)


def record_log(joint: TrueJoint, motion: Motion, seconds: float = 60.0) -> dict[str, np.ndarray]:
    """The columns of a log under a low-gain PD that feeds the load forward.

    A gentle log follows three sines under 0.6 Hz. A rich one follows filtered random steps, with a
    random binary dither of 10% of the largest command.
    """
    rng, setup = np.random.default_rng([joint.seed, 22]), JointSetup.from_robot(joint.rigid_robot)
    parameters, period = joint.parameters, setup.period
    time = period * np.arange(round(seconds / period))
    if motion == "gentle":
        hertz = np.array([0.07, 0.19, 0.47]) * rng.uniform(0.8, 1.25, 3)
        path = np.sin(math.tau * np.outer(time, hertz)) @ [0.55, 0.3, 0.15]
        path, dither = path * np.minimum(time / 3, 1) ** 2, np.zeros(len(time))
    else:
        path = rng.uniform(-1, 1, len(time))[(time / 1.5).astype(int)] * (time > 1.5)
        window = np.hanning(round(1 / period))
        path = np.convolve(path, window / window.sum())[: len(time)]
        dither = 0.1 * setup.max_command * rng.choice([-1, 1], len(time))[(time / 0.04).astype(int)]

    total_delay_s = parameters.delay_s + parameters.drive_lag_s + period / 2
    inertia = parameters.motor_inertia if parameters.stiffness else parameters.inertia
    kd = min(8 * parameters.inertia, 0.4 * inertia / total_delay_s)
    if parameters.link_encoder:
        kd = min(kd, parameters.damping + parameters.viscous / 2)
    damping = kd + parameters.viscous
    kp = damping * min(max(damping / parameters.inertia, 2.0), 0.25 / total_delay_s)
    if setup.controls_velocity:
        start, kp, rates = 0.0, 0.0, 0.7 * setup.max_steady_speed * path
    else:
        start = (setup.min_position + setup.max_position) / 2
        path = start + 0.33 * (setup.max_position - setup.min_position) * path
        rates = np.gradient(path, period).clip(-setup.max_steady_speed, setup.max_steady_speed)

    plant, rows = TruePlant(joint), []
    reading = plant.reset(Condition(start=start), joint.seed)
    for stamp, target, rate, extra in zip(time, path, rates, dither, strict=True):
        command = kp * (target - reading.position) + kd * (rate - reading.velocity) + extra
        command += parameters.gravity * math.sin(reading.position) + parameters.offset
        command += parameters.viscous * rate
        command = min(max(command, -setup.max_command), setup.max_command)
        rows.append((stamp, reading.position, reading.velocity, command))
        reading = plant.step(command)
    return dict(zip(("time", "position", "velocity", "command"), np.array(rows).T, strict=True))
