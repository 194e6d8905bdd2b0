"""The random and public robots of `benchmarks.heading_control`, and their true plants."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ddpg_control.control.excitation import create_excitation
from ddpg_control.control.robot import Mjcf, Robot, TurningModel, Uncertainty
from ddpg_control.recordings.signals import SignalOptions
from ddpg_control.sim.fitted_plant import FittedPlant
from ddpg_control.sim.plant import Condition, Plant, Reading
from ddpg_control.tuning.identify.procedure import identify_recording

RECORDINGS = {
    "turtlebot3": "bags/tb3_real_teleop",
    "neato": "bags/neato_sim_square",
    "turtlebot3 nav2": "nav2/tb3_dwb/rec_11.db3",
    "warthog": "logs/warthog.csv",
    "husky": "logs/husky.csv",
}
MJCFS = {
    "mujoco car": ("mujoco_car/car.xml", "left", "right"),
    "andino": ("andino/mjcf/scene.xml", "left_wheel_joint", "right_wheel_joint"),
}


def sample_robot(seed: int) -> Robot:
    """Half are uncertain, half have a dead band, and a third have an acceleration limit."""
    uniform = (random := np.random.default_rng(seed)).uniform
    max_rate, accel, gain = uniform(1, 3), uniform(1.5, 8), uniform(0.4, 1.3)
    lag_s = math.exp(uniform(math.log(0.03), math.log(3)))
    accel_limit = gain * accel * uniform(0.6, 1) if seed % 3 == 0 else None
    uncertainty = Uncertainty(
        gain=gain * uniform(0.02, 0.1),
        lag_s=max(lag_s * uniform(0.02, 0.15), 0.005),
        delay_s=uniform(0.005, 0.02),
        accel_limit=0.15 * (accel_limit or 0),
    )
    model = TurningModel(
        gain=gain,
        lag_s=lag_s,
        delay_s=uniform(0, 0.5),
        accel_limit=accel_limit,
        dead_band=uniform(0, 0.15) * max_rate * (seed % 4 > 1),
        heading_noise=uniform(0.0003, 0.005),
        rate_noise=uniform(0.005, 0.02),
        uncertainty=uncertainty if seed % 2 else Uncertainty(),
    )
    period = float(random.choice([0.02, 0.04, 0.05, 0.1]))
    return Robot(
        name=f"robot {seed}", max_yaw_rate=max_rate, max_yaw_accel=accel, period=period, model=model
    )


def replace_model_fields(robot: Robot, **changes: object) -> Robot:
    return robot.model_copy(update={"model": robot.model.model_copy(update=changes)})


def generate_public_robots(data: Path | None, fits: bool = True) -> Iterator[Robot]:
    """Yield the car and, with `data`, third-party MJCFs and the fits of third-party recordings."""
    for name, recording in RECORDINGS.items() if data and fits else ():
        yield identify_recording(data / recording, SignalOptions(), name).robot
    yield Robot.load()
    for name, (file, left, right) in MJCFS.items() if data else ():
        mjcf = Mjcf(file=data / "robots" / file, left_wheel=left, right_wheel=right)
        yield Robot(name=name, max_yaw_rate=2, max_yaw_accel=4, mjcf=mjcf)


class UnmodelledEffectsPlant(FittedPlant):
    """A robot's model, with effects that no fit has.

    They are a second lag of 0.04 s, 4% more gain to the left and less to the right, a gain that
    falls by 10% towards the maximum rate, and a gyro with a bias of 0.01 rad/s.
    """

    def __init__(self, robot: Robot) -> None:
        self._max_rate, self._smoothing = robot.max_yaw_rate, robot.period / (robot.period + 0.04)
        super().__init__(replace_model_fields(robot, uncertainty=Uncertainty()).model, robot.period)

    def reset(self, condition: Condition, seed: int) -> Reading:
        self._lagged = 0.0
        return self._add_gyro_bias(super().reset(condition, seed))

    def step(self, yaw_rate: float, speed: float | None = None) -> Reading:
        self._lagged += self._smoothing * (yaw_rate - self._lagged)
        gain = 1 + math.copysign(0.04, self._lagged) - 0.1 * (self._lagged / self._max_rate) ** 2
        return self._add_gyro_bias(super().step(gain * self._lagged, speed))

    def _add_gyro_bias(self, reading: Reading) -> Reading:
        return reading._replace(velocity=reading.velocity + 0.01)


def record_excitation(robot: Robot, plant: Plant, file: Path) -> Path:
    """Write the excitation scenario to the CSV `file`, and return `file`."""
    commands = create_excitation(robot, 0)
    readings = [plant.reset(Condition(), 0), *(plant.step(each, 0.0) for each in commands[:-1])]
    heading, rate = np.transpose(readings)[:2]
    columns = np.column_stack([robot.period * np.arange(len(commands)), commands, heading, rate])
    np.savetxt(file, columns, delimiter=",", header="time,cmd_yaw_rate,yaw,gyro_z", comments="")
    return file
